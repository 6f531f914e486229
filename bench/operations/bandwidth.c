/* A window of messages in flight one way, and an empty answer when all have arrived. */
#include "bench/operations/pair.h"

#define WINDOW_BYTES ((size_t)16 << 20)
#define MIB 1048576.0

enum {
    WINDOW_MIN = 2
};

static unsigned window_for(size_t bytes)
{
    if (bytes <= WINDOW_BYTES / BENCH_BATCH_MAX)
        return BENCH_BATCH_MAX;
    return bytes < WINDOW_BYTES / WINDOW_MIN ? (unsigned)(WINDOW_BYTES / bytes) : WINDOW_MIN;
}

static int start(struct pair *pair, unsigned slot, gw_request **request)
{
    gw_comm *comm = pair->job->comm;
    if (pair->leads)
        return gw_isend(comm, pair->partner, PAIR_DATA_TAG, bench_slot(&pair->out, slot),
                        pair->bytes, request);
    return gw_irecv(comm, pair->partner, PAIR_DATA_TAG, bench_slot(&pair->in, slot), pair->bytes,
                    request);
}

static int finish(struct pair *pair, unsigned slot, gw_request **request)
{
    gw_status status;
    int error = gw_wait(request, GW_DEFAULT_TIMEOUT, &status);
    if (!error)
        pair->received[slot] = status.bytes;
    return error;
}

/* The buffers are freed next, so the library must let go of them. */
static int abandon(struct pair *pair, gw_request **requests, unsigned count, int error)
{
    bench_fail(pair->job, error, "%s", gw_last_error());
    for (unsigned i = 0; i < count; i++)
        if (requests[i])
            gw_cancel(&requests[i], NULL);
    return error;
}

static int run(void *context, unsigned first_slot, unsigned count)
{
    struct pair *pair = context;
    gw_request *requests[BENCH_BATCH_MAX] = {0};
    int error = 0;
    for (unsigned i = 0; i < count && !error; i++)
        error = start(pair, first_slot + i, &requests[i]);
    for (unsigned i = 0; i < count && !error; i++)
        error = finish(pair, first_slot + i, &requests[i]);
    if (error)
        return abandon(pair, requests, count, error);
    if (pair->leads)
        return gw_recv(pair->job->comm, pair->partner, PAIR_SIGNAL_TAG, NULL, 0, NULL);
    return gw_send(pair->job->comm, pair->partner, PAIR_SIGNAL_TAG, NULL, 0);
}

/* By the engine, on this rank. */
static double bytes_copied(gw_comm *comm)
{
    uint64_t staged = 0, copied = 0;
    gw_counter(comm, "staged_bytes", &staged);
    gw_counter(comm, "copied_bytes", &copied);
    return (double)(staged + copied);
}

static int measure(struct bench_job *job, size_t bytes, json_t *row)
{
    struct pair_plan plan = {.slots = window_for(bytes), .whole_batches = true, .run = run};
    struct bench_result result;
    uint64_t first_round = job->ranks.next_round;
    double copied = -bytes_copied(job->comm);
    int error = pair_measure(job, &plan, bytes, row, &result);
    copied += bytes_copied(job->comm);
    if (error || (error = job->ranks.combine(job->ranks.context, &copied, 1, BENCH_TOTAL)))
        return error;
    double messages = (double)(job->ranks.next_round - first_round);
    json_object_set_new(row, "copied_bytes", json_real(copied / messages));
    double peak = (double)bytes / result.time.min;
    double average = (double)bytes / result.time.mean;
    json_object_set_new(row, "window", json_integer(plan.slots));
    json_object_set_new(row, "peak_mib_per_s", json_real(peak / MIB));
    json_object_set_new(row, "average_mib_per_s", json_real(average / MIB));
    json_object_set_new(row, "average_gbit_per_s", json_real(average * 8e-9));
    json_object_set_new(row, "mpps", json_real(1e-6 / result.time.mean));
    return 0;
}

static const struct bench_column columns[] = {
    {"#bytes", NULL, "bytes", 10, 0, NULL},
    {"#iterations", NULL, "iterations", 11, 0, NULL},
    {"BW peak", "[MiB/sec]", "peak_mib_per_s", 12, 2, NULL},
    {"BW average", "[MiB/sec]", "average_mib_per_s", 12, 2, NULL},
    {"MsgRate", "[Mpps]", "mpps", 11, 6, NULL},
    {"BW average", "[Gb/sec]", "average_gbit_per_s", 12, 3, NULL},
    {"#wrong", NULL, "wrong", 7, 0, NULL},
    {0},
};

const struct bench_operation bench_bandwidth = {
    .name = "bandwidth",
    .summary = "A stream of messages from the first rank to the last",
    .legend = "Up to 64 messages are in flight; the peak is that of the fastest such window.",
    .takes = BENCH_TAKES_SIZES,
    .ranks_min = 2,
    .min_bytes = 2,
    .max_bytes = 8 << 20,
    .columns = columns,
    .measure = measure,
};
