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

/* An element of a caller's tensor, which may lie at any address. */
typedef float gw_any_f32 __attribute__((aligned(1)));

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
    GW_CODEC_INT4,
    GW_CODEC_QSGD,
    GW_CODEC_SIGN,
    GW_CODEC_ZSTD,
    GW_CODEC_LZ4,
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

/* In place of a type, for what is only moved. */
#define GW_TYPE_BYTES 64

static inline const char *gw_type_name(unsigned type)
{
    static const char *const names[GW_TYPES] = {"f32", "f64", "bf16", "f16", "i32", "i64"};
    return type < GW_TYPES ? names[type] : type == GW_TYPE_BYTES ? "bytes" : "an unknown type";
}

/* The type in which sums of a floating-point type are kept. */
static inline enum gw_type gw_sum_type(enum gw_type type)
{
    return type == GW_TYPE_F64 ? GW_TYPE_F64 : GW_TYPE_F32;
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
    void *before; /* if not NULL, a lossless codec also copies x here, as it was */
    /* What the caller reads next. It comes from main memory meanwhile, as far as time allows. */
    const void *upcoming;
    size_t upcoming_bytes;
};

enum {
    GW_CODEC_NAME_MAX = 48,
    GW_CODEC_REASON_MAX = 320,
};

enum gw_selector {
    GW_SELECT_ALL,
    GW_SELECT_TOPK,
    GW_SELECT_RANDK,
};

/* A parsed spelling, which may be copied. Codecs take the floating-point types only. */
struct gw_codec {
    char name[GW_CODEC_NAME_MAX]; /* canonical: equal codecs have equal names, zero-filled */
    uint8_t id;                   /* of the values' row in the table; on the wire */
    enum gw_selector selector;
    double fraction; /* 1 for a dense codec */
    unsigned bits;   /* of one value: 1 for sign, B for qsgd:B, 4, 8, 16; 0 if exact */
    bool lossy;      /* sparse, or its values are rounded */
    bool stochastic; /* rounds at random, without bias; clear it to round to nearest */
};

/* False, with the cause and the remedy in `why`. */
bool gw_codec_parse(const char *text, struct gw_codec *codec, char why[GW_CODEC_REASON_MAX]);
/* The rows of the table, NULL past the last; each is a spelling that parses ("topk:0.01"). */
const char *gw_codec_example(size_t index);

/*
 * Elements in a full shard: a multiple of GW_CODEC_BLOCK, such that both they and any encoding of
 * them fit GW_PAYLOAD_MAX. Sparse and compressing codecs refuse more; the others take any number.
 */
size_t gw_codec_shard_elements(const struct gw_codec *codec, enum gw_type type);
/* The most bytes that `count` elements of one shard take. Exact for dense lossy codecs and none. */
size_t gw_codec_bound(const struct gw_codec *codec, enum gw_type type, size_t count);

/*
 * Scratch memory, and zstd's contexts, so that no call below allocates. One thread at a time. One
 * serves every codec and type; pages that are never touched cost nothing. NULL without memory.
 */
struct gw_codec_work *gw_codec_work_new(void);
void gw_codec_work_free(struct gw_codec_work *work);

/* What all shards of one tensor share in one round. Plain data. */
struct gw_choice {
    uint64_t seed; /* of randk's and qsgd's streams */
    uint64_t salt; /* added to it for qsgd, so that ranks can pick alike and round apart */
    size_t total;  /* elements in the tensor */
    /* topk keeps greater magnitudes, and equal ones before ties_end. */
    uint64_t threshold;
    size_t ties_end;
};

/* How many of a tensor's values are sent: max(1, round(F * total)), and none of none. */
size_t gw_codec_picks(const struct gw_codec *codec, size_t total);
/*
 * topk reads all `total` scores and picks the largest magnitudes, ties to the lowest index; NaN and
 * infinity count as zero. Other codecs use neither `scores` nor `work`.
 */
struct gw_choice gw_codec_choose(const struct gw_codec *codec, enum gw_type type,
                                 const void *scores, size_t total, uint64_t seed,
                                 struct gw_codec_work *work);
/* The same with the scores of gw_difference(), which then need never lie in memory as a whole. */
struct gw_choice gw_codec_choose_difference(const struct gw_codec *codec, const void *x,
                                            const float *base, size_t total, uint64_t seed,
                                            struct gw_codec_work *work);
/* The bits of gw_state_difference() for f32, in one pass. */
void gw_difference(float *out, const void *x, const float *base, size_t count);
/* Combine the numbers that a stream may depend on into one seed. */
uint64_t gw_codec_seed(uint64_t seed, uint64_t rank, uint64_t round, uint64_t tensor);

/* One shard's worth of a tensor. `work` may be NULL for none and the dense lossy codecs. */
struct gw_coding {
    const struct gw_codec *codec;
    enum gw_type type;
    size_t count;
    struct gw_codec_work *work;
    /* For encoding only: */
    const struct gw_choice *choice; /* may be NULL unless the codec is sparse or stochastic */
    size_t offset;                  /* of the shard's first element in the tensor */
    const void *scores;             /* this shard's, if topk is not to go by the values */
};

/*
 * `out` has room for gw_codec_bound(). Returns the bytes written, or -1 if a lossy codec meets a
 * NaN, an infinity or a value that it cannot keep finite anywhere in the shard, picked or not.
 */
ptrdiff_t gw_encode(const struct gw_coding *coding, const void *x, void *out);

/*
 * A shard decodes from its bytes, codec, type and count alone. The next three check every length
 * and index, and refuse lossy shards that would decode to NaN or infinity; then they have written
 * nothing. Decoded values are computed in f32, or f64 for exact f64 values.
 */

/* Rounds once into the type, lossy values to at most its largest. Zeros where nothing was sent. */
bool gw_decode(const struct gw_coding *coding, const void *shard, size_t bytes, void *x);
/* sums[i] += weight * Q[i], where something was sent. Both are f64 for f64, else f32. */
bool gw_decode_add(const struct gw_coding *coding, const void *shard, size_t bytes, double weight,
                   void *sums);
/*
 * Sparse codecs only. Returns how many were sent, or -1, and points at their ascending indices in
 * the shard and their values (f64 for f64, else f32), both inside `work` until its next use.
 */
ptrdiff_t gw_decode_sparse(const struct gw_coding *coding, const void *shard, size_t bytes,
                           const uint32_t **indices, const void **values);

/* Decode, weigh and accumulate in one pass over x. For none and every dense lossy codec. */
void gw_mix(const struct gw_codec *codec, const struct gw_mix *mix);

/* Between floating-point types, rounding once to nearest even; NaN and infinity pass. */
void gw_convert(enum gw_type to, void *out, enum gw_type from, const void *in, size_t count);

/* Combine one or more inputs element by element, in their order. `out` may equal any of them. */
void gw_reduce(enum gw_type type, enum gw_reduction reduction, void *out, const void *const *inputs,
               size_t input_count, size_t count);

/* The instruction set in use, for the whole process: the best that the CPU has, until chosen. */
const char *gw_kernels_name(void);
/* Choose "auto", "avx512", "avx2" or "portable", from any thread. False if the CPU lacks it. */
bool gw_kernels_choose(const char *name);

#endif
