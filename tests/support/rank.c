#include "tests/support/rank.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* ---- Steps that bypass the library ---- */

bool may_use(const struct rank *r, const char *driver)
{
    return strstr(strcmp(r->driver, "auto") == 0 ? "shm,verbs,tcp" : r->driver, driver) != NULL;
}

size_t scaled(const struct rank *r, size_t amount)
{
    return (amount + r->board->scale - 1) / r->board->scale;
}

double patient(const struct rank *r, double seconds)
{
    return seconds * r->board->patience;
}

size_t striped(size_t count)
{
    size_t least = 140000;
    bool one_lane = strcmp(gw_setting_value(NULL, "GW_LANES", NULL), "1") == 0;
    return one_lane || count > least ? count : least;
}

void post(struct rank *r, unsigned counter)
{
    counter_raise(&r->board->counters[counter]);
}

unsigned posted(struct rank *r, unsigned counter)
{
    return atomic_load(&r->board->counters[counter]);
}

void rank_await(struct rank *r, unsigned counter, unsigned value)
{
    counter_await(&r->board->counters[counter], value);
}

void rank_meet(struct rank *r)
{
    unsigned size = (unsigned)r->size;
    unsigned meeting = counter_raise(&r->board->arrivals) / size;
    counter_await(&r->board->arrivals, (meeting + 1) * size);
}

void rank_agree(struct rank *r, uint64_t value, const char *place)
{
    atomic_store(&r->board->seats[r->id].value, value);
    rank_meet(r);
    if (atomic_load(&r->board->seats[0].value) != value)
        check_failed(place, "differs from rank 0's");
    rank_meet(r);
}

static _Noreturn void be_killed(struct rank *r, enum verdict verdict)
{
    atomic_store(&r->board->seats[r->id].verdict, verdict);
    kill(getpid(), SIGKILL);
    for (;;)
        pause();
}

void rank_die(struct rank *r)
{
    be_killed(r, VERDICT_DOOMED);
}

void rank_restart(struct rank *r)
{
    be_killed(r, VERDICT_RESTART);
}

void rank_skip(struct rank *r, const char *why)
{
    if (r->id == 0)
        fprintf(stderr, "skipped: %s\n", why);
    atomic_store(&r->board->seats[r->id].verdict, VERDICT_SKIPPED);
}

/* ---- Workers ---- */

static void *worker_main(void *argument)
{
    struct worker *worker = argument;
    check_adopt(worker->rank->id, &worker->rank->board->seats[worker->rank->id]);
    worker->run(worker);
    return NULL;
}

void worker_start(struct worker *worker, struct rank *r, void (*run)(struct worker *), int index,
                  void *shared)
{
    *worker = (struct worker){.rank = r, .index = index, .shared = shared, .run = run};
    EQUAL(pthread_create(&worker->thread, NULL, worker_main, worker), 0);
}

void worker_join(struct worker *worker)
{
    EQUAL(pthread_join(worker->thread, NULL), 0);
}

void workers_run(struct rank *r, void (*run)(struct worker *), int count, void *shared)
{
    struct worker *workers = calloc((size_t)count, sizeof *workers);
    CHECK(workers);
    for (int i = 0; i < count; i++)
        worker_start(&workers[i], r, run, i, shared);
    for (int i = 0; i < count; i++)
        worker_join(&workers[i]);
    free(workers);
}

/* ---- Joining the job ---- */

static int allgather_between_threads(void *context, const void *mine, void *all, size_t bytes)
{
    static const void *parts[BOARD_RANKS];
    struct rank *r = context;
    parts[r->id] = mine;
    rank_meet(r);
    for (int peer = 0; peer < r->size; peer++)
        memcpy((char *)all + (size_t)peer * bytes, parts[peer], bytes);
    rank_meet(r);
    return 0;
}

static void set_number(gw_config *config, const char *name, int value)
{
    char text[16];
    snprintf(text, sizeof text, "%d", value);
    OK(gw_config_set(config, name, text));
}

gw_config *rank_config(struct rank *r)
{
    gw_config *config;
    OK(gw_config_new(&config));
    if (!r->is_thread)
        return config;
    set_number(config, "GW_RANK", r->id);
    set_number(config, "GW_SIZE", r->size);
    OK(gw_config_set(config, "GW_KEY", r->folder));
    OK(gw_config_set(config, "GW_DRIVER", r->driver));
    OK(gw_config_set(config, "GW_ADDRESS", "127.0.0.1"));
    if (r->test->flags & OPENS_ITSELF)
        OK(gw_config_set(config, "GW_RENDEZVOUS", r->board->rendezvous));
    else
        OK(gw_config_set_allgather(config, allgather_between_threads, r));
    return config;
}

void rank_open(struct rank *r)
{
    gw_config *config = r->is_thread ? rank_config(r) : NULL;
    OK(gw_open(config, &r->comm));
    gw_config_free(config);
    EQUAL(gw_rank(r->comm), r->id);
    EQUAL(gw_size(r->comm), r->size);
}

void rank_close(struct rank *r)
{
    int result = STEP(gw_close(r->comm));
    r->comm = NULL;
    /* What was sent to a rank that then died may not have arrived. */
    if (!(result == -ETIMEDOUT && (r->test->flags & SIGNALLED)))
        RETURNS(result, 0);
}

/* ---- Running a case ---- */

static struct board *join_board(const char *folder)
{
    struct board *board = board_map(folder);
    CHECK_THAT(board, "cannot map the board in %s: %s", folder, strerror(errno));
    return board;
}

/* Should the harness itself be killed, its ranks still end. */
static void limit_lifetime(const struct board *board)
{
    alarm(board->time_limit + 60);
}

static struct rank make_rank(const struct test_case *test, const char *folder, struct board *board,
                             int id)
{
    return (struct rank){
        .id = id,
        .size = board->ranks,
        .next = (id + 1) % board->ranks,
        .previous = (id + board->ranks - 1) % board->ranks,
        .variant = test->variant,
        .driver = board->driver,
        .folder = folder,
        .edges = board->edges,
        .test = test,
        .board = board,
    };
}

static void run_case(struct rank *r)
{
    struct board_seat *seat = &r->board->seats[r->id];
    check_adopt(r->id, seat);
    atomic_store(&seat->pid, getpid());
    if (!(r->test->flags & OPENS_ITSELF) && r->life == 0)
        rank_open(r);
    r->test->run(r);
    if (r->comm)
        rank_close(r);
    check_step("finished");
    int none = VERDICT_NONE;
    atomic_compare_exchange_strong(&seat->verdict, &none, VERDICT_PASSED);
}

/* Stand between a rank and the launcher, so that only an unplanned death ends the job. */
static int supervise(pid_t child, struct board_seat *seat)
{
    int status;
    CHECK(waitpid(child, &status, 0) == child);
    if (WIFEXITED(status))
        return WEXITSTATUS(status);
    CHECK_THAT(WTERMSIG(status) == SIGKILL && atomic_load(&seat->verdict) >= VERDICT_DOOMED,
               "ended by SIG%s after %s", sigabbrev_np(WTERMSIG(status)), board_step(seat));
    return 0;
}

int rank_run_process(const struct test_case *test, const char *folder)
{
    struct board *board = join_board(folder);
    const char *id = getenv("GW_RANK");
    CHECK(id);
    struct rank rank = make_rank(test, folder, board, (int)strtol(id, NULL, 10));
    CHECK(rank.id >= 0 && rank.id < board->ranks);
    /* A launcher may give each host a driver of its own. */
    const char *driver = getenv("GW_DRIVER");
    rank.driver = driver ? driver : rank.driver;
    check_adopt(rank.id, NULL);
    limit_lifetime(board);
    for (struct board_seat *seat = &board->seats[rank.id]; test->flags & SIGNALLED; rank.life++) {
        pid_t child = fork();
        CHECK(child >= 0);
        if (child == 0) {
            prctl(PR_SET_PDEATHSIG, SIGKILL);
            break;
        }
        int status = supervise(child, seat), restart = VERDICT_RESTART;
        if (!atomic_compare_exchange_strong(&seat->verdict, &restart, VERDICT_NONE))
            return status;
        EQUAL(setenv("GW_REJOIN", "auto", 1), 0);
    }
    run_case(&rank);
    return 0;
}

static void run_case_on_thread(struct worker *worker)
{
    run_case(worker->rank);
}

int rank_run_threads(const struct test_case *test, const char *folder)
{
    static struct rank ranks[BOARD_RANKS];
    static struct worker threads[BOARD_RANKS];
    struct board *board = join_board(folder);
    limit_lifetime(board);
    for (int id = 0; id < board->ranks; id++) {
        ranks[id] = make_rank(test, folder, board, id);
        ranks[id].is_thread = true;
        worker_start(&threads[id], &ranks[id], run_case_on_thread, 0, NULL);
    }
    for (int id = 0; id < board->ranks; id++)
        worker_join(&threads[id]);
    return 0;
}
