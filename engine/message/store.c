/* Where requests come from. They are kept for reuse, so after warm-up none is allocated. */
#include <stdlib.h>

#include "engine/message/mailbox.h"
#include "engine/message/message.h"

enum {
    /* How many stripes are under way at once depends on timing. */
    REQUESTS_PER_LANE = 16
};

struct gw_requests {
    _Atomic uint64_t *allocations;
    pthread_mutex_t lock;
    struct gw_request *spare, *made;
};

static bool make_spare(struct gw_requests *requests)
{
    gw_count_allocation(requests->allocations);
    struct gw_request *request = malloc(sizeof *request);
    if (!request)
        return false;
    request->owner = NULL;
    request->next_made = requests->made;
    request->next_spare = requests->spare;
    requests->made = requests->spare = request;
    return true;
}

int gw_requests_open(gw_comm *world)
{
    world->requests = calloc(1, sizeof *world->requests);
    if (!world->requests)
        return gw_fail_system(ENOMEM, "open a communicator");
    pthread_mutex_init(&world->requests->lock, NULL);
    world->requests->allocations = &world->allocations;
    for (unsigned i = 0; i < REQUESTS_PER_LANE * world->lane_count; i++)
        make_spare(world->requests);
    return 0;
}

void gw_requests_close(gw_comm *world)
{
    if (!world->requests)
        return;
    for (struct gw_request *request = world->requests->made, *next; request; request = next) {
        next = request->next_made;
        free(request);
    }
    pthread_mutex_destroy(&world->requests->lock);
    free(world->requests);
}

struct gw_request *gw_request_take(struct gw_requests *requests, const gw_comm *owner)
{
    pthread_mutex_lock(&requests->lock);
    struct gw_request *request = requests->spare || make_spare(requests) ? requests->spare : NULL;
    if (request) {
        requests->spare = request->next_spare;
        request->owner = owner;
    }
    pthread_mutex_unlock(&requests->lock);
    return request;
}

void gw_request_give(struct gw_request *request)
{
    struct gw_requests *requests = request->comm->world->requests;
    pthread_mutex_lock(&requests->lock);
    request->owner = NULL;
    request->next_spare = requests->spare;
    requests->spare = request;
    pthread_mutex_unlock(&requests->lock);
}

struct gw_request *gw_request_next_of(const gw_comm *owner, struct gw_request *previous)
{
    struct gw_requests *requests = owner->world->requests;
    pthread_mutex_lock(&requests->lock);
    struct gw_request *request = previous ? previous->next_made : requests->made;
    while (request && request->owner != owner)
        request = request->next_made;
    pthread_mutex_unlock(&requests->lock);
    return request;
}

void gw_request_prepare(struct gw_request *request, gw_comm *comm, const struct gw_order *order)
{
    request->task.run = order->kind == GW_SEND ? gw_send_start : gw_receive_start;
    gw_list_init(&request->node);
    gw_list_init(&request->in_granting);
    request->comm = comm;
    request->lane = comm->lanes[0];
    request->kind = order->kind;
    request->rank = order->peer;
    request->world_rank =
        order->peer == GW_ANY_PEER ? GW_ANY_PEER : gw_world_rank(comm, order->peer);
    request->tag = order->tag;
    request->data = (uint8_t *)order->data;
    request->bytes = order->bytes;
    request->look_only = request->cancelled = request->direct = request->striped = false;
    request->filling = false;
    request->stage = GW_QUEUED;
    request->with = NULL;
    request->id = 0;
    request->loan = (struct gw_loan){0};
    request->letter = NULL;
    request->whole = NULL;
    request->subscriber = NULL;
    request->leaves_no_gap = false;
    request->moved = 0;
    request->error = request->failure = 0;
    request->fate = NULL;
    request->status = (gw_status){order->peer, order->tag, 0, {0}};
    if (order->kind == GW_SEND)
        request->status.bytes = order->bytes;
    request->detached = request->boxed = false;
    request->began = 0;
    atomic_init(&request->watched, false);
    atomic_init(&request->overdue, false);
    atomic_init(&request->awaited, false);
    atomic_init(&request->part_failed, false);
    atomic_init(&request->steps, 0);
    atomic_init(&request->done, false);
}
