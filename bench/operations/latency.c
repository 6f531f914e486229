/* A message each way, in turn. */
#include "bench/operations/columns.h"
#include "bench/operations/pair.h"

static int send_slot(struct pair *pair, unsigned slot)
{
    return gw_send(pair->job->comm, pair->partner, PAIR_DATA_TAG, bench_slot(&pair->out, slot),
                   pair->bytes);
}

static int receive_slot(struct pair *pair, unsigned slot)
{
    gw_status status;
    int error = gw_recv(pair->job->comm, pair->partner, PAIR_DATA_TAG, bench_slot(&pair->in, slot),
                        pair->bytes, &status);
    if (!error)
        pair->received[slot] = status.bytes;
    return error;
}

static int run(void *context, unsigned first_slot, unsigned count)
{
    struct pair *pair = context;
    int error = 0;
    for (unsigned slot = first_slot; slot < first_slot + count && !error; slot++) {
        error = pair->leads ? send_slot(pair, slot) : receive_slot(pair, slot);
        if (!error)
            error = pair->leads ? receive_slot(pair, slot) : send_slot(pair, slot);
    }
    return error;
}

static int measure(struct bench_job *job, size_t bytes, json_t *row)
{
    struct pair_plan plan = {
        .slots = bench_slots_for(bytes), .both_ways = true, .time_each = true, .run = run};
    struct bench_result result;
    int error = pair_measure(job, &plan, bytes, row, &result);
    if (error)
        return error;
    bench_put_times(row, &result.time, 0.5); /* one way, as perftest reports */
    json_object_set_new(row, "round_trip_us", json_real(result.time.median * 1e6));
    return 0;
}

static const struct bench_column columns[] = {
    {"#bytes", NULL, "bytes", 10, 0, NULL},
    BENCH_PERFTEST_COLUMNS,
    {0},
};

const struct bench_operation bench_latency = {
    .name = "latency",
    .summary = "Ping-pong between the first and the last rank",
    .legend = "Times are half a round trip; t_typical is the median.",
    .takes = BENCH_TAKES_SIZES,
    .ranks_min = 2,
    .min_bytes = 2,
    .max_bytes = 1 << 20,
    .columns = columns,
    .measure = measure,
};
