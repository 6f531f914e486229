/*
 * The bits of gw_state_pull() and then gw_state_move(), for f32, in one pass. A round waits for
 * memory, which serves several arrays at once much faster than one after the other.
 */
#ifndef GW_PROTO_STATE_FUSED_H
#define GW_PROTO_STATE_FUSED_H

#include <stddef.h>

struct gw_pull_and_move {
    void *x;
    float *carry;
    const float *change, *theirs, *ours;
    double weight, step;
    size_t count;
};

/* Any thread may call this. */
void gw_state_pull_and_move(const struct gw_pull_and_move *job);

#endif
