/* Virtual ports for a job on the dpdk driver that names no port of its own. */
#ifndef GW_CLI_LAUNCH_DPDK_NETWORK_H
#define GW_CLI_LAUNCH_DPDK_NETWORK_H

#include <stdbool.h>

struct dpdk_network {
    enum {
        DPDK_NETWORK_NONE,
        DPDK_NETWORK_MEMIF,
        DPDK_NETWORK_BRIDGE,
    } kind;
    char memif_socket[48];
};

/*
 * Lay out what the environment calls for, which may be nothing, or report why not. The caller may
 * move to new namespaces. Nothing needs undoing: it all goes with the job's last process.
 */
bool dpdk_network_create(struct dpdk_network *network, int ranks);

/* Put a rank's port and address into the environment. False with errno set on failure. */
bool dpdk_network_configure(const struct dpdk_network *network, int rank);

#endif
