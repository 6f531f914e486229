/* The sending side: small messages go at once against a budget, others when they are granted. */
#include <string.h>

#include "engine/message/mailbox.h"

enum {
    LENT_FRAMES_MAX = 32,
    PLACED_FRAMES_MAX = 8,
    /* Few enough slots to stay in the CPU's cache, and enough to cover a round trip. */
    STAGED_FRAMES_MAX = 8,
    FRAMES_PER_TURN = 32,
};

static void mark_busy(struct gw_correspondent *to)
{
    if (gw_list_empty(&to->in_busy))
        gw_list_append(&gw_mailbox_of(to->peer->lane)->busy, &to->in_busy);
}

static void enter(struct gw_request *request, enum gw_request_stage stage, struct gw_list *list)
{
    if (request->stage == GW_ANNOUNCED)
        request->with->announced_count--;
    if (stage == GW_ANNOUNCED)
        request->with->announced_count++;
    request->stage = stage;
    request->order = request->with->peer->sent;
    gw_list_remove(&request->node);
    gw_list_append(list, &request->node);
}

static void settle(struct gw_request *request)
{
    enter(request, GW_SETTLING, &request->with->settling);
}

/* If this rank died, the peer would keep a whole message and drop an announced one before it. */
static bool would_leave_gap(const struct gw_request *request)
{
    struct gw_list *waiting[] = {&request->with->announced, &request->with->queued};
    for (size_t i = 0; request->leaves_no_gap && i < 2; i++) {
        GW_LIST_EACH (at, waiting[i]) {
            const struct gw_request *other = gw_request_at(at);
            if (other->circle == request->circle && other->tag == request->tag)
                return other != request;
        }
    }
    return false;
}

static bool can_go_whole(const struct gw_request *request)
{
    return request->bytes <= GW_EAGER_MAX &&
           gw_charge_for(request->bytes) <= request->with->budget && !would_leave_gap(request);
}

static void send_head(const struct gw_request *request, enum gw_frame_kind kind, size_t bytes)
{
    struct gw_header header = {.kind = kind,
                               .channel = request->comm->context,
                               .sequence = request->id,
                               .argument = request->tag,
                               .total = request->bytes};
    gw_peer_send(request->with->peer, &header, request->data, bytes, NULL);
}

static void send_whole(struct gw_request *request, enum gw_frame_kind kind)
{
    request->with->budget -= gw_charge_for(request->bytes);
    send_head(request, kind, request->bytes);

    settle(request);
}

/* A full link makes senders wait, rather than pile up copies. */
static bool link_has_room(const struct gw_correspondent *to)
{
    return gw_list_empty(&to->peer->posts) && !to->peer->broken;
}

/* A small message that finds no budget is announced too, so that a receive for it can match. */
static bool start_queued(struct gw_correspondent *to)
{
    bool worked = false;
    while (!gw_list_empty(&to->queued) && link_has_room(to)) {
        struct gw_request *request = gw_request_at(to->queued.next);
        if (can_go_whole(request)) {
            send_whole(request, GW_FRAME_MESSAGE);
        } else if (to->announced_count < GW_ANNOUNCED_MAX) {
            if (request->bytes <= GW_EAGER_MAX && !would_leave_gap(request))
                gw_stall_set(to->peer, &to->stalled, true);
            request->id = ++to->last_id;
            send_head(request, GW_FRAME_ANNOUNCE, 0);
            enter(request, GW_ANNOUNCED, &to->announced);
        } else {
            break;
        }
        worked = true;
    }
    return worked;
}

static void fill_announced(struct gw_correspondent *to)
{
    to->refunded = false;
    GW_LIST_EACH (at, &to->announced) {
        if (can_go_whole(gw_request_at(at)))
            send_whole(gw_request_at(at), GW_FRAME_FILL);
        else if (gw_request_at(at)->bytes <= GW_EAGER_MAX && !would_leave_gap(gw_request_at(at)))
            break;
    }
}

static void loan_returned(struct gw_loan *loan, bool trusted)
{
    struct gw_request *request = GW_CONTAINER(loan, struct gw_request, loan);
    if (!trusted)
        request->failure = -ECONNRESET;
}

/* A round's shards may be held for long, so only this sender's own slots count. */
static bool has_window(const struct gw_request *request)
{
    if (!request->loan.region)
        return request->with->staged < STAGED_FRAMES_MAX;
    return request->loan.count < (request->direct ? PLACED_FRAMES_MAX : LENT_FRAMES_MAX);
}

static void lend(struct gw_request *request, struct gw_header *header, const void *data,
                 size_t bytes, struct gw_loan *loan)
{
    struct gw_peer *peer = request->with->peer;
    header->credit = request->direct ? (uint32_t)bytes : 0;
    if (request->direct)
        gw_peer_place(peer, header, data, bytes, loan, &request->target);
    else
        gw_peer_send(peer, header, data, bytes, loan);
}

static void send_data(struct gw_request *request, size_t bytes)
{
    struct gw_correspondent *to = request->with;
    struct gw_header header = {.kind = GW_FRAME_DATA,
                               .sequence = request->id,
                               .total = request->bytes,
                               .offset = request->moved};
    const uint8_t *data = bytes ? request->data + request->moved : NULL;
    if (bytes == 0 || (bytes <= GW_COPY_MAX && !request->direct)) {
        gw_peer_send(to->peer, &header, data, bytes, NULL);
        return;
    }
    if (request->loan.region) {
        lend(request, &header, data, bytes, &request->loan);
        return;
    }
    struct gw_slot *slot = gw_lane_stage(request->lane, data, bytes);
    if (!slot) {
        gw_peer_out_of_memory(to->peer);
        request->failure = -ECONNRESET;
        return;
    }
    gw_slot_count(slot, &to->staged);
    lend(request, &header, slot->buffer.data, bytes, &slot->loan);
    gw_slot_give(slot);
}

static bool move_granted(struct gw_correspondent *to)
{
    unsigned frames = 0;
    for (; frames < FRAMES_PER_TURN && !gw_list_empty(&to->moving) && link_has_room(to); frames++) {
        struct gw_request *request = gw_request_at(to->moving.next);
        if (!has_window(request))
            break;
        size_t most = request->direct && request->loan.region ? GW_PLACED_MAX : GW_PAYLOAD_MAX;
        size_t bytes = gw_min(request->extent - request->moved, most);
        send_data(request, bytes);
        gw_request_moved(request, bytes);
        if (request->moved == request->extent)
            settle(request);
        /* Each copy takes microseconds, and the peer should hear of it before the next. */
        if (!request->loan.region)
            return true;
    }
    return frames > 0;
}

static bool finish_settled(struct gw_correspondent *to)
{
    bool worked = false;
    GW_LIST_EACH (at, &to->settling) {
        struct gw_request *request = gw_request_at(at);
        bool sent = !request->failure && gw_peer_has_accepted(to->peer, request->order);
        if (request->loan.count > 0 || (!sent && to->peer->presence == GW_PRESENT))
            continue;
        if (!sent)
            gw_request_lose(request, to->peer);
        else
            gw_request_finish(request, 0);
        worked = true;
    }
    return worked;
}

bool gw_send_advance(struct gw_correspondent *to)
{
    bool worked = to->refunded;
    if (to->refunded)
        fill_announced(to);
    if (worked || to->announced_count == 0)
        gw_stall_set(to->peer, &to->stalled, false);
    worked |= start_queued(to);
    worked |= move_granted(to);
    worked |= finish_settled(to);
    if (gw_list_empty(&to->queued) && gw_list_empty(&to->moving) && gw_list_empty(&to->settling))
        gw_list_remove(&to->in_busy);
    return worked;
}

void gw_send_start(struct gw_lane *lane, struct gw_task *task)
{
    struct gw_request *request = GW_CONTAINER(task, struct gw_request, task);
    struct gw_correspondent *to = gw_correspondent_for(request);
    request->circle = gw_circle_find(gw_mailbox_of(lane), request->comm->context);
    request->with = to;
    request->began = gw_journal_now(&lane->journal);
    if (!to) {
        gw_request_finish(request, -ENOMEM);
    } else if (gw_circle_has_lost(request->circle, to->peer)) {
        gw_request_lose(request, to->peer);
    } else {
        gw_list_append(&to->queued, &request->node);
        mark_busy(to);
        start_queued(to);
    }
}

static void withdraw(const struct gw_request *request, enum gw_withdrawal how)
{
    struct gw_header header = {.kind = GW_FRAME_WITHDRAW, .sequence = request->id, .flow = how};
    gw_peer_send(request->with->peer, &header, NULL, 0, NULL);
}

/* A receive that has matched keeps the message, since later ones may have got their successors. */
void gw_send_cancel(struct gw_request *request)
{
    if (request->stage == GW_ANNOUNCED) {
        withdraw(request, GW_WITHDRAW_UNLESS_MATCHED);
        enter(request, GW_WITHDRAWING, &request->with->withdrawing);
    } else if (request->stage == GW_WITHDRAWING) {
        withdraw(request, GW_WITHDRAW_AFTER_ALL);
        gw_request_finish(request, -ECANCELED);
    } else if (request->stage == GW_QUEUED) {
        gw_request_finish(request, -ECANCELED);
    }
}

static void begin_moving(struct gw_request *request, const struct gw_rx *grant)
{
    struct gw_correspondent *to = request->with;
    request->direct = grant->bytes == sizeof request->target && to->peer->port->driver->expose;
    if (request->direct)
        memcpy(&request->target, grant->payload, sizeof request->target);
    request->extent = gw_stripe_extent(request);
    request->loan.returned = loan_returned;
    request->loan.region = gw_peer_region(to->peer, request->data, request->extent);
    enter(request, GW_MOVING, &to->moving);
    to->refunded |= request->leaves_no_gap; /* those behind it may be filled now */
    if (request->extent < request->bytes) {
        send_head(request, GW_FRAME_STRIPE, 0);
        gw_stripe_start(request);
    }
}

bool gw_send_deliver(struct gw_correspondent *to, const struct gw_header *header,
                     const struct gw_rx *frame)
{
    mark_busy(to);
    if (header->kind == GW_FRAME_REFUND) {
        if (header->credit > GW_BUDGET_BYTES - to->budget)
            return gw_peer_reject(to->peer, "a refund of more than was spent");
        to->budget += header->credit;
        to->refunded = true;
        return false;
    }
    if (header->kind == GW_FRAME_WITHDRAWN) {
        struct gw_request *withdrawn = gw_request_with_id(&to->withdrawing, header->sequence);
        if (withdrawn)
            gw_request_finish(withdrawn, -ECANCELED);
        return false;
    }
    /* The grant may have crossed a withdrawal or a fill. */
    struct gw_request *request = gw_request_with_id(&to->announced, header->sequence);
    if (!request)
        request = gw_request_with_id(&to->withdrawing, header->sequence);
    if (request)
        begin_moving(request, frame);
    return false;
}

void gw_send_push_out(struct gw_correspondent *to, const gw_comm *only)
{
    GW_LIST_EACH (at, &to->queued) {
        if (only && gw_request_at(at)->comm != only)
            continue;
        if (can_go_whole(gw_request_at(at)))
            send_whole(gw_request_at(at), GW_FRAME_MESSAGE);
        else if (gw_request_at(at)->bytes <= GW_EAGER_MAX && !would_leave_gap(gw_request_at(at)))
            break;
    }
}

void gw_send_peer_left(struct gw_correspondent *to, const struct gw_circle *circle)
{
    GW_LIST_EACH (at, &to->announced) {
        if (gw_request_at(at)->circle != circle)
            continue;
        withdraw(gw_request_at(at), GW_WITHDRAW_NOW);
        to->announced_count--;
        gw_request_lose(gw_request_at(at), to->peer);
    }
    GW_LIST_EACH (at, &to->queued)
        if (gw_request_at(at)->circle == circle)
            gw_request_lose(gw_request_at(at), to->peer);
}

void gw_send_peer_gone(struct gw_correspondent *to)
{
    GW_LIST_EACH (at, &to->withdrawing)
        gw_request_finish(gw_request_at(at), -ECANCELED);
    struct gw_list *unfinished[] = {&to->queued, &to->announced, &to->moving};
    for (size_t i = 0; i < sizeof unfinished / sizeof unfinished[0]; i++) {
        GW_LIST_EACH (at, unfinished[i]) {
            gw_request_at(at)->failure = -ECONNRESET;
            settle(gw_request_at(at));
        }
    }
    mark_busy(to);
}
