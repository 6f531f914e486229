#include "engine/core/meter.h"

#include "engine/core/peer.h"

#define PING_INTERVAL (100 * GW_MILLISECOND)

void gw_meter_saved(const gw_comm *comm, int rank, enum gw_direction direction, size_t bytes,
                    size_t raw_bytes)
{
    struct gw_peer *peer = atomic_load(&comm->lanes[0]->peers[gw_world_rank(comm, rank)]);
    if (peer && raw_bytes > bytes)
        atomic_fetch_add_explicit(&peer->meter.saved_bytes[direction], raw_bytes - bytes,
                                  memory_order_relaxed);
}

/* Nobody waits for a peer that is gone, whatever the flags still say. */
static void add_stall_time(struct gw_peer *peer)
{
    struct gw_meter *meter = &peer->meter;
    uint64_t now = gw_now();
    if (meter->stalled > 0 && peer->presence == GW_PRESENT)
        meter->stall_time += now - meter->stalled_since;
    meter->stalled_since = now;
}

void gw_stall_toggle(struct gw_peer *peer, bool *stalled)
{
    struct gw_meter *meter = &peer->meter;
    add_stall_time(peer);
    *stalled = !*stalled;
    if (!*stalled)
        meter->stalled--;
    else if (meter->stalled++ == 0 && peer->presence == GW_PRESENT)
        meter->stalls++;
}

static bool is_open(const struct gw_peer *peer)
{
    return peer->link && !peer->broken && peer->presence == GW_PRESENT && !peer->lane->closing;
}

static bool send_bare(struct gw_peer *peer, enum gw_frame_kind kind)
{
    struct gw_header header = {.kind = kind};
    if (peer->port->driver->send(peer->link, &(struct gw_tx){.header = &header}) != 0)
        return false;
    peer->lane->unflushed = true;
    return true;
}

void gw_meter_ping(struct gw_peer *peer)
{
    struct gw_meter *meter = &peer->meter;
    if (!is_open(peer) || peer->port->driver->measure || meter->ping_time)
        return;
    uint64_t now = gw_now();
    if (now < meter->next_ping || !send_bare(peer, GW_FRAME_PING))
        return;
    meter->ping_time = now;
    meter->next_ping = now + PING_INTERVAL;
}

void gw_meter_hear(struct gw_peer *peer, const struct gw_header *header, size_t bytes)
{
    struct gw_meter *meter = &peer->meter;
    if (bytes > 0 || (header->kind == GW_FRAME_ECHO && !meter->ping_time)) {
        gw_peer_reject(peer, "a malformed ping, or an echo of none");
        return;
    }
    if (header->kind == GW_FRAME_PING) {
        meter->echo_due = true;
        return;
    }
    struct gw_link_figures *figures = &meter->figures;
    uint64_t rtt = gw_max(gw_now() - meter->ping_time, 1);
    meter->ping_time = 0;
    figures->least_rtt = figures->rtt ? gw_min(figures->least_rtt, rtt) : rtt;
    figures->rtt = figures->rtt ? (7 * figures->rtt + rtt) / 8 : rtt;
}

bool gw_meter_echo(struct gw_peer *peer)
{
    peer->meter.echo_due = is_open(peer) && !send_bare(peer, GW_FRAME_ECHO);
    return !peer->meter.echo_due;
}

void gw_meter_update(struct gw_peer *peer)
{
    add_stall_time(peer);
    if (peer->link && peer->port->driver->measure)
        peer->meter.figures = peer->port->driver->measure(peer->link);
}
