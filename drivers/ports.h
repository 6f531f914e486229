/* Kernel sockets on a port that GW_PORT_RANGE allows, for the drivers and the control path. */
#ifndef GW_DRIVERS_PORTS_H
#define GW_DRIVERS_PORTS_H

#include "drivers/driver.h"

struct gw_port_range {
    uint16_t low, high;
};

/* "low-high", or one port. False unless all of the text is that, within 1 to 65535. */
bool gw_port_range_parse(const char *text, struct gw_port_range *range);

/*
 * A non-blocking socket of `type`, bound to exactly `address`, a sockaddr_in or sockaddr_in6. If
 * its port is 0, the kernel's choice is written there. A SOCK_STREAM listens, and one for IPv6
 * serves IPv4 too. Returns the socket, to be closed with config->close_fd, or -errno.
 */
int gw_socket_at(const struct gw_device_config *config, int type, struct sockaddr *address);

/*
 * The same on any free port of GW_PORT_RANGE, which is written to `address`. `setting` is the one
 * to name if the address is not this host's.
 */
int gw_socket_in_range(const struct gw_device_config *config, int type, struct sockaddr *address,
                       const char *setting, struct gw_reason *why);

#endif
