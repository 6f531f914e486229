/* `gradwire bench codec`: what each codec makes of a tensor, and how fast, on one core. */
#ifndef GW_BENCH_CODEC_CODEC_H
#define GW_BENCH_CODEC_CODEC_H

#include "proto/codec/codec.h"

enum {
    BENCH_CODECS_MAX = 64
};

struct bench_codec_options {
    struct gw_codec codecs[BENCH_CODECS_MAX];
    size_t codec_count;
    enum gw_type type;
    size_t count;   /* values in the tensor, at least 1 */
    double seconds; /* for each codec */
    bool json;
};

/* Prints to standard output. Returns false, having said why on standard error, if it failed. */
bool bench_codecs(const struct bench_codec_options *options);

#endif
