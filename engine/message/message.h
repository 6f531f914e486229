/* What a communicator needs in order to have messages. */
#ifndef GW_ENGINE_MESSAGE_MESSAGE_H
#define GW_ENGINE_MESSAGE_MESSAGE_H

#include "engine/core/lane.h"

extern const struct gw_service gw_message_service;

/* The world's store of requests, which its groups share. */
int gw_requests_open(gw_comm *world);
/* After the lanes are closed. Frees every request, finished or not. */
void gw_requests_close(gw_comm *world);

/* For a group: the world's messages open with the lanes. */
int gw_messages_open(gw_comm *comm);
/* Ends the communicator's requests, and frees them and its messages, while the lanes go on. */
void gw_messages_close(gw_comm *comm);

/* In place of gw_release(): return a message to its place in the queue, from any thread. */
void gw_message_put_back(gw_comm *comm, const void *borrowed);

#endif
