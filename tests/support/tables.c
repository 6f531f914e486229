#include "tests/support/tables.h"

#include <stdlib.h>
#include <string.h>

gw_store *store_of(struct rank *r, const char *roles)
{
    EQUAL(strlen(roles), r->size);
    char role = roles[r->id];
    gw_store *store;
    OK(gw_store_open(r->comm,
                     (role != 'c' ? GW_STORE_SERVER : 0) | (role != 's' ? GW_STORE_CLIENT : 0),
                     &store));
    return store;
}

gw_table_options table_of(const char *name, uint64_t rows, size_t width, gw_dtype type)
{
    gw_table_options options = GW_TABLE_OPTIONS;
    options.name = name;
    options.rows = rows;
    options.width = width;
    options.type = type;
    return options;
}

size_t row_bytes_of(const gw_table_options *table)
{
    return table->width * gw_dtype_size(table->type);
}

void create_patterned(gw_store *store, gw_table_options options)
{
    size_t bytes = row_bytes_of(&options);
    uint8_t *values = malloc(options.rows * bytes);
    CHECK(values);
    for (uint64_t id = 0; id < options.rows; id++)
        fill(values + id * bytes, bytes, id);
    options.init = GW_INIT_VALUES;
    options.values = values;
    OK(gw_store_create(store, &options));
    free(values);
}

gw_rows rows_of(const gw_table_options *table, const int64_t *ids, size_t count)
{
    return (gw_rows){table->name, ids, count, table->width, table->type};
}

int64_t *random_ids(size_t count, uint64_t rows, uint64_t seed)
{
    int64_t *ids = calloc(count + 1, sizeof *ids);
    CHECK(ids);
    for (size_t i = 0; i < count; i++)
        ids[i] = (int64_t)(scramble(scramble(seed) + i) % rows);
    return ids;
}

int64_t *all_ids(uint64_t rows)
{
    int64_t *ids = calloc(rows, sizeof *ids);
    CHECK(ids);
    for (uint64_t id = 0; id < rows; id++)
        ids[id] = (int64_t)id;
    return ids;
}

void *pull_all(gw_store *store, const gw_table_options *table)
{
    int64_t *ids = all_ids(table->rows);
    void *values = malloc(table->rows * row_bytes_of(table));
    CHECK(values);
    gw_rows rows = rows_of(table, ids, table->rows);
    OK(gw_store_pull(store, &rows, values));
    free(ids);
    return values;
}

void pull_patterns(struct rank *r, gw_store *store, const gw_table_options *table, size_t count,
                   uint64_t seed)
{
    size_t bytes = row_bytes_of(table);
    int64_t *ids = random_ids(count, table->rows, seed);
    struct buffer out = buffer_new(r, HEAP, count * bytes, gw_dtype_size(table->type));
    gw_rows rows = rows_of(table, ids, count);
    OK(gw_store_pull(store, &rows, out.data));
    for (size_t i = 0; i < count; i++)
        HOLDS(out.data + i * bytes, bytes, (uint64_t)ids[i]);
    buffer_free(&out);
    free(ids);
}

/* Above the counters of any case. */
enum {
    STALLED = BOARD_COUNTERS - 3,
    RELEASED,
};

static int stall(void *context, int64_t id, void *row, const void *values, size_t width,
                 double rate)
{
    (void)id, (void)row, (void)values, (void)width, (void)rate;
    post(context, STALLED);
    rank_await(context, RELEASED, 1);
    return 0;
}

void reach_stalemate(struct rank *r, const char *roles, struct stalemate *it)
{
    static const float values[STALEMATE_WIDTH];
    *it = (struct stalemate){.store = store_of(r, roles),
                             .table = table_of("weights", 1200, STALEMATE_WIDTH, GW_F32)};
    it->table.callback = stall;
    it->table.context = r;
    create_patterned(it->store, it->table);
    MEET(r);
    if (r->id != 0)
        return;
    it->ids = all_ids(it->table.rows);
    it->out = buffer_new(r, HEAP, it->table.rows * sizeof values, 0);
    gw_rows last = rows_of(&it->table, it->ids + it->table.rows - 1, 1);
    gw_rows all = rows_of(&it->table, it->ids, it->table.rows);
    OK(gw_store_ipush(it->store, &last, values, GW_UPDATE_CALLBACK, 0, &it->push));
    AWAIT(r, STALLED, 1);
    OK(gw_store_ipull(it->store, &all, it->out.data, &it->pull));
}

void end_stalemate(struct rank *r)
{
    post(r, RELEASED);
}

void leave_stalemate(struct rank *r, struct stalemate *it)
{
    OK(gw_store_close(it->store));
    if (r->id == 0)
        buffer_free(&it->out);
    free(it->ids);
}
