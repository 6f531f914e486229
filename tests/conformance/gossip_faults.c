/* Averaging with bad values, bad arguments, and neighbours that leave. */
#include <math.h>
#include <string.h>

#include "tests/conformance/cases.h"
#include "tests/support/averaging.h"
#include "tests/support/numbers.h"

static bool is_ring_neighbour(const struct rank *r, int peer)
{
    return peer == r->next || peer == r->previous;
}

/* ---- Values that a codec cannot carry ---- */

static void poison_one_element(struct rank *r, const char *codec, double poison)
{
    enum {
        CULPRIT = 1,
        AT = 5
    };
    struct averaging a = averaging_open(r, "ring", codec, GW_F32, striped(70000), POOL);
    averaging_fill(&a, 1);
    if (r->id == CULPRIT)
        store_float(GW_F32, a.x.data, AT, poison);
    bool affected = r->id == CULPRIT || is_ring_neighbour(r, CULPRIT);
    RETURNS(gw_gossip_average(a.gossip, a.x.data), affected ? -EDOM : 0);
    if (affected)
        ERROR_NAMES_RANK(CULPRIT);
    EQUAL(gw_gossip_lost(a.gossip, NULL, 0), 0);
    if (r->id != CULPRIT) {
        CHECK(averaging_agrees(&a, 1, CULPRIT, AT));
        for (size_t i = 0; i < a.count; i += 7)
            CHECK(averaging_agrees(&a, 1, NOBODY, i) || averaging_agrees(&a, 1, CULPRIT, i));
    }
    /* Only that shard was left out, and the handle goes on working. */
    CHECK(averaging_agrees(&a, 1, NOBODY, a.count - 1));
    averaging_round(&a, 2);
    averaging_close(&a);
}

static void gossip_lossy_codecs_refuse_nan(struct rank *r)
{
    poison_one_element(r, "int8", NAN);
    poison_one_element(r, "int8", -INFINITY);
    poison_one_element(r, "bf16", NAN);
    poison_one_element(r, "fp16", INFINITY);
    poison_one_element(r, "fp16", 1e6);
}

static void gossip_lossless_passes_nan(struct rank *r)
{
    for (gw_dtype type = GW_F32; type <= GW_F16; type++) {
        struct averaging a = averaging_open(r, "ring", "none", type, 100, HEAP);
        averaging_fill(&a, 1);
        store_float(type, a.x.data, (size_t)r->id, r->id == 0 ? NAN : INFINITY);
        OK(gw_gossip_average(a.gossip, a.x.data));
        CHECK(isnan(load_float(type, a.x.data, 0)));
        CHECK(isinf(load_float(type, a.x.data, 1)));
        CHECK(averaging_agrees(&a, 1, NOBODY, 2));
        averaging_close(&a);
    }
}

/* ---- Opening ---- */

static void still_averages(struct rank *r)
{
    struct averaging a = averaging_open(r, "ring", "none", GW_F32, 100, HEAP);
    averaging_round(&a, 1);
    averaging_close(&a);
}

/* Returns the graph's name, for a file of this rank's own. */
static const char *graph_file(struct rank *r, const char *text)
{
    static _Thread_local char graph[PATH_MAX];
    snprintf(graph, sizeof graph, "file:%s/%d.edges", r->folder, r->id);
    FILE *file = fopen(graph + strlen("file:"), "w");
    CHECK(file && fputs(text, file) >= 0 && fclose(file) == 0);
    check_context("a file of \"%s\"", text);
    return graph;
}

static void gossip_open_refuses_bad_arguments(struct rank *r)
{
    static const char *const bad_files[] = {
        "",
        "3\n0 1\n1 0\n",
        "2\n",
        "2\n0 2\n2 0\n",
        "2\n0 -1\n-1 0\n",
        "2\n0 x\n",
        "2\n0 1\n1\n",
        "2\n0 4294967297\n4294967297 0\n",
    };
    gw_gossip *gossip;
    RETURNS(gw_gossip_open(r->comm, "moebius", "none", 8, GW_F32, &gossip), -EINVAL);
    ERROR_MENTIONS("moebius");
    RETURNS(gw_gossip_open(r->comm, "ring", "int9", 8, GW_F32, &gossip), -EINVAL);
    ERROR_MENTIONS("int9");
    RETURNS(gw_gossip_open(r->comm, "ring", "none", 8, GW_I32, &gossip), -EINVAL);
    RETURNS(gw_gossip_open(r->comm, "ring", "none", 8, (gw_dtype)77, &gossip), -EINVAL);
    RETURNS(gw_gossip_open(r->comm, NULL, "none", 8, GW_F32, &gossip), -EINVAL);
    RETURNS(gw_gossip_open(r->comm, "ring", "none", SIZE_MAX, GW_F32, &gossip), -EINVAL);
    char missing[PATH_MAX];
    snprintf(missing, sizeof missing, "file:%s/missing.edges", r->folder);
    RETURNS(gw_gossip_open(r->comm, missing, "none", 8, GW_F32, &gossip), -ENOENT);
    ERROR_MENTIONS("missing.edges");
    for (size_t i = 0; i < COUNT_OF(bad_files); i++) {
        RETURNS(gw_gossip_open(r->comm, graph_file(r, bad_files[i]), "none", 8, GW_F32, &gossip),
                -EINVAL);
        ERROR_MENTIONS(".edges");
    }
    still_averages(r);
}

static void gossip_open_finds_disagreement(struct rank *r)
{
    bool odd = r->id == 3;
    gw_gossip *gossip;
    RETURNS(gw_gossip_open(r->comm, "ring", "none", odd ? 9 : 8, GW_F32, &gossip), -EPROTO);
    ERROR_MENTIONS("rank");
    RETURNS(gw_gossip_open(r->comm, "ring", odd ? "int8" : "none", 8, GW_F32, &gossip), -EPROTO);
    RETURNS(gw_gossip_open(r->comm, odd ? "full" : "ring", "none", 8, GW_F32, &gossip), -EPROTO);
    RETURNS(gw_gossip_open(r->comm, "ring", "none", 8, odd ? GW_F16 : GW_BF16, &gossip), -EPROTO);
    RETURNS(gw_gossip_open(r->comm, "ring", odd ? "int9" : "int8", 8, GW_F32, &gossip),
            odd ? -EINVAL : -EPROTO);
    if (!odd)
        ERROR_NAMES_RANK(3);

    /* What counts is the graph in a file, not its path. */
    const char *graph = graph_file(r, odd ? "4\n0 1\n1 2\n2 3\n" : "4\n0 1\n1 2\n1 3\n");
    RETURNS(gw_gossip_open(r->comm, graph, "none", 8, GW_F32, &gossip), -EPROTO);
    graph = graph_file(r, "4\n0 3\n3 0\n1 3\n3 1\n1 2\n2 1\n");
    struct averaging a = averaging_open(r, graph, "none", GW_F32, 8, HEAP);
    averaging_round(&a, 1);
    averaging_close(&a);
    still_averages(r);
}

/* ---- Neighbours that leave ---- */

enum departure {
    CLOSES_HANDLE,
    CLOSES_COMMUNICATOR,
    DIES
};

static void round_without(struct averaging *a, int leaver, uint64_t seed)
{
    int lost[2] = {NOBODY, NOBODY};
    bool bereft = is_ring_neighbour(a->rank, leaver);
    averaging_fill(a, seed);
    OK(gw_gossip_average(a->gossip, a->x.data));
    averaging_check(a, seed, leaver);
    EQUAL(gw_gossip_lost(a->gossip, NULL, 0), bereft);
    EQUAL(gw_gossip_lost(a->gossip, lost, 2), bereft);
    EQUAL(lost[0], bereft ? leaver : NOBODY);
}

static void gossip_neighbour(struct rank *r)
{
    enum {
        LEAVER = 0
    };
    struct averaging exact = averaging_open(r, "ring", "none", GW_F32, striped(20000), POOL);
    struct averaging lossy = averaging_open(r, "ring", "int8", GW_F32, 20000, HEAP);
    averaging_round(&lossy, 1);
    averaging_round(&exact, 1);
    /* A rank that closes has delivered its last round; one that is killed may not have. */
    if (r->variant == DIES)
        MEET(r);
    if (r->id == LEAVER && r->variant == DIES)
        rank_die(r);
    /* The rounds after this one would repair the graph. */
    if (r->id != LEAVER) {
        round_without(&exact, LEAVER, 2);
        round_without(&lossy, LEAVER, 2);
    }
    if (r->id == LEAVER && r->variant == CLOSES_COMMUNICATOR) {
        rank_close(r);
        exact.gossip = lossy.gossip = NULL;
    }
    averaging_close(&exact);
    averaging_close(&lossy);
    if (r->variant == CLOSES_HANDLE)
        OK(gw_barrier(r->comm));
}

static void die_soon(struct worker *worker)
{
    sleep_seconds(0.001);
    rank_die(worker->rank);
}

/* Each element gets the dying neighbour's share or this rank's, and nothing in between. */
static void gossip_neighbour_dies_mid_round(struct rank *r)
{
    int victim = r->size - 1;
    struct averaging a = averaging_open(r, "ring", "none", GW_F32, scaled(r, 2 * MIB), POOL);
    averaging_round(&a, 1);
    averaging_fill(&a, 2);
    MEET(r);
    if (r->id == victim) {
        struct worker killer;
        worker_start(&killer, r, die_soon, 0, NULL);
        OK(gw_gossip_average(a.gossip, a.x.data));
        worker_join(&killer);
    }
    OK(gw_gossip_average(a.gossip, a.x.data));
    bool lost = gw_gossip_lost(a.gossip, NULL, 0) > 0;
    for (size_t i = 0; i < a.count; i++)
        CHECK_THAT(averaging_agrees(&a, 2, NOBODY, i) ||
                       (lost && averaging_agrees(&a, 2, victim, i)),
                   "element %zu is %.9g", i, load_float(GW_F32, a.x.data, i));
    /* By the next round at the latest it has been named, and only once. */
    OK(gw_gossip_average(a.gossip, a.x.data));
    EQUAL(gw_gossip_lost(a.gossip, NULL, 0), !lost);
    averaging_close(&a);
}

/* Two ranks share the mixing of a tensor this large, and lend each other the tensor itself. */
enum {
    PAIR_COUNT = 5 * SLOT_BYTES / 4 + 3
};

static void gossip_pair_in_every_type(struct rank *r)
{
    for (gw_dtype type = GW_F32; type <= GW_F16; type++) {
        size_t count = striped(PAIR_COUNT) * 4 / gw_dtype_size(type);
        struct averaging a =
            averaging_open(r, "ring", "none", type, count, (r->id + type) % 3 ? POOL : HEAP);
        averaging_round(&a, type);
        AGREE(r, digest(0, a.x.data, a.x.bytes));
        averaging_close(&a);
    }
}

static void gossip_partner_closes_its_handle(struct rank *r)
{
    struct averaging a = averaging_open(r, "ring", "none", GW_F32, striped(PAIR_COUNT), POOL);
    averaging_round(&a, 1);
    if (r->id == 0)
        sleep_seconds(0.05);
    else
        round_without(&a, 0, 2);
    averaging_close(&a);
    OK(gw_barrier(r->comm));
}

/* The tensor is the caller's again after the timeout, and the link has not been cut for it. */
static void gossip_partner_comes_too_late(struct rank *r)
{
    struct averaging a = averaging_open(r, "ring", "none", GW_F32, striped(PAIR_COUNT), POOL);
    averaging_fill(&a, 1);
    MEET(r);
    if (r->id == 0) {
        RETURNS(gw_gossip_average(a.gossip, a.x.data), -ETIMEDOUT);
        ERROR_NAMES_RANK(1);
        blank(a.x.data, a.x.bytes);
    }
    MEET(r);
    if (r->id == 1) {
        OK(gw_gossip_average(a.gossip, a.x.data));
        EQUAL(gw_gossip_lost(a.gossip, NULL, 0), 1);
        for (size_t i = 0; i < a.count; i++)
            CHECK(averaging_agrees(&a, 1, NOBODY, i) || averaging_agrees(&a, 1, 0, i));
    }
    averaging_close(&a);
    MEET(r);
    pass_around(r, 1, 100, 1);
}

const struct test_case gossip_fault_cases[] = {
    CASE(gossip_pair_in_every_type, 2),
    CASE(gossip_partner_closes_its_handle, 2),
    CASE(gossip_partner_comes_too_late, 2, .op_timeout = 1),
    CASE(gossip_lossy_codecs_refuse_nan, 4),
    CASE(gossip_lossless_passes_nan, 2),
    CASE(gossip_open_refuses_bad_arguments, 2),
    CASE(gossip_open_finds_disagreement, 4),
    VARIANT(gossip_neighbour, "closes_its_handle", CLOSES_HANDLE, 4),
    VARIANT(gossip_neighbour, "closes_its_communicator", CLOSES_COMMUNICATOR, 4),
    VARIANT(gossip_neighbour, "dies", DIES, 4, .flags = SIGNALLED),
    VARIANT(gossip_neighbour_dies_mid_round, "2", 0, 2, .flags = SIGNALLED),
    VARIANT(gossip_neighbour_dies_mid_round, "3", 0, 3, .flags = SIGNALLED),
    END_OF_CASES,
};
