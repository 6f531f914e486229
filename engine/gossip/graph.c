#include "engine/gossip/graph.h"

#include <errno.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>

#include "engine/core/error.h"
#include "engine/core/system.h"
#include "engine/gossip/edges.h"

static int make_room(struct gw_graph *graph, size_t degree)
{
    graph->neighbours = calloc(degree + 1, sizeof *graph->neighbours);
    graph->weights = calloc(degree + 1, sizeof *graph->weights);
    return graph->neighbours && graph->weights ? 0 : gw_fail_system(ENOMEM, "make the graph");
}

static void add_neighbour(struct gw_graph *graph, int rank, size_t own_degree, size_t its_degree)
{
    graph->neighbours[graph->degree] = rank;
    graph->weights[graph->degree++] = 1.0 / (double)(1 + gw_max(own_degree, its_degree));
}

static void set_digest(struct gw_graph *graph, const void *description, size_t bytes)
{
    uint8_t hash[crypto_generichash_BYTES_MIN];
    crypto_generichash(hash, sizeof hash, description, bytes, NULL, 0);
    memcpy(&graph->digest, hash, sizeof graph->digest);
}

static bool in_ring(int a, int b, int size)
{
    return (a + 1) % size == b || (b + 1) % size == a;
}

static bool in_full(int a, int b, int size)
{
    (void)a, (void)b, (void)size;
    return true;
}

/* In each of these, every node has the same degree. */
static const struct regular_graph {
    const char *name;
    bool (*joins)(int a, int b, int size);
} regular_graphs[] = {{"ring", in_ring}, {"full", in_full}};

static int make_regular(struct gw_graph *graph, const struct regular_graph *kind, int rank,
                        int size)
{
    size_t degree = 0;
    for (int other = 0; other < size; other++)
        degree += other != rank && kind->joins(rank, other, size);
    int error = make_room(graph, degree);
    for (int other = 0; !error && other < size; other++)
        if (other != rank && kind->joins(rank, other, size))
            add_neighbour(graph, other, degree, degree);
    set_digest(graph, kind->name, strlen(kind->name));
    return error;
}

static size_t root_of(size_t *parents, size_t node)
{
    while (parents[node] != node)
        node = parents[node] = parents[parents[node]];
    return node;
}

static size_t count_components(const struct gw_edges *edges, size_t *parents, size_t nodes)
{
    for (size_t node = 0; node < nodes; node++)
        parents[node] = node;
    size_t components = nodes;
    for (size_t i = 0; i < edges->count; i++) {
        size_t a = root_of(parents, (size_t)edges->all[i].low);
        size_t b = root_of(parents, (size_t)edges->all[i].high);
        components -= a != b;
        parents[a] = b;
    }
    return components;
}

static int make_from_edges(struct gw_graph *graph, const struct gw_edges *edges, int rank, int size)
{
    size_t *degrees = calloc((size_t)size, sizeof *degrees);
    if (!degrees)
        return gw_fail_system(ENOMEM, "make the graph");
    for (size_t i = 0; i < edges->count; i++) {
        degrees[edges->all[i].low]++;
        degrees[edges->all[i].high]++;
    }
    int error = make_room(graph, degrees[rank]);
    /* The edges are sorted, so the neighbours come out ascending. */
    for (size_t i = 0; !error && i < edges->count; i++) {
        struct gw_edge edge = edges->all[i];
        int other = edge.low == rank ? edge.high : edge.low;
        if (edge.low == rank || edge.high == rank)
            add_neighbour(graph, other, degrees[rank], degrees[other]);
    }
    set_digest(graph, edges->all, edges->count * sizeof *edges->all);
    size_t components = rank == 0 ? count_components(edges, degrees, (size_t)size) : 1;
    if (components > 1)
        gw_log(GW_LOG_WARN,
               "the graph falls into %zu parts, which will never agree with each other",
               components);
    free(degrees);
    return error;
}

int gw_graph_make(struct gw_graph *graph, const char *name, int rank, int size)
{
    *graph = (struct gw_graph){0};
    for (size_t i = 0; name && i < sizeof regular_graphs / sizeof regular_graphs[0]; i++)
        if (strcmp(name, regular_graphs[i].name) == 0)
            return make_regular(graph, &regular_graphs[i], rank, size);
    if (!name || strncmp(name, "file:", 5) != 0)
        return gw_fail(-EINVAL, "there is no graph \"%.80s\"; use ring, full or file:PATH",
                       name ? name : "(null)");
    struct gw_edges edges;
    int error = gw_edges_read(name + 5, size, &edges);
    if (!error)
        error = make_from_edges(graph, &edges, rank, size);
    free(edges.all);
    return error;
}

void gw_graph_free(struct gw_graph *graph)
{
    free(graph->neighbours);
    free(graph->weights);
}
