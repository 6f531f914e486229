/*
 * The arithmetic of what a gossip handle remembers; docs/gossip.md fixes the expressions. `x`,
 * `before` and `after` have the tensor's type and any alignment. The other arrays are aligned, and
 * have the type of the sums. Any thread may call these, and the bits are the same everywhere.
 */
#ifndef GW_PROTO_STATE_STATE_H
#define GW_PROTO_STATE_STATE_H

#include "proto/codec/codec.h"

/* What a sparse shard holds. */
struct gw_picks {
    size_t count;
    const uint32_t *indices;
    const void *values;
};

/*
 * out = x - base, or x if `base` is NULL. It is NaN where x is so large that state which follows it
 * could overflow, so the encoder refuses that too.
 */
void gw_state_difference(enum gw_type type, void *out, const void *x, const void *base,
                         size_t count);

/* Bring magnitudes down to `most`. NaN stays. */
void gw_state_limit(enum gw_type type, void *values, double most, size_t count);

void gw_state_negate(enum gw_type type, void *out, const void *in, size_t count);

/* change += weight * (theirs - ours), everywhere or where they sent something. */
void gw_state_pull(enum gw_type type, void *change, double weight, const void *theirs,
                   const void *ours, size_t count);
void gw_state_pull_picks(enum gw_type type, void *change, double weight, struct gw_picks theirs,
                         const void *ours);

/*
 * x += step * change, within the type's range. Unless it is NULL, `carry` is added too and then
 * keeps what rounding has dropped, so that steps far below x's precision still add up.
 */
void gw_state_move(enum gw_type type, void *x, double step, const void *change, void *carry,
                   size_t count);

/* out = in, at the picked indices. */
void gw_state_copy_picks(enum gw_type type, void *out, const void *in, struct gw_picks picks);

/* Raise the magnitudes that are below `least` to it. */
void gw_state_favour(enum gw_type type, void *scores, double least, size_t count);

/*
 * x = after + (x - before). Where only one of x and `after` differs from `before` the result is
 * that one, exactly, even if the others are not finite.
 */
void gw_state_rebase(enum gw_type type, void *x, const void *before, const void *after,
                     size_t count);

#endif
