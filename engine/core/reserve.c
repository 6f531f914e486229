#include "engine/core/reserve.h"

enum {
    /* An allreduce has 32 contributions or two for each peer under way, and a window of results. */
    SENDING_SLOTS = 48,
    SLOTS_PER_SHM_LINK = 2,
    /* Posted receives or early datagrams, and the windows of two flows in each direction. */
    SLOTS_PER_NETWORK_LINK = 128,
    RESERVED_SLOTS_MAX = 1024,
};

static void prepare_regions(const struct gw_peer *peer)
{
    const struct gw_region *previous = NULL;
    for (const struct gw_slab *slab = peer->lane->cache.slabs; slab; slab = slab->next) {
        const struct gw_region *region = slab->slots[0].buffer.region;
        if (region != previous)
            peer->port->driver->prepare(peer->link, region);
        previous = region;
    }
}

void gw_reserve_slots(struct gw_lane *lane)
{
    lane->reserve_due = false;
    if (lane->closing)
        return;
    size_t slots = SENDING_SLOTS;
    GW_LIST_EACH (at, &lane->known) {
        const struct gw_peer *peer = GW_CONTAINER(at, struct gw_peer, in_known);
        if (peer->busy && peer->link)
            slots += peer->port->id == GW_DRIVER_SHM ? SLOTS_PER_SHM_LINK : SLOTS_PER_NETWORK_LINK;
    }
    gw_cache_reserve(&lane->cache, gw_min(slots, RESERVED_SLOTS_MAX));
    GW_LIST_EACH (at, &lane->known) {
        const struct gw_peer *peer = GW_CONTAINER(at, struct gw_peer, in_known);
        if (peer->busy && peer->link && !peer->broken && peer->port->driver->prepare)
            prepare_regions(peer);
    }
}
