/* Communicators from gw_split. */
#include <signal.h>

#include "tests/conformance/cases.h"
#include "tests/support/averaging.h"
#include "tests/support/reduction.h"

enum {
    FINISHED,
    VOTED,
};

/* The rank as the group sees it, for the helpers. MEET and AGREE stay the whole job's. */
static struct rank split(struct rank *r, int colour, int key)
{
    struct rank member = *r;
    OK(gw_split(r->comm, colour, key, &member.comm));
    CHECK((member.comm == NULL) == (colour == GW_NO_GROUP));
    if (!member.comm)
        return member;
    member.id = gw_rank(member.comm);
    member.size = gw_size(member.comm);
    member.next = (member.id + 1) % member.size;
    member.previous = (member.id + member.size - 1) % member.size;
    return member;
}

static void use_everything(struct rank *member, uint64_t seed)
{
    pass_around(member, 1, 100, seed);
    pass_around(member, 1, 4 * striped(LARGE_BYTES / 4), seed);
    OK(gw_barrier(member->comm));
    sum_and_check(member, 5, seed);
    sum_and_check(member, striped(40000), seed);

    size_t count = SLOT_BYTES / 4;
    struct buffer all = buffer_new(member, POOL, (size_t)member->size * count * 4, 0);
    struct buffer mine = buffer_of(member, HEAP, count * 4, seed + (uint64_t)member->id);
    OK(gw_allgather(member->comm, mine.data, all.data, count, GW_I32));
    for (int rank = 0; rank < member->size; rank++)
        HOLDS(all.data + (size_t)rank * count * 4, count * 4, seed + (uint64_t)rank);
    OK(gw_broadcast(member->comm, mine.data, count, GW_I32, member->size - 1));
    HOLDS(mine.data, mine.bytes, seed + (uint64_t)member->size - 1);
    buffer_free(&mine);
    buffer_free(&all);

    struct averaging ring = averaging_open(member, "ring", "none", GW_F32, striped(20000), POOL);
    averaging_round(&ring, seed);
    averaging_close(&ring);
}

static void split_numbers_ranks_by_key(struct rank *r)
{
    int last = r->size - 1;
    struct rank member = split(r, r->id == last ? GW_NO_GROUP : r->id % 2, -r->id / 4);
    if (member.comm) {
        static const int expected[2][3] = {{4, 0, 2}, {5, 1, 3}};
        EQUAL(member.size, 3);
        for (int rank = 0; rank < 3; rank++)
            EQUAL(gw_job_rank(member.comm, rank), expected[r->id % 2][rank]);
        EQUAL(gw_job_rank(member.comm, member.id), r->id);
        RETURNS(gw_job_rank(member.comm, 3), -EINVAL);
        RETURNS(gw_send(member.comm, 3, 0, NULL, 0), -EINVAL);
        use_everything(&member, (uint64_t)r->id % 2);
    }
    OK(gw_close(member.comm));
    sum_and_check(r, 100, 1);
}

static void split_again_and_again(struct rank *r)
{
    for (int round = 0; round < 4 + (int)scaled(r, 20); round++) {
        struct rank half = split(r, (r->id + round) % r->size / 2, round);
        struct rank alone = split(&half, half.id, 0);
        EQUAL(gw_job_rank(alone.comm, 0), r->id);
        sum_and_check(&alone, 3, 1);
        sum_and_check(&half, 300, (uint64_t)round);
        OK(gw_close(half.comm));
        pass_around(&alone, 1, 10, 1);
        OK(gw_close(alone.comm));
    }
}

static void split_keeps_messages_apart(struct rank *r)
{
    struct rank reversed = split(r, 0, -r->id);
    if (r->id == 0) {
        SEND(r, 1, 7, 100, 1);
        SEND(&reversed, 0, 7, 200, 2);
    } else {
        uint8_t data[200];
        gw_status status;
        OK(gw_recv(reversed.comm, GW_ANY_PEER, GW_ANY_TAG, data, sizeof data, &status));
        DESCRIBES(status, 1, 7, 200);
        RETURNS(gw_probe(reversed.comm, GW_ANY_PEER, GW_ANY_TAG, 0, NULL), -ETIMEDOUT);
        RECEIVE(r, 0, 7, 100, 1);
    }
    MEET(r);
    OK(gw_close(reversed.comm));
}

static void work_in_own_group(struct worker *worker)
{
    struct rank *member = &((struct rank *)worker->shared)[worker->index];
    struct rank inner = split(member, 0, 0);
    use_everything(&inner, (uint64_t)worker->index);
    OK(gw_close(inner.comm));
}

static void split_groups_work_at_once(struct rank *r)
{
    struct rank grid[] = {split(r, r->id / 2, 0), split(r, r->id % 2, 0), split(r, 0, -r->id)};
    workers_run(r, work_in_own_group, COUNT_OF(grid), grid);
    for (size_t i = 0; i < COUNT_OF(grid); i++)
        OK(gw_close(grid[i].comm));
}

static void split_outlives_its_parent(struct rank *r)
{
    struct rank member = split(r, r->id % 2, 0);
    rank_close(r);
    use_everything(&member, 3);
    OK(gw_close(member.comm));
}

static void split_with_a_bad_colour(struct rank *r)
{
    gw_comm *group = r->comm;
    RETURNS(gw_split(r->comm, r->id == 1 ? -5 : 0, 0, &group), r->id == 1 ? -EINVAL : -EPROTO);
    CHECK(group == NULL);
    if (r->id != 1)
        ERROR_NAMES_RANK(1);
    sum_and_check(r, 10, 1);
}

/* With 8 ranks, most have never had a link to the one that closes. */
static void closed_group_wakes_those_who_wait(struct rank *r)
{
    struct rank member = split(r, 0, 0);
    struct buffer data = buffer_new(r, POOL, LARGE_BYTES, 0);
    if (r->id == 0) {
        gw_request *unfinished;
        OK(gw_irecv(member.comm, GW_ANY_PEER, 9, data.data, data.bytes, &unfinished));
        SEND(&member, 3, 2, 100, 1);
    } else if (r->id == 3) {
        RECEIVE(&member, 0, 2, 100, 1);
        RETURNS(gw_recv(member.comm, 0, 2, data.data, data.bytes, NULL), -ECONNRESET);
    } else if (r->id == 5) {
        RETURNS(gw_send(member.comm, 0, 3, data.data, data.bytes), -ECONNRESET);
    } else if (r->id == 6) {
        RETURNS(gw_recv(member.comm, GW_ANY_PEER, 4, data.data, data.bytes, NULL), -ECONNRESET);
    } else {
        RETURNS(gw_barrier(member.comm), -ECONNRESET);
    }
    if (r->id == 3 || r->id == 5)
        ERROR_NAMES_RANK(0);
    OK(gw_close(member.comm));
    buffer_free(&data);
    use_everything(r, 1);
}

static void closed_parent_wakes_those_who_wait(struct rank *r)
{
    struct rank member = split(r, 0, 0);
    if (r->id == 0)
        RETURNS(gw_recv(r->comm, GW_ANY_PEER, 4, NULL, 0, NULL), -ECONNRESET);
    rank_close(r);
    MEET(r);
    OK(gw_close(member.comm));
}

/* What nobody will receive must not stay in the budget, which all communicators share. */
static void closed_group_returns_its_budget(struct rank *r)
{
    struct rank member = split(r, 0, 0);
    size_t messages = BUDGET_BYTES / EAGER_BYTES;
    for (int pass = 0; pass < 2; pass++) {
        for (size_t i = 0; r->id == 0 && i < messages - 16; i++)
            SEND(pass == 0 ? &member : r, 1, 1, EAGER_BYTES, 1);
        OK(gw_barrier(r->comm));
        if (pass == 0)
            OK(gw_close(member.comm));
        OK(gw_barrier(r->comm));
    }
}

static void killed_outside_the_group(struct rank *r)
{
    struct rank member = split(r, r->id / 2, 0);
    MEET(r);
    if (r->id == 3)
        rank_die(r);
    RETURNS(gw_barrier(r->comm), -ECONNRESET);
    ERROR_NAMES_RANK(3);
    if (r->id == 2) {
        RETURNS(gw_barrier(member.comm), -ECONNRESET);
        ERROR_NAMES_RANK(3);
        gw_status status;
        RETURNS(gw_recv(member.comm, GW_ANY_PEER, 0, NULL, 0, &status), -ECONNRESET);
        EQUAL(status.peer, 1);
    } else {
        use_everything(&member, 1);
        RETURNS(gw_probe(member.comm, GW_ANY_PEER, 5, 0.01, NULL), -ETIMEDOUT);
    }
    post(r, FINISHED);
    AWAIT(r, FINISHED, 3);
    OK(gw_close(member.comm));
}

static void vote(struct worker *worker)
{
    split(worker->rank, GW_NO_GROUP, 0);
}

/* The first step of a split reaches the next rank, and the second is never taken. */
static void freeze_within_split(struct rank *r)
{
    uint64_t before, sent;
    OK(gw_counter(r->comm, "frames_sent", &before));
    struct worker voter;
    worker_start(&voter, r, vote, 0, NULL);
    do {
        sleep_seconds(0.001);
        OK(gw_counter(r->comm, "frames_sent", &sent));
    } while (sent == before);
    SEND(r, r->next, 1, 0, 0);
    AWAIT(r, VOTED, 1);
    atomic_store(&r->board->seats[r->id].verdict, VERDICT_DOOMED);
    EQUAL(raise(SIGSTOP), 0);
}

static bool is_stopped(pid_t pid)
{
    char path[64], state = 0;
    snprintf(path, sizeof path, "/proc/%d/stat", (int)pid);
    FILE *file = fopen(path, "re");
    CHECK(file && fscanf(file, "%*d (%*[^)]) %c", &state) == 1);
    fclose(file);
    return state == 'T';
}

/* Rank 1 gets all three ballots and rank 2 does not, so only one of the two has the group. */
static void split_fails_on_one_member_only(struct rank *r)
{
    OK(gw_barrier(r->comm));
    MEET(r);
    if (r->id == 0)
        freeze_within_split(r);
    pid_t frozen = atomic_load(&r->board->seats[0].pid);
    if (r->id == 1) {
        RECEIVE(r, 0, 1, 0, 0);
        post(r, VOTED);
    }
    while (!is_stopped(frozen))
        sleep_seconds(0.001);
    post(r, VOTED);
    AWAIT(r, VOTED, 3);

    gw_comm *group;
    RETURNS(gw_split(r->comm, 0, 0, &group), r->id == 1 ? 0 : -ECONNRESET);
    if (r->id == 1) {
        EQUAL(kill(frozen, SIGKILL), 0);
        RETURNS(gw_recv(group, 1, 1, NULL, 0, NULL), -ECONNRESET);
        ERROR_NAMES_RANK(2);
        RETURNS(gw_recv(group, GW_ANY_PEER, 1, NULL, 0, NULL), -ECONNRESET);
        RETURNS(gw_barrier(group), -ECONNRESET);
        OK(gw_close(group));
        post(r, FINISHED);
    }
    AWAIT(r, FINISHED, 1);
}

const struct test_case group_cases[] = {
    CASE(split_numbers_ranks_by_key, 7),
    CASE(split_again_and_again, 4),
    CASE(split_keeps_messages_apart, 2),
    CASE(split_groups_work_at_once, 4),
    CASE(split_outlives_its_parent, 4),
    CASE(split_with_a_bad_colour, 3),
    CASE(closed_group_wakes_those_who_wait, 8),
    CASE(closed_parent_wakes_those_who_wait, 8),
    CASE(closed_group_returns_its_budget, 2),
    CASE(killed_outside_the_group, 4, .flags = SIGNALLED),
    CASE(split_fails_on_one_member_only, 3, .flags = SIGNALLED, .op_timeout = 10),
    END_OF_CASES,
};
