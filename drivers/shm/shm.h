/* Shared memory between ranks on one host, in memfds that leave no file. */
#ifndef GW_DRIVERS_SHM_SHM_H
#define GW_DRIVERS_SHM_SHM_H

#include "drivers/driver.h"

extern const struct gw_driver gw_shm_driver;

#endif
