/* A 3x3 convolution with a border of zeros, then ReLU, then 2x2 max pooling. */
#ifndef GW_TRAINER_MODEL_CONVOLUTION_H
#define GW_TRAINER_MODEL_CONVOLUTION_H

#include <stddef.h>
#include <stdint.h>

#include "trainer/image.h"

enum {
    CONVOLUTION_SIDE = 3,
};

/*
 * Images are stored channels last, so that every loop here runs over adjacent values. The
 * parameters are a row of weights for each (y, x, input channel) of the window, then the biases.
 */
struct convolution {
    struct image_shape in, out;
    size_t window;          /* weights in a filter */
    size_t inputs, outputs; /* values in a sample */

    /* For a batch: */
    float *values;    /* the outputs */
    uint8_t *winners; /* which corner of its pool each output came from */

    /* For one sample at a time, so that they stay in the cache: */
    float *framed;  /* the input with its border */
    float *columns; /* a row of `window` inputs per pixel */
    float *sums;    /* a row of filter responses per pixel */
    float *filters; /* the weights, transposed */
};

/* False if memory ran out. Call convolution_free() either way. */
bool convolution_init(struct convolution *layer, struct image_shape in, size_t filters,
                      size_t batch);
void convolution_free(struct convolution *layer);

void convolution_forward(struct convolution *layer, const float *parameters, const float *inputs,
                         size_t count);

/*
 * After convolution_forward() on the same inputs, once layer->values hold the loss's gradient with
 * respect to them. Writes the parameters' gradient.
 */
void convolution_gradient(struct convolution *layer, const float *inputs, size_t count,
                          float *gradient);

/* The same, and replaces the inputs with the loss's gradient with respect to them. */
void convolution_backward(struct convolution *layer, const float *parameters, float *inputs,
                          size_t count, float *gradient);

#endif
