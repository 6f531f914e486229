/* The kernel's side of a bifurcated port, such as mlx5: it keeps the address, and does ARP. */
#ifndef GW_DRIVERS_DPDK_KERNEL_H
#define GW_DRIVERS_DPDK_KERNEL_H

#include <net/if.h>

#include "drivers/dpdk/headers.h"
#include "drivers/dpdk/options.h"

struct gw_dpdk_kernel {
    unsigned interface; /* 0 if the port is DPDK's alone */
    char name[IF_NAMESIZE];
    unsigned mtu;

    /* These keep other programs off the UDP ports that the flow rules take away. */
    int sockets[GW_DPDK_LANES_MAX];
    unsigned socket_count;
    int (*own_fd)(int fd); /* as in gw_device_config; the caller sets both */
    void (*close_fd)(int fd);
};

/* Check that the interface is up and has the port's address, and bind the lanes' UDP ports. */
int gw_dpdk_kernel_open(struct gw_dpdk_kernel *kernel, unsigned interface,
                        const struct gw_dpdk_options *options, struct gw_reason *why);

/* Also after a failure to open, and without an attempt. */
void gw_dpdk_kernel_close(struct gw_dpdk_kernel *kernel);

/* Have the kernel ask for a neighbour, and say whether it has an answer by now. Any thread. */
bool gw_dpdk_kernel_resolve(const struct gw_dpdk_kernel *kernel, uint32_t ip, struct gw_mac *mac);

#endif
