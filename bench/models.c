/* The tensors of well-known models, in PyTorch's order. */
#include "bench/bench.h"

static void add_tensor(struct bench_model *model, size_t count)
{
    model->counts[model->tensors++] = count;
    model->total += count;
}

/* With the scale and shift of the batch normalisation that follows it. */
static void add_convolution(struct bench_model *model, size_t in, size_t out, size_t side)
{
    add_tensor(model, in * out * side * side);
    add_tensor(model, out);
    add_tensor(model, out);
}

/* He et al., "Deep Residual Learning for Image Recognition", table 1. */
static void resnet_50(struct bench_model *model)
{
    static const unsigned blocks[] = {3, 4, 6, 3};
    const size_t classes = 1000;
    size_t channels = 64;
    add_convolution(model, 3, channels, 7);
    for (size_t stage = 0, width = 64; stage < 4; stage++, width *= 2) {
        for (unsigned block = 0; block < blocks[stage]; block++, channels = 4 * width) {
            add_convolution(model, channels, width, 1);
            add_convolution(model, width, width, 3);
            add_convolution(model, width, 4 * width, 1);
            if (block == 0)
                add_convolution(model, channels, 4 * width, 1);
        }
    }
    add_tensor(model, channels * classes);
    add_tensor(model, classes);
}

static const struct {
    const char *name;
    void (*lay_out)(struct bench_model *model);
} models[] = {{"resnet50", resnet_50}};

const char *bench_model_name(size_t index)
{
    return index < sizeof models / sizeof models[0] ? models[index].name : NULL;
}

void bench_model_lay_out(size_t index, struct bench_model *model)
{
    *model = (struct bench_model){0};
    models[index].lay_out(model);
}
