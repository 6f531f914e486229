/* The table of drivers, and one rank's devices. */
#ifndef GW_ENGINE_CORE_DEVICES_H
#define GW_ENGINE_CORE_DEVICES_H

#include <gradwire/gradwire.h>
#include <stdatomic.h>

#include "drivers/driver.h"

/* In order of preference. The numbers are on the wire. */
enum gw_driver_id {
    GW_DRIVER_SHM,
    GW_DRIVER_VERBS,
    GW_DRIVER_DPDK,
    GW_DRIVER_UDP,
    GW_DRIVER_TCP,
    GW_DRIVER_SELF, /* for a rank's messages to itself; it cannot be named */
    GW_DRIVERS,
};

/* Sets of drivers have a bit for each id. */
enum {
    GW_DRIVERS_AUTO = 1U << GW_DRIVER_SHM | 1U << GW_DRIVER_VERBS | 1U << GW_DRIVER_TCP,
};

static inline bool gw_drivers_have(unsigned drivers, enum gw_driver_id id)
{
    return drivers >> id & 1;
}

/* A driver is opened before any lane is told to use it, and by one thread at a time. */
struct gw_devices {
    const gw_config *settings;
    struct gw_device_config config;
    const struct gw_driver *drivers[GW_DRIVERS];
    _Atomic(struct gw_device *) opened[GW_DRIVERS];
};

/* `settings` is resolved, and outlives the devices. */
void gw_devices_init(struct gw_devices *devices, const gw_config *settings);
int gw_devices_check(struct gw_devices *devices, enum gw_driver_id id, struct gw_reason *detail);
/* Does nothing if the device is open. */
int gw_devices_open(struct gw_devices *devices, enum gw_driver_id id, struct gw_reason *why);
/* Any thread. */
void gw_devices_forget(struct gw_devices *devices, const struct gw_region *region);
void gw_devices_close(struct gw_devices *devices);

/* From a valid GW_DRIVER, and back. */
unsigned gw_drivers_named(const char *setting);
struct gw_drivers_text {
    char text[32];
};
struct gw_drivers_text gw_drivers_text(unsigned drivers);

const char *gw_driver_id_name(enum gw_driver_id id);

/* The drivers that any of these can talk to. */
unsigned gw_drivers_partners(unsigned drivers);

#endif
