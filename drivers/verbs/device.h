/* An open port, and what its queues share: registered memory and asynchronous events. */
#ifndef GW_DRIVERS_VERBS_DEVICE_H
#define GW_DRIVERS_VERBS_DEVICE_H

#include "drivers/verbs/choose.h"
#include "drivers/verbs/memory.h"

/* The context pointer of each queue pair and completion queue: its fatal event, or NULL. */
typedef _Atomic(const char *) gw_verbs_fault;

struct gw_verbs_device {
    const struct gw_device_config *config;
    struct gw_verbs_options options; /* clamped to the device's limits */
    const char *name;
    struct ibv_context *context;
    struct ibv_pd *pd;
    uint8_t port;
    uint32_t cq_entries_max;
    int vectors;
    gw_verbs_fault fault;
    struct gw_verbs_memory memory;
};

/* Describe the port that gw_verbs_device_open would choose. */
int gw_verbs_describe_best(const struct gw_verbs_options *options, struct gw_reason *detail);
int gw_verbs_device_open(const struct gw_device_config *config,
                         const struct gw_verbs_options *options, struct gw_verbs_device **opened,
                         struct gw_reason *why);
void gw_verbs_device_close(struct gw_verbs_device *device);

/* As gw_verbs_register, with no lock for a region that is known. */
static inline struct ibv_mr *gw_verbs_mr(struct gw_verbs_device *device,
                                         const struct gw_region *region,
                                         enum gw_verbs_rights rights, struct gw_reason *why)
{
    struct ibv_mr *mr =
        atomic_load_explicit(&device->memory.pins[region->index][rights].mr, memory_order_acquire);
    return mr ? mr : gw_verbs_register(device, region, rights, why);
}

/* Any lane. Takes the waiting events, and leaves the fatal ones in their object's fault. */
void gw_verbs_take_events(struct gw_verbs_device *device);

/* Describes the limit on locked memory with its remedy, and says if it binds this process. */
bool gw_verbs_memlock_is_limited(struct gw_reason *advice);

/* Explain that the device refused to `what` with errno `error`, often for want of locked memory. */
int gw_verbs_refused(const struct gw_verbs_device *device, const char *what, int error,
                     struct gw_reason *why);

/* Make a descriptor of libibverbs non-blocking and have it closed in forked children; and undo. */
void gw_verbs_own_fd(const struct gw_verbs_device *device, int fd);
void gw_verbs_disown_fd(const struct gw_verbs_device *device, int *fd);

#endif
