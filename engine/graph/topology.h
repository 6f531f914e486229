/* A whole graph, given by a formula or by tables. */
#ifndef GW_ENGINE_GRAPH_TOPOLOGY_H
#define GW_ENGINE_GRAPH_TOPOLOGY_H

#include <gradwire/gradwire.h>

#include "engine/graph/table.h"

/* Writes one rank's neighbours, ascending, and returns their number. */
typedef size_t gw_list_neighbours(const gw_topology *topology, uint64_t round, int rank,
                                  enum gw_side side, int *ranks);

struct gw_topology {
    const char *kind; /* the name without its arguments */
    int size;
    uint64_t seed;

    gw_list_neighbours *list;
    /* If set, this rewrites the tables for each round. It does not allocate. */
    void (*draw)(gw_topology *topology, uint64_t round);
    unsigned period; /* in rounds; 0 if it never repeats */
    bool changes, directed, moves_mean, given;
    bool ignores_weights; /* that its file has */
    size_t degree;        /* that a random graph was asked for */
    /* If not 0, the graph looks the same from every rank of a grid this wide that wraps around. */
    int columns;
    struct gw_parts parts;

    struct gw_table tables[2];
    bool drawn;
    uint64_t drawn_round;
    int *scratch; /* for drawing */
    int *row;     /* room for any rank's neighbours */
};

/* Close the topology whether or not this fails. */
int gw_topology_make(const char *name, int size, uint64_t seed, gw_topology **topology);

/* Logs what a user should know of a graph that works. */
void gw_topology_warn(const gw_topology *topology, const char *name);

/* As gw_topology_sources and gw_topology_targets, for a rank that exists. */
size_t gw_topology_list(gw_topology *topology, uint64_t round, int rank, enum gw_side side,
                        gw_neighbour *neighbours, size_t capacity);

/* For a fixed graph, once its tables are settled: finds its direction and its parts. */
int gw_topology_study_tables(gw_topology *topology);

/* The same from a list, which may have repeats and loops. */
int gw_topology_take_arcs(gw_topology *topology, const struct gw_arc *arcs, size_t count,
                          bool both_ways);

/*
 * Each sets up one kind of graph in a topology that starts as fixed, undirected, connected and
 * listed by its tables. `argument` is what follows the first colon, or NULL.
 */
typedef int gw_make_kind(gw_topology *topology, const char *argument);

/* shapes.c */
gw_make_kind gw_make_ring, gw_make_torus, gw_make_star, gw_make_full, gw_make_exponential,
    gw_make_one_peer, gw_make_hypercube, gw_make_given;
/* random.c */
gw_make_kind gw_make_regular, gw_make_small_world, gw_make_dynamic, gw_make_epidemic;
/* edges.c and adjacency.c */
gw_make_kind gw_read_edges, gw_read_directed, gw_read_adjacency;

#endif
