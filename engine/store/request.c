/* The public calls for requests: they check arguments, sort rows by server, and wait. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "engine/control/stuck.h"
#include "engine/core/progress.h"
#include "engine/store/store.h"

enum {
    SMALLEST_SCRATCH = 64
};

/* ---- Requests are kept for reuse, so after warm-up none is allocated ---- */

static struct gw_store_request *make_request(gw_store *store, unsigned scratch_class)
{
    gw_count_allocation(&store->comm->world->allocations);
    struct gw_store_request *request =
        calloc(1, sizeof *request + (size_t)store->server_count * sizeof(struct gw_leg));
    uint64_t *scratch = reallocarray(NULL, (size_t)1 << scratch_class, sizeof *scratch);
    if (!request || !scratch) {
        free(request);
        free(scratch);
        return NULL;
    }
    request->task.run = gw_client_start;
    request->store = store;
    request->scratch = scratch;
    request->scratch_class = scratch_class;
    request->next_made = store->made;
    return store->made = request;
}

/* By size, or each of many small requests would some time be grown for a large one. */
static struct gw_store_request *take_request(gw_store *store, size_t rows)
{
    size_t words = gw_max(store->server_count == 1 ? rows : 3 * rows, SMALLEST_SCRATCH);
    unsigned scratch_class = 64 - (unsigned)__builtin_clzll(words - 1);
    pthread_mutex_lock(&store->lock);
    struct gw_store_request *request = store->spare[scratch_class];
    if (request)
        store->spare[scratch_class] = request->next_spare;
    else
        request = make_request(store, scratch_class);
    pthread_mutex_unlock(&store->lock);
    return request;
}

static void give_request(struct gw_store_request *request)
{
    gw_store *store = request->store;
    request->error = 0;
    pthread_mutex_lock(&store->lock);
    request->next_spare = store->spare[request->scratch_class];
    store->spare[request->scratch_class] = request;
    pthread_mutex_unlock(&store->lock);
}

void gw_store_free_requests(gw_store *store)
{
    for (struct gw_store_request *request = store->made, *next; request; request = next) {
        next = request->next_made;
        free(request->scratch);
        free(request);
    }
}

/* ---- Preparing ---- */

int gw_store_no_such_row(const struct gw_table *table, int64_t id)
{
    return gw_fail(-ERANGE, "table \"%s\" has no row %" PRId64 "; its rows are 0 to %" PRIu64,
                   table->name, id, table->map.rows - 1);
}

/* Stable, so that duplicates are applied in the caller's order. */
static void sort_by_server(struct gw_store_request *request, const uint64_t *addresses,
                           size_t count)
{
    struct gw_leg *legs = request->legs;
    for (size_t i = 0; i < count; i++)
        legs[gw_address_server(addresses[i])].end++;
    size_t start = 0;
    for (int server = 0; server < request->store->server_count; server++) {
        size_t rows = legs[server].end;
        legs[server].next = legs[server].end = start;
        start += rows;
    }
    for (size_t i = 0; i < count; i++) {
        size_t at = legs[gw_address_server(addresses[i])].end++;
        request->places[at] = gw_address_place(addresses[i]);
        request->positions[at] = i;
    }
}

static int route_rows(struct gw_store_request *request, const int64_t *ids, size_t count)
{
    const struct gw_table *table = request->order.table;
    int servers = request->store->server_count;
    size_t valid = gw_map_translate(&table->map, ids, count, request->scratch);
    if (valid < count)
        return gw_store_no_such_row(table, ids[valid]);
    for (int server = 0; server < servers; server++) {
        request->legs[server] = (struct gw_leg){.request = request};
        gw_list_init(&request->legs[server].in_route);
    }
    if (servers == 1) {
        request->places = request->scratch;
        request->legs[0].end = count;
    } else {
        request->places = request->scratch + count;
        request->positions = request->places + count;
        sort_by_server(request, request->scratch, count);
    }
    return 0;
}

static int prepare(gw_store *store, const struct gw_store_order *order, const int64_t *ids,
                   size_t count, struct gw_store_request **prepared)
{
    struct gw_store_request *request = take_request(store, count);
    if (!request) {
        gw_fail_system(ENOMEM, "make a request");
        return -ENOMEM;
    }
    request->order = *order;
    request->row_count = count;
    atomic_store_explicit(&request->watched, false, memory_order_relaxed);
    request->refusal = GW_NOT_REFUSED;
    atomic_store_explicit(&request->done, false, memory_order_relaxed);
    int error = order->table ? route_rows(request, ids, count) : 0;
    if (error)
        give_request(request);
    else
        *prepared = request;
    return error;
}

int gw_store_check_client(const gw_store *store)
{
    int error = gw_store_check(store);
    if (error)
        return error;
    if (!store->clients)
        return gw_fail(-EINVAL, "this rank is only a server of the store; open it with "
                                "GW_STORE_SERVER | GW_STORE_CLIENT to make requests");
    if (store->has_said_done)
        return gw_fail(-EINVAL, "this rank has told the servers that it is done; make all "
                                "requests before gw_store_finish");
    return 0;
}

static int check_shape(const gw_rows *rows, const struct gw_table *table, const void *buffer)
{
    if (rows->width != table->width || rows->type != table->type)
        return gw_fail(-EINVAL, "a row of table \"%s\" is %zu x %s, but the request has %zu x %s",
                       table->name, table->width, gw_table_type_name(table->type), rows->width,
                       gw_dtype_size(rows->type) ? gw_table_type_name(rows->type)
                                                 : "an unknown type");
    size_t element = gw_dtype_size(table->type);
    if (rows->count > PTRDIFF_MAX / gw_max(table->width * element, 8 * sizeof(uint64_t)))
        return gw_fail(-EINVAL, "no buffer has %zu rows of table \"%s\"; is the count negative?",
                       rows->count, table->name);
    if (rows->count > 0 && (!rows->ids || !buffer))
        return gw_fail(-EINVAL, "the request for %zu rows of table \"%s\" has NULL for its %s",
                       rows->count, table->name, rows->ids ? "buffer" : "ids");
    if ((uintptr_t)buffer % element != 0)
        return gw_fail(-EINVAL, "the buffer for table \"%s\" must be aligned to %zu bytes",
                       table->name, element);
    return 0;
}

static int check_update(const struct gw_store_order *order)
{
    const char *refusal = gw_table_refuses(order->table, order->update);
    if (!refusal && order->update == GW_UPDATE_CALLBACK && !order->table->calls_back)
        refusal = "it has no callback; give it one on every server";
    if (!refusal && order->update >= GW_UPDATE_SGD && !isfinite(order->rate))
        refusal = "the rate must be a finite number";
    return refusal
               ? gw_fail(-EINVAL, "cannot push to table \"%s\": %s", order->table->name, refusal)
               : 0;
}

/* Fills in the order's table. */
static int check(gw_store *store, const gw_rows *rows, struct gw_store_order *order)
{
    int error = gw_store_check_client(store);
    if (error)
        return error;
    if (!rows)
        return gw_fail(-EINVAL, "a request needs a description of its rows, not NULL");
    if ((error = gw_store_find(store, rows->table, &order->table)) ||
        (error = check_shape(rows, order->table, order->buffer)))
        return error;
    return order->pushes ? check_update(order) : 0;
}

/* ---- Results ---- */

static const char *kind_of(const struct gw_store_request *request)
{
    return request->order.pushes ? "push to" : "pull from";
}

static int explain(const struct gw_store_request *request)
{
    const char *kind = kind_of(request), *name = request->order.table->name;
    int error = request->error, server = request->culprit;
    if (request->refusal == GW_REFUSED_BY_CALLBACK)
        return gw_fail(error,
                       "the push to table \"%s\" failed: its callback on rank %d returned %d", name,
                       server, error);
    if (request->refusal == GW_REFUSED_TABLE)
        return gw_fail(error, "the %s table \"%s\" failed: rank %d could not create the table",
                       kind, name, server);
    if (error == -ECONNRESET && request->fate)
        return gw_fail(error, "the %s table \"%s\" lost a server: %s", kind, name, request->fate);
    if (error == -ECONNRESET)
        return gw_fail(error, "the %s table \"%s\" lost a server: rank %d has closed the store",
                       kind, name, server);
    if (error == -ECANCELED)
        return gw_fail(error, "the %s table \"%s\" was cancelled", kind, name);
    return gw_fail(error, "the %s table \"%s\" ran out of memory; give this rank more", kind, name);
}

static int collect(gw_store_request **request)
{
    int error = (*request)->error ? explain(*request) : 0;
    give_request(*request);
    *request = NULL;
    return error;
}

/* ---- Waiting ---- */

static bool has_finished(const struct gw_store_request *request)
{
    return atomic_load_explicit(&request->done, memory_order_acquire);
}

int gw_store_unheard_failure(const gw_store *store)
{
    for (const struct gw_store_request *at = store->made; at; at = at->next_made)
        if (has_finished(at) && at->error && at->order.pushes)
            return explain(at);
    return 0;
}

/* For a request that has not finished when the lane comes to it. */
struct visit {
    struct gw_store_request *request;
    int error;
    bool was_unfinished;
    int awaited;
};

static void find_awaited_on_lane(struct gw_lane *lane, void *argument)
{
    (void)lane;
    struct visit *visit = argument;
    visit->was_unfinished = !has_finished(visit->request);
    if (visit->was_unfinished)
        visit->awaited = gw_client_awaited(visit->request);
}

/* 0, -EINTR, or -ETIMEDOUT with a chain. */
static int wait_for(struct gw_store_request *request, struct gw_task *task, uint64_t span,
                    struct gw_chain *chain)
{
    gw_store *store = request->store;
    struct gw_timeout limit = {.span = span, .interruptible = span > 0};
    atomic_store_explicit(&request->watched, true, memory_order_relaxed);
    if (gw_progress_wait(store->lane, task, &request->done, &limit))
        return 0;
    if (limit.interrupted)
        return -EINTR;
    struct visit visit = {.request = request};
    gw_progress_call(store->lane, find_awaited_on_lane, &visit);
    if (!visit.was_unfinished)
        return 0;
    gw_stuck_trace_after(store->comm, visit.awaited, span, chain);
    return -ETIMEDOUT;
}

static void abandon_on_lane(struct gw_lane *lane, void *argument)
{
    (void)lane;
    struct visit *visit = argument;
    visit->was_unfinished = !has_finished(visit->request);
    if (visit->was_unfinished)
        gw_client_abandon(visit->request, visit->error);
}

/* False if it had finished. The buffer is never lent, so this needs no word from a server. */
static bool abandon(struct gw_store_request *request, int error)
{
    struct visit visit = {.request = request, .error = error};
    gw_progress_call(request->store->lane, abandon_on_lane, &visit);
    return visit.was_unfinished;
}

static int interrupted(const struct gw_store_order *order)
{
    return gw_fail(-EINTR, "%s was interrupted", order->call);
}

static int gave_up(const struct gw_store_request *request, int error, uint64_t span,
                   const struct gw_chain *chain)
{
    if (error == -EINTR)
        return interrupted(&request->order);
    const gw_comm *comm = request->store->comm;
    const char *hint = span == comm->op_timeout ? gw_timeout_hint(comm) : "";
    if (!request->order.table)
        return gw_fail(error,
                       "in %s, this rank's earlier requests had no answer within %g s from %s; "
                       "check that server and its callbacks%s",
                       request->order.call, gw_seconds(span), chain->text, hint);
    return gw_fail(error,
                   "the %s table \"%s\" had no answer within %g s from %s; check that server and "
                   "its callbacks%s",
                   kind_of(request), request->order.table->name, gw_seconds(span), chain->text,
                   hint);
}

static int complete_within(struct gw_store_request *request, uint64_t span)
{
    struct gw_chain chain;
    int error = wait_for(request, &request->task, span, &chain);
    if (!error || !abandon(request, error))
        return collect(&request);
    error = gave_up(request, error, span, &chain);
    give_request(request);
    return error;
}

int gw_store_perform(gw_store *store, const struct gw_store_order *order, const int64_t *ids,
                     size_t count)
{
    /* Or else a loop whose answers always come at once would never notice. */
    if (gw_is_interrupted())
        return interrupted(order);
    struct gw_store_request *request = NULL;
    int error = prepare(store, order, ids, count, &request);
    return error ? error : complete_within(request, store->comm->op_timeout);
}

int gw_store_flush(gw_store *store, const char *call, uint64_t span)
{
    struct gw_store_request *request = NULL;
    int error = prepare(store, &(struct gw_store_order){.call = call}, NULL, 0, &request);
    return error ? error : complete_within(request, span);
}

int gw_store_span(const gw_store *store, double timeout, uint64_t *span)
{
    if (isnan(timeout))
        return gw_fail(-EINVAL, "the timeout is not a number; pass seconds, or GW_DEFAULT_TIMEOUT");
    *span = timeout < 0 ? store->comm->op_timeout : gw_nanoseconds(timeout);
    return 0;
}

/* ---- The public calls ---- */

static struct gw_store_order push_of(const char *call, const void *values, gw_update update,
                                     double rate)
{
    return (struct gw_store_order){
        .call = call, .pushes = true, .update = update, .rate = rate, .buffer = (uint8_t *)values};
}

static int check_and_perform(gw_store *store, const gw_rows *rows, struct gw_store_order order)
{
    int error = check(store, rows, &order);
    return error ? error : gw_store_perform(store, &order, rows->ids, rows->count);
}

static int start(gw_store *store, const gw_rows *rows, struct gw_store_order order,
                 gw_store_request **request)
{
    if (!request)
        return gw_fail(-EINVAL, "a non-blocking call needs a place for its request, not NULL");
    *request = NULL;
    int error = check(store, rows, &order);
    if (error || (error = prepare(store, &order, rows->ids, rows->count, request)))
        return error;
    gw_progress_submit(store->lane, &(*request)->task);
    return 0;
}

int gw_store_pull(gw_store *store, const gw_rows *rows, void *out)
{
    return check_and_perform(store, rows, (struct gw_store_order){.call = __func__, .buffer = out});
}

int gw_store_push(gw_store *store, const gw_rows *rows, const void *values, gw_update update,
                  double rate)
{
    return check_and_perform(store, rows, push_of(__func__, values, update, rate));
}

int gw_store_ipull(gw_store *store, const gw_rows *rows, void *out, gw_store_request **request)
{
    return start(store, rows, (struct gw_store_order){.call = __func__, .buffer = out}, request);
}

int gw_store_ipush(gw_store *store, const gw_rows *rows, const void *values, gw_update update,
                   double rate, gw_store_request **request)
{
    return start(store, rows, push_of(__func__, values, update, rate), request);
}

static int check_request(gw_store_request *const *request)
{
    if (!request || !*request)
        return gw_fail(-EINVAL, "the request is NULL: it has finished, or was never started");
    return gw_store_check((*request)->store);
}

int gw_store_test(gw_store_request **request)
{
    int error = check_request(request);
    if (error)
        return error;
    if (!has_finished(*request))
        gw_progress_nudge((*request)->store->lane);
    if (!has_finished(*request))
        return gw_fail(-EINPROGRESS, "the request has not finished");
    return collect(request);
}

/* The request goes on, so reports would not show that a wait for it has timed out. */
static void record_timeout_on_lane(struct gw_lane *lane, void *request)
{
    (void)lane;
    if (!has_finished(request))
        gw_client_record(request, -ETIMEDOUT, gw_client_awaited(request));
}

int gw_store_wait(gw_store_request **request, double timeout)
{
    uint64_t span = 0;
    int error = check_request(request);
    if (error || (error = gw_store_span((*request)->store, timeout, &span)))
        return error;
    struct gw_chain chain;
    error = wait_for(*request, NULL, span, &chain);
    if (error == -ETIMEDOUT && span == (*request)->store->comm->op_timeout)
        gw_progress_call((*request)->store->lane, record_timeout_on_lane, *request);
    atomic_store_explicit(&(*request)->watched, false, memory_order_relaxed);
    return error ? gave_up(*request, error, span, &chain) : collect(request);
}

int gw_store_cancel(gw_store_request **request)
{
    int error = check_request(request);
    if (error)
        return error;
    if (!has_finished(*request))
        abandon(*request, -ECANCELED);
    return collect(request);
}

int gw_store_barrier(gw_store *store)
{
    int error = gw_store_check_client(store);
    if (error || (error = gw_store_flush(store, __func__, store->comm->op_timeout)))
        return error;
    return gw_barrier(store->clients);
}
