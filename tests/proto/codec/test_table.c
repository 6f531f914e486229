/* The table of codecs, and what holds for every call through it. */
#include <fenv.h>
#include <string.h>

#include "tests/proto/codec/support.h"

static void ids_names_and_sizes_are_those_of_the_wire(void **state)
{
    (void)state;
    const char *const names[] = {"none", "bf16", "fp16", "int8"};
    const size_t bytes_of_257_doubles[] = {2056, 514, 514, 265};
    for (size_t id = 0; id < 4; id++) {
        const struct gw_codec *codec = gw_codec_at(id);
        assert_ptr_equal(gw_codec_named(names[id]), codec);
        assert_int_equal(codec->id, id);
        assert_int_equal(codec->lossy, id != 0);
        assert_int_equal(codec->encoded_bytes(GW_TYPE_F64, 257), bytes_of_257_doubles[id]);
        assert_int_equal(codec->encoded_bytes(GW_TYPE_F64, 0), 0);
    }
    assert_int_equal(gw_codec_named("int8")->encoded_bytes(GW_TYPE_F16, 256), 260);
    assert_null(gw_codec_at(GW_CODECS));
    assert_null(gw_codec_named("int"));
    assert_null(gw_codec_named(""));
}

static void empty_tensors_need_no_memory(void **state)
{
    (void)state;
    const void *const nothing[] = {NULL};
    const double weight = 0.5;
    for (enum gw_type type = 0; type < GW_TYPES; type++) {
        for (enum gw_reduction reduction = 0; reduction < GW_REDUCTIONS; reduction++)
            gw_reduce(type, reduction, NULL, nothing, 1, 0);
        for (size_t id = 0; id < GW_CODECS && gw_type_is_float(type); id++) {
            assert_true(gw_codec_at(id)->encode(type, NULL, 0, NULL));
            gw_codec_at(id)->mix(
                &(struct gw_mix){type, NULL, 0, NULL, 0.5, 1, nothing, &weight, NULL});
        }
    }
}

static void enter_hostile_mode(void)
{
    fesetround(FE_UPWARD);
#if defined(__x86_64__)
    const unsigned flush_denormals = 0x8040;
    __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | flush_denormals);
    feclearexcept(FE_ALL_EXCEPT);
    feenableexcept(FE_INVALID | FE_OVERFLOW | FE_DIVBYZERO);
#elif defined(__aarch64__)
    const uint64_t flush_denormals_and_round_up = 1 << 24 | 1 << 22;
    __asm__ volatile("msr fpcr, %0" : : "r"(flush_denormals_and_round_up));
#endif
}

static bool rounds_upward(void)
{
    volatile float tiny = 0x1p-60F;
    volatile float sum = 1 + tiny;
    return sum > 1;
}

/* Encode two tensors, mix the second into the first, and take the mean of the two and that. */
static void run_everything(const struct sample *sample, void *x, const void *y, void *out)
{
    const struct gw_codec *codec = gw_codec_at(sample->variant);
    static char own[MAX_COUNT * sizeof(double)], theirs[MAX_COUNT * sizeof(double)];
    const double weight = 0.3;
    if (codec->encode(sample->type, x, sample->count, own) &&
        codec->encode(sample->type, y, sample->count, theirs)) {
        const void *shard = theirs;
        codec->mix(
            &(struct gw_mix){sample->type, x, sample->count, own, 0.7, 1, &shard, &weight, NULL});
    }
    gw_reduce(sample->type, GW_REDUCE_MEAN, out, (const void *[]){x, y, x}, 3, sample->count);
}

static void check_float_mode(const struct sample *sample)
{
    const size_t bytes = sample->count * gw_type_size(sample->type);
    void *x = guarded_tensor(sample->type, sample->count, sample->values);
    const void *y = guarded_tensor(sample->type, sample->count, sample->values);
    void *copy = memcpy(guarded(bytes), x, bytes);
    void *expected = guarded(bytes);
    void *got = guarded(bytes);
    run_everything(sample, copy, y, expected);

    enter_hostile_mode();
    run_everything(sample, x, y, got);
    bool mode_kept = rounds_upward();
    fesetenv(FE_DFL_ENV);

    assert_true(mode_kept);
    expect_same_bits(sample->type, x, copy, sample->count);
    expect_same_bits(sample->type, got, expected, sample->count);
}

static void the_callers_float_mode_is_ignored_and_kept(void **state)
{
    (void)state;
#if !defined(__x86_64__) && !defined(__aarch64__)
    print_message("the mode is pinned on x86-64 and aarch64 only\n");
    skip();
#endif
    for_samples(FLOAT_TYPES, GW_CODECS, check_float_mode);
}

int run_table_tests(void)
{
    const struct CMUnitTest table[] = {
        cmocka_unit_test(ids_names_and_sizes_are_those_of_the_wire),
        cmocka_unit_test(empty_tensors_need_no_memory),
        cmocka_unit_test(the_callers_float_mode_is_ignored_and_kept),
    };
    return cmocka_run_group_tests(table, NULL, NULL);
}
