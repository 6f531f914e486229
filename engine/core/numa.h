/* Keeping memory on a NUMA node. Where the kernel refuses, pages go to whoever touches them first.
 */
#ifndef GW_ENGINE_CORE_NUMA_H
#define GW_ENGINE_CORE_NUMA_H

#include <stddef.h>

enum {
    GW_NO_NODE = -1
};

/* The node on which the calling thread runs now. */
int gw_numa_here(void);

/*
 * Have whole pages come from `node` while it has any, and move those that are elsewhere. GW_NO_NODE
 * undoes that. Does nothing if the user has chosen a policy, as with numactl.
 */
void gw_numa_prefer(void *start, size_t bytes, int node);

size_t gw_page_bytes(void);

#endif
