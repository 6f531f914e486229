/*
 * Every hand-over here has one shape: each side writes its own flag and then reads the other's,
 * both sequentially consistent, so at least one of them sees the other.
 */
#include "engine/core/progress.h"

#include <sched.h>

#include "engine/core/idle.h"

enum {
    BUSY_TURNS_PER_CLOCK = 64,
    NUDGE_TURNS = 64,
    POLLS_PER_TURN = 8,
};

#define NAP GW_MILLISECOND
#define LINGER (500 * GW_MICROSECOND)
#define FOLLOWER_SPIN (2 * GW_MICROSECOND)

static bool is_done(atomic_bool *done)
{
    return atomic_load_explicit(done, memory_order_acquire);
}

static bool has_expired(const struct gw_lane *lane, struct gw_timeout *timeout, uint64_t now)
{
    timeout->interrupted |= timeout->interruptible && gw_is_interrupted();
    if (timeout->interrupted)
        return true;
    if (now < timeout->deadline)
        return false;
    uint64_t awake = gw_awake_now(&lane->comm->awake);
    if (!timeout->deadline)
        timeout->began = awake;
    uint64_t left = timeout->span - gw_min(timeout->span, awake - gw_min(awake, timeout->began));
    if (left > 0)
        timeout->deadline = left < GW_NEVER - now ? now + left : GW_NEVER;
    return left == 0;
}

/* The program's check may take long, or call the library, so it runs without the token. */
static bool must_pause(const struct gw_lane *lane, struct gw_timeout *timeout, uint64_t now)
{
    return has_expired(lane, timeout, now) || (timeout->interruptible && gw_check_is_due(now));
}

/* ---- The token ---- */

static bool try_take(struct gw_lane *lane)
{
    struct gw_token *token = &lane->token;
    if (atomic_load_explicit(&token->taken, memory_order_relaxed) ||
        atomic_exchange(&token->taken, true))
        return false;
    if (lane->armed)
        gw_lane_disarm(lane);
    return true;
}

static void wake_followers(struct gw_token *token)
{
    atomic_fetch_add(&token->events, 1);
    gw_futex_wake_all(&token->events);
}

static void announce_completions(struct gw_lane *lane)
{
    if (!lane->completed)
        return;
    lane->completed = false;
    /* A write, so that it is ordered after the stores of gw_complete. */
    if (atomic_fetch_add(&lane->token.parked, 0) > 0)
        wake_followers(&lane->token);
}

static void let_go(struct gw_lane *lane)
{
    lane->completed = false;
    atomic_exchange(&lane->token.taken, false);
    if (atomic_load(&lane->token.parked) > 0)
        wake_followers(&lane->token);
}

static void hand_to_helper(struct gw_lane *lane)
{
    struct gw_token *token = &lane->token;
    let_go(lane);
    /* Taking the token undid the helper's arrangements to be woken. */
    if ((atomic_load(&token->helper_asleep) && atomic_exchange(&token->helper_asleep, false)) ||
        !gw_ring_empty(&token->submissions))
        gw_bell_ring(token->helper_bell);
}

/* ---- Driving ---- */

static void sleep_as_owner(struct gw_lane *lane, atomic_bool *done, uint64_t deadline)
{
    struct gw_token *token = &lane->token;
    struct pollfd fds[1 + GW_DRIVERS] = {{.fd = token->owner_bell, .events = POLLIN}};
    atomic_store(&token->owner_asleep, true);
    if (gw_ring_empty(&token->submissions) && !atomic_load(done) &&
        gw_lane_arm(lane, fds + 1, &deadline))
        gw_poll_until(fds, 1 + lane->port_count, deadline);
    atomic_store(&token->owner_asleep, false);
    if (fds[0].revents)
        gw_bell_silence(token->owner_bell);
    gw_lane_disarm(lane);
}

/* After a turn without work the next is likely to come from a peer, and this sees it sooner. */
static bool listen_once(struct gw_lane *lane)
{
    if (!gw_lane_poll(lane))
        return false;
    gw_lane_settle(lane);
    return true;
}

/* A drowsy thread has spun enough, and sleeps at once. Returns whether it is so at the end. */
static bool drive(struct gw_lane *lane, atomic_bool *done, struct gw_timeout *timeout, bool drowsy)
{
    struct gw_idle idle = {0};
    for (unsigned busy_turns = 0; !is_done(done);) {
        announce_completions(lane);
        bool only_listens = !drowsy && idle.polls % POLLS_PER_TURN != 0;
        if (only_listens ? listen_once(lane) : gw_lane_turn(lane)) {
            idle = (struct gw_idle){0};
            drowsy = false;
            if (++busy_turns % BUSY_TURNS_PER_CLOCK == 0 && must_pause(lane, timeout, gw_now()))
                break;
            continue;
        }
        if (is_done(done))
            break;
        if (drowsy) {
            announce_completions(lane);
            sleep_as_owner(lane, done, timeout->deadline);
            idle.now = gw_now();
        } else {
            drowsy = gw_idle_pause(&idle, lane->comm->spin);
        }
        if (idle.now && must_pause(lane, timeout, idle.now))
            break;
    }
    return drowsy;
}

/* The helper would send the rest only after its nap. */
static void linger(struct gw_lane *lane)
{
    uint64_t deadline = gw_now() + LINGER;
    while (gw_lane_has_backlog(lane) && gw_now() < deadline)
        gw_lane_turn(lane);
}

static void run_now(struct gw_lane *lane, struct gw_task *task)
{
    /* This thread's earlier tasks may still be in the ring. */
    gw_lane_run_tasks(lane);
    task->run(lane, task);
    gw_lane_settle(lane);
}

/* Returns when the wait is over or the token may be free. */
static void follow(struct gw_lane *lane, atomic_bool *done, struct gw_timeout *timeout)
{
    struct gw_token *token = &lane->token;
    uint64_t spin = token->dedicated ? lane->comm->spin : FOLLOWER_SPIN;
    struct gw_idle idle = {0};
    while (!gw_idle_pause(&idle, spin))
        if (is_done(done) || (idle.now && must_pause(lane, timeout, idle.now)))
            return;
    if (must_pause(lane, timeout, idle.now))
        return;
    atomic_fetch_add(&token->parked, 1);
    unsigned events = atomic_load(&token->events);
    if (atomic_load(&token->taken) && !atomic_load(done))
        gw_futex_wait(&token->events, events, timeout->deadline);
    atomic_fetch_sub(&token->parked, 1);
}

void gw_progress_post(struct gw_lane *lane, struct gw_task *task)
{
    struct gw_token *token = &lane->token;
    pthread_mutex_lock(&token->producer_lock);
    /* A full ring has woken an owner, and owners wait for nobody. */
    while (!gw_ring_push(&token->submissions, task))
        sched_yield();
    pthread_mutex_unlock(&token->producer_lock);
    if (!atomic_load(&token->taken))
        gw_bell_ring(token->helper_bell);
    else if (atomic_load(&token->owner_asleep) && atomic_exchange(&token->owner_asleep, false))
        gw_bell_ring(token->owner_bell);
}

void gw_progress_complete(struct gw_lane *lane, atomic_bool *done)
{
    struct gw_token *token = &lane->token;
    atomic_store(done, true);
    if (atomic_load(&token->owner_asleep))
        gw_bell_ring(token->owner_bell);
    if (atomic_load(&token->parked) > 0)
        wake_followers(token);
}

void gw_progress_submit(struct gw_lane *lane, struct gw_task *task)
{
    if (try_take(lane)) {
        run_now(lane, task);
        hand_to_helper(lane);
    } else {
        gw_progress_post(lane, task);
    }
}

bool gw_progress_wait(struct gw_lane *lane, struct gw_task *task, atomic_bool *done,
                      struct gw_timeout *timeout)
{
    for (bool drowsy = false; task || !is_done(done); task = NULL) {
        if (try_take(lane)) {
            if (task)
                run_now(lane, task);
            drowsy = drive(lane, done, timeout, drowsy);
            if (gw_lane_has_backlog(lane))
                linger(lane);
            hand_to_helper(lane);
        } else {
            if (task)
                gw_progress_post(lane, task);
            follow(lane, done, timeout);
        }
        if (is_done(done))
            break;
        if (timeout->interruptible)
            gw_consult_interrupt();
        if (has_expired(lane, timeout, gw_now()))
            return is_done(done);
    }
    return true;
}

struct call {
    struct gw_task task;
    void (*function)(struct gw_lane *lane, void *argument);
    void *argument;
    atomic_bool done;
};

static void run_call(struct gw_lane *lane, struct gw_task *task)
{
    struct call *call = GW_CONTAINER(task, struct call, task);
    call->function(lane, call->argument);
    gw_complete(lane, &call->done);
}

void gw_progress_call(struct gw_lane *lane, void (*function)(struct gw_lane *lane, void *argument),
                      void *argument)
{
    /* No timeout: this waits only for the owner's next turn, and never for a peer. */
    struct call call = {.task = {run_call}, .function = function, .argument = argument};
    gw_progress_wait(lane, &call.task, &call.done, &(struct gw_timeout){.span = GW_NEVER});
}

void gw_progress_nudge(struct gw_lane *lane)
{
    if (!try_take(lane))
        return;
    for (unsigned i = 0; i < NUDGE_TURNS && gw_lane_turn(lane); i++)
        continue;
    hand_to_helper(lane);
}

/* ---- The lane's own thread ---- */

static void *poll_for_good(void *argument)
{
    struct gw_lane *lane = argument;
    gw_lane_pin_thread(lane);
    drive(lane, &lane->token.stopping, &(struct gw_timeout){.span = GW_NEVER}, false);
    return NULL;
}

/* fds[0] is filled in here. Returns whether the bell rang. */
static bool rest(struct gw_token *token, struct pollfd *fds, size_t count, uint64_t deadline)
{
    fds[0] = (struct pollfd){.fd = token->helper_bell, .events = POLLIN};
    gw_poll_until(fds, count, deadline);
    if (fds[0].revents)
        gw_bell_silence(token->helper_bell);
    return fds[0].revents != 0;
}

/*
 * Work until there is none, then sleep without the token, so that a caller can start at once.
 * Returns whether a caller has come meanwhile.
 */
static bool stand_in(struct gw_lane *lane, uint64_t *turns_seen)
{
    struct gw_token *token = &lane->token;
    struct pollfd fds[1 + GW_DRIVERS];
    uint64_t deadline = GW_NEVER;
    for (;;) {
        bool worked = gw_lane_turn(lane);
        if (atomic_load(&token->parked) > 0 || atomic_load(&token->stopping)) {
            let_go(lane);
            return true;
        }
        deadline = GW_NEVER;
        if (!worked && gw_lane_arm(lane, fds + 1, &deadline))
            break;
        gw_lane_disarm(lane);
    }
    size_t count = 1 + lane->port_count;
    *turns_seen = atomic_load_explicit(&lane->turns, memory_order_relaxed);
    atomic_store(&token->helper_asleep, true);
    let_go(lane);
    if (gw_ring_empty(&token->submissions))
        rest(token, fds, count, deadline);
    return !atomic_exchange(&token->helper_asleep, false);
}

static void wait_for_token(struct gw_token *token)
{
    struct pollfd bell;
    atomic_store(&token->helper_asleep, true);
    if (atomic_load(&token->taken))
        rest(token, &bell, 1, GW_NEVER);
    atomic_store(&token->helper_asleep, false);
}

/* While callers keep polling, the helper only naps: that costs them no system call. */
static void *help(void *argument)
{
    struct gw_lane *lane = argument;
    struct gw_token *token = &lane->token;
    uint64_t turns_seen = 0;
    bool caller_near = false;
    gw_lane_pin_thread(lane);
    while (!atomic_load(&token->stopping)) {
        struct pollfd bell;
        if (caller_near && gw_ring_empty(&token->submissions))
            rest(token, &bell, 1, gw_now() + NAP);
        uint64_t turns = atomic_load_explicit(&lane->turns, memory_order_relaxed);
        caller_near = turns != turns_seen;
        turns_seen = turns;
        if (atomic_load(&token->stopping) || (caller_near && gw_ring_empty(&token->submissions)))
            continue;
        if (try_take(lane)) {
            caller_near = stand_in(lane, &turns_seen);
        } else {
            wait_for_token(token);
            caller_near = true;
        }
    }
    return NULL;
}

int gw_progress_start(struct gw_lane *lane, bool dedicated)
{
    struct gw_token *token = &lane->token;
    token->dedicated = dedicated;
    int error = gw_thread_start(&token->thread, dedicated ? "gw-lane" : "gw-helper",
                                dedicated ? poll_for_good : help, lane);
    token->thread_started = !error;
    if (!error && !dedicated)
        hand_to_helper(lane);
    return error;
}

void gw_progress_stop(struct gw_lane *lane)
{
    struct gw_token *token = &lane->token;
    if (!token->thread_started)
        return;
    atomic_store(&token->stopping, true);
    gw_bell_ring(token->owner_bell);
    gw_bell_ring(token->helper_bell);
    pthread_join(token->thread, NULL);
}
