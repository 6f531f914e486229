/* Averaging an f32 vector in place, with one partner or with both neighbours on a ring. */
#include <mpi.h>

#include "bench/peers/mpi/peer.h"

#define KIB ((size_t)1024)

static size_t chunk_at(const struct peer *peer, size_t first)
{
    size_t most = peer->way->chunk_bytes ? peer->way->chunk_bytes / sizeof(float) : peer->count;
    return peer->count - first < most ? peer->count - first : most;
}

static int neighbour(const struct peer *peer, int step)
{
    return (peer->rank + peer->size + step) % peer->size;
}

static void mix_pair(float *restrict x, const float *restrict theirs, size_t count)
{
    for (size_t i = 0; i < count; i++)
        x[i] = 0.5F * (x[i] + theirs[i]);
}

static void mix_ring(float *restrict x, const float *restrict before, const float *restrict after,
                     size_t count)
{
    for (size_t i = 0; i < count; i++)
        x[i] = (1.0F / 3) * (x[i] + before[i] + after[i]);
}

static void by_allreduce(const struct peer *peer, unsigned slot)
{
    float *x = bench_slot(&peer->slots, slot);
    size_t count = peer->count;
    MPI_Allreduce(MPI_IN_PLACE, x, (int)count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
    for (size_t i = 0; i < count; i++)
        x[i] *= 0.5F;
}

static void trade_with_partner(const struct peer *peer, float *x, int count)
{
    int partner = 1 - peer->rank;
    float *theirs = bench_slot(&peer->spare, 0);
    MPI_Sendrecv(x, count, MPI_FLOAT, partner, 0, theirs, count, MPI_FLOAT, partner, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    mix_pair(x, theirs, (size_t)count);
}

/* Both directions at once: two MPI_Sendrecv would wait for the neighbours one after the other. */
static void trade_on_ring(const struct peer *peer, float *x, int count)
{
    MPI_Request requests[4];
    float *before = bench_slot(&peer->spare, 0), *after = bench_slot(&peer->spare, 1);
    MPI_Irecv(before, count, MPI_FLOAT, neighbour(peer, -1), 0, MPI_COMM_WORLD, &requests[0]);
    MPI_Irecv(after, count, MPI_FLOAT, neighbour(peer, 1), 0, MPI_COMM_WORLD, &requests[1]);
    MPI_Isend(x, count, MPI_FLOAT, neighbour(peer, 1), 0, MPI_COMM_WORLD, &requests[2]);
    MPI_Isend(x, count, MPI_FLOAT, neighbour(peer, -1), 0, MPI_COMM_WORLD, &requests[3]);
    MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
    mix_ring(x, before, after, (size_t)count);
}

/* Chunks arrive in one small buffer, and are mixed while they are still in the cache. */
static void by_sendrecv(const struct peer *peer, unsigned slot)
{
    float *x = bench_slot(&peer->slots, slot);
    for (size_t first = 0, count; (count = chunk_at(peer, first)) > 0; first += count) {
        if (peer->size == 2)
            trade_with_partner(peer, x + first, (int)count);
        else
            trade_on_ring(peer, x + first, (int)count);
    }
}

static uint64_t check(const struct peer *peer, unsigned slot, uint64_t round)
{
    size_t count = peer->size == 2 ? 1 : 2;
    double weight = 1 / (double)(count + 1);
    const gw_neighbour sources[] = {{neighbour(peer, 1), weight}, {neighbour(peer, -1), weight}};
    struct pattern_mix mix = {peer->rank, count, sources, 0};
    return pattern_check_mixed(peer_vector(peer, &peer->slots, slot), &mix, round);
}

static const struct way ways[] = {
    {"MPI_Allreduce", by_allreduce, 0, 2},         {"whole", by_sendrecv, 0, 0},
    {"2 KiB chunks", by_sendrecv, 2 * KIB, 0},     {"16 KiB chunks", by_sendrecv, 16 * KIB, 0},
    {"64 KiB chunks", by_sendrecv, 64 * KIB, 0},   {"128 KiB chunks", by_sendrecv, 128 * KIB, 0},
    {"256 KiB chunks", by_sendrecv, 256 * KIB, 0}, {"512 KiB chunks", by_sendrecv, 512 * KIB, 0},
    {"2 MiB chunks", by_sendrecv, 2048 * KIB, 0},  {0},
};

const struct operation peer_average = {"average", ways, check, .ranks_min = 2};
