#include "engine/core/cache.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "engine/core/list.h"

enum {
    SMALLEST_PAYLOAD = 64,
    SPARE_BLOCK_BYTES_MAX = 64 << 20,
    SLOT_BYTES = GW_BUFFER_HEADROOM + GW_PAYLOAD_MAX,
    ARENA_BYTES = 4 << 20,
};

void gw_cache_open(struct gw_cache *cache, struct gw_pool *pool, _Atomic uint64_t *allocations)
{
    cache->pool = pool;
    cache->allocations = allocations;
    void *arena =
        mmap(NULL, ARENA_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    cache->arena = arena == MAP_FAILED ? NULL : arena;
}

void gw_cache_move(struct gw_cache *cache, int node)
{
    cache->node = node;
    if (cache->arena)
        gw_numa_prefer(cache->arena, ARENA_BYTES, node);
}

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

static bool add_slab(struct gw_cache *cache)
{
    gw_count_allocation(cache->allocations);
    struct gw_slab *slab = calloc(1, sizeof *slab);
    uint8_t *memory = slab ? gw_pool_alloc_on(cache->pool, (size_t)GW_SLAB_SLOTS * SLOT_BYTES,
                                              gw_page_bytes(), cache->node)
                           : NULL;
    if (!memory) {
        free(slab);
        return false;
    }
    const struct gw_region *region = gw_pool_region(cache->pool, memory, 1);
    for (size_t i = 0; i < GW_SLAB_SLOTS; i++)
        slab->slots[i] =
            (struct gw_slot){.buffer = {memory + i * SLOT_BYTES + GW_BUFFER_HEADROOM, region},
                             .loan = {.returned = slot_returned, .region = region},
                             .cache = cache};
    *(cache->slabs ? &cache->last_slab->next : &cache->slabs) = slab;
    cache->last_slab = slab;
    if (!cache->fresh_slab)
        cache->fresh_slab = slab;
    cache->slot_count += GW_SLAB_SLOTS;
    return true;
}

void gw_cache_reserve(struct gw_cache *cache, size_t slots)
{
    while (cache->slot_count < slots && add_slab(cache))
        continue;
}

static struct gw_slot *take_fresh_slot(struct gw_cache *cache)
{
    if (!cache->fresh_slab && !add_slab(cache))
        return NULL;
    struct gw_slab *slab = cache->fresh_slab;
    if (++slab->used == GW_SLAB_SLOTS)
        cache->fresh_slab = slab->next;
    return &slab->slots[slab->used - 1];
}

struct gw_slot *gw_slot_take(struct gw_cache *cache)
{
    struct gw_slot *slot = cache->spare_slots;
    if (slot)
        cache->spare_slots = slot->next_spare;
    else
        slot = take_fresh_slot(cache);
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

static void *take_from_arena(struct gw_cache *cache, size_t bytes)
{
    if (!cache->arena || bytes > GW_BLOCK_HEAD + GW_PAYLOAD_MAX ||
        bytes > ARENA_BYTES - cache->arena_used)
        return NULL;
    cache->arena_used += bytes;
    return cache->arena + cache->arena_used - bytes;
}

static bool is_in_arena(const struct gw_cache *cache, const void *block)
{
    return (uintptr_t)block - (uintptr_t)cache->arena < cache->arena_used;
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
    block = take_from_arena(cache, bytes);
    if (block)
        return block;
    gw_count_allocation(cache->allocations);
    return posix_memalign(&block, 64, bytes) == 0 ? block : NULL;
}

void gw_block_give(struct gw_cache *cache, void *block, size_t payload)
{
    unsigned order = order_of(payload);
    if (order >= GW_BLOCK_ORDERS ||
        (cache->spare_block_bytes + bytes_in(order) > SPARE_BLOCK_BYTES_MAX &&
         !is_in_arena(cache, block))) {
        free(block);
        return;
    }
    *(void **)block = cache->spare_blocks[order];
    cache->spare_blocks[order] = block;
    cache->spare_block_bytes += bytes_in(order);
}

void gw_cache_close(struct gw_cache *cache)
{
    while (cache->slabs) {
        struct gw_slab *slab = cache->slabs;
        cache->slabs = slab->next;
        /* A retired slot keeps its contents: after this, nothing allocates from the pool. */
        gw_pool_free(slab->slots[0].buffer.data - GW_BUFFER_HEADROOM);
        free(slab);
    }
    for (unsigned order = 0; order < GW_BLOCK_ORDERS; order++) {
        while (cache->spare_blocks[order]) {
            void *block = cache->spare_blocks[order];
            cache->spare_blocks[order] = *(void **)block;
            if (!is_in_arena(cache, block))
                free(block);
        }
    }
    if (cache->arena)
        munmap(cache->arena, ARENA_BYTES);
}
