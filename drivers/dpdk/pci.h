/* What a PCI device needs of the host for DMA. DPDK's own failures rarely name it. */
#ifndef GW_DRIVERS_DPDK_PCI_H
#define GW_DRIVERS_DPDK_PCI_H

#include "drivers/driver.h"

/* Its kernel driver, huge pages and the user's rights. Starts nothing and claims nothing. */
int gw_dpdk_check_pci(const char *name, struct gw_reason *why);

/* Fails if all of EAL's memory is pinned for the device, and ulimit -l is below `bytes`. */
int gw_dpdk_check_lock_limit(const char *name, uint64_t bytes, struct gw_reason *why);

/*
 * Keep other ranks off a device under uio, which unlike vfio lets any number of processes reset it.
 * `*fd` holds the lock until config->close_fd, or is -1. Call this before EAL probes the device.
 */
int gw_dpdk_lock_pci(const struct gw_device_config *config, const char *name, int *fd,
                     struct gw_reason *why);

/* Whether the kernel has huge pages of any size to give. */
bool gw_dpdk_has_huge_pages(void);

#endif
