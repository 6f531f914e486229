/* The CPUs that this process may use, and how they are shared out among ranks. */
#ifndef GW_CLI_CORES_H
#define GW_CLI_CORES_H

#include "engine/core/cpus.h"

struct cores {
    struct gw_cpu *cpus; /* ordered by node, package, core and id */
    int count;
};

/* cpus[first] to cpus[first + count - 1] */
struct core_share {
    int first, count;
};

/* Read the affinity mask. The list is empty if that fails. Free it with cores_free(). */
void cores_read(struct cores *cores);
void cores_free(struct cores *cores);

int cores_physical(const struct cores *cores);

/*
 * A rank's share, of at least `width` CPUs: whole physical cores while there are enough, else
 * hardware threads; and on one NUMA node if all shares can be. Shares do not overlap. With too few
 * CPUs for that, each rank gets them all.
 */
struct core_share cores_share(const struct cores *cores, int rank, int ranks, int width);

/* Confine the calling process to that share. False with errno set on failure. */
bool cores_pin(const struct cores *cores, int rank, int ranks, int width);

#endif
