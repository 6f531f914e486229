/* The spectral gap, against known values. */
#include "tests/graph/common.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

static void expect_gap(const char *name, int size, double gap, double tolerance)
{
    gw_topology_facts facts = facts_of(name, size, 0);
    if (!(fabs(facts.spectral_gap - gap) <= tolerance) || facts.gap_is_estimate)
        fail_msg("%s of %d: %.12g instead of %.12g", name, size, facts.spectral_gap, gap);
}

/* The first round of a graph as a file, of which the library knows no formula. */
static const char *written_out(const char *name, int size)
{
    gw_topology *topology = open_topology(name, size, 0);
    char *text;
    size_t bytes;
    FILE *file = open_memstream(&text, &bytes);
    for (int rank = 0; rank < size; rank++) {
        gw_neighbour targets[16];
        int count = gw_topology_targets(topology, 0, rank, targets, COUNT_OF(targets));
        for (int i = 0; i < count; i++)
            fprintf(file, "%d %d\n", rank, targets[i].rank);
    }
    fclose(file);
    gw_topology_close(topology);
    const char *path = saved("directed", text);
    free(text);
    return path;
}

static void both_methods_give_the_known_gaps(void **state)
{
    (void)state;
    static const struct {
        const char *name;
        int size;
        double gap;
    } known[] = {
        {"ring", 8, 0.19526},
        {"ring", 9, 0.15597},
        {"ring", 16, 0.05075},
        {"ring", 25, 0.02094},
        {"ring", 64, 0.00321},
        {"torus", 9, 0.6},
        {"torus", 16, 0.4},
        {"torus", 25, 0.27639},
        {"torus", 64, 0.11716},
        {"exponential", 8, 0.5},
        {"exponential", 9, 0.55821},
        {"exponential", 16, 0.4},
        {"exponential", 25, 0.48914},
        {"exponential", 64, 0.28571},
        {"full", 9, 1},
        {"star", 10, 0.1},
    };
    for (size_t i = 0; i < COUNT_OF(known); i++) {
        expect_gap(known[i].name, known[i].size, known[i].gap, 5e-6);
        expect_gap(written_out(known[i].name, known[i].size), known[i].size, known[i].gap, 5e-6);
    }
}

static void large_and_slow_graphs_keep_their_digits(void **state)
{
    (void)state;
    double ring = 2 * (1 - cos(2 * M_PI / 1000)) / 3, one_way = 1 - cos(M_PI / 200);
    expect_gap("ring", 1000, ring, ring * 1e-6);
    expect_gap(written_out("ring", 1000), 1000, ring, ring * 1e-6);
    expect_gap(written_out("one-peer", 200), 200, one_way, one_way * 1e-6);
    expect_gap(written_out("exponential", 1000), 1000, 2.0 / 11, 1e-6);
    expect_gap("star", 1000, 1e-3, 1e-9);
}

static void negative_and_complex_eigenvalues_count(void **state)
{
    (void)state;
    /* Complete and bipartite: the eigenvalues are 1, 1/4 and -1/2. */
    expect_gap(saved("adjacency", "0 3 4 5\n1 3 4 5\n2 3 4 5\n"), 6, 0.5, 1e-9);
    /* With push-sum, the other two eigenvalues are a pair whose product is the determinant, 1/12.
     */
    expect_gap(saved("directed", "0 1\n1 2\n2 0\n0 2\n"), 3, 1 - sqrt(1.0 / 12), 1e-9);
}

static void periodic_graphs_are_exact_only_for_powers_of_two(void **state)
{
    (void)state;
    for (int size = 4; size <= 1024; size *= 2) {
        expect_gap("one-peer", size, 1, 0);
        expect_gap("hypercube", size, 1, 0);
    }
    /* The slowest wave keeps cos(pi/6) cos(pi/3) cos(2 pi/3) of itself in three rounds. */
    expect_gap("one-peer", 6, 1 - cbrt(sqrt(3) / 8), 1e-9);
    assert_int_equal(facts_of("one-peer", 6, 0).period, 3);
}

/* The mean of D + 1 unrelated values has 1 / (D + 1) of their variance. */
static void fresh_graphs_mix_faster_than_fixed_ones(void **state)
{
    (void)state;
    gw_topology_facts fresh = facts_of("dynamic:4", 1000, 0);
    assert_true(fresh.gap_is_estimate && fresh.period == 0 && fresh.edges == 2000);
    assert_true(fabs(fresh.spectral_gap - (1 - sqrt(1.0 / 5))) < 0.01);
    /* A large random regular graph has a second eigenvalue near 2 sqrt(D - 1). */
    expect_gap("regular:4", 1000, 1 - (1 + 2 * sqrt(3)) / 5, 0.01);

    gw_topology_facts epidemic = facts_of("epidemic:2", 100, 0);
    assert_true(!epidemic.keeps_mean && epidemic.mean_degree == 2 && epidemic.edges == 200);
    assert_true(epidemic.least_degree == 0 && epidemic.greatest_degree > 4);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(both_methods_give_the_known_gaps),
        cmocka_unit_test(large_and_slow_graphs_keep_their_digits),
        cmocka_unit_test(negative_and_complex_eigenvalues_count),
        cmocka_unit_test(periodic_graphs_are_exact_only_for_powers_of_two),
        cmocka_unit_test(fresh_graphs_mix_faster_than_fixed_ones),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
