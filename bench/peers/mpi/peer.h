/*
 * The Open MPI peer. Data, checks and timing are those of `gradwire bench`. MPI aborts the job on
 * any failure, so its results are not looked at.
 */
#ifndef GW_BENCH_PEERS_MPI_PEER_H
#define GW_BENCH_PEERS_MPI_PEER_H

#include <stdbool.h>

#include "bench/method/pattern.h"
#include "bench/method/slots.h"

struct peer {
    int rank, size;
    size_t count; /* of f32 */
    struct bench_slots slots;
    struct bench_slots spare; /* at least two, for what arrives */
    const struct way *way;
};

/* One way in which an MPI user might write an operation. */
struct way {
    const char *name; /* NULL ends a list */
    void (*run)(const struct peer *peer, unsigned slot);
    size_t chunk_bytes; /* 0 is the whole vector */
    int ranks_max;      /* 0 is any number */
};

struct operation {
    const char *name;
    const struct way *ways;
    /* Returns the number of wrong elements. NULL if there is no result. */
    uint64_t (*check)(const struct peer *peer, unsigned slot, uint64_t round);
    int ranks_min;
    bool is_ping_pong; /* each iteration is a sample, on rank 0's clock */
};

extern const struct operation peer_average, peer_allreduce, peer_latency, peer_barrier, peer_memcpy;

static inline struct pattern_vector peer_vector(const struct peer *peer,
                                                const struct bench_slots *slots, unsigned slot)
{
    return (struct pattern_vector){bench_slot(slots, slot), peer->count, GW_F32};
}

#endif
