/* A NIC resends by itself, and tells nobody but the counters of its port. */
#ifndef GW_DRIVERS_VERBS_RESENDS_H
#define GW_DRIVERS_VERBS_RESENDS_H

#include "drivers/driver.h"

/* As gw_driver.port_retransmits. */
bool gw_verbs_port_retransmits(const struct gw_device_name *port, uint64_t *count);

#endif
