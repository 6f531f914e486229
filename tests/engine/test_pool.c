/* The pool, and a lane's cache of it. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <gradwire/gradwire.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "engine/core/cache.h"

static uint32_t next_random(uint32_t *seed)
{
    *seed = *seed * 1664525U + 1013904223U;
    return *seed >> 8;
}

static void allocations_never_overlap_and_merge_again(void **state)
{
    (void)state;
    struct gw_pool *pool = gw_pool_open(false);
    uint8_t *blocks[64] = {0};
    size_t sizes[64];
    uint32_t seed = 1;
    for (unsigned step = 0; step < 4000; step++) {
        unsigned i = next_random(&seed) % 64;
        if (blocks[i]) {
            size_t kept = 0;
            while (kept < sizes[i] && blocks[i][kept] == i)
                kept++;
            assert_int_equal(kept, sizes[i]);
            assert_true(gw_pool_free(blocks[i]));
        }
        sizes[i] = next_random(&seed) % 20000;
        blocks[i] = gw_pool_alloc(pool, sizes[i]);
        assert_non_null(blocks[i]);
        assert_int_equal((uintptr_t)blocks[i] % 64, 0);
        memset(blocks[i], (int)i, sizes[i]);
    }
    const struct gw_region *region = gw_pool_region(pool, blocks[0], 1);
    for (unsigned i = 0; i < 64; i++)
        assert_true(gw_pool_free(blocks[i]));
    void *whole = gw_pool_alloc(pool, region->bytes);
    assert_ptr_equal(whole, region->base);
    gw_pool_free(whole);
    gw_pool_close(pool);
}

static void a_range_is_in_a_region_only_if_all_of_it_is(void **state)
{
    (void)state;
    struct gw_pool *pool = gw_pool_open(false);
    uint8_t *small = gw_pool_alloc(pool, 1), *large = gw_pool_alloc(pool, 10 << 20);
    const struct gw_region *region = gw_pool_region(pool, large, 10 << 20);
    assert_non_null(region);
    assert_int_equal(region->index, 1);
    assert_int_equal(gw_pool_region(pool, small, 1)->index, 0);
    assert_null(gw_pool_region(pool, region->base + 1, region->bytes));
    assert_null(gw_pool_region(pool, large, SIZE_MAX));
    assert_null(gw_pool_region(pool, &pool, 1));
    assert_int_equal(ftruncate(region->fd, 0), -1);
    /* Whoever is handed the descriptor can only read. */
    assert_int_equal(pwrite(region->fd, "x", 1, 0), -1);
    assert_ptr_equal(mmap(NULL, 1, PROT_WRITE, MAP_SHARED, region->fd, 0), MAP_FAILED);
    gw_pool_free(small);
    gw_pool_free(large);
    gw_pool_close(pool);
}

static void bad_frees_and_absurd_sizes_are_refused(void **state)
{
    (void)state;
    struct gw_pool *pool = gw_pool_open(false);
    uint8_t *memory = gw_pool_alloc(pool, 256);
    assert_false(gw_pool_free(memory + 64));
    assert_true(gw_pool_free(memory));
    assert_false(gw_pool_free(memory));
    assert_null(gw_pool_alloc(pool, SIZE_MAX));
    assert_non_null(strstr(gw_last_error(), "less memory"));
    gw_pool_close(pool);
}

static void give_back_loan(struct gw_slot *slot, bool trusted)
{
    slot->loan.count--;
    slot->loan.returned(&slot->loan, trusted);
}

static void a_slot_is_reused_only_when_nobody_can_be_reading_it(void **state)
{
    (void)state;
    struct gw_cache cache = {.pool = gw_pool_open(false)};
    struct gw_slot *slot = gw_slot_take(&cache);
    slot->loan.count++;
    gw_slot_give(slot);
    assert_ptr_not_equal(gw_slot_take(&cache), slot);
    give_back_loan(slot, true);
    assert_ptr_equal(gw_slot_take(&cache), slot);

    slot->loan.count++;
    gw_slot_give(slot);
    give_back_loan(slot, false);
    assert_ptr_not_equal(gw_slot_take(&cache), slot);
    gw_cache_close(&cache);
    gw_pool_close(cache.pool);
}

static void a_region_serves_one_node(void **state)
{
    (void)state;
    struct gw_pool *pool = gw_pool_open(false);
    void *memory[4];
    for (int i = 0; i < 4; i++)
        memory[i] = gw_pool_alloc_on(pool, 100, 64, i % 2);
    for (int i = 0; i < 4; i++)
        assert_int_equal(gw_pool_region(pool, memory[i], 100)->index, i % 2);
    for (int i = 0; i < 4; i++)
        gw_pool_free(memory[i]);
    gw_pool_close(pool);
}

static void lanes_and_tensors_share_no_page(void **state)
{
    (void)state;
    enum {
        TAKEN = 120
    };
    struct gw_pool *pool = gw_pool_open(false);
    struct gw_cache caches[2] = {{.pool = pool}, {.pool = pool}};
    uint8_t *starts[TAKEN];
    uintptr_t first[TAKEN], last[TAKEN];
    for (size_t i = 0; i < TAKEN; i++) {
        starts[i] = i % 3 == 0 ? gw_pool_alloc(pool, 100)
                               : gw_slot_take(&caches[i % 3 - 1])->buffer.data - GW_BUFFER_HEADROOM;
        size_t bytes = i % 3 == 0 ? 100 : GW_BUFFER_HEADROOM + GW_PAYLOAD_MAX;
        first[i] = (uintptr_t)starts[i] / gw_page_bytes();
        last[i] = ((uintptr_t)starts[i] + bytes - 1) / gw_page_bytes();
        for (size_t j = 0; j < i; j++)
            assert_true(i % 3 == j % 3 || last[j] < first[i] || last[i] < first[j]);
    }
    for (size_t i = 0; i < TAKEN; i += 3)
        gw_pool_free(starts[i]);
    gw_cache_close(&caches[0]);
    gw_cache_close(&caches[1]);
    gw_pool_close(pool);
}

static void blocks_have_the_room_asked_for_and_are_reused(void **state)
{
    (void)state;
    struct gw_cache cache = {0};
    gw_cache_open(&cache, NULL, NULL);
    static const size_t sizes[] = {0, 1, 64, 65, 4096, 4097, 1 << 20};
    for (size_t i = 0; i < sizeof sizes / sizeof sizes[0]; i++) {
        void *block = gw_block_take(&cache, sizes[i]);
        assert_int_equal((uintptr_t)gw_block_payload(block) % 64, 0);
        memset(block, 1, GW_BLOCK_HEAD + sizes[i]);
        gw_block_give(&cache, block, sizes[i]);
        assert_ptr_equal(gw_block_take(&cache, sizes[i]), block);
        gw_block_give(&cache, block, sizes[i]);
    }
    assert_null(gw_block_take(&cache, SIZE_MAX - 8));
    gw_cache_close(&cache);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(allocations_never_overlap_and_merge_again),
        cmocka_unit_test(a_range_is_in_a_region_only_if_all_of_it_is),
        cmocka_unit_test(bad_frees_and_absurd_sizes_are_refused),
        cmocka_unit_test(a_slot_is_reused_only_when_nobody_can_be_reading_it),
        cmocka_unit_test(a_region_serves_one_node),
        cmocka_unit_test(lanes_and_tensors_share_no_page),
        cmocka_unit_test(blocks_have_the_room_asked_for_and_are_reused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
