/* Sparse shards: how many values were picked, which ones, and then those values. */
#include "proto/codec/parts.h"

enum {
    COUNT_BYTES = sizeof(uint16_t),
    SEED_BYTES = sizeof(uint32_t),
};

_Static_assert(GW_SPARSE_BYTES_MAX % (GW_CODEC_BLOCK * sizeof(double)) == 0, "whole blocks");
_Static_assert(COUNT_BYTES + 1 + GW_SPARSE_COUNT_MAX / 8 + GW_SPARSE_BYTES_MAX <= GW_PAYLOAD_MAX,
               "a shard fits a frame even if all of it is picked");

size_t gw_sparse_bound(const struct gw_codec *codec, enum gw_type type, size_t count)
{
    const size_t which = codec->selector == GW_SELECT_TOPK ? 1 + (count + 7) / 8 : SEED_BYTES;
    return count == 0 ? 0 : COUNT_BYTES + which + gw_values_bound(codec, type, count);
}

static inline void gather(size_t size, const char *x, const uint32_t *indices, size_t count,
                          char *picked)
{
    for (size_t i = 0; i < count; i++)
        memcpy(picked + i * size, x + indices[i] * size, size);
}

void gw_gather(size_t size, const void *x, const uint32_t *indices, size_t count, void *picked)
{
    if (size == 2)
        gather(2, x, indices, count, picked);
    else if (size == 4)
        gather(4, x, indices, count, picked);
    else
        gather(8, x, indices, count, picked);
}

static inline void scatter(size_t size, const char *picked, const uint32_t *indices, size_t count,
                           char *x)
{
    for (size_t i = 0; i < count; i++)
        memcpy(x + indices[i] * size, picked + i * size, size);
}

void gw_scatter(size_t size, const void *picked, const uint32_t *indices, size_t count, void *x)
{
    if (size == 2)
        scatter(2, picked, indices, count, x);
    else if (size == 4)
        scatter(4, picked, indices, count, x);
    else
        scatter(8, picked, indices, count, x);
}

static size_t pick_greatest(const struct gw_coding *coding, const void *scores, uint32_t *indices)
{
    const struct gw_choice *choice = coding->choice;
    const size_t with_ties =
        choice->ties_end > coding->offset ? choice->ties_end - coding->offset : 0;
    struct gw_scan scan = {.type = coding->type,
                           .x = scores,
                           .end = with_ties < coding->count ? with_ties : coding->count,
                           .readable = coding->count,
                           .low = (int64_t)choice->threshold - 1,
                           .high = (int64_t)gw_infinite_magnitude(coding->type)};
    const size_t picks = gw_kernels()->scan(&scan, indices, NULL);
    scan.begin = scan.end;
    scan.end = coding->count;
    scan.low++;
    return picks + gw_kernels()->scan(&scan, indices + picks, NULL);
}

/*
 * A shard's share of the tensor's picks. They lie evenly spaced behind a random phase, so the
 * shares add up exactly, and each is on average in proportion to its shard.
 */
static size_t random_quota(const struct gw_coding *coding)
{
    const size_t total = coding->choice->total;
    if (coding->offset > total || coding->count > total - coding->offset)
        return 0;
    const unsigned __int128 picks = gw_codec_picks(coding->codec, total);
    const uint64_t phase =
        gw_random_below(gw_random_at(coding->choice->seed, GW_STREAM_QUOTAS), total);
    return (size_t)(((coding->offset + coding->count) * picks + phase) / total -
                    (coding->offset * picks + phase) / total);
}

/* Floyd's algorithm, which makes every set of `picks` indices equally likely. */
static void pick_at_random(uint32_t seed, size_t picks, size_t count, uint32_t *indices)
{
    uint64_t taken[GW_SPARSE_COUNT_MAX / 64];
    const size_t words = (count + 63) / 64;
    memset(taken, 0, words * sizeof *taken);
    for (size_t last = count - picks; last < count; last++) {
        size_t index = gw_random_below(gw_random_at(seed, last), last + 1);
        index = taken[index / 64] >> index % 64 & 1 ? last : index;
        taken[index / 64] |= UINT64_C(1) << index % 64;
    }
    for (size_t w = 0; w < words; w++)
        indices += gw_list_bits(indices, (uint32_t)(w * 64), taken[w]);
}

/* Returns the bytes of the header, after which `picks` values are to follow. */
static size_t write_selection(const struct gw_coding *coding, const void *x, uint8_t *out,
                              size_t *picks)
{
    uint32_t *indices = coding->work->indices;
    const bool greatest = coding->codec->selector == GW_SELECT_TOPK;
    *picks = greatest ? pick_greatest(coding, coding->scores ? coding->scores : x, indices)
                      : random_quota(coding);
    memcpy(out, &(uint16_t){(uint16_t)*picks}, COUNT_BYTES);
    if (*picks == 0)
        return COUNT_BYTES;
    if (greatest)
        return COUNT_BYTES + gw_gaps_write(indices, *picks, out + COUNT_BYTES);
    const uint64_t stream = gw_random_at(coding->choice->seed, GW_STREAM_PICKS);
    const uint32_t seed = (uint32_t)gw_random_at(stream, coding->offset);
    pick_at_random(seed, *picks, coding->count, indices);
    memcpy(out + COUNT_BYTES, &seed, SEED_BYTES);
    return COUNT_BYTES + SEED_BYTES;
}

ptrdiff_t gw_sparse_encode(const struct gw_coding *coding, const void *x, uint8_t *out)
{
    struct gw_codec_work *work = coding->work;
    struct gw_coding picked = *coding;
    const size_t header = write_selection(coding, x, out, &picked.count);
    if (!gw_kernels()->all_below(coding->type, x, coding->count,
                                 gw_values_limit(coding->codec, coding->type)))
        return -1;
    if (picked.count == 0)
        return (ptrdiff_t)header;
    gw_gather(gw_type_size(coding->type), x, work->indices, picked.count, work->elements);
    const ptrdiff_t bytes = gw_values_encode(&picked, work->indices, work->elements, out + header);
    return bytes < 0 ? -1 : (ptrdiff_t)header + bytes;
}

/* Returns the bytes that name the picks, or 0 if they do not. */
static size_t read_selection(const struct gw_coding *coding, const uint8_t *in, size_t bytes,
                             size_t picks)
{
    if (coding->codec->selector == GW_SELECT_TOPK)
        return gw_gaps_read(in, bytes, picks, coding->count, coding->work->indices);
    uint32_t seed;
    if (bytes < SEED_BYTES)
        return 0;
    memcpy(&seed, in, SEED_BYTES);
    pick_at_random(seed, picks, coding->count, coding->work->indices);
    return SEED_BYTES;
}

bool gw_sparse_open(const struct gw_coding *coding, const uint8_t *shard, size_t bytes,
                    struct gw_values *values)
{
    uint16_t picks;
    if (bytes < COUNT_BYTES)
        return false;
    memcpy(&picks, shard, COUNT_BYTES);
    *values = (struct gw_values){0};
    if (picks == 0)
        return bytes == COUNT_BYTES;
    if (picks > coding->count)
        return false;
    const size_t which = read_selection(coding, shard + COUNT_BYTES, bytes - COUNT_BYTES, picks);
    struct gw_coding picked = *coding;
    picked.count = picks;
    return which > 0 && gw_values_open(&picked, shard + COUNT_BYTES + which,
                                       bytes - COUNT_BYTES - which, values);
}
