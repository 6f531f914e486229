#include "tests/support/job.h"

#include <arpa/inet.h>
#include <errno.h>
#include <ftw.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/board.h"

enum {
    DEBUGGER_SECONDS = 30,
    GRACE_SECONDS = 5,
    STILL_RUNNING = -1
};

struct job {
    const struct job_options *options;
    const struct test_case *test;
    char folder[PATH_MAX];
    struct board *board;
    int port_holder;
};

static bool complain(const char *what, const char *subject)
{
    fprintf(stderr, "cannot %s %s: %s\n", what, subject, strerror(errno));
    return false;
}

/* ---- Processes ---- */

static void set_timeout(const struct job *job, const char *name, double seconds)
{
    char text[32];
    snprintf(text, sizeof text, "%g", seconds * job->options->patience);
    if (seconds > 0)
        setenv(name, text, 1);
}

/* `job` may be NULL, for a program that needs none of a case's settings. */
static pid_t spawn(const char *const *argv, const struct job *job)
{
    fflush(NULL);
    pid_t pid = fork();
    if (pid != 0)
        return pid;
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    if (job) {
        set_timeout(job, "GW_PEER_TIMEOUT", job->test->peer_timeout);
        set_timeout(job, "GW_CONNECT_TIMEOUT", job->test->connect_timeout);
        set_timeout(job, "GW_OP_TIMEOUT", job->test->op_timeout);
    }
    execvp(argv[0], (char *const *)argv);
    complain("run", argv[0]);
    _exit(127);
}

/* The exit status as a shell gives it, or STILL_RUNNING. */
static int wait_for(pid_t pid, double seconds)
{
    for (double deadline = seconds_now() + seconds; seconds_now() < deadline;) {
        int status;
        if (waitpid(pid, &status, WNOHANG) == pid)
            return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
        sleep_seconds(0.005);
    }
    return STILL_RUNNING;
}

static void stop(pid_t pid)
{
    kill(pid, SIGTERM);
    if (wait_for(pid, GRACE_SECONDS) != STILL_RUNNING)
        return;
    kill(pid, SIGKILL);
    waitpid(pid, NULL, 0);
}

static bool succeeds(const char *const *argv, double seconds)
{
    pid_t pid = spawn(argv, NULL);
    if (pid < 0)
        return complain("start", argv[0]);
    int status = wait_for(pid, seconds);
    if (status == STILL_RUNNING)
        stop(pid);
    return status == 0;
}

bool job_can_launch(const struct job_options *options, int ranks)
{
    char count[16];
    snprintf(count, sizeof count, "%d", ranks);
    const char *argv[] = {options->launcher, "run", "-n",   count, "--driver",
                          options->driver,   "--",  "true", NULL};
    return succeeds(argv, options->time_limit);
}

/* ---- Preparing ---- */

/* A socket that is bound and never listens keeps the port from others, but not from rank 0. */
static bool reserve_port(struct job *job)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t length = sizeof address;
    int on = 1;
    job->port_holder = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (job->port_holder < 0 || bind(job->port_holder, (struct sockaddr *)&address, length) != 0 ||
        setsockopt(job->port_holder, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
        getsockname(job->port_holder, (struct sockaddr *)&address, &length) != 0)
        return complain("reserve", "a loopback port");
    snprintf(job->board->rendezvous, sizeof job->board->rendezvous, "127.0.0.1:%d",
             ntohs(address.sin_port));
    return true;
}

static bool write_graph(struct job *job)
{
    char *path = job->board->edges;
    if (job->options->edges)
        return realpath(job->options->edges, path) || complain("find", job->options->edges);
    snprintf(path, PATH_MAX, "%s/graph.edges", job->folder);
    FILE *file = fopen(path, "w");
    if (!file)
        return complain("write", path);
    job->test->write_graph(file);
    return fclose(file) == 0 || complain("write", path);
}

static bool take_size_from_graph(struct board *board)
{
    FILE *file = fopen(board->edges, "r");
    if (!file)
        return complain("read", board->edges);
    char line[32];
    long nodes = fgets(line, sizeof line, file) ? strtol(line, NULL, 10) : 0;
    fclose(file);
    if (nodes < 1 || nodes > BOARD_RANKS) {
        fprintf(stderr, "%s must start with a node count from 1 to %d\n", board->edges,
                BOARD_RANKS);
        return false;
    }
    board->ranks = (int)nodes;
    return true;
}

static bool prepare(struct job *job)
{
    struct board *board = job->board = board_map(job->folder);
    if (!board)
        return complain("make a board in", job->folder);
    board->ranks = job->test->ranks;
    board->scale = job->options->scale;
    board->patience = job->options->patience;
    board->time_limit = 1 + (unsigned)job->options->time_limit;
    snprintf(board->driver, sizeof board->driver, "%s", job->options->driver);
    if (job->test->write_graph && !(write_graph(job) && take_size_from_graph(board)))
        return false;
    return !job->options->threads || reserve_port(job);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status;
    (void)kind;
    (void)walk;
    return remove(path);
}

static void clean_up(struct job *job)
{
    if (job->port_holder >= 0)
        close(job->port_holder);
    if (job->board)
        board_unmap(job->board);
    nftw(job->folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

/* ---- Running and judging ---- */

static pid_t start(const struct job *job)
{
    char self[PATH_MAX];
    if (!realpath("/proc/self/exe", self))
        return -1;
    if (job->options->threads)
        return spawn((const char *[]){self, "--threads-of", job->test->name, job->folder, NULL},
                     job);
    char count[16];
    snprintf(count, sizeof count, "%d", job->board->ranks);
    return spawn((const char *[]){job->options->launcher, "run", "-n", count, "--driver",
                                  job->options->driver, "--", self, "--rank-of", job->test->name,
                                  job->folder, NULL},
                 job);
}

static void print_steps(struct board *board)
{
    for (int rank = 0; rank < board->ranks; rank++)
        fprintf(stderr, "    rank %d was at %s\n", rank, board_step(&board->seats[rank]));
}

static void print_stacks(const struct job *job)
{
    int processes = job->options->threads ? 1 : job->board->ranks;
    for (int rank = 0; rank < processes; rank++) {
        struct board_seat *seat = &job->board->seats[rank];
        if (seat->pid == 0 || (!job->options->threads && seat->verdict != VERDICT_NONE))
            continue;
        char pid[16];
        snprintf(pid, sizeof pid, "%d", atomic_load(&seat->pid));
        fprintf(stderr, "---- the process of rank %d ----\n", rank);
        succeeds((const char *[]){"gdb", "-batch", "-p", pid, "-ex", "thread apply all bt", NULL},
                 DEBUGGER_SECONDS);
    }
}

static enum job_result judge(struct board *board, int status)
{
    enum job_result result = status == 0 ? JOB_PASSED : JOB_FAILED;
    for (int rank = 0; rank < board->ranks && result != JOB_FAILED; rank++) {
        if (board->seats[rank].verdict == VERDICT_NONE)
            result = JOB_FAILED;
        else if (board->seats[rank].verdict == VERDICT_SKIPPED)
            result = JOB_SKIPPED;
    }
    if (result == JOB_FAILED) {
        fprintf(stderr, "the job failed, with exit status %d\n", status);
        print_steps(board);
    }
    return result;
}

static enum job_result run_prepared(const struct job *job)
{
    pid_t pid = start(job);
    if (pid < 0) {
        complain("start", "the job");
        return JOB_FAILED;
    }
    int status = wait_for(pid, job->options->time_limit);
    if (status != STILL_RUNNING)
        return judge(job->board, status);
    fprintf(stderr, "the job hangs: it has not ended after %g s\n", job->options->time_limit);
    print_steps(job->board);
    if (job->options->backtrace)
        print_stacks(job);
    stop(pid);
    return JOB_FAILED;
}

enum job_result job_run(const struct job_options *options, const struct test_case *test)
{
    struct job job = {.options = options, .test = test, .port_holder = -1};
    const char *temporary = getenv("TMPDIR");
    snprintf(job.folder, sizeof job.folder, "%s/gradwire-test-XXXXXX",
             temporary ? temporary : "/tmp");
    if (!mkdtemp(job.folder)) {
        complain("make", job.folder);
        return JOB_FAILED;
    }
    enum job_result result = prepare(&job) ? run_prepared(&job) : JOB_FAILED;
    clean_up(&job);
    return result;
}
