/* Decoding dense shards, and converting between types. */
#include <math.h>
#include <string.h>

#include "tests/proto/codec/support.h"

static void check_decode(const struct sample *sample)
{
    const struct gw_codec *codec = codec_of(sample);
    const struct gw_coding coding = coding_of(codec, sample->type, sample->count);
    const void *x = guarded_tensor(sample->type, sample->count, sample->values);
    const size_t bytes = gw_codec_bound(codec, sample->type, sample->count);
    void *values = guarded(bytes), *shard = guarded(bytes);
    const ptrdiff_t used = gw_encode(&coding, x, shard);
    if (!reference_encode(&coding, NULL, x, values))
        return;
    assert_in_range(used, sample->count > 0, bytes);
    expect_decodes_to(&coding, guarded_copy(shard, (size_t)used), (size_t)used, NULL, sample->count,
                      values);
}

static void dense_shards_decode_and_add_like_the_reference(void **state)
{
    (void)state;
    for_samples(FLOAT_TYPES, DENSE_KINDS, check_decode);
}

static void the_largest_f16_survives_a_coarser_format(void **state)
{
    (void)state;
    const struct gw_coding coding = coding_of(codec_at(GW_CODEC_BF16), GW_TYPE_F16, 2);
    const uint16_t x[] = {0x7bff, 0xfbff};
    uint16_t shard[2], got[2];
    assert_int_equal(gw_encode(&coding, x, shard), sizeof shard);
    assert_true(get(GW_TYPE_BF16, shard, 0) == 65536);
    assert_true(gw_decode(&coding, shard, sizeof shard, got));
    assert_memory_equal(got, x, sizeof x);
}

static void check_convert(const struct sample *sample)
{
    const enum gw_type to = sample->variant;
    const void *x = guarded_tensor(sample->type, sample->count, sample->values);
    void *got = guarded(sample->count * gw_type_size(to));
    void *expected = guarded(sample->count * gw_type_size(to));
    for (size_t i = 0; i < sample->count; i++)
        put(to, expected, i, get(sample->type, x, i));
    gw_convert(to, got, sample->type, x, sample->count);
    expect_same_bits(to, got, to == sample->type ? x : expected, sample->count);
}

static void conversions_round_once(void **state)
{
    (void)state;
    for_samples(FLOAT_TYPES, FLOAT_TYPES, check_convert);
    /* Through the nearest f32 each of these would become a tie, and go the other way. */
    const double x[] = {1 + 0x1p-8 + 0x1p-40, 1 + 0x3p-8 - 0x1p-40, -65520 + 0x1p-20};
    uint16_t got[3];
    gw_convert(GW_TYPE_BF16, got, GW_TYPE_F64, x, 2);
    gw_convert(GW_TYPE_F16, &got[2], GW_TYPE_F64, &x[2], 1);
    expect_same_bits(GW_TYPE_F16, got, (uint16_t[]){0x3f81, 0x3f81, 0xfbff}, 3);
}

enum {
    COUNT = 2 * GW_CODEC_BLOCK,
    ROUNDS = 1000,
};

/* A value a share p of a step above a level has a variance of p (1 - p) steps squared. */
static void check_qsgd(const struct gw_codec *codec)
{
    const double step = 1.0 / ((1 << (codec->bits - 1)) - 1);
    float x[COUNT], got[COUNT];
    double errors[COUNT] = {0}, variances[COUNT], variance = 0, squares = 0, squared_sums = 0;
    for (size_t i = 0; i < COUNT; i++) {
        x[i] = i % GW_CODEC_BLOCK == 0 ? 1 : (float)(2 * random_unit() - 1);
        const double p = fabs(x[i] / step) - floor(fabs(x[i] / step));
        variances[i] = p * (1 - p) * step * step;
        variance += variances[i];
    }
    for (uint64_t round = 0; round < ROUNDS; round++) {
        const struct gw_choice choice = {.seed = gw_codec_seed(7, 0, round, 0)};
        const struct gw_coding coding = {codec, GW_TYPE_F32, COUNT, NULL, &choice, 0, NULL};
        char shard[sizeof x];
        assert_true(gw_decode(&coding, shard, (size_t)gw_encode(&coding, x, shard), got));
        double sum = 0;
        for (size_t i = 0; i < COUNT; i++) {
            const double error = (double)got[i] - x[i];
            errors[i] += error;
            squares += error * error;
            sum += x[i] < 0 ? -error : error;
        }
        squared_sums += sum * sum;
    }
    for (size_t i = 0; i < COUNT; i++)
        expect_within(errors[i], 0, 5 * sqrt(ROUNDS * variances[i]) + 2 * step);
    expect_within(squares / ROUNDS, variance, 0.02 * variance);
    /* The variance of a sum is the sum of the variances only if the elements draw independently. */
    expect_within(squared_sums / ROUNDS, variance, 0.2 * variance);
}

static void qsgd_is_unbiased_with_the_variance_of_its_step(void **state)
{
    (void)state;
    for (unsigned variant = 0; variant < FIXED_CODECS; variant++) {
        if (codec_at(variant)->stochastic)
            check_qsgd(codec_at(variant));
    }
}

static void each_number_changes_the_seed(void **state)
{
    (void)state;
    uint64_t seeds[256];
    for (unsigned i = 0; i < 256; i++) {
        seeds[i] = gw_codec_seed(i & 3, i >> 2 & 3, i >> 4 & 3, i >> 6);
        for (unsigned j = 0; j < i; j++)
            assert_int_not_equal((uint32_t)seeds[i], (uint32_t)seeds[j]);
    }
}

int run_decode_tests(void)
{
    const struct CMUnitTest decode[] = {
        cmocka_unit_test(dense_shards_decode_and_add_like_the_reference),
        cmocka_unit_test(the_largest_f16_survives_a_coarser_format),
        cmocka_unit_test(conversions_round_once),
        cmocka_unit_test(qsgd_is_unbiased_with_the_variance_of_its_step),
        cmocka_unit_test(each_number_changes_the_seed),
    };
    return cmocka_run_group_tests(decode, NULL, NULL);
}
