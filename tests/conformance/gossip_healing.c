/* Survivors repair the graph, and converge on. */
#include <math.h>
#include <signal.h>
#include <stdlib.h>

#include "tests/conformance/cases.h"
#include "tests/support/healing.h"
#include "tests/support/membership.h"

enum {
    HANDLES_MAX = 32,
};

/* clang-format off */
static const struct setting a_few[] = {
    {.graph = "ring", .codec = "none"},
    {.graph = "star", .codec = "topk:0.5"},
    {.graph = "one-peer", .codec = "none"},
    {0},
};

/* Ranks of a hypercube work in pairs from this size on, and estimates take several shards. */
static const struct setting large[] = {
    {.graph = "hypercube", .codec = "none", .count = 5 * SLOT_BYTES / 4},
    {.graph = "ring", .codec = "fp16", .method = "choco", .count = 2 * SLOT_BYTES / 4 + 5},
    {0},
};

static const struct setting every_graph[] = {
    {.graph = "torus", .codec = "none"},
    {.graph = "star", .codec = "none"},
    {.graph = "full", .codec = "none"},
    {.graph = "regular:3", .codec = "none"},
    {.graph = "small-world:2:0.3", .codec = "none"},
    {.graph = "exponential", .codec = "none"},
    {.graph = "hypercube", .codec = "none"},
    {.graph = "dynamic:2", .codec = "none"},
    {.graph = "epidemic:2", .codec = "none", .moves_mean = true},
    {.graph = "one-peer", .codec = "none", .push_sum = true, .moves_mean = true},
    {.graph = "star", .codec = "none", .push_sum = true, .moves_mean = true},
    {0},
};

static const struct setting every_codec[] = {
    {.graph = "ring", .codec = "zstd"},
    {.graph = "star", .codec = "lz4"},
    {.graph = "ring", .codec = "bf16", .agreement = 0.02},
    {.graph = "ring", .codec = "fp16", .agreement = 0.002},
    {.graph = "ring", .codec = "int8", .agreement = 0.02},
    {.graph = "ring", .codec = "int4", .method = "feedback", .agreement = 0.2},
    {.graph = "ring", .codec = "qsgd:4", .agreement = 0.3},
    {.graph = "ring", .codec = "qsgd:2"},
    {.graph = "ring", .codec = "sign"},
    {.graph = "ring", .codec = "topk:0.25"},
    {.graph = "torus", .codec = "topk:0.25+int8"},
    {.graph = "star", .codec = "randk:0.25"},
    {.graph = "ring", .codec = "topk:0.25", .method = "partial", .moves_mean = true},
    {.graph = "one-peer", .codec = "topk:0.25", .method = "partial-own", .moves_mean = true},
    {0},
};
/* clang-format on */

static const struct setting *const tables[] = {a_few, large, every_graph, every_codec};

/* Ranks 0 and 1 die at once. Rank 4 of 8 follows in the middle of the repairs, and splits a ring.
 */
static void heals(struct rank *r)
{
    const struct setting *settings = tables[r->variant];
    struct consensus handles[HANDLES_MAX];
    size_t count = 0;
    for (; settings[count].graph; count++) {
        handles[count] = open_with(r, &settings[count]);
        run_rounds(&handles[count], &settings[count], 2);
    }
    bool dies_later = r->id == 4;
    gw_comm *survivors;
    OK(gw_split(r->comm, r->id < 2 || dies_later ? GW_NO_GROUP : 0, 0, &survivors));
    MEET(r);
    if (r->id < 2)
        rank_die(r);
    for (size_t turn = 0; turn < 3 * count; turn++) {
        if (dies_later && turn == count + count / 2)
            rank_die(r);
        run_rounds(&handles[turn % count], &settings[turn % count], 1);
    }
    for (int victim = 0; victim < r->size; victim++)
        if (victim < 2 || victim == 4)
            AWAIT_MEMBER(r, victim, 0, GW_RANK_SILENT);
    OK(gw_barrier(survivors));
    for (size_t i = 0; i < count; i++) {
        run_rounds(&handles[i], &settings[i], REPAIR_ROUNDS);
        check_repair(&handles[i], &settings[i], survivors);
        consensus_close(&handles[i]);
    }
    OK(gw_close(survivors));
}

static void check_neighbours(const gw_gossip *gossip, int one, int other, double weight)
{
    int ranks[2];
    double weights[2];
    EQUAL(gw_gossip_neighbours(gossip, ranks, weights, 2), 2);
    CHECK_THAT(ranks[0] + ranks[1] == one + other && (ranks[0] == one || ranks[0] == other),
               "they are %d and %d", ranks[0], ranks[1]);
    CHECK(fabs(weights[0] - weight) < 1e-12 && fabs(weights[1] - weight) < 1e-12);
}

/* Ranks that close early are not flooded as deaths are. With rounds in flight, and a list. */
static void heals_over_ranks_that_close(struct rank *r)
{
    float exact[5], sparse[40];
    void *tensors[] = {exact, sparse};
    gw_tensor list[] = {{5, GW_F32, "none"}, {40, GW_F32, "topk:0.5"}};
    gw_gossip *gossip;
    OK(gw_gossip_open_list(r->comm, OPTIONS(.rounds = 2), list, 2, &gossip));
    for (size_t i = 0; i < 40; i++)
        exact[i % 5] = sparse[i] = (float)r->id;
    if (r->id < 2)
        STEP(gw_gossip_close(gossip));
    MEET(r);
    int losses = 0;
    for (int round = 0; r->id >= 2 && round < 60; round++) {
        OK(gw_gossip_start(gossip, tensors));
        OK(gw_gossip_start(gossip, tensors));
        for (int i = 0; i < 2; i++) {
            OK(gw_gossip_finish(gossip, tensors));
            losses += gw_gossip_lost(gossip, NULL, 0);
        }
    }
    if (r->id >= 2) {
        EQUAL(losses, r->id != 3);
        check_neighbours(gossip, 2 + (r->id + 2) % 3, 2 + r->id % 3, 1.0 / 3);
        CHECK(fabsf(exact[4] - 3) < 1e-4 && fabsf(sparse[39] - 3) < 1e-4);
        STEP(gw_gossip_close(gossip));
    }
    OK(gw_barrier(r->comm));
}

/* Rank 0 exits after its last round, and rank 1 hears of that before it starts its own. */
static void heals_nothing_when_a_finished_rank_exits(struct rank *r)
{
    struct consensus clean = consensus_open(r, OPTIONS(.graph = "one-peer"), GW_F32, 64);
    struct consensus c = consensus_open(r, OPTIONS(.graph = "one-peer"), GW_F32, 64);
    consensus_run(&clean, 1);
    /* In the first round each rank hears the one before it. A message shows that all has come. */
    if (r->id == 1) {
        OK(gw_recv(r->comm, 0, 0, NULL, 0, NULL));
        post(r, 0);
        AWAIT_MEMBER(r, 0, 0, GW_RANK_SILENT);
    }
    consensus_run(&c, 1);
    if (r->id == 0) {
        OK(gw_send(r->comm, 1, 0, NULL, 0));
        AWAIT(r, 0, 1);
        rank_die(r);
    }
    EQUAL(consensus_digest(&c), consensus_digest(&clean));
    consensus_close(&c);
    consensus_close(&clean);
}

static void heals_around_a_frozen_rank_that_then_learns_so(struct rank *r)
{
    struct consensus c = open_with(r, a_few);
    consensus_run(&c, 1);
    MEET(r);
    if (r->id == 0) {
        raise(SIGSTOP);
        AWAIT_MEMBER(r, 0, 0, GW_RANK_UNREACHABLE);
        RETURNS(gw_gossip_average(c.gossip, c.x), -ECONNRESET);
        ERROR_MENTIONS("gone on without");
        post(r, 1);
    } else {
        STEP(await_stopped(r, 0));
        run_rounds(&c, a_few, REPAIR_ROUNDS);
        check_neighbours(c.gossip, 1 + r->id % 3, 1 + (r->id + 1) % 3, 1.0 / 3);
        AWAIT_MEMBER(r, 0, 0, GW_RANK_SILENT);
        post(r, 0);
        AWAIT(r, 0, 3);
        if (r->id == 1)
            kill(atomic_load(&r->board->seats[0].pid), SIGCONT);
        AWAIT(r, 1, 1);
    }
    consensus_close(&c);
}

/* The ends of rank 0's edges have saved different estimates, which would make the mean drift. */
static void heals_estimates_that_were_saved_after_a_repair(struct rank *r)
{
    const struct setting setting = {.graph = "ring", .codec = "topk:0.5"};
    struct consensus c = open_with(r, &setting);
    size_t bytes = gw_gossip_state_bytes(c.gossip);
    uint8_t *state = malloc(bytes);
    CHECK(state);
    /* Rank 0 saves in a handle of its own, after as many rounds. */
    struct consensus other = open_with(r, &setting);
    consensus_fill(&other, 2);
    consensus_run(&other, 10);
    if (r->id != 0)
        consensus_run(&c, 10);
    EQUAL(gw_gossip_state_bytes(c.gossip), bytes);
    OK(gw_gossip_save(r->id == 0 ? other.gossip : c.gossip, state, bytes));
    consensus_close(&c);
    OK(gw_gossip_restore(other.gossip, state, bytes));
    EQUAL(gw_gossip_round(other.gossip), 10);
    check_repair(&other, &setting, r->comm);
    consensus_close(&other);
    free(state);
}

const struct test_case gossip_healing_cases[] = {
    {.name = "gossip_heals", .run = heals, .ranks = 6, .flags = SIGNALLED},
    VARIANT(heals, "large_tensors", 1, 8, .flags = SIGNALLED | ONLY_BY_NAME),
    VARIANT(heals, "every_graph", 2, 8, .flags = SIGNALLED | ONLY_BY_NAME),
    VARIANT(heals, "every_codec", 3, 8, .flags = SIGNALLED | ONLY_BY_NAME),
    CASE(heals_over_ranks_that_close, 5, .flags = ONLY_BY_NAME),
    CASE(heals_nothing_when_a_finished_rank_exits, 4, .flags = SIGNALLED | ONLY_BY_NAME),
    CASE(heals_estimates_that_were_saved_after_a_repair, 4, .flags = ONLY_BY_NAME),
    CASE(heals_around_a_frozen_rank_that_then_learns_so, 4, .flags = SIGNALLED | ONLY_BY_NAME,
         .peer_timeout = 1),
    END_OF_CASES,
};
