#include "engine/graph/topology.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "engine/core/error.h"
#include "engine/core/launcher.h"
#include "engine/core/system.h"

static const struct kind {
    const char *name;
    const char *argument; /* as the help shows it; in brackets if it may be left out */
    const char *example;
    gw_make_kind *make;
} kinds[] = {
    {"ring", "", "ring", gw_make_ring},
    {"torus", "[:RxC]", "torus", gw_make_torus},
    {"star", "", "star", gw_make_star},
    {"full", "", "full", gw_make_full},
    {"regular", ":D", "regular:4", gw_make_regular},
    {"small-world", "[:K:P]", "small-world", gw_make_small_world},
    {"exponential", "", "exponential", gw_make_exponential},
    {"one-peer", "", "one-peer", gw_make_one_peer},
    {"hypercube", "", "hypercube", gw_make_hypercube},
    {"dynamic", ":D", "dynamic:4", gw_make_dynamic},
    {"epidemic", ":K", "epidemic:2", gw_make_epidemic},
    /* Those without an example come last. */
    {"given", "", NULL, gw_make_given},
    {"file", ":PATH", NULL, gw_read_edges},
    {"directed", ":PATH", NULL, gw_read_directed},
    {"adjacency", ":PATH", NULL, gw_read_adjacency},
};

enum {
    KINDS = sizeof kinds / sizeof kinds[0]
};

const char *gw_graph_name(size_t index)
{
    return index < KINDS ? kinds[index].example : NULL;
}

static int no_such_graph(const char *name)
{
    char known[300] = "";
    for (size_t i = 0, used = 0; i < KINDS && used < sizeof known; i++)
        used += (size_t)snprintf(known + used, sizeof known - used, "%s%s%s", i ? ", " : "",
                                 kinds[i].name, kinds[i].argument);
    return gw_fail(-EINVAL, "there is no graph \"%.200s\"; use one of %s", name, known);
}

static int make_named(gw_topology *topology, const char *name)
{
    size_t length = strcspn(name, ":");
    const char *argument = name[length] ? name + length + 1 : NULL;
    for (const struct kind *kind = kinds; kind < kinds + KINDS; kind++) {
        if (strlen(kind->name) != length || strncmp(name, kind->name, length) != 0)
            continue;
        if (argument ? !*argument || !*kind->argument : *kind->argument == ':')
            return gw_fail(-EINVAL, "there is no graph \"%.200s\"; write %s%s", name, kind->name,
                           kind->argument);
        topology->kind = kind->name;
        return kind->make(topology, argument);
    }
    return no_such_graph(name);
}

static size_t list_from_tables(const gw_topology *topology, uint64_t round, int rank,
                               enum gw_side side, int *ranks)
{
    (void)round;
    size_t count = gw_row_length(&topology->tables[side], rank);
    memcpy(ranks, gw_row(&topology->tables[side], rank), count * sizeof *ranks);
    return count;
}

int gw_topology_make(const char *name, int size, uint64_t seed, gw_topology **topology)
{
    *topology = NULL;
    if (size < 1 || size > GW_RANKS_MAX)
        return gw_fail(-EINVAL, "a graph has from 1 to %d ranks, not %d", GW_RANKS_MAX, size);
    gw_topology *made = *topology = malloc(sizeof *made);
    if (made)
        *made = (gw_topology){.size = size,
                              .seed = seed,
                              .list = list_from_tables,
                              .period = 1,
                              .parts.count = 1,
                              .row = calloc((size_t)size, sizeof *made->row)};
    if (!made || !made->row)
        return gw_fail_system(ENOMEM, "make the graph");
    return make_named(made, name ? name : "(null)");
}

void gw_topology_close(gw_topology *topology)
{
    if (!topology)
        return;
    gw_tables_free(topology->tables);
    free(topology->scratch);
    free(topology->row);
    free(topology);
}

void gw_topology_warn(const gw_topology *topology, const char *name)
{
    if (topology->ignores_weights)
        gw_log(GW_LOG_WARN,
               "the weights in %.300s are not used; a graph's weights follow from its degrees",
               name);
}

size_t gw_topology_list(gw_topology *topology, uint64_t round, int rank, enum gw_side side,
                        gw_neighbour *neighbours, size_t capacity)
{
    if (topology->draw && (!topology->drawn || topology->drawn_round != round)) {
        topology->draw(topology, round);
        topology->drawn = true;
        topology->drawn_round = round;
    }
    size_t count = topology->list(topology, round, rank, side, topology->row);
    /* Under a formula all degrees are equal, and Metropolis-Hastings weights are uniform too. */
    const struct gw_table *table = &topology->tables[GW_SOURCES];
    bool by_both_ends = side == GW_SOURCES && !topology->directed && table->starts;
    for (size_t i = 0; i < count && i < capacity; i++) {
        int other = topology->row[i];
        size_t degree = by_both_ends ? gw_max(count, gw_row_length(table, other)) : count;
        neighbours[i] = (gw_neighbour){other, 1.0 / (double)(1 + degree)};
    }
    return count;
}

/* The mean stays if the weights that all ranks give to any one add up to 1. */
static bool uniform_weights_move_mean(const gw_topology *topology)
{
    const struct gw_table *sources = &topology->tables[GW_SOURCES];
    const struct gw_table *targets = &topology->tables[GW_TARGETS];
    for (int rank = 0; rank < topology->size; rank++) {
        double sum = 1.0 / (double)(1 + gw_row_length(sources, rank));
        for (size_t i = 0; i < gw_row_length(targets, rank); i++)
            sum += 1.0 / (double)(1 + gw_row_length(sources, gw_row(targets, rank)[i]));
        if (fabs(sum - 1) > 1e-12)
            return true;
    }
    return false;
}

int gw_topology_study_tables(gw_topology *topology)
{
    topology->directed = !gw_tables_are_symmetric(topology->tables, topology->size);
    topology->moves_mean = topology->directed && uniform_weights_move_mean(topology);
    return gw_tables_find_parts(topology->tables, topology->size, &topology->parts);
}

int gw_topology_take_arcs(gw_topology *topology, const struct gw_arc *arcs, size_t count,
                          bool both_ways)
{
    int error = gw_tables_reserve(topology->tables, topology->size, both_ways ? 2 * count : count);
    if (error)
        return error;
    gw_tables_fill(topology->tables, topology->size, arcs, count, both_ways);
    return gw_topology_study_tables(topology);
}
