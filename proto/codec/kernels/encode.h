/* The lossy encoders. Magnitudes are compared as integers, where a NaN is above infinity. */
#ifndef GW_PROTO_CODEC_KERNELS_ENCODE_H
#define GW_PROTO_CODEC_KERNELS_ENCODE_H

#include "proto/codec/kernels/elements.h"

/* The bits of the least f32 magnitude that each format would turn into infinity. */
enum {
    F32_OVERFLOW = 0x7f800000,
    BF16_OVERFLOW = 0x7f7f8000,
    F16_OVERFLOW = 0x477ff000,
};

enum {
    GROUP = 4 /* vectors of f32 that make one of bytes */
};

INLINE vu32 raise_peak(vu32 peak, vf32 v)
{
    return greater_bits(peak, (vu32)v & 0x7fffffff);
}

INLINE bool encode_halves_from(enum gw_type type, enum gw_type format, const char *x, size_t count,
                               char *out)
{
    vu32 peak = {0};
    size_t at = 0;
#pragma GCC unroll 2
    for (; at + LANES_32 <= count; at += LANES_32) {
        fetch_ahead(type, x, at, LANES_32, count);
        vf32 v = load_as_f32(type, x, at, LANES_32);
        peak = raise_peak(peak, v);
        store_32(format, out, at, LANES_32, v);
    }
    if (at < count) {
        vf32 v = load_as_f32(type, x, at, count - at);
        peak = raise_peak(peak, v);
        store_32(format, out, at, count - at, v);
    }
    return greatest_bits(peak) < (format == GW_TYPE_BF16 ? BF16_OVERFLOW : F16_OVERFLOW);
}

INLINE bool encode_halves(enum gw_type type, enum gw_type format, const char *x, size_t count,
                          char *out)
{
    switch (type) {
    case GW_TYPE_F32:
        return encode_halves_from(GW_TYPE_F32, format, x, count, out);
    case GW_TYPE_F64:
        return encode_halves_from(GW_TYPE_F64, format, x, count, out);
    case GW_TYPE_BF16:
        return encode_halves_from(GW_TYPE_BF16, format, x, count, out);
    default:
        return encode_halves_from(GW_TYPE_F16, format, x, count, out);
    }
}

KERNEL bool encode_bf16(enum gw_type type, const void *x, size_t count, void *out)
{
    return encode_halves(type, GW_TYPE_BF16, x, count, out);
}

KERNEL bool encode_fp16(enum gw_type type, const void *x, size_t count, void *out)
{
    return encode_halves(type, GW_TYPE_F16, x, count, out);
}

/* The step of a block whose values go from -levels to levels. */
INLINE float block_scale(uint32_t peak_bits, float levels)
{
    float peak;
    memcpy(&peak, &peak_bits, sizeof peak);
    float scale = peak / levels;
    /* A denormal scale is coarse: rounded down, it could leave the peak far beyond the last level.
     */
    if (scale < FLT_MIN && scale * levels < peak)
        return scale + FLT_TRUE_MIN;
    /* FLT_MAX / levels may round up, to a scale whose last level is infinite. Take the next. */
    return scale * levels <= FLT_MAX ? scale : scale * (1 - FLT_EPSILON / 2);
}

/* What turns values into steps. A denormal's reciprocal may be infinite, so its block is lifted. */
INLINE float block_inverse(float scale, vf32 *values, size_t vectors)
{
    if (scale >= FLT_MIN)
        return 1 / scale;
    for (size_t k = 0; k < vectors; k++)
        values[k] *= 0x1p64F;
    return scale > 0 ? 1 / (scale * 0x1p64F) : 1;
}

/* The vector at `at` of a block of `count` elements, with zeros past the block's end. */
INLINE vf32 load_padded(enum gw_type type, const char *x, size_t at, size_t count)
{
    if (at + LANES_32 <= count)
        return load_as_f32(type, x, at, LANES_32);
    return at < count ? load_as_f32(type, x, at, count - at) : (vf32){0};
}

INLINE bool encode_int8_block(enum gw_type type, const char *x, size_t count, char *out)
{
    vf32 values[GW_CODEC_BLOCK / LANES_32];
    const size_t vectors = (count + VECTOR_BYTES - 1) / VECTOR_BYTES * GROUP;
    vu32 peak = {0};
    for (size_t k = 0; k < vectors; k++) {
        values[k] = load_padded(type, x, k * LANES_32, count);
        peak = raise_peak(peak, values[k]);
    }
    uint32_t peak_bits = greatest_bits(peak);
    if (peak_bits >= F32_OVERFLOW)
        return false;

    const float scale = block_scale(peak_bits, 127);
    memcpy(out, &scale, sizeof scale);
    const float inverse = block_inverse(scale, values, vectors);
    for (size_t k = 0; k < vectors; k += GROUP) {
        const vf32 steps[GROUP] = {values[k] * inverse, values[k + 1] * inverse,
                                   values[k + 2] * inverse, values[k + 3] * inverse};
        size_t at = k * LANES_32;
        size_t bytes = count - at < VECTOR_BYTES ? count - at : VECTOR_BYTES;
        store_bytes(out + GW_SCALE_BYTES + at, narrow_i8(steps), bytes);
    }
    return true;
}

INLINE bool encode_int8_blocks(enum gw_type type, const char *x, size_t blocks, char *out)
{
    for (size_t i = 0; i < blocks; i++) {
        fetch_ahead(type, x, i * GW_CODEC_BLOCK, GW_CODEC_BLOCK, blocks * GW_CODEC_BLOCK);
        if (!encode_int8_block(type, x + i * GW_CODEC_BLOCK * gw_type_size(type), GW_CODEC_BLOCK,
                               out + i * GW_INT8_BLOCK_BYTES))
            return false;
    }
    return true;
}

KERNEL bool encode_int8(enum gw_type type, const void *x, size_t count, void *out)
{
    const size_t blocks = count / GW_CODEC_BLOCK;
    const size_t rest = count % GW_CODEC_BLOCK;
    if (rest > 0 && !encode_int8_block(type, (const char *)x + (count - rest) * gw_type_size(type),
                                       rest, (char *)out + blocks * GW_INT8_BLOCK_BYTES))
        return false;
    switch (type) {
    case GW_TYPE_F32:
        return encode_int8_blocks(GW_TYPE_F32, x, blocks, out);
    case GW_TYPE_F64:
        return encode_int8_blocks(GW_TYPE_F64, x, blocks, out);
    case GW_TYPE_BF16:
        return encode_int8_blocks(GW_TYPE_BF16, x, blocks, out);
    default:
        return encode_int8_blocks(GW_TYPE_F16, x, blocks, out);
    }
}

#endif
