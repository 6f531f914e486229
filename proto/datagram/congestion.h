/* What a sender has learned of the path: round trips, the congestion window and the pace. */
#ifndef GW_PROTO_DATAGRAM_CONGESTION_H
#define GW_PROTO_DATAGRAM_CONGESTION_H

#include "proto/datagram/packet.h"

struct gw_dg_congestion {
    uint32_t window;      /* in charged bytes, like all sizes here */
    uint32_t step;        /* the charge of a full segment */
    uint32_t growth;      /* acknowledged since the window last grew */
    uint32_t loss;        /* the recent share of lost segments, in parts of 2^24 */
    uint32_t calm_rounds; /* times it has grown since the last loss */
    bool starting;        /* nothing was lost yet: the window doubles every round trip */

    uint64_t rtt, rtt_deviation, latest_rtt, least_rtt;
    uint64_t next_send;
    bool held_by_pace; /* after the last segment, nothing else kept the next from leaving */
};

void gw_dg_congestion_init(struct gw_dg_congestion *congestion, uint32_t step);
void gw_dg_congestion_sample(struct gw_dg_congestion *congestion, uint64_t rtt);
void gw_dg_congestion_sent(struct gw_dg_congestion *congestion, uint32_t charge, uint64_t now);

/* `limiting`: the window held data back while the segment was under way. */
void gw_dg_congestion_acked(struct gw_dg_congestion *congestion, uint32_t charge, bool limiting);

/* `may_cut`: the segment left after the last cut. Returns whether this loss caused another. */
bool gw_dg_congestion_lost(struct gw_dg_congestion *congestion, uint32_t charge, bool may_cut);

/* How long to wait for an acknowledgement before the first probe. */
uint64_t gw_dg_congestion_patience(const struct gw_dg_congestion *congestion);

#endif
