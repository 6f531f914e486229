/* What the readers of graph files share: nodes, titles, and the check against the job's size. */
#ifndef GW_ENGINE_GRAPH_LISTING_H
#define GW_ENGINE_GRAPH_LISTING_H

#include <errno.h>

#include "engine/core/error.h"
#include "engine/core/text.h"
#include "engine/graph/topology.h"

struct gw_listing {
    gw_topology *topology;
    const char *path;
    struct gw_text text;
    bool counted;        /* the file states its number of nodes */
    int lowest, highest; /* of the nodes so far */
    unsigned line_of_highest;
    struct gw_arc *arcs;
    size_t count, capacity;
};

#define gw_refuse_line(listing, format, ...)                                                       \
    gw_fail(-EINVAL, "%.300s, line %u: " format, (listing)->path, (listing)->text.line, __VA_ARGS__)

/* Close it whether or not this fails. */
int gw_listing_open(struct gw_listing *listing, gw_topology *topology, const char *path);
void gw_listing_close(struct gw_listing *listing);

/* Whether the current line is words, such as a title or a header row, and not a mistyped edge. */
bool gw_listing_at_words(const struct gw_listing *listing);

/* A whole number, also as programs write one that they hold in floating point: 3.0, 3.00e+00. */
bool gw_listing_number(const char *field, int *number);

/* The node may lie beyond the job's size until gw_listing_check_nodes has passed. */
int gw_listing_node(struct gw_listing *listing, const char *field, int *node);
int gw_listing_add(struct gw_listing *listing, int from, int to);

int gw_listing_take_count(struct gw_listing *listing, int nodes);
int gw_listing_check_nodes(struct gw_listing *listing);

#endif
