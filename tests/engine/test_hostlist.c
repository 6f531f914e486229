#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <string.h>

#include "engine/core/hostlist.h"

static void names_every_host_once(void **state)
{
    (void)state;
    static const char *const hosts[] = {"login", "n08",  "n09",  "n10",  "n7",
                                        "r1x3",  "r2x3", "r1x4", "r2x4", "fd00::1"};
    const char *list = "login,n[08-10,7],r[1-2]x[3,4],fd00::1";
    char host[GW_HOST_MAX];
    size_t nth = 0;
    for (; nth < sizeof hosts / sizeof hosts[0]; nth++) {
        assert_int_equal(gw_hostlist_nth(list, nth, host), 1);
        assert_string_equal(host, hosts[nth]);
    }
    assert_int_equal(gw_hostlist_nth(list, nth, host), 0);
    assert_int_equal(gw_hostlist_nth("", 0, host), 0);
}

static void refuses_malformed_lists(void **state)
{
    (void)state;
    static const char *const lists[] = {
        ",",     "a,,b",   "a b",   "n[", "n[]",           "n[1",
        "n[1-]", "n[2-1]", "n[1,]", "n]", "n[1234567890]", "n[0-999999999][0-999999999]",
    };
    char host[GW_HOST_MAX], longest[GW_HOST_MAX + 1] = "";
    for (size_t i = 0; i < sizeof lists / sizeof lists[0]; i++)
        assert_int_equal(gw_hostlist_nth(lists[i], UINT64_MAX, host), -1);
    memset(longest, 'n', GW_HOST_MAX);
    assert_int_equal(gw_hostlist_nth(longest, 0, host), -1);
    assert_int_equal(gw_hostlist_nth(longest + 1, 0, host), 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_every_host_once),
        cmocka_unit_test(refuses_malformed_lists),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
