/* The checks accept right results, worked out here by the library's kernels, and no others. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "bench/method/pattern.h"
#include "proto/codec/codec.h"

enum {
    COUNT = 3000,
    SHARD = 1024,
    RANKS = 7,
    ROUND = 41,
    /* A wrong element has one chance in 256 of being right, and more under a tolerance. */
    MOST_OF_A_SHARD = SHARD * 9 / 10,
};

static double inputs[RANKS][COUNT];
static double encoded[RANKS][COUNT];
static double result[COUNT];

static struct pattern_vector vector(void *data, int type)
{
    return (struct pattern_vector){data, COUNT, (gw_dtype)type};
}

static void fill_inputs(int type, uint64_t round)
{
    for (int rank = 0; rank < RANKS; rank++)
        pattern_fill(vector(inputs[rank], type), rank, round);
}

static void bytes_that_are_stale_shifted_foreign_or_flipped_are_wrong(void **state)
{
    (void)state;
    uint8_t data[2 * 4096 + 3];
    pattern_fill_bytes(data, sizeof data, 1, ROUND);
    assert_int_equal(pattern_check_bytes(data, sizeof data, 1, ROUND), 0);
    assert_true(pattern_check_bytes(data, sizeof data, 1, ROUND + 1) > 8000);
    assert_true(pattern_check_bytes(data, sizeof data, 0, ROUND) > 8000);
    assert_true(pattern_check_bytes(data + 4096, 4096, 1, ROUND) > 4000);
    assert_true(pattern_check_bytes(data + 4, 4096, 1, ROUND) > 4000);
    data[sizeof data - 1] ^= 1;
    assert_int_equal(pattern_check_bytes(data, sizeof data, 1, ROUND), 1);
}

static void a_nan_is_wrong(void **state)
{
    (void)state;
    for (int type = GW_F32; type <= GW_F16; type++) {
        pattern_fill(vector(result, type), 0, ROUND);
        assert_int_equal(pattern_check(vector(result, type), 0, ROUND), 0);
        memset(result, 0xff, gw_type_size(type));
        assert_int_equal(pattern_check(vector(result, type), 0, ROUND), 1);
    }
}

static void reduce(int type, int op, size_t ranks)
{
    const void *all[RANKS];
    for (int rank = 0; rank < RANKS; rank++)
        all[rank] = inputs[rank];
    gw_reduce(type, op, result, all, ranks, COUNT);
}

static void reductions_pass_only_when_right(void **state)
{
    (void)state;
    for (int type = 0; type < GW_TYPES; type++)
        for (int op = 0; op < GW_REDUCTIONS; op++) {
            struct pattern_vector out = vector(result, type);
            size_t shard_bytes = SHARD * gw_type_size(type);
            fill_inputs(type, ROUND);
            reduce(type, op, RANKS);
            assert_int_equal(pattern_check_reduced(out, op, "none", RANKS, ROUND), 0);
            assert_true(pattern_check_reduced(out, op, "none", RANKS, ROUND + 1) > COUNT * 9 / 10);
            memcpy(result, (char *)result + shard_bytes, shard_bytes);
            assert_in_range(pattern_check_reduced(out, op, "none", RANKS, ROUND), MOST_OF_A_SHARD,
                            SHARD);
            reduce(type, op, RANKS - 1);
            assert_true(pattern_check_reduced(out, op, "none", RANKS, ROUND) > COUNT / 10);
        }
}

/* Rank 0 mixes with ranks 1 and 2, of which the second's data is from `late_round`. */
static uint64_t wrong_after_mix(const struct gw_codec *codec, int type, size_t mixed,
                                uint64_t late_round)
{
    static const double weights[] = {1.0 / 3, 1.0 / 5};
    const gw_neighbour sources[] = {{1, weights[0]}, {2, weights[1]}};
    fill_inputs(type, ROUND);
    pattern_fill(vector(inputs[2], type), 2, late_round);
    for (int rank = 0; rank < 3; rank++)
        assert_true(gw_encode(&(struct gw_coding){.codec = codec, .type = type, .count = mixed},
                              inputs[rank], encoded[rank]) > 0);
    gw_mix(codec,
           &(struct gw_mix){type, inputs[0], mixed, encoded[0], 1 - weights[0] - weights[1], 2,
                            (const void *[]){encoded[1], encoded[2]}, weights, .before = NULL});
    struct pattern_mix mix = {0, 2, sources, pattern_codec_error(codec->name)};
    return pattern_check_mixed(vector(inputs[0], type), &mix, ROUND);
}

static void averages_pass_only_when_right(void **state)
{
    (void)state;
    for (size_t id = 0; id <= GW_CODEC_INT8; id++)
        for (int type = GW_F32; type <= GW_F16; type++) {
            struct gw_codec parsed;
            const struct gw_codec *codec = &parsed;
            assert_true(
                gw_codec_parse(gw_codec_example(id), &parsed, (char[GW_CODEC_REASON_MAX]){0}));
            assert_true(pattern_codec_error(codec->name) >= 0);
            assert_int_equal(wrong_after_mix(codec, type, COUNT, ROUND), 0);
            assert_in_range(wrong_after_mix(codec, type, COUNT - SHARD, ROUND), MOST_OF_A_SHARD,
                            SHARD);
            assert_true(wrong_after_mix(codec, type, COUNT, ROUND - 1) > COUNT * 9 / 10);
        }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bytes_that_are_stale_shifted_foreign_or_flipped_are_wrong),
        cmocka_unit_test(a_nan_is_wrong),
        cmocka_unit_test(reductions_pass_only_when_right),
        cmocka_unit_test(averages_pass_only_when_right),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
