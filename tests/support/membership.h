/* Waiting for what a rank knows of the others. */
#ifndef GW_TESTS_SUPPORT_MEMBERSHIP_H
#define GW_TESTS_SUPPORT_MEMBERSHIP_H

#include "tests/support/rank.h"

/* Wait until that life of `rank` has reached at least `state`, or a later life has begun. */
gw_member_status member_await(struct rank *r, int rank, uint32_t incarnation, gw_rank_state state);
#define AWAIT_MEMBER(r, rank, incarnation, state) STEP(member_await(r, rank, incarnation, state))

/* Wait until every thread of that rank's process has been stopped by a signal. */
void await_stopped(struct rank *r, int rank);

/* Wait until so many ranks have called it, so that none sees another close. Once in a case. */
void leave_together(struct rank *r, int count);

/* FAULT_SEED, or else a number that is the same on all ranks. */
uint64_t fault_seed(struct rank *r);
/* A number below `limit` for each `what`, which follows from the seed. */
uint64_t fault_draw(struct rank *r, uint64_t what, uint64_t limit);

/* Note that a fault strikes this rank now; check that no more time has passed since, and say it. */
void fault_note(struct rank *r);
void known_within(struct rank *r, int victim, double seconds);

#endif
