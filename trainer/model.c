#include "trainer/model.h"

static const struct model_kind kinds[] = {
    {.name = "mlp", .hidden = {3, {256, 128, 100}}, .learning_rate = 0.05, .create = dense_create},
    {.name = "softmax", .learning_rate = 0.02, .create = dense_create},
};

const struct model_kind *model_kind_at(size_t index)
{
    return index < sizeof kinds / sizeof kinds[0] ? &kinds[index] : NULL;
}
