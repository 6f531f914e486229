/*
 * A rank that rejoins gets a new record, so that nothing of its earlier life can carry over. The
 * old record stays, gone for good, for whatever still points to it.
 */
#include "engine/core/peer.h"

void gw_peer_return(struct gw_peer *earlier, uint32_t incarnation)
{
    struct gw_lane *lane = earlier->lane;
    gw_peer_lose(earlier, GW_DEAD, "has died and was restarted");
    struct gw_peer *peer = gw_peer_make(lane, earlier->rank);
    if (!peer) {
        gw_log(GW_LOG_ERROR, "rank %d ran out of memory, so to it rank %d stays dead",
               lane->comm->rank, earlier->rank);
        return;
    }
    peer->incarnation = incarnation;
    peer->earlier = earlier;
    lane->departures++;
    for (unsigned i = 0; !lane->closing && i < GW_SERVICES; i++)
        if (lane->services[i]->peer_back)
            lane->services[i]->peer_back(peer);
}

struct gw_peer *gw_peer_as_of(struct gw_peer *peer, uint32_t incarnation)
{
    while (peer->incarnation > incarnation && peer->earlier)
        peer = peer->earlier;
    return peer;
}

const struct gw_peer *gw_first_dead(const struct gw_lane *lane, const gw_comm *comm)
{
    GW_LIST_EACH (at, &lane->dead) {
        const struct gw_peer *peer = GW_CONTAINER(at, struct gw_peer, in_dead);
        if (gw_place_of(comm, peer->rank) >= 0 &&
            (!comm->incarnations || comm->incarnations[peer->rank] == peer->incarnation))
            return peer;
    }
    return NULL;
}
