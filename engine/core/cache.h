/* One lane's spare memory, so that after warm-up it allocates nothing. For the lane's owner only.
 */
#ifndef GW_ENGINE_CORE_CACHE_H
#define GW_ENGINE_CORE_CACHE_H

#include "engine/core/pool.h"

/* Memory that a driver reads until it calls back. `trusted` is false if the link was cut. */
struct gw_loan {
    void (*returned)(struct gw_loan *loan, bool trusted);
    const struct gw_region *region;
    unsigned count; /* frames that are out */
};

/* Room for one frame's payload in the pool. It goes back when neither we nor a driver hold it. */
struct gw_slot {
    struct gw_buffer buffer;
    struct gw_loan loan;
    struct gw_cache *cache;
    struct gw_slot *next_spare;
    unsigned *tally;
    bool held, retired;
};

enum {
    GW_BLOCK_HEAD = 128, /* room for a record before the payload, which is aligned to 64 */
    GW_BLOCK_ORDERS = 20,
    GW_SLAB_SLOTS = 15, /* just under 1 MiB */
};

/* Whole pages of the pool, so that no other lane writes them. */
struct gw_slab {
    struct gw_slab *next;
    unsigned used; /* slots that have ever been taken */
    struct gw_slot slots[GW_SLAB_SLOTS];
};

struct gw_cache {
    struct gw_pool *pool;
    int node;
    _Atomic uint64_t *allocations;

    struct gw_slot *spare_slots;
    struct gw_slab *slabs, *last_slab; /* oldest first */
    struct gw_slab *fresh_slab;        /* the first with unused slots */
    size_t slot_count;

    uint8_t *arena; /* where small blocks come from while it lasts; untouched, it costs nothing */
    size_t arena_used;
    void *spare_blocks[GW_BLOCK_ORDERS];
    size_t spare_block_bytes;
};

/* For a zeroed cache. Without this, every new block is an allocation. */
void gw_cache_open(struct gw_cache *cache, struct gw_pool *pool, _Atomic uint64_t *allocations);
/* Slots that exist stay where they are. */
void gw_cache_move(struct gw_cache *cache, int node);
/* Have so many slots, taken or not, as far as memory allows. */
void gw_cache_reserve(struct gw_cache *cache, size_t slots);

/* NULL when memory has run out. */
struct gw_slot *gw_slot_take(struct gw_cache *cache);
void gw_slot_give(struct gw_slot *slot);
/* Count the slot in `tally` until it goes back. */
void gw_slot_count(struct gw_slot *slot, unsigned *tally);

/* Private memory: GW_BLOCK_HEAD bytes, then `payload` more. Give it back with the same size. */
void *gw_block_take(struct gw_cache *cache, size_t payload);
void gw_block_give(struct gw_cache *cache, void *block, size_t payload);

static inline uint8_t *gw_block_payload(void *block)
{
    return (uint8_t *)block + GW_BLOCK_HEAD;
}

/* Frees all slots, given back or not, and the blocks that were. */
void gw_cache_close(struct gw_cache *cache);

#endif
