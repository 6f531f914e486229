/* Which server has each row of a table, and at which place. Any thread may ask. */
#ifndef GW_ENGINE_STORE_LAYOUT_H
#define GW_ENGINE_STORE_LAYOUT_H

#include <gradwire/gradwire.h>

/* An address is a server's number above a place in its shard. Places rise with ids. */
#define GW_PLACE_BITS 40
#define GW_TABLE_ROWS_MAX (UINT64_C(1) << GW_PLACE_BITS)

struct gw_sharding_map {
    gw_sharding sharding;
    uint64_t rows, servers;
    uint64_t block;      /* by range: the rows of a full shard */
    uint64_t *addresses; /* by book: of each row */

    uint64_t own; /* this rank's number, if it is a server */
    uint64_t own_rows;
    int64_t *own_ids; /* by book: of each place */
};

static inline size_t gw_address_server(uint64_t address)
{
    return address >> GW_PLACE_BITS;
}

static inline uint64_t gw_address_place(uint64_t address)
{
    return address & (GW_TABLE_ROWS_MAX - 1);
}

/* `own` is -1 on a rank that is no server. Close the map even after a failure. */
int gw_map_open(struct gw_sharding_map *map, const gw_table_options *options, int servers, int own);
void gw_map_close(struct gw_sharding_map *map);

/* Returns how many ids were translated: all, or those before the first that is no row. */
size_t gw_map_translate(const struct gw_sharding_map *map, const int64_t *ids, size_t count,
                        uint64_t *addresses);

/* The row at a place of this server. */
int64_t gw_map_id_at(const struct gw_sharding_map *map, uint64_t place);

#endif
