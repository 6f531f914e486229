/* Decode and mix. */
#include <float.h>
#include <math.h>
#include <string.h>

#include "tests/proto/codec/support.h"

struct round {
    const struct gw_codec *codec;
    struct gw_coding coding;
    struct gw_mix mix;
    const void *before; /* a copy of x */
    const void *shards[MAX_PEERS];
    double weights[MAX_PEERS];
};

/* What a codec refuses is replaced by noise, as a broken peer might send. */
static const void *shard_of(const struct round *round, const void *x)
{
    size_t bytes = gw_codec_bound(round->codec, round->mix.type, round->mix.count);
    uint8_t *shard = guarded(bytes);
    if (!reference_encode(&round->coding, NULL, x, shard)) {
        for (size_t i = 0; i < bytes; i++)
            shard[i] = (uint8_t)random_bits();
    }
    return shard;
}

/* The weights are random, and sum to 1. */
static void prepare(struct round *round, const struct sample *sample)
{
    struct gw_mix *mix = &round->mix;
    const size_t bytes = sample->count * gw_type_size(sample->type);
    round->codec = codec_of(sample);
    round->coding = coding_of(round->codec, sample->type, sample->count);
    round->before = guarded_tensor(sample->type, sample->count, sample->values);
    *mix = (struct gw_mix){
        .type = sample->type,
        .x = memcpy(guarded(bytes), round->before, bytes),
        .count = sample->count,
        .self_weight = 1,
        .neighbours = sample->peers,
        .shards = round->shards,
        .weights = round->weights,
    };
    if (round->codec->lossy)
        mix->own = shard_of(round, mix->x);
    for (size_t j = 0; j < sample->peers; j++) {
        round->shards[j] = shard_of(round, guarded_tensor(mix->type, mix->count, sample->values));
        round->weights[j] = random_unit() / (double)sample->peers;
        mix->self_weight -= round->weights[j];
    }
}

/* Against the formula with no rounding on the way, to the bound of docs/codecs.md. */
static void check_accuracy(const struct round *round, size_t at)
{
    const struct gw_mix *mix = &round->mix;
    double x = get(mix->type, round->before, at);
    double own = round->codec->lossy ? reference_decode(round->codec, mix->type, mix->own, at) : x;
    long double exact = x;
    long double size = fmax(fabs(x), fabs(own));
    bool finite = isfinite(x) && isfinite(own);
    for (size_t j = 0; j < mix->neighbours; j++) {
        double theirs = reference_decode(round->codec, mix->type, mix->shards[j], at);
        finite = finite && isfinite(theirs);
        exact += mix->weights[j] * ((long double)theirs - own);
        size = fmaxl(size, fabs(theirs));
    }
    double got = get(mix->type, mix->x, at);
    assert_int_equal(isfinite(got) != 0, finite);
    if (!finite)
        return;
    const double largest = format_of(mix->type)->largest;
    const enum gw_type real = sum_type(mix->type);
    long double bound = (mix->neighbours + 4) * (size * ulp(real, 1) + ulp(real, 0));
    expect_within(got, fmaxl(-largest, fminl(largest, exact)), bound + ulp(mix->type, got) / 2);
}

static void check_mix(const struct sample *sample)
{
    struct round round;
    prepare(&round, sample);
    void *expected = guarded(sample->count * gw_type_size(sample->type));
    reference_mix(round.codec, &round.mix, expected);
    if (!round.codec->lossy && random_below(2))
        round.mix.before = guarded(sample->count * gw_type_size(sample->type));
    gw_mix(round.codec, &round.mix);
    expect_same_bits(sample->type, round.mix.x, expected, sample->count);
    if (round.mix.before)
        expect_same_bits(sample->type, round.mix.before, round.before, sample->count);
    /* The bits being equal, a sample of the elements is enough; long doubles are slow. */
    for (size_t i = random_below(8); i < sample->count; i += 8)
        check_accuracy(&round, i);
}

static void mixes_match_the_reference_and_their_error_bound(void **state)
{
    (void)state;
    for_samples(FLOAT_TYPES, FIXED_KINDS, check_mix);
}

static void check_agreement(const struct sample *sample)
{
    if (sample->values > VALUES_CONSTANT && sample->variant != GW_CODEC_NONE)
        return;
    struct round round;
    prepare(&round, sample);
    const void *shard = shard_of(&round, round.before);
    for (size_t j = 0; j < sample->peers; j++)
        round.shards[j] = shard;
    gw_mix(round.codec, &round.mix);
    for (size_t i = 0; i < sample->count; i++) {
        double before = get(sample->type, round.before, i);
        double after = get(sample->type, round.mix.x, i);
        assert_true(after == before || (isnan(after) && isnan(before)));
    }
}

static void ranks_that_agree_do_not_move(void **state)
{
    (void)state;
    for_samples(FLOAT_TYPES, FIXED_KINDS, check_agreement);
}

static void none_stays_between_inputs_that_nearly_agree(void **state)
{
    (void)state;
    const double weights[] = {1.0 / 3, 1.0 / 3};
    for (int i = 0; i < 10000; i++) {
        const float low = 1 + (float)random_unit();
        const float high = nextafterf(low, 3);
        float x = i % 2 ? low : high;
        const void *const shards[] = {&low, &high};
        gw_mix(codec_at(GW_CODEC_NONE), &(struct gw_mix){GW_TYPE_F32, &x, 1, NULL, 1.0 / 3, 2,
                                                         shards, weights, .before = NULL});
        assert_true(x == low || x == high);
    }
}

static void opposite_extremes_meet_at_zero(void **state)
{
    (void)state;
    const struct gw_codec *codec = codec_at(GW_CODEC_INT8);
    float x = FLT_MAX;
    char own[5], theirs[5];
    assert_true(encodes(codec, GW_TYPE_F32, &x, 1, own));
    assert_true(encodes(codec, GW_TYPE_F32, &(float){-FLT_MAX}, 1, theirs));
    const void *shard = theirs;
    gw_mix(codec, &(struct gw_mix){GW_TYPE_F32, &x, 1, own, 0.5, 1, &shard, &(double){0.5},
                                   .before = NULL});
    expect_within(x, 0, FLT_MAX * 0x1p-22);
}

enum {
    RANKS = 8,
    COUNT = 300,
    ROUNDS = 100,
};

static void ring_round(const struct gw_codec *codec, float x[RANKS][COUNT])
{
    static char encoded[RANKS][sizeof x[0]];
    const double weights[] = {1.0 / 3, 1.0 / 3};
    for (size_t rank = 0; rank < RANKS; rank++)
        assert_true(encodes(codec, GW_TYPE_F32, x[rank], COUNT, encoded[rank]));
    for (size_t rank = 0; rank < RANKS; rank++) {
        const void *const shards[] = {encoded[(rank + RANKS - 1) % RANKS],
                                      encoded[(rank + 1) % RANKS]};
        gw_mix(codec, &(struct gw_mix){GW_TYPE_F32, x[rank], COUNT, encoded[rank], 1.0 / 3, 2,
                                       shards, weights, .before = NULL});
    }
}

static double mean_over_ranks(float x[RANKS][COUNT], size_t at)
{
    double sum = 0;
    for (size_t rank = 0; rank < RANKS; rank++)
        sum += x[rank][at];
    return sum / RANKS;
}

/* The mean moves by the rounding of f32 alone, which is far below any step of quantisation. */
static void a_ring_keeps_its_mean_and_agrees_to_one_step(void **state)
{
    (void)state;
    const double steps[] = {0x1p-20, 0x1p-8, 0x1p-11, 1.0 / 127, 1.0 / 7}; /* of values below 1 */
    for (unsigned id = 0; id <= GW_CODEC_INT4; id++) {
        static float x[RANKS][COUNT];
        double means[COUNT];
        for (size_t i = 0; i < COUNT; i++) {
            for (size_t rank = 0; rank < RANKS; rank++)
                x[rank][i] = (float)random_unit();
            means[i] = mean_over_ranks(x, i);
        }
        for (int round = 0; round < ROUNDS; round++)
            ring_round(codec_at(id), x);
        for (size_t i = 0; i < COUNT; i++) {
            expect_within(mean_over_ranks(x, i), means[i], ROUNDS * 0x1p-24);
            for (size_t rank = 0; rank < RANKS; rank++)
                expect_within(x[rank][i], mean_over_ranks(x, i), steps[id]);
        }
    }
}

int run_mix_tests(void)
{
    const struct CMUnitTest mix[] = {
        cmocka_unit_test(mixes_match_the_reference_and_their_error_bound),
        cmocka_unit_test(ranks_that_agree_do_not_move),
        cmocka_unit_test(none_stays_between_inputs_that_nearly_agree),
        cmocka_unit_test(opposite_extremes_meet_at_zero),
        cmocka_unit_test(a_ring_keeps_its_mean_and_agrees_to_one_step),
    };
    return cmocka_run_group_tests(mix, NULL, NULL);
}
