/* A client's part in adaptive tau: local steps, and estimates of how smooth its loss is. */
#ifndef GW_TRAINER_FEDERATED_TAU_CLIENT_H
#define GW_TRAINER_FEDERATED_TAU_CLIENT_H

#include "trainer/federated/worker.h"

struct tau_run {
    bool estimates;
    uint64_t batch_reuse; /* with one step in a round, how many rounds use the same batch */
};

/* A zeroed one has no run. */
struct tau_client {
    struct tau_run run;
    uint64_t batch_uses;
    float *start, *start_gradient; /* the server's model in the last round */
    double start_loss;
    bool has_end;
    float *end, *end_gradient; /* where that round's steps led */
    double end_loss;
    bool has_best;
    float *best;
    double best_loss; /* NAN until it is known */
};

/* The client's model is in the worker's `sgd`, and its first gradient in `start_gradient`. */
struct tau_answer {
    double seconds;
    double loss, best_loss; /* of the server's model and the best one, on the first batch */
    bool has_estimates;
    double beta, rho;
};

/* Begin a run, once the worker has the client's share and learning rate. */
int tau_client_start(struct tau_client *client, const struct worker *worker, struct tau_run run,
                     struct failure *failure);
void tau_client_close(struct tau_client *client);

/* The best model so far is `best`, or with NULL the one that the last round started from. */
void tau_client_keep(struct tau_client *client, const struct worker *worker, const float *best);

struct tau_answer tau_client_round(struct tau_client *client, struct worker *worker, uint64_t tau);

#endif
