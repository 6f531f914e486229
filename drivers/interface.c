#include "drivers/interface.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <stdalign.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* An IPv4 address is the same whether or not it was mapped into IPv6. */
struct ip {
    int family; /* AF_UNSPEC for anything but an IP address */
    uint32_t scope;
    size_t length;
    uint8_t bytes[16];
};

static struct ip ip_of(const struct sockaddr *address)
{
    struct ip ip = {.family = AF_UNSPEC};
    if (address && address->sa_family == AF_INET) {
        ip = (struct ip){.family = AF_INET, .length = 4};
        memcpy(ip.bytes, &((const struct sockaddr_in *)address)->sin_addr, ip.length);
    } else if (address && address->sa_family == AF_INET6) {
        const struct sockaddr_in6 *v6 = (const struct sockaddr_in6 *)address;
        ip = IN6_IS_ADDR_V4MAPPED(&v6->sin6_addr)
                 ? (struct ip){.family = AF_INET, .length = 4}
                 : (struct ip){.family = AF_INET6, .scope = v6->sin6_scope_id, .length = 16};
        memcpy(ip.bytes, v6->sin6_addr.s6_addr + sizeof v6->sin6_addr - ip.length, ip.length);
    }
    return ip;
}

struct route_message {
    struct nlmsghdr header;
    struct rtmsg route;
    alignas(struct rtattr) uint8_t attributes[1024];
};

static void add_address(struct route_message *message, uint16_t type, const struct ip *ip)
{
    struct rtattr attribute = {(uint16_t)RTA_LENGTH(ip->length), type};
    uint8_t *end = (uint8_t *)message + message->header.nlmsg_len;
    memcpy(mempcpy(end, &attribute, sizeof attribute), ip->bytes, ip->length);
    message->header.nlmsg_len += attribute.rta_len;
}

/* The index of the interface, or 0. The kernel has answered by the time that send returns. */
static unsigned ask_for_route(const struct ip *from, const struct ip *to)
{
    struct route_message message = {
        .header = {NLMSG_LENGTH(sizeof message.route), RTM_GETROUTE, NLM_F_REQUEST, 0, 0},
        .route = {.rtm_family = (uint8_t)to->family,
                  .rtm_dst_len = (uint8_t)(8 * to->length),
                  .rtm_src_len = (uint8_t)(8 * from->length)},
    };
    add_address(&message, RTA_DST, to);
    add_address(&message, RTA_SRC, from);
    int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_ROUTE);
    if (fd < 0)
        return 0;
    ssize_t left = send(fd, &message, message.header.nlmsg_len, 0) < 0
                       ? -1
                       : recv(fd, &message, sizeof message, 0);
    close(fd);
    left -= (ssize_t)offsetof(struct route_message, attributes);
    if (message.header.nlmsg_type != RTM_NEWROUTE)
        return 0;
    unsigned index = 0;
    for (struct rtattr *at = (struct rtattr *)message.attributes; RTA_OK(at, left);
         at = RTA_NEXT(at, left))
        if (at->rta_type == RTA_OIF && RTA_PAYLOAD(at) == sizeof index)
            memcpy(&index, RTA_DATA(at), sizeof index);
    return index;
}

static bool is_same(struct ip a, const struct ip *b)
{
    return a.family == b->family && memcmp(a.bytes, b->bytes, sizeof a.bytes) == 0;
}

static struct gw_device_name interface_with(const struct ip *ip)
{
    struct gw_device_name name = {""};
    struct ifaddrs *all;
    if (!inet_ntop(ip->family, ip->bytes, name.text, sizeof name.text) || getifaddrs(&all) != 0)
        return name;
    const struct ifaddrs *at = all;
    while (at && !is_same(ip_of(at->ifa_addr), ip))
        at = at->ifa_next;
    if (at)
        snprintf(name.text, sizeof name.text, "%s", at->ifa_name);
    freeifaddrs(all);
    return name;
}

struct gw_device_name gw_interface_between(const struct sockaddr *from, const struct sockaddr *to)
{
    struct ip source = ip_of(from), destination = ip_of(to);
    unsigned index = destination.scope;
    if (!index && source.family != AF_UNSPEC && source.family == destination.family)
        index = ask_for_route(&source, &destination);
    struct gw_device_name name = {""};
    return index && if_indextoname(index, name.text) ? name : interface_with(&source);
}
