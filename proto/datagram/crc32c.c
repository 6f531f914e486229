#include "proto/datagram/crc32c.h"

#include <string.h>

#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_acle.h>
#include <sys/auxv.h>
#endif

/* Polynomials are bit-reflected throughout: the top bit is x^0. */
#define POLYNOMIAL 0x82f63b78U

enum {
    STRAND = 160,          /* three times three strands fill an Ethernet packet */
    PREFETCH_BYTES = 2048, /* the CPU's own prefetcher stops at the end of each page */
};

static uint32_t byte_table[8][256];
static uint32_t strand_table[4][256]; /* the effect of STRAND zero bytes on each byte of a CRC */
static gw_crc32c_fn *variants[4];
static size_t variant_count;
static gw_crc32c_fn *best;

static uint32_t times_x(uint32_t value, unsigned power)
{
    for (unsigned i = 0; i < power; i++)
        value = (value >> 1) ^ (value & 1 ? POLYNOMIAL : 0);
    return value;
}

static uint64_t load64(const uint8_t *data)
{
    uint64_t word;
    memcpy(&word, data, sizeof word);
    return word;
}

static uint32_t crc_portable(uint32_t crc, const uint8_t *data, size_t bytes, uint8_t *copy)
{
    if (copy)
        memcpy(copy, data, bytes);
    crc = ~crc;
    for (; bytes >= 8; data += 8, bytes -= 8) {
        uint64_t word = load64(data) ^ crc;
        crc = 0;
        for (unsigned i = 0; i < 8; i++)
            crc ^= byte_table[7 - i][(word >> (8 * i)) & 0xff];
    }
    for (size_t i = 0; i < bytes; i++)
        crc = (crc >> 8) ^ byte_table[0][(crc ^ data[i]) & 0xff];
    return ~crc;
}

#if defined(__x86_64__)
#define WITH_CRC __attribute__((target("sse4.2")))
#define CRC_WORD(crc, word) ((uint32_t)_mm_crc32_u64(crc, word))
#define CRC_BYTE(crc, byte) _mm_crc32_u8(crc, byte)
#define HAS_CRC() __builtin_cpu_supports("sse4.2")
#elif defined(__aarch64__)
#define WITH_CRC __attribute__((target("+crc")))
#define CRC_WORD(crc, word) __crc32cd(crc, word)
#define CRC_BYTE(crc, byte) __crc32cb(crc, byte)
#define HAS_CRC() (getauxval(AT_HWCAP) & HWCAP_CRC32)
#endif

#ifdef WITH_CRC
static uint32_t skip_strand(uint32_t crc)
{
    return strand_table[0][crc & 0xff] ^ strand_table[1][(crc >> 8) & 0xff] ^
           strand_table[2][(crc >> 16) & 0xff] ^ strand_table[3][crc >> 24];
}

WITH_CRC static inline uint32_t finish(uint32_t crc, const uint8_t *data, size_t bytes)
{
    for (; bytes >= 8; data += 8, bytes -= 8)
        crc = CRC_WORD(crc, load64(data));
    for (size_t i = 0; i < bytes; i++)
        crc = CRC_BYTE(crc, data[i]);
    return ~crc;
}

/* The instruction takes three cycles and can start every cycle, so three strands run at once. */
WITH_CRC __attribute__((noinline)) static uint32_t
crc_instruction(uint32_t crc, const uint8_t *data, size_t bytes, uint8_t *copy)
{
    const size_t strand = STRAND;
    if (copy)
        memcpy(copy, data, bytes);
    crc = ~crc;
    for (; bytes >= 3 * strand; data += 3 * strand, bytes -= 3 * strand) {
        uint32_t second = 0;
        uint32_t third = 0;
        for (size_t i = 0; i < strand; i += 8) {
            crc = CRC_WORD(crc, load64(data + i));
            second = CRC_WORD(second, load64(data + strand + i));
            third = CRC_WORD(third, load64(data + 2 * strand + i));
        }
        crc = skip_strand(skip_strand(crc) ^ second) ^ third;
    }
    return finish(crc, data, bytes);
}
#endif

#if defined(__x86_64__)
#define WITH_BOTH __attribute__((target("sse4.2,avx2,vpclmulqdq")))
#define WITH_FOLDING __attribute__((target("sse4.2,avx512f,vpclmulqdq")))

/* Multipliers that move the two halves of a 16-byte block forward by so many bytes. */
static uint64_t ahead_64[2], ahead_128[2], ahead_256[2];

static void make_multipliers(uint64_t multipliers[2], unsigned bytes)
{
    /* A reflected carry-less product comes out 33 bits further on, which the powers make up for. */
    multipliers[0] = times_x(1U << 31, 8 * bytes + 64 - 33);
    multipliers[1] = times_x(1U << 31, 8 * bytes - 33);
}

WITH_BOTH static inline __m256i load256(const uint8_t *data)
{
    return _mm256_loadu_si256((const void *)data);
}

WITH_BOTH static inline void copy256(uint8_t *to, const uint8_t *from)
{
    _mm256_storeu_si256((void *)to, load256(from));
}

WITH_BOTH static inline __m256i fold256(__m256i earlier, __m256i multipliers, __m256i later)
{
    return _mm256_clmulepi64_epi128(earlier, multipliers, 0x00) ^ later ^
           _mm256_clmulepi64_epi128(earlier, multipliers, 0x11);
}

/*
 * The CRC instruction and the 256-bit multiplier are about as fast, and work side by side. The
 * instruction takes the first half of each 128 bytes, and its result is added to the second half,
 * which is folded. There must be at least 128 + 32 bytes.
 */
WITH_BOTH static inline __attribute__((always_inline)) uint32_t
run_both(uint32_t crc, const uint8_t *data, size_t bytes, uint8_t *copy)
{
    __m256i ahead = _mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)ahead_128));
    __m256i sums[2] = {0};
    uint64_t half = ~crc;
    /* Copying a few bytes ahead aligns the stores. */
    size_t lead = -(uintptr_t)copy % 32;
    const uint8_t *end = data + bytes, *last = end - lead - 128;
    uint8_t *to = copy;
    if (copy) {
        copy256(copy, data);
        copy256(copy + bytes - 32, end - 32);
        to += lead;
    }
    for (; data <= last; data += 128, half = 0) {
        __builtin_prefetch(data + PREFETCH_BYTES);
        __builtin_prefetch(data + PREFETCH_BYTES + 64);
        for (size_t i = 0; i < 64; i += 8)
            half = _mm_crc32_u64(half, load64(data + i));
        __m256i carry = _mm256_setr_epi64x((int64_t)half, 0, 0, 0);
        sums[0] = fold256(sums[0], ahead, load256(data + 64) ^ carry);
        sums[1] = fold256(sums[1], ahead, load256(data + 96));
        if (!copy)
            continue;
        __builtin_prefetch(to + PREFETCH_BYTES);
        __builtin_prefetch(to + PREFETCH_BYTES + 64);
        for (size_t i = 0; i < 128; i += 32)
            copy256(to + i, data + lead + i);
        to += 128;
    }
    size_t rest = (size_t)(end - data);
    for (size_t i = 0; copy && lead + i + 32 < rest; i += 32)
        copy256(to + i, data + lead + i);
    return finish(~finish(0, (const uint8_t *)sums, sizeof sums), data, rest);
}

WITH_BOTH static uint32_t crc_both(uint32_t crc, const uint8_t *data, size_t bytes, uint8_t *copy)
{
    /* Inlined, its memcpy would become a string instruction, which is slow to start. */
    if (bytes < 128 + 32)
        return crc_instruction(crc, data, bytes, copy);
    return copy ? run_both(crc, data, bytes, copy) : run_both(crc, data, bytes, NULL);
}

WITH_FOLDING static inline __m512i fold(__m512i earlier, __m512i multipliers, __m512i later)
{
    enum {
        XOR_OF_THREE = 0x96
    };
    return _mm512_ternarylogic_epi64(_mm512_clmulepi64_epi128(earlier, multipliers, 0x00),
                                     _mm512_clmulepi64_epi128(earlier, multipliers, 0x11), later,
                                     XOR_OF_THREE);
}

/* Load 64 bytes, and copy them if that is wanted. */
WITH_FOLDING static inline __m512i take512(const uint8_t *data, uint8_t *copy, size_t at)
{
    __m512i block = _mm512_loadu_si512(data + at);
    __builtin_prefetch(data + at + PREFETCH_BYTES);
    if (copy) {
        __builtin_prefetch(copy + at + PREFETCH_BYTES);
        _mm512_storeu_si512(copy + at, block);
    }
    return block;
}

/* Folds the data down to 64 bytes that have the same CRC. */
WITH_FOLDING static uint32_t crc_folding(uint32_t crc, const uint8_t *data, size_t bytes,
                                         uint8_t *copy)
{
    if (bytes < 256)
        return crc_instruction(crc, data, bytes, copy);

    __m512i far = _mm512_broadcast_i32x4(_mm_loadu_si128((const void *)ahead_256));
    __m512i near = _mm512_broadcast_i32x4(_mm_loadu_si128((const void *)ahead_64));
    __m512i sums[4];
    for (size_t i = 0; i < 4; i++)
        sums[i] = take512(data, copy, 64 * i);
    sums[0] = _mm512_xor_si512(sums[0], _mm512_maskz_set1_epi32(1, (int)~crc));
    size_t at = 256;
    for (; at + 256 <= bytes; at += 256) {
        for (size_t i = 0; i < 4; i++)
            sums[i] = fold(sums[i], far, take512(data, copy, at + 64 * i));
    }
    __m512i sum = fold(fold(fold(sums[0], near, sums[1]), near, sums[2]), near, sums[3]);
    for (; at + 64 <= bytes; at += 64)
        sum = fold(sum, near, take512(data, copy, at));
    take512(data, copy, bytes - 64); /* copies the rest */

    uint8_t folded[64];
    _mm512_storeu_si512(folded, sum);
    return finish(~finish(0, folded, sizeof folded), data + at, bytes - at);
}
#endif

static void make_tables(void)
{
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t crc = byte;
        for (unsigned i = 0; i < 8; i++)
            byte_table[i][byte] = crc = times_x(crc, 8);
    }
    for (unsigned i = 0; i < 4; i++) {
        for (uint32_t bit = 1; bit < 256; bit *= 2) {
            uint32_t effect = times_x(bit << (8 * i), 8 * STRAND);
            for (uint32_t lower = 0; lower < bit; lower++)
                strand_table[i][bit + lower] = effect ^ strand_table[i][lower];
        }
    }
}

__attribute__((constructor)) static void choose_variants(void)
{
    make_tables();
    variants[variant_count++] = crc_portable;
#if defined(__x86_64__)
    __builtin_cpu_init();
#endif
#ifdef WITH_CRC
    if (HAS_CRC())
        variants[variant_count++] = crc_instruction;
#endif
#if defined(__x86_64__)
    make_multipliers(ahead_64, 64);
    make_multipliers(ahead_128, 128);
    make_multipliers(ahead_256, 256);
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("vpclmulqdq"))
        variants[variant_count++] = crc_both;
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("vpclmulqdq"))
        variants[variant_count++] = crc_folding;
#endif
    best = variants[variant_count - 1];
}

uint32_t gw_crc32c_extend(uint32_t crc, const uint8_t *data, size_t bytes, uint8_t *copy)
{
    return best(crc, data, bytes, copy);
}

gw_crc32c_fn *gw_crc32c_variant(size_t index)
{
    return index < variant_count ? variants[index] : NULL;
}
