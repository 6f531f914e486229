/* What a communicator needs in order to have messages. */
#ifndef GW_ENGINE_MESSAGE_MESSAGE_H
#define GW_ENGINE_MESSAGE_MESSAGE_H

#include "engine/core/lane.h"

extern const struct gw_service gw_message_service;

int gw_requests_open(gw_comm *comm);
/* After the lanes are closed. Frees every request, finished or not. */
void gw_requests_close(gw_comm *comm);

#endif
