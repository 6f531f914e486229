#include "bench/method/measure.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define WARMUP_SHARE 0.2

enum {
    BATCH_BYTES = 32 * 1024,
    WARMUP_BATCHES_MIN = 2, /* the first may be a single iteration */
    TIMED_BATCHES_MIN = 3,
};

/* What the ranks agree on after a batch, each the maximum over ranks. */
enum {
    AGREED_ELAPSED,
    AGREED_WIRE_BYTES,
    AGREED_SAMPLES,
    AGREED_MAX = AGREED_SAMPLES + BENCH_BATCH_MAX,
};

/* The warm-up or the timed part. */
struct stage {
    int wanted; /* iterations, or BENCH_AUTOMATIC */
    double seconds;
    unsigned batches_min;
    double *samples; /* NULL discards them */

    double start, elapsed;
    double pace; /* seconds per iteration in the latest batch; 0 before the first */
    size_t batches, iterations, sample_count;
    double wire_bytes;
    uint64_t wrong;
};

/* In whole nanoseconds: on a host that has been up for months, a double would round them away. */
static int64_t nanoseconds(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (int64_t)time.tv_sec * 1000000000 + time.tv_nsec;
}

double bench_now(void)
{
    return (double)nanoseconds() * 1e-9;
}

unsigned bench_slots_for(size_t bytes)
{
    if (bytes <= BATCH_BYTES / BENCH_BATCH_MAX)
        return BENCH_BATCH_MAX;
    return bytes < BATCH_BYTES ? (unsigned)(BATCH_BYTES / bytes) : 1;
}

static uint64_t bytes_sent(const struct bench_ranks *ranks)
{
    return ranks->bytes_sent ? ranks->bytes_sent(ranks->context) : 0;
}

/* The only code between two readings of the clock. */
static int time_samples(const struct bench_work *work, unsigned count, unsigned per_sample,
                        double *samples)
{
    int64_t before = nanoseconds();
    for (unsigned i = 0; i < count; i++) {
        int error = work->run(work->context, i * per_sample, per_sample);
        if (error)
            return error;
        int64_t after = nanoseconds();
        samples[i] = work->untimed ? 0 : (double)(after - before) * 1e-9 / per_sample;
        before = after;
    }
    return 0;
}

static int time_batch(struct bench_ranks *ranks, const struct bench_work *work, unsigned count,
                      struct stage *stage)
{
    /* Twice, because a rank that fell asleep in the first leaves it late. */
    int error = work->synchronize(work->context);
    if (!error)
        error = work->synchronize(work->context);
    if (error)
        return error;

    double agreed[AGREED_MAX] = {0};
    unsigned samples = work->time_each ? count : 1;
    uint64_t sent = bytes_sent(ranks);
    error = time_samples(work, samples, work->time_each ? 1 : count, &agreed[AGREED_SAMPLES]);
    if (error)
        return error;
    agreed[AGREED_WIRE_BYTES] = (double)(bytes_sent(ranks) - sent);
    agreed[AGREED_ELAPSED] = bench_now() - stage->start;

    /* This also keeps a fast rank's checking off the cores and memory of one still being timed. */
    error = ranks->combine(ranks->context, agreed, AGREED_SAMPLES + samples, BENCH_MAXIMUM);
    if (error)
        return error;
    if (stage->samples)
        memcpy(stage->samples + stage->sample_count, &agreed[AGREED_SAMPLES],
               samples * sizeof(double));
    stage->sample_count += samples;
    stage->wire_bytes += agreed[AGREED_WIRE_BYTES];
    stage->elapsed = agreed[AGREED_ELAPSED];
    stage->pace = agreed[AGREED_SAMPLES + samples - 1];
    return 0;
}

static int run_batch(struct bench_ranks *ranks, const struct bench_work *work, unsigned count,
                     struct stage *stage)
{
    uint64_t first_round = ranks->next_round;
    ranks->next_round += count;
    for (unsigned slot = 0; slot < count; slot++)
        work->prepare(work->context, slot, first_round + slot);
    int error = time_batch(ranks, work, count, stage);
    for (unsigned slot = 0; slot < count && !error; slot++)
        error = work->check(work->context, slot, first_round + slot, &stage->wrong);
    stage->batches++;
    stage->iterations += count;
    return error;
}

static size_t most_iterations(int wanted)
{
    return wanted == BENCH_AUTOMATIC ? BENCH_ITERATIONS_MAX : (size_t)wanted;
}

static bool time_is_up(const struct stage *stage)
{
    return stage->wanted == BENCH_AUTOMATIC && stage->batches >= stage->batches_min &&
           stage->elapsed >= stage->seconds;
}

/* Where iterations take milliseconds, full batches would overrun the time many times over. */
static size_t batch_length(const struct bench_work *work, const struct stage *stage)
{
    if (stage->wanted != BENCH_AUTOMATIC || work->whole_batches)
        return work->slots;
    double fitting = stage->pace > 0 ? stage->seconds / stage->batches_min / stage->pace : 1;
    return (size_t)fmax(1, fmin(fitting, work->slots));
}

static int run_stage(struct bench_ranks *ranks, const struct bench_work *work, struct stage *stage)
{
    size_t most = most_iterations(stage->wanted);
    int error = 0;
    stage->start = bench_now();
    while (!error && stage->iterations < most && !time_is_up(stage)) {
        size_t left = most - stage->iterations;
        size_t length = batch_length(work, stage);
        error = run_batch(ranks, work, (unsigned)(left < length ? left : length), stage);
    }
    return error;
}

static int conclude(struct bench_ranks *ranks, struct stage *timed, uint64_t own_wrong,
                    struct bench_result *result)
{
    double wrong = (double)own_wrong;
    int error = ranks->combine(ranks->context, &wrong, 1, BENCH_TOTAL);
    *result = (struct bench_result){
        .time = bench_summarize(timed->samples, timed->sample_count),
        .iterations = timed->iterations,
        /* The sum comes from the code under test, which must not be able to hide our own count. */
        .wrong = wrong > (double)own_wrong ? (uint64_t)wrong : own_wrong,
        .wire_bytes = timed->wire_bytes / (double)timed->iterations,
    };
    return error;
}

int bench_measure(struct bench_ranks *ranks, const struct bench_work *work,
                  const struct bench_limits *limits, struct bench_result *result)
{
    struct stage warmup = {
        .wanted = limits->warmup,
        .seconds = limits->seconds * WARMUP_SHARE,
        .batches_min = WARMUP_BATCHES_MIN,
    };
    struct stage timed = {
        .wanted = limits->iterations,
        .seconds = limits->seconds,
        .batches_min = TIMED_BATCHES_MIN,
        .samples = malloc(most_iterations(limits->iterations) * sizeof(double)),
    };
    if (!timed.samples)
        return -ENOMEM;
    int error = run_stage(ranks, work, &warmup);
    timed.pace = warmup.pace;
    if (!error)
        error = run_stage(ranks, work, &timed);
    if (!error)
        error = conclude(ranks, &timed, warmup.wrong + timed.wrong, result);
    free(timed.samples);
    return error;
}
