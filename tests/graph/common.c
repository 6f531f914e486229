#include "tests/graph/common.h"

#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

const char *saved_bytes(const char *kind, const char *text, size_t bytes)
{
    static char name[64];
    static int fd = -1;
    if (fd < 0)
        fd = memfd_create("graph", MFD_CLOEXEC);
    assert_int_equal(ftruncate(fd, 0), 0);
    assert_int_equal(pwrite(fd, text, bytes, 0), bytes);
    snprintf(name, sizeof name, "%s:/proc/self/fd/%d", kind, fd);
    return name;
}

const char *saved(const char *kind, const char *text)
{
    return saved_bytes(kind, text, strlen(text));
}

gw_topology *open_topology(const char *name, int size, uint64_t seed)
{
    gw_topology *topology;
    if (gw_topology_open(name, size, seed, &topology))
        fail_msg("%s of %d: %s", name, size, gw_last_error());
    return topology;
}

const char *sources_of(const char *name, int size, uint64_t seed, uint64_t round)
{
    static char text[1000];
    gw_topology *topology = open_topology(name, size, seed);
    FILE *out = fmemopen(text, sizeof text, "w");
    text[0] = '\0';
    for (int rank = 0; rank < size; rank++) {
        gw_neighbour sources[16];
        int count = gw_topology_sources(topology, round, rank, sources, COUNT_OF(sources));
        assert_in_range(count, 0, COUNT_OF(sources));
        fputs(rank ? "|" : "", out);
        for (int i = 0; i < count; i++)
            fprintf(out, "%s%d", i ? " " : "", sources[i].rank);
    }
    fclose(out);
    gw_topology_close(topology);
    return text;
}

gw_topology_facts facts_of(const char *name, int size, uint64_t seed)
{
    gw_topology *topology = open_topology(name, size, seed);
    gw_topology_facts facts;
    assert_int_equal(gw_topology_describe(topology, &facts), 0);
    gw_topology_close(topology);
    return facts;
}

uint64_t digest_of(const char *name, int rank, int size, uint64_t seed)
{
    struct gw_graph graph;
    if (gw_graph_make(&graph, name, rank, size, seed))
        fail_msg("%s of %d: %s", name, size, gw_last_error());
    gw_graph_free(&graph);
    return graph.digest;
}

void expect_refusal(const char *name, int size, int error, const char *words)
{
    struct gw_graph graph;
    int result = gw_graph_make(&graph, name, 0, size, 0);
    gw_graph_free(&graph);
    if (result != error || !strstr(gw_last_error(), words))
        fail_msg("wanted \"%s\", got %d: %s", words, result, result ? gw_last_error() : "");
}
