/* Rounds with a deadline. */
#include <math.h>

#include "tests/conformance/cases.h"
#include "tests/support/consensus.h"

enum {
    /* More shards than a stream has credits. */
    LONG_COUNT = 20 * SLOT_BYTES / 4,
};

/* For ranks that must be in time. Any that is meant to be late stays away until the others post. */
#define AMPLE 30.0

static void set_all(struct consensus *c, double value)
{
    for (float *x = c->x, *end = x + c->count; x < end; x++)
        *x = (float)value;
}

static void check_all(const struct consensus *c, double low, double high)
{
    for (size_t i = 0; i < c->count; i += 97)
        CHECK_THAT(consensus_get(c, i) > low - 1e-3 && consensus_get(c, i) < high + 1e-3,
                   "element %zu is %g, not from %g to %g", i, consensus_get(c, i), low, high);
}

static int run_round(struct consensus *c, bool overlapped, int *late)
{
    OK(overlapped ? gw_gossip_start(c->gossip, &c->x) : gw_gossip_average(c->gossip, c->x));
    if (overlapped)
        OK(gw_gossip_finish(c->gossip, &c->x));
    EQUAL(gw_gossip_lost(c->gossip, NULL, 0), 0);
    return gw_gossip_late(c->gossip, late, 1);
}

/* The centre of a star gives up on one leaf. False if the machine made another rank late too. */
static bool leaves_out_one_leaf(struct rank *r, double deadline)
{
    enum {
        STRAGGLER = 2,
        MISSED = 2
    };
    struct consensus c =
        consensus_open(r, OPTIONS(.graph = "star", .deadline = r->id == 0 ? deadline : AMPLE),
                       GW_F32, r->variant ? LONG_COUNT : 100);
    int32_t as_planned = true;
    for (int round = 0; as_planned && r->id != STRAGGLER && round < MISSED; round++) {
        set_all(&c, 100 * round + 3 * r->id);
        int late = -1;
        as_planned = run_round(&c, round == 1, &late) == (r->id == 0);
        as_planned &= r->id != 0 || late == STRAGGLER;
        as_planned &= gw_gossip_round(c.gossip) == (uint64_t)round + 1;
        if (as_planned)
            check_all(&c, 100 * round + 1 + r->id, 100 * round + 1 + r->id);
        else
            STEP(gw_gossip_close(c.gossip));
        c.gossip = as_planned ? c.gossip : NULL;
    }
    /* The allreduce follows what the centre told the straggler, at least on the first lane. */
    OK(gw_allreduce(r->comm, &as_planned, &as_planned, 1, GW_I32, GW_MIN));
    if (as_planned) {
        /* It joins the present round, and nothing of the earlier ones is left. */
        set_all(&c, 3 * r->id);
        as_planned = run_round(&c, false, NULL) == 0 && gw_gossip_round(c.gossip) == MISSED + 1;
        STEP(gw_gossip_close(c.gossip));
        c.gossip = NULL;
        OK(gw_allreduce(r->comm, &as_planned, &as_planned, 1, GW_I32, GW_MIN));
    }
    if (as_planned)
        check_all(&c, r->id == 0 ? 3 : 2 * r->id, r->id == 0 ? 3 : 2 * r->id);
    consensus_close(&c);
    return as_planned;
}

static void gossip_deadline_leaves_out_a_straggler(struct rank *r)
{
    for (int tries = 0; !leaves_out_one_leaf(r, patient(r, 0.03) * (1 << tries)); tries++)
        CHECK_THAT(tries < 7, "ranks that came at once were late for every deadline");
}

/* The deadline is so short that it falls anywhere in a round. Values say which round they are of.
 */
static void gossip_deadline_keeps_rounds_apart(struct rank *r)
{
    bool given = r->variant;
    struct consensus c = consensus_open(
        r, OPTIONS(.graph = given ? "given" : "one-peer", .deadline = 0.001), GW_F32, LONG_COUNT);
    gw_neighbour both[] = {{r->previous, 0.25}, {r->next, 0.25}};
    if (given)
        OK(gw_gossip_set_neighbours(c.gossip, both, 2, both, 2));
    for (uint64_t round; (round = gw_gossip_round(c.gossip)) < 8 + scaled(r, 24);) {
        set_all(&c, (double)round);
        OK(gw_gossip_average(c.gossip, c.x));
        /* On other graphs a rank may skip rounds as it starts one, and send an older value. */
        check_all(&c, given ? (double)round : 0,
                  (double)(given ? round : gw_gossip_round(c.gossip) - 1));
        set_all(&c, NAN);
        if (round % 7 == (uint64_t)r->id)
            sleep_seconds(0.004);
    }
    MEET(r);
    consensus_close(&c);
}

static void gossip_deadline_that_all_meet_changes_nothing(struct rank *r)
{
    uint64_t digests[2];
    for (int i = 0; i < 2; i++) {
        struct consensus c =
            consensus_open(r, OPTIONS(.codec = "int8", .deadline = i * AMPLE), GW_F32, 40000);
        consensus_run(&c, 3);
        EQUAL(gw_gossip_late(c.gossip, NULL, 0), 0);
        digests[i] = consensus_digest(&c);
        consensus_close(&c);
    }
    EQUAL(digests[0], digests[1]);
}

static void refuse(struct rank *r, const gw_gossip_options *options, int error, const char *text)
{
    gw_gossip *gossip;
    RETURNS(gw_gossip_open_list(r->comm, options, &(gw_tensor){8, GW_F32, NULL}, 1, &gossip),
            error);
    ERROR_MENTIONS(text);
}

static void gossip_deadline_is_checked(struct rank *r)
{
    refuse(r, OPTIONS(.deadline = -1), -EINVAL, "deadline");
    refuse(r, OPTIONS(.deadline = NAN), -EINVAL, "deadline");
    refuse(r, OPTIONS(.deadline = 1, .codec = "topk:0.1"), -EINVAL, "partial");
    refuse(r, OPTIONS(.deadline = 1, .push_sum = 1), -EINVAL, "push-sum");
    refuse(r, OPTIONS(.deadline = r->id), -EPROTO, "a deadline");
}

const struct test_case gossip_deadline_cases[] = {
    VARIANT(gossip_deadline_leaves_out_a_straggler, "short", false, 3, .flags = ONLY_BY_NAME),
    VARIANT(gossip_deadline_leaves_out_a_straggler, "long", true, 3),
    VARIANT(gossip_deadline_keeps_rounds_apart, "given", true, 4),
    VARIANT(gossip_deadline_keeps_rounds_apart, "one_peer", false, 4, .flags = ONLY_BY_NAME),
    CASE(gossip_deadline_that_all_meet_changes_nothing, 3, .flags = ONLY_BY_NAME),
    CASE(gossip_deadline_is_checked, 2, .flags = ONLY_BY_NAME),
    END_OF_CASES,
};
