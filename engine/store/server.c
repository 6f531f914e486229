/* A server on its lane: it queues each client's pieces, and serves the clients in turn. */
#include <stdlib.h>
#include <string.h>

#include "engine/store/store.h"

/* How many slots with rows the peer has not given back. They can outlast a store. */
static unsigned *slots_lent_to(struct gw_peer *peer)
{
    void **state = &peer->service_state[GW_SERVICE_STORES];
    if (!*state) {
        gw_count_allocation(&peer->lane->comm->allocations);
        *state = calloc(1, sizeof(unsigned));
    }
    return *state;
}

/* Serving here would hold back every answer until the driver's whole burst is done. */
bool gw_server_deliver(gw_store *store, struct gw_visitor *visitor, struct gw_peer *peer,
                       const struct gw_header *header, const struct gw_rx *frame)
{
    if (header->sequence != visitor->received ||
        visitor->received - visitor->served == GW_STORE_WINDOW)
        return gw_peer_reject(peer, "a request beyond its window");
    if (frame->bytes == 0)
        return gw_peer_reject(peer, "a request without rows");
    struct gw_errand errand = {*header, frame->payload, frame->bytes, frame->hold};
    if ((uintptr_t)frame->payload % sizeof(uint64_t) != 0)
        errand.hold = 0;
    void *block = NULL;
    if (!slots_lent_to(peer) ||
        (!errand.hold && !(block = gw_block_take(&store->lane->cache, frame->bytes)))) {
        gw_peer_out_of_memory(peer);
        return false;
    }
    if (block)
        errand.payload = memcpy(gw_block_payload(block), frame->payload, frame->bytes);
    visitor->peer = peer;
    visitor->errands[visitor->received++ % GW_STORE_WINDOW] = errand;
    if (gw_list_empty(&visitor->in_busy))
        gw_list_append(&store->busy, &visitor->in_busy);
    return errand.hold != 0;
}

static void drop_errand(struct gw_visitor *visitor)
{
    const struct gw_errand *errand = &visitor->errands[visitor->served++ % GW_STORE_WINDOW];
    struct gw_peer *peer = visitor->peer;
    if (!errand->hold)
        gw_block_give(&peer->lane->cache, (uint8_t *)errand->payload - GW_BLOCK_HEAD,
                      errand->bytes);
    else
        /* A client never again writes a slot that it has taken back, so the push was sound. */
        gw_peer_release(peer, errand->hold);
    if (visitor->served == visitor->received)
        gw_list_remove(&visitor->in_busy);
}

void gw_server_dismiss(struct gw_visitor *visitor)
{
    while (visitor->served != visitor->received)
        drop_errand(visitor);
}

/* ---- Checking ---- */

static const struct gw_table *table_with(gw_store *store, uint32_t number)
{
    GW_LIST_EACH (at, &store->tables_by_number) {
        const struct gw_table *table = GW_CONTAINER(at, struct gw_table, by_number);
        if (table->number == number)
            return table;
    }
    return NULL;
}

static bool allows_update(const struct gw_piece *piece, unsigned update)
{
    const struct gw_table *table = piece->table;
    if (piece->plane == GW_PLANE_SUMS)
        return update == GW_UPDATE_OVERWRITE;
    if (update == GW_UPDATE_CALLBACK && (!table->callback || piece->columns != table->width))
        return false;
    return !gw_table_refuses(table, update);
}

/* Clients check all of this first, so only a faulty one fails here. */
static bool read_piece(gw_store *store, const struct gw_errand *errand, struct gw_piece *piece)
{
    const struct gw_header *header = &errand->header;
    const struct gw_table *table = piece->table;
    if (header->type > (table->adagrad ? GW_PLANE_SUMS : GW_PLANE_VALUES))
        return false;
    *piece = (struct gw_piece){table,          header->type,   store->places,
                               header->credit, header->offset, header->flow};
    if (piece->count == 0 || piece->count > GW_PIECE_ROWS || piece->columns == 0 ||
        piece->column >= table->width || piece->columns > table->width - piece->column)
        return false;
    size_t bytes = piece->count * gw_piece_row_bytes(piece);
    size_t pushed = header->kind == GW_FRAME_PUSH ? bytes : 0;
    if (bytes > GW_PIECE_BYTES || errand->bytes != pushed + piece->count * sizeof(uint64_t) ||
        (pushed && !allows_update(piece, header->operation)))
        return false;
    /* A copy, since the payload may lie in the client's memory. */
    memcpy(store->places, errand->payload + pushed, piece->count * sizeof(uint64_t));
    bool inside = true;
    for (size_t i = 0; i < piece->count; i++)
        inside &= store->places[i] < table->map.own_rows;
    return inside;
}

/* ---- Serving ---- */

static void send_rows(gw_store *store, struct gw_peer *peer, const struct gw_header *answer,
                      const struct gw_piece *piece)
{
    size_t row_bytes = gw_piece_row_bytes(piece);
    struct gw_cargo cargo;
    if (!gw_cargo_begin(store, peer, piece->count * row_bytes, &cargo))
        return;
    if (cargo.slot)
        gw_slot_count(cargo.slot, slots_lent_to(peer));
    struct gw_grid rows = gw_piece_grid(piece, piece->plane);
    /*
     * On shm the client's cache still has the slot's lines, and plain stores would have to take
     * back each one. Between cores that share no cache, that takes longer than the gather.
     */
    if (cargo.slot && peer->port->id == GW_DRIVER_SHM)
        gw_grid_stream(cargo.data, &rows, piece->count, row_bytes);
    else
        gw_grid_copy(&(struct gw_grid){cargo.data, row_bytes, NULL}, &rows, piece->count,
                     row_bytes);
    gw_add(&store->lane->counters[GW_STAGED_BYTES], cargo.bytes);
    gw_cargo_send(peer, answer, &cargo);
}

static void apply(const struct gw_errand *errand, const struct gw_piece *piece,
                  struct gw_header *answer)
{
    double rate;
    memcpy(&rate, &errand->header.total, sizeof rate);
    struct gw_grid values = {(uint8_t *)errand->payload, gw_piece_row_bytes(piece), NULL};
    int error = gw_piece_update(piece, &values, errand->header.operation, rate);
    if (error) {
        answer->operation = GW_REFUSED_BY_CALLBACK;
        answer->argument = (uint32_t)-error;
    }
}

/* Returns the bytes of the piece's values. */
static size_t serve(gw_store *store, struct gw_peer *peer, const struct gw_errand *errand)
{
    struct gw_header answer = {.kind = GW_FRAME_ROWS,
                               .channel = errand->header.channel,
                               .sequence = errand->header.sequence};
    struct gw_piece piece = {.table = table_with(store, errand->header.argument)};
    if (!piece.table) {
        /* A death can make the creation of a table fail on some ranks only. */
        answer.operation = GW_REFUSED_TABLE;
        answer.argument = ENOENT;
        gw_peer_send(peer, &answer, NULL, 0, NULL);
        return 0;
    }
    if (!read_piece(store, errand, &piece)) {
        gw_peer_reject(peer, "a request that does not fit its table");
        return 0;
    }
    if (errand->header.kind == GW_FRAME_PULL) {
        send_rows(store, peer, &answer, &piece);
    } else {
        apply(errand, &piece, &answer);
        gw_peer_send(peer, &answer, NULL, 0, NULL);
    }
    gw_add(&store->served, 1);
    return piece.count * gw_piece_row_bytes(&piece);
}

/* A client that takes no answers holds up only itself, and bounded memory. */
static bool can_serve(const struct gw_visitor *visitor)
{
    struct gw_peer *peer = visitor->peer;
    return visitor->served != visitor->received && !peer->broken && gw_list_empty(&peer->posts) &&
           *slots_lent_to(peer) < GW_STORE_LARGE_WINDOW;
}

bool gw_server_advance(gw_store *store)
{
    size_t effort = 0;
    GW_LIST_EACH (at, &store->busy) {
        struct gw_visitor *visitor = GW_CONTAINER(at, struct gw_visitor, in_busy);
        while (effort < GW_PIECE_BYTES && can_serve(visitor)) {
            const struct gw_errand *errand = &visitor->errands[visitor->served % GW_STORE_WINDOW];
            effort += gw_max(serve(store, visitor->peer, errand), GW_FRAME_EFFORT);
            drop_errand(visitor);
        }
        if (effort < GW_PIECE_BYTES)
            continue;
        if (!gw_list_empty(at)) {
            gw_list_remove(at);
            gw_list_append(&store->busy, at);
        }
        break;
    }
    return effort > 0;
}
