/*
 * Element types, codecs and the arithmetic on shards. Every function is pure, takes pointers of any
 * alignment, and gives the same bits with every instruction set. docs/codecs.md fixes the
 * formats and expressions. Any thread may call them, and none keeps a pointer after it returns.
 */
#ifndef GW_PROTO_CODEC_CODEC_H
#define GW_PROTO_CODEC_CODEC_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The values of the public gw_dtype and gw_op, which are also those on the wire. */
enum gw_type {
    GW_TYPE_F32,
    GW_TYPE_F64,
    GW_TYPE_BF16,
    GW_TYPE_F16,
    GW_TYPE_I32,
    GW_TYPE_I64,
    GW_TYPES,
};

enum gw_reduction {
    GW_REDUCE_SUM,
    GW_REDUCE_MEAN,
    GW_REDUCE_MIN,
    GW_REDUCE_MAX,
    GW_REDUCTIONS,
};

/* On the wire: never renumber. */
enum gw_codec_id {
    GW_CODEC_NONE, /* its shard is the raw elements */
    GW_CODEC_BF16,
    GW_CODEC_FP16,
    GW_CODEC_INT8,
    GW_CODECS,
};

/* Shards start at multiples of this many elements, so blocks depend on the element index alone. */
enum {
    GW_CODEC_BLOCK = 256
};

static inline size_t gw_type_size(enum gw_type type)
{
    static const uint8_t sizes[GW_TYPES] = {4, 8, 2, 2, 4, 8};
    return sizes[type];
}

static inline bool gw_type_is_float(enum gw_type type)
{
    return type <= GW_TYPE_F16;
}

static inline const char *gw_type_name(unsigned type)
{
    static const char *const names[GW_TYPES] = {"f32", "f64", "bf16", "f16", "i32", "i64"};
    return type < GW_TYPES ? names[type] : "an unknown type";
}

/* One shard of one round. Weights are rounded to the type of the sums: f64 for f64, else f32. */
struct gw_mix {
    enum gw_type type;
    void *x; /* mixed in place */
    size_t count;
    const void *own;    /* x as this rank encoded it; read by lossy codecs only */
    double self_weight; /* read by lossless codecs only */
    size_t neighbours;  /* at least 1, in ascending rank order */
    const void *const *shards;
    const double *weights;
    void *into; /* if not NULL, a lossless codec leaves x alone and writes the result here */
};

/* Codecs take the floating-point types only. */
struct gw_codec {
    const char *name;
    uint8_t id; /* on the wire; also its index in the table */
    bool lossy;
    size_t (*encoded_bytes)(enum gw_type type, size_t count);
    /* False, with `out` undefined, if a lossy codec meets a value that it cannot keep finite. */
    bool (*encode)(enum gw_type type, const void *x, size_t count, void *out);
    /* Decode, weigh and accumulate in one pass over x. */
    void (*mix)(const struct gw_mix *mix);
};

/* NULL past the last, or for an unknown name. */
const struct gw_codec *gw_codec_at(size_t index);
const struct gw_codec *gw_codec_named(const char *name);

/* Combine one or more inputs element by element, in their order. `out` may equal any of them. */
void gw_reduce(enum gw_type type, enum gw_reduction reduction, void *out, const void *const *inputs,
               size_t input_count, size_t count);

/* The instruction set in use, for the whole process: the best that the CPU has, until chosen. */
const char *gw_kernels_name(void);
/* Choose "auto", "avx512", "avx2" or "portable", from any thread. False if the CPU lacks it. */
bool gw_kernels_choose(const char *name);

#endif
