#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "trainer/model/blas.h"
#include "trainer/model/model.h"

enum {
    PARAMETERS_MAX = 1 << 30,
};

struct layer {
    size_t inputs, outputs;
    size_t weights, biases; /* offsets into the parameters; the weights have a row per input */
    float *values;          /* the outputs of a batch */
    float *slopes;          /* the loss's gradient with respect to them */
};

struct dense {
    struct model model;
    size_t depth;
    struct layer layers[MODEL_HIDDEN_MAX + 1];
};

static void initialise(const struct model *model, float *parameters, struct random *random)
{
    const struct dense *dense = (const struct dense *)model;
    for (size_t l = 0; l < dense->depth; l++) {
        const struct layer *layer = &dense->layers[l];
        float bound = sqrtf(3 / (float)layer->inputs);
        for (size_t i = layer->weights; i < layer->biases; i++)
            parameters[i] = bound * random_signed(random);
        memset(parameters + layer->biases, 0, layer->outputs * sizeof(float));
    }
}

static void add_biases(const struct layer *layer, const float *restrict biases, size_t count)
{
    for (size_t sample = 0; sample < count; sample++)
        for (size_t i = 0; i < layer->outputs; i++)
            layer->values[sample * layer->outputs + i] += biases[i];
}

static float *forward(struct model *model, const float *parameters, const float *inputs,
                      size_t count)
{
    struct dense *dense = (struct dense *)model;
    for (size_t l = 0; l < dense->depth; l++) {
        const struct layer *layer = &dense->layers[l];
        blas_multiply(layer->values, blas_plain(inputs), blas_plain(parameters + layer->weights),
                      count, layer->outputs, layer->inputs);
        add_biases(layer, parameters + layer->biases, count);
        if (l + 1 < dense->depth)
            model_rectify(layer->values, count * layer->outputs);
        inputs = layer->values;
    }
    return dense->layers[dense->depth - 1].values;
}

static void sum_rows(float *restrict sums, const float *rows, size_t count, size_t width)
{
    memset(sums, 0, width * sizeof *sums);
    for (size_t row = 0; row < count; row++)
        for (size_t i = 0; i < width; i++)
            sums[i] += rows[row * width + i];
}

static void mask_inactive(float *restrict slopes, const float *values, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        float slope = slopes[i];
        slopes[i] = values[i] > 0 ? slope : 0;
    }
}

static void backward(struct model *model, const float *parameters, const float *inputs,
                     size_t count, float *gradient)
{
    struct dense *dense = (struct dense *)model;
    const float *slopes = dense->layers[dense->depth - 1].values;
    for (size_t l = dense->depth; l-- > 0;) {
        const struct layer *layer = &dense->layers[l];
        const struct layer *below = l > 0 ? layer - 1 : NULL;
        blas_multiply(gradient + layer->weights, blas_transposed(below ? below->values : inputs),
                      blas_plain(slopes), layer->inputs, layer->outputs, count);
        sum_rows(gradient + layer->biases, slopes, count, layer->outputs);
        if (!below)
            break;
        blas_multiply(below->slopes, blas_plain(slopes),
                      blas_transposed(parameters + layer->weights), count, layer->inputs,
                      layer->outputs);
        mask_inactive(below->slopes, below->values, count * below->outputs);
        slopes = below->slopes;
    }
}

void dense_input_slopes(const struct model *model, const float *parameters, size_t count,
                        float *slopes)
{
    const struct dense *dense = (const struct dense *)model;
    const struct layer *layer = &dense->layers[0];
    blas_multiply(slopes, blas_plain(dense->depth > 1 ? layer->slopes : layer->values),
                  blas_transposed(parameters + layer->weights), count, layer->inputs,
                  layer->outputs);
}

static void destroy(struct model *model)
{
    struct dense *dense = (struct dense *)model;
    for (size_t l = 0; l < dense->depth; l++)
        free(dense->layers[l].values);
    free(dense);
}

static int add_layer(struct dense *dense, size_t inputs, size_t outputs, size_t batch,
                     struct failure *failure)
{
    struct model *model = &dense->model;
    struct layer *layer = &dense->layers[dense->depth++];
    *layer = (struct layer){.inputs = inputs, .outputs = outputs, .weights = model->parameters};
    layer->biases = layer->weights + inputs * outputs;
    struct model_tensor weight = {
        .dimensions = 2, .shape = {outputs, inputs}, .strides = {1, outputs}};
    model_add_layer(model, "fc", dense->depth, weight);
    if (model->parameters > PARAMETERS_MAX)
        return FAIL(failure, -EINVAL, "the model has more than %d parameters; use smaller layers",
                    PARAMETERS_MAX);

    layer->values = malloc(2 * batch * outputs * sizeof(float));
    if (!layer->values)
        return FAIL_NO_MEMORY(failure, "the layers; use smaller ones, or a smaller batch");
    layer->slopes = layer->values + batch * outputs;
    size_t used = strlen(model->layout);
    snprintf(model->layout + used, sizeof model->layout - used, "-%zu", outputs);
    return 0;
}

int dense_create(const struct model_shape *shape, struct model **model, struct failure *failure)
{
    struct dense *dense = calloc(1, sizeof *dense);
    if (!dense)
        return FAIL_NO_MEMORY(failure, "the model");
    dense->model = (struct model){
        .initialise = initialise, .forward = forward, .backward = backward, .destroy = destroy};
    snprintf(dense->model.layout, sizeof dense->model.layout, "%zu", shape->features);

    size_t inputs = shape->features;
    for (size_t l = 0; l <= shape->hidden.count; l++) {
        size_t outputs = l < shape->hidden.count ? shape->hidden.widths[l] : shape->classes;
        int result = add_layer(dense, inputs, outputs, shape->batch, failure);
        if (result < 0) {
            destroy(&dense->model);
            return result;
        }
        inputs = outputs;
    }
    *model = &dense->model;
    return 0;
}
