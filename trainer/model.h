/* Classifiers. A model holds only its workspace: the parameters are one flat vector, the caller's.
 */
#ifndef GW_TRAINER_MODEL_H
#define GW_TRAINER_MODEL_H

#include <stddef.h>

#include "trainer/failure.h"
#include "trainer/random.h"

enum {
    MODEL_HIDDEN_MAX = 16,
};

struct hidden_layers {
    size_t count;
    size_t widths[MODEL_HIDDEN_MAX];
};

struct model_shape {
    size_t features, classes;
    struct hidden_layers hidden;
    size_t batch; /* the most samples in one call */
};

struct model {
    size_t parameters;
    char layout[160]; /* such as "784-256-10" */
    void (*initialise)(const struct model *model, float *parameters, struct random *random);
    /* Returns a row of logits per sample, which lies in the workspace. */
    float *(*forward)(struct model *model, const float *parameters, const float *inputs,
                      size_t count);
    /* After forward() with the same arguments, once the logits hold the loss's gradient. */
    void (*backward)(struct model *model, const float *parameters, const float *inputs,
                     size_t count, float *gradient);
    void (*destroy)(struct model *model);
};

struct model_kind {
    const char *name;
    struct hidden_layers hidden; /* the default; a kind that has none takes none */
    double learning_rate;        /* the default */
    int (*create)(const struct model_shape *shape, struct model **model, struct failure *failure);
};

/* NULL past the last. */
const struct model_kind *model_kind_at(size_t index);

/* Fully connected layers with ReLU between them. */
int dense_create(const struct model_shape *shape, struct model **model, struct failure *failure);

#endif
