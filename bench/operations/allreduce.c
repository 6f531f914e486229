/* Allreduce, out of place and then in place. */
#include <errno.h>
#include <string.h>

#include "bench/job.h"
#include "bench/method/pattern.h"

#define IN_PLACE "in_place"

struct allreduce {
    struct bench_job *job;
    gw_coder *coder; /* NULL without a codec */
    size_t count;
    struct bench_slots in, out; /* the same memory when in place */
};

static struct pattern_vector vector_in(const struct allreduce *allreduce,
                                       const struct bench_slots *slots, unsigned slot)
{
    return (struct pattern_vector){bench_slot(slots, slot), allreduce->count,
                                   allreduce->job->options->type};
}

static void prepare(void *context, unsigned slot, uint64_t round)
{
    struct allreduce *allreduce = context;
    pattern_fill(vector_in(allreduce, &allreduce->in, slot), allreduce->job->rank, round);
}

static int run(void *context, unsigned first_slot, unsigned count)
{
    struct allreduce *allreduce = context;
    const struct bench_job *job = allreduce->job;
    gw_dtype type = job->options->type;
    gw_op op = job->options->op;
    int error = 0;
    for (unsigned slot = first_slot; slot < first_slot + count && !error; slot++) {
        void *in = bench_slot(&allreduce->in, slot), *out = bench_slot(&allreduce->out, slot);
        error = allreduce->coder
                    ? gw_coded_allreduce(allreduce->coder, in, out, allreduce->count, type, op)
                    : gw_allreduce(job->comm, in, out, allreduce->count, type, op);
    }
    return error;
}

static int check(void *context, unsigned slot, uint64_t round, uint64_t *wrong)
{
    struct allreduce *allreduce = context;
    const struct bench_job *job = allreduce->job;
    *wrong += pattern_check_reduced(vector_in(allreduce, &allreduce->out, slot), job->options->op,
                                    job->options->codec, job->size, round);
    if (allreduce->in.memory != allreduce->out.memory)
        *wrong += pattern_check(vector_in(allreduce, &allreduce->in, slot), job->rank, round);
    return 0;
}

static int synchronize(void *context)
{
    struct allreduce *allreduce = context;
    return gw_barrier(allreduce->job->comm);
}

static int measure_placement(struct allreduce *allreduce, size_t bytes, json_t *figures)
{
    struct bench_work work = {
        .context = allreduce,
        .slots = bench_slots_for(bytes),
        .prepare = prepare,
        .run = run,
        .check = check,
        .synchronize = synchronize,
    };
    struct bench_result result;
    int ranks = allreduce->job->size;
    int error = bench_job_measure(allreduce->job, &work, figures, &result);
    if (!error)
        bench_put_bandwidths(figures, bytes, &result, 2.0 * (ranks - 1) / ranks);
    return error;
}

static int open_coder(struct allreduce *allreduce)
{
    struct bench_job *job = allreduce->job;
    const char *codec = job->options->codec;
    if (strcmp(codec, "none") == 0)
        return 0;
    int error = gw_coder_open(job->comm, codec, NULL, &allreduce->coder);
    if (!error && pattern_codec_error(codec) < 0)
        return bench_fail(
            job, -ENOTSUP,
            "the benchmark cannot check an allreduce with codec %s; choose a dense one of "
            "2 bits or more",
            codec);
    return error;
}

static int measure(struct bench_job *job, size_t bytes, json_t *row)
{
    const struct bench_options *options = job->options;
    struct allreduce apart = {.job = job, .count = bytes / gw_dtype_size(options->type)};
    bytes = apart.count * gw_dtype_size(options->type);
    json_object_update_new(row, json_pack("{sI sI ss ss}", "bytes", (json_int_t)bytes, "count",
                                          (json_int_t)apart.count, "type",
                                          bench_type_name(options->type), "redop",
                                          bench_op_name(options->op)));

    int error = open_coder(&apart);
    if (!error)
        error = bench_slots_alloc(job, bytes, bench_slots_for(bytes), &apart.in);
    if (!error)
        error = bench_slots_alloc(job, bytes, bench_slots_for(bytes), &apart.out);
    if (!error)
        error = measure_placement(&apart, bytes, row);
    bench_slots_free(job, &apart.out);

    struct allreduce in_place = apart;
    in_place.out = apart.in;
    json_object_set_new(row, IN_PLACE, json_object());
    if (!error)
        error = measure_placement(&in_place, bytes, json_object_get(row, IN_PLACE));
    bench_slots_free(job, &apart.in);
    gw_coder_close(apart.coder);
    return error;
}

static const struct bench_column columns[] = {
    {"size", "(B)", "bytes", 10, 0, NULL},
    {"count", "(elements)", "count", 10, 0, NULL},
    {"type", NULL, "type", 5, 0, NULL},
    {"redop", NULL, "redop", 5, 0, NULL},
    {"time", "(us)", "time_us", 10, 2, NULL},
    {"algbw", "(GB/s)", "algbw_gb_per_s", 7, 2, NULL},
    {"busbw", "(GB/s)", "busbw_gb_per_s", 7, 2, NULL},
    {"#wrong", NULL, "wrong", 6, 0, NULL},
    {"time", "(us)", "time_us", 10, 2, IN_PLACE},
    {"algbw", "(GB/s)", "algbw_gb_per_s", 7, 2, IN_PLACE},
    {"busbw", "(GB/s)", "busbw_gb_per_s", 7, 2, IN_PLACE},
    {"#wrong", NULL, "wrong", 6, 0, IN_PLACE},
    {0},
};

const struct bench_operation bench_allreduce = {
    .name = "allreduce",
    .summary = "Allreduce, out of place and in place",
    .legend = "time is the median on the slowest rank; busbw is algbw x 2(n-1)/n.",
    .takes = BENCH_TAKES_SIZES | BENCH_TAKES_TYPE | BENCH_TAKES_OP | BENCH_TAKES_CODEC,
    .ranks_min = 1,
    .min_bytes = 8,
    .max_bytes = 32 << 20,
    .columns = columns,
    .measure = measure,
};
