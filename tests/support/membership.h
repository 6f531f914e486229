/* Waiting for what a rank knows of the others. */
#ifndef GW_TESTS_SUPPORT_MEMBERSHIP_H
#define GW_TESTS_SUPPORT_MEMBERSHIP_H

#include "tests/support/rank.h"

/* Wait until that life of `rank` has reached at least `state`, or a later life has begun. */
gw_member_status member_await(struct rank *r, int rank, uint32_t incarnation, gw_rank_state state);
#define AWAIT_MEMBER(r, rank, incarnation, state) STEP(member_await(r, rank, incarnation, state))

/* Wait until every thread of that rank's process has been stopped by a signal. */
void await_stopped(struct rank *r, int rank);

#endif
