/* Graphs and their files. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <errno.h>
#include <gradwire/gradwire.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "engine/gossip/graph.h"

static int make_from(const char *text, size_t bytes, int rank, int size, struct gw_graph *graph)
{
    int fd = memfd_create("graph", 0);
    assert_int_equal(write(fd, text, bytes), bytes);
    char name[64];
    snprintf(name, sizeof name, "file:/proc/self/fd/%d", fd);
    int error = gw_graph_make(graph, name, rank, size);
    close(fd);
    return error;
}

static void rings_of_one_two_and_more(void **state)
{
    (void)state;
    static const size_t degrees[] = {0, 0, 1, 2, 2, 2};
    for (int size = 1; size <= 5; size++) {
        struct gw_graph graph;
        assert_int_equal(gw_graph_make(&graph, "ring", 0, size), 0);
        assert_int_equal(graph.degree, degrees[size]);
        if (size > 1) {
            assert_int_equal(graph.neighbours[0], 1);
            assert_int_equal(graph.neighbours[graph.degree - 1], size - 1);
            assert_true(graph.weights[0] == 1.0 / (double)(1 + degrees[size]));
        }
        gw_graph_free(&graph);
    }
}

static void one_graph_however_it_is_written(void **state)
{
    (void)state;
    static const char *const files[] = {
        "4\n0 1\n1 0\n1 2\n2 1\n1 3\n3 1\n2 3\n3 2\n",
        "4\n3 2\n3 1\n2 1\n1 0",
        "\357\273\2774\r\n0 1\r\n1 2\r\n1 3\r\n2 3\r\n\r\n",
        "4\r0 1\r1 2\r1 3\r2 3\r",
        "# a triangle with a tail\n\n 4 # nodes\n0\t1\n1, 2\n01 003\n2 3\n2 3\n2 2\n",
    };
    uint64_t digest = 0;
    for (size_t i = 0; i < sizeof files / sizeof files[0]; i++) {
        struct gw_graph graph;
        assert_int_equal(make_from(files[i], strlen(files[i]), 2, 4, &graph), 0);
        assert_int_equal(graph.degree, 2);
        assert_memory_equal(graph.neighbours, ((int[]){1, 3}), 2 * sizeof(int));
        assert_true(graph.weights[0] == 1.0 / 4 && graph.weights[1] == 1.0 / 3);
        assert_true(i == 0 || graph.digest == digest);
        digest = graph.digest;
        gw_graph_free(&graph);
    }
    struct gw_graph other;
    assert_int_equal(make_from("4\n0 1\n1 2\n2 3\n", 14, 2, 4, &other), 0);
    assert_int_not_equal(other.digest, digest);
    gw_graph_free(&other);
}

static void bad_files_name_the_line_and_the_cause(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"", "the file is empty"},
        {"0 1\n", "line 1: the number of nodes is missing"},
        {"5\n0 1\n", "a graph of 5 nodes, but the job has 4 ranks"},
        {"4\n0 1\n2\n", "line 3: an edge needs two nodes"},
        {"4\n0 4\n", "line 2: there is no node 4"},
        {"4\n0 -1\n", "line 2: this is not a whole number"},
        {"4\n0 1.5\n", "line 2: this is not a whole number"},
        {"4\n0 1 7\n", "line 2: there are more than two numbers"},
        {"4\n0 4294967297\n", "line 2: the number is too large"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        struct gw_graph graph;
        assert_int_equal(make_from(cases[i][0], strlen(cases[i][0]), 0, 4, &graph), -EINVAL);
        if (!strstr(gw_last_error(), cases[i][1]))
            fail_msg("case %zu: %s", i, gw_last_error());
        gw_graph_free(&graph);
    }
}

static void a_pipe_or_a_folder_is_refused_without_waiting(void **state)
{
    (void)state;
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    char name[64];
    snprintf(name, sizeof name, "file:/proc/self/fd/%d", ends[0]);
    struct gw_graph graph;
    assert_int_equal(gw_graph_make(&graph, name, 0, 2), -EINVAL);
    assert_int_equal(gw_graph_make(&graph, "file:/", 0, 2), -EISDIR);
    assert_int_equal(gw_graph_make(&graph, "file:/no/such\x1b[2J", 0, 2), -ENOENT);
    assert_null(strchr(gw_last_error(), '\x1b'));
    close(ends[0]);
    close(ends[1]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rings_of_one_two_and_more),
        cmocka_unit_test(one_graph_however_it_is_written),
        cmocka_unit_test(bad_files_name_the_line_and_the_cause),
        cmocka_unit_test(a_pipe_or_a_folder_is_refused_without_waiting),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
