#include "engine/core/cache.h"

#include <stdlib.h>

#include "engine/core/list.h"

enum {
    SMALLEST_PAYLOAD = 64,
    SPARE_BLOCK_BYTES_MAX = 64 << 20,
};

static void recycle_if_unused(struct gw_slot *slot)
{
    if (slot->held || slot->loan.count > 0)
        return;
    if (slot->tally)
        --*slot->tally;
    slot->tally = NULL;
    if (slot->retired)
        return;
    /* Last in, first out: the latest slot is the likeliest to be in the CPU's cache. */
    slot->next_spare = slot->cache->spare_slots;
    slot->cache->spare_slots = slot;
}

static void slot_returned(struct gw_loan *loan, bool trusted)
{
    struct gw_slot *slot = GW_CONTAINER(loan, struct gw_slot, loan);
    /* A peer that was cut off may still be reading it, so its contents must never change. */
    slot->retired |= !trusted;
    recycle_if_unused(slot);
}

static struct gw_slot *make_slot(struct gw_cache *cache)
{
    struct gw_slot *slot = malloc(sizeof *slot);
    uint8_t *memory = slot ? gw_pool_alloc(cache->pool, GW_BUFFER_HEADROOM + GW_PAYLOAD_MAX) : NULL;
    if (!memory) {
        free(slot);
        return NULL;
    }
    const struct gw_region *region = gw_pool_region(cache->pool, memory, 1);
    *slot = (struct gw_slot){.buffer = {memory + GW_BUFFER_HEADROOM, region},
                             .loan = {.returned = slot_returned, .region = region},
                             .cache = cache,
                             .next_made = cache->made_slots};
    cache->made_slots = slot;
    return slot;
}

struct gw_slot *gw_slot_take(struct gw_cache *cache)
{
    struct gw_slot *slot = cache->spare_slots;
    if (slot)
        cache->spare_slots = slot->next_spare;
    else
        slot = make_slot(cache);
    if (slot)
        slot->held = true;
    return slot;
}

void gw_slot_give(struct gw_slot *slot)
{
    slot->held = false;
    recycle_if_unused(slot);
}

void gw_slot_count(struct gw_slot *slot, unsigned *tally)
{
    slot->tally = tally;
    ++*tally;
}

static unsigned order_of(size_t payload)
{
    if (payload <= SMALLEST_PAYLOAD)
        return 0;
    return 64 - (unsigned)__builtin_clzll((payload - 1) / SMALLEST_PAYLOAD);
}

static size_t bytes_in(unsigned order)
{
    return GW_BLOCK_HEAD + ((size_t)SMALLEST_PAYLOAD << order);
}

void *gw_block_take(struct gw_cache *cache, size_t payload)
{
    unsigned order = order_of(payload);
    void *block = order < GW_BLOCK_ORDERS ? cache->spare_blocks[order] : NULL;
    if (block) {
        cache->spare_blocks[order] = *(void **)block;
        cache->spare_block_bytes -= bytes_in(order);
        return block;
    }
    if (payload > SIZE_MAX / 4)
        return NULL;
    size_t bytes = order < GW_BLOCK_ORDERS ? bytes_in(order) : GW_BLOCK_HEAD + payload;
    return posix_memalign(&block, 64, bytes) == 0 ? block : NULL;
}

void gw_block_give(struct gw_cache *cache, void *block, size_t payload)
{
    unsigned order = order_of(payload);
    if (order >= GW_BLOCK_ORDERS ||
        cache->spare_block_bytes + bytes_in(order) > SPARE_BLOCK_BYTES_MAX) {
        free(block);
        return;
    }
    *(void **)block = cache->spare_blocks[order];
    cache->spare_blocks[order] = block;
    cache->spare_block_bytes += bytes_in(order);
}

void gw_cache_close(struct gw_cache *cache)
{
    while (cache->made_slots) {
        struct gw_slot *slot = cache->made_slots;
        cache->made_slots = slot->next_made;
        /* A retired slot keeps its contents: after this, nothing allocates from the pool. */
        gw_pool_free(slot->buffer.data - GW_BUFFER_HEADROOM);
        free(slot);
    }
    for (unsigned order = 0; order < GW_BLOCK_ORDERS; order++) {
        while (cache->spare_blocks[order]) {
            void *block = cache->spare_blocks[order];
            cache->spare_blocks[order] = *(void **)block;
            free(block);
        }
    }
}
