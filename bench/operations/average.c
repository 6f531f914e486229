/* Rounds of neighbour averaging. */
#include <errno.h>
#include <stdlib.h>

#include "bench/job.h"
#include "bench/method/pattern.h"

struct average {
    struct bench_job *job;
    gw_gossip *gossip;
    size_t count;
    struct bench_slots slots;
    struct pattern_mix mix;
    int *ranks;
    double *weights;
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

static int run(void *context, unsigned first_slot, unsigned count)
{
    struct average *average = context;
    int error = 0;
    for (unsigned slot = first_slot; slot < first_slot + count && !error; slot++)
        error = gw_gossip_average(average->gossip, bench_slot(&average->slots, slot));
    return error;
}

static int check(void *context, unsigned slot, uint64_t round, uint64_t *wrong)
{
    struct average *average = context;
    *wrong += pattern_check_mixed(vector_in(average, slot), &average->mix, round);
    return 0;
}

static int synchronize(void *context)
{
    struct average *average = context;
    return gw_barrier(average->job->comm);
}

static int learn_mix(struct average *average)
{
    struct bench_job *job = average->job;
    size_t most = (size_t)job->size;
    average->ranks = calloc(most, sizeof *average->ranks);
    average->weights = calloc(most, sizeof *average->weights);
    if (!average->ranks || !average->weights)
        return bench_fail(job, -ENOMEM, "out of memory");
    int neighbours = gw_gossip_neighbours(average->gossip, average->ranks, average->weights, most);
    if (neighbours < 0)
        return neighbours;
    average->mix = (struct pattern_mix){
        .rank = job->rank,
        .neighbours = (size_t)neighbours,
        .ranks = average->ranks,
        .weights = average->weights,
        .codec_error = pattern_codec_error(job->options->codec),
    };
    if (average->mix.codec_error < 0)
        return bench_fail(job, -ENOTSUP, "the benchmark cannot check the results of codec %s",
                          job->options->codec);
    return 0;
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
    double degree = (double)average->mix.neighbours;
    int error = job->ranks.combine(job->ranks.context, &degree, 1, BENCH_MAXIMUM);
    if (!error)
        error = bench_job_measure(job, &work, row, &result);
    if (error)
        return error;
    json_object_set_new(row, "neighbours", json_integer((json_int_t)degree));
    bench_put_bandwidths(row, bytes, &result, degree);
    return 0;
}

static int measure(struct bench_job *job, size_t bytes, json_t *row)
{
    const struct bench_options *options = job->options;
    struct average average = {.job = job, .count = bytes / gw_dtype_size(options->type)};
    bytes = average.count * gw_dtype_size(options->type);
    json_object_update_new(row, json_pack("{sI sI ss ss}", "bytes", (json_int_t)bytes, "count",
                                          (json_int_t)average.count, "type",
                                          bench_type_name(options->type), "codec", options->codec));

    int error = bench_slots_alloc(job, bytes, bench_slots_for(bytes), &average.slots);
    if (!error)
        error = gw_gossip_open(job->comm, options->graph, options->codec, average.count,
                               options->type, &average.gossip);
    if (!error)
        error = learn_mix(&average);
    if (!error)
        error = measure_rounds(&average, bytes, row);
    gw_gossip_close(average.gossip);
    bench_slots_free(job, &average.slots);
    free(average.weights);
    free(average.ranks);
    return error;
}

static const struct bench_column columns[] = {
    {"size", "(B)", "bytes", 10, 0, NULL},
    {"count", "(elements)", "count", 10, 0, NULL},
    {"type", NULL, "type", 5, 0, NULL},
    {"codec", NULL, "codec", 5, 0, NULL},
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
    .takes = BENCH_TAKES_SIZES | BENCH_TAKES_TYPE | BENCH_TAKES_GOSSIP,
    .ranks_min = 1,
    .min_bytes = 8,
    .max_bytes = 32 << 20,
    .columns = columns,
    .measure = measure,
};
