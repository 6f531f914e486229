/*
 * Raising is one store and wakes nobody: a watching thread limits its sleeps instead. So a signal
 * handler touches no descriptor, lock or communicator, and cannot race with gw_close or a fork.
 */
#include "engine/core/interrupt.h"

#include <errno.h>
#include <gradwire/gradwire.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "engine/core/error.h"
#include "engine/core/system.h"

#define LONGEST_SLEEP (50 * GW_MILLISECOND)

struct gw_interrupt {
    atomic_bool raised;
    gw_interrupt_check_fn *check;
    void *context;
};

static _Thread_local gw_interrupt *watched;
static _Thread_local uint64_t next_check;

bool gw_watches_interrupt(void)
{
    return watched != NULL;
}

bool gw_is_interrupted(void)
{
    return watched && atomic_load(&watched->raised);
}

bool gw_check_is_due(uint64_t now)
{
    return watched && watched->check && now >= next_check;
}

bool gw_consult_interrupt(void)
{
    gw_interrupt *interrupt = watched;
    if (gw_check_is_due(gw_now()) && !gw_is_interrupted()) {
        /* Before, for the calls that it makes; and after, so that a slow one leaves time. */
        next_check = gw_now() + LONGEST_SLEEP;
        if (interrupt->check(interrupt->context))
            gw_interrupt_raise(interrupt);
        next_check = gw_now() + LONGEST_SLEEP;
    }
    return gw_is_interrupted();
}

uint64_t gw_sleep_limit(uint64_t deadline)
{
    if (!watched)
        return deadline;
    uint64_t now = gw_now();
    return gw_min(deadline, watched->check && next_check > now ? next_check : now + LONGEST_SLEEP);
}

bool gw_may_wait_until(uint64_t deadline)
{
    return gw_now() < deadline && !gw_consult_interrupt();
}

void gw_pause_until(uint64_t deadline)
{
    while (gw_may_wait_until(deadline))
        gw_poll_until(NULL, 0, deadline);
}

int gw_interrupt_new(gw_interrupt **interrupt)
{
    if (!interrupt)
        return gw_fail(-EINVAL, "gw_interrupt_new needs a place for the interrupt, not NULL");
    *interrupt = calloc(1, sizeof **interrupt);
    return *interrupt ? 0 : gw_fail_system(ENOMEM, "make an interrupt");
}

gw_interrupt *gw_interrupt_watch(gw_interrupt *interrupt)
{
    gw_interrupt *earlier = watched;
    watched = interrupt;
    return earlier;
}

void gw_interrupt_raise(gw_interrupt *interrupt)
{
    if (interrupt)
        atomic_store(&interrupt->raised, true);
}

int gw_interrupt_clear(gw_interrupt *interrupt)
{
    return interrupt && atomic_exchange(&interrupt->raised, false);
}

int gw_interrupt_set_check(gw_interrupt *interrupt, gw_interrupt_check_fn *check, void *context)
{
    if (!interrupt)
        return gw_fail(-EINVAL, "the interrupt is NULL; make one with gw_interrupt_new");
    interrupt->check = check;
    interrupt->context = context;
    return 0;
}

/* ---- Signals ---- */

static struct route {
    _Atomic(gw_interrupt *) interrupt;
    struct sigaction earlier;
    bool buried;            /* a handler that the program put over ours may still call ours */
    _Atomic pid_t chaining; /* then, the thread that is in `earlier` */
} routes[NSIG];

static atomic_uint handlers_raising;

static void call_earlier(struct route *route, int number, siginfo_t *info, void *context)
{
    if (route->earlier.sa_handler == SIG_DFL || route->earlier.sa_handler == SIG_IGN)
        return;
    if (!route->buried || atomic_exchange(&route->chaining, gettid()) != gettid()) {
        if (route->earlier.sa_flags & SA_SIGINFO)
            route->earlier.sa_sigaction(number, info, context);
        else
            route->earlier.sa_handler(number);
    }
    atomic_store(&route->chaining, 0);
}

static void on_signal(int number, siginfo_t *info, void *context)
{
    struct route *route = &routes[number];
    /* First, so that an interpreter which clears the interrupt then finds the signal pending. */
    call_earlier(route, number, info, context);
    atomic_fetch_add(&handlers_raising, 1);
    gw_interrupt_raise(atomic_load(&route->interrupt));
    atomic_fetch_sub(&handlers_raising, 1);
}

static int refuse_signal(int number)
{
    return gw_fail(-EINVAL, "signal %d cannot be caught; pass SIGINT or another", number);
}

int gw_interrupt_on_signal(gw_interrupt *interrupt, int signal_number)
{
    if (!interrupt)
        return gw_fail(-EINVAL, "the interrupt is NULL; make one with gw_interrupt_new");
    struct sigaction action;
    if (signal_number <= 0 || signal_number >= NSIG || sigaction(signal_number, NULL, &action))
        return refuse_signal(signal_number);
    struct route *route = &routes[signal_number];
    gw_interrupt *none = NULL;
    if (!atomic_compare_exchange_strong(&route->interrupt, &none, interrupt))
        return gw_fail(-EEXIST, "signal %d raises an interrupt already; free that one first",
                       signal_number);
    /* The program may have saved our handler, and put it back after an earlier free. */
    if (action.sa_sigaction != on_signal)
        route->earlier = action;
    if (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN)
        action.sa_flags |= SA_RESTART;
    action.sa_flags = (action.sa_flags & (int)~SA_RESETHAND) | SA_SIGINFO;
    action.sa_sigaction = on_signal;
    if (sigaction(signal_number, &action, NULL) == 0)
        return 0;
    atomic_store(&route->interrupt, NULL);
    return refuse_signal(signal_number);
}

static void end_route(int number)
{
    struct sigaction present;
    if (sigaction(number, NULL, &present) == 0 && present.sa_sigaction == on_signal)
        sigaction(number, &routes[number].earlier, NULL);
    else
        routes[number].buried = true;
    atomic_store(&routes[number].interrupt, NULL);
    /* A handler on another thread may have read the pointer. */
    while (atomic_load(&handlers_raising) > 0)
        sched_yield();
}

void gw_interrupt_free(gw_interrupt *interrupt)
{
    if (!interrupt)
        return;
    for (int number = 1; number < NSIG; number++)
        if (atomic_load(&routes[number].interrupt) == interrupt)
            end_route(number);
    if (watched == interrupt)
        watched = NULL;
    free(interrupt);
}
