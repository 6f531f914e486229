/* The driver's settings, checked. Nothing here starts DPDK. */
#ifndef GW_DRIVERS_DPDK_OPTIONS_H
#define GW_DRIVERS_DPDK_OPTIONS_H

#include "drivers/driver.h"

enum {
    GW_DPDK_DEVICE_MAX = 512,
    GW_DPDK_NAME_MAX = 48,
    GW_DPDK_LANES_MAX = 64,
};

/* Numbers are in host order. The strings live as long as the configuration. */
struct gw_dpdk_options {
    const char *device; /* name,key=value,... */
    char name[GW_DPDK_NAME_MAX];
    bool is_pci;
    const char *eal;
    uint32_t ip, netmask, gateway; /* the gateway is 0 if there is none */
    uint16_t udp_port;
    unsigned mtu; /* 0 if not set */
    unsigned lanes;
    bool may_checksum, may_steer; /* what may be left to the NIC */
};

int gw_dpdk_read_options(const struct gw_device_config *config, struct gw_dpdk_options *options,
                         struct gw_reason *why);

/* Copy the value of a device's argument, cut to fit. It is "" if the device has no such key. */
void gw_dpdk_argument(const char *device, const char *key, char *value, size_t capacity);

#endif
