/* Who waits for whom. */
#ifndef GW_ENGINE_CONTROL_STUCK_H
#define GW_ENGINE_CONTROL_STUCK_H

#include "engine/core/account.h"

struct gw_survey;

enum {
    GW_CHAIN_TEXT_MAX = 264 /* so that a collective's reason holds it and a remedy */
};

struct gw_chain {
    bool is_cycle;
    char text[GW_CHAIN_TEXT_MAX]; /* "rank 1, which waits in ... for rank 2, which ..." */
};

/*
 * For a call that has waited GW_OP_TIMEOUT for `peer`, before it gives up: ask along the chain, log
 * the job's report unless another rank does, and save the timeline. That takes milliseconds, and at
 * most twice a survey's patience if ranks are silent; an interrupt ends the asking. `peer` may be
 * GW_ANY_PEER or GW_NOBODY.
 */
void gw_stuck_trace(const gw_comm *comm, int peer, uint32_t channel, struct gw_chain *chain);
/*
 * The same for a call that has waited `span`, if that is GW_OP_TIMEOUT, and returns whether it is.
 * Another timeout is often just a way to poll, so then the chain is only `peer`.
 */
bool gw_stuck_trace_after(gw_comm *comm, int peer, uint64_t span, struct gw_chain *chain);

/*
 * The wait that best explains why a rank does not go on, or NULL. One on `channel` is preferred. A
 * call that timed out less than `within` ago counts too, since ranks time out together.
 */
const struct gw_line *gw_wait_of(const struct gw_account *account, const uint32_t *channel,
                                 uint64_t within);

/* "rank 3", "any rank" or "the others". */
const char *gw_peer_text(int peer, char text[24]);

/* report.c. Every rank must have been asked. */
void gw_report_log(const struct gw_survey *survey);

#endif
