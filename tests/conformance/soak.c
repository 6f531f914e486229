/*
 * Faults at seeded moments among ranks that run rounds, for soak.sh. The survivors must know in
 * time, stay inside the convex hull, and come to agree again.
 */
#include <math.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/conformance/cases.h"
#include "tests/support/healing.h"
#include "tests/support/membership.h"

enum counter {
    STRUCK,
    SETTLED, /* ranks that wait for nothing more to happen */
    WOKEN,
    FETCHING,
    LAST_ROUND, /* one for each side of a cut */
};

enum draw {
    DRAW_VICTIM,
    DRAW_SECOND,
    DRAW_PLOT,
    DRAW_MOMENT, /* and those after it */
};

#define LAST_ROUND_IS_FIXED (1U << 31)
#define SHARDS(count) ((count)*SLOT_BYTES / sizeof(float) + 5)

/* Seeds take these in turn. Their number is prime, so each meets every driver and kind of fault. */
/* clang-format off */
static const struct setting settings[31] = {
    {.graph = "ring", .codec = "none", .count = SHARDS(3)},
    {.graph = "ring", .codec = "topk:0.25"},
    {.graph = "hypercube", .codec = "none", .count = SHARDS(4)},
    {.graph = "ring", .codec = "bf16", .agreement = 0.02},
    {.graph = "star", .codec = "none"},
    {.graph = "ring", .codec = "sign"},
    {.graph = "one-peer", .codec = "none", .overlaps = true},
    {.graph = "ring", .codec = "int8", .agreement = 0.02, .count = SHARDS(2)},
    {.graph = "full", .codec = "none", .count = SHARDS(1)},
    {.graph = "star", .codec = "randk:0.25"},
    {.graph = "ring", .codec = "none", .deadline = 0.05, .moves_mean = true},
    {.graph = "ring", .codec = "zstd"},
    {.graph = "exponential", .codec = "none"},
    {.graph = "ring", .codec = "fp16", .method = "choco", .count = SHARDS(2)},
    {.graph = "dynamic:2", .codec = "none"},
    {.graph = "ring", .codec = "int4", .method = "feedback", .agreement = 0.2},
    {.graph = "torus", .codec = "none"},
    {.graph = "torus", .codec = "topk:0.25+int8", .overlaps = true},
    {.graph = "one-peer", .codec = "none", .push_sum = true, .moves_mean = true},
    {.graph = "ring", .codec = "qsgd:4", .agreement = 0.3},
    {.graph = "regular:3", .codec = "none"},
    {.graph = "star", .codec = "lz4"},
    {.graph = "epidemic:2", .codec = "none", .moves_mean = true},
    {.graph = "ring", .codec = "qsgd:2"},
    {.graph = "one-peer", .codec = "none", .deadline = 0.05, .moves_mean = true, .count = SHARDS(2)},
    {.graph = "ring", .codec = "topk:0.25", .method = "partial", .moves_mean = true},
    {.graph = "small-world:2:0.3", .codec = "none"},
    {.graph = "one-peer", .codec = "fp16", .agreement = 0.002},
    {.graph = "star", .codec = "none", .push_sum = true, .moves_mean = true},
    {.graph = "one-peer", .codec = "topk:0.25", .method = "partial-own", .moves_mean = true},
    {.graph = "full", .codec = "topk:0.5"},
};
/* clang-format on */

/* What is to happen. Sets of ranks are bits. */
struct plot {
    const struct setting *setting;
    unsigned victims;
    unsigned returners; /* among them */
    int signal;
    unsigned last_round; /* this rank's counter */
    unsigned settlers;   /* how many ranks post SETTLED */
};

static bool has(unsigned ranks, int rank)
{
    return ranks >> rank & 1;
}

static unsigned count_of(unsigned ranks)
{
    return (unsigned)__builtin_popcount(ranks);
}

static unsigned draw_rank(struct rank *r, enum draw what)
{
    return 1U << fault_draw(r, what, (uint64_t)r->size);
}

static struct plot make_plot(struct rank *r, int signal, unsigned victims, unsigned returners)
{
    return (struct plot){.setting = &settings[fault_seed(r) % COUNT_OF(settings)],
                         .victims = victims,
                         .returners = returners,
                         .signal = signal,
                         .last_round = LAST_ROUND,
                         .settlers = (unsigned)r->size - count_of(victims & ~returners)};
}

/* From 30 us to 60 ms, and each doubling is as likely. */
static void await_moment(struct rank *r)
{
    uint64_t what = DRAW_MOMENT + (uint64_t)(r->life * r->size + r->id);
    sleep_seconds(30e-6 * pow(2, (double)fault_draw(r, what, 1100) / 100));
}

static void strike(struct worker *worker)
{
    struct rank *r = worker->rank;
    const struct plot *plot = worker->shared;
    await_moment(r);
    if (r->life == 0)
        fault_note(r);
    if (plot->signal == SIGSTOP)
        EQUAL(raise(SIGSTOP), 0);
    else if (has(plot->returners, r->id))
        rank_restart(r);
    else
        rank_die(r);
}

/* ---- Rounds until all has happened ---- */

/* Whoever settles last fixes the last round, from the highest that any rank has started. */
static bool may_start(struct rank *r, const struct plot *plot, uint64_t round)
{
    atomic_uint *last = &r->board->counters[plot->last_round];
    if (posted(r, SETTLED) == plot->settlers)
        atomic_fetch_or(last, LAST_ROUND_IS_FIXED);
    unsigned known = atomic_load(last);
    while (known < round && !atomic_compare_exchange_weak(last, &known, (unsigned)round))
        continue;
    return known < LAST_ROUND_IS_FIXED || round < known - LAST_ROUND_IS_FIXED + REPAIR_ROUNDS;
}

static void run_until_settled(struct consensus *c, const struct plot *plot)
{
    struct rank *r = c->rank;
    while (may_start(r, plot, gw_gossip_round(c->gossip))) {
        OK(try_round(c, plot->setting));
        /* Without this a rank that is alone would run ahead by many thousands of rounds. */
        if (posted(r, SETTLED) < plot->settlers && posted(r, STRUCK))
            sleep_seconds(0.002);
    }
}

/* On a thread of its own, so that the time does not depend on what the rounds wait for. */
static void watch(struct worker *worker)
{
    struct rank *r = worker->rank;
    const struct plot *plot = worker->shared;
    unsigned unknown = plot->victims;
    gw_member_status member;
    for (uint64_t epoch = 0; unknown; unknown &= ~(1U << member.rank)) {
        do
            EQUAL(gw_members_next(r->comm, &epoch, GW_DEFAULT_TIMEOUT, &member), 0);
        while (member.state < GW_RANK_SILENT && member.incarnation == 0);
        CHECK_THAT(has(plot->victims, member.rank), "rank %d %s", member.rank, member.reason);
        if (has(unknown, member.rank))
            known_within(r, member.rank, 1 + (plot->signal == SIGSTOP) * r->test->peer_timeout);
        post(r, STRUCK);
        /* The others may not have heard yet. */
        if (plot->signal == SIGSTOP && counter_raise(&r->board->counters[WOKEN]) == 0)
            EQUAL(kill(atomic_load(&r->board->seats[member.rank].pid), SIGCONT), 0);
    }
    post(r, SETTLED);
}

static void finish(struct consensus *c, const struct plot *plot)
{
    struct rank *r = c->rank;
    gw_comm *survivors;
    for (int rank = 0; rank < r->size; rank++)
        if (has(plot->returners, rank))
            AWAIT_MEMBER(r, rank, (uint32_t)atomic_load(&r->board->seats[rank].value), 0);
    OK(gw_shrink(r->comm, &survivors, NULL));
    EQUAL(gw_size(survivors), plot->settlers);
    check_repair(c, plot->setting, survivors);
    consensus_close(c);
    leave_together(r, (int)plot->settlers);
    OK(gw_close(survivors));
}

static void survive(struct consensus *c, struct plot *plot)
{
    struct worker watcher;
    worker_start(&watcher, c->rank, watch, 0, plot);
    run_until_settled(c, plot);
    worker_join(&watcher);
    finish(c, plot);
}

/* For a rank that has just rejoined. */
static void come_back(struct rank *r, struct plot *plot, struct worker *striker)
{
    post(r, FETCHING);
    struct consensus c = open_with(r, plot->setting);
    while (striker)
        OK(try_round(&c, plot->setting));
    gw_member_status own;
    OK(gw_member(r->comm, r->id, &own));
    atomic_store(&r->board->seats[r->id].value, own.incarnation);
    /* The last round must not be fixed below this rank's first. */
    CHECK(may_start(r, plot, gw_gossip_round(c.gossip)));
    post(r, SETTLED);
    run_until_settled(&c, plot);
    finish(&c, plot);
}

/* Returns on a victim, when its round has failed. */
static bool play(struct rank *r, struct plot *plot, void (*striker_runs)(struct worker *))
{
    struct consensus c = open_with(r, plot->setting);
    MEET(r);
    if (!has(plot->victims, r->id)) {
        survive(&c, plot);
        return false;
    }
    struct worker striker;
    worker_start(&striker, r, striker_runs, 0, plot);
    int result;
    while ((result = try_round(&c, plot->setting)) == 0)
        if (posted(r, STRUCK))
            sleep_seconds(0.002);
    RETURNS(result, -ECONNRESET);
    ERROR_MENTIONS("gone on without");
    worker_join(&striker);
    consensus_close(&c);
    return true;
}

/* ---- Kills and freezes ---- */

/* The links may not be made yet, and the second death may fall into the first one's repair. */
static void soak_kill(struct rank *r)
{
    struct plot plot =
        make_plot(r, SIGKILL, draw_rank(r, DRAW_VICTIM) | draw_rank(r, DRAW_SECOND), 0);
    CHECK(!play(r, &plot, strike));
}

static void strike_once_a_rank_fetches(struct worker *worker)
{
    AWAIT(worker->rank, FETCHING, 1);
    strike(worker);
}

/* The victim is restarted at once, while the repairs are under way. */
static void soak_restart(struct rank *r)
{
    enum {
        TWO_RETURN,
        DIES_AGAIN_IN_OPEN,
        DIES_AGAIN_LATER,
        DONOR_DIES,
        PLOTS
    };
    uint64_t twist = fault_draw(r, DRAW_PLOT, PLOTS);
    int victim = __builtin_ctz(draw_rank(r, DRAW_VICTIM)), donor = (victim + 1) % r->size;
    unsigned returners = 1U << victim | (twist == TWO_RETURN ? draw_rank(r, DRAW_SECOND) : 0);
    struct plot plot =
        make_plot(r, SIGKILL, returners | (twist == DONOR_DIES ? 1U << donor : 0), returners);
    if (r->life == 0) {
        CHECK(!play(r, &plot, has(returners, r->id) ? strike : strike_once_a_rank_fetches));
        return;
    }
    struct worker striker;
    bool doomed = r->life == 1 && (twist == DIES_AGAIN_IN_OPEN || twist == DIES_AGAIN_LATER);
    if (doomed && twist == DIES_AGAIN_IN_OPEN)
        worker_start(&striker, r, strike, 0, &plot);
    rank_open(r);
    if (doomed && twist == DIES_AGAIN_LATER)
        worker_start(&striker, r, strike, 0, &plot);
    come_back(r, &plot, doomed ? &striker : NULL);
}

/* The victim wakes as soon as one rank has given it up, learns so, and may rejoin. */
static void soak_freeze(struct rank *r)
{
    unsigned victim = draw_rank(r, DRAW_VICTIM);
    struct plot plot = make_plot(r, SIGSTOP, victim, fault_draw(r, DRAW_PLOT, 2) ? victim : 0);
    if (!play(r, &plot, strike) || !plot.returners)
        return;
    rank_close(r);
    EQUAL(setenv("GW_REJOIN", "auto", 1), 0);
    rank_open(r);
    come_back(r, &plot, NULL);
}

/* The kill falls into opening a second handle, into a round, or into closing. */
static void soak_kill_in_open_or_close(struct rank *r)
{
    struct plot plot =
        make_plot(r, SIGKILL, draw_rank(r, DRAW_VICTIM) | draw_rank(r, DRAW_SECOND), 0);
    bool doomed = has(plot.victims, r->id), in_open = fault_draw(r, DRAW_PLOT, 2);
    struct consensus c = open_with(r, plot.setting);
    struct worker striker;
    MEET(r);
    if (doomed && in_open)
        worker_start(&striker, r, strike, 0, &plot);

    /* This may succeed on some ranks only. */
    for (int result = 0; in_open && result == 0;) {
        gw_gossip *spare;
        result = STEP(gw_gossip_open(r->comm, "ring", "none", 1, GW_F32, &spare));
        CHECK(result == 0 || result == -ECONNRESET);
        for (int round = 0; spare && round < 3; round++)
            OK(gw_gossip_average(spare, &(float){1}));
        STEP(gw_gossip_close(spare));
    }
    run_rounds(&c, plot.setting, 5);
    if (doomed) {
        if (!in_open)
            worker_start(&striker, r, strike, 0, &plot);
        consensus_close(&c);
        gw_close(r->comm);
        worker_join(&striker);
    }
    /* A victim has closed or died, and the rounds find out which. */
    run_rounds(&c, plot.setting, REPAIR_ROUNDS);
    post(r, SETTLED);
    run_until_settled(&c, &plot);
    finish(&c, &plot);
}

/* ---- Cuts, on the hosts of tests/network/hosts.sh ---- */

enum cut {
    PARTITION,
    DEAD_PATH,
};

static void change_network(const char *how)
{
    char *arguments[] = {getenv("FAULT_CUT"), (char *)how, NULL};
    pid_t child;
    int status;
    CHECK(arguments[0]);
    EQUAL(posix_spawn(&child, arguments[0], NULL, NULL, arguments, environ), 0);
    EQUAL(waitpid(child, &status, 0), child);
    EQUAL(status, 0);
}

/* Here the victims are the other side. A dead path shows only when something is sent on it. */
static void watch_cut(struct worker *worker)
{
    struct rank *r = worker->rank;
    const struct plot *plot = worker->shared;
    if (r->id == 0) {
        await_moment(r);
        change_network(r->variant == PARTITION ? "partition" : r->driver);
        fault_note(r);
        post(r, STRUCK);
    }
    AWAIT(r, STRUCK, 1);
    if (r->variant == DEAD_PATH && count_of(plot->victims) == 1)
        STEP(gw_send(r->comm, __builtin_ctz(plot->victims), 0, NULL, 0));
    gw_rank_state state = r->variant == PARTITION ? GW_RANK_SILENT : GW_RANK_UNREACHABLE;
    for (int rank = 0; rank < r->size; rank++)
        if (has(plot->victims, rank))
            EQUAL(AWAIT_MEMBER(r, rank, 0, state).state, state);
    known_within(r, 0, 1 + r->test->peer_timeout);
    /* Whatever was held up then arrives, and must harm nobody. */
    if (counter_raise(&r->board->counters[SETTLED]) + 1 == plot->settlers)
        change_network("mend");
}

static void soak_cut(struct rank *r)
{
    if (!getenv("FAULT_CUT")) {
        rank_skip(r, "it needs the network that soak.sh makes");
        return;
    }
    unsigned all = (1U << r->size) - 1, beyond = r->variant == PARTITION ? all & 0xaa : 1U << 3;
    bool side = has(beyond, r->id);
    struct plot plot = make_plot(r, 0, side ? all & ~beyond : beyond, all);
    plot.last_round += side;
    /* Six ranks make no hypercube. */
    if (strcmp(plot.setting->graph, "hypercube") == 0)
        plot.setting = &settings[0];
    struct consensus c = open_with(r, plot.setting);
    gw_comm *own_side;
    struct worker watcher;
    OK(gw_split(r->comm, side, 0, &own_side));
    MEET(r);
    worker_start(&watcher, r, watch_cut, 0, &plot);
    run_until_settled(&c, &plot);
    worker_join(&watcher);
    check_repair(&c, plot.setting, own_side);
    consensus_close(&c);
    leave_together(r, r->size);
    OK(gw_close(own_side));
}

/* Every rank loses a link and none is out, so none may be shunned for what others say of it. */
static void lost_links_leave_the_graph_connected(struct rank *r)
{
    static const char *const graphs[] = {"full", "ring", "one-peer"};
    gw_gossip *handles[COUNT_OF(graphs)];
    for (size_t i = 0; i < COUNT_OF(graphs); i++)
        OK(gw_gossip_open(r->comm, graphs[i], "none", 1, GW_F32, &handles[i]));
    MEET(r);
    if (r->id == 0)
        change_network("links");
    MEET(r);
    for (size_t i = 0; i < COUNT_OF(graphs); i++) {
        check_context("%s", graphs[i]);
        for (int round = 0; round < REPAIR_ROUNDS; round++)
            OK(gw_gossip_average(handles[i], &(float){0}));
        float x = (float)r->id;
        for (int round = 0; round < 150; round++)
            OK(gw_gossip_average(handles[i], &x));
        atomic_store(&r->board->seats[r->id].value, (uint64_t)(1e6 * x));
        MEET(r);
        /* Only undirected graphs keep the mean while ranks differ on whom they can reach. */
        double goal = i < 2 ? (r->size - 1) / 2.0 : 1e-6 * (double)r->board->seats[0].value;
        CHECK_THAT(fabs(x - goal) < 0.01, "it has %g, and not %g", x, goal);
        MEET(r);
    }
    CHECK(gw_members_epoch(r->comm) > 0);
    if (r->id == 0)
        change_network("mend");
}

#define BY_NAME (SIGNALLED | ONLY_BY_NAME)

const struct test_case soak_cases[] = {
    CASE(soak_kill, 8, .flags = BY_NAME),
    CASE(soak_kill_in_open_or_close, 8, .flags = BY_NAME),
    CASE(soak_restart, 8, .flags = BY_NAME),
    CASE(soak_freeze, 8, .flags = BY_NAME, .peer_timeout = 1),
    {"soak_partition", soak_cut, 6, BY_NAME, PARTITION, .peer_timeout = 1},
    {"soak_dead_path", soak_cut, 6, BY_NAME, DEAD_PATH, .peer_timeout = 1},
    CASE(lost_links_leave_the_graph_connected, 6, .flags = BY_NAME, .peer_timeout = 1),
    END_OF_CASES,
};
