/*
 * Telling the members of a communicator that this rank has closed it, while others stay open. Only
 * linked peers are told at once, and the rest if they ever link: whoever waits for us does. For the
 * lane's owner only.
 */
#ifndef GW_ENGINE_CORE_FAREWELL_H
#define GW_ENGINE_CORE_FAREWELL_H

#include "engine/core/peer.h"

/* `collectives` is how many this rank made on `comm`. */
void gw_farewell_begin(struct gw_lane *lane, const gw_comm *comm, uint32_t collectives);
/* Send any frame in that way. Frames keep their order. */
void gw_farewell_tell(struct gw_lane *lane, const gw_comm *comm, struct gw_header header,
                      const char *text);
void gw_farewells_send(struct gw_peer *newly_linked);
void gw_farewells_free(struct gw_lane *lane);

#endif
