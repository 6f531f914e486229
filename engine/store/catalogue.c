/* A store's tables: agreeing on a new one, and finding one by its name. */
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "engine/core/progress.h"
#include "engine/store/store.h"

struct ballot {
    uint64_t shape;    /* a hash of what all ranks must agree on */
    uint64_t contents; /* the same for servers */
    int32_t calls_back, error;
};

static const struct gw_table *table_named(gw_store *store, const char *name)
{
    const struct gw_table *found = NULL;
    pthread_mutex_lock(&store->lock);
    GW_LIST_EACH (at, &store->tables_by_name) {
        const struct gw_table *table = GW_CONTAINER(at, struct gw_table, by_name);
        if (strcmp(table->name, name) == 0) {
            found = table;
            break;
        }
    }
    pthread_mutex_unlock(&store->lock);
    return found;
}

int gw_store_find(gw_store *store, const char *name, const struct gw_table **table)
{
    if (!name)
        return gw_fail(-EINVAL, "the name of the table is NULL");
    *table = table_named(store, name);
    if (!*table)
        return gw_fail(-ENOENT, "the store has no table \"%.127s\"; make it with gw_store_create",
                       name);
    return 0;
}

/* ---- Creating ---- */

static uint64_t hash_on(uint64_t earlier, const void *data, size_t bytes)
{
    uint64_t key[crypto_shorthash_KEYBYTES / sizeof earlier] = {earlier}, hash;
    crypto_shorthash((uint8_t *)&hash, data, bytes, (const uint8_t *)key);
    return hash;
}

static struct ballot ballot_for(const struct gw_table *table, const gw_table_options *options)
{
    uint64_t shape[] = {options->rows, table->width, table->type, options->sharding,
                        table->adagrad};
    struct ballot ballot = {.calls_back = table->callback != NULL};
    ballot.shape = hash_on(hash_on(0, table->name, strlen(table->name)), shape, sizeof shape);
    if (options->book)
        ballot.shape = hash_on(ballot.shape, options->book, options->rows * sizeof *options->book);
    bool uniform = options->init == GW_INIT_UNIFORM;
    double contents[] = {options->init == GW_INIT_SHARD ? GW_INIT_VALUES : options->init,
                         uniform ? options->low : 0, uniform ? options->high : 0, table->epsilon,
                         ballot.calls_back};
    ballot.contents = hash_on(uniform ? options->seed : 0, contents, sizeof contents);
    return ballot;
}

static int check_options(const gw_table_options *options)
{
    if (!options || options->size < sizeof *options || options->size > 4096)
        return gw_fail(-EINVAL, "a table's options must start from GW_TABLE_OPTIONS");
    for (size_t at = sizeof *options; at < options->size; at++)
        if (((const uint8_t *)options)[at] != 0)
            return gw_fail(-EINVAL, "a table has an option that this release of gradwire does not "
                                    "know; use the library that goes with the header");
    return 0;
}

static int make_table(gw_store *store, const gw_table_options *options, struct gw_table **table)
{
    int error = check_options(options);
    if (error)
        return error;
    if (options->name && table_named(store, options->name))
        return gw_fail(-EEXIST, "the store has a table \"%s\" already; choose another name",
                       options->name);
    return gw_table_make(options, store->server_count, store->own_server, table);
}

static int count_ballots(const gw_store *store, const struct ballot *all, struct gw_table *table)
{
    const gw_comm *comm = store->comm;
    for (int rank = 0; rank < comm->size; rank++)
        if (all[rank].error)
            return gw_fail(-EPROTO,
                           "table \"%s\" could not be created on rank %d (%s); its own error has "
                           "the cause",
                           table->name, gw_world_rank(comm, rank),
                           strerror(abs(all[rank].error % (GW_ERRNO_MAX + 1))));
    int first = store->routes[0].rank;
    for (int rank = 0; rank < comm->size; rank++) {
        const char *what = NULL;
        if (all[rank].shape != all[first].shape)
            what = "name, rows, width, type, sharding, book and `adagrad` on all ranks";
        else if (store->route_to[rank] && all[rank].contents != all[first].contents)
            what = "init, bounds, seed and epsilon on all servers, and a callback on all or none";
        if (what)
            return gw_fail(-EPROTO, "rank %d and rank %d differ on table \"%s\"; pass the same %s",
                           gw_world_rank(comm, first), gw_world_rank(comm, rank), table->name,
                           what);
    }
    table->calls_back = all[first].calls_back;
    return 0;
}

struct entry {
    gw_store *store;
    struct gw_table *table;
};

static void enter_on_lane(struct gw_lane *lane, void *argument)
{
    (void)lane;
    struct entry *entry = argument;
    gw_list_append(&entry->store->tables_by_number, &entry->table->by_number);
}

static void remove_on_lane(struct gw_lane *lane, void *table)
{
    (void)lane;
    gw_list_remove(&((struct gw_table *)table)->by_number);
}

static int vote(gw_store *store, struct ballot ours, struct ballot *all)
{
    return gw_allgather(store->comm, &ours, all, sizeof ours / sizeof(int64_t), GW_I64);
}

/* The others must still hear of it, or they would wait. */
static int vote_against(gw_store *store, int error, struct ballot *all)
{
    char cause[GW_ERROR_TEXT_MAX];
    snprintf(cause, sizeof cause, "%s", gw_last_error());
    vote(store, (struct ballot){.error = error}, all);
    return gw_fail(error, "%s", cause);
}

/* The table is served first, because a quicker client may use it as soon as all have voted. */
static int agree_on(gw_store *store, struct gw_table *table, const gw_table_options *options,
                    struct ballot *all)
{
    gw_progress_call(store->lane, enter_on_lane, &(struct entry){store, table});
    int error = vote(store, ballot_for(table, options), all);
    if (error || (error = count_ballots(store, all, table))) {
        gw_progress_call(store->lane, remove_on_lane, table);
        gw_table_free(table);
        return error;
    }
    pthread_mutex_lock(&store->lock);
    gw_list_append(&store->tables_by_name, &table->by_name);
    pthread_mutex_unlock(&store->lock);
    return 0;
}

int gw_store_create(gw_store *store, const gw_table_options *options)
{
    int error = gw_store_check(store);
    if (error)
        return error;
    struct ballot *all = calloc((size_t)store->comm->size, sizeof *all);
    if (!all)
        return gw_fail_system(ENOMEM, "create a table");
    uint32_t number = store->creations++;
    struct gw_table *table = NULL;
    error = make_table(store, options, &table);
    if (table) {
        table->number = number;
        error = agree_on(store, table, options, all);
    } else {
        error = vote_against(store, error, all);
    }
    free(all);
    return error;
}

/* ---- Asking ---- */

int gw_store_describe(gw_store *store, const char *name, gw_table_info *info)
{
    const struct gw_table *table;
    int error = gw_store_check(store);
    if (error || (error = gw_store_find(store, name, &table)))
        return error;
    if (!info)
        return gw_fail(-EINVAL, "gw_store_describe needs a place for its answer, not NULL");
    *info = (gw_table_info){.rows = table->map.rows,
                            .width = table->width,
                            .type = table->type,
                            .adagrad = table->adagrad,
                            .local_rows = table->map.own_rows};
    return 0;
}

int gw_store_locate(gw_store *store, const char *name, int64_t id, int *rank)
{
    const struct gw_table *table;
    int error = gw_store_check(store);
    if (error || (error = gw_store_find(store, name, &table)))
        return error;
    if (!rank)
        return gw_fail(-EINVAL, "gw_store_locate needs a place for the rank, not NULL");
    uint64_t address;
    if (gw_map_translate(&table->map, &id, 1, &address) == 0)
        return gw_store_no_such_row(table, id);
    *rank = store->routes[gw_address_server(address)].rank;
    return 0;
}
