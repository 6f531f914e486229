/* `gradwire run` on a terminal. */
#include <poll.h>
#include <pty.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

#define CONTROL_C "\003"

enum {
    PATIENCE_MS = 30000
};

struct terminal {
    pid_t launcher;
    int fd;
    char screen[4096];
};

static void start(struct terminal *terminal, const char *script)
{
    const char *gradwire = getenv("GRADWIRE");
    *terminal = (struct terminal){0};
    terminal->launcher = forkpty(&terminal->fd, NULL, NULL, NULL);
    assert_true(terminal->launcher >= 0);
    if (terminal->launcher > 0)
        return;
    signal(SIGINT, SIG_DFL);
    signal(SIGHUP, SIG_DFL);
    if (gradwire)
        execl(gradwire, gradwire, "run", "-n", "2", "--grace", "600", "sh", "-c", script, NULL);
    _exit(127);
}

static void wait_for_text(struct terminal *terminal, const char *text)
{
    while (!strstr(terminal->screen, text)) {
        size_t used = strlen(terminal->screen);
        if (poll(&(struct pollfd){terminal->fd, POLLIN, 0}, 1, PATIENCE_MS) != 1 ||
            read(terminal->fd, terminal->screen + used, sizeof terminal->screen - 1 - used) <= 0)
            fail_msg("no '%s' in: %s", text, terminal->screen);
    }
}

static void type(struct terminal *terminal, const char *keys)
{
    assert_int_equal(write(terminal->fd, keys, strlen(keys)), strlen(keys));
}

static int finish(struct terminal *terminal)
{
    int status;
    assert_int_equal(waitpid(terminal->launcher, &status, 0), terminal->launcher);
    if (terminal->fd >= 0)
        close(terminal->fd);
    return status;
}

static void start_and_wait(struct terminal *terminal, const char *script)
{
    start(terminal, script);
    wait_for_text(terminal, "ready 0");
    wait_for_text(terminal, "ready 1");
}

static void rank_0_reads_the_keyboard(void **state)
{
    (void)state;
    struct terminal terminal;
    start_and_wait(&terminal, "test -t 1 && echo ready $GW_RANK; read x; echo $GW_RANK read [$x]");
    type(&terminal, "hello\n");
    wait_for_text(&terminal, "0 read [hello]");
    wait_for_text(&terminal, "1 read []");
    assert_int_equal(finish(&terminal), 0);
}

static void a_failure_is_reported_even_with_tostop(void **state)
{
    (void)state;
    struct terminal terminal;
    start(&terminal, "[ $GW_RANK = 1 ] || { stty tostop; exit 3; }");
    wait_for_text(&terminal, "exited with status 3");
    int status = finish(&terminal);
    assert_true(WIFEXITED(status) && WEXITSTATUS(status) == 3);
}

static void control_c_ends_the_launcher_as_it_would_any_program(void **state)
{
    (void)state;
    struct terminal terminal;
    /* Not a shell, which can lose an interrupt between two commands. */
    start_and_wait(&terminal, "exec awk 'BEGIN { print \"ready\", ENVIRON[\"GW_RANK\"];"
                              "fflush(); getline < \"/dev/tty\" }'");
    type(&terminal, CONTROL_C);
    int status = finish(&terminal);
    assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGINT);
}

static void control_c_arrives_once_and_a_second_one_kills(void **state)
{
    (void)state;
    struct terminal terminal;
    start_and_wait(&terminal, "n=0; trap 'n=$((n + 1))' INT; echo ready $GW_RANK;"
                              "while [ $n = 0 ]; do sleep 0.05; done; sleep 0.3;"
                              "echo $GW_RANK counted $n; while :; do sleep 0.05; done");
    type(&terminal, CONTROL_C);
    wait_for_text(&terminal, "0 counted 1");
    wait_for_text(&terminal, "1 counted 1");
    type(&terminal, CONTROL_C);
    int status = finish(&terminal);
    assert_true(WIFEXITED(status) && WEXITSTATUS(status) == 128 + SIGKILL);
}

static void a_hangup_ends_the_job(void **state)
{
    (void)state;
    struct terminal terminal;
    start_and_wait(&terminal, "echo ready $GW_RANK; exec sleep 600");
    close(terminal.fd);
    terminal.fd = -1;
    int status = finish(&terminal);
    assert_true(WIFEXITED(status) && WEXITSTATUS(status) == 128 + SIGHUP);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rank_0_reads_the_keyboard),
        cmocka_unit_test(a_failure_is_reported_even_with_tostop),
        cmocka_unit_test(control_c_ends_the_launcher_as_it_would_any_program),
        cmocka_unit_test(control_c_arrives_once_and_a_second_one_kills),
        cmocka_unit_test(a_hangup_ends_the_job),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
