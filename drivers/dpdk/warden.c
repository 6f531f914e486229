#include "drivers/dpdk/warden.h"

#include <errno.h>
#include <rte_alarm.h>
#include <time.h>
#include <unistd.h>

#include "drivers/dpdk/device.h"
#include "drivers/dpdk/eal.h"

enum {
    MICROSECOND = 1000,
    SECOND = 1000 * 1000 * 1000,
    /* How long the interrupt thread waits and works in turn, and while a link comes up. */
    SETTLED_WAIT = 250000 * MICROSECOND,
    SETTLED_WORK = 50 * MICROSECOND,
    CONNECTING_WAIT = 200 * MICROSECOND,
    CONNECTING_WORK = 1000 * MICROSECOND,
    SUMMONS_SECONDS = 10,
};

static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static bool on_duty;       /* the alarm is set or running */
static bool holds_control; /* between two alarms; only the interrupt thread uses this */
static bool waiting;
static bool stale;
static unsigned summoners;

void gw_dpdk_pause(struct gw_dpdk_port *port)
{
    atomic_store(&port->paused, true);
    while (atomic_exchange(&port->pairs[0].receiving, true))
        usleep(10);
    while (atomic_exchange(&port->pairs[0].sending, true))
        usleep(10);
}

void gw_dpdk_resume(struct gw_dpdk_port *port)
{
    atomic_store(&port->paused, false);
    gw_dpdk_port_leave(&port->pairs[0].receiving);
    gw_dpdk_port_leave(&port->pairs[0].sending);
}

static bool is_guarded(const struct gw_dpdk_port *port)
{
    return port->in_use && gw_dpdk_is_memif(&port->traits);
}

/* Returns how many there are. */
static unsigned for_guarded_ports(void (*action)(struct gw_dpdk_port *port))
{
    unsigned count = 0;
    for (struct gw_dpdk_port *port = gw_dpdk_ports; port; port = port->next) {
        if (is_guarded(port)) {
            action(port);
            count++;
        }
    }
    return count;
}

static bool is_connecting(struct gw_dpdk_port *port)
{
    if (port->connect_until && (gw_now() >= port->connect_until || gw_dpdk_port_has_link(port))) {
        port->connect_until = 0;
        port->dialled = false;
    }
    return port->connect_until != 0;
}

static bool is_settled(void)
{
    bool settled = true;
    for (struct gw_dpdk_port *port = gw_dpdk_ports; port; port = port->next)
        settled &= !(is_guarded(port) && is_connecting(port));
    return settled;
}

static void pause_and_connect(struct gw_dpdk_port *port)
{
    gw_dpdk_pause(port);
    if (port->traits.kind == GW_DPDK_MEMIF_CLIENT && is_connecting(port) && !port->dialled &&
        !stale) {
        gw_dpdk_stop(port);
        port->dialled = gw_dpdk_start(port) == 0;
    }
}

static int wait_until(uint64_t deadline)
{
    struct timespec until = {(time_t)(deadline / SECOND), (long)(deadline % SECOND)};
    return pthread_cond_clockwait(&changed, &gw_dpdk_control, CLOCK_MONOTONIC, &until);
}

static void keep_watch(void *unused)
{
    (void)unused;
    if (holds_control)
        for_guarded_ports(gw_dpdk_resume);
    else
        pthread_mutex_lock(&gw_dpdk_control);

    waiting = true;
    stale = false;
    pthread_cond_broadcast(&changed);
    do
        wait_until(gw_now() + (summoners == 0 && is_settled() ? SETTLED_WAIT : CONNECTING_WAIT));
    while (summoners > 0 && !stale);
    waiting = false;

    holds_control = for_guarded_ports(pause_and_connect) > 0 || stale;
    if (!holds_control) {
        on_duty = false;
        pthread_mutex_unlock(&gw_dpdk_control);
        return;
    }
    /* Without the next alarm the ports would stay locked. Setting one only needs a little memory.
     */
    unsigned work = is_settled() && !stale ? SETTLED_WORK : CONNECTING_WORK;
    while (rte_eal_alarm_set(work / MICROSECOND, keep_watch, NULL) == -ENOMEM)
        usleep(1000);
}

int gw_dpdk_summon_warden(struct gw_reason *why)
{
    uint64_t deadline = gw_now() + SUMMONS_SECONDS * (uint64_t)SECOND;
    on_duty = on_duty || rte_eal_alarm_set(1, keep_watch, NULL) == 0;
    summoners++;
    while (on_duty && (!waiting || stale) && wait_until(deadline) != ETIMEDOUT)
        continue;
    summoners--;
    if (!waiting || stale)
        return gw_explain(why, -ETIMEDOUT,
                          "DPDK's interrupt thread does not answer; no callback or alarm of the "
                          "program may block it");
    gw_dpdk_wake_warden();
    return 0;
}

void gw_dpdk_flush_events(void)
{
    stale = true;
    gw_dpdk_wake_warden();
}

void gw_dpdk_wake_warden(void)
{
    pthread_cond_broadcast(&changed);
}
