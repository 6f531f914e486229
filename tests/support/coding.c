#include "tests/support/coding.h"

#include <string.h>

#include "tests/support/numbers.h"

const char *codec_to_try(size_t index)
{
    static const char *const more[] = {
        "qsgd:2", "qsgd:3", "topk:1", "topk:0.2+qsgd:2", "topk:0.3+zstd", "randk:0.25+int8",
    };
    size_t listed = 0;
    while (gw_codec_name(listed))
        listed++;
    if (index < listed)
        return gw_codec_name(index);
    return index - listed < COUNT_OF(more) ? more[index - listed] : NULL;
}

bool is_sparse(const char *codec)
{
    return strstr(codec, "k:") != NULL;
}

bool is_lossless(const char *codec)
{
    return strcmp(codec, "none") == 0 || strcmp(codec, "zstd") == 0 || strcmp(codec, "lz4") == 0;
}

gw_coder *coder_of(struct rank *r, const char *codec)
{
    gw_coder *coder;
    OK(gw_coder_open(r->comm, codec, NULL, &coder));
    return coder;
}

gw_coder *coder_with_feedback(struct rank *r, const char *codec, size_t count, gw_dtype type)
{
    gw_coder_options options = GW_CODER_OPTIONS;
    options.feedback_count = count;
    options.feedback_type = type;
    gw_coder *coder;
    OK(gw_coder_open(r->comm, codec, &options, &coder));
    return coder;
}

struct buffer tensor_of(struct rank *r, int rank, size_t count, gw_dtype type, uint64_t seed)
{
    size_t element = gw_dtype_size(type);
    struct buffer tensor = buffer_new(r, (seed + (uint64_t)r->id) % 2 ? POOL : HEAP,
                                      count * element, seed % 3 * element);
    for (size_t i = 0; i < count; i++) {
        double value = noise(seed, rank, i);
        if (is_float(type))
            store_float(type, tensor.data, i, value);
        else
            memcpy(tensor.data + i * element, &(int64_t){(int64_t)(value * 1000)}, element);
    }
    return tensor;
}

struct buffer tensor_as(struct rank *r, gw_dtype to, const struct buffer *tensor, gw_dtype from)
{
    size_t count = tensor->bytes / gw_dtype_size(from);
    struct buffer copy = buffer_new(r, HEAP, count * gw_dtype_size(to), 0);
    for (size_t i = 0; i < count; i++)
        store_float(to, copy.data, i, load_float(from, tensor->data, i));
    return copy;
}

void pass_through(struct rank *r, const char *codec, struct buffer *tensor, gw_dtype type)
{
    gw_coder *coder = coder_of(r, codec);
    size_t count = tensor->bytes / gw_dtype_size(type), bytes;
    struct buffer message = buffer_new(r, HEAP, gw_coded_bound(coder, count, type), 1);
    OK(gw_coded_encode(coder, tensor->data, count, type, message.data, message.bytes, &bytes));
    blank(tensor->data, tensor->bytes);
    OK(gw_coded_decode(coder, message.data, bytes, tensor->data, count, type, NULL));
    buffer_free(&message);
    gw_coder_close(coder);
}

struct buffer saved_state(struct rank *r, const gw_coder *coder)
{
    struct buffer state = buffer_new(r, HEAP, gw_coder_state_bytes(coder), 0);
    OK(gw_coder_save(coder, state.data, state.bytes));
    return state;
}

bool same_bytes(const struct buffer *a, const struct buffer *b)
{
    return a->bytes == b->bytes && memcmp(a->data, b->data, a->bytes) == 0;
}
