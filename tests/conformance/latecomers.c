/* Jobs that start without their last ranks. */
#include "tests/conformance/cases.h"
#include "tests/support/buffer.h"
#include "tests/support/membership.h"
#include "tests/support/reduction.h"

enum {
    STARTED
};

static int open_with_late(struct rank *r, const char *late)
{
    gw_config *config = rank_config(r);
    OK(gw_config_set(config, "GW_LATE_RANKS", late));
    int result = STEP(gw_open(config, &r->comm));
    gw_config_free(config);
    return result;
}

static void shrink_and_sum(struct rank *r, int members)
{
    struct rank group = *r;
    OK(gw_shrink(r->comm, &group.comm, NULL));
    group.size = gw_size(group.comm);
    EQUAL(group.size, members);
    sum_and_check(&group, 100, 1);
    OK(gw_close(group.comm));
}

static void late_ranks_join_together(struct rank *r)
{
    enum {
        PUNCTUAL = 2
    };
    AWAIT(r, STARTED, r->id < PUNCTUAL ? 0 : PUNCTUAL);
    OK(open_with_late(r, "2"));
    if (r->id < PUNCTUAL) {
        EQUAL(AWAIT_MEMBER(r, 3, 0, GW_RANK_EXITED).incarnation, 0);
        RETURNS(gw_recv(r->comm, 2, 1, NULL, 0, NULL), -ECONNRESET);
        ERROR_MENTIONS("GW_LATE_RANKS");
        post(r, STARTED);
    }
    for (int rank = PUNCTUAL; rank < r->size; rank++)
        EQUAL(AWAIT_MEMBER(r, rank, 1, GW_RANK_PRESENT).state, GW_RANK_PRESENT);
    pass_around(r, 1, LARGE_BYTES, 1);
    MEET(r);
    shrink_and_sum(r, r->size);
    MEET(r);
}

static void late_rank_misses_the_job(struct rank *r)
{
    if (r->id == 2) {
        AWAIT(r, STARTED, 2);
        gw_config *config = rank_config(r);
        OK(gw_config_set(config, "GW_LATE_RANKS", "1"));
        OK(gw_config_set(config, "GW_CONNECT_TIMEOUT", "0.2"));
        RETURNS(gw_open(config, &r->comm), -ETIMEDOUT);
        ERROR_MENTIONS("found no job to join");
        gw_config_free(config);
        return;
    }
    OK(open_with_late(r, "1"));
    RETURNS(gw_barrier(r->comm), -ECONNRESET);
    ERROR_MENTIONS("GW_LATE_RANKS");
    shrink_and_sum(r, 2);
    rank_close(r);
    post(r, STARTED);
}

static int gather_nothing(void *context, const void *mine, void *all, size_t bytes)
{
    (void)context, (void)mine, (void)all, (void)bytes;
    return -EIO;
}

static void late_ranks_are_checked(struct rank *r)
{
    gw_config *config = rank_config(r);
    OK(gw_config_set(config, "GW_LATE_RANKS", "3"));
    RETURNS(gw_job_check(config, NULL, 0), -EINVAL);
    RETURNS(gw_open(config, &r->comm), -EINVAL);
    ERROR_MENTIONS("rank 0 cannot be late");
    OK(gw_config_set(config, "GW_LATE_RANKS", "1"));
    OK(gw_config_set_allgather(config, gather_nothing, NULL));
    RETURNS(gw_open(config, &r->comm), -EINVAL);
    ERROR_MENTIONS("an all-gather needs every rank");
    gw_config_free(config);

    /* Only rank 0 expects rank 2 to be late. Its refusal leaves it waiting for rank 1. */
    AWAIT(r, STARTED, r->id == 1);
    int result = open_with_late(r, r->id == 0 ? "1" : "0");
    if (r->id > 0) {
        CHECK(result < 0);
        ERROR_MENTIONS("give all one GW_LATE_RANKS");
        post(r, STARTED);
    }
    MEET(r);
}

#define FLAGS (OPENS_ITSELF | OWN_PROCESS | ONLY_BY_NAME)

const struct test_case latecomer_cases[] = {
    CASE(late_ranks_join_together, 4, .flags = FLAGS),
    CASE(late_rank_misses_the_job, 3, .flags = FLAGS),
    CASE(late_ranks_are_checked, 3, .flags = FLAGS),
    END_OF_CASES,
};
