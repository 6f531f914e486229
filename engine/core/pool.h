/*
 * Memory that peers and NICs can read in place. Regions are only ever added, and last until the
 * communicator has closed and the last allocation is freed. Any thread may call these.
 */
#ifndef GW_ENGINE_CORE_POOL_H
#define GW_ENGINE_CORE_POOL_H

#include "drivers/driver.h"
#include "engine/core/numa.h"

enum {
    GW_POOL_REGIONS_MAX = GW_REGIONS_MAX / 2
};

struct gw_pool;

static inline bool gw_region_holds(const struct gw_region *region, const void *start, size_t bytes)
{
    uintptr_t offset = (uintptr_t)start - (uintptr_t)region->base;
    return offset < region->bytes && bytes <= region->bytes - offset;
}

/* These return NULL with gw_last_error() set. */
struct gw_pool *gw_pool_open(bool huge_pages);
void *gw_pool_alloc(struct gw_pool *pool, size_t bytes); /* on the caller's NUMA node */
/* `alignment` is a power of two, from 64 to a page. GW_NO_NODE is the caller's. */
void *gw_pool_alloc_on(struct gw_pool *pool, size_t bytes, size_t alignment, int node);

void gw_pool_close(struct gw_pool *pool);

/* False if `memory` is not an allocation of any pool. */
bool gw_pool_free(void *memory);

/* The region that holds the whole range, or NULL. Takes no lock. */
const struct gw_region *gw_pool_region(const struct gw_pool *pool, const void *start, size_t bytes);

#endif
