/* What the operations between two ranks share. Any other ranks stand by. */
#ifndef GW_BENCH_OPERATIONS_PAIR_H
#define GW_BENCH_OPERATIONS_PAIR_H

#include "bench/job.h"

enum {
    PAIR_DATA_TAG = 1,
    PAIR_SIGNAL_TAG = 2,
    PAIR_NOBODY = -1,
};

struct pair {
    struct bench_job *job;
    int partner; /* or PAIR_NOBODY */
    bool leads;  /* sends first, and keeps the time */
    size_t bytes;
    struct bench_slots out, in; /* without memory on a rank that does not send, or receive */
    size_t received[BENCH_BATCH_MAX];
};

struct pair_plan {
    unsigned slots;
    bool both_ways;                /* else the leader only sends */
    bool whole_batches, time_each; /* as in bench_work */
    int (*run)(void *pair, unsigned first_slot, unsigned count);
};

/* Measure between the first and the last rank, which launchers put on different hosts if they can.
 */
int pair_measure(struct bench_job *job, const struct pair_plan *plan, size_t bytes, json_t *row,
                 struct bench_result *result);

#endif
