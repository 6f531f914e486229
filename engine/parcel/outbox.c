/* A parcel is packed once into the pool, and each receiver gets an ordinary send of that crate. */
#include <stdlib.h>

#include "engine/parcel/arrays.h"
#include "engine/parcel/box.h"

#define INTERRUPTED_FLUSH (250 * GW_MILLISECOND)

enum {
    CRATE_BYTES_MIN = 4096
};

struct crate {
    struct gw_list in_spares;
    uint8_t *memory;
    size_t capacity, bytes;
    size_t users;
};

struct shipment {
    gw_request *request;
    struct crate *crate;
};

/* What waits for one receiver: a ring as long as the window. */
struct queue {
    struct gw_list in_busy;
    struct shipment *shipments;
    unsigned first, count;
};

/* A send that has failed. */
struct loss {
    int error, world_rank;
    const char *fate;
};

struct gw_outbox {
    struct gw_box box;
    struct queue *queues; /* by rank */
    struct shipment *shipments;
    struct gw_list busy, spares;
    struct loss unreported; /* the first since the last flush */
};

static gw_comm *comm_of(const gw_outbox *outbox)
{
    return outbox->box.subscriber.comm;
}

static struct queue *queue_at(struct gw_list *node)
{
    return GW_CONTAINER(node, struct queue, in_busy);
}

static struct shipment *shipment_at(const gw_outbox *outbox, const struct queue *queue,
                                    unsigned place)
{
    return &queue->shipments[(queue->first + place) % outbox->box.options.window];
}

/* ---- Crates ---- */

static struct crate *crate_at(struct gw_list *node)
{
    return GW_CONTAINER(node, struct crate, in_spares);
}

static void free_crate(struct crate *crate)
{
    gw_free(NULL, crate->memory);
    free(crate);
}

/* Room to spare, so that parcels whose lengths vary soon stop asking for more. */
static size_t capacity_for(size_t bytes)
{
    size_t step = (size_t)1 << (61 - __builtin_clzll(gw_max(bytes, CRATE_BYTES_MIN)));
    return gw_max((bytes + step - 1) / step * step, CRATE_BYTES_MIN);
}

static struct crate *take_crate(gw_outbox *outbox, size_t bytes)
{
    struct crate *best = NULL;
    GW_LIST_EACH (at, &outbox->spares)
        if (crate_at(at)->capacity >= bytes && (!best || crate_at(at)->capacity < best->capacity))
            best = crate_at(at);
    if (best) {
        gw_list_remove(&best->in_spares);
        return best;
    }
    /* The new one replaces a smaller, so there are never more than were in use at once. */
    if (!gw_list_empty(&outbox->spares))
        free_crate(crate_at(gw_list_pop(&outbox->spares)));
    gw_count_allocation(&comm_of(outbox)->world->allocations);
    struct crate *crate = calloc(1, sizeof *crate);
    if (!crate) {
        gw_fail_system(ENOMEM, "pack a parcel");
        return NULL;
    }
    crate->capacity = capacity_for(bytes);
    crate->memory = gw_alloc(comm_of(outbox), crate->capacity);
    if (crate->memory)
        return crate;
    free(crate);
    return NULL;
}

/* At the front: the latest is the likeliest to be in the CPU's cache. */
static void shelve_if_unused(gw_outbox *outbox, struct crate *crate)
{
    if (crate->users == 0)
        gw_list_append(outbox->spares.next, &crate->in_spares);
}

/* ---- Sends that have finished ---- */

static void note_loss(struct loss *loss, const gw_request *request)
{
    if (!loss->error)
        *loss = (struct loss){request->error, request->world_rank, request->fate};
}

static int explain(const gw_outbox *outbox, const struct loss *loss)
{
    if (loss->error != -ECONNRESET)
        return gw_fail(loss->error,
                       "a parcel with tag %u for rank %d was lost; give this rank more memory",
                       outbox->box.tag, loss->world_rank);
    return gw_fail(-ECONNRESET, "a parcel with tag %u did not reach rank %d: %s", outbox->box.tag,
                   loss->world_rank, loss->fate ? loss->fate : "it has closed its communicator");
}

static void drop_first(gw_outbox *outbox, struct queue *queue)
{
    struct crate *crate = shipment_at(outbox, queue, 0)->crate;
    crate->users--;
    shelve_if_unused(outbox, crate);
    queue->first = (queue->first + 1) % outbox->box.options.window;
    if (--queue->count == 0)
        gw_list_remove(&queue->in_busy);
}

static void reap(gw_outbox *outbox, struct queue *queue)
{
    while (queue->count > 0 && gw_request_is_done(shipment_at(outbox, queue, 0)->request)) {
        gw_request *request = shipment_at(outbox, queue, 0)->request;
        note_loss(&outbox->unreported, request);
        gw_request_give(request);
        drop_first(outbox, queue);
    }
}

/* A public call, and how long it may wait. */
struct call {
    const char *name;
    struct gw_timeout limit;
};

static int wait_until_at_most(gw_outbox *outbox, struct queue *queue, unsigned count,
                              struct call *call)
{
    for (reap(outbox, queue); queue->count > count; reap(outbox, queue)) {
        gw_request *oldest = shipment_at(outbox, queue, 0)->request;
        struct gw_vigil vigil = gw_box_vigil(&outbox->box, call->name, oldest->rank);
        int error = gw_vigil_keep(&vigil, &oldest->done, &call->limit);
        if (error == -EINTR)
            return gw_box_interrupted(&outbox->box, call->name);
        if (error)
            return gw_fail(error,
                           "after %g s, %u parcels with tag %u still wait for %s; check that it "
                           "reads its inbox%s",
                           gw_seconds(call->limit.span), queue->count, outbox->box.tag,
                           vigil.chain.text, gw_box_timeout_hint(&outbox->box, &call->limit));
    }
    return 0;
}

/* ---- Sending ---- */

struct dispatch {
    gw_outbox *outbox;
    const int *peers;
    size_t peer_count;
    struct crate *crate;
    size_t raw_bytes;
    struct loss refused;
};

static struct shipment *next_shipment(const struct dispatch *dispatch, size_t index)
{
    const struct queue *queue = &dispatch->outbox->queues[dispatch->peers[index]];
    return shipment_at(dispatch->outbox, queue, queue->count);
}

/* Before packing, so that nothing can fail once a coder has changed. */
static int take_requests(const struct dispatch *dispatch)
{
    gw_comm *comm = comm_of(dispatch->outbox);
    for (size_t i = 0; i < dispatch->peer_count; i++) {
        gw_request *request = gw_request_take(comm->world->requests, comm);
        if (!request) {
            while (i > 0)
                gw_request_give(next_shipment(dispatch, --i)->request);
            return gw_fail_system(ENOMEM, "queue a parcel");
        }
        request->comm = comm;
        *next_shipment(dispatch, i) = (struct shipment){request, dispatch->crate};
    }
    return 0;
}

static void start_on_lane(struct gw_lane *lane, void *argument)
{
    struct dispatch *dispatch = argument;
    gw_outbox *outbox = dispatch->outbox;
    struct crate *crate = dispatch->crate;
    for (size_t i = 0; i < dispatch->peer_count; i++) {
        int peer = dispatch->peers[i];
        gw_request *request = next_shipment(dispatch, i)->request;
        gw_request_prepare(
            request, comm_of(outbox),
            &(struct gw_order){GW_SEND, peer, outbox->box.tag, crate->memory, crate->bytes});
        request->leaves_no_gap = request->boxed = true;
        gw_send_start(lane, &request->task);
        if (gw_request_is_done(request) && request->error) {
            note_loss(&dispatch->refused, request);
            gw_request_give(request);
            continue;
        }
        gw_meter_saved(comm_of(outbox), peer, GW_SENT, crate->bytes, dispatch->raw_bytes);
        crate->users++;
        if (outbox->queues[peer].count++ == 0)
            gw_list_append(&outbox->busy, &outbox->queues[peer].in_busy);
    }
}

static int dispatch_to(gw_outbox *outbox, const int *peers, size_t peer_count,
                       const gw_parcel *parcel, enum gw_manifest_kind kind, struct call *call)
{
    size_t bound = 0;
    int error = gw_arrays_measure(parcel, &bound);
    /* Or else a loop whose window always has room would never notice. */
    if (!error && call->limit.interruptible && gw_is_interrupted())
        return gw_box_interrupted(&outbox->box, call->name);
    for (size_t i = 0; !error && i < peer_count; i++)
        error = wait_until_at_most(outbox, &outbox->queues[peers[i]],
                                   outbox->box.options.window - 1, call);
    if (error || peer_count == 0)
        return error;
    GW_LIST_EACH (at, &outbox->busy)
        reap(outbox, queue_at(at));

    struct dispatch dispatch = {outbox, peers, peer_count, take_crate(outbox, bound), 0, {0}};
    if (!dispatch.crate)
        return -ENOMEM;
    error = take_requests(&dispatch);
    if (!error) {
        error = gw_arrays_pack(parcel, kind, dispatch.crate->memory, &dispatch.crate->bytes);
        dispatch.raw_bytes =
            gw_arrays_raw_bytes(dispatch.crate->memory, dispatch.crate->bytes, parcel->array_count);
        gw_progress_call(comm_of(outbox)->lanes[0], start_on_lane, &dispatch);
    }
    shelve_if_unused(outbox, dispatch.crate);
    return !error && dispatch.refused.error ? explain(outbox, &dispatch.refused) : error;
}

static int check(const gw_outbox *outbox, double timeout, struct call *call)
{
    return gw_box_check(outbox ? &outbox->box : NULL, timeout, &call->limit);
}

int gw_outbox_send_list(gw_outbox *outbox, const int *peers, size_t peer_count,
                        const gw_parcel *parcel, double timeout)
{
    struct call call = {.name = "gw_outbox_send"};
    int error = check(outbox, timeout, &call);
    if (error || (error = gw_box_check_ranks(&outbox->box, peers, peer_count)))
        return error;
    return dispatch_to(outbox, peers, peer_count, parcel, GW_MANIFEST_PARCEL, &call);
}

int gw_outbox_send(gw_outbox *outbox, int peer, const gw_parcel *parcel, double timeout)
{
    if (outbox && peer == GW_ALL_NEIGHBOURS)
        return gw_outbox_send_list(outbox, outbox->box.neighbours, outbox->box.neighbour_count,
                                   parcel, timeout);
    return gw_outbox_send_list(outbox, &peer, 1, parcel, timeout);
}

int gw_outbox_end_epoch(gw_outbox *outbox, uint64_t epoch, double timeout)
{
    struct call call = {.name = "gw_outbox_end_epoch"};
    int error = check(outbox, timeout, &call);
    if (error)
        return error;
    return dispatch_to(outbox, outbox->box.neighbours, outbox->box.neighbour_count,
                       &(gw_parcel){.round = epoch}, GW_MANIFEST_END_MARK, &call);
}

static int flush(gw_outbox *outbox, struct call *call)
{
    int error = 0;
    while (!error && !gw_list_empty(&outbox->busy))
        error = wait_until_at_most(outbox, queue_at(outbox->busy.next), 0, call);
    if (error || !outbox->unreported.error)
        return error;
    error = explain(outbox, &outbox->unreported);
    outbox->unreported.error = 0;
    return error;
}

int gw_outbox_flush(gw_outbox *outbox, double timeout)
{
    struct call call = {.name = "gw_outbox_flush"};
    int error = check(outbox, timeout, &call);
    return error ? error : flush(outbox, &call);
}

/* ---- Opening and closing ---- */

/* The latest first, so that no parcel can be granted after an earlier one was withdrawn. */
static void withdraw_on_lane(struct gw_lane *lane, void *argument)
{
    (void)lane;
    gw_outbox *outbox = argument;
    GW_LIST_EACH (at, &outbox->busy) {
        for (unsigned place = queue_at(at)->count; place-- > 0;) {
            gw_request *request = shipment_at(outbox, queue_at(at), place)->request;
            if (!gw_request_is_done(request))
                gw_send_cancel(request);
        }
    }
}

static void destroy(gw_outbox *outbox)
{
    bool attached = gw_box_is_attached(&outbox->box);
    if (attached && !gw_list_empty(&outbox->busy))
        gw_progress_call(comm_of(outbox)->lanes[0], withdraw_on_lane, outbox);
    while (!gw_list_empty(&outbox->busy)) {
        struct queue *queue = queue_at(outbox->busy.next);
        if (attached)
            gw_box_cancel(&shipment_at(outbox, queue, 0)->request);
        drop_first(outbox, queue);
    }
    for (struct gw_list *node; (node = gw_list_pop(&outbox->spares));)
        free_crate(crate_at(node));
    gw_box_close(&outbox->box);
    free(outbox->shipments);
    free(outbox->queues);
    free(outbox);
}

/* A program that closes because of an interrupt should not lose what healthy receivers would get.
 */
static int flush_at_last(gw_outbox *outbox, double timeout)
{
    struct call call = {.name = "gw_outbox_close"};
    int error = check(outbox, timeout, &call);
    if (error || (error = flush(outbox, &call)) != -EINTR)
        return error;
    call.limit = (struct gw_timeout){.span = INTERRUPTED_FLUSH};
    error = flush(outbox, &call);
    return error == -ETIMEDOUT ? gw_box_interrupted(&outbox->box, call.name) : error;
}

int gw_outbox_close(gw_outbox *outbox, double timeout)
{
    if (!outbox)
        return 0;
    int error = comm_of(outbox) ? flush_at_last(outbox, timeout) : 0;
    destroy(outbox);
    return error;
}

static int make_queues(gw_outbox *outbox)
{
    size_t ranks = (size_t)comm_of(outbox)->size, window = outbox->box.options.window;
    outbox->queues = calloc(ranks, sizeof *outbox->queues);
    outbox->shipments = calloc(ranks * window, sizeof *outbox->shipments);
    if (!outbox->queues || !outbox->shipments)
        return gw_fail_system(ENOMEM, "open an outbox");
    for (size_t rank = 0; rank < ranks; rank++)
        outbox->queues[rank].shipments = outbox->shipments + rank * window;
    return 0;
}

int gw_outbox_open(gw_comm *comm, uint32_t tag, const gw_box_options *options, gw_outbox **outbox)
{
    if (!outbox)
        return gw_fail(-EINVAL, "gw_outbox_open needs a place for the outbox, not NULL");
    *outbox = NULL;
    gw_outbox *made = calloc(1, sizeof *made);
    if (!made)
        return gw_fail_system(ENOMEM, "open an outbox");
    gw_list_init(&made->busy);
    gw_list_init(&made->spares);
    int error = gw_box_open(&made->box, comm, tag, options, GW_TARGETS);
    if (error || (error = make_queues(made)))
        destroy(made);
    else
        *outbox = made;
    return error;
}
