#include "trainer/data/partition.h"

#include <assert.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "trainer/data/number.h"
#include "trainer/random.h"

#define DIRICHLET "dirichlet:"
#define FILE_PREFIX "file:"

enum {
    LABELS = UINT8_MAX + 1,
};

/* Dirichlet's has its parameter too. A file's path is left out, as it may differ between hosts. */
static const char *const names[] = {
    [PARTITION_IID] = "iid",     [PARTITION_BY_LABEL] = "by-label",
    [PARTITION_MIXED] = "mixed", [PARTITION_REPLICATED] = "replicated",
    [PARTITION_FILE] = "file",
};

bool partition_parse(const char *text, struct partition *partition)
{
    for (enum partition_kind kind = 0; kind < PARTITION_FILE; kind++) {
        *partition = (struct partition){.kind = kind};
        if (names[kind] && strcmp(text, names[kind]) == 0)
            return true;
    }
    if (strncmp(text, FILE_PREFIX, strlen(FILE_PREFIX)) == 0) {
        *partition = (struct partition){PARTITION_FILE, .path = text + strlen(FILE_PREFIX)};
        return *partition->path != '\0';
    }
    struct number number;
    if (strncmp(text, DIRICHLET, strlen(DIRICHLET)) != 0 ||
        !number_parse(text + strlen(DIRICHLET), &number) || number.mark == ',')
        return false;
    *partition = (struct partition){PARTITION_DIRICHLET, .concentration = number.value};
    return number.value >= 1e-3 && number.value <= 1e6;
}

struct partition_name partition_name(struct partition partition)
{
    struct partition_name name;
    if (partition.kind == PARTITION_DIRICHLET)
        snprintf(name.text, sizeof name.text, DIRICHLET "%.15g", partition.concentration);
    else
        snprintf(name.text, sizeof name.text, "%s", names[partition.kind]);
    return name;
}

/* In (0, 1). */
static double draw_uniform(struct random *random)
{
    return ((double)(random_next(random) >> 12) + 0.5) * 0x1p-52;
}

static double draw_normal(struct random *random)
{
    double radius = sqrt(-2 * log(draw_uniform(random)));
    return radius * cos(2 * M_PI * draw_uniform(random));
}

/*
 * The logarithm of a gamma variate, since for a small shape the variate itself underflows.
 * Marsaglia and Tsang's method draws one for shape + 1, and a power of a uniform one lowers it.
 */
static double draw_log_gamma(struct random *random, double shape)
{
    double d = shape + 2.0 / 3;
    for (;;) {
        double x = draw_normal(random), root = 1 + x / sqrt(9 * d), v = root * root * root;
        if (v > 0 && log(draw_uniform(random)) < x * x / 2 + d - d * v + d * log(v))
            return log(d * v) + log(draw_uniform(random)) / shape;
    }
}

static void draw_dirichlet(double *weights, const struct deal *deal, struct random *random)
{
    double peak = -INFINITY;
    for (size_t rank = 0; rank < deal->ranks; rank++) {
        weights[rank] = draw_log_gamma(random, deal->partition.concentration);
        peak = fmax(peak, weights[rank]);
    }
    for (size_t rank = 0; rank < deal->ranks; rank++)
        weights[rank] = exp(weights[rank] - peak);
}

/* Whichever there are fewer of, ranks or labels, are counted round. */
static void weigh_by_label(double *weights, size_t ranks, size_t label, size_t labels)
{
    size_t cycle = ranks < labels ? ranks : labels;
    for (size_t rank = 0; rank < ranks; rank++)
        weights[rank] = rank % cycle == label % cycle;
}

/* Give each rank a part of `count` places, in proportion to its weight. */
static void apportion(uint32_t *places, size_t count, const double *weights, size_t ranks)
{
    double total = 0, so_far = 0;
    for (size_t rank = 0; rank < ranks; rank++)
        total += weights[rank];
    for (size_t rank = 0, at = 0; rank < ranks; rank++) {
        so_far += weights[rank]; /* ends at exactly the total, as the sums are the same */
        for (size_t end = (size_t)lround(so_far / total * (double)count); at < end; at++)
            places[at] = (uint32_t)rank;
    }
}

static bool deal_each_label(const struct deal *deal, uint32_t *owners, struct random *random)
{
    size_t counts[LABELS] = {0}, next[LABELS], labels = 0;
    for (size_t i = 0; i < deal->count; i++)
        labels += counts[deal->labels[i]]++ == 0;
    uint32_t *places = calloc(deal->count, sizeof *places); /* owners, sorted by label */
    double *weights = malloc(deal->ranks * sizeof *weights);
    bool enough_memory = places && weights;

    for (size_t label = 0, present = 0, at = 0; enough_memory && label < LABELS; label++) {
        next[label] = at;
        if (counts[label] == 0)
            continue;
        if (deal->partition.kind == PARTITION_DIRICHLET)
            draw_dirichlet(weights, deal, random);
        else
            weigh_by_label(weights, deal->ranks, present++, labels);
        apportion(places + at, counts[label], weights, deal->ranks);
        random_shuffle(random, places + at, counts[label]);
        at += counts[label];
    }
    for (size_t i = 0; enough_memory && i < deal->count; i++)
        owners[i] = places[next[deal->labels[i]]++];
    free(places);
    free(weights);
    return enough_memory;
}

static void deal_evenly(const struct deal *deal, uint32_t *owners, struct random *random)
{
    for (size_t i = 0; i < deal->count; i++)
        owners[i] = (uint32_t)(i % deal->ranks);
    if (!deal->partition.in_turn)
        random_shuffle(random, owners, deal->count);
}

/*
 * There are as many groups of ranks as labels, or one for each rank. The first half of them take
 * the lower labels in turn, and the others take the higher ones by label.
 */
static void deal_mixed(const struct deal *deal, uint32_t *owners)
{
    size_t least = LABELS - 1, most = 0, turns[LABELS] = {0};
    for (size_t i = 0; i < deal->count; i++) {
        least = deal->labels[i] < least ? deal->labels[i] : least;
        most = deal->labels[i] > most ? deal->labels[i] : most;
    }
    size_t labels = most - least + 1, groups = deal->ranks < labels ? deal->ranks : labels;
    assert(groups > 0);
    size_t upper = groups / 2, lower = upper > 0 ? groups - upper : 1;
    for (size_t i = 0; i < deal->count; i++) {
        size_t label = deal->labels[i];
        size_t group =
            upper == 0 || 2 * label < least + most ? i % lower : lower + (label - least) % upper;
        size_t members = (deal->ranks - group + groups - 1) / groups;
        owners[i] = (uint32_t)(group + turns[group]++ % members * groups);
    }
}

static void deal_as_listed(const struct deal *deal, uint32_t *owners)
{
    for (size_t i = 0; i < deal->count; i++)
        owners[i] = (uint32_t)(deal->clients[i] % deal->ranks);
}

/* An empty rank gets the first sample whose own rank can spare it. */
static void fill_empty_shares(const struct deal *deal, uint32_t *owners, size_t *sizes)
{
    size_t sample = 0;
    for (size_t rank = 0; rank < deal->ranks; rank++)
        for (; sizes[rank] == 0 && sample < deal->count; sample++)
            if (sizes[owners[sample]] > 1) {
                sizes[owners[sample]]--;
                owners[sample] = (uint32_t)rank;
                sizes[rank]++;
            }
}

bool partition_deal(const struct deal *deal, uint32_t *owners, struct share_range *shares)
{
    if (deal->partition.kind == PARTITION_REPLICATED) {
        for (size_t i = 0; i < deal->count; i++)
            owners[i] = PARTITION_EVERYONE;
        *shares = (struct share_range){deal->count, deal->count};
        return true;
    }
    struct random random = random_stream(deal->seed, RANDOM_PARTITION, 0);
    if (deal->partition.kind == PARTITION_IID)
        deal_evenly(deal, owners, &random);
    else if (deal->partition.kind == PARTITION_MIXED)
        deal_mixed(deal, owners);
    else if (deal->partition.kind == PARTITION_FILE)
        deal_as_listed(deal, owners);
    else if (!deal_each_label(deal, owners, &random))
        return false;

    size_t *sizes = calloc(deal->ranks, sizeof *sizes);
    if (!sizes)
        return false;
    for (size_t i = 0; i < deal->count; i++)
        sizes[owners[i]]++;
    fill_empty_shares(deal, owners, sizes);
    *shares = (struct share_range){.smallest = deal->count};
    for (size_t rank = 0; rank < deal->ranks; rank++) {
        shares->smallest = sizes[rank] < shares->smallest ? sizes[rank] : shares->smallest;
        shares->largest = sizes[rank] > shares->largest ? sizes[rank] : shares->largest;
    }
    free(sizes);
    return true;
}
