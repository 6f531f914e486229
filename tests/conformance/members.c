/* Reading the membership, and ranks that come back. */
#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/conformance/cases.h"
#include "tests/support/membership.h"
#include "tests/support/reduction.h"

enum {
    NOTICED,
    READY,
    RESUMED
};

static void members_are_read_with_their_changes(struct rank *r)
{
    gw_member_status status;
    uint64_t epoch = 0;
    OK(gw_member(r->comm, r->next, &status));
    CHECK(status.rank == r->next && status.state == GW_RANK_PRESENT && !status.reason[0]);
    EQUAL(gw_members_epoch(r->comm), 0);
    RETURNS(gw_members_next(r->comm, &epoch, 0, &status), -ETIMEDOUT);
    RETURNS(gw_members_next(r->comm, &epoch, NAN, &status), -EINVAL);
    RETURNS(gw_members_next(r->comm, NULL, 0, &status), -EINVAL);
    RETURNS(gw_member(r->comm, r->size, &status), -EINVAL);
    RETURNS(gw_member(r->comm, 0, NULL), -EINVAL);
    MEET(r);
    if (r->id == 1)
        rank_die(r);
    OK(gw_members_next(r->comm, &epoch, GW_DEFAULT_TIMEOUT, &status));
    CHECK(status.rank == 1 && status.state == GW_RANK_EXITED && strstr(status.reason, "killed"));
    CHECK(epoch > 0 && epoch == status.epoch && epoch == gw_members_epoch(r->comm));
    RETURNS(gw_members_next(r->comm, &epoch, 0.01, &status), -ETIMEDOUT);
    post(r, NOTICED);
    AWAIT(r, NOTICED, 2);
    if (r->id == 2)
        return;
    OK(gw_members_next(r->comm, &epoch, GW_DEFAULT_TIMEOUT, &status));
    CHECK(status.rank == 2 && status.state == GW_RANK_CLOSED);
}

/* Small and striped messages in both directions, which show whose life they are from. */
static void converse(struct rank *r, int peer, int life)
{
    size_t large = striped(LARGE_BYTES / sizeof(float)) * sizeof(float);
    for (int turn = 0; turn < 2; turn++) {
        if ((r->id < peer) == (turn == 0)) {
            SEND(r, peer, 1, 100, 10 + life);
            SEND(r, peer, 2, large, 20 + life);
        } else {
            RECEIVE(r, peer, 1, 100, 10 + life);
            RECEIVE(r, peer, 2, large, 20 + life);
        }
    }
}

/* Each life leaves a message unreceived, and one that it has only announced. */
static void live_and_leave_traces(struct rank *r, int lives)
{
    if (r->life > 0) {
        AWAIT(r, NOTICED, (unsigned)(r->life * (r->size - 1)));
        rank_open(r);
        RETURNS(gw_barrier(r->comm), -ECONNRESET);
        ERROR_MENTIONS("gw_shrink");
    }
    EQUAL(AWAIT_MEMBER(r, r->id, 0, GW_RANK_PRESENT).incarnation, r->life);
    for (int peer = 0; peer < r->size; peer++)
        if (peer != r->id)
            converse(r, peer, r->life);
    if (r->life == lives - 1)
        return;
    struct buffer large = buffer_of(r, POOL, LARGE_BYTES, 99);
    for (int peer = 0; peer < r->size; peer++) {
        OK(gw_isend(r->comm, peer, 2, large.data, large.bytes, &(gw_request *){0}));
        SEND(r, peer, 1, 100, 99);
    }
    AWAIT(r, READY, (unsigned)((r->life + 1) * (r->size - 1)));
    rank_restart(r);
}

static void rejoined_rank_starts_afresh(struct rank *r)
{
    int victim = r->variant, lives = victim == 0 ? 2 : 3;
    if (r->id == victim)
        live_and_leave_traces(r, lives);
    for (int life = 0; r->id != victim && life < lives; life++) {
        EQUAL(AWAIT_MEMBER(r, victim, life, GW_RANK_PRESENT).state, GW_RANK_PRESENT);
        converse(r, victim, life);
        if (life == lives - 1)
            break;
        OK(gw_probe(r->comm, victim, 1, GW_DEFAULT_TIMEOUT, NULL));
        post(r, READY);
        gw_status status;
        RETURNS(gw_recv(r->comm, GW_ANY_PEER, 3, NULL, 0, &status), -ECONNRESET);
        EQUAL(status.peer, victim);
        AWAIT_MEMBER(r, victim, life, GW_RANK_EXITED);
        post(r, NOTICED);
    }
    RETURNS(gw_probe(r->comm, GW_ANY_PEER, 1, 0, NULL), -ETIMEDOUT);
    RETURNS(gw_barrier(r->comm), -ECONNRESET);
    leave_together(r, r->size);
}

/* The second to return is told of the first, and of the rank that stays dead. */
static void rejoined_ranks_find_each_other(struct rank *r)
{
    enum {
        FIRST = 5,
        SECOND = 1,
        DEAD = 0
    };
    if (r->life == 0) {
        MEET(r);
        if (r->id == DEAD)
            rank_die(r);
        if (r->id == FIRST || r->id == SECOND)
            rank_restart(r);
    } else {
        AWAIT(r, READY, r->id == SECOND);
        rank_open(r);
        post(r, READY);
    }
    AWAIT_MEMBER(r, DEAD, 0, GW_RANK_EXITED);
    EQUAL(AWAIT_MEMBER(r, FIRST, 1, GW_RANK_PRESENT).state, GW_RANK_PRESENT);
    EQUAL(AWAIT_MEMBER(r, SECOND, 1, GW_RANK_PRESENT).state, GW_RANK_PRESENT);
    if (r->life > 0)
        converse(r, FIRST + SECOND - r->id, 1);
    leave_together(r, r->size - 1);
}

static void rejoined_rank_stays_dead_to_its_group(struct rank *r)
{
    gw_comm *group = NULL;
    if (r->life > 0) {
        rank_open(r);
    } else {
        OK(gw_split(r->comm, 0, 0, &group));
        MEET(r);
        if (r->id == 1)
            rank_restart(r);
        AWAIT_MEMBER(r, 1, 1, GW_RANK_PRESENT);
        RETURNS(gw_send(group, 1, 1, NULL, 0), -ECONNRESET);
        RETURNS(gw_recv(group, 1, 1, NULL, 0, NULL), -ECONNRESET);
        ERROR_NAMES_RANK(1);
        RETURNS(gw_barrier(group), -ECONNRESET);
        gw_member_status status;
        OK(gw_member(group, 1, &status));
        CHECK(status.incarnation == 0 && status.state == GW_RANK_EXITED);
    }
    pass_around(r, 1, 100, 1);
    leave_together(r, r->size);
    OK(gw_close(group));
}

static int try_to_rejoin(struct rank *r, const char *setting, const char *value)
{
    gw_config *config = rank_config(r);
    gw_comm *comm;
    OK(gw_config_set(config, "GW_REJOIN", "auto"));
    OK(gw_config_set(config, setting, value));
    int result = STEP(gw_open(config, &comm));
    gw_config_free(config);
    return result;
}

static void rejoining_refuses_who_does_not_belong(struct rank *r)
{
    if (r->life == 0) {
        MEET(r);
        if (r->id == 1)
            rank_restart(r);
        AWAIT_MEMBER(r, 1, 0, GW_RANK_EXITED);
        post(r, NOTICED);
        EQUAL(AWAIT_MEMBER(r, 1, 1, GW_RANK_PRESENT).incarnation, 1);
    } else {
        AWAIT(r, NOTICED, 2);
        RETURNS(try_to_rejoin(r, "GW_KEY", "another"), -EACCES);
        RETURNS(try_to_rejoin(r, "GW_LANES", "7"), -EINVAL);
        ERROR_MENTIONS("GW_LANES");
        RETURNS(try_to_rejoin(r, "GW_REJOIN", "node[1-"), -EINVAL);
        ERROR_MENTIONS("GW_REJOIN");
        EQUAL(setenv("GW_CONNECT_TIMEOUT", "1", 1), 0);
        RETURNS(try_to_rejoin(r, "GW_RANK", "2"), -EEXIST);
        ERROR_MENTIONS("alive");
        EQUAL(unsetenv("GW_CONNECT_TIMEOUT"), 0);
        rank_open(r);
    }
    pass_around(r, 1, 100, 1);
    leave_together(r, r->size);
}

/* It freezes with a send granted, wakes after the others have given it up, and then rejoins. */
static void evicted_rank_harms_nobody(struct rank *r)
{
    enum {
        VICTIM = 1
    };
    struct buffer out = buffer_of(r, POOL, MIB, 1), in = buffer_of(r, POOL, MIB, 2);
    pass_around(r, 1, 100, 1);
    MEET(r);
    if (r->id == VICTIM) {
        gw_request *request;
        OK(gw_isend(r->comm, 0, 5, out.data, out.bytes, &request));
        AWAIT(r, READY, 1);
        EQUAL(raise(SIGSTOP), 0);
        /* It may think that it has sent, since the grant is waiting for it. */
        STEP(gw_wait(&request, GW_DEFAULT_TIMEOUT, NULL));
        EQUAL(AWAIT_MEMBER(r, VICTIM, 0, GW_RANK_UNREACHABLE).state, GW_RANK_SILENT);
        RETURNS(gw_recv(r->comm, 2, 1, NULL, 0, NULL), -ECONNRESET);
        rank_close(r);
        EQUAL(setenv("GW_REJOIN", "auto", 1), 0);
        rank_open(r);
        post(r, RESUMED);
    } else if (r->id == 0) {
        OK(gw_probe(r->comm, VICTIM, 5, GW_DEFAULT_TIMEOUT, NULL));
        post(r, READY);
        await_stopped(r, VICTIM);
        RETURNS(gw_recv(r->comm, VICTIM, 5, in.data, in.bytes, NULL), -ECONNRESET);
        AWAIT_MEMBER(r, VICTIM, 0, GW_RANK_SILENT);
        EQUAL(kill(atomic_load(&r->board->seats[VICTIM].pid), SIGCONT), 0);
    }
    AWAIT(r, RESUMED, 1);
    HOLDS(in.data, in.bytes, 2);
    AWAIT_MEMBER(r, VICTIM, 1, GW_RANK_PRESENT);
    pass_around(r, 5, LARGE_BYTES, 3);
    leave_together(r, r->size);
    buffer_free(&out);
    buffer_free(&in);
}

const struct test_case member_cases[] = {
    CASE(members_are_read_with_their_changes, 3, .flags = SIGNALLED | ONLY_BY_NAME),
    VARIANT(rejoined_rank_starts_afresh, "rank_0", 0, 3, .flags = SIGNALLED),
    VARIANT(rejoined_rank_starts_afresh, "twice", 2, 3, .flags = SIGNALLED | ONLY_BY_NAME),
    CASE(rejoined_ranks_find_each_other, 9, .flags = SIGNALLED | ONLY_BY_NAME),
    CASE(rejoined_rank_stays_dead_to_its_group, 3, .flags = SIGNALLED | ONLY_BY_NAME),
    CASE(rejoining_refuses_who_does_not_belong, 3, .flags = SIGNALLED | ONLY_BY_NAME),
    CASE(evicted_rank_harms_nobody, 3, .flags = SIGNALLED | ONLY_BY_NAME, .peer_timeout = 1),
    END_OF_CASES,
};
