/* The program's own memory, which it has asked to have treated like the pool. Any thread. */
#ifndef GW_ENGINE_CORE_REGISTRY_H
#define GW_ENGINE_CORE_REGISTRY_H

#include <pthread.h>
#include <stdatomic.h>

#include "engine/core/pool.h"

enum {
    GW_REGISTERED_MAX = GW_REGIONS_MAX - GW_POOL_REGIONS_MAX
};

struct gw_registry {
    pthread_mutex_t lock;
    atomic_uint used; /* no entry from here on ever had memory */
    struct gw_region regions[GW_REGISTERED_MAX];
};

/* The region that holds the whole range, or NULL. */
const struct gw_region *gw_registry_find(struct gw_registry *registry, const void *start,
                                         size_t bytes);

#endif
