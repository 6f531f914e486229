/* Shards that no encoder wrote. They end at a page that faults, as do the tensors. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "tests/proto/codec/support.h"

enum {
    DAMAGES = 8,
    UNTOUCHED = 0x11,
};

static size_t accepted, refused;

static void expect_sound(enum gw_type type, const uint8_t *x, size_t count, bool valid, bool lossy)
{
    size_t wrong = 0;
    for (size_t i = 0; !valid && i < count * gw_type_size(type); i++)
        wrong += x[i] != UNTOUCHED;
    for (size_t i = 0; valid && lossy && i < count; i++)
        wrong += !isfinite(get(type, x, i));
    assert_int_equal(wrong, 0);
}

/* All three decoders give one verdict, and write either finite values or nothing. */
static bool decodes(const struct gw_coding *coding, const void *damaged, size_t bytes)
{
    const enum gw_type real = sum_type(coding->type);
    const size_t count = coding->count;
    const void *shard = guarded_copy(damaged, bytes);
    uint8_t *x = memset(guarded(count * gw_type_size(coding->type)), UNTOUCHED,
                        count * gw_type_size(coding->type));
    uint8_t *sums =
        memset(guarded(count * gw_type_size(real)), UNTOUCHED, count * gw_type_size(real));
    const bool valid = gw_decode(coding, shard, bytes, x);
    assert_int_equal(gw_decode_add(coding, shard, bytes, 0.5, sums), valid);
    expect_sound(coding->type, x, count, valid, coding->codec->lossy);
    expect_sound(real, sums, count, valid, coding->codec->lossy);

    const uint32_t *indices;
    const void *values;
    const ptrdiff_t sent = gw_decode_sparse(coding, shard, bytes, &indices, &values);
    assert_int_equal(sent >= 0, valid && coding->codec->selector != GW_SELECT_ALL);
    for (ptrdiff_t i = 0; i < sent; i++)
        assert_in_range(indices[i], i > 0 ? indices[i - 1] + 1 : 0, count - 1);
    return valid;
}

/* Headers come first and matter most, so early bytes are the likeliest to change. */
static void damage(uint8_t *shard, size_t bytes)
{
    const size_t at = random_below(1 + random_below(random_below(2) || bytes < 12 ? bytes : 12));
    const size_t run = 1 + random_below(bytes - at < 9 ? bytes - at : 9);
    if (random_below(2))
        shard[at] ^= (uint8_t)(1 << random_below(8));
    else
        memset(shard + at, (int[]){0, 0xff, 0x7f, (int)random_below(256)}[random_below(4)], run);
}

static void check_damage(const struct sample *sample)
{
    const char *const selectors[] = {"", "topk:0.02+", "topk:0.6+", "randk:0.3+"};
    char name[2 * GW_CODEC_NAME_MAX];
    const unsigned values =
        (unsigned)(random_below(3) ? random_below(DENSE_CODECS) : FIXED_CODECS + random_below(2));
    (void)snprintf(name, sizeof name, "%s%s", selectors[sample->variant], codec_at(values)->name);
    const struct gw_codec codec = codec_named(name);
    struct gw_coding coding = coding_of(&codec, sample->type, sample->count);
    const void *x = guarded_tensor(sample->type, sample->count, sample->values);
    const struct gw_choice choice =
        gw_codec_choose(&codec, sample->type, x, sample->count, random_bits(), coding.work);
    coding.choice = &choice;
    coding.offset = 0;
    static uint8_t whole[2 * MAX_COUNT * sizeof(double)], shard[sizeof whole];
    const ptrdiff_t used = gw_encode(&coding, x, whole);
    if (used <= 0)
        return;
    const size_t bytes = (size_t)used;
    /* Compressed values may by chance be read as raw ones, or the other way round. */
    const bool lengths_tell = values < FIXED_CODECS;
    assert_false(decodes(&coding, whole, 0));
    assert_false(decodes(&coding, whole, random_below(bytes)) && lengths_tell);
    assert_false(decodes(&coding, whole, bytes - 1));
    assert_false(decodes(&coding, whole, bytes + 1) && lengths_tell);
    for (unsigned i = 0; i < DAMAGES; i++) {
        damage(memcpy(shard, whole, bytes), bytes);
        *(decodes(&coding, shard, bytes) ? &accepted : &refused) += 1;
    }
}

static void damaged_shards_are_refused_or_harmless(void **state)
{
    (void)state;
    for_samples(FLOAT_TYPES, 4, check_damage);
    assert_true(refused > accepted / 10 && accepted > refused / 10);
}

static void shards_just_beyond_each_limit_are_refused(void **state)
{
    (void)state;
    const struct {
        const char *codec;
        uint8_t shard[12];
        size_t bytes;
        bool valid;
    } cases[] = {
        {"bf16", {0x80, 0x7f}, 2, false},
        {"fp16", {0x01, 0x7c}, 2, false},
        {"sign", {0, 0, 0x80, 0x7f, 0}, 5, false},
        {"int4", {0, 0, 0xc0, 0xff, 0}, 5, false},
        /* The largest scale has room for -127 steps, but not for -128. */
        {"int8", {0x03, 0x02, 0x01, 0x7c, 0x81}, 5, true},
        {"int8", {0x03, 0x02, 0x01, 0x7c, 0x80}, 5, false},
        {"topk:1", {1, 0, 0, 1, 0, 0, 0x80, 0x3f}, 8, true},
        {"topk:1", {1, 0, 0, 1, 0, 0, 0x80, 0x7f}, 8, false},
        {"topk:1", {1, 0, 0, 2, 0, 0, 0x80, 0x3f}, 8, false}, /* an index past the end */
        {"randk:1+sign", {1}, 11, true},
        {"randk:1+sign", {2}, 11, false}, /* more picks than elements */
    };
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        const struct gw_codec codec = codec_named(cases[i].codec);
        const struct gw_coding coding = coding_of(&codec, GW_TYPE_F32, 1);
        assert_int_equal(decodes(&coding, cases[i].shard, cases[i].bytes), cases[i].valid);
    }
}

int run_damage_tests(void)
{
    const struct CMUnitTest damaged[] = {
        cmocka_unit_test(damaged_shards_are_refused_or_harmless),
        cmocka_unit_test(shards_just_beyond_each_limit_are_refused),
    };
    return cmocka_run_group_tests(damaged, NULL, NULL);
}
