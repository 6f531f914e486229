/* How soon a fault is known, whenever it comes. */
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/conformance/cases.h"
#include "tests/support/buffer.h"
#include "tests/support/membership.h"

enum {
    NOTICED,
    STRUCK,
};

static int draw_victim(struct rank *r)
{
    return (int)fault_draw(r, 0, (uint64_t)r->size);
}

static void strike_later(struct worker *worker)
{
    struct rank *r = worker->rank;
    sleep_seconds(1e-6 * (double)*(uint64_t *)worker->shared);
    fault_note(r);
    post(r, STRUCK);
    if (worker->index == SIGKILL)
        rank_die(r);
    EQUAL(raise(SIGSTOP), 0);
}

/* Every sum is right, until one fails. */
static int sum_until(struct rank *r, gw_comm *comm, int32_t turns)
{
    size_t count = striped(100000);
    struct buffer buffer = buffer_new(r, POOL, count * sizeof(int32_t), 0);
    int32_t *values = (int32_t *)buffer.data;
    int result = 0;
    for (int32_t turn = 0; result == 0 && turn < turns; turn++) {
        for (size_t i = 0; i < count; i++)
            values[i] = turn + (int32_t)i;
        result = STEP(gw_allreduce(comm, values, values, count, GW_I32, GW_SUM));
        for (size_t i = 0; result == 0 && i < count; i++)
            CHECK(values[i] == gw_size(comm) * (turn + (int32_t)i));
    }
    buffer_free(&buffer);
    return result;
}

static void detected_amid_shards(struct rank *r)
{
    int victim = draw_victim(r), signal = r->variant;
    uint64_t microseconds = fault_draw(r, 1, 30000);
    struct worker striker;
    MEET(r);
    if (r->id == victim)
        worker_start(&striker, r, strike_later, signal, &microseconds);
    RETURNS(sum_until(r, r->comm, INT32_MAX), -ECONNRESET);
    if (r->id == victim) {
        worker_join(&striker);
        leave_together(r, r->size);
        return;
    }
    AWAIT_MEMBER(r, victim, 0, GW_RANK_SILENT);
    known_within(r, victim, 1 + (signal == SIGSTOP ? r->test->peer_timeout : 0));

    gw_comm *survivors;
    OK(gw_shrink(r->comm, &survivors, NULL));
    EQUAL(gw_size(survivors), r->size - 1);
    OK(sum_until(r, survivors, 2));
    if (signal == SIGSTOP && gw_rank(survivors) == 0)
        EQUAL(kill(atomic_load(&r->board->seats[victim].pid), SIGCONT), 0);
    leave_together(r, r->size - (signal == SIGKILL));
    OK(gw_close(survivors));
}

/* Half of the others close too, and half wait for it. */
static void detected_in_close(struct rank *r)
{
    int victim = draw_victim(r);
    uint64_t microseconds = fault_draw(r, 1, 2000);
    struct worker striker;
    OK(sum_until(r, r->comm, 1));
    MEET(r);
    if (r->id == victim) {
        worker_start(&striker, r, strike_later, SIGKILL, &microseconds);
        rank_close(r);
        worker_join(&striker);
    }
    if (r->id % 2)
        RETURNS(gw_recv(r->comm, victim, 1, NULL, 0, NULL), -ECONNRESET);
    rank_close(r);
    AWAIT(r, STRUCK, 1);
    known_within(r, victim, 1);
}

/* One rank never comes, so the meeting is still on when the victim dies. */
static void detected_at_the_meeting(struct rank *r)
{
    int victim = r->variant;
    uint64_t microseconds = (uint64_t)patient(r, 500000);
    struct worker striker;
    MEET(r);
    if (r->id == r->size - 1)
        return;
    if (r->id == victim)
        worker_start(&striker, r, strike_later, SIGKILL, &microseconds);
    RETURNS(gw_open(NULL, &r->comm), -ECONNRESET);
    ERROR_NAMES_RANK(victim);
    known_within(r, victim, 1);
}

/* Connecting and the first collective, which makes the links. */
static int set_up(struct rank *r)
{
    int result = STEP(gw_open(NULL, &r->comm));
    return result ? result : sum_until(r, r->comm, 1);
}

/* A rehearsal shows how long the set-up takes here, so that the kill can fall anywhere in it. */
static void detected_in_open(struct rank *r)
{
    int victim = draw_victim(r);
    struct worker striker;
    gw_config *config = rank_config(r);
    OK(gw_config_set(config, "GW_CONNECT_TIMEOUT", "100"));
    OK(gw_open(config, &r->comm));
    gw_config_free(config);
    double start = seconds_now();
    OK(sum_until(r, r->comm, 1));
    uint64_t microseconds = (uint64_t)((seconds_now() - start) * 2e3) * fault_draw(r, 1, 1000);
    MEET(r);
    rank_close(r);
    MEET(r);
    if (r->id == victim)
        worker_start(&striker, r, strike_later, SIGKILL, &microseconds);
    int result = set_up(r);
    if (r->id == victim)
        worker_join(&striker);
    if (result == 0)
        result = STEP(gw_barrier(r->comm));
    /* Who died before the meeting, or came after its end, cannot be told from a late rank. */
    if (result == -ETIMEDOUT && !r->comm)
        return;
    RETURNS(result, -ECONNRESET);
    known_within(r, victim, 1);
}

/* Finding them one after another would take a timeout for every two. */
static void detected_together_when_many_freeze(struct rank *r)
{
    enum {
        AWAKE = 2
    };
    MEET(r);
    if (r->id >= AWAKE) {
        EQUAL(raise(SIGSTOP), 0);
        leave_together(r, r->size);
        return;
    }
    for (int rank = AWAKE; rank < r->size; rank++)
        await_stopped(r, rank);
    double start = seconds_now();
    for (int rank = AWAKE; rank < r->size; rank++)
        EQUAL(AWAIT_MEMBER(r, rank, 0, GW_RANK_SILENT).state, GW_RANK_SILENT);
    double took = seconds_now() - start;
    CHECK_THAT(took < patient(r, r->test->peer_timeout + 1), "it took %.2f s", took);
    SEND(r, 1 - r->id, 1, 100, 1);
    RECEIVE(r, 1 - r->id, 1, 100, 1);
    post(r, NOTICED);
    AWAIT(r, NOTICED, AWAKE);
    for (int rank = AWAKE; r->id == 0 && rank < r->size; rank++)
        EQUAL(kill(atomic_load(&r->board->seats[rank].pid), SIGCONT), 0);
    leave_together(r, r->size);
}

static void suspend_all(struct rank *r)
{
    sleep_seconds(1e-6 * (double)fault_draw(r, 0, 30000));
    for (int rank = 0; rank < r->size; rank++)
        kill(atomic_load(&r->board->seats[rank].pid), SIGSTOP);
    sleep_seconds(patient(r, 1.2 * r->test->peer_timeout));
    for (int rank = 0; rank < r->size; rank++) {
        kill(atomic_load(&r->board->seats[rank].pid), SIGCONT);
        sleep_seconds(0.02);
    }
    post(r, STRUCK);
}

/* Unlike an idle job, this one has every driver's timers running, and those of its calls. */
static void frozen_job_resumes_amid_shards(struct rank *r)
{
    OK(sum_until(r, r->comm, 1));
    MEET(r);
    pid_t suspender = r->id == 0 ? fork() : -1;
    if (suspender == 0) {
        suspend_all(r);
        _exit(0);
    }
    for (int32_t resumed = 0; !resumed;) {
        OK(sum_until(r, r->comm, 2));
        resumed = (int32_t)posted(r, STRUCK);
        OK(gw_allreduce(r->comm, &resumed, &resumed, 1, GW_I32, GW_MIN));
    }
    if (r->id == 0)
        EQUAL(waitpid(suspender, NULL, 0), suspender);
    EQUAL(gw_members_epoch(r->comm), 0);
    MEET(r);
}

static void members_next_does_not_count_a_suspension(struct rank *r)
{
    double pause = patient(r, 1.2 * r->test->peer_timeout), wait = 0.9 * pause;
    MEET(r);
    if (r->id == 0) {
        gw_member_status status;
        double began = seconds_now();
        pid_t suspender = fork();
        if (suspender == 0) {
            suspend_all(r);
            _exit(0);
        }
        RETURNS(gw_members_next(r->comm, &(uint64_t){0}, wait, &status), -ETIMEDOUT);
        /* Less than the pause, if that came too late for the call. */
        double took = seconds_now() - began;
        CHECK_THAT(took > 1.2 * pause || took < pause, "it gave up after %g s", took);
        EQUAL(waitpid(suspender, NULL, 0), suspender);
    }
    MEET(r);
}

/* Ranks 0 and 3 of six have no connection until they want one. */
static void lack_of_descriptors_costs_only_the_link(struct rank *r)
{
    if (r->id == 0) {
        enum {
            FILES = 400
        };
        int fds[FILES], count = 0;
        struct rlimit limit;
        EQUAL(getrlimit(RLIMIT_NOFILE, &limit), 0);
        EQUAL(setrlimit(RLIMIT_NOFILE, &(struct rlimit){FILES, limit.rlim_max}), 0);
        while ((fds[count] = dup(STDERR_FILENO)) >= 0)
            count++;
        int error = gw_recv(r->comm, 3, 1, NULL, 0, NULL);
        while (count > 0)
            close(fds[--count]);
        EQUAL(error, -ECONNRESET);
        ERROR_MENTIONS("ulimit -n");
        post(r, STRUCK);
    } else if (r->id == 3) {
        AWAIT(r, STRUCK, 1);
        RETURNS(gw_recv(r->comm, 0, 1, NULL, 0, NULL), -ECONNRESET);
        ERROR_MENTIONS("descriptors");
        post(r, NOTICED);
    }
    AWAIT(r, NOTICED, 1);
    pass_around(r, 2, 100, 1);
    MEET(r);
}

#define BY_NAME (SIGNALLED | ONLY_BY_NAME)

const struct test_case detection_cases[] = {
    VARIANT(detected_amid_shards, "when_killed", SIGKILL, 4, .flags = BY_NAME),
    VARIANT(detected_amid_shards, "when_frozen", SIGSTOP, 4, .flags = BY_NAME, .peer_timeout = 1),
    CASE(detected_in_close, 4, .flags = BY_NAME),
    CASE(detected_in_open, 4, .flags = BY_NAME | OPENS_ITSELF, .connect_timeout = 1),
    VARIANT(detected_at_the_meeting, "of_rank_0", 0, 4, .flags = BY_NAME | OPENS_ITSELF),
    VARIANT(detected_at_the_meeting, "of_rank_1", 1, 4, .flags = BY_NAME | OPENS_ITSELF),
    CASE(detected_together_when_many_freeze, 14, .flags = BY_NAME, .peer_timeout = 1.5),
    CASE(frozen_job_resumes_amid_shards, 3, .flags = BY_NAME, .peer_timeout = 1, .op_timeout = 1),
    CASE(members_next_does_not_count_a_suspension, 2, .flags = BY_NAME, .peer_timeout = 1),
    CASE(lack_of_descriptors_costs_only_the_link, 6, .flags = BY_NAME, .peer_timeout = 1),
    END_OF_CASES,
};
