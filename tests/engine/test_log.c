/* The log's levels and its callback. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <errno.h>
#include <fcntl.h>
#include <gradwire/gradwire.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "engine/core/error.h"

struct heard {
    int lines;
    gw_level level;
    char text[100];
};

static void hear(void *context, gw_level level, const char *text)
{
    struct heard *heard = context;
    heard->lines++;
    heard->level = level;
    snprintf(heard->text, sizeof heard->text, "%s", text);
}

static int reset(void **state)
{
    (void)state;
    gw_log_set_level(GW_LOG_WARN);
    return gw_set_log_callback(NULL, NULL) || gw_set_log_level(GW_LEVEL_UNSET);
}

static int lines_of_all_levels(void)
{
    struct heard heard = {0};
    assert_int_equal(gw_set_log_callback(hear, &heard), 0);
    for (int level = GW_LOG_ERROR; level <= GW_LOG_DEBUG; level++)
        gw_log(level, "a line");
    assert_int_equal(gw_set_log_callback(NULL, NULL), 0);
    return heard.lines;
}

static void the_programs_level_beats_the_setting(void **state)
{
    (void)state;
    assert_int_equal(lines_of_all_levels(), 2);
    for (int level = GW_LEVEL_OFF; level <= GW_LEVEL_DEBUG; level++) {
        assert_int_equal(gw_set_log_level(level), 0);
        gw_log_set_level(GW_LOG_INFO);
        assert_int_equal(lines_of_all_levels(), level + 1);
    }
    assert_int_equal(gw_set_log_level(GW_LEVEL_UNSET), 0);
    assert_int_equal(gw_set_log_level(GW_LEVEL_DEBUG + 1), -EINVAL);
    assert_int_equal(gw_set_log_level(GW_LEVEL_UNSET - 1), -EINVAL);
    assert_int_equal(lines_of_all_levels(), 3);
}

static void a_line_goes_to_the_callback_or_to_standard_error(void **state)
{
    (void)state;
    int ends[2], saved = dup(STDERR_FILENO);
    struct heard heard = {0};
    assert_int_equal(pipe(ends), 0);
    dup2(ends[1], STDERR_FILENO);
    gw_set_log_callback(hear, &heard);
    gw_log(GW_LOG_WARN, "one %s", "\x1b[2J\n%n");
    gw_set_log_callback(NULL, NULL);
    gw_log(GW_LOG_ERROR, "two");
    dup2(saved, STDERR_FILENO);

    char written[100] = "";
    assert_true(read(ends[0], written, sizeof written - 1) > 0);
    assert_string_equal(written, "gradwire error: two\n");
    assert_int_equal(heard.lines, 1);
    assert_int_equal(heard.level, GW_LEVEL_WARN);
    assert_string_equal(heard.text, "one ?[2J?%n");
    close(saved);
    close(ends[0]);
    close(ends[1]);
}

static void the_callback_gets_whole_characters(void **state)
{
    (void)state;
    struct heard heard = {0};
    gw_set_log_callback(hear, &heard);
    gw_log(GW_LOG_WARN, "%s %.2s", "\xc3\xa9 \xff \xed\xa0\x80 \xc2\x9b", "\xe2\x82\xac");
    assert_string_equal(heard.text, "\xc3\xa9 ? ??? ?? ??");
}

static void a_standard_error_that_is_not_read_stops_nobody(void **state)
{
    (void)state;
    int ends[2], saved = dup(STDERR_FILENO);
    char page[4096] = "", written[200] = "";
    assert_int_equal(pipe2(ends, O_NONBLOCK), 0);
    while (write(ends[1], page, sizeof page) > 0)
        continue;
    fcntl(ends[1], F_SETFL, 0);
    dup2(ends[1], STDERR_FILENO);
    alarm(30);
    for (int i = 0; i < 1000; i++)
        gw_log(GW_LOG_WARN, "lost");
    alarm(0);
    while (read(ends[0], page, sizeof page) > 0)
        continue;
    gw_log(GW_LOG_WARN, "one");
    gw_log(GW_LOG_WARN, "two");
    dup2(saved, STDERR_FILENO);

    assert_true(read(ends[0], written, sizeof written - 1) > 0);
    assert_string_equal(written,
                        "gradwire warning: standard error was not being read; lines dropped: 1000\n"
                        "gradwire warning: one\ngradwire warning: two\n");
    close(saved);
    close(ends[0]);
    close(ends[1]);
}

static void meddle(void *result, gw_level level, const char *text)
{
    (void)level, (void)text;
    gw_log(GW_LOG_WARN, "this line from inside the callback goes to standard error");
    *(int *)result = gw_set_log_callback(NULL, NULL);
    errno = EIO;
}

static void a_callback_cannot_lock_itself_up(void **state)
{
    (void)state;
    int result = 0;
    gw_set_log_callback(meddle, &result);
    errno = ENOSPC;
    gw_log(GW_LOG_WARN, "a line");
    assert_int_equal(errno, ENOSPC);
    assert_int_equal(result, -EDEADLK);
}

enum stage {
    BEFORE,
    INSIDE,
    RELEASED,
    OVER
};

static void linger(void *context, gw_level level, const char *text)
{
    (void)level, (void)text;
    atomic_int *stage = context;
    atomic_store(stage, INSIDE);
    while (atomic_load(stage) != RELEASED)
        sched_yield();
    usleep(20 * 1000);
    atomic_store(stage, OVER);
}

static void *log_a_line(void *unused)
{
    gw_log(GW_LOG_WARN, "a line");
    return unused;
}

static void a_running_callback_is_waited_for_except_in_a_child(void **state)
{
    (void)state;
    atomic_int stage = BEFORE;
    pthread_t thread;
    gw_set_log_callback(linger, &stage);
    assert_int_equal(pthread_create(&thread, NULL, log_a_line, NULL), 0);
    while (atomic_load(&stage) != INSIDE)
        sched_yield();

    pid_t child = fork();
    if (child == 0) {
        alarm(30);
        execlp(gw_set_log_callback(NULL, NULL) == 0 ? "true" : "false", "child", NULL);
        _exit(1);
    }
    int status = -1;
    waitpid(child, &status, 0);

    atomic_store(&stage, RELEASED);
    gw_set_log_callback(NULL, NULL);
    int reached = atomic_load(&stage);
    pthread_join(thread, NULL);
    assert_int_equal(reached, OVER);
    assert_int_equal(status, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(the_programs_level_beats_the_setting, reset),
        cmocka_unit_test_teardown(a_line_goes_to_the_callback_or_to_standard_error, reset),
        cmocka_unit_test_teardown(the_callback_gets_whole_characters, reset),
        cmocka_unit_test_teardown(a_standard_error_that_is_not_read_stops_nobody, reset),
        cmocka_unit_test_teardown(a_callback_cannot_lock_itself_up, reset),
        cmocka_unit_test_teardown(a_running_callback_is_waited_for_except_in_a_child, reset),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
