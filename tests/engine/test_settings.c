/* The table of settings, and its page of the manual, whose path is the argument. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "engine/core/config.h"

static const char *manual;

static void a_config_beats_the_environment_which_beats_the_default(void **state)
{
    (void)state;
    gw_config *config;
    const char *origin;
    assert_int_equal(gw_config_new(&config), 0);
    setenv("GW_PEER_TIMEOUT", "", 1);
    assert_string_equal(gw_setting_value(config, "GW_PEER_TIMEOUT", &origin), "10");
    assert_string_equal(origin, "default");
    setenv("GW_PEER_TIMEOUT", "3", 1);
    assert_string_equal(gw_setting_value(config, "GW_PEER_TIMEOUT", &origin), "3");
    assert_string_equal(origin, "environment");
    assert_int_equal(gw_config_set(config, "GW_PEER_TIMEOUT", "0.5"), 0);
    assert_string_equal(gw_setting_value(config, "GW_PEER_TIMEOUT", &origin), "0.5");
    assert_string_equal(origin, "config");
    assert_int_equal(gw_config_set(config, "GW_KEY", "secret"), 0);
    assert_string_equal(gw_setting_value(config, "GW_KEY", NULL), "(hidden)");
    unsetenv("GW_PEER_TIMEOUT");
    gw_config_free(config);
}

static void bad_values_are_refused_by_name(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"GW_LANES", "0"},        {"GW_LANES", "1.5"},      {"GW_LANES", "2x"},
        {"GW_OP_TIMEOUT", "nan"}, {"GW_OP_TIMEOUT", "-1"},  {"GW_OP_TIMEOUT", "10s"},
        {"GW_DRIVER", "sh"},      {"GW_DRIVER", "shm|udp"}, {"GW_RANK", "4294967296"},
        {"GW_PORT_RANGE", "9-8"}, {"GW_PORT_RANGE", "0-8"}, {"GW_PORT_RANGE", "1-65536"},
        {"GW_PORT_RANGE", "5-"},  {"GW_PORT_RANGE", "5:6"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        gw_config *resolved;
        setenv(cases[i][0], cases[i][1], 1);
        assert_int_equal(gw_config_resolve(NULL, &resolved), -EINVAL);
        assert_non_null(strstr(gw_last_error(), cases[i][0]));
        assert_non_null(strstr(gw_last_error(), "set it to"));
        unsetenv(cases[i][0]);
    }
}

static void the_manual_has_a_row_for_every_setting(void **state)
{
    (void)state;
    static char text[1 << 16];
    FILE *file = fopen(manual, "r");
    assert_non_null(file);
    assert_true(fread(text, 1, sizeof text - 1, file) > 0);
    fclose(file);
    for (size_t i = 0; gw_setting_name(i); i++) {
        char row[64];
        snprintf(row, sizeof row, "`%s`", gw_setting_name(i));
        if (!strstr(text, row))
            fail_msg("%s does not mention %s", manual, row);
    }
}

int main(int argc, char **argv)
{
    manual = argv[argc - 1];
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_config_beats_the_environment_which_beats_the_default),
        cmocka_unit_test(bad_values_are_refused_by_name),
        cmocka_unit_test(the_manual_has_a_row_for_every_setting),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
