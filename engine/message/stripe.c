/*
 * A large message on several lanes. Once it is granted, the first lane keeps the first range, and
 * each other range becomes a message of its own on its lane, tagged with the whole one's id.
 */
#include "engine/core/progress.h"
#include "engine/message/mailbox.h"

static size_t start_of(size_t bytes, unsigned stripes, unsigned stripe)
{
    return stripe == stripes ? bytes : bytes / GW_PAYLOAD_MAX / stripes * stripe * GW_PAYLOAD_MAX;
}

static unsigned stripes_for(const struct gw_request *request)
{
    bool to_self = request->with->peer->rank == request->lane->comm->rank;
    return request->whole || to_self ? 1 : gw_lanes_for(request->comm, request->status.bytes);
}

size_t gw_stripe_extent(const struct gw_request *request)
{
    return start_of(request->status.bytes, stripes_for(request), 1);
}

void gw_stripe_start(struct gw_request *whole)
{
    gw_comm *world = whole->comm->world;
    unsigned stripes = stripes_for(whole);
    size_t bytes = whole->status.bytes;
    whole->striped = true;
    atomic_store(&whole->parts_left, 1);
    for (unsigned i = 1; i < stripes; i++) {
        struct gw_request *piece = gw_request_take(world->requests, NULL);
        if (!piece) {
            gw_peer_out_of_memory(whole->with->peer);
            return;
        }
        size_t start = start_of(bytes, stripes, i);
        gw_request_prepare(piece, world,
                           &(struct gw_order){whole->kind == GW_SEND ? GW_SEND : GW_RECEIVE,
                                              whole->with->peer->rank, whole->id & INT32_MAX,
                                              whole->data + start,
                                              start_of(bytes, stripes, i + 1) - start});
        piece->lane = world->lanes[i];
        piece->whole = whole;
        atomic_fetch_add(&whole->parts_left, 1);
        gw_progress_post(piece->lane, &piece->task);
    }
}

void gw_stripe_finish(struct gw_request *request, int error)
{
    struct gw_request *whole = request->whole ? request->whole : request;
    struct gw_lane *lane = request->lane, *first_lane = whole->lane;
    if (request != whole && !error && request->status.bytes != request->bytes)
        error = -EPROTO;
    if (error && !atomic_exchange(&whole->part_failed, true)) {
        whole->error = error == -EMSGSIZE ? -EPROTO : error;
        whole->part_fate = request->fate;
    }
    if (request != whole)
        gw_request_give(request);
    if (atomic_fetch_sub(&whole->parts_left, 1) > 1)
        return;
    struct gw_subscriber *subscriber = whole->subscriber;
    whole->fate = whole->part_fate;
    if (lane == first_lane)
        gw_complete(lane, &whole->done);
    else
        gw_progress_complete(first_lane, &whole->done);
    if (subscriber)
        gw_progress_complete(first_lane, &subscriber->news);
}
