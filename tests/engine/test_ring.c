/* The submission ring. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <limits.h>
#include <pthread.h>
#include <sched.h>

#include "engine/core/ring.h"

enum {
    ITEMS = 300000
};

static struct gw_ring ring;
static unsigned items[ITEMS];

static void holds_exactly_its_size_across_the_wrap(void **state)
{
    (void)state;
    ring.pushed = ring.popped = UINT_MAX - 5;
    assert_null(gw_ring_pop(&ring));
    for (unsigned i = 0; i < GW_RING_ENTRIES; i++)
        assert_true(gw_ring_push(&ring, &items[i]));
    assert_false(gw_ring_push(&ring, &items[0]));
    for (unsigned i = 0; i < GW_RING_ENTRIES; i++) {
        assert_false(gw_ring_empty(&ring));
        assert_ptr_equal(gw_ring_pop(&ring), &items[i]);
    }
    assert_true(gw_ring_empty(&ring));
}

static void *produce(void *unused)
{
    for (unsigned i = 0; i < ITEMS; i++) {
        items[i] = i + 1;
        while (!gw_ring_push(&ring, &items[i]))
            sched_yield();
    }
    return unused;
}

static void passes_what_was_written_before_the_push(void **state)
{
    (void)state;
    pthread_t producer;
    assert_int_equal(pthread_create(&producer, NULL, produce, NULL), 0);
    for (unsigned i = 0; i < ITEMS; i++) {
        unsigned *item;
        while (!(item = gw_ring_pop(&ring)))
            sched_yield();
        assert_int_equal(*item, i + 1);
    }
    pthread_join(producer, NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(holds_exactly_its_size_across_the_wrap),
        cmocka_unit_test(passes_what_was_written_before_the_push),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
