/* What all layers share of a communicator. Nothing here changes between gw_open and gw_close. */
#ifndef GW_ENGINE_CORE_COMM_H
#define GW_ENGINE_CORE_COMM_H

#include <errno.h>
#include <gradwire/gradwire.h>

#include "engine/core/devices.h"
#include "engine/core/error.h"
#include "engine/core/list.h"
#include "engine/core/system.h"

/* What a lane asks of the control thread. None of these blocks. */
struct gw_uplink {
    void (*want_link)(gw_comm *comm, int rank);
    void (*tell)(gw_comm *comm, int rank, unsigned lane, const struct gw_note *note);
    /* The link failed here: the other lanes and the other end must give it up too. */
    void (*sever)(gw_comm *comm, int rank, const char *reason);
};

struct gw_comm {
    int rank, size;
    unsigned fork_depth;
    uint64_t peer_timeout, op_timeout, spin;
    gw_config *settings;
    enum gw_driver_id driver;

    struct gw_pool *pool;
    unsigned lane_count;
    struct gw_lane **lanes;
    struct gw_devices devices;
    const struct gw_uplink *uplink;

    /* Each is its own layer's. A job of one rank has no control. */
    struct gw_control *control;
    struct gw_requests *requests;
    struct gw_collectives *collectives;
    struct gw_list gossips; /* under gossips_lock */
    pthread_mutex_t gossips_lock;
};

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
