/* F = LAMBDA / 2 |w|^2 + 1 / 2 mean(max(0, 1 - y w.x)^2), with y = 1 for an even class, else -1. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "trainer/model/model.h"

#define LAMBDA 0.1

enum {
    PARTIAL_SUMS = 16,
};

struct svm {
    struct model model;
    float outputs[];
};

/* Not BLAS: adaptive tau compares nearly equal losses, which must not depend on its kernels. */
static double dot(const float *a, const float *b, size_t count)
{
    float partial[PARTIAL_SUMS] = {0};
    size_t i = 0;
    for (; i + PARTIAL_SUMS <= count; i += PARTIAL_SUMS)
        for (size_t j = 0; j < PARTIAL_SUMS; j++)
            partial[j] += a[i + j] * b[i + j];
    double sum = 0;
    for (; i < count; i++)
        sum += a[i] * b[i];
    for (size_t j = 0; j < PARTIAL_SUMS; j++)
        sum += partial[j];
    return sum;
}

static void initialise(const struct model *model, float *parameters, struct random *random)
{
    (void)random;
    memset(parameters, 0, model->parameters * sizeof *parameters);
}

static float *forward(struct model *model, const float *parameters, const float *inputs,
                      size_t count)
{
    float *outputs = ((struct svm *)model)->outputs;
    for (size_t i = 0; i < count; i++)
        outputs[i] = (float)dot(parameters, inputs + i * model->parameters, model->parameters);
    return outputs;
}

static struct score loss(const struct model *model, const float *parameters, float *outputs,
                         const uint8_t *labels, size_t count)
{
    double squares = 0;
    for (size_t i = 0; i < model->parameters; i++)
        squares += (double)parameters[i] * parameters[i];
    struct score score = {.loss = (double)count * LAMBDA / 2 * squares};
    for (size_t i = 0; i < count; i++) {
        double sign = labels[i] % 2 ? -1 : 1, margin = sign * outputs[i];
        double shortfall = margin > 1 ? 0 : 1 - margin;
        score.loss += isfinite(margin) ? shortfall * shortfall / 2 : NAN;
        score.correct += margin > 0;
        outputs[i] = (float)(-sign * shortfall / (double)count);
    }
    return score;
}

static void backward(struct model *model, const float *parameters, const float *inputs,
                     size_t count, float *restrict gradient)
{
    size_t features = model->parameters;
    for (size_t i = 0; i < features; i++)
        gradient[i] = (float)LAMBDA * parameters[i];
    for (size_t sample = 0; sample < count; sample++, inputs += features) {
        float slope = ((struct svm *)model)->outputs[sample];
        if (slope == 0)
            continue;
        for (size_t i = 0; i < features; i++)
            gradient[i] += slope * inputs[i];
    }
}

static void destroy(struct model *model)
{
    free(model);
}

int svm_create(const struct model_shape *shape, struct model **model, struct failure *failure)
{
    struct svm *svm = malloc(sizeof *svm + shape->batch * sizeof(float));
    if (!svm)
        return FAIL_NO_MEMORY(failure, "the model");
    size_t features = shape->features;
    svm->model = (struct model){
        .parameters = features,
        .tensor_count = 1,
        .tensors = {{"fc1.weight", 0, features, 2, {1, features}, {features, 1}}},
        .initialise = initialise,
        .forward = forward,
        .backward = backward,
        .destroy = destroy,
        .loss = loss,
    };
    snprintf(svm->model.layout, sizeof svm->model.layout, "%zu-1", features);
    *model = &svm->model;
    return 0;
}
