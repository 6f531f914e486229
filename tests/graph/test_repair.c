/* Repaired graphs, for every set of ranks that can be out. */
#include "engine/graph/repair.h"
#include "tests/graph/common.h"

enum {
    SIZE = 8
};

static void check_rank(const struct gw_graph *graph, struct gw_terms terms[SIZE][SIZE],
                       const bool *out)
{
    int rank = graph->rank;
    double given = 0;
    for (int other = 0; other < SIZE; other++) {
        struct gw_terms ours = terms[rank][other];
        if (out[other] || other == rank) {
            assert_false(gw_terms_exist(ours));
            continue;
        }
        assert_int_equal(ours.hears, terms[other][rank].tells);
        assert_true(ours.weight == terms[other][rank].weight);
        given += ours.weight;
    }
    assert_true(given <= 1 - 1.0 / SIZE + 1e-12);
}

/* The set of ranks that come to hear of `start`. */
static unsigned reached_from(int start, struct gw_terms terms[SIZE][SIZE])
{
    unsigned reached = 1U << start;
    for (int hops = 0; hops < SIZE; hops++)
        for (int from = 0; from < SIZE; from++)
            for (int to = 0; reached >> from & 1 && to < SIZE; to++)
                reached |= (unsigned)(terms[from][to].tells != 0) << to;
    return reached;
}

static void check_without(struct gw_graph *graphs, unsigned living)
{
    bool out[SIZE];
    struct gw_terms terms[SIZE][SIZE] = {0};
    for (int rank = 0; rank < SIZE; rank++)
        out[rank] = !(living >> rank & 1);
    for (int rank = 0; rank < SIZE; rank++)
        assert_true(out[rank] || gw_graph_repair(&graphs[rank], out, terms[rank]));
    for (int rank = 0; rank < SIZE; rank++) {
        if (out[rank])
            continue;
        check_rank(&graphs[rank], terms, out);
        assert_int_equal(reached_from(rank, terms), living);
    }
}

static void survivors_stay_connected_and_agree_on_their_edges(void **state)
{
    (void)state;
    for (size_t i = 0; gw_graph_name(i); i++) {
        struct gw_graph graphs[SIZE];
        for (int rank = 0; rank < SIZE; rank++)
            assert_int_equal(gw_graph_make(&graphs[rank], gw_graph_name(i), rank, SIZE, 1), 0);
        for (unsigned living = 1; living < 1U << SIZE; living++)
            check_without(graphs, living);
        for (int rank = 0; rank < SIZE; rank++)
            gw_graph_free(&graphs[rank]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(survivors_stay_connected_and_agree_on_their_edges),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
