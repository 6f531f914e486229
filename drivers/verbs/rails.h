/* What the engine knows as the device: one open port for each entry of GW_VERBS_DEVICE. */
#ifndef GW_DRIVERS_VERBS_RAILS_H
#define GW_DRIVERS_VERBS_RAILS_H

#include "drivers/verbs/device.h"

int gw_verbs_check(const struct gw_device_config *config, struct gw_reason *detail);
int gw_verbs_rails_open(const struct gw_device_config *config, struct gw_device **opened,
                        struct gw_reason *why);
void gw_verbs_rails_close(struct gw_device *handle);
void gw_verbs_forget(struct gw_device *handle, const struct gw_region *region);

/* Lanes take the rails in turn. */
struct gw_verbs_device *gw_verbs_device_of_lane(struct gw_device *handle, unsigned lane);

#endif
