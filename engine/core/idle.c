#include "engine/core/idle.h"

#include <sched.h>

#include "drivers/driver.h"
#include "engine/core/system.h"

enum {
    POLLS_PER_RELAX = 8,
    POLLS_PER_CLOCK = 32,
};

#define YIELD_INTERVAL (25 * GW_MICROSECOND)
#define SLOW_YIELD (100 * GW_MICROSECOND)
#define CROWDED_SPIN (5 * GW_MICROSECOND)
#define CROWDED_PERIOD (50 * GW_MILLISECOND)
#define PURE_SPIN GW_SECOND

/*
 * A yield that takes long means that another thread wanted this CPU. Spinning then delays the very
 * ranks that we wait for, and yielding again gives away whole time slices, whereas a sleeper is
 * woken at once. Measuring it needs no knowledge of ranks, masks or other jobs.
 */
static _Thread_local unsigned slow_yields;
static _Thread_local uint64_t crowded_until;

static void probe_for_crowding(struct gw_idle *idle)
{
    sched_yield();
    uint64_t after = gw_now();
    if (after - idle->now > SLOW_YIELD)
        slow_yields += slow_yields < 8 ? 4 : 0;
    else if (slow_yields > 0)
        slow_yields--;
    /* One slow yield is a passing kernel thread; two close together are a crowd. */
    if (slow_yields > 4 && after - idle->now > SLOW_YIELD)
        crowded_until = after + CROWDED_PERIOD;
    idle->now = idle->last_yield = after;
}

bool gw_idle_pause(struct gw_idle *idle, uint64_t spin)
{
    if (++idle->polls % POLLS_PER_RELAX == 0)
        gw_relax();
    if (idle->polls % POLLS_PER_CLOCK != 0 && spin > 0)
        return false;
    idle->now = gw_now();
    if (!idle->since)
        idle->since = idle->last_yield = idle->now;
    if (spin < PURE_SPIN) {
        if (idle->now < crowded_until)
            spin = gw_min(spin, CROWDED_SPIN);
        else if (idle->now - idle->last_yield >= YIELD_INTERVAL)
            probe_for_crowding(idle);
    }
    return idle->now - idle->since >= spin;
}
