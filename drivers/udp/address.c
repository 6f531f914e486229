#include "drivers/udp/address.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netdb.h>
#include <string.h>

enum {
    MAPPED_IPV4_AT = 12,
};

int gw_udp_bind_address(const struct gw_device_config *config, union gw_udp_address *address,
                        struct gw_reason *why)
{
    const char *text = config->setting(config->settings, "GW_UDP_ADDRESS");
    memcpy(address, &config->bind_address, sizeof *address);
    if (*text) {
        struct addrinfo hints = {.ai_flags = AI_NUMERICHOST, .ai_socktype = SOCK_DGRAM};
        struct addrinfo *found;
        if (getaddrinfo(text, NULL, &hints, &found) != 0)
            return gw_explain(why, -EINVAL,
                              "GW_UDP_ADDRESS=%s is not an IP address; give one of this host's, "
                              "without a port",
                              text);
        memcpy(address, found->ai_addr, gw_dg_min(found->ai_addrlen, sizeof *address));
        freeaddrinfo(found);
    }
    if (address->any.sa_family == AF_INET6)
        address->v6.sin6_port = 0;
    else if (address->any.sa_family == AF_INET)
        address->v4.sin_port = 0;
    else
        *address = (union gw_udp_address){.v4.sin_family = AF_INET};
    return 0;
}

socklen_t gw_udp_address_bytes(const union gw_udp_address *address)
{
    return address->any.sa_family == AF_INET6 ? sizeof address->v6 : sizeof address->v4;
}

bool gw_udp_is_wildcard(const union gw_udp_address *address)
{
    if (address->any.sa_family == AF_INET6)
        return IN6_IS_ADDR_UNSPECIFIED(&address->v6.sin6_addr);
    return address->v4.sin_addr.s_addr == INADDR_ANY;
}

struct gw_dg_address gw_udp_export(const union gw_udp_address *address)
{
    struct gw_dg_address result = {0};
    if (address->any.sa_family != AF_INET6) {
        memcpy(result.ip, &address->v4.sin_addr, sizeof address->v4.sin_addr);
        result.port = ntohs(address->v4.sin_port);
        return result;
    }
    const struct in6_addr *ip = &address->v6.sin6_addr;
    size_t start = IN6_IS_ADDR_V4MAPPED(ip) ? MAPPED_IPV4_AT : 0;
    memcpy(result.ip, ip->s6_addr + start, sizeof *ip - start);
    result.port = ntohs(address->v6.sin6_port);
    result.flags = start ? 0 : GW_DG_IPV6;
    return result;
}

bool gw_udp_import(const struct gw_dg_address *from, int family, uint32_t scope,
                   union gw_udp_address *address)
{
    memset(address, 0, sizeof *address);
    if (family == AF_INET) {
        address->v4.sin_family = AF_INET;
        address->v4.sin_port = htons(from->port);
        memcpy(&address->v4.sin_addr, from->ip, sizeof address->v4.sin_addr);
        return !(from->flags & GW_DG_IPV6);
    }
    struct in6_addr *ip = &address->v6.sin6_addr;
    address->v6.sin6_family = AF_INET6;
    address->v6.sin6_port = htons(from->port);
    if (from->flags & GW_DG_IPV6) {
        memcpy(ip, from->ip, sizeof *ip);
        address->v6.sin6_scope_id = IN6_IS_ADDR_LINKLOCAL(ip) ? scope : 0;
    } else {
        memset(ip->s6_addr + MAPPED_IPV4_AT - 2, 0xff, 2);
        memcpy(ip->s6_addr + MAPPED_IPV4_AT, from->ip, sizeof *ip - MAPPED_IPV4_AT);
    }
    return true;
}

int gw_udp_socket(const struct gw_device_config *config, int family)
{
    int fd = config->own_fd(socket(family, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
    if (fd >= 0 && family == AF_INET6)
        setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int));
    return fd;
}

int gw_udp_find_route(const struct gw_device_config *config, const union gw_udp_address *bound,
                      const union gw_udp_address *peer, union gw_udp_address *source, unsigned *mtu)
{
    bool v6 = bound->any.sa_family == AF_INET6;
    int fd = gw_udp_socket(config, bound->any.sa_family);
    if (fd < 0)
        return -errno;
    socklen_t source_bytes = sizeof *source;
    socklen_t mtu_bytes = sizeof *mtu;
    int error = 0;
    if (bind(fd, &bound->any, gw_udp_address_bytes(bound)) < 0 ||
        connect(fd, &peer->any, gw_udp_address_bytes(peer)) < 0 ||
        getsockname(fd, &source->any, &source_bytes) < 0 ||
        getsockopt(fd, v6 ? IPPROTO_IPV6 : IPPROTO_IP, v6 ? IPV6_MTU : IP_MTU, mtu, &mtu_bytes) < 0)
        error = -errno;
    config->close_fd(fd);
    return error;
}
