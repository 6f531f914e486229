/* One rank's place in a graph over all ranks, round by round. */
#ifndef GW_ENGINE_GRAPH_GRAPH_H
#define GW_ENGINE_GRAPH_GRAPH_H

#include <gradwire/gradwire.h>
#include <stdbool.h>

/* Whom one rank hears and tells in one round, both ascending by rank and never itself. */
struct gw_plan {
    size_t source_count, target_count;
    gw_neighbour *sources; /* the weight of each in this rank's mix; the rank keeps the rest */
    gw_neighbour *targets; /* the share of its push-sum mass for each: 1 / (target_count + 1) */
};

struct gw_graph {
    bool changes;        /* from round to round */
    bool directed;       /* sources and targets, or the two ends' weights, may differ */
    bool needs_push_sum; /* a fixed directed graph whose weights would not keep the mean */
    bool given; /* plans are empty, and the caller supplies them. Changes and is directed */
    size_t most_sources, most_targets; /* for this rank, in any round */
    uint64_t digest; /* of the whole graph and of the seed where it matters; equal on all ranks */

    int rank, size;
    unsigned period; /* in rounds; 0 if it never repeats */
    gw_topology *topology;
};

/* `name` is as for gw_gossip_open. Free the graph whether or not this fails. */
int gw_graph_make(struct gw_graph *graph, const char *name, int rank, int size, uint64_t seed);
void gw_graph_free(struct gw_graph *graph);

/*
 * Rounds count from 0, in any order. Fills the plan's arrays, which have room for most_*. It does
 * not allocate. One thread at a time may call this or gw_graph_partners.
 */
void gw_graph_plan(struct gw_graph *graph, uint64_t round, struct gw_plan *plan);

/*
 * Every rank that is a source or a target in some round, or may be, ascending. `ranks` has room for
 * all. Returns the count.
 */
size_t gw_graph_partners(const struct gw_graph *graph, int *ranks);

#endif
