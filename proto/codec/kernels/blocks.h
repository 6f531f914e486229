/*
 * Blocks of 1 to 8 bits a value: sign, int4 and qsgd. The loops always do a whole block, so the
 * last one of a shard goes through a copy that is filled up with zeros.
 */
#ifndef GW_PROTO_CODEC_KERNELS_BLOCKS_H
#define GW_PROTO_CODEC_KERNELS_BLOCKS_H

#include "proto/codec/kernels/encode.h"

enum {
    BLOCK_VECTORS = GW_CODEC_BLOCK / LANES_32,
    BLOCK_BYTE_VECTORS = GW_CODEC_BLOCK / VECTOR_BYTES,
    BLOCK_WORDS = GW_CODEC_BLOCK / sizeof(uint64_t),
};

/* One byte for each value of a block. */
union levels {
    vu8 vectors[BLOCK_BYTE_VECTORS];
    uint64_t words[BLOCK_WORDS];
    char bytes[GW_CODEC_BLOCK];
};

INLINE vu32 lane_numbers(void)
{
    static const uint32_t numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return load_bytes((const char *)numbers, VECTOR_BYTES);
}

/* The low `width` bits of every `period` bits. */
INLINE uint64_t fields(unsigned width, unsigned period)
{
    return ((UINT64_C(1) << width) - 1) * (UINT64_MAX / (UINT64_MAX >> (64 - period)));
}

/* In every 64 bits, close the gaps between the low `bits` of the eight bytes. */
INLINE vu64 squeeze(vu64 v, unsigned bits)
{
#pragma GCC unroll 3
    for (unsigned half = 8, width = bits; half < 64; half *= 2, width *= 2) {
        const uint64_t mask = fields(width, 2 * half);
        v = (v & mask) | ((v >> half) & mask) << width;
    }
    return v;
}

INLINE vu64 spread(vu64 v, unsigned bits)
{
#pragma GCC unroll 3
    for (unsigned half = 32, width = 4 * bits; half >= 8; half /= 2, width /= 2) {
        const uint64_t mask = fields(width, 2 * half);
        v = (v & mask) | ((v >> width) & mask) << half;
    }
    return v;
}

/* Writes the first `bytes` of the packed values. */
INLINE void pack_levels(union levels *levels, unsigned bits, size_t bytes, char *out)
{
    union levels packed;
    if (bits == 4) {
        for (size_t k = 0; k < BLOCK_BYTE_VECTORS; k += 2) {
            vu8 even, odd;
            unzip_bytes(levels->vectors[k], levels->vectors[k + 1], &even, &odd);
            packed.vectors[k / 2] = (vu8)blend((vu32){0} + 0x0f0f0f0f, (vu32)even, (vu32)odd << 4);
        }
    } else {
        for (size_t k = 0; k < BLOCK_BYTE_VECTORS; k++)
            levels->vectors[k] = (vu8)squeeze((vu64)levels->vectors[k], bits);
        for (size_t w = 0; w < BLOCK_WORDS; w++)
            memcpy(packed.bytes + w * bits, &levels->words[w], sizeof(uint64_t));
    }
    if (bytes == GW_CODEC_BLOCK / 2)
        memcpy(out, packed.bytes, GW_CODEC_BLOCK / 2);
    else
        memcpy(out, packed.bytes, bytes);
}

/* Reads the bytes of a whole block, and none beyond. */
INLINE void unpack_levels(const char *packed, unsigned bits, union levels *levels)
{
    /* Words of the second half are loaded so as to end where their values do. */
    for (size_t w = 0; w < BLOCK_WORDS / 2; w++)
        memcpy(&levels->words[w], packed + w * bits, sizeof(uint64_t));
    for (size_t w = BLOCK_WORDS / 2; w < BLOCK_WORDS; w++)
        memcpy(&levels->words[w], packed + (w + 1) * bits - sizeof(uint64_t), sizeof(uint64_t));
    const uint8_t sign = (uint8_t)(1U << (bits - 1));
    for (size_t k = 0; k < BLOCK_BYTE_VECTORS; k++) {
        const unsigned skipped = k < BLOCK_BYTE_VECTORS / 2 ? 0 : 64 - 8 * bits;
        vu8 plain = (vu8)spread((vu64)levels->vectors[k] >> skipped, bits);
        levels->vectors[k] = (plain ^ sign) - sign;
    }
}

INLINE void decode_signs(const char *packed, float scale, char *out)
{
    const vu32 lane_bit = ((vu32){0} + 1) << lane_numbers();
    uint32_t scale_bits;
    memcpy(&scale_bits, &scale, sizeof scale);
    for (size_t at = 0; at < GW_CODEC_BLOCK; at += 32) {
        uint32_t word;
        memcpy(&word, packed + at / 8, sizeof word);
        for (size_t i = 0; i < 32; i += LANES_32) {
            vu32 negative = (vu32)((word & lane_bit << i) != 0);
            store_32(GW_TYPE_F32, out, at + i, LANES_32,
                     (vf32)(scale_bits ^ (negative & 0x80000000)));
        }
    }
}

INLINE void decode_levels(const char *levels, float scale, char *out)
{
#pragma GCC unroll 16
    for (size_t at = 0; at < GW_CODEC_BLOCK; at += LANES_32)
        store_32(GW_TYPE_F32, out, at, LANES_32,
                 widen_i8(load_bytes(levels + at, LANES_32)) * scale);
}

INLINE void decode_nibbles(const char *packed, float scale, char *out)
{
#pragma GCC unroll 16
    for (size_t at = 0; at < GW_CODEC_BLOCK; at += LANES_32)
        store_32(GW_TYPE_F32, out, at, LANES_32,
                 widen_i4(load_bytes(packed + at / 2, LANES_32 / 2)) * scale);
}

/* Writes a whole block of f32, of which the first `count` have a meaning. */
KERNEL void decode_block(unsigned bits, const char *block, size_t count, char *out)
{
    union levels padded, levels;
    const char *packed = block + GW_SCALE_BYTES;
    float scale;
    memcpy(&scale, block, sizeof scale);
    if (count < GW_CODEC_BLOCK) {
        memset(&padded, 0, sizeof padded);
        packed = memcpy(padded.bytes, packed, (count * bits + 7) / 8);
    }
    if (bits == 1) {
        decode_signs(packed, scale, out);
    } else if (bits == 4) {
        decode_nibbles(packed, scale, out);
    } else if (bits == 8) {
        decode_levels(packed, scale, out);
    } else {
        unpack_levels(packed, bits, &levels);
        decode_levels(levels.bytes, scale, out);
    }
}

KERNEL void decode_blocks(unsigned bits, const void *shard, size_t count, void *out)
{
    const size_t rest = count % GW_CODEC_BLOCK, whole = count - rest;
    for (size_t at = 0; at < whole; at += GW_CODEC_BLOCK)
        decode_block(bits, (const char *)shard + gw_blocks_bytes(bits, at), GW_CODEC_BLOCK,
                     (char *)out + at * sizeof(float));
    if (rest > 0) {
        float last[GW_CODEC_BLOCK];
        decode_block(bits, (const char *)shard + gw_blocks_bytes(bits, whole), rest, (char *)last);
        memcpy((char *)out + whole * sizeof(float), last, rest * sizeof(float));
    }
}

INLINE uint32_t load_block_of(enum gw_type type, const char *x, vf32 *values)
{
    vu32 peak = {0};
#pragma GCC unroll 4
    for (size_t k = 0; k < BLOCK_VECTORS; k++) {
        values[k] = load_as_f32(type, x, k * LANES_32, LANES_32);
        peak = raise_peak(peak, values[k]);
    }
    return greatest_bits(peak);
}

/* Returns the bits of the peak. */
INLINE uint32_t load_block(enum gw_type type, const char *x, size_t count, vf32 *values)
{
    char padded[GW_CODEC_BLOCK * sizeof(double)];
    if (count < GW_CODEC_BLOCK) {
        memset(padded, 0, GW_CODEC_BLOCK * gw_type_size(type));
        x = memcpy(padded, x, count * gw_type_size(type));
    }
    switch (type) {
    case GW_TYPE_F32:
        return load_block_of(GW_TYPE_F32, x, values);
    case GW_TYPE_F64:
        return load_block_of(GW_TYPE_F64, x, values);
    case GW_TYPE_BF16:
        return load_block_of(GW_TYPE_BF16, x, values);
    default:
        return load_block_of(GW_TYPE_F16, x, values);
    }
}

/* Sixteen running sums whatever the width of a vector, which are then folded in halves. */
INLINE float mean_magnitude(const vf32 *values, size_t count, uint32_t peak_bits)
{
    enum {
        SUMS = 16
    };
    float peak;
    memcpy(&peak, &peak_bits, sizeof peak);
    const float shrink = peak < 0x1p119F ? 1 : 0x1p-9F;
    union {
        vf32 vectors[SUMS / LANES_32];
        float lanes[SUMS];
    } sums = {0};
    for (size_t k = 0; k < BLOCK_VECTORS; k += SUMS / LANES_32) {
        for (size_t i = 0; i < SUMS / LANES_32; i++)
            sums.vectors[i] += (vf32)((vu32)values[k + i] & 0x7fffffff) * shrink;
    }
#pragma GCC unroll 4
    for (size_t half = SUMS / 2; half > 0; half /= 2) {
        for (size_t i = 0; i < half; i++)
            sums.lanes[i] += sums.lanes[half + i];
    }
    const float mean = sums.lanes[0] / ((float)count * shrink);
    return mean < peak ? mean : peak;
}

INLINE void pack_signs(const vf32 *values, size_t bytes, char *out)
{
    uint64_t words[GW_CODEC_BLOCK / 64];
    for (size_t w = 0; w < GW_CODEC_BLOCK / 64; w++) {
        uint64_t word = 0;
#pragma GCC unroll 16
        for (size_t i = 0; i < 64; i += LANES_32)
            word |= top_bits_32((vu32)values[(w * 64 + i) / LANES_32]) << i;
        words[w] = word;
    }
    if (bytes == sizeof words)
        memcpy(out, words, sizeof words);
    else
        memcpy(out, words, bytes);
}

/* Uniform in [0, 1). Every step is one to one, so a uniform key gives each element a fair draw. */
INLINE vf32 draws_for(uint64_t key, vu32 elements)
{
    vu32 h = elements * 0x9e3779b9 + (uint32_t)key;
    h = (h ^ h >> 16) * 0x21f0aaad;
    h = (h ^ h >> 15 ^ (uint32_t)(key >> 32)) * 0x735a2d97;
    return __builtin_convertvector((vi32)(h >> 8), vf32) * 0x1p-24F;
}

INLINE vf32 round_at_random(vf32 steps, float levels, vf32 draws)
{
    vf32 size = lesser_32((vf32)((vu32)steps & 0x7fffffff), (vf32){0} + levels);
    vf32 whole = __builtin_convertvector(__builtin_convertvector(size, vi32), vf32);
    whole += (vf32)((vu32)(draws < size - whole) & (vu32)((vf32){0} + 1));
    return (vf32)((vu32)whole | ((vu32)steps & 0x80000000));
}

/* Turns the `count` values from number `at` on into whole steps. */
INLINE void dither_block(const struct gw_dither *dither, size_t at, size_t count, float inverse,
                         float levels, vf32 *values)
{
    const uint64_t key = dither->key;
    vu32 places[BLOCK_VECTORS];
    if (dither->indices) {
        memset(places, 0, sizeof places);
        memcpy(places, dither->indices + at, count * sizeof(uint32_t));
    } else {
        for (size_t k = 0; k < BLOCK_VECTORS; k++)
            places[k] = lane_numbers() + (uint32_t)(at + k * LANES_32);
    }
    const uint32_t first = dither->first;
#pragma GCC unroll 2
    for (size_t k = 0; k < BLOCK_VECTORS; k++)
        values[k] = round_at_random(values[k] * inverse, levels, draws_for(key, places[k] + first));
}

INLINE void round_block(const vf32 *values, float inverse, union levels *levels)
{
    for (size_t k = 0; k < BLOCK_VECTORS; k += GROUP) {
        const vf32 steps[GROUP] = {values[k] * inverse, values[k + 1] * inverse,
                                   values[k + 2] * inverse, values[k + 3] * inverse};
        levels->vectors[k / GROUP] = (vu8)narrow_i8(steps);
    }
}

KERNEL bool encode_blocks(unsigned bits, const struct gw_dither *dither, enum gw_type type,
                          const void *x, size_t total, void *out)
{
    const float last_level = (float)((1U << (bits - 1)) - 1);
    for (size_t at = 0; at < total; at += GW_CODEC_BLOCK) {
        const size_t count = total - at < GW_CODEC_BLOCK ? total - at : GW_CODEC_BLOCK;
        const size_t bytes = (count * bits + 7) / 8;
        char *block = (char *)out + gw_blocks_bytes(bits, at);
        vf32 values[BLOCK_VECTORS];
        fetch_ahead(type, x, at, GW_CODEC_BLOCK, total);
        uint32_t peak = load_block(type, (const char *)x + at * gw_type_size(type), count, values);
        if (peak >= F32_OVERFLOW)
            return false;
        const float scale =
            bits == 1 ? mean_magnitude(values, count, peak) : block_scale(peak, last_level);
        memcpy(block, &scale, sizeof scale);
        if (bits == 1) {
            pack_signs(values, bytes, block + GW_SCALE_BYTES);
            continue;
        }
        union levels levels;
        const float inverse = block_inverse(scale, values, BLOCK_VECTORS);
        if (dither)
            dither_block(dither, at, count, inverse, last_level, values);
        round_block(values, dither ? 1 : inverse, &levels);
        pack_levels(&levels, bits, bytes, block + GW_SCALE_BYTES);
    }
    return true;
}

#endif
