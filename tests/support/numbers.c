#include "tests/support/numbers.h"

#include <math.h>
#include <string.h>

#include "tests/support/buffer.h"

/* The two 16-bit types differ only in how many bits the fraction takes from the exponent. */
static int fraction_bits(gw_dtype type)
{
    static const int bits[] = {[GW_F32] = 23, [GW_F64] = 52, [GW_BF16] = 7, [GW_F16] = 10};
    return bits[type];
}

static int bias_of(gw_dtype type)
{
    return (1 << (14 - fraction_bits(type))) - 1;
}

const char *type_name(gw_dtype type)
{
    static const char *const names[] = {"f32", "f64", "bf16", "f16", "i32", "i64"};
    return names[type];
}

bool is_float(gw_dtype type)
{
    return type != GW_I32 && type != GW_I64;
}

double epsilon_of(gw_dtype type)
{
    return ldexp(1, -fraction_bits(type));
}

static uint16_t pack_short(gw_dtype type, double value)
{
    int fraction = fraction_bits(type);
    int bias = bias_of(type);
    long infinity = (2L * bias + 1) << fraction;
    long sign = signbit(value) ? 0x8000 : 0;
    if (isnan(value))
        return 0x7fff;
    if (isinf(value))
        return (uint16_t)(sign | infinity);
    int exponent = value == 0 || ilogb(value) < 1 - bias ? 1 - bias : ilogb(value);
    /* The leading 1 of a normal number, or a carry from rounding, adds to the exponent's field. */
    long bits =
        ((long)(exponent + bias - 1) << fraction) + lrint(ldexp(fabs(value), fraction - exponent));
    return (uint16_t)(sign | (bits < infinity ? bits : infinity));
}

static double unpack_short(gw_dtype type, uint16_t bits)
{
    int fraction = fraction_bits(type);
    int bias = bias_of(type);
    int field = (bits & 0x7fff) >> fraction;
    int digits = bits & ((1 << fraction) - 1);
    double magnitude;
    if (field == 2 * bias + 1)
        magnitude = digits ? NAN : INFINITY;
    else if (field == 0)
        magnitude = ldexp(digits, 1 - bias - fraction);
    else
        magnitude = ldexp(digits + (1 << fraction), field - bias - fraction);
    return bits & 0x8000 ? -magnitude : magnitude;
}

double round_to(gw_dtype type, double value)
{
    if (type == GW_F64)
        return value;
    return type == GW_F32 ? (float)value : unpack_short(type, pack_short(type, value));
}

void store_float(gw_dtype type, void *array, size_t index, double value)
{
    if (type == GW_F64)
        ((double *)array)[index] = value;
    else if (type == GW_F32)
        ((float *)array)[index] = (float)value;
    else
        ((uint16_t *)array)[index] = pack_short(type, value);
}

double load_float(gw_dtype type, const void *array, size_t index)
{
    if (type == GW_F64)
        return ((const double *)array)[index];
    if (type == GW_F32)
        return ((const float *)array)[index];
    return unpack_short(type, ((const uint16_t *)array)[index]);
}

uint64_t noise_bits(uint64_t seed, int rank, size_t index)
{
    return scramble((seed << 44) ^ ((uint64_t)rank << 32) ^ index);
}

double noise(uint64_t seed, int rank, size_t index)
{
    return (double)(int64_t)noise_bits(seed, rank, index) * 0x1p-63;
}
