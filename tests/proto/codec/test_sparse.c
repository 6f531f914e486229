/* topk and randk: which values they pick, and how those travel. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/proto/codec/support.h"

static struct gw_codec random_sparse_codec(const char *selector)
{
    const char *const fractions[] = {"1e-9", "0.01", "0.03", "0.2", "0.5", "0.97", "1"};
    const char *fraction = fractions[random_below(sizeof fractions / sizeof fractions[0])];
    const char *values = codec_at((unsigned)random_below(DENSE_CODECS))->name;
    char name[GW_CODEC_NAME_MAX];
    (void)snprintf(name, sizeof name, "%s:%s+%s", selector, fraction, values);
    return codec_named(name);
}

static bool refuses_any(const struct gw_coding *coding, const void *x)
{
    static char scratch[MAX_COUNT * sizeof(double)];
    for (size_t i = 0; i < coding->count; i++) {
        if (!isfinite(get(coding->type, x, i)))
            return true;
    }
    return !reference_encode(coding, NULL, x, scratch);
}

/* Returns how many values the shard has, or -1 if it is rightly refused. */
static ptrdiff_t check_shard(const struct gw_coding *coding, const void *x, const bool *greatest)
{
    const struct gw_codec *codec = coding->codec;
    static uint32_t indices[MAX_COUNT];
    static uint8_t expected[2 * MAX_COUNT * sizeof(double)], picked[MAX_COUNT * sizeof(double)];
    uint8_t *shard = guarded(gw_codec_bound(codec, coding->type, coding->count));
    const ptrdiff_t bytes = gw_encode(coding, x, shard);
    assert_int_equal(bytes < 0, refuses_any(coding, x));
    if (bytes < 0)
        return -1;

    struct gw_coding values = *coding;
    const size_t header =
        greatest ? reference_topk_header(greatest, coding->count, indices, &values.count, expected)
                 : reference_randk_header(coding, indices, &values.count, expected);
    for (size_t i = 0; i < values.count; i++)
        put_bits(coding->type, picked, i, (uint64_t)get_integer(coding->type, x, indices[i]));
    assert_true(reference_encode(&values, indices, picked, expected + header));
    const size_t plain = header + reference_bytes(codec, coding->type, values.count);
    const bool compressed = codec->id == GW_CODEC_ZSTD || codec->id == GW_CODEC_LZ4;
    assert_in_range(bytes, compressed ? header : plain, plain);
    assert_memory_equal(shard, expected, (size_t)bytes == plain ? plain : header);
    expect_decodes_to(coding, guarded_copy(shard, (size_t)bytes), (size_t)bytes, indices,
                      values.count, expected + header);
    return (ptrdiff_t)values.count;
}

static void check_tensor(const struct sample *sample)
{
    const bool topk = sample->variant < 2;
    const struct gw_codec codec = random_sparse_codec(topk ? "topk" : "randk");
    const size_t size = gw_type_size(sample->type), total = sample->count;
    const char *x = guarded_tensor(sample->type, total, sample->values);
    const char *scores =
        sample->variant == 1 ? guarded_tensor(sample->type, total, random_below(VALUES_KINDS)) : x;
    const size_t wanted =
        (size_t)fmin((double)total, fmax(1, floor(codec.fraction * (double)total + 0.5 + 1e-9)));
    struct gw_coding coding = coding_of(&codec, sample->type, 0);
    const struct gw_choice choice =
        gw_codec_choose(&codec, sample->type, scores, total, random_bits(), coding.work);
    bool greatest[MAX_COUNT];
    reference_greatest(sample->type, scores, total, wanted, greatest);

    size_t sent = 0;
    coding.choice = &choice;
    for (coding.offset = 0; coding.offset < total; coding.offset += coding.count) {
        const size_t most = GW_CODEC_BLOCK * (1 + random_below(4));
        coding.count = total - coding.offset < most ? total - coding.offset : most;
        coding.scores = scores == x ? NULL : scores + coding.offset * size;
        const ptrdiff_t picks =
            check_shard(&coding, x + coding.offset * size, topk ? greatest + coding.offset : NULL);
        if (picks < 0)
            return;
        sent += (size_t)picks;
    }
    assert_int_equal(sent, wanted);
}

/* The variants are topk by the values, topk by other scores, and randk. */
static void sparse_shards_match_the_reference(void **state)
{
    (void)state;
    for_samples(FLOAT_TYPES, 3, check_tensor);
}

static void check_chances(const char *name, size_t total, size_t per_shard)
{
    enum {
        ROUNDS = 4000
    };
    const struct gw_codec codec = codec_named(name);
    struct gw_coding coding = coding_of(&codec, GW_TYPE_F32, 0);
    float ones[MAX_COUNT], hits[MAX_COUNT] = {0};
    char shard[2 * sizeof ones];
    for (size_t i = 0; i < total; i++)
        ones[i] = 1;
    for (uint64_t round = 0; round < ROUNDS; round++) {
        const struct gw_choice choice =
            gw_codec_choose(&codec, GW_TYPE_F32, NULL, total, gw_codec_seed(0, 1, round, 0), NULL);
        coding.choice = &choice;
        for (coding.offset = 0; coding.offset < total; coding.offset += per_shard) {
            coding.count = total - coding.offset < per_shard ? total - coding.offset : per_shard;
            const size_t bytes = (size_t)gw_encode(&coding, ones, shard);
            assert_true(gw_decode_add(&coding, shard, bytes, 1, hits + coding.offset));
        }
    }
    const double chance = (double)gw_codec_picks(&codec, total) / (double)total;
    for (size_t i = 0; i < total; i++)
        expect_within(hits[i], ROUNDS * chance, 5 * sqrt(ROUNDS * chance * (1 - chance)));
}

static void randk_gives_every_element_the_same_chance(void **state)
{
    (void)state;
    check_chances("randk:0.1", 2 * GW_CODEC_BLOCK + 3, GW_CODEC_BLOCK);
    check_chances("randk:0.001", 7, GW_CODEC_BLOCK);
    check_chances("randk:0.9", 30, GW_CODEC_BLOCK);
}

/* The share of a full shard's bytes that the codec sends, for values in random order. */
static double full_shard_share(const char *name, enum gw_type type)
{
    const struct gw_codec codec = codec_named(name);
    const size_t count = gw_codec_shard_elements(&codec, type), bytes = count * gw_type_size(type);
    const size_t bound = gw_codec_bound(&codec, type, count);
    assert_true(bound <= 65536 && bytes <= 65536 && count % GW_CODEC_BLOCK == 0);
    struct gw_coding coding = coding_of(&codec, type, count);
    void *x = malloc(bytes), *got = malloc(bytes), *shard = malloc(bound);
    for (size_t i = 0; i < count; i++)
        put(type, x, i, random_normal());
    const struct gw_choice choice = gw_codec_choose(&codec, type, x, count, 1, coding.work);
    coding.choice = &choice;
    coding.offset = 0;
    const ptrdiff_t used = gw_encode(&coding, x, shard);
    assert_true(used > 0 && gw_decode(&coding, shard, (size_t)used, got));
    if (codec.fraction == 1)
        assert_memory_equal(got, x, bytes);
    coding.count++;
    assert_int_equal(gw_encode(&coding, x, shard), -1);
    assert_false(gw_decode(&coding, shard, (size_t)used, got));
    free(x);
    free(got);
    free(shard);
    return (double)used / (double)bytes;
}

static void indices_cost_little_more_than_their_entropy(void **state)
{
    (void)state;
    const char *const names[] = {"topk:0.01", "topk:0.05", "topk:0.2", "topk:0.5"};
    for (size_t i = 0; i < sizeof names / sizeof names[0]; i++) {
        const double p = codec_named(names[i]).fraction;
        const double entropy = -p * log2(p) - (1 - p) * log2(1 - p);
        expect_within(32 * (full_shard_share(names[i], GW_TYPE_F32) - p), entropy, 0.06 * entropy);
    }
    assert_true(full_shard_share("topk:0.01", GW_TYPE_F32) < 1.0 / 75);
    assert_true(full_shard_share("randk:0.01", GW_TYPE_F32) < 1.0 / 98);
}

static void a_shard_with_everything_picked_fits_a_frame(void **state)
{
    (void)state;
    for (enum gw_type type = 0; gw_type_is_float(type); type++) {
        assert_true(full_shard_share("topk:1", type) < 1.07);
        assert_true(full_shard_share("randk:1", type) < 1.001);
        assert_true(full_shard_share("topk:1+zstd", type) < 1.07);
    }
}

int run_sparse_tests(void)
{
    const struct CMUnitTest sparse[] = {
        cmocka_unit_test(sparse_shards_match_the_reference),
        cmocka_unit_test(randk_gives_every_element_the_same_chance),
        cmocka_unit_test(indices_cost_little_more_than_their_entropy),
        cmocka_unit_test(a_shard_with_everything_picked_fits_a_frame),
    };
    return cmocka_run_group_tests(sparse, NULL, NULL);
}
