/* The kernel's name for where a socket's traffic leaves. */
#ifndef GW_DRIVERS_INTERFACE_H
#define GW_DRIVERS_INTERFACE_H

#include "drivers/driver.h"

/* The interface that has this IP address, such as "eth0"; or the address itself if none has. */
struct gw_device_name gw_interface_with(const struct sockaddr *address);

#endif
