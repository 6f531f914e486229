/* Between f32 and the other floating-point types. */
#ifndef GW_PROTO_CODEC_KERNELS_CONVERT_H
#define GW_PROTO_CODEC_KERNELS_CONVERT_H

#include <math.h>

#include "proto/codec/kernels/elements.h"

INLINE void to_f32_step(enum gw_type type, const char *in, size_t at, size_t n, char *out)
{
    store_32(GW_TYPE_F32, out, at, n, standard_nan_32(load_as_f32(type, in, at, n)));
}

KERNEL void to_f32(enum gw_type type, const void *in, size_t count, void *out)
{
    size_t at = 0;
    for (; at + LANES_32 <= count; at += LANES_32)
        to_f32_step(type, in, at, LANES_32, out);
    if (at < count)
        to_f32_step(type, in, at, count - at, out);
}

INLINE void to_f64_step(const char *in, size_t at, size_t n, char *out)
{
    store_64(GW_TYPE_F64, out, at, n, standard_nan_64(widen_f32(load_32(GW_TYPE_F32, in, at, n))));
}

INLINE void narrow_step(enum gw_type type, const char *in, size_t at, size_t n, vf32 limit,
                        char *out)
{
    vf32 limited = lesser_32(limit, greater_32(-limit, load_32(GW_TYPE_F32, in, at, n)));
    store_32(type, out, at, n, standard_nan_32(limited));
}

KERNEL void from_f32(enum gw_type type, const void *in, size_t count, bool saturate, void *out)
{
    size_t at = 0;
    if (type == GW_TYPE_F64) {
        for (; at + LANES_64 <= count; at += LANES_64)
            to_f64_step(in, at, LANES_64, out);
        if (at < count)
            to_f64_step(in, at, count - at, out);
        return;
    }
    const vf32 limit = (vf32){0} + (saturate ? (float)largest_finite(type) : INFINITY);
    for (; at + LANES_32 <= count; at += LANES_32)
        narrow_step(type, in, at, LANES_32, limit, out);
    if (at < count)
        narrow_step(type, in, at, count - at, limit, out);
}

#endif
