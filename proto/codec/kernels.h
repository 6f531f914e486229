/* What one instruction set provides. Private to proto/codec; the contracts are those of codec.h. */
#ifndef GW_PROTO_CODEC_KERNELS_H
#define GW_PROTO_CODEC_KERNELS_H

#include <stdatomic.h>
#include <string.h>

#include "proto/codec/codec.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "shards are little-endian");

/* A block is its scale, then its values, of 1 to 8 bits each. */
enum {
    GW_SCALE_BYTES = sizeof(float),
    GW_INT8_BLOCK_BYTES = GW_SCALE_BYTES + GW_CODEC_BLOCK,
};

/* Of `count` values in blocks; for a multiple of a block, also where the next one starts. */
static inline size_t gw_blocks_bytes(unsigned bits, size_t count)
{
    return (count + GW_CODEC_BLOCK - 1) / GW_CODEC_BLOCK * GW_SCALE_BYTES + (count * bits + 7) / 8;
}

/* The random numbers of stochastic rounding. Value i is element first + (indices ? indices[i] : i).
 */
struct gw_dither {
    uint64_t key;
    uint32_t first;
    const uint32_t *indices;
};

/* Magnitudes are compared as their own bits, with 16 of them at the top of 32. */
static inline uint64_t gw_infinite_magnitude(enum gw_type type)
{
    if (type == GW_TYPE_F64)
        return 0x7ff0000000000000;
    return type == GW_TYPE_F16 ? 0x7c000000 : 0x7f800000;
}

/* NaN and infinity count as zero. */
static inline uint64_t gw_magnitude(enum gw_type type, const void *x, size_t at)
{
    uint64_t bits;
    if (type == GW_TYPE_F64) {
        memcpy(&bits, (const char *)x + at * sizeof bits, sizeof bits);
        bits &= INT64_MAX;
    } else if (type == GW_TYPE_F32) {
        uint32_t word;
        memcpy(&word, (const char *)x + at * sizeof word, sizeof word);
        bits = word & INT32_MAX;
    } else {
        uint16_t half;
        memcpy(&half, (const char *)x + at * sizeof half, sizeof half);
        bits = (uint64_t)(half & INT16_MAX) << 16;
    }
    return bits < gw_infinite_magnitude(type) ? bits : 0;
}

enum {
    GW_LIST_SLACK = 2 /* entries past the end of a list of indices that may be overwritten */
};

/* Append first + i for each bit i of `mask`. The first two cost no branch that could be missed. */
static inline size_t gw_list_bits(uint32_t *indices, uint32_t first, uint64_t mask)
{
    const size_t count = (size_t)__builtin_popcountll(mask);
    for (size_t i = 0; i < GW_LIST_SLACK; i++, mask &= mask - 1)
        indices[i] = first + (uint32_t)__builtin_ctzll(mask | UINT64_C(1) << 63);
    for (size_t i = GW_LIST_SLACK; mask; i++, mask &= mask - 1)
        indices[i] = first + (uint32_t)__builtin_ctzll(mask);
    return count;
}

/* A search of x[begin] to x[end - 1] for the magnitudes strictly between `low` and `high`. */
struct gw_scan {
    enum gw_type type;
    const void *x;
    size_t begin, end;
    size_t readable; /* elements of x that may be fetched ahead */
    int64_t low, high;
};

/* How many magnitudes are at least `low`, at least `high`, and above `high`. */
struct gw_census {
    size_t from_low, from_high, above;
};

struct gw_reduce_job {
    enum gw_type type;
    enum gw_reduction reduction;
    void *out;
    const void *const *inputs;
    size_t input_count;
    size_t count;
};

typedef bool gw_encode_kernel(enum gw_type type, const void *x, size_t count, void *out);
typedef void gw_mix_kernel(const struct gw_mix *mix);
typedef void gw_reduce_kernel(const struct gw_reduce_job *job);

/* Kernels expect the floating-point mode that gw_float_mode_enter() sets. */
struct gw_kernels {
    const char *name;
    bool (*supported)(void);
    gw_encode_kernel *encode[GW_CODEC_INT8 + 1]; /* but for none */
    gw_mix_kernel *mix[GW_CODEC_INT4 + 1];

    /* Blocks of any width. One bit is a sign; more are rounded to nearest unless dithered. */
    bool (*encode_blocks)(unsigned bits, const struct gw_dither *dither, enum gw_type type,
                          const void *x, size_t count, void *out);
    void (*decode_blocks)(unsigned bits, const void *shard, size_t count, void *f32_out);
    void (*mix_blocks)(unsigned bits, const struct gw_mix *mix);

    /* To f32, and from it. With `saturate`, nothing becomes infinite. */
    void (*to_f32)(enum gw_type type, const void *in, size_t count, void *out);
    void (*from_f32)(enum gw_type type, const void *in, size_t count, bool saturate, void *out);
    /* sums += weight * values, in the type of the sums of `type`. */
    void (*accumulate)(enum gw_type type, const void *values, size_t count, double weight,
                       void *sums);
    /* Whether every magnitude is below `limit`, rounded to the type of the sums. No NaN is. */
    bool (*all_below)(enum gw_type type, const void *x, size_t count, double limit);

    /* Lists the indices found and returns their number. Adds to `census` unless that is NULL. */
    size_t (*scan)(const struct gw_scan *scan, uint32_t *indices, struct gw_census *census);
    void (*subtract)(float *out, const gw_any_f32 *x, const float *base, size_t count);

    /* Plane p is byte p of each of `count` elements of `size` bytes. */
    void (*split_planes)(size_t size, const void *x, size_t count, uint8_t *planes);
    void (*join_planes)(size_t size, const uint8_t *const *planes, size_t count, void *x);

    gw_reduce_kernel *reduce[GW_TYPES]; /* all but the mean of integers */
};

extern const struct gw_kernels gw_kernels_avx512, gw_kernels_avx2, gw_kernels_portable;

/* NULL until the first use. The tables are constant, so no access needs ordering. */
extern const struct gw_kernels *_Atomic gw_kernels_chosen;

const struct gw_kernels *gw_kernels_first_use(void);

static inline const struct gw_kernels *gw_kernels(void)
{
    const struct gw_kernels *chosen =
        atomic_load_explicit(&gw_kernels_chosen, memory_order_relaxed);
    return chosen ? chosen : gw_kernels_first_use();
}

/* Its time goes into divisions that no instruction set has for vectors, so all share it. */
void gw_integer_mean(const struct gw_reduce_job *job);

#endif
