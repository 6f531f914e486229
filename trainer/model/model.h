/* Classifiers. A model holds only its workspace: the parameters are one flat vector, the caller's.
 */
#ifndef GW_TRAINER_MODEL_MODEL_H
#define GW_TRAINER_MODEL_MODEL_H

#include <stddef.h>

#include "trainer/failure.h"
#include "trainer/image.h"
#include "trainer/model/loss.h"
#include "trainer/random.h"

enum {
    MODEL_HIDDEN_MAX = 16,
    MODEL_TENSORS_MAX = 48,
    TENSOR_DIMENSIONS_MAX = 4,
};

struct hidden_layers {
    size_t count;
    size_t widths[MODEL_HIDDEN_MAX];
};

struct model_shape {
    size_t features, classes;
    struct hidden_layers hidden;
    size_t batch; /* the most samples in one call */
    struct image_shape image;
};

/* A range of the parameters, with the name and shape that PyTorch gives it in Linear or Conv2d. */
struct model_tensor {
    char name[24]; /* such as "fc1.weight" */
    size_t offset, count;
    size_t dimensions;
    size_t shape[TENSOR_DIMENSIONS_MAX];
    size_t strides[TENSOR_DIMENSIONS_MAX]; /* within the range, whose order suits BLAS */
};

struct model {
    size_t parameters;
    char layout[192]; /* such as "784-256-10" */
    size_t tensor_count;
    struct model_tensor tensors[MODEL_TENSORS_MAX]; /* in order; they cover the parameters */
    void (*initialise)(const struct model *model, float *parameters, struct random *random);
    /* Returns a row of logits per sample, which lies in the workspace. */
    float *(*forward)(struct model *model, const float *parameters, const float *inputs,
                      size_t count);
    /* After forward() with the same arguments, once the logits hold the loss's gradient. */
    void (*backward)(struct model *model, const float *parameters, const float *inputs,
                     size_t count, float *gradient);
    void (*destroy)(struct model *model);
    /* In place of loss_cross_entropy(); may be NULL. */
    struct score (*loss)(const struct model *model, const float *parameters, float *logits,
                         const uint8_t *labels, size_t count);
};

struct model_kind {
    const char *name;
    struct hidden_layers hidden; /* the default; a kind that has none takes none */
    double learning_rate;        /* the default */
    uint64_t epochs;             /* the default */
    int (*create)(const struct model_shape *shape, struct model **model, struct failure *failure);
    /* The default under by-label, where the usual one would switch all units off; or 0. */
    double by_label_learning_rate;
    bool uncentred; /* it takes pixels from 0 to 1 */
};

/* NULL past the last. */
const struct model_kind *model_kind_at(size_t index);

/* The model's own loss, or loss_cross_entropy(), of what forward() has returned. */
struct score model_score(const struct model *model, const float *parameters, float *logits,
                         const uint8_t *labels, size_t count, size_t classes);

/* Copy the tensor's `count` values out of the whole vector, in PyTorch's order: row by row. */
void model_tensor_export(const struct model_tensor *tensor, const float *parameters, float *out);

/* Append the parameters of a layer such as "fc" 1: `weight`'s shape and strides, then biases. */
void model_add_layer(struct model *model, const char *kind, size_t number,
                     struct model_tensor weight);

/* ReLU. A NaN passes, so that it shows in the loss. */
void model_rectify(float *values, size_t count);

/* Fully connected layers with ReLU between them. */
int dense_create(const struct model_shape *shape, struct model **model, struct failure *failure);

/* After a dense model's backward(): the loss's gradient with respect to its inputs. */
void dense_input_slopes(const struct model *model, const float *parameters, size_t count,
                        float *slopes);

/* Two convolutions, then the hidden layers. */
int cnn_create(const struct model_shape *shape, struct model **model, struct failure *failure);

/* A squared-hinge support vector machine without a bias, for even against odd classes. */
int svm_create(const struct model_shape *shape, struct model **model, struct failure *failure);

#endif
