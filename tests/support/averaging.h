/* A gossip handle beside a double-precision model of what its rounds must give. */
#ifndef GW_TESTS_SUPPORT_AVERAGING_H
#define GW_TESTS_SUPPORT_AVERAGING_H

#include "tests/support/buffer.h"

enum {
    NOBODY = -1
};

struct averaging {
    struct rank *rank;
    const char *graph;
    const char *codec;
    gw_dtype type;
    size_t count;
    gw_gossip *gossip;
    struct buffer x;
    double *weights; /* size x size, Metropolis-Hastings, with the self-weights on the diagonal */
};

/* Collective. Also checks gw_gossip_neighbours() against the model. */
struct averaging averaging_open(struct rank *r, const char *graph, const char *codec, gw_dtype type,
                                size_t count, enum memory memory);
void averaging_close(struct averaging *a);

/* What a rank puts into a round, and the bound on its magnitude, which varies along the tensor. */
double averaging_input(const struct averaging *a, uint64_t seed, int rank, size_t index);
double averaging_amplitude(size_t index);
void averaging_fill(struct averaging *a, uint64_t seed);

/* How far one round may stray from the model, for an amplitude of 1. */
double averaging_tolerance(const struct averaging *a);

/* Whether an element is the result of one round, in which `absent` or NOBODY gave nothing. */
bool averaging_agrees(const struct averaging *a, uint64_t seed, int absent, size_t index);
void averaging_check(const struct averaging *a, uint64_t seed, int absent);

/* Fill, average and check. */
void averaging_round(struct averaging *a, uint64_t seed);

#endif
