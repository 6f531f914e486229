/* Trains a classifier on all ranks of a job. It prints nothing: an observer hears what happens. */
#ifndef GW_TRAINER_TRAINER_H
#define GW_TRAINER_TRAINER_H

#include <gradwire/gradwire.h>

#include "trainer/algorithm.h"
#include "trainer/data/partition.h"
#include "trainer/failure.h"
#include "trainer/federated/reports.h"
#include "trainer/federated/settings.h"
#include "trainer/model/model.h"

/* The same on every rank, except that paths may differ. */
struct train_settings {
    const char *data;
    const char *label_column; /* or NULL */
    struct partition partition;
    const struct model_kind *model;
    struct hidden_layers hidden;
    const struct algorithm *algorithm;
    struct exchange exchange;
    uint64_t epochs;
    uint64_t batch; /* per rank */
    uint64_t seed;
    uint64_t step_limit, training_limit, test_limit; /* 0 for none */
    double learning_rate, momentum, weight_decay;
    const char *checkpoint;    /* a folder, or NULL */
    uint64_t checkpoint_steps; /* from one to the next; 0 for an epoch */
    bool resume;
    bool survives; /* gossip goes on when ranks die, and takes back those that restart */
    const char *save, *report; /* files, or NULL; rank 0's count */
    /* With a server, the other ranks take all but `data` from it. A batch of 0 is a whole share. */
    struct server_settings server;
    struct federated_settings federated;
    struct tau_settings tau;
};

/* What the settings come to on these data and ranks. */
struct train_plan {
    int ranks;
    const char *layout;
    size_t parameters;
    const struct layers *layers;
    const char *data_origin;
    size_t training_samples, test_samples, classes;
    struct share_range shares; /* of the training samples */
    size_t batch;
    uint64_t epochs, steps_per_epoch, steps;
    uint64_t resumed_steps; /* of those, taken before this start */
    /* With a server, in place of epochs and steps. The budget decides adaptive tau's rounds. */
    uint64_t clients, clients_per_round, rounds;
};

/* The state of the whole job after an epoch, the same on every rank. */
struct train_report {
    uint64_t epoch, steps;
    double train_loss;               /* over this epoch's batches */
    double test_loss, test_accuracy; /* of the ranks' mean model */
    double distance;                 /* from that model, as a root mean square over the ranks */
    /* Since the start, and for the training steps alone: */
    uint64_t wire_bytes;
    double seconds;
    double communication_share;
};

struct train_outcome {
    struct train_report last; /* zero until an epoch has ended */
    char parameter_hash[33];
    bool failed_together; /* every rank has the same failure, and collectives still work */
    struct failure failure;
    /*
     * The ranks that are training, of which the first speaks for all. It is kept up to date for the
     * observer. In the end the caller closes it, if it is not the communicator that was passed.
     */
    gw_comm *comm;
};

/* Called on every rank. What the pointers lead to lasts until the call returns. */
struct train_observer {
    void *context;
    void (*noted)(void *context, const char *text); /* only where there is something to say */
    void (*started)(void *context, const struct train_plan *plan);
    void (*stepped)(void *context, uint64_t steps, double batch_loss);
    /* A resumed run first repeats the epochs that had ended before. */
    void (*epoch_ended)(void *context, const struct train_report *report);
    /* A server calls these in place of the last two, and the other ranks only take notes. */
    void (*round_ended)(void *context, const struct round_report *report);
    void (*run_ended)(void *context, const struct run_report *report);
};

/*
 * Every rank calls this, after blas_load().
 *
 * @retval -EDOM       The training diverged.
 * @retval -ECONNRESET A rank was lost.
 */
int train(gw_comm *comm, const struct train_settings *settings,
          const struct train_observer *observer, struct train_outcome *outcome);

/* How many of the last ranks the job starts without, and whether this is one. */
int train_late_ranks(void);
bool train_is_late(void);

#endif
