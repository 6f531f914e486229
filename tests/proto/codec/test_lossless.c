/* What zstd and lz4 make of a full shard. test_decode.c has their round trips on short ones. */
#include <lz4.h>
#include <malloc.h>
#include <string.h>
#include <zstd.h>

#include "tests/proto/codec/support.h"

static uint8_t x[65536], shard[sizeof x], got[sizeof x];

/* With the libraries alone, as docs/codecs.md says. */
static void check_format(const struct gw_coding *coding, size_t bytes)
{
    const size_t size = gw_type_size(coding->type), count = coding->count;
    size_t at = 2 * size;
    for (size_t p = 0; p < size; p++) {
        const size_t length = (size_t)get_integer(GW_TYPE_F16, shard, p);
        if (length == count)
            memcpy(got, shard + at, count);
        else if (coding->codec->id == GW_CODEC_ZSTD)
            assert_int_equal(ZSTD_decompress(got, count, shard + at, length), count);
        else
            assert_int_equal(
                LZ4_decompress_safe((char *)shard + at, (char *)got, (int)length, (int)count),
                count);
        size_t wrong = 0;
        for (size_t i = 0; i < count; i++)
            wrong += got[i] != x[i * size + p];
        assert_int_equal(wrong, 0);
        at += length;
    }
    assert_int_equal(at, bytes);
}

static double share_of(const char *name, enum gw_type type)
{
    const struct gw_codec codec = codec_named(name);
    const struct gw_coding coding = coding_of(&codec, type, sizeof x / gw_type_size(type));
    assert_int_equal(gw_codec_shard_elements(&codec, type), coding.count);
    const ptrdiff_t bytes = gw_encode(&coding, x, shard);
    assert_in_range(bytes, 1, sizeof x);
    assert_true(gw_decode(&coding, shard, (size_t)bytes, got));
    assert_memory_equal(got, x, sizeof x);
    if (bytes == sizeof x)
        assert_memory_equal(shard, x, sizeof x);
    else
        check_format(&coding, (size_t)bytes);
    return (double)bytes / sizeof x;
}

/* The shares that ZipNN reports for trained models are 83% and 66%. */
static void weights_shrink_by_what_their_exponents_share(void **state)
{
    (void)state;
    const double zstd_shares[FLOAT_TYPES] = {0.85, 0.90, 0.69, 0.87};
    for (enum gw_type type = 0; gw_type_is_float(type); type++) {
        for (size_t i = 0; i < sizeof x / gw_type_size(type); i++)
            put(type, x, i, 0.02 * random_normal());
        expect_within(share_of("zstd", type), zstd_shares[type] - 0.02, 0.02);
        assert_true(share_of("lz4", type) < 1 || type == GW_TYPE_F16);
    }
}

static void zeros_vanish_and_noise_travels_as_it_is(void **state)
{
    (void)state;
    for (enum gw_type type = 0; type < GW_TYPES; type++) {
        memset(x, 0, sizeof x);
        assert_true(share_of("zstd", type) < 0.01 && share_of("lz4", type) < 0.01);
        for (size_t i = 0; i < sizeof x / 8; i++)
            put_bits(GW_TYPE_I64, x, i, random_bits());
        assert_true(share_of("zstd", type) == 1 && share_of("lz4", type) == 1);
    }
}

static size_t heap_in_use(void)
{
    const struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}

/* Left to itself, zstd allocates on first use, and again after a run of short inputs. */
static void the_work_is_all_the_memory_that_they_need(void **state)
{
    (void)state;
    struct gw_codec_work *work = gw_codec_work_new();
    const size_t before = heap_in_use();
    if (before == 0) {
        gw_codec_work_free(work);
        print_message("a sanitizer's allocator does not say what is in use\n");
        skip();
    }
    memset(x, 1, sizeof x);
    for (unsigned i = 0; i < 600; i++) {
        const struct gw_coding coding = {.codec = codec_at(FIXED_CODECS + i % 2),
                                         .type = GW_TYPE_BF16,
                                         .count = i < 2 ? sizeof x / 2 : 100,
                                         .work = work};
        const ptrdiff_t bytes = gw_encode(&coding, x, shard);
        assert_in_range(bytes, 1, coding.count);
        assert_true(gw_decode(&coding, shard, (size_t)bytes, got));
        assert_int_equal(heap_in_use(), before);
    }
    gw_codec_work_free(work);
}

int run_lossless_tests(void)
{
    const struct CMUnitTest lossless[] = {
        cmocka_unit_test(weights_shrink_by_what_their_exponents_share),
        cmocka_unit_test(zeros_vanish_and_noise_travels_as_it_is),
        cmocka_unit_test(the_work_is_all_the_memory_that_they_need),
    };
    return cmocka_run_group_tests(lossless, NULL, NULL);
}
