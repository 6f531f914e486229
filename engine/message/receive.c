/* The receiving side: matching, and granted transfers. */
#include <string.h>

#include "engine/message/mailbox.h"

/* ---- Matching ---- */

static bool matches(const struct gw_request *request, const struct gw_letter *letter)
{
    return request->circle == letter->circle &&
           (request->world_rank == GW_ANY_PEER
                ? gw_place_of(request->comm, letter->from->peer->rank) >= 0
                : request->world_rank == letter->from->peer->rank) &&
           (request->tag == GW_ANY_TAG || request->tag == letter->tag);
}

/* Returns whether the request takes the message. One that does not is finished. */
static bool accepts(struct gw_request *request, const struct gw_letter *head)
{
    int sender = gw_place_of(request->comm, head->from->peer->rank);
    request->status = (gw_status){sender, head->tag, head->bytes, {0}};
    if (request->kind == GW_PROBE) {
        gw_request_finish(request, 0);
        return false;
    }
    if (request->kind == GW_RECEIVE && head->bytes > request->bytes) {
        gw_request_finish(request, -EMSGSIZE);
        return false;
    }
    if (request->kind == GW_BORROW) {
        struct gw_letter whole = *head;
        whole.announced = false;
        request->letter = gw_letter_copy(&whole, NULL);
        if (!request->letter) {
            gw_request_finish(request, -ENOMEM);
            return false;
        }
        gw_list_append(&gw_mailbox_of(request->lane)->borrowed, &request->letter->in_circle);
        request->data = gw_block_payload(request->letter);
    }
    return true;
}

static void copy_in(struct gw_request *request, size_t offset, const void *payload, size_t bytes)
{
    if (bytes > 0)
        memcpy(request->data + offset, payload, bytes);
    gw_add(&request->lane->counters[GW_COPIED_BYTES], bytes);
}

static void receive_whole(struct gw_request *request, const struct gw_letter *head,
                          const void *payload)
{
    copy_in(request, 0, payload, head->bytes);
    gw_request_finish(request, 0);
    gw_refund(head);
}

/* The grant may expose memory, which a driver's callback cannot do. */
static void take(struct gw_request *request, const struct gw_letter *head, const void *payload)
{
    if (!head->announced) {
        receive_whole(request, head, payload);
        return;
    }
    request->stage = GW_MOVING;
    request->with = head->from;
    request->id = head->id;
    request->extent = gw_stripe_extent(request);
    gw_list_remove(&request->node);
    gw_list_append(&head->from->granted, &request->node);
    gw_list_append(&gw_mailbox_of(request->lane)->granting, &request->in_granting);
}

static bool send_grants(struct gw_mailbox *mailbox)
{
    bool worked = !gw_list_empty(&mailbox->granting);
    for (struct gw_list *node; (node = gw_list_pop(&mailbox->granting));) {
        struct gw_request *request = GW_CONTAINER(node, struct gw_request, in_granting);
        struct gw_peer *peer = request->with->peer;
        request->direct = request->extent > GW_EAGER_MAX &&
                          gw_peer_expose(peer, request->data, request->extent, &request->target);
        gw_peer_send(peer, &(struct gw_header){.kind = GW_FRAME_GRANT, .sequence = request->id},
                     &request->target, request->direct ? sizeof request->target : 0, NULL);
    }
    return worked;
}

/* Returns whether a waiting receive took it. */
static bool offer(const struct gw_letter *head, const void *payload)
{
    struct gw_list nobody = {&nobody, &nobody};
    GW_LIST_EACH (at, head->circle ? &head->circle->receives : &nobody) {
        struct gw_request *request = gw_request_at(at);
        if (matches(request, head) && accepts(request, head)) {
            take(request, head, payload);
            return true;
        }
    }
    return false;
}

void gw_receive_put_back(struct gw_letter *letter)
{
    gw_list_remove(&letter->in_circle);
    letter->put_back = true;
    if (offer(letter, gw_block_payload(letter)))
        gw_letter_free(letter);
    else
        gw_letter_file_again(letter);
}

static struct gw_letter *oldest_match(const struct gw_request *request,
                                      struct gw_correspondent *from)
{
    GW_LIST_EACH (at, from ? &from->letters : &request->circle->letters) {
        struct gw_letter *letter = from ? GW_CONTAINER(at, struct gw_letter, in_sender)
                                        : GW_CONTAINER(at, struct gw_letter, in_circle);
        if (matches(request, letter))
            return letter;
    }
    return NULL;
}

static void lose(struct gw_request *request, const struct gw_peer *peer)
{
    if (request->world_rank == GW_ANY_PEER) {
        request->circle->ranks[peer->rank].reported = true;
        request->circle->stale = true;
    }
    gw_request_lose(request, peer);
}

/* For a receive from any peer. */
static bool report_a_death(struct gw_request *request)
{
    gw_circle_survey(request->circle, request->lane);
    if (request->circle->unreported < 0)
        return false;
    lose(request, gw_peer_in(request->lane, request->comm, request->circle->unreported));
    return true;
}

static void wait_for_match(struct gw_request *request)
{
    struct gw_list *receives = &request->circle->receives, *place = receives;
    while (place->previous != receives && gw_request_at(place->previous)->order > request->order)
        place = place->previous;
    gw_list_append(place, &request->node);
    request->circle->takes_any |= request->world_rank == GW_ANY_PEER;
}

static void seek(struct gw_request *request)
{
    struct gw_correspondent *from = NULL;
    if (request->world_rank != GW_ANY_PEER && !(from = gw_correspondent_for(request))) {
        gw_request_finish(request, -ENOMEM);
        return;
    }
    struct gw_letter *letter = oldest_match(request, from);
    if (letter) {
        if (accepts(request, letter)) {
            take(request, letter, gw_block_payload(letter));
            gw_letter_free(letter);
        }
        return;
    }
    if (from)
        gw_peer_want(from->peer);
    if (from && gw_circle_has_lost(request->circle, from->peer))
        lose(request, from->peer);
    else if (request->look_only)
        gw_request_finish(request, -ETIMEDOUT);
    else if (from || !report_a_death(request))
        wait_for_match(request);
}

void gw_receive_start(struct gw_lane *lane, struct gw_task *task)
{
    struct gw_request *request = GW_CONTAINER(task, struct gw_request, task);
    request->circle = gw_circle_find(gw_mailbox_of(lane), request->comm->context);
    request->order = gw_mailbox_of(lane)->receives_started++;
    request->began = gw_journal_now(&lane->journal);
    seek(request);
}

void gw_receive_cancel(struct gw_request *request)
{
    request->cancelled = true;
    if (request->stage == GW_QUEUED)
        gw_request_finish(request, -ECANCELED);
}

/* ---- Frames ---- */

static void unmatch(struct gw_request *request)
{
    if (request->letter)
        gw_letter_free(request->letter);
    request->letter = NULL;
    request->stage = GW_QUEUED;
    request->direct = false;
    gw_list_remove(&request->node);
    gw_list_remove(&request->in_granting);
    if (request->cancelled)
        gw_request_finish(request, -ECANCELED);
    else
        seek(request);
}

static bool on_withdraw(struct gw_correspondent *from, uint32_t id, uint32_t how)
{
    struct gw_letter *letter = gw_letter_announced(from, id);
    struct gw_request *request = letter ? NULL : gw_request_with_id(&from->granted, id);
    if (request ? how == GW_WITHDRAW_UNLESS_MATCHED : !letter && how == GW_WITHDRAW_AFTER_ALL)
        return false;
    if (letter)
        gw_letter_free(letter);
    else if (request && request->moved == 0 && !request->striped)
        unmatch(request);
    else
        return gw_peer_reject(from->peer, "a withdrawal of an unknown message");
    gw_peer_send(from->peer, &(struct gw_header){.kind = GW_FRAME_WITHDRAWN, .sequence = id}, NULL,
                 0, NULL);
    return false;
}

static bool on_fill(const struct gw_letter *head, const void *payload)
{
    struct gw_letter *letter = gw_letter_announced(head->from, head->id);
    struct gw_request *request = letter ? NULL : gw_request_with_id(&head->from->granted, head->id);
    if (letter && letter->bytes == head->bytes)
        gw_letter_file(head, payload, letter);
    else if (request && request->status.bytes == head->bytes)
        receive_whole(request, head, payload);
    else
        gw_peer_reject(head->from->peer, "a message that it had not announced");
    return false;
}

static bool awaits_stripes(const struct gw_request *request)
{
    return request->extent < request->status.bytes && !request->striped;
}

static bool on_stripe(struct gw_correspondent *from, uint32_t id)
{
    struct gw_request *request = gw_request_with_id(&from->granted, id);
    if (!request || !awaits_stripes(request))
        return gw_peer_reject(from->peer, "stripes that were not granted");
    gw_stripe_start(request);
    return false;
}

/* The receive that this data continues, if it was granted. */
static struct gw_request *continued_by(struct gw_correspondent *from,
                                       const struct gw_header *header, uint32_t payload_bytes)
{
    struct gw_request *request = gw_request_with_id(&from->granted, header->sequence);
    uint64_t placed = header->credit;
    if (!request || awaits_stripes(request) || header->offset != request->moved ||
        placed + payload_bytes > request->extent - header->offset ||
        (placed && (!request->direct || payload_bytes)))
        return NULL;
    return request;
}

uint8_t *gw_receive_destination(struct gw_peer *peer, const struct gw_header *header,
                                uint32_t bytes)
{
    struct gw_correspondent *from = peer->service_state[GW_SERVICE_MESSAGES];
    struct gw_request *request =
        from && header->kind == GW_FRAME_DATA ? continued_by(from, header, bytes) : NULL;
    if (!request)
        return NULL;
    request->filling = true;
    return request->data + header->offset;
}

static bool on_data(struct gw_correspondent *from, const struct gw_header *header,
                    const struct gw_rx *frame)
{
    struct gw_request *request = continued_by(from, header, frame->bytes);
    if (!request)
        return gw_peer_reject(from->peer, "data that was not granted");
    if (!request->filling)
        copy_in(request, header->offset, frame->payload, frame->bytes);
    request->filling = false;
    gw_request_moved(request, (uint64_t)header->credit + frame->bytes);
    if (request->moved < request->extent)
        return false;
    if (!frame->hold || frame->bytes == 0) {
        gw_request_finish(request, 0);
        return false;
    }
    /* Only a release can tell whether the sender took its memory back while we were reading. */
    request->hold = frame->hold;
    gw_list_remove(&request->node);
    gw_list_append(&gw_mailbox_of(request->lane)->verifying, &request->node);
    return true;
}

bool gw_receive_deliver(struct gw_correspondent *from, const struct gw_header *header,
                        const struct gw_rx *frame)
{
    if (header->kind == GW_FRAME_DATA)
        return on_data(from, header, frame);
    if (header->kind == GW_FRAME_STRIPE)
        return on_stripe(from, header->sequence);
    if (header->kind == GW_FRAME_WITHDRAW)
        return on_withdraw(from, header->sequence, header->flow);

    /* A communicator opens on all its ranks before any uses it, so an unknown one has closed. */
    struct gw_letter head = {.from = from,
                             .circle =
                                 gw_circle_find(gw_mailbox_of(from->peer->lane), header->channel),
                             .bytes = header->total,
                             .arrival = gw_mailbox_of(from->peer->lane)->arrivals++,
                             .tag = header->argument,
                             .id = header->sequence,
                             .announced = header->kind == GW_FRAME_ANNOUNCE};
    if (head.announced && from->announced_letter_count >= GW_ANNOUNCED_MAX)
        return gw_peer_reject(from->peer, "too many announcements");
    if (!head.announced) {
        from->spent += gw_charge_for(frame->bytes);
        if (head.bytes != frame->bytes || head.bytes > GW_EAGER_MAX ||
            from->spent > GW_BUDGET_BYTES)
            return gw_peer_reject(from->peer, "a message beyond its length or its budget");
    }
    if (header->kind == GW_FRAME_FILL)
        return on_fill(&head, frame->payload);
    if (!offer(&head, frame->payload))
        gw_letter_file(&head, frame->payload, NULL);
    return false;
}

/* ---- Peers that go ---- */

void gw_receive_verify(struct gw_mailbox *mailbox)
{
    GW_LIST_EACH (at, &mailbox->verifying) {
        struct gw_request *request = gw_request_at(at);
        struct gw_correspondent *from = request->with;
        if (gw_peer_release(from->peer, request->hold)) {
            gw_request_finish(request, 0);
        } else {
            gw_peer_break(from->peer, "it took back a message that was under way");
            gw_list_remove(at);
            gw_list_append(&from->granted, at);
        }
    }
}

/* A member that closes only this communicator tells just those that are linked to it. */
static void watch_next_member(struct gw_circle *circle, struct gw_lane *lane)
{
    const gw_comm *comm = circle->comm;
    for (int step = 1; step < comm->size; step++) {
        struct gw_peer *peer =
            gw_peer_in(lane, comm, gw_world_rank(comm, (comm->rank + step) % comm->size));
        if (peer && !gw_circle_has_lost(circle, peer)) {
            gw_peer_want(peer);
            break;
        }
    }
    circle->watched_after = circle->gone_count + 1;
}

static bool nobody_can_send(struct gw_circle *circle, struct gw_lane *lane)
{
    gw_circle_survey(circle, lane);
    if (atomic_load_explicit(&lane->comm->has_split, memory_order_relaxed) &&
        circle->watched_after != circle->gone_count + 1)
        watch_next_member(circle, lane);
    if (circle->gone_count == 0 || circle->gone_count < circle->comm->size - 1)
        return false;
    const struct gw_correspondent *self = gw_correspondent_of(lane, lane->comm->rank);
    return self && gw_list_empty(&self->in_busy) && self->peer->accepted == self->peer->sent;
}

static bool end_hopeless_receives(struct gw_circle *circle, struct gw_lane *lane)
{
    if (!circle->takes_any || gw_list_empty(&circle->receives) || !nobody_can_send(circle, lane))
        return false;
    /* A message to this rank itself may still be in its driver. */
    if (gw_lane_poll(lane))
        return true;
    const struct gw_peer *dead = gw_first_dead(lane, circle->comm);
    bool worked = false;
    GW_LIST_EACH (at, &circle->receives) {
        struct gw_request *request = gw_request_at(at);
        if (request->world_rank != GW_ANY_PEER || !atomic_load(&request->awaited))
            continue;
        request->fate = dead ? dead->fate : NULL;
        request->status.peer = GW_ANY_PEER;
        gw_request_finish(request, -ECONNRESET);
        worked = true;
    }
    return worked;
}

bool gw_receive_advance(struct gw_mailbox *mailbox)
{
    bool worked = !gw_list_empty(&mailbox->verifying);
    gw_receive_verify(mailbox);
    worked |= send_grants(mailbox);
    GW_LIST_EACH (at, &mailbox->circles)
        worked |= end_hopeless_receives(gw_circle_at(at), mailbox->lane);
    return worked;
}

void gw_receive_peer_left(struct gw_circle *circle, const struct gw_peer *peer)
{
    GW_LIST_EACH (at, &circle->receives) {
        struct gw_request *request = gw_request_at(at);
        if (request->world_rank == GW_ANY_PEER)
            report_a_death(request);
        else if (request->world_rank == peer->rank)
            lose(request, peer);
    }
}

void gw_receive_peer_gone(struct gw_correspondent *from)
{
    struct gw_mailbox *mailbox = gw_mailbox_of(from->peer->lane);
    gw_receive_verify(mailbox);
    /* Until the link is closed, the peer's NIC or our driver can still write the buffer. */
    GW_LIST_EACH (at, &from->granted) {
        struct gw_request *request = gw_request_at(at);
        if (!(request->direct || request->filling) || !from->peer->link)
            lose(request, from->peer);
    }
    GW_LIST_EACH (at, &from->announced_letters)
        gw_letter_free(GW_CONTAINER(at, struct gw_letter, in_announced));
    if (!gw_list_empty(&from->granted))
        return;
    GW_LIST_EACH (at, &mailbox->circles)
        gw_receive_peer_left(gw_circle_at(at), from->peer);
}
