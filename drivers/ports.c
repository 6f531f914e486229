#include "drivers/ports.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>

static bool take_port(const char **text, uint16_t *port)
{
    if (**text < '0' || **text > '9')
        return false;
    char *end;
    unsigned long number = strtoul(*text, &end, 10);
    *text = end;
    *port = (uint16_t)number;
    return number >= 1 && number <= UINT16_MAX;
}

bool gw_port_range_parse(const char *text, struct gw_port_range *range)
{
    if (!take_port(&text, &range->low))
        return false;
    range->high = range->low;
    if (*text == '-') {
        text++;
        if (!take_port(&text, &range->high))
            return false;
    }
    return !*text && range->low <= range->high;
}

static socklen_t length_of(const struct sockaddr *address)
{
    return address->sa_family == AF_INET6 ? sizeof(struct sockaddr_in6)
                                          : sizeof(struct sockaddr_in);
}

static in_port_t *port_in(struct sockaddr *address)
{
    return address->sa_family == AF_INET6 ? &((struct sockaddr_in6 *)address)->sin6_port
                                          : &((struct sockaddr_in *)address)->sin_port;
}

int gw_socket_at(const struct gw_device_config *config, int type, struct sockaddr *address)
{
    int fd = config->own_fd(socket(address->sa_family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
    if (fd < 0)
        return -errno;
    if (address->sa_family == AF_INET6)
        setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int));
    /* With port 0 this could pick a port that a launcher has reserved in the same way. */
    if (type == SOCK_STREAM && *port_in(address) != 0)
        setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    socklen_t length = length_of(address);
    if (bind(fd, address, length) == 0 && (type != SOCK_STREAM || listen(fd, SOMAXCONN) == 0) &&
        getsockname(fd, address, &length) == 0)
        return fd;
    int error = -errno;
    config->close_fd(fd);
    return error;
}

static int search(const struct gw_device_config *config, int type, struct sockaddr *address,
                  struct gw_port_range range)
{
    unsigned count = range.high - range.low + 1U;
    /* Scattered, so that one job does not fill all the ports at which another may meet. */
    unsigned start = (unsigned)((gw_now() * UINT64_C(0x9e3779b97f4a7c15)) >> 48);
    int result = -EADDRINUSE;
    for (unsigned i = 0; i < count && (result == -EADDRINUSE || result == -EACCES); i++) {
        uint16_t port = (uint16_t)(range.low + (start + i) % count);
        if (type == SOCK_STREAM && (port == config->meeting_port || port == config->store_port))
            continue;
        *port_in(address) = htons(port);
        result = gw_socket_at(config, type, address);
    }
    return result;
}

int gw_socket_in_range(const struct gw_device_config *config, int type, struct sockaddr *address,
                       const char *setting, struct gw_reason *why)
{
    struct gw_port_range range;
    bool confined = gw_port_range_parse(config->setting(config->settings, "GW_PORT_RANGE"), &range);
    *port_in(address) = 0;
    int result =
        confined ? search(config, type, address, range) : gw_socket_at(config, type, address);
    if (result >= 0)
        return result;

    const char *protocol = type == SOCK_STREAM ? "TCP" : "UDP";
    char host[INET6_ADDRSTRLEN + 16] = "?";
    getnameinfo(address, length_of(address), host, sizeof host, NULL, 0, NI_NUMERICHOST);
    if (result == -EADDRNOTAVAIL)
        return gw_explain(why, result,
                          "%s is not an address of this host; set %s to one that `ip address` "
                          "shows, or unset it",
                          host, setting);
    if (confined && (result == -EADDRINUSE || result == -EACCES))
        return gw_explain(why, result,
                          "every %s port from %u to %u is busy%s on this host; widen GW_PORT_RANGE",
                          protocol, range.low, range.high,
                          range.low < IPPORT_RESERVED ? " or only for root" : "");
    return gw_explain(why, result, "cannot open a %s socket on %s: %s; check %s", protocol, host,
                      strerror(-result), result == -EMFILE ? "ulimit -n" : setting);
}
