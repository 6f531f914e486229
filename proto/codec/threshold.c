/*
 * The exact threshold of top-k, as a rule in one pass. A sample gives a narrow bracket. The pass
 * counts what is above it and on its two ends, which is where any mass of equal values falls, and
 * keeps the few magnitudes inside. If the bracket was wrong or too full, the pass yields a better.
 */
#include <math.h>

#include "proto/codec/parts.h"

enum {
    SAMPLES_MIN = 64,
    SAMPLES_MAX = 32 * 1024,
    CHUNK = 4096, /* elements in one scan, whose finds are then still in the cache */
    BUCKET_BITS = 8,
    BUCKETS = 1 << BUCKET_BITS,
};

_Static_assert((int)CHUNK <= GW_SPARSE_COUNT_MAX, "the work has room for a chunk of differences");

struct histogram {
    uint64_t low;
    unsigned shift;
    size_t counts[BUCKETS];
};

static void histogram_start(struct histogram *histogram, struct gw_bracket range)
{
    const unsigned bits = 64 - (unsigned)__builtin_clzll((range.high - range.low) | 1);
    *histogram = (struct histogram){range.low, bits > BUCKET_BITS ? bits - BUCKET_BITS : 0, {0}};
}

static void histogram_add(struct histogram *histogram, uint64_t magnitude)
{
    /* The remainder matters only if another thread changes the scores between two reads. */
    histogram->counts[((magnitude - histogram->low) >> histogram->shift) % BUCKETS]++;
}

/* The bucket with the `rank`th greatest, counting from 1. Makes `rank` count within the bucket. */
static struct gw_bracket histogram_find(const struct histogram *histogram, size_t *rank)
{
    uint64_t bucket = BUCKETS - 1;
    for (; bucket > 0 && histogram->counts[bucket] < *rank; bucket--)
        *rank -= histogram->counts[bucket];
    const uint64_t low = histogram->low + (bucket << histogram->shift);
    return (struct gw_bracket){low, low + (UINT64_C(1) << histogram->shift) - 1};
}

/* The `rank`th greatest candidate. Makes `rank` count among its equals. */
static uint64_t select_candidate(struct gw_codec_work *work, size_t count, size_t *rank)
{
    for (const uint64_t *left = work->candidates;; left = work->spare) {
        struct gw_bracket range = {UINT64_MAX, 0};
        for (size_t i = 0; i < count; i++) {
            range.low = left[i] < range.low ? left[i] : range.low;
            range.high = left[i] > range.high ? left[i] : range.high;
        }
        if (range.low >= range.high)
            return range.high;
        struct histogram histogram;
        histogram_start(&histogram, range);
        for (size_t i = 0; i < count; i++)
            histogram_add(&histogram, left[i]);
        range = histogram_find(&histogram, rank);
        size_t kept = 0;
        for (size_t i = 0; i < count; i++) {
            const uint64_t magnitude = left[i];
            work->spare[kept] = magnitude;
            kept += magnitude - range.low <= range.high - range.low;
        }
        count = kept;
    }
}

static struct gw_bracket everything(enum gw_type type)
{
    return (struct gw_bracket){0, gw_infinite_magnitude(type) - 1};
}

static uint64_t sample_at(const struct gw_search *search, size_t at)
{
    if (!search->base)
        return gw_magnitude(search->type, search->scores, at);
    /* A huge value should count as zero, but a guess may be wrong. */
    const float difference = ((const gw_any_f32 *)search->scores)[at] - search->base[at];
    return gw_magnitude(GW_TYPE_F32, &difference, 0);
}

/* One from a random place in each of equal stretches, so that neither order nor period misleads. */
static void take_samples(const struct gw_search *search, size_t samples)
{
    uint64_t *taken = search->work->candidates;
    const size_t stretch = search->total / samples, longer = search->total % samples;
    for (size_t i = 0; i < samples; i++)
        taken[i] = i * stretch + (i < longer ? i : longer) +
                   gw_random_below(gw_random_at(0, i), stretch + (i < longer));
    /* A loop this short keeps many cache misses in flight. */
    for (size_t i = 0; i < samples; i++)
        taken[i] = sample_at(search, taken[i]);
}

struct gw_bracket gw_threshold_guess(const struct gw_search *search)
{
    struct gw_bracket guess = everything(search->type);
    const size_t samples = search->total / 64 < SAMPLES_MAX ? search->total / 64 : SAMPLES_MAX;
    if (samples < SAMPLES_MIN)
        return guess;
    take_samples(search, samples);
    const double share = (double)search->wanted / (double)search->total;
    const double expected = share * (double)samples;
    const double margin = 3.5 * sqrt(expected * (1 - share)) + 2;
    if (expected - margin >= 1)
        guess.high =
            select_candidate(search->work, samples, &(size_t){(size_t)(expected - margin)});
    if (expected + margin + 1 <= (double)samples)
        guess.low =
            select_candidate(search->work, samples, &(size_t){(size_t)(expected + margin + 1)});
    return guess;
}

static size_t segment_elements(const struct gw_search *search)
{
    return (search->total / CHUNK / GW_SEGMENTS_MAX + 1) * CHUNK;
}

static struct gw_scan chunk_at(const struct gw_search *search, size_t at, int64_t low, int64_t high)
{
    const size_t left = search->total - at;
    struct gw_scan scan = {.type = search->type,
                           .x = (const char *)search->scores + at * gw_type_size(search->type),
                           .end = left < CHUNK ? left : CHUNK,
                           .readable = left,
                           .low = low,
                           .high = high};
    if (search->base) {
        gw_kernels()->subtract(search->work->decoded.f32, scan.x, search->base + at, scan.end);
        scan.x = search->work->decoded.f32;
        scan.readable = scan.end;
    }
    return scan;
}

/* The pass. Returns its totals, and leaves the running ones and the candidates in the work. */
static struct gw_segment survey(const struct gw_search *search, struct gw_bracket bracket,
                                struct histogram *inside)
{
    struct gw_codec_work *work = search->work;
    const size_t per_segment = segment_elements(search);
    struct gw_segment seen = {0};
    histogram_start(inside, bracket);
    for (size_t at = 0; at < search->total; at += CHUNK) {
        const struct gw_scan scan =
            chunk_at(search, at, (int64_t)bracket.low, (int64_t)bracket.high);
        const size_t found = gw_kernels()->scan(&scan, work->indices, &seen.census);
        for (size_t i = 0; i < found; i++) {
            const uint64_t magnitude = gw_magnitude(search->type, scan.x, work->indices[i]);
            histogram_add(inside, magnitude);
            work->candidates[seen.between++ % GW_CANDIDATES_MAX] = magnitude;
        }
        work->segments[at / per_segment] = seen;
    }
    return seen;
}

/* How many equal the threshold up to the end of a segment, given those up to its start. */
static size_t ties_through(const struct gw_search *search, struct gw_bracket bracket,
                           uint64_t threshold, size_t index, size_t before)
{
    const struct gw_segment *segment = &search->work->segments[index];
    if (threshold == bracket.high)
        return segment->census.from_high - segment->census.above;
    if (threshold == bracket.low)
        return segment->census.from_low - segment->census.from_high - segment->between;
    for (size_t i = index > 0 ? segment[-1].between : 0; i < segment->between; i++)
        before += search->work->candidates[i] == threshold;
    return before;
}

/* Just past the `ties`th score that equals the threshold. Only one segment is read again. */
static size_t end_of_ties(const struct gw_search *search, struct gw_bracket bracket,
                          uint64_t threshold, size_t ties)
{
    const size_t per_segment = segment_elements(search);
    size_t at = 0, passed = 0;
    for (; at + per_segment < search->total; at += per_segment) {
        const size_t through = ties_through(search, bracket, threshold, at / per_segment, passed);
        if (through >= ties)
            break;
        passed = through;
    }
    for (; at < search->total; at += CHUNK) {
        const struct gw_scan scan =
            chunk_at(search, at, (int64_t)threshold - 1, (int64_t)threshold + 1);
        const size_t found = gw_kernels()->scan(&scan, search->work->indices, NULL);
        if (passed + found >= ties)
            return at + search->work->indices[ties - passed - 1] + 1;
        passed += found;
    }
    return search->total;
}

/* True with the threshold and how many of its equals to keep, or false with a better bracket. */
static bool try_bracket(const struct gw_search *search, struct gw_bracket *bracket,
                        uint64_t *threshold, size_t *ties)
{
    struct histogram inside;
    const struct gw_segment seen = survey(search, *bracket, &inside);
    const size_t wanted = search->wanted, above_low = seen.census.from_high + seen.between;
    if (wanted <= seen.census.above) {
        *bracket = (struct gw_bracket){bracket->high + 1, everything(search->type).high};
        return false;
    }
    if (wanted > seen.census.from_low) {
        *bracket = (struct gw_bracket){0, bracket->low - 1};
        return false;
    }
    if (wanted <= seen.census.from_high) {
        *ties = wanted - seen.census.above;
        *threshold = bracket->high;
    } else if (wanted > above_low) {
        *ties = wanted - above_low;
        *threshold = bracket->low;
    } else if (seen.between <= GW_CANDIDATES_MAX) {
        *ties = wanted - seen.census.from_high;
        *threshold = select_candidate(search->work, seen.between, ties);
    } else {
        const uint64_t high = bracket->high;
        *bracket = histogram_find(&inside, &(size_t){wanted - seen.census.from_high});
        bracket->high = bracket->high < high ? bracket->high : high;
        return false;
    }
    return true;
}

void gw_threshold_find(const struct gw_search *search, struct gw_bracket guess,
                       struct gw_choice *choice)
{
    /* One miss, then a bucket at a time down to one magnitude. Only scores that change need more.
     */
    for (unsigned pass = 0; pass < 2 + 64 / BUCKET_BITS; pass++) {
        size_t ties;
        if (try_bracket(search, &guess, &choice->threshold, &ties)) {
            choice->ties_end = end_of_ties(search, guess, choice->threshold, ties);
            return;
        }
    }
}
