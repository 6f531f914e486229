/* The public calls for messages: they check arguments, hand requests to the lane and wait. */
#include <math.h>
#include <stdio.h>

#include "engine/control/stuck.h"
#include "engine/core/progress.h"
#include "engine/message/mailbox.h"
#include "engine/message/message.h"

static int check(const gw_comm *comm, const struct gw_order *order)
{
    int error = gw_comm_check(comm);
    if (error)
        return error;
    bool sending = order->kind == GW_SEND;
    if ((order->peer < 0 || order->peer >= comm->size) && (sending || order->peer != GW_ANY_PEER))
        return gw_fail(-EINVAL, "there is no rank %d; there are ranks 0 to %d", order->peer,
                       comm->size - 1);
    if (sending && order->tag == GW_ANY_TAG)
        return gw_fail(-EINVAL, "the tag 0xffffffff means any tag; send with another");
    if (!order->data && order->bytes > 0)
        return gw_fail(-EINVAL, "the buffer of %zu bytes is NULL", order->bytes);
    if (sending && order->bytes > PTRDIFF_MAX)
        return gw_fail(-EINVAL, "no buffer has %zu bytes; is the length negative?", order->bytes);
    return 0;
}

/* ---- Results ---- */

static const char *describe(const struct gw_request *request, char text[96])
{
    char peer[24] = "any rank";
    char tag[24] = "any tag";
    if (request->rank != GW_ANY_PEER)
        snprintf(peer, sizeof peer, "rank %d", request->world_rank);
    if (request->tag != GW_ANY_TAG)
        snprintf(tag, sizeof tag, "tag %u", request->tag);
    snprintf(text, 96, "%s %s with %s",
             request->kind == GW_SEND    ? "the send to"
             : request->kind == GW_PROBE ? "the probe for a message from"
                                         : "the receive from",
             peer, tag);
    return text;
}

/* A timeout of the caller's own is often just a way to poll, so then nobody is asked. */
static void trace(struct gw_request *request, uint64_t span, struct gw_chain *chain)
{
    chain->is_cycle = false;
    if (span != request->comm->op_timeout)
        return;
    atomic_store(&request->overdue, true);
    gw_stuck_trace(request->comm, request->world_rank, request->comm->context, chain);
}

static int timed_out(const struct gw_request *request, uint64_t span, const struct gw_chain *chain)
{
    char what[96];
    const char *match = request->kind == GW_SEND ? "receive" : "send";
    if (span != request->comm->op_timeout)
        return gw_fail(-ETIMEDOUT,
                       "%s did not finish within %g s; check that a matching %s is made",
                       describe(request, what), gw_seconds(span), match);
    return gw_fail(-ETIMEDOUT,
                   "%s did not finish within %g s: rank %d waited for %s; check that a matching %s "
                   "is made%s",
                   describe(request, what), gw_seconds(span), request->comm->world->rank,
                   chain->text, match,
                   chain->is_cycle ? " before that call, as with gw_isend or gw_irecv"
                                   : gw_timeout_hint(request->comm));
}

static int interrupted(const struct gw_request *request)
{
    char what[96];
    return gw_fail(-EINTR, "%s was interrupted", describe(request, what));
}

static int explain(const struct gw_request *request)
{
    char what[96];
    describe(request, what);
    if (request->error == -ECONNRESET && request->status.peer == GW_ANY_PEER)
        return gw_fail(-ECONNRESET, "%s failed: every other rank has closed or died%s%s", what,
                       request->fate ? "; " : "", request->fate ? request->fate : "");
    switch (request->error) {
    case -ECONNRESET:
        if (!request->fate)
            return gw_fail(-ECONNRESET, "%s failed: rank %d has closed its communicator", what,
                           gw_world_rank(request->comm, request->status.peer));
        return gw_fail(-ECONNRESET, "%s failed: %s", what, request->fate);
    case -EPROTO:
        return gw_fail(
            -EPROTO,
            "%s failed: its stripes do not fit; run the same version of gradwire on all ranks",
            what);
    case -EMSGSIZE:
        return gw_fail(-EMSGSIZE,
                       "the message from rank %d with tag %u has %zu bytes, and the buffer only "
                       "%zu; receive it again with a larger one",
                       gw_world_rank(request->comm, request->status.peer), request->status.tag,
                       request->status.bytes, request->bytes);
    case -ECANCELED:
        return gw_fail(-ECANCELED, "%s was cancelled", what);
    case -ETIMEDOUT:
        return gw_fail(-ETIMEDOUT, "%s found none", what);
    default:
        return gw_fail(request->error, "%s ran out of memory; give this rank more", what);
    }
}

static int result_of(const struct gw_request *request, gw_status *status)
{
    if (status)
        *status = request->status;
    return request->error ? explain(request) : 0;
}

static int collect(gw_request **request, gw_status *status)
{
    int error = result_of(*request, status);
    gw_request_give(*request);
    *request = NULL;
    return error;
}

/* ---- Waiting ---- */

static bool wait_for(struct gw_request *request, uint64_t span)
{
    return gw_progress_wait(request->comm->lanes[0], NULL, &request->done,
                            &(struct gw_timeout){.span = span});
}

static void cancel_on_lane(struct gw_lane *lane, void *argument)
{
    (void)lane;
    struct gw_request *request = argument;
    if (request->done)
        return;
    if (request->kind == GW_SEND)
        gw_send_cancel(request);
    else
        gw_receive_cancel(request);
}

static void cut_on_lane(struct gw_lane *lane, void *argument)
{
    (void)lane;
    struct gw_request *request = argument;
    if (!request->done)
        gw_peer_break(request->with->peer,
                      "a message stalled for twice GW_PEER_TIMEOUT; check the network");
}

/* The buffer must be the caller's again on return, even if the link has to be cut for it. */
static void bring_to_an_end(struct gw_request *request)
{
    struct gw_lane *lane = request->comm->lanes[0];
    gw_progress_call(lane, cancel_on_lane, request);
    if (!wait_for(request, request->comm->peer_timeout))
        gw_progress_call(lane, cancel_on_lane, request);
    unsigned steps = atomic_load_explicit(&request->steps, memory_order_relaxed);
    while (!wait_for(request, 2 * request->comm->peer_timeout)) {
        unsigned before = steps;
        steps = atomic_load_explicit(&request->steps, memory_order_relaxed);
        if (steps == before)
            gw_progress_call(lane, cut_on_lane, request);
    }
}

static int perform(struct gw_request *request, uint64_t span, gw_status *status)
{
    atomic_init(&request->awaited, true);
    struct gw_timeout timeout = {.span = span, .interruptible = !request->look_only};
    /* Or else a loop whose messages are always ready would never notice. */
    if (timeout.interruptible && gw_is_interrupted())
        return interrupted(request);
    if (!gw_progress_wait(request->comm->lanes[0], &request->task, &request->done, &timeout)) {
        struct gw_chain chain;
        if (!timeout.interrupted)
            trace(request, span, &chain);
        bring_to_an_end(request);
        if (request->error == -ECANCELED)
            return timeout.interrupted ? interrupted(request) : timed_out(request, span, &chain);
    }
    return result_of(request, status);
}

static int check_and_perform(gw_comm *comm, const struct gw_order *order,
                             struct gw_request *request, gw_status *status)
{
    int error = check(comm, order);
    if (error)
        return error;
    gw_request_prepare(request, comm, order);
    return perform(request, comm->op_timeout, status);
}

static int span_of(const gw_comm *comm, double timeout, uint64_t *span)
{
    if (isnan(timeout))
        return gw_fail(-EINVAL, "the timeout is not a number; pass seconds, or GW_DEFAULT_TIMEOUT");
    *span = timeout < 0 ? comm->op_timeout : gw_nanoseconds(timeout);
    return 0;
}

/* ---- The public calls ---- */

int gw_send(gw_comm *comm, int peer, uint32_t tag, const void *data, size_t bytes)
{
    struct gw_request request;
    return check_and_perform(comm, &(struct gw_order){GW_SEND, peer, tag, data, bytes}, &request,
                             NULL);
}

int gw_recv(gw_comm *comm, int peer, uint32_t tag, void *data, size_t capacity, gw_status *status)
{
    struct gw_request request;
    return check_and_perform(comm, &(struct gw_order){GW_RECEIVE, peer, tag, data, capacity},
                             &request, status);
}

int gw_recv_borrow(gw_comm *comm, int peer, uint32_t tag, const void **data, gw_status *status)
{
    if (!data)
        return gw_fail(-EINVAL, "gw_recv_borrow needs a place for the address, not NULL");
    struct gw_request request = {0};
    int error = check_and_perform(comm, &(struct gw_order){GW_BORROW, peer, tag, NULL, 0}, &request,
                                  status);
    *data = error ? NULL : request.data;
    if (error && request.letter)
        gw_release(comm, request.data);
    return error;
}

static void give_back_on_lane(struct gw_lane *lane, void *argument)
{
    const void **data = argument;
    if (gw_letter_give_back(gw_mailbox_of(lane), *data))
        *data = NULL;
}

int gw_release(gw_comm *comm, const void *data)
{
    int error = gw_comm_check(comm);
    if (error)
        return error;
    const void *left = data;
    if (data)
        gw_progress_call(comm->lanes[0], give_back_on_lane, (void *)&left);
    if (!data || left)
        return gw_fail(-EINVAL, "%p is not a borrowed message; release each one once", data);
    return 0;
}

static void put_back_on_lane(struct gw_lane *lane, void *letter)
{
    (void)lane;
    gw_receive_put_back(letter);
}

void gw_message_put_back(gw_comm *comm, const void *borrowed)
{
    gw_progress_call(comm->lanes[0], put_back_on_lane, (uint8_t *)borrowed - GW_BLOCK_HEAD);
}

int gw_probe(gw_comm *comm, int peer, uint32_t tag, double timeout, gw_status *status)
{
    struct gw_order order = {GW_PROBE, peer, tag, NULL, 0};
    uint64_t span = 0;
    int error = check(comm, &order);
    if (error || (error = span_of(comm, timeout, &span)))
        return error;
    struct gw_request request;
    gw_request_prepare(&request, comm, &order);
    request.look_only = span == 0;
    if (request.look_only)
        gw_progress_nudge(comm->lanes[0]);
    return perform(&request, request.look_only ? GW_NEVER : span, status);
}

static int start(gw_comm *comm, const struct gw_order *order, gw_request **request)
{
    if (!request)
        return gw_fail(-EINVAL, "a non-blocking call needs a place for its request, not NULL");
    *request = NULL;
    int error = check(comm, order);
    if (error)
        return error;
    *request = gw_request_take(comm->world->requests, comm);
    if (!*request)
        return gw_fail_system(ENOMEM, "make a request");
    gw_request_prepare(*request, comm, order);
    (*request)->detached = true;
    gw_progress_submit(comm->lanes[0], &(*request)->task);
    return 0;
}

int gw_isend(gw_comm *comm, int peer, uint32_t tag, const void *data, size_t bytes,
             gw_request **request)
{
    return start(comm, &(struct gw_order){GW_SEND, peer, tag, data, bytes}, request);
}

int gw_irecv(gw_comm *comm, int peer, uint32_t tag, void *data, size_t capacity,
             gw_request **request)
{
    return start(comm, &(struct gw_order){GW_RECEIVE, peer, tag, data, capacity}, request);
}

static int check_request(gw_request *const *request)
{
    if (!request || !*request)
        return gw_fail(-EINVAL, "the request is NULL: it has finished, or was never started");
    return gw_comm_check((*request)->comm);
}

static bool has_finished(struct gw_request *request)
{
    return atomic_load_explicit(&request->done, memory_order_acquire);
}

int gw_test(gw_request **request, gw_status *status)
{
    int error = check_request(request);
    if (error)
        return error;
    if (!has_finished(*request))
        gw_progress_nudge((*request)->comm->lanes[0]);
    if (!has_finished(*request))
        return gw_fail(-EINPROGRESS, "the request has not finished");
    return collect(request, status);
}

static void just_turn(struct gw_lane *lane, void *argument)
{
    (void)lane, (void)argument;
}

/* The request goes on, so reports would not show that a wait for it has timed out. */
static void record_timeout_on_lane(struct gw_lane *lane, void *argument)
{
    (void)lane;
    struct gw_request *request = argument;
    if (!request->done)
        gw_request_record(request, -ETIMEDOUT);
    atomic_store(&request->overdue, false);
}

int gw_wait(gw_request **request, double timeout, gw_status *status)
{
    uint64_t span = 0;
    int error = check_request(request);
    if (error || (error = span_of((*request)->comm, timeout, &span)))
        return error;
    struct gw_request *waited = *request;
    if (waited->rank == GW_ANY_PEER && timeout < 0 && !has_finished(waited)) {
        /* A sleeping owner must see this, in case every other rank is gone already. */
        atomic_store(&waited->awaited, true);
        gw_progress_call(waited->comm->lanes[0], just_turn, NULL);
    }
    atomic_store_explicit(&waited->watched, true, memory_order_relaxed);
    struct gw_timeout limit = {.span = span, .interruptible = span > 0};
    if (gw_progress_wait(waited->comm->lanes[0], NULL, &waited->done, &limit))
        return collect(request, status);
    struct gw_chain chain;
    if (!limit.interrupted)
        trace(waited, span, &chain);
    if (atomic_load(&waited->overdue))
        gw_progress_call(waited->comm->lanes[0], record_timeout_on_lane, waited);
    atomic_store_explicit(&waited->watched, false, memory_order_relaxed);
    return limit.interrupted ? interrupted(waited) : timed_out(waited, span, &chain);
}

int gw_cancel(gw_request **request, gw_status *status)
{
    int error = check_request(request);
    if (error)
        return error;
    if (!has_finished(*request))
        bring_to_an_end(*request);
    return collect(request, status);
}

/* ---- A communicator that shares its lanes ---- */

static void open_on_lane(struct gw_lane *lane, void *argument)
{
    const gw_comm **comm = argument;
    if (gw_circle_open(gw_mailbox_of(lane), *comm))
        *comm = NULL;
}

int gw_messages_open(gw_comm *comm)
{
    const gw_comm *unopened = comm;
    gw_progress_call(comm->lanes[0], open_on_lane, (void *)&unopened);
    return unopened ? gw_fail_system(ENOMEM, "split a communicator") : 0;
}

static void push_out_on_lane(struct gw_lane *lane, void *comm)
{
    gw_mailbox_push_out(lane, comm);
}

static void close_on_lane(struct gw_lane *lane, void *argument)
{
    const gw_comm *comm = argument;
    struct gw_circle *circle = gw_circle_find(gw_mailbox_of(lane), comm->context);
    if (circle && circle->comm == comm)
        gw_circle_close(gw_mailbox_of(lane), circle);
}

void gw_messages_close(gw_comm *comm)
{
    gw_progress_call(comm->lanes[0], push_out_on_lane, comm);
    /* Twice cancelled, a send does not wait for the peer to confirm. */
    for (struct gw_request *request = NULL; (request = gw_request_next_of(comm, request));)
        gw_progress_call(comm->lanes[0], cancel_on_lane, request);
    for (struct gw_request *request = NULL; (request = gw_request_next_of(comm, request));) {
        bring_to_an_end(request);
        gw_request_give(request);
    }
    gw_progress_call(comm->lanes[0], close_on_lane, comm);
}
