/* Asks this host's devices for their ports. */
#ifndef GW_DRIVERS_VERBS_SURVEY_H
#define GW_DRIVERS_VERBS_SURVEY_H

#include "drivers/verbs/choose.h"

/* Open the device that has the best port. On success the caller closes `*context`. */
int gw_verbs_open_best(const struct gw_verbs_options *options, struct ibv_context **context,
                       uint8_t *port, struct gw_reason *why);

/* Query the port afresh and choose: addresses, LIDs and MTUs change while a job runs. */
int gw_verbs_find_endpoint(struct ibv_context *context, uint8_t number,
                           const struct gw_verbs_options *options,
                           const struct sockaddr_storage *hint, struct gw_verbs_endpoint *endpoint,
                           struct gw_reason *why);

/* Whether the device is Soft-RoCE or soft iWARP, in the kernel. */
bool gw_verbs_is_software(const struct ibv_device *device);

#endif
