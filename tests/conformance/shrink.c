/* Survivors that agree on a new communicator. */
#include <signal.h>

#include "tests/conformance/cases.h"
#include "tests/support/buffer.h"
#include "tests/support/membership.h"

enum {
    NOTICED,
    READY
};

/* A set of the job's ranks, which must be in their old order. */
static unsigned members_of(const gw_comm *comm)
{
    unsigned members = 0;
    for (int rank = 0; rank < gw_size(comm); rank++) {
        CHECK(1U << gw_job_rank(comm, rank) > members);
        members |= 1U << gw_job_rank(comm, rank);
    }
    return members;
}

/* If it succeeds, all members have the same set. */
static int sum_members(struct rank *r, gw_comm *comm)
{
    size_t count = striped(20000);
    struct buffer buffer = buffer_new(r, HEAP, count * sizeof(int32_t), 0);
    int32_t *values = (int32_t *)buffer.data, members = (int32_t)members_of(comm);
    for (size_t i = 0; i < count; i++)
        values[i] = i % 2 ? members : 1 << r->id;
    int result = STEP(gw_allreduce(comm, values, values, count, GW_I32, GW_SUM));
    for (size_t i = 0; result == 0 && i < count; i++)
        EQUAL(values[i], i % 2 ? members * gw_size(comm) : members);
    buffer_free(&buffer);
    return result;
}

static gw_comm *shrink_to(struct rank *r, gw_comm *comm, unsigned members, uint64_t completed)
{
    gw_comm *survivors;
    uint64_t agreed;
    OK(gw_shrink(comm, &survivors, &agreed));
    EQUAL(members_of(survivors), members);
    EQUAL(gw_job_rank(survivors, gw_rank(survivors)), r->id);
    EQUAL(agreed, completed);
    OK(sum_members(r, survivors));
    return survivors;
}

/* Rank 0 dies, and comes back for the second shrink, which one rank alone thinks of. */
static void shrink_loses_a_rank_and_regains_it(struct rank *r)
{
    gw_comm *smaller = NULL;
    if (r->life == 0) {
        OK(gw_barrier(r->comm));
        OK(sum_members(r, r->comm));
        MEET(r);
        if (r->id == 0)
            rank_restart(r);
        RETURNS(gw_barrier(r->comm), -ECONNRESET);
        EQUAL(gw_collectives_completed(r->comm), 2);
        smaller = shrink_to(r, r->comm, 0xe, 2);
        post(r, READY);
        if (r->id == 2) {
            AWAIT_MEMBER(r, 0, 1, GW_RANK_PRESENT);
        } else {
            RETURNS(gw_barrier(smaller), -ECONNRESET);
            ERROR_MENTIONS("gw_shrink");
        }
    } else {
        AWAIT(r, READY, 3);
        rank_open(r);
    }
    gw_comm *whole = shrink_to(r, smaller ? smaller : r->comm, 0xf, 1);
    OK(gw_close(smaller));
    rank_close(r);
    OK(gw_send(whole, r->next, 1, NULL, 0));
    OK(gw_recv(whole, r->previous, 1, NULL, 0, NULL));
    OK(gw_barrier(whole));
    leave_together(r, r->size);
    OK(gw_close(whole));
}

/* The root of a broadcast finishes it without waiting for every rank. */
static void shrink_reports_the_last_common_collective(struct rank *r)
{
    int32_t value = 0;
    OK(gw_barrier(r->comm));
    MEET(r);
    int result = r->id == 3 ? 0 : STEP(gw_broadcast(r->comm, &value, 1, GW_I32, 1));
    CHECK(result == 0 || result == -ECONNRESET);
    if (r->id == 1) {
        EQUAL(gw_collectives_completed(r->comm), 2);
        post(r, READY);
    }
    AWAIT(r, READY, 1);
    OK(gw_close(shrink_to(r, r->comm, 0xf, 1)));
}

static void die_after_a_while(struct worker *worker)
{
    sleep_seconds(1e-6 * worker->index);
    rank_die(worker->rank);
}

/* The coordinator and its successor die at moments that differ from run to run. */
static void shrink_outlives_its_coordinators(struct rank *r)
{
    gw_comm *comm = r->comm;
    struct worker killer;
    OK(sum_members(r, comm));
    MEET(r);
    if (r->id < 2)
        worker_start(&killer, r, die_after_a_while, (int)(fault_draw(r, (uint64_t)r->id, 20000)),
                     NULL);
    for (int result = -ECONNRESET; result || members_of(comm) & 3;) {
        gw_comm *smaller;
        OK(gw_shrink(comm, &smaller, NULL));
        if (comm != r->comm)
            OK(gw_close(comm));
        comm = smaller;
        result = sum_members(r, comm);
        CHECK(result == 0 || result == -ECONNRESET);
    }
    EQUAL(members_of(comm), (1U << r->size) - 4);
    leave_together(r, r->size - 2);
    OK(gw_close(comm));
}

static void shrink_needs_a_majority(struct rank *r)
{
    int awake = r->variant;
    gw_comm *survivors = NULL;
    MEET(r);
    if (r->id >= awake) {
        EQUAL(raise(SIGSTOP), 0);
        AWAIT_MEMBER(r, r->id, 0, GW_RANK_SILENT);
        RETURNS(gw_shrink(r->comm, &survivors, NULL), -ECONNRESET);
        ERROR_MENTIONS("gone on without this rank");
        leave_together(r, r->size);
        return;
    }
    for (int rank = awake; rank < r->size; rank++)
        await_stopped(r, rank);
    if (2 * awake > r->size) {
        survivors = shrink_to(r, r->comm, (1U << awake) - 1, 0);
    } else {
        RETURNS(gw_shrink(r->comm, &survivors, NULL), -ENETUNREACH);
        ERROR_MENTIONS("no majority");
    }
    post(r, NOTICED);
    AWAIT(r, NOTICED, (unsigned)awake);
    for (int rank = awake; r->id == 0 && rank < r->size; rank++)
        EQUAL(kill(atomic_load(&r->board->seats[rank].pid), SIGCONT), 0);
    leave_together(r, r->size);
    OK(gw_close(survivors));
}

static void shrink_does_not_count_those_who_exited(struct rank *r)
{
    MEET(r);
    if (r->id == 0)
        return;
    if (r->id < 4)
        rank_die(r);
    OK(gw_close(shrink_to(r, r->comm, 1U << 4, 0)));
}

static void shrink_times_out_and_is_tried_again(struct rank *r)
{
    gw_comm *survivors;
    if (r->id < 2) {
        RETURNS(gw_shrink(r->comm, &survivors, NULL), -ETIMEDOUT);
        ERROR_NAMES_RANK(r->id == 0 ? 2 : 0);
        CHECK(!survivors);
    }
    MEET(r);
    OK(gw_close(shrink_to(r, r->comm, 7, 0)));
}

static void shrink_of_a_group_is_its_own(struct rank *r)
{
    gw_comm *group;
    OK(gw_split(r->comm, r->id % 2, 0, &group));
    MEET(r);
    if (r->id == 0)
        rank_die(r);
    if (r->id % 2 == 0)
        OK(gw_close(shrink_to(r, group, 0x14, 0)));
    else
        OK(sum_members(r, group));
    leave_together(r, r->size - 1);
    OK(gw_close(group));
}

static void shrink_of_one_rank(struct rank *r)
{
    RETURNS(gw_shrink(r->comm, NULL, NULL), -EINVAL);
    OK(gw_barrier(r->comm));
    gw_comm *first = shrink_to(r, r->comm, 1, 1);
    OK(gw_close(shrink_to(r, r->comm, 1, 1)));
    OK(gw_close(first));
}

#define BY_NAME (SIGNALLED | ONLY_BY_NAME)

const struct test_case shrink_cases[] = {
    CASE(shrink_loses_a_rank_and_regains_it, 4, .flags = SIGNALLED),
    CASE(shrink_reports_the_last_common_collective, 4),
    CASE(shrink_outlives_its_coordinators, 6, .flags = BY_NAME),
    VARIANT(shrink_needs_a_majority, "and_has_one", 3, 5, .flags = BY_NAME, .peer_timeout = 1),
    VARIANT(shrink_needs_a_majority, "and_has_half", 2, 4, .flags = BY_NAME, .peer_timeout = 1),
    CASE(shrink_does_not_count_those_who_exited, 5, .flags = BY_NAME),
    CASE(shrink_times_out_and_is_tried_again, 3, .flags = ONLY_BY_NAME, .op_timeout = 1),
    CASE(shrink_of_a_group_is_its_own, 5, .flags = BY_NAME),
    CASE(shrink_of_one_rank, 1, .flags = ONLY_BY_NAME),
    END_OF_CASES,
};
