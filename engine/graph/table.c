#include "engine/graph/table.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "engine/core/error.h"
#include "engine/core/system.h"

int gw_tables_reserve(struct gw_table tables[2], int size, size_t arcs)
{
    for (struct gw_table *table = tables; table < tables + 2; table++) {
        table->starts = calloc((size_t)size + 1, sizeof *table->starts);
        table->ranks = calloc(arcs + 1, sizeof *table->ranks);
        if (!table->starts || !table->ranks)
            return gw_fail_system(ENOMEM, "make the graph");
    }
    return 0;
}

void gw_tables_free(struct gw_table tables[2])
{
    for (struct gw_table *table = tables; table < tables + 2; table++) {
        free(table->starts);
        free(table->ranks);
    }
}

/* Turns each row's length into its end. Filling the rows backwards then leaves their starts. */
static void lengths_to_ends(struct gw_table *table, int size)
{
    for (int rank = 1; rank <= size; rank++)
        table->starts[rank] += table->starts[rank - 1];
}

/* The rows come out ascending. */
static void transpose(const struct gw_table *from, struct gw_table *to, int size)
{
    memset(to->starts, 0, ((size_t)size + 1) * sizeof *to->starts);
    for (uint32_t i = 0; i < from->starts[size]; i++)
        to->starts[from->ranks[i]]++;
    lengths_to_ends(to, size);
    for (int rank = size - 1; rank >= 0; rank--)
        for (uint32_t i = from->starts[rank]; i < from->starts[rank + 1]; i++)
            to->ranks[--to->starts[from->ranks[i]]] = rank;
}

static void drop_repeats_and_loops(struct gw_table *table, int size)
{
    uint32_t kept = 0;
    for (int rank = 0; rank < size; rank++) {
        uint32_t start = kept;
        for (uint32_t i = table->starts[rank]; i < table->starts[rank + 1]; i++) {
            int other = table->ranks[i];
            if (other != rank && (kept == start || table->ranks[kept - 1] != other))
                table->ranks[kept++] = other;
        }
        table->starts[rank] = start;
    }
    table->starts[size] = kept;
}

void gw_tables_settle(struct gw_table tables[2], int size)
{
    transpose(&tables[GW_TARGETS], &tables[GW_SOURCES], size);
    drop_repeats_and_loops(&tables[GW_SOURCES], size);
    transpose(&tables[GW_SOURCES], &tables[GW_TARGETS], size);
}

void gw_tables_fill(struct gw_table tables[2], int size, const struct gw_arc *arcs, size_t count,
                    bool both_ways)
{
    struct gw_table *targets = &tables[GW_TARGETS];
    memset(targets->starts, 0, ((size_t)size + 1) * sizeof *targets->starts);
    for (size_t i = 0; i < count; i++) {
        targets->starts[arcs[i].from]++;
        targets->starts[arcs[i].to] += both_ways;
    }
    lengths_to_ends(targets, size);
    for (size_t i = 0; i < count; i++) {
        targets->ranks[--targets->starts[arcs[i].from]] = arcs[i].to;
        if (both_ways)
            targets->ranks[--targets->starts[arcs[i].to]] = arcs[i].from;
    }
    gw_tables_settle(tables, size);
}

bool gw_tables_are_symmetric(const struct gw_table tables[2], int size)
{
    return !memcmp(tables[0].starts, tables[1].starts, (size_t)size * sizeof *tables->starts) &&
           !memcmp(tables[0].ranks, tables[1].ranks, tables->starts[size] * sizeof *tables->ranks);
}

struct search {
    int *path;
    int *next; /* for each rank, 0 until it is seen; then 1 + how much of its row is done */
    int *finished;
    int finished_count;
};

static void search_from(struct search *search, const struct gw_table *table, int root)
{
    int depth = 0;
    search->path[0] = root;
    search->next[root] = 1;
    while (depth >= 0) {
        int rank = search->path[depth];
        if ((size_t)search->next[rank] > gw_row_length(table, rank)) {
            search->finished[search->finished_count++] = rank;
            depth--;
            continue;
        }
        int other = gw_row(table, rank)[search->next[rank]++ - 1];
        if (!search->next[other]) {
            search->next[other] = 1;
            search->path[++depth] = other;
        }
    }
}

/* Kosaraju's two searches. No part that the second finds can reach one that it found before. */
int gw_tables_find_parts(const struct gw_table tables[2], int size, struct gw_parts *parts)
{
    size_t count = (size_t)size;
    int *memory = calloc(5 * count, sizeof *memory);
    if (!memory)
        return gw_fail_system(ENOMEM, "make the graph");
    struct search forwards = {memory, memory + count, memory + 2 * count, 0};
    struct search backwards = {memory, memory + 3 * count, memory + 4 * count, 0};
    for (int rank = 0; rank < size; rank++)
        if (!forwards.next[rank])
            search_from(&forwards, &tables[GW_TARGETS], rank);
    *parts = (struct gw_parts){0};
    for (int i = size - 1; i >= 0; i--) {
        int rank = forwards.finished[i];
        if (backwards.next[rank])
            continue;
        search_from(&backwards, &tables[GW_SOURCES], rank);
        if (parts->count++ == 0)
            parts->to = rank;
        parts->from = rank;
    }
    free(memory);
    return 0;
}
