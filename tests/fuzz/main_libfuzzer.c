/*
 * libFuzzer's entry points. It passes over arguments that start with two dashes, so those are ours:
 * --seeds=FOLDER and --cpu-seconds=N. Its own limits go by the wall clock, which says little on a
 * busy host. All paths must be absolute, since the harness changes the working directory.
 */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

#include "tests/fuzz/harness.h"

enum {
    CPU_SECONDS_PER_INPUT = 10,
    GRACEFUL_EXIT = SIGUSR1,
};

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes);

static double end;

static double cpu_seconds(void)
{
    struct timespec used;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
    return (double)used.tv_sec + (double)used.tv_nsec / 1e9;
}

static void give_up(int number)
{
    static const char text[] = "this input takes too much CPU time\n";
    (void)number;
    (void)!write(STDERR_FILENO, text, sizeof text - 1);
    abort();
}

static const char *option(char **arguments, const char *prefix)
{
    for (; *arguments; arguments++)
        if (strncmp(*arguments, prefix, strlen(prefix)) == 0)
            return *arguments + strlen(prefix);
    return NULL;
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    (void)argc;
    signal(SIGPROF, give_up);
    fuzz_start(option(*argv, "--seeds="));
    const char *seconds = option(*argv, "--cpu-seconds=");
    end = seconds ? cpu_seconds() + strtod(seconds, NULL) : 0;
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    setitimer(ITIMER_PROF, &(struct itimerval){.it_value.tv_sec = CPU_SECONDS_PER_INPUT}, NULL);
    fuzz_run(data, bytes);
    setitimer(ITIMER_PROF, &(struct itimerval){0}, NULL);
    if (end > 0 && cpu_seconds() >= end) {
        end = 0;
        raise(GRACEFUL_EXIT);
    }
    return 0;
}
