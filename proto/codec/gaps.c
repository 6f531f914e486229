/*
 * Ascending indices as Rice codes of their gaps. The low bits of all gaps come first and the rest
 * of each follows in unary, so that no code has to be decoded to find the next.
 */
#include "proto/codec/parts.h"

enum {
    WIDTH_MAX = 15
};

/* Widen while that shortens count * width + skipped / 2^width. A width of 0 gives a bitmap. */
static unsigned best_width(size_t count, size_t skipped)
{
    unsigned width = 0;
    while (skipped > count << (width + 1))
        width++;
    return width;
}

static uint32_t gap_before(const uint32_t *indices, size_t i)
{
    return i == 0 ? indices[0] : indices[i] - indices[i - 1] - 1;
}

struct bit_writer {
    uint8_t *out;
    uint64_t pending;
    size_t pending_bits;
};

/* Move on by `bits`, of which at most the first 32 have been set in `pending`. */
static inline void advance(struct bit_writer *writer, size_t bits)
{
    for (writer->pending_bits += bits; writer->pending_bits >= 32; writer->pending_bits -= 32) {
        memcpy(writer->out, &writer->pending, sizeof(uint32_t));
        writer->out += sizeof(uint32_t);
        writer->pending >>= 32;
    }
}

size_t gw_gaps_write(const uint32_t *indices, size_t count, uint8_t *out)
{
    const unsigned width = best_width(count, indices[count - 1] + 1 - count);
    struct bit_writer writer = {.out = out + 1};
    out[0] = (uint8_t)width;
    for (size_t i = 0; i < count && width > 0; i++) {
        writer.pending |= (uint64_t)(gap_before(indices, i) & ((1U << width) - 1))
                          << writer.pending_bits;
        advance(&writer, width);
    }
    for (size_t i = 0; i < count; i++) {
        advance(&writer, gap_before(indices, i) >> width);
        writer.pending |= UINT64_C(1) << writer.pending_bits++;
    }
    const size_t last = (writer.pending_bits + 7) / 8;
    memcpy(writer.out, &writer.pending, last);
    return (size_t)(writer.out - out) + last;
}

/* At least 56 bits from bit `at` on, with zeros past the end. */
static inline uint64_t bits_at(const uint8_t *in, size_t bytes, size_t at)
{
    uint64_t word = 0;
    if (at / 8 + sizeof word <= bytes)
        memcpy(&word, in + at / 8, sizeof word);
    else if (at / 8 < bytes)
        memcpy(&word, in + at / 8, bytes - at / 8);
    return word >> at % 8;
}

size_t gw_gaps_read(const uint8_t *in, size_t bytes, size_t count, size_t limit, uint32_t *indices)
{
    enum {
        STRIDE = 56
    };
    const unsigned width = bytes > 0 ? in[0] : UINT8_MAX;
    if (width > WIDTH_MAX)
        return 0;
    size_t found = 0, next_index = 0, code_start = 8 + count * width;
    for (size_t at = code_start; found < count; at += STRIDE) {
        if (at / 8 >= bytes)
            return 0;
        uint64_t ones = bits_at(in, bytes, at) & ((UINT64_C(1) << STRIDE) - 1);
        for (; ones && found < count; ones &= ones - 1) {
            const size_t one = at + (size_t)__builtin_ctzll(ones);
            next_index += (one - code_start) << width |
                          (bits_at(in, bytes, 8 + found * width) & ((1U << width) - 1));
            indices[found++] = (uint32_t)next_index++;
            code_start = one + 1;
        }
    }
    return next_index <= limit ? (code_start + 7) / 8 : 0;
}
