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

bool reference_encode(enum gw_codec_id codec, enum gw_type type, const void *x, size_t count,
                      void *out);
double reference_decode(enum gw_codec_id codec, enum gw_type type, const void *shard, size_t at);
/* Leaves mix->x alone. */
void reference_mix(enum gw_codec_id codec, const struct gw_mix *mix, void *out);
void reference_reduce(enum gw_type type, enum gw_reduction reduction, void *out,
                      const void *const *inputs, size_t input_count, size_t count);

#endif
