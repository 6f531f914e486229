/* The benchmark: one operation, timed and checked over a sweep of sizes. */
#ifndef GW_BENCH_BENCH_H
#define GW_BENCH_BENCH_H

#include <gradwire/gradwire.h>
#include <jansson.h>
#include <stdbool.h>

#include "bench/method/measure.h"

enum {
    BENCH_SIZES_MAX = 64,
    BENCH_TENSORS_MAX = 256,
};

/* How a vector is cut into a list of tensors. */
struct bench_model {
    size_t tensors; /* 0 leaves it whole */
    size_t counts[BENCH_TENSORS_MAX];
    size_t total;
};

enum bench_memory {
    BENCH_POOL,
    BENCH_HEAP,
};

struct bench_options {
    size_t sizes[BENCH_SIZES_MAX]; /* bytes */
    size_t size_count;
    double sweep_seconds; /* sizes that would take the sweep beyond this are left out; 0 never */
    struct bench_limits limits;
    enum bench_memory memory;
    gw_dtype type;
    gw_op op;
    const char *graph;
    const char *codec;
    struct bench_model model;
    int rows; /* of a batch */
    size_t table_bytes;
    bool json;
};

/* The options that only some operations take. */
enum {
    BENCH_TAKES_SIZES = 1 << 0, /* and the kind of memory */
    BENCH_TAKES_TYPE = 1 << 1,
    BENCH_TAKES_OP = 1 << 2,
    BENCH_TAKES_GOSSIP = 1 << 3, /* a graph; the type is a floating-point one */
    BENCH_TAKES_CODEC = 1 << 4,
    BENCH_TAKES_TABLE = 1 << 5, /* a size is that of one row */
    BENCH_TAKES_MODEL = 1 << 6,
};

/* A column of the table shows one member of a row, which is a JSON object. */
struct bench_column {
    const char *title; /* NULL ends a list */
    const char *unit;  /* may be NULL */
    const char *key;
    int width;
    int decimals;
    const char *group; /* names the member object that has the key; NULL is the row itself */
};

struct bench_job;

struct bench_operation {
    const char *name;
    const char *summary;
    const char *legend; /* what the figures mean, for the header */
    unsigned takes;
    int ranks_min;
    size_t min_bytes, max_bytes; /* of the default sweep */
    const struct bench_column *columns;
    /* Measure one size on every rank, and add the figures to `row`. 0 or a negative errno. */
    int (*measure)(struct bench_job *job, size_t bytes, json_t *row);
};

/* These return NULL past the last. */
const struct bench_operation *bench_operation_at(size_t index);
const char *bench_type_name(size_t type);
const char *bench_op_name(size_t op);
const char *bench_memory_name(size_t memory);
const char *bench_model_name(size_t index);

void bench_model_lay_out(size_t index, struct bench_model *model);

/*
 * Join the job that the environment describes and run the sweep. Rank 0 prints to standard output.
 * Returns false, having said why on standard error, if it failed or any result was wrong.
 */
bool bench_run(const struct bench_operation *operation, const struct bench_options *options);

#endif
