/* What must be known about a device, and that DPDK reports wrongly or not at all. */
#ifndef GW_DRIVERS_DPDK_TRAITS_H
#define GW_DRIVERS_DPDK_TRAITS_H

#include "drivers/dpdk/options.h"

enum gw_dpdk_kind {
    GW_DPDK_NIC,
    GW_DPDK_MEMIF_SERVER,
    GW_DPDK_MEMIF_CLIENT,
    GW_DPDK_AF_PACKET,
};

/* The sizes are 0 for a NIC. The other kinds copy packets through rings of their own. */
struct gw_dpdk_traits {
    enum gw_dpdk_kind kind;
    unsigned mtu;
    unsigned slots, slot_bytes;
    unsigned interface; /* the kernel's index, for af_packet */
};

/* Also fails if the device plainly cannot work. Starts nothing and claims nothing. */
int gw_dpdk_read_traits(const struct gw_dpdk_options *options, struct gw_dpdk_traits *traits,
                        struct gw_reason *why);

/* The descriptor through which DPDK reads that kernel interface, or -1. It stays DPDK's. */
int gw_dpdk_find_packet_socket(unsigned interface);

static inline bool gw_dpdk_is_memif(const struct gw_dpdk_traits *traits)
{
    return traits->kind == GW_DPDK_MEMIF_SERVER || traits->kind == GW_DPDK_MEMIF_CLIENT;
}

#endif
