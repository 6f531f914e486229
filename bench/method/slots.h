/* The memory of a batch: one buffer per iteration, each starting on a cache line. */
#ifndef GW_BENCH_METHOD_SLOTS_H
#define GW_BENCH_METHOD_SLOTS_H

#include <stddef.h>

struct bench_slots {
    char *memory;
    size_t stride;
};

/* Never 0, so that every slot has an address. */
static inline size_t bench_stride(size_t bytes)
{
    return bytes ? (bytes + 63) / 64 * 64 : 64;
}

static inline void *bench_slot(const struct bench_slots *slots, unsigned slot)
{
    return slots->memory + slot * slots->stride;
}

/* Ordinary memory at its best: on transparent huge pages if allowed. For free(); NULL on failure.
 */
void *bench_heap_alloc(size_t bytes);

#endif
