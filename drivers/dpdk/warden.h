/*
 * When the other end of a memif port closes or dies, DPDK unmaps the rings from its interrupt
 * thread, even under a burst that is reading them. So while a memif port is in use, the warden
 * keeps that thread waiting inside an alarm, and lets it work only while those ports are locked.
 * It also lets clients dial, until their server is there.
 *
 * The caller of these holds gw_dpdk_control.
 */
#ifndef GW_DRIVERS_DPDK_WARDEN_H
#define GW_DRIVERS_DPDK_WARDEN_H

#include "drivers/dpdk/port.h"

/*
 * Returns with the interrupt thread waiting until gw_dpdk_control is released. From then on the
 * warden stays for as long as a memif port is in use. Releases gw_dpdk_control meanwhile.
 */
int gw_dpdk_summon_warden(struct gw_reason *why);

/*
 * Have the waiting thread handle its events before a summons returns or a client dials. Call this
 * when stopping a port: it may hold an event for a socket that is now closed, and would block on a
 * new one with the same number.
 */
void gw_dpdk_flush_events(void);

/* Have it look at the ports again, once gw_dpdk_control is released. */
void gw_dpdk_wake_warden(void);

/* Wait for the bursts on a memif port to end and keep others out, until it is resumed. */
void gw_dpdk_pause(struct gw_dpdk_port *port);
void gw_dpdk_resume(struct gw_dpdk_port *port);

#endif
