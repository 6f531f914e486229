/* The sending side: small messages go at once against a budget, others when they are granted. */
#include "engine/message/mailbox.h"

enum {
    LENT_FRAMES_MAX = 32,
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

static bool can_go_whole(const struct gw_request *request)
{
    return request->bytes <= GW_EAGER_MAX && gw_charge_for(request->bytes) <= request->with->budget;
}

static void send_head(const struct gw_request *request, enum gw_frame_kind kind, size_t bytes)
{
    struct gw_header header = {
        .kind = kind, .sequence = request->id, .argument = request->tag, .total = request->bytes};
    gw_peer_send(request->with->peer, &header, request->data, bytes, NULL);
}

static void send_whole(struct gw_request *request, enum gw_frame_kind kind)
{
    request->with->budget -= gw_charge_for(request->bytes);
    send_head(request, kind, request->bytes);
    atomic_store_explicit(&request->moved, request->bytes, memory_order_relaxed);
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
        else if (gw_request_at(at)->bytes <= GW_EAGER_MAX)
            break;
    }
}

static void loan_returned(struct gw_loan *loan, bool trusted)
{
    struct gw_request *request = GW_CONTAINER(loan, struct gw_request, loan);
    if (!trusted)
        request->error = -ECONNRESET;
}

/* A round's shards may be held for long, so only this sender's own slots count. */
static bool has_window(const struct gw_request *request)
{
    return request->loan.region ? request->loan.count < LENT_FRAMES_MAX
                                : request->with->staged < STAGED_FRAMES_MAX;
}

static void send_data(struct gw_request *request, uint64_t offset, size_t bytes)
{
    struct gw_correspondent *to = request->with;
    struct gw_header header = {
        .kind = GW_FRAME_DATA, .sequence = request->id, .total = request->bytes, .offset = offset};
    const uint8_t *data = bytes ? request->data + offset : NULL;
    if (bytes <= GW_COPY_MAX || request->loan.region) {
        gw_peer_send(to->peer, &header, data, bytes, bytes > GW_COPY_MAX ? &request->loan : NULL);
        return;
    }
    struct gw_slot *slot = gw_lane_stage(to->peer->lane, data, bytes);
    if (!slot) {
        gw_peer_out_of_memory(to->peer);
        request->error = -ECONNRESET;
        return;
    }
    gw_slot_count(slot, &to->staged);
    gw_peer_send(to->peer, &header, slot->buffer.data, bytes, &slot->loan);
    gw_slot_give(slot);
}

static bool move_granted(struct gw_correspondent *to)
{
    unsigned frames = 0;
    for (; frames < FRAMES_PER_TURN && !gw_list_empty(&to->moving) && link_has_room(to); frames++) {
        struct gw_request *request = gw_request_at(to->moving.next);
        if (!has_window(request))
            break;
        uint64_t offset = atomic_load_explicit(&request->moved, memory_order_relaxed);
        size_t bytes = gw_min(request->bytes - offset, GW_PAYLOAD_MAX);
        send_data(request, offset, bytes);
        gw_add(&request->moved, bytes);
        if (offset + bytes == request->bytes)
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
        bool sent = !request->error && gw_peer_has_accepted(to->peer, request->order);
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
    struct gw_correspondent *to = gw_correspondent_of(lane, request->rank);
    request->with = to;
    if (!to) {
        gw_request_finish(request, -ENOMEM);
    } else if (to->peer->presence != GW_PRESENT) {
        gw_request_lose(request, to->peer);
    } else {
        gw_list_append(&to->queued, &request->node);
        mark_busy(to);
        start_queued(to);
    }
}

void gw_send_cancel(struct gw_request *request)
{
    if (request->stage == GW_ANNOUNCED) {
        send_head(request, GW_FRAME_WITHDRAW, 0);
        enter(request, GW_WITHDRAWING, &request->with->withdrawing);
    } else if (request->stage == GW_QUEUED || request->stage == GW_WITHDRAWING) {
        gw_request_finish(request, -ECANCELED);
    }
}

bool gw_send_deliver(struct gw_correspondent *to, const struct gw_header *header)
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
    if (request) {
        request->loan.returned = loan_returned;
        request->loan.region = gw_pool_region(request->comm->pool, request->data, request->bytes);
        enter(request, GW_MOVING, &to->moving);
    }
    return false;
}

void gw_send_finish(struct gw_correspondent *to)
{
    GW_LIST_EACH (at, &to->queued) {
        if (can_go_whole(gw_request_at(at)))
            send_whole(gw_request_at(at), GW_FRAME_MESSAGE);
        else if (gw_request_at(at)->bytes <= GW_EAGER_MAX)
            break;
    }
}

void gw_send_peer_gone(struct gw_correspondent *to)
{
    GW_LIST_EACH (at, &to->withdrawing)
        gw_request_finish(gw_request_at(at), -ECANCELED);
    struct gw_list *unfinished[] = {&to->queued, &to->announced, &to->moving};
    for (size_t i = 0; i < sizeof unfinished / sizeof unfinished[0]; i++) {
        GW_LIST_EACH (at, unfinished[i]) {
            gw_request_at(at)->error = -ECONNRESET;
            settle(gw_request_at(at));
        }
    }
    mark_busy(to);
}
