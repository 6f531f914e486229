#include "drivers/dpdk/traits.h"

#include <dirent.h>
#include <errno.h>
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <netpacket/packet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "drivers/dpdk/headers.h"
#include "drivers/dpdk/pci.h"
#include "proto/datagram/packet.h"

enum {
    SLOT_BYTES_DEFAULT = 2048,
    SLOT_BYTES_MIN = 1024,
    SLOT_BYTES_MAX = 60 * 1024, /* an mbuf's size has 16 bits */
    MEMIF_RING_LOG_DEFAULT = 10,
    MEMIF_RING_LOG_MAX = 14,
    AF_PACKET_SLOTS_DEFAULT = 512,
    AF_PACKET_SLOT_OVERHEAD = 96, /* the kernel's header, and Ethernet's */
};

static unsigned number_argument(const char *device, const char *key, unsigned fallback)
{
    char value[16];
    gw_dpdk_argument(device, key, value, sizeof value);
    return *value ? (unsigned)strtoul(value, NULL, 10) : fallback;
}

static int read_slot_bytes(const char *device, const char *key, struct gw_dpdk_traits *traits,
                           struct gw_reason *why)
{
    traits->slot_bytes = number_argument(device, key, SLOT_BYTES_DEFAULT);
    if (traits->slot_bytes < SLOT_BYTES_MIN || traits->slot_bytes > SLOT_BYTES_MAX)
        return gw_explain(why, -EINVAL, "GW_DPDK_PORT has %s=%u; choose from %d to %d", key,
                          traits->slot_bytes, SLOT_BYTES_MIN, SLOT_BYTES_MAX);
    return 0;
}

/* It reports Ethernet's limit, but carries whatever fits one buffer. */
static int read_memif(const char *device, struct gw_dpdk_traits *traits, struct gw_reason *why)
{
    char role[16];
    gw_dpdk_argument(device, "role", role, sizeof role);
    bool serves = strcmp(role, "server") == 0 || strcmp(role, "master") == 0;
    traits->kind = serves ? GW_DPDK_MEMIF_SERVER : GW_DPDK_MEMIF_CLIENT;
    traits->slots = 1U << gw_dg_min(number_argument(device, "rsize", MEMIF_RING_LOG_DEFAULT),
                                    MEMIF_RING_LOG_MAX);
    int error = read_slot_bytes(device, "bsize", traits, why);
    traits->mtu = traits->slot_bytes - GW_ETHERNET_HEADER_BYTES;
    return error;
}

static int ask_interface(struct ifreq *request, unsigned long question)
{
    int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    int error = fd < 0 || ioctl(fd, question, request) < 0 ? -errno : 0;
    if (fd >= 0)
        close(fd);
    return error;
}

/* IFF_RUNNING would lag behind an interface that has just come up. */
static bool lacks_carrier(struct ifreq request)
{
    struct ethtool_value link = {.cmd = ETHTOOL_GLINK};
    request.ifr_data = (void *)&link;
    return ask_interface(&request, SIOCETHTOOL) == 0 && !link.data;
}

static bool is_refused_packet_sockets(void)
{
    int fd = socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0);
    if (fd >= 0)
        close(fd);
    return fd < 0 && errno == EPERM;
}

/* It reports Ethernet's limit and a link that is up, whatever the interface has. */
static int read_af_packet(const char *device, struct gw_dpdk_traits *traits, struct gw_reason *why)
{
    struct ifreq request = {0};
    gw_dpdk_argument(device, "iface", request.ifr_name, sizeof request.ifr_name);
    traits->kind = GW_DPDK_AF_PACKET;
    traits->interface = if_nametoindex(request.ifr_name);
    traits->slots = number_argument(device, "framecnt", AF_PACKET_SLOTS_DEFAULT);
    if (!traits->interface || ask_interface(&request, SIOCGIFFLAGS))
        return gw_explain(
            why, -ENODEV,
            "there is no interface \"%s\"; give GW_DPDK_PORT an iface= that `ip link` "
            "lists",
            request.ifr_name);
    if (!(request.ifr_flags & IFF_UP))
        return gw_explain(why, -ENETDOWN, "the interface %s is down; run `ip link set %s up`",
                          request.ifr_name, request.ifr_name);
    if (lacks_carrier(request))
        return gw_explain(why, -ENETDOWN,
                          "the interface %s has no carrier; check its cable and the other end",
                          request.ifr_name);
    if (is_refused_packet_sockets())
        return gw_explain(why, -EPERM,
                          "af_packet needs CAP_NET_RAW; grant it, or set GW_DRIVER=udp, which uses "
                          "the same interface without it");

    int error = read_slot_bytes(device, "framesz", traits, why);
    traits->mtu = traits->slot_bytes - AF_PACKET_SLOT_OVERHEAD;
    if (ask_interface(&request, SIOCGIFMTU) == 0)
        traits->mtu = gw_dg_min(traits->mtu, (unsigned)request.ifr_mtu);
    return error;
}

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

int gw_dpdk_read_traits(const struct gw_dpdk_options *options, struct gw_dpdk_traits *traits,
                        struct gw_reason *why)
{
    *traits = (struct gw_dpdk_traits){.kind = GW_DPDK_NIC};
    if (options->is_pci)
        return gw_dpdk_check_pci(options->name, why);
    if (starts_with(options->name, "net_memif"))
        return read_memif(options->device, traits, why);
    if (starts_with(options->name, "net_af_packet"))
        return read_af_packet(options->device, traits, why);
    return 0;
}

int gw_dpdk_find_packet_socket(unsigned interface)
{
    DIR *folder = opendir("/proc/self/fd");
    if (!folder)
        return -1;
    int found = -1;
    unsigned matches = 0;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        struct sockaddr_ll address = {0};
        char *end;
        int fd = (int)strtol(entry->d_name, &end, 10);
        if (!*end && !getsockname(fd, (struct sockaddr *)&address, &(socklen_t){sizeof address}) &&
            address.sll_family == AF_PACKET && address.sll_ifindex == (int)interface) {
            found = fd;
            matches++;
        }
    }
    closedir(folder);
    return matches == 1 ? found : -1;
}
