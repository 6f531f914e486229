/*
 * test-codec KERNELS [SAMPLES] runs every test on one instruction set. Each set is held bit for bit
 * against the same reference on the same samples, and so against the other sets.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/proto/codec/support.h"

/* Asked apart from the library, so that a wrong refusal there is a failure and not a skip. */
static bool cpu_has(const char *kernels)
{
#ifdef __x86_64__
    if (strcmp(kernels, "avx512") == 0)
        return __builtin_cpu_supports("avx512bw");
    if (strcmp(kernels, "avx2") == 0)
        return __builtin_cpu_supports("avx2");
#endif
    return strcmp(kernels, "portable") == 0 || strcmp(kernels, "auto") == 0;
}

static void the_best_kernels_are_the_default(void **state)
{
    (void)state;
    const char *second = cpu_has("avx2") ? "avx2" : "portable";
    assert_string_equal(gw_kernels_name(), cpu_has("avx512") ? "avx512" : second);
}

static void only_kernels_that_can_run_are_chosen(void **state)
{
    (void)state;
    const char *best = gw_kernels_name();
    const char *const names[] = {"avx512", "avx2", "portable", "", "sse"};
    for (size_t i = 0; i < sizeof names / sizeof names[0]; i++) {
        const char *before = gw_kernels_name();
        assert_int_equal(gw_kernels_choose(names[i]), cpu_has(names[i]));
        assert_string_equal(gw_kernels_name(), cpu_has(names[i]) ? names[i] : before);
    }
    assert_true(gw_kernels_choose("auto"));
    assert_string_equal(gw_kernels_name(), best);
}

int main(int argc, char **argv)
{
    const char *kernels = argc > 1 ? argv[1] : "auto";
    if (argc > 2)
        samples_per_variant = (unsigned)strtoul(argv[2], NULL, 10);
    if (!cpu_has(kernels)) {
        printf("skipped: this CPU cannot run the %s kernels\n", kernels);
        return 77;
    }
    const struct CMUnitTest choice[] = {
        cmocka_unit_test(the_best_kernels_are_the_default),
        cmocka_unit_test(only_kernels_that_can_run_are_chosen),
    };
    if (cmocka_run_group_tests(choice, NULL, NULL) != 0 || !gw_kernels_choose(kernels))
        return 1;
    printf("kernels: %s\n", gw_kernels_name());
    return run_table_tests() + run_encode_tests() + run_decode_tests() + run_sparse_tests() +
               run_threshold_tests() + run_lossless_tests() + run_damage_tests() + run_mix_tests() +
               run_reduce_tests() !=
           0;
}
