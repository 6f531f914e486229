/* Socket addresses: finding this rank's own, and those on cards. */
#ifndef GW_ENGINE_CONTROL_ADDRESS_H
#define GW_ENGINE_CONTROL_ADDRESS_H

#include <netinet/in.h>
#include <sys/un.h>

#include "proto/handshake.h"

union gw_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
    struct sockaddr_un local;
    struct sockaddr_storage storage;
};

enum {
    GW_ADDRESS_TEXT_MAX = INET6_ADDRSTRLEN + 24
};

#define GW_RESOLVE_INTERVAL (250 * GW_MILLISECOND)

socklen_t gw_address_length(const union gw_address *address);
const char *gw_address_text(const union gw_address *address, char text[GW_ADDRESS_TEXT_MAX]);
const char *gw_address_host_text(const union gw_address *address, char text[GW_ADDRESS_TEXT_MAX]);
bool gw_address_is_loopback(const union gw_address *address);
bool gw_address_is_wildcard(const union gw_address *address);
bool gw_address_same_host(const union gw_address *a, const union gw_address *b);
uint16_t gw_address_port(const union gw_address *address);
void gw_address_set_port(union gw_address *address, uint16_t port);
union gw_address gw_address_loopback(int family);

/* The source address that the kernel would use. Sends nothing. 0 or -errno. */
int gw_address_towards(const union gw_address *destination, union gw_address *source);
bool gw_address_is_local(const union gw_address *address);

bool gw_address_parse(const char *numeric, union gw_address *address);
/* One attempt. Returns getaddrinfo's error. */
int gw_address_look_up(const char *host, union gw_address *address);
/* Whether `host` says "this host only", unlike a name that merely resolves to loopback here. */
bool gw_host_is_loopback(const char *host);

/* For the error after a look-up. With a deadline of 0, a name is tried once. */
static inline const char *gw_how_long(uint64_t deadline)
{
    return deadline ? " within GW_CONNECT_TIMEOUT" : "";
}

/* These set gw_last_error(). */

/* A name that does not resolve is tried again until the deadline. It came from `setting`. */
int gw_address_resolve(const char *host, uint64_t deadline, const char *setting,
                       union gw_address *address);
/* Returns a listening AF_UNIX socket. */
int gw_address_listen_locally(const union gw_address *address);

void gw_card_set_address(struct gw_card *card, const union gw_address *address);
union gw_address gw_card_address(const struct gw_card *card);
/* In the abstract namespace, which leaves no file and is seen only on the same host. */
union gw_address gw_card_local_address(const struct gw_card *card);

#endif
