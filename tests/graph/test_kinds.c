/* The graphs that the library makes itself. */
#include "tests/graph/common.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    SIZE_MOST = 17,
    ROUNDS = 6,
};

/* What all ranks plan, each by itself. */
struct rounds {
    double hears[ROUNDS][SIZE_MOST][SIZE_MOST], tells[ROUNDS][SIZE_MOST][SIZE_MOST];
};

static void note(double *row, const gw_neighbour *list, size_t count, int self, int size)
{
    for (size_t i = 0; i < count; i++) {
        assert_in_range(list[i].rank, i ? list[i - 1].rank + 1 : 0, size - 1);
        assert_int_not_equal(list[i].rank, self);
        assert_true(list[i].weight > 0);
        row[list[i].rank] = list[i].weight;
    }
}

static void plan_one_rank(const char *name, int rank, int size, struct rounds *rounds)
{
    struct gw_graph graph;
    assert_int_equal(gw_graph_make(&graph, name, rank, size, 7), 0);
    assert_int_equal(graph.digest, digest_of(name, 0, size, 7));
    int partners[SIZE_MOST];
    bool is_partner[SIZE_MOST] = {false}, met[SIZE_MOST] = {false};
    for (size_t i = gw_graph_partners(&graph, partners); i-- > 0;)
        is_partner[partners[i]] = true;
    /* Each rank takes the rounds in an order of its own. */
    for (int step = 0; step < ROUNDS; step++) {
        int round = (step + rank) % ROUNDS;
        gw_neighbour sources[SIZE_MOST], targets[SIZE_MOST];
        struct gw_plan plan = {.sources = sources, .targets = targets};
        gw_graph_plan(&graph, (uint64_t)round, &plan);
        assert_true(plan.source_count <= graph.most_sources);
        assert_true(plan.target_count <= graph.most_targets);
        note(rounds->hears[round][rank], sources, plan.source_count, rank, size);
        note(rounds->tells[round][rank], targets, plan.target_count, rank, size);
        for (size_t i = 0; i < plan.target_count; i++)
            assert_true(targets[i].weight == 1.0 / (double)(plan.target_count + 1));
        for (int other = 0; other < size; other++)
            met[other] |= rounds->hears[round][rank][other] + rounds->tells[round][rank][other] > 0;
    }
    bool is_drawn = strstr(name, "dynamic") || strstr(name, "epidemic");
    for (int other = 0; other < size; other++)
        assert_int_equal(is_partner[other], is_drawn ? other != rank : met[other]);
    gw_graph_free(&graph);
}

static void check_round(const struct rounds *rounds, int round, int size,
                        const gw_topology_facts *facts)
{
    const double(*hears)[SIZE_MOST] = rounds->hears[round];
    for (int a = 0; a < size; a++) {
        double taken = 0, given = 0;
        for (int b = 0; b < size; b++) {
            assert_int_equal(hears[a][b] > 0, rounds->tells[round][b][a] > 0);
            assert_true(facts->directed || hears[a][b] == hears[b][a]);
            assert_true(facts->changing || hears[a][b] == rounds->hears[0][a][b]);
            taken += hears[a][b];
            given += hears[b][a];
        }
        assert_true(taken < 1 && (size == 1 || taken > 0 || !facts->keeps_mean));
        assert_true(!facts->keeps_mean || fabs(taken - given) < 1e-12);
    }
}

static void all_ranks_plan_one_graph(void **state)
{
    (void)state;
    size_t kinds = 0;
    for (const char *name; (name = gw_graph_name(kinds)); kinds++)
        for (int size = 1; size <= SIZE_MOST; size++) {
            if (strcmp(name, "hypercube") == 0 && size & (size - 1))
                continue;
            struct rounds rounds = {0};
            for (int rank = 0; rank < size; rank++)
                plan_one_rank(name, rank, size, &rounds);
            gw_topology_facts facts = facts_of(name, size, 7);
            assert_true(facts.connected && facts.spectral_gap > 0 && facts.spectral_gap <= 1);
            for (int round = 0; round < ROUNDS; round++)
                check_round(&rounds, round, size, &facts);
        }
    assert_int_equal(kinds, 11);
}

struct picture {
    const char *name;
    int size;
    uint64_t seed, round;
    const char *sources;
};

static void check_pictures(const struct picture *pictures, size_t count)
{
    for (const struct picture *at = pictures; at < pictures + count; at++)
        assert_string_equal(sources_of(at->name, at->size, at->seed, at->round), at->sources);
}

static void shapes_are_as_documented(void **state)
{
    (void)state;
    static const struct picture pictures[] = {
        {"ring", 1, 0, 0, ""},
        {"ring", 2, 0, 0, "1|0"},
        {"ring", 4, 0, 0, "1 3|0 2|1 3|0 2"},
        {"torus", 4, 0, 0, "1 2|0 3|0 3|1 2"},
        {"torus", 5, 0, 0, "1 4|0 2|1 3|2 4|0 3"},
        {"torus", 6, 0, 0, "1 2 3|0 2 4|0 1 5|0 4 5|1 3 5|2 3 4"},
        {"torus:3x2", 6, 0, 0, "1 2 4|0 3 5|0 3 4|1 2 5|0 2 5|1 3 4"},
        {"torus:4x1", 4, 0, 0, "1 3|0 2|1 3|0 2"},
        {"star", 4, 0, 0, "1 2 3|0|0|0"},
        {"full", 3, 0, 0, "1 2|0 2|0 1"},
        {"exponential", 5, 0, 0, "1 3 4|0 2 4|0 1 3|1 2 4|0 2 3"},
        {"one-peer", 5, 0, 0, "4|0|1|2|3"},
        {"one-peer", 5, 0, 2, "1|2|3|4|0"},
        {"one-peer", 5, 0, 4, "3|4|0|1|2"},
        {"hypercube", 4, 0, 0, "1|0|3|2"},
        {"hypercube", 4, 0, UINT64_MAX, "2|3|0|1"},
        {"small-world:2:0", 4, 0, 0, "1 3|0 2|1 3|0 2"},
        {"small-world:8:1", 4, 0, 0, "1 2 3|0 2 3|0 1 3|0 1 2"},
        {"regular:9", 3, 0, 0, "1 2|0 2|0 1"},
        {"epidemic:9", 3, 0, 0, "1 2|0 2|0 1"},
    };
    check_pictures(pictures, COUNT_OF(pictures));
}

static uint64_t fingerprint(const char *name, int size)
{
    gw_topology *topology = open_topology(name, size, UINT64_MAX);
    uint64_t sum = 0;
    for (int rank = 0; rank < size; rank++) {
        gw_neighbour sources[64];
        int count = gw_topology_sources(topology, UINT64_C(1) << 40, rank, sources, 64);
        for (int i = 0; i < count; i++)
            sum = sum * 1000003 + (uint64_t)sources[i].rank;
    }
    gw_topology_close(topology);
    return sum;
}

/* Saved runs and published results rest on these. They may never change. */
static void random_graphs_stay_the_same(void **state)
{
    (void)state;
    static const struct picture pictures[] = {
        {"regular:3", 8, 1, 0, "1 3 7|0 2 4|1 5 6|0 4 7|1 3 6|2 6 7|2 4 5|0 3 5"},
        {"small-world", 8, 1, 0, "1 2 4 6|0 2 3 7|0 1 3 4|1 2 4 5|0 2 3 6 7|3 6 7|0 4 5 7|1 4 5 6"},
        {"dynamic:2", 8, 1, 5, "3 5|5 6|4 7|0 7|2 6|0 1|1 4|2 3"},
        {"epidemic:2", 8, 1, 5, "2 5 6|4 7|0 1 3|1 4|3 7|6|0 2 5|"},
    };
    check_pictures(pictures, COUNT_OF(pictures));
    assert_int_equal(fingerprint("regular:2", 500), 0x5a4ba92b6a1047fe);
    assert_int_equal(fingerprint("regular:37", 40), 0xd5407a9b86048ef0);
    assert_int_equal(fingerprint("small-world:2:0.9", 500), 0xbb5f34b1fb5e29dd);
    assert_int_equal(fingerprint("dynamic:5", 500), 0xed54a2fe2f8d5962);
    assert_int_equal(fingerprint("epidemic:7", 500), 0xf5bbc0c219c369ac);
    assert_int_equal(digest_of("ring", 0, 8, 1), 0x5aa1859608cd4972);
    assert_int_equal(digest_of("regular:3", 0, 8, 1), 0x5cfcd5aa68f0c1a4);
}

static void every_possible_degree_is_met(void **state)
{
    (void)state;
    for (int size = 3; size <= 24; size++)
        for (int degree = 2; degree < size; degree += 1 + size % 2) {
            char name[32];
            snprintf(name, sizeof name, "dynamic:%d", degree);
            gw_topology_facts facts = facts_of(name, size, (uint64_t)size);
            assert_true(facts.least_degree == degree && facts.greatest_degree == degree);
            snprintf(name, sizeof name, "regular:%d", degree);
            facts = facts_of(name, size, (uint64_t)size);
            assert_true(facts.least_degree == degree && facts.greatest_degree == degree);
            assert_true(facts.spectral_gap > 1e-3 && !facts.directed);
            snprintf(name, sizeof name, "small-world:%d:0.7", degree & ~1);
            facts = facts_of(name, size, (uint64_t)size);
            assert_int_equal(facts.edges, size * (degree / 2));
            assert_true(facts.spectral_gap > 1e-3 && !facts.directed);
        }
}

static void every_pair_meets_equally_often(void **state)
{
    (void)state;
    enum {
        SIZE = 8,
        DRAWS = 7000,
    };
    static const char *const names[] = {"dynamic:3", "epidemic:3"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        gw_topology *topology = open_topology(names[i], SIZE, 0);
        int meetings[SIZE][SIZE] = {{0}};
        for (uint64_t round = 0; round < DRAWS; round++)
            for (int rank = 0; rank < SIZE; rank++) {
                gw_neighbour targets[3];
                assert_int_equal(gw_topology_targets(topology, round, rank, targets, 3), 3);
                for (int k = 0; k < 3; k++)
                    meetings[rank][targets[k].rank]++;
            }
        gw_topology_close(topology);
        /* 3000 on average, give or take 41. */
        for (int a = 0; a < SIZE; a++)
            for (int b = 0; b < SIZE; b++)
                assert_true(a == b || abs(meetings[a][b] - 3000) < 180);
    }
}

static void the_digest_has_the_seed_where_it_matters(void **state)
{
    (void)state;
    for (size_t i = 0; gw_graph_name(i); i++) {
        const char *name = gw_graph_name(i);
        bool is_random = strchr(name, ':') || strcmp(name, "small-world") == 0;
        assert_int_equal(digest_of(name, 0, 16, 1) != digest_of(name, 0, 16, 2), is_random);
        for (size_t j = 0; j < i; j++)
            assert_int_not_equal(digest_of(name, 0, 16, 1), digest_of(gw_graph_name(j), 0, 16, 1));
    }
    assert_int_not_equal(digest_of("torus:2x8", 0, 16, 0), digest_of("torus", 0, 16, 0));
    assert_int_not_equal(digest_of("dynamic:2", 0, 16, 0), digest_of("dynamic:3", 0, 16, 0));
}

static void a_given_graph_has_empty_plans(void **state)
{
    (void)state;
    struct gw_graph graph;
    assert_int_equal(gw_graph_make(&graph, "given", 1, 3, 0), 0);
    assert_true(graph.given && graph.changes && graph.directed && !graph.needs_push_sum);
    assert_true(graph.most_sources == 2 && graph.most_targets == 2);
    struct gw_plan plan = {9, 9, NULL, NULL};
    gw_graph_plan(&graph, 0, &plan);
    assert_true(plan.source_count == 0 && plan.target_count == 0);
    int partners[3];
    assert_int_equal(gw_graph_partners(&graph, partners), 2);
    gw_graph_free(&graph);
    gw_topology *topology;
    assert_int_equal(gw_topology_open("given", 3, 0, &topology), -EINVAL);
    assert_null(topology);
}

static void the_largest_job_has_every_graph(void **state)
{
    (void)state;
    for (size_t i = 0; gw_graph_name(i); i++) {
        gw_topology *topology = open_topology(gw_graph_name(i), 65536, 0);
        assert_in_range(gw_topology_targets(topology, 15, 65535, NULL, 9), 1, 65535);
        assert_int_equal(gw_topology_targets(topology, 15, 65536, NULL, 0), -EINVAL);
        gw_topology_close(topology);
    }
}

static void bad_names_come_with_the_remedy(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {NULL, "use one of ring, torus[:RxC]"},
        {"rings", "adjacency:PATH"},
        {"ring:2", "write ring"},
        {"regular", "write regular:D"},
        {"file:", "write file:PATH"},
        {"torus:2x4", "as in torus:3x3"},
        {"torus:9", "as in torus:3x3"},
        {"torus:3x3x1", "as in torus:3x3"},
        {"regular:0", "from 1 to 256"},
        {"epidemic:-1", "from 1 to 256"},
        {"dynamic:257", "from 1 to 256"},
        {"regular:3", "use regular:4"},
        {"dynamic:1", "use dynamic:2"},
        {"hypercube", "start 8 or 16, or use the graph one-peer"},
        {"small-world:3:0.1", "an even degree"},
        {"small-world:4", "as in small-world:4:0.2"},
        {"small-world:4:1.1", "a chance from 0 to 1"},
        {"small-world:4:20", "a chance from 0 to 1"},
        {"small-world:4:.", "a chance from 0 to 1"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        expect_refusal(cases[i][0], 9, -EINVAL, cases[i][1]);
    expect_refusal("regular:1", 4, -EINVAL, "use dynamic:1");
    expect_refusal("ring", 0, -EINVAL, "from 1 to 65536 ranks");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(all_ranks_plan_one_graph),
        cmocka_unit_test(shapes_are_as_documented),
        cmocka_unit_test(random_graphs_stay_the_same),
        cmocka_unit_test(every_possible_degree_is_met),
        cmocka_unit_test(every_pair_meets_equally_often),
        cmocka_unit_test(the_digest_has_the_seed_where_it_matters),
        cmocka_unit_test(a_given_graph_has_empty_plans),
        cmocka_unit_test(the_largest_job_has_every_graph),
        cmocka_unit_test(bad_names_come_with_the_remedy),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
