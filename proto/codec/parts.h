/*
 * What the files of proto/codec share. A shard is an optional selection, then values. All of these
 * expect the floating-point mode that gw_float_mode_enter() sets.
 */
#ifndef GW_PROTO_CODEC_PARTS_H
#define GW_PROTO_CODEC_PARTS_H

#include "proto/codec/kernels.h"
#include "proto/frame.h"

enum {
    /* A sparse shard leaves room for a header and a bitmap beside all of its elements. */
    GW_SPARSE_BYTES_MAX = 60 * 1024,
    GW_SPARSE_COUNT_MAX = GW_SPARSE_BYTES_MAX / 2,

    GW_CANDIDATES_MAX = 256 * 1024,
    GW_SEGMENTS_MAX = 1024,
};

/* What the search for a threshold saw from the start of the tensor to the end of one segment. */
struct gw_segment {
    struct gw_census census;
    size_t between;
};

struct gw_codec_work {
    uint32_t indices[GW_SPARSE_COUNT_MAX + GW_LIST_SLACK];
    _Alignas(64) uint8_t elements[GW_PAYLOAD_MAX]; /* picked for a shard, or decompressed */
    _Alignas(64) uint8_t planes[GW_PAYLOAD_MAX];
    _Alignas(64) union {
        float f32[GW_SPARSE_COUNT_MAX];
        double f64[GW_SPARSE_BYTES_MAX / sizeof(double)];
    } decoded;

    struct gw_segment segments[GW_SEGMENTS_MAX];
    uint64_t candidates[GW_CANDIDATES_MAX], spare[GW_CANDIDATES_MAX];

    struct gw_compressors *compressors;
};

/* SplitMix64: number `index` of the stream of `seed`. */
static inline uint64_t gw_random_at(uint64_t seed, uint64_t index)
{
    uint64_t bits = seed + (index + 1) * 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
}

static inline uint64_t gw_random_below(uint64_t random, uint64_t limit)
{
    return (uint64_t)((unsigned __int128)random * limit >> 64);
}

/* The places in the stream of a choice's seed from which each use starts its own. */
enum {
    GW_STREAM_ROUNDING,
    GW_STREAM_QUOTAS,
    GW_STREAM_PICKS,
};

static inline bool gw_codec_compresses(const struct gw_codec *codec)
{
    return codec->id == GW_CODEC_ZSTD || codec->id == GW_CODEC_LZ4;
}

/* values.c: `coding->count` values, whatever the codec's selector. */

size_t gw_values_bound(const struct gw_codec *codec, enum gw_type type, size_t count);
/* The least magnitude that a lossy codec refuses. */
double gw_values_limit(const struct gw_codec *codec, enum gw_type type);
/* `indices` are the values' places in their shard, or NULL if they are all of it. */
ptrdiff_t gw_values_encode(const struct gw_coding *coding, const uint32_t *indices, const void *x,
                           void *out);

/* Values that have been checked: in blocks of `block_bits` each, or if that is 0, of `type`. */
struct gw_values {
    const uint8_t *bytes;
    size_t count;
    unsigned block_bits;
    enum gw_type type;
};

bool gw_values_open(const struct gw_coding *coding, const void *shard, size_t bytes,
                    struct gw_values *values);
void gw_values_read(const struct gw_values *values, enum gw_type type, bool saturate, void *out);
void gw_values_add(const struct gw_values *values, enum gw_type sum_type, double weight,
                   void *sums);

/* lossless.c. What gw_decompress() refuses, it has not written. */

struct gw_compressors *gw_compressors_new(void);
size_t gw_compress(const struct gw_coding *coding, const void *x, uint8_t *out);
bool gw_decompress(const struct gw_coding *coding, const uint8_t *shard, size_t bytes, void *x);

/* sparse.c */

size_t gw_sparse_bound(const struct gw_codec *codec, enum gw_type type, size_t count);
ptrdiff_t gw_sparse_encode(const struct gw_coding *coding, const void *x, uint8_t *out);
/* Leaves the indices in coding->work. */
bool gw_sparse_open(const struct gw_coding *coding, const uint8_t *shard, size_t bytes,
                    struct gw_values *values);
/* Between x[indices[i]] and picked[i], for elements of `size` bytes. */
void gw_gather(size_t size, const void *x, const uint32_t *indices, size_t count, void *picked);
void gw_scatter(size_t size, const void *picked, const uint32_t *indices, size_t count, void *x);

/* gaps.c: one or more ascending indices. Both return the bytes that these take. */

size_t gw_gaps_write(const uint32_t *indices, size_t count, uint8_t *out);
/* 0 unless the bytes begin with `count` indices below `limit`. */
size_t gw_gaps_read(const uint8_t *in, size_t bytes, size_t count, size_t limit, uint32_t *indices);

/* threshold.c: the `wanted` greatest magnitudes of `total` scores, from 1 to all. */

struct gw_search {
    enum gw_type type;
    const void *scores;
    size_t total, wanted;
    struct gw_codec_work *work;
    const float *base; /* if not NULL, it is first subtracted from the scores, which are f32 */
};

/* Magnitudes from `low` to `high`, both included. */
struct gw_bracket {
    uint64_t low, high;
};

/* Where the threshold most likely is. */
struct gw_bracket gw_threshold_guess(const struct gw_search *search);
/* Sets the choice's threshold and ties_end, exactly. A wrong guess costs only time. */
void gw_threshold_find(const struct gw_search *search, struct gw_bracket guess,
                       struct gw_choice *choice);

#endif
