/* The sending half of a connection: cuts the stream into segments, and finds and repairs loss. */
#ifndef GW_PROTO_DATAGRAM_SENDER_H
#define GW_PROTO_DATAGRAM_SENDER_H

#include "proto/datagram/congestion.h"
#include "proto/datagram/outbox.h"

enum {
    GW_DG_HISTORY = 2 * GW_DG_SPAN_MAX,
};

struct gw_dg_segment {
    struct gw_dg_cursor start;
    uint32_t serial; /* of its latest transmission */
    uint16_t bytes;
    uint8_t state;
    bool repeated;
};

struct gw_dg_transmission {
    uint64_t time;
    uint32_t sequence;
};

struct gw_dg_sender {
    uint32_t segment_bytes, span;
    struct gw_dg_congestion congestion;

    struct gw_dg_cursor unsent;
    uint32_t base, next; /* the first sequence number not acknowledged, and not used */
    uint32_t flight;     /* the charge of the segments under way */
    uint32_t lost;       /* segments to send again */
    uint32_t first_lost; /* none of them comes before this */
    uint32_t credit;
    uint64_t credit_time;

    uint32_t oldest_serial, next_serial; /* the part of the history that is not settled */
    uint32_t echo;                       /* the latest serial known to have arrived */
    uint32_t judged;                     /* the same, from a packet with the whole picture */
    uint64_t judged_rtt;
    uint32_t cut_serial;     /* next_serial at the last cut of the window */
    uint32_t limited_serial; /* next_serial when the window last held data back */
    uint32_t reordering;     /* quarters of a round trip by which a packet may be late */

    uint64_t loss_time, probe_time;
    uint32_t probes; /* since the last answer */
    bool probe_due;
    uint64_t stall, stall_time; /* how long nothing was acknowledged, as of when */
    bool answered;              /* whether a probe or a segment was echoed meanwhile */

    uint64_t segments_sent, segments_repeated, probes_sent;

    struct gw_dg_segment segments[GW_DG_SPAN_MAX];
    struct gw_dg_transmission history[GW_DG_HISTORY];
    struct gw_dg_outbox outbox;
};

/* `sender` starts as all zeros. */
void gw_dg_sender_init(struct gw_dg_sender *sender, uint32_t segment_bytes, uint32_t first);

/* Take in a packet's acknowledgement. False, with no effect, if it covers what was never sent. */
bool gw_dg_sender_hear(struct gw_dg_sender *sender, const struct gw_dg_packet *packet,
                       const struct gw_dg_owner *owner, uint64_t now);

/* Run the timers. */
void gw_dg_sender_tick(struct gw_dg_sender *sender, uint64_t now);

/* When a segment may leave: GW_DG_NEVER if there is none, or only after an acknowledgement. */
uint64_t gw_dg_sender_departure(const struct gw_dg_sender *sender);

/* Count the segment that may leave as sent, and fill in its part of the header. */
const struct gw_dg_segment *gw_dg_sender_segment(struct gw_dg_sender *sender,
                                                 struct gw_dg_header *header, uint64_t now);

/* Make the packet a probe, as probe_due asks. */
void gw_dg_sender_probe(struct gw_dg_sender *sender, struct gw_dg_header *header, uint64_t now);

/* Whether a segment has yet to leave, for the first time or again. */
static inline bool gw_dg_sender_backlog(const struct gw_dg_sender *sender)
{
    return sender->lost > 0 || sender->unsent.frame != sender->outbox.tail;
}

#endif
