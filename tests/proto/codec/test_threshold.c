/* The search for top-k's threshold, on tensors large enough to be sampled. */
#include <math.h>
#include <stdlib.h>

#include "proto/codec/parts.h"
#include "tests/proto/codec/support.h"

enum shape {
    SHAPE_NORMAL,
    SHAPE_RISING,
    SHAPE_FALLING,
    SHAPE_CONSTANT,
    SHAPE_ZEROS,
    SHAPE_MOSTLY_ZEROS,
    SHAPE_FEW_VALUES,
    SHAPE_PERIODIC,
    SHAPE_NEIGHBOURS, /* differing in their last bits only, but for a few far away */
    SHAPE_ANY_BITS,
    SHAPES,
};

static double score_at(enum shape shape, enum gw_type type, size_t at, size_t total)
{
    switch (shape) {
    case SHAPE_RISING:
        return (double)at / (double)total;
    case SHAPE_FALLING:
        return (double)at / (double)total - 1;
    case SHAPE_CONSTANT:
        return -3;
    case SHAPE_ZEROS:
        return 0;
    case SHAPE_MOSTLY_ZEROS:
        return random_below(100) ? 0 : random_normal();
    case SHAPE_FEW_VALUES:
        return (double)random_below(5) - 2;
    case SHAPE_PERIODIC:
        return at % 64 ? random_unit() : 1 + random_unit();
    case SHAPE_NEIGHBOURS:
        return random_below(1000) ? 1 + ulp(type, 1) * (double)random_below(1000)
                                  : 1e4 * random_unit();
    default:
        return random_normal();
    }
}

static struct gw_search search_of(enum shape shape, enum gw_type type, size_t total)
{
    void *scores = malloc(total * gw_type_size(type));
    assert_non_null(scores);
    for (size_t i = 0; i < total; i++) {
        if (shape == SHAPE_ANY_BITS)
            put_bits(type, scores, i, random_bits());
        else
            put(type, scores, i, score_at(shape, type, i, total));
    }
    return (struct gw_search){type, scores, total, 0, coding_of(codec_at(0), type, 0).work, NULL};
}

/* A choice is right if it keeps as many as are wanted, since no kept score is below a dropped one.
 */
static void check_search(const struct gw_search *search, struct gw_bracket guess)
{
    struct gw_choice choice = {0};
    gw_threshold_find(search, guess, &choice);
    size_t kept = 0;
    for (size_t i = 0; i < search->total; i++) {
        const uint64_t magnitude = gw_magnitude(search->type, search->scores, i);
        kept +=
            magnitude > choice.threshold || (magnitude == choice.threshold && i < choice.ties_end);
    }
    assert_int_equal(kept, search->wanted);
}

static struct gw_bracket random_bracket(const struct gw_search *search)
{
    const uint64_t a = gw_magnitude(search->type, search->scores, random_below(search->total));
    const uint64_t b = gw_magnitude(search->type, search->scores, random_below(search->total));
    return a < b ? (struct gw_bracket){a, b} : (struct gw_bracket){b, a};
}

static void the_threshold_is_exact_whatever_the_guess(void **state)
{
    (void)state;
    for (unsigned pair = 0; pair < FLOAT_TYPES * SHAPES; pair++) {
        struct gw_search search =
            search_of(pair % SHAPES, pair / SHAPES, 4096 + random_below(16000));
        const size_t wanted[] = {1, search.total / 100, 1 + random_below(search.total),
                                 search.total - 1};
        for (size_t i = 0; i < sizeof wanted / sizeof wanted[0]; i++) {
            search.wanted = wanted[i];
            check_search(&search, gw_threshold_guess(&search));
            check_search(&search, random_bracket(&search));
        }
        free((void *)search.scores);
    }
}

static void a_bracket_with_too_many_candidates_is_narrowed(void **state)
{
    (void)state;
    const enum shape shapes[] = {SHAPE_RISING, SHAPE_CONSTANT, SHAPE_NEIGHBOURS};
    for (size_t i = 0; i < 2 * sizeof shapes / sizeof shapes[0]; i++) {
        struct gw_search search = search_of(shapes[i / 2], i % 2, GW_CANDIDATES_MAX + 9001);
        search.wanted = search.total / 3;
        check_search(&search, (struct gw_bracket){0, 0});
        free((void *)search.scores);
    }
}

/* Only here is a segment longer than one scan. */
static void ties_are_cut_in_the_right_segment_of_a_long_tensor(void **state)
{
    (void)state;
    const size_t total = 4096 * GW_SEGMENTS_MAX + 77;
    uint16_t *scores = calloc(total, sizeof *scores);
    assert_non_null(scores);
    for (size_t i = 0; i < total; i += 1000)
        scores[i] = 0x3f80;
    const struct gw_search search = {
        GW_TYPE_BF16, scores, total, 2999, coding_of(codec_at(0), GW_TYPE_BF16, 0).work, NULL};
    const struct gw_bracket guesses[] = {
        {0, 0x3f800000}, {0x3f800000, 0x40000000}, {0, 0x40000000}};
    for (size_t i = 0; i < sizeof guesses / sizeof guesses[0]; i++) {
        struct gw_choice choice;
        gw_threshold_find(&search, guesses[i], &choice);
        assert_int_equal(choice.threshold, 0x3f800000);
        assert_int_equal(choice.ties_end, 2998001);
    }
    free(scores);
}

/* This is what makes the search one pass, for sorted and constant scores too. */
static void the_guess_holds_the_threshold_and_few_others(void **state)
{
    (void)state;
    for (enum shape shape = 0; shape < SHAPES; shape++) {
        struct gw_search search = search_of(shape, GW_TYPE_F32, 100000);
        search.wanted = search.total / 100;
        const struct gw_bracket guess = gw_threshold_guess(&search);
        size_t above = 0, from_low = 0, inside = 0;
        for (size_t i = 0; i < search.total; i++) {
            const uint64_t magnitude = gw_magnitude(search.type, search.scores, i);
            above += magnitude > guess.high;
            from_low += magnitude >= guess.low;
            inside += magnitude > guess.low && magnitude < guess.high;
        }
        assert_in_range(search.wanted, above + 1, from_low);
        assert_in_range(inside, 0, search.total / 25);
        free((void *)search.scores);
    }
}

static void differences_are_chosen_as_if_they_were_stored(void **state)
{
    (void)state;
    struct gw_codec codec;
    char why[GW_CODEC_REASON_MAX];
    assert_true(gw_codec_parse("topk:0.03", &codec, why));
    for (unsigned pair = 0; pair < SHAPES * SHAPES; pair++) {
        const size_t total = 1 + random_below(20000);
        const struct gw_search x = search_of(pair % SHAPES, GW_TYPE_F32, total);
        const struct gw_search base = search_of(pair / SHAPES, GW_TYPE_F32, total);
        float *stored = malloc(total * sizeof *stored);
        gw_difference(stored, x.scores, base.scores, total);
        const struct gw_choice expected =
            gw_codec_choose(&codec, GW_TYPE_F32, stored, total, 0, x.work);
        const struct gw_choice found =
            gw_codec_choose_difference(&codec, x.scores, base.scores, total, 0, x.work);
        assert_int_equal(found.threshold, expected.threshold);
        assert_int_equal(found.ties_end, expected.ties_end);
        free(stored);
        free((void *)x.scores);
        free((void *)base.scores);
    }
}

int run_threshold_tests(void)
{
    const struct CMUnitTest threshold[] = {
        cmocka_unit_test(the_threshold_is_exact_whatever_the_guess),
        cmocka_unit_test(a_bracket_with_too_many_candidates_is_narrowed),
        cmocka_unit_test(ties_are_cut_in_the_right_segment_of_a_long_tensor),
        cmocka_unit_test(the_guess_holds_the_threshold_and_few_others),
        cmocka_unit_test(differences_are_chosen_as_if_they_were_stored),
    };
    return cmocka_run_group_tests(threshold, NULL, NULL);
}
