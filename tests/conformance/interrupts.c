/* Ending every kind of wait from another thread or a signal, and going on afterwards. */
#include <signal.h>

#include "tests/conformance/cases.h"
#include "tests/support/alarm.h"
#include "tests/support/averaging.h"
#include "tests/support/calls.h"
#include "tests/support/coding.h"
#include "tests/support/membership.h"
#include "tests/support/reduction.h"

enum {
    DONE
};

/* Before the call, and most likely while it sleeps. The outcome must not depend on which. */
static const double delays[] = {0, 0.01};

static void interrupt_message_calls(struct rank *r, double delay)
{
    struct buffer buffer = buffer_of(r, POOL, LARGE_BYTES, 1);
    gw_coder *coder = coder_of(r, "bf16");
    const void *borrowed;
    gw_member_status member;
    size_t count = buffer.bytes / sizeof(float);
    INTERRUPTED(r, delay, gw_recv(r->comm, 1, 1, buffer.data, buffer.bytes, NULL));
    INTERRUPTED(r, delay, gw_recv(r->comm, GW_ANY_PEER, 1, buffer.data, buffer.bytes, NULL));
    INTERRUPTED(r, delay, gw_recv_borrow(r->comm, 1, 1, &borrowed, NULL));
    INTERRUPTED(r, delay, gw_probe(r->comm, 1, 1, GW_DEFAULT_TIMEOUT, NULL));
    INTERRUPTED(r, delay, gw_coded_recv(coder, 1, 1, buffer.data, count, GW_F32, NULL));
    INTERRUPTED(r, delay, gw_send(r->comm, 1, 1, buffer.data, buffer.bytes));
    INTERRUPTED(r, delay, gw_members_next(r->comm, &(uint64_t){0}, GW_DEFAULT_TIMEOUT, &member));
    HOLDS(buffer.data, buffer.bytes, 1);
    blank(buffer.data, buffer.bytes);
    INTERRUPTED(r, delay, gw_coded_send(coder, 1, 1, buffer.data, count, GW_F32));
    gw_coder_close(coder);
    buffer_free(&buffer);
}

static void interrupt_leaves_messages_as_they_were(struct rank *r)
{
    for (size_t i = 0; r->id == 0 && i < COUNT_OF(delays); i++)
        interrupt_message_calls(r, delays[i]);
    MEET(r);
    RETURNS(gw_probe(r->comm, GW_ANY_PEER, GW_ANY_TAG, 0, NULL), -ETIMEDOUT);
    MEET(r);
    pass_around(r, 1, LARGE_BYTES, 2);
    OK(gw_barrier(r->comm));
}

/* A loop that never has to wait must end too, and what only looks must go on working. */
static void interrupt_stays_raised_until_cleared(struct rank *r)
{
    SEND(r, r->next, 1, 8, 1);
    OK(gw_probe(r->comm, r->previous, 1, GW_DEFAULT_TIMEOUT, NULL));
    struct buffer in = buffer_new(r, HEAP, LARGE_BYTES, 0);
    gw_request *request;
    struct alarm alarm;
    alarm_set(&alarm, r, 0);
    OK(gw_irecv(r->comm, r->previous, 2, in.data, in.bytes, &request));
    for (int i = 0; i < 2; i++) {
        RETURNS(gw_recv(r->comm, r->previous, 1, in.data, in.bytes, NULL), -EINTR);
        RETURNS(gw_send(r->comm, r->next, 2, NULL, 0), -EINTR);
        RETURNS(gw_wait(&request, GW_DEFAULT_TIMEOUT, NULL), -EINTR);
        RETURNS(gw_wait(&request, 0, NULL), -ETIMEDOUT);
        OK(gw_probe(r->comm, r->previous, 1, 0, NULL));
    }
    EQUAL(gw_interrupt_clear(alarm.interrupt), 1);
    EQUAL(gw_interrupt_clear(alarm.interrupt), 0);
    RECEIVE(r, r->previous, 1, 8, 1);
    gw_interrupt_raise(alarm.interrupt);
    alarm_end(&alarm);
    INTERRUPTED(r, 0.01, gw_wait(&request, GW_DEFAULT_TIMEOUT, NULL));
    MEET(r);
    SEND(r, r->next, 2, LARGE_BYTES, 2);
    OK(gw_wait(&request, GW_DEFAULT_TIMEOUT, NULL));
    HOLDS(in.data, in.bytes, 2);
    buffer_free(&in);
}

/* Rank 0 is interrupted, rank 1 waits beside it, and rank 2 comes afterwards. */
static void interrupt_one_collective(struct rank *r, enum call call, double delay)
{
    size_t count = striped(SLOT_BYTES), bytes = count * sizeof(float) * (size_t)r->size;
    struct buffer in = buffer_new(r, POOL, bytes, 0), out = buffer_new(r, POOL, bytes, 0);
    struct rank group = *r, shrunk = *r;
    OK(gw_split(r->comm, 0, 0, &group.comm));
    check_context("%s, after %g s", call_name(call), delay);
    if (r->id == 0) {
        INTERRUPTED(r, delay, make_call(group.comm, call, in.data, out.data, count, GW_F32));
    } else if (r->id == 1) {
        RETURNS(make_call(group.comm, call, in.data, out.data, count, GW_F32), -ECONNRESET);
        ERROR_MENTIONS("rank 0 was interrupted");
        ERROR_MENTIONS(call_name(call));
    }
    MEET(r);
    if (r->id == 2) {
        int result = STEP(make_call(group.comm, call, in.data, out.data, count, GW_F32));
        CHECK_THAT(result == 0 || result == -ECONNRESET, "it is %d", result);
    }
    RETURNS(gw_barrier(group.comm), -ECONNRESET);
    MEET(r);
    pass_around(&group, 1, 100, 1);
    OK(gw_shrink(group.comm, &shrunk.comm, NULL));
    EQUAL(gw_size(shrunk.comm), r->size);
    sum_and_check(&shrunk, 100, 1);
    MEET(r);
    OK(gw_close(shrunk.comm));
    OK(gw_close(group.comm));
    buffer_free(&in);
    buffer_free(&out);
}

static void interrupt_fails_a_collective_everywhere(struct rank *r)
{
    for (enum call call = 0; call < CALLS; call++)
        for (size_t i = 0; i < COUNT_OF(delays); i++)
            interrupt_one_collective(r, call, delays[i]);
}

static void interrupt_one_round(struct rank *r, const char *codec, double deadline, double delay)
{
    gw_gossip_options options = {.size = sizeof options, .codec = codec, .deadline = deadline};
    size_t count = 2 * striped(SLOT_BYTES);
    struct buffer x = tensor_of(r, r->id, count, GW_F32, 1);
    gw_gossip *gossip;
    OK(gw_gossip_open_list(r->comm, &options, &(gw_tensor){count, GW_F32, NULL}, 1, &gossip));
    check_context("%s with a deadline of %g s, after %g s", codec, deadline, delay);
    if (r->id == 0) {
        INTERRUPTED(r, delay, gw_gossip_average(gossip, x.data));
        RETURNS(gw_gossip_average(gossip, x.data), -ECANCELED);
        ERROR_MENTIONS("interrupted");
    }
    MEET(r);
    if (r->id == 1) {
        OK(gw_gossip_average(gossip, x.data));
        /* All of the first round may have been sent. */
        if (gw_gossip_lost(gossip, NULL, 0) == 0)
            OK(gw_gossip_average(gossip, x.data));
        EQUAL(gw_gossip_lost(gossip, NULL, 0), 1);
    }
    OK(gw_barrier(r->comm));
    gw_gossip_close(gossip);
    buffer_free(&x);
}

static void interrupt_ends_a_handle(struct rank *r)
{
    for (size_t i = 0; i < COUNT_OF(delays); i++) {
        interrupt_one_round(r, "none", 0, delays[i]);
        interrupt_one_round(r, "int8", 0, delays[i]);
        interrupt_one_round(r, "none", 1000, delays[i]);
    }
}

static void interrupt_spares_a_round_in_flight(struct rank *r)
{
    struct averaging a = averaging_open(r, "ring", "none", GW_F32, 1000, HEAP);
    void *tensors[] = {a.x.data};
    averaging_fill(&a, 1);
    if (r->id == 0) {
        struct alarm alarm;
        alarm_set(&alarm, r, 0);
        OK(gw_gossip_start(a.gossip, tensors));
        alarm_end(&alarm);
        for (size_t i = 0; i < COUNT_OF(delays); i++)
            INTERRUPTED(r, delays[i], gw_gossip_finish(a.gossip, tensors));
    }
    MEET(r);
    OK(r->id == 0 ? gw_gossip_finish(a.gossip, tensors) : gw_gossip_average(a.gossip, a.x.data));
    averaging_check(&a, 1, NOBODY);
    averaging_round(&a, 2);
    averaging_close(&a);
}

/* A loop that ends at -EINTR must do so in a job of one rank too. */
static void interrupt_reaches_a_rank_alone(struct rank *r)
{
    float x[4] = {0};
    gw_gossip *gossip;
    OK(gw_gossip_open(r->comm, "ring", "none", COUNT_OF(x), GW_F32, &gossip));
    INTERRUPTED(r, 0, gw_gossip_average(gossip, x));
    gw_gossip_close(gossip);
    for (enum call call = 0; call < CALLS; call++) {
        gw_comm *group;
        check_context("%s", call_name(call));
        OK(gw_split(r->comm, 0, 0, &group));
        INTERRUPTED(r, 0, make_call(group, call, x, x, COUNT_OF(x), GW_F32));
        EQUAL(gw_collectives_completed(group), 0);
        OK(gw_close(group));
    }
}

static void interrupt_lets_shrink_be_called_again(struct rank *r)
{
    struct rank shrunk = *r;
    for (size_t i = 0; r->id < 2 && i < COUNT_OF(delays); i++)
        INTERRUPTED(r, delays[i], gw_shrink(r->comm, &shrunk.comm, NULL));
    MEET(r);
    /* A vote that was being taken back may still count, and then all must shrink once more. */
    gw_comm *earlier = NULL;
    int result;
    do {
        OK(gw_shrink(earlier ? earlier : r->comm, &shrunk.comm, NULL));
        OK(gw_close(earlier));
        earlier = shrunk.comm;
    } while ((result = STEP(gw_barrier(shrunk.comm))) == -ECONNRESET);
    RETURNS(result, 0);
    EQUAL(gw_size(shrunk.comm), r->size);
    OK(gw_close(shrunk.comm));
}

static void receive_until_interrupted(struct worker *worker)
{
    gw_interrupt_watch(worker->shared);
    RETURNS(gw_recv(worker->rank->comm, 1, 7, NULL, 0, NULL), -EINTR);
}

static void receive_undisturbed(struct worker *worker)
{
    RECEIVE(worker->rank, 1, 1, 100, 1);
}

/* One of them drives the lane and the others are parked. */
static void interrupt_ends_only_its_watchers(struct rank *r)
{
    if (r->id == 1) {
        AWAIT(r, DONE, 1);
        SEND(r, 0, 1, 100, 1);
        return;
    }
    struct alarm alarm;
    struct worker bystander;
    worker_start(&bystander, r, receive_undisturbed, 0, NULL);
    alarm_set(&alarm, r, 0.05);
    workers_run(r, receive_until_interrupted, 3, alarm.interrupt);
    alarm_end(&alarm);
    post(r, DONE);
    worker_join(&bystander);
}

static void wait_in_a_barrier(struct worker *worker)
{
    RETURNS(gw_barrier(worker->rank->comm), -ECONNRESET);
}

static void interrupt_reaches_a_thread_behind_another(struct rank *r)
{
    if (r->id == 0) {
        struct worker ahead;
        worker_start(&ahead, r, wait_in_a_barrier, 0, NULL);
        sleep_seconds(0.02);
        INTERRUPTED(r, 0.01, gw_barrier(r->comm));
        worker_join(&ahead);
    }
    MEET(r);
}

static void interrupt_open_alone(struct rank *r, const char *setting, const char *value)
{
    gw_config *config = rank_config(r);
    OK(gw_config_set(config, setting, value));
    for (size_t i = 0; i < COUNT_OF(delays); i++) {
        INTERRUPTED(r, 5 * delays[i], gw_open(config, &r->comm));
        CHECK(!r->comm);
    }
    gw_config_free(config);
}

static void interrupt_ends_a_meeting(struct rank *r)
{
    for (int alone = 0; alone < r->size; alone++) {
        if (r->id == alone) {
            interrupt_open_alone(r, "GW_REJOIN", NULL);
            interrupt_open_alone(r, "GW_REJOIN", "127.0.0.1");
        }
        MEET(r);
    }
    rank_open(r);
    pass_around(r, 1, 100, 1);
}

static void interrupt_ends_a_close(struct rank *r)
{
    pass_around(r, 1, 100, 1);
    MEET(r);
    if (r->id == 1) {
        EQUAL(raise(SIGSTOP), 0);
        return;
    }
    await_stopped(r, 1);
    INTERRUPTED(r, 0.01, gw_close(r->comm));
    ERROR_NAMES_RANK(1);
    r->comm = NULL;
    EQUAL(kill(atomic_load(&r->board->seats[1].pid), SIGCONT), 0);
}

/* ---- Signals ---- */

static _Atomic(gw_interrupt *) raised_by_handler;
static atomic_int signals_seen;

static void count_signal(int number)
{
    (void)number;
    signals_seen++;
    gw_interrupt_raise(raised_by_handler);
}

/* To the waiting thread, or to this one, which leaves that asleep. */
static void send_signal(struct worker *worker)
{
    sleep_seconds(0.01);
    pthread_t target = worker->shared ? *(pthread_t *)worker->shared : pthread_self();
    EQUAL(pthread_kill(target, worker->index), 0);
}

static void wait_for_signals(struct rank *r, gw_interrupt *interrupt, int number)
{
    pthread_t self = pthread_self();
    for (int to_self = 0; to_self < 2; to_self++) {
        struct worker sender;
        worker_start(&sender, r, send_signal, number, to_self ? &self : NULL);
        RETURNS(gw_recv(r->comm, r->next, 9, NULL, 0, NULL), -EINTR);
        worker_join(&sender);
        EQUAL(gw_interrupt_clear(interrupt), 1);
    }
}

static void interrupt_by_signal(struct rank *r)
{
    gw_interrupt *interrupt;
    OK(gw_interrupt_new(&interrupt));
    gw_interrupt_watch(interrupt);
    struct sigaction action = {.sa_handler = count_signal, .sa_flags = SA_RESTART};
    EQUAL(sigaction(SIGINT, &action, NULL), 0);
    raised_by_handler = interrupt;
    wait_for_signals(r, interrupt, SIGINT);

    raised_by_handler = NULL;
    OK(gw_interrupt_on_signal(interrupt, SIGINT));
    OK(gw_interrupt_on_signal(interrupt, SIGUSR2));
    RETURNS(gw_interrupt_on_signal(interrupt, SIGINT), -EEXIST);
    static const int uncatchable[] = {SIGKILL, SIGKILL, 0, -1, NSIG};
    for (size_t i = 0; i < COUNT_OF(uncatchable); i++)
        RETURNS(gw_interrupt_on_signal(interrupt, uncatchable[i]), -EINVAL);
    RETURNS(gw_interrupt_on_signal(NULL, SIGUSR1), -EINVAL);
    wait_for_signals(r, interrupt, SIGINT);
    wait_for_signals(r, interrupt, SIGUSR2);
    EQUAL(signals_seen, 4);

    gw_interrupt_free(interrupt);
    CHECK(!gw_interrupt_watch(NULL));
    CHECK(sigaction(SIGINT, NULL, &action) == 0 && action.sa_handler == count_signal);
    CHECK(sigaction(SIGUSR2, NULL, &action) == 0 && action.sa_handler == SIG_DFL);
    OK(gw_barrier(r->comm));
}

static struct sigaction below;

static void count_and_pass_on(int number, siginfo_t *info, void *context)
{
    signals_seen++;
    below.sa_sigaction(number, info, context);
}

/* The program puts a handler over ours that calls ours, and ours then goes over that one. */
static void interrupt_survives_a_ring_of_handlers(struct rank *r)
{
    (void)r;
    gw_interrupt *interrupt;
    struct sigaction above = {.sa_sigaction = count_and_pass_on, .sa_flags = SA_SIGINFO};
    OK(gw_interrupt_new(&interrupt));
    OK(gw_interrupt_on_signal(interrupt, SIGUSR2));
    EQUAL(sigaction(SIGUSR2, &above, &below), 0);
    gw_interrupt_free(interrupt);
    OK(gw_interrupt_new(&interrupt));
    OK(gw_interrupt_on_signal(interrupt, SIGUSR2));
    for (int turn = 1; turn <= 2; turn++) {
        EQUAL(raise(SIGUSR2), 0);
        EQUAL(signals_seen, turn);
        EQUAL(gw_interrupt_clear(interrupt), 1);
    }
    gw_interrupt_free(interrupt);
}

struct checking {
    struct rank *rank;
    int checks;
};

/* The message to itself needs the lane that the waiting call was driving. */
static int call_and_give_up_at_the_third(void *context)
{
    struct checking *checking = context;
    struct rank *r = checking->rank;
    gw_interrupt *watched = gw_interrupt_watch(NULL);
    SEND(r, r->id, 2, 8, 1);
    RECEIVE(r, r->id, 2, 8, 1);
    gw_interrupt_watch(watched);
    return ++checking->checks % 3 == 0;
}

static void interrupt_by_check(struct rank *r)
{
    struct checking checking = {r, 0};
    gw_interrupt *interrupt;
    gw_gossip *gossip;
    gw_member_status member;
    float x = 0;
    void *tensors[] = {&x};
    OK(gw_gossip_open(r->comm, "ring", "none", 1, GW_F32, &gossip));
    if (r->id == 0) {
        OK(gw_interrupt_new(&interrupt));
        OK(gw_interrupt_set_check(interrupt, call_and_give_up_at_the_third, &checking));
        OK(gw_gossip_start(gossip, tensors));
        gw_interrupt_watch(interrupt);
        RETURNS(gw_recv(r->comm, 1, 1, NULL, 0, NULL), -EINTR);
        EQUAL(gw_interrupt_clear(interrupt), 1);
        RETURNS(gw_members_next(r->comm, &(uint64_t){0}, GW_DEFAULT_TIMEOUT, &member), -EINTR);
        EQUAL(gw_interrupt_clear(interrupt), 1);
        RETURNS(gw_gossip_finish(gossip, tensors), -EINTR);
        EQUAL(checking.checks, 9);
        gw_interrupt_free(interrupt);
    }
    MEET(r);
    OK(r->id == 0 ? gw_gossip_finish(gossip, tensors) : gw_gossip_average(gossip, &x));
    gw_gossip_close(gossip);
}

const struct test_case interrupt_cases[] = {
    CASE(interrupt_leaves_messages_as_they_were, 2),
    CASE(interrupt_stays_raised_until_cleared, 2),
    CASE(interrupt_fails_a_collective_everywhere, 3),
    CASE(interrupt_ends_a_handle, 2),
    CASE(interrupt_spares_a_round_in_flight, 2),
    CASE(interrupt_ends_a_close, 2, .flags = SIGNALLED, .peer_timeout = 1000),
    CASE(interrupt_ends_only_its_watchers, 2),
    CASE(interrupt_lets_shrink_be_called_again, 3, .flags = ONLY_BY_NAME),
    CASE(interrupt_reaches_a_thread_behind_another, 2, .flags = ONLY_BY_NAME),
    CASE(interrupt_reaches_a_rank_alone, 1, .flags = ONLY_BY_NAME),
    CASE(interrupt_ends_a_meeting, 2, .flags = OPENS_ITSELF | ONLY_BY_NAME),
    CASE(interrupt_by_check, 2, .flags = ONLY_BY_NAME),
    CASE(interrupt_by_signal, 2, .flags = OWN_PROCESS | ONLY_BY_NAME),
    CASE(interrupt_survives_a_ring_of_handlers, 1, .flags = OWN_PROCESS | ONLY_BY_NAME),
    END_OF_CASES,
};
