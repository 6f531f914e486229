#include "engine/control/address.h"

#include <arpa/inet.h>
#include <errno.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "engine/core/error.h"
#include "engine/core/system.h"

#define RESOLVE_INTERVAL (250 * GW_MILLISECOND)

static const uint8_t v4_prefix[12] = {[10] = 0xff, [11] = 0xff};

socklen_t gw_address_length(const union gw_address *address)
{
    if (address->any.sa_family == AF_UNIX)
        return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 +
                           strlen(address->local.sun_path + 1));
    return address->any.sa_family == AF_INET ? sizeof address->v4 : sizeof address->v6;
}

static uint16_t port_of(const union gw_address *address)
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
                 inet_ntop(AF_INET, &address->v4.sin_addr, host, sizeof host), port_of(address));
    else if (address->any.sa_family == AF_INET6)
        snprintf(text, GW_ADDRESS_TEXT_MAX, "[%s]:%u",
                 inet_ntop(AF_INET6, &address->v6.sin6_addr, host, sizeof host), port_of(address));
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

union gw_address gw_address_loopback(void)
{
    union gw_address address = {.storage = {.ss_family = AF_INET}};
    address.v4.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    return address;
}

/* IPv4 if there is any, so that all ranks choose alike. Returns getaddrinfo's error. */
static int look_up(const char *host, int flags, union gw_address *address)
{
    struct addrinfo *all = NULL;
    int error = getaddrinfo(
        host, NULL, &(struct addrinfo){.ai_flags = flags, .ai_socktype = SOCK_STREAM}, &all);
    if (error)
        return error;
    const struct addrinfo *chosen = all;
    for (const struct addrinfo *at = all; chosen->ai_family != AF_INET && at->ai_next;
         at = at->ai_next)
        if (at->ai_next->ai_family == AF_INET)
            chosen = at->ai_next;
    memset(address, 0, sizeof *address);
    memcpy(address, chosen->ai_addr, chosen->ai_addrlen);
    freeaddrinfo(all);
    return 0;
}

static bool split(const char *text, char host[NI_MAXHOST], uint16_t *port)
{
    const char *colon = strrchr(text, ':');
    if (!colon || colon[1] < '0' || colon[1] > '9')
        return false;
    char *end;
    long number = strtol(colon + 1, &end, 10);
    size_t length = (size_t)(colon - text);
    if (length >= 2 && text[0] == '[' && colon[-1] == ']') {
        text++;
        length -= 2;
    }
    if (*end || number < 1 || number > UINT16_MAX || length == 0 || length >= NI_MAXHOST)
        return false;
    snprintf(host, NI_MAXHOST, "%.*s", (int)length, text);
    *port = (uint16_t)number;
    return true;
}

int gw_address_resolve(const char *text, uint64_t deadline, union gw_address *address)
{
    char host[NI_MAXHOST];
    uint16_t port;
    if (!split(text, host, &port))
        return gw_fail(-EINVAL,
                       "GW_RENDEZVOUS is \"%.100s\"; set it to host:port, with rank 0's host and a "
                       "free port from 1 to 65535",
                       text);
    int error;
    while ((error = look_up(host, 0, address)) && gw_now() < deadline)
        gw_poll_until(NULL, 0, gw_min(deadline, gw_now() + RESOLVE_INTERVAL));
    if (error)
        return gw_fail(-ETIMEDOUT,
                       "the host \"%.100s\" of GW_RENDEZVOUS was not found within "
                       "GW_CONNECT_TIMEOUT (%s); check the name, or use an address",
                       host, gai_strerror(error));
    gw_address_set_port(address, port);
    return 0;
}

int gw_address_parse(const char *numeric, union gw_address *address)
{
    if (look_up(numeric, AI_NUMERICHOST, address) == 0)
        return 0;
    return gw_fail(-EINVAL, "GW_ADDRESS is \"%.100s\"; set it to an IP address of this host",
                   numeric);
}

int gw_address_towards(const union gw_address *destination, union gw_address *source)
{
    int fd = gw_own_fd(socket(destination->any.sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0));
    socklen_t length = sizeof *source;
    memset(source, 0, sizeof *source);
    bool found = fd >= 0 && connect(fd, &destination->any, gw_address_length(destination)) == 0 &&
                 getsockname(fd, &source->any, &length) == 0;
    gw_close_fd(fd);
    char text[GW_ADDRESS_TEXT_MAX];
    if (!found)
        return gw_fail(-errno, "there is no route to the rendezvous %s (%s); check GW_RENDEZVOUS",
                       gw_address_text(destination, text), strerror(errno));
    gw_address_set_port(source, 0);
    return 0;
}

int gw_address_of_host(union gw_address *address)
{
    struct ifaddrs *all;
    if (getifaddrs(&all))
        return gw_fail_system(errno, "list the network interfaces");
    memset(address, 0, sizeof *address);
    for (const struct ifaddrs *at = all; at && !address->any.sa_family; at = at->ifa_next)
        if (at->ifa_addr && at->ifa_addr->sa_family == AF_INET && (at->ifa_flags & IFF_RUNNING) &&
            !(at->ifa_flags & IFF_LOOPBACK))
            memcpy(address, at->ifa_addr, sizeof address->v4);
    freeifaddrs(all);
    if (address->any.sa_family)
        return 0;
    return gw_fail(-EADDRNOTAVAIL, "the job spans hosts, and no interface here has an IPv4 "
                                   "address; set GW_ADDRESS to one that the others can reach");
}

int gw_address_listen(union gw_address *address, const char *remedy)
{
    int fd =
        gw_own_fd(socket(address->any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    if (fd < 0)
        return gw_fail_system(errno, "make a socket");
    /* With port 0 this could pick a port that a launcher has reserved in the same way. */
    if (address->any.sa_family != AF_UNIX && port_of(address) != 0)
        setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    socklen_t length = sizeof *address;
    if (bind(fd, &address->any, gw_address_length(address)) == 0 && listen(fd, SOMAXCONN) == 0 &&
        getsockname(fd, &address->any, &length) == 0)
        return fd;
    gw_close_fd(fd);
    char text[GW_ADDRESS_TEXT_MAX];
    return gw_fail(-errno, "cannot listen on %s: %s; %s", gw_address_text(address, text),
                   strerror(errno), remedy);
}

void gw_card_set_address(struct gw_card *card, const union gw_address *address)
{
    card->port = port_of(address);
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
