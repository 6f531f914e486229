/* What a server tells its observer. What is not known is NAN. */
#ifndef GW_TRAINER_FEDERATED_REPORTS_H
#define GW_TRAINER_FEDERATED_REPORTS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* What became of the tasks that a server gave out. */
struct task_counts {
    uint64_t counted;
    uint64_t rejected;   /* not finite */
    uint64_t reassigned; /* their executors went */
    uint64_t late;       /* for an earlier round, and dropped */
};

struct round_report {
    uint64_t round;
    double train_loss; /* as the clients have reported it */
    bool tested;
    double test_loss, test_accuracy;
    struct task_counts updates;
    int executors;
    /* Since the run began: */
    uint64_t wire_bytes;
    double seconds;

    /* Adaptive tau's; `tau` is 0 for other algorithms. */
    uint64_t tau;
    double beta, delta, rho;
    double step_cost, round_cost, spent;
};

struct run_report {
    uint64_t rounds;
    double train_loss, test_loss, test_accuracy; /* of the final model, over all samples */
    struct task_counts updates;
    uint64_t wire_bytes;
    double seconds;
    uint64_t server_memory; /* the most bytes that were resident */
    const char *parameter_hash;

    /* Adaptive tau's; `tau_by_round` is NULL for other algorithms. */
    uint64_t tau; /* as it was set */
    const uint32_t *tau_by_round;
    uint64_t model_round; /* after which the final model was the server's */
    double spent;
};

#endif
