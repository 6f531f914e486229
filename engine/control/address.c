#include "engine/control/address.h"

#include <arpa/inet.h>
#include <errno.h>
#include <ifaddrs.h>
#include <netdb.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "engine/core/cpus.h"
#include "engine/core/error.h"
#include "engine/core/interrupt.h"
#include "engine/core/system.h"

static const uint8_t v4_prefix[12] = {[10] = 0xff, [11] = 0xff};

socklen_t gw_address_length(const union gw_address *address)
{
    if (address->any.sa_family == AF_UNIX)
        return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 +
                           strlen(address->local.sun_path + 1));
    return address->any.sa_family == AF_INET ? sizeof address->v4 : sizeof address->v6;
}

uint16_t gw_address_port(const union gw_address *address)
{
    return ntohs(address->any.sa_family == AF_INET ? address->v4.sin_port : address->v6.sin6_port);
}

void gw_address_set_port(union gw_address *address, uint16_t port)
{
    if (address->any.sa_family == AF_INET)
        address->v4.sin_port = htons(port);
    else
        address->v6.sin6_port = htons(port);
}

const char *gw_address_text(const union gw_address *address, char text[GW_ADDRESS_TEXT_MAX])
{
    char host[INET6_ADDRSTRLEN];
    if (address->any.sa_family == AF_INET)
        snprintf(text, GW_ADDRESS_TEXT_MAX, "%s:%u",
                 inet_ntop(AF_INET, &address->v4.sin_addr, host, sizeof host),
                 gw_address_port(address));
    else if (address->any.sa_family == AF_INET6)
        snprintf(text, GW_ADDRESS_TEXT_MAX, "[%s]:%u",
                 inet_ntop(AF_INET6, &address->v6.sin6_addr, host, sizeof host),
                 gw_address_port(address));
    else
        snprintf(text, GW_ADDRESS_TEXT_MAX, "a local socket");
    return text;
}

bool gw_address_is_loopback(const union gw_address *address)
{
    if (address->any.sa_family == AF_INET)
        return ntohl(address->v4.sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
    return IN6_IS_ADDR_LOOPBACK(&address->v6.sin6_addr);
}

bool gw_address_is_wildcard(const union gw_address *address)
{
    if (address->any.sa_family == AF_INET)
        return address->v4.sin_addr.s_addr == htonl(INADDR_ANY);
    return IN6_IS_ADDR_UNSPECIFIED(&address->v6.sin6_addr);
}

bool gw_address_same_host(const union gw_address *a, const union gw_address *b)
{
    if (a->any.sa_family != b->any.sa_family)
        return false;
    return a->any.sa_family == AF_INET ? a->v4.sin_addr.s_addr == b->v4.sin_addr.s_addr
                                       : IN6_ARE_ADDR_EQUAL(&a->v6.sin6_addr, &b->v6.sin6_addr);
}

const char *gw_address_host_text(const union gw_address *address, char text[GW_ADDRESS_TEXT_MAX])
{
    if (getnameinfo(&address->any, gw_address_length(address), text, GW_ADDRESS_TEXT_MAX, NULL, 0,
                    NI_NUMERICHOST))
        snprintf(text, GW_ADDRESS_TEXT_MAX, "?");
    return text;
}

union gw_address gw_address_loopback(int family)
{
    union gw_address address = {.storage = {.ss_family = (sa_family_t)family}};
    if (family == AF_INET)
        address.v4.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    else
        address.v6.sin6_addr = in6addr_loopback;
    return address;
}

/* ---- Asking the kernel ---- */

static int datagram_socket(const union gw_address *address)
{
    return gw_own_fd(socket(address->any.sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0));
}

int gw_address_towards(const union gw_address *destination, union gw_address *source)
{
    int fd = datagram_socket(destination);
    socklen_t length = sizeof *source;
    memset(source, 0, sizeof *source);
    bool found = fd >= 0 && connect(fd, &destination->any, gw_address_length(destination)) == 0 &&
                 getsockname(fd, &source->any, &length) == 0;
    int error = found ? 0 : -errno;
    gw_close_fd(fd);
    gw_address_set_port(source, 0);
    return error;
}

static bool may_bind_any(int family)
{
    char *line = gw_read_line("/proc/sys/net/ipv%d/ip_nonlocal_bind", family == AF_INET ? 4 : 6);
    bool may = line && *line != '0';
    free(line);
    return may;
}

static bool is_on_an_interface(const union gw_address *address)
{
    struct ifaddrs *all;
    if (gw_address_is_loopback(address) || getifaddrs(&all))
        return true;
    bool found = false;
    for (const struct ifaddrs *at = all; at && !found; at = at->ifa_next) {
        if (!at->ifa_addr || at->ifa_addr->sa_family != address->any.sa_family)
            continue;
        union gw_address own;
        memcpy(&own, at->ifa_addr, gw_address_length(address));
        found = gw_address_same_host(&own, address);
    }
    freeifaddrs(all);
    return found;
}

bool gw_address_is_local(const union gw_address *address)
{
    union gw_address any_port = *address;
    gw_address_set_port(&any_port, 0);
    int fd = datagram_socket(address);
    bool bound = fd >= 0 && bind(fd, &any_port.any, gw_address_length(address)) == 0;
    /* Any other failure says nothing of the address, and shows again at its first use. */
    bool local = bound || (errno != EADDRNOTAVAIL && errno != EAFNOSUPPORT);
    gw_close_fd(fd);
    return bound && may_bind_any(address->any.sa_family) ? is_on_an_interface(address) : local;
}

int gw_address_listen_locally(const union gw_address *address)
{
    int fd = gw_own_fd(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    if (fd < 0)
        return gw_fail_system(errno, "make a socket");
    if (bind(fd, &address->any, gw_address_length(address)) == 0 && listen(fd, SOMAXCONN) == 0)
        return fd;
    gw_close_fd(fd);
    return gw_fail(-errno, "cannot listen on a local socket: %s; allow the AF_UNIX family",
                   strerror(errno));
}

/* ---- Names ---- */

/* Of a name's addresses: one with a route, one that other hosts can reach too, and then IPv4. */
static int merit(union gw_address address)
{
    union gw_address source;
    gw_address_set_port(&address, 1);
    return 4 * (gw_address_towards(&address, &source) == 0) +
           2 * !gw_address_is_loopback(&address) + (address.any.sa_family == AF_INET);
}

static int look_up(const char *host, int flags, union gw_address *address)
{
    struct addrinfo *all = NULL;
    int error = getaddrinfo(
        host, NULL, &(struct addrinfo){.ai_flags = flags, .ai_socktype = SOCK_STREAM}, &all);
    if (error)
        return error;
    int best = -1;
    memset(address, 0, sizeof *address);
    for (const struct addrinfo *at = all; at; at = at->ai_next) {
        union gw_address candidate = {.storage = {0}};
        memcpy(&candidate, at->ai_addr, at->ai_addrlen);
        int score = all->ai_next ? merit(candidate) : 0;
        /* Some resolvers add the link-local addresses to a host's own name. */
        if (all->ai_next && at->ai_family == AF_INET6 &&
            IN6_IS_ADDR_LINKLOCAL(&candidate.v6.sin6_addr))
            score = 0;
        if (score > best) {
            best = score;
            *address = candidate;
        }
    }
    freeaddrinfo(all);
    return 0;
}

int gw_address_look_up(const char *host, union gw_address *address)
{
    return look_up(host, 0, address);
}

bool gw_address_parse(const char *numeric, union gw_address *address)
{
    return look_up(numeric, AI_NUMERICHOST, address) == 0;
}

bool gw_host_is_loopback(const char *host)
{
    union gw_address address;
    return strcasecmp(host, "localhost") == 0 ||
           (gw_address_parse(host, &address) && gw_address_is_loopback(&address));
}

int gw_address_resolve(const char *host, uint64_t deadline, const char *setting,
                       union gw_address *address)
{
    int error;
    while ((error = look_up(host, 0, address)) && gw_may_wait_until(deadline))
        gw_pause_until(gw_min(deadline, gw_now() + GW_RESOLVE_INTERVAL));
    if (error)
        return gw_fail(-ETIMEDOUT,
                       "the host \"%.100s\" of %s was not found%s (%s); check the name, or use an "
                       "address",
                       host, setting, gw_how_long(deadline), gai_strerror(error));
    return 0;
}

/* ---- Cards ---- */

void gw_card_set_address(struct gw_card *card, const union gw_address *address)
{
    card->port = gw_address_port(address);
    if (address->any.sa_family == AF_INET6) {
        memcpy(card->address, &address->v6.sin6_addr, sizeof card->address);
        return;
    }
    memcpy(card->address, v4_prefix, sizeof v4_prefix);
    memcpy(card->address + sizeof v4_prefix, &address->v4.sin_addr, sizeof address->v4.sin_addr);
}

union gw_address gw_card_address(const struct gw_card *card)
{
    bool v4 = memcmp(card->address, v4_prefix, sizeof v4_prefix) == 0;
    union gw_address address = {.storage = {.ss_family = v4 ? AF_INET : AF_INET6}};
    if (v4)
        memcpy(&address.v4.sin_addr, card->address + sizeof v4_prefix, sizeof address.v4.sin_addr);
    else
        memcpy(&address.v6.sin6_addr, card->address, sizeof card->address);
    gw_address_set_port(&address, card->port);
    return address;
}

union gw_address gw_card_local_address(const struct gw_card *card)
{
    union gw_address address = {.storage = {.ss_family = AF_UNIX}};
    char id[2 * sizeof card->id + 1];
    snprintf(address.local.sun_path + 1, sizeof address.local.sun_path - 1, "gradwire-%s",
             sodium_bin2hex(id, sizeof id, card->id, sizeof card->id));
    return address;
}
