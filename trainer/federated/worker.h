/* An executor's data and model, on which any client can train. It does no communication. */
#ifndef GW_TRAINER_FEDERATED_WORKER_H
#define GW_TRAINER_FEDERATED_WORKER_H

#include "trainer/data/dataset.h"
#include "trainer/model/model.h"
#include "trainer/sgd.h"

enum {
    /* The model's batch. Larger ones are taken in parts. */
    WORKER_CHUNK = 256,
};

struct batch {
    const struct samples *samples;
    const uint32_t *indices; /* NULL for those from `first` on */
    size_t first, count;
};

/* The samples of the client that is training. */
struct share {
    uint32_t *order; /* with room for all training samples */
    size_t count, next;
    struct random shuffler;
    struct batch
        batch; /* the last drawn; of the whole share, or without indices before the first */
};

struct worker {
    struct dataset data; /* all of it */
    struct model *model;
    float *global;  /* the server's parameters */
    struct sgd sgd; /* the client's */
    struct share share;

    float *chunk_gradient;
    /* Scaled samples stay in their rows, so that a batch that repeats is not scaled again. */
    size_t rows;
    float *inputs;
    uint8_t *labels;
    const uint8_t **origins; /* of each row: where its label lies in `data` */
};

/* The model's shape for these data. */
struct model_shape worker_shape(const struct dataset *data, struct hidden_layers hidden);

/* Once `data` and `model` are there. Whatever it returns, worker_close() frees those too. */
int worker_open(struct worker *worker, struct failure *failure);
void worker_close(struct worker *worker);

/* Sums over the batch. `gradient` gets that of the mean loss, unless it is NULL. */
struct score worker_score(struct worker *worker, const float *parameters, struct batch batch,
                          float *gradient);

/*
 * Become the client with these training samples, or with all if `indices` is NULL. A `batch` of 0
 * is the whole share. False unless the indices are valid.
 */
bool worker_take_share(struct worker *worker, const uint32_t *indices, size_t count, size_t batch,
                       struct random shuffler);

/* Move share.batch on. When too few samples are left for one, the share is shuffled again. */
void worker_draw(struct worker *worker);

/* Start from the server's parameters, without momentum from before. */
void worker_restart(struct worker *worker);

/* The mean loss of share.batch at the client's parameters, whose gradient goes into `sgd`. */
double worker_gradient(struct worker *worker);

#endif
