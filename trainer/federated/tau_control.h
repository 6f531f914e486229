/*
 * Chooses tau, the number of local steps in a round, and ends a run within its budget. From Wang et
 * al., "Adaptive Federated Learning in Resource Constrained Edge Computing Systems".
 */
#ifndef GW_TRAINER_FEDERATED_TAU_CONTROL_H
#define GW_TRAINER_FEDERATED_TAU_CONTROL_H

#include "trainer/federated/settings.h"

/* NAN while there are none. */
struct tau_estimates {
    double beta;  /* how fast the gradient changes */
    double delta; /* how far the clients' gradients lie from their mean */
    double rho;   /* how fast the loss changes */
};

enum tau_stage {
    TAU_TRAINING,
    TAU_LAST_STEPS, /* what the budget still allows */
    TAU_SCORING,    /* one more step, for the loss of the model that those gave */
    TAU_DONE,
};

struct tau_control {
    const struct tau_settings *settings;
    double learning_rate;
    uint64_t fixed; /* or TAU_ADAPTIVE */
    /* Of the next round: */
    enum tau_stage stage;
    uint64_t tau;

    struct tau_estimates estimates; /* smoothed */
    double step_cost, round_cost;   /* of the last round */
    double spent;
};

struct tau_round {
    bool overflowed;
    struct tau_estimates estimates;
    double seconds, local_seconds; /* of the whole round, and of the slowest client's steps */
};

struct tau_control tau_control_start(const struct tau_settings *settings, double learning_rate,
                                     uint64_t fixed);

/* After each round: set the stage and tau of the next. */
void tau_control_advance(struct tau_control *control, const struct tau_round *round);

/* The bound on the final loss above the optimum, if all rounds had this tau. */
double tau_control_gap(const struct tau_control *control, uint64_t tau);

#endif
