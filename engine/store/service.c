/* Stores as a service of the lane. Its state is their list. */
#include "engine/store/service.h"

#include <stdlib.h>

#include "engine/store/store.h"

static struct gw_list *stores_of(const struct gw_lane *lane)
{
    return lane->service_state[GW_SERVICE_STORES];
}

static gw_store *store_at(struct gw_list *node)
{
    return GW_CONTAINER(node, gw_store, in_lane);
}

static gw_store *store_with(const struct gw_lane *lane, uint32_t context)
{
    GW_LIST_EACH (at, stores_of(lane))
        if (store_at(at)->comm->context == context)
            return store_at(at);
    return NULL;
}

/* Its rank in the store, or -1. A rank that has rejoined the job is not a member. */
static int place_of(const gw_store *store, const struct gw_peer *peer)
{
    const gw_comm *comm = store->comm;
    return comm->incarnations[peer->rank] == peer->incarnation ? gw_place_of(comm, peer->rank) : -1;
}

void gw_store_attach(struct gw_lane *lane, void *store)
{
    gw_list_append(stores_of(lane), &((gw_store *)store)->in_lane);
}

void gw_store_detach(struct gw_lane *lane, void *argument)
{
    (void)lane;
    gw_store *store = argument;
    while (!gw_list_empty(&store->active))
        gw_client_abandon(GW_CONTAINER(store->active.next, struct gw_store_request, in_active),
                          -ECANCELED);
    GW_LIST_EACH (at, &store->busy)
        gw_server_dismiss(GW_CONTAINER(at, struct gw_visitor, in_busy));
    gw_list_remove(&store->in_lane);
}

bool gw_cargo_begin(gw_store *store, struct gw_peer *to, size_t bytes, struct gw_cargo *cargo)
{
    *cargo = (struct gw_cargo){.data = (uint8_t *)store->small_frame, .bytes = bytes};
    if (bytes <= sizeof store->small_frame)
        return true;
    cargo->slot = gw_slot_take(&store->lane->cache);
    if (cargo->slot)
        cargo->data = cargo->slot->buffer.data;
    else
        gw_peer_out_of_memory(to);
    return cargo->slot != NULL;
}

void gw_cargo_send(struct gw_peer *to, const struct gw_header *header, const struct gw_cargo *cargo)
{
    gw_peer_send(to, header, cargo->data, cargo->bytes, cargo->slot ? &cargo->slot->loan : NULL);
    if (cargo->slot)
        gw_slot_give(cargo->slot);
}

static int open_list(struct gw_lane *lane)
{
    struct gw_list *stores = malloc(sizeof *stores);
    if (!stores)
        return -ENOMEM;
    gw_list_init(stores);
    lane->service_state[GW_SERVICE_STORES] = stores;
    return 0;
}

static bool deliver(struct gw_peer *peer, const struct gw_header *header, const struct gw_rx *frame)
{
    /* A store opens on all its ranks before it has a table, so an unknown one has closed. */
    gw_store *store = store_with(peer->lane, header->channel);
    if (!store)
        return false;
    int rank = place_of(store, peer);
    if (header->kind == GW_FRAME_ROWS) {
        if (rank < 0 || !store->route_to[rank])
            return gw_peer_reject(peer, "rows of a store in which it is no server");
        return gw_client_deliver(store, store->route_to[rank], peer, header, frame);
    }
    if (rank < 0 || !store->visitors)
        return gw_peer_reject(peer, "a request to a rank that is not its server");
    return gw_server_deliver(store, &store->visitors[rank], peer, header, frame);
}

static bool advance(struct gw_lane *lane)
{
    bool worked = false;
    GW_LIST_EACH (at, stores_of(lane)) {
        worked |= gw_client_advance(store_at(at));
        worked |= gw_server_advance(store_at(at));
    }
    return worked;
}

static void peer_gone(struct gw_peer *peer)
{
    GW_LIST_EACH (at, stores_of(peer->lane)) {
        gw_store *store = store_at(at);
        int rank = place_of(store, peer);
        if (rank >= 0 && store->route_to[rank])
            gw_client_lose(store->route_to[rank], peer);
        if (rank >= 0 && store->visitors)
            gw_server_dismiss(&store->visitors[rank]);
    }
}

static void peer_left(struct gw_peer *peer, uint32_t context, uint32_t collectives)
{
    (void)collectives;
    gw_store *store = store_with(peer->lane, context);
    int rank = store ? place_of(store, peer) : -1;
    if (rank < 0 || !store->route_to[rank])
        return;
    store->route_to[rank]->left = true;
    gw_client_lose(store->route_to[rank], peer);
}

static void testify(struct gw_lane *lane, struct gw_witness *witness)
{
    GW_LIST_EACH (at, stores_of(lane))
        gw_client_testify(store_at(at), witness);
}

/* An open store keeps its rank in the job, so none is left by now. */
static void finish(struct gw_lane *lane)
{
    (void)lane;
}

static void close_list(struct gw_lane *lane)
{
    GW_LIST_EACH (at, &lane->known)
        free(GW_CONTAINER(at, struct gw_peer, in_known)->service_state[GW_SERVICE_STORES]);
    free(stores_of(lane));
}

const struct gw_service gw_store_service = {
    .first_kind = GW_FRAME_PULL,
    .last_kind = GW_FRAME_ROWS,
    .open = open_list,
    .deliver = deliver,
    .advance = advance,
    .peer_gone = peer_gone,
    .peer_left = peer_left,
    .testify = testify,
    .finish = finish,
    .close = close_list,
};
