#include "engine/metrics/counters.h"

#include <stdlib.h>
#include <string.h>

#include "engine/core/peer.h"
#include "engine/core/progress.h"

const struct gw_figure_names gw_figure_names[GW_FIGURES] = {
    [GW_FIGURE_RAW_SENT] = {"raw_bytes_sent", "raw_bytes_sent_total",
                            "Bytes of messages and shards sent, before compression."},
    [GW_FIGURE_RAW_RECEIVED] = {"raw_bytes_received", "raw_bytes_received_total",
                                "Bytes of messages and shards received, after decompression."},
    [GW_FIGURE_WIRE_SENT] = {"wire_bytes_sent", "wire_bytes_sent_total",
                             "Bytes of frames sent, compressed and with their headers."},
    [GW_FIGURE_WIRE_RECEIVED] = {"wire_bytes_received", "wire_bytes_received_total",
                                 "Bytes of frames received, compressed and with their headers."},
    [GW_FIGURE_FRAMES_SENT] = {"frames_sent", "frames_sent_total", "Frames sent."},
    [GW_FIGURE_FRAMES_RECEIVED] = {"frames_received", "frames_received_total", "Frames received."},
    [GW_FIGURE_RETRANSMITS] = {"retransmits", "retransmits_total", "Packets that were sent again."},
    [GW_FIGURE_STALLS] = {"stalls", "stalls_total", "Times that sending had to wait for room."},
    [GW_FIGURE_STALL_TIME] = {"stall_ns", "stall_seconds_total",
                              "Time for which sending had to wait for room."},
    [GW_FIGURE_RTT] = {"rtt_ns", "rtt_seconds", "The smoothed round trip."},
    [GW_FIGURE_MIN_RTT] = {"min_rtt_ns", "min_rtt_seconds", "The shortest round trip."},
    [GW_FIGURE_PORT_RETRANSMITS] = {"port_retransmits", "port_retransmits_total",
                                    "Times that the link's whole RDMA port has sent again."},
};

/* ---- Reading ---- */

static void add_life(struct gw_peer *peer, struct gw_link_reading *link)
{
    gw_meter_update(peer);
    const struct gw_meter *meter = &peer->meter;
    uint64_t *figures = link->figures;
    for (unsigned way = 0; way < GW_DIRECTIONS; way++) {
        figures[GW_FIGURE_RAW_SENT + way] +=
            meter->traffic[way].raw_bytes +
            atomic_load_explicit(&meter->saved_bytes[way], memory_order_relaxed);
        figures[GW_FIGURE_WIRE_SENT + way] += meter->traffic[way].wire_bytes;
        figures[GW_FIGURE_FRAMES_SENT + way] += meter->traffic[way].frames;
    }
    figures[GW_FIGURE_RETRANSMITS] += meter->figures.retransmits;
    figures[GW_FIGURE_STALLS] += meter->stalls;
    figures[GW_FIGURE_STALL_TIME] += meter->stall_time;
    if (link->driver || !atomic_load(&peer->driver_name))
        return;
    link->driver = peer->port->driver;
    link->driver_name = atomic_load(&peer->driver_name);
    link->device = peer->device;
    if (meter->figures.rtt) {
        figures[GW_FIGURE_RTT] = meter->figures.rtt;
        figures[GW_FIGURE_MIN_RTT] = meter->figures.least_rtt;
    }
}

struct visit {
    struct gw_link_reading *links;
    size_t count;
};

static void read_on_lane(struct gw_lane *lane, void *argument)
{
    const struct visit *visit = argument;
    for (struct gw_link_reading *link = visit->links; link < visit->links + visit->count; link++) {
        for (size_t i = GW_FIGURE_RTT; i < GW_FIGURES; i++)
            link->figures[i] = GW_UNMEASURED;
        for (struct gw_peer *life = gw_peer_of(lane, link->rank); life; life = life->earlier)
            add_life(life, link);
        if (link->driver && link->driver->port_retransmits)
            link->figures[GW_FIGURE_RETRANSMITS] = GW_UNMEASURED;
    }
}

/* The lane's owner must not allocate, so its peers are listed first. */
static bool read_lane(const gw_comm *comm, int peer, struct gw_lane *lane,
                      struct gw_reading *reading, size_t *capacity)
{
    size_t first = reading->count;
    int end = peer == GW_ANY_PEER ? comm->size : peer + 1;
    for (int member = peer == GW_ANY_PEER ? 0 : peer; member < end; member++) {
        int rank = gw_world_rank(comm, member);
        if (member == comm->rank || !atomic_load(&lane->peers[rank]))
            continue;
        if (reading->count == *capacity) {
            *capacity = 2 * *capacity + 1;
            void *grown = reallocarray(reading->links, *capacity, sizeof *reading->links);
            if (!grown)
                return false;
            reading->links = grown;
        }
        reading->links[reading->count++] =
            (struct gw_link_reading){.rank = rank, .lane = lane->index};
    }
    size_t listed = reading->count;
    if (listed > first)
        gw_progress_call(lane, read_on_lane,
                         &(struct visit){reading->links + first, listed - first});
    reading->count = first;
    for (size_t i = first; i < listed; i++)
        if (reading->links[i].driver)
            reading->links[reading->count++] = reading->links[i];
    return true;
}

int gw_links_read(const gw_comm *comm, int peer, int lane, struct gw_reading *reading)
{
    *reading = (struct gw_reading){0};
    if (gw_in_log_callback())
        return gw_fail(-EDEADLK, "counters cannot be read in the log callback, which may be "
                                 "running on their lane; read them on another thread");
    size_t capacity = 0;
    for (unsigned i = 0; i < comm->lane_count; i++) {
        if ((lane != GW_ANY_LANE && (unsigned)lane != i) ||
            read_lane(comm, peer, comm->lanes[i], reading, &capacity))
            continue;
        free(reading->links);
        *reading = (struct gw_reading){0};
        return gw_fail_system(ENOMEM, "read the counters");
    }
    return 0;
}

void gw_ports_read(struct gw_reading *reading)
{
    const struct gw_link_reading *previous = NULL;
    for (size_t i = 0; i < reading->count; i++) {
        struct gw_link_reading *link = &reading->links[i];
        uint64_t *count = &link->figures[GW_FIGURE_PORT_RETRANSMITS];
        if (!link->driver->port_retransmits)
            continue;
        if (previous && strcmp(previous->device.text, link->device.text) == 0)
            *count = previous->figures[GW_FIGURE_PORT_RETRANSMITS];
        else if (!link->driver->port_retransmits(&link->device, count))
            *count = GW_UNMEASURED;
        previous = link;
    }
}

/* ---- The public calls ---- */

const char *gw_peer_counter_name(size_t index)
{
    return index < GW_FIGURES ? gw_figure_names[index].name : NULL;
}

static enum gw_figure figure_named(const char *name)
{
    enum gw_figure figure = 0;
    while (figure < GW_FIGURES && strcmp(name, gw_figure_names[figure].name) != 0)
        figure++;
    return figure;
}

static int combine(const struct gw_reading *reading, enum gw_figure figure, uint64_t *value)
{
    bool summed = figure < GW_FIGURE_RTT, measured = summed && reading->count == 0;
    uint64_t result = 0;
    for (size_t i = 0; i < reading->count; i++) {
        uint64_t part = reading->links[i].figures[figure];
        if (part == GW_UNMEASURED)
            continue;
        measured = true;
        result = summed ? result + part : gw_max(result, part);
    }
    if (measured) {
        *value = result;
        return 0;
    }
    return gw_fail(-ENODATA, "no link has measured %s; %s", gw_figure_names[figure].name,
                   figure == GW_FIGURE_RETRANSMITS ? "on verbs, read port_retransmits"
                   : figure == GW_FIGURE_PORT_RETRANSMITS
                       ? "only some RDMA devices have it, and other drivers have retransmits"
                       : "send something first");
}

static int read_figure(const gw_comm *comm, int peer, int lane, const char *name, uint64_t *value)
{
    enum gw_figure figure = figure_named(name);
    if (figure == GW_FIGURES)
        return gw_fail(-ENOENT, "there is no counter \"%.80s\"; gradwire.h and metrics.h list them",
                       name);
    struct gw_reading reading;
    int error = gw_links_read(comm, peer, lane, &reading);
    if (error)
        return error;
    if (figure == GW_FIGURE_PORT_RETRANSMITS)
        gw_ports_read(&reading);
    error = combine(&reading, figure, value);
    free(reading.links);
    return error;
}

int gw_peer_counter(const gw_comm *comm, int peer, int lane, const char *name, uint64_t *value)
{
    int error = gw_comm_check(comm);
    if (error)
        return error;
    if (!name || !value)
        return gw_fail(-EINVAL, "gw_peer_counter needs a name and a place for the value, not NULL");
    if (peer < GW_ANY_PEER || peer >= comm->size)
        return gw_fail(-EINVAL, "there is no rank %d; pass one from 0 to %d, or GW_ANY_PEER", peer,
                       comm->size - 1);
    if (lane < GW_ANY_LANE || lane >= (int)comm->lane_count)
        return gw_fail(-EINVAL, "there is no lane %d; pass one from 0 to %u, or GW_ANY_LANE", lane,
                       comm->lane_count - 1);
    return read_figure(comm, peer, lane, name, value);
}

int gw_counter(const gw_comm *comm, const char *name, uint64_t *value)
{
    /* Lanes keep these sums themselves, so that reading them disturbs nothing. */
    static const char *const names[GW_COUNTERS] = {
        [GW_WIRE_BYTES_SENT] = "wire_bytes_sent", [GW_WIRE_BYTES_RECEIVED] = "wire_bytes_received",
        [GW_FRAMES_SENT] = "frames_sent",         [GW_FRAMES_RECEIVED] = "frames_received",
        [GW_STAGED_BYTES] = "staged_bytes",       [GW_COPIED_BYTES] = "copied_bytes",
    };
    int error = gw_comm_check(comm);
    if (error)
        return error;
    if (!name || !value)
        return gw_fail(-EINVAL, "gw_counter needs a name and a place for the value, not NULL");
    if (strcmp(name, "allocations") == 0) {
        *value = atomic_load_explicit(&comm->world->allocations, memory_order_relaxed);
        return 0;
    }
    for (unsigned id = 0; id < GW_COUNTERS; id++) {
        if (strcmp(name, names[id]) != 0)
            continue;
        *value = 0;
        for (unsigned i = 0; i < comm->lane_count; i++)
            *value += atomic_load_explicit(&comm->lanes[i]->counters[id], memory_order_relaxed);
        return 0;
    }
    return read_figure(comm->world, GW_ANY_PEER, GW_ANY_LANE, name, value);
}
