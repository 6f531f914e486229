/* Rounds in the background. */
#include <math.h>
#include <string.h>

#include "tests/conformance/cases.h"
#include "tests/support/consensus.h"
#include "tests/support/numbers.h"

static void add_update(struct consensus *c, uint64_t seed)
{
    for (size_t i = 0; i < c->count; i++)
        consensus_set(c, i, consensus_get(c, i) + noise(seed, c->rank->id, i));
}

static void check_close(const struct consensus *a, const struct consensus *b, double tolerance)
{
    for (size_t i = 0; i < a->count; i++)
        CHECK_THAT(fabs(consensus_get(a, i) - consensus_get(b, i)) <= tolerance,
                   "element %zu is %.17g, not %.17g", i, consensus_get(a, i), consensus_get(b, i));
}

static void gossip_overlap_alone_gives_the_same_bits(struct rank *r)
{
    static const char *const codecs[] = {"none", "int8", "topk:0.1", "qsgd"};
    for (gw_dtype type = GW_F32; type <= GW_F16; type++) {
        gw_gossip_options *options = OPTIONS(.codec = codecs[type], .rounds = 3);
        size_t count = type == GW_F32 ? striped(5 * SLOT_BYTES / 4) : 1001;
        struct consensus blocking = consensus_open(r, options, type, count);
        struct consensus c = consensus_open(r, options, type, count);
        for (int depth = 1; depth <= 3; depth++) {
            consensus_run(&blocking, depth);
            for (int i = 0; i < depth; i++)
                OK(gw_gossip_start(c.gossip, &c.x));
            for (int i = 0; i < depth; i++)
                OK(gw_gossip_finish(c.gossip, &c.x));
            check_close(&c, &blocking, 0);
        }
        consensus_close(&blocking);
        consensus_close(&c);
    }
}

/* However many are in flight, once they have all finished no update is lost or mixed too often. */
static void gossip_overlap_keeps_local_updates(struct rank *r)
{
    for (int depth = 1; depth <= 3; depth++) {
        gw_gossip_options *options = OPTIONS(.graph = depth == 2 ? "epidemic:1" : "ring",
                                             .push_sum = depth == 2, .rounds = depth);
        struct consensus blocking = consensus_open(r, options, GW_F64, 500);
        struct consensus c = consensus_open(r, options, GW_F64, 500);
        for (int round = 0; round < 20; round++) {
            consensus_run(&blocking, 1);
            add_update(&blocking, (uint64_t)round);
            if (round >= depth)
                OK(gw_gossip_finish(c.gossip, &c.x));
            OK(gw_gossip_start(c.gossip, &c.x));
            add_update(&c, (uint64_t)round);
        }
        for (int i = 0; i < depth; i++)
            OK(gw_gossip_finish(c.gossip, &c.x));
        check_close(&c, &blocking, 1e-12);
        CHECK(gw_gossip_mass(c.gossip) == gw_gossip_mass(blocking.gossip));
        consensus_close(&blocking);
        consensus_close(&c);
    }
}

/* Large values pass through a pipeline that never drains, and their rounding must not stay. */
static void gossip_overlap_keeps_no_rounding_errors(struct rank *r)
{
    for (int depth = 2; depth <= 4; depth++) {
        struct consensus c = consensus_open(r, OPTIONS(.rounds = depth), GW_F32, 100);
        for (int round = 0; round < 60; round++) {
            if (round >= depth)
                OK(gw_gossip_finish(c.gossip, &c.x));
            OK(gw_gossip_start(c.gossip, &c.x));
            for (size_t i = 0; round < 45 && i < c.count; i++)
                consensus_set(&c, i,
                              round < 5 ? 1e6 * noise((uint64_t)round, r->id, i)
                                        : 0.7 * consensus_get(&c, i));
        }
        for (int i = 0; i < depth; i++)
            OK(gw_gossip_finish(c.gossip, &c.x));
        CHECK_THAT(consensus_spread(&c) < 1e-4, "with %d in flight the ranks are %g apart", depth,
                   consensus_spread(&c));
        consensus_close(&c);
    }
}

/* Rank 0 makes no call while the other's rounds, on two handles and in the other order, complete.
 */
static void gossip_overlap_advances_by_itself(struct rank *r)
{
    struct consensus a = consensus_open(r, OPTIONS(.name = "a"), GW_F32, striped(300000));
    struct consensus b = consensus_open(r, OPTIONS(.name = "b"), GW_F32, 10);
    if (r->id == 0) {
        OK(gw_gossip_start(a.gossip, &a.x));
        OK(gw_gossip_start(b.gossip, &b.x));
        EQUAL(gw_gossip_ready(a.gossip), 0);
        post(r, 0);
        AWAIT(r, 1, 1);
        while (gw_gossip_ready(a.gossip) == 0)
            sleep_seconds(0.001);
        OK(gw_gossip_finish(a.gossip, &a.x));
        OK(gw_gossip_finish(b.gossip, &b.x));
    } else {
        AWAIT(r, 0, 1);
        consensus_run(&b, 1);
        consensus_run(&a, 1);
        post(r, 1);
    }
    CHECK(consensus_error(&a) < 1e-6 && consensus_error(&b) < 1e-6);
    consensus_close(&a);
    consensus_close(&b);
}

static void gossip_overlap_refuses_misuse(struct rank *r)
{
    struct consensus c = consensus_open(r, OPTIONS(.rounds = 2), GW_F32, 10);
    RETURNS(gw_gossip_finish(c.gossip, &c.x), -ENOENT);
    RETURNS(gw_gossip_ready(c.gossip), -ENOENT);
    RETURNS(gw_gossip_start(c.gossip, NULL), -EINVAL);
    RETURNS(gw_gossip_start(c.gossip, (void *[]){NULL}), -EINVAL);
    OK(gw_gossip_start(c.gossip, &c.x));
    OK(gw_gossip_start(c.gossip, &c.x));
    RETURNS(gw_gossip_start(c.gossip, &c.x), -EBUSY);
    RETURNS(gw_gossip_average(c.gossip, c.x), -EBUSY);
    char state[200];
    RETURNS(gw_gossip_save(c.gossip, state, sizeof state), -EBUSY);
    RETURNS(gw_gossip_finish(c.gossip, NULL), -EINVAL);
    OK(gw_gossip_finish(c.gossip, &c.x));
    OK(gw_gossip_finish(c.gossip, &c.x));
    CHECK(consensus_error(&c) < 1e-6);
    consensus_close(&c);
}

/* The caller mends its tensor while the pipeline stays full. */
static void gossip_overlap_forgets_nan(struct rank *r)
{
    struct consensus c = consensus_open(r, OPTIONS(.codec = "int8", .rounds = 2), GW_F32, 10);
    double good = consensus_get(&c, 3);
    if (r->id == 1)
        store_float(GW_F32, c.x, 3, NAN);
    OK(gw_gossip_start(c.gossip, &c.x));
    consensus_set(&c, 3, good);
    OK(gw_gossip_start(c.gossip, &c.x));
    RETURNS(gw_gossip_finish(c.gossip, &c.x), -EDOM);
    ERROR_NAMES_RANK(1);
    OK(gw_gossip_finish(c.gossip, &c.x));
    CHECK(consensus_error(&c) < 0.01);
    consensus_close(&c);
}

/* Rank 0 closes without waiting for rank 1, which comes later. */
static void gossip_overlap_is_given_up(struct rank *r)
{
    struct consensus c = consensus_open(r, OPTIONS(.rounds = 2), GW_F32, striped(300000));
    if (r->id == 0) {
        OK(gw_gossip_start(c.gossip, &c.x));
        OK(gw_gossip_start(c.gossip, &c.x));
        sleep_seconds(0.02);
        if (r->variant)
            rank_close(r);
        else
            STEP(gw_gossip_close(c.gossip));
        c.gossip = NULL;
    }
    MEET(r);
    if (r->id == 1) {
        OK(gw_gossip_start(c.gossip, &c.x));
        OK(gw_gossip_finish(c.gossip, &c.x));
        int lost = -1;
        EQUAL(gw_gossip_lost(c.gossip, &lost, 1), 1);
        EQUAL(lost, 0);
    }
    MEET(r);
    consensus_close(&c);
}

static void gossip_overlap_times_out(struct rank *r)
{
    struct consensus c = consensus_open(r, OPTIONS(.rounds = 2), GW_F32, 10);
    uint64_t before = consensus_digest(&c);
    if (r->id == 0) {
        OK(gw_gossip_start(c.gossip, &c.x));
        OK(gw_gossip_start(c.gossip, &c.x));
        for (int i = 0; i < 2; i++) {
            RETURNS(gw_gossip_finish(c.gossip, &c.x), -ETIMEDOUT);
            ERROR_NAMES_RANK(1);
        }
        RETURNS(gw_gossip_start(c.gossip, &c.x), -ETIMEDOUT);
        CHECK(consensus_digest(&c) == before);
    }
    MEET(r);
    consensus_close(&c);
}

const struct test_case gossip_overlap_cases[] = {
    VARIANT(gossip_overlap_alone_gives_the_same_bits, "2", 0, 2),
    VARIANT(gossip_overlap_alone_gives_the_same_bits, "3", 0, 3),
    CASE(gossip_overlap_keeps_local_updates, 4),
    CASE(gossip_overlap_keeps_no_rounding_errors, 3),
    CASE(gossip_overlap_advances_by_itself, 2),
    CASE(gossip_overlap_refuses_misuse, 2),
    CASE(gossip_overlap_forgets_nan, 2),
    VARIANT(gossip_overlap_is_given_up, "with_the_handle", 0, 2),
    VARIANT(gossip_overlap_is_given_up, "with_the_communicator", 1, 2),
    CASE(gossip_overlap_times_out, 2, .op_timeout = 1),
    END_OF_CASES,
};
