/* The library is a guest in the caller's process. */
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "tests/conformance/cases.h"
#include "tests/support/averaging.h"
#include "tests/support/footprint.h"
#include "tests/support/reduction.h"

static void use_everything(struct rank *r, uint64_t seed)
{
    pass_around(r, 1, LARGE_BYTES, 2 * seed);
    pass_around(r, 1, LARGE_BYTES, 2 * seed + 1);
    sum_and_check(r, 30000, seed);
    struct averaging a = averaging_open(r, "ring", "int8", GW_F32, 30000, POOL);
    averaging_round(&a, seed);
    averaging_close(&a);
}

/* ---- What is left behind ---- */

static void do_nothing(struct worker *worker)
{
    (void)worker;
}

static void guest_leaves_nothing_behind(struct rank *r)
{
    char home[PATH_MAX];
    snprintf(home, sizeof home, "%s/home%d", r->folder, r->id);
    CHECK(mkdir(home, 0700) == 0 && chdir(home) == 0);
    CHECK(setenv("HOME", home, 1) == 0 && setenv("TMPDIR", home, 1) == 0);
    /* The thread sanitizer starts a thread of its own along with the first. */
    workers_run(r, do_nothing, 1, NULL);
    sleep_seconds(0.01);
    /* DPDK's runtime starts once per process and stays, so there the second use is measured. */
    if (may_use(r, "dpdk")) {
        rank_open(r);
        use_everything(r, 0);
        rank_close(r);
    }
    struct footprint before = footprint_now(r);
    rank_open(r);
    use_everything(r, 1);
    EQUAL(count_mappings("/dev/shm/"), 0);
    rank_close(r);
    check_footprint(r, before);
    EQUAL(count_entries(home), 0);
}

static void check_process_state(const cpu_set_t *affinity)
{
    cpu_set_t now;
    EQUAL(sched_getaffinity(0, sizeof now, &now), 0);
    CHECK(CPU_EQUAL(&now, affinity));
    struct sigaction action;
    EQUAL(sigaction(SIGPIPE, NULL, &action), 0);
    CHECK(action.sa_handler == SIG_DFL);
    sigset_t blocked;
    EQUAL(pthread_sigmask(SIG_BLOCK, NULL, &blocked), 0);
    CHECK(sigisemptyset(&blocked));
}

static void guest_leaves_affinity_and_signals(struct rank *r)
{
    /* Undo the launcher's pinning, or pinning by the library would not show. */
    cpu_set_t affinity;
    memset(&affinity, 0xff, sizeof affinity);
    EQUAL(sched_setaffinity(0, sizeof affinity, &affinity), 0);
    EQUAL(sched_getaffinity(0, sizeof affinity, &affinity), 0);
    sigset_t none;
    sigemptyset(&none);
    EQUAL(pthread_sigmask(SIG_SETMASK, &none, NULL), 0);
    CHECK(signal(SIGPIPE, SIG_DFL) != SIG_ERR);

    rank_open(r);
    check_process_state(&affinity);
    use_everything(r, 1);
    check_process_state(&affinity);
    rank_close(r);
    check_process_state(&affinity);
}

/* ---- Signals and idleness ---- */

struct pestering {
    pthread_t target;
    atomic_bool over;
};

static void ignore_signal(int number)
{
    (void)number;
}

static void pester(struct worker *worker)
{
    struct pestering *pestering = worker->shared;
    while (!atomic_load(&pestering->over)) {
        EQUAL(pthread_kill(pestering->target, SIGUSR1), 0);
        sleep_seconds(patient(worker->rank, 0.001));
    }
}

/* Python's handlers, a profiler's timer: none of them makes a call fail or a timeout end early. */
static void guest_rides_out_signals(struct rank *r)
{
    EQUAL(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = ignore_signal}, NULL), 0);
    struct pestering pestering = {.target = pthread_self()};
    struct worker worker;
    worker_start(&worker, r, pester, 0, &pestering);
    sleep_seconds(r->id * 0.05);
    rank_open(r);
    sleep_seconds(r->id * 0.05);
    use_everything(r, 1);
    double start = seconds_now();
    RETURNS(gw_probe(r->comm, r->next, 9, 0.05, &(gw_status){0}), -ETIMEDOUT);
    CHECK(seconds_now() - start >= 0.05);
    OK(gw_barrier(r->comm));
    rank_close(r);
    atomic_store(&pestering.over, true);
    worker_join(&worker);
}

static void guest_sleeps_when_idle(struct rank *r)
{
    use_everything(r, 1);
    MEET(r);
    double idle = patient(r, 0.5);
    clock_t start = clock();
    if (r->id == 0)
        sleep_seconds(idle);
    OK(gw_barrier(r->comm));
    double used = (double)(clock() - start) / CLOCKS_PER_SEC;
    CHECK_THAT(used < idle / 5, "it used %.3f s of CPU in %.3f s", used, idle);
}

/* ---- Forking ---- */

static void use_inherited_handles(struct rank *r, struct averaging *a, gw_request *request)
{
    float value = 0;
    const void *borrowed;
    gw_request *another;
    gw_gossip *gossip;
    RETURNS(gw_send(r->comm, r->next, 1, &value, sizeof value), -EBADF);
    ERROR_MENTIONS("fork");
    RETURNS(gw_recv(r->comm, r->next, 1, &value, sizeof value, NULL), -EBADF);
    RETURNS(gw_recv_borrow(r->comm, r->next, 1, &borrowed, NULL), -EBADF);
    RETURNS(gw_probe(r->comm, r->next, 1, 1, &(gw_status){0}), -EBADF);
    RETURNS(gw_isend(r->comm, r->next, 1, &value, sizeof value, &another), -EBADF);
    RETURNS(gw_wait(&request, 1, NULL), -EBADF);
    RETURNS(gw_barrier(r->comm), -EBADF);
    RETURNS(gw_allreduce(r->comm, &value, &value, 1, GW_F32, GW_SUM), -EBADF);
    RETURNS(gw_gossip_open(r->comm, "ring", "none", 1, GW_F32, &gossip), -EBADF);
    RETURNS(gw_gossip_average(a->gossip, a->x.data), -EBADF);
    /* It would hand out memory that the parent hands out too. */
    CHECK(!gw_alloc(r->comm, 64));
    /* What a child's exit handlers would do. */
    gw_gossip_close(a->gossip);
    gw_free(r->comm, a->x.block);
    int result = STEP(gw_close(r->comm));
    CHECK_THAT(result == 0 || result == -EBADF, "it is %d", result);
}

static void guest_survives_fork(struct rank *r)
{
    struct averaging a = averaging_open(r, "ring", "none", GW_F32, 50000, POOL);
    struct buffer shared = buffer_of(r, POOL, 5000, 1);
    struct buffer in = buffer_new(r, HEAP, LARGE_BYTES, 0);
    gw_request *request;
    averaging_round(&a, 1);
    OK(gw_irecv(r->comm, r->previous, 5, in.data, in.bytes, &request));

    pid_t child = fork();
    CHECK(child >= 0);
    if (child == 0) {
        alarm(r->board->time_limit);
        HOLDS(shared.data, shared.bytes, 1);
        fill(shared.data, shared.bytes, 2);
        use_inherited_handles(r, &a, request);
        _exit(0);
    }
    use_everything(r, 1);
    int status;
    EQUAL(waitpid(child, &status, 0), child);
    EQUAL(status, 0);

    HOLDS(shared.data, shared.bytes, 2);
    averaging_check(&a, 1, NOBODY);
    averaging_round(&a, 2);
    SEND(r, r->next, 5, LARGE_BYTES, 3);
    OK(gw_wait(&request, GW_DEFAULT_TIMEOUT, NULL));
    HOLDS(in.data, in.bytes, 3);
    buffer_free(&in);
    buffer_free(&shared);
    averaging_close(&a);
}

const struct test_case guest_cases[] = {
    CASE(guest_leaves_nothing_behind, 2, .flags = OPENS_ITSELF | OWN_PROCESS),
    CASE(guest_leaves_affinity_and_signals, 2, .flags = OPENS_ITSELF | OWN_PROCESS),
    CASE(guest_rides_out_signals, 2, .flags = OPENS_ITSELF | OWN_PROCESS),
    CASE(guest_sleeps_when_idle, 2, .flags = OWN_PROCESS),
    CASE(guest_survives_fork, 2, .flags = OWN_PROCESS),
    END_OF_CASES,
};
