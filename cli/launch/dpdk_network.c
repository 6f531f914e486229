#include "cli/launch/dpdk_network.h"

#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/launch/bridge.h"

/* The cost is per packet, so these are long. Packet rings count against ulimit -l: 4 MiB. */
#define MEMIF_RINGS ",bsize=16384,rsize=6"
#define AF_PACKET_RINGS ",framesz=8192,blocksz=8192,framecnt=256"

enum {
    MEMIF_RANKS_MAX = 2, /* memif is point to point */
    HOSTS_PER_BLOCK = 250,
};

static bool is_wanted(void)
{
    const char *driver = getenv("GW_DRIVER");
    const char *port = getenv("GW_DPDK_PORT");
    return driver && strstr(driver, "dpdk") && (!port || !*port);
}

bool dpdk_network_create(struct dpdk_network *network, int ranks)
{
    *network = (struct dpdk_network){.kind = DPDK_NETWORK_NONE};
    if (!is_wanted())
        return true;
    if (ranks > MEMIF_RANKS_MAX) {
        network->kind = DPDK_NETWORK_BRIDGE;
        return bridge_create(ranks);
    }
    network->kind = DPDK_NETWORK_MEMIF;
    snprintf(network->memif_socket, sizeof network->memif_socket, "gradwire-%08x%08x",
             randombytes_random(), randombytes_random());
    return true;
}

bool dpdk_network_configure(const struct dpdk_network *network, int rank)
{
    char port[256];
    char address[32];
    if (network->kind == DPDK_NETWORK_NONE)
        return true;
    if (network->kind == DPDK_NETWORK_MEMIF)
        snprintf(port, sizeof port, "net_memif0,role=%s,socket=%s,socket-abstract=yes" MEMIF_RINGS,
                 rank == 0 ? "server" : "client", network->memif_socket);
    else
        snprintf(port, sizeof port, "net_af_packet0,iface=" BRIDGE_RANK_INTERFACE AF_PACKET_RINGS,
                 rank);
    /* 198.18.0.0/15 is set aside for tests of networks (RFC 2544). */
    snprintf(address, sizeof address, "198.18.%d.%d/16", rank / HOSTS_PER_BLOCK,
             rank % HOSTS_PER_BLOCK + 1);
    return setenv("GW_DPDK_PORT", port, 1) == 0 && setenv("GW_DPDK_ADDRESS", address, 1) == 0;
}
