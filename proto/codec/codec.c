/* The entry points: each sets the floating-point mode, and hands a shard to the part that knows it.
 */
#include "proto/codec/codec.h"

#include <math.h>
#include <stdlib.h>

#include "proto/codec/float_mode.h"
#include "proto/codec/parts.h"

static bool is_sparse(const struct gw_codec *codec)
{
    return codec->selector != GW_SELECT_ALL;
}

size_t gw_codec_shard_elements(const struct gw_codec *codec, enum gw_type type)
{
    const size_t bytes = is_sparse(codec) ? GW_SPARSE_BYTES_MAX : GW_PAYLOAD_MAX;
    return bytes >> __builtin_ctzl(gw_type_size(type));
}

size_t gw_codec_bound(const struct gw_codec *codec, enum gw_type type, size_t count)
{
    return is_sparse(codec) ? gw_sparse_bound(codec, type, count)
                            : gw_values_bound(codec, type, count);
}

struct gw_codec_work *gw_codec_work_new(void)
{
    struct gw_codec_work *work = aligned_alloc(_Alignof(struct gw_codec_work), sizeof *work);
    if (!work)
        return NULL;
    work->compressors = gw_compressors_new();
    if (work->compressors)
        return work;
    free(work);
    return NULL;
}

void gw_codec_work_free(struct gw_codec_work *work)
{
    if (work)
        free(work->compressors);
    free(work);
}

/* In integers, so that the thread's rounding mode has no say. A fraction has 15 decimal places. */
size_t gw_codec_picks(const struct gw_codec *codec, size_t total)
{
    const uint64_t one = 1000000000000000;
    const uint64_t share = (uint64_t)llround(codec->fraction * (double)one);
    const size_t picks = (size_t)(((unsigned __int128)total * share + one / 2) / one);
    return picks == 0 && total > 0 ? 1 : picks;
}

static struct gw_choice choose(const struct gw_codec *codec, struct gw_search search, uint64_t seed)
{
    struct gw_choice choice = {.seed = seed, .total = search.total, .ties_end = search.total};
    if (codec->selector != GW_SELECT_TOPK)
        return choice;
    uint64_t mode = gw_float_mode_enter();
    search.wanted = gw_codec_picks(codec, search.total);
    if (search.wanted < search.total)
        gw_threshold_find(&search, gw_threshold_guess(&search), &choice);
    gw_float_mode_leave(mode);
    return choice;
}

struct gw_choice gw_codec_choose(const struct gw_codec *codec, enum gw_type type,
                                 const void *scores, size_t total, uint64_t seed,
                                 struct gw_codec_work *work)
{
    return choose(codec, (struct gw_search){type, scores, total, 0, work, NULL}, seed);
}

struct gw_choice gw_codec_choose_difference(const struct gw_codec *codec, const void *x,
                                            const float *base, size_t total, uint64_t seed,
                                            struct gw_codec_work *work)
{
    return choose(codec, (struct gw_search){GW_TYPE_F32, x, total, 0, work, base}, seed);
}

void gw_difference(float *out, const void *x, const float *base, size_t count)
{
    uint64_t mode = gw_float_mode_enter();
    gw_kernels()->subtract(out, x, base, count);
    gw_float_mode_leave(mode);
}

uint64_t gw_codec_seed(uint64_t seed, uint64_t rank, uint64_t round, uint64_t tensor)
{
    return gw_random_at(gw_random_at(gw_random_at(gw_random_at(seed, 0), rank), round), tensor);
}

static bool fits_the_work(const struct gw_coding *coding)
{
    return (!is_sparse(coding->codec) && !gw_codec_compresses(coding->codec)) ||
           coding->count <= gw_codec_shard_elements(coding->codec, coding->type);
}

ptrdiff_t gw_encode(const struct gw_coding *coding, const void *x, void *out)
{
    if (coding->count == 0)
        return 0;
    if (!fits_the_work(coding))
        return -1;
    uint64_t mode = gw_float_mode_enter();
    ptrdiff_t bytes = is_sparse(coding->codec) ? gw_sparse_encode(coding, x, out)
                                               : gw_values_encode(coding, NULL, x, out);
    gw_float_mode_leave(mode);
    return bytes;
}

static bool open_shard(const struct gw_coding *coding, const void *shard, size_t bytes,
                       struct gw_values *values)
{
    *values = (struct gw_values){0};
    if (coding->count == 0)
        return bytes == 0;
    if (!fits_the_work(coding))
        return false;
    return is_sparse(coding->codec) ? gw_sparse_open(coding, shard, bytes, values)
                                    : gw_values_open(coding, shard, bytes, values);
}

static void write_sparse(const struct gw_coding *coding, const struct gw_values *values, void *x)
{
    struct gw_codec_work *work = coding->work;
    const size_t size = gw_type_size(coding->type);
    gw_values_read(values, coding->type, true, &work->decoded);
    memset(x, 0, coding->count * size);
    gw_scatter(size, &work->decoded, work->indices, values->count, x);
}

bool gw_decode(const struct gw_coding *coding, const void *shard, size_t bytes, void *x)
{
    const struct gw_codec *codec = coding->codec;
    if (coding->count == 0)
        return bytes == 0;
    /* Straight into x, which saves a copy. */
    if (!codec->lossy && gw_codec_compresses(codec))
        return fits_the_work(coding) && gw_decompress(coding, shard, bytes, x);
    uint64_t mode = gw_float_mode_enter();
    struct gw_values values;
    bool valid = open_shard(coding, shard, bytes, &values);
    if (valid && is_sparse(codec))
        write_sparse(coding, &values, x);
    else if (valid)
        gw_values_read(&values, coding->type, true, x);
    gw_float_mode_leave(mode);
    return valid;
}

/* The sums that change are brought together, so that they get the same arithmetic as dense ones. */
static void add_sparse(const struct gw_coding *coding, const struct gw_values *values,
                       double weight, void *sums)
{
    struct gw_codec_work *work = coding->work;
    const enum gw_type type = gw_sum_type(coding->type);
    gw_gather(gw_type_size(type), sums, work->indices, values->count, &work->decoded);
    gw_values_add(values, type, weight, &work->decoded);
    gw_scatter(gw_type_size(type), &work->decoded, work->indices, values->count, sums);
}

bool gw_decode_add(const struct gw_coding *coding, const void *shard, size_t bytes, double weight,
                   void *sums)
{
    uint64_t mode = gw_float_mode_enter();
    struct gw_values values;
    bool valid = open_shard(coding, shard, bytes, &values);
    if (valid && values.count > 0 && is_sparse(coding->codec))
        add_sparse(coding, &values, weight, sums);
    else if (valid)
        gw_values_add(&values, gw_sum_type(coding->type), weight, sums);
    gw_float_mode_leave(mode);
    return valid;
}

ptrdiff_t gw_decode_sparse(const struct gw_coding *coding, const void *shard, size_t bytes,
                           const uint32_t **indices, const void **values)
{
    uint64_t mode = gw_float_mode_enter();
    struct gw_values sent;
    bool valid = is_sparse(coding->codec) && open_shard(coding, shard, bytes, &sent);
    if (valid) {
        gw_values_read(&sent, gw_sum_type(coding->type), true, &coding->work->decoded);
        *indices = coding->work->indices;
        *values = &coding->work->decoded;
    }
    gw_float_mode_leave(mode);
    return valid ? (ptrdiff_t)sent.count : -1;
}

void gw_mix(const struct gw_codec *codec, const struct gw_mix *mix)
{
    uint64_t mode = gw_float_mode_enter();
    if (codec->bits == 0)
        gw_kernels()->mix[GW_CODEC_NONE](mix);
    else if (codec->bits == 16)
        gw_kernels()->mix[codec->id](mix);
    else if (codec->bits == 8 || codec->bits == 4) /* qsgd has the same formats */
        gw_kernels()->mix[codec->bits == 8 ? GW_CODEC_INT8 : GW_CODEC_INT4](mix);
    else
        gw_kernels()->mix_blocks(codec->bits, mix);
    gw_float_mode_leave(mode);
}

void gw_convert(enum gw_type to, void *out, enum gw_type from, const void *in, size_t count)
{
    uint64_t mode = gw_float_mode_enter();
    gw_values_read(&(struct gw_values){.bytes = in, .count = count, .type = from}, to, false, out);
    gw_float_mode_leave(mode);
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
