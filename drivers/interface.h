/* The kernel's name for where a socket's traffic leaves. */
#ifndef GW_DRIVERS_INTERFACE_H
#define GW_DRIVERS_INTERFACE_H

#include "drivers/driver.h"

/*
 * The interface by which the route from one IP address to another leaves, such as "eth0". If `to`
 * is NULL or there is no route, the one that has `from`; failing that, `from` itself. Sends
 * nothing.
 */
struct gw_device_name gw_interface_between(const struct sockaddr *from, const struct sockaddr *to);

#endif
