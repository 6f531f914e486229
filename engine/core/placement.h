/*
 * Which CPU each lane gets, and whether the cgroup's quota leaves time to spin. Ranks, jobs and
 * communicators on a host keep out of each other's way by claims: names in the abstract socket
 * namespace, which one process at a time can hold and which end with it. See docs/lanes.md.
 */
#ifndef GW_ENGINE_CORE_PLACEMENT_H
#define GW_ENGINE_CORE_PLACEMENT_H

#include "engine/core/cpus.h"
#include "engine/core/numa.h"

struct gw_placement;

struct gw_placement_request {
    const char *root; /* "" but in tests. It stands before /sys and /proc, and scopes the claims */
    struct gw_cpu_mask mask;
    const char *pin; /* GW_PIN */
    unsigned lanes;
    bool first_is_dedicated;
    int rank;
    int node; /* the caller's */
};

/* 0 or -errno, with gw_last_error() set. */
int gw_placement_open(const struct gw_placement_request *request, struct gw_placement **opened);
/* Fails as gw_placement_open() would for a bad GW_PIN, and claims nothing. */
int gw_placement_check(struct gw_placement_request request);
void gw_placement_close(struct gw_placement *placement);

/* Whether the quota is smaller than the number of pollers that have been placed under it. */
bool gw_placement_lacks_time(const struct gw_placement *placement);

/* The rest is for the lane's owner, or its own thread. */

/* Where the lane's memory belongs. GW_NO_NODE if its thread may run on several. */
int gw_placement_node(const struct gw_placement *placement, unsigned lane);
/* The CPUs for the lane's own thread. False if it is left alone. */
bool gw_placement_mask(const struct gw_placement *placement, unsigned lane,
                       struct gw_cpu_mask *mask);
/* Move the lane to its NIC's node if it has not met a NIC before. Returns whether it moved. */
bool gw_placement_approach(struct gw_placement *placement, unsigned lane, int node);

#endif
