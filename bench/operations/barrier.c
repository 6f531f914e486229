/* Barriers back to back. */
#include <errno.h>

#include "bench/job.h"
#include "bench/operations/columns.h"

#define LATENESS_SECONDS 200e-6

enum {
    WITNESS_TAG = 1
};

struct barrier {
    struct bench_job *job;
    unsigned trials;
};

static void prepare(void *context, unsigned slot, uint64_t round)
{
    (void)context, (void)slot, (void)round;
}

static int synchronize(void *context)
{
    struct barrier *barrier = context;
    return gw_barrier(barrier->job->comm);
}

static int run(void *context, unsigned first_slot, unsigned count)
{
    (void)first_slot;
    int error = 0;
    for (unsigned i = 0; i < count && !error; i++)
        error = synchronize(context);
    return error;
}

static int come_late(gw_comm *comm, int witness, uint64_t *wrong)
{
    gw_status status;
    int error = gw_probe(comm, witness, WITNESS_TAG, LATENESS_SECONDS, &status);
    if (error && error != -ETIMEDOUT)
        return error;
    *wrong += error == 0;
    error = gw_barrier(comm);
    return error ? error : gw_recv(comm, witness, WITNESS_TAG, NULL, 0, NULL);
}

/*
 * A barrier has no result, so each batch is followed by a trial that needs no common clock. One
 * rank comes late to a barrier. It must not hear, before it enters, that the next rank has left.
 */
static int check(void *context, unsigned slot, uint64_t round, uint64_t *wrong)
{
    (void)round;
    struct barrier *barrier = context;
    const struct bench_job *job = barrier->job;
    if (slot > 0 || job->size == 1)
        return 0;
    int late = (int)(barrier->trials++ % (unsigned)job->size);
    int witness = (late + 1) % job->size;
    if (job->rank == late)
        return come_late(job->comm, witness, wrong);
    int error = gw_barrier(job->comm);
    return error || job->rank != witness ? error : gw_send(job->comm, late, WITNESS_TAG, NULL, 0);
}

static int measure(struct bench_job *job, size_t bytes, json_t *row)
{
    (void)bytes;
    struct barrier barrier = {.job = job};
    struct bench_work work = {
        .context = &barrier,
        .slots = BENCH_BATCH_MAX,
        .prepare = prepare,
        .run = run,
        .check = check,
        .synchronize = synchronize,
    };
    struct bench_result result;
    json_object_set_new(row, "ranks", json_integer(job->size));
    return bench_job_measure(job, &work, row, &result);
}

static const struct bench_column columns[] = {
    {"#ranks", NULL, "ranks", 10, 0, NULL},
    BENCH_PERFTEST_COLUMNS,
    {0},
};

const struct bench_operation bench_barrier = {
    .name = "barrier",
    .summary = "Barriers among all ranks",
    .legend = "A sample is the mean of a batch on the slowest rank; t_typical is the median.",
    .ranks_min = 1,
    .columns = columns,
    .measure = measure,
};
