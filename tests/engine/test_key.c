/* The key file. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <errno.h>
#include <pthread.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "engine/control/key.h"
#include "engine/core/config.h"

enum {
    RACERS = 8
};

static char folder[64], own_folder[96], path[128];

static int make_folder(void **state)
{
    (void)state;
    snprintf(folder, sizeof folder, "/tmp/gradwire-key-XXXXXX");
    if (!mkdtemp(folder))
        return -1;
    snprintf(own_folder, sizeof own_folder, "%s/gradwire", folder);
    snprintf(path, sizeof path, "%s/key", own_folder);
    return setenv("XDG_CONFIG_HOME", folder, 1) || unsetenv("GW_KEY") || unsetenv("GW_JOB");
}

/* Fails if a draft of the file was left behind. */
static int remove_folder(void **state)
{
    (void)state;
    return unlink(path) || rmdir(own_folder) || rmdir(folder);
}

static int load(struct gw_key *key)
{
    gw_config *settings;
    int error = gw_config_resolve(NULL, &settings);
    if (!error)
        error = gw_key_load(settings, key);
    gw_config_free(settings);
    return error;
}

static void *race(void *key)
{
    return load(key) ? NULL : key;
}

static void ranks_that_race_to_make_it_get_one_private_key(void **state)
{
    (void)state;
    pthread_t threads[RACERS];
    struct gw_key keys[RACERS];
    for (int i = 0; i < RACERS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, race, &keys[i]), 0);
    for (int i = 0; i < RACERS; i++) {
        void *loaded;
        pthread_join(threads[i], &loaded);
        assert_non_null(loaded);
        assert_memory_equal(&keys[i], &keys[0], sizeof keys[0]);
    }
    struct stat status;
    assert_int_equal(stat(path, &status), 0);
    assert_int_equal(status.st_mode & 0777, 0600);
}

static void write_key(const char *text, mode_t mode)
{
    mkdir(own_folder, 0700);
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    fputs(text, file);
    fclose(file);
    assert_int_equal(chmod(path, mode), 0);
}

static void the_file_and_the_variable_agree_and_the_job_id_counts(void **state)
{
    (void)state;
    struct gw_key from_file, from_variable, with_job;
    write_key("open sesame\r\n", 0600);
    assert_int_equal(load(&from_file), 0);
    setenv("GW_KEY", "open sesame", 1);
    assert_int_equal(load(&from_variable), 0);
    assert_memory_equal(&from_file, &from_variable, sizeof from_file);
    setenv("GW_JOB", "7", 1);
    assert_int_equal(load(&with_job), 0);
    assert_memory_not_equal(&from_file, &with_job, sizeof from_file);
}

static void an_exposed_or_empty_file_is_refused_with_the_remedy(void **state)
{
    (void)state;
    struct gw_key key;
    write_key("open sesame\n", 0644);
    assert_int_equal(load(&key), -EACCES);
    assert_non_null(strstr(gw_last_error(), "chmod 600"));
    write_key("\n", 0600);
    assert_int_equal(load(&key), -EINVAL);
    assert_non_null(strstr(gw_last_error(), "remove it"));
}

#define IN_FOLDER(test) cmocka_unit_test_setup_teardown(test, make_folder, remove_folder)

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_FOLDER(ranks_that_race_to_make_it_get_one_private_key),
        IN_FOLDER(the_file_and_the_variable_agree_and_the_job_id_counts),
        IN_FOLDER(an_exposed_or_empty_file_is_refused_with_the_remedy),
    };
    return sodium_init() < 0 || cmocka_run_group_tests(tests, NULL, NULL);
}
