/* What `gradwire bench check` makes of the rates that the ranks report. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "bench/check/verdict.h"

enum {
    NOBODY = -1
};

/* Links run at 100 Gbit/s, or at 10 if they end at `slow`. Those that end at `cut` are broken. */
static void expect_summary(int ranks, int slow, int cut, int slow_links, int suspect)
{
    json_t *reports = json_array();
    for (int rank = 0; rank < ranks; rank++) {
        json_t *links = json_array();
        for (int peer = 0; peer < ranks; peer++)
            json_array_append_new(links,
                                  rank == cut || peer == cut
                                      ? json_pack("{ss ss}", "driver", "tcp", "error", "cut")
                                      : json_pack("{ss sf}", "driver", "tcp", "gbps",
                                                  rank == slow || peer == slow ? 10.0 : 100.0));
        json_array_append_new(reports,
                              json_pack("{si ss so}", "rank", rank, "host", "a", "links", links));
    }
    json_t *records = check_judge(reports, ranks, &(struct check_options){0});
    const json_t *summary = json_array_get(records, json_array_size(records) - 1);
    assert_int_equal(fact_integer(summary, "slow"), slow_links);
    assert_int_equal(fact_is_known(summary, "suspect") ? fact_integer(summary, "suspect") : NOBODY,
                     suspect);
    assert_int_equal(json_is_true(json_object_get(summary, "passed")), cut == NOBODY);
    json_decref(records);
    json_decref(reports);
}

static void equal_links_accuse_nobody(void **state)
{
    (void)state;
    expect_summary(4, NOBODY, NOBODY, 0, NOBODY);
    expect_summary(2, 1, NOBODY, 0, NOBODY);
}

/* Of three ranks, most links end at the slow one. */
static void a_slow_nic_is_named(void **state)
{
    (void)state;
    for (int ranks = 3; ranks <= 6; ranks++)
        expect_summary(ranks, 1, NOBODY, 2 * (ranks - 1), 1);
}

static void a_broken_nic_is_named_before_a_slow_one(void **state)
{
    (void)state;
    expect_summary(5, 1, 3, 6, 3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(equal_links_accuse_nobody),
        cmocka_unit_test(a_slow_nic_is_named),
        cmocka_unit_test(a_broken_nic_is_named_before_a_slow_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
