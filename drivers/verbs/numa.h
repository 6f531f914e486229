/* How far a device is from this rank, as sysfs tells it. A node of -1 is unknown. */
#ifndef GW_DRIVERS_VERBS_NUMA_H
#define GW_DRIVERS_VERBS_NUMA_H

#include <infiniband/verbs.h>

/* The node that has every CPU on which this process may run. */
int gw_verbs_own_node(void);
int gw_verbs_node_of(const struct ibv_device *device);
/* 10 within a node and more between two; UINT8_MAX if it is unknown. */
uint8_t gw_verbs_distance(int from, int to);

#endif
