/* The DPDK calls that bring a port's device up and down. The caller holds gw_dpdk_control. */
#ifndef GW_DRIVERS_DPDK_DEVICE_H
#define GW_DRIVERS_DPDK_DEVICE_H

#include "drivers/dpdk/port.h"

/* Probe and configure the device, and give it a pool unless it has one. */
int gw_dpdk_attach(struct gw_dpdk_port *port, struct gw_reason *why);

/* Undo that, as far as it got. The pool stays. */
void gw_dpdk_detach(struct gw_dpdk_port *port);

/* No burst may run during these. */
int gw_dpdk_start(struct gw_dpdk_port *port);
void gw_dpdk_stop(struct gw_dpdk_port *port);

#endif
