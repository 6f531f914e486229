/* The key-value store: sharding, first values, updates, order and files. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "tests/conformance/cases.h"
#include "tests/support/numbers.h"
#include "tests/support/tables.h"

/* Elements of f32 in a row that travels in three parts. */
#define WIDE (2 * GW_STORE_WHOLE_ROW_BYTES / 4 + 5)

static const gw_sharding shardings[] = {GW_SHARD_RANGE, GW_SHARD_HASH, GW_SHARD_BOOK};

/* ---- Sharding and first values ---- */

/* The example of DGL's store. */
static void store_follows_a_partition_book(struct rank *r)
{
    static const int64_t book[] = {0, 0, 1, 1, 2, 2, 3, 3};
    gw_store *store = store_of(r, "bbbb");
    gw_table_options table = table_of("entity_embed", 8, 3, GW_F32);
    table.sharding = GW_SHARD_BOOK;
    table.book = book;
    OK(gw_store_create(store, &table));
    float v = (float)r->id + 1;
    gw_rows own = rows_of(&table, (int64_t[]){2L * r->id, 2L * r->id + 1}, 2);
    OK(gw_store_push(store, &own, (float[]){v, v, v, v, v, v}, GW_UPDATE_OVERWRITE, 0));
    OK(gw_store_barrier(store));
    float *pulled = pull_all(store, &table);
    for (size_t id = 0; id < 8; id++)
        for (size_t column = 0; column < 3; column++)
            CHECK(pulled[3 * id + column] == (float)book[id] + 1);
    free(pulled);
    OK(gw_store_close(store));
}

static const int servers_of_mixed[] = {0, 2, 3}; /* in "scbs" */

/* Also makes the table again from each server's own rows. */
static void check_shards(struct rank *r, gw_store *store, gw_table_options table)
{
    size_t bytes = row_bytes_of(&table), own = 0, on_stride = 0;
    uint8_t *shard = malloc(table.rows * bytes);
    CHECK(shard);
    for (uint64_t id = 0; id < table.rows; id++) {
        int rank;
        OK(gw_store_locate(store, table.name, (int64_t)id, &rank));
        if (table.sharding == GW_SHARD_RANGE)
            EQUAL(rank, servers_of_mixed[id / ((table.rows + 2) / 3)]);
        if (table.sharding == GW_SHARD_BOOK)
            EQUAL(rank, servers_of_mixed[table.book[id]]);
        if (rank == r->id)
            fill(shard + own++ * bytes, bytes, id);
        on_stride += rank == r->id && id % 3 == 0;
    }
    gw_table_info info;
    OK(gw_store_describe(store, table.name, &info));
    EQUAL(info.local_rows, own);
    CHECK(info.rows == table.rows && info.width == table.width && info.type == table.type);
    if (table.sharding == GW_SHARD_HASH && r->id != 1) {
        CHECK(own == table.rows / 3 || own == table.rows / 3 + 1);
        CHECK(table.rows < 900 || (on_stride > own / 4 && on_stride < own / 2));
    }

    char name[40];
    snprintf(name, sizeof name, "%s again", table.name);
    table.name = name;
    table.init = GW_INIT_SHARD;
    table.values = own ? shard : NULL;
    OK(gw_store_create(store, &table));
    free(shard);
    if (r->id == 1)
        pull_patterns(r, store, &table, 7, 1);
}

static void store_pulls_in_the_order_asked(struct rank *r)
{
    static const struct {
        uint64_t rows;
        size_t width;
        gw_dtype type;
        size_t count;
    } shapes[] = {{1, 1, GW_F32, 3},     {2, 3, GW_BF16, 30000}, {1000, 128, GW_F32, 1024},
                  {101, 5, GW_I64, 700}, {7, WIDE, GW_F32, 9},   {4, WIDE / 2 - 2, GW_F32, 5}};
    gw_store *store = store_of(r, "scbs");
    for (size_t i = 0; i < COUNT_OF(shapes) * COUNT_OF(shardings); i++) {
        char name[24];
        snprintf(name, sizeof name, "table %zu", i);
        check_context("%s", name);
        gw_table_options table =
            table_of(name, shapes[i / 3].rows, shapes[i / 3].width, shapes[i / 3].type);
        int64_t *book = random_ids(table.rows, 3, i);
        table.sharding = shardings[i % 3];
        table.book = table.sharding == GW_SHARD_BOOK ? book : NULL;
        create_patterned(store, table);
        if (r->id == 1 || r->id == 2) {
            pull_patterns(r, store, &table, shapes[i / 3].count, (uint64_t)r->id);
            pull_patterns(r, store, &table, 0, 0);
        }
        check_shards(r, store, table);
        free(book);
    }
    OK(gw_store_close(store));
}

static float *uniform_values(struct rank *r, const char *roles, gw_sharding sharding, uint64_t seed)
{
    gw_store *store = store_of(r, roles);
    gw_table_options table = table_of("uniform", 50, 300, GW_F32);
    table.sharding = sharding;
    table.init = GW_INIT_UNIFORM;
    table.low = -1;
    table.high = 3;
    table.seed = seed;
    OK(gw_store_create(store, &table));
    float *values = pull_all(store, &table);
    OK(gw_store_close(store));
    return values;
}

static void store_draws_the_same_values_on_any_servers(struct rank *r)
{
    enum {
        COUNT = 50 * 300
    };
    float *one = uniform_values(r, "cb", GW_SHARD_RANGE, 7);
    float *two = uniform_values(r, "bb", GW_SHARD_HASH, 7);
    float *other = uniform_values(r, "bc", GW_SHARD_RANGE, 8);
    size_t quarters[4] = {0}, repeats = 0;
    for (size_t i = 0; i < COUNT; i++) {
        CHECK(one[i] == two[i] && one[i] >= -1 && one[i] < 3);
        quarters[(int)(one[i] + 1.0)]++;
        repeats += one[i] == other[i] || one[i] == one[(i + 300) % COUNT] ||
                   one[i] == one[(i + 256) % COUNT];
    }
    for (size_t i = 0; i < 4; i++)
        CHECK(quarters[i] > COUNT / 4 - 300 && quarters[i] < COUNT / 4 + 300);
    CHECK(repeats < 3);
    free(one);
    free(two);
    free(other);
}

/* ---- Updates ---- */

/* docs/protocol.md's steps, in double and rounded after each. */
static void model_update(gw_dtype type, gw_update update, double *x, double *sum, double v)
{
    gw_dtype wide = type == GW_F64 ? GW_F64 : GW_F32;
    double step = round_to(wide, round_to(wide, 0.3) * v);
    if (update == GW_UPDATE_ADAGRAD) {
        *sum = round_to(wide, *sum + round_to(wide, v * v));
        double root = round_to(wide, sqrt(*sum));
        step = round_to(wide, step / round_to(wide, root + round_to(wide, 0.01)));
    }
    double next = update == GW_UPDATE_OVERWRITE ? v : update == GW_UPDATE_ADD ? *x + v : *x - step;
    *x = round_to(type, round_to(wide, next));
}

static void check_updates(gw_store *store, const gw_table_options *table, size_t count)
{
    static const gw_update updates[] = {GW_UPDATE_ADD, GW_UPDATE_OVERWRITE, GW_UPDATE_ADAGRAD,
                                        GW_UPDATE_SGD, GW_UPDATE_ADAGRAD,   GW_UPDATE_ADD};
    size_t width = table->width, elements = table->rows * width;
    double *x = calloc(2 * elements, sizeof *x);
    void *values = malloc(count * row_bytes_of(table));
    CHECK(x && values);
    for (size_t u = 0; u < COUNT_OF(updates); u++) {
        check_context("push %zu to %s", u, table->name);
        int64_t *ids = random_ids(count, table->rows, u);
        for (size_t i = 0; i < count * width; i++) {
            size_t at = (size_t)ids[i / width] * width + i % width;
            store_float(table->type, values, i, noise(u, 0, i));
            model_update(table->type, updates[u], &x[at], &x[elements + at],
                         load_float(table->type, values, i));
        }
        gw_rows rows = rows_of(table, ids, count);
        OK(gw_store_push(store, &rows, values, updates[u], 0.3));
        void *pulled = pull_all(store, table);
        for (size_t i = 0; i < elements; i++)
            CHECK_THAT(load_float(table->type, pulled, i) == x[i], "element %zu is %a, not %a", i,
                       load_float(table->type, pulled, i), x[i]);
        free(pulled);
        free(ids);
    }
    free(values);
    free(x);
}

static void check_wrapping(struct rank *r, gw_store *store)
{
    gw_table_options narrow = table_of("i32", 2, 1, GW_I32), wide = table_of("i64", 2, 1, GW_I64);
    OK(gw_store_create(store, &narrow));
    OK(gw_store_create(store, &wide));
    if (r->id != 0)
        return;
    gw_rows rows = rows_of(&narrow, (int64_t[]){1, 0, 1, 0}, 4);
    OK(gw_store_push(store, &rows, (int32_t[]){INT32_MAX, -5, 1, 2}, GW_UPDATE_ADD, 0));
    rows = rows_of(&wide, rows.ids, 4);
    OK(gw_store_push(store, &rows, (int64_t[]){INT64_MAX, 1L << 60, 1, 1}, GW_UPDATE_ADD, 0));
    int32_t *small = pull_all(store, &narrow);
    int64_t *large = pull_all(store, &wide);
    CHECK(small[0] == -3 && small[1] == INT32_MIN);
    CHECK(large[0] == (1L << 60) + 1 && large[1] == INT64_MIN);
    free(small);
    free(large);
}

static void store_updates_match_the_model(struct rank *r)
{
    static const gw_dtype types[] = {GW_F32, GW_F64, GW_BF16, GW_F16, GW_BF16};
    gw_store *store = store_of(r, "bs");
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        bool wide = i == COUNT_OF(types) - 1;
        gw_table_options table = wide ? table_of("wide", 2, WIDE, types[i])
                                      : table_of(type_name(types[i]), 60, 37, types[i]);
        table.sharding = GW_SHARD_HASH;
        table.adagrad = 1;
        table.epsilon = 0.01;
        OK(gw_store_create(store, &table));
        if (r->id == 0)
            check_updates(store, &table, wide ? 4 : 90);
    }
    check_wrapping(r, store);
    OK(gw_store_close(store));
}

struct witness {
    gw_store *store;
    int rank;
};

static int note_push(void *context, int64_t id, void *row, const void *values, size_t width,
                     double rate)
{
    const struct witness *witness = context;
    double *noted = row, first = *(const double *)values;
    if (first < 0)
        return first == -1 ? -EDOM : gw_store_barrier(witness->store);
    noted[0] = 10 * noted[0] + first;
    noted[1] = (double)id;
    noted[2] = witness->rank;
    noted[width - 1] = rate;
    return 0;
}

static void store_calls_back_on_the_server(struct rank *r)
{
    gw_store *store = store_of(r, "bs");
    struct witness witness = {store, r->id};
    for (size_t i = 0; i < COUNT_OF(shardings); i++) {
        gw_table_options table = table_of(&"abc"[i], 5, 4, GW_F64);
        table.sharding = shardings[i];
        table.book = table.sharding == GW_SHARD_BOOK ? (int64_t[]){1, 0, 0, 1, 1} : NULL;
        table.callback = note_push;
        table.context = &witness;
        OK(gw_store_create(store, &table));
        for (int64_t id = 0; r->id == 0 && id < 5; id++) {
            int server;
            OK(gw_store_locate(store, table.name, id, &server));
            gw_rows one = rows_of(&table, &id, 1), twice = rows_of(&table, (int64_t[]){id, id}, 2);
            RETURNS(gw_store_push(store, &one, (double[4]){-1}, GW_UPDATE_CALLBACK, 0), -EDOM);
            ERROR_NAMES_RANK(server);
            RETURNS(gw_store_push(store, &one, (double[4]){-2}, GW_UPDATE_CALLBACK, 0), -EDEADLK);
            OK(gw_store_push(store, &twice, (double[8]){1, 0, 0, 0, 2}, GW_UPDATE_CALLBACK, 0.1));
            double row[4];
            OK(gw_store_pull(store, &one, row));
            CHECK(row[0] == 12 && row[1] == (double)id && row[2] == server && row[3] == 0.1);
        }
    }
    OK(gw_store_close(store));
}

/* ---- Order, and many at once ---- */

/* Far more than the windows hold, and waited for last to first. */
static void store_pull_sees_earlier_pushes(struct rank *r)
{
    enum {
        PAIRS = 60,
        ROWS = 300,
        WIDTH = 64
    };
    gw_store *store = store_of(r, "bss");
    gw_table_options table = table_of("counts", ROWS, WIDTH, GW_I32);
    table.sharding = GW_SHARD_HASH;
    OK(gw_store_create(store, &table));
    if (r->id == 0) {
        int32_t(*buffers)[ROWS * WIDTH] = calloc(PAIRS + 1, sizeof *buffers),
                                 *ones = buffers[PAIRS];
        CHECK(buffers);
        for (size_t i = 0; i < (size_t)ROWS * WIDTH; i++)
            ones[i] = 1;
        gw_store_request *requests[2 * PAIRS];
        for (size_t i = 0; i < PAIRS; i++) {
            int64_t *ids = all_ids(ROWS);
            gw_rows rows = rows_of(&table, ids, ROWS);
            OK(gw_store_ipush(store, &rows, ones, GW_UPDATE_ADD, 0, &requests[2 * i]));
            OK(gw_store_ipull(store, &rows, buffers[i], &requests[2 * i + 1]));
            memset(ids, 0xff, ROWS * sizeof *ids);
            free(ids);
        }
        for (size_t i = COUNT_OF(requests); i-- > 0;) {
            OK(gw_store_wait(&requests[i], GW_DEFAULT_TIMEOUT));
            CHECK(!requests[i]);
        }
        for (size_t i = 0; i < (size_t)PAIRS * ROWS * WIDTH; i++)
            EQUAL(buffers[i / ROWS / WIDTH][i % ((size_t)ROWS * WIDTH)], i / ROWS / WIDTH + 1);
        free(buffers);
    }
    OK(gw_store_close(store));
}

enum {
    ADDERS = 2, /* threads on each client */
    ADDS = 20,
    ADDED_ROWS = 200,
    SUM_ROWS = 31,
    SUM_WIDTH = 48,
};

static uint64_t seed_of_add(int rank, int thread, int add)
{
    return (uint64_t)rank * ADDERS * ADDS + (uint64_t)thread * ADDS + (uint64_t)add;
}

static float addend(uint64_t seed, size_t index)
{
    return (float)(noise_bits(seed, 0, index) % 64);
}

static void add_rows(struct worker *worker)
{
    gw_store *store = worker->shared;
    float values[ADDED_ROWS * SUM_WIDTH];
    for (int add = 0; add < ADDS; add++) {
        uint64_t seed = seed_of_add(worker->rank->id, worker->index, add);
        for (size_t i = 0; i < COUNT_OF(values); i++)
            values[i] = addend(seed, i);
        int64_t *ids = random_ids(ADDED_ROWS, SUM_ROWS, seed);
        OK(gw_store_push(store, &(gw_rows){"sums", ids, ADDED_ROWS, SUM_WIDTH, GW_F32}, values,
                         GW_UPDATE_ADD, 0));
        free(ids);
    }
}

static void store_adds_from_4_clients_sum_exactly(struct rank *r)
{
    gw_store *store = store_of(r, "bbccs");
    gw_table_options table = table_of("sums", SUM_ROWS, SUM_WIDTH, GW_F32);
    OK(gw_store_create(store, &table));
    MEET(r);
    if (r->id < 4) {
        workers_run(r, add_rows, ADDERS, store);
        OK(gw_store_barrier(store));
        double sums[SUM_ROWS * SUM_WIDTH] = {0};
        for (uint64_t seed = 0; seed < seed_of_add(4, 0, 0); seed++) {
            int64_t *ids = random_ids(ADDED_ROWS, SUM_ROWS, seed);
            for (size_t i = 0; i < (size_t)ADDED_ROWS * SUM_WIDTH; i++)
                sums[(size_t)ids[i / SUM_WIDTH] * SUM_WIDTH + i % SUM_WIDTH] += addend(seed, i);
            free(ids);
        }
        float *pulled = pull_all(store, &table);
        for (size_t i = 0; i < COUNT_OF(sums); i++)
            CHECK_THAT(pulled[i] == sums[i], "element %zu is %f, not %f", i, pulled[i], sums[i]);
        free(pulled);
    }
    OK(gw_store_close(store));
}

/* The push is many windows long, and nobody but the barrier waits for it. */
static void store_barrier_waits_for_pushes(struct rank *r)
{
    enum {
        COUNT = 100000
    };
    gw_store *store = store_of(r, "ccs");
    gw_table_options table = table_of("count", 1, 1, GW_I64);
    OK(gw_store_create(store, &table));
    if (r->id == 2) {
        RETURNS(gw_store_barrier(store), -EINVAL);
    } else {
        int64_t *zeros = random_ids(COUNT, 1, 0), *values = all_ids(COUNT), sum;
        gw_rows rows = rows_of(&table, zeros, r->id == 0 ? COUNT : 0);
        gw_store_request *push;
        OK(gw_store_ipush(store, &rows, values, GW_UPDATE_ADD, 0, &push));
        OK(gw_store_barrier(store));
        rows.count = 1;
        OK(gw_store_pull(store, &rows, &sum));
        EQUAL(sum, (int64_t)COUNT * (COUNT - 1) / 2);
        OK(gw_store_test(&push));
        free(zeros);
        free(values);
    }
    OK(gw_store_close(store));
}

/* ---- Files ---- */

static void step_all(gw_store *store, const gw_table_options *table, uint64_t seed)
{
    int64_t *ids = all_ids(table->rows);
    float *values = malloc(table->rows * row_bytes_of(table));
    CHECK(values);
    for (size_t i = 0; i < table->rows * table->width; i++)
        values[i] = (float)noise(seed, 0, i);
    gw_rows rows = rows_of(table, ids, table->rows);
    OK(gw_store_push(store, &rows, values, GW_UPDATE_ADAGRAD, 0.5));
    free(values);
    free(ids);
}

/* A step after loading has the bits of one without the pause, so the sums came along. */
static void store_loads_on_another_number_of_servers(struct rank *r)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/saved.table", r->folder);
    gw_store *three = store_of(r, "bss"), *two = store_of(r, "csb");
    gw_table_options table = table_of("weights", 2100, 129, GW_F32);
    table.adagrad = 1;
    OK(gw_store_create(three, &table));
    table.sharding = GW_SHARD_HASH;
    OK(gw_store_create(two, &table));
    if (r->id == 0) {
        step_all(three, &table, 1);
        OK(gw_store_save(three, table.name, path));
    }
    MEET(r);
    if (r->id == 2)
        OK(gw_store_load(two, table.name, path));
    MEET(r);
    if (r->id == 0) {
        step_all(three, &table, 2);
        step_all(two, &table, 2);
        void *unbroken = pull_all(three, &table), *resumed = pull_all(two, &table);
        CHECK(memcmp(unbroken, resumed, table.rows * row_bytes_of(&table)) == 0);
        free(unbroken);
        free(resumed);
    }
    OK(gw_store_close(three));
    OK(gw_store_close(two));
}

const struct test_case store_cases[] = {
    CASE(store_follows_a_partition_book, 4),
    CASE(store_pulls_in_the_order_asked, 4),
    CASE(store_draws_the_same_values_on_any_servers, 2),
    CASE(store_updates_match_the_model, 2),
    CASE(store_calls_back_on_the_server, 2),
    CASE(store_pull_sees_earlier_pushes, 3),
    CASE(store_adds_from_4_clients_sum_exactly, 5),
    CASE(store_barrier_waits_for_pushes, 3),
    CASE(store_loads_on_another_number_of_servers, 3),
    END_OF_CASES,
};
