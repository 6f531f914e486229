/* A client's requests in the lane's journal. */
#include "engine/store/store.h"

int gw_client_awaited(const struct gw_store_request *request)
{
    const gw_store *store = request->store;
    /* One without a table waits for the oldest, which has one. */
    if (!request->order.table)
        request = GW_CONTAINER(store->active.next, struct gw_store_request, in_active);
    int awaited = GW_NOBODY;
    for (int server = 0; request->order.table && server < store->server_count; server++) {
        const struct gw_leg *leg = &request->legs[server];
        if (leg->flights > 0 || (awaited == GW_NOBODY && !gw_list_empty(&leg->in_route)))
            awaited = gw_world_rank(store->comm, store->routes[server].rank);
        if (leg->flights > 0)
            break;
    }
    return awaited;
}

static void describe(const struct gw_store_request *request, struct gw_deed *deed)
{
    const struct gw_table *table = request->order.table;
    deed->name = request->order.call;
    deed->began = request->began;
    deed->number = table ? table->number : 0;
    deed->amount = table ? request->row_count : 0;
    deed->context = deed->channel = request->store->comm->context;
    deed->kind = GW_DEED_ROWS;
}

void gw_client_record(const struct gw_store_request *request, int error, int peer)
{
    struct gw_deed *deed = gw_journal_add(&request->store->lane->journal);
    describe(request, deed);
    deed->error = (int16_t)error;
    deed->peer = peer;
}

void gw_client_testify(gw_store *store, struct gw_witness *witness)
{
    GW_LIST_EACH (at, &store->active) {
        const struct gw_store_request *request =
            GW_CONTAINER(at, struct gw_store_request, in_active);
        struct gw_deed deed = {.peer = gw_client_awaited(request)};
        describe(request, &deed);
        witness->see(witness, &deed, request->watched ? GW_DEED_BLOCKS : GW_DEED_OPEN);
    }
}
