/* Messages as a service of the lane. */
#include "engine/message/mailbox.h"

#include <stdlib.h>

#include "engine/message/message.h"
#include "engine/message/muster.h"

static struct gw_correspondent *correspondent_at(struct gw_list *known)
{
    return GW_CONTAINER(known, struct gw_peer, in_known)->service_state[GW_SERVICE_MESSAGES];
}

static struct gw_correspondent *correspondent_with(struct gw_lane *lane, struct gw_peer *peer)
{
    if (!peer)
        return NULL;
    struct gw_correspondent *with = peer->service_state[GW_SERVICE_MESSAGES];
    if (with || !(with = calloc(1, sizeof *with)))
        return with;
    struct gw_list *lists[] = {
        &with->in_busy,     &with->queued,      &with->announced, &with->moving,
        &with->settling,    &with->letters,     &with->granted,   &with->announced_letters,
        &with->withdrawing, &with->applications};
    for (size_t i = 0; i < sizeof lists / sizeof lists[0]; i++)
        gw_list_init(lists[i]);
    gw_count_allocation(&lane->comm->allocations);
    with->peer = peer;
    with->budget = GW_BUDGET_BYTES;
    peer->service_state[GW_SERVICE_MESSAGES] = with;
    return with;
}

struct gw_correspondent *gw_correspondent_of(struct gw_lane *lane, int world_rank)
{
    return correspondent_with(lane, gw_peer_of(lane, world_rank));
}

struct gw_correspondent *gw_correspondent_for(const struct gw_request *request)
{
    struct gw_peer *peer = gw_peer_in(request->lane, request->comm, request->world_rank);
    /* This lane may have heard of a restart before the first did. */
    if (peer && request->whole)
        peer = gw_peer_as_of(peer, request->whole->with->peer->incarnation);
    return correspondent_with(request->lane, peer);
}

struct gw_request *gw_request_with_id(struct gw_list *list, uint32_t id)
{
    GW_LIST_EACH (at, list)
        if (gw_request_at(at)->id == id)
            return gw_request_at(at);
    return NULL;
}

void gw_request_moved(struct gw_request *request, size_t bytes)
{
    request->moved += bytes;
    atomic_fetch_add_explicit(request->whole ? &request->whole->steps : &request->steps, 1,
                              memory_order_relaxed);
}

void gw_request_finish(struct gw_request *request, int error)
{
    gw_request_record(request, error);
    gw_list_remove(&request->node);
    gw_list_remove(&request->in_granting);
    if (request->whole || request->striped) {
        gw_stripe_finish(request, error);
        return;
    }
    struct gw_subscriber *subscriber = request->subscriber;
    struct gw_lane *lane = request->lane;
    request->error = error;
    gw_complete(lane, &request->done);
    if (subscriber)
        gw_complete(lane, &subscriber->news);
}

void gw_request_lose(struct gw_request *request, const struct gw_peer *peer)
{
    request->fate = request->circle->ranks[peer->rank].left ? NULL : peer->fate;
    request->status.peer = gw_place_of(request->comm, peer->rank);
    gw_request_finish(request, -ECONNRESET);
}

static int open_mailbox(struct gw_lane *lane)
{
    struct gw_mailbox *mailbox = calloc(1, sizeof *mailbox);
    if (!mailbox)
        return -ENOMEM;
    struct gw_list *lists[] = {&mailbox->circles,   &mailbox->borrowed, &mailbox->granting,
                               &mailbox->verifying, &mailbox->busy,     &mailbox->vigils,
                               &mailbox->musters};
    for (size_t i = 0; i < sizeof lists / sizeof lists[0]; i++)
        gw_list_init(lists[i]);
    mailbox->lane = lane;
    lane->service_state[GW_SERVICE_MESSAGES] = mailbox;
    return gw_circle_open(mailbox, lane->comm) ? 0 : -ENOMEM;
}

static bool deliver(struct gw_peer *peer, const struct gw_header *header, const struct gw_rx *frame)
{
    struct gw_correspondent *with = gw_correspondent_of(peer->lane, peer->rank);
    if (!with) {
        gw_peer_out_of_memory(peer);
        return false;
    }
    if (header->kind == GW_FRAME_GRANT || header->kind == GW_FRAME_WITHDRAWN ||
        header->kind == GW_FRAME_REFUND)
        return gw_send_deliver(with, header, frame);
    if (header->kind == GW_FRAME_MUSTER)
        return gw_muster_deliver(with, header, frame);
    return gw_receive_deliver(with, header, frame);
}

static bool advance(struct gw_lane *lane)
{
    struct gw_mailbox *mailbox = gw_mailbox_of(lane);
    bool worked = gw_receive_advance(mailbox);
    GW_LIST_EACH (at, &mailbox->busy)
        worked |= gw_send_advance(GW_CONTAINER(at, struct gw_correspondent, in_busy));
    return worked;
}

static void peer_gone(struct gw_peer *peer)
{
    gw_musters_wake(peer->lane);
    struct gw_correspondent *with = gw_correspondent_of(peer->lane, peer->rank);
    if (!with)
        return;
    gw_send_peer_gone(with);
    gw_receive_peer_gone(with);
    gw_applications_free(with);
}

static void peer_back(struct gw_peer *peer)
{
    struct gw_circle *world = gw_circle_find(gw_mailbox_of(peer->lane), 0);
    struct gw_correspondent *earlier = peer->earlier->service_state[GW_SERVICE_MESSAGES];
    if (!world)
        return;
    world->ranks[peer->rank].left = world->ranks[peer->rank].reported = false;
    world->watched_after = 0;
    GW_LIST_EACH (at, &world->subscribers)
        gw_complete(peer->lane, &GW_CONTAINER(at, struct gw_subscriber, in_circle)->news);
    if (earlier)
        GW_LIST_EACH (at, &earlier->letters)
            if (GW_CONTAINER(at, struct gw_letter, in_sender)->circle == world)
                gw_letter_free(GW_CONTAINER(at, struct gw_letter, in_sender));
}

static void peer_left(struct gw_peer *peer, uint32_t context, uint32_t collectives)
{
    (void)collectives;
    /* The other lanes carry the pieces of every communicator in the world's circle. */
    struct gw_circle *circle =
        peer->lane->index == 0 ? gw_circle_find(gw_mailbox_of(peer->lane), context) : NULL;
    struct gw_correspondent *with = circle ? gw_correspondent_of(peer->lane, peer->rank) : NULL;
    if (!with)
        return;
    circle->ranks[peer->rank].left = circle->stale = true;
    gw_send_peer_left(with, circle);
    gw_receive_peer_left(circle, peer);
    gw_musters_wake(peer->lane);
}

void gw_mailbox_push_out(struct gw_lane *lane, const gw_comm *only)
{
    GW_LIST_EACH (at, &lane->known)
        if (correspondent_at(at))
            gw_send_push_out(correspondent_at(at), only);
}

static void finish(struct gw_lane *lane)
{
    gw_receive_verify(gw_mailbox_of(lane));
    gw_mailbox_push_out(lane, NULL);
}

static void close_mailbox(struct gw_lane *lane)
{
    struct gw_mailbox *mailbox = gw_mailbox_of(lane);
    GW_LIST_EACH (at, &mailbox->borrowed)
        gw_letter_free(GW_CONTAINER(at, struct gw_letter, in_circle));
    GW_LIST_EACH (at, &lane->known) {
        struct gw_correspondent *with = correspondent_at(at);
        if (!with)
            continue;
        GW_LIST_EACH (filed, &with->letters)
            gw_letter_free(GW_CONTAINER(filed, struct gw_letter, in_sender));
        gw_applications_free(with);
        free(with);
    }
    GW_LIST_EACH (at, &mailbox->circles) {
        gw_circle_dismiss_subscribers(gw_circle_at(at));
        free(gw_circle_at(at));
    }
    free(mailbox);
}

const struct gw_service gw_message_service = {
    .first_kind = GW_FRAME_MESSAGE,
    .last_kind = GW_FRAME_MUSTER,
    .open = open_mailbox,
    .deliver = deliver,
    .destination = gw_receive_destination,
    .advance = advance,
    .testify = gw_mailbox_testify,
    .peer_gone = peer_gone,
    .peer_back = peer_back,
    .peer_left = peer_left,
    .finish = finish,
    .close = close_mailbox,
};
