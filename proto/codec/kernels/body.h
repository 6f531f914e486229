/* Every kernel, written once over the primitives of vector.h. */
#ifndef GW_PROTO_CODEC_KERNELS_BODY_H
#define GW_PROTO_CODEC_KERNELS_BODY_H

#include "proto/codec/kernels/blocks.h"
#include "proto/codec/kernels/convert.h"
#include "proto/codec/kernels/elements.h"
#include "proto/codec/kernels/encode.h"
#include "proto/codec/kernels/planes.h"

#define LANES ((size_t)VECTOR_BYTES / sizeof(REAL))
#define STEP (UNROLL * LANES)
#define SIGN ((VWORD)(-(VREAL){0}))

#define WIDE(name) name##_32
#define REAL float
#define INT int32_t
#define VREAL vf32
#define VWORD vu32
#define VINT vi32
#include "proto/codec/kernels/mix.h"
#include "proto/codec/kernels/reduce.h"
#include "proto/codec/kernels/scan.h"
#undef WIDE
#undef REAL
#undef INT
#undef VREAL
#undef VWORD
#undef VINT

#define WIDE(name) name##_64
#define REAL double
#define INT int64_t
#define VREAL vf64
#define VWORD vu64
#define VINT vi64
#include "proto/codec/kernels/mix.h"
#include "proto/codec/kernels/reduce.h"
#include "proto/codec/kernels/scan.h"

/* Pairs and rings of f32 get loops of their own, with the weights and pointers in registers. */
INLINE size_t mix_bulk_few(const struct gw_mix *any, enum gw_codec_id codec, size_t neighbours)
{
    const void *const shards[] = {any->shards[0], any->shards[neighbours - 1]};
    const double weights[] = {any->weights[0], any->weights[neighbours - 1]};
    struct gw_mix mix = *any;
    mix.neighbours = neighbours;
    mix.shards = shards;
    mix.weights = weights;
    return mix_bulk_32(&mix, codec, GW_TYPE_F32);
}

INLINE void mix_with(const struct gw_mix *mix, enum gw_codec_id codec)
{
    if (mix->type == GW_TYPE_F64) {
        mix_rest_64(mix, codec, mix_bulk_64(mix, codec, GW_TYPE_F64));
        return;
    }
    size_t at;
    if (mix->count < (size_t)UNROLL * LANES_32)
        at = 0;
    else if (mix->type == GW_TYPE_BF16)
        at = mix_bulk_32(mix, codec, GW_TYPE_BF16);
    else if (mix->type == GW_TYPE_F16)
        at = mix_bulk_32(mix, codec, GW_TYPE_F16);
    else if (mix->neighbours == 1)
        at = mix_bulk_few(mix, codec, 1);
    else if (mix->neighbours == 2)
        at = mix_bulk_few(mix, codec, 2);
    else
        at = mix_bulk_32(mix, codec, GW_TYPE_F32);
    mix_rest_32(mix, codec, at);
}

KERNEL void mix_none(const struct gw_mix *mix)
{
    mix_with(mix, GW_CODEC_NONE);
}

KERNEL void mix_bf16(const struct gw_mix *mix)
{
    mix_with(mix, GW_CODEC_BF16);
}

KERNEL void mix_fp16(const struct gw_mix *mix)
{
    mix_with(mix, GW_CODEC_FP16);
}

KERNEL void mix_int8(const struct gw_mix *mix)
{
    mix_with(mix, GW_CODEC_INT8);
}

KERNEL void mix_int4(const struct gw_mix *mix)
{
    mix_with(mix, GW_CODEC_INT4);
}

KERNEL void mix_blocks(unsigned bits, const struct gw_mix *mix)
{
    if (mix->type == GW_TYPE_F64)
        mix_blocks_64(bits, mix, GW_TYPE_F64);
    else if (mix->type == GW_TYPE_F32)
        mix_blocks_32(bits, mix, GW_TYPE_F32);
    else
        mix_blocks_32(bits, mix, mix->type == GW_TYPE_F16 ? GW_TYPE_F16 : GW_TYPE_BF16);
}

KERNEL void accumulate(enum gw_type type, const void *values, size_t count, double weight,
                       void *sums)
{
    if (type == GW_TYPE_F64)
        accumulate_64(GW_TYPE_F64, values, count, weight, sums);
    else if (type == GW_TYPE_F32)
        accumulate_32(GW_TYPE_F32, values, count, (float)weight, sums);
    else
        accumulate_32(type, values, count, (float)weight, sums);
}

KERNEL bool all_below(enum gw_type type, const void *x, size_t count, double limit)
{
    if (type == GW_TYPE_F64)
        return all_below_64(GW_TYPE_F64, x, count, limit);
    if (type == GW_TYPE_F32)
        return all_below_32(GW_TYPE_F32, x, count, (float)limit);
    return all_below_32(type, x, count, (float)limit);
}

INLINE size_t scan_any(const struct gw_scan *job, uint32_t *indices, struct gw_census *census)
{
    if (job->type == GW_TYPE_F64)
        return scan_64(job, GW_TYPE_F64, indices, census);
    if (job->type == GW_TYPE_F32)
        return scan_32(job, GW_TYPE_F32, indices, census);
    /* Loaded as bf16, the bits of an f16 too are at the top of a lane. */
    return scan_32(job, GW_TYPE_BF16, indices, census);
}

KERNEL size_t scan(const struct gw_scan *job, uint32_t *indices, struct gw_census *census)
{
    return census ? scan_any(job, indices, census) : scan_any(job, indices, NULL);
}

KERNEL void subtract(float *restrict out, const gw_any_f32 *x, const float *base, size_t count)
{
    for (size_t i = 0; i < count; i++)
        out[i] = (__builtin_fabsf(x[i]) <= 0x1p116F ? x[i] : __builtin_nanf("")) - base[i];
}

KERNEL void reduce_f32(const struct gw_reduce_job *job)
{
    reduce_32(job, GW_TYPE_F32);
}

KERNEL void reduce_f64(const struct gw_reduce_job *job)
{
    reduce_64(job, GW_TYPE_F64);
}

KERNEL void reduce_bf16(const struct gw_reduce_job *job)
{
    reduce_32(job, GW_TYPE_BF16);
}

KERNEL void reduce_f16(const struct gw_reduce_job *job)
{
    reduce_32(job, GW_TYPE_F16);
}

KERNEL void reduce_i32(const struct gw_reduce_job *job)
{
    reduce_32(job, GW_TYPE_I32);
}

KERNEL void reduce_i64(const struct gw_reduce_job *job)
{
    reduce_64(job, GW_TYPE_I64);
}

#define KERNEL_TABLE(set_name, is_supported)                                                       \
    {                                                                                              \
        .name = (set_name), .supported = (is_supported),                                           \
        .encode = {NULL, encode_bf16, encode_fp16, encode_int8},                                   \
        .mix = {mix_none, mix_bf16, mix_fp16, mix_int8, mix_int4}, .encode_blocks = encode_blocks, \
        .decode_blocks = decode_blocks, .mix_blocks = mix_blocks, .to_f32 = to_f32,                \
        .from_f32 = from_f32, .accumulate = accumulate, .all_below = all_below, .scan = scan,      \
        .subtract = subtract, .split_planes = split_planes, .join_planes = join_planes,            \
        .reduce = {reduce_f32, reduce_f64, reduce_bf16, reduce_f16, reduce_i32, reduce_i64},       \
    }

#endif
