/* Communicators from gw_create_group. */
#include "tests/conformance/cases.h"
#include "tests/support/alarm.h"
#include "tests/support/membership.h"
#include "tests/support/reduction.h"
#include "tests/support/waits.h"

enum {
    STEPS,
    FINISHED,
};

#define RANKS(...) (const int[]){__VA_ARGS__}, COUNT_OF(((const int[]){__VA_ARGS__}))
#define ENDLESS 1e6

/* The rank as the group sees it, for the helpers. MEET and AGREE stay the whole job's. */
static struct rank create(struct rank *r, const int *ranks, size_t count, const char *name)
{
    struct rank member = *r;
    OK(gw_create_group(r->comm, ranks, count, name, ENDLESS, &member.comm));
    member.id = gw_rank(member.comm);
    member.size = gw_size(member.comm);
    member.next = (member.id + 1) % member.size;
    member.previous = (member.id + member.size - 1) % member.size;
    EQUAL(member.size, count);
    EQUAL(ranks[member.id], r->id);
    for (int rank = 0; rank < member.size; rank++)
        EQUAL(gw_job_rank(member.comm, rank), gw_job_rank(r->comm, ranks[rank]));
    return member;
}

static void create_and_use(struct rank *r, const int *ranks, size_t count, const char *name)
{
    struct rank member = create(r, ranks, count, name);
    pass_around(&member, 1, 100, 1);
    sum_and_check(&member, striped(20000), 2);
    OK(gw_close(member.comm));
}

static int refusal(struct rank *r, const int *ranks, size_t count, const char *name, double timeout)
{
    gw_comm *group = r->comm;
    int error = gw_create_group(r->comm, ranks, count, name, timeout, &group);
    CHECK(group == NULL);
    return error;
}

static void refuse_bad_arguments(struct rank *r)
{
    RETURNS(gw_create_group(r->comm, RANKS(r->id), "", 1, NULL), -EINVAL);
    RETURNS(gw_create_group(NULL, RANKS(0), "", 1, &(gw_comm *){NULL}), -EINVAL);
    RETURNS(refusal(r, NULL, 1, "", 1), -EINVAL);
    RETURNS(refusal(r, &r->id, 0, "", 1), -EINVAL);
    RETURNS(refusal(r, &r->id, SIZE_MAX, "", 1), -EINVAL);
    RETURNS(refusal(r, RANKS(r->next), "", 1), -EINVAL);
    RETURNS(refusal(r, RANKS(r->id, r->id), "", 1), -EINVAL);
    RETURNS(refusal(r, RANKS(r->id, -1), "", 1), -EINVAL);
    RETURNS(refusal(r, RANKS(r->id, r->size), "", 1), -EINVAL);
    RETURNS(refusal(r, RANKS(r->id), NULL, 1), -EINVAL);
    RETURNS(refusal(r, RANKS(r->id), "", 0), -EINVAL);
    RETURNS(refusal(r, RANKS(r->id), "", __builtin_nan("")), -EINVAL);
}

static void create_own_group(struct worker *worker)
{
    struct rank *r = worker->rank;
    if (worker->index == 0)
        create_and_use(r, RANKS(r->id / 2 * 2, r->id / 2 * 2 + 1), "row");
    else if (worker->index == 1)
        create_and_use(r, RANKS(r->id % 2 + 2, r->id % 2), "column");
    else
        create_and_use(r, RANKS(2, 0, 3, 1), "all");
}

/* Mostly the sender sends and closes at once. The news of that must not reach the next group. */
static void reuse_a_name(struct rank *r, int turn)
{
    int sender = turn % r->size, idle = (turn / r->size + sender + 1) % r->size;
    int ranks[4];
    size_t count = 0;
    for (int step = 0; step < r->size; step++)
        if (step == 0 || (sender + step) % r->size != idle)
            ranks[count++] = (sender + step) % r->size;
    if (r->id == idle && r->id != sender)
        return;
    struct rank member = create(r, ranks, count, "again");
    for (int rank = 1; member.id == 0 && rank < member.size; rank++)
        SEND(&member, rank, 1, 8, (uint64_t)turn);
    if (member.id != 0)
        RECEIVE(&member, 0, 1, 8, (uint64_t)turn);
    if (turn % 3 == 2)
        sum_and_check(&member, 10, 1);
    else if (member.id != 0)
        RETURNS(gw_barrier(member.comm), -ECONNRESET);
    OK(gw_close(member.comm));
}

static void group_is_made_by_its_members_only(struct rank *r)
{
    refuse_bad_arguments(r);
    if (r->id != 0) {
        struct rank three = create(r, RANKS(3, 1, 2), "");
        create_and_use(&three, RANKS(three.id), "");
        if (three.id != 1)
            create_and_use(&three, RANKS(2, 0), "");
        OK(gw_close(three.comm));
    }
    MEET(r);
    workers_run(r, create_own_group, 3, NULL);
    for (int turn = 0; turn < 16; turn++)
        reuse_a_name(r, turn);
    EQUAL(gw_collectives_completed(r->comm), 0);

    struct rank all = create(r, RANKS(0, 1, 2, 3), "again");
    rank_close(r);
    sum_and_check(&all, 100, 1);
    OK(gw_close(all.comm));
}

/* One rank waits all along, and rank 2 comes only for the interrupted one's last call. */
static void interrupt_one(struct rank *r, int interrupted)
{
    if (r->id == interrupted) {
        INTERRUPTED(r, 0, refusal(r, RANKS(0, 1, 2), "g", ENDLESS));
        INTERRUPTED(r, 0.01, refusal(r, RANKS(0, 1, 2), "g", ENDLESS));
        post(r, STEPS);
    }
    if (r->id == 2)
        AWAIT(r, STEPS, (unsigned)interrupted + 1);
    create_and_use(r, RANKS(0, 1, 2), "g");
}

/* Rank 1 has no timeout of its own, so the leader's ends its wait once it has applied. */
static void wait_in_vain_for_rank_2(struct rank *r)
{
    while (r->id == 0 && !posted(r, FINISHED)) {
        RETURNS(refusal(r, RANKS(2, 1, 0), "g", 0.01), -ETIMEDOUT);
        ERROR_MENTIONS("for rank 2");
    }
    if (r->id == 1) {
        RETURNS(refusal(r, RANKS(2, 1, 0), "g", ENDLESS), -ETIMEDOUT);
        ERROR_MENTIONS("for rank 2");
        post(r, FINISHED);
    }
    MEET(r);
    if (r->id == 2) {
        RETURNS(refusal(r, RANKS(2, 1, 0), "g", 0.01), -ETIMEDOUT);
        ERROR_MENTIONS("waited 0.01 s for rank 0");
    }
    MEET(r);
}

static void create_beside(struct worker *worker)
{
    create_and_use(worker->rank, RANKS(0, 1), "g");
}

static void refuse_a_name_in_use(struct rank *r)
{
    struct worker other;
    if (r->id == 1) {
        worker_start(&other, r, create_beside, 0, NULL);
        await_wait(r, 1, 0);
        RETURNS(refusal(r, RANKS(1), "g", ENDLESS), -EBUSY);
    }
    MEET(r);
    if (r->id == 0)
        create_and_use(r, RANKS(0, 1), "g");
    if (r->id == 1)
        worker_join(&other);
}

static void group_can_be_made_after_failed_calls(struct rank *r)
{
    const int lists[][3] = {{0, 1, 2}, {0, 1, 2}, {0, 2, 1}};
    RETURNS(refusal(r, lists[r->id], 3, "g", ENDLESS), -EPROTO);
    ERROR_NAMES_RANK(2);
    wait_in_vain_for_rank_2(r);
    interrupt_one(r, 0);
    interrupt_one(r, 1);
    refuse_a_name_in_use(r);
    OK(gw_barrier(r->comm));
}

/* The timeout holds for making it too, which on a busy machine can take some tries. */
static gw_comm *create_impatiently(struct rank *r, double *timeout)
{
    for (;;) {
        gw_comm *group;
        int32_t error = STEP(gw_create_group(r->comm, RANKS(0, 1), "brief", *timeout, &group)) != 0;
        OK(gw_allreduce(r->comm, &error, &error, 1, GW_I32, GW_MAX));
        if (!error)
            return group;
        OK(gw_close(group));
        *timeout *= 2;
    }
}

static void group_has_its_own_timeout(struct rank *r)
{
    open_with_one_impatient(r);
    struct rank patient_member = create(r, RANKS(0, 1), "");
    struct rank heir = patient_member;
    OK(gw_split(patient_member.comm, 0, 0, &heir.comm));
    if (r->id == 1)
        sleep_seconds(patient(r, 0.1));
    OK(gw_barrier(heir.comm));

    double timeout = 0.02;
    gw_comm *brief = create_impatiently(&heir, &timeout);
    MEET(r); /* so that rank 1 is in no call, which would make a cycle */
    if (r->id == 0) {
        char waited[32];
        snprintf(waited, sizeof waited, "waited %g s", timeout);
        RETURNS(gw_recv(brief, 1, 0, NULL, 0, NULL), -ETIMEDOUT);
        ERROR_MENTIONS("make the group with a longer timeout");
        RETURNS(gw_barrier(brief), -ETIMEDOUT);
        ERROR_MENTIONS(waited);
        ERROR_MENTIONS("make the group with a longer timeout");
    }
    MEET(r);
    OK(gw_barrier(heir.comm));
    OK(gw_close(brief));
    OK(gw_close(heir.comm));
    OK(gw_close(patient_member.comm));
}

/* Whether the others wait already or come later makes no difference. */
static void group_names_a_member_that_is_gone(struct rank *r)
{
    link_to_all(r); /* a close, unlike a death, is told only over links */
    struct rank parent = create(r, RANKS(0, 1, 2), "");
    if (r->id != 1) {
        RETURNS(refusal(&parent, RANKS(0, 1, 2), "", ENDLESS), -ECONNRESET);
        ERROR_MENTIONS("rank 1 has closed");
    }
    if (r->id == 1)
        OK(gw_close(parent.comm));
    MEET(r);
    if (r->id == 0)
        rank_die(r);
    RETURNS(refusal(r, RANKS(0, 1, 2), "", ENDLESS), -ECONNRESET);
    ERROR_NAMES_RANK(0);
    RETURNS(gw_barrier(r->comm), -ECONNRESET);
    create_and_use(r, RANKS(2, 1), "");
    if (r->id != 1)
        OK(gw_close(parent.comm));
}

static void rejoined_rank_is_taken_into_a_new_group(struct rank *r)
{
    if (r->life > 0) {
        rank_open(r);
    } else {
        create_and_use(r, RANKS(0, 1, 2), "");
        MEET(r);
        if (r->id == 0)
            rank_restart(r);
        AWAIT_MEMBER(r, 0, 1, GW_RANK_PRESENT);
    }
    create_and_use(r, RANKS(0, 1, 2), "");
    leave_together(r, r->size);
}

static void raise_soon(struct worker *worker)
{
    sleep_seconds(worker->index * 1e-6);
    gw_interrupt_raise(worker->shared);
}

/* Whoever has got the group must find that those who have not have closed it. */
static void interrupt_lets_no_member_wait_for_one_without_the_group(struct rank *r)
{
    gw_interrupt *interrupt;
    OK(gw_interrupt_new(&interrupt));
    for (size_t turn = 0; turn < scaled(r, 24); turn++) {
        struct worker alarm;
        gw_comm *group;
        MEET(r);
        worker_start(&alarm, r, raise_soon, (int)fault_draw(r, 4 * turn + (size_t)r->id, 600),
                     interrupt);
        gw_interrupt_watch(interrupt);
        int error = STEP(gw_create_group(r->comm, RANKS(0, 1, 2), "", ENDLESS, &group));
        gw_interrupt_watch(NULL);
        worker_join(&alarm);
        gw_interrupt_clear(interrupt);
        CHECK_THAT(error == 0 || error == -EINTR, "it is %d", error);
        int32_t errors[3];
        OK(gw_allgather(r->comm, &error, errors, 1, GW_I32));
        for (int rank = 0; group && rank < r->size; rank++)
            if (errors[rank])
                RETURNS(gw_recv(group, rank, 0, NULL, 0, NULL), -ECONNRESET);
        OK(gw_close(group));
    }
    gw_interrupt_free(interrupt);
}

const struct test_case created_group_cases[] = {
    CASE(group_is_made_by_its_members_only, 4),
    CASE(group_can_be_made_after_failed_calls, 3),
    CASE(group_has_its_own_timeout, 2, .flags = OPENS_ITSELF),
    CASE(group_names_a_member_that_is_gone, 3, .flags = SIGNALLED),
    CASE(rejoined_rank_is_taken_into_a_new_group, 3, .flags = SIGNALLED | ONLY_BY_NAME),
    CASE(interrupt_lets_no_member_wait_for_one_without_the_group, 3, .flags = ONLY_BY_NAME),
    END_OF_CASES,
};
