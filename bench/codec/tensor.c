#include "bench/codec/tensor.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "bench/method/elements.h"
#include "bench/method/slots.h"

enum {
    PIECE = 1024
};

static size_t at_most(size_t most, size_t left)
{
    return left < most ? left : most;
}

/* Marsaglia's polar method, with the deviation that the weights of large models start from. */
static void fill_normal(double values[PIECE], unsigned short state[3])
{
    for (size_t i = 0; i < PIECE;) {
        const double u = 2 * erand48(state) - 1, v = 2 * erand48(state) - 1;
        const double square = u * u + v * v;
        if (square >= 1 || square == 0)
            continue;
        const double factor = 0.02 * sqrt(-2 * log(square) / square);
        values[i++] = u * factor;
        values[i++] = v * factor;
    }
}

bool coded_tensor_open(struct coded_tensor *tensor, const struct bench_codec_options *options)
{
    const enum gw_type type = options->type;
    size_t most_shards = 1, most_bytes = 0;
    for (size_t i = 0; i < options->codec_count; i++) {
        const size_t full = gw_codec_shard_elements(&options->codecs[i], type);
        const size_t shards = options->count / full + 1;
        const size_t bytes = shards * gw_codec_bound(&options->codecs[i], type, full);
        most_shards = shards > most_shards ? shards : most_shards;
        most_bytes = bytes > most_bytes ? bytes : most_bytes;
    }
    *tensor = (struct coded_tensor){
        .type = type,
        .count = options->count,
        .work = gw_codec_work_new(),
        .values = bench_heap_alloc(options->count * gw_type_size(type)),
        .decoded = bench_heap_alloc(options->count * gw_type_size(gw_sum_type(type))),
        .shards = bench_heap_alloc(most_bytes),
        .opposites = bench_heap_alloc(most_bytes),
        .shard_bytes = calloc(most_shards, sizeof(size_t)),
    };
    if (!tensor->work || !tensor->values || !tensor->decoded || !tensor->shards ||
        !tensor->opposites || !tensor->shard_bytes)
        return false;
    unsigned short state[3] = {1, 2, 3};
    for (size_t at = 0; at < tensor->count; at += PIECE) {
        double values[PIECE];
        fill_normal(values, state);
        gw_convert(type, tensor->values + at * gw_type_size(type), GW_TYPE_F64, values,
                   at_most(PIECE, tensor->count - at));
    }
    memset(tensor->decoded, 0, options->count * gw_type_size(gw_sum_type(type)));
    return true;
}

void coded_tensor_close(struct coded_tensor *tensor)
{
    gw_codec_work_free(tensor->work);
    free(tensor->values);
    free(tensor->decoded);
    free(tensor->shards);
    free(tensor->opposites);
    free(tensor->shard_bytes);
}

bool coded_tensor_copy(struct coded_tensor *tensor)
{
    memcpy(tensor->decoded, tensor->values, tensor->count * gw_type_size(tensor->type));
    return true;
}

/* Its count is 0 past the last. */
static struct gw_coding shard_at(const struct coded_tensor *tensor, size_t index)
{
    const size_t full = gw_codec_shard_elements(tensor->codec, tensor->type);
    const size_t offset = at_most(index * full, tensor->count);
    return (struct gw_coding){.codec = tensor->codec,
                              .type = tensor->type,
                              .count = at_most(full, tensor->count - offset),
                              .work = tensor->work,
                              .offset = offset};
}

bool coded_tensor_encode(struct coded_tensor *tensor)
{
    const struct gw_choice choice = gw_codec_choose(tensor->codec, tensor->type, tensor->values,
                                                    tensor->count, 1, tensor->work);
    struct gw_coding coding;
    tensor->encoded_bytes = 0;
    for (size_t i = 0; (coding = shard_at(tensor, i)).count > 0; i++) {
        coding.choice = &choice;
        const ptrdiff_t bytes =
            gw_encode(&coding, tensor->values + coding.offset * gw_type_size(tensor->type),
                      tensor->shards + tensor->encoded_bytes);
        if (bytes < 0)
            return false;
        tensor->shard_bytes[i] = (size_t)bytes;
        tensor->encoded_bytes += (size_t)bytes;
    }
    return true;
}

static void negate(struct coded_tensor *tensor)
{
    const size_t size = gw_type_size(tensor->type);
    for (size_t sign = size - 1; sign < tensor->count * size; sign += size)
        ((uint8_t *)tensor->values)[sign] ^= 0x80;
}

bool coded_tensor_can_mix(const struct coded_tensor *tensor)
{
    const struct gw_codec *codec = tensor->codec;
    return codec->selector == GW_SELECT_ALL && (codec->lossy || codec->id == GW_CODEC_NONE);
}

bool coded_tensor_encode_opposites(struct coded_tensor *tensor)
{
    negate(tensor);
    const bool encoded = coded_tensor_encode(tensor);
    memcpy(tensor->opposites, tensor->shards, tensor->encoded_bytes);
    negate(tensor);
    return encoded && coded_tensor_encode(tensor);
}

bool coded_tensor_mix(struct coded_tensor *tensor)
{
    struct gw_coding coding;
    for (size_t i = 0, at = 0; (coding = shard_at(tensor, i)).count > 0; i++) {
        gw_mix(tensor->codec,
               &(struct gw_mix){.type = tensor->type,
                                .x = tensor->decoded + coding.offset * gw_type_size(tensor->type),
                                .count = coding.count,
                                .own = tensor->shards + at,
                                .self_weight = 0.5,
                                .neighbours = 1,
                                .shards = (const void *[]){tensor->opposites + at},
                                .weights = (double[]){0.5}});
        at += tensor->shard_bytes[i];
    }
    return true;
}

static bool read_shards(struct coded_tensor *tensor, bool add)
{
    const size_t size = gw_type_size(add ? gw_sum_type(tensor->type) : tensor->type);
    const char *shard = tensor->shards;
    struct gw_coding coding;
    for (size_t i = 0; (coding = shard_at(tensor, i)).count > 0; i++) {
        const size_t bytes = tensor->shard_bytes[i];
        char *out = tensor->decoded + coding.offset * size;
        if (!(add ? gw_decode_add(&coding, shard, bytes, 0.5, out)
                  : gw_decode(&coding, shard, bytes, out)))
            return false;
        shard += bytes;
    }
    return true;
}

bool coded_tensor_decode(struct coded_tensor *tensor)
{
    return read_shards(tensor, false);
}

bool coded_tensor_add(struct coded_tensor *tensor)
{
    return read_shards(tensor, true);
}

double coded_tensor_error(const struct coded_tensor *tensor, double factor)
{
    double errors = 0, squares = 0;
    for (size_t at = 0; at < tensor->count; at += PIECE) {
        const size_t count = at_most(PIECE, tensor->count - at);
        double values[PIECE], decoded[PIECE];
        elements_load((gw_dtype)tensor->type, tensor->values, at, count, values);
        elements_load((gw_dtype)tensor->type, tensor->decoded, at, count, decoded);
        for (size_t i = 0; i < count; i++) {
            errors += (decoded[i] - factor * values[i]) * (decoded[i] - factor * values[i]);
            squares += values[i] * values[i];
        }
    }
    return sqrt(errors / squares);
}
