/* DPDK's runtime, which starts once in a process and is never cleaned up. */
#ifndef GW_DRIVERS_DPDK_EAL_H
#define GW_DRIVERS_DPDK_EAL_H

#include <pthread.h>

#include "drivers/dpdk/options.h"

/* Held around every DPDK call that is not on the data path. */
extern pthread_mutex_t gw_dpdk_control;

/* Fails in a process that was forked after EAL started. Call it before taking gw_dpdk_control. */
int gw_dpdk_check_process(struct gw_reason *why);

/* Start EAL, unless this module or the host program has. The caller holds gw_dpdk_control. */
int gw_dpdk_start_eal(const struct gw_device_config *config, const struct gw_dpdk_options *options,
                      struct gw_reason *why);

/* The first error that DPDK has logged since the last call, or else the text of -`error`. */
struct gw_reason gw_dpdk_take_error(int error);

#endif
