/* The CPUs that this process may use, and how they are shared out among ranks. */
#ifndef GW_CLI_CORES_H
#define GW_CLI_CORES_H

#include <stdbool.h>

struct cpu {
    int id;
    int package;
    int core; /* the lowest id among the hardware threads of its physical core */
};

struct cores {
    struct cpu *cpus; /* ordered by package, core and id */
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
 * A rank's share: whole physical cores while there are enough, else hardware threads of one core.
 * Shares do not overlap and leave no CPU out. With more ranks than CPUs, each gets them all.
 */
struct core_share cores_share(const struct cores *cores, int rank, int ranks);

/* Confine the calling process to that share. False with errno set on failure. */
bool cores_pin(const struct cores *cores, int rank, int ranks);

#endif
