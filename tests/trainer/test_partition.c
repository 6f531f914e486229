/* Which rank gets which sample. */
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "trainer/data/partition.h"

enum {
    SAMPLES = 6000,
    LABELS = 10,
    RANKS_MAX = 64,
};

struct dealt {
    uint32_t owners[SAMPLES];
    size_t held[RANKS_MAX][LABELS];
    struct share_range shares;
};

/* Sample i has the label `first_label` + i mod 10. */
static void deal(struct dealt *dealt, const char *name, size_t ranks, size_t count, uint64_t seed,
                 size_t first_label)
{
    uint8_t labels[SAMPLES];
    for (size_t i = 0; i < count; i++)
        labels[i] = (uint8_t)(first_label + i % LABELS);
    struct deal request = {.seed = seed, .ranks = ranks, .labels = labels, .count = count};
    memset(dealt, 0, sizeof *dealt);
    memset(dealt->owners, 0xff, sizeof dealt->owners);
    assert_true(partition_parse(name, &request.partition));
    assert_string_equal(partition_name(request.partition).text, name);
    assert_true(partition_deal(&request, dealt->owners, &dealt->shares));

    size_t sizes[RANKS_MAX] = {0}, smallest = count, largest = 0;
    for (size_t i = 0; i < count; i++) {
        assert_in_range(dealt->owners[i], 0, ranks - 1);
        dealt->held[dealt->owners[i]][i % LABELS]++;
        sizes[dealt->owners[i]]++;
    }
    for (size_t rank = 0; rank < ranks; rank++) {
        smallest = sizes[rank] < smallest ? sizes[rank] : smallest;
        largest = sizes[rank] > largest ? sizes[rank] : largest;
    }
    assert_int_equal(dealt->shares.smallest, smallest);
    assert_int_equal(dealt->shares.largest, largest);
}

static void no_rank_is_empty_and_the_seed_decides(void **state)
{
    (void)state;
    const char *names[] = {"iid", "by-label", "dirichlet:0.001", "dirichlet:0.5"};
    static struct dealt a, b;
    for (size_t n = 0; n < sizeof names / sizeof names[0]; n++) {
        for (size_t ranks = 1; ranks <= RANKS_MAX; ranks++)
            for (size_t count = ranks; count <= SAMPLES; count = 7 * count + 1) {
                deal(&a, names[n], ranks, count, ranks, 0);
                assert_true(a.shares.smallest > 0);
            }
        deal(&a, names[n], 20, SAMPLES, 1, 0);
        deal(&b, names[n], 20, SAMPLES, 1, 0);
        assert_memory_equal(a.owners, b.owners, sizeof a.owners);
        deal(&b, names[n], 20, SAMPLES, 2, 0);
        assert_memory_not_equal(a.owners, b.owners, sizeof a.owners);
    }
}

static void by_label_is_the_label_mod_the_ranks(void **state)
{
    (void)state;
    static struct dealt dealt;
    for (size_t ranks = 1; ranks <= LABELS; ranks++)
        for (size_t first_label = 0; first_label < 2; first_label++) {
            deal(&dealt, "by-label", ranks, SAMPLES, 1, first_label);
            for (size_t i = 0; i < SAMPLES; i++)
                assert_int_equal(dealt.owners[i], i % LABELS % ranks);
        }
}

static void more_ranks_than_labels_share_each_label_evenly(void **state)
{
    (void)state;
    static struct dealt dealt;
    deal(&dealt, "by-label", 24, SAMPLES, 1, 0);
    for (size_t rank = 0; rank < 24; rank++)
        for (size_t label = 0; label < LABELS; label++) {
            size_t share = SAMPLES / LABELS / (label < 4 ? 3 : 2);
            assert_int_equal(dealt.held[rank][label], rank % LABELS == label ? share : 0);
        }
}

/* On n ranks, the squares of a label's proportions are expected to sum to (A + 1) / (n A + 1). */
static void dirichlet_has_the_spread_of_its_concentration(void **state)
{
    (void)state;
    const struct {
        const char *name;
        double a;
    } cases[] = {{"dirichlet:0.01", 0.01},
                 {"dirichlet:0.3", 0.3},
                 {"dirichlet:1", 1},
                 {"dirichlet:5", 5},
                 {"dirichlet:1000000", 1e6}};
    const size_t ranks = 8, seeds = 200;
    static struct dealt dealt;
    for (size_t c = 0; c < sizeof cases / sizeof cases[0]; c++) {
        double sum = 0, expected = (cases[c].a + 1) / ((double)ranks * cases[c].a + 1);
        for (size_t seed = 0; seed < seeds; seed++) {
            deal(&dealt, cases[c].name, ranks, SAMPLES, seed, 0);
            for (size_t rank = 0; rank < ranks; rank++)
                for (size_t label = 0; label < LABELS; label++)
                    sum += pow((double)dealt.held[rank][label] * LABELS / SAMPLES, 2);
        }
        double mean = sum / (double)(seeds * LABELS);
        if (fabs(mean / expected - 1) > 0.03)
            fail_msg("%s gives %g, not %g", cases[c].name, mean, expected);
    }
}

static void bad_names_are_refused(void **state)
{
    (void)state;
    const char *names[] = {"",
                           "label",
                           "iid:1",
                           "dirichlet",
                           "dirichlet:",
                           "dirichlet:0",
                           "dirichlet:-1",
                           "dirichlet:nan",
                           "dirichlet:1x",
                           "dirichlet:1e7",
                           "dirichlet:0,5"};
    struct partition partition;
    for (size_t i = 0; i < sizeof names / sizeof names[0]; i++)
        assert_false(partition_parse(names[i], &partition));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_rank_is_empty_and_the_seed_decides),
        cmocka_unit_test(by_label_is_the_label_mod_the_ranks),
        cmocka_unit_test(more_ranks_than_labels_share_each_label_evenly),
        cmocka_unit_test(dirichlet_has_the_spread_of_its_concentration),
        cmocka_unit_test(bad_names_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
