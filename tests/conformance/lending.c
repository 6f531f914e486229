/*
 * A buffer is overwritten the moment that its call has been cancelled, interrupted or has failed.
 * No peer may then take the new contents for data, and nothing may write to it any more.
 */
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "tests/conformance/cases.h"
#include "tests/support/alarm.h"
#include "tests/support/buffer.h"
#include "tests/support/calls.h"
#include "tests/support/membership.h"

enum {
    READY,
    DONE
};

static double delay_of(unsigned turn)
{
    return 1e-4 * (1 + turn * 7 % 16);
}

/* Once this has returned, whatever was still on its way to this rank has arrived. */
static void flush_links(struct rank *r)
{
    MEET(r);
    OK(gw_barrier(r->comm));
    pass_around(r, 9, LARGE_BYTES, 9);
}

static void cancel_both_ends(struct rank *r, struct buffer *buffer, unsigned turn)
{
    gw_request *request;
    if (r->id == 0)
        fill(buffer->data, buffer->bytes, turn);
    MEET(r);
    OK(r->id == 0 ? gw_isend(r->comm, 1, 1, buffer->data, buffer->bytes, &request)
                  : gw_irecv(r->comm, 0, 1, buffer->data, buffer->bytes, &request));
    if (turn % 3 != (unsigned)r->id)
        sleep_seconds(delay_of(turn));
    int result = STEP(gw_cancel(&request, NULL));
    if (r->id == 1 && result == 0)
        HOLDS(buffer->data, buffer->bytes, turn);
    blank(buffer->data, buffer->bytes);
    CHECK_THAT(result == 0 || result == -ECANCELED, "it is %d", result);
    AGREE(r, result == 0);
    flush_links(r);
    CHECK(is_blank(buffer->data, buffer->bytes));
}

static void overwritten_after_cancel(struct rank *r)
{
    static const char *const kinds[] = {"heap", "pool", "registered"};
    for (size_t kind = 0; kind < COUNT_OF(kinds); kind++) {
        struct buffer buffer = buffer_new(r, kind == 1 ? POOL : HEAP, 4 * striped(SLOT_BYTES), 0);
        if (kind == 2)
            OK(gw_register(r->comm, buffer.data, buffer.bytes));
        for (unsigned turn = 0; turn < 3 + scaled(r, 12); turn++) {
            check_context("%s memory, turn %u", kinds[kind], turn);
            cancel_both_ends(r, &buffer, turn);
        }
        if (kind == 2)
            OK(gw_deregister(r->comm, buffer.data));
        buffer_free(&buffer);
    }
}

static void resume(struct rank *r, int rank)
{
    EQUAL(kill(atomic_load(&r->board->seats[rank].pid), SIGCONT), 0);
}

/*
 * The receiver has granted the message, and stops before it reads what is lent to it. So that it
 * cannot be quicker, the sender is stopped until then, and rank 2 lets it go on.
 */
static void overwritten_under_a_frozen_reader(struct rank *r)
{
    struct buffer buffer = buffer_of(r, (enum memory)r->variant, MIB, r->id);
    gw_request *request;
    pass_around(r, 1, LARGE_BYTES, 1);
    MEET(r);
    if (r->id == 0) {
        OK(gw_isend(r->comm, 1, 2, buffer.data, buffer.bytes, &request));
        AWAIT(r, READY, 1);
        EQUAL(raise(SIGSTOP), 0);
    } else if (r->id == 1) {
        OK(gw_probe(r->comm, 0, 2, GW_DEFAULT_TIMEOUT, NULL));
        post(r, READY);
        await_stopped(r, 0);
        OK(gw_irecv(r->comm, 0, 2, buffer.data, buffer.bytes, &request));
        EQUAL(raise(SIGSTOP), 0);
    } else {
        await_stopped(r, 1);
        resume(r, 0);
    }
    int result = r->id < 2 ? STEP(gw_wait(&request, GW_DEFAULT_TIMEOUT, NULL)) : 0;
    if (r->id == 1 && result == 0)
        HOLDS(buffer.data, buffer.bytes, 0);
    blank(buffer.data, buffer.bytes);
    CHECK_THAT(result == 0 || result == -ECONNRESET, "it is %d", result);
    if (r->id == 0)
        resume(r, 1);
    MEET(r);
    rank_close(r);
    CHECK(is_blank(buffer.data, buffer.bytes));
    buffer_free(&buffer);
}

/* ---- Collectives ---- */

/* Small whole numbers, so that sums, means of two and bf16 are exact. */
static float input_of(int rank, size_t index)
{
    return (float)(1 + 2 * rank + (int)(index % 7));
}

static void fill_inputs(struct buffer *buffer, int rank)
{
    for (size_t i = 0; i < buffer->bytes / sizeof(float); i++)
        ((float *)buffer->data)[i] = input_of(rank, i);
}

struct trial {
    gw_comm *comm;
    enum call call;
    size_t count;
    struct buffer in, out, expected;
};

static bool is_broadcast(enum call call)
{
    return call == CALL_BROADCAST || call == CALL_CODED_BROADCAST;
}

static float output_of(const struct rank *r, const struct trial *trial, size_t index)
{
    if (is_broadcast(trial->call))
        return input_of(r->size - 1, index);
    if (trial->call == CALL_ALLGATHER)
        return input_of((int)(index / trial->count), index % trial->count);
    index += trial->call == CALL_REDUCE_SCATTER ? (size_t)r->id * trial->count : 0;
    float sum = 0;
    for (int rank = 0; rank < r->size; rank++)
        sum += input_of(rank, index);
    return sum;
}

static struct trial trial_of(struct rank *r, enum call call, enum memory memory)
{
    size_t count = striped(SLOT_BYTES), bytes = count * sizeof(float), all = bytes * r->size;
    struct trial trial = {.call = call,
                          .count = count,
                          .in = buffer_new(r, memory, all, 0),
                          .out = buffer_new(r, memory, all, 0),
                          .expected = buffer_new(r, HEAP, call == CALL_ALLGATHER ? all : bytes, 0)};
    fill_inputs(&trial.in, r->id);
    for (size_t i = 0; i < trial.expected.bytes / sizeof(float); i++)
        ((float *)trial.expected.data)[i] = output_of(r, &trial, i);
    OK(gw_split(r->comm, 0, 0, &trial.comm));
    check_context("%s in the %s", call_name(call), memory_name(memory));
    return trial;
}

static int repeat_until_failure(struct trial *trial)
{
    for (;;) {
        if (is_broadcast(trial->call))
            memcpy(trial->out.data, trial->in.data, trial->expected.bytes);
        int result = STEP(make_call(trial->comm, trial->call, trial->in.data, trial->out.data,
                                    trial->count, GW_F32));
        if (result == 0)
            CHECK(memcmp(trial->out.data, trial->expected.data, trial->expected.bytes) == 0);
        blank(trial->out.data, trial->out.bytes);
        if (result == 0)
            continue;
        blank(trial->in.data, trial->in.bytes);
        return result;
    }
}

static void trial_end(struct trial *trial)
{
    CHECK(is_blank(trial->in.data, trial->in.bytes));
    CHECK(is_blank(trial->out.data, trial->out.bytes));
    OK(gw_close(trial->comm));
    buffer_free(&trial->in);
    buffer_free(&trial->out);
    buffer_free(&trial->expected);
}

static void overwritten_after_an_interrupted_collective(struct rank *r)
{
    for (unsigned turn = 0; turn < 2 * CALLS_WITH_TENSORS * (unsigned)r->variant; turn++) {
        struct trial trial = trial_of(r, turn / 2 % CALLS_WITH_TENSORS, turn % 2 ? POOL : HEAP);
        bool interrupted = r->id == (r->size - 1 + (int)turn / (2 * CALLS_WITH_TENSORS)) % r->size;
        struct alarm alarm;
        MEET(r);
        if (interrupted)
            alarm_set(&alarm, r, delay_of(turn));
        RETURNS(repeat_until_failure(&trial), interrupted ? -EINTR : -ECONNRESET);
        if (interrupted)
            alarm_end(&alarm);
        flush_links(r);
        trial_end(&trial);
    }
}

static void die_soon(struct worker *worker)
{
    sleep_seconds(0.005);
    rank_die(worker->rank);
}

static void overwritten_after_a_death(struct rank *r)
{
    struct trial trial = trial_of(r, CALL_ALLREDUCE, (enum memory)r->variant);
    struct worker killer;
    MEET(r);
    if (r->id == 2)
        worker_start(&killer, r, die_soon, 0, NULL);
    RETURNS(repeat_until_failure(&trial), -ECONNRESET);
    struct rank survivor = *r;
    survivor.next = survivor.previous = 1 - r->id;
    pass_around(&survivor, 9, LARGE_BYTES, 9);
    leave_together(r, 2);
    trial_end(&trial);
}

/* A death is logged before the lanes hear of it. */
static void hold_up_the_news(void *context, gw_level level, const char *text)
{
    (void)context, (void)level, (void)text;
    sleep_seconds(0.05);
}

static void stop_once_waiting(struct worker *worker)
{
    for (bool waiting = false; !waiting; sleep_seconds(0.002)) {
        char *report;
        OK(gw_report(worker->shared, GW_REPORT_TEXT, 0, &report));
        waiting = strstr(report, "in gw_broadcast") || posted(worker->rank, DONE);
        free(report);
    }
    EQUAL(raise(SIGSTOP), 0);
}

/*
 * Rank 1 dies, which fails the root's broadcast. Rank 0 could still finish it: it is frozen in the
 * call, has been sent all that it needs, and reads that before it hears any news.
 */
static void overwritten_after_a_death_under_a_frozen_reader(struct rank *r)
{
    struct trial trial = trial_of(r, CALL_BROADCAST, POOL);
    struct worker worker;
    memcpy(trial.out.data, trial.in.data, trial.expected.bytes);
    OK(make_call(trial.comm, trial.call, NULL, trial.out.data, trial.count, GW_F32));
    MEET(r);
    if (r->id == 1) {
        AWAIT(r, READY, 1);
        sleep_seconds(0.05);
        rank_die(r);
    } else if (r->id == 0) {
        OK(gw_set_log_callback(hold_up_the_news, NULL));
        OK(gw_set_log_level(GW_LEVEL_INFO));
        worker_start(&worker, r, stop_once_waiting, 0, r->comm);
    } else {
        await_stopped(r, 0);
        post(r, READY);
    }
    RETURNS(repeat_until_failure(&trial), -ECONNRESET);
    post(r, DONE);
    if (r->id == 0)
        worker_join(&worker);
    else
        resume(r, 0);
    leave_together(r, 2);
    trial_end(&trial);
}

/* ---- Rounds of two ranks ---- */

/* Each element is mixed with what the partner had when it called, or not at all. */
static void check_mixed_or_own(const struct rank *r, const struct buffer *x)
{
    const float *values = (const float *)x->data;
    for (size_t i = 0; i < x->bytes / sizeof(float); i++)
        CHECK_THAT(values[i] == input_of(r->id, i) ||
                       values[i] == (input_of(0, i) + input_of(1, i)) / 2,
                   "element %zu is %g", i, values[i]);
}

static gw_gossip *open_pair(struct rank *r, const struct buffer *x, double deadline)
{
    gw_gossip *gossip;
    gw_gossip_options options = {.size = sizeof options, .deadline = deadline};
    gw_tensor tensor = {x->bytes / sizeof(float), GW_F32, NULL};
    OK(gw_gossip_open_list(r->comm, &options, &tensor, 1, &gossip));
    return gossip;
}

/* In the first turns the partner comes only afterwards, and finds the shards that were lent. */
static void interrupt_a_pair(struct rank *r, struct buffer *x, unsigned turn)
{
    gw_gossip *gossip = open_pair(r, x, 0);
    if (r->id == 0) {
        struct alarm alarm;
        int result;
        fill_inputs(x, r->id);
        alarm_set(&alarm, r, turn < 2 ? 0.01 : 4 * delay_of(turn));
        while ((result = STEP(gw_gossip_average(gossip, x->data))) == 0)
            fill_inputs(x, r->id);
        blank(x->data, x->bytes);
        RETURNS(result, -EINTR);
        post(r, DONE);
        alarm_end(&alarm);
    } else {
        AWAIT(r, DONE, turn < 2 ? turn + 1 : 0);
        do {
            fill_inputs(x, r->id);
            OK(gw_gossip_average(gossip, x->data));
            check_mixed_or_own(r, x);
        } while (gw_gossip_lost(gossip, NULL, 0) == 0);
        blank(x->data, x->bytes);
    }
    flush_links(r);
    CHECK(is_blank(x->data, x->bytes));
    gw_gossip_close(gossip);
}

static void overwritten_after_an_interrupted_round(struct rank *r)
{
    for (unsigned turn = 0; turn < 4 + scaled(r, 8); turn++) {
        struct buffer x = buffer_new(r, turn % 2 ? POOL : HEAP, 2 * MIB, 0);
        check_context("turn %u", turn);
        interrupt_a_pair(r, &x, turn);
        buffer_free(&x);
    }
}

/* Rank 1 is late by more or less than the deadline, and in the first round by all of it. */
static void overwritten_after_a_deadline(struct rank *r)
{
    for (enum memory memory = HEAP; memory <= POOL; memory++) {
        struct buffer x = buffer_new(r, memory, 4 * striped(SLOT_BYTES), 0);
        gw_gossip *gossip = open_pair(r, &x, 1e-3);
        AWAIT(r, READY, r->id == 1 ? memory + 1 : 0);
        for (uint64_t round; (round = gw_gossip_round(gossip)) < 8 + scaled(r, 24);) {
            CHECK(is_blank(x.data, x.bytes));
            fill_inputs(&x, r->id);
            OK(gw_gossip_average(gossip, x.data));
            if (r->id == 1)
                check_mixed_or_own(r, &x);
            blank(x.data, x.bytes);
            if (r->id == 0 && round == 0) {
                EQUAL(gw_gossip_late(gossip, NULL, 0), 1);
                post(r, READY);
            }
            sleep_seconds(delay_of((unsigned)(round + 5 * r->id)));
        }
        flush_links(r);
        CHECK(is_blank(x.data, x.bytes));
        gw_gossip_close(gossip);
        buffer_free(&x);
    }
}

const struct test_case lending_cases[] = {
    CASE(overwritten_after_cancel, 2),
    VARIANT(overwritten_under_a_frozen_reader, "in_the_pool", POOL, 3, .flags = SIGNALLED,
            .peer_timeout = 1),
    VARIANT(overwritten_under_a_frozen_reader, "on_the_heap", HEAP, 3,
            .flags = SIGNALLED | ONLY_BY_NAME, .peer_timeout = 1),
    VARIANT(overwritten_after_an_interrupted_collective, "once", 1, 3),
    VARIANT(overwritten_after_an_interrupted_collective, "at_length", 30, 3, .flags = ONLY_BY_NAME),
    VARIANT(overwritten_after_a_death, "in_the_pool", POOL, 3, .flags = SIGNALLED),
    VARIANT(overwritten_after_a_death, "on_the_heap", HEAP, 3, .flags = SIGNALLED),
    CASE(overwritten_after_a_death_under_a_frozen_reader, 3, .flags = SIGNALLED | ONLY_BY_NAME,
         .peer_timeout = 2),
    CASE(overwritten_after_an_interrupted_round, 2),
    CASE(overwritten_after_a_deadline, 2),
    END_OF_CASES,
};
