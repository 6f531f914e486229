/* Opening and closing a communicator, which puts the layers together; and asking about it. */
#include <sodium.h>
#include <stdlib.h>
#include <string.h>

#include "engine/collective/collective.h"
#include "engine/control/control.h"
#include "engine/control/roster.h"
#include "engine/core/config.h"
#include "engine/core/placement.h"
#include "engine/core/progress.h"
#include "engine/core/registry.h"
#include "engine/core/roll.h"
#include "engine/core/timeline.h"
#include "engine/gossip/gossip.h"
#include "engine/group.h"
#include "engine/message/message.h"
#include "engine/metrics/textfile.h"
#include "engine/store/service.h"
#include "proto/codec/codec.h"

/* Under a small quota: no longer than going to sleep would take. */
#define THRIFTY_SPIN (5 * GW_MICROSECOND)
#define INTERRUPTED_DELIVERY (250 * GW_MILLISECOND)

static const struct gw_service *const services[GW_SERVICES] = {
    [GW_SERVICE_MESSAGES] = &gw_message_service,
    [GW_SERVICE_CHANNELS] = &gw_channel_service,
    [GW_SERVICE_STORES] = &gw_store_service,
};

static int apply_to_process(const gw_config *settings)
{
    static const char *const levels[] = {"off", "error", "warn", "info", "debug"};
    for (int i = 0; i < (int)(sizeof levels / sizeof levels[0]); i++)
        if (gw_config_is(settings, "GW_LOG", levels[i]))
            gw_log_set_level(i - 1);
    if (sodium_init() < 0)
        return gw_fail(-EIO, "libsodium did not start; check that getrandom() is allowed");
    if (!gw_kernels_choose(gw_config_text(settings, "GW_SIMD")))
        return gw_fail(-ENOTSUP, "this CPU cannot run GW_SIMD=%s; unset it",
                       gw_config_text(settings, "GW_SIMD"));
    return 0;
}

static uint64_t duration(const gw_comm *comm, const char *name)
{
    return gw_nanoseconds(gw_config_number(comm->settings, name));
}

static int configure(gw_comm *comm, const gw_config *config)
{
    int error = gw_config_resolve(config, &comm->settings);
    if (error || (error = apply_to_process(comm->settings)))
        return error;
    uint64_t deadline = gw_now() + duration(comm, "GW_CONNECT_TIMEOUT");
    if ((error = gw_roster_apply(comm->settings, deadline)) ||
        (error = gw_config_place(comm->settings, &comm->rank, &comm->size)))
        return error;
    comm->peer_timeout = duration(comm, "GW_PEER_TIMEOUT");
    comm->op_timeout = duration(comm, "GW_OP_TIMEOUT");
    comm->spin = duration(comm, "GW_SPIN");
    comm->drivers = gw_drivers_named(gw_config_text(comm->settings, "GW_DRIVER"));
    gw_devices_init(&comm->devices, comm->settings);
    comm->devices.config.rank = comm->rank;
    comm->devices.config.allocations = &comm->allocations;
    return 0;
}

static int place_lanes(gw_comm *comm)
{
    struct gw_placement_request request = {
        .root = "",
        .pin = gw_config_text(comm->settings, "GW_PIN"),
        .lanes = comm->devices.config.lanes,
        .first_is_dedicated = gw_config_is(comm->settings, "GW_PROGRESS", "threads"),
        .rank = comm->rank,
        .node = gw_numa_here(),
    };
    gw_mask_get(&request.mask); /* if that fails it is empty, and nothing is pinned */
    return gw_placement_open(&request, &comm->placement);
}

static void spare_the_quota(gw_comm *comm)
{
    if (comm->spin <= THRIFTY_SPIN || !gw_placement_lacks_time(comm->placement))
        return;
    gw_log(comm->spin >= GW_SECOND ? GW_LOG_WARN : GW_LOG_INFO,
           "rank %d sleeps instead of spinning, because its cgroup has more pollers than its CPU "
           "quota allows; raise the quota, or use fewer ranks or lanes",
           comm->rank);
    comm->spin = THRIFTY_SPIN;
}

static int open_lanes(gw_comm *comm)
{
    unsigned count = comm->devices.config.lanes;
    comm->pool = gw_pool_open(!gw_config_is(comm->settings, "GW_HUGE_PAGES", "off"));
    comm->lanes = calloc(count, sizeof(void *));
    comm->registry = calloc(1, sizeof *comm->registry);
    if (comm->registry)
        pthread_mutex_init(&comm->registry->lock, NULL);
    if (!comm->pool || !comm->lanes || !comm->registry)
        return gw_fail_system(ENOMEM, "open a communicator");
    for (; comm->lane_count < count; comm->lane_count++) {
        int error = gw_lane_open(comm, comm->lane_count, services, &comm->lanes[comm->lane_count]);
        if (error)
            return error;
    }
    return 0;
}

static int open_driver(gw_comm *comm, enum gw_driver_id id, unsigned lanes)
{
    struct gw_reason why;
    int error = gw_devices_open(&comm->devices, id, &why);
    for (unsigned i = 0; !error && i < lanes; i++)
        error = gw_lane_port(comm->lanes[i], id, &why) ? 0 : -ENODEV;
    if (error)
        return gw_fail(-ENODEV, "the %s driver cannot run here: %s", gw_driver_id_name(id),
                       why.text);
    return 0;
}

/* A named driver is opened before the ranks meet, so that it fails at once if it cannot run. */
static int open_devices(gw_comm *comm)
{
    int error = open_driver(comm, GW_DRIVER_SELF, 0);
    for (unsigned id = 0; !error && comm->drivers != GW_DRIVERS_AUTO && id < GW_DRIVERS; id++)
        if (gw_drivers_have(comm->drivers, id))
            error = open_driver(comm, id, comm->lane_count);
    return error;
}

static int start_lanes(gw_comm *comm)
{
    bool all_dedicated = gw_config_is(comm->settings, "GW_PROGRESS", "threads");
    spare_the_quota(comm);
    int error = 0;
    for (unsigned i = 0; !error && i < comm->lane_count; i++)
        error = gw_progress_start(comm->lanes[i], i > 0 || all_dedicated);
    return error;
}

static int start(gw_comm *comm, const gw_config *config)
{
    int error = configure(comm, config);
    if (!error)
        error = gw_roll_open(comm);
    if (!error)
        error = place_lanes(comm);
    if (!error)
        error = open_lanes(comm);
    if (!error)
        error = gw_requests_open(comm);
    if (!error && comm->size > 1)
        error = gw_control_open(comm, &gw_channel_hooks);
    if (!error)
        error = open_devices(comm);
    if (!error)
        error = start_lanes(comm);
    if (!error)
        error = gw_timeline_open(comm);
    if (!error)
        error = gw_group_open(comm);
    if (!error)
        error = gw_textfile_start(comm);
    if (!error && comm->size > 1)
        error = gw_control_join(comm);
    /* By now the other ranks in this cgroup have counted their pollers too. */
    if (!error)
        spare_the_quota(comm);
    return error;
}

/* Takes a communicator at any stage of opening. */
static void destroy(gw_comm *comm)
{
    gw_control_leave(comm);
    gw_textfile_stop(comm);
    for (unsigned i = 0; i < comm->lane_count; i++)
        gw_progress_stop(comm->lanes[i]);
    for (unsigned i = 0; i < comm->lane_count; i++)
        gw_lane_close(comm->lanes[i]);
    gw_devices_close(&comm->devices);
    gw_control_close(comm);
    gw_roll_close(comm);
    gw_placement_close(comm->placement);

    gw_requests_close(comm);
    if (comm->pool)
        gw_pool_close(comm->pool);
    gw_config_free(comm->settings);
    if (comm->registry)
        pthread_mutex_destroy(&comm->registry->lock);
    free(comm->registry);
    free(comm->lanes);
    gw_group_free(comm);
}

int gw_open(const gw_config *config, gw_comm **comm)
{
    if (!comm)
        return gw_fail(-EINVAL, "gw_open needs a place for the communicator, not NULL");
    *comm = NULL;
    if (gw_is_interrupted())
        return gw_fail(-EINTR, "gw_open was interrupted");
    gw_comm *made = calloc(1, sizeof *made);
    if (!made)
        return gw_fail_system(ENOMEM, "open a communicator");
    gw_group_init(made, made);
    atomic_init(&made->open_groups, 1);
    int error = start(made, config);
    /* The waits of a meeting end at an interrupt as they do at their deadline. */
    if (error && gw_is_interrupted())
        error = gw_fail(-EINTR, "gw_open was interrupted");
    if (error)
        destroy(made);
    else
        *comm = made;
    return error;
}

static void finish_on_lane(struct gw_lane *lane, void *done)
{
    gw_peers_finish(lane, done);
}

static void stop_waiting_on_lane(struct gw_lane *lane, void *late_rank)
{
    lane->finished = NULL;
    *(int *)late_rank = gw_peers_unfinished(lane);
}

/* A program that closes because of an interrupt should not lose what healthy peers would get. */
static bool await_delivery(struct gw_lane *lane, atomic_bool *done, struct gw_timeout *timeout)
{
    if (gw_progress_wait(lane, NULL, done, timeout))
        return true;
    if (!timeout->interrupted)
        return false;
    *timeout = (struct gw_timeout){.span = INTERRUPTED_DELIVERY};
    return gw_progress_wait(lane, NULL, done, timeout);
}

static int deliver_the_rest(gw_comm *comm)
{
    atomic_bool done[GW_LANES_MAX] = {0};
    for (unsigned i = 0; i < comm->lane_count; i++)
        gw_progress_call(comm->lanes[i], finish_on_lane, &done[i]);
    struct gw_timeout timeout = {.span = comm->peer_timeout, .interruptible = true};
    int error = 0;
    for (unsigned i = 0; i < comm->lane_count; i++) {
        int late_rank = -1;
        if (!await_delivery(comm->lanes[i], &done[i], &timeout))
            gw_progress_call(comm->lanes[i], stop_waiting_on_lane, &late_rank);
        if (late_rank >= 0 && !timeout.interruptible)
            error = gw_fail(-EINTR, "gw_close was interrupted; rank %d may lack what was sent",
                            late_rank);
        else if (late_rank >= 0)
            error = gw_fail(-ETIMEDOUT,
                            "rank %d did not confirm within %g s that it has all that was sent; "
                            "check it and the network, or raise GW_PEER_TIMEOUT",
                            late_rank, gw_seconds(comm->peer_timeout));
    }
    return error;
}

int gw_close(gw_comm *comm)
{
    if (!comm)
        return 0;
    int error = gw_comm_check(comm);
    if (error)
        return error;
    gw_gossips_stop(comm);
    gw_comm *world = comm->world;
    if (comm == world)
        gw_collectives_leave(comm);
    /* When the lanes stay for others, this communicator's traffic must be taken out of them. */
    if (comm != world || atomic_load(&world->open_groups) > 1)
        gw_group_leave(comm, true);
    if (comm != world)
        gw_group_free(comm);
    if (atomic_fetch_sub(&world->open_groups, 1) > 1)
        return 0;
    error = deliver_the_rest(world);
    gw_timeline_save(world);
    destroy(world);
    return error;
}

int gw_rank(const gw_comm *comm)
{
    return comm ? comm->rank : gw_comm_check(comm);
}

int gw_size(const gw_comm *comm)
{
    return comm ? comm->size : gw_comm_check(comm);
}

void *gw_alloc(gw_comm *comm, size_t bytes)
{
    return gw_comm_check(comm) ? NULL : gw_pool_alloc(comm->world->pool, bytes);
}

void gw_free(gw_comm *comm, void *memory)
{
    (void)comm;
    if (memory && !gw_pool_free(memory))
        gw_log(GW_LOG_ERROR, "gw_free ignored %p: it is not from gw_alloc, or was freed before",
               memory);
}

const char *gw_version(void)
{
    return GW_VERSION;
}

const char *gw_peer_driver(const gw_comm *comm, int peer)
{
    if (gw_comm_check(comm) || peer < 0 || peer >= comm->size)
        return NULL;
    const struct gw_peer *known = atomic_load(&comm->lanes[0]->peers[gw_world_rank(comm, peer)]);
    return known ? atomic_load(&known->driver_name) : NULL;
}

const char *gw_peer_device(const gw_comm *comm, int peer, int lane)
{
    if (gw_comm_check(comm) || peer < 0 || peer >= comm->size || (unsigned)lane >= comm->lane_count)
        return NULL;
    const struct gw_peer *known = atomic_load(&comm->lanes[lane]->peers[gw_world_rank(comm, peer)]);
    return known && atomic_load(&known->driver_name) ? known->device.text : NULL;
}
