/* An allreduce whose result is checked against the order and rounding that the header promises. */
#ifndef GW_TESTS_SUPPORT_REDUCTION_H
#define GW_TESTS_SUPPORT_REDUCTION_H

#include "tests/support/buffer.h"

struct reduction {
    gw_dtype type;
    gw_op op;
    size_t count;
    bool in_place;
    enum memory memory;
    uint64_t seed;
};

/* Collective. Returns a digest of the result, which must be the same on all ranks. */
uint64_t reduce_and_check(struct rank *r, struct reduction what);

/* The same for a sum of f32. */
uint64_t sum_and_check(struct rank *r, size_t count, uint64_t seed);

#endif
