/*
 * How many slots a lane needs at once depends on timing, so growing on demand could go on for ever.
 * Instead a link that turns busy reserves all that its windows allow. For the lane's owner only.
 */
#ifndef GW_ENGINE_CORE_RESERVE_H
#define GW_ENGINE_CORE_RESERVE_H

#include "engine/core/peer.h"

enum {
    GW_BUSY_FRAMES = 32
};

/* For each frame to or from another rank. On shm only lent frames take slots. */
static inline void gw_reserve_note(struct gw_peer *peer, bool lent)
{
    if (!peer->busy &&
        (lent || (peer->port->id != GW_DRIVER_SHM && ++peer->frames == GW_BUSY_FRAMES)))
        peer->busy = peer->lane->reserve_due = true;
}

/* When lane->reserve_due is set. It calls the drivers. */
void gw_reserve_slots(struct gw_lane *lane);

#endif
