/*
 * One core's share of the engine. Whoever holds a lane's token owns everything in it, and only the
 * owner may call these functions. progress.h says how other threads get work done.
 */
#ifndef GW_ENGINE_CORE_LANE_H
#define GW_ENGINE_CORE_LANE_H

#include "engine/core/cache.h"
#include "engine/core/comm.h"
#include "engine/core/journal.h"
#include "engine/core/ring.h"

struct gw_lane;
struct gw_peer;

struct gw_task {
    void (*run)(struct gw_lane *lane, struct gw_task *task);
};

enum gw_service_id {
    GW_SERVICE_MESSAGES,
    GW_SERVICE_CHANNELS,
    GW_SERVICE_STORES,
    GW_SERVICES,
};

/* A layer above the core, which takes a range of frame kinds. */
struct gw_service {
    uint8_t first_kind, last_kind;
    int (*open)(struct gw_lane *lane);
    /* As gw_host.deliver. It may send, but not release. */
    bool (*deliver)(struct gw_peer *peer, const struct gw_header *header,
                    const struct gw_rx *frame);
    /* As gw_host.destination. May be NULL. */
    uint8_t *(*destination)(struct gw_peer *peer, const struct gw_header *header, uint32_t bytes);
    /* Do a bounded amount of work, and return whether there was any. */
    bool (*advance)(struct gw_lane *lane);
    /* Nothing more will come: release every hold. Called again once the link is closed. */
    void (*peer_gone)(struct gw_peer *peer);
    /* The rank has rejoined, after peer_gone for peer->earlier. May be NULL. */
    void (*peer_back)(struct gw_peer *peer);
    /* It has closed one communicator, after so many collectives. Called as `deliver` is. */
    void (*peer_left)(struct gw_peer *peer, uint32_t context, uint32_t collectives);
    /* Show the operations that are under way, and change nothing. May be NULL. */
    void (*testify)(struct gw_lane *lane, struct gw_witness *witness);
    /* This rank is closing: send what must still go, and release every hold. */
    void (*finish)(struct gw_lane *lane);
    /* After the links are closed. */
    void (*close)(struct gw_lane *lane);
};

enum gw_counter_id {
    GW_WIRE_BYTES_SENT,
    GW_WIRE_BYTES_RECEIVED,
    GW_FRAMES_SENT,
    GW_FRAMES_RECEIVED,
    GW_STAGED_BYTES,
    GW_COPIED_BYTES,
    GW_COUNTERS,
};

/* The lane's queue on one device. */
struct gw_port {
    const struct gw_driver *driver;
    struct gw_queue *queue;
    enum gw_driver_id id;
    bool backlog;
};

/* The part of a lane that other threads touch; see progress.c. */
struct gw_token {
    alignas(GW_APART) atomic_bool taken;
    atomic_bool owner_asleep, helper_asleep, stopping;
    atomic_uint parked; /* threads that wait for `events` to change */
    atomic_uint events;
    int owner_bell, helper_bell;
    bool dedicated; /* the lane's own thread never lets go */
    bool thread_started;
    pthread_t thread;
    pthread_mutex_t producer_lock;
    struct gw_ring submissions;
};

struct gw_lane {
    gw_comm *comm;
    unsigned index;
    const struct gw_service *const *services;
    void *service_state[GW_SERVICES];
    struct gw_cache cache;
    pid_t pinned_thread; /* its dedicated thread, once that runs */

    struct gw_port ports[GW_DRIVERS];
    unsigned port_count;
    bool in_driver; /* so the driver must not be called */
    bool unflushed, armed, completed, reserve_due;

    _Atomic(struct gw_peer *) *peers; /* by rank; NULL until first used */
    struct gw_list known, backlogged, troubled;
    struct gw_list dead; /* in the order we heard */
    struct gw_list farewells;
    unsigned departures;   /* changes whenever a peer's presence does */
    atomic_bool *finished; /* set while this rank is closing */
    bool closing;

    _Atomic uint64_t turns;
    _Atomic uint64_t counters[GW_COUNTERS];
    struct gw_journal journal;
    struct gw_token token;
};

/* The new lane's token is held by the caller. */
int gw_lane_open(gw_comm *comm, unsigned index,
                 const struct gw_service *const services[GW_SERVICES], struct gw_lane **opened);
void gw_lane_close(struct gw_lane *lane);

/* For the lane's own thread, when it starts: go to the lane's CPUs. */
void gw_lane_pin_thread(struct gw_lane *lane);

/* Opens the queue on first use. The device must be open. */
struct gw_port *gw_lane_port(struct gw_lane *lane, enum gw_driver_id id, struct gw_reason *why);

/* Copy a payload into a slot, which the caller holds. NULL when memory has run out. */
struct gw_slot *gw_lane_stage(struct gw_lane *lane, const void *payload, size_t bytes);

/* These return whether anything happened. A turn is the other three in order. */
bool gw_lane_run_tasks(struct gw_lane *lane);
bool gw_lane_poll(struct gw_lane *lane);
bool gw_lane_settle(struct gw_lane *lane);
bool gw_lane_turn(struct gw_lane *lane);

/* Whether a driver has accepted frames that it has not yet put on the wire. */
bool gw_lane_has_backlog(const struct gw_lane *lane);

/* Fills port_count entries and lowers *deadline. False if there is work already. */
bool gw_lane_arm(struct gw_lane *lane, struct pollfd *fds, uint64_t *deadline);
void gw_lane_disarm(struct gw_lane *lane);

/* Let a waiting thread go on. It may free whatever holds `done` at once. */
static inline void gw_complete(struct gw_lane *lane, atomic_bool *done)
{
    lane->completed = true;
    atomic_store_explicit(done, true, memory_order_release);
}

static inline void gw_add(_Atomic uint64_t *counter, uint64_t amount)
{
    /* One writer, so no locked instruction. */
    uint64_t before = atomic_load_explicit(counter, memory_order_relaxed);
    atomic_store_explicit(counter, before + amount, memory_order_relaxed);
}

#endif
