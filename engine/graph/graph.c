#include "engine/graph/graph.h"

#include <errno.h>
#include <sodium.h>
#include <string.h>

#include "engine/core/error.h"
#include "engine/core/system.h"
#include "engine/graph/topology.h"

/* Two files that hold the same graph are the same, however they are written. */
static uint64_t digest_of(const gw_topology *topology)
{
    crypto_generichash_state state;
    uint8_t hash[crypto_generichash_BYTES_MIN];
    crypto_generichash_init(&state, NULL, 0, sizeof hash);
    const struct gw_table *table = &topology->tables[GW_SOURCES];
    if (table->starts && topology->period == 1) {
        size_t size = (size_t)topology->size;
        crypto_generichash_update(&state, (const void *)table->starts,
                                  (size + 1) * sizeof *table->starts);
        crypto_generichash_update(&state, (const void *)table->ranks,
                                  table->starts[size] * sizeof *table->ranks);
    } else {
        uint64_t numbers[] = {(uint64_t)topology->size, (uint64_t)topology->columns,
                              topology->degree, topology->draw ? topology->seed : 0};
        crypto_generichash_update(&state, (const void *)numbers, sizeof numbers);
        crypto_generichash_update(&state, (const void *)topology->kind, strlen(topology->kind));
    }
    crypto_generichash_final(&state, hash, sizeof hash);
    uint64_t digest;
    memcpy(&digest, hash, sizeof digest);
    return digest;
}

static size_t most_neighbours(gw_topology *topology, int rank, enum gw_side side)
{
    if (topology->draw && (side == GW_TARGETS || !topology->directed))
        return topology->degree;
    if (topology->period == 0)
        return (size_t)topology->size - 1;
    size_t most = 0;
    for (unsigned round = 0; round < topology->period; round++)
        most = gw_max(most, gw_topology_list(topology, round, rank, side, NULL, 0));
    return most;
}

int gw_graph_make(struct gw_graph *graph, const char *name, int rank, int size, uint64_t seed)
{
    *graph = (struct gw_graph){.rank = rank, .size = size};
    int error = gw_topology_make(name, size, seed, &graph->topology);
    if (error)
        return error;
    gw_topology *topology = graph->topology;
    const struct gw_parts *parts = &topology->parts;
    if (parts->count > 1)
        return gw_fail(-EINVAL,
                       "the graph %.300s is not %sconnected: it falls into %d parts, and nothing "
                       "from rank %d reaches rank %d; add edges that join the parts",
                       name, topology->directed ? "strongly " : "", parts->count, parts->from,
                       parts->to);
    if (rank == 0)
        gw_topology_warn(topology, name);
    graph->changes = topology->changes;
    graph->directed = topology->directed;
    graph->needs_push_sum = !topology->changes && topology->moves_mean;
    graph->period = topology->period;
    graph->given = topology->given;
    graph->most_sources = most_neighbours(topology, rank, GW_SOURCES);
    graph->most_targets = most_neighbours(topology, rank, GW_TARGETS);
    graph->digest = digest_of(topology);
    return 0;
}

void gw_graph_free(struct gw_graph *graph)
{
    gw_topology_close(graph->topology);
    graph->topology = NULL;
}

void gw_graph_plan(struct gw_graph *graph, uint64_t round, struct gw_plan *plan)
{
    plan->source_count = gw_topology_list(graph->topology, round, graph->rank, GW_SOURCES,
                                          plan->sources, graph->most_sources);
    plan->target_count = gw_topology_list(graph->topology, round, graph->rank, GW_TARGETS,
                                          plan->targets, graph->most_targets);
}

size_t gw_graph_partners(const struct gw_graph *graph, int *ranks)
{
    gw_topology *topology = graph->topology;
    /* At first, `ranks` says of each rank whether it is one. */
    for (int rank = 0; rank < topology->size; rank++)
        ranks[rank] = topology->period == 0 && rank != graph->rank;
    for (unsigned round = 0; round < topology->period; round++)
        for (enum gw_side side = GW_SOURCES; side <= GW_TARGETS; side++) {
            size_t count = topology->list(topology, round, graph->rank, side, topology->row);
            for (size_t i = 0; i < count; i++)
                ranks[topology->row[i]] = true;
        }
    size_t count = 0;
    for (int rank = 0; rank < topology->size; rank++)
        if (ranks[rank])
            ranks[count++] = rank;
    return count;
}
