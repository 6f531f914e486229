/* A rank that does what its server says. */
#ifndef GW_TRAINER_FEDERATED_EXECUTOR_H
#define GW_TRAINER_FEDERATED_EXECUTOR_H

#include "trainer/federated/event.h"
#include "trainer/federated/tau_client.h"
#include "trainer/job.h"

struct executor {
    const struct job *job;
    struct failure *failure;
    gw_inbox *inbox;
    gw_outbox *outbox;

    bool is_set_up;
    uint64_t seed;
    struct worker worker;
    /* The parts in which a client's change travels. */
    size_t layer_count, layer_sizes[MODEL_TENSORS_MAX];
    gw_coder *coders[MODEL_TENSORS_MAX];
    struct tau_client tau;
};

/*
 * Register, and obey until the server has finished.
 *
 * @retval -ECONNRESET The server has died.
 */
int executor_run(const struct job *job);

/* What it does with these events. A task's `answer` is then sent. */
int executor_train(struct executor *executor, struct reader *task, struct event *answer);
int executor_test(struct executor *executor, struct reader *task, struct event *answer);
int executor_tau_round(struct executor *executor, struct reader *task, struct event *answer);
int executor_tau_run(struct executor *executor, struct reader *event);

#endif
