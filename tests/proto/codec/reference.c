#include "tests/proto/codec/reference.h"

#include <float.h>
#include <math.h>
#include <string.h>

const struct format *format_of(enum gw_type type)
{
    static const struct format formats[] = {
        [GW_TYPE_F32] = {24, -126, FLT_MAX},
        [GW_TYPE_F64] = {53, -1022, DBL_MAX},
        [GW_TYPE_BF16] = {8, -126, 255 * 0x1p120},
        [GW_TYPE_F16] = {11, -14, 2047 * 0x1p5},
    };
    return &formats[type];
}

enum gw_type sum_type(enum gw_type type)
{
    return type == GW_TYPE_F64 ? GW_TYPE_F64 : GW_TYPE_F32;
}

static int exponent_in(const struct format *format, double value)
{
    return fabs(value) < ldexp(1, format->min_exponent) ? format->min_exponent : ilogb(value);
}

double ulp(enum gw_type type, double value)
{
    return ldexp(1, exponent_in(format_of(type), value) - format_of(type)->digits + 1);
}

/* Rounding a sum, product or quotient of floats to f64 first never changes the f32 result. */
double round_to(enum gw_type type, double value)
{
    if (type == GW_TYPE_F32)
        return (float)value;
    if (type == GW_TYPE_F64 || !isfinite(value))
        return value;
    double step = ulp(type, value);
    double rounded = nearbyint(value / step) * step;
    return fabs(rounded) > format_of(type)->largest ? copysign(INFINITY, value) : rounded;
}

static double value_of_half(const struct format *format, uint16_t bits)
{
    const int hidden = 1 << (format->digits - 1);
    int field = (bits & 0x7fff) / hidden;
    int fraction = bits % hidden;
    int last_place = format->min_exponent - format->digits + 1;
    double magnitude;
    if (field == 0x7fff / hidden)
        magnitude = fraction ? NAN : INFINITY;
    else if (field == 0)
        magnitude = ldexp(fraction, last_place);
    else
        magnitude = ldexp(hidden + fraction, last_place + field - 1);
    return bits & 0x8000 ? -magnitude : magnitude;
}

static uint16_t bits_of_half(enum gw_type type, double value)
{
    const struct format *format = format_of(type);
    const int hidden = 1 << (format->digits - 1);
    int magnitude = 0x8000 - hidden;
    if (isfinite(value)) {
        magnitude = (exponent_in(format, value) - format->min_exponent) * hidden +
                    (int)(fabs(value) / ulp(type, value));
    }
    return (uint16_t)(magnitude | (signbit(value) ? 0x8000 : 0));
}

int64_t get_integer(enum gw_type type, const void *base, size_t at)
{
    size_t size = gw_type_size(type);
    uint64_t bits = 0;
    memcpy(&bits, (const char *)base + at * size, size);
    return size == 4 ? (int32_t)bits : (int64_t)bits;
}

void put_bits(enum gw_type type, void *base, size_t at, uint64_t bits)
{
    memcpy((char *)base + at * gw_type_size(type), &bits, gw_type_size(type));
}

union number {
    uint64_t bits;
    double f64;
    float f32;
};

double get(enum gw_type type, const void *base, size_t at)
{
    union number number = {.bits = (uint64_t)get_integer(type, base, at)};
    if (type == GW_TYPE_F32 || type == GW_TYPE_F64)
        return type == GW_TYPE_F32 ? number.f32 : number.f64;
    return value_of_half(format_of(type), (uint16_t)number.bits);
}

void put(enum gw_type type, void *base, size_t at, double value)
{
    static const uint64_t standard_nan[] = {0x7fc00000, 0x7ff8000000000000, 0x7fc0, 0x7e00};
    union number number = {0};
    if (isnan(value))
        number.bits = standard_nan[type];
    else if (type == GW_TYPE_F32)
        number.f32 = (float)value;
    else if (type == GW_TYPE_F64)
        number.f64 = value;
    else
        number.bits = bits_of_half(type, round_to(type, value));
    put_bits(type, base, at, number.bits);
}

static enum gw_type half_type(enum gw_codec_id codec)
{
    return codec == GW_CODEC_BF16 ? GW_TYPE_BF16 : GW_TYPE_F16;
}

static void encode_block(const float *values, size_t count, int8_t *block)
{
    float peak = 0;
    for (size_t i = 0; i < count; i++)
        peak = fmaxf(peak, fabsf(values[i]));
    float scale = peak / 127;
    if (isinf(scale * 127))
        scale = nextafterf(scale, 0);
    if (scale < FLT_MIN && scale * 127 < peak)
        scale = nextafterf(scale, 1);
    put(GW_TYPE_F32, block, 0, scale);
    float lift = scale < FLT_MIN ? 0x1p64F : 1;
    for (size_t i = 0; i < count; i++)
        block[4 + i] = (int8_t)(peak == 0 ? 0 : lrintf(values[i] * lift * (1 / (scale * lift))));
}

bool reference_encode(enum gw_codec_id codec, enum gw_type type, const void *x, size_t count,
                      void *out)
{
    if (codec == GW_CODEC_NONE) {
        memcpy(out, x, count * gw_type_size(type));
        return true;
    }
    float block[256];
    for (size_t i = 0; i < count; i++) {
        float value = (float)get(type, x, i);
        if (!isfinite(codec == GW_CODEC_INT8 ? value : round_to(half_type(codec), value)))
            return false;
        block[i % 256] = value;
        if (codec != GW_CODEC_INT8)
            put(half_type(codec), out, i, value);
        else if (i % 256 == 255 || i == count - 1)
            encode_block(block, i % 256 + 1, (int8_t *)out + i / 256 * 260);
    }
    return true;
}

double reference_decode(enum gw_codec_id codec, enum gw_type type, const void *shard, size_t at)
{
    if (codec != GW_CODEC_INT8)
        return get(codec == GW_CODEC_NONE ? type : half_type(codec), shard, at);
    const int8_t *block = (const int8_t *)shard + at / 256 * 260;
    return round_to(GW_TYPE_F32, block[4 + at % 256] * get(GW_TYPE_F32, block, 0));
}

static double mix_exact(const struct gw_mix *mix, size_t at)
{
    const enum gw_type real = sum_type(mix->type);
    double low = get(mix->type, mix->x, at);
    double high = low;
    double sum = round_to(real, round_to(real, mix->self_weight) * low);
    for (size_t j = 0; j < mix->neighbours; j++) {
        double theirs = get(mix->type, mix->shards[j], at);
        sum = round_to(real, sum + round_to(real, round_to(real, mix->weights[j]) * theirs));
        low = low < theirs ? low : theirs;
        high = high > theirs ? high : theirs;
    }
    if (sum < low)
        return low;
    return sum > high ? high : sum;
}

static double lossy_sum(enum gw_codec_id codec, const struct gw_mix *mix, size_t at, double factor)
{
    const enum gw_type real = sum_type(mix->type);
    double own = round_to(real, reference_decode(codec, mix->type, mix->own, at) * factor);
    double change = 0;
    for (size_t j = 0; j < mix->neighbours; j++) {
        double theirs = reference_decode(codec, mix->type, mix->shards[j], at);
        double difference = round_to(real, round_to(real, theirs * factor) - own);
        double term = round_to(real, round_to(real, mix->weights[j]) * difference);
        change = j == 0 ? term : round_to(real, change + term);
    }
    return round_to(real, round_to(real, get(mix->type, mix->x, at) * factor) + change);
}

static double mix_lossy(enum gw_codec_id codec, const struct gw_mix *mix, size_t at)
{
    const double largest = format_of(mix->type)->largest;
    double plain = lossy_sum(codec, mix, at, 1);
    if (fabs(plain) <= largest)
        return plain;
    double quarter = lossy_sum(codec, mix, at, 0.25);
    return isfinite(quarter) ? fmax(-largest, fmin(largest, 4 * quarter)) : quarter;
}

void reference_mix(enum gw_codec_id codec, const struct gw_mix *mix, void *out)
{
    for (size_t i = 0; i < mix->count; i++)
        put(mix->type, out, i,
            codec == GW_CODEC_NONE ? mix_exact(mix, i) : mix_lossy(codec, mix, i));
}

static bool precedes(double a, double b)
{
    return a < b || (a == b && signbit(a) && !signbit(b));
}

static double reduce_floats(enum gw_type type, enum gw_reduction reduction,
                            const void *const *inputs, size_t input_count, size_t at)
{
    double result = get(type, inputs[0], at);
    for (size_t j = 1; j < input_count; j++) {
        double next = get(type, inputs[j], at);
        if (reduction == GW_REDUCE_SUM || reduction == GW_REDUCE_MEAN)
            result = round_to(sum_type(type), result + next);
        else if (isnan(next) ||
                 (reduction == GW_REDUCE_MIN ? precedes(next, result) : precedes(result, next)))
            result = next;
    }
    if (reduction == GW_REDUCE_MEAN)
        return round_to(sum_type(type), result / (double)input_count);
    return result;
}

static uint64_t reduce_integers(enum gw_type type, enum gw_reduction reduction,
                                const void *const *inputs, size_t input_count, size_t at)
{
    __int128 result = get_integer(type, inputs[0], at);
    for (size_t j = 1; j < input_count; j++) {
        int64_t next = get_integer(type, inputs[j], at);
        if (reduction == GW_REDUCE_SUM || reduction == GW_REDUCE_MEAN)
            result += next;
        else if (reduction == GW_REDUCE_MIN ? next < result : next > result)
            result = next;
    }
    return (uint64_t)(reduction == GW_REDUCE_MEAN ? result / (__int128)input_count : result);
}

void reference_reduce(enum gw_type type, enum gw_reduction reduction, void *out,
                      const void *const *inputs, size_t input_count, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (gw_type_is_float(type))
            put(type, out, i, reduce_floats(type, reduction, inputs, input_count, i));
        else
            put_bits(type, out, i, reduce_integers(type, reduction, inputs, input_count, i));
    }
}
