/* The loops that CHOCO uses for f32 give the bits of the general ones, with every instruction set.
 */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "engine/gossip/method.h"

enum {
    COUNT = 4099,
    SOURCES_MAX = 3
};

struct arrays {
    float x[COUNT], scores[COUNT], change[COUNT];
    float state[GW_FIRST_ESTIMATE + SOURCES_MAX][COUNT];
};

static struct arrays found, expected;
static double weights[SOURCES_MAX] = {0.3, 0.25, 0.125};

static void fill(float *values, unsigned short seed[3])
{
    static const float edges[] = {0,        1,        1e-7F,   2e-7F,    FLT_MIN, 1e-42F,
                                  0x1p116F, 0x1p117F, FLT_MAX, INFINITY, NAN};
    const long edge_count = sizeof edges / sizeof edges[0];
    for (size_t i = 0; i < COUNT; i++) {
        long pick = nrand48(seed) % (2 * edge_count);
        float value = pick < edge_count ? edges[pick] : (float)erand48(seed);
        values[i] = erand48(seed) < 0.5 ? value : -value;
    }
}

static void assert_same(const float *ours, const float *theirs)
{
    for (size_t i = 0; i < COUNT; i++)
        if (!isnan(ours[i]) || !isnan(theirs[i]))
            assert_memory_equal(&ours[i], &theirs[i], sizeof(float));
}

static void run_by_the_book(const struct gw_layer *layer, const float *shard, size_t sources)
{
    struct gw_coding coding = {.codec = &layer->codec, .type = GW_TYPE_F32, .count = COUNT};
    float *own = expected.state[GW_OWN_ESTIMATE];
    gw_state_difference(GW_TYPE_F32, expected.scores, expected.x, own, COUNT);
    gw_decode_add(&coding, shard, sizeof expected.x, 1, own);
    for (size_t i = 0; i < sources; i++) {
        float *theirs = expected.state[GW_FIRST_ESTIMATE + i];
        gw_decode_add(&coding, shard, sizeof expected.x, 1, theirs);
        gw_state_pull(GW_TYPE_F32, expected.change, weights[i], theirs, own, COUNT);
    }
    gw_state_move(GW_TYPE_F32, expected.x, layer->step, expected.change, expected.state[GW_CARRY],
                  COUNT);
}

static void compare_with(size_t sources)
{
    static const float nothing[COUNT];
    unsigned short seed[3] = {1, 2, (unsigned short)sources};
    memset(found.change, 0, sizeof found.change);
    fill(found.x, seed);
    for (size_t i = 0; i < GW_FIRST_ESTIMATE + SOURCES_MAX; i++)
        fill(found.state[i], seed);
    expected = found;

    struct gw_layer layer = {.type = GW_TYPE_F32,
                             .coded_type = GW_TYPE_F32,
                             .count = COUNT,
                             .step = 0.7,
                             .gain = 1,
                             .state = (uint8_t *)found.state,
                             .scores = (uint8_t *)found.scores,
                             .x = (uint8_t *)found.x};
    char why[GW_CODEC_REASON_MAX];
    assert_true(gw_codec_parse("none", &layer.codec, why));
    struct gw_desk desk = {.scratch = (uint8_t *)found.change,
                           .own = nothing,
                           .own_bytes = sizeof nothing,
                           .arrivals = sources,
                           .shards = (const void *[]){nothing, nothing, nothing},
                           .bytes = (size_t[]){sizeof nothing, sizeof nothing, sizeof nothing},
                           .weights = weights,
                           .places = (size_t[]){0, 1, 2}};
    gw_choco.score(&layer, 0);
    assert_true(gw_choco.mix(&(struct gw_piece){&layer, 0, COUNT}, &desk));

    run_by_the_book(&layer, nothing, sources);
    assert_same(found.scores, expected.scores);
    assert_same(found.x, expected.x);
    assert_same(found.state[GW_CARRY], expected.state[GW_CARRY]);
}

static void the_fused_loops_change_no_bit(void **state)
{
    (void)state;
    static const char *const kernels[] = {"portable", "avx2", "auto"};
    for (size_t i = 0; i < sizeof kernels / sizeof kernels[0]; i++) {
        if (!gw_kernels_choose(kernels[i])) {
            assert_string_equal(kernels[i], "avx2");
            print_message("This CPU lacks AVX2, so that is left out.\n");
            continue;
        }
        for (size_t sources = 0; sources <= SOURCES_MAX; sources++)
            compare_with(sources);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_fused_loops_change_no_bit)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
