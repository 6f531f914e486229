#include "tests/drivers/verbs/placement.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "drivers/verbs/link.h"

enum {
    FROM = HOST_REGIONS,
    TO
};

struct gw_region own_memory(uint32_t index, size_t bytes, size_t skew)
{
    static uint32_t seed;
    uint8_t *pages =
        mmap(NULL, skew + bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_ptr_not_equal(pages, MAP_FAILED);
    for (size_t i = 0; i < bytes; i++)
        pages[skew + i] = (seed = seed * 1664525 + 1013904223) >> 24;
    return (struct gw_region){pages + skew, bytes, -1, index};
}

void own_memory_free(const struct gw_region *region)
{
    size_t skew = (uintptr_t)region->base % (size_t)getpagesize();
    driver->forget(sides[0].device, region);
    driver->forget(sides[1].device, region);
    assert_int_equal(munmap(region->base - skew, skew + region->bytes), 0);
}

static struct gw_target expose(struct end *end, const struct gw_region *region, size_t offset,
                               size_t bytes)
{
    struct gw_target target;
    assert_true(driver->expose(end->link, region, region->base + offset, bytes, &target));
    return target;
}

void place_whole(struct end *end, const struct gw_region *from, const struct gw_region *to)
{
    struct gw_target target = expose(end->other, to, 0, to->bytes);
    UNTIL(end_try_place(end, from, 0, from->bytes, &target, to->base) == 0);
    end_settle(end);
    assert_memory_equal(to->base, from->base, from->bytes);
}

static void payloads_land_in_place_and_in_order(void **state)
{
    (void)state;
    static const uint32_t sizes[] = {1, 4097, GW_PLACED_MAX, 63, GW_PAYLOAD_MAX + 1, 96 << 10};
    size_t total = 0, offset = 0;
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++)
        total += sizes[i];
    struct end *end = host_connect(0);
    struct gw_region from = own_memory(FROM, total, 3), to = own_memory(TO, total + 2, 77);
    uint8_t before = to.base[0], after = to.base[total + 1];
    struct gw_target target = expose(end->other, &to, 1, total);
    for (size_t i = 0; offset < total; offset += sizes[i++]) {
        UNTIL(end_try_place(end, &from, offset, sizes[i], &target, to.base + 1) == 0);
        end_send(end, 100, i % 2);
    }
    end_settle(end);
    assert_memory_equal(to.base + 1, from.base, total);
    assert_true(to.base[0] == before && to.base[total + 1] == after);
    assert_int_equal(host_warnings, 0);
    own_memory_free(&from);
    own_memory_free(&to);
}

/* The new pages usually get the old address, so a stale registration would look right. */
static void an_index_is_used_again_after_forget(void **state)
{
    (void)state;
    struct end *end = host_connect(0);
    for (size_t round = 0; round < 4; round++) {
        size_t bytes = 20000 + round / 2 * 9000;
        struct gw_region from = own_memory(FROM, bytes, 5), to = own_memory(TO, bytes, 9);
        place_whole(end, &from, &to);
        place_whole(end->other, &to, &from);
        own_memory_free(&from);
        own_memory_free(&to);
    }
}

static void assert_write_is_refused(struct end *end, const struct gw_region *from,
                                    const struct gw_region *to, const struct gw_target *target)
{
    uint8_t first = to->base[0];
    from->base[0] = first + 1;
    assert_int_equal(end_try_place(end, from, 0, from->bytes, target, to->base), 0);
    UNTIL(end->broken.text[0] || end->other->received);
    assert_says(end->broken.text, "remote access error");
    assert_says(end->broken.text, "gw_deregister");
    assert_int_equal(end->other->received, 0);
    assert_int_equal(to->base[0], first);
    end_close(end);
    end_close(end->other);
}

static void only_exposed_memory_can_be_written(void **state)
{
    (void)state;
    struct end *end = host_connect(0);
    struct gw_region from = own_memory(FROM, 100, 0), to = own_memory(TO, 100, 0);
    /* It is the source of a transfer, and so has a key. */
    place_whole(end->other, &to, &from);
    struct gw_verbs_device *device = ((struct gw_verbs_queue *)sides[1].queue)->device;
    struct gw_verbs_target words = {(uintptr_t)to.base, to.bytes,
                                    gw_verbs_mr(device, &to, GW_VERBS_LOCAL, NULL)->rkey, 0};
    struct gw_target target;
    memcpy(&target, &words, sizeof target);
    assert_write_is_refused(end, &from, &to, &target);

    end = host_connect(1);
    target = expose(end->other, &to, 0, to.bytes);
    driver->forget(sides[1].device, &to);
    assert_write_is_refused(end, &from, &to, &target);
    own_memory_free(&from);
    own_memory_free(&to);
}

static void a_target_that_is_too_small_breaks_the_link(void **state)
{
    (void)state;
    struct end *end = host_connect(0);
    struct gw_region from = own_memory(FROM, 100, 0), to = own_memory(TO, 100, 0);
    struct gw_target target = expose(end->other, &to, 0, 99);
    assert_int_equal(end_try_place(end, &from, 50, 50, &target, to.base), -EAGAIN);
    UNTIL(end->broken.text[0]);
    assert_says(end->broken.text, "exposed less memory");
    own_memory_free(&from);
    own_memory_free(&to);
}

static void closing_returns_a_payload_that_is_half_written(void **state)
{
    (void)state;
    struct end *end = host_connect(0);
    struct gw_region from = own_memory(FROM, GW_PLACED_MAX, 0),
                     to = own_memory(TO, GW_PLACED_MAX, 0);
    struct gw_target target = expose(end->other, &to, 0, to.bytes);
    assert_int_equal(end_try_place(end, &from, 0, from.bytes, &target, to.base), 0);
    driver->flush(sides[0].queue);
    end_close(end);
    assert_false(driver->flush(sides[0].queue));
    end_close(end->other);
    own_memory_free(&from);
    own_memory_free(&to);
}

#define TEST(name) cmocka_unit_test_teardown(name, host_close_sides)

int run_placement_tests(void)
{
    const struct CMUnitTest tests[] = {
        TEST(payloads_land_in_place_and_in_order),
        TEST(an_index_is_used_again_after_forget),
        TEST(only_exposed_memory_can_be_written),
        TEST(a_target_that_is_too_small_breaks_the_link),
        TEST(closing_returns_a_payload_that_is_half_written),
    };
    return cmocka_run_group_tests_name("placement", tests, NULL, NULL);
}
