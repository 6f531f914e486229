/* What one instruction set provides. Private to proto/codec; the contracts are those of codec.h. */
#ifndef GW_PROTO_CODEC_KERNELS_H
#define GW_PROTO_CODEC_KERNELS_H

#include <stdatomic.h>

#include "proto/codec/codec.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "shards are little-endian");

/* An int8 block is its scale, then one byte per value. */
enum {
    GW_INT8_SCALE_BYTES = sizeof(float),
    GW_INT8_BLOCK_BYTES = GW_INT8_SCALE_BYTES + GW_CODEC_BLOCK,
};

struct gw_reduce_job {
    enum gw_type type;
    enum gw_reduction reduction;
    void *out;
    const void *const *inputs;
    size_t input_count;
    size_t count;
};

typedef bool gw_encode_kernel(enum gw_type type, const void *x, size_t count, void *out);
typedef void gw_mix_kernel(const struct gw_mix *mix);
typedef void gw_reduce_kernel(const struct gw_reduce_job *job);

/* Kernels expect the floating-point mode that gw_float_mode_enter() sets. */
struct gw_kernels {
    const char *name;
    bool (*supported)(void);
    gw_encode_kernel *encode[GW_CODECS]; /* lossy codecs only */
    gw_mix_kernel *mix[GW_CODECS];
    gw_reduce_kernel *reduce[GW_TYPES]; /* all but the mean of integers */
};

extern const struct gw_kernels gw_kernels_avx512, gw_kernels_avx2, gw_kernels_portable;

/* NULL until the first use. The tables are constant, so no access needs ordering. */
extern const struct gw_kernels *_Atomic gw_kernels_chosen;

const struct gw_kernels *gw_kernels_first_use(void);

static inline const struct gw_kernels *gw_kernels(void)
{
    const struct gw_kernels *chosen =
        atomic_load_explicit(&gw_kernels_chosen, memory_order_relaxed);
    return chosen ? chosen : gw_kernels_first_use();
}

/* Its time goes into divisions that no instruction set has for vectors, so all share it. */
void gw_integer_mean(const struct gw_reduce_job *job);

#endif
