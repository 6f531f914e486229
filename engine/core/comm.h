/* What all layers share of a communicator. Only what says so changes while it is open. */
#ifndef GW_ENGINE_CORE_COMM_H
#define GW_ENGINE_CORE_COMM_H

#include <errno.h>
#include <gradwire/gradwire.h>

#include "engine/core/awake.h"
#include "engine/core/devices.h"
#include "engine/core/error.h"
#include "engine/core/interrupt.h"
#include "engine/core/list.h"
#include "engine/core/system.h"

struct gw_peer;

/* What a lane asks of the control thread. None of these blocks. */
struct gw_uplink {
    void (*want_link)(const struct gw_peer *peer);
    void (*tell)(const struct gw_peer *peer, const struct gw_note *note);
    /* The link failed here: the other lanes and the other end must give it up too. */
    void (*sever)(const struct gw_peer *peer, const char *reason);
};

struct gw_comm {
    int rank, size;
    unsigned fork_depth;
    uint64_t peer_timeout, op_timeout;
    bool has_own_timeout; /* gw_create_group gave op_timeout to it, or to an ancestor */
    unsigned lane_count;
    struct gw_lane **lanes;

    /* The communicator of the whole job, from gw_open. Lanes and peers know only its ranks. */
    gw_comm *world;
    uint32_t context; /* 0 for the world; also the channel of the collectives */
    /* The context of the communicator that was first shrunk, and how often it has been since. */
    uint32_t lineage, generation;
    int *members;           /* their ranks in the world; NULL for the world itself */
    int *places;            /* by rank in the world: the rank here, or -1 */
    uint32_t *incarnations; /* likewise: the life that is the member; NULL for the world */

    struct gw_collectives *collectives;
    struct gw_list gossips; /* under gossips_lock */
    pthread_mutex_t gossips_lock;

    /* The rest is the world's only. A job of one rank has no control. */
    atomic_uint open_groups; /* itself included */
    atomic_bool has_split;
    _Atomic uint64_t next_claim; /* see gw_onlooker_claim() */
    atomic_uint lone_shrinks;    /* in a job of one */
    _Atomic uint64_t spin;       /* may drop once the ranks have met */
    _Atomic uint64_t allocations;
    struct gw_awake awake;
    struct gw_placement *placement;
    gw_config *settings;
    unsigned drivers; /* the set that GW_DRIVER allows */
    struct gw_pool *pool;
    struct gw_registry *registry;
    struct gw_devices devices;
    const struct gw_uplink *uplink;
    struct gw_control *control;
    struct gw_textfile *textfile;
    struct gw_roll *roll;
    struct gw_requests *requests;
};

static inline int gw_world_rank(const gw_comm *comm, int rank)
{
    return comm->members ? comm->members[rank] : rank;
}

static inline int gw_place_of(const gw_comm *comm, int world_rank)
{
    return comm->places ? comm->places[world_rank] : world_rank;
}

/* How the advice ends after a call has waited for op_timeout. */
static inline const char *gw_timeout_hint(const gw_comm *comm)
{
    return comm->has_own_timeout ? ", or make the group with a longer timeout"
                                 : ", or raise GW_OP_TIMEOUT";
}

/* How many lanes a tensor or message is striped over. Less costs more to hand over than it saves.
 */
static inline unsigned gw_lanes_for(const gw_comm *comm, size_t bytes)
{
    return (unsigned)gw_max(1, gw_min(comm->lane_count, bytes / (256 * 1024)));
}

/* The first thing that every public call does. */
static inline int gw_comm_check(const gw_comm *comm)
{
    if (!comm)
        return gw_fail(-EINVAL, "the communicator is NULL; open one with gw_open");
    if (comm->fork_depth != gw_fork_depth)
        return gw_fail(-EBADF, "this handle was inherited through fork(); only the process that "
                               "opened it may use it");
    return 0;
}

#endif
