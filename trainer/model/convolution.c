#include "trainer/model/convolution.h"

#include <stdlib.h>
#include <string.h>

#include "trainer/model/blas.h"
#include "trainer/model/model.h"

enum {
    SIDE = CONVOLUTION_SIDE,
    INACTIVE = 4, /* in a winner: ReLU gave 0, so that none of the corners 0 to 3 counts */
};

static size_t pixels(const struct convolution *layer)
{
    return layer->in.height * layer->in.width;
}

static size_t framed_row(const struct convolution *layer)
{
    return (layer->in.width + SIDE - 1) * layer->in.channels;
}

static size_t framed_bytes(const struct convolution *layer)
{
    return (layer->in.height + SIDE - 1) * framed_row(layer) * sizeof(float);
}

static float *inside_frame(const struct convolution *layer, size_t y)
{
    return layer->framed + (y + SIDE / 2) * framed_row(layer) + SIDE / 2 * layer->in.channels;
}

/* On a cache line, where BLAS reads and writes fastest. */
static float *allocate(size_t bytes)
{
    return aligned_alloc(64, (bytes + 63) / 64 * 64);
}

bool convolution_init(struct convolution *layer, struct image_shape in, size_t filters,
                      size_t batch)
{
    *layer = (struct convolution){
        .in = in,
        .out = {filters, (in.height + 1) / 2, (in.width + 1) / 2, .channels_last = true},
        .window = in.channels * SIDE * SIDE,
        .inputs = in.channels * in.height * in.width,
    };
    layer->outputs = filters * layer->out.height * layer->out.width;
    layer->values = allocate(batch * layer->outputs * sizeof(float));
    layer->winners = malloc(batch * layer->outputs);
    layer->framed = allocate(framed_bytes(layer));
    layer->columns = allocate(pixels(layer) * layer->window * sizeof(float));
    layer->sums = allocate(pixels(layer) * filters * sizeof(float));
    layer->filters = allocate(layer->window * filters * sizeof(float));
    return layer->values && layer->winners && layer->framed && layer->columns && layer->sums &&
           layer->filters;
}

void convolution_free(struct convolution *layer)
{
    free(layer->values);
    free(layer->winners);
    free(layer->framed);
    free(layer->columns);
    free(layer->sums);
    free(layer->filters);
}

static inline void copy_windows(const struct convolution *layer, size_t channels)
{
    const float *framed = layer->framed;
    float *column = layer->columns;
    size_t row = framed_row(layer), run = SIDE * channels;
    size_t height = layer->in.height, width = layer->in.width;
    for (size_t y = 0; y < height; y++)
        for (size_t x = 0; x < width; x++)
            for (size_t dy = 0; dy < SIDE; dy++, column += run)
                memcpy(column, framed + (y + dy) * row + x * channels, run * sizeof(float));
}

static void image_to_columns(struct convolution *layer, const float *image)
{
    size_t row = layer->in.width * layer->in.channels;
    memset(layer->framed, 0, framed_bytes(layer));
    for (size_t y = 0; y < layer->in.height; y++)
        memcpy(inside_frame(layer, y), image + y * row, row * sizeof(float));
    /* The runs of grey and colour images are too short to be worth a call of memcpy each. */
    if (layer->in.channels == 1)
        copy_windows(layer, 1);
    else if (layer->in.channels == 3)
        copy_windows(layer, 3);
    else
        copy_windows(layer, layer->in.channels);
}

static void add_to(float *restrict sums, const float *restrict terms, size_t count)
{
    for (size_t i = 0; i < count; i++)
        sums[i] += terms[i];
}

static void columns_to_image(struct convolution *layer, float *image)
{
    size_t channels = layer->in.channels, run = SIDE * channels, row = framed_row(layer);
    const float *column = layer->columns;
    memset(layer->framed, 0, framed_bytes(layer));
    for (size_t y = 0; y < layer->in.height; y++)
        for (size_t x = 0; x < layer->in.width; x++)
            for (size_t dy = 0; dy < SIDE; dy++, column += run)
                add_to(layer->framed + (y + dy) * row + x * channels, column, run);
    size_t image_row = layer->in.width * channels;
    for (size_t y = 0; y < layer->in.height; y++)
        memcpy(image + y * image_row, inside_frame(layer, y), image_row * sizeof(float));
}

/* The bias and ReLU keep the order of values, so they can wait until a quarter is left. */
static void pool_pixel(float *restrict values, uint8_t *restrict winners, const float *sums,
                       size_t right, size_t down, const float *biases, size_t filters)
{
    for (size_t i = 0; i < filters; i++) {
        float a = sums[i], b = sums[i + right], c = sums[i + down], d = sums[i + down + right];
        float upper = b > a ? b : a, lower = d > c ? d : c;
        float value = (lower > upper ? lower : upper) + biases[i];
        /* Bits and not branches, which would keep the compiler from using vectors. */
        int in_lower = lower > upper, on_right = (in_lower & (d > c)) | (~in_lower & (b > a));
        winners[i] = (uint8_t)((value < 0) * INACTIVE | in_lower << 1 | on_right);
        values[i] = value;
    }
}

/* A pool that hangs over an odd edge sees its pixels twice, and the first sight wins. */
static void pool(struct convolution *layer, const float *biases, size_t sample)
{
    size_t filters = layer->out.channels, row = layer->in.width * filters;
    size_t at = sample * layer->outputs;
    for (size_t y = 0; y < layer->in.height; y += 2)
        for (size_t x = 0; x < layer->in.width; x += 2, at += filters)
            pool_pixel(layer->values + at, layer->winners + at, layer->sums + y * row + x * filters,
                       x + 1 < layer->in.width ? filters : 0, y + 1 < layer->in.height ? row : 0,
                       biases, filters);
    model_rectify(layer->values + sample * layer->outputs, layer->outputs);
}

void convolution_forward(struct convolution *layer, const float *parameters, const float *inputs,
                         size_t count)
{
    size_t filters = layer->out.channels;
    for (size_t sample = 0; sample < count; sample++) {
        image_to_columns(layer, inputs + sample * layer->inputs);
        blas_multiply(layer->sums, blas_plain(layer->columns), blas_plain(parameters),
                      pixels(layer), filters, layer->window);
        pool(layer, parameters + layer->window * filters, sample);
    }
}

static void unpool_pixel(float *restrict sums, float *restrict bias_gradient,
                         const float *restrict slopes, const uint8_t *restrict winners,
                         uint8_t corner, size_t filters)
{
    for (size_t i = 0; i < filters; i++) {
        float slope = slopes[i];
        sums[i] = winners[i] == corner ? slope : 0;
    }
    add_to(bias_gradient, sums, filters);
}

/* Add one sample to the gradient, and leave in layer->sums the slopes with respect to them. */
static void add_sample(struct convolution *layer, const float *inputs, size_t sample,
                       float *gradient)
{
    size_t filters = layer->out.channels;
    float *sums = layer->sums;
    for (size_t y = 0; y < layer->in.height; y++)
        for (size_t x = 0; x < layer->in.width; x++, sums += filters) {
            size_t at = sample * layer->outputs + (y / 2 * layer->out.width + x / 2) * filters;
            unpool_pixel(sums, gradient + layer->window * filters, layer->values + at,
                         layer->winners + at, (uint8_t)(y % 2 * 2 + x % 2), filters);
        }
    image_to_columns(layer, inputs + sample * layer->inputs);
    blas_multiply_add(gradient, blas_transposed(layer->columns), blas_plain(layer->sums),
                      layer->window, filters, pixels(layer));
}

static void clear_gradient(const struct convolution *layer, float *gradient)
{
    memset(gradient, 0, (layer->window + 1) * layer->out.channels * sizeof *gradient);
}

void convolution_gradient(struct convolution *layer, const float *inputs, size_t count,
                          float *gradient)
{
    clear_gradient(layer, gradient);
    for (size_t sample = 0; sample < count; sample++)
        add_sample(layer, inputs, sample, gradient);
}

void convolution_backward(struct convolution *layer, const float *parameters, float *inputs,
                          size_t count, float *gradient)
{
    size_t filters = layer->out.channels;
    clear_gradient(layer, gradient);
    /* OpenBLAS's kernels for small matrices take no transposed second factor of this size. */
    blas_transpose(layer->filters, parameters, layer->window, filters);
    for (size_t sample = 0; sample < count; sample++) {
        add_sample(layer, inputs, sample, gradient);
        blas_multiply(layer->columns, blas_plain(layer->sums), blas_plain(layer->filters),
                      pixels(layer), layer->window, filters);
        columns_to_image(layer, inputs + sample * layer->inputs);
    }
}
