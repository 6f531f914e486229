/* The timing method, on work that only records what it is asked to do. */
#include <errno.h>
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "bench/method/measure.h"

/* The other rank of this pretended job takes a day over everything. */
#define DAY 86400.0

struct recorder {
    char log[256]; /* Prepare, Synchronize, Run, Agree, Check */
    uint64_t rounds[BENCH_BATCH_MAX];
    uint64_t next_round;
    uint64_t sent;
    uint64_t wrong_round;
    uint64_t run_error_from; /* fail once this many rounds are prepared; 0 never */
    bool whole_batches;
};

static void note(struct recorder *recorder, char event)
{
    size_t used = strlen(recorder->log);
    assert_true(used + 1 < sizeof recorder->log);
    recorder->log[used] = event;
}

static void prepare(void *context, unsigned slot, uint64_t round)
{
    struct recorder *recorder = context;
    note(recorder, 'P');
    assert_int_equal(round, recorder->next_round++);
    recorder->rounds[slot] = round;
}

static int run(void *context, unsigned first_slot, unsigned count)
{
    struct recorder *recorder = context;
    note(recorder, 'R');
    assert_true(first_slot + count <= 2);
    recorder->sent += 100 * count;
    bool fails = recorder->run_error_from > 0 && recorder->next_round >= recorder->run_error_from;
    return fails ? -ECONNRESET : 0;
}

static int check(void *context, unsigned slot, uint64_t round, uint64_t *wrong)
{
    struct recorder *recorder = context;
    note(recorder, 'C');
    assert_int_equal(round, recorder->rounds[slot]);
    *wrong += round == recorder->wrong_round;
    return 0;
}

static int synchronize(void *context)
{
    struct recorder *recorder = context;
    note(recorder, 'S');
    recorder->sent += 7;
    return 0;
}

/* Its totals are broken, as those of the code under test could be. */
static int combine(void *context, double *values, size_t count, enum bench_combination how)
{
    note(context, 'A');
    for (size_t i = 0; i < count; i++)
        if (how == BENCH_TOTAL)
            values[i] = 0;
        else if (i != 1) /* which has the wire bytes */
            values[i] = DAY;
    return 0;
}

static uint64_t bytes_sent(void *context)
{
    return ((struct recorder *)context)->sent;
}

static int measure(struct recorder *recorder, struct bench_limits limits, bool time_each,
                   struct bench_result *result)
{
    struct bench_ranks ranks = {recorder, combine, bytes_sent, 0};
    struct bench_work work = {
        .context = recorder,
        .slots = 2,
        .whole_batches = recorder->whole_batches,
        .time_each = time_each,
        .prepare = prepare,
        .run = run,
        .check = check,
        .synchronize = synchronize,
    };
    return bench_measure(&ranks, &work, &limits, result);
}

static void every_iteration_is_prepared_and_checked_outside_the_timed_part(void **state)
{
    (void)state;
    struct recorder recorder = {.wrong_round = UINT64_MAX};
    struct bench_result result;
    assert_int_equal(measure(&recorder, (struct bench_limits){3, 1, 1}, false, &result), 0);
    assert_string_equal(recorder.log, "PSSRAC"
                                      "PPSSRACC"
                                      "PSSRAC"
                                      "A");
    assert_int_equal(result.iterations, 3);
    assert_int_equal(result.wrong, 0);
    assert_true(result.wire_bytes == 100);
    assert_true(result.time.min == DAY);
}

static void iterations_can_be_timed_one_by_one(void **state)
{
    (void)state;
    struct recorder recorder = {0};
    struct bench_result result;
    assert_int_equal(measure(&recorder, (struct bench_limits){2, 0, 1}, true, &result), 0);
    assert_string_equal(recorder.log, "PPSSRRACCA");
}

static void a_spent_budget_still_gives_a_warmup_and_three_batches(void **state)
{
    (void)state;
    struct recorder recorder = {0};
    struct bench_result result;
    struct bench_limits limits = {BENCH_AUTOMATIC, BENCH_AUTOMATIC, 1000};
    assert_int_equal(measure(&recorder, limits, false, &result), 0);
    assert_int_equal(result.iterations, 3);
    assert_int_equal(recorder.next_round, 5);

    recorder = (struct recorder){.whole_batches = true};
    assert_int_equal(measure(&recorder, limits, false, &result), 0);
    assert_int_equal(result.iterations, 6);
}

static void batches_are_full_while_time_allows(void **state)
{
    (void)state;
    struct recorder recorder = {.run_error_from = 5};
    struct bench_result result;
    struct bench_limits limits = {BENCH_AUTOMATIC, 0, 100 * DAY};
    assert_int_equal(measure(&recorder, limits, false, &result), -ECONNRESET);
    assert_string_equal(recorder.log, "PSSRAC"
                                      "PPSSRACC"
                                      "PPSSR");
}

static void a_wrong_warmup_counts_even_if_the_total_is_lost(void **state)
{
    (void)state;
    struct recorder recorder = {.wrong_round = 0};
    struct bench_result result;
    assert_int_equal(measure(&recorder, (struct bench_limits){2, 2, 1}, false, &result), 0);
    assert_int_equal(result.wrong, 1);
}

static void a_failure_stops_at_once(void **state)
{
    (void)state;
    struct recorder recorder = {.run_error_from = 1};
    struct bench_result result;
    assert_int_equal(measure(&recorder, (struct bench_limits){9, 9, 1}, true, &result),
                     -ECONNRESET);
    assert_string_equal(recorder.log, "PPSSR");
}

static void statistics_of_known_samples(void **state)
{
    (void)state;
    double samples[1000];
    for (int i = 0; i < 1000; i++)
        samples[i] = i * 7 % 1000 + 1;
    struct bench_statistics found = bench_summarize(samples, 1000);
    assert_true(found.min == 1 && found.max == 1000 && found.median == 500.5);
    assert_true(found.mean == 500.5 && found.p99 == 990 && found.p999 == 999);
    assert_true(fabs(found.stdev - sqrt(1000.0 * 1001 / 12)) < 1e-9);

    found = bench_summarize((double[]){9, 1, 2}, 3);
    assert_true(found.median == 2 && found.mean == 4 && found.p99 == 9);
    found = bench_summarize((double[]){5}, 1);
    assert_true(found.median == 5 && found.stdev == 0 && found.p999 == 5);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_iteration_is_prepared_and_checked_outside_the_timed_part),
        cmocka_unit_test(iterations_can_be_timed_one_by_one),
        cmocka_unit_test(a_spent_budget_still_gives_a_warmup_and_three_batches),
        cmocka_unit_test(batches_are_full_while_time_allows),
        cmocka_unit_test(a_wrong_warmup_counts_even_if_the_total_is_lost),
        cmocka_unit_test(a_failure_stops_at_once),
        cmocka_unit_test(statistics_of_known_samples),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
