/* A client on its lane: sending the pieces of requests, and taking the answers. */
#include <string.h>

#include "engine/store/store.h"

static struct gw_store_request *request_at(struct gw_list *node)
{
    return GW_CONTAINER(node, struct gw_store_request, in_active);
}

static struct gw_leg *leg_at(struct gw_list *node)
{
    return GW_CONTAINER(node, struct gw_leg, in_route);
}

/* ---- Finishing ---- */

static void complete_flushes(gw_store *store)
{
    while (!gw_list_empty(&store->active) && !request_at(store->active.next)->order.table)
        gw_complete(store->lane, &request_at(gw_list_pop(&store->active))->done);
}

static void complete(struct gw_store_request *request)
{
    gw_store *store = request->store;
    gw_client_record(request, request->error, request->error ? request->culprit : GW_NOBODY);
    gw_list_remove(&request->in_active);
    gw_complete(store->lane, &request->done);
    complete_flushes(store);
}

static void count_off(struct gw_store_request *request)
{
    if (--request->unfinished == 0)
        complete(request);
}

/* The first failure is the one reported. The rest of the request goes on. */
static void blame(struct gw_store_request *request, int world_rank, int error,
                  enum gw_refusal refusal, const char *fate)
{
    if (request->error)
        return;
    request->error = error;
    request->culprit = world_rank;
    request->refusal = refusal;
    request->fate = fate;
}

static struct gw_leg *leg_on(struct gw_store_request *request, const struct gw_route *route)
{
    return &request->legs[route - request->store->routes];
}

void gw_client_lose(struct gw_route *route, const struct gw_peer *peer)
{
    const char *fate = route->left ? NULL : peer->fate;
    route->large = 0;
    for (; route->answered != route->sent; route->answered++) {
        struct gw_store_request *request =
            route->flights[route->answered % GW_STORE_WINDOW].request;
        if (request) {
            leg_on(request, route)->flights--;
            blame(request, peer->rank, -ECONNRESET, GW_NOT_REFUSED, fate);
            count_off(request);
        }
    }
    for (struct gw_list *node; (node = gw_list_pop(&route->legs));) {
        blame(leg_at(node)->request, peer->rank, -ECONNRESET, GW_NOT_REFUSED, fate);
        count_off(leg_at(node)->request);
    }
}

void gw_client_abandon(struct gw_store_request *request, int error)
{
    gw_store *store = request->store;
    request->culprit = gw_client_awaited(request);
    for (int server = 0; request->order.table && server < store->server_count; server++) {
        struct gw_route *route = &store->routes[server];
        gw_list_remove(&request->legs[server].in_route);
        for (uint32_t number = route->answered; number != route->sent; number++)
            if (route->flights[number % GW_STORE_WINDOW].request == request)
                route->flights[number % GW_STORE_WINDOW].request = NULL;
    }
    request->error = error;
    request->refusal = GW_NOT_REFUSED;
    complete(request);
}

/* ---- Sending ---- */

static void make_ready(gw_store *store, struct gw_route *route)
{
    if (gw_list_empty(&route->in_ready))
        gw_list_append(&store->ready, &route->in_ready);
}

void gw_client_start(struct gw_lane *lane, struct gw_task *task)
{
    struct gw_store_request *request = GW_CONTAINER(task, struct gw_store_request, task);
    gw_store *store = request->store;
    request->began = gw_journal_now(&lane->journal);
    gw_list_append(&store->active, &request->in_active);
    if (!request->order.table) {
        complete_flushes(store);
        return;
    }
    request->unfinished = 1;
    for (int server = 0; server < store->server_count; server++) {
        struct gw_leg *leg = &request->legs[server];
        if (leg->next == leg->end)
            continue;
        request->unfinished++;
        gw_list_append(&store->routes[server].legs, &leg->in_route);
        make_ready(store, &store->routes[server]);
    }
    count_off(request);
}

/* Whole rows, or a part of a wide one. A leg that is used up leaves its route. */
static struct gw_flight cut_piece(struct gw_leg *leg)
{
    const struct gw_store_order *order = &leg->request->order;
    size_t width = order->table->width;
    size_t most = GW_PIECE_BYTES / gw_element_bytes(order->table, order->plane);
    struct gw_flight flight = {
        .request = leg->request,
        .first = leg->next,
        .count = gw_min(gw_min(leg->end - leg->next, GW_PIECE_ROWS), gw_max(most / width, 1)),
        .column = leg->column,
        .columns = gw_min(width - leg->column, most),
    };
    leg->column += flight.columns;
    if (leg->column == width) {
        leg->column = 0;
        leg->next += flight.count;
    }
    if (leg->next == leg->end)
        gw_list_remove(&leg->in_route);
    else
        leg->request->unfinished++;
    return flight;
}

static struct gw_piece piece_of(const struct gw_flight *flight)
{
    const struct gw_store_request *request = flight->request;
    return (struct gw_piece){.table = request->order.table,
                             .plane = request->order.plane,
                             .places = request->places + flight->first,
                             .count = flight->count,
                             .column = flight->column,
                             .columns = flight->columns};
}

/* Where the piece lies in the caller's buffer. */
static struct gw_grid buffer_of(const struct gw_flight *flight)
{
    const struct gw_store_request *request = flight->request;
    size_t element = gw_element_bytes(request->order.table, request->order.plane);
    struct gw_grid grid = {request->order.buffer + flight->column * element,
                           request->order.table->width * element, NULL};
    if (request->positions)
        grid.index = request->positions + flight->first;
    else
        grid.base += flight->first * grid.stride;
    return grid;
}

/* These return the bytes that they copied. */

static size_t do_here(gw_store *store, struct gw_flight flight)
{
    const struct gw_store_order *order = &flight.request->order;
    struct gw_piece piece = piece_of(&flight);
    struct gw_grid buffer = buffer_of(&flight);
    struct gw_grid rows = gw_piece_grid(&piece, piece.plane);
    size_t row_bytes = gw_piece_row_bytes(&piece);
    int error = 0;
    if (order->pushes)
        error = gw_piece_update(&piece, &buffer, order->update, order->rate);
    else
        gw_grid_copy(&buffer, &rows, piece.count, row_bytes);
    if (error)
        blame(flight.request, store->lane->comm->rank, error, GW_REFUSED_BY_CALLBACK, NULL);
    count_off(flight.request);
    return piece.count * row_bytes;
}

static size_t send_piece(gw_store *store, struct gw_route *route, struct gw_peer *peer,
                         struct gw_flight flight)
{
    const struct gw_store_order *order = &flight.request->order;
    struct gw_piece piece = piece_of(&flight);
    struct gw_header header = {.kind = order->pushes ? GW_FRAME_PUSH : GW_FRAME_PULL,
                               .operation = (uint8_t)order->update,
                               .type = (uint8_t)order->plane,
                               .channel = store->comm->context,
                               .sequence = route->sent,
                               .argument = order->table->number,
                               .credit = (uint32_t)piece.count,
                               .flow = (uint32_t)piece.columns,
                               .offset = piece.column};
    memcpy(&header.total, &order->rate, sizeof header.total);
    size_t places_bytes = piece.count * sizeof *piece.places;
    size_t row_bytes = gw_piece_row_bytes(&piece), bytes = piece.count * row_bytes;
    flight.large = bytes + (order->pushes ? places_bytes : 0) > GW_COPY_MAX;
    route->large += flight.large;
    leg_on(flight.request, route)->flights++;
    route->flights[route->sent++ % GW_STORE_WINDOW] = flight;

    if (!order->pushes) {
        gw_peer_send(peer, &header, piece.places, places_bytes, NULL);
        return 0;
    }
    struct gw_cargo cargo;
    if (!gw_cargo_begin(store, peer, bytes + places_bytes, &cargo))
        return 0;
    struct gw_grid buffer = buffer_of(&flight);
    gw_grid_copy(&(struct gw_grid){cargo.data, row_bytes, NULL}, &buffer, piece.count, row_bytes);
    gw_add(&store->lane->counters[GW_STAGED_BYTES], bytes);
    memcpy(cargo.data + bytes, piece.places, places_bytes);
    gw_cargo_send(peer, &header, &cargo);
    return bytes;
}

/* For a route that has a leg, and room in its window. */
static size_t advance_route(gw_store *store, struct gw_route *route)
{
    struct gw_leg *leg = leg_at(route->legs.next);
    if (route->rank == store->comm->rank)
        return do_here(store, cut_piece(leg));
    int world_rank = gw_world_rank(store->comm, route->rank);
    struct gw_peer *peer = gw_peer_in(store->lane, store->comm, world_rank);
    if (!peer) {
        gw_list_remove(&leg->in_route);
        blame(leg->request, world_rank, -ENOMEM, GW_NOT_REFUSED, NULL);
        count_off(leg->request);
        return 0;
    }
    if (route->left || peer->presence != GW_PRESENT) {
        gw_client_lose(route, peer);
        return 0;
    }
    return send_piece(store, route, peer, cut_piece(leg));
}

/* Routes take turns, so that all servers work at once. */
bool gw_client_advance(gw_store *store)
{
    size_t effort = 0;
    while (effort < GW_PIECE_BYTES && !gw_list_empty(&store->ready)) {
        struct gw_route *route =
            GW_CONTAINER(gw_list_pop(&store->ready), struct gw_route, in_ready);
        if (gw_list_empty(&route->legs) || route->sent - route->answered == GW_STORE_WINDOW ||
            route->large == GW_STORE_LARGE_WINDOW)
            continue;
        effort += gw_max(advance_route(store, route), GW_FRAME_EFFORT);
        make_ready(store, route);
    }
    return effort > 0;
}

/* ---- Answers ---- */

/*
 * A server sends only from slots, and never again writes one that it has taken back. So what is
 * read here can be trusted without waiting for the release.
 */
static bool take_rows(const struct gw_flight *flight, const struct gw_rx *frame)
{
    struct gw_piece piece = piece_of(flight);
    size_t row_bytes = gw_piece_row_bytes(&piece);
    if (flight->request->order.pushes)
        return frame->bytes == 0;
    if (frame->bytes != piece.count * row_bytes)
        return false;
    struct gw_grid buffer = buffer_of(flight);
    gw_grid_copy(&buffer, &(struct gw_grid){(uint8_t *)frame->payload, row_bytes, NULL},
                 piece.count, row_bytes);
    gw_add(&flight->request->store->lane->counters[GW_COPIED_BYTES], frame->bytes);
    return true;
}

bool gw_client_deliver(gw_store *store, struct gw_route *route, struct gw_peer *peer,
                       const struct gw_header *header, const struct gw_rx *frame)
{
    if (route->answered == route->sent || header->sequence != route->answered)
        return gw_peer_reject(peer, "rows that were not asked for");
    const struct gw_flight *flight = &route->flights[route->answered % GW_STORE_WINDOW];
    if (header->operation > GW_REFUSED_BY_CALLBACK ||
        (header->operation && (header->argument == 0 || header->argument > GW_ERRNO_MAX)))
        return gw_peer_reject(peer, "an unknown refusal");
    if (flight->request && header->operation)
        blame(flight->request, peer->rank, -(int)header->argument, header->operation, NULL);
    else if (flight->request && !take_rows(flight, frame))
        return gw_peer_reject(peer, "rows of the wrong length");
    route->answered++;
    route->large -= flight->large;
    if (!gw_list_empty(&route->legs))
        make_ready(store, route);
    if (flight->request) {
        leg_on(flight->request, route)->flights--;
        count_off(flight->request);
    }
    return false;
}
