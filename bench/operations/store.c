/* The first rank pulls and pushes random rows that the others serve, and gathers from a copy. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "bench/job.h"
#include "bench/method/pattern.h"

#define TABLE "bench"

enum {
    CACHE_LINE = 64,
    /* As far as the library looks ahead, so that the gather is no easy peer. */
    ROWS_AHEAD = 12,
    BYTES_AHEAD = 512,
};

struct trial {
    struct bench_job *job;
    gw_store *store;
    size_t table_rows, row_bytes;
    /* The client's. */
    gw_rows batch;
    int64_t *ids;
    float *copy; /* of the whole table */
    struct bench_slots buffer;
};

static bool is_client(const struct trial *trial)
{
    return trial->job->rank == 0;
}

static float *row_of(const struct trial *trial, void *rows, size_t index)
{
    return (float *)rows + index * trial->batch.width;
}

static struct pattern_vector vector_at(const struct trial *trial, void *rows, size_t index)
{
    return (struct pattern_vector){row_of(trial, rows, index), trial->batch.width, GW_F32};
}

/* ---- Iterations ---- */

static void choose_rows(void *context, unsigned slot, uint64_t round)
{
    (void)slot;
    struct trial *trial = context;
    unsigned short state[] = {0x5eed, (unsigned short)round, (unsigned short)(round >> 16)};
    for (size_t i = 0; is_client(trial) && i < trial->batch.count; i++)
        trial->ids[i] = (int64_t)(erand48(state) * (double)trial->table_rows);
}

static void choose_rows_and_values(void *context, unsigned slot, uint64_t round)
{
    struct trial *trial = context;
    choose_rows(context, slot, round);
    if (is_client(trial))
        pattern_fill((struct pattern_vector){trial->buffer.memory,
                                             trial->batch.count * trial->batch.width, GW_F32},
                     1, round);
}

static int gather(void *context, unsigned first_slot, unsigned count)
{
    (void)first_slot, (void)count;
    const struct trial *trial = context;
    size_t rows = is_client(trial) ? trial->batch.count : 0, bytes = trial->row_bytes;
    const char *table = (const char *)trial->copy;
    for (size_t i = 0; i < rows; i++) {
        for (size_t at = 0; i + ROWS_AHEAD < rows && at < bytes && at < BYTES_AHEAD;
             at += CACHE_LINE)
            __builtin_prefetch(table + (size_t)trial->ids[i + ROWS_AHEAD] * bytes + at);
        memcpy(trial->buffer.memory + i * bytes, table + (size_t)trial->ids[i] * bytes, bytes);
    }
    return 0;
}

static int pull(void *context, unsigned first_slot, unsigned count)
{
    (void)first_slot, (void)count;
    struct trial *trial = context;
    return is_client(trial) ? gw_store_pull(trial->store, &trial->batch, trial->buffer.memory) : 0;
}

static int push(void *context, unsigned first_slot, unsigned count)
{
    (void)first_slot, (void)count;
    struct trial *trial = context;
    if (!is_client(trial))
        return 0;
    return gw_store_push(trial->store, &trial->batch, trial->buffer.memory, GW_UPDATE_ADD, 0);
}

/* By the pattern, since reading the copy would bring it into the cache. */
static int check_first_values(void *context, unsigned slot, uint64_t round, uint64_t *wrong)
{
    (void)slot, (void)round;
    struct trial *trial = context;
    for (size_t i = 0; is_client(trial) && i < trial->batch.count; i++)
        *wrong +=
            pattern_check(vector_at(trial, trial->buffer.memory, i), 0, (uint64_t)trial->ids[i]);
    return 0;
}

static int check_sums(void *context, unsigned slot, uint64_t round, uint64_t *wrong)
{
    (void)round;
    struct trial *trial = context;
    size_t rows = is_client(trial) ? trial->batch.count : 0, width = trial->batch.width;
    for (size_t i = 0; i < rows; i++) {
        float *expected = row_of(trial, trial->copy, (size_t)trial->ids[i]);
        const float *pushed = row_of(trial, trial->buffer.memory, i);
        for (size_t j = 0; j < width; j++)
            expected[j] += pushed[j];
    }
    int error = pull(trial, slot, 1);
    for (size_t i = 0; i < rows && !error; i++) {
        const float *expected = row_of(trial, trial->copy, (size_t)trial->ids[i]);
        const float *pulled = row_of(trial, trial->buffer.memory, i);
        for (size_t j = 0; j < width; j++)
            *wrong += pulled[j] != expected[j];
    }
    return error;
}

static int synchronize(void *context)
{
    const struct trial *trial = context;
    return gw_barrier(trial->job->comm);
}

/* ---- One size ---- */

static int upload(struct trial *trial)
{
    int error = 0;
    for (size_t first = 0; first < trial->table_rows && !error; first += trial->batch.count) {
        gw_rows rows = trial->batch;
        if (rows.count > trial->table_rows - first)
            rows.count = trial->table_rows - first;
        for (size_t i = 0; i < rows.count; i++) {
            trial->ids[i] = (int64_t)(first + i);
            pattern_fill(vector_at(trial, trial->copy, first + i), 0, first + i);
        }
        error = gw_store_push(trial->store, &rows, row_of(trial, trial->copy, first),
                              GW_UPDATE_OVERWRITE, 0);
    }
    return error;
}

static int prepare_client(struct trial *trial)
{
    size_t installed = (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE);
    size_t table_bytes = trial->table_rows * trial->row_bytes;
    if (table_bytes <= installed && trial->row_bytes <= installed / trial->batch.count) {
        trial->batch.ids = trial->ids = calloc(trial->batch.count, sizeof *trial->ids);
        trial->copy = bench_heap_alloc(table_bytes);
    }
    if (!trial->ids || !trial->copy)
        return bench_fail(trial->job, -ENOMEM, "out of memory; choose a smaller --table or --rows");
    int error =
        bench_slots_alloc(trial->job, trial->batch.count * trial->row_bytes, 1, &trial->buffer);
    return error ? error : upload(trial);
}

static int open_table(struct trial *trial)
{
    gw_table_options options = GW_TABLE_OPTIONS;
    options.name = TABLE;
    options.rows = trial->table_rows;
    options.width = trial->batch.width;
    int error = gw_store_open(trial->job->comm,
                              is_client(trial) ? GW_STORE_CLIENT : GW_STORE_SERVER, &trial->store);
    if (error || (error = gw_store_create(trial->store, &options)))
        return error;
    return is_client(trial) ? prepare_client(trial) : 0;
}

static int time_one(struct trial *trial, struct bench_work work, json_t *row, const char *name,
                    struct bench_result *result)
{
    work.context = trial;
    work.slots = 1;
    work.untimed = !is_client(trial);
    work.synchronize = synchronize;
    json_t *group = json_object();
    json_object_set_new(row, name, group);
    int error = bench_job_measure(trial->job, &work, group, result);
    if (!error) {
        double bytes = (double)(trial->batch.count * trial->row_bytes), time = result->time.median;
        json_object_set_new(group, "gb_per_s", json_real(time > 0 ? bytes / time * 1e-9 : 0));
    }
    return error;
}

static int time_all(struct trial *trial, json_t *row)
{
    struct bench_work gathers = {
        .prepare = choose_rows, .run = gather, .check = check_first_values};
    struct bench_work pulls = {.prepare = choose_rows, .run = pull, .check = check_first_values};
    struct bench_work pushes = {
        .prepare = choose_rows_and_values, .run = push, .check = check_sums};
    struct bench_result gathered, pulled, pushed;
    int error = time_one(trial, gathers, row, "gather", &gathered);
    if (error || (error = time_one(trial, pulls, row, "pull", &pulled)) ||
        (error = time_one(trial, pushes, row, "push", &pushed)))
        return error;
    double ratio = pulled.time.median > 0 ? gathered.time.median / pulled.time.median : 0;
    json_object_set_new(row, "pull_speed_over_gather", json_real(ratio));
    uint64_t wrong = gathered.wrong + pulled.wrong + pushed.wrong;
    json_object_set_new(row, "wrong", json_integer((json_int_t)wrong));
    return 0;
}

static int measure(struct bench_job *job, size_t bytes, json_t *row)
{
    size_t width = bytes < sizeof(float) ? 1 : bytes / sizeof(float);
    struct trial trial = {.job = job,
                          .row_bytes = width * sizeof(float),
                          .batch = {TABLE, NULL, (size_t)job->options->rows, width, GW_F32}};
    trial.table_rows = job->options->table_bytes / trial.row_bytes;
    if (trial.table_rows == 0)
        return bench_fail(job, -EINVAL, "a row of %zu bytes exceeds the table; raise --table",
                          trial.row_bytes);
    json_object_set_new(row, "bytes", json_integer((json_int_t)trial.row_bytes));
    json_object_set_new(row, "rows", json_integer(job->options->rows));
    json_object_set_new(row, "table_rows", json_integer((json_int_t)trial.table_rows));
    int error = open_table(&trial);
    if (!error)
        error = time_all(&trial, row);
    if (error && !job->failure[0])
        bench_fail(job, error, "%s", gw_last_error());
    /* After a failure that would wait for ranks that are in a barrier; the command exits. */
    if (!error)
        error = gw_store_close(trial.store);
    bench_slots_free(job, &trial.buffer);
    free(trial.copy);
    free(trial.ids);
    return error;
}

static const struct bench_column columns[] = {
    {"#bytes", "[a row]", "bytes", 8, 0, NULL},
    {"#rows", NULL, "rows", 7, 0, NULL},
    {"time", "[usec]", "time_us", 9, 2, "gather"},
    {"speed", "[GB/s]", "gb_per_s", 7, 2, "gather"},
    {"time", "[usec]", "time_us", 9, 2, "pull"},
    {"99%", "[usec]", "p99_us", 9, 2, "pull"},
    {"speed", "[GB/s]", "gb_per_s", 7, 2, "pull"},
    {"/gather", NULL, "pull_speed_over_gather", 7, 2, NULL},
    {"time", "[usec]", "time_us", 9, 2, "push"},
    {"speed", "[GB/s]", "gb_per_s", 7, 2, "push"},
    {"#wrong", NULL, "wrong", 7, 0, NULL},
    {0},
};

const struct bench_operation bench_store = {
    .name = "store",
    .summary = "Pull and add random rows that other ranks serve, against a local gather",
    .legend = "Times are medians for a batch of random rows; /gather is the ratio of the speeds.",
    .takes = BENCH_TAKES_SIZES | BENCH_TAKES_TABLE,
    .ranks_min = 2,
    .min_bytes = 128,
    .max_bytes = 1024,
    .columns = columns,
    .measure = measure,
};
