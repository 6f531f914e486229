/* The graphs that follow from the number of ranks. */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "engine/core/error.h"
#include "engine/core/launcher.h"
#include "engine/core/system.h"
#include "engine/graph/topology.h"

/* Keeps `ranks` ascending and without repeats or `self`, which small graphs would bring. */
static size_t insert(int *ranks, size_t count, int self, int other)
{
    size_t at = 0;
    while (at < count && ranks[at] < other)
        at++;
    if (other == self || (at < count && ranks[at] == other))
        return count;
    memmove(ranks + at + 1, ranks + at, (count - at) * sizeof *ranks);
    ranks[at] = other;
    return count + 1;
}

static unsigned log2_rounded_up(int size)
{
    unsigned bits = 0;
    while (1 << bits < size)
        bits++;
    return bits;
}

/* ---- Fixed ---- */

static size_t list_torus(const gw_topology *topology, uint64_t round, int rank, enum gw_side side,
                         int *ranks)
{
    (void)round, (void)side;
    int size = topology->size, columns = topology->columns, column = rank % columns;
    size_t count = insert(ranks, 0, rank, rank - column + (column + 1) % columns);
    count = insert(ranks, count, rank, rank - column + (column + columns - 1) % columns);
    count = insert(ranks, count, rank, (rank + columns) % size);
    return insert(ranks, count, rank, (rank + size - columns) % size);
}

int gw_make_ring(gw_topology *topology, const char *argument)
{
    (void)argument;
    topology->list = list_torus;
    topology->columns = topology->size;
    return 0;
}

static int squarest_rows(int size)
{
    int rows = 1;
    for (int tried = 2; tried * tried <= size; tried++)
        if (size % tried == 0)
            rows = tried;
    return rows;
}

int gw_make_torus(gw_topology *topology, const char *argument)
{
    int size = topology->size, usual_rows = squarest_rows(size);
    topology->list = list_torus;
    topology->columns = size / usual_rows;
    if (!argument)
        return 0;
    char copy[32], *rest = copy;
    uint32_t rows, columns;
    if ((size_t)snprintf(copy, sizeof copy, "%s", argument) >= sizeof copy ||
        !gw_whole_number(strsep(&rest, "x"), GW_RANKS_MAX, &rows) ||
        !gw_whole_number(rest, GW_RANKS_MAX, &columns) ||
        (uint64_t)rows * columns != (uint64_t)size)
        return gw_fail(-EINVAL,
                       "torus:%.40s is no grid of %d ranks; give rows and columns with that "
                       "product, as in torus:%dx%d",
                       argument, size, usual_rows, size / usual_rows);
    topology->columns = (int)columns;
    return 0;
}

int gw_make_star(gw_topology *topology, const char *argument)
{
    (void)argument;
    int size = topology->size, leaves = size - 1;
    int error = gw_tables_reserve(topology->tables, size, 2 * (size_t)leaves);
    if (error)
        return error;
    /* The centre's row, and then one for each leaf, which already holds 0. */
    struct gw_table *targets = &topology->tables[GW_TARGETS];
    for (int rank = 0; rank < size; rank++)
        targets->starts[rank + 1] = (uint32_t)(leaves + rank);
    for (int leaf = 1; leaf < size; leaf++)
        targets->ranks[leaf - 1] = leaf;
    gw_tables_settle(topology->tables, size);
    return 0;
}

static size_t list_full(const gw_topology *topology, uint64_t round, int rank, enum gw_side side,
                        int *ranks)
{
    (void)round, (void)side;
    for (int i = 0; i < topology->size - 1; i++)
        ranks[i] = i + (i >= rank);
    return (size_t)topology->size - 1;
}

int gw_make_full(gw_topology *topology, const char *argument)
{
    (void)argument;
    topology->list = list_full;
    topology->columns = topology->size;
    return 0;
}

/* A rank hears those behind it, and tells those ahead. */
static int hop(const gw_topology *topology, int rank, enum gw_side side, int distance)
{
    return (rank + (side == GW_TARGETS ? distance : topology->size - distance)) % topology->size;
}

static size_t list_exponential(const gw_topology *topology, uint64_t round, int rank,
                               enum gw_side side, int *ranks)
{
    (void)round;
    size_t count = 0;
    for (int distance = 1; distance < topology->size; distance *= 2)
        count = insert(ranks, count, rank, hop(topology, rank, side, distance));
    return count;
}

int gw_make_exponential(gw_topology *topology, const char *argument)
{
    (void)argument;
    topology->list = list_exponential;
    topology->columns = topology->size;
    topology->directed = true;
    return 0;
}

/* ---- Changing ---- */

static size_t list_one_peer(const gw_topology *topology, uint64_t round, int rank,
                            enum gw_side side, int *ranks)
{
    return insert(ranks, 0, rank, hop(topology, rank, side, 1 << round % topology->period));
}

int gw_make_one_peer(gw_topology *topology, const char *argument)
{
    (void)argument;
    topology->list = list_one_peer;
    topology->period = (unsigned)gw_max(log2_rounded_up(topology->size), 1);
    topology->columns = topology->size;
    topology->changes = topology->directed = true;
    return 0;
}

static size_t list_hypercube(const gw_topology *topology, uint64_t round, int rank,
                             enum gw_side side, int *ranks)
{
    (void)side;
    return insert(ranks, 0, rank, (rank ^ 1 << round % topology->period) % topology->size);
}

int gw_make_hypercube(gw_topology *topology, const char *argument)
{
    (void)argument;
    unsigned bits = log2_rounded_up(topology->size);
    if (1 << bits != topology->size)
        return gw_fail(-EINVAL,
                       "a hypercube needs a power of two of ranks, not %d; start %d or %d, or use "
                       "the graph one-peer",
                       topology->size, (1 << bits) / 2, 1 << bits);
    topology->list = list_hypercube;
    topology->period = (unsigned)gw_max(bits, 1);
    topology->changes = true;
    return 0;
}

/* Its tables stay empty. */
int gw_make_given(gw_topology *topology, const char *argument)
{
    (void)argument;
    topology->period = 0;
    topology->given = topology->changes = topology->directed = true;
    return gw_tables_reserve(topology->tables, topology->size, 0);
}
