/* A tensor, its shards and its decoded copy, and the passes over them that are timed. */
#ifndef GW_BENCH_CODEC_TENSOR_H
#define GW_BENCH_CODEC_TENSOR_H

#include "bench/codec/codec.h"

struct coded_tensor {
    enum gw_type type;
    size_t count;
    const struct gw_codec *codec; /* the caller's to set, to one of those of the options */
    struct gw_codec_work *work;
    char *values;
    char *decoded;   /* or sums */
    char *shards;    /* one after the other */
    char *opposites; /* the shards of the negated values */
    size_t *shard_bytes;
    size_t encoded_bytes;
};

/* The values are normally distributed, and always the same. Close it after a failure too. */
bool coded_tensor_open(struct coded_tensor *tensor, const struct bench_codec_options *options);
void coded_tensor_close(struct coded_tensor *tensor);

/* False if the codec refuses a shard. */
bool coded_tensor_copy(struct coded_tensor *tensor);
bool coded_tensor_encode(struct coded_tensor *tensor);
bool coded_tensor_decode(struct coded_tensor *tensor);
bool coded_tensor_add(struct coded_tensor *tensor);

/* Whether a round mixes the codec's shards as they are. Only then do the next two apply. */
bool coded_tensor_can_mix(const struct coded_tensor *tensor);
bool coded_tensor_encode_opposites(struct coded_tensor *tensor);
/* A round's arithmetic on the decoded copy, with the opposites as the one neighbour's shards. */
bool coded_tensor_mix(struct coded_tensor *tensor);

/* |decoded - factor * values| / |values|, in the Euclidean norm. */
double coded_tensor_error(const struct coded_tensor *tensor, double factor);

#endif
