/* What a sweep gives its operations: the communicator, memory, and the timing method. */
#ifndef GW_BENCH_JOB_H
#define GW_BENCH_JOB_H

#include "bench/bench.h"
#include "bench/method/slots.h"

struct bench_job {
    gw_comm *comm;
    int rank, size;
    const struct bench_options *options;
    struct bench_ranks ranks;
    uint64_t wrong;    /* in the sweep so far */
    char failure[256]; /* empty when the cause is in gw_last_error() */
};

void bench_job_init(struct bench_job *job, gw_comm *comm, const struct bench_options *options);

/* Note the cause of a failure that is not the library's, and return `error`. */
int bench_fail(struct bench_job *job, int error, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Cleared slots of `bytes` each, in the memory that the options name. Freeing none is harmless. */
int bench_slots_alloc(struct bench_job *job, size_t bytes, unsigned count,
                      struct bench_slots *slots);
void bench_slots_free(struct bench_job *job, struct bench_slots *slots);

/* Measure `work`, and add its iterations, times, wire bytes and wrong elements to `row`. */
int bench_job_measure(struct bench_job *job, const struct bench_work *work, json_t *row,
                      struct bench_result *result);

/* Add what says which vector a round averages. Returns its bytes. */
size_t bench_put_vector(json_t *row, size_t count, const struct bench_options *options);

/* Add the most that any rank has of descriptors, and of memory beyond its `slot_bytes`. */
int bench_put_footprint(struct bench_job *job, size_t slot_bytes, json_t *row);

/* Add nccl-tests' algbw (bytes over the median time) and busbw (that times `bus_factor`). */
void bench_put_bandwidths(json_t *row, size_t bytes, const struct bench_result *result,
                          double bus_factor);

#endif
