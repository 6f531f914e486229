/* The models' gradients against finite differences, the loss against libm, and the optimiser. */
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include <cmocka.h>

#include "trainer/model/blas.h"
#include "trainer/model/loss.h"
#include "trainer/model/model.h"
#include "trainer/sgd.h"

static void assert_near(double value, double expected, double tolerance)
{
    if (!(fabs(value - expected) <= tolerance))
        fail_msg("%.9g is not within %g of %.9g", value, tolerance, expected);
}

struct problem {
    struct model_shape shape;
    size_t count;
    struct model *model;
    float *parameters, *gradient, *inputs;
    uint8_t labels[64];
};

static void make_problem(struct problem *problem, struct model_shape shape, size_t count)
{
    *problem = (struct problem){.shape = shape, .count = count};
    struct failure failure;
    assert_int_equal(dense_create(&shape, &problem->model, &failure), 0);
    size_t parameters = problem->model->parameters;
    problem->parameters = test_malloc(parameters * sizeof(float));
    problem->gradient = test_malloc(parameters * sizeof(float));
    problem->inputs = test_malloc(count * shape.features * sizeof(float));

    struct random random = random_stream(7, RANDOM_WEIGHTS, 0);
    problem->model->initialise(problem->model, problem->parameters, &random);
    for (size_t i = 0; i < parameters; i++) {
        problem->parameters[i] += 0.05f * random_signed(&random); /* biases start at 0 */
        problem->gradient[i] = NAN;
    }
    for (size_t i = 0; i < count * shape.features; i++)
        problem->inputs[i] = 2 * random_signed(&random);
    for (size_t i = 0; i < count; i++)
        problem->labels[i] = (uint8_t)(random_next(&random) % shape.classes);
}

static void free_problem(struct problem *problem)
{
    problem->model->destroy(problem->model);
    test_free(problem->parameters);
    test_free(problem->gradient);
    test_free(problem->inputs);
}

static double model_loss(struct problem *problem)
{
    float *logits = problem->model->forward(problem->model, problem->parameters, problem->inputs,
                                            problem->count);
    return loss_cross_entropy(logits, problem->labels, problem->count, problem->shape.classes).loss;
}

enum {
    WIDTH_MAX = 1024,
};

/* The same network in plain doubles, with one parameter moved, so that the step can be tiny. */
static double reference_sample_loss(const struct problem *problem, size_t sample, size_t moved,
                                    double by)
{
    const struct model_shape *shape = &problem->shape;
    static double values[2][WIDTH_MAX];
    double *in = values[0];
    size_t width = shape->features, at = 0;
    for (size_t i = 0; i < width; i++)
        in[i] = problem->inputs[sample * width + i];
    for (size_t layer = 0; layer <= shape->hidden.count; layer++) {
        bool last = layer == shape->hidden.count;
        size_t outputs = last ? shape->classes : shape->hidden.widths[layer];
        double *out = values[(layer + 1) % 2];
        for (size_t j = 0; j < outputs; j++)
            out[j] = 0;
        for (size_t i = 0; i <= width; i++) /* the last row is the biases */
            for (size_t j = 0; j < outputs; j++, at++)
                out[j] += (i < width ? in[i] : 1) * (problem->parameters[at] + (at == moved) * by);
        for (size_t j = 0; j < outputs && !last; j++)
            out[j] = fmax(out[j], 0);
        in = out;
        width = outputs;
    }
    double sum = 0;
    for (size_t j = 0; j < width; j++)
        sum += exp(in[j]);
    return log(sum) - in[problem->labels[sample]];
}

static double reference_loss(const struct problem *problem, size_t moved, double by)
{
    double sum = 0;
    for (size_t sample = 0; sample < problem->count; sample++)
        sum += reference_sample_loss(problem, sample, moved, by);
    return sum / (double)problem->count;
}

static void check_gradient(struct model_shape shape, size_t count, size_t stride)
{
    struct problem problem;
    make_problem(&problem, shape, count);
    assert_near(model_loss(&problem) / (double)count, reference_loss(&problem, 0, 0), 1e-4);
    problem.model->backward(problem.model, problem.parameters, problem.inputs, count,
                            problem.gradient);

    const double step = 1e-7;
    double steepest = 0;
    for (size_t back = 0; back < problem.model->parameters; back += stride) {
        size_t i = problem.model->parameters - 1 - back;
        double slope =
            (reference_loss(&problem, i, step) - reference_loss(&problem, i, -step)) / (2 * step);
        assert_near(problem.gradient[i], slope, 2e-6 + 1e-4 * fabs(slope));
        steepest = fmax(steepest, fabs(slope));
    }
    assert_true(steepest > 0.01);
    free_problem(&problem);
}

static void softmax_gradient_matches_finite_differences(void **state)
{
    (void)state;
    check_gradient((struct model_shape){.features = 13, .classes = 4, .batch = 6}, 6, 1);
}

static void mlp_gradient_matches_finite_differences(void **state)
{
    (void)state;
    struct model_shape shape = {
        .features = 11, .classes = 3, .hidden = {3, {9, 17, 5}}, .batch = 8};
    check_gradient(shape, 8, 1);
    check_gradient(shape, 5, 1);
    check_gradient(shape, 1, 1);
}

/* OpenBLAS has other code for large matrices than for small ones. */
static void default_mlp_gradient_matches_finite_differences(void **state)
{
    (void)state;
    struct model_shape shape = {784, 10, model_kind_at(0)->hidden, .batch = 64};
    check_gradient(shape, 32, 20011);
}

static void a_nan_in_a_hidden_layer_reaches_the_loss(void **state)
{
    (void)state;
    struct problem problem;
    make_problem(&problem, (struct model_shape){5, 3, {2, {4, 4}}, .batch = 2}, 2);
    assert_true(isfinite(model_loss(&problem)));
    problem.parameters[0] = NAN;
    assert_false(isfinite(model_loss(&problem)));
    free_problem(&problem);
}

static void tensors_are_exported_as_pytorch_holds_them(void **state)
{
    (void)state;
    struct problem problem;
    make_problem(&problem, (struct model_shape){.features = 3, .classes = 2, .batch = 1}, 1);
    const struct model_tensor *tensors = problem.model->tensors;
    assert_int_equal(problem.model->tensor_count, 2);
    assert_string_equal(tensors[0].name, "fc1.weight");
    assert_string_equal(tensors[1].name, "fc1.bias");
    float weight[2][3], bias[2], *x = problem.inputs;
    model_tensor_export(&tensors[0], problem.parameters, (float *)weight);
    model_tensor_export(&tensors[1], problem.parameters, bias);
    float *logits = problem.model->forward(problem.model, problem.parameters, x, 1);
    for (size_t j = 0; j < 2; j++)
        assert_near(logits[j],
                    weight[j][0] * x[0] + weight[j][1] * x[1] + weight[j][2] * x[2] + bias[j],
                    1e-5);
    free_problem(&problem);
}

static void too_large_a_model_is_refused(void **state)
{
    (void)state;
    struct model *model;
    struct failure failure;
    struct model_shape shape = {1 << 20, 10, {1, {1 << 20}}, .batch = 1};
    assert_int_equal(dense_create(&shape, &model, &failure), -EINVAL);
}

static void loss_agrees_with_libm(void **state)
{
    (void)state;
    for (int i = 1; i < 1000; i++) {
        float gap = 0.0371f * (float)i, logits[] = {-gap, 0};
        double unlikely = 1 / (1 + exp((double)gap));
        struct score score = loss_cross_entropy(logits, (uint8_t[]){1}, 1, 2);
        assert_near(score.loss, log1p(exp(-(double)gap)), 1e-7);
        assert_near(score.correct, 1, 0);
        assert_near(logits[0], unlikely, 3e-7 * unlikely);
    }
}

static void loss_survives_large_logits(void **state)
{
    (void)state;
    float logits[] = {3e38f, -3e38f, 1000, 0};
    struct score score = loss_cross_entropy(logits, (uint8_t[]){0, 1}, 2, 2);
    assert_near(score.loss, 1000, 1e-9);
    assert_near(score.correct, 1, 0);
    assert_memory_equal(logits, ((float[]){0, 0, 0.5f, -0.5f}), sizeof logits);
}

static void sgd_applies_momentum_and_weight_decay(void **state)
{
    (void)state;
    float parameters[] = {2, 0}, gradient[] = {1, 0}, velocity[] = {4, 1e-36f};
    struct sgd sgd = {2,
                      parameters,
                      gradient,
                      velocity,
                      .learning_rate = 0.25f,
                      .momentum = 0.5f,
                      .weight_decay = 0.125f};
    sgd_update(&sgd);
    assert_near(velocity[0], 3.25, 0);
    assert_near(parameters[0], 1.1875, 0);
    assert_near(velocity[1], 0, 0);
}

static void schedule_rises_then_falls(void **state)
{
    (void)state;
    assert_near(sgd_schedule(0, 1), 1, 0);
    assert_near(sgd_schedule(0, 100), 0.1, 1e-12);
    assert_near(sgd_schedule(10, 100), 1, 0);
    assert_near(sgd_schedule(55, 100), 0.5, 1e-12);
    assert_near(sgd_schedule(99, 100), 1.0 / 90, 1e-12);
}

int main(void)
{
    struct failure failure;
    if (blas_load(&failure) < 0) {
        fprintf(stderr, "%s\n", failure.text);
        return 1;
    }
    printf("BLAS kernels: %s\n", blas_kernels());
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(softmax_gradient_matches_finite_differences),
        cmocka_unit_test(mlp_gradient_matches_finite_differences),
        cmocka_unit_test(default_mlp_gradient_matches_finite_differences),
        cmocka_unit_test(a_nan_in_a_hidden_layer_reaches_the_loss),
        cmocka_unit_test(tensors_are_exported_as_pytorch_holds_them),
        cmocka_unit_test(too_large_a_model_is_refused),
        cmocka_unit_test(loss_agrees_with_libm),
        cmocka_unit_test(loss_survives_large_logits),
        cmocka_unit_test(sgd_applies_momentum_and_weight_decay),
        cmocka_unit_test(schedule_rises_then_falls),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
