#include "cli/launch/spawn.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <gradwire/gradwire.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/launch/report.h"

enum {
    KEY_BYTES = 32,
    /* As a shell exits. */
    STATUS_NOT_EXECUTABLE = 126,
    STATUS_NOT_FOUND = 127,
};

static bool set_number(const char *name, int number)
{
    char text[16];
    snprintf(text, sizeof text, "%d", number);
    return setenv(name, text, 1) == 0;
}

static bool make_key(void)
{
    unsigned char key[KEY_BYTES];
    char text[2 * KEY_BYTES + 1];
    if (sodium_init() >= 0) {
        randombytes_buf(key, sizeof key);
        if (setenv("GW_KEY", sodium_bin2hex(text, sizeof text, key, sizeof key), 1) == 0)
            return true;
    }
    report("cannot make a key for the job: %s", strerror(errno));
    return false;
}

/*
 * The socket stays bound and never listens. So the kernel gives the port to nobody else, while
 * rank 0, which also sets SO_REUSEADDR, can bind it again. The option is set after the bind, or the
 * kernel could pick a port that another job holds in the same way.
 */
static bool reserve_rendezvous(void)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t length = sizeof address;
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd >= 0 && bind(fd, (struct sockaddr *)&address, length) == 0 &&
        setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
        getsockname(fd, (struct sockaddr *)&address, &length) == 0) {
        char text[32];
        snprintf(text, sizeof text, "127.0.0.1:%u", ntohs(address.sin_port));
        if (setenv("GW_RENDEZVOUS", text, 1) == 0)
            return true;
    }
    report("cannot reserve a port on 127.0.0.1: %s; the loopback interface must be up",
           strerror(errno));
    if (fd >= 0)
        close(fd);
    return false;
}

static bool detach_input(void)
{
    int fd = open("/dev/null", O_RDONLY);
    return fd == STDIN_FILENO || (fd >= 0 && dup2(fd, STDIN_FILENO) >= 0 && close(fd) == 0);
}

/* One for each lane, and one for a caller that drives none. The ranks report a bad setting. */
static int cpus_per_rank(void)
{
    long lanes = strtol(gw_setting_value(NULL, "GW_LANES", NULL), NULL, 10);
    bool threads = strcmp(gw_setting_value(NULL, "GW_PROGRESS", NULL), "threads") == 0;
    return (lanes >= 1 && lanes <= GW_CPUS_MAX ? (int)lanes : 1) + threads;
}

/* In the child. Returns only on failure, with errno set. */
static void become_rank(const struct spawn_plan *plan, int rank)
{
    int ranks = plan->options->ranks;
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != plan->keeper)
        _exit(CLI_FAILED);
    if (!set_number("GW_RANK", rank) || !set_number("GW_SIZE", ranks) ||
        !dpdk_network_configure(&plan->network, rank) || (rank > 0 && !detach_input()))
        return;
    /* By then the keeper has left the terminal's group. */
    if (plan->started && (setpgid(0, plan->group) < 0 || setenv("GW_REJOIN", "auto", 1) < 0))
        return;
    if (!plan->options->unpinned && !cores_pin(&plan->cores, rank, ranks, cpus_per_rank()))
        report("rank %d runs unpinned: %s", rank, strerror(errno));
    sigprocmask(SIG_SETMASK, &plan->mask, NULL);
    execvp(plan->argv[0], plan->argv);
}

/* Waits for the exec, so that a program that cannot run is tried and reported once. */
int spawn_rank(const struct spawn_plan *plan, int rank, pid_t *pid)
{
    int failure[2];
    if (pipe2(failure, O_CLOEXEC) < 0) {
        report("cannot start rank %d: %s; raise 'ulimit -n'", rank, strerror(errno));
        return CLI_FAILED;
    }
    pid_t child = fork();
    if (child == 0) {
        become_rank(plan, rank);
        _exit(write(failure[1], &(int){errno}, sizeof(int)) < 0 ? CLI_FAILED : STATUS_NOT_FOUND);
    }
    int error = errno;
    close(failure[1]);
    bool exec_failed = read(failure[0], &error, sizeof error) == sizeof error;
    close(failure[0]);
    if (child < 0) {
        report("cannot start rank %d: %s; use fewer ranks or raise 'ulimit -u'", rank,
               strerror(error));
        return CLI_FAILED;
    }
    *pid = child;
    if (!exec_failed)
        return 0;
    report("cannot run '%s': %s", plan->argv[0], strerror(error));
    return error == ENOENT ? STATUS_NOT_FOUND : STATUS_NOT_EXECUTABLE;
}

int spawn_ranks(struct spawn_plan *plan, pid_t *pids)
{
    int ranks = plan->options->ranks;
    plan->keeper = getpid();
    plan->group = getpgrp();
    /* The network comes before the port, which must lie in the same namespace. */
    if (!make_key() || !dpdk_network_create(&plan->network, ranks) || !reserve_rendezvous())
        return CLI_FAILED;
    /* These describe a job on other hosts. */
    unsetenv("GW_MEMBERS");
    unsetenv("GW_REJOIN");
    cores_read(&plan->cores);
    int status = 0;
    for (int rank = 0; rank < ranks && status == 0; rank++)
        status = spawn_rank(plan, rank, &pids[rank]);
    plan->started = true;
    return status;
}
