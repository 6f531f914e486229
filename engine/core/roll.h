/* The roll of the job: what this rank knows of every rank. Any thread; ranks are the world's. */
#ifndef GW_ENGINE_CORE_ROLL_H
#define GW_ENGINE_CORE_ROLL_H

#include "engine/core/comm.h"

struct gw_life {
    uint32_t incarnation;
    gw_rank_state state;
};

struct gw_roll_entry;

struct gw_roll {
    _Atomic uint64_t epoch;
    atomic_uint changes; /* its lower half, to sleep on */
    pthread_mutex_t lock;
    struct gw_roll_entry *entries; /* by rank */
};

int gw_roll_open(gw_comm *world);
void gw_roll_close(gw_comm *world);

/* Old news is ignored. `reason` completes "rank N ...". */
void gw_roll_note(const gw_comm *comm, int rank, struct gw_life life, const char *reason);

/* The latest life of a rank, whichever of them `comm` has. Takes no lock. */
struct gw_life gw_roll_life(const gw_comm *comm, int rank);

static inline uint64_t gw_roll_epoch(const gw_comm *comm)
{
    return atomic_load_explicit(&comm->world->roll->epoch, memory_order_acquire);
}

static inline bool gw_has_rejoined(const gw_comm *comm)
{
    return gw_roll_life(comm, comm->world->rank).incarnation > 0;
}

static inline bool gw_is_evicted(const gw_comm *comm)
{
    return gw_roll_life(comm, comm->world->rank).state != GW_RANK_PRESENT;
}

/* 0, or -ECONNRESET with the text that says why the job has declared this rank dead. */
int gw_check_not_evicted(const gw_comm *comm);

#endif
