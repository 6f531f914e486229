/* The GW_VERBS_* settings, as numbers. The engine has checked their ranges. */
#ifndef GW_DRIVERS_VERBS_OPTIONS_H
#define GW_DRIVERS_VERBS_OPTIONS_H

#include "drivers/driver.h"

enum {
    GW_VERBS_AUTO = -1,
    GW_VERBS_DEPTH_MIN = 8,
    GW_VERBS_DEPTH_MAX = 1024,
};

struct gw_verbs_options {
    const char *device;                   /* "" for any; a list, until rails.c has split it */
    int port, gid_index, pkey_index, mtu; /* or GW_VERBS_AUTO; the MTU is in bytes */
    int node;                             /* the rank's NUMA node, or GW_VERBS_AUTO */
    uint8_t service_level, traffic_class;
    uint8_t ack_timeout; /* 4.096 us times 2 to this power */
    uint32_t depth;      /* a power of two */
    uint32_t inline_bytes;
};

struct gw_verbs_options gw_verbs_read_options(const struct gw_device_config *config);

#endif
