/* Rounds of neighbour averaging. */
#include <errno.h>
#include <math.h>
#include <stdlib.h>

#include "bench/job.h"
#include "bench/method/pattern.h"

enum {
    SUMS_AT_A_TIME = 64 * 1024
};

struct average {
    struct bench_job *job;
    gw_gossip *gossip;
    gw_topology *topology;
    size_t count;
    struct bench_slots slots;
    double codec_error;
    gw_neighbour *sources;
    double *sums; /* if the results depend on earlier rounds, and only their sum can be foreseen */

    uint64_t rounds_checked;
    double mass;                    /* before the next round to be checked */
    double masses[BENCH_BATCH_MAX]; /* after each slot's */
};

static struct pattern_vector vector_in(const struct average *average, unsigned slot)
{
    return (struct pattern_vector){bench_slot(&average->slots, slot), average->count,
                                   average->job->options->type};
}

static void prepare(void *context, unsigned slot, uint64_t round)
{
    struct average *average = context;
    pattern_fill(vector_in(average, slot), average->job->rank, round);
}

static int average_list(const struct average *average, char *vector)
{
    const struct bench_options *options = average->job->options;
    void *tensors[BENCH_TENSORS_MAX];
    for (size_t i = 0; i < options->model.tensors; i++) {
        tensors[i] = vector;
        vector += options->model.counts[i] * gw_dtype_size(options->type);
    }
    return gw_gossip_average_list(average->gossip, tensors);
}

static int run(void *context, unsigned first_slot, unsigned count)
{
    struct average *average = context;
    int error = 0;
    for (unsigned slot = first_slot; slot < first_slot + count && !error; slot++) {
        void *vector = bench_slot(&average->slots, slot);
        error = average->job->options->model.tensors > 0
                    ? average_list(average, vector)
                    : gw_gossip_average(average->gossip, vector);
        average->masses[slot] = average->sums ? gw_gossip_mass(average->gossip) : 1;
    }
    return error;
}

static int check_sums(struct average *average, unsigned slot, uint64_t round, uint64_t *wrong)
{
    struct bench_job *job = average->job;
    struct pattern_vector vector = vector_in(average, slot);
    double tolerance = job->size * pattern_gain_tolerance(vector.type, average->codec_error);
    for (size_t first = 0; first < vector.count; first += SUMS_AT_A_TIME) {
        size_t count =
            vector.count - first < SUMS_AT_A_TIME ? vector.count - first : SUMS_AT_A_TIME;
        struct pattern_masses masses = {average->mass, average->masses[slot]};
        pattern_gains(vector, job->rank, round, masses, first, count, average->sums);
        int error = job->ranks.combine(job->ranks.context, average->sums, count, BENCH_TOTAL);
        if (error)
            return error;
        for (size_t i = 0; job->rank == 0 && i < count; i++)
            *wrong += !(fabs(average->sums[i]) <= tolerance);
    }
    average->mass = average->masses[slot];
    return 0;
}

static int check(void *context, unsigned slot, uint64_t round, uint64_t *wrong)
{
    struct average *average = context;
    const struct bench_job *job = average->job;
    if (average->sums)
        return check_sums(average, slot, round, wrong);
    int count = gw_topology_sources(average->topology, average->rounds_checked++, job->rank,
                                    average->sources, (size_t)job->size);
    if (count < 0)
        return count;
    struct pattern_mix mix = {job->rank, (size_t)count, average->sources, average->codec_error};
    *wrong += pattern_check_mixed(vector_in(average, slot), &mix, round);
    return 0;
}

static int synchronize(void *context)
{
    struct average *average = context;
    return gw_barrier(average->job->comm);
}

/* One round shows whether the graph runs with push-sum: then some rank's mass is no longer 1. */
static int choose_check(struct average *average)
{
    struct bench_job *job = average->job;
    prepare(average, 0, 0);
    int error = run(average, 0, 1);
    average->rounds_checked = 1;
    average->mass = gw_gossip_mass(average->gossip);
    double push_sum = average->mass != 1;
    if (error || (error = job->ranks.combine(job->ranks.context, &push_sum, 1, BENCH_MAXIMUM)))
        return error;

    bool choco = gw_gossip_step(average->gossip, 0) > 0;
    average->codec_error = choco ? 0 : pattern_codec_error(job->options->codec);
    if (average->codec_error < 0)
        return bench_fail(job, -ENOTSUP, "the benchmark cannot check the results of codec %s",
                          job->options->codec);
    if (choco || push_sum > 0)
        average->sums = calloc(SUMS_AT_A_TIME, sizeof *average->sums);
    else
        average->sources = calloc((size_t)job->size, sizeof *average->sources);
    if (!average->sums && !average->sources)
        return bench_fail(job, -ENOMEM, "out of memory");
    return gw_topology_open(job->options->graph, job->size, 0, &average->topology);
}

static int measure_rounds(struct average *average, size_t bytes, json_t *row)
{
    struct bench_job *job = average->job;
    struct bench_work work = {
        .context = average,
        .slots = bench_slots_for(bytes),
        .prepare = prepare,
        .run = run,
        .check = check,
        .synchronize = synchronize,
    };
    struct bench_result result;
    double degree = gw_gossip_neighbours(average->gossip, NULL, NULL, 0);
    int error = job->ranks.combine(job->ranks.context, &degree, 1, BENCH_MAXIMUM);
    if (!error)
        error = bench_job_measure(job, &work, row, &result);
    if (error)
        return error;
    json_object_set_new(row, "neighbours", json_integer((json_int_t)degree));
    bench_put_bandwidths(row, bytes, &result, degree);
    return bench_put_footprint(job, average->slots.stride * work.slots, row);
}

static int open_gossip(struct average *average, json_t *row)
{
    const struct bench_options *options = average->job->options;
    const struct bench_model *model = &options->model;
    if (model->tensors == 0)
        return gw_gossip_open(average->job->comm, options->graph, options->codec, average->count,
                              options->type, &average->gossip);
    gw_tensor tensors[BENCH_TENSORS_MAX];
    for (size_t i = 0; i < model->tensors; i++)
        tensors[i] = (gw_tensor){model->counts[i], options->type, NULL};
    gw_gossip_options list = GW_GOSSIP_OPTIONS;
    list.graph = options->graph;
    list.codec = options->codec;
    json_object_set_new(row, "tensors", json_integer((json_int_t)model->tensors));
    return gw_gossip_open_list(average->job->comm, &list, tensors, model->tensors,
                               &average->gossip);
}

static int measure(struct bench_job *job, size_t bytes, json_t *row)
{
    const struct bench_options *options = job->options;
    struct average average = {.job = job, .count = bytes / gw_dtype_size(options->type)};
    bytes = bench_put_vector(row, average.count, options);

    int error = bench_slots_alloc(job, bytes, bench_slots_for(bytes), &average.slots);
    if (!error)
        error = open_gossip(&average, row);
    if (!error)
        error = choose_check(&average);
    if (!error)
        error = measure_rounds(&average, bytes, row);
    gw_gossip_close(average.gossip);
    bench_slots_free(job, &average.slots);
    gw_topology_close(average.topology);
    free(average.sources);
    free(average.sums);
    return error;
}

static const struct bench_column columns[] = {
    {"size", "(B)", "bytes", 10, 0, NULL},
    {"count", "(elements)", "count", 10, 0, NULL},
    {"type", NULL, "type", 5, 0, NULL},
    {"codec", NULL, "codec", 9, 0, NULL},
    {"time", "(us)", "time_us", 10, 2, NULL},
    {"99%", "(us)", "p99_us", 10, 2, NULL},
    {"algbw", "(GB/s)", "algbw_gb_per_s", 7, 2, NULL},
    {"busbw", "(GB/s)", "busbw_gb_per_s", 7, 2, NULL},
    {"wire", "(B)", "wire_bytes", 11, 0, NULL},
    {"#wrong", NULL, "wrong", 6, 0, NULL},
    {0},
};

const struct bench_operation bench_average = {
    .name = "average",
    .summary = "Neighbour averaging on a graph",
    .legend = "time is the median on the slowest rank; busbw is algbw x the most neighbours;\n"
              "# wire is what the busiest rank sends in a round, encoded and with headers.",
    .takes = BENCH_TAKES_SIZES | BENCH_TAKES_TYPE | BENCH_TAKES_GOSSIP | BENCH_TAKES_CODEC |
             BENCH_TAKES_MODEL,
    .ranks_min = 1,
    .min_bytes = 8,
    .max_bytes = 32 << 20,
    .columns = columns,
    .measure = measure,
};
