/* Messages as a service of the lane. */
#include "engine/message/mailbox.h"

#include <stdlib.h>

#include "engine/message/message.h"

static struct gw_correspondent *correspondent_at(struct gw_list *known)
{
    return GW_CONTAINER(known, struct gw_peer, in_known)->service_state[GW_SERVICE_MESSAGES];
}

struct gw_correspondent *gw_correspondent_of(struct gw_lane *lane, int rank)
{
    struct gw_peer *peer = gw_peer_of(lane, rank);
    if (!peer)
        return NULL;
    struct gw_correspondent *with = peer->service_state[GW_SERVICE_MESSAGES];
    if (with || !(with = calloc(1, sizeof *with)))
        return with;
    struct gw_list *lists[] = {&with->in_busy,    &with->in_deaths, &with->queued,
                               &with->announced,  &with->moving,    &with->settling,
                               &with->letters,    &with->granted,   &with->announced_letters,
                               &with->withdrawing};
    for (size_t i = 0; i < sizeof lists / sizeof lists[0]; i++)
        gw_list_init(lists[i]);
    with->peer = peer;
    with->budget = GW_BUDGET_BYTES;
    peer->service_state[GW_SERVICE_MESSAGES] = with;
    return with;
}

struct gw_request *gw_request_with_id(struct gw_list *list, uint32_t id)
{
    GW_LIST_EACH (at, list)
        if (gw_request_at(at)->id == id)
            return gw_request_at(at);
    return NULL;
}

void gw_request_finish(struct gw_request *request, int error)
{
    gw_list_remove(&request->node);
    request->error = error;
    gw_complete(request->comm->lanes[0], &request->done);
}

void gw_request_lose(struct gw_request *request, const struct gw_peer *peer)
{
    request->fate = peer->fate;
    request->status.peer = peer->rank;
    gw_request_finish(request, -ECONNRESET);
}

static int open_mailbox(struct gw_lane *lane)
{
    struct gw_mailbox *mailbox = calloc(1, sizeof *mailbox);
    if (!mailbox)
        return -ENOMEM;
    struct gw_list *lists[] = {&mailbox->receives,  &mailbox->letters, &mailbox->borrowed,
                               &mailbox->verifying, &mailbox->busy,    &mailbox->deaths};
    for (size_t i = 0; i < sizeof lists / sizeof lists[0]; i++)
        gw_list_init(lists[i]);
    mailbox->lane = lane;
    lane->service_state[GW_SERVICE_MESSAGES] = mailbox;
    return 0;
}

static bool deliver(struct gw_peer *peer, const struct gw_header *header, const struct gw_rx *frame)
{
    if (peer->lane->index != 0)
        return gw_peer_reject(peer, "a message on the wrong lane");
    struct gw_correspondent *with = gw_correspondent_of(peer->lane, peer->rank);
    if (!with) {
        gw_peer_out_of_memory(peer);
        return false;
    }
    if (header->kind == GW_FRAME_GRANT || header->kind == GW_FRAME_WITHDRAWN ||
        header->kind == GW_FRAME_REFUND)
        return gw_send_deliver(with, header);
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
    struct gw_correspondent *with = gw_correspondent_of(peer->lane, peer->rank);
    if (!with)
        return;
    gw_send_peer_gone(with);
    gw_receive_peer_gone(with);
}

static void finish(struct gw_lane *lane)
{
    gw_receive_finish(gw_mailbox_of(lane));
    GW_LIST_EACH (at, &lane->known)
        if (correspondent_at(at))
            gw_send_finish(correspondent_at(at));
}

static void free_letters(struct gw_lane *lane, struct gw_list *letters)
{
    for (struct gw_list *node; (node = gw_list_pop(letters));)
        gw_letter_free(lane, GW_CONTAINER(node, struct gw_letter, in_mailbox));
}

static void close_mailbox(struct gw_lane *lane)
{
    struct gw_mailbox *mailbox = gw_mailbox_of(lane);
    free_letters(lane, &mailbox->letters);
    free_letters(lane, &mailbox->borrowed);
    GW_LIST_EACH (at, &lane->known)
        free(correspondent_at(at));
    free(mailbox);
}

const struct gw_service gw_message_service = {
    .first_kind = GW_FRAME_MESSAGE,
    .last_kind = GW_FRAME_REFUND,
    .open = open_mailbox,
    .deliver = deliver,
    .advance = advance,
    .peer_gone = peer_gone,
    .finish = finish,
    .close = close_mailbox,
};
