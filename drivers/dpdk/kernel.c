#include "drivers/dpdk/kernel.h"

#include <arpa/inet.h>
#include <errno.h>
#include <ifaddrs.h>
#include <net/if_arp.h>
#include <string.h>
#include <sys/ioctl.h>

enum {
    DISCARD_PORT = 9,
};

static struct sockaddr_in socket_address(uint32_t ip, unsigned port)
{
    return (struct sockaddr_in){
        .sin_family = AF_INET, .sin_port = htons((uint16_t)port), .sin_addr = {htonl(ip)}};
}

static int check_address(const struct gw_dpdk_kernel *kernel, const struct gw_dpdk_options *options,
                         struct gw_reason *why)
{
    struct ifaddrs *all;
    if (getifaddrs(&all) != 0)
        return gw_explain(why, -ENODEV,
                          "cannot list the addresses of %s: %s; allow netlink sockets",
                          kernel->name, strerror(errno));
    const struct ifaddrs *at = all;
    for (; at; at = at->ifa_next) {
        const struct sockaddr_in *address = (const struct sockaddr_in *)at->ifa_addr;
        if (address && address->sin_family == AF_INET &&
            address->sin_addr.s_addr == htonl(options->ip) &&
            if_nametoindex(at->ifa_name) == kernel->interface)
            break;
    }
    bool found = at != NULL;
    bool up = found && (at->ifa_flags & IFF_UP);
    freeifaddrs(all);

    char text[INET_ADDRSTRLEN];
    inet_ntop(AF_INET, &(uint32_t){htonl(options->ip)}, text, sizeof text);
    if (!found)
        return gw_explain(why, -EADDRNOTAVAIL,
                          "the DPDK port %s is shared with the kernel, whose %s does not have the "
                          "address %s; set GW_DPDK_ADDRESS to one that it has, or run `ip address "
                          "add %s/%d dev %s`",
                          options->name, kernel->name, text, text,
                          __builtin_popcount(options->netmask), kernel->name);
    if (!up)
        return gw_explain(why, -ENETDOWN, "the interface %s is down; run `ip link set %s up`",
                          kernel->name, kernel->name);
    return 0;
}

static int hold_port(struct gw_dpdk_kernel *kernel, uint32_t ip, unsigned port,
                     struct gw_reason *why)
{
    struct sockaddr_in address = socket_address(ip, port);
    int fd = kernel->own_fd(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    if (fd >= 0)
        kernel->sockets[kernel->socket_count++] = fd;
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof address) != 0)
        return gw_explain(why, errno == EADDRINUSE ? -EADDRINUSE : -ENODEV,
                          "cannot take UDP port %u of %s: %s; choose another GW_DPDK_UDP_PORT",
                          port, kernel->name, strerror(errno));
    /* Nobody reads it, and questions are to leave by this interface whatever the routes say. */
    setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &(int){0}, sizeof(int));
    setsockopt(fd, IPPROTO_IP, IP_UNICAST_IF, &(uint32_t){htonl(kernel->interface)},
               sizeof(uint32_t));
    return 0;
}

int gw_dpdk_kernel_open(struct gw_dpdk_kernel *kernel, unsigned interface,
                        const struct gw_dpdk_options *options, struct gw_reason *why)
{
    if (!if_indextoname(interface, kernel->name))
        return gw_explain(why, -ENODEV,
                          "the kernel's interface of the DPDK port %s is not in this network "
                          "namespace; move it here",
                          options->name);
    kernel->interface = interface;
    int error = check_address(kernel, options, why);
    for (unsigned lane = 0; lane < options->lanes && !error; lane++)
        error = hold_port(kernel, options->ip, options->udp_port + lane, why);
    if (error)
        return error;

    struct ifreq request = {0};
    memcpy(request.ifr_name, kernel->name, sizeof request.ifr_name);
    if (ioctl(kernel->sockets[0], SIOCGIFMTU, &request) != 0)
        return gw_explain(why, -ENODEV, "cannot read the MTU of %s: %s; check that it still exists",
                          kernel->name, strerror(errno));
    kernel->mtu = (unsigned)request.ifr_mtu;
    return 0;
}

void gw_dpdk_kernel_close(struct gw_dpdk_kernel *kernel)
{
    while (kernel->socket_count > 0)
        kernel->close_fd(kernel->sockets[--kernel->socket_count]);
}

bool gw_dpdk_kernel_resolve(const struct gw_dpdk_kernel *kernel, uint32_t ip, struct gw_mac *mac)
{
    /* Without privileges, the way to make the kernel ask is to give it something to send. */
    struct sockaddr_in address = socket_address(ip, DISCARD_PORT);
    sendto(kernel->sockets[0], "", 0, MSG_DONTROUTE, (struct sockaddr *)&address, sizeof address);

    struct arpreq request = {0};
    memcpy(&request.arp_pa, &address, sizeof address);
    memcpy(request.arp_dev, kernel->name, sizeof request.arp_dev);
    if (ioctl(kernel->sockets[0], SIOCGARP, &request) != 0 || !(request.arp_flags & ATF_COM))
        return false;
    memcpy(mac, request.arp_ha.sa_data, sizeof *mac);
    return true;
}
