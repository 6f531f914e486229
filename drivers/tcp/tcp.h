/* The tcp driver: one kernel connection for each lane and peer. See docs/tcp.md. */
#ifndef GW_DRIVERS_TCP_TCP_H
#define GW_DRIVERS_TCP_TCP_H

#include "drivers/driver.h"

extern const struct gw_driver gw_tcp_driver;

#endif
