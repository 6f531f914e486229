/*
 * Agreeing on the survivors, as the thread in gw_shrink sees it. The control thread does the work,
 * because a rank that has long returned must still answer those whom a dying coordinator missed.
 */
#ifndef GW_ENGINE_CONTROL_AGREEMENT_H
#define GW_ENGINE_CONTROL_AGREEMENT_H

#include "engine/core/comm.h"

/* The control thread shares it from begin to end. */
struct gw_shrinking {
    const gw_comm *comm;
    uint64_t completed; /* this rank's, and afterwards the one agreed on */
    uint32_t *lives;    /* the result, by rank of the world: a member's incarnation + 1, or 0 */

    atomic_bool news; /* for gw_progress_wait on the first lane */
    /* A quicker member uses the new communicator at once, so it is opened before this rank votes.
     */
    uint32_t wanted, opened; /* generations */
    bool over;
    int error;
    struct gw_reason why;
    uint64_t began;
    int waiting_for; /* a rank, or -1 */
};

uint32_t gw_agreement_context(uint32_t lineage, uint32_t generation);

/* -EBUSY, with gw_last_error(), if another thread is at it. */
int gw_agreement_begin(struct gw_shrinking *shrinking);
/* Say which generation is open, or 0. Returns the one that should be, or 0 when it is over. */
uint32_t gw_agreement_step(struct gw_shrinking *shrinking, uint32_t opened);
void gw_agreement_end(struct gw_shrinking *shrinking);

#endif
