/* Training algorithms: how the ranks turn their own gradients into a common model. */
#ifndef GW_TRAINER_ALGORITHM_H
#define GW_TRAINER_ALGORITHM_H

#include <gradwire/gradwire.h>
#include <stdbool.h>

#include "trainer/sgd.h"

/* One rank's learning, as an algorithm sees it. */
struct learner {
    gw_comm *comm;
    const char *graph, *codec;
    struct sgd sgd;
    gw_gossip *gossip;    /* for an algorithm with neighbours; the trainer closes it */
    double communicating; /* the algorithm adds the seconds that it spends in the library */
};

/* Both functions are collective, and return what the library did. */
struct algorithm {
    const char *name;
    bool has_neighbours;                  /* takes a graph and a codec */
    int (*open)(struct learner *learner); /* may be NULL */
    int (*step)(struct learner *learner); /* once sgd.gradient holds this rank's gradient */
};

extern const struct algorithm gossip_algorithm, allreduce_algorithm;

/* NULL past the last. */
const struct algorithm *algorithm_at(size_t index);

#endif
