#include "engine/core/lane.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "engine/core/farewell.h"
#include "engine/core/peer.h"
#include "engine/core/placement.h"
#include "engine/core/reserve.h"

/* Whole pages, which can be moved to the lane's node. */
static size_t lane_bytes(void)
{
    return (sizeof(struct gw_lane) + gw_page_bytes() - 1) & ~(gw_page_bytes() - 1);
}

static void move_memory(struct gw_lane *lane)
{
    int node = gw_placement_node(lane->comm->placement, lane->index);
    gw_numa_prefer(lane, lane_bytes(), node);
    gw_cache_move(&lane->cache, node);
}

int gw_lane_open(gw_comm *comm, unsigned index,
                 const struct gw_service *const services[GW_SERVICES], struct gw_lane **opened)
{
    struct gw_lane *lane = aligned_alloc(gw_page_bytes(), lane_bytes());
    if (!lane)
        return gw_fail_system(ENOMEM, "make a lane");
    memset(lane, 0, sizeof *lane);
    lane->comm = comm;
    lane->index = index;
    lane->services = services;
    gw_journal_reset(&lane->journal, NULL, 0);
    gw_cache_open(&lane->cache, comm->pool, &comm->allocations);
    move_memory(lane);
    gw_list_init(&lane->known);
    gw_list_init(&lane->backlogged);
    gw_list_init(&lane->troubled);
    gw_list_init(&lane->dead);
    gw_list_init(&lane->farewells);
    atomic_init(&lane->token.taken, true);
    pthread_mutex_init(&lane->token.producer_lock, NULL);

    lane->token.owner_bell = gw_bell_open();
    lane->token.helper_bell = gw_bell_open();
    int error = lane->token.owner_bell < 0 || lane->token.helper_bell < 0 ? errno : 0;
    lane->peers = calloc((size_t)comm->size, sizeof *lane->peers);
    if (!error && !lane->peers)
        error = ENOMEM;
    for (unsigned i = 0; !error && i < GW_SERVICES; i++)
        error = -services[i]->open(lane);
    if (error) {
        gw_lane_close(lane);
        return gw_fail_system(error, "make a lane");
    }
    *opened = lane;
    return 0;
}

void gw_lane_close(struct gw_lane *lane)
{
    gw_lane_disarm(lane);
    lane->closing = true;
    /* What the control thread left for us owns memory and descriptors. */
    while (gw_lane_run_tasks(lane))
        continue;
    gw_peers_disconnect(lane);
    for (unsigned i = 0; i < GW_SERVICES; i++)
        if (lane->service_state[i])
            lane->services[i]->close(lane);
    gw_peers_free(lane);
    gw_farewells_free(lane);
    for (unsigned i = 0; i < lane->port_count; i++)
        lane->ports[i].driver->queue_close(lane->ports[i].queue);
    gw_close_fd(lane->token.owner_bell);
    gw_close_fd(lane->token.helper_bell);
    pthread_mutex_destroy(&lane->token.producer_lock);
    free(lane->peers);
    gw_journal_reset(&lane->journal, NULL, 0);
    gw_cache_close(&lane->cache);
    gw_numa_prefer(lane, lane_bytes(), GW_NO_NODE);
    free(lane);
}

void gw_lane_pin_thread(struct gw_lane *lane)
{
    struct gw_cpu_mask mask;
    if (!gw_placement_mask(lane->comm->placement, lane->index, &mask))
        return;
    if (lane->token.dedicated)
        lane->pinned_thread = gettid();
    if (!gw_mask_set(&mask))
        gw_log(GW_LOG_WARN, "rank %d: lane %u cannot be pinned: %s; set GW_PIN=off",
               lane->comm->rank, lane->index, strerror(errno));
    else if (lane->token.dedicated)
        gw_log(GW_LOG_INFO, "rank %d: lane %u runs on CPU %d of node %d", lane->comm->rank,
               lane->index, sched_getcpu(), lane->cache.node);
}

static void approach_nic(struct gw_lane *lane, const struct gw_port *port)
{
    if (!port->driver->node ||
        !gw_placement_approach(lane->comm->placement, lane->index, port->driver->node(port->queue)))
        return;
    move_memory(lane);
    /* While the communicator opens or closes, this is the caller's thread. */
    if (lane->pinned_thread == gettid())
        gw_lane_pin_thread(lane);
}

struct gw_port *gw_lane_port(struct gw_lane *lane, enum gw_driver_id id, struct gw_reason *why)
{
    for (unsigned i = 0; i < lane->port_count; i++)
        if (lane->ports[i].id == id)
            return &lane->ports[i];
    struct gw_devices *devices = &lane->comm->devices;
    struct gw_port *port = &lane->ports[lane->port_count];
    *port = (struct gw_port){.driver = devices->drivers[id], .id = id};
    if (port->driver->queue_open(devices->opened[id], lane->index, &gw_peer_host, lane,
                                 &port->queue, why))
        return NULL;
    lane->port_count++;
    approach_nic(lane, port);
    return port;
}

struct gw_slot *gw_lane_stage(struct gw_lane *lane, const void *payload, size_t bytes)
{
    struct gw_slot *slot = gw_slot_take(&lane->cache);
    if (slot) {
        memcpy(slot->buffer.data, payload, bytes);
        gw_add(&lane->counters[GW_STAGED_BYTES], bytes);
    }
    return slot;
}

bool gw_lane_run_tasks(struct gw_lane *lane)
{
    unsigned count = 0;
    for (struct gw_task *task;
         count < GW_RING_ENTRIES && (task = gw_ring_pop(&lane->token.submissions)); count++)
        task->run(lane, task);
    return count > 0;
}

bool gw_lane_poll(struct gw_lane *lane)
{
    bool worked = false;
    lane->in_driver = true;
    for (unsigned i = 0; i < lane->port_count; i++)
        worked |= lane->ports[i].driver->poll(lane->ports[i].queue);
    lane->in_driver = false;
    lane->unflushed |= worked;
    return worked;
}

bool gw_lane_settle(struct gw_lane *lane)
{
    bool worked = false;
    if (lane->reserve_due)
        gw_reserve_slots(lane);
    if (!gw_list_empty(&lane->backlogged) || !gw_list_empty(&lane->troubled) || lane->finished)
        worked = gw_peers_advance(lane);
    for (unsigned i = 0; !lane->closing && i < GW_SERVICES; i++)
        worked |= lane->services[i]->advance(lane);

    for (unsigned i = 0; i < lane->port_count; i++) {
        struct gw_port *port = &lane->ports[i];
        if (lane->unflushed || port->backlog)
            port->backlog = port->driver->flush(port->queue);
    }
    lane->unflushed = false;
    return worked || !gw_list_empty(&lane->troubled);
}

bool gw_lane_turn(struct gw_lane *lane)
{
    gw_add(&lane->turns, 1);
    bool worked = gw_lane_run_tasks(lane);
    worked |= gw_lane_poll(lane);
    worked |= gw_lane_settle(lane);
    return worked;
}

bool gw_lane_has_backlog(const struct gw_lane *lane)
{
    for (unsigned i = 0; i < lane->port_count; i++)
        if (lane->ports[i].backlog)
            return true;
    return false;
}

bool gw_lane_arm(struct gw_lane *lane, struct pollfd *fds, uint64_t *deadline)
{
    bool idle = true;
    lane->armed = true;
    for (unsigned i = 0; i < lane->port_count; i++) {
        struct gw_sleep sleep = {.fd = -1, .deadline = GW_NEVER};
        idle &= lane->ports[i].driver->arm(lane->ports[i].queue, &sleep);
        fds[i] = (struct pollfd){.fd = sleep.fd, .events = POLLIN};
        *deadline = gw_min(*deadline, sleep.deadline);
    }
    return idle;
}

void gw_lane_disarm(struct gw_lane *lane)
{
    for (unsigned i = 0; lane->armed && i < lane->port_count; i++)
        lane->ports[i].driver->disarm(lane->ports[i].queue);
    lane->armed = false;
}
