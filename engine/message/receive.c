/* The receiving side: matching, the budget for unexpected messages, and granted transfers. */
#include <string.h>

#include "engine/message/mailbox.h"

static struct gw_mailbox *mailbox_for(const struct gw_correspondent *from)
{
    return gw_mailbox_of(from->peer->lane);
}

/* ---- Letters ---- */

static size_t stored_bytes(const struct gw_letter *letter)
{
    return letter->announced ? 0 : letter->bytes;
}

/* `payload` may be NULL, to be written later. */
static struct gw_letter *copy_letter(const struct gw_letter *head, const void *payload)
{
    struct gw_letter *letter = gw_block_take(&head->from->peer->lane->cache, stored_bytes(head));
    if (!letter)
        return NULL;
    *letter = *head;
    gw_list_init(&letter->in_mailbox);
    gw_list_init(&letter->in_sender);
    gw_list_init(&letter->in_announced);
    if (payload && stored_bytes(head) > 0)
        memcpy(gw_block_payload(letter), payload, head->bytes);
    return letter;
}

static void unfile(struct gw_letter *letter)
{
    letter->from->announced_letter_count -= !gw_list_empty(&letter->in_announced);
    gw_list_remove(&letter->in_mailbox);
    gw_list_remove(&letter->in_sender);
    gw_list_remove(&letter->in_announced);
}

void gw_letter_free(struct gw_lane *lane, struct gw_letter *letter)
{
    unfile(letter);
    gw_block_give(&lane->cache, letter, stored_bytes(letter));
}

/* At the end, or in the place of `replaced`. */
static void file(const struct gw_letter *head, const void *payload, struct gw_letter *replaced)
{
    struct gw_correspondent *from = head->from;
    struct gw_letter *letter = copy_letter(head, payload);
    if (!letter) {
        gw_peer_out_of_memory(from->peer);
        return;
    }
    gw_list_append(replaced ? &replaced->in_mailbox : &mailbox_for(from)->letters,
                   &letter->in_mailbox);
    gw_list_append(replaced ? &replaced->in_sender : &from->letters, &letter->in_sender);
    if (letter->announced) {
        gw_list_append(&from->announced_letters, &letter->in_announced);
        from->announced_letter_count++;
    }
    if (replaced)
        gw_letter_free(from->peer->lane, replaced);
}

static struct gw_letter *announced_letter(struct gw_correspondent *from, uint32_t id)
{
    GW_LIST_EACH (at, &from->announced_letters)
        if (GW_CONTAINER(at, struct gw_letter, in_announced)->id == id)
            return GW_CONTAINER(at, struct gw_letter, in_announced);
    return NULL;
}

static void refund(struct gw_correspondent *from, size_t bytes)
{
    from->owed += gw_charge_for(bytes);
    if (from->owed < GW_REFUND_BYTES)
        return;
    struct gw_header header = {.kind = GW_FRAME_REFUND, .credit = (uint32_t)from->owed};
    gw_peer_send(from->peer, &header, NULL, 0, NULL);
    from->spent -= from->owed;
    from->owed = 0;
}

bool gw_receive_give_back(struct gw_mailbox *mailbox, const void *data)
{
    /* From both ends, since programs mostly give back the oldest or the newest. */
    struct gw_list *list = &mailbox->borrowed;
    for (struct gw_list *old = list->next, *young = list->previous; old != list;
         old = old->next, young = young->previous) {
        struct gw_list *found = gw_block_payload(old) == data ? old : young;
        if (gw_block_payload(found) == data) {
            gw_letter_free(mailbox->lane, GW_CONTAINER(found, struct gw_letter, in_mailbox));
            return true;
        }
    }
    return false;
}

/* ---- Matching ---- */

static bool matches(const struct gw_request *request, const struct gw_letter *letter)
{
    return (request->rank == GW_ANY_PEER || request->rank == letter->from->peer->rank) &&
           (request->tag == GW_ANY_TAG || request->tag == letter->tag);
}

/* Returns whether the request takes the message. One that does not is finished. */
static bool accepts(struct gw_request *request, const struct gw_letter *head)
{
    request->status = (gw_status){head->from->peer->rank, head->tag, head->bytes, {0}};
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
        request->letter = copy_letter(&whole, NULL);
        if (!request->letter) {
            gw_request_finish(request, -ENOMEM);
            return false;
        }
        gw_list_append(&mailbox_for(head->from)->borrowed, &request->letter->in_mailbox);
        request->data = gw_block_payload(request->letter);
    }
    return true;
}

static void receive_whole(struct gw_request *request, struct gw_correspondent *from,
                          const void *payload, size_t bytes)
{
    if (bytes > 0)
        memcpy(request->data, payload, bytes);
    gw_request_finish(request, 0);
    refund(from, bytes);
}

static void take(struct gw_request *request, const struct gw_letter *head, const void *payload)
{
    if (!head->announced) {
        receive_whole(request, head->from, payload, head->bytes);
        return;
    }
    request->stage = GW_MOVING;
    request->with = head->from;
    request->id = head->id;
    gw_list_remove(&request->node);
    gw_list_append(&head->from->granted, &request->node);
    struct gw_header header = {.kind = GW_FRAME_GRANT, .sequence = head->id};
    gw_peer_send(head->from->peer, &header, NULL, 0, NULL);
}

static void arrive(const struct gw_letter *head, const void *payload)
{
    GW_LIST_EACH (at, &mailbox_for(head->from)->receives) {
        struct gw_request *request = gw_request_at(at);
        if (matches(request, head) && accepts(request, head)) {
            take(request, head, payload);
            return;
        }
    }
    file(head, payload, NULL);
}

static struct gw_letter *oldest_match(struct gw_mailbox *mailbox, const struct gw_request *request,
                                      struct gw_correspondent *from)
{
    GW_LIST_EACH (at, from ? &from->letters : &mailbox->letters) {
        struct gw_letter *letter = from ? GW_CONTAINER(at, struct gw_letter, in_sender)
                                        : GW_CONTAINER(at, struct gw_letter, in_mailbox);
        if (matches(request, letter))
            return letter;
    }
    return NULL;
}

static void report_death(struct gw_mailbox *mailbox, struct gw_request *request)
{
    struct gw_list *death = gw_list_pop(&mailbox->deaths);
    gw_request_lose(request, GW_CONTAINER(death, struct gw_correspondent, in_deaths)->peer);
}

static void wait_for_match(struct gw_mailbox *mailbox, struct gw_request *request)
{
    struct gw_list *place = &mailbox->receives;
    while (place->previous != &mailbox->receives &&
           gw_request_at(place->previous)->order > request->order)
        place = place->previous;
    gw_list_append(place, &request->node);
}

static void seek(struct gw_mailbox *mailbox, struct gw_request *request)
{
    struct gw_correspondent *from = NULL;
    if (request->rank != GW_ANY_PEER &&
        !(from = gw_correspondent_of(mailbox->lane, request->rank))) {
        gw_request_finish(request, -ENOMEM);
        return;
    }
    struct gw_letter *letter = oldest_match(mailbox, request, from);
    if (letter) {
        if (accepts(request, letter)) {
            take(request, letter, gw_block_payload(letter));
            gw_letter_free(mailbox->lane, letter);
        }
        return;
    }
    if (from)
        gw_peer_want(from->peer);
    if (from && from->peer->presence != GW_PRESENT)
        gw_request_lose(request, from->peer);
    else if (request->look_only)
        gw_request_finish(request, -ETIMEDOUT);
    else if (!from && !gw_list_empty(&mailbox->deaths))
        report_death(mailbox, request);
    else
        wait_for_match(mailbox, request);
}

void gw_receive_start(struct gw_lane *lane, struct gw_task *task)
{
    struct gw_request *request = GW_CONTAINER(task, struct gw_request, task);
    request->order = gw_mailbox_of(lane)->receives_started++;
    seek(gw_mailbox_of(lane), request);
}

void gw_receive_cancel(struct gw_request *request)
{
    request->cancelled = true;
    if (request->stage == GW_QUEUED)
        gw_request_finish(request, -ECANCELED);
}

/* ---- Frames ---- */

static void forget_match(struct gw_request *request)
{
    if (request->letter)
        gw_letter_free(request->with->peer->lane, request->letter);
    request->letter = NULL;
    request->stage = GW_QUEUED;
    gw_list_remove(&request->node);
}

static void lose_granted(struct gw_request *request)
{
    forget_match(request);
    gw_request_lose(request, request->with->peer);
}

static bool on_withdraw(struct gw_correspondent *from, uint32_t id)
{
    struct gw_letter *letter = announced_letter(from, id);
    struct gw_request *request = letter ? NULL : gw_request_with_id(&from->granted, id);
    if (letter) {
        gw_letter_free(from->peer->lane, letter);
    } else if (request && request->moved == 0) {
        forget_match(request);
        if (request->cancelled)
            gw_request_finish(request, -ECANCELED);
        else
            seek(mailbox_for(from), request);
    } else {
        return gw_peer_reject(from->peer, "a withdrawal of an unknown message");
    }
    gw_peer_send(from->peer, &(struct gw_header){.kind = GW_FRAME_WITHDRAWN, .sequence = id}, NULL,
                 0, NULL);
    return false;
}

static bool on_fill(const struct gw_letter *head, const void *payload)
{
    struct gw_letter *letter = announced_letter(head->from, head->id);
    struct gw_request *request = letter ? NULL : gw_request_with_id(&head->from->granted, head->id);
    if (letter && letter->bytes == head->bytes)
        file(head, payload, letter);
    else if (request && request->status.bytes == head->bytes)
        receive_whole(request, head->from, payload, head->bytes);
    else
        gw_peer_reject(head->from->peer, "a message that it had not announced");
    return false;
}

static bool on_data(struct gw_correspondent *from, const struct gw_header *header,
                    const struct gw_rx *frame)
{
    struct gw_request *request = gw_request_with_id(&from->granted, header->sequence);
    if (!request || header->offset != request->moved ||
        frame->bytes > request->status.bytes - header->offset)
        return gw_peer_reject(from->peer, "data that was not granted");
    if (frame->bytes > 0)
        memcpy(request->data + header->offset, frame->payload, frame->bytes);
    gw_add(&request->moved, frame->bytes);
    if (header->offset + frame->bytes < request->status.bytes)
        return false;
    if (!frame->hold) {
        gw_request_finish(request, 0);
        return false;
    }
    /* Only a release can tell whether the sender took its memory back while we were reading. */
    request->hold = frame->hold;
    gw_list_remove(&request->node);
    gw_list_append(&mailbox_for(from)->verifying, &request->node);
    return true;
}

bool gw_receive_deliver(struct gw_correspondent *from, const struct gw_header *header,
                        const struct gw_rx *frame)
{
    if (header->kind == GW_FRAME_DATA)
        return on_data(from, header, frame);
    if (header->kind == GW_FRAME_WITHDRAW)
        return on_withdraw(from, header->sequence);

    struct gw_letter head = {.from = from,
                             .bytes = header->total,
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
    arrive(&head, frame->payload);
    return false;
}

/* ---- Peers that go ---- */

static bool verify(struct gw_mailbox *mailbox)
{
    bool worked = !gw_list_empty(&mailbox->verifying);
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
    return worked;
}

static bool nobody_can_send(struct gw_lane *lane)
{
    if (lane->gone_count == 0 || lane->gone_count < lane->comm->size - 1)
        return false;
    const struct gw_correspondent *self = gw_correspondent_of(lane, lane->comm->rank);
    return self && gw_list_empty(&self->in_busy) && self->peer->accepted == self->peer->sent;
}

bool gw_receive_advance(struct gw_mailbox *mailbox)
{
    struct gw_lane *lane = mailbox->lane;
    bool worked = verify(mailbox);
    if (gw_list_empty(&mailbox->receives) || !nobody_can_send(lane))
        return worked;
    /* A message to this rank itself may still be in its driver. */
    if (gw_lane_poll(lane))
        return true;
    GW_LIST_EACH (at, &mailbox->receives) {
        struct gw_request *request = gw_request_at(at);
        if (request->rank != GW_ANY_PEER || !atomic_load(&request->awaited))
            continue;
        request->fate = lane->first_dead ? lane->first_dead->fate : NULL;
        gw_request_finish(request, -ECONNRESET);
        worked = true;
    }
    return worked;
}

void gw_receive_finish(struct gw_mailbox *mailbox)
{
    verify(mailbox);
}

void gw_receive_peer_gone(struct gw_correspondent *from)
{
    struct gw_mailbox *mailbox = mailbox_for(from);
    verify(mailbox);
    /* Losing a message that had begun to arrive is itself a report of the death. */
    bool reported = false;
    GW_LIST_EACH (at, &from->granted) {
        reported |= gw_request_at(at)->rank == GW_ANY_PEER;
        lose_granted(gw_request_at(at));
    }
    GW_LIST_EACH (at, &from->announced_letters)
        gw_letter_free(mailbox->lane, GW_CONTAINER(at, struct gw_letter, in_announced));
    if (from->peer->presence == GW_DEAD && !reported)
        gw_list_append(&mailbox->deaths, &from->in_deaths);
    GW_LIST_EACH (at, &mailbox->receives) {
        struct gw_request *request = gw_request_at(at);
        if (request->rank == from->peer->rank)
            gw_request_lose(request, from->peer);
        else if (request->rank == GW_ANY_PEER && !gw_list_empty(&mailbox->deaths))
            report_death(mailbox, request);
    }
}
