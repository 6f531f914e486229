/* A gossip handle with options, and how far its ranks are from agreeing. */
#ifndef GW_TESTS_SUPPORT_CONSENSUS_H
#define GW_TESTS_SUPPORT_CONSENSUS_H

#include "tests/support/buffer.h"

#define OPTIONS(...) (&(gw_gossip_options){.size = sizeof(gw_gossip_options), __VA_ARGS__})

struct consensus {
    struct rank *rank;
    gw_gossip *gossip;
    gw_dtype type;
    size_t count;
    void *x;
    double *target; /* the mean over ranks when it was last noted */
    struct buffer buffer;
};

/* All of these but the accessors are collective. Opening fills the tensor with the seed 1. */
struct consensus consensus_open(struct rank *r, const gw_gossip_options *options, gw_dtype type,
                                size_t count);
/* For a rank that has rejoined: not collective, and the tensor is left as it is. */
struct consensus consensus_reopen(struct rank *r, const gw_gossip_options *options, gw_dtype type,
                                  size_t count);
void consensus_close(struct consensus *c);

/* Noise from -1 to 1. It notes the target. */
void consensus_fill(struct consensus *c, uint64_t seed);
void consensus_note_target(struct consensus *c);
void consensus_run(struct consensus *c, int rounds);

double consensus_get(const struct consensus *c, size_t index);
void consensus_set(struct consensus *c, size_t index, double value);
uint64_t consensus_digest(const struct consensus *c);

/* The greatest distance on any rank from the target, and from the present mean. NaN is infinite. */
double consensus_error(const struct consensus *c);
double consensus_spread(const struct consensus *c);
/* The greatest distance of the present mean from the target. */
double consensus_drift(const struct consensus *c);
/* The root of the summed squares of all distances from the target. */
double consensus_norm(const struct consensus *c);

#endif
