/* A lock-free ring of pointers, for one producer and one consumer at a time. */
#ifndef GW_ENGINE_CORE_RING_H
#define GW_ENGINE_CORE_RING_H

#include <stdalign.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

enum {
    GW_RING_ENTRIES = 1024,
    GW_APART = 128, /* two cache lines, because CPUs fetch them in pairs */
};

/* All zeros is an empty ring. The indices run freely and wrap. */
struct gw_ring {
    alignas(GW_APART) atomic_uint pushed;
    alignas(GW_APART) atomic_uint popped;
    alignas(GW_APART) void *entries[GW_RING_ENTRIES];
};

static inline bool gw_ring_push(struct gw_ring *ring, void *entry)
{
    unsigned pushed = atomic_load_explicit(&ring->pushed, memory_order_relaxed);
    /* Pairs with the store in gw_ring_pop: the old entry has been read. */
    if (pushed - atomic_load_explicit(&ring->popped, memory_order_acquire) == GW_RING_ENTRIES)
        return false;
    ring->entries[pushed % GW_RING_ENTRIES] = entry;
    /* Sequentially consistent, so that the producer may next ask whether the consumer sleeps. */
    atomic_store(&ring->pushed, pushed + 1);
    return true;
}

static inline void *gw_ring_pop(struct gw_ring *ring)
{
    unsigned popped = atomic_load_explicit(&ring->popped, memory_order_relaxed);
    /* Pairs with the store in gw_ring_push: the entry has been written. */
    if (popped == atomic_load_explicit(&ring->pushed, memory_order_acquire))
        return NULL;
    void *entry = ring->entries[popped % GW_RING_ENTRIES];
    atomic_store_explicit(&ring->popped, popped + 1, memory_order_release);
    return entry;
}

/* Any thread may ask. */
static inline bool gw_ring_empty(struct gw_ring *ring)
{
    return atomic_load(&ring->pushed) == atomic_load_explicit(&ring->popped, memory_order_relaxed);
}

#endif
