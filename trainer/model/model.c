#include "trainer/model/model.h"

#include <stdio.h>

static const struct model_kind kinds[] = {
    {"mlp", .hidden = {3, {256, 128, 100}}, .learning_rate = 0.05, .epochs = 10, dense_create},
    {"softmax", .learning_rate = 0.02, .epochs = 10, dense_create},
    {"cnn", .hidden = {1, {128}}, .learning_rate = 0.1, .epochs = 6, cnn_create,
     .by_label_learning_rate = 0.01},
    {"svm", .learning_rate = 0.01, .epochs = 10, svm_create, .uncentred = true},
};

const struct model_kind *model_kind_at(size_t index)
{
    return index < sizeof kinds / sizeof kinds[0] ? &kinds[index] : NULL;
}

struct score model_score(const struct model *model, const float *parameters, float *logits,
                         const uint8_t *labels, size_t count, size_t classes)
{
    return model->loss ? model->loss(model, parameters, logits, labels, count)
                       : loss_cross_entropy(logits, labels, count, classes);
}

void model_tensor_export(const struct model_tensor *tensor, const float *parameters, float *out)
{
    for (size_t i = 0; i < tensor->count; i++) {
        size_t at = tensor->offset, rest = i;
        for (size_t d = tensor->dimensions; d-- > 0; rest /= tensor->shape[d])
            at += rest % tensor->shape[d] * tensor->strides[d];
        out[i] = parameters[at];
    }
}

static void add_tensor(struct model *model, struct model_tensor tensor)
{
    tensor.offset = model->parameters;
    tensor.count = 1;
    for (size_t d = 0; d < tensor.dimensions; d++)
        tensor.count *= tensor.shape[d];
    model->parameters += tensor.count;
    model->tensors[model->tensor_count++] = tensor;
}

void model_add_layer(struct model *model, const char *kind, size_t number,
                     struct model_tensor weight)
{
    struct model_tensor bias = {.dimensions = 1, .shape = {weight.shape[0]}, .strides = {1}};
    snprintf(weight.name, sizeof weight.name, "%s%zu.weight", kind, number);
    snprintf(bias.name, sizeof bias.name, "%s%zu.bias", kind, number);
    add_tensor(model, weight);
    add_tensor(model, bias);
}

void model_rectify(float *values, size_t count)
{
    for (size_t i = 0; i < count; i++)
        values[i] = values[i] < 0 ? 0 : values[i];
}
