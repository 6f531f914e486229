/* Two convolutions, then fully connected layers. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "trainer/model/blas.h"
#include "trainer/model/convolution.h"
#include "trainer/model/model.h"

enum {
    FIRST_FILTERS = 16,
    SECOND_FILTERS = 32,
};

struct cnn {
    struct model model;
    struct convolution first, second;
    struct model *head;
    size_t second_offset, head_offset; /* into the parameters */
    float *images;                     /* the batch, channels last */
    float *flattened;                  /* the head's inputs: plane after plane, as in PyTorch */
};

static void initialise_convolution(const struct convolution *layer, float *parameters,
                                   struct random *random)
{
    size_t weights = layer->window * layer->out.channels;
    float bound = sqrtf(3 / (float)layer->window);
    for (size_t i = 0; i < weights; i++)
        parameters[i] = bound * random_signed(random);
    memset(parameters + weights, 0, layer->out.channels * sizeof(float));
}

static void initialise(const struct model *model, float *parameters, struct random *random)
{
    const struct cnn *cnn = (const struct cnn *)model;
    initialise_convolution(&cnn->first, parameters, random);
    initialise_convolution(&cnn->second, parameters + cnn->second_offset, random);
    cnn->head->initialise(cnn->head, parameters + cnn->head_offset, random);
}

static void transpose_each(float *out, const float *in, size_t count, size_t rows, size_t columns)
{
    for (size_t i = 0; i < count; i++)
        blas_transpose(out + i * rows * columns, in + i * rows * columns, rows, columns);
}

static float *forward(struct model *model, const float *parameters, const float *inputs,
                      size_t count)
{
    struct cnn *cnn = (struct cnn *)model;
    struct image_shape in = cnn->first.in, out = cnn->second.out;
    if (in.channels_last || in.channels == 1)
        memcpy(cnn->images, inputs, count * cnn->first.inputs * sizeof *inputs);
    else
        transpose_each(cnn->images, inputs, count, in.channels, in.height * in.width);
    convolution_forward(&cnn->first, parameters, cnn->images, count);
    convolution_forward(&cnn->second, parameters + cnn->second_offset, cnn->first.values, count);
    transpose_each(cnn->flattened, cnn->second.values, count, out.height * out.width, out.channels);
    return cnn->head->forward(cnn->head, parameters + cnn->head_offset, cnn->flattened, count);
}

/* On the way down, each layer's outputs give way to their slopes. */
static void backward(struct model *model, const float *parameters, const float *inputs,
                     size_t count, float *gradient)
{
    (void)inputs;
    struct cnn *cnn = (struct cnn *)model;
    struct image_shape out = cnn->second.out;
    const float *head_parameters = parameters + cnn->head_offset;
    cnn->head->backward(cnn->head, head_parameters, cnn->flattened, count,
                        gradient + cnn->head_offset);
    dense_input_slopes(cnn->head, head_parameters, count, cnn->flattened);
    transpose_each(cnn->second.values, cnn->flattened, count, out.channels, out.height * out.width);
    convolution_backward(&cnn->second, parameters + cnn->second_offset, cnn->first.values, count,
                         gradient + cnn->second_offset);
    convolution_gradient(&cnn->first, cnn->images, count, gradient);
}

static void destroy(struct model *model)
{
    struct cnn *cnn = (struct cnn *)model;
    convolution_free(&cnn->first);
    convolution_free(&cnn->second);
    if (cnn->head)
        cnn->head->destroy(cnn->head);
    free(cnn->images);
    free(cnn->flattened);
    free(cnn);
}

static void name_convolution(struct model *model, size_t number, const struct convolution *layer)
{
    size_t filters = layer->out.channels, tap = layer->in.channels * filters;
    struct model_tensor weight = {
        .dimensions = 4,
        .shape = {filters, layer->in.channels, CONVOLUTION_SIDE, CONVOLUTION_SIDE},
        .strides = {1, filters, CONVOLUTION_SIDE * tap, tap},
    };
    model_add_layer(model, "conv", number, weight);
}

static void describe(struct cnn *cnn)
{
    struct model *model = &cnn->model;
    name_convolution(model, 1, &cnn->first);
    cnn->second_offset = model->parameters;
    name_convolution(model, 2, &cnn->second);
    cnn->head_offset = model->parameters;
    for (size_t i = 0; i < cnn->head->tensor_count; i += 2)
        model_add_layer(model, "fc", i / 2 + 1, cnn->head->tensors[i]);

    struct image_shape in = cnn->first.in;
    snprintf(model->layout, sizeof model->layout, "%zux%zux%zu-conv%d-conv%d-%s", in.height,
             in.width, in.channels, FIRST_FILTERS, SECOND_FILTERS, cnn->head->layout);
}

static int build(struct cnn *cnn, const struct model_shape *shape, struct failure *failure)
{
    if (convolution_init(&cnn->first, shape->image, FIRST_FILTERS, shape->batch) &&
        convolution_init(&cnn->second, cnn->first.out, SECOND_FILTERS, shape->batch)) {
        cnn->images = malloc(shape->batch * cnn->first.inputs * sizeof(float));
        cnn->flattened = malloc(shape->batch * cnn->second.outputs * sizeof(float));
    }
    if (!cnn->images || !cnn->flattened)
        return FAIL_NO_MEMORY(failure, "the convolutions; use a smaller batch");

    struct model_shape head = *shape;
    head.features = cnn->second.outputs;
    return dense_create(&head, &cnn->head, failure);
}

int cnn_create(const struct model_shape *shape, struct model **model, struct failure *failure)
{
    if (shape->image.channels == 0)
        return FAIL(failure, -EINVAL,
                    "the cnn needs images, and these samples' %zu features make no square; use "
                    "--model mlp",
                    shape->features);
    struct cnn *cnn = calloc(1, sizeof *cnn);
    if (!cnn)
        return FAIL_NO_MEMORY(failure, "the model");
    cnn->model = (struct model){
        .initialise = initialise, .forward = forward, .backward = backward, .destroy = destroy};
    int result = build(cnn, shape, failure);
    if (result < 0) {
        destroy(&cnn->model);
        return result;
    }
    describe(cnn);
    *model = &cnn->model;
    return 0;
}
