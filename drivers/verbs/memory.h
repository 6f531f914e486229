/* The regions that one port's NIC may read and write. Each is registered when first needed. */
#ifndef GW_DRIVERS_VERBS_MEMORY_H
#define GW_DRIVERS_VERBS_MEMORY_H

#include <infiniband/verbs.h>
#include <pthread.h>
#include <stdatomic.h>

#include "drivers/driver.h"

/* Rights cannot change while requests use a key, so a region may be registered once for each. */
enum gw_verbs_rights {
    GW_VERBS_LOCAL,   /* for this rank's own requests */
    GW_VERBS_EXPOSED, /* peers may write it too */
    GW_VERBS_RIGHTS,
};

struct gw_verbs_pin {
    _Atomic(struct ibv_mr *) mr;
    int refusal; /* the errno of the last attempt */
    uint64_t retry_at;
};

struct gw_verbs_memory {
    pthread_mutex_t lock; /* guards everything but loads of `mr` */
    bool warned;
    struct gw_verbs_pin pins[GW_REGIONS_MAX][GW_VERBS_RIGHTS];
};

struct gw_verbs_device;

/* Before anything is registered. */
void gw_verbs_prepare_for_fork(const struct gw_device_config *config);

/* Any lane. NULL if the region cannot be registered; `why` may be NULL, for a warning instead. */
struct ibv_mr *gw_verbs_register(struct gw_verbs_device *device, const struct gw_region *region,
                                 enum gw_verbs_rights rights, struct gw_reason *why);
/* Any thread, once no request uses the region. */
void gw_verbs_deregister(struct gw_verbs_device *device, uint32_t index);

#endif
