/* Graph files, as people and programs save them. */
#include "tests/graph/common.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "engine/core/error.h"
#include "engine/graph/topology.h"

/* A triangle with a tail; and a directed ring with a short cut from 0 to 2. */
#define KITE "1|0 2 3|1 3|1 2"
#define SHORT_CUT "3|0|0 1|2"

static void expect_all(const char *kind, const char *const *files, size_t count, const char *graph)
{
    uint64_t digest = digest_of(saved(kind, files[0]), 0, 4, 0);
    for (size_t i = 0; i < count; i++) {
        const char *name = saved(kind, files[i]);
        if (strcmp(sources_of(name, 4, 0, 0), graph) != 0)
            fail_msg("%s gave %s", files[i], sources_of(name, 4, 0, 0));
        assert_int_equal(digest_of(name, 1, 4, i), digest);
    }
}

static void an_edge_list_however_it_is_written(void **state)
{
    (void)state;
    static const char *const files[] = {
        "4\n0 1\n1 0\n1 2\n2 1\n1 3\n3 1\n2 3\n3 2\n",
        "3 2\n3 1\n2 1\n1 0",
        "\357\273\2774\r\n0 1\r\n1 2\r\n1 3\r\n2 3\r\n\r\n",
        "4\r0 1\r1 2\r1 3\r2 3\r",
        "# a kite; 4 nodes\n\n 4 # nodes\n0\t1#tail\n1, 2\n01 003\n2 3\n2 3\n2 2\n",
        "% sym unweighted\n0 1\n1\302\2402\n1 3\n2 3\n",
        "A kite of four;\n;\n4;\nfrom;to\n0;1\n1;2;\n;\n1;3\n2;3\n",
        "\"a\",\"b\"\r\n\"0\",\"1\"\r\n\"\",\"\"\r\n'1','2'\r\n\" 1\",\"3 \"\r\n2,3",
        "0 1 {}\n1 2 {'weight': 0.5, 'a': {'b': '#'}}\n1 3 {'weight': np.int64(2)}\n2 3 {} # x\n",
        "0 1 1.0\n1 2 2\n1 3 1e-3\n2 3 .5\n",
        "0;1;0,5\n1;2;1\n1;3;2,25\n2;3;1\n",
        "0.0 1.0\n1.000000e+00 2.000000e+00\n1 3\n2 3\n",
        "id,source,target\n3,0,1\n2,1,2\n1,1,3\n0,2,3\n",
        "Source,Target,Type,Label,Id\n0,1,Undirected,,0\n1,2,Undirected,,1\n1,3,U,,2\n2,3,U,,3\n",
    };
    expect_all("file", files, COUNT_OF(files), KITE);
    assert_string_equal(sources_of(saved("file", "1\n"), 1, 0, 0), "");
}

static void an_adjacency_list_however_it_is_written(void **state)
{
    (void)state;
    static const char *const undirected[] = {
        "4\n1\n0 2 3\n1 3\n2 1\n",
        "\357\273\277A kite\r\n4,,\r\n\r\n1,1,\r\n3,2,0\r\n1,2,3\r\n1,2,",
        "#-c\n# GMT Thu Jan  1 00:00:00 1970\n# \n0 1\n1 2 3\n2 3\n3\n",
        "3 1 2\n1 0 2\n2\n0\n",
        "node\tneighbours\n0\t1\n1\t0 2 3\n2\t1 3\n3\t1 2\n",
    };
    expect_all("adjacency", undirected, COUNT_OF(undirected), KITE);
    static const char *const directed[] = {"4\n1 2\n2\n3\n0\n", "0 1 2\n1 2\n2 3\n3 0\n"};
    expect_all("adjacency", directed, COUNT_OF(directed), SHORT_CUT);
    assert_string_equal(sources_of(saved("adjacency", "1\n\n"), 1, 0, 0), "");
    assert_string_equal(sources_of(saved("adjacency", "0\n"), 1, 0, 0), "");
}

static void a_header_row_says_which_way_edges_point(void **state)
{
    (void)state;
    static const char *const files[] = {
        "0 1\n1 2\n2 3\n3 0\n0 2\n",
        "to,from\n1,0\n2,1\n3,2\n0,3\n2,0\n",
        "Target Node,Source Node\n1,0\n2,1\n3,2\n0,3\n2,0\n",
        "weight,dst,src_id\n1,1,0\n1,2,1\n1,3,2\n1,0,3\n1,2,0\n",
    };
    expect_all("directed", files, COUNT_OF(files), SHORT_CUT);
}

static void expect_weights(const char *name, bool directed, bool push_sum, double first,
                           double second)
{
    struct gw_graph graph;
    assert_int_equal(gw_graph_make(&graph, name, 2, 4, 0), 0);
    assert_true(graph.directed == directed && graph.needs_push_sum == push_sum && !graph.changes);
    gw_neighbour sources[2] = {{0}}, targets[2];
    gw_graph_plan(&graph, 0, &(struct gw_plan){.sources = sources, .targets = targets});
    assert_true(sources[0].weight == first && sources[1].weight == second);
    gw_graph_free(&graph);
}

static void weights_follow_from_the_degrees(void **state)
{
    (void)state;
    expect_weights(saved("file", "0 1 7\n1 2 7\n1 3 1\n2 3 2"), false, false, 1.0 / 4, 1.0 / 3);
    expect_weights(saved("adjacency", "4\n1\n0 2 3\n1 3\n2 1"), false, false, 1.0 / 4, 1.0 / 3);
    expect_weights(saved("directed", "0 1\n1 2\n2 3\n3 0"), true, false, 1.0 / 2, 0);
    expect_weights(saved("directed", "0 1\n1 2\n2 3\n3 0\n0 2"), true, true, 1.0 / 3, 1.0 / 3);
}

static void unused_weights_are_noticed(void **state)
{
    (void)state;
    static const char *const files[] = {"0 1 {}", "0 1 1.0", "0 1 {'weight': 1}",
                                        "0 1 2",  "0 1 0.5", "0 1 {'weight': 1.5}"};
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        gw_topology *topology = open_topology(saved("file", files[i]), 2, 0);
        assert_int_equal(topology->ignores_weights, i >= 3);
        gw_topology_close(topology);
    }
}

static void bad_files_name_the_line_and_the_cause(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"file", "", "is empty"},
        {"file", "a b\nb c\n", "names no node"},
        {"file", "5\n0 1\n", "line 1: this makes it a graph of 5 nodes, but the job has 4 ranks"},
        {"file", "0 1\n1 2\n", "line 2: this makes it a graph of 3 nodes, but the job has 4"},
        {"file", "0 1\n1 7\n1 2\n", "line 2: this makes it a graph of 8 nodes"},
        {"file", "1 2\n3 4\n2 3\n", "line 2: the nodes are numbered from 1 to 4"},
        {"file", "4\n1 2\n3 4\n2 3\n", "line 3: the nodes are numbered from 1 to 4"},
        {"file", "4\r\r\n0 1\r\r\n2\r\r\n", "line 3: an edge needs two nodes"},
        {"file", "4\n0 4\n", "line 2: there is no node 4"},
        {"file", "4\n0 -1\n", "line 2: \"-1\" is no node"},
        {"file", "-1 0\n", "line 1: \"-1\" is no node"},
        {"file", "4\n0 1.5\n", "line 2: \"1.5\" is no node"},
        {"file", "4\n0 1.000\n", "line 2: \"1.000\" is no node"},
        {"file", "4\n0 4294967297\n", "line 2: \"4294967297\" is no node"},
        {"file", "O 1\n1 2\n", "line 1: \"O\" is no node"},
        {"file", "0 1\nfrom to\n", "line 2: \"from\" is no node"},
        {"file", "0 \"1\n", "line 1: \"\"1\" is no node"},
        {"file", "0 1 0.0\n", "line 1: \"0.0\" is no weight above 0"},
        {"file", "0 1 {'weight': -1}\n", "line 1: \"-1\" is no weight above 0"},
        {"file", "0 1\n1 2 3\n", "line 2: it has 3 fields, but the first edge has 2"},
        {"file", "0 1 2 3\n", "use adjacency:PATH"},
        {"file", ",source,target\n0,0,1\n", "line 2: it has 3 fields, but line 1 names 2 columns"},
        {"file", "id,source,target,label\n0,0,1,\n", "line 2: it has 3 fields, but line 1 names 4"},
        {"file", "0,0,1\n1,1,2\n2,1,3\n", "line 1: it is unclear whether the first column"},
        {"file", "id,u,v\n0,2,1\n", "line 2: it is unclear which two columns of line 1"},
        {"file", "weight,u,v\n1,2,3\n", "line 2: it is unclear which two columns of line 1"},
        {"adjacency", "# none\n", "names no node"},
        {"adjacency", "3\n1\n0 2\n1\n", "line 1: this makes it a graph of 3 nodes"},
        {"adjacency", "4\n0 1\n1 2\n2 3\n", "line 1: it counts 4 nodes, but 3 lines"},
        {"adjacency", "4\n2\n1 3\n2 4\n3\n", "line 4: the nodes are numbered from 1"},
        {"adjacency", "4\n1\n0 x\n1\n2\n", "line 3: \"x\" is no node"},
        {"adjacency", "0 1 0 0\n1 0 1 1\n0 1 0 1\n", "line 3: node 0 already has line 1"},
        {"adjacency", "1 3\n2 0\n3 1\n0 2\n", "line 4: it is unclear whether 0"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const char *name = saved(cases[i][0], cases[i][1]);
        expect_refusal(name, 4, -EINVAL, cases[i][2]);
        assert_non_null(strstr(gw_last_error(), strchr(name, '/')));
    }
    char zeros[1000] = "0 ";
    memset(zeros + 2, '0', sizeof zeros - 2);
    zeros[sizeof zeros - 1] = '1';
    expect_refusal(saved_bytes("file", zeros, sizeof zeros), 2, -EINVAL, "is no node");
}

static void a_disconnected_graph_is_reported_and_refused(void **state)
{
    (void)state;
    const char *name = saved("file", "4\n0 1\n1 2\n");
    expect_refusal(name, 4, -EINVAL, "not connected: it falls into 2 parts");
    assert_non_null(strstr(gw_last_error(), "from rank 0 reaches rank 3"));
    gw_topology_facts facts = facts_of(name, 4, 0);
    assert_true(!facts.connected && facts.parts == 2 && facts.spectral_gap == 0);
    assert_true(facts.least_degree == 0 && facts.greatest_degree == 2 && facts.mean_degree == 1);

    name = saved("directed", "3 2\n2 1\n1 2\n1 0\n");
    expect_refusal(name, 4, -EINVAL, "not strongly connected: it falls into 3 parts");
    assert_non_null(strstr(gw_last_error(), "from rank 0 reaches rank 3"));
}

static void what_is_no_small_text_file_is_refused_at_once(void **state)
{
    (void)state;
    expect_refusal(saved_bytes("file", "\377\3760\0 \0001\0", 8), 2, -EINVAL, "is in UTF-16");
    expect_refusal(saved_bytes("file", "\0000\0 \0001", 6), 2, -EINVAL, "is in UTF-16");
    expect_refusal(saved_bytes("file", "0 1\n\0", 5), 2, -EINVAL, "is not text");
    const char *name = saved("adjacency", "2\n1\n0\n");
    assert_int_equal(truncate(strchr(name, '/'), (64 << 20) + 1), 0);
    expect_refusal(name, 2, -EINVAL, "up to 64 MiB");

    int ends[2];
    assert_int_equal(pipe(ends), 0);
    close(ends[1]);
    char pipe_name[64];
    snprintf(pipe_name, sizeof pipe_name, "directed:/proc/self/fd/%d", ends[0]);
    expect_refusal(pipe_name, 2, -EINVAL, "a pipe or a device");
    close(ends[0]);
    expect_refusal("file:/dev/zero", 2, -EINVAL, "a pipe or a device");
    expect_refusal("file:/", 2, -EISDIR, "a folder");
    expect_refusal("file:/no/such\x1b[2J", 2, -ENOENT, "/no/such?[2J");
}

int main(void)
{
    gw_log_set_level(GW_LOG_ERROR);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_edge_list_however_it_is_written),
        cmocka_unit_test(an_adjacency_list_however_it_is_written),
        cmocka_unit_test(a_header_row_says_which_way_edges_point),
        cmocka_unit_test(weights_follow_from_the_degrees),
        cmocka_unit_test(unused_weights_are_noticed),
        cmocka_unit_test(bad_files_name_the_line_and_the_cause),
        cmocka_unit_test(a_disconnected_graph_is_reported_and_refused),
        cmocka_unit_test(what_is_no_small_text_file_is_refused_at_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
