#include "bench/operations/pair.h"

#include "bench/method/pattern.h"

static void prepare(void *context, unsigned slot, uint64_t round)
{
    struct pair *pair = context;
    if (pair->out.memory)
        pattern_fill_bytes(bench_slot(&pair->out, slot), pair->bytes, pair->job->rank, round);
    pair->received[slot] = SIZE_MAX;
}

static int check(void *context, unsigned slot, uint64_t round, uint64_t *wrong)
{
    struct pair *pair = context;
    if (!pair->in.memory)
        return 0;
    *wrong += pair->received[slot] != pair->bytes;
    *wrong += pattern_check_bytes(bench_slot(&pair->in, slot), pair->bytes, pair->partner, round);
    return 0;
}

static int synchronize(void *context)
{
    struct pair *pair = context;
    if (pair->partner == PAIR_NOBODY)
        return 0;
    gw_comm *comm = pair->job->comm;
    int error = gw_send(comm, pair->partner, PAIR_SIGNAL_TAG, NULL, 0);
    return error ? error : gw_recv(comm, pair->partner, PAIR_SIGNAL_TAG, NULL, 0, NULL);
}

static int stand_by(void *context, unsigned first_slot, unsigned count)
{
    (void)context, (void)first_slot, (void)count;
    return 0;
}

static int allocate(struct pair *pair, const struct pair_plan *plan)
{
    if (pair->partner == PAIR_NOBODY)
        return 0;
    int error = 0;
    if (plan->both_ways || pair->leads)
        error = bench_slots_alloc(pair->job, pair->bytes, plan->slots, &pair->out);
    if (!error && (plan->both_ways || !pair->leads))
        error = bench_slots_alloc(pair->job, pair->bytes, plan->slots, &pair->in);
    return error;
}

int pair_measure(struct bench_job *job, const struct pair_plan *plan, size_t bytes, json_t *row,
                 struct bench_result *result)
{
    int last = job->size - 1;
    struct pair pair = {
        .job = job,
        .partner = job->rank == 0 || job->rank == last ? last - job->rank : PAIR_NOBODY,
        .leads = job->rank == 0,
        .bytes = bytes,
    };
    struct bench_work work = {
        .context = &pair,
        .slots = plan->slots,
        .whole_batches = plan->whole_batches,
        .time_each = plan->time_each,
        .untimed = !pair.leads,
        .prepare = prepare,
        .run = pair.partner == PAIR_NOBODY ? stand_by : plan->run,
        .check = check,
        .synchronize = synchronize,
    };
    json_object_set_new(row, "bytes", json_integer((json_int_t)bytes));
    int error = allocate(&pair, plan);
    if (!error)
        error = bench_job_measure(job, &work, row, result);
    bench_slots_free(job, &pair.in);
    bench_slots_free(job, &pair.out);
    return error;
}
