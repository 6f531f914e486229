#include "engine/graph/repair.h"

#include <stdlib.h>
#include <string.h>

#include "engine/core/system.h"
#include "engine/graph/topology.h"

struct repair {
    const gw_topology *topology;
    const bool *out;
    int *row, *list; /* each with room for all ranks */
    bool *marked, *visited;
    struct gw_arc *patches;
    size_t patch_count;
};

static size_t list_row(const struct repair *repair, uint64_t round, int rank, enum gw_side side)
{
    return repair->topology->list(repair->topology, round, rank, side, repair->row);
}

/* ---- Fixed undirected graphs: those around each hole form a ring ---- */

/* Lists the marked ranks, ascending, and takes their marks away. */
static size_t collect(const struct repair *repair, int *ranks)
{
    size_t count = 0;
    for (int rank = 0; rank < repair->topology->size; rank++) {
        if (repair->marked[rank])
            ranks[count++] = rank;
        repair->marked[rank] = false;
    }
    return count;
}

/* A hole is a connected set of ranks that are out. */
static void mark_rim(const struct repair *repair, int start)
{
    size_t waiting = 0;
    repair->visited[repair->list[waiting++] = start] = true;
    while (waiting > 0) {
        size_t count = list_row(repair, 0, repair->list[--waiting], GW_SOURCES);
        for (size_t i = 0; i < count; i++) {
            int rank = repair->row[i];
            if (!repair->out[rank])
                repair->marked[rank] = true;
            else if (!repair->visited[rank])
                repair->visited[repair->list[waiting++] = rank] = true;
        }
    }
}

static bool patch_holes(struct repair *repair)
{
    for (int rank = 0; rank < repair->topology->size; rank++) {
        if (!repair->out[rank] || repair->visited[rank])
            continue;
        mark_rim(repair, rank);
        size_t rim = collect(repair, repair->list);
        if (rim < 2)
            continue;
        struct gw_arc *more =
            reallocarray(repair->patches, repair->patch_count + rim, sizeof *more);
        if (!more)
            return false;
        repair->patches = more;
        for (size_t i = 0; i < rim; i++)
            more[repair->patch_count++] =
                (struct gw_arc){repair->list[i], repair->list[(i + 1) % rim]};
    }
    return true;
}

static size_t list_patched(const struct repair *repair, int rank, int *ranks)
{
    size_t count = list_row(repair, 0, rank, GW_SOURCES);
    for (size_t i = 0; i < count; i++)
        repair->marked[repair->row[i]] = !repair->out[repair->row[i]];
    for (size_t i = 0; i < repair->patch_count; i++) {
        struct gw_arc patch = repair->patches[i];
        if (patch.from == rank || patch.to == rank)
            repair->marked[patch.from + patch.to - rank] = true;
    }
    return collect(repair, ranks);
}

static bool close_holes(struct repair *repair, int rank, struct gw_terms *terms)
{
    if (!patch_holes(repair))
        return false;
    size_t degree = list_patched(repair, rank, repair->list);
    for (size_t i = 0; i < degree; i++) {
        size_t theirs = list_patched(repair, repair->list[i], repair->row);
        terms[repair->list[i]] =
            (struct gw_terms){1, 1, 1.0 / (double)(1 + gw_max(degree, theirs))};
    }
    return true;
}

/* ---- Others ---- */

static void keep_rounds(const struct repair *repair, int rank, struct gw_terms *terms)
{
    for (unsigned phase = 0; phase < repair->topology->period; phase++) {
        for (size_t i = list_row(repair, phase, rank, GW_SOURCES); i > 0; i--)
            terms[repair->row[i - 1]].hears |= 1U << phase;
        for (size_t i = list_row(repair, phase, rank, GW_TARGETS); i > 0; i--)
            terms[repair->row[i - 1]].tells |= 1U << phase;
    }
}

/* `exponential` over those that are left, or `one-peer` if it changes. Both keep the mean. */
static void hop_over_holes(const struct repair *repair, int rank, struct gw_terms *terms)
{
    size_t count = 0, place = 0;
    for (int other = 0; other < repair->topology->size; other++) {
        place = other == rank ? count : place;
        if (other == rank || !repair->out[other])
            repair->list[count++] = other;
    }
    unsigned hops = 0, period = repair->topology->period;
    while ((size_t)1 << hops < count)
        hops++;
    for (unsigned i = 0; hops > 0 && i < gw_max(hops, period); i++) {
        size_t distance = (size_t)1 << i % hops;
        terms[repair->list[(place + count - distance) % count]].hears |= 1U << i % period;
        terms[repair->list[(place + distance) % count]].tells |= 1U << i % period;
    }
}

static bool fill_terms(const struct gw_graph *graph, struct repair *repair, struct gw_terms *terms)
{
    if (gw_graph_is_weighted(graph))
        return close_holes(repair, graph->rank, terms);
    if (graph->period == 0) {
        for (int rank = 0; rank < graph->size; rank++)
            terms[rank].hears = terms[rank].tells = rank != graph->rank && !repair->out[rank];
    } else if (memchr(repair->out, true, (size_t)graph->size)) {
        hop_over_holes(repair, graph->rank, terms);
    } else {
        keep_rounds(repair, graph->rank, terms);
    }
    return true;
}

bool gw_graph_repair(const struct gw_graph *graph, const bool *out, struct gw_terms *terms)
{
    size_t size = (size_t)graph->size;
    struct repair repair = {.topology = graph->topology,
                            .out = out,
                            .row = calloc(size, sizeof(int)),
                            .list = calloc(size, sizeof(int)),
                            .marked = calloc(size, sizeof(bool)),
                            .visited = calloc(size, sizeof(bool))};
    memset(terms, 0, size * sizeof *terms);
    bool done = repair.row && repair.list && repair.marked && repair.visited &&
                fill_terms(graph, &repair, terms);
    free(repair.row);
    free(repair.list);
    free(repair.marked);
    free(repair.visited);
    free(repair.patches);
    return done;
}
