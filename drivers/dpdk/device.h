/* The DPDK calls that bring a port's device up and down. The caller holds gw_dpdk_control. */
#ifndef GW_DRIVERS_DPDK_DEVICE_H
#define GW_DRIVERS_DPDK_DEVICE_H

#include "drivers/dpdk/port.h"

/* Probe and configure the device, and give it pools unless it has them. */
int gw_dpdk_attach(struct gw_dpdk_port *port, struct gw_reason *why);

/* Undo that, unless the device may be one that the host program runs. The pools stay. */
void gw_dpdk_detach(struct gw_dpdk_port *port);

/* No burst may run during these. */
int gw_dpdk_start(struct gw_dpdk_port *port);
void gw_dpdk_stop(struct gw_dpdk_port *port);

/* setup.c: fit queues, offloads, the MTU and buffers to a device that has been probed. */
int gw_dpdk_set_up(struct gw_dpdk_port *port, struct gw_reason *why);

/* flows.c: before the port is configured, leave the kernel all that no rule asks for. */
int gw_dpdk_isolate(struct gw_dpdk_port *port, struct gw_reason *why);

/* Once it has started, give each lane a rule. Only an isolated port cannot do without. */
int gw_dpdk_steer(struct gw_dpdk_port *port, struct gw_reason *why);
void gw_dpdk_drop_rules(struct gw_dpdk_port *port);

/* Explain that a step failed, in DPDK's words if it logged any. Returns -ENODEV. */
int gw_dpdk_fail(const struct gw_dpdk_port *port, const char *step, int error, const char *remedy,
                 struct gw_reason *why);

/* Explain that the port is the host program's. Returns -EBUSY. */
int gw_dpdk_refuse_running(const struct gw_dpdk_port *port, struct gw_reason *why);

#endif
