#include "engine/store/layout.h"

#include <inttypes.h>
#include <stdlib.h>

#include "engine/core/comm.h"
#include "engine/graph/dice.h"

/*
 * By hash, each run of as many ids as there are servers is dealt out from a random first server.
 * That spreads any stride, and a row's place is still a division and needs no index.
 */
static uint64_t first_dealt(const struct gw_sharding_map *map, uint64_t place)
{
    return gw_dice_below(&(struct gw_dice){place}, map->servers);
}

static uint64_t address_of(const struct gw_sharding_map *map, uint64_t id)
{
    if (map->servers == 1)
        return id;
    if (map->sharding == GW_SHARD_BOOK)
        return map->addresses[id];
    if (map->sharding == GW_SHARD_RANGE)
        return id / map->block << GW_PLACE_BITS | id % map->block;
    uint64_t place = id / map->servers;
    uint64_t server = id % map->servers + first_dealt(map, place);
    return (server < map->servers ? server : server - map->servers) << GW_PLACE_BITS | place;
}

size_t gw_map_translate(const struct gw_sharding_map *map, const int64_t *ids, size_t count,
                        uint64_t *addresses)
{
    /* A copy, which the stores below cannot change. */
    const struct gw_sharding_map fixed = *map;
    size_t i = 0;
    for (; i < count && (uint64_t)ids[i] < fixed.rows; i++)
        addresses[i] = address_of(&fixed, (uint64_t)ids[i]);
    return i;
}

int64_t gw_map_id_at(const struct gw_sharding_map *map, uint64_t place)
{
    if (map->sharding == GW_SHARD_BOOK)
        return map->own_ids[place];
    if (map->sharding == GW_SHARD_RANGE)
        return (int64_t)(map->own * map->block + place);
    uint64_t dealt_as = (map->own + map->servers - first_dealt(map, place)) % map->servers;
    return (int64_t)(place * map->servers + dealt_as);
}

static int address_book(struct gw_sharding_map *map, const gw_table_options *options,
                        uint64_t *sizes)
{
    for (uint64_t id = 0; id < map->rows; id++) {
        uint64_t server = (uint64_t)options->book[id];
        if (server >= map->servers)
            return gw_fail(-EINVAL,
                           "the book of table \"%s\" gives row %" PRIu64 " to server %" PRId64
                           "; the servers are numbered 0 to %" PRIu64 ", in the order of their "
                           "ranks",
                           options->name, id, options->book[id], map->servers - 1);
        map->addresses[id] = server << GW_PLACE_BITS | sizes[server]++;
    }
    return 0;
}

static int list_own_ids(struct gw_sharding_map *map)
{
    map->own_ids = calloc(gw_max(map->own_rows, 1), sizeof *map->own_ids);
    if (!map->own_ids)
        return gw_fail_system(ENOMEM, "keep a partition book");
    for (uint64_t id = 0; id < map->rows; id++)
        if (gw_address_server(map->addresses[id]) == map->own)
            map->own_ids[gw_address_place(map->addresses[id])] = (int64_t)id;
    return 0;
}

static int read_book(struct gw_sharding_map *map, const gw_table_options *options, int own)
{
    if (!options->book)
        return gw_fail(-EINVAL, "table \"%s\" is sharded by a book, but that is NULL",
                       options->name);
    uint64_t *sizes = calloc(map->servers, sizeof *sizes);
    map->addresses = calloc(map->rows, sizeof *map->addresses);
    if (!sizes || !map->addresses) {
        free(sizes);
        return gw_fail_system(ENOMEM, "keep a partition book");
    }
    int error = address_book(map, options, sizes);
    map->own_rows = own < 0 ? 0 : sizes[own];
    free(sizes);
    return error || own < 0 ? error : list_own_ids(map);
}

int gw_map_open(struct gw_sharding_map *map, const gw_table_options *options, int servers, int own)
{
    *map = (struct gw_sharding_map){.sharding = options->sharding,
                                    .rows = options->rows,
                                    .servers = (uint64_t)servers,
                                    .own = (uint64_t)own};
    map->block = (map->rows + map->servers - 1) / map->servers;
    if (map->sharding == GW_SHARD_BOOK)
        return read_book(map, options, own);
    if (options->book)
        return gw_fail(-EINVAL, "table \"%s\" has a book; set its sharding to GW_SHARD_BOOK",
                       options->name);
    if (own < 0)
        return 0;
    uint64_t full_runs = map->rows / map->servers;
    if (map->sharding == GW_SHARD_HASH)
        map->own_rows = full_runs + ((uint64_t)gw_map_id_at(map, full_runs) < map->rows);
    else if (map->own * map->block < map->rows)
        map->own_rows = gw_min(map->block, map->rows - map->own * map->block);
    return 0;
}

void gw_map_close(struct gw_sharding_map *map)
{
    free(map->addresses);
    free(map->own_ids);
}
