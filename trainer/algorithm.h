/* Training algorithms: how the ranks turn their own gradients into a common model. */
#ifndef GW_TRAINER_ALGORITHM_H
#define GW_TRAINER_ALGORITHM_H

#include <gradwire/gradwire.h>
#include <stdbool.h>

#include "trainer/layers.h"
#include "trainer/sgd.h"

/* What the ranks exchange, and when. The library judges the names. */
struct exchange {
    const char *codec; /* NULL if allreduce was given none */
    struct layer_rules layer_rules;
    uint64_t local_steps; /* from one round to the next */
    /* Zero for an algorithm without neighbours: */
    const char *graph, *method;
    double consensus_step; /* 0 leaves it to the library */
    bool push_sum;
    int overlap; /* rounds that may be in flight while a gradient is computed */
};

/* One rank's learning, as an algorithm sees it. */
struct learner {
    gw_comm *comm;
    const struct exchange *exchange;
    uint64_t seed;
    struct sgd sgd;
    struct layers layers;
    double communicating; /* the algorithm adds the seconds that it spends in the library */

    gw_gossip *gossip;
    int in_flight; /* rounds; the same on every rank */

    gw_coder *coders[MODEL_TENSORS_MAX]; /* allreduce's, for each layer */
    float *common;                       /* the parameters after its last round, with local steps */
};

struct step {
    uint64_t number; /* from 1 */
    bool ends_epoch, ends_run;
};

struct server;

/* Functions that take no `failure` return what the library did. */
struct algorithm {
    const char *name;
    bool has_neighbours;

    /* Rank 0's part, if it is a server. The other ranks obey it, and what follows is NULL. */
    int (*serve)(struct server *server);

    /* Collective: */
    int (*open)(struct learner *learner, struct failure *failure);
    int (*begin_step)(struct learner *learner, struct step step); /* may be NULL */
    /* Once sgd.gradient holds this rank's gradient. No round stays in flight past an epoch. */
    int (*end_step)(struct learner *learner, struct step step);
    int (*restore)(struct learner *learner, const void *state, size_t bytes,
                   struct failure *failure);

    /* What it remembers beside `sgd`, which can be saved while no round is in flight. */
    size_t (*state_bytes)(const struct learner *learner);
    int (*save)(const struct learner *learner, void *state);
    void (*close)(struct learner *learner); /* whether or not it was opened */
};

extern const struct algorithm gossip_algorithm, allreduce_algorithm;
extern const struct algorithm fedavg_algorithm, fedprox_algorithm, fedyogi_algorithm;
extern const struct algorithm adaptive_tau_algorithm;

/* NULL past the last. */
const struct algorithm *algorithm_at(size_t index);

static inline bool step_has_round(const struct learner *learner, struct step step)
{
    return step.number % learner->exchange->local_steps == 0 || step.ends_run;
}

#endif
