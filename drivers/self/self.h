/* Carries a rank's frames to itself, so that such messages need no path of their own. */
#ifndef GW_DRIVERS_SELF_SELF_H
#define GW_DRIVERS_SELF_SELF_H

#include "drivers/driver.h"

extern const struct gw_driver gw_self_driver;

#endif
