/*
 * docs/codecs.md in scalar code that shares nothing with the kernels. Values are doubles, and each
 * rounding that the page prescribes is spelled out.
 */
#ifndef GW_TESTS_PROTO_CODEC_REFERENCE_H
#define GW_TESTS_PROTO_CODEC_REFERENCE_H

#include "proto/codec/codec.h"

struct format {
    int digits;       /* of the significand, with its hidden bit */
    int min_exponent; /* of the least normal value */
    double largest;
};

const struct format *format_of(enum gw_type type);
enum gw_type sum_type(enum gw_type type);

/* The distance from |value| to the next value of the type. */
double ulp(enum gw_type type, double value);
double round_to(enum gw_type type, double value);

double get(enum gw_type type, const void *base, size_t at);
/* Rounds, and writes the standard NaN for any NaN. */
void put(enum gw_type type, void *base, size_t at, double value);
int64_t get_integer(enum gw_type type, const void *base, size_t at);
void put_bits(enum gw_type type, void *base, size_t at, uint64_t bits);

uint64_t reference_random(uint64_t seed, uint64_t index);
size_t reference_bytes(const struct gw_codec *codec, enum gw_type type, size_t count);

/* The values alone, uncompressed. `indices` are their places in the shard; NULL for all of it. */
bool reference_encode(const struct gw_coding *coding, const uint32_t *indices, const void *x,
                      void *out);
double reference_decode(const struct gw_codec *codec, enum gw_type type, const void *shard,
                        size_t at);

void reference_greatest(enum gw_type type, const void *scores, size_t total, size_t wanted,
                        bool *picked);
/* What precedes a sparse shard's values. Both return its bytes, and list the shard's picks. */
size_t reference_topk_header(const bool *picked, size_t count, uint32_t *indices, size_t *picks,
                             uint8_t *out);
size_t reference_randk_header(const struct gw_coding *coding, uint32_t *indices, size_t *picks,
                              uint8_t *out);

/* Leaves mix->x alone. */
void reference_mix(const struct gw_codec *codec, const struct gw_mix *mix, void *out);
void reference_reduce(enum gw_type type, enum gw_reduction reduction, void *out,
                      const void *const *inputs, size_t input_count, size_t count);

#endif
