/* The formats of the shards. */
#include <float.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "tests/proto/codec/support.h"

static void shards_have_the_documented_bytes(void **state)
{
    (void)state;
    const float x[] = {1, -2.5F, 63.5F, 0.25F};
    const struct {
        const char *codec, *hex;
    } cases[] = {
        {"none", "0000803f000020c000007e420000803e"},
        {"bf16", "803f20c07e42803e"},
        {"fp16", "003c00c1f0530034"},
        {"int8", "0000003f02fb7f00"},
        {"int4", "922411410007"},
        {"sign", "0080864102"},
        {"zstd", "0000803f000020c000007e420000803e"},
        {"topk:0.5", "02000006000020c000007e42"},
        {"topk:0.5+int8", "020000060000003ffb7f"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        const struct gw_codec codec = codec_named(cases[i].codec);
        struct gw_coding coding = coding_of(&codec, GW_TYPE_F32, 4);
        const struct gw_choice choice = gw_codec_choose(&codec, GW_TYPE_F32, x, 4, 0, coding.work);
        coding.choice = &choice;
        coding.offset = 0;
        uint8_t shard[32];
        char hex[2 * sizeof shard + 1] = "";
        const ptrdiff_t bytes = gw_encode(&coding, x, shard);
        for (ptrdiff_t at = 0; at < bytes; at++)
            (void)snprintf(hex + 2 * at, 3, "%02x", shard[at]);
        assert_string_equal(hex, cases[i].hex);
    }
}

/* Half a step when rounding to nearest, and a whole one when at random. */
static double block_bound(const struct gw_codec *codec, double peak)
{
    const double step = peak / ((1 << (codec->bits - 1)) - 1) + 0x1p-149;
    return (codec->stochastic ? 1.0001 : 0.5001) * step + 0x1p-150;
}

static double half_bound(enum gw_codec_id codec, enum gw_type type, double value)
{
    double to_f32 = type == GW_TYPE_F64 ? ulp(GW_TYPE_F32, value) : 0;
    return (ulp(codec == GW_CODEC_BF16 ? GW_TYPE_BF16 : GW_TYPE_F16, value) + to_f32) / 2;
}

static void check_error_bounds(const struct gw_coding *coding, const void *x, const void *shard)
{
    const struct gw_codec *codec = coding->codec;
    double peaks[MAX_COUNT / 256 + 1] = {0}, sums[MAX_COUNT / 256 + 1] = {0};
    for (size_t i = 0; i < coding->count; i++) {
        peaks[i / 256] = fmax(peaks[i / 256], fabs(get(coding->type, x, i)));
        sums[i / 256] += fabs(get(coding->type, x, i));
    }
    for (size_t i = 0; i < coding->count; i++) {
        const double value = get(coding->type, x, i);
        const double decoded = reference_decode(codec, coding->type, shard, i);
        const double mean = sums[i / 256] / fmin(256, (double)(coding->count - i + i % 256));
        if (codec->bits == 1)
            expect_within(decoded, copysign(mean, value), mean * 0x1p-19 + 0x1p-149);
        else if (codec->bits <= 8)
            expect_within(decoded, value, block_bound(codec, peaks[i / 256]));
        else
            expect_within(decoded, value, half_bound(codec->id, coding->type, value));
    }
}

static void check_encode(const struct sample *sample)
{
    struct gw_codec codec = *codec_of(sample);
    codec.stochastic &= random_below(4) > 0;
    const struct gw_coding coding = coding_of(&codec, sample->type, sample->count);
    const size_t bytes = reference_bytes(&codec, sample->type, sample->count);
    assert_int_equal(gw_codec_bound(&codec, sample->type, sample->count), bytes);
    const void *x = guarded_tensor(sample->type, sample->count, sample->values);
    void *shard = guarded(bytes);
    void *expected = guarded(bytes);
    bool finite = reference_encode(&coding, NULL, x, expected);
    assert_int_equal(gw_encode(&coding, x, shard), finite ? (ptrdiff_t)bytes : -1);
    assert_true(finite || sample->values >= VALUES_HUGE);
    if (!finite)
        return;
    assert_memory_equal(shard, expected, bytes);
    if (codec.lossy)
        check_error_bounds(&coding, x, shard);
}

static void shards_match_the_reference_and_their_error_bounds(void **state)
{
    (void)state;
    for_samples(FLOAT_TYPES, FIXED_KINDS, check_encode);
}

static void check_one_bad_value(const struct sample *sample)
{
    const struct gw_codec *codec = codec_of(sample);
    if (sample->count == 0)
        return;
    void *x = guarded_tensor(sample->type, sample->count, VALUES_ORDINARY);
    const double bad[] = {NAN, INFINITY, -INFINITY, 0x1p128};
    size_t at = random_below(4) ? random_below(sample->count) : sample->count - 1;
    put(sample->type, x, at, bad[random_below(4)]);
    void *shard = guarded(gw_codec_bound(codec, sample->type, sample->count));
    assert_int_equal(encodes(codec, sample->type, x, sample->count, shard), !codec->lossy);
}

static void one_bad_value_anywhere_is_refused(void **state)
{
    (void)state;
    for_samples(FLOAT_TYPES, FIXED_KINDS, check_one_bad_value);
}

/* Each half itself, and the three floats around the tie between it and the next half. */
static void check_every_rounding(enum gw_codec_id codec, enum gw_type half)
{
    for (unsigned bits = 0; bits <= UINT16_MAX; bits++) {
        double value = get(half, &(uint16_t){bits}, 0);
        if (!isfinite(value))
            continue;
        float tie = (float)(value + copysign(ulp(half, value) / 2, value));
        const float x[] = {(float)value, nextafterf(tie, 0), tie, nextafterf(tie, 4 * tie)};
        const uint16_t expected[] = {bits, bits, bits + bits % 2, bits + 1};
        size_t finite = fabs(value) == format_of(half)->largest ? 2 : 4;
        uint16_t got[4];
        assert_true(encodes(codec_at(codec), GW_TYPE_F32, x, finite, got));
        expect_same_bits(half, got, expected, finite);
        if (finite < 4)
            assert_false(encodes(codec_at(codec), GW_TYPE_F32, &tie, 1, got));
    }
}

static void every_half_is_rounded_to_nearest_even(void **state)
{
    (void)state;
    check_every_rounding(GW_CODEC_BF16, GW_TYPE_BF16);
    check_every_rounding(GW_CODEC_FP16, GW_TYPE_F16);
}

static void check_every_widening(enum gw_codec_id codec, enum gw_type half)
{
    enum {
        HALVES = UINT16_MAX + 1
    };
    static uint16_t halves[HALVES], zeros[HALVES];
    static float got[HALVES], expected[HALVES];
    for (size_t i = 0; i < HALVES; i++) {
        halves[i] = (uint16_t)i;
        got[i] = -0.0F;
        put(GW_TYPE_F32, expected, i, get(half, halves, i));
    }
    const void *shard = halves;
    const double one = 1;
    gw_mix(codec_at(codec),
           &(struct gw_mix){GW_TYPE_F32, got, HALVES, zeros, 0, 1, &shard, &one, .before = NULL});
    expect_same_bits(GW_TYPE_F32, got, expected, HALVES);
}

static void every_half_is_decoded_exactly(void **state)
{
    (void)state;
    check_every_widening(GW_CODEC_BF16, GW_TYPE_BF16);
    check_every_widening(GW_CODEC_FP16, GW_TYPE_F16);
}

static void check_peaks(const struct gw_codec *codec, float first, float towards, size_t peaks)
{
    float peak = first;
    for (size_t i = 0; i < peaks; i++) {
        uint8_t shard[6];
        assert_true(encodes(codec, GW_TYPE_F32, (float[]){peak, -peak}, 2, shard));
        expect_within(reference_decode(codec, GW_TYPE_F32, shard, 0), peak,
                      block_bound(codec, peak));
        expect_within(reference_decode(codec, GW_TYPE_F32, shard, 1), -peak,
                      block_bound(codec, peak));
        peak = nextafterf(peak, towards);
    }
}

static void blocks_keep_peaks_at_both_ends_of_the_range(void **state)
{
    (void)state;
    for (unsigned variant = GW_CODEC_INT8; variant < FIXED_CODECS; variant++) {
        const struct gw_codec *codec = codec_at(variant);
        const unsigned levels = (1U << (codec->bits - 1)) - 1;
        if (levels == 0)
            continue;
        check_peaks(codec, 0, 1, 2 * levels * levels + 100);
        check_peaks(codec, (float)levels * (1 - 0x1p-17F) * FLT_MIN, 1, 1000);
        check_peaks(codec, FLT_MAX, 0, 1000);
    }
}

int run_encode_tests(void)
{
    const struct CMUnitTest encode[] = {
        cmocka_unit_test(shards_have_the_documented_bytes),
        cmocka_unit_test(shards_match_the_reference_and_their_error_bounds),
        cmocka_unit_test(one_bad_value_anywhere_is_refused),
        cmocka_unit_test(every_half_is_rounded_to_nearest_even),
        cmocka_unit_test(every_half_is_decoded_exactly),
        cmocka_unit_test(blocks_keep_peaks_at_both_ends_of_the_range),
    };
    return cmocka_run_group_tests(encode, NULL, NULL);
}
