/* What a gossip handle remembers: against models, through bad values, and saved and restored. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "tests/conformance/cases.h"
#include "tests/support/consensus.h"
#include "tests/support/numbers.h"

#define WAY(...)                                                                                   \
    {                                                                                              \
        .size = sizeof(gw_gossip_options), .seed = 7, __VA_ARGS__                                  \
    }

/* One of each kind of state, and of each kind of randomness. */
static const gw_gossip_options ways[] = {
    WAY(.codec = "topk:0.1+int8"),
    WAY(.codec = "randk:0.2"),
    WAY(.codec = "sign"),
    WAY(.codec = "int4", .method = "feedback"),
    WAY(.codec = "topk:0.3", .method = "partial", .graph = "one-peer"),
    WAY(.codec = "topk:0.3", .method = "partial-own"),
    WAY(.codec = "qsgd", .graph = "epidemic:1", .push_sum = 1),
};

/* Two shards of a sparse codec, or one for each lane. */
static size_t two_shards(void)
{
    return striped(SLOT_BYTES / 4 + 301);
}

static struct buffer saved_state(const struct consensus *c)
{
    struct buffer state = buffer_new(c->rank, HEAP, gw_gossip_state_bytes(c->gossip), 1);
    OK(gw_gossip_save(c->gossip, state.data, state.bytes));
    return state;
}

/* ---- Models ---- */

enum {
    RANKS = 3,
    COUNT = 40,
    KEPT = 4
};

struct model {
    double x[RANKS][COUNT], memory[RANKS][COUNT];
    bool sent[RANKS][COUNT];
};

static void pick_greatest(const double *scores, bool *picked)
{
    for (size_t i = 0; i < COUNT; i++) {
        int greater = 0;
        for (size_t j = 0; j < COUNT; j++)
            greater += fabs(scores[j]) > fabs(scores[i]);
        picked[i] = greater < KEPT;
    }
}

/* `memory` is the estimate. */
static void model_choco(struct model *m, double step)
{
    for (int rank = 0; rank < RANKS; rank++) {
        double lacking[COUNT];
        for (size_t i = 0; i < COUNT; i++)
            lacking[i] = m->x[rank][i] - m->memory[rank][i];
        pick_greatest(lacking, m->sent[rank]);
        for (size_t i = 0; i < COUNT; i++)
            m->memory[rank][i] += m->sent[rank][i] ? lacking[i] : 0;
    }
    for (int rank = 0; rank < RANKS; rank++)
        for (int other = 0; other < RANKS; other++)
            for (size_t i = 0; i < COUNT; i++)
                m->x[rank][i] += step / RANKS * (m->memory[other][i] - m->memory[rank][i]);
}

/* `memory` accumulates the changes, as in decentralizepy. */
static void model_partial(struct model *m, bool counts_mixing)
{
    struct model before = *m;
    for (int rank = 0; rank < RANKS; rank++)
        pick_greatest(m->memory[rank], m->sent[rank]);
    for (int rank = 0; rank < RANKS; rank++) {
        for (size_t i = 0; i < COUNT; i++) {
            m->x[rank][i] = 0;
            for (int other = 0; other < RANKS; other++)
                m->x[rank][i] += before.x[m->sent[other][i] ? other : rank][i] / RANKS;
            if (m->sent[rank][i])
                m->memory[rank][i] = 0;
            if (counts_mixing)
                m->memory[rank][i] += m->x[rank][i] - before.x[rank][i];
        }
    }
}

static void follow_model(struct rank *r, const char *method)
{
    bool choco = strcmp(method, "choco") == 0;
    struct consensus c =
        consensus_open(r, OPTIONS(.codec = "topk:0.1", .method = method), GW_F64, COUNT);
    struct model m = {0};
    memset(c.x, 0, c.buffer.bytes);
    for (uint64_t round = 0; round < 12; round++) {
        for (size_t i = 0; i < COUNT; i++) {
            for (int rank = 0; rank < RANKS; rank++) {
                m.x[rank][i] += noise(round, rank, i);
                m.memory[rank][i] += choco ? 0 : noise(round, rank, i);
            }
            consensus_set(&c, i, consensus_get(&c, i) + noise(round, r->id, i));
        }
        consensus_run(&c, 1);
        if (choco)
            model_choco(&m, gw_gossip_step(c.gossip, 0));
        else
            model_partial(&m, strcmp(method, "partial") == 0);
        for (size_t i = 0; i < COUNT; i++)
            CHECK_THAT(fabs(consensus_get(&c, i) - m.x[r->id][i]) < 1e-12,
                       "in round %d element %zu is %.17g, not %.17g", (int)round, i,
                       consensus_get(&c, i), m.x[r->id][i]);
    }
    consensus_close(&c);
}

static void gossip_methods_follow_their_formulas(struct rank *r)
{
    follow_model(r, "choco");
    follow_model(r, "partial");
    follow_model(r, "partial-own");
}

/* The mean over rounds of what rank 1 gets of a value that int4 rounds to zero. */
static double mean_received(struct rank *r, const char *method)
{
    enum {
        ROUNDS = 50
    };
    struct consensus c = consensus_open(r, OPTIONS(.codec = "int4", .method = method), GW_F32, 2);
    double sum = 0;
    for (int round = 0; round < ROUNDS; round++) {
        consensus_set(&c, 0, 7);
        consensus_set(&c, 1, r->id == 0 ? 0.3 : 0);
        consensus_run(&c, 1);
        sum += consensus_get(&c, 1);
    }
    consensus_close(&c);
    return sum / ROUNDS;
}

static void gossip_feedback_sends_what_rounding_drops(struct rank *r)
{
    CHECK(fabs(mean_received(r, "plain") - (r->id == 0 ? 0.3 : 0)) < 1e-6);
    CHECK(fabs(mean_received(r, "feedback") - 0.15) < 0.011);
}

static void gossip_packed_gives_the_bits_of_none(struct rank *r)
{
    static const char *const codecs[] = {"none", "zstd", "lz4"};
    for (gw_dtype type = GW_F32; type <= GW_F16; type++) {
        uint64_t expected = 0;
        for (size_t i = 0; i < COUNT_OF(codecs); i++) {
            struct consensus c = consensus_open(r, OPTIONS(.codec = codecs[i]), type,
                                                i == 0 || type == GW_F32 ? two_shards() : 777);
            memset((uint8_t *)c.x + 100, 0, 400);
            store_float(type, c.x, (size_t)r->id, r->id ? INFINITY : NAN);
            consensus_run(&c, 2);
            uint64_t found =
                type == GW_F32 ? consensus_digest(&c) : digest(0, c.x, 777 * gw_dtype_size(type));
            CHECK(i == 0 || found == expected);
            expected = found;
            consensus_close(&c);
        }
    }
}

static void gossip_sparse_codecs_shrink_the_wire(struct rank *r)
{
    static const struct {
        const char *codec;
        double most;
    } shares[] = {{"topk:0.01", 1 / 70.0}, {"randk:0.01", 1 / 90.0}, {"sign", 1 / 27.0}};
    for (size_t i = 0; i < COUNT_OF(shares); i++) {
        struct consensus c = consensus_open(r, OPTIONS(.codec = shares[i].codec), GW_F32, 100000);
        uint64_t before, after;
        OK(gw_counter(r->comm, "wire_bytes_sent", &before));
        consensus_run(&c, 1);
        OK(gw_counter(r->comm, "wire_bytes_sent", &after));
        double share = (double)(after - before) / (double)c.buffer.bytes;
        CHECK_THAT(share <= shares[i].most && share >= 0.01, "it is 1 / %g", 1 / share);
        consensus_close(&c);
    }
}

/* As when all ranks start from one trained model. */
static void gossip_choco_leaves_equal_tensors_alone(struct rank *r)
{
    static const char *const codecs[] = {"randk:0.05", "topk:0.05+int8", "sign"};
    for (size_t i = 0; i < COUNT_OF(codecs); i++) {
        struct consensus c = consensus_open(r, OPTIONS(.codec = codecs[i]), GW_F32, 500);
        OK(gw_broadcast(r->comm, c.x, c.count, GW_F32, 0));
        consensus_note_target(&c);
        consensus_run(&c, 10);
        CHECK_THAT(consensus_error(&c) == 0, "it is %g", consensus_error(&c));
        consensus_close(&c);
    }
}

/* ---- Bad values and lost neighbours ---- */

/* The estimate must be able to follow, however far it is from the tensor. */
static void gossip_choco_follows_beyond_the_range_of_fp16(struct rank *r)
{
    struct consensus c = consensus_open(r, OPTIONS(.codec = "topk:1+fp16"), GW_F32, 1);
    consensus_set(&c, 0, r->id ? 200000 : 100000);
    consensus_note_target(&c);
    consensus_run(&c, 30);
    CHECK(consensus_error(&c) < 1);
    consensus_fill(&c, 2);
    consensus_run(&c, 30);
    CHECK(consensus_error(&c) < 0.1);
    store_float(GW_F32, c.x, 0, INFINITY);
    RETURNS(gw_gossip_average(c.gossip, c.x), -EDOM);
    consensus_close(&c);
}

static void check_state_is_finite(const struct consensus *c)
{
    struct buffer state = saved_state(c);
    /* The arrays are all but the envelope and the progress, which together are under 128 bytes. */
    for (size_t at = 128; at + 128 < state.bytes; at += sizeof(float)) {
        float value;
        memcpy(&value, state.data + at, sizeof value);
        CHECK_THAT(isfinite(value), "the state has %g at byte %zu", value, at);
    }
    buffer_free(&state);
}

static void gossip_state_keeps_no_nan(struct rank *r)
{
    const double poisons[] = {NAN, INFINITY, 3e38};
    enum {
        AT = 100
    };
    for (size_t i = 0; i + 1 < COUNT_OF(ways); i++) {
        gw_gossip_options options = ways[i];
        options.graph = "full";
        struct consensus c = consensus_open(r, &options, GW_F32, two_shards());
        for (size_t turn = 0; turn < COUNT_OF(poisons); turn++) {
            double good = consensus_get(&c, AT), last = consensus_get(&c, c.count - 1);
            if (r->id == 1)
                store_float(GW_F32, c.x, AT, poisons[turn]);
            RETURNS(gw_gossip_average(c.gossip, c.x), -EDOM);
            ERROR_NAMES_RANK(1);
            check_state_is_finite(&c);
            if (r->id == 1)
                store_float(GW_F32, c.x, AT, good);
            CHECK(strcmp(options.codec, "int4") != 0 || consensus_get(&c, c.count - 1) != last);
            consensus_run(&c, 2);
        }
        /* Estimates that differed between the two ends of an edge would move the mean. */
        bool keeps_mean = !options.method || strcmp(options.method, "feedback") == 0;
        CHECK_THAT(consensus_drift(&c) < (keeps_mean ? 1e-5 : 1), "it is %g", consensus_drift(&c));
        consensus_close(&c);
    }
}

static void gossip_choco_outlives_a_neighbour(struct rank *r)
{
    struct consensus c =
        consensus_open(r, OPTIONS(.graph = "full", .codec = "topk:0.5"), GW_F32, 100);
    gw_comm *survivors;
    OK(gw_split(r->comm, r->id == 0 ? GW_NO_GROUP : 0, 0, &survivors));
    consensus_run(&c, 1);
    if (r->id != 0) {
        struct rank view = *r;
        view.comm = survivors;
        c.rank = &view;
        consensus_note_target(&c);
        consensus_run(&c, 1);
        EQUAL(gw_gossip_lost(c.gossip, NULL, 0), 1);
        consensus_run(&c, 60);
        CHECK_THAT(consensus_error(&c) < 1e-5, "it is %g", consensus_error(&c));
        c.rank = r;
    }
    consensus_close(&c);
    OK(gw_close(survivors));
    OK(gw_barrier(r->comm));
}

/* ---- Saving ---- */

static void train(struct consensus *c, uint64_t from, uint64_t to)
{
    for (uint64_t round = from; round < to; round++) {
        for (size_t i = 0; i < c->count; i += 3)
            consensus_set(c, i, consensus_get(c, i) + noise(round, c->rank->id, i) / 8);
        consensus_run(c, 1);
    }
}

static void gossip_state_is_restored(struct rank *r)
{
    for (size_t i = 0; i < COUNT_OF(ways); i++) {
        gw_dtype type = (gw_dtype)(i % 4);
        struct consensus whole = consensus_open(r, &ways[i], type, i ? 1001 : two_shards());
        struct consensus resumed = consensus_open(r, &ways[i], type, whole.count);
        struct consensus forgetful = consensus_open(r, &ways[i], type, whole.count);
        train(&whole, 0, 3);
        struct buffer state = saved_state(&whole);
        memcpy(resumed.x, whole.x, whole.buffer.bytes);
        memcpy(forgetful.x, whole.x, whole.buffer.bytes);
        OK(gw_gossip_restore(resumed.gossip, state.data, state.bytes));
        CHECK(gw_gossip_mass(resumed.gossip) == gw_gossip_mass(whole.gossip));
        train(&whole, 3, 6);
        train(&resumed, 3, 6);
        train(&forgetful, 3, 6);
        CHECK(consensus_digest(&resumed) == consensus_digest(&whole));
        CHECK(consensus_digest(&forgetful) != consensus_digest(&whole));
        buffer_free(&state);
        consensus_close(&whole);
        consensus_close(&resumed);
        consensus_close(&forgetful);
    }
}

/* Rank 1 passes something wrong, and every rank keeps what it had. */
static void refuse(struct consensus *c, struct buffer good, struct buffer bad, int error)
{
    struct buffer before = saved_state(c);
    struct buffer passed = c->rank->id == 1 ? bad : good;
    RETURNS(gw_gossip_restore(c->gossip, passed.data, passed.bytes),
            c->rank->id == 1 ? error : -EPROTO);
    struct buffer after = saved_state(c);
    CHECK(memcmp(before.data, after.data, after.bytes) == 0);
    buffer_free(&before);
    buffer_free(&after);
}

static void gossip_bad_state_is_refused(struct rank *r)
{
    struct consensus c = consensus_open(r, OPTIONS(.codec = "topk:0.1"), GW_F32, 100);
    struct consensus other = consensus_open(r, OPTIONS(.codec = "topk:0.2"), GW_F32, 100);
    struct buffer early = saved_state(&c), foreign = saved_state(&other);
    consensus_run(&c, 1);
    struct buffer good = saved_state(&c), bad = saved_state(&c);
    consensus_run(&c, 1);
    RETURNS(gw_gossip_save(c.gossip, bad.data, bad.bytes - 1), -EMSGSIZE);

    refuse(&c, good, early, -EPROTO);
    refuse(&c, good, foreign, -EINVAL);
    refuse(&c, good, (struct buffer){.data = good.data, .bytes = good.bytes - 1}, -EBADMSG);
    bad.data[bad.bytes / 2] ^= 1;
    refuse(&c, good, bad, -EBADMSG);
    memcpy(bad.data, good.data, good.bytes);
    OK(gw_broadcast(r->comm, bad.data, bad.bytes / 4, GW_I32, 0));
    refuse(&c, good, bad, -EINVAL);
    OK(gw_gossip_restore(c.gossip, good.data, good.bytes));

    buffer_free(&early);
    buffer_free(&foreign);
    buffer_free(&good);
    buffer_free(&bad);
    consensus_close(&c);
    consensus_close(&other);
}

/* The digest was taken on shm with one lane. Top-k spans the lanes, and no stream depends on them.
 */
static void gossip_state_has_the_same_bits_everywhere(struct rank *r)
{
    uint64_t all = 0;
    for (size_t i = 0; i < COUNT_OF(ways); i++) {
        struct consensus c = consensus_open(r, &ways[i], GW_F32, 2 * MIB / 16 + 77);
        consensus_run(&c, 2);
        all = digest(all, c.x, c.buffer.bytes);
        consensus_close(&c);
    }
    CHECK_THAT(r->id != 0 || all == UINT64_C(0x871d3b6d825dbf65), "it is %#llx",
               (unsigned long long)all);
}

const struct test_case gossip_state_cases[] = {
    CASE(gossip_methods_follow_their_formulas, RANKS),
    CASE(gossip_feedback_sends_what_rounding_drops, 2),
    CASE(gossip_packed_gives_the_bits_of_none, 3),
    CASE(gossip_sparse_codecs_shrink_the_wire, 2),
    CASE(gossip_choco_leaves_equal_tensors_alone, 2),
    CASE(gossip_choco_follows_beyond_the_range_of_fp16, 2),
    CASE(gossip_state_keeps_no_nan, 3),
    CASE(gossip_choco_outlives_a_neighbour, 3),
    CASE(gossip_state_is_restored, 3),
    CASE(gossip_bad_state_is_refused, 2),
    CASE(gossip_state_has_the_same_bits_everywhere, 2),
    END_OF_CASES,
};
