/* Live ranks that wait for each other, and the reports that say so. */
#include <jansson.h>
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "tests/conformance/cases.h"
#include "tests/support/alarm.h"
#include "tests/support/buffer.h"
#include "tests/support/membership.h"
#include "tests/support/waits.h"

enum counter {
    GO_ON,
    DONE,
};

__attribute__((format(printf, 1, 2))) static bool error_has(const char *format, ...)
{
    char text[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    return strstr(gw_last_error(), text) != NULL;
}

/* Ranks time out together, so one that is asked may have given up a moment before. */
static bool error_has_link(int rank, const char *call, int awaited)
{
    return error_has("rank %d, which waits in %s for rank %d", rank, call, awaited) ||
           error_has("rank %d, which timed out in %s for rank %d", rank, call, awaited);
}

/* ---- Errors ---- */

enum call {
    BARRIER,
    LARGE_ALLREDUCE,
    SHRINK,
};

static void stuck_one_skips(struct rank *r)
{
    /* Two shards, so that some ranks own none. */
    struct buffer x = buffer_of(r, POOL, SLOT_BYTES / 2, 1);
    struct buffer all = buffer_new(r, POOL, x.bytes, 0);
    gw_comm *survivors;
    link_to_all(r);
    OK(gw_mark(r->comm, "evaluating"));
    MEET(r);
    if (r->id != 1) {
        if (r->variant == BARRIER)
            RETURNS(gw_barrier(r->comm), -ETIMEDOUT);
        else if (r->variant == LARGE_ALLREDUCE)
            RETURNS(gw_allreduce(r->comm, x.data, all.data, x.bytes / 4, GW_I32, GW_MAX),
                    -ETIMEDOUT);
        else
            RETURNS(gw_shrink(r->comm, &survivors, NULL), -ETIMEDOUT);
        ERROR_MENTIONS("for rank 1, which is in no blocking call");
        ERROR_MENTIONS("after the mark \"evaluating\"");
    }
    MEET(r);
    buffer_free(&x);
    buffer_free(&all);
}

/* It has gone on to wait for a message that would come after the barrier. */
static void stuck_one_skips_a_barrier_and_receives(struct rank *r)
{
    open_with_one_impatient(r);
    if (r->id == 1) {
        RECEIVE(r, 0, 5, 8, 1);
        return;
    }
    await_wait(r, 1, 0);
    RETURNS(gw_barrier(r->comm), -ETIMEDOUT);
    ERROR_MENTIONS("for rank 1, which waits in gw_recv (tag 5) for rank 0: a cycle");
    gw_request *request;
    struct buffer out = buffer_of(r, HEAP, 8, 1);
    OK(gw_isend(r->comm, 1, 5, out.data, out.bytes, &request));
    OK(gw_wait(&request, 1e6, NULL));
    buffer_free(&out);
}

static void stuck_all_send_first(struct rank *r)
{
    char call[64];
    snprintf(call, sizeof call, "gw_send (tag 7, %zu bytes)", LARGE_BYTES);
    struct buffer out = buffer_of(r, r->id ? POOL : HEAP, LARGE_BYTES, r->id);
    link_to_all(r);
    RETURNS(gw_send(r->comm, r->next, 7, out.data, out.bytes), -ETIMEDOUT);
    CHECK(error_has("rank %d waited for rank %d, which", r->id, r->next));
    for (int rank = r->next; rank != r->id; rank = (rank + 1) % r->size)
        CHECK(error_has_link(rank, call, (rank + 1) % r->size));
    ERROR_MENTIONS(": a cycle");
    ERROR_MENTIONS("gw_isend");
    MEET(r);
    buffer_free(&out);
}

/* Rank 1 leaves its loop a round early, for the barrier that comes after. */
static void stuck_one_ends_a_round_early(struct rank *r)
{
    static const char round[] = "gw_gossip_average (round 1, 100 x f32)";
    float x[100] = {0};
    gw_gossip *gossip;
    link_to_all(r);
    OK(gw_gossip_open(r->comm, "ring", "none", COUNT_OF(x), GW_F32, &gossip));
    OK(gw_gossip_average(gossip, x));
    MEET(r);
    if (r->id == 1) {
        RETURNS(gw_barrier(r->comm), -ETIMEDOUT);
        CHECK(error_has_link(0, round, 1));
    } else {
        RETURNS(gw_gossip_average(gossip, x), -ETIMEDOUT);
        CHECK(error_has_link(1, "gw_barrier (call 2)", 0));
    }
    ERROR_MENTIONS(": a cycle");
    MEET(r);
    gw_gossip_close(gossip);
}

/* If it closes the handle, nobody need wait: the round names it, and goes on without. */
static void stuck_not_if_one_closes_a_round_early(struct rank *r)
{
    float x[100] = {0};
    gw_gossip *gossip;
    int lost = -1;
    OK(gw_gossip_open(r->comm, "ring", "none", COUNT_OF(x), GW_F32, &gossip));
    OK(gw_gossip_average(gossip, x));
    if (r->id != 1) {
        OK(gw_gossip_average(gossip, x));
        EQUAL(gw_gossip_lost(gossip, &lost, 1), 1);
        EQUAL(lost, 1);
    }
    gw_gossip_close(gossip);
    OK(gw_barrier(r->comm));
}

/* Each waits for the next, and the last is busy. */
static void stuck_behind_a_long_chain(struct rank *r)
{
    int last = r->size - 1;
    open_with_one_impatient(r);
    if (r->id == last) {
        AWAIT(r, GO_ON, 1);
    } else if (r->id > 0) {
        RECEIVE(r, r->next, 1, 8, 1);
    } else {
        for (int rank = 1; rank < last; rank++)
            await_wait(r, rank, rank + 1);
        RETURNS(gw_recv(r->comm, 1, 1, NULL, 0, NULL), -ETIMEDOUT);
        ERROR_MENTIONS("rank 0 waited for rank 1, which through ");
        CHECK(error_has_link(last - 1, "gw_recv (tag 1)", last));
        CHECK(error_has("rank %d, which is in no blocking call, and has finished none; ", last));
        ERROR_MENTIONS("GW_OP_TIMEOUT");
        post(r, GO_ON);
    }
    if (r->id > 1)
        SEND(r, r->previous, 1, 8, 1);
    MEET(r);
}

/* Asking the stopped rank would take a quarter of GW_PEER_TIMEOUT. */
static void stuck_asking_ends_at_an_interrupt(struct rank *r)
{
    MEET(r);
    if (r->id == 1) {
        EQUAL(raise(SIGSTOP), 0);
        return;
    }
    await_stopped(r, 1);
    struct alarm alarm;
    alarm_set(&alarm, r, patient(r, 0.2));
    int result = STEP(gw_recv(r->comm, 1, 1, NULL, 0, NULL));
    if (result != -EINTR) {
        RETURNS(result, -ETIMEDOUT);
        ERROR_MENTIONS("for rank 1, which had not answered when this call was interrupted");
    }
    alarm_end(&alarm);
    EQUAL(kill(atomic_load(&r->board->seats[1].pid), SIGCONT), 0);
}

/* ---- Reports ---- */

static void report_has(const char *report, const char *text)
{
    CHECK_THAT(strstr(report, text), "\"%s\" is not in:\n%s", text, report);
}

static void watch_the_cycle(struct rank *r)
{
    await_wait(r, 1, 2);
    await_wait(r, 2, 1);
    await_wait(r, 3, 2);
    char *report = NULL;
    do {
        free(report);
        OK(gw_report(r->comm, GW_REPORT_TEXT, AMPLE, &report));
    } while (!strstr(report, "has not received a message (tag 9, 8 bytes) from rank 1"));
    report_has(report, "A cycle of waits: 1 -> 2 -> 1. It holds up rank 3.\n");
    report_has(report, "waits for rank 2 in gw_recv (tag 1), for ");
    report_has(report, "waits for rank 1 in gw_irecv (tag 2), for ");
    report_has(report, "has started gw_irecv (tag 3) with rank 0, ");
    report_has(report, " s ago: gw_send (tag 9, 8 bytes) with rank 2 took ");
    report_has(report, " s ago: gw_barrier (call 1) took ");
    free(report);
}

/* Rank 1 sends with the wrong tag. The test lets it put that right from another thread. */
static void send_the_right_tag(struct worker *worker)
{
    AWAIT(worker->rank, GO_ON, 1);
    SEND(worker->rank, 2, 2, 8, 1);
}

static void report_shows_a_cycle(struct rank *r)
{
    gw_request *idle, *request;
    struct worker worker;
    uint64_t word;
    OK(gw_barrier(r->comm));
    if (r->id == 0) {
        watch_the_cycle(r);
        post(r, GO_ON);
    } else if (r->id == 1) {
        worker_start(&worker, r, send_the_right_tag, 0, NULL);
        SEND(r, 2, 9, 8, 1);
        RECEIVE(r, 2, 1, 8, 1);
        worker_join(&worker);
    } else if (r->id == 2) {
        OK(gw_irecv(r->comm, 0, 3, NULL, 0, &idle));
        OK(gw_irecv(r->comm, 1, 2, &word, sizeof word, &request));
        OK(gw_wait(&request, GW_DEFAULT_TIMEOUT, NULL));
        RETURNS(gw_cancel(&idle, NULL), -ECANCELED);
        SEND(r, 1, 1, 8, 1);
        SEND(r, 3, 1, 8, 1);
    } else {
        RECEIVE(r, 2, 1, 8, 1);
    }
    OK(gw_barrier(r->comm));
}

/* Rank 0 of the group is rank 2 of the job. */
static void report_numbers_ranks_as_the_job_does(struct rank *r)
{
    gw_comm *reversed;
    OK(gw_split(r->comm, 0, -r->id, &reversed));
    if (r->id == 1)
        OK(gw_recv(reversed, 0, 4, NULL, 0, NULL));
    if (r->id == 2) {
        char *report;
        await_wait(r, 1, 2);
        OK(gw_report(reversed, GW_REPORT_TEXT, AMPLE, &report));
        report_has(report, "waits for rank 2 in gw_recv (tag 4, group ");
        free(report);
        OK(gw_send(reversed, 1, 4, NULL, 0));
    }
    OK(gw_close(reversed));
}

/* More ranks than are asked at once, and more than the summary lists. */
static void report_of_a_large_job(struct rank *r)
{
    if (r->id == 0) {
        char *report = NULL;
        do {
            free(report);
            OK(gw_report(r->comm, GW_REPORT_TEXT, AMPLE, &report));
        } while (!strstr(report, "15, 16 and 53 more.\n"));
        report_has(report, "Rank 0 holds up ranks 1, 2, ");
        report_has(report, "\nrank 69, process ");
        free(report);
    }
    OK(gw_barrier(r->comm));
}

static void check_state(struct rank *r, int rank, const char *state, double timeout)
{
    json_t *object = ask_about(r, rank, timeout);
    const char *found = json_string_value(json_object_get(object, "state"));
    CHECK_THAT(strcmp(found, state) == 0, "rank %d is %s", rank, found);
    json_decref(object);
}

/* The request goes on, but no thread waits for it any more. */
static void report_lets_a_timed_out_wait_end(struct rank *r)
{
    gw_request *request;
    char *report;
    OK(gw_irecv(r->comm, 0, 3, NULL, 0, &request));
    RETURNS(gw_wait(&request, GW_DEFAULT_TIMEOUT, NULL), -ETIMEDOUT);
    check_state(r, 0, "running", AMPLE);
    OK(gw_report(r->comm, GW_REPORT_TEXT, AMPLE, &report));
    report_has(report, "has started gw_irecv (tag 3) with rank 0, ");
    report_has(report, " s ago: gw_irecv (tag 3) with rank 0 failed after ");
    free(report);
    RETURNS(gw_cancel(&request, NULL), -ECANCELED);
}

/* Asking takes a bounded time, and gets nobody declared dead. */
static void report_does_without_the_silent(struct rank *r)
{
    enum {
        STOPPED = 1,
        KILLED = 2
    };
    OK(gw_barrier(r->comm));
    MEET(r);
    if (r->id == KILLED)
        rank_die(r);
    if (r->id != 0) {
        AWAIT(r, DONE, 1);
        if (r->id == STOPPED)
            SEND(r, 0, 1, 8, 1);
        return;
    }
    RETURNS(gw_recv(r->comm, KILLED, 1, NULL, 0, NULL), -ECONNRESET);
    check_state(r, KILLED, "gone", AMPLE);
    pid_t stopped = r->board->seats[STOPPED].pid;
    EQUAL(kill(stopped, SIGSTOP), 0);
    bool is_silent = false, others_answer = false;
    while (!is_silent || !others_answer) {
        char *report;
        OK(gw_report(r->comm, GW_REPORT_TEXT, 0.2, &report));
        is_silent = strstr(report, "rank 1 does not answer");
        others_answer = strstr(report, "rank 3, process ");
        report_has(report, "lost contact with rank 2");
        free(report);
    }
    EQUAL(kill(stopped, SIGCONT), 0);
    check_state(r, STOPPED, "running", AMPLE);
    post(r, DONE);
    RECEIVE(r, STOPPED, 1, 8, 1);
}

const struct test_case stuck_cases[] = {
    VARIANT(stuck_one_skips, "a_barrier", BARRIER, 4, .op_timeout = 0.5),
    VARIANT(stuck_one_skips, "an_allreduce", LARGE_ALLREDUCE, 5, .op_timeout = 0.5,
            .flags = ONLY_BY_NAME),
    VARIANT(stuck_one_skips, "shrinking", SHRINK, 3, .op_timeout = 0.5, .flags = ONLY_BY_NAME),
    CASE(stuck_one_skips_a_barrier_and_receives, 2, .flags = OPENS_ITSELF),
    VARIANT(stuck_all_send_first, "2", 0, 2, .op_timeout = 0.5),
    VARIANT(stuck_all_send_first, "3", 0, 3, .op_timeout = 0.5, .flags = ONLY_BY_NAME),
    CASE(stuck_one_ends_a_round_early, 2, .op_timeout = 0.5),
    CASE(stuck_not_if_one_closes_a_round_early, 3),
    CASE(stuck_behind_a_long_chain, 8, .flags = OPENS_ITSELF | ONLY_BY_NAME),
    CASE(stuck_asking_ends_at_an_interrupt, 2, .flags = SIGNALLED | ONLY_BY_NAME,
         .peer_timeout = 10000, .op_timeout = 0.02),
    CASE(report_shows_a_cycle, 4),
    CASE(report_numbers_ranks_as_the_job_does, 3, .flags = ONLY_BY_NAME),
    CASE(report_lets_a_timed_out_wait_end, 1, .flags = ONLY_BY_NAME, .op_timeout = 0.01),
    CASE(report_of_a_large_job, 70, .flags = ONLY_BY_NAME),
    CASE(report_does_without_the_silent, 4, .flags = SIGNALLED | ONLY_BY_NAME, .peer_timeout = 120),
    END_OF_CASES,
};
