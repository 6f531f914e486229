/* How fast and how close ranks come to agree. The bits are the same on every driver, so one will
 * do. */
#include <math.h>
#include <string.h>

#include "tests/conformance/cases.h"
#include "tests/support/consensus.h"
#include "tests/support/numbers.h"

/* One minus the second largest modulus of the eigenvalues, which are known in closed form. */
static const struct {
    int ranks;
    const char *graph;
    double gap;
} gaps[] = {
    {8, "ring", 0.19526},   {8, "exponential", 0.5},      {9, "ring", 0.15597},
    {9, "torus", 0.6},      {9, "exponential", 0.55821},  {16, "ring", 0.05075},
    {16, "torus", 0.4},     {16, "exponential", 0.4},     {25, "ring", 0.02094},
    {25, "torus", 0.27639}, {25, "exponential", 0.48914}, {64, "ring", 0.00321},
    {64, "torus", 0.11716}, {64, "exponential", 0.28571},
};

/* Blow the disagreement up again, as the power method does, so that rounding never hides it. */
static void keep_only_disagreement(struct consensus *c)
{
    consensus_note_target(c);
    double norm = consensus_norm(c);
    for (size_t i = 0; i < c->count; i++)
        consensus_set(c, i, (consensus_get(c, i) - c->target[i]) / norm);
    consensus_note_target(c);
}

static void converges_at_the_spectral_gap(struct rank *r)
{
    enum {
        STRETCH = 20
    };
    int rows = 0;
    for (size_t i = 0; i < COUNT_OF(gaps); i++) {
        if (gaps[i].ranks != r->size)
            continue;
        rows++;
        struct consensus c = consensus_open(r, OPTIONS(.graph = gaps[i].graph), GW_F64, 16);
        for (int done = 0; done < fmax(100, 1.5 / gaps[i].gap); done += STRETCH) {
            keep_only_disagreement(&c);
            consensus_run(&c, STRETCH);
        }
        double gap = 1 - pow(consensus_norm(&c), 1.0 / STRETCH);
        CHECK_THAT(fabs(gap - gaps[i].gap) < 1e-4, "the gap is %.5f, not %.5f", gap, gaps[i].gap);
        consensus_close(&c);
    }
    CHECK(rows >= 2);
}

static double error_from_ranks_after(struct rank *r, const char *graph, int rounds)
{
    struct consensus c = consensus_open(r, OPTIONS(.graph = graph), GW_F32, 1);
    consensus_set(&c, 0, r->id);
    consensus_note_target(&c);
    consensus_run(&c, rounds);
    double error = consensus_error(&c);
    consensus_close(&c);
    return error;
}

static void converges_exactly_with_one_peer(struct rank *r)
{
    int rounds = __builtin_ctz((unsigned)r->size);
    CHECK(error_from_ranks_after(r, "one-peer", rounds) == 0);
    CHECK(error_from_ranks_after(r, "one-peer", rounds - 1) > 0);
    CHECK(error_from_ranks_after(r, "hypercube", rounds) == 0);
}

static void converges_inexactly_with_one_peer(struct rank *r)
{
    CHECK(error_from_ranks_after(r, "one-peer", 3) == 0.5);
}

static void write_lopsided(FILE *file)
{
    fputs("5\n0 1\n1 2\n2 3\n3 4\n4 0\n0 2\n0 3\n3 1\n", file);
}

static double total_mass(const struct consensus *c)
{
    double mass = gw_gossip_mass(c->gossip);
    OK(gw_allreduce(c->rank->comm, &mass, &mass, 1, GW_F64, GW_SUM));
    return mass;
}

static void converges_to_the_mean_by_push_sum(struct rank *r)
{
    char graph[PATH_MAX + 16];
    snprintf(graph, sizeof graph, "directed:%s", r->edges);
    const gw_gossip_options *options[] = {OPTIONS(.graph = graph),
                                          OPTIONS(.graph = "epidemic:1", .push_sum = 1),
                                          OPTIONS(.graph = "star", .push_sum = 1)};
    for (size_t i = 0; i < COUNT_OF(options); i++) {
        struct consensus c = consensus_open(r, options[i], GW_F64, 50);
        consensus_run(&c, 150);
        CHECK_THAT(consensus_error(&c) < 1e-12, "it is %g", consensus_error(&c));
        CHECK(fabs(total_mass(&c) - r->size) < 1e-12);
        CHECK(r->id != 0 || fabs(gw_gossip_mass(c.gossip) - 1) > 1e-3);
        consensus_close(&c);
    }

    /* Without it the ranks agree too, but on something else. */
    struct consensus c = consensus_open(r, OPTIONS(.graph = "epidemic:1"), GW_F64, 50);
    consensus_run(&c, 150);
    CHECK(consensus_spread(&c) < 1e-12 && consensus_error(&c) > 1e-2);
    consensus_close(&c);
}

/* Runs until `measure` is within the tolerance twice in a row. */
static void converge(struct consensus *c, double (*measure)(const struct consensus *),
                     double tolerance, int most_rounds)
{
    double error = INFINITY;
    for (int done = 0, stretch = 8, within = 0; within < 2; done += stretch) {
        CHECK_THAT(done < most_rounds || within, "the error is %g after %d rounds", error, done);
        stretch = within ? 8 : 8 + done / 4;
        consensus_run(c, stretch);
        error = measure(c);
        within = error <= tolerance ? within + 1 : 0;
    }
}

static void converges_with_choco_untuned(struct rank *r)
{
    static const char *const graphs[] = {"ring", "star", "full"};
    for (size_t i = 0; i < COUNT_OF(graphs); i++) {
        gw_gossip_options *options = OPTIONS(.graph = graphs[i], .codec = "topk:0.01");
        struct consensus c = consensus_open(r, options, GW_F32, 2000);
        /* Far from zero, where a step is less than the precision of the values. */
        for (size_t n = 0; r->variant && n < c.count; n++)
            consensus_set(&c, n, 100 + r->id);
        consensus_note_target(&c);
        converge(&c, consensus_error, 1e-4, 15000);
        consensus_close(&c);
    }
}

/* That the default step matters: the test above could fail. */
static void converges_not_with_too_long_a_step(struct rank *r)
{
    struct consensus c =
        consensus_open(r, OPTIONS(.codec = "topk:0.01", .step = 0.2), GW_F32, 2000);
    CHECK(gw_gossip_step(c.gossip, 0) == 0.2);
    consensus_run(&c, 1500);
    CHECK(consensus_error(&c) > 1);
    consensus_close(&c);
}

static void converges_in_every_type(struct rank *r)
{
    for (gw_dtype type = GW_F32; type <= GW_F16; type++) {
        struct consensus c = consensus_open(r, OPTIONS(.codec = "topk:0.05"), type, 301);
        converge(&c, consensus_error, 4 * epsilon_of(type), 5000);
        consensus_close(&c);
    }
}

/* ---- Every combination ---- */

/* Dense codecs that send the values themselves agree to about a step of their grid. */
static double tolerance_of(const struct consensus *c, const char *codec)
{
    if (gw_gossip_step(c->gossip, 0) > 0)
        return 1e-3;
    bool four_bits = strstr(codec, "int4") || strstr(codec, "qsgd");
    return four_bits ? 0.3 : strstr(codec, "int8") || strstr(codec, "16") ? 0.02 : 1e-3;
}

/* Where the mean is not kept, the ranks must still agree on something among their inputs. */
static double drift_allowed(const struct consensus *c, const char *graph, const char *codec,
                            const char *method)
{
    if (strstr(graph, "epidemic") || strstr(method, "partial"))
        return 2;
    return strstr(graph, "directed:") ? tolerance_of(c, codec) : 1e-5;
}

static bool try_combination(struct rank *r, const char *graph, const char *codec,
                            const char *method)
{
    gw_gossip_options *options = OPTIONS(.graph = graph, .codec = codec, .method = method);
    gw_gossip *gossip;
    check_context("%s, codec %s, method %s", graph, codec, method);
    int error = gw_gossip_open_list(r->comm, options, &(gw_tensor){1, GW_F32, NULL}, 1, &gossip);
    gw_gossip_close(gossip);
    AGREE(r, (uint64_t)error);
    if (error) {
        EQUAL(error, -EINVAL);
        CHECK(strstr(gw_last_error(), "converge") || strstr(gw_last_error(), "no effect"));
        return false;
    }
    struct consensus c = consensus_open(r, options, GW_F32, 300);
    if (strcmp(graph, "given") == 0)
        OK(gw_gossip_set_neighbours(c.gossip, &(gw_neighbour){r->previous, 0.5}, 1,
                                    &(gw_neighbour){r->next, 0.5}, 1));
    CHECK(consensus_spread(&c) > 1);
    converge(&c, consensus_spread, tolerance_of(&c, codec), 60000);
    CHECK_THAT(consensus_drift(&c) <= drift_allowed(&c, graph, codec, method),
               "the mean has moved by %g", consensus_drift(&c));
    consensus_close(&c);
    return true;
}

/* The codecs of the table, or with `further` their other forms. NULL past the last. */
static const char *codec_at(size_t index, bool further)
{
    static const char *const forms[] = {"qsgd:2",         "qsgd:3",         "qsgd:8",
                                        "topk:1",         "randk:1",        "topk:0.5",
                                        "randk:0.5",      "topk:0.1+bf16",  "topk:0.1+int8",
                                        "topk:0.1+int4",  "topk:0.1+sign",  "topk:0.1+qsgd:2",
                                        "topk:0.1+zstd",  "randk:0.1+fp16", "randk:0.1+qsgd",
                                        "randk:0.1+sign", "randk:0.1+lz4",  NULL};
    return further ? forms[index] : gw_codec_name(index);
}

static void write_path(FILE *file)
{
    fputs("4\n0 1\n1 2\n2 3\n", file);
}

static int try_on_graph(struct rank *r, const char *graph)
{
    bool thorough = r->variant;
    int accepted = 0;
    for (size_t m = 0; gw_gossip_method_name(m) && (thorough || m == 0); m++)
        for (int further = 0; further <= thorough; further++)
            for (size_t i = 0; codec_at(i, further); i++)
                accepted +=
                    try_combination(r, graph, codec_at(i, further), gw_gossip_method_name(m));
    return accepted;
}

static void converges_or_is_refused(struct rank *r)
{
    for (size_t i = 0; gw_graph_name(i); i++)
        CHECK(try_on_graph(r, gw_graph_name(i)) >= 8);
    CHECK(try_on_graph(r, "given") >= 8);
    char graph[PATH_MAX + 16];
    snprintf(graph, sizeof graph, "file:%s", r->edges);
    CHECK(try_on_graph(r, graph) >= 11);
}

static void write_cycle_of_8(FILE *file)
{
    fputs("8\n0 1\n1 2\n2 3\n3 4\n4 5\n5 6\n6 7\n7 0\n0 4\n0 2\n", file);
}

static void converges_or_is_refused_when_directed(struct rank *r)
{
    char graph[PATH_MAX + 16];
    snprintf(graph, sizeof graph, "directed:%s", r->edges);
    CHECK(try_on_graph(r, graph) >= 8);
}

/* Each method once with each further form, where the whole table would take too long. */
static void converges_with_every_method(struct rank *r)
{
    for (size_t m = 0; gw_gossip_method_name(m); m++) {
        int accepted = 0;
        for (size_t i = 0; codec_at(i, true); i++)
            accepted += try_combination(r, m < 4 ? "ring" : "one-peer", codec_at(i, true),
                                        gw_gossip_method_name(m));
        CHECK(accepted > 0);
    }
}

/* Their noise must not keep the other values from ever being sent. */
static void converges_by_partial_sharing_of_rounded_values(struct rank *r)
{
    CHECK(try_combination(r, "star", "topk:0.1+int8", "partial"));
}

#define NAMED .flags = ONLY_BY_NAME

const struct test_case convergence_cases[] = {
    VARIANT(converges_at_the_spectral_gap, "8", 0, 8, NAMED),
    VARIANT(converges_at_the_spectral_gap, "9", 0, 9, NAMED),
    VARIANT(converges_at_the_spectral_gap, "16", 0, 16, NAMED),
    VARIANT(converges_at_the_spectral_gap, "25", 0, 25, NAMED),
    VARIANT(converges_at_the_spectral_gap, "64", 0, 64, NAMED),
    VARIANT(converges_exactly_with_one_peer, "4", 0, 4, NAMED),
    VARIANT(converges_exactly_with_one_peer, "8", 0, 8, NAMED),
    VARIANT(converges_exactly_with_one_peer, "16", 0, 16, NAMED),
    CASE(converges_inexactly_with_one_peer, 6, NAMED),
    CASE(converges_to_the_mean_by_push_sum, 5, NAMED, .write_graph = write_lopsided),
    VARIANT(converges_with_choco_untuned, "from_noise", 0, 8, NAMED),
    VARIANT(converges_with_choco_untuned, "from_ranks", 1, 8, NAMED),
    CASE(converges_not_with_too_long_a_step, 8, NAMED),
    CASE(converges_in_every_type, 4, NAMED),
    CASE(converges_with_every_method, 4, NAMED),
    CASE(converges_by_partial_sharing_of_rounded_values, 8, NAMED),
    VARIANT(converges_or_is_refused, "4", 0, 4, NAMED, .write_graph = write_path),
    VARIANT(converges_or_is_refused, "8_at_length", 0, 8, NAMED, .write_graph = write_cycle_of_8),
    VARIANT(converges_or_is_refused, "by_every_method_at_length", 1, 4, NAMED,
            .write_graph = write_path),
    VARIANT(converges_or_is_refused_when_directed, "5", 1, 5, NAMED, .write_graph = write_lopsided),
    END_OF_CASES,
};
