/*
 * Adjacency lists, with a line for each node and the nodes that it tells. decentralizepy starts
 * with the number of nodes and keeps the lines in order; networkx starts each line with its node.
 */
#include <stdlib.h>

#include "engine/core/system.h"
#include "engine/graph/listing.h"

static int take_neighbours(struct gw_listing *listing, int node)
{
    char field[GW_FIELD_MAX];
    int error = 0;
    for (int other; !error && gw_text_next_field(&listing->text, field);)
        if (!(error = gw_listing_node(listing, field, &other)))
            error = gw_listing_add(listing, node, other);
    return error;
}

static int lines_after(const struct gw_text *text)
{
    struct gw_text ahead = *text;
    int count = 0;
    while (gw_text_next_line(&ahead))
        count++;
    return count;
}

/* ---- decentralizepy ---- */

/* A lone number could also be networkx's line for a node, but no node is as high as the count. */
static bool at_count(const struct gw_listing *listing, int *nodes)
{
    char field[1][GW_FIELD_MAX];
    return gw_text_fields(&listing->text, field, 1) == 1 && gw_listing_number(field[0], nodes) &&
           (*nodes >= listing->topology->size ||
            (*nodes > 0 && *nodes == lines_after(&listing->text)));
}

static int read_counted(struct gw_listing *listing, int nodes)
{
    int error = gw_listing_take_count(listing, nodes), lines = lines_after(&listing->text);
    if (!error && lines != nodes && (nodes > 1 || lines > 1))
        return gw_refuse_line(listing,
                              "it counts %d nodes, but %d lines of neighbours follow; give each "
                              "node one that is not empty, or use file:PATH for a list of edges",
                              nodes, lines);
    for (int node = 0; !error && gw_text_next_line(&listing->text); node++)
        error = take_neighbours(listing, node);
    if (!error)
        error = gw_listing_check_nodes(listing);
    return error ? error
                 : gw_topology_take_arcs(listing->topology, listing->arcs, listing->count, false);
}

/* ---- networkx ---- */

static int take_labelled_lines(struct gw_listing *listing, unsigned *line_of)
{
    char field[GW_FIELD_MAX];
    int error, node;
    do {
        gw_text_next_field(&listing->text, field);
        if ((error = gw_listing_node(listing, field, &node)))
            return error;
        if (node < listing->topology->size && line_of[node])
            return gw_refuse_line(listing,
                                  "node %d already has line %u; start each line with its own node, "
                                  "or the file with the number of nodes",
                                  node, line_of[node]);
        if (node < listing->topology->size)
            line_of[node] = listing->text.line;
        error = take_neighbours(listing, node);
    } while (!error && gw_text_next_line(&listing->text));
    return error ? error : gw_listing_check_nodes(listing);
}

/*
 * networkx writes an undirected edge only in the first of its two lines. Read as directed, such a
 * file could never be connected, so nothing is guessed.
 */
static bool only_points_down(const struct gw_listing *listing, const unsigned *line_of)
{
    for (size_t i = 0; i < listing->count; i++) {
        struct gw_arc arc = listing->arcs[i];
        if (line_of[arc.to] && line_of[arc.to] < line_of[arc.from])
            return false;
    }
    return true;
}

/* Lines in any other order could as well be decentralizepy's, without their count. */
static int check_order(struct gw_listing *listing, const unsigned *line_of)
{
    for (int node = 1; node < listing->topology->size; node++)
        if (line_of[node] && line_of[node] < line_of[node - 1]) {
            listing->text.line = line_of[node - 1];
            return gw_refuse_line(listing,
                                  "it is unclear whether %d is this line's node or a neighbour; "
                                  "sort the lines by their nodes, or if they hold only neighbours, "
                                  "start the file with the number of nodes",
                                  node - 1);
        }
    return 0;
}

static int read_labelled(struct gw_listing *listing)
{
    unsigned *line_of = calloc((size_t)listing->topology->size, sizeof *line_of);
    if (!line_of)
        return gw_fail_system(ENOMEM, "read the graph");
    int error = take_labelled_lines(listing, line_of);
    bool undirected = !error && only_points_down(listing, line_of);
    if (!error && !undirected)
        error = check_order(listing, line_of);
    if (!error)
        error = gw_topology_take_arcs(listing->topology, listing->arcs, listing->count, undirected);
    free(line_of);
    return error;
}

/* ---- Either ---- */

static int read_either(struct gw_listing *listing)
{
    while (gw_text_next_line(&listing->text)) {
        int nodes;
        if (!gw_listing_at_words(listing))
            return at_count(listing, &nodes) ? read_counted(listing, nodes)
                                             : read_labelled(listing);
    }
    return gw_listing_check_nodes(listing);
}

int gw_read_adjacency(gw_topology *topology, const char *argument)
{
    struct gw_listing listing;
    int error = gw_listing_open(&listing, topology, argument);
    if (!error)
        error = read_either(&listing);
    gw_listing_close(&listing);
    return error;
}
