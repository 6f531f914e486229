/* Every collective call behind one signature, for cases that treat them all alike. */
#ifndef GW_TESTS_SUPPORT_CALLS_H
#define GW_TESTS_SUPPORT_CALLS_H

#include "tests/support/rank.h"

enum call {
    CALL_ALLREDUCE,
    CALL_BROADCAST, /* from the last rank */
    CALL_ALLGATHER,
    CALL_REDUCE_SCATTER,
    CALL_CODED_ALLREDUCE,
    CALL_CODED_BROADCAST,
    CALLS_WITH_TENSORS,
    CALL_BARRIER = CALLS_WITH_TENSORS,
    CALL_SPLIT,
    CALL_GOSSIP_OPEN,
    CALLS
};

const char *call_name(enum call call);

/*
 * `in` and `out` each have room for `count` elements of every rank. Reductions are sums, a
 * broadcast is of `out`, the codec is bf16, and whatever the call opens is closed again.
 */
int make_call(gw_comm *comm, enum call call, const void *in, void *out, size_t count,
              gw_dtype type);

#endif
