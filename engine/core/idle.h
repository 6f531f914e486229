/* What a poller does when it finds no work: spin, offer its CPU to others, or sleep. */
#ifndef GW_ENGINE_CORE_IDLE_H
#define GW_ENGINE_CORE_IDLE_H

#include <stdbool.h>
#include <stdint.h>

/* One stretch without work. Zero it whenever there is some. */
struct gw_idle {
    unsigned polls;
    uint64_t since, last_yield;
    uint64_t now; /* as of the last few polls; 0 at first */
};

/* Pause for a moment. Returns true once the thread should sleep instead. */
bool gw_idle_pause(struct gw_idle *idle, uint64_t spin);

#endif
