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

/* As ldexp(1, exponent), in which the tests would spend a third of their time. */
static double power_of_two(int exponent)
{
    static double powers[1074 + 1024];
    double *power = &powers[1074 + exponent];
    return *power != 0 ? *power : (*power = ldexp(1, exponent));
}

static int exponent_in(const struct format *format, double value)
{
    return fabs(value) < power_of_two(format->min_exponent) ? format->min_exponent : ilogb(value);
}

double ulp(enum gw_type type, double value)
{
    return power_of_two(exponent_in(format_of(type), value) - format_of(type)->digits + 1);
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
        magnitude = fraction * power_of_two(last_place);
    else
        magnitude = (hidden + fraction) * power_of_two(last_place + field - 1);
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

static enum gw_type plain_type(const struct gw_codec *codec, enum gw_type type)
{
    if (codec->bits == 0)
        return type;
    return codec->id == GW_CODEC_BF16 ? GW_TYPE_BF16 : GW_TYPE_F16;
}

static bool has_blocks(const struct gw_codec *codec)
{
    return codec->bits >= 1 && codec->bits <= 8;
}

size_t reference_bytes(const struct gw_codec *codec, enum gw_type type, size_t count)
{
    if (!has_blocks(codec))
        return count * gw_type_size(plain_type(codec, type));
    const size_t rest = count % 256;
    return count / 256 * (4 + 32 * codec->bits) + (rest ? 4 + (rest * codec->bits + 7) / 8 : 0);
}

uint64_t reference_random(uint64_t seed, uint64_t index)
{
    uint64_t z = seed + 0x9e3779b97f4a7c15 * (index + 1);
    z ^= z >> 30;
    z *= 0xbf58476d1ce4e5b9;
    z ^= z >> 27;
    z *= 0x94d049bb133111eb;
    return z ^ (z >> 31);
}

static double draw(uint64_t seed, size_t element)
{
    const uint64_t key = reference_random(seed, 0);
    uint32_t h = (uint32_t)(element * 0x9e3779b9 + key);
    h ^= h >> 16;
    h *= 0x21f0aaad;
    h ^= h >> 15;
    h ^= (uint32_t)(key >> 32);
    h *= 0x735a2d97;
    return (h >> 8) * 0x1p-24;
}

static float sign_scale(const float *values, size_t count, float peak)
{
    const float shrink = peak >= 0x1p119F ? 1.0F / 512 : 1;
    float sums[16] = {0};
    for (size_t i = 0; i < count; i++)
        sums[i % 16] += fabsf(values[i]) * shrink;
    for (size_t left = 16; left > 1; left /= 2) {
        for (size_t i = left / 2; i < left; i++)
            sums[i - left / 2] += sums[i];
    }
    return fminf(peak, sums[0] / ((float)count * shrink));
}

static float step_scale(float peak, float levels)
{
    const float scale = peak / levels;
    if (isinf(scale * levels))
        return nextafterf(scale, 0);
    return scale < FLT_MIN && scale * levels < peak ? nextafterf(scale, 1) : scale;
}

static long level_of(const struct gw_coding *coding, size_t element, float value, float scale)
{
    if (coding->codec->bits == 1)
        return signbit(value) != 0;
    const float lift = scale < FLT_MIN ? 0x1p64F : 1;
    const float steps = scale == 0 ? 0 : value * lift * (1 / (scale * lift));
    if (!coding->codec->stochastic)
        return lrintf(steps);
    const double size = fmin(fabsf(steps), (1 << (coding->codec->bits - 1)) - 1);
    const long level = (long)size + (draw(coding->choice->seed, element) < size - floor(size));
    return steps < 0 ? -level : level;
}

static void encode_block(const struct gw_coding *coding, const float *values,
                         const size_t *elements, size_t count, uint8_t *block)
{
    const unsigned bits = coding->codec->bits;
    float peak = 0;
    for (size_t i = 0; i < count; i++)
        peak = fmaxf(peak, fabsf(values[i]));
    const float scale = bits == 1 ? sign_scale(values, count, peak)
                                  : step_scale(peak, (float)((1 << (bits - 1)) - 1));
    put(GW_TYPE_F32, block, 0, scale);
    memset(block + 4, 0, (count * bits + 7) / 8);
    for (size_t i = 0; i < count; i++) {
        const unsigned long level = (unsigned long)level_of(coding, elements[i], values[i], scale);
        for (size_t bit = 0, at = i * bits; bit < bits; bit++, at++)
            block[4 + at / 8] |= (uint8_t)((level >> bit & 1) << at % 8);
    }
}

bool reference_encode(const struct gw_coding *coding, const uint32_t *indices, const void *x,
                      void *out)
{
    const struct gw_codec *codec = coding->codec;
    const enum gw_type type = coding->type;
    if (codec->bits == 0) {
        memcpy(out, x, coding->count * gw_type_size(type));
        return true;
    }
    float block[256];
    size_t elements[256];
    for (size_t i = 0; i < coding->count; i++) {
        float value = (float)get(type, x, i);
        if (!isfinite(has_blocks(codec) ? value : round_to(plain_type(codec, type), value)))
            return false;
        block[i % 256] = value;
        elements[i % 256] = coding->offset + (indices ? indices[i] : i);
        if (!has_blocks(codec))
            put(plain_type(codec, type), out, i, value);
        else if (i % 256 == 255 || i == coding->count - 1)
            encode_block(coding, block, elements, i % 256 + 1,
                         (uint8_t *)out + reference_bytes(codec, type, i - i % 256));
    }
    return true;
}

double reference_decode(const struct gw_codec *codec, enum gw_type type, const void *shard,
                        size_t at)
{
    if (!has_blocks(codec))
        return get(plain_type(codec, type), shard, at);
    const uint8_t *block = (const uint8_t *)shard + reference_bytes(codec, type, at - at % 256);
    const size_t first = at % 256 * codec->bits, last = first + codec->bits - 1;
    const int field =
        (block[4 + first / 8] | block[4 + last / 8] << 8) >> first % 8 & ((1 << codec->bits) - 1);
    const int level = field - (field >> (codec->bits - 1) << codec->bits);
    return round_to(GW_TYPE_F32,
                    (codec->bits == 1 ? 1 - 2 * field : level) * get(GW_TYPE_F32, block, 0));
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

static double lossy_sum(const struct gw_codec *codec, const struct gw_mix *mix, size_t at,
                        double factor)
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

static double mix_lossy(const struct gw_codec *codec, const struct gw_mix *mix, size_t at)
{
    const double largest = format_of(mix->type)->largest;
    double plain = lossy_sum(codec, mix, at, 1);
    if (fabs(plain) <= largest)
        return plain;
    double quarter = lossy_sum(codec, mix, at, 0.25);
    return isfinite(quarter) ? fmax(-largest, fmin(largest, 4 * quarter)) : quarter;
}

void reference_mix(const struct gw_codec *codec, const struct gw_mix *mix, void *out)
{
    for (size_t i = 0; i < mix->count; i++)
        put(mix->type, out, i, codec->lossy ? mix_lossy(codec, mix, i) : mix_exact(mix, i));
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
