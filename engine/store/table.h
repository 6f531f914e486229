/* A table as one rank has it, and the work on its rows. */
#ifndef GW_ENGINE_STORE_TABLE_H
#define GW_ENGINE_STORE_TABLE_H

#include <stdbool.h>

#include "engine/core/list.h"
#include "engine/store/layout.h"

enum {
    GW_ERRNO_MAX = 4095
};

/* On the wire: never renumber. */
enum gw_plane {
    GW_PLANE_VALUES,
    GW_PLANE_SUMS, /* of Adagrad */
    GW_PLANES,
};

struct gw_table {
    struct gw_list by_name;   /* under the store's lock */
    struct gw_list by_number; /* the lane's */
    char name[GW_TABLE_NAME_MAX + 1];
    uint32_t number;
    size_t width;
    gw_dtype type;
    struct gw_sharding_map map;
    bool adagrad;
    bool calls_back; /* every server has a callback */

    /* On a server. Once the table is open, only the lane's owner touches the planes. */
    uint8_t *planes[GW_PLANES];
    double epsilon;
    gw_update_fn *callback;
    void *context;
};

/* Some columns of some rows of one server. */
struct gw_piece {
    const struct gw_table *table;
    enum gw_plane plane;
    const uint64_t *places;
    size_t count;
    size_t column, columns;
};

/* Row i starts at base + stride * index[i]; without an index, at base + stride * i. */
struct gw_grid {
    uint8_t *base;
    size_t stride;
    const uint64_t *index;
};

static inline size_t gw_element_bytes(const struct gw_table *table, enum gw_plane plane)
{
    if (plane == GW_PLANE_SUMS)
        return table->type == GW_F64 ? sizeof(double) : sizeof(float);
    return gw_dtype_size(table->type);
}

/* Of each of its rows. */
static inline size_t gw_piece_row_bytes(const struct gw_piece *piece)
{
    return piece->columns * gw_element_bytes(piece->table, piece->plane);
}

static inline bool gw_is_float_type(gw_dtype type)
{
    return type != GW_I32 && type != GW_I64;
}

/* table.c. Checks the options, and fills this rank's shard. `own` is as for gw_map_open. */
int gw_table_make(const gw_table_options *options, int servers, int own, struct gw_table **made);
void gw_table_free(struct gw_table *table);
/* For a known type. */
const char *gw_table_type_name(gw_dtype type);
/* Whether a table of this shape could be made, memory aside. */
bool gw_table_shape_is_possible(uint64_t rows, uint64_t width, uint32_t type);
/* Why the table does not take this update, or NULL. Says nothing of callbacks that are missing. */
const char *gw_table_refuses(const struct gw_table *table, unsigned update);

/* rows.c */
void gw_grid_copy(const struct gw_grid *to, const struct gw_grid *from, size_t count, size_t bytes);
/* The same into consecutive rows, aligned to 64, and past the CPU's caches where that can be. */
void gw_grid_stream(uint8_t *to, const struct gw_grid *from, size_t count, size_t bytes);
/* Where the piece lies in this server's shard. */
struct gw_grid gw_piece_grid(const struct gw_piece *piece, enum gw_plane plane);
/* 0, or the errno that the callback returned. Rows of `from` are aligned to their elements. */
int gw_piece_update(const struct gw_piece *piece, const struct gw_grid *from, gw_update update,
                    double rate);
/* Whether this thread is inside a table's callback. */
bool gw_in_update_callback(void);

#endif
