/*
 * The timing method of docs/benchmarks.md. It knows no transport, so that gradwire and its peers
 * are timed by the same code. Every rank makes the same calls.
 */
#ifndef GW_BENCH_METHOD_MEASURE_H
#define GW_BENCH_METHOD_MEASURE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "bench/method/statistics.h"

enum {
    BENCH_BATCH_MAX = 64,
    BENCH_ITERATIONS_MAX = 10000000,
    BENCH_AUTOMATIC = -1,
};

struct bench_limits {
    int iterations; /* or BENCH_AUTOMATIC: as many as fit in `seconds` */
    int warmup;     /* or BENCH_AUTOMATIC: as many as fit in a fifth of `seconds` */
    double seconds; /* includes writing and checking the data */
};

/*
 * Something to time. Iterations run back to back in batches, each in a slot of its own, so that all
 * can be checked afterwards. `round` never repeats in a job. Results are 0 or a negative errno.
 */
struct bench_work {
    void *context;
    unsigned slots;     /* from 1 to BENCH_BATCH_MAX */
    bool whole_batches; /* else they are shortened where iterations are slow */
    bool time_each;     /* one sample per iteration, instead of one per batch */
    bool untimed;       /* this rank's clock does not count */

    void (*prepare)(void *context, unsigned slot, uint64_t round);
    int (*run)(void *context, unsigned first_slot, unsigned count);
    /* Adds the number of wrong elements to *wrong. */
    int (*check)(void *context, unsigned slot, uint64_t round, uint64_t *wrong);
    /* Returns when the ranks that take part have all called it. */
    int (*synchronize)(void *context);
};

enum bench_combination {
    BENCH_MAXIMUM,
    BENCH_TOTAL,
};

struct bench_ranks {
    void *context;
    /* An allreduce in place. */
    int (*combine)(void *context, double *values, size_t count, enum bench_combination how);
    /* The bytes that this rank has sent so far. May be NULL. */
    uint64_t (*bytes_sent)(void *context);
    uint64_t next_round;
};

/* The same on every rank. */
struct bench_result {
    struct bench_statistics time; /* seconds per iteration, on the slowest rank */
    uint64_t iterations;
    uint64_t wrong;    /* on all ranks, warm-up included */
    double wire_bytes; /* per iteration, from the rank that sent most */
};

/* Returns 0, -ENOMEM or the first failure of a callback. */
int bench_measure(struct bench_ranks *ranks, const struct bench_work *work,
                  const struct bench_limits *limits, struct bench_result *result);

/* Slots for iterations on `bytes` each: many for small ones, while all stay in the cache. */
unsigned bench_slots_for(size_t bytes);

double bench_now(void);

#endif
