#include "tests/support/calls.h"

const char *call_name(enum call call)
{
    static const char *const names[CALLS] = {
        [CALL_ALLREDUCE] = "gw_allreduce",
        [CALL_BROADCAST] = "gw_broadcast",
        [CALL_ALLGATHER] = "gw_allgather",
        [CALL_REDUCE_SCATTER] = "gw_reduce_scatter",
        [CALL_CODED_ALLREDUCE] = "gw_coded_allreduce",
        [CALL_CODED_BROADCAST] = "gw_coded_broadcast",
        [CALL_BARRIER] = "gw_barrier",
        [CALL_SPLIT] = "gw_split",
        [CALL_GOSSIP_OPEN] = "gw_gossip_open",
    };
    return names[call];
}

static int make_coded_call(gw_comm *comm, enum call call, const void *in, void *out, size_t count,
                           gw_dtype type)
{
    gw_coder *coder;
    EQUAL(gw_coder_open(comm, "bf16", NULL, &coder), 0);
    int result = call == CALL_CODED_ALLREDUCE
                     ? gw_coded_allreduce(coder, in, out, count, type, GW_SUM)
                     : gw_coded_broadcast(coder, out, count, type, gw_size(comm) - 1);
    gw_coder_close(coder);
    return result;
}

static int split_and_close(gw_comm *comm)
{
    gw_comm *group;
    int result = gw_split(comm, 0, 0, &group);
    EQUAL(group != NULL, result == 0);
    EQUAL(gw_close(group), 0);
    return result;
}

static int open_and_close(gw_comm *comm, size_t count, gw_dtype type)
{
    gw_gossip *gossip;
    int result = gw_gossip_open(comm, "ring", "none", count, type, &gossip);
    EQUAL(gossip != NULL, result == 0);
    gw_gossip_close(gossip);
    return result;
}

int make_call(gw_comm *comm, enum call call, const void *in, void *out, size_t count, gw_dtype type)
{
    switch (call) {
    case CALL_ALLREDUCE:
        return gw_allreduce(comm, in, out, count, type, GW_SUM);
    case CALL_BROADCAST:
        return gw_broadcast(comm, out, count, type, gw_size(comm) - 1);
    case CALL_ALLGATHER:
        return gw_allgather(comm, in, out, count, type);
    case CALL_REDUCE_SCATTER:
        return gw_reduce_scatter(comm, in, out, count, type, GW_SUM);
    case CALL_BARRIER:
        return gw_barrier(comm);
    case CALL_SPLIT:
        return split_and_close(comm);
    case CALL_GOSSIP_OPEN:
        return open_and_close(comm, count, type);
    default:
        return make_coded_call(comm, call, in, out, count, type);
    }
}
