/* Socket addresses, their form in greetings, and what the kernel knows of routes to them. */
#ifndef GW_DRIVERS_UDP_ADDRESS_H
#define GW_DRIVERS_UDP_ADDRESS_H

#include "drivers/datagram/datagram.h"

union gw_udp_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

/* Where sockets bind, with port 0: GW_UDP_ADDRESS, or else where the engine says. */
int gw_udp_bind_address(const struct gw_device_config *config, union gw_udp_address *address,
                        struct gw_reason *why);

socklen_t gw_udp_address_bytes(const union gw_udp_address *address);
bool gw_udp_is_wildcard(const union gw_udp_address *address);

/* An IPv4 address that is mapped into IPv6 comes out as IPv4. */
struct gw_dg_address gw_udp_export(const union gw_udp_address *address);

/* For a socket of `family`. False if that cannot reach such an address. */
bool gw_udp_import(const struct gw_dg_address *from, int family, uint32_t scope,
                   union gw_udp_address *address);

/* An unbound socket that serves IPv4 too if it is for IPv6, or -1. Close it with close_fd. */
int gw_udp_socket(const struct gw_device_config *config, int family);

/* Ask for the source address and MTU from `bound` to `peer`. Sends nothing. 0 or -errno. */
int gw_udp_find_route(const struct gw_device_config *config, const union gw_udp_address *bound,
                      const union gw_udp_address *peer, union gw_udp_address *source,
                      unsigned *mtu);

#endif
