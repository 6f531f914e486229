/* The table of a link's counters, and reading them from any thread that owns no lane. */
#ifndef GW_ENGINE_METRICS_COUNTERS_H
#define GW_ENGINE_METRICS_COUNTERS_H

#include "engine/core/comm.h"

enum gw_figure {
    GW_FIGURE_RAW_SENT,
    GW_FIGURE_RAW_RECEIVED,
    GW_FIGURE_WIRE_SENT,
    GW_FIGURE_WIRE_RECEIVED,
    GW_FIGURE_FRAMES_SENT,
    GW_FIGURE_FRAMES_RECEIVED,
    GW_FIGURE_RETRANSMITS,
    GW_FIGURE_STALLS,
    GW_FIGURE_STALL_TIME,
    /* Those from here on cannot be summed. */
    GW_FIGURE_RTT,
    GW_FIGURE_MIN_RTT,
    GW_FIGURE_PORT_RETRANSMITS,
    GW_FIGURES,
};

#define GW_UNMEASURED UINT64_MAX

struct gw_figure_names {
    const char *name;   /* for gw_peer_counter */
    const char *metric; /* for Prometheus, which wants seconds and "_total" */
    const char *help;
};

extern const struct gw_figure_names gw_figure_names[GW_FIGURES];

/* One peer on one lane, over all its lives. The names are those of its latest link. */
struct gw_link_reading {
    int rank; /* in the world */
    unsigned lane;
    const char *driver_name;
    const struct gw_driver *driver;
    struct gw_device_name device;
    uint64_t figures[GW_FIGURES];
};

struct gw_reading {
    struct gw_link_reading *links; /* by lane, and then by rank; the caller frees it */
    size_t count;
};

/* Of the members of `comm` that have had a link. `peer` and `lane` may be GW_ANY_*. */
int gw_links_read(const gw_comm *comm, int peer, int lane, struct gw_reading *reading);

/* Fill in GW_FIGURE_PORT_RETRANSMITS. It is apart because a NIC may take milliseconds to answer. */
void gw_ports_read(struct gw_reading *reading);

#endif
