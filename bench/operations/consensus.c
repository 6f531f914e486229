/* Rounds on one vector, until the ranks nearly agree. */
#include <math.h>

#include "bench/job.h"
#include "bench/method/pattern.h"

#define WANTED_ERROR 0.01

enum {
    DEFAULT_ROUNDS_MAX = 10000,
    LOOK_EVERY = 32, /* of the rounds so far: looking takes longer than a round */
};

struct consensus {
    struct bench_job *job;
    gw_gossip *gossip;
    struct pattern_vector vector;
    size_t rounds;
    double seconds;
};

/* The Euclidean distance of all ranks together from the mean of their inputs. */
static int find_distance(const struct consensus *consensus, double *distance)
{
    struct bench_job *job = consensus->job;
    double squares = pattern_squares_from_mean(consensus->vector, job->size, 0);
    int error = job->ranks.combine(job->ranks.context, &squares, 1, BENCH_TOTAL);
    *distance = sqrt(squares);
    return error;
}

static int time_rounds(struct consensus *consensus, size_t rounds)
{
    struct bench_job *job = consensus->job;
    int error = gw_barrier(job->comm);
    double start = bench_now();
    for (size_t i = 0; i < rounds && !error; i++)
        error = gw_gossip_average(consensus->gossip, consensus->vector.data);
    double seconds = bench_now() - start;
    if (!error)
        error = job->ranks.combine(job->ranks.context, &seconds, 1, BENCH_MAXIMUM);
    consensus->seconds += seconds;
    consensus->rounds += rounds;
    return error;
}

static int converge(struct consensus *consensus, json_t *row)
{
    struct bench_job *job = consensus->job;
    int iterations = job->options->limits.iterations;
    size_t most = iterations == BENCH_AUTOMATIC ? DEFAULT_ROUNDS_MAX : (size_t)iterations;
    double first, before = INFINITY;
    pattern_fill(consensus->vector, job->rank, 0);
    int error = find_distance(consensus, &first);
    double distance = first;
    while (!error && distance > WANTED_ERROR * first && distance < before &&
           consensus->rounds < most) {
        size_t stretch = 1 + consensus->rounds / LOOK_EVERY, left = most - consensus->rounds;
        before = distance;
        error = time_rounds(consensus, stretch < left ? stretch : left);
        if (!error)
            error = find_distance(consensus, &distance);
    }
    job->wrong += !isfinite(distance);
    json_object_set_new(row, "rounds", json_integer((json_int_t)consensus->rounds));
    json_object_set_new(row, "error", json_real(first > 0 ? distance / first : 0));
    if (distance <= WANTED_ERROR * first)
        json_object_set_new(row, "time_us", json_real(consensus->seconds * 1e6));
    return error;
}

static int measure(struct bench_job *job, size_t bytes, json_t *row)
{
    const struct bench_options *options = job->options;
    size_t count = bytes / gw_dtype_size(options->type);
    struct consensus consensus = {.job = job, .vector = {NULL, count, options->type}};
    struct bench_slots slots;
    bytes = bench_put_vector(row, count, options);
    int error = bench_slots_alloc(job, bytes, 1, &slots);
    consensus.vector.data = slots.memory;
    if (!error)
        error = gw_gossip_open(job->comm, options->graph, options->codec, count, options->type,
                               &consensus.gossip);
    if (!error)
        error = converge(&consensus, row);
    gw_gossip_close(consensus.gossip);
    bench_slots_free(job, &slots);
    return error;
}

static const struct bench_column columns[] = {
    {"size", "(B)", "bytes", 10, 0, NULL},
    {"type", NULL, "type", 5, 0, NULL},
    {"codec", NULL, "codec", 14, 0, NULL},
    {"rounds", NULL, "rounds", 7, 0, NULL},
    {"time", "(us)", "time_us", 14, 2, NULL},
    {"error", "(rel.)", "error", 9, 6, NULL},
    {0},
};

const struct bench_operation bench_consensus = {
    .name = "consensus",
    .summary = "Rounds of averaging until the ranks agree to 1%",
    .legend = "error is the ranks' distance from the mean, over that at the start; time is that\n"
              "# of all rounds, and is missing if the error stopped falling above 0.01.",
    .takes = BENCH_TAKES_SIZES | BENCH_TAKES_TYPE | BENCH_TAKES_GOSSIP | BENCH_TAKES_CODEC,
    .ranks_min = 2,
    .min_bytes = 1 << 20,
    .max_bytes = 1 << 20,
    .columns = columns,
    .measure = measure,
};
