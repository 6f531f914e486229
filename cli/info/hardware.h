/* The hardware behind an interface or an RDMA device. */
#ifndef GW_CLI_INFO_HARDWARE_H
#define GW_CLI_INFO_HARDWARE_H

#include "bench/host/sysfs.h"

/* Add "pci", "driver" and "numa_node" to `object`; null for a device that is only software. */
void hardware_describe(json_t *object, const struct sysfs_folder *folder);

#endif
