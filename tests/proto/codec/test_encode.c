/* The formats of the shards. */
#include <float.h>
#include <math.h>
#include <string.h>

#include "tests/proto/codec/support.h"

static void shards_have_the_documented_bytes(void **state)
{
    (void)state;
    const float x[] = {1, -2.5F, 63.5F, 0.25F};
    const uint8_t expected[GW_CODECS][16] = {
        {0, 0, 0x80, 0x3f, 0, 0, 0x20, 0xc0, 0, 0, 0x7e, 0x42, 0, 0, 0x80, 0x3e},
        {0x80, 0x3f, 0x20, 0xc0, 0x7e, 0x42, 0x80, 0x3e},
        {0x00, 0x3c, 0x00, 0xc1, 0xf0, 0x53, 0x00, 0x34},
        {0, 0, 0, 0x3f, 0x02, 0xfb, 0x7f, 0x00},
    };
    for (size_t id = 0; id < GW_CODECS; id++) {
        uint8_t shard[16] = {0};
        assert_true(gw_codec_at(id)->encode(GW_TYPE_F32, x, 4, shard));
        assert_memory_equal(shard, expected[id], sizeof shard);
    }
}

static double int8_bound(double peak)
{
    return peak / 253.9 + 0x1p-149;
}

static double half_bound(enum gw_codec_id codec, enum gw_type type, double value)
{
    double to_f32 = type == GW_TYPE_F64 ? ulp(GW_TYPE_F32, value) : 0;
    return (ulp(codec == GW_CODEC_BF16 ? GW_TYPE_BF16 : GW_TYPE_F16, value) + to_f32) / 2;
}

static void check_error_bounds(const struct sample *sample, const void *x, const void *shard)
{
    double peaks[MAX_COUNT / 256 + 1] = {0};
    for (size_t i = 0; i < sample->count; i++)
        peaks[i / 256] = fmax(peaks[i / 256], fabs(get(sample->type, x, i)));
    for (size_t i = 0; i < sample->count; i++) {
        double value = get(sample->type, x, i);
        double bound = sample->variant == GW_CODEC_INT8
                           ? int8_bound(peaks[i / 256])
                           : half_bound(sample->variant, sample->type, value);
        expect_within(reference_decode(sample->variant, sample->type, shard, i), value, bound);
    }
}

static void check_encode(const struct sample *sample)
{
    const struct gw_codec *codec = gw_codec_at(sample->variant);
    const size_t bytes = codec->encoded_bytes(sample->type, sample->count);
    const void *x = guarded_tensor(sample->type, sample->count, sample->values);
    void *shard = guarded(bytes);
    void *expected = guarded(bytes);
    bool finite = reference_encode(codec->id, sample->type, x, sample->count, expected);
    assert_int_equal(codec->encode(sample->type, x, sample->count, shard), finite);
    assert_true(finite || sample->values >= VALUES_HUGE);
    if (!finite)
        return;
    assert_memory_equal(shard, expected, bytes);
    if (codec->lossy)
        check_error_bounds(sample, x, shard);
}

static void shards_match_the_reference_and_their_error_bounds(void **state)
{
    (void)state;
    for_samples(FLOAT_TYPES, GW_CODECS, check_encode);
}

static void check_one_bad_value(const struct sample *sample)
{
    const struct gw_codec *codec = gw_codec_at(sample->variant);
    if (sample->count == 0)
        return;
    void *x = guarded_tensor(sample->type, sample->count, VALUES_ORDINARY);
    const double bad[] = {NAN, INFINITY, -INFINITY, 0x1p128};
    size_t at = random_below(4) ? random_below(sample->count) : sample->count - 1;
    put(sample->type, x, at, bad[random_below(4)]);
    void *shard = guarded(codec->encoded_bytes(sample->type, sample->count));
    assert_int_equal(codec->encode(sample->type, x, sample->count, shard), !codec->lossy);
}

static void one_bad_value_anywhere_is_refused(void **state)
{
    (void)state;
    for_samples(FLOAT_TYPES, GW_CODECS, check_one_bad_value);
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
        assert_true(gw_codec_at(codec)->encode(GW_TYPE_F32, x, finite, got));
        expect_same_bits(half, got, expected, finite);
        if (finite < 4)
            assert_false(gw_codec_at(codec)->encode(GW_TYPE_F32, &tie, 1, got));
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
    gw_codec_at(codec)->mix(
        &(struct gw_mix){GW_TYPE_F32, got, HALVES, zeros, 0, 1, &shard, &one, NULL});
    expect_same_bits(GW_TYPE_F32, got, expected, HALVES);
}

static void every_half_is_decoded_exactly(void **state)
{
    (void)state;
    check_every_widening(GW_CODEC_BF16, GW_TYPE_BF16);
    check_every_widening(GW_CODEC_FP16, GW_TYPE_F16);
}

static void check_int8_peaks(float first, float towards, size_t peaks)
{
    float peak = first;
    for (size_t i = 0; i < peaks; i++) {
        int8_t shard[6];
        assert_true(
            gw_codec_at(GW_CODEC_INT8)->encode(GW_TYPE_F32, (float[]){peak, -peak}, 2, shard));
        assert_int_equal(shard[4], -shard[5]);
        expect_within(reference_decode(GW_CODEC_INT8, GW_TYPE_F32, shard, 0), peak,
                      int8_bound(peak));
        peak = nextafterf(peak, towards);
    }
}

static void int8_keeps_peaks_at_both_ends_of_the_range(void **state)
{
    (void)state;
    check_int8_peaks(0, 1, 40000);
    check_int8_peaks(126.999F * FLT_MIN, 1, 1000);
    check_int8_peaks(FLT_MAX, 0, 1000);
}

int run_encode_tests(void)
{
    const struct CMUnitTest encode[] = {
        cmocka_unit_test(shards_have_the_documented_bytes),
        cmocka_unit_test(shards_match_the_reference_and_their_error_bounds),
        cmocka_unit_test(one_bad_value_anywhere_is_refused),
        cmocka_unit_test(every_half_is_rounded_to_nearest_even),
        cmocka_unit_test(every_half_is_decoded_exactly),
        cmocka_unit_test(int8_keeps_peaks_at_both_ends_of_the_range),
    };
    return cmocka_run_group_tests(encode, NULL, NULL);
}
