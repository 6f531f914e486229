#include "bench/method/elements.h"

#include <math.h>

/* A float times this has the exponent field of the same number in f16. */
#define F16_REBIAS 0x1p-112F

union float_bits {
    float value;
    uint32_t bits;
};

static uint16_t to_bf16(double value)
{
    return (uint16_t)((union float_bits){.value = (float)value}.bits >> 16);
}

static double from_bf16(uint16_t bits)
{
    return (union float_bits){.bits = (uint32_t)bits << 16}.value;
}

static uint16_t to_f16(double value)
{
    uint32_t bits = (union float_bits){.value = (float)value * F16_REBIAS}.bits;
    return (uint16_t)((bits >> 16 & 0x8000) | (bits >> 13 & 0x7fff));
}

static double from_f16(uint16_t bits)
{
    if ((bits & 0x7c00) == 0x7c00)
        return NAN; /* or an infinity, which is as wrong */
    uint32_t widened = (uint32_t)(bits & 0x8000) << 16 | (uint32_t)(bits & 0x7fff) << 13;
    return (union float_bits){.bits = widened}.value / F16_REBIAS;
}

#define STORE(element, convert)                                                                    \
    for (size_t i = 0; i < count; i++)                                                             \
    ((element *)data)[first + i] = convert(values[i])

#define LOAD(element, convert)                                                                     \
    for (size_t i = 0; i < count; i++)                                                             \
    values[i] = convert(((const element *)data)[first + i])

void elements_store(gw_dtype type, void *data, size_t first, size_t count, const double *values)
{
    switch (type) {
    case GW_F32:
        STORE(float, (float));
        break;
    case GW_F64:
        STORE(double, (double));
        break;
    case GW_BF16:
        STORE(uint16_t, to_bf16);
        break;
    case GW_F16:
        STORE(uint16_t, to_f16);
        break;
    case GW_I32:
        STORE(int32_t, (int32_t));
        break;
    case GW_I64:
        STORE(int64_t, (int64_t));
        break;
    }
}

void elements_load(gw_dtype type, const void *data, size_t first, size_t count, double *values)
{
    switch (type) {
    case GW_F32:
        LOAD(float, (double));
        break;
    case GW_F64:
        LOAD(double, (double));
        break;
    case GW_BF16:
        LOAD(uint16_t, from_bf16);
        break;
    case GW_F16:
        LOAD(uint16_t, from_f16);
        break;
    case GW_I32:
        LOAD(int32_t, (double));
        break;
    case GW_I64:
        LOAD(int64_t, (double));
        break;
    }
}

double elements_rounding(gw_dtype type)
{
    static const double units[] = {
        [GW_F32] = 0x1p-24, [GW_F64] = 0x1p-53, [GW_BF16] = 0x1p-8,
        [GW_F16] = 0x1p-11, [GW_I32] = 0,       [GW_I64] = 0,
    };
    return units[type];
}
