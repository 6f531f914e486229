/*
 * A clock that stands still while the process is stopped, so that a job can be suspended for longer
 * than its calls may wait. The control thread says when it will next run, and time beyond that does
 * not count. Any thread may read it, also before the control thread has run again.
 */
#ifndef GW_ENGINE_CORE_AWAKE_H
#define GW_ENGINE_CORE_AWAKE_H

#include "drivers/driver.h"
#include "engine/core/system.h"

struct gw_awake {
    _Atomic uint64_t paused; /* so far */
    _Atomic uint64_t limit;  /* on this clock; 0 for none */
};

static inline uint64_t gw_awake_now(const struct gw_awake *clock)
{
    /* In this order: a new limit comes with its pause, and an old one hides a pause. */
    uint64_t limit = atomic_load(&clock->limit), paused = atomic_load(&clock->paused);
    return gw_min(gw_now() - paused, limit ? limit : GW_NEVER);
}

/* For the control thread, which means to call again by `until`, or GW_NEVER. */
static inline void gw_awake_promise(struct gw_awake *clock, uint64_t until)
{
    uint64_t now = gw_now(), limit = atomic_load(&clock->limit);
    if (limit && now - atomic_load(&clock->paused) > limit)
        atomic_store(&clock->paused, now - limit);
    atomic_store(&clock->limit,
                 until == GW_NEVER ? 0 : gw_max(until, now) - atomic_load(&clock->paused));
}

#endif
