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
    GW_ADDRESS_TEXT_MAX = INET6_ADDRSTRLEN + 16
};

socklen_t gw_address_length(const union gw_address *address);
const char *gw_address_text(const union gw_address *address, char text[GW_ADDRESS_TEXT_MAX]);
bool gw_address_is_loopback(const union gw_address *address);
void gw_address_set_port(union gw_address *address, uint16_t port);
union gw_address gw_address_loopback(void);

/* These set gw_last_error(). */

/* "host:port" or "[host]:port". A name that does not resolve is tried again until the deadline. */
int gw_address_resolve(const char *text, uint64_t deadline, union gw_address *address);
int gw_address_parse(const char *numeric, union gw_address *address);
/* The source address that the kernel would use. Sends nothing. */
int gw_address_towards(const union gw_address *destination, union gw_address *source);
/* That of the first interface that is up and not loopback. */
int gw_address_of_host(union gw_address *address);
/* Returns a listening socket, and fills in the port if it was 0. */
int gw_address_listen(union gw_address *address, const char *remedy);

void gw_card_set_address(struct gw_card *card, const union gw_address *address);
union gw_address gw_card_address(const struct gw_card *card);
/* In the abstract namespace, which leaves no file and is seen only on the same host. */
union gw_address gw_card_local_address(const struct gw_card *card);

#endif
