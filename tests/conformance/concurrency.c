/* Many threads on one communicator, and operations that ranks start in different orders. */
#include <string.h>

#include "tests/conformance/cases.h"
#include "tests/support/averaging.h"
#include "tests/support/reduction.h"

enum {
    THREADS = 8 /* more than any run of the suite has lanes */
};

static void exchange_on_own_tag(struct worker *worker)
{
    struct rank *r = worker->rank;
    for (uint64_t turn = 0; turn < 10 + scaled(r, 100); turn++) {
        uint64_t seed = turn * THREADS + (uint64_t)worker->index;
        size_t bytes = scramble(seed) % (seed % 7 == 0 ? LARGE_BYTES : 2000);
        pass_around(r, (uint32_t)worker->index, bytes, seed);
    }
}

static void threads_outnumber_lanes(struct rank *r)
{
    workers_run(r, exchange_on_own_tag, THREADS, NULL);
}

enum {
    SHARED_MESSAGES = 50 * THREADS
};

static void send_or_take_numbers(struct worker *worker)
{
    struct rank *r = worker->rank;
    atomic_int *seen = worker->shared;
    int latest[THREADS];
    memset(latest, -1, sizeof latest);
    for (int number = worker->index; number < SHARED_MESSAGES; number += THREADS) {
        if (r->id == 0) {
            OK(gw_send(r->comm, 1, 1, &number, sizeof number));
            continue;
        }
        int taken;
        OK(gw_recv(r->comm, 0, 1, &taken, sizeof taken, NULL));
        CHECK(taken >= 0 && taken < SHARED_MESSAGES);
        EQUAL(atomic_fetch_add_explicit(&seen[taken], 1, memory_order_relaxed), 0);
        CHECK(taken > latest[taken % THREADS]);
        latest[taken % THREADS] = taken;
    }
}

/* Each message reaches exactly one thread, and those of one sending thread stay in order. */
static void threads_share_one_tag(struct rank *r)
{
    atomic_int seen[SHARED_MESSAGES] = {0};
    workers_run(r, send_or_take_numbers, THREADS, seen);
}

/* ---- Independent operations ---- */

enum activity {
    ROUND_ON_RING,
    ROUND_ON_FULL,
    ALLREDUCE,
    MESSAGE,
    ACTIVITIES
};

struct workload {
    struct averaging ring;
    struct averaging full;
    size_t count;
    uint64_t seed;
};

static struct workload workload_open(struct rank *r, size_t count)
{
    struct workload load = {.count = count};
    load.ring = averaging_open(r, "ring", "none", GW_F32, load.count, POOL);
    load.full = averaging_open(r, "full", "int8", GW_F32, load.count, HEAP);
    return load;
}

static void workload_close(struct workload *load)
{
    averaging_close(&load->ring);
    averaging_close(&load->full);
}

static void perform(struct rank *r, struct workload *load, enum activity activity)
{
    if (activity == ROUND_ON_RING)
        averaging_round(&load->ring, load->seed);
    else if (activity == ROUND_ON_FULL)
        averaging_round(&load->full, load->seed);
    else if (activity == ALLREDUCE)
        sum_and_check(r, load->count, load->seed);
    else
        pass_around(r, 1, load->count * sizeof(float), load->seed);
}

static void perform_own_activity(struct worker *worker)
{
    perform(worker->rank, worker->shared, (enum activity)worker->index);
}

/* The activity at a position in the permutation with this number. */
static enum activity permuted(unsigned permutation, unsigned position)
{
    enum activity order[ACTIVITIES] = {ROUND_ON_RING, ROUND_ON_FULL, ALLREDUCE, MESSAGE};
    for (unsigned i = 0; i <= position; permutation /= ACTIVITIES - i, i++) {
        unsigned pick = i + permutation % (ACTIVITIES - i);
        enum activity picked = order[pick];
        order[pick] = order[i];
        order[i] = picked;
    }
    return order[position];
}

/* One rank takes the activities one by one, in every order. The others have all under way. */
static void orders_differ_between_ranks(struct rank *r)
{
    struct workload load = workload_open(r, 2000 + scaled(r, 80000));
    for (unsigned permutation = 0; permutation < 24; permutation++) {
        load.seed = permutation;
        if (permutation % (unsigned)r->size != (unsigned)r->id) {
            workers_run(r, perform_own_activity, ACTIVITIES, &load);
        } else {
            sleep_seconds(0.003);
            for (unsigned position = 0; position < ACTIVITIES; position++)
                perform(r, &load, permuted(permutation, position));
        }
        MEET(r);
    }
    workload_close(&load);
}

/* With one thread per rank: a message is under way across a round and a collective. */
static void orders_differ_without_threads(struct rank *r)
{
    struct workload load = workload_open(r, striped(40000));
    struct buffer out = buffer_of(r, POOL, scaled(r, 2 * BUDGET_BYTES), r->id);
    gw_request *request;
    OK(gw_isend(r->comm, r->next, 2, out.data, out.bytes, &request));
    SEND(r, r->next, 3, 8, 0);
    for (int step = 0; step < MESSAGE; step++) {
        if (step == r->id)
            RECEIVE(r, r->previous, 2, out.bytes, r->previous);
        perform(r, &load, (enum activity)step);
    }
    RECEIVE(r, r->previous, 3, 8, 0);
    OK(gw_wait(&request, GW_DEFAULT_TIMEOUT, NULL));
    buffer_free(&out);
    workload_close(&load);
}

static void average_on_own_thread(struct worker *worker)
{
    averaging_round(worker->shared, 1);
}

/* A round larger than every window waits for its partner, who first wants a message. */
static void orders_round_then_message(struct rank *r)
{
    size_t count = scaled(r, BUDGET_BYTES / sizeof(float)) + 100000;
    struct averaging a = averaging_open(r, "ring", "none", GW_F32, count, HEAP);
    if (r->id == 0) {
        struct worker averager;
        worker_start(&averager, r, average_on_own_thread, 0, &a);
        sleep_seconds(patient(r, 0.15));
        SEND(r, 1, 1, 8, 1);
        SEND(r, 1, 1, LARGE_BYTES, 2);
        worker_join(&averager);
    } else {
        RECEIVE(r, 0, 1, 8, 1);
        RECEIVE(r, 0, 1, LARGE_BYTES, 2);
        averaging_round(&a, 1);
    }
    averaging_close(&a);
}

static void block_or_unblock(struct worker *worker)
{
    struct rank *r = worker->rank;
    uint32_t tag = 100 + (uint32_t)worker->index;
    if (worker->index == 0)
        OK(gw_barrier(r->comm));
    else if (worker->index == 1)
        averaging_round(worker->shared, 1);
    else if (worker->index % 2 == r->id)
        SEND(r, r->next, tag, LARGE_BYTES, tag);
    else
        RECEIVE(r, r->next, tag, LARGE_BYTES, tag);
}

/* Rank 0 has threads stuck in every kind of call, while another talks. */
static void threads_blocked_hold_up_no_other(struct rank *r)
{
    struct workload load = workload_open(r, striped(40000));
    struct worker blocked[THREADS];
    for (int i = 0; r->id == 0 && i < THREADS; i++)
        worker_start(&blocked[i], r, block_or_unblock, i, &load.ring);
    sleep_seconds(0.02);
    for (uint64_t turn = 0; turn < 20; turn++)
        pass_around(r, 1, turn % 4 ? 64 : LARGE_BYTES, turn);
    averaging_round(&load.full, 1);
    for (int i = THREADS; i-- > 0;) {
        if (r->id == 1)
            worker_start(&blocked[i], r, block_or_unblock, i, &load.ring);
        worker_join(&blocked[i]);
    }
    workload_close(&load);
}

static void average_own_handle(struct worker *worker)
{
    struct averaging *handles = worker->shared;
    for (uint64_t round = 0; round < 10; round++)
        averaging_round(&handles[worker->index], round * THREADS + (uint64_t)worker->index);
    averaging_close(&handles[worker->index]);
}

/* Handles that look alike must not take each other's shards. */
static void threads_average_several_handles(struct rank *r)
{
    struct averaging handles[THREADS];
    for (int i = 0; i < THREADS; i++)
        handles[i] = averaging_open(r, "ring", i < 6 ? "none" : "bf16", GW_F32,
                                    i % 2 ? 100 : 3000 + scaled(r, 60000), i < 4 ? POOL : HEAP);
    workers_run(r, average_own_handle, THREADS, handles);
}

static void churn_the_pool(struct worker *worker)
{
    struct buffer held[8];
    for (uint64_t turn = 0; turn < 12 * COUNT_OF(held); turn++) {
        struct buffer *slot = &held[turn % COUNT_OF(held)];
        uint64_t seed = turn * THREADS + (uint64_t)worker->index;
        if (turn >= COUNT_OF(held)) {
            HOLDS(slot->data, slot->bytes, seed - COUNT_OF(held) * THREADS);
            buffer_free(slot);
        }
        size_t limit = seed % 5 == 0 ? scaled(worker->rank, MIB) : 5000;
        *slot = buffer_of(worker->rank, POOL, scramble(seed) % limit, seed);
        EQUAL((uintptr_t)slot->block % 64, 0);
    }
    for (size_t i = 0; i < COUNT_OF(held); i++)
        buffer_free(&held[i]);
}

static void threads_share_the_pool(struct rank *r)
{
    workers_run(r, churn_the_pool, THREADS, NULL);
}

static void fail_differently(struct worker *worker)
{
    uint64_t value;
    RETURNS(gw_counter(worker->rank->comm, "of_the_worker", &value), -ENOENT);
    ERROR_MENTIONS("of_the_worker");
}

static void threads_have_their_own_error(struct rank *r)
{
    uint64_t value;
    RETURNS(gw_counter(r->comm, "of_the_caller", &value), -ENOENT);
    workers_run(r, fail_differently, 2, NULL);
    OK(gw_barrier(r->comm));
    ERROR_MENTIONS("of_the_caller");
}

const struct test_case concurrency_cases[] = {
    CASE(threads_outnumber_lanes, 3),
    CASE(threads_share_one_tag, 2),
    CASE(threads_blocked_hold_up_no_other, 2),
    CASE(threads_average_several_handles, 3),
    CASE(threads_share_the_pool, 1),
    CASE(threads_have_their_own_error, 1),
    VARIANT(orders_differ_between_ranks, "2", 0, 2),
    VARIANT(orders_differ_between_ranks, "3", 0, 3),
    CASE(orders_differ_without_threads, 3),
    CASE(orders_round_then_message, 2),
    END_OF_CASES,
};
