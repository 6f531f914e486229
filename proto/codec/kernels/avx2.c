/* The kernels for AVX2 with F16C. */
#include <cpuid.h>
#include <immintrin.h>

#define VECTOR_BYTES 32
#define TARGET __attribute__((target("avx2,f16c")))
#include "proto/codec/kernels/vector.h"

static bool supported(void)
{
    /* The builtin also asks whether the system saves the registers, but Clang's lacks F16C. */
    unsigned eax, ebx, ecx, edx;
    __builtin_cpu_init();
    return __builtin_cpu_supports("avx2") && __get_cpuid(1, &eax, &ebx, &ecx, &edx) &&
           (ecx & bit_F16C);
}

INLINE __m128i low_half(vu32 v)
{
    return _mm256_castsi256_si128((__m256i)v);
}

/* Bytes `at` to `at + 8` of `bytes`, zeros past the end. */
INLINE uint64_t load_word(const char *from, size_t at, size_t bytes)
{
    uint64_t word = 0;
    if (at + sizeof word <= bytes) {
        memcpy(&word, from + at, sizeof word);
        return word;
    }
#pragma GCC unroll 1
    for (size_t i = bytes; i > at; i--)
        word = word << 8 | (uint8_t)from[i - 1];
    return word;
}

/* Built in registers: a wide load of what memcpy has just written would stall. */
KERNEL vu32 load_tail(const char *from, size_t bytes)
{
    return (vu32)(vu64){load_word(from, 0, bytes), load_word(from, 8, bytes),
                        load_word(from, 16, bytes), load_word(from, 24, bytes)};
}

INLINE vu32 load_bytes(const char *from, size_t bytes)
{
    if (bytes == 32)
        return (vu32)_mm256_loadu_si256((const void *)from);
    if (bytes == 16)
        return (vu32)_mm256_zextsi128_si256(_mm_loadu_si128((const void *)from));
    if (bytes == 8)
        return (vu32)_mm256_zextsi128_si256(_mm_loadu_si64(from));
    if (bytes == 4) {
        uint32_t word;
        memcpy(&word, from, sizeof word);
        return (vu32){word};
    }
    return load_tail(from, bytes);
}

INLINE void store_bytes(char *to, vu32 v, size_t bytes)
{
    if (bytes == 32)
        _mm256_storeu_si256((void *)to, (__m256i)v);
    else if (bytes == 16)
        _mm_storeu_si128((void *)to, low_half(v));
    else
        memcpy(to, &v, bytes);
}

INLINE vu32 widen_high_halves(vu32 packed)
{
    return (vu32)_mm256_cvtepu16_epi32(low_half(packed)) << 16;
}

INLINE vu32 narrow_high_halves(vu32 v)
{
    __m256i halves = (__m256i)(v >> 16);
    return (vu32)_mm256_permute4x64_epi64(_mm256_packus_epi32(halves, halves), 0x08);
}

INLINE vf32 widen_f16(vu32 packed)
{
    return _mm256_cvtph_ps(low_half(packed));
}

INLINE vu32 narrow_f16(vf32 v)
{
    return (vu32)_mm256_castsi128_si256(_mm256_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT));
}

INLINE vf32 widen_i4(vu32 packed)
{
    vu32 high = ((vu32){0} + packed[0]) << (vu32){28, 24, 20, 16, 12, 8, 4, 0};
    return _mm256_cvtepi32_ps((__m256i)((vi32)high >> 28));
}

INLINE vf32 widen_i8(vu32 packed)
{
    return _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(low_half(packed)));
}

INLINE vu32 narrow_i8(const vf32 v[4])
{
    __m256i first = _mm256_packs_epi32(_mm256_cvtps_epi32(v[0]), _mm256_cvtps_epi32(v[1]));
    __m256i second = _mm256_packs_epi32(_mm256_cvtps_epi32(v[2]), _mm256_cvtps_epi32(v[3]));
    /* Packing works within each 128 bits, which interleaves the four vectors. */
    const vu32 order = {0, 4, 1, 5, 2, 6, 3, 7};
    return (vu32)_mm256_permutevar8x32_epi32(_mm256_packs_epi16(first, second), (__m256i)order);
}

INLINE vf64 widen_f32(vf32 packed)
{
    return _mm256_cvtps_pd(_mm256_castps256_ps128(packed));
}

INLINE vf32 narrow_f64(vf64 first, vf64 second)
{
    return _mm256_set_m128(_mm256_cvtpd_ps(second), _mm256_cvtpd_ps(first));
}

INLINE vf32 lesser_32(vf32 a, vf32 b)
{
    return _mm256_min_ps(a, b);
}

INLINE vf64 lesser_64(vf64 a, vf64 b)
{
    return _mm256_min_pd(a, b);
}

INLINE vf32 greater_32(vf32 a, vf32 b)
{
    return _mm256_max_ps(a, b);
}

INLINE vf64 greater_64(vf64 a, vf64 b)
{
    return _mm256_max_pd(a, b);
}

INLINE vu32 greater_bits(vu32 a, vu32 b)
{
    return (vu32)_mm256_max_epu32((__m256i)a, (__m256i)b);
}

INLINE uint32_t greatest_bits(vu32 v)
{
    __m128i four = _mm_max_epu32(low_half(v), _mm256_extracti128_si256((__m256i)v, 1));
    __m128i two = _mm_max_epu32(four, _mm_shuffle_epi32(four, 0x4e));
    return (uint32_t)_mm_cvtsi128_si32(_mm_max_epu32(two, _mm_shuffle_epi32(two, 0xb1)));
}

INLINE bool any_bit(vu32 v)
{
    return !_mm256_testz_si256((__m256i)v, (__m256i)v);
}

INLINE uint64_t top_bits_32(vu32 v)
{
    return (unsigned)_mm256_movemask_ps((__m256)v);
}

INLINE uint64_t top_bits_64(vu64 v)
{
    return (unsigned)_mm256_movemask_pd((__m256d)v);
}

INLINE vu8 low_bytes(vu32 first, vu32 second)
{
    __m256i packed =
        _mm256_packus_epi16((__m256i)(first & 0x00ff00ff), (__m256i)(second & 0x00ff00ff));
    return (vu8)_mm256_permute4x64_epi64(packed, 0xd8);
}

INLINE void unzip_bytes(vu8 first, vu8 second, vu8 *even, vu8 *odd)
{
    *even = low_bytes((vu32)first, (vu32)second);
    *odd = low_bytes((vu32)first >> 8, (vu32)second >> 8);
}

INLINE void zip_bytes(vu8 even, vu8 odd, vu8 *first, vu8 *second)
{
    __m256i a = _mm256_permute4x64_epi64((__m256i)even, 0xd8);
    __m256i b = _mm256_permute4x64_epi64((__m256i)odd, 0xd8);
    *first = (vu8)_mm256_unpacklo_epi8(a, b);
    *second = (vu8)_mm256_unpackhi_epi8(a, b);
}

#include "proto/codec/kernels/body.h"

const struct gw_kernels gw_kernels_avx2 = KERNEL_TABLE("avx2", supported);
