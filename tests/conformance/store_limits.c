/* The key-value store: bad input, shutting down, ranks that stall or die, and its memory. */
#include <fcntl.h>
#include <glob.h>
#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/conformance/allocator.h"
#include "tests/conformance/cases.h"
#include "tests/support/tables.h"
#include "tests/support/waits.h"

enum {
    READY,
    RELEASED,
    ENDED,
};

/* ---- Bad input ---- */

#define REFUSED(call, error, text) (RETURNS(call, error), ERROR_MENTIONS(text))

static void make_bad_requests(gw_store *store, const gw_table_options *table)
{
    float buffer[3 * 4] = {0};
    const int64_t ids[] = {0, 5, 10, -1};
    gw_store_request *request;
    gw_rows good = rows_of(table, ids, 2), bad = good;
    bad.table = "missing\n";
    REFUSED(gw_store_pull(store, &bad, buffer), -ENOENT, "\"missing?\"");
    REFUSED(gw_store_ipush(store, &bad, buffer, GW_UPDATE_ADD, 0, &request), -ENOENT, "missing");
    CHECK(!request);
    bad = rows_of(table, ids, 3);
    REFUSED(gw_store_push(store, &bad, buffer, GW_UPDATE_OVERWRITE, 0), -ERANGE, "no row 10");
    bad = rows_of(table, ids + 3, 1);
    REFUSED(gw_store_pull(store, &bad, buffer), -ERANGE, "no row -1");
    bad = good, bad.width = 3;
    REFUSED(gw_store_push(store, &bad, buffer, GW_UPDATE_OVERWRITE, 0), -EINVAL, "has 3 x f32");
    bad = good, bad.type = GW_I32;
    REFUSED(gw_store_pull(store, &bad, buffer), -EINVAL, "has 4 x i32");
    bad = good, bad.count = (size_t)-1;
    REFUSED(gw_store_pull(store, &bad, buffer), -EINVAL, "negative");
    bad = good, bad.ids = NULL;
    REFUSED(gw_store_pull(store, &bad, buffer), -EINVAL, "ids");
    REFUSED(gw_store_pull(store, &good, NULL), -EINVAL, "buffer");
    REFUSED(gw_store_pull(store, &good, (char *)buffer + 1), -EINVAL, "aligned");
    REFUSED(gw_store_pull(store, NULL, buffer), -EINVAL, "NULL");
    REFUSED(gw_store_pull(NULL, &good, buffer), -EINVAL, "NULL");
    REFUSED(gw_store_push(store, &good, buffer, GW_UPDATE_ADAGRAD, 1), -EINVAL, "`adagrad`");
    REFUSED(gw_store_push(store, &good, buffer, GW_UPDATE_CALLBACK, 1), -EINVAL, "no callback");
    REFUSED(gw_store_push(store, &good, buffer, GW_UPDATE_SGD, NAN), -EINVAL, "rate");
    REFUSED(gw_store_push(store, &good, buffer, (gw_update)9, 1), -EINVAL, "no such update");
    REFUSED(gw_store_wait(&request, 0), -EINVAL, "NULL");
    REFUSED(gw_store_locate(store, table->name, 10, &(int){0}), -ERANGE, "no row 10");
}

static void store_fails_only_the_bad_request(struct rank *r)
{
    gw_store *store = store_of(r, "bs");
    gw_table_options table = table_of("weights", 10, 4, GW_F32);
    create_patterned(store, table);
    float row[4];
    gw_rows last = rows_of(&table, &(int64_t){9}, 1);
    if (r->id == 0) {
        gw_store_request *earlier;
        OK(gw_store_ipull(store, &last, row, &earlier));
        make_bad_requests(store, &table);
        OK(gw_store_wait(&earlier, GW_DEFAULT_TIMEOUT));
        HOLDS(row, sizeof row, 9);
        pull_patterns(r, store, &table, 200, 1);
    } else {
        REFUSED(gw_store_pull(store, &last, row), -EINVAL, "only a server");
    }
    OK(gw_store_close(store));
}

static int do_nothing(void *context, int64_t id, void *row, const void *values, size_t width,
                      double rate)
{
    (void)context, (void)id, (void)row, (void)values, (void)width, (void)rate;
    return 0;
}

static void store_refuses_bad_tables(struct rank *r)
{
    static const int64_t book[] = {0, 2}, books[2][2] = {{0, 1}, {1, 0}};
    const size_t size = sizeof(gw_table_options);
    const struct {
        const char *complaint;
        int error;
        gw_table_options options;
    } tables[] = {
        {"GW_TABLE_OPTIONS", -EINVAL, {0, "t", 2, 2, .init = 0}},
        {"name", -EINVAL, {size, "", 2, 2, .init = 0}},
        {"0 rows", -EINVAL, {size, "t", 0, 2, .init = 0}},
        {"2^56", -EINVAL, {size, "t", 1 << 20, SIZE_MAX / 4, .init = 0}},
        {"unknown type", -EINVAL, {size, "t", 2, 2, .type = (gw_dtype)6}},
        {"more servers", -ENOMEM, {size, "t", 1L << 40, 1024, .init = 0}},
        {"row 1 to server 2", -EINVAL, {size, "t", 2, 2, .sharding = GW_SHARD_BOOK, .book = book}},
        {"NULL", -EINVAL, {size, "t", 2, 2, .sharding = GW_SHARD_BOOK}},
        {"GW_SHARD_BOOK", -EINVAL, {size, "t", 2, 2, .book = books[0]}},
        {"NULL", -EINVAL, {size, "t", 2, 2, .init = GW_INIT_VALUES}},
        {"given 1 values",
         -EINVAL,
         {size, "t", 8, 2, .init = GW_INIT_SHARD, .values = book, .value_count = 1}},
        {"GW_INIT_VALUES", -EINVAL, {size, "t", 2, 1, .values = book}},
        {"bounds", -EINVAL, {size, "t", 2, 2, .init = GW_INIT_UNIFORM, .low = 1}},
        {"floating-point", -EINVAL, {size, "t", 2, 2, GW_I64, .adagrad = 1}},
        {"epsilon", -EINVAL, {size, "t", 2, 2, .adagrad = 1, .epsilon = -1}},
        {"WHOLE_ROW", -EINVAL, {size, "t", 2, 9000, .callback = do_nothing}},
        {"rank 0 and rank 1 differ", -EPROTO, {size, "t", 2, 2 + (size_t)r->id, .init = 0}},
        {"book", -EPROTO, {size, "t", 2, 2, .sharding = GW_SHARD_BOOK, .book = books[r->id]}},
        {"seed", -EPROTO, {size, "t", 2, 2, .init = GW_INIT_UNIFORM, .seed = (uint64_t)r->id}},
        {"all or none", -EPROTO, {size, "t", 2, 2, .callback = r->id ? do_nothing : NULL}},
        {r->id ? "name" : "on rank 1",
         r->id ? -EINVAL : -EPROTO,
         {size, r->id ? NULL : "t", 2, 2, .init = 0}},
    };
    gw_store *store;
    REFUSED(gw_store_open(r->comm, GW_STORE_CLIENT, &store), -EINVAL, "no GW_STORE_SERVER");
    REFUSED(gw_store_open(r->comm, GW_STORE_SERVER, &store), -EINVAL, "no GW_STORE_CLIENT");
    REFUSED(gw_store_open(r->comm, r->id ? 4 : 3, &store), r->id ? -EINVAL : -EPROTO, "roles");
    CHECK(!store);
    store = store_of(r, "bb");
    for (size_t i = 0; i < COUNT_OF(tables); i++) {
        check_context("table %zu", i);
        REFUSED(gw_store_create(store, &tables[i].options), tables[i].error, tables[i].complaint);
    }
    gw_table_options table = table_of("t", 5, 5, GW_F32);
    create_patterned(store, table);
    REFUSED(gw_store_create(store, &table), -EEXIST, "\"t\"");
    pull_patterns(r, store, &table, 20, 1);
    OK(gw_store_close(store));
}

/* ---- Shutting down ---- */

static void store_serves_until_every_client_is_done(struct rank *r)
{
    gw_store *store = store_of(r, "cbc");
    gw_table_options table = table_of("weights", 100, 100, GW_F32);
    create_patterned(store, table);
    rank_close(r);
    if (r->id == 0) {
        OK(gw_store_close(store));
        post(r, READY);
    } else if (r->id == 1) {
        AWAIT(r, READY, 1);
        RETURNS(gw_store_finish(store, 0.01), -ETIMEDOUT);
        ERROR_MENTIONS("has not finished");
        REFUSED(gw_store_barrier(store), -EINVAL, "is done");
        post(r, READY);
        /* Away from the library. */
        AWAIT(r, RELEASED, 1);
        OK(gw_store_close(store));
        EQUAL(posted(r, ENDED), 1);
    } else {
        AWAIT(r, READY, 2);
        pull_patterns(r, store, &table, 500, 1);
        post(r, RELEASED);
        RETURNS(gw_store_barrier(store), -ECONNRESET);
        for (uint64_t i = 0; i < 20; i++)
            pull_patterns(r, store, &table, 10, i);
        post(r, ENDED);
        OK(gw_store_close(store));
    }
}

static void store_that_gave_up_fails_its_requests(struct rank *r)
{
    gw_store *store = store_of(r, "cs");
    gw_table_options table = table_of("weights", 1, 1, GW_F32);
    OK(gw_store_create(store, &table));
    if (r->id == 1) {
        RETURNS(gw_store_close(store), -ETIMEDOUT);
        ERROR_NAMES_RANK(0);
    }
    MEET(r);
    for (int attempt = 0; r->id == 0 && attempt < 2; attempt++) {
        gw_rows rows = rows_of(&table, &(int64_t){0}, 1);
        REFUSED(gw_store_pull(store, &rows, &(float){0}), -ECONNRESET, "rank 1 has closed");
    }
    if (r->id == 0)
        OK(gw_store_close(store));
    MEET(r);
}

static int refuse_as_unfinished(void *context, int64_t id, void *row, const void *values,
                                size_t width, double rate)
{
    return do_nothing(context, id, row, values, width, rate) - (int)rate;
}

static void store_reports_failures_that_nobody_waited_for(struct rank *r)
{
    static const int errors[] = {ETIMEDOUT, EINTR, EINPROGRESS, 5000};
    static const float value = 1;
    gw_store *store = store_of(r, "cs");
    gw_table_options table = table_of("weights", 1, 1, GW_F32);
    table.callback = refuse_as_unfinished;
    OK(gw_store_create(store, &table));
    if (r->id == 1) {
        OK(gw_store_close(store));
        return;
    }
    gw_rows rows = rows_of(&table, &(int64_t){0}, 1);
    for (size_t i = 0; i < COUNT_OF(errors); i++)
        RETURNS(gw_store_push(store, &rows, &value, GW_UPDATE_CALLBACK, errors[i]), -EIO);
    OK(gw_store_ipush(store, &rows, &value, GW_UPDATE_CALLBACK, EDOM, &(gw_store_request *){0}));
    REFUSED(gw_store_close(store), -EDOM, "its callback on rank 1");
}

/* The word that a client is done is a message, and unread ones have used up their budget. */
static void store_closes_behind_unread_messages(struct rank *r)
{
    gw_store *store = store_of(r, "cs");
    for (size_t bytes = EAGER_BYTES; r->id == 0 && bytes > 0; bytes /= 128) {
        static const uint8_t filler[EAGER_BYTES];
        gw_request *send;
        do
            OK(gw_isend(r->comm, 1, 1, filler, bytes, &send));
        while (gw_wait(&send, 0.1, NULL) == 0);
    }
    MEET(r);
    if (r->id == 1)
        sleep_seconds(0.1);
    OK(gw_store_close(store));
    MEET(r);
}

/* ---- Servers that stall or die ---- */

static void load_a_changing_file(struct worker *worker)
{
    struct stalemate *it = worker->shared;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/changing.table", worker->rank->folder);
    REFUSED(gw_store_load(it->store, it->table.name, path), -ESTALE, "changed while");
}

static void store_notices_a_file_that_changes(struct rank *r)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/changing.table", r->folder);
    gw_store *earlier = store_of(r, "cs");
    create_patterned(earlier, table_of("weights", 1200, STALEMATE_WIDTH, GW_F32));
    if (r->id == 0)
        OK(gw_store_save(earlier, "weights", path));
    OK(gw_store_close(earlier));

    struct stalemate it;
    reach_stalemate(r, "cs", &it);
    if (r->id == 0) {
        struct worker loader;
        worker_start(&loader, r, load_a_changing_file, 0, &it);
        /* It waits for the server only once it has checked the file. */
        STEP(await_wait(r, 0, 1));
        int fd = open(path, O_WRONLY | O_CLOEXEC);
        CHECK(fd >= 0 && pwrite(fd, "damage", 6, 2 * MIB) == 6 && close(fd) == 0);
        end_stalemate(r);
        worker_join(&loader);
    }
    MEET(r);
    leave_stalemate(r, &it);
}

static void store_requests_time_out_and_are_cancelled(struct rank *r)
{
    struct stalemate it;
    reach_stalemate(r, "cs", &it);
    if (r->id == 0) {
        RETURNS(gw_store_test(&it.pull), -EINPROGRESS);
        RETURNS(gw_store_wait(&it.pull, 0.01), -ETIMEDOUT);
        RETURNS(gw_store_cancel(&it.pull), -ECANCELED);
        CHECK(!it.pull);
        gw_rows rows = rows_of(&it.table, it.ids, 10);
        RETURNS(gw_store_pull(it.store, &rows, it.out.data), -ETIMEDOUT);
        ERROR_NAMES_RANK(1);
        end_stalemate(r);
        OK(gw_store_wait(&it.push, patient(r, 30)));
        float row[512];
        rows = rows_of(&it.table, it.ids + 7, 1);
        OK(gw_store_ipull(it.store, &rows, row, &it.pull));
        OK(gw_store_wait(&it.pull, patient(r, 30)));
        HOLDS(row, sizeof row, 7);
        /* The answers to the first pull have come by now. */
        CHECK(is_blank(it.out.data, it.out.bytes));
    }
    MEET(r);
    leave_stalemate(r, &it);
}

static void check_saving_fails(struct rank *r, struct stalemate *it)
{
    char path[PATH_MAX], text[8] = "";
    snprintf(path, sizeof path, "%s/saved.table", r->folder);
    FILE *file = fopen(path, "w");
    CHECK(file && fputs("earlier", file) >= 0 && fclose(file) == 0);
    RETURNS(gw_store_save(it->store, it->table.name, path), -ECONNRESET);
    ERROR_NAMES_RANK(2);
    file = fopen(path, "r");
    CHECK(file && fgets(text, sizeof text, file) && fclose(file) == 0);
    CHECK(strcmp(text, "earlier") == 0);
    glob_t found;
    snprintf(path, sizeof path, "%s/saved.table?*", r->folder);
    EQUAL(glob(path, 0, NULL, &found), GLOB_NOMATCH);
}

static void store_names_a_server_that_was(struct rank *r)
{
    struct stalemate it;
    reach_stalemate(r, "css", &it);
    pid_t victim = r->board->seats[2].pid;
    if (r->id == 2) {
        AWAIT(r, READY, 1);
        if (r->variant == SIGSTOP) {
            r->board->seats[2].verdict = VERDICT_DOOMED;
            raise(SIGSTOP);
        }
        rank_die(r);
    }
    if (r->id == 0) {
        post(r, READY);
        RETURNS(gw_store_wait(&it.pull, GW_DEFAULT_TIMEOUT), -ECONNRESET);
        ERROR_NAMES_RANK(2);
        ERROR_MENTIONS("\"weights\"");
        size_t bytes = row_bytes_of(&it.table), living = it.table.rows / 2;
        for (size_t id = 0; id < living; id++)
            HOLDS(it.out.data + id * bytes, bytes, id);
        RETURNS(gw_store_wait(&it.push, GW_DEFAULT_TIMEOUT), -ECONNRESET);
        ERROR_NAMES_RANK(2);
        if (r->variant == SIGSTOP)
            kill(victim, SIGKILL);

        gw_rows rows = rows_of(&it.table, it.ids + living, 1);
        RETURNS(gw_store_pull(it.store, &rows, it.out.data), -ECONNRESET);
        ERROR_NAMES_RANK(2);
        check_saving_fails(r, &it);
        it.table.rows = living;
        pull_patterns(r, it.store, &it.table, 100, 1);
        OK(gw_store_barrier(it.store));
    }
    leave_stalemate(r, &it);
}

static void store_outlives_a_killed_client(struct rank *r)
{
    enum {
        COUNT = 2000
    };
    gw_store *store = store_of(r, "ccs");
    gw_table_options table = table_of("weights", 100, 1000, GW_F32);
    create_patterned(store, table);
    MEET(r);
    if (r->id == 0) {
        pull_patterns(r, store, &table, 100, 1);
        gw_rows rows = rows_of(&table, random_ids(COUNT, table.rows, 1), COUNT);
        gw_store_request *request;
        OK(gw_store_ipull(store, &rows, malloc(COUNT * row_bytes_of(&table)), &request));
        rank_die(r);
    }
    if (r->id == 1) {
        RETURNS(gw_store_barrier(store), -ECONNRESET);
        ERROR_NAMES_RANK(0);
        pull_patterns(r, store, &table, 100, 2);
        post(r, ENDED);
        OK(gw_store_close(store));
    } else {
        RETURNS(gw_store_close(store), -ECONNRESET);
        ERROR_NAMES_RANK(0);
        EQUAL(posted(r, ENDED), 1);
    }
}

/* ---- Memory ---- */

enum {
    IN_FLIGHT = 250, /* pushes, and as many pulls */
    LONG_BATCH = 100,
    FLAT_ROWS = 1000,
    FLAT_WIDTH = 32,
};

/* Mostly of one row. Each burst has a pair that needs slots. */
static void push_and_pull(gw_store *store, const int64_t *ids, const int32_t *ones, size_t times)
{
    int32_t pulled[IN_FLIGHT + LONG_BATCH][FLAT_WIDTH];
    gw_store_request *requests[2 * IN_FLIGHT];
    for (size_t done = 0; done < times; done += IN_FLIGHT) {
        for (size_t i = 0; i < IN_FLIGHT; i++) {
            bool is_long = i == IN_FLIGHT - 1;
            gw_rows rows = {"counts", ids + (done + i) % (FLAT_ROWS - LONG_BATCH),
                            is_long ? LONG_BATCH : 1, FLAT_WIDTH, GW_I32};
            OK(gw_store_ipush(store, &rows, ones, GW_UPDATE_ADD, 0, &requests[2 * i]));
            OK(gw_store_ipull(store, &rows, pulled[i], &requests[2 * i + 1]));
        }
        /* In ever new orders, so that a request is not always reused for the same size. */
        for (size_t i = 0; i < COUNT_OF(requests); i++)
            OK(gw_store_wait(&requests[(i + done / IN_FLIGHT * 7) % COUNT_OF(requests)],
                             GW_DEFAULT_TIMEOUT));
    }
}

struct footprint {
    uint64_t allocations, allocator_calls, resident_bytes;
};

/* Without stdio, which would allocate. Ranks that are threads share two of the three. */
static struct footprint footprint_of(struct rank *r)
{
    struct footprint now;
    char text[128] = "";
    /* A server that waits in the library polls, and so answers sooner. */
    OK(gw_barrier(r->comm));
    MEET(r);
    OK(gw_counter(r->comm, "allocations", &now.allocations));
    now.allocator_calls = allocator_calls();
    int fd = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
    CHECK(fd >= 0 && read(fd, text, sizeof text - 1) > 0 && close(fd) == 0);
    now.resident_bytes = strtoull(text + strcspn(text, " "), NULL, 10) * (uint64_t)getpagesize();
    CHECK(now.resident_bytes > 0);
    MEET(r);
    return now;
}

static void store_memory_stays_flat(struct rank *r)
{
    size_t times = r->variant ? 1000000 : scaled(r, 40) * IN_FLIGHT, warm_up = 8 * IN_FLIGHT;
    gw_store *store = store_of(r, "cs");
    gw_table_options table = table_of("counts", FLAT_ROWS, FLAT_WIDTH, GW_I32);
    OK(gw_store_create(store, &table));
    int64_t *ids = all_ids(FLAT_ROWS);
    int32_t ones[LONG_BATCH * FLAT_WIDTH];
    for (size_t i = 0; i < COUNT_OF(ones); i++)
        ones[i] = 1;

    if (r->id == 0)
        push_and_pull(store, ids, ones, warm_up);
    struct footprint before = footprint_of(r);
    if (r->id == 0)
        push_and_pull(store, ids, ones, times);
    struct footprint after = footprint_of(r);
    EQUAL(after.allocations - before.allocations, 0);
    /* Which thread drives first depends on timing, and the loader may allocate for it. */
    CHECK(after.allocator_calls - before.allocator_calls < 8);
    /* Reserved slots become resident as they are first used. */
    CHECK(after.resident_bytes < before.resident_bytes + 8 * MIB);

    if (r->id == 0) {
        int32_t *counts = pull_all(store, &table);
        int64_t sum = 0;
        for (size_t i = 0; i < (size_t)FLAT_ROWS * FLAT_WIDTH; i++)
            sum += counts[i];
        EQUAL(sum, (warm_up + times) / IN_FLIGHT * (IN_FLIGHT - 1 + LONG_BATCH) * FLAT_WIDTH);
        free(counts);
    }
    free(ids);
    OK(gw_store_close(store));
}

const struct test_case store_limit_cases[] = {
    CASE(store_fails_only_the_bad_request, 2),
    CASE(store_refuses_bad_tables, 2),
    CASE(store_serves_until_every_client_is_done, 3),
    CASE(store_that_gave_up_fails_its_requests, 2, .flags = ONLY_BY_NAME, .op_timeout = 1),
    CASE(store_requests_time_out_and_are_cancelled, 2, .flags = ONLY_BY_NAME, .op_timeout = 1),
    VARIANT(store_names_a_server_that_was, "killed", SIGKILL, 3, .flags = SIGNALLED),
    VARIANT(store_names_a_server_that_was, "frozen", SIGSTOP, 3, .flags = SIGNALLED | ONLY_BY_NAME,
            .peer_timeout = 1),
    CASE(store_reports_failures_that_nobody_waited_for, 2, .flags = ONLY_BY_NAME),
    CASE(store_closes_behind_unread_messages, 2, .flags = ONLY_BY_NAME),
    CASE(store_notices_a_file_that_changes, 2, .flags = ONLY_BY_NAME),
    CASE(store_outlives_a_killed_client, 3, .flags = SIGNALLED),
    VARIANT(store_memory_stays_flat, "briefly", 0, 2),
    VARIANT(store_memory_stays_flat, "for_a_million", 1, 2, .flags = ONLY_BY_NAME),
    END_OF_CASES,
};
