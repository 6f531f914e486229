/* The values of a shard: as they are, compressed, as halves, or in blocks with a scale. */
#include <float.h>
#include <math.h>

#include "proto/codec/parts.h"

enum {
    PIECE = 2 * GW_CODEC_BLOCK /* values that go through the stack at a time */
};

static unsigned block_bits(const struct gw_codec *codec)
{
    return codec->bits <= 8 ? codec->bits : 0;
}

/* Of values that are not in blocks. */
static enum gw_type wire_type(const struct gw_codec *codec, enum gw_type type)
{
    if (codec->bits == 0)
        return type;
    return codec->id == GW_CODEC_BF16 ? GW_TYPE_BF16 : GW_TYPE_F16;
}

size_t gw_values_bound(const struct gw_codec *codec, enum gw_type type, size_t count)
{
    if (block_bits(codec))
        return gw_blocks_bytes(codec->bits, count);
    return count * gw_type_size(wire_type(codec, type));
}

/* Each is half an f32 step below the limit for f32, because an f64 is first rounded to that. */
double gw_values_limit(const struct gw_codec *codec, enum gw_type type)
{
    if (codec->id == GW_CODEC_BF16)
        return 0x1.ffp127 - 0x1p103;
    if (codec->id == GW_CODEC_FP16)
        return 65520 - 0x1p-9;
    return codec->bits > 0 && type == GW_TYPE_F64 ? 0x1p128 - 0x1p103 : INFINITY;
}

static bool encode_rounded(const struct gw_coding *coding, const uint32_t *indices, const void *x,
                           void *out)
{
    const struct gw_codec *codec = coding->codec;
    const struct gw_kernels *kernels = gw_kernels();
    if (codec->id <= GW_CODEC_INT8)
        return kernels->encode[codec->id](coding->type, x, coding->count, out);
    if (!codec->stochastic)
        return kernels->encode_blocks(codec->bits, NULL, coding->type, x, coding->count, out);
    const struct gw_dither dither = {
        gw_random_at(coding->choice->seed + coding->choice->salt, GW_STREAM_ROUNDING),
        (uint32_t)coding->offset, indices};
    return kernels->encode_blocks(codec->bits, &dither, coding->type, x, coding->count, out);
}

ptrdiff_t gw_values_encode(const struct gw_coding *coding, const uint32_t *indices, const void *x,
                           void *out)
{
    const size_t bytes = gw_values_bound(coding->codec, coding->type, coding->count);
    if (coding->codec->bits > 0)
        return encode_rounded(coding, indices, x, out) ? (ptrdiff_t)bytes : -1;
    if (gw_codec_compresses(coding->codec))
        return (ptrdiff_t)gw_compress(coding, x, out);
    if (out != x)
        memcpy(out, x, bytes);
    return (ptrdiff_t)bytes;
}

static size_t left_of(const struct gw_values *values, size_t at, size_t most)
{
    return values->count - at < most ? values->count - at : most;
}

static bool blocks_are_finite(const struct gw_values *values)
{
    for (size_t at = 0; at < values->count; at += GW_CODEC_BLOCK) {
        const uint8_t *block = values->bytes + gw_blocks_bytes(values->block_bits, at);
        float scale, decoded[GW_CODEC_BLOCK];
        memcpy(&scale, block, sizeof scale);
        if (fabsf(scale) <= FLT_MAX / 128)
            continue;
        const size_t count = left_of(values, at, GW_CODEC_BLOCK);
        gw_kernels()->decode_blocks(values->block_bits, block, count, decoded);
        if (!gw_kernels()->all_below(GW_TYPE_F32, decoded, count, INFINITY))
            return false;
    }
    return true;
}

bool gw_values_open(const struct gw_coding *coding, const void *shard, size_t bytes,
                    struct gw_values *values)
{
    const struct gw_codec *codec = coding->codec;
    *values =
        (struct gw_values){shard, coding->count, block_bits(codec), wire_type(codec, coding->type)};
    if (bytes != gw_values_bound(codec, coding->type, coding->count)) {
        if (!gw_codec_compresses(codec) ||
            !gw_decompress(coding, shard, bytes, coding->work->elements))
            return false;
        values->bytes = coding->work->elements;
    }
    if (values->block_bits)
        return blocks_are_finite(values);
    return !codec->lossy ||
           gw_kernels()->all_below(values->type, values->bytes, values->count, INFINITY);
}

/* An inexact result gets an odd last bit, so that rounding it again is like rounding once. */
static void round_to_odd(const uint8_t *doubles, size_t count, float *out)
{
    for (size_t i = 0; i < count; i++) {
        double exact;
        uint32_t bits;
        memcpy(&exact, doubles + i * sizeof exact, sizeof exact);
        const float nearest = (float)exact;
        memcpy(&bits, &nearest, sizeof bits);
        if (islessgreater(nearest, exact))
            bits = (bits - (fabsf(nearest) > fabs(exact))) | 1;
        memcpy(&out[i], &bits, sizeof bits);
    }
}

static void read_f32(const struct gw_values *values, size_t at, size_t count, void *out)
{
    if (values->block_bits)
        gw_kernels()->decode_blocks(values->block_bits,
                                    values->bytes + gw_blocks_bytes(values->block_bits, at), count,
                                    out);
    else
        gw_kernels()->to_f32(values->type, values->bytes + at * gw_type_size(values->type), count,
                             out);
}

void gw_values_read(const struct gw_values *values, enum gw_type type, bool saturate, void *out)
{
    const bool plain = !values->block_bits;
    if (values->count == 0)
        return;
    if (plain && values->type == type) {
        if (out != values->bytes)
            memcpy(out, values->bytes, values->count * gw_type_size(type));
    } else if (type == GW_TYPE_F32) {
        read_f32(values, 0, values->count, out);
    } else if (plain && values->type == GW_TYPE_F32) {
        gw_kernels()->from_f32(type, values->bytes, values->count, saturate, out);
    } else {
        for (size_t at = 0; at < values->count; at += PIECE) {
            _Alignas(64) float piece[PIECE];
            const size_t count = left_of(values, at, PIECE);
            if (plain && values->type == GW_TYPE_F64)
                round_to_odd(values->bytes + at * sizeof(double), count, piece);
            else
                read_f32(values, at, count, piece);
            gw_kernels()->from_f32(type, piece, count, saturate,
                                   (char *)out + at * gw_type_size(type));
        }
    }
}

void gw_values_add(const struct gw_values *values, enum gw_type sum_type, double weight, void *sums)
{
    const struct gw_kernels *kernels = gw_kernels();
    if (!values->block_bits && gw_sum_type(values->type) == sum_type) {
        kernels->accumulate(values->type, values->bytes, values->count, weight, sums);
        return;
    }
    for (size_t at = 0; at < values->count; at += PIECE) {
        _Alignas(64) float piece[PIECE];
        _Alignas(64) double wide[PIECE];
        const size_t count = left_of(values, at, PIECE);
        read_f32(values, at, count, piece);
        if (sum_type == GW_TYPE_F64)
            kernels->from_f32(GW_TYPE_F64, piece, count, false, wide);
        kernels->accumulate(sum_type, sum_type == GW_TYPE_F64 ? (void *)wide : piece, count, weight,
                            (char *)sums + at * gw_type_size(sum_type));
    }
}
