/* Opening a store, and shutting it down once every client is done. */
#include <stdio.h>
#include <stdlib.h>

#include "engine/message/mailbox.h"
#include "engine/message/vigil.h"
#include "engine/store/store.h"

#define BOTH_ROLES (GW_STORE_SERVER | GW_STORE_CLIENT)

#define INTERRUPTED_CLOSE (250 * GW_MILLISECOND)

enum {
    DONE_TAG = 1
};

int gw_store_check(const gw_store *store)
{
    if (!store)
        return gw_fail(-EINVAL, "the store is NULL; open one with gw_store_open");
    if (gw_in_update_callback())
        return gw_fail(-EDEADLK, "a table's callback must not call gradwire");
    return gw_comm_check(store->comm);
}

/* Takes a store at any stage of opening. Returns `error` with its text, or else its own. */
static int destroy(gw_store *store, int error)
{
    char cause[GW_ERROR_TEXT_MAX];
    snprintf(cause, sizeof cause, "%s", gw_last_error());
    if (store->lane)
        gw_progress_call(store->lane, gw_store_detach, store);
    gw_close(store->clients);
    int undelivered = gw_close(store->comm);
    gw_store_free_requests(store);
    GW_LIST_EACH (at, &store->tables_by_name)
        gw_table_free(GW_CONTAINER(at, struct gw_table, by_name));
    pthread_mutex_destroy(&store->lock);
    free(store->roles);
    free(store->routes);
    free(store->goodbyes);
    free(store->route_to);
    free(store->visitors);
    free(store);
    return error ? gw_fail(error, "%s", cause) : undelivered;
}

/* ---- Opening ---- */

static gw_store *make_store(int ranks)
{
    gw_store *store = calloc(1, sizeof *store);
    if (store)
        store->roles = calloc((size_t)ranks, sizeof *store->roles);
    if (!store || !store->roles) {
        free(store);
        return NULL;
    }
    struct gw_list *lists[] = {&store->tables_by_name, &store->tables_by_number, &store->in_lane,
                               &store->ready,          &store->active,           &store->busy};
    for (size_t i = 0; i < sizeof lists / sizeof lists[0]; i++)
        gw_list_init(lists[i]);
    pthread_mutex_init(&store->lock, NULL);
    store->own_server = -1;
    return store;
}

static bool are_roles(int32_t roles)
{
    return roles > 0 && (unsigned)roles <= BOTH_ROLES;
}

static int learn_roles(gw_store *store, int32_t ours)
{
    gw_comm *comm = store->comm;
    int error = gw_allgather(comm, &ours, store->roles, 1, GW_I32);
    if (error)
        return error;
    if (!are_roles(ours))
        return gw_fail(-EINVAL,
                       "the roles are %d; pass GW_STORE_SERVER, GW_STORE_CLIENT or both together",
                       ours);
    unsigned filled = 0;
    for (int rank = 0; rank < comm->size; rank++) {
        if (!are_roles(store->roles[rank]))
            return gw_fail(-EPROTO, "gw_store_open failed on rank %d, whose roles are unknown",
                           gw_world_rank(comm, rank));
        filled |= (unsigned)store->roles[rank];
        store->server_count += (store->roles[rank] & GW_STORE_SERVER) != 0;
    }
    if (filled != BOTH_ROLES)
        return gw_fail(-EINVAL, "the store has no %s; give at least one rank that role",
                       filled & GW_STORE_SERVER ? "GW_STORE_CLIENT" : "GW_STORE_SERVER");
    return 0;
}

static int lay_routes(gw_store *store)
{
    const gw_comm *comm = store->comm;
    bool serves = store->roles[comm->rank] & GW_STORE_SERVER;
    store->routes = calloc(gw_max((size_t)store->server_count, 1), sizeof *store->routes);
    store->goodbyes = calloc(gw_max((size_t)store->server_count, 1), sizeof *store->goodbyes);
    store->route_to = calloc((size_t)comm->size, sizeof *store->route_to);
    store->visitors = serves ? calloc((size_t)comm->size, sizeof *store->visitors) : NULL;
    if (!store->routes || !store->goodbyes || !store->route_to || (serves && !store->visitors))
        return gw_fail_system(ENOMEM, "open a store");
    for (int rank = 0, server = 0; rank < comm->size; rank++) {
        if (serves)
            gw_list_init(&store->visitors[rank].in_busy);
        if (!(store->roles[rank] & GW_STORE_SERVER))
            continue;
        if (rank == comm->rank)
            store->own_server = server;
        struct gw_route *route = store->route_to[rank] = &store->routes[server++];
        route->rank = rank;
        gw_list_init(&route->legs);
        gw_list_init(&route->in_ready);
    }
    return 0;
}

int gw_store_open(gw_comm *comm, unsigned roles, gw_store **opened)
{
    if (!opened)
        return gw_fail(-EINVAL, "gw_store_open needs a place for the store, not NULL");
    *opened = NULL;
    int error = gw_comm_check(comm);
    if (error)
        return error;
    gw_store *store = make_store(comm->size);
    if (!store)
        return gw_fail_system(ENOMEM, "open a store");
    int colour = roles & GW_STORE_CLIENT ? 0 : GW_NO_GROUP;
    if ((error = gw_split(comm, 0, 0, &store->comm)) ||
        (error = learn_roles(store, (int32_t)roles)) || (error = lay_routes(store)) ||
        (error = gw_split(store->comm, colour, 0, &store->clients)))
        return destroy(store, error);
    store->lane = comm->lanes[0];
    gw_progress_call(store->lane, gw_store_attach, store);
    *opened = store;
    return 0;
}

/* ---- Shutting down ---- */

static int say_done(gw_store *store, const char *call, uint64_t span)
{
    int error = store->has_said_done ? 0 : gw_store_flush(store, call, span);
    if (error)
        return error;
    store->has_said_done = true;
    for (; store->servers_told < store->server_count; store->servers_told++) {
        int rank = store->routes[store->servers_told].rank;
        gw_request **send = &store->goodbyes[store->servers_told];
        if (rank != store->comm->rank &&
            (error = gw_isend(store->comm, rank, DONE_TAG, NULL, 0, send)))
            return error;
    }
    return 0;
}

/* One waits for its receive if unread messages have spent the budget, and closing would drop it. */
static int await_goodbyes(gw_store *store, const char *call, uint64_t span)
{
    for (int server = 0; server < store->server_count; server++) {
        gw_request **send = &store->goodbyes[server];
        int error = *send ? gw_wait(send, gw_seconds(span), NULL) : 0;
        if (error == -ETIMEDOUT)
            return gw_fail(error,
                           "%s could not tell rank %d within %g s that this client is done; check "
                           "that it receives this rank's other messages",
                           call, gw_world_rank(store->comm, store->routes[server].rank),
                           gw_seconds(span));
        if (error && error != -ECONNRESET)
            return error == -EINTR ? gw_fail(error, "%s was interrupted", call) : error;
    }
    return 0;
}

/* A job may run for days, so only time without any request counts. */
static bool await_while_serving(gw_store *store, atomic_bool *done, struct gw_timeout *limit)
{
    for (const struct gw_timeout fresh = *limit;; *limit = fresh) {
        uint64_t served = atomic_load_explicit(&store->served, memory_order_relaxed);
        if (gw_progress_wait(store->lane, NULL, done, limit))
            return true;
        if (limit->interrupted || limit->span == 0 ||
            served == atomic_load_explicit(&store->served, memory_order_relaxed))
            return false;
    }
}

static int await_client(gw_store *store, int rank, const char *call, uint64_t span)
{
    int error =
        store->farewell ? 0 : gw_irecv(store->comm, rank, DONE_TAG, NULL, 0, &store->farewell);
    if (error)
        return error;
    struct gw_timeout limit = {.span = span, .interruptible = span > 0};
    struct gw_vigil vigil = {
        .comm = store->comm,
        .deed = {.name = call, .peer = gw_world_rank(store->comm, rank), .kind = GW_DEED_ROWS}};
    gw_vigil_begin(&vigil);
    error =
        gw_vigil_end(&vigil, &limit, await_while_serving(store, &store->farewell->done, &limit));
    if (error == -EINTR)
        return gw_fail(error, "%s was interrupted, and rank %d has not finished with the store",
                       call, vigil.deed.peer);
    if (error)
        return gw_fail(error,
                       "the store has had no request for %g s, and has not finished as it waits "
                       "for %s; have every client call gw_store_close, or wait longer with "
                       "gw_store_finish",
                       gw_seconds(span), vigil.chain.text);
    return gw_test(&store->farewell, NULL);
}

static void note_death(gw_store *store, int rank)
{
    gw_member_status member;
    if (store->first_death[0])
        return;
    bool known = gw_member(store->comm, rank, &member) == 0 && member.reason[0];
    snprintf(store->first_death, sizeof store->first_death,
             "a client did not finish with the store: rank %d %s", gw_world_rank(store->comm, rank),
             known ? member.reason : "is gone");
}

static int await_clients(gw_store *store, const char *call, uint64_t span)
{
    for (; store->clients_seen_off < store->comm->size; store->clients_seen_off++) {
        int rank = store->clients_seen_off;
        if (rank == store->comm->rank || !(store->roles[rank] & GW_STORE_CLIENT))
            continue;
        int error = await_client(store, rank, call, span);
        if (error == -ECONNRESET)
            note_death(store, rank);
        else if (error)
            return error;
    }
    return 0;
}

static int finish(gw_store *store, const char *call, uint64_t span)
{
    int error = store->clients ? say_done(store, call, span) : 0;
    if (error || (store->visitors && (error = await_clients(store, call, span))) ||
        (error = await_goodbyes(store, call, span)))
        return error;
    store->has_finished = true;
    return store->first_death[0] ? gw_fail(-ECONNRESET, "%s", store->first_death) : 0;
}

int gw_store_finish(gw_store *store, double timeout)
{
    uint64_t span = 0;
    int error = gw_store_check(store);
    if (error || (error = gw_store_span(store, timeout, &span)))
        return error;
    return finish(store, __func__, span);
}

/* A client that closes because of an interrupt should not lose what healthy servers would take. */
static int finish_at_last(gw_store *store, const char *call)
{
    int error = finish(store, call, store->comm->op_timeout);
    if (error != -EINTR || !store->clients)
        return error;
    gw_interrupt *interrupt = gw_interrupt_watch(NULL);
    if (!(error = say_done(store, call, INTERRUPTED_CLOSE)))
        error = await_goodbyes(store, call, INTERRUPTED_CLOSE);
    gw_interrupt_watch(interrupt);
    return error || store->visitors ? gw_fail(-EINTR, "%s was interrupted", call) : 0;
}

int gw_store_close(gw_store *store)
{
    if (!store)
        return 0;
    int error = gw_store_check(store);
    if (error)
        return error;
    error = store->has_finished ? 0 : finish_at_last(store, __func__);
    return destroy(store, error ? error : gw_store_unheard_failure(store));
}
