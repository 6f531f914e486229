/* gw_reduce. */
#include <math.h>

#include "tests/proto/codec/support.h"

static void check_reduce(const struct sample *sample)
{
    const size_t bytes = sample->count * gw_type_size(sample->type);
    const size_t aliased = random_below(2 * sample->peers);
    const void *inputs[MAX_PEERS];
    void *out = guarded(bytes);
    for (size_t j = 0; j < sample->peers; j++) {
        void *input = guarded_tensor(sample->type, sample->count, sample->values);
        inputs[j] = input;
        if (j == aliased)
            out = input;
    }
    void *expected = guarded(bytes);
    reference_reduce(sample->type, sample->variant, expected, inputs, sample->peers, sample->count);
    gw_reduce(sample->type, sample->variant, out, inputs, sample->peers, sample->count);
    expect_same_bits(sample->type, out, expected, sample->count);
}

static void reductions_match_the_reference_also_in_place(void **state)
{
    (void)state;
    for_samples(GW_TYPES, GW_REDUCTIONS, check_reduce);
}

static void expect_float(enum gw_type type, enum gw_reduction reduction, const double values[3],
                         double expected)
{
    uint64_t inputs[3], got, expected_bits;
    for (size_t j = 0; j < 3; j++)
        put(type, &inputs[j], 0, values[j]);
    put(type, &expected_bits, 0, expected);
    gw_reduce(type, reduction, &got, (const void *[]){inputs, inputs + 1, inputs + 2}, 3, 1);
    expect_same_bits(type, &got, &expected_bits, 1);
}

static void nan_wins_and_zeros_are_ordered_wherever_they_stand(void **state)
{
    (void)state;
    for (enum gw_type type = 0; gw_type_is_float(type); type++) {
        for (size_t odd = 0; odd < 3; odd++) {
            double one_nan[] = {INFINITY, -INFINITY, 1};
            double one_negative[] = {0.0, 0.0, 0.0};
            double one_positive[] = {-0.0, -0.0, -0.0};
            one_nan[odd] = NAN;
            one_negative[odd] = -0.0;
            one_positive[odd] = 0.0;
            for (enum gw_reduction reduction = 0; reduction < GW_REDUCTIONS; reduction++)
                expect_float(type, reduction, one_nan, NAN);
            expect_float(type, GW_REDUCE_MIN, one_negative, -0.0);
            expect_float(type, GW_REDUCE_MAX, one_positive, 0.0);
        }
    }
}

static void sums_go_in_order_and_halves_are_rounded_once(void **state)
{
    (void)state;
    expect_float(GW_TYPE_F32, GW_REDUCE_SUM, (double[]){0x1p24, 1, 1}, 0x1p24);
    expect_float(GW_TYPE_F32, GW_REDUCE_SUM, (double[]){1, 1, 0x1p24}, 0x1p24 + 2);
    expect_float(GW_TYPE_BF16, GW_REDUCE_SUM, (double[]){256, 1, 1}, 258);
    expect_float(GW_TYPE_F16, GW_REDUCE_SUM, (double[]){2048, 1, 1}, 2050);
    expect_float(GW_TYPE_F16, GW_REDUCE_SUM, (double[]){65504, 65504, 0}, INFINITY);
    expect_float(GW_TYPE_F16, GW_REDUCE_MEAN, (double[]){65504, 65504, 65504}, 65504);
}

static int64_t reduce_pair(enum gw_type type, enum gw_reduction reduction, int64_t a, int64_t b)
{
    int64_t out = 0;
    gw_reduce(type, reduction, &out, (const void *[]){&a, &b}, 2, 1);
    return get_integer(type, &out, 0);
}

static void integer_sums_wrap_and_their_means_do_not(void **state)
{
    (void)state;
    for (enum gw_type type = GW_TYPE_I32; type <= GW_TYPE_I64; type++) {
        const int64_t most = type == GW_TYPE_I32 ? INT32_MAX : INT64_MAX;
        const int64_t least = -most - 1;
        assert_int_equal(reduce_pair(type, GW_REDUCE_SUM, most, 1), least);
        assert_int_equal(reduce_pair(type, GW_REDUCE_MEAN, most, most - 1), most - 1);
        assert_int_equal(reduce_pair(type, GW_REDUCE_MEAN, least, least + 1), least + 1);
        assert_int_equal(reduce_pair(type, GW_REDUCE_MEAN, least, most), 0);
        assert_int_equal(reduce_pair(type, GW_REDUCE_MEAN, -1, -2), -1);
        assert_int_equal(reduce_pair(type, GW_REDUCE_MIN, most, least), least);
        assert_int_equal(reduce_pair(type, GW_REDUCE_MAX, least, most), most);
    }
}

int run_reduce_tests(void)
{
    const struct CMUnitTest reduce[] = {
        cmocka_unit_test(reductions_match_the_reference_also_in_place),
        cmocka_unit_test(nan_wins_and_zeros_are_ordered_wherever_they_stand),
        cmocka_unit_test(sums_go_in_order_and_halves_are_rounded_once),
        cmocka_unit_test(integer_sums_wrap_and_their_means_do_not),
    };
    return cmocka_run_group_tests(reduce, NULL, NULL);
}
