/* The table of codecs, and the way from it into the chosen kernels. */
#include "proto/codec/codec.h"

#include <string.h>

#include "proto/codec/float_mode.h"
#include "proto/codec/kernels.h"

static bool run_encode(enum gw_codec_id id, enum gw_type type, const void *x, size_t count,
                       void *out)
{
    uint64_t mode = gw_float_mode_enter();
    bool finite = gw_kernels()->encode[id](type, x, count, out);
    gw_float_mode_leave(mode);
    return finite;
}

static void run_mix(enum gw_codec_id id, const struct gw_mix *mix)
{
    uint64_t mode = gw_float_mode_enter();
    gw_kernels()->mix[id](mix);
    gw_float_mode_leave(mode);
}

static size_t none_bytes(enum gw_type type, size_t count)
{
    return count * gw_type_size(type);
}

static bool none_encode(enum gw_type type, const void *x, size_t count, void *out)
{
    if (count > 0 && out != x)
        memcpy(out, x, none_bytes(type, count));
    return true;
}

static void none_mix(const struct gw_mix *mix)
{
    run_mix(GW_CODEC_NONE, mix);
}

static size_t half_bytes(enum gw_type type, size_t count)
{
    (void)type;
    return count * sizeof(uint16_t);
}

static bool bf16_encode(enum gw_type type, const void *x, size_t count, void *out)
{
    return run_encode(GW_CODEC_BF16, type, x, count, out);
}

static void bf16_mix(const struct gw_mix *mix)
{
    run_mix(GW_CODEC_BF16, mix);
}

static bool fp16_encode(enum gw_type type, const void *x, size_t count, void *out)
{
    return run_encode(GW_CODEC_FP16, type, x, count, out);
}

static void fp16_mix(const struct gw_mix *mix)
{
    run_mix(GW_CODEC_FP16, mix);
}

static size_t int8_bytes(enum gw_type type, size_t count)
{
    (void)type;
    return count + (count + GW_CODEC_BLOCK - 1) / GW_CODEC_BLOCK * GW_INT8_SCALE_BYTES;
}

static bool int8_encode(enum gw_type type, const void *x, size_t count, void *out)
{
    return run_encode(GW_CODEC_INT8, type, x, count, out);
}

static void int8_mix(const struct gw_mix *mix)
{
    run_mix(GW_CODEC_INT8, mix);
}

static const struct gw_codec codecs[GW_CODECS] = {
    {"none", GW_CODEC_NONE, false, none_bytes, none_encode, none_mix},
    {"bf16", GW_CODEC_BF16, true, half_bytes, bf16_encode, bf16_mix},
    {"fp16", GW_CODEC_FP16, true, half_bytes, fp16_encode, fp16_mix},
    {"int8", GW_CODEC_INT8, true, int8_bytes, int8_encode, int8_mix},
};

const struct gw_codec *gw_codec_at(size_t index)
{
    return index < GW_CODECS ? &codecs[index] : NULL;
}

const struct gw_codec *gw_codec_named(const char *name)
{
    for (size_t i = 0; i < GW_CODECS; i++) {
        if (strcmp(name, codecs[i].name) == 0)
            return &codecs[i];
    }
    return NULL;
}

void gw_reduce(enum gw_type type, enum gw_reduction reduction, void *out, const void *const *inputs,
               size_t input_count, size_t count)
{
    const struct gw_reduce_job job = {type, reduction, out, inputs, input_count, count};
    if (reduction == GW_REDUCE_MEAN && !gw_type_is_float(type)) {
        gw_integer_mean(&job);
        return;
    }
    uint64_t mode = gw_float_mode_enter();
    gw_kernels()->reduce[type](&job);
    gw_float_mode_leave(mode);
}
