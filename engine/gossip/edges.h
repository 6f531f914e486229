/* Reads a graph file: the number of nodes, then a pair of nodes on each line. */
#ifndef GW_ENGINE_GOSSIP_EDGES_H
#define GW_ENGINE_GOSSIP_EDGES_H

#include <stddef.h>

struct gw_edge {
    int low, high;
};

/* Sorted, each once, and none from a node to itself. */
struct gw_edges {
    struct gw_edge *all; /* the caller frees it, also after a failure */
    size_t count, capacity;
};

int gw_edges_read(const char *path, int nodes, struct gw_edges *edges);

#endif
