/* The interrupt that the calling thread watches. The library's own threads watch none. */
#ifndef GW_ENGINE_CORE_INTERRUPT_H
#define GW_ENGINE_CORE_INTERRUPT_H

#include <stdbool.h>
#include <stdint.h>

bool gw_watches_interrupt(void);
bool gw_is_interrupted(void);

bool gw_check_is_due(uint64_t now);
/* gw_is_interrupted, after the program's check if that is due. Hold no lane or short lock. */
bool gw_consult_interrupt(void);

/* Until when this thread may sleep: `deadline`, or sooner if it must look at an interrupt. */
uint64_t gw_sleep_limit(uint64_t deadline);

/* Whether neither the deadline nor an interrupt has come. */
bool gw_may_wait_until(uint64_t deadline);
void gw_pause_until(uint64_t deadline);

#endif
