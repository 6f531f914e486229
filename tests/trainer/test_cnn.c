/* The cnn against a plain one in doubles, which reads the exported tensors as PyTorch would. */
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

#include "trainer/model/blas.h"
#include "trainer/model/loss.h"
#include "trainer/model/model.h"

enum {
    CLASSES = 3,
    BATCH = 3,
    VALUES_MAX = 16 * 16 * 16,
    PARAMETERS_MAX = 1 << 15,
};

static struct problem {
    struct image_shape image;
    size_t features, count;
    struct model *model;
    float parameters[PARAMETERS_MAX], gradient[PARAMETERS_MAX], inputs[BATCH * VALUES_MAX];
    double exported[PARAMETERS_MAX];
} problem;

static const uint8_t labels[BATCH] = {2, 0, 1};

static void export_all(const float *vector, float *out)
{
    for (size_t t = 0; t < problem.model->tensor_count; t++)
        model_tensor_export(&problem.model->tensors[t], vector,
                            out + problem.model->tensors[t].offset);
}

static void make_problem(struct image_shape image, size_t count)
{
    problem.image = image;
    problem.count = count;
    problem.features = image.channels * image.height * image.width;
    struct model_shape shape = {problem.features, CLASSES, {1, {7}}, BATCH, image};
    struct failure failure;
    assert_int_equal(cnn_create(&shape, &problem.model, &failure), 0);
    assert_true(problem.model->parameters <= PARAMETERS_MAX);

    struct random random = random_stream(3, RANDOM_WEIGHTS, 0);
    problem.model->initialise(problem.model, problem.parameters, &random);
    for (size_t i = 0; i < problem.model->parameters; i++)
        problem.parameters[i] += 0.05f * random_signed(&random); /* biases start at 0 */
    for (size_t i = 0; i < BATCH * problem.features; i++)
        problem.inputs[i] = 2 * random_signed(&random);
    export_all(problem.parameters, problem.gradient);
    for (size_t i = 0; i < problem.model->parameters; i++) {
        problem.exported[i] = problem.gradient[i];
        problem.gradient[i] = NAN;
    }
}

static double loss_and_gradient(size_t count)
{
    struct model *model = problem.model;
    float *logits = model->forward(model, problem.parameters, problem.inputs, count);
    double loss = loss_cross_entropy(logits, labels, count, CLASSES).loss;
    model->backward(model, problem.parameters, problem.inputs, count, problem.gradient);
    return loss / (double)count;
}

struct planes {
    size_t channels, height, width;
    double values[VALUES_MAX];
};

/* Beyond the top or the left edge, a coordinate wraps round to a huge one. */
static double response(const struct planes *in, const double *filter, size_t y, size_t x)
{
    double sum = 0;
    for (size_t c = 0; c < in->channels; c++)
        for (size_t tap = 0; tap < 9; tap++) {
            size_t at_y = y + tap / 3 - 1, at_x = x + tap % 3 - 1;
            if (at_y < in->height && at_x < in->width)
                sum += filter[c * 9 + tap] * in->values[(c * in->height + at_y) * in->width + at_x];
        }
    return sum;
}

static void convolve_and_pool(struct planes *out, const struct planes *in,
                              const struct model_tensor *weight)
{
    const double *filters = problem.exported + weight->offset, *biases = filters + weight->count;
    *out = (struct planes){weight->shape[0], (in->height + 1) / 2, (in->width + 1) / 2, {0}};
    for (size_t f = 0; f < out->channels; f++)
        for (size_t y = 0; y < in->height; y++)
            for (size_t x = 0; x < in->width; x++) {
                double *peak = &out->values[(f * out->height + y / 2) * out->width + x / 2];
                *peak = fmax(*peak, biases[f] + response(in, filters + f * in->channels * 9, y, x));
            }
}

static void connect_fully(double *out, const double *in, const struct model_tensor *weight,
                          double least)
{
    const double *rows = problem.exported + weight->offset, *biases = rows + weight->count;
    for (size_t j = 0; j < weight->shape[0]; j++) {
        double sum = biases[j];
        for (size_t i = 0; i < weight->shape[1]; i++)
            sum += rows[j * weight->shape[1] + i] * in[i];
        out[j] = fmax(sum, least);
    }
}

static double reference_loss(void)
{
    static struct planes a, b;
    const struct model_tensor *tensors = problem.model->tensors;
    struct image_shape image = problem.image;
    size_t pixels = image.height * image.width;
    double loss = 0;
    for (size_t sample = 0; sample < problem.count; sample++) {
        a = (struct planes){image.channels, image.height, image.width, {0}};
        for (size_t i = 0; i < problem.features; i++)
            a.values[image.channels_last ? i % image.channels * pixels + i / image.channels : i] =
                problem.inputs[sample * problem.features + i];
        convolve_and_pool(&b, &a, &tensors[0]);
        convolve_and_pool(&a, &b, &tensors[2]);
        connect_fully(b.values, a.values, &tensors[4], 0);
        connect_fully(a.values, b.values, &tensors[6], -INFINITY);
        loss +=
            log(exp(a.values[0]) + exp(a.values[1]) + exp(a.values[2])) - a.values[labels[sample]];
    }
    return loss / (double)problem.count;
}

static double reference_slope(size_t index)
{
    const double step = 1e-8, value = problem.exported[index];
    problem.exported[index] = value + step;
    double above = reference_loss();
    problem.exported[index] = value - step;
    double below = reference_loss();
    problem.exported[index] = value;
    return (above - below) / (2 * step);
}

static void check_gradient(struct image_shape image, size_t count, size_t probes)
{
    static float gradient[PARAMETERS_MAX];
    make_problem(image, count);
    assert_true(fabs(loss_and_gradient(count) - reference_loss()) < 1e-4);
    export_all(problem.gradient, gradient);
    for (size_t t = 0; t < problem.model->tensor_count; t++) {
        const struct model_tensor *tensor = &problem.model->tensors[t];
        for (size_t probe = 0; probe < probes && probe < tensor->count; probe++) {
            size_t i = (probe * 1009 + 4) % tensor->count;
            double slope = reference_slope(tensor->offset + i), got = gradient[tensor->offset + i];
            if (!(fabs(got - slope) < 5e-6 + 1e-4 * fabs(slope)))
                fail_msg("%s[%zu] has the slope %g, not %g", tensor->name, i, got, slope);
        }
        double steepest = 0;
        for (size_t i = 0; i < tensor->count; i++)
            steepest = fmax(steepest, fabs((double)gradient[tensor->offset + i]));
        assert_true(steepest > 1e-3);
    }
    problem.model->destroy(problem.model);
}

static void gradient_matches_finite_differences_on_any_shape(void **state)
{
    (void)state;
    check_gradient((struct image_shape){1, 4, 4, false}, BATCH, 144);
    check_gradient((struct image_shape){3, 5, 7, false}, 2, 40);
    check_gradient((struct image_shape){2, 6, 3, true}, 2, 40);
    check_gradient((struct image_shape){1, 1, 1, false}, BATCH, 40);
}

/* OpenBLAS has other code for large matrices than for small ones. */
static void gradient_matches_finite_differences_on_the_usual_shapes(void **state)
{
    (void)state;
    check_gradient((struct image_shape){1, 28, 28, false}, 2, 3);
    check_gradient((struct image_shape){3, 32, 32, false}, 1, 3);
}

static void a_batch_leaves_no_trace_in_the_next(void **state)
{
    (void)state;
    static float first[PARAMETERS_MAX];
    make_problem((struct image_shape){3, 9, 6, false}, 2);
    loss_and_gradient(2);
    memcpy(first, problem.gradient, sizeof first);
    loss_and_gradient(BATCH);
    assert_memory_not_equal(first, problem.gradient, sizeof first);
    loss_and_gradient(2);
    assert_memory_equal(first, problem.gradient, sizeof first);
    problem.model->destroy(problem.model);
}

static void a_nan_in_any_tensor_reaches_the_loss(void **state)
{
    (void)state;
    const char *names[] = {"conv1.weight", "conv1.bias", "conv2.weight", "conv2.bias",
                           "fc1.weight",   "fc1.bias",   "fc2.weight",   "fc2.bias"};
    for (size_t t = 0; t < sizeof names / sizeof names[0]; t++) {
        make_problem((struct image_shape){1, 6, 6, false}, 1);
        assert_string_equal(problem.model->tensors[t].name, names[t]);
        problem.parameters[problem.model->tensors[t].offset] = NAN;
        assert_false(isfinite(loss_and_gradient(1)));
        problem.model->destroy(problem.model);
    }
}

int main(void)
{
    struct failure failure;
    if (blas_load(&failure) < 0) {
        fprintf(stderr, "%s\n", failure.text);
        return 1;
    }
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gradient_matches_finite_differences_on_any_shape),
        cmocka_unit_test(gradient_matches_finite_differences_on_the_usual_shapes),
        cmocka_unit_test(a_batch_leaves_no_trace_in_the_next),
        cmocka_unit_test(a_nan_in_any_tensor_reaches_the_loss),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
