/* The operations that MPI has a call for, and memcpy on every rank at once as their limit. */
#include <mpi.h>
#include <string.h>

#include "bench/peers/mpi/peer.h"

static void allreduce(const struct peer *peer, unsigned slot)
{
    MPI_Allreduce(MPI_IN_PLACE, bench_slot(&peer->slots, slot), (int)peer->count, MPI_FLOAT,
                  MPI_SUM, MPI_COMM_WORLD);
}

static uint64_t check_sum(const struct peer *peer, unsigned slot, uint64_t round)
{
    return pattern_check_reduced(peer_vector(peer, &peer->slots, slot), GW_SUM, "none", peer->size,
                                 round);
}

const struct operation peer_allreduce = {
    "allreduce", (const struct way[]){{"MPI_Allreduce", allreduce, 0, 0}, {0}}, check_sum,
    .ranks_min = 1};

static void ping_pong(const struct peer *peer, unsigned slot)
{
    int count = (int)peer->count, partner = 1 - peer->rank;
    void *out = bench_slot(&peer->slots, slot), *in = bench_slot(&peer->spare, slot);
    if (peer->rank == 0)
        MPI_Send(out, count, MPI_FLOAT, partner, 0, MPI_COMM_WORLD);
    MPI_Recv(in, count, MPI_FLOAT, partner, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (peer->rank == 1)
        MPI_Send(out, count, MPI_FLOAT, partner, 0, MPI_COMM_WORLD);
}

static uint64_t check_partners(const struct peer *peer, unsigned slot, uint64_t round)
{
    return pattern_check(peer_vector(peer, &peer->spare, slot), 1 - peer->rank, round);
}

const struct operation peer_latency = {
    "latency", (const struct way[]){{"MPI_Send and MPI_Recv", ping_pong, 0, 2}, {0}},
    check_partners, .ranks_min = 2, .is_ping_pong = true};

static void barrier(const struct peer *peer, unsigned slot)
{
    (void)peer, (void)slot;
    MPI_Barrier(MPI_COMM_WORLD);
}

const struct operation peer_barrier = {
    "barrier", (const struct way[]){{"MPI_Barrier", barrier, 0, 0}, {0}}, NULL, .ranks_min = 1};

static void copy(const struct peer *peer, unsigned slot)
{
    memcpy(bench_slot(&peer->spare, slot), bench_slot(&peer->slots, slot),
           peer->count * sizeof(float));
}

static uint64_t check_copy(const struct peer *peer, unsigned slot, uint64_t round)
{
    return pattern_check(peer_vector(peer, &peer->spare, slot), peer->rank, round);
}

const struct operation peer_memcpy = {
    "memcpy", (const struct way[]){{"on each rank at once", copy, 0, 0}, {0}}, check_copy,
    .ranks_min = 1};
