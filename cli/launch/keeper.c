#include "cli/launch/keeper.h"

#include <errno.h>
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/launch/descendants.h"
#include "cli/launch/report.h"
#include "cli/launch/spawn.h"

#define DEFAULT_GRACE 3.0
/* Long enough for survivors to print which peer they lost, and for a rank's pipeline to drain. */
#define LINGER_SECONDS 1.0

enum phase {
    RUNNING,
    LINGERING, /* the job is over; processes may still end by themselves */
    STOPPING,  /* they have been asked to end */
    KILLING,
};

struct job {
    const struct launch_options *options;
    struct spawn_plan plan;
    int *restarts; /* by rank: how many it has had */
    pid_t *pids;   /* by rank; 0 when it is not running */
    int running;
    int status;
    enum phase phase;
    double deadline; /* of LINGERING and STOPPING */
};

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static double grace(const struct job *job)
{
    return job->options->grace > 0 ? job->options->grace : DEFAULT_GRACE;
}

static void signal_ranks(const struct job *job, int number)
{
    for (int rank = 0; rank < job->options->ranks; rank++)
        if (job->pids[rank] > 0)
            kill(job->pids[rank], number);
}

static void signal_everyone(const struct job *job, int number)
{
    if (!descendants_signal(number))
        signal_ranks(job, number);
}

/* Phases only advance, so that nothing puts the end off. */
static void enter(struct job *job, enum phase phase)
{
    if (phase <= job->phase)
        return;
    job->phase = phase;
    job->deadline = now() + (phase == LINGERING ? LINGER_SECONDS : grace(job));
}

static void ask_to_end(struct job *job, int number)
{
    signal_everyone(job, number);
    signal_everyone(job, SIGCONT); /* a stopped process handles no signal */
    enter(job, STOPPING);
}

static void report_failure(int rank, pid_t pid, int status)
{
    if (WIFEXITED(status))
        report("rank %d (pid %d) exited with status %d", rank, pid, WEXITSTATUS(status));
    else
        report("rank %d (pid %d) was killed by signal %d (%s)%s", rank, pid, WTERMSIG(status),
               strsignal(WTERMSIG(status)), WCOREDUMP(status) ? " and dumped core" : "");
}

/* Only while there is a job to rejoin. */
static bool restart(struct job *job, int rank)
{
    if (job->phase != RUNNING || job->running == 1 || job->restarts[rank] >= job->options->restarts)
        return false;
    report("restarting rank %d (%d of %d)", rank, ++job->restarts[rank], job->options->restarts);
    return spawn_rank(&job->plan, rank, &job->pids[rank]) == 0;
}

static void rank_ended(struct job *job, int rank, int status)
{
    int code = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    if (code != 0 && job->phase < STOPPING)
        report_failure(rank, job->pids[rank], status);
    if (code != 0 && restart(job, rank))
        return;
    bool follows = job->options->follows_rank_0;
    if (job->status == 0 && (!follows || rank == 0))
        job->status = code;
    job->pids[rank] = 0;
    job->running--;
    if (job->running == 0 || (follows ? rank == 0 : code != 0 && !job->options->keep_going))
        enter(job, LINGERING);
}

static bool reap(struct job *job, pid_t which)
{
    int status;
    pid_t pid;
    while ((pid = waitpid(which, &status, WNOHANG)) > 0)
        for (int rank = 0; rank < job->options->ranks; rank++)
            if (job->pids[rank] == pid)
                rank_ended(job, rank, status);
    return pid == 0;
}

/* Returns whether any process is left. */
static bool reap_children(struct job *job, int child_signals)
{
    /* The pending signal names the child that ended first, which is the one to blame. */
    struct signalfd_siginfo first;
    if (read(child_signals, &first, sizeof first) == sizeof first && first.ssi_pid > 0)
        reap(job, (pid_t)first.ssi_pid);
    return reap(job, -1);
}

static void hear_launcher(struct job *job, int launcher)
{
    struct keeper_signal heard;
    if (read(launcher, &heard, sizeof heard) != sizeof heard)
        enter(job, KILLING);
    else if (heard.number == SIGUSR1 || heard.number == SIGUSR2)
        signal_ranks(job, heard.number);
    else if (heard.from_keyboard)
        enter(job, job->phase == STOPPING ? KILLING : STOPPING);
    else
        ask_to_end(job, heard.number);
}

static void pass_deadline(struct job *job)
{
    const char *plural = job->running == 1 ? "" : "s";
    if (job->phase == LINGERING) {
        if (job->running > 0 && job->status != 0)
            report("ending the %d remaining rank%s", job->running, plural);
        ask_to_end(job, SIGTERM);
    } else {
        if (job->running > 0)
            report("killing %d rank%s that did not end within %g s", job->running, plural,
                   grace(job));
        enter(job, KILLING);
    }
}

static void watch(struct job *job, int launcher, int child_signals)
{
    while (job->phase != KILLING && reap_children(job, child_signals)) {
        struct pollfd fds[] = {{launcher, POLLIN, 0}, {child_signals, POLLIN, 0}};
        double wait = job->phase == RUNNING ? -1 : ceil(fmax(job->deadline - now(), 0) * 1e3);
        if (poll(fds, 2, (int)wait) > 0 && fds[0].revents)
            hear_launcher(job, launcher);
        else if (job->phase != RUNNING && now() >= job->deadline)
            pass_deadline(job);
    }
}

/*
 * The ranks stay in the terminal's group. We leave it, to outlive a kill of that group. If we stay
 * in the session, the last rank's exit can orphan the group, and the kernel then hangs up the
 * caller's stopped processes. But only from within it can a restarted rank join the group.
 */
static void leave_the_group(const struct job *job)
{
    if (job->options->restarts > 0)
        setpgid(0, 0);
    else
        setsid();
}

static void start_and_watch(struct job *job, int launcher)
{
    /* Only the launcher takes signals. Blocking SIGTTOU also lets us write from the background. */
    sigset_t all, child;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &job->plan.mask);
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    int child_signals = signalfd(-1, &child, SFD_CLOEXEC | SFD_NONBLOCK);
    if (child_signals < 0) {
        report("cannot watch the ranks: %s", strerror(errno));
        job->status = CLI_FAILED;
        return;
    }
    job->status = spawn_ranks(&job->plan, job->pids);
    if (job->status == 0) {
        leave_the_group(job);
        job->running = job->options->ranks;
        watch(job, launcher, child_signals);
    }
    close(child_signals);
}

int keeper_run(const struct launch_options *options, char *const *argv, int launcher)
{
    prctl(PR_SET_NAME, "gw-keeper");
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    struct job job = {.options = options,
                      .plan = {.options = options, .argv = argv},
                      .restarts = calloc((size_t)options->ranks, sizeof(int)),
                      .pids = calloc((size_t)options->ranks, sizeof(pid_t))};
    if (job.pids && job.restarts) {
        start_and_watch(&job, launcher);
        signal_ranks(&job, SIGKILL);
        descendants_kill();
    } else {
        report("cannot start the job: out of memory");
        job.status = CLI_FAILED;
    }
    bool cut_short = options->follows_rank_0 && job.running > 0 ? job.pids[0] > 0 : job.running > 0;
    cores_free(&job.plan.cores);
    free(job.restarts);
    free(job.pids);
    return job.status == 0 && cut_short ? 128 + SIGKILL : job.status;
}
