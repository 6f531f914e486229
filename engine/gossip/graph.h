/* One rank's place in an undirected graph over all ranks. */
#ifndef GW_ENGINE_GOSSIP_GRAPH_H
#define GW_ENGINE_GOSSIP_GRAPH_H

#include <stddef.h>
#include <stdint.h>

struct gw_graph {
    size_t degree;
    int *neighbours; /* ascending */
    double *weights; /* Metropolis-Hastings */
    uint64_t digest; /* of the whole graph */
};

/* `name` is as for gw_gossip_open. Free the graph whether or not this fails. */
int gw_graph_make(struct gw_graph *graph, const char *name, int rank, int size);
void gw_graph_free(struct gw_graph *graph);

#endif
