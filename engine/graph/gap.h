/* How fast a graph mixes. */
#ifndef GW_ENGINE_GRAPH_GAP_H
#define GW_ENGINE_GRAPH_GAP_H

#include "engine/graph/topology.h"

/* Fills in spectral_gap and gap_is_estimate, from the other facts. */
int gw_find_gap(gw_topology *topology, gw_topology_facts *facts);

#endif
