/* A folder with the /sys and /proc files of an imaginary host. */
#ifndef GW_TESTS_ENGINE_FAKE_HOST_H
#define GW_TESTS_ENGINE_FAKE_HOST_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

/* For cmocka: the state is the folder's path. */
int host_make(void **state);
int host_remove(void **state);
#define HOST_TEST(function) cmocka_unit_test_setup_teardown(function, host_make, host_remove)

void host_write(const char *root, const char *text, const char *path_format, ...)
    __attribute__((format(printf, 3, 4)));

/* Put this process into /job/step of a cgroup v2 hierarchy, with that cpu.max on /job. */
void host_limit(const char *root, const char *cpu_max);

#endif
