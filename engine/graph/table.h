/* A graph that is written out: for each rank, a row of those that it hears and of those it tells.
 */
#ifndef GW_ENGINE_GRAPH_TABLE_H
#define GW_ENGINE_GRAPH_TABLE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Tables come in pairs, indexed by this. */
enum gw_side {
    GW_SOURCES,
    GW_TARGETS,
};

struct gw_table {
    uint32_t *starts; /* rank r's row is from starts[r] up to starts[r + 1] */
    int *ranks;
};

struct gw_arc {
    int from, to;
};

/* Strongly connected parts. If there are several, nothing from `from` reaches `to`. */
struct gw_parts {
    int count, from, to;
};

static inline size_t gw_row_length(const struct gw_table *table, int rank)
{
    return table->starts[rank + 1] - table->starts[rank];
}

static inline int *gw_row(const struct gw_table *table, int rank)
{
    return table->ranks + table->starts[rank];
}

/* Free the tables whether or not this fails. */
int gw_tables_reserve(struct gw_table tables[2], int size, size_t arcs);
void gw_tables_free(struct gw_table tables[2]);

/* From rows of targets in any order, makes both tables ascending, without repeats and loops. */
void gw_tables_settle(struct gw_table tables[2], int size);

/* Fills and settles them. With `both_ways` they need room for twice the count. */
void gw_tables_fill(struct gw_table tables[2], int size, const struct gw_arc *arcs, size_t count,
                    bool both_ways);

bool gw_tables_are_symmetric(const struct gw_table tables[2], int size);
int gw_tables_find_parts(const struct gw_table tables[2], int size, struct gw_parts *parts);

#endif
