/* Settings of the algorithms that have a server. docs/federated.md explains them. */
#ifndef GW_TRAINER_FEDERATED_SETTINGS_H
#define GW_TRAINER_FEDERATED_SETTINGS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    TAU_ADAPTIVE = 0,
    TAU_RUNS_MAX = 64,
    LOCAL_STEPS_MAX = 1000000,
    LOCAL_BATCH_MAX = 1 << 20,
};

/* In all of these, a count of 0 leaves the choice to the algorithm. */
struct server_settings {
    uint64_t test_every;   /* rounds */
    double rejoin_timeout; /* seconds to wait when no executor is left */
};

struct federated_settings {
    uint64_t clients, clients_per_round, rounds;
    uint64_t min_executors; /* for the first round to start */
    double over_commit;
    double deadline; /* seconds, or 0 */
    uint64_t quorum;
    bool equal_weights;
    double learning_rate_decay;  /* a factor for each round */
    const char *client_settings; /* a file, or NULL */
    double mu;                   /* FedProx's */
    double server_rate;
    double beta1, beta2, epsilon; /* FedYogi's */
};

struct tau_settings {
    size_t runs;
    uint64_t taus[TAU_RUNS_MAX]; /* for each run: fixed, or TAU_ADAPTIVE */
    double budget;
    double step_cost, round_cost; /* NAN to measure it */
    double phi, smoothing;
    uint64_t tau_max, batch_reuse;
    bool keeps_last; /* and not the model with the least loss */
};

#endif
