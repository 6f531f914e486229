/* Lists of tensors, graphs that change, the caller's own neighbours, and what opening refuses. */
#include <math.h>
#include <string.h>

#include "tests/conformance/cases.h"
#include "tests/support/consensus.h"
#include "tests/support/numbers.h"

/* ---- Lists ---- */

enum {
    TENSORS = 7
};

/* Each tensor ends as it would with a handle of its own. */
static void check_list(struct rank *r, const gw_tensor list[TENSORS], const char *codec)
{
    struct consensus alone[TENSORS];
    struct buffer copies[TENSORS];
    void *tensors[TENSORS];
    for (size_t i = 0; i < TENSORS; i++) {
        alone[i] = consensus_open(r, OPTIONS(.codec = list[i].codec ? list[i].codec : codec),
                                  list[i].type, list[i].count);
        consensus_fill(&alone[i], i);
        copies[i] = buffer_new(r, i % 2 ? POOL : HEAP, alone[i].buffer.bytes, 0);
        tensors[i] = list[i].count ? memcpy(copies[i].data, alone[i].x, copies[i].bytes) : NULL;
        consensus_run(&alone[i], 2);
    }
    gw_gossip *gossip;
    OK(gw_gossip_open_list(r->comm, OPTIONS(.codec = codec), list, TENSORS, &gossip));
    RETURNS(gw_gossip_average(gossip, tensors[0]), -EINVAL);
    OK(gw_gossip_average_list(gossip, tensors));
    OK(gw_gossip_start(gossip, tensors));
    OK(gw_gossip_finish(gossip, tensors));
    gw_gossip_close(gossip);
    for (size_t i = 0; i < TENSORS; i++) {
        for (size_t n = 0; n < list[i].count; n++)
            CHECK_THAT(load_float(list[i].type, tensors[i], n) == consensus_get(&alone[i], n),
                       "element %zu of tensor %zu differs", n, i);
        buffer_free(&copies[i]);
        consensus_close(&alone[i]);
    }
}

static void gossip_list(struct rank *r)
{
    gw_tensor list[TENSORS] = {{striped(70001), GW_F32, NULL}, {3, GW_F32, "none"},
                               {0, GW_F64, "topk:0.5"},        {20001, GW_BF16, "topk:0.1+int8"},
                               {301, GW_F64, "sign"},          {1, GW_F16, "zstd"},
                               {9000, GW_F64, "none"}};
    check_list(r, list, "int8");
    for (size_t i = 0; i < TENSORS; i++)
        list[i].codec = NULL;
    check_list(r, list, "none");
}

static void gossip_list_names_a_poisoned_tensor(struct rank *r)
{
    float good[2] = {(float)r->id, 0}, bad[2] = {0, r->id == 1 ? NAN : 0};
    gw_tensor list[] = {{2, GW_F32, "fp16"}, {2, GW_F32, "int8"}};
    gw_gossip *gossip;
    OK(gw_gossip_open_list(r->comm, NULL, list, 2, &gossip));
    RETURNS(gw_gossip_average_list(gossip, (void *[]){good, bad}), -EDOM);
    ERROR_MENTIONS("tensor 1");
    CHECK(good[0] == 0.5);
    gw_gossip_close(gossip);
}

/* ---- Neighbours ---- */

static void check_round(struct consensus *c, uint64_t seed)
{
    int ranks[BOARD_RANKS];
    double weights[BOARD_RANKS];
    int count = gw_gossip_neighbours(c->gossip, ranks, weights, BOARD_RANKS);
    for (size_t i = 0; i < c->count; i++)
        consensus_set(c, i, noise(seed, c->rank->id, i));
    consensus_run(c, 1);
    for (size_t i = 0; i < c->count; i += 1 + c->count / 50) {
        double own = noise(seed, c->rank->id, i), expected = own;
        for (int n = 0; n < count; n++)
            expected += weights[n] * (noise(seed, ranks[n], i) - own);
        CHECK_THAT(fabs(consensus_get(c, i) - expected) < 1e-6, "element %zu is %g, not %g", i,
                   consensus_get(c, i), expected);
    }
}

/* Large enough for pairs to share their mixing, with ranks that run ahead of each other. */
static void gossip_changing_graphs(struct rank *r)
{
    static const char *const graphs[] = {"one-peer", "hypercube", "dynamic:2", "epidemic:2"};
    for (size_t i = 0; i < COUNT_OF(graphs); i++) {
        struct consensus c = consensus_open(r, OPTIONS(.graph = graphs[i], .seed = 3), GW_F32,
                                            i < 2 ? striped(4 * SLOT_BYTES / 4) : 100);
        for (uint64_t round = 0; round < (i < 2 ? 4 : 40); round++) {
            if (noise_bits(0, r->id, round) % 8 == 0)
                sleep_seconds(0.002);
            check_round(&c, round);
        }
        consensus_close(&c);
    }
}

/* Rank 0 closes before it has ever talked to some of the ranks that will wait for it. */
static void gossip_changing_graph_loses_a_rank(struct rank *r)
{
    struct consensus c = consensus_open(r, OPTIONS(.graph = "one-peer"), GW_F32, 10);
    int times_named = 0;
    for (int round = 0; r->id != 0 && round < 4; round++) {
        int lost = 0;
        consensus_run(&c, 1);
        times_named += gw_gossip_lost(c.gossip, &lost, 1);
        EQUAL(lost, 0);
        /* The others may hear of the repair before their turn to wait for rank 0 comes. */
        CHECK(r->id == 1 ? times_named == 1 : times_named <= 1);
    }
    consensus_close(&c);
    OK(gw_barrier(r->comm));
}

/* In each round one rank tells all the others, and hears nobody. Between those, all rest. */
static void take_turns(struct consensus *c, int round)
{
    const struct rank *r = c->rank;
    int speaker = round / 2 % r->size;
    gw_neighbour others[BOARD_RANKS];
    size_t count = 0;
    for (int rank = r->size - 1; round % 2 == 0 && rank >= 0; rank--)
        if (rank != r->id && (r->id == speaker || rank == speaker))
            others[count++] = (gw_neighbour){rank, 0.1 * (rank + 1)};
    OK(gw_gossip_set_neighbours(c->gossip, others, r->id == speaker ? 0 : count, others,
                                r->id == speaker ? count : 0));
}

static void gossip_given_neighbours(struct rank *r)
{
    struct consensus c = consensus_open(r, OPTIONS(.graph = "given"), GW_F32, striped(20000));
    for (int round = 0; round < 2 * r->size; round++) {
        take_turns(&c, round);
        check_round(&c, (uint64_t)round);
    }
    consensus_close(&c);

    c = consensus_open(r, OPTIONS(.graph = "given", .push_sum = 1), GW_F64, 10);
    for (int round = 0; round < 200; round++) {
        take_turns(&c, round);
        consensus_run(&c, 1);
    }
    CHECK_THAT(consensus_error(&c) < 1e-9, "it is %g", consensus_error(&c));
    consensus_close(&c);
}

static void gossip_given_neighbours_are_checked(struct rank *r)
{
    const gw_neighbour bad[][2] = {
        {{r->next, 0.1}, {r->id, 0.1}},       {{r->next, 0.1}, {r->size, 0.1}},
        {{r->next, 0.1}, {-1, 0.1}},          {{r->next, 0.1}, {r->next, 0.1}},
        {{r->next, 0.1}, {r->previous, NAN}}, {{r->next, 0.1}, {r->previous, -0.1}},
        {{r->next, 0.6}, {r->previous, 0.6}}};
    struct consensus c = consensus_open(r, OPTIONS(.graph = "ring"), GW_F32, 1);
    RETURNS(gw_gossip_set_neighbours(c.gossip, NULL, 0, NULL, 0), -EINVAL);
    consensus_close(&c);
    c = consensus_open(r, OPTIONS(.graph = "given"), GW_F32, 1);
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        RETURNS(gw_gossip_set_neighbours(c.gossip, bad[i], 2, NULL, 0), -EINVAL);
    RETURNS(gw_gossip_set_neighbours(c.gossip, NULL, 0, bad[0], 2), -EINVAL);
    RETURNS(gw_gossip_set_neighbours(c.gossip, NULL, 1, NULL, 0), -EINVAL);
    EQUAL(gw_gossip_neighbours(c.gossip, NULL, NULL, 0), 0);

    /* Rank 0 sends in the first round, but rank 1 listens only in the second. */
    OK(gw_gossip_set_neighbours(c.gossip, NULL, 0, &(gw_neighbour){1, 0}, r->id == 0));
    consensus_run(&c, 1);
    if (r->id == 1) {
        OK(gw_gossip_set_neighbours(c.gossip, &(gw_neighbour){0, 0.5}, 1, NULL, 0));
        RETURNS(gw_gossip_average(c.gossip, c.x), -EPROTO);
        ERROR_NAMES_RANK(0);
        ERROR_MENTIONS("targets");
    }
    MEET(r);
    consensus_close(&c);
}

/* ---- Opening ---- */

static void refuse(struct rank *r, const gw_gossip_options *options, int error, const char *text)
{
    gw_gossip *gossip;
    check_context("expecting \"%s\"", text);
    RETURNS(gw_gossip_open_list(r->comm, options, &(gw_tensor){8, GW_F32, NULL}, 1, &gossip),
            error);
    ERROR_MENTIONS(text);
    CHECK(!gossip);
}

static void gossip_options_are_checked(struct rank *r)
{
    refuse(r, &(gw_gossip_options){0}, -EINVAL, "GW_GOSSIP_OPTIONS");
    refuse(r, &(gw_gossip_options){.size = SIZE_MAX}, -EINVAL, "GW_GOSSIP_OPTIONS");
    refuse(r, OPTIONS(.method = "magic"), -EINVAL, "magic");
    refuse(r, OPTIONS(.rounds = -1), -EINVAL, "in flight");
    refuse(r, OPTIONS(.codec = "sign", .step = NAN), -EINVAL, "step");
    refuse(r, OPTIONS(.codec = "int8", .step = 0.5), -EINVAL, "choco");
    refuse(r, OPTIONS(.codec = "int8", .method = "partial"), -EINVAL, "no effect");
    refuse(r, OPTIONS(.codec = "sign", .method = "plain"), -EINVAL, "choco");
    refuse(r, OPTIONS(.codec = "topk:0.1", .method = "feedback"), -EINVAL, "choco");
    refuse(r, OPTIONS(.codec = "topk:0.1", .graph = "one-peer"), -EINVAL, "partial");
    refuse(r, OPTIONS(.codec = "sign", .graph = "exponential"), -EINVAL, "directed");
    refuse(r, OPTIONS(.codec = "topk:0.1", .method = "partial", .push_sum = 1), -EINVAL, "push");

    struct {
        gw_gossip_options known;
        uint64_t later;
    } grown = {GW_GOSSIP_OPTIONS, 1};
    grown.known.size = sizeof grown;
    refuse(r, &grown.known, -EINVAL, "later release");
    grown.later = 0;
    struct consensus c = consensus_open(r, &grown.known, GW_F32, 1);
    consensus_close(&c);
    RETURNS(gw_gossip_open_list(r->comm, NULL, NULL, 0, &c.gossip), -EINVAL);

    bool odd = r->id == 2;
    refuse(r, OPTIONS(.codec = odd ? "topk:0.2" : "topk:0.1"), -EPROTO, "topk:0.2");
    refuse(r, OPTIONS(.name = odd ? "b" : "a"), -EPROTO, "\"b\"");
    refuse(r, OPTIONS(.seed = odd ? 5 : 4), -EPROTO, "seed 5");
    refuse(r, OPTIONS(.push_sum = odd), -EPROTO, "push-sum");
    refuse(r, OPTIONS(.codec = "sign", .step = odd ? 0.25 : 0), -EPROTO, "step 0.25");
    refuse(r, OPTIONS(.codec = "int8", .method = odd ? "choco" : NULL), -EPROTO, "choco");
    gw_tensor list[] = {{odd ? 3 : 5, GW_F32, NULL}, {odd ? 5 : 3, GW_F32, NULL}};
    RETURNS(gw_gossip_open_list(r->comm, NULL, list, 2, &c.gossip), -EPROTO);
}

const struct test_case gossip_option_cases[] = {
    VARIANT(gossip_list, "2", 0, 2),
    VARIANT(gossip_list, "3", 0, 3),
    CASE(gossip_list_names_a_poisoned_tensor, 2),
    CASE(gossip_changing_graphs, 4),
    CASE(gossip_changing_graph_loses_a_rank, 4),
    CASE(gossip_given_neighbours, 3),
    CASE(gossip_given_neighbours_are_checked, 3),
    CASE(gossip_options_are_checked, 4),
    END_OF_CASES,
};
