/* What one lane has measured of one peer. For the lane's owner only, unless it says otherwise. */
#ifndef GW_ENGINE_CORE_METER_H
#define GW_ENGINE_CORE_METER_H

#include "engine/core/comm.h"

enum gw_direction {
    GW_SENT,
    GW_RECEIVED,
    GW_DIRECTIONS,
};

enum {
    GW_FRAMES_PER_CLOCK = 32 /* how often a sender looks whether a ping is due */
};

struct gw_traffic {
    uint64_t frames, wire_bytes, raw_bytes;
};

struct gw_meter {
    struct gw_traffic traffic[GW_DIRECTIONS];
    bool link_stalled, echo_due;
    unsigned stalled; /* how many senders are */
    uint64_t stalls, stall_time, stalled_since;
    uint64_t ping_time, next_ping; /* ping_time is 0 while none is under way */
    struct gw_link_figures figures;
    _Atomic uint64_t saved_bytes[GW_DIRECTIONS]; /* see gw_meter_saved */
};

static inline void gw_meter_frame(struct gw_traffic *traffic, const struct gw_header *header,
                                  size_t bytes)
{
    traffic->frames++;
    traffic->wire_bytes += GW_HEADER_BYTES + bytes;
    /* Only its operation knows what a shard stands for, so streams count those. */
    if (header->kind == GW_FRAME_MESSAGE || header->kind == GW_FRAME_FILL ||
        header->kind == GW_FRAME_DATA ||
        (header->kind >= GW_FRAME_PULL && header->kind <= GW_FRAME_ROWS))
        traffic->raw_bytes += bytes;
}

/* From any thread: a message that is counted as it is stood for `raw_bytes`. */
void gw_meter_saved(const gw_comm *comm, int rank, enum gw_direction direction, size_t bytes,
                    size_t raw_bytes);

/* A sender keeps a flag, which is set while it waits for room. The peer stalls while any does. */
void gw_stall_toggle(struct gw_peer *peer, bool *stalled);

static inline void gw_stall_set(struct gw_peer *peer, bool *stalled, bool waits)
{
    if (*stalled != waits)
        gw_stall_toggle(peer, stalled);
}

/* Round trips, for drivers that do not measure them. These frames are in no counter or queue. */
void gw_meter_ping(struct gw_peer *peer);
void gw_meter_hear(struct gw_peer *peer, const struct gw_header *header, size_t bytes);
/* False while the link has no room for the answer. */
bool gw_meter_echo(struct gw_peer *peer);

/* Bring stall_time and the figures up to date. */
void gw_meter_update(struct gw_peer *peer);

#endif
