/* The public calls that ask about a graph. */
#include <errno.h>

#include "engine/core/error.h"
#include "engine/core/system.h"
#include "engine/graph/gap.h"

enum {
    /* For graphs that never repeat. Huge ones vary little, and get fewer rounds. */
    SAMPLED_ROUNDS = 100,
    SAMPLED_ARCS = 1 << 23,
};

int gw_topology_open(const char *graph, int size, uint64_t seed, gw_topology **topology)
{
    if (!topology)
        return gw_fail(-EINVAL, "gw_topology_open needs a place for the topology, not NULL");
    int error = gw_topology_make(graph, size, seed, topology);
    if (!error && (*topology)->given)
        error = gw_fail(-EINVAL, "the graph \"given\" is whatever its ranks choose in each round; "
                                 "write such a round as a file, and ask about directed:PATH");
    if (error) {
        gw_topology_close(*topology);
        *topology = NULL;
        return error;
    }
    gw_topology_warn(*topology, graph);
    return 0;
}

static int rounds_to_study(const gw_topology *topology)
{
    if (topology->period)
        return (int)topology->period;
    size_t arcs = (size_t)topology->size * gw_max(topology->degree, 1);
    return (int)gw_min(SAMPLED_ROUNDS, 1 + SAMPLED_ARCS / arcs);
}

static void count_degrees(gw_topology *topology, gw_topology_facts *facts)
{
    int ranks = topology->columns ? 1 : topology->size;
    size_t least = SIZE_MAX, greatest = 0;
    uint64_t total = 0;
    for (int round = 0; round < facts->rounds; round++)
        for (int rank = 0; rank < ranks; rank++) {
            size_t degree = gw_topology_list(topology, (uint64_t)round, rank, GW_SOURCES, NULL, 0);
            least = gw_min(least, degree);
            greatest = gw_max(greatest, degree);
            total += degree;
        }
    facts->least_degree = (int)least;
    facts->greatest_degree = (int)greatest;
    facts->mean_degree = (double)total / facts->rounds / ranks;
    facts->edges =
        (uint64_t)(facts->mean_degree * topology->size / (topology->directed ? 1 : 2) + 0.25);
}

int gw_topology_describe(gw_topology *topology, gw_topology_facts *facts)
{
    if (!topology || !facts)
        return gw_fail(-EINVAL, "gw_topology_describe needs a topology and a place for its facts");
    *facts = (gw_topology_facts){.directed = topology->directed,
                                 .changing = topology->changes,
                                 .period = (int)topology->period,
                                 .rounds = rounds_to_study(topology),
                                 .connected = topology->parts.count == 1,
                                 .parts = topology->parts.count,
                                 .keeps_mean = !topology->moves_mean};
    count_degrees(topology, facts);
    return gw_find_gap(topology, facts);
}

static int list(gw_topology *topology, uint64_t round, int rank, enum gw_side side,
                gw_neighbour *neighbours, size_t capacity)
{
    if (!topology)
        return gw_fail(-EINVAL, "the topology is NULL; open one with gw_topology_open");
    if (rank < 0 || rank >= topology->size)
        return gw_fail(-EINVAL, "there is no rank %d; the graph has 0 to %d", rank,
                       topology->size - 1);
    return (int)gw_topology_list(topology, round, rank, side, neighbours,
                                 neighbours ? capacity : 0);
}

int gw_topology_sources(gw_topology *topology, uint64_t round, int rank, gw_neighbour *sources,
                        size_t capacity)
{
    return list(topology, round, rank, GW_SOURCES, sources, capacity);
}

int gw_topology_targets(gw_topology *topology, uint64_t round, int rank, gw_neighbour *targets,
                        size_t capacity)
{
    return list(topology, round, rank, GW_TARGETS, targets, capacity);
}
