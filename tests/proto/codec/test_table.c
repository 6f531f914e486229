/* The table of codecs, and what holds for every call through it. */
#include <fenv.h>
#include <string.h>

#include "tests/proto/codec/support.h"

static void ids_names_and_sizes_are_those_of_the_wire(void **state)
{
    (void)state;
    const char *const names[] = {"none", "bf16", "fp16", "int8",      "int4",      "qsgd:4",
                                 "sign", "zstd", "lz4",  "topk:0.01", "randk:0.01"};
    const size_t bytes_of_257_doubles[] = {2056, 514,  514,  265,  137, 137,
                                           41,   2056, 2056, 2092, 2062};
    for (size_t i = 0; i < sizeof names / sizeof names[0]; i++) {
        const struct gw_codec codec = codec_named(names[i]);
        assert_string_equal(gw_codec_example(i), names[i]);
        assert_string_equal(codec.name, names[i]);
        assert_int_equal(codec.id, i < GW_CODECS ? i : GW_CODEC_NONE);
        assert_int_equal(codec.lossy, bytes_of_257_doubles[i] != 2056);
        assert_int_equal(codec.stochastic, i == GW_CODEC_QSGD);
        assert_int_equal(gw_codec_bound(&codec, GW_TYPE_F64, 257), bytes_of_257_doubles[i]);
    }
    assert_null(gw_codec_example(sizeof names / sizeof names[0]));
}

static void equal_codecs_have_one_name(void **state)
{
    (void)state;
    const struct {
        const char *text, *name;
        double fraction;
        unsigned bits;
    } cases[] = {
        {"qsgd", "qsgd:4", 1, 4},
        {"qsgd:2", "qsgd:2", 1, 2},
        {"topk:1", "topk:1", 1, 0},
        {"topk:1.000", "topk:1", 1, 0},
        {"topk:1.", "topk:1", 1, 0},
        {"topk:.5+none", "topk:0.5", 0.5, 0},
        {"topk:00.010+qsgd", "topk:0.01+qsgd:4", 0.01, 4},
        {"topk:1e-05+sign", "topk:0.00001+sign", 1e-5, 1},
        {"topk:12.5E-3+lz4", "topk:0.0125+lz4", 0.0125, 0},
        {"topk:1e-15", "topk:0.000000000000001", 1e-15, 0},
        {"randk:0.6666666666666666+qsgd:8", "randk:0.666666666666667+qsgd:8", 0.666666666666667, 8},
    };
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        const struct gw_codec codec = codec_named(cases[i].text);
        char name[GW_CODEC_NAME_MAX] = "";
        memcpy(name, cases[i].name, strlen(cases[i].name));
        assert_memory_equal(codec.name, name, sizeof name);
        assert_memory_equal(codec_named(name).name, name, sizeof name);
        assert_true(codec.fraction == cases[i].fraction);
        assert_int_equal(codec.bits, cases[i].bits);
    }
}

static void bad_spellings_get_their_cause_and_an_example(void **state)
{
    (void)state;
    const struct {
        const char *cause, *texts[16];
    } cases[] = {
        {"use one of none bf16",
         {"", "int", "INT8", "int8 ", "+", "topk:0.1+", "topk:0.1+int3", "top:1"}},
        {"above 0 and at most 1, as in topk:0.01",
         {"topk", "topk:", "topk:.", "topk:0", "topk:1.01", "topk:100", "topk:-0.1", "topk:0,01",
          "topk:1%", "topk:nan", "topk:1e-16", "topk:1e-", "topk:1e-99999999999999999999",
          "randk:18446744073709551617", "randk+int8"}},
        {"from 2 to 8, as in qsgd:4", {"qsgd:", "qsgd:1", "qsgd:9", "qsgd:44", "topk:0.1+qsgd:-"}},
        {"only qsgd, topk and randk take", {"int8:4", "zstd:", "topk:0.1+sign:1"}},
        {"as in topk:0.01+int8",
         {"int8+topk:0.1", "int8+zstd", "topk:0.1+randk:0.1", "topk:0.1+int8+lz4"}},
    };
    struct gw_codec codec;
    char why[GW_CODEC_REASON_MAX];
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        for (const char *const *text = cases[i].texts; *text; text++) {
            assert_false(gw_codec_parse(*text, &codec, why));
            if (!strstr(why, cases[i].cause) || !strstr(why, *text))
                fail_msg("%s: %s", *text, why);
        }
    }
    char long_text[1000] = "";
    assert_false(gw_codec_parse(memset(long_text, '\n', sizeof long_text - 1), &codec, why));
    assert_non_null(strstr(why, "?...\"; use one of"));
    assert_false(gw_codec_parse(NULL, &codec, why));
}

static void empty_tensors_need_no_memory(void **state)
{
    (void)state;
    const void *const nothing[] = {NULL};
    const double weight = 0.5;
    for (enum gw_type type = 0; type < GW_TYPES; type++) {
        for (enum gw_reduction reduction = 0; reduction < GW_REDUCTIONS; reduction++)
            gw_reduce(type, reduction, NULL, nothing, 1, 0);
    }
    for (enum gw_type type = 0; gw_type_is_float(type); type++) {
        for (unsigned variant = 0; variant < FIXED_CODECS; variant++)
            gw_mix(codec_at(variant),
                   &(struct gw_mix){type, NULL, 0, NULL, 0.5, 1, nothing, &weight, .before = NULL});
        for (size_t i = 0; gw_codec_example(i); i++) {
            const struct gw_codec codec = codec_named(gw_codec_example(i));
            const struct gw_choice choice = gw_codec_choose(&codec, type, NULL, 0, 0, NULL);
            const struct gw_coding coding = {.codec = &codec, .type = type, .choice = &choice};
            assert_int_equal(gw_codec_bound(&codec, type, 0), 0);
            assert_int_equal(gw_encode(&coding, NULL, NULL), 0);
            assert_true(gw_decode(&coding, NULL, 0, NULL));
            assert_true(gw_decode_add(&coding, NULL, 0, weight, NULL));
        }
        gw_convert(GW_TYPE_F32, NULL, type, NULL, 0);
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

/* Encode two tensors, mix the second into the first, decode the first, and take a mean of those. */
static void run_everything(const struct sample *sample, void *x, const void *y, void *out)
{
    const struct gw_codec *codec = codec_of(sample);
    static char own[MAX_COUNT * sizeof(double)], theirs[MAX_COUNT * sizeof(double)];
    const double weight = 0.3;
    const struct gw_choice choice = {.seed = 1};
    const struct gw_coding coding = {codec, sample->type, sample->count, NULL, &choice, 0, NULL};
    const ptrdiff_t bytes = gw_encode(&coding, x, own);
    if (bytes >= 0 && gw_encode(&coding, y, theirs) >= 0) {
        const void *shard = theirs;
        gw_mix(codec, &(struct gw_mix){sample->type, x, sample->count, own, 0.7, 1, &shard, &weight,
                                       .before = NULL});
        if (gw_decode(&coding, own, (size_t)bytes, out))
            y = out;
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
    for_samples(FLOAT_TYPES, FIXED_KINDS, check_float_mode);
}

int run_table_tests(void)
{
    const struct CMUnitTest table[] = {
        cmocka_unit_test(ids_names_and_sizes_are_those_of_the_wire),
        cmocka_unit_test(equal_codecs_have_one_name),
        cmocka_unit_test(bad_spellings_get_their_cause_and_an_example),
        cmocka_unit_test(empty_tensors_need_no_memory),
        cmocka_unit_test(the_callers_float_mode_is_ignored_and_kept),
    };
    return cmocka_run_group_tests(table, NULL, NULL);
}
