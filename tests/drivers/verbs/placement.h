/* One-sided writes. These cases run on any device. */
#ifndef GW_TESTS_DRIVERS_VERBS_PLACEMENT_H
#define GW_TESTS_DRIVERS_VERBS_PLACEMENT_H

#include "tests/drivers/verbs/host.h"

/* Fresh pages of the program's own with a pattern, from `skew` bytes into the first. */
struct gw_region own_memory(uint32_t index, size_t bytes, size_t skew);
/* Forgotten on both sides, and unmapped. */
void own_memory_free(const struct gw_region *region);

/* Expose all of `to` at the other end, write `from` into it in one frame, and settle. */
void place_whole(struct end *end, const struct gw_region *from, const struct gw_region *to);

/* Returns the number of failures. */
int run_placement_tests(void);

#endif
