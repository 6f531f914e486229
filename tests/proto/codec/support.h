/* Seeded cases in guarded buffers. */
#ifndef GW_TESTS_PROTO_CODEC_SUPPORT_H
#define GW_TESTS_PROTO_CODEC_SUPPORT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "tests/proto/codec/reference.h"

enum {
    FLOAT_TYPES = GW_TYPE_F16 + 1,
    MAX_COUNT = 1100,
    MAX_PEERS = 300,
    FIXED_CODECS = 13, /* those whose shards have a fixed length, which can be mixed */
    DENSE_CODECS = 15,
    /* As the variants of samples, the widths of qsgd count as one. */
    FIXED_KINDS = 7,
    DENSE_KINDS = 9,
};

/* What to put into a tensor. Those before VALUES_HUGE are far from overflow in every format. */
enum values {
    VALUES_ORDINARY,
    VALUES_TINY, /* around the denormals of the type, or of f32, f16 or an int8 scale */
    VALUES_ZEROS,
    VALUES_CONSTANT,
    VALUES_HUGE,    /* finite, up to the type's largest or that of f32 or bf16 */
    VALUES_SPECIAL, /* zeros, limits, infinities and NaNs */
    VALUES_BITS,
    VALUES_KINDS,
};

struct sample {
    enum gw_type type;
    unsigned variant; /* a codec or a reduction */
    enum values values;
    size_t count;
    size_t peers; /* neighbours, or inputs */
};

/* How many samples each type gets with each variant. */
extern unsigned samples_per_variant;

/* Run `check` on the samples, which depend only on their position. Then check every guard. */
void for_samples(unsigned types, unsigned variants, void (*check)(const struct sample *));

struct gw_codec codec_named(const char *name);
/* The dense codecs, qsgd in every width. The first five are at their ids. */
const struct gw_codec *codec_at(unsigned variant);
const struct gw_codec *codec_of(const struct sample *sample);
/* With the one work that all tests share, a random seed and a random offset. */
struct gw_coding coding_of(const struct gw_codec *codec, enum gw_type type, size_t count);
bool encodes(const struct gw_codec *codec, enum gw_type type, const void *x, size_t count,
             void *out);

uint64_t random_bits(void);
size_t random_below(size_t limit);
double random_unit(void);
double random_normal(void);

/*
 * A buffer of any alignment that lasts until the sample ends. It has guard bytes before it, and
 * after it a page that faults, at once or after more guard bytes.
 */
void *guarded(size_t bytes);
void *guarded_copy(const void *from, size_t bytes);
void *guarded_tensor(enum gw_type type, size_t count, enum values values);

/* Failures name the current sample. */
void expect_same_bits(enum gw_type type, const void *got, const void *expected, size_t count);
void expect_within(double got, long double expected, long double bound);
/* Every decoder must find the reference's `values` in the shard: at `indices`, or NULL if dense. */
void expect_decodes_to(const struct gw_coding *coding, const void *shard, size_t bytes,
                       const uint32_t *indices, size_t sent, const void *values);

int run_table_tests(void);
int run_encode_tests(void);
int run_decode_tests(void);
int run_sparse_tests(void);
int run_threshold_tests(void);
int run_lossless_tests(void);
int run_damage_tests(void);
int run_mix_tests(void);
int run_reduce_tests(void);

#endif
