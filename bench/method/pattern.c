#include "bench/method/pattern.h"

#include <math.h>
#include <stdbool.h>
#include <string.h>

#include "bench/method/elements.h"

enum {
    BLOCK = 512, /* elements or 32-bit words that are made and compared at a time */
};

/* An element is right if it differs by at most absolute + relative * |expected|. */
struct tolerance {
    double absolute, relative;
};

static size_t block_length(size_t first, size_t count, size_t most)
{
    return count - first < most ? count - first : most;
}

static uint64_t scramble(uint64_t x)
{
    x = (x ^ (x >> 31)) * 0x9e3779b97f4a7c15U;
    x = (x ^ (x >> 29)) * 0xbf58476d1ce4e5b9U;
    return x ^ (x >> 32);
}

/* Each block has a strong seed, and a hash within it that is cheap enough for gigabytes. */
static void make_words(uint32_t *words, size_t count, int rank, uint64_t round, size_t first)
{
    uint32_t seed = (uint32_t)scramble(scramble(scramble(round + 1) + (uint64_t)rank) + first);
    for (size_t i = 0; i < count; i++, seed += 0x9e3779b9U)
        words[i] = (seed ^ (seed >> 15)) * 0x85ebca6bU;
}

static void make_values(double *values, size_t count, int rank, uint64_t round, size_t first)
{
    uint32_t words[BLOCK];
    make_words(words, count, rank, round, first);
    for (size_t i = 0; i < count; i++)
        values[i] = (int32_t)(words[i] >> 24) - PATTERN_MAGNITUDE;
}

void pattern_fill_bytes(void *data, size_t bytes, int rank, uint64_t round)
{
    uint32_t words[BLOCK];
    for (size_t first = 0; first < bytes; first += sizeof words) {
        size_t length = block_length(first, bytes, sizeof words);
        make_words(words, (length + 3) / 4, rank, round, first);
        memcpy((char *)data + first, words, length);
    }
}

uint64_t pattern_check_bytes(const void *data, size_t bytes, int rank, uint64_t round)
{
    uint32_t words[BLOCK] = {0};
    uint64_t wrong = 0;
    for (size_t first = 0; first < bytes; first += sizeof words) {
        size_t length = block_length(first, bytes, sizeof words);
        const uint8_t *found = (const uint8_t *)data + first;
        make_words(words, (length + 3) / 4, rank, round, first);
        if (memcmp(found, words, length) != 0)
            for (size_t i = 0; i < length; i++)
                wrong += found[i] != ((const uint8_t *)words)[i];
    }
    return wrong;
}

void pattern_fill(struct pattern_vector vector, int rank, uint64_t round)
{
    double values[BLOCK];
    for (size_t first = 0; first < vector.count; first += BLOCK) {
        size_t count = block_length(first, vector.count, BLOCK);
        make_values(values, count, rank, round, first);
        elements_store(vector.type, vector.data, first, count, values);
    }
}

static uint64_t count_wrong(struct pattern_vector vector, size_t first, size_t count,
                            const double *expected, struct tolerance tolerance)
{
    double found[BLOCK];
    uint64_t wrong = 0;
    elements_load(vector.type, vector.data, first, count, found);
    for (size_t i = 0; i < count; i++) /* written so that a NaN is wrong */
        wrong += !(fabs(found[i] - expected[i]) <=
                   tolerance.absolute + tolerance.relative * fabs(expected[i]));
    return wrong;
}

uint64_t pattern_check(struct pattern_vector vector, int rank, uint64_t round)
{
    double expected[BLOCK];
    uint64_t wrong = 0;
    for (size_t first = 0; first < vector.count; first += BLOCK) {
        size_t count = block_length(first, vector.count, BLOCK);
        make_values(expected, count, rank, round, first);
        wrong += count_wrong(vector, first, count, expected, (struct tolerance){0});
    }
    return wrong;
}

static void accumulate(gw_op op, double *result, const double *values, size_t count)
{
    if (op == GW_MIN)
        for (size_t i = 0; i < count; i++)
            result[i] = values[i] < result[i] ? values[i] : result[i];
    else if (op == GW_MAX)
        for (size_t i = 0; i < count; i++)
            result[i] = values[i] > result[i] ? values[i] : result[i];
    else
        for (size_t i = 0; i < count; i++)
            result[i] += values[i];
}

static void divide(double *sums, size_t count, int ranks, bool towards_zero)
{
    for (size_t i = 0; i < count; i++)
        sums[i] = towards_zero ? trunc(sums[i] / ranks) : sums[i] / ranks;
}

uint64_t pattern_check_reduced(struct pattern_vector vector, gw_op op, const char *codec, int ranks,
                               uint64_t round)
{
    /* Sums of the pattern are exact until they are stored. A mean is also rounded when divided. */
    double unit = elements_rounding(vector.type);
    struct tolerance tolerance = {0, op == GW_SUM ? unit : op == GW_MEAN ? 3 * unit : 0};
    /* A lossy codec rounds the inputs and then the result. Halves hold only the inputs exactly. */
    double error = pattern_codec_error(codec);
    if (strcmp(codec, "bf16") == 0 || strcmp(codec, "fp16") == 0)
        error = PATTERN_MAGNITUDE * elements_rounding(codec[0] == 'b' ? GW_BF16 : GW_F16);
    tolerance.absolute = 2 * error * (1 + unit) * (op == GW_SUM ? ranks : 1);
    double expected[BLOCK];
    double values[BLOCK];
    uint64_t wrong = 0;
    for (size_t first = 0; first < vector.count; first += BLOCK) {
        size_t count = block_length(first, vector.count, BLOCK);
        make_values(expected, count, 0, round, first);
        for (int rank = 1; rank < ranks; rank++) {
            make_values(values, count, rank, round, first);
            accumulate(op, expected, values, count);
        }
        if (op == GW_MEAN)
            divide(expected, count, ranks, unit == 0);
        wrong += count_wrong(vector, first, count, expected, tolerance);
    }
    return wrong;
}

double pattern_codec_error(const char *codec)
{
    static const struct {
        const char *name;
        double error;
    } codecs[] = {
        {"none", 0},
        {"zstd", 0},
        {"lz4", 0},
        {"bf16", 0},
        {"fp16", 0},
        {"int8", 0.501 * PATTERN_MAGNITUDE / 127}, /* half a step, and the rounding of the scale */
        {"int4", 0.501 * PATTERN_MAGNITUDE / 7},
    };
    for (size_t i = 0; i < sizeof codecs / sizeof codecs[0]; i++)
        if (strcmp(codecs[i].name, codec) == 0)
            return codecs[i].error;
    /* Rounding at random moves a value by up to a whole step. */
    int bits = strcmp(codec, "qsgd") == 0 ? 4 : 0;
    if (strncmp(codec, "qsgd:", 5) == 0 && codec[5] >= '2' && codec[5] <= '8' && !codec[6])
        bits = codec[5] - '0';
    return bits ? 1.001 * PATTERN_MAGNITUDE / ((1 << (bits - 1)) - 1) : -1;
}

static struct tolerance mix_tolerance(gw_dtype type, const struct pattern_mix *mix)
{
    /* Each term rounds a weight, a difference, a product and a sum, here as in the library. */
    double sum_unit = elements_rounding(type == GW_F64 ? GW_F64 : GW_F32);
    double absolute = 8 * (double)(mix->neighbours + 1) * sum_unit * PATTERN_MAGNITUDE;
    /* A lossy round adds weight * (Q(theirs) - Q(own)): two errors, then rounded with the rest. */
    for (size_t i = 0; i < mix->neighbours; i++)
        absolute += mix->sources[i].weight * 2 * mix->codec_error;
    double unit = elements_rounding(type);
    return (struct tolerance){absolute * (1 + unit), unit};
}

uint64_t pattern_check_mixed(struct pattern_vector vector, const struct pattern_mix *mix,
                             uint64_t round)
{
    struct tolerance tolerance = mix_tolerance(vector.type, mix);
    double self_weight = 1;
    for (size_t i = 0; i < mix->neighbours; i++)
        self_weight -= mix->sources[i].weight;

    double expected[BLOCK];
    double values[BLOCK];
    uint64_t wrong = 0;
    for (size_t first = 0; first < vector.count; first += BLOCK) {
        size_t count = block_length(first, vector.count, BLOCK);
        make_values(expected, count, mix->rank, round, first);
        for (size_t i = 0; i < count; i++)
            expected[i] *= self_weight;
        for (size_t neighbour = 0; neighbour < mix->neighbours; neighbour++) {
            make_values(values, count, mix->sources[neighbour].rank, round, first);
            for (size_t i = 0; i < count; i++)
                expected[i] += mix->sources[neighbour].weight * values[i];
        }
        wrong += count_wrong(vector, first, count, expected, tolerance);
    }
    return wrong;
}

double pattern_squares_from_mean(struct pattern_vector vector, int ranks, uint64_t round)
{
    double squares[BLOCK] = {0}, total = 0;
    double distances[BLOCK], values[BLOCK];
    for (size_t first = 0; first < vector.count; first += BLOCK) {
        size_t count = block_length(first, vector.count, BLOCK);
        elements_load(vector.type, vector.data, first, count, distances);
        for (int rank = 0; rank < ranks; rank++) {
            make_values(values, count, rank, round, first);
            for (size_t i = 0; i < count; i++)
                distances[i] -= values[i] * (1.0 / ranks);
        }
        for (size_t i = 0; i < count; i++)
            squares[i] += distances[i] * distances[i];
    }
    for (size_t i = 0; i < BLOCK; i++)
        total += squares[i];
    return total;
}

void pattern_gains(struct pattern_vector vector, int rank, uint64_t round,
                   struct pattern_masses masses, size_t first, size_t count, double *gains)
{
    double inputs[BLOCK];
    elements_load(vector.type, vector.data, first, count, gains);
    for (size_t at = 0; at < count; at += BLOCK) {
        size_t length = block_length(at, count, BLOCK);
        make_values(inputs, length, rank, round, first + at);
        for (size_t i = 0; i < length; i++)
            gains[at + i] = masses.after * gains[at + i] - masses.before * inputs[i];
    }
}

double pattern_gain_tolerance(gw_dtype type, double codec_error)
{
    /* Results may lie outside the inputs, and what one round rounds away the next may add. */
    double sum_unit = elements_rounding(type == GW_F64 ? GW_F64 : GW_F32);
    return 4 * PATTERN_MAGNITUDE * (elements_rounding(type) + 8 * sum_unit) + 2 * codec_error;
}
