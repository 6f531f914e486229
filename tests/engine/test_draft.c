/* Files that are replaced whole or not at all. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "engine/core/draft.h"

static struct gw_reason why;

static void expect_file(const char *text)
{
    char held[100] = "";
    FILE *file = fopen("file", "re");
    assert_non_null(file);
    assert_true(fread(held, 1, sizeof held - 1, file) > 0);
    fclose(file);
    assert_string_equal(held, text);
}

static int put_text(FILE *file, const void *text)
{
    fputs(text, file);
    return 0;
}

static int give_up(FILE *file, const void *text)
{
    fputs(text, file);
    return -ENOMEM;
}

static void a_failure_leaves_the_old_file(void **state)
{
    (void)state;
    assert_int_equal(gw_replace_file("file", put_text, "old", &why), 0);
    assert_int_equal(gw_replace_file("file", give_up, "new", &why), -ENOMEM);

    struct rlimit usual;
    assert_int_equal(getrlimit(RLIMIT_FSIZE, &usual), 0);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){4, usual.rlim_max});
    int error = gw_replace_file("file", put_text, "too long", &why);
    setrlimit(RLIMIT_FSIZE, &usual);
    assert_int_equal(error, -EFBIG);

    assert_int_equal(symlink("file", "link"), 0);
    assert_int_equal(gw_replace_file("link", put_text, "new", &why), -EINVAL);
    assert_int_equal(unlink("link"), 0);
    expect_file("old");
}

/* The child's own file gets the number that the draft had. */
static int put_and_fork(FILE *file, const void *text)
{
    fputs(text, file);
    fflush(stdout);
    pid_t child = fork();
    if (child == 0) {
        FILE *own = tmpfile();
        fflush(NULL);
        _exit(!own || lseek(fileno(own), 0, SEEK_END) != 0);
    }
    int status = -1;
    waitpid(child, &status, 0);
    return status == 0 ? 0 : -ECHILD;
}

static void a_forked_child_writes_none_of_it(void **state)
{
    (void)state;
    assert_int_equal(gw_replace_file("file", put_and_fork, "once", &why), 0);
    expect_file("once");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_failure_leaves_the_old_file),
        cmocka_unit_test(a_forked_child_writes_none_of_it),
    };
    char folder[] = "/tmp/gradwire-draft-XXXXXX";
    if (!mkdtemp(folder) || chdir(folder) != 0)
        return EXIT_FAILURE;
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    unlink("file");
    /* This fails if a draft was left behind. */
    return rmdir(folder) != 0 || failures;
}
