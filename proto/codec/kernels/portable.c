/* The kernels in the compiler's generic vectors, which it maps to SSE2, NEON or scalar code. */
#define VECTOR_BYTES 16
#define TARGET
#include "proto/codec/kernels/vector.h"

typedef uint16_t vu16 __attribute__((vector_size(VECTOR_BYTES)));

/* What separates the exponent biases of f32 and f16, in place in an f32. */
static const uint32_t f16_rebias = (127U - 15U) << 23;

static bool supported(void)
{
    return true;
}

INLINE vu32 load_bytes(const char *from, size_t bytes)
{
    if (bytes <= sizeof(uint64_t)) {
        uint64_t low = 0;
        memcpy(&low, from, bytes);
        return (vu32)(vu64){low, 0};
    }
    vu32 v = {0};
    memcpy(&v, from, bytes);
    return v;
}

INLINE void store_bytes(char *to, vu32 v, size_t bytes)
{
    memcpy(to, &v, bytes);
}

INLINE vu32 widen_high_halves(vu32 packed)
{
    return (vu32)__builtin_shufflevector((vu16){0}, (vu16)packed, 0, 8, 1, 9, 2, 10, 3, 11);
}

INLINE vu32 narrow_high_halves(vu32 v)
{
    return (vu32)__builtin_shufflevector((vu16)v, (vu16)v, 1, 3, 5, 7, 9, 11, 13, 15);
}

INLINE vf32 widen_f16(vu32 packed)
{
    vu32 high = widen_high_halves(packed);
    vi32 magnitude = (vi32)((high >> 16) & 0x7fff);
    vu32 normal = ((vu32)magnitude << 13) + f16_rebias;
    vu32 denormal = (vu32)(__builtin_convertvector(magnitude, vf32) * 0x1p-24F);
    vu32 bits = blend((vu32)(magnitude < 0x400), denormal, normal);
    bits |= (vu32)(magnitude >= 0x7c00) & 0x7f800000;
    return (vf32)(bits | (high & 0x80000000));
}

INLINE vu32 narrow_f16(vf32 v)
{
    vu32 magnitude = (vu32)v & 0x7fffffff;
    vu32 normal = (magnitude - f16_rebias + 0xfff + ((magnitude >> 13) & 1)) >> 13;
    /* Beside 0.5 the last place of an f32 is worth 2^-24, the step of the f16 denormals. */
    vu32 denormal = (vu32)((vf32)magnitude + 0.5F) & 0x7ff;
    vu32 half = blend((vu32)((vf32)magnitude < 0x1p-14F), denormal, normal);
    vu32 special = 0x7c00 | ((vu32)((vi32)magnitude > 0x7f800000) & 0x200);
    half = blend((vu32)((vf32)magnitude < 0x1p16F), half, special);
    return narrow_high_halves((half << 16) | ((vu32)v & 0x80000000));
}

INLINE vf32 widen_i4(vu32 packed)
{
    /* SSE2 cannot shift lanes by different amounts, but it can multiply their upper halves. */
    vu16 copies = __builtin_shufflevector((vu16)packed, (vu16)packed, 0, 0, 0, 0, 0, 0, 0, 0);
    vu16 high = copies * (vu16){0, 1 << 12, 0, 1 << 8, 0, 1 << 4, 0, 1};
    return __builtin_convertvector((vi32)high >> 28, vf32);
}

INLINE vf32 widen_i8(vu32 packed)
{
    vu8 high = __builtin_shufflevector((vu8){0}, (vu8)packed, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5,
                                       21, 6, 22, 7, 23);
    return __builtin_convertvector((vi32)widen_high_halves((vu32)high) >> 24, vf32);
}

INLINE vu8 even_bytes(vu8 a, vu8 b)
{
    return __builtin_shufflevector(a, b, 0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30);
}

INLINE vu32 narrow_i8(const vf32 v[4])
{
    /* Beside this the last place is worth 1, so the low byte of a sum is the rounded value. */
    const float shift = 0x1.8p23F;
    return (vu32)even_bytes(even_bytes((vu8)(v[0] + shift), (vu8)(v[1] + shift)),
                            even_bytes((vu8)(v[2] + shift), (vu8)(v[3] + shift)));
}

INLINE vf64 widen_f32(vf32 packed)
{
    return (vf64){packed[0], packed[1]};
}

INLINE vf32 narrow_f64(vf64 first, vf64 second)
{
    return (vf32){(float)first[0], (float)first[1], (float)second[0], (float)second[1]};
}

INLINE vf32 lesser_32(vf32 a, vf32 b)
{
    return (vf32)blend((vu32)(a < b), (vu32)a, (vu32)b);
}

INLINE vf64 lesser_64(vf64 a, vf64 b)
{
    return (vf64)blend((vu32)(a < b), (vu32)a, (vu32)b);
}

INLINE vf32 greater_32(vf32 a, vf32 b)
{
    return (vf32)blend((vu32)(a > b), (vu32)a, (vu32)b);
}

INLINE vf64 greater_64(vf64 a, vf64 b)
{
    return (vf64)blend((vu32)(a > b), (vu32)a, (vu32)b);
}

INLINE vu32 greater_bits(vu32 a, vu32 b)
{
    return blend((vu32)((vi32)a > (vi32)b), a, b);
}

INLINE uint32_t greatest_bits(vu32 v)
{
    v = greater_bits(v, __builtin_shufflevector(v, v, 2, 3, 0, 1));
    return v[0] > v[1] ? v[0] : v[1];
}

INLINE bool any_bit(vu32 v)
{
    return (((vu64)v)[0] | ((vu64)v)[1]) != 0;
}

INLINE uint64_t top_bits_32(vu32 v)
{
    vu64 bits = (vu64)((vu32)((vi32)v >> 31) & (vu32){1, 2, 4, 8});
    uint64_t halves = bits[0] | bits[1];
    return (uint32_t)(halves | halves >> 32);
}

INLINE uint64_t top_bits_64(vu64 v)
{
    return v[0] >> 63 | v[1] >> 63 << 1;
}

INLINE void unzip_bytes(vu8 first, vu8 second, vu8 *even, vu8 *odd)
{
    *even = even_bytes(first, second);
    *odd = even_bytes((vu8)((vu16)first >> 8), (vu8)((vu16)second >> 8));
}

INLINE void zip_bytes(vu8 even, vu8 odd, vu8 *first, vu8 *second)
{
    *first =
        __builtin_shufflevector(even, odd, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
    *second = __builtin_shufflevector(even, odd, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14,
                                      30, 15, 31);
}

#include "proto/codec/kernels/body.h"

const struct gw_kernels gw_kernels_portable = KERNEL_TABLE("portable", supported);
