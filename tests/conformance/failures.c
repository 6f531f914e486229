/* Ranks that are killed, frozen, or merely busy. */
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/conformance/cases.h"
#include "tests/support/averaging.h"
#include "tests/support/reduction.h"

enum {
    NOTICED,
    RESUMED,
    ENDED
};

/* No survivor leaves early, so the victim is the only rank that an error could name. */
static void survivors_meet(struct rank *r, unsigned counter)
{
    post(r, counter);
    AWAIT(r, counter, (unsigned)r->size - 1);
}

static void survivors_still_talk(struct rank *r, int victim)
{
    int next = r->next == victim ? (victim + 1) % r->size : r->next;
    int previous = r->previous == victim ? (victim + r->size - 1) % r->size : r->previous;
    SEND(r, next, 50, 100, r->id);
    RECEIVE(r, previous, 50, 100, previous);
}

enum call {
    RECV,
    LARGE_SEND,
    BARRIER,
    ALLREDUCE,
    ALLGATHER
};

static int call_that_needs(struct rank *r, int victim, struct buffer *in, struct buffer *out)
{
    size_t count = in->bytes / sizeof(float);
    switch ((enum call)r->variant) {
    case RECV:
        return gw_recv(r->comm, victim, 1, out->data, out->bytes, NULL);
    case LARGE_SEND:
        return gw_send(r->comm, victim, 1, in->data, in->bytes);
    case BARRIER:
        return gw_barrier(r->comm);
    case ALLREDUCE:
        return gw_allreduce(r->comm, in->data, out->data, count, GW_F32, GW_SUM);
    case ALLGATHER:
        return gw_allgather(r->comm, in->data, out->data, count / (size_t)r->size, GW_F32);
    }
    return 0;
}

static void outlive(struct rank *r, int victim)
{
    struct buffer in = buffer_of(r, r->id % 2 ? POOL : HEAP, MIB, 1);
    struct buffer out = buffer_new(r, POOL, MIB, 0);
    MEET(r);
    if (r->id == victim) {
        sleep_seconds(0.05);
        rank_die(r);
    }
    for (int attempt = 0; attempt < 2; attempt++) {
        RETURNS(call_that_needs(r, victim, &in, &out), -ECONNRESET);
        ERROR_NAMES_RANK(victim);
    }
    HOLDS(in.data, in.bytes, 1);
    RETURNS(gw_barrier(r->comm), -ECONNRESET);
    ERROR_NAMES_RANK(victim);
    survivors_still_talk(r, victim);
    survivors_meet(r, ENDED);
    buffer_free(&in);
    buffer_free(&out);
}

static void killed_during(struct rank *r)
{
    pass_around(r, 2, LARGE_BYTES, 1);
    sum_and_check(r, 30000, 1);
    outlive(r, r->variant % r->size);
}

/* Nobody has exchanged a byte with the victim, and most are not its neighbours in any sense. */
static void killed_stranger(struct rank *r)
{
    outlive(r, r->variant == RECV ? 0 : 5);
}

static void die_soon(struct worker *worker)
{
    sleep_seconds(patient(worker->rank, 0.03));
    rank_die(worker->rank);
}

/* Each allreduce gives the right result or an error. The kill lands wherever it lands. */
static void killed_amid_allreduces(struct rank *r)
{
    enum {
        VICTIM = 1
    };
    size_t count = scaled(r, 500000);
    struct buffer in = buffer_new(r, POOL, count * sizeof(int32_t), 0);
    struct buffer out = buffer_new(r, POOL, count * sizeof(int32_t), 0);
    int32_t *values = (int32_t *)in.data;
    OK(gw_barrier(r->comm));
    MEET(r);
    struct worker killer;
    if (r->id == VICTIM)
        worker_start(&killer, r, die_soon, 0, NULL);
    int result = 0;
    for (int32_t turn = 0; result == 0; turn++) {
        for (size_t i = 0; i < count; i++)
            values[i] = turn + (int32_t)i;
        result = STEP(gw_allreduce(r->comm, values, out.data, count, GW_I32, GW_SUM));
        for (size_t i = 0; result == 0 && i < count; i++)
            CHECK(((int32_t *)out.data)[i] == r->size * values[i]);
    }
    RETURNS(result, -ECONNRESET);
    ERROR_NAMES_RANK(VICTIM);
    survivors_meet(r, ENDED);
    buffer_free(&in);
    buffer_free(&out);
}

/* A message arrives whole or not at all, whichever end is killed. */
static void killed_amid_transfers(struct rank *r)
{
    int victim = r->variant;
    struct buffer buffer = buffer_of(r, POOL, scaled(r, 2 * FIRST_POOL_BYTES) + LARGE_BYTES, 1);
    OK(gw_barrier(r->comm));
    MEET(r);
    struct worker killer;
    if (r->id == victim)
        worker_start(&killer, r, die_soon, 0, NULL);
    int result = 0;
    while (result == 0 && r->id == 0)
        result = STEP(gw_send(r->comm, 1, 1, buffer.data, buffer.bytes));
    while (result == 0) {
        HOLDS(buffer.data, buffer.bytes, 1);
        blank(buffer.data, buffer.bytes);
        result = STEP(gw_recv(r->comm, 0, 1, buffer.data, buffer.bytes, NULL));
    }
    RETURNS(result, -ECONNRESET);
    ERROR_NAMES_RANK(victim);
    buffer_free(&buffer);
}

static void killed_ranks_are_reported_once(struct rank *r)
{
    if (r->id == 3)
        SEND(r, 0, 7, 100, 7);
    if (r->id == 0)
        OK(gw_probe(r->comm, 3, 7, GW_DEFAULT_TIMEOUT, &(gw_status){0}));
    MEET(r);
    if (r->id >= 2)
        rank_die(r);
    if (r->id == 1) {
        AWAIT(r, NOTICED, 1);
        sleep_seconds(0.02);
        SEND(r, 0, 1, 0, 0);
        AWAIT(r, ENDED, 1);
        return;
    }
    gw_status status;
    unsigned reported = 0;
    for (int death = 0; death < 2; death++) {
        RETURNS(gw_recv(r->comm, GW_ANY_PEER, 1, NULL, 0, &status), -ECONNRESET);
        CHECK(status.peer == 2 || status.peer == 3);
        ERROR_NAMES_RANK(status.peer);
        reported |= 1U << status.peer;
    }
    EQUAL(reported, 1U << 2 | 1U << 3);
    post(r, NOTICED);
    OK(gw_recv(r->comm, GW_ANY_PEER, 1, NULL, 0, &status));
    DESCRIBES(status, 1, 1, 0);
    /* What had arrived before the death can still be received. */
    RECEIVE(r, 3, 7, 100, 7);
    post(r, ENDED);
}

/* A data loader that outlives its rank holds none of the rank's connections open. */
static void killed_despite_a_living_child(struct rank *r)
{
    OK(gw_barrier(r->comm));
    MEET(r);
    if (r->id == 1) {
        if (fork() == 0) {
            alarm(r->board->time_limit);
            rank_await(r, NOTICED, 1);
            _exit(0);
        }
        rank_die(r);
    }
    RETURNS(gw_recv(r->comm, 1, 1, NULL, 0, NULL), -ECONNRESET);
    ERROR_NAMES_RANK(1);
    post(r, NOTICED);
}

static void frozen_rank_is_found(struct rank *r)
{
    enum {
        VICTIM = 1
    };
    struct averaging a = averaging_open(r, "ring", "none", GW_F32, striped(50000), POOL);
    averaging_round(&a, 1);
    MEET(r);
    if (r->id == VICTIM) {
        EQUAL(raise(SIGSTOP), 0);
        /* Back too late: it learns that it is out, rather than wait for ever. */
        RETURNS(gw_recv(r->comm, 0, 1, NULL, 0, NULL), -ECONNRESET);
        post(r, RESUMED);
        averaging_close(&a);
        return;
    }
    double start = seconds_now();
    averaging_fill(&a, 2);
    if (r->id == 0) {
        RETURNS(gw_recv(r->comm, VICTIM, 1, NULL, 0, NULL), -ECONNRESET);
        ERROR_NAMES_RANK(VICTIM);
    }
    OK(gw_gossip_average(a.gossip, a.x.data));
    RETURNS(gw_barrier(r->comm), -ECONNRESET);
    ERROR_NAMES_RANK(VICTIM);
    double timeouts = (seconds_now() - start) / patient(r, r->test->peer_timeout);
    CHECK_THAT(timeouts < 5, "it took %.1f times GW_PEER_TIMEOUT", timeouts);
    averaging_check(&a, 2, VICTIM);

    survivors_meet(r, NOTICED);
    if (r->id == 0)
        EQUAL(kill(atomic_load(&r->board->seats[VICTIM].pid), SIGCONT), 0);
    AWAIT(r, RESUMED, 1);
    survivors_still_talk(r, VICTIM);
    survivors_meet(r, ENDED);
    averaging_close(&a);
}

/* As after Ctrl-Z and fg, or a scheduler's suspend and resume. */
static void frozen_job_resumes_whole(struct rank *r)
{
    sum_and_check(r, 30000, 1);
    MEET(r);
    pid_t self = getpid();
    pid_t waker = fork();
    CHECK(waker >= 0);
    if (waker == 0) {
        kill(self, SIGSTOP);
        sleep_seconds(patient(r, 1.5 * r->test->peer_timeout) + 0.02 * r->id);
        _exit(kill(self, SIGCONT) != 0);
    }
    int status;
    EQUAL(waitpid(waker, &status, 0), waker);
    EQUAL(status, 0);
    sleep_seconds(0.1);
    sum_and_check(r, 30000, 2);
    pass_around(r, 1, LARGE_BYTES, 1);
}

static void busy_rank_is_not_dead(struct rank *r)
{
    OK(gw_barrier(r->comm));
    if (r->id == 0) {
        /* Away from the library, as in a long backward pass, with a send waiting for it. */
        sleep_seconds(patient(r, 2 * r->test->peer_timeout));
        RECEIVE(r, 1, 1, LARGE_BYTES, 1);
    } else if (r->id == 1) {
        SEND(r, 0, 1, LARGE_BYTES, 1);
    }
    sum_and_check(r, 30000, 1);
}

const struct test_case failure_cases[] = {
    VARIANT(killed_during, "recv", RECV, 3, .flags = SIGNALLED),
    VARIANT(killed_during, "large_send", LARGE_SEND, 3, .flags = SIGNALLED),
    VARIANT(killed_during, "barrier", BARRIER, 5, .flags = SIGNALLED),
    VARIANT(killed_during, "allreduce", ALLREDUCE, 4, .flags = SIGNALLED),
    VARIANT(killed_during, "allgather", ALLGATHER, 4, .flags = SIGNALLED),
    VARIANT(killed_stranger, "in_recv", RECV, 8, .flags = SIGNALLED),
    VARIANT(killed_stranger, "in_barrier", BARRIER, 8, .flags = SIGNALLED),
    CASE(killed_amid_allreduces, 3, .flags = SIGNALLED),
    VARIANT(killed_amid_transfers, "sender", 0, 2, .flags = SIGNALLED),
    VARIANT(killed_amid_transfers, "receiver", 1, 2, .flags = SIGNALLED),
    CASE(killed_ranks_are_reported_once, 4, .flags = SIGNALLED),
    CASE(killed_despite_a_living_child, 2, .flags = SIGNALLED, .peer_timeout = 1000),
    CASE(frozen_rank_is_found, 4, .flags = SIGNALLED, .peer_timeout = 1),
    CASE(frozen_job_resumes_whole, 3, .flags = SIGNALLED, .peer_timeout = 1),
    CASE(busy_rank_is_not_dead, 3, .peer_timeout = 1),
    END_OF_CASES,
};
