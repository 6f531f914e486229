/*
 * The graphs that ranks average over. Part of <gradwire/gradwire.h>; docs/graphs.md explains it.
 *
 * Nothing here needs a communicator or sends anything. One thread at a time may use a topology.
 */
#ifndef GRADWIRE_GRAPH_H
#define GRADWIRE_GRAPH_H

#include <gradwire/gradwire.h>

#ifdef __cplusplus
extern "C" {
#endif

/** A whole graph, as a job of some size would use it. */
typedef struct gw_topology gw_topology;

/** A rank's degree is the number of other ranks that it hears in a round. */
typedef struct gw_topology_facts {
    int least_degree, greatest_degree;
    double mean_degree;
    uint64_t edges; /* in one round. If the graph is directed, each direction counts */
    int directed;
    int changing;   /* from round to round */
    int period;     /* after so many rounds it repeats: 1 if it is fixed, 0 if it never does */
    int rounds;     /* how many the degrees and the gap were taken over */
    int connected;  /* every rank's values reach every other, in time */
    int parts;      /* 1 if connected; strongly connected parts if directed */
    int keeps_mean; /* without push-sum */
    int gap_is_estimate;
    /**
     * The share of the ranks' disagreement that a round removes in the long run, from 0 to 1. For a
     * fixed graph, 1 minus the second-largest modulus among the eigenvalues of its weights; for a
     * changing one, 1 minus the geometric mean of the contraction per round.
     */
    double spectral_gap;
    uint64_t reserved[8];
} gw_topology_facts;

/**
 * A spelling of the graph at @p index, such as "ring" or "regular:4", or NULL past the last. The
 * library owns it. Each works as it stands for any number of ranks, except that "hypercube" needs a
 * power of two. Files and "given" are not among them.
 */
GW_API const char *gw_graph_name(size_t index);

/**
 * Make the graph that gw_gossip_open() would use for @p size ranks, even one that it would refuse
 * as disconnected. The caller owns it until gw_topology_close().
 *
 * @retval -EINVAL A bad name or file, one that does not suit @p size, or "given". A file that
 *                 cannot be read gives its own errno.
 */
GW_API int gw_topology_open(const char *graph, int size, uint64_t seed, gw_topology **topology);

/** Work out the facts. A large graph that mixes slowly can take some seconds. */
GW_API int gw_topology_describe(gw_topology *topology, gw_topology_facts *facts);

/**
 * Return the number of ranks that @p rank hears in @p round, and write the first @p capacity of
 * them, ascending, each with its weight in the mix; the rank keeps the rest. Rounds count from 0.
 * @p sources may be NULL.
 */
GW_API int gw_topology_sources(gw_topology *topology, uint64_t round, int rank,
                               gw_neighbour *sources, size_t capacity);

/** The same for the ranks that it tells, each with the share of its mass under push-sum. */
GW_API int gw_topology_targets(gw_topology *topology, uint64_t round, int rank,
                               gw_neighbour *targets, size_t capacity);

/** NULL is ignored. */
GW_API void gw_topology_close(gw_topology *topology);

#ifdef __cplusplus
}
#endif

#endif
