/* The selections of docs/codecs.md, the slow and obvious way. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "tests/proto/codec/reference.h"

struct ranked {
    double magnitude;
    size_t index;
};

static int greatest_first(const void *first, const void *second)
{
    const struct ranked *a = first, *b = second;
    if (a->magnitude != b->magnitude)
        return a->magnitude > b->magnitude ? -1 : 1;
    return a->index < b->index ? -1 : 1;
}

void reference_greatest(enum gw_type type, const void *scores, size_t total, size_t wanted,
                        bool *picked)
{
    struct ranked *order = malloc((total + 1) * sizeof *order);
    for (size_t i = 0; i < total; i++) {
        const double score = get(type, scores, i);
        order[i] = (struct ranked){isfinite(score) ? fabs(score) : 0, i};
    }
    qsort(order, total, sizeof *order, greatest_first);
    for (size_t i = 0; i < total; i++)
        picked[order[i].index] = i < wanted;
    free(order);
}

static size_t list_picks(const bool *picked, size_t count, uint32_t *indices, uint8_t *out)
{
    size_t picks = 0;
    for (size_t i = 0; i < count; i++) {
        if (picked[i])
            indices[picks++] = (uint32_t)i;
    }
    put_bits(GW_TYPE_F16, out, 0, picks);
    return picks;
}

static void append_bit(uint8_t *out, size_t *at, unsigned bit)
{
    out[*at / 8] = (uint8_t)((*at % 8 ? out[*at / 8] : 0) | bit << *at % 8);
    ++*at;
}

size_t reference_topk_header(const bool *picked, size_t count, uint32_t *indices, size_t *picks,
                             uint8_t *out)
{
    *picks = list_picks(picked, count, indices, out);
    if (*picks == 0)
        return 2;
    const double mean_gap = (double)(indices[*picks - 1] + 1 - *picks) / (double)*picks;
    const unsigned width = mean_gap <= 2 ? 0 : (unsigned)ceil(log2(mean_gap)) - 1;
    size_t at = 24;
    out[2] = (uint8_t)width;
    for (size_t i = 0, next = 0; i < *picks; next = indices[i++] + 1) {
        for (unsigned bit = 0; bit < width; bit++)
            append_bit(out, &at, (indices[i] - next) >> bit & 1);
    }
    for (size_t i = 0, next = 0; i < *picks; next = indices[i++] + 1) {
        for (size_t zeros = (indices[i] - next) >> width; zeros > 0; zeros--)
            append_bit(out, &at, 0);
        append_bit(out, &at, 1);
    }
    return (at + 7) / 8;
}

static size_t below(uint64_t random, size_t limit)
{
    return (size_t)((unsigned __int128)random * limit >> 64);
}

size_t reference_randk_header(const struct gw_coding *coding, uint32_t *indices, size_t *picks,
                              uint8_t *out)
{
    const struct gw_choice *choice = coding->choice;
    const size_t k = gw_codec_picks(coding->codec, choice->total);
    const size_t phase = below(reference_random(choice->seed, 1), choice->total);
    const size_t quota = ((coding->offset + coding->count) * k + phase) / choice->total -
                         (coding->offset * k + phase) / choice->total;
    const uint32_t seed =
        (uint32_t)reference_random(reference_random(choice->seed, 2), coding->offset);
    bool *picked = calloc(coding->count, sizeof *picked);
    for (size_t j = coding->count - quota; j < coding->count; j++) {
        const size_t drawn = below(reference_random(seed, j), j + 1);
        picked[picked[drawn] ? j : drawn] = true;
    }
    *picks = list_picks(picked, coding->count, indices, out);
    free(picked);
    memcpy(out + 2, &seed, sizeof seed);
    return *picks ? 6 : 2;
}
