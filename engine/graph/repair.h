/* The graph that takes the place of another while some of its ranks are out. */
#ifndef GW_ENGINE_GRAPH_REPAIR_H
#define GW_ENGINE_GRAPH_REPAIR_H

#include "engine/graph/graph.h"

/* What one rank has to do with another. */
struct gw_terms {
    /* Bit k is for the rounds that leave k when divided by the graph's period. */
    uint32_t hears, tells;
    double
        weight; /* on a fixed undirected graph; elsewhere weights follow from a round's degrees */
};

static inline bool gw_terms_exist(struct gw_terms terms)
{
    return terms.hears || terms.tells;
}

static inline bool gw_graph_is_weighted(const struct gw_graph *graph)
{
    return !graph->changes && !graph->directed;
}

/*
 * Fill in this rank's terms with every rank. With nobody out, those are the graph's own. A graph
 * without a period keeps its rounds, and the terms only say who takes part. Any thread may call
 * this. False when memory has run out.
 */
bool gw_graph_repair(const struct gw_graph *graph, const bool *out, struct gw_terms *terms);

#endif
