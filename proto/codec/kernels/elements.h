/*
 * Between memory and vectors. Each function moves `n` elements, at most a vector's lanes, starting
 * with element `at`. A suffix of _32 or _64 is the width of the lanes, which is that of the sums.
 */
#ifndef GW_PROTO_CODEC_KERNELS_ELEMENTS_H
#define GW_PROTO_CODEC_KERNELS_ELEMENTS_H

#include <float.h>

#include "proto/codec/kernels/vector.h"

/* A finite value never carries into the sign, and the standard NaN has nothing to round. */
INLINE vu32 narrow_bf16(vf32 v)
{
    vu32 bits = (vu32)v;
    return narrow_high_halves(bits + 0x7fff + ((bits >> 16) & 1));
}

/* An i32 passes through these two with its bits unchanged, as an i64 does through the next. */
INLINE vf32 load_32(enum gw_type type, const char *base, size_t at, size_t n)
{
    if (type != GW_TYPE_BF16 && type != GW_TYPE_F16)
        return (vf32)load_bytes(base + at * 4, n * 4);
    vu32 packed = load_bytes(base + at * 2, n * 2);
    return type == GW_TYPE_F16 ? widen_f16(packed) : (vf32)widen_high_halves(packed);
}

INLINE void store_32(enum gw_type type, char *base, size_t at, size_t n, vf32 v)
{
    if (type != GW_TYPE_BF16 && type != GW_TYPE_F16)
        store_bytes(base + at * 4, (vu32)v, n * 4);
    else
        store_bytes(base + at * 2, type == GW_TYPE_F16 ? narrow_f16(v) : narrow_bf16(v), n * 2);
}

INLINE vf64 load_64(enum gw_type type, const char *base, size_t at, size_t n)
{
    (void)type;
    return (vf64)load_bytes(base + at * 8, n * 8);
}

INLINE void store_64(enum gw_type type, char *base, size_t at, size_t n, vf64 v)
{
    (void)type;
    store_bytes(base + at * 8, (vu32)v, n * 8);
}

/*
 * Ask for what a loop will read a page after these `n` elements: from main memory the CPU's own
 * prefetcher does not keep up. Never past `count`, where another core may be filling the next slot.
 */
INLINE void fetch_ahead(enum gw_type type, const char *base, size_t at, size_t n, size_t count)
{
    const size_t distance = 4096;
    const size_t size = gw_type_size(type);
    if ((at + n) * size + distance > count * size)
        return;
    for (size_t line = 0; line < n * size; line += 64)
        __builtin_prefetch(base + at * size + distance + line);
}

/* As many bytes of another range as these `n` elements have, into the second-level cache. */
INLINE void fetch_upcoming(const struct gw_mix *mix, size_t at, size_t n)
{
    const size_t size = gw_type_size(mix->type);
    if ((at + n) * size > mix->upcoming_bytes)
        return;
    for (size_t line = 0; line < n * size; line += 64)
        __builtin_prefetch((const char *)mix->upcoming + at * size + line, 0, 2);
}

/* What the lossy encoders see: any floating-point type, rounded to f32. */
INLINE vf32 load_as_f32(enum gw_type type, const char *base, size_t at, size_t n)
{
    if (type != GW_TYPE_F64)
        return load_32(type, base, at, n);
    if (n <= LANES_64)
        return narrow_f64(load_64(type, base, at, n), (vf64){0});
    return narrow_f64(load_64(type, base, at, LANES_64),
                      load_64(type, base, at + LANES_64, n - LANES_64));
}

/* A whole vector of sums from decoded values. */
INLINE vf32 load_f32_32(const float *values)
{
    return (vf32)load_bytes((const char *)values, VECTOR_BYTES);
}

INLINE vf64 load_f32_64(const float *values)
{
    return widen_f32((vf32)load_bytes((const char *)values, VECTOR_BYTES / 2));
}

/* Vector `k` of a step that starts at `at`, from a lossy shard. No step straddles two blocks. */
INLINE vf32 decode_32(enum gw_codec_id codec, const char *shard, size_t at, size_t k, size_t n)
{
    if (codec == GW_CODEC_BF16 || codec == GW_CODEC_FP16)
        return load_32(codec == GW_CODEC_BF16 ? GW_TYPE_BF16 : GW_TYPE_F16, shard, at + k * n, n);
    const size_t per_byte = codec == GW_CODEC_INT4 ? 2 : 1;
    const char *block = shard + at / GW_CODEC_BLOCK * (GW_SCALE_BYTES + GW_CODEC_BLOCK / per_byte);
    float scale;
    memcpy(&scale, block, sizeof scale);
    const char *values = block + GW_SCALE_BYTES + at % GW_CODEC_BLOCK / per_byte;
    vu32 packed = load_bytes(values + k * n / per_byte, (n + per_byte - 1) / per_byte);
    return (codec == GW_CODEC_INT4 ? widen_i4(packed) : widen_i8(packed)) * scale;
}

INLINE vf64 decode_64(enum gw_codec_id codec, const char *shard, size_t at, size_t k, size_t n)
{
    return widen_f32(decode_32(codec, shard, at, k, n));
}

/* Which NaN an operation yields depends on the CPU and on operand order, so all become one. */
INLINE vf32 standard_nan_32(vf32 v)
{
    // NOLINTNEXTLINE(misc-redundant-expression): false for a NaN
    return (vf32)blend((vu32)(v == v), (vu32)v, (vu32){0} + 0x7fc00000);
}

INLINE vf64 standard_nan_64(vf64 v)
{
    // NOLINTNEXTLINE(misc-redundant-expression): false for a NaN
    return (vf64)blend((vu32)(v == v), (vu32)v, (vu32)((vu64){0} + 0x7ff8000000000000));
}

INLINE double largest_finite(enum gw_type type)
{
    static const double largest[] = {FLT_MAX, DBL_MAX, 0x1.fep127, 65504};
    return largest[type];
}

#endif
