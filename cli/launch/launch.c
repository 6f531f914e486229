/*
 * The process that the user started. It forks a keeper, which runs the job, and relays signals to
 * it. Whichever of the two is killed, the other one ends what is left.
 */
#include "cli/launch.h"

#include <errno.h>
#include <gradwire/gradwire.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/launch/descendants.h"
#include "cli/launch/keeper.h"
#include "cli/launch/report.h"

/* Tells the ranks of launch_self() from the command that started them. */
#define SELF_MARK "GRADWIRE_LAUNCHED_SELF"

static const int relayed_signals[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2};

enum {
    RELAYED_SIGNALS = sizeof relayed_signals / sizeof relayed_signals[0]
};

static volatile sig_atomic_t relay_fd = -1;
static volatile sig_atomic_t interrupted;

static void relay(int number, siginfo_t *info, void *context)
{
    (void)context;
    int saved_errno = errno;
    struct keeper_signal message = {
        .number = number,
        .from_keyboard = info->si_code == SI_KERNEL && (number == SIGINT || number == SIGQUIT),
    };
    send(relay_fd, &message, sizeof message, MSG_NOSIGNAL | MSG_DONTWAIT);
    if (number == SIGINT)
        interrupted = 1;
    errno = saved_errno;
}

static void start_relaying(int fd, struct sigaction *previous)
{
    struct sigaction action = {.sa_sigaction = relay, .sa_flags = SA_SIGINFO | SA_RESTART};
    relay_fd = fd;
    for (size_t i = 0; i < RELAYED_SIGNALS; i++) {
        sigaction(relayed_signals[i], NULL, &previous[i]);
        if (previous[i].sa_handler != SIG_IGN) /* as under nohup */
            sigaction(relayed_signals[i], &action, NULL);
    }
}

static void stop_relaying(const struct sigaction *previous)
{
    for (size_t i = 0; i < RELAYED_SIGNALS; i++)
        sigaction(relayed_signals[i], &previous[i], NULL);
    relay_fd = -1;
}

/* A shell can leave us children that are not the job's, such as the tee of `> >(tee log)`. */
static bool has_children(void)
{
    siginfo_t info;
    return waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT) == 0;
}

static int wait_for_keeper(pid_t keeper, bool adopts_orphans)
{
    int status;
    while (waitpid(keeper, &status, 0) < 0)
        if (errno != EINTR)
            return CLI_FAILED;
    if (WIFEXITED(status))
        return WEXITSTATUS(status);
    report("the job ends, because its keeper process was killed by signal %d", WTERMSIG(status));
    if (adopts_orphans)
        descendants_kill();
    return 128 + WTERMSIG(status);
}

static void choose_driver(const struct launch_options *options)
{
    if (options->driver)
        setenv("GW_DRIVER", options->driver, 1);
}

/* Says once what every rank would say. */
static bool driver_is_known(const char *driver)
{
    gw_config *config = NULL;
    bool known = gw_config_new(&config) == 0 && gw_config_set(config, "GW_DRIVER", driver) == 0;
    if (!known)
        report("--driver: %s", gw_last_error());
    gw_config_free(config);
    return known;
}

int launch_program(const struct launch_options *options, char *const *argv)
{
    if (!driver_is_known(options->driver))
        return CLI_BAD_USAGE;
    choose_driver(options);
    int channel[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, channel) < 0) {
        report("cannot start the job: %s", strerror(errno));
        return CLI_FAILED;
    }
    signal(SIGCHLD, SIG_DFL); /* an inherited SIG_IGN would discard exit statuses */
    bool adopts_orphans = !has_children() && prctl(PR_SET_CHILD_SUBREAPER, 1) == 0;

    fflush(NULL);
    pid_t keeper = fork();
    if (keeper == 0) {
        close(channel[0]);
        _exit(keeper_run(options, argv, channel[1]));
    }
    if (keeper < 0)
        report("cannot start the job: %s", strerror(errno));
    close(channel[1]);

    struct sigaction previous[RELAYED_SIGNALS];
    start_relaying(channel[0], previous);
    int status = keeper < 0 ? CLI_FAILED : wait_for_keeper(keeper, adopts_orphans);
    stop_relaying(previous);
    close(channel[0]);

    /* A shell stops its script only if the command died of the interrupt. */
    if (interrupted && status == 128 + SIGINT)
        raise(SIGINT);
    return status;
}

static int launch_own_program(const struct launch_options *options, int argc, char **argv)
{
    char path[PATH_MAX] = "";
    if (readlink("/proc/self/exe", path, sizeof path - 1) < 0) {
        report("cannot find this program in /proc/self/exe: %s; mount /proc", strerror(errno));
        return CLI_FAILED;
    }
    char **command = calloc((size_t)argc + 2, sizeof *command);
    if (!command || setenv(SELF_MARK, "1", 1) < 0) {
        report("cannot start the job: out of memory");
        free(command);
        return CLI_FAILED;
    }
    command[0] = path;
    memcpy(command + 1, argv, (size_t)argc * sizeof *argv);
    int status = launch_program(options, command);
    free(command);
    return status;
}

/* A rank holds a few for each peer. The soft limit protects users of select(), which we are not. */
static void allow_more_open_files(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

bool launch_self(const struct launch_options *options, int argc, char **argv, int *status)
{
    if (options->ranks > 0 && !getenv(SELF_MARK)) {
        *status = launch_own_program(options, argc, argv);
        return true;
    }
    unsetenv(SELF_MARK);
    allow_more_open_files();
    choose_driver(options);
    return false;
}
