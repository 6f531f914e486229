/* The kernels for AVX-512 F, BW and DQ. Its bf16 conversion flushes denormals, so it is not used.
 */
#include <immintrin.h>

#define VECTOR_BYTES 64
#define TARGET __attribute__((target("avx512f,avx512bw,avx512dq")))
#include "proto/codec/kernels/vector.h"

static bool supported(void)
{
    __builtin_cpu_init();
    return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
           __builtin_cpu_supports("avx512dq");
}

INLINE __m256i low_half(vu32 v)
{
    return _mm512_castsi512_si256((__m512i)v);
}

INLINE __mmask64 first_bytes(size_t bytes)
{
    return (UINT64_C(1) << bytes) - 1;
}

INLINE vu32 load_bytes(const char *from, size_t bytes)
{
    if (bytes == 64)
        return (vu32)_mm512_loadu_si512(from);
    if (bytes == 32)
        return (vu32)_mm512_zextsi256_si512(_mm256_loadu_si256((const void *)from));
    if (bytes == 16)
        return (vu32)_mm512_zextsi128_si512(_mm_loadu_si128((const void *)from));
    if (bytes == 8)
        return (vu32)_mm512_zextsi128_si512(_mm_loadu_si64(from));
    return (vu32)_mm512_maskz_loadu_epi8(first_bytes(bytes), from);
}

INLINE void store_bytes(char *to, vu32 v, size_t bytes)
{
    if (bytes == 64)
        _mm512_storeu_si512(to, (__m512i)v);
    else if (bytes == 32)
        _mm256_storeu_si256((void *)to, low_half(v));
    else
        _mm512_mask_storeu_epi8(to, first_bytes(bytes), (__m512i)v);
}

INLINE vu32 widen_high_halves(vu32 packed)
{
    return (vu32)_mm512_cvtepu16_epi32(low_half(packed)) << 16;
}

INLINE vu32 narrow_high_halves(vu32 v)
{
    return (vu32)_mm512_castsi256_si512(_mm512_cvtepi32_epi16((__m512i)(v >> 16)));
}

INLINE vf32 widen_f16(vu32 packed)
{
    return _mm512_cvtph_ps(low_half(packed));
}

INLINE vu32 narrow_f16(vf32 v)
{
    return (vu32)_mm512_castsi256_si512(_mm512_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT));
}

INLINE vf32 widen_i4(vu32 packed)
{
    const vu32 word = {0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 1, 1, 1, 1};
    const vu32 shift = {0, 4, 8, 12, 16, 20, 24, 28, 0, 4, 8, 12, 16, 20, 24, 28};
    const vf32 levels = {0, 1, 2, 3, 4, 5, 6, 7, -8, -7, -6, -5, -4, -3, -2, -1};
    vu32 words = (vu32)_mm512_permutexvar_epi32((__m512i)word, (__m512i)packed);
    return _mm512_permutexvar_ps((__m512i)(words >> shift), levels);
}

INLINE vf32 widen_i8(vu32 packed)
{
    return _mm512_cvtepi32_ps(_mm512_cvtepi8_epi32(_mm512_castsi512_si128((__m512i)packed)));
}

INLINE vu32 narrow_i8(const vf32 v[4])
{
    __m512i first = _mm512_packs_epi32(_mm512_cvtps_epi32(v[0]), _mm512_cvtps_epi32(v[1]));
    __m512i second = _mm512_packs_epi32(_mm512_cvtps_epi32(v[2]), _mm512_cvtps_epi32(v[3]));
    /* Packing works within each 128 bits, which interleaves the four vectors. */
    const vu32 order = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
    return (vu32)_mm512_permutexvar_epi32((__m512i)order, _mm512_packs_epi16(first, second));
}

INLINE vf64 widen_f32(vf32 packed)
{
    return _mm512_cvtps_pd(_mm512_castps512_ps256(packed));
}

INLINE vf32 narrow_f64(vf64 first, vf64 second)
{
    return _mm512_insertf32x8(_mm512_castps256_ps512(_mm512_cvtpd_ps(first)),
                              _mm512_cvtpd_ps(second), 1);
}

INLINE vf32 lesser_32(vf32 a, vf32 b)
{
    return _mm512_min_ps(a, b);
}

INLINE vf64 lesser_64(vf64 a, vf64 b)
{
    return _mm512_min_pd(a, b);
}

INLINE vf32 greater_32(vf32 a, vf32 b)
{
    return _mm512_max_ps(a, b);
}

INLINE vf64 greater_64(vf64 a, vf64 b)
{
    return _mm512_max_pd(a, b);
}

INLINE vu32 greater_bits(vu32 a, vu32 b)
{
    return (vu32)_mm512_max_epu32((__m512i)a, (__m512i)b);
}

INLINE uint32_t greatest_bits(vu32 v)
{
    return _mm512_reduce_max_epu32((__m512i)v);
}

INLINE bool any_bit(vu32 v)
{
    return _mm512_test_epi32_mask((__m512i)v, (__m512i)v) != 0;
}

INLINE uint64_t top_bits_32(vu32 v)
{
    return _mm512_movepi32_mask((__m512i)v);
}

INLINE uint64_t top_bits_64(vu64 v)
{
    return _mm512_movepi64_mask((__m512i)v);
}

INLINE vu8 low_bytes(vu32 first, vu32 second)
{
    __m512i packed =
        _mm512_packus_epi16((__m512i)(first & 0x00ff00ff), (__m512i)(second & 0x00ff00ff));
    return (vu8)_mm512_permutexvar_epi64((__m512i)(vu64){0, 2, 4, 6, 1, 3, 5, 7}, packed);
}

INLINE void unzip_bytes(vu8 first, vu8 second, vu8 *even, vu8 *odd)
{
    *even = low_bytes((vu32)first, (vu32)second);
    *odd = low_bytes((vu32)first >> 8, (vu32)second >> 8);
}

INLINE void zip_bytes(vu8 even, vu8 odd, vu8 *first, vu8 *second)
{
    const __m512i order = (__m512i)(vu64){0, 4, 1, 5, 2, 6, 3, 7};
    __m512i a = _mm512_permutexvar_epi64(order, (__m512i)even);
    __m512i b = _mm512_permutexvar_epi64(order, (__m512i)odd);
    *first = (vu8)_mm512_unpacklo_epi8(a, b);
    *second = (vu8)_mm512_unpackhi_epi8(a, b);
}

#include "proto/codec/kernels/body.h"

const struct gw_kernels gw_kernels_avx512 = KERNEL_TABLE("avx512", supported);
