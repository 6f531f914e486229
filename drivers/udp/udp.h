/* The udp driver: the reliable datagram protocol on kernel sockets. It talks to dpdk ranks too. */
#ifndef GW_DRIVERS_UDP_UDP_H
#define GW_DRIVERS_UDP_UDP_H

#include "drivers/driver.h"

extern const struct gw_driver gw_udp_driver;

#endif
