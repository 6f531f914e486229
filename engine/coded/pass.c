#include "engine/coded/pass.h"

#include <stdio.h>
#include <string.h>

size_t gw_coded_shard_elements(const struct gw_codec *codec, enum gw_type type)
{
    size_t elements = gw_codec_shard_elements(codec, type);
    if (codec->lossy)
        elements = gw_min(elements, gw_codec_shard_elements(codec, gw_sum_type(type)));
    while (GW_CODEC_NAME_MAX + gw_codec_bound(codec, type, elements) > GW_PAYLOAD_MAX)
        elements -= GW_CODEC_BLOCK;
    return elements;
}

static uint8_t *next_at(const struct gw_pass *pass, struct gw_range range)
{
    return pass->coder->next + range.offset * gw_type_size(gw_sum_type(pass->type));
}

/* Add the input to what was kept. */
static void load(const struct gw_pass *pass, struct gw_range range)
{
    if (!pass->feedback || pass->loaded)
        return;
    const gw_coder *coder = pass->coder;
    enum gw_type wide = gw_sum_type(pass->type);
    size_t start = range.offset * gw_type_size(pass->type);
    uint8_t *next = next_at(pass, range);
    const void *terms[] = {pass->in + start, coder->kept + range.offset * gw_type_size(wide)};
    if (coder->rounded) {
        gw_convert(wide, next, pass->type, terms[0], range.count);
        terms[0] = next;
    }
    gw_reduce(wide, GW_REDUCE_SUM, next, terms, 2, range.count);
    if (coder->rounded)
        gw_convert(pass->type, coder->rounded + start, wide, next, range.count);
}

struct gw_pass gw_pass_begin(gw_coder *coder, const void *in, size_t count, gw_dtype type)
{
    struct gw_pass pass = {.coder = coder,
                           .type = (enum gw_type)type,
                           .in = in,
                           .values = in,
                           .feedback = in && coder->kept};
    if (!in || count == 0)
        return pass;
    if (pass.feedback)
        pass.values = coder->rounded ? coder->rounded : coder->next;
    /* Any other codec can wait for each shard's turn, and then finds it in cache. */
    if (coder->codec.selector == GW_SELECT_TOPK) {
        load(&pass, (struct gw_range){0, count});
        pass.loaded = true;
    }
    uint64_t seed = gw_codec_seed(coder->seed, (uint64_t)coder->comm->world->rank, coder->calls, 0);
    pass.choice =
        gw_codec_choose(&coder->codec, pass.type, pass.values, count, seed, coder->lanes[0].work);
    return pass;
}

int gw_pass_end(const struct gw_pass *pass, int error)
{
    if (error)
        return error;
    gw_coder *coder = pass->coder;
    coder->calls++;
    if (pass->feedback) {
        uint8_t *kept = coder->next;
        coder->next = coder->kept;
        coder->kept = kept;
    }
    return 0;
}

struct gw_coding gw_pass_coding(const struct gw_pass *pass, const struct gw_workspace *space,
                                struct gw_range range)
{
    return (struct gw_coding){.codec = &pass->coder->codec,
                              .type = pass->type,
                              .count = range.count,
                              .work = space->work,
                              .choice = &pass->choice,
                              .offset = range.offset};
}

ptrdiff_t gw_pass_encode(const struct gw_pass *pass, const struct gw_workspace *space,
                         struct gw_range range, void *shard)
{
    load(pass, range);
    struct gw_coding coding = gw_pass_coding(pass, space, range);
    return gw_encode(&coding, pass->values + range.offset * gw_type_size(pass->type), shard);
}

static void add_elements(const struct gw_pass *pass, enum gw_type type, const void *elements,
                         size_t count, double weight, void *sums)
{
    struct gw_coding raw = {.codec = &pass->coder->raw, .type = type, .count = count};
    gw_decode_add(&raw, elements, count * gw_type_size(type), weight, sums);
}

void gw_pass_keep_unsummed(const struct gw_pass *pass, const struct gw_workspace *space,
                           struct gw_range range, const void *shard, size_t bytes)
{
    struct gw_coding coding = gw_pass_coding(pass, space, range);
    if (pass->feedback)
        gw_decode_add(&coding, shard, bytes, -1, next_at(pass, range));
}

void gw_pass_keep_undelivered(const struct gw_pass *pass, struct gw_range range,
                              const void *decoded)
{
    if (pass->feedback)
        add_elements(pass, pass->type, decoded, range.count, -1, next_at(pass, range));
}

void gw_pass_add_own(const struct gw_pass *pass, struct gw_range range, double weight, void *sums)
{
    load(pass, range);
    if (pass->feedback)
        add_elements(pass, gw_sum_type(pass->type), next_at(pass, range), range.count, weight,
                     sums);
    else
        add_elements(pass, pass->type, pass->in + range.offset * gw_type_size(pass->type),
                     range.count, weight, sums);
}

static bool all_finite(enum gw_type wide, const void *values, size_t count)
{
    /* The exponent is in the last 32 bits of either type. */
    size_t words = gw_type_size(wide) / sizeof(uint32_t);
    uint32_t exponent = wide == GW_TYPE_F64 ? 0x7ff00000 : 0x7f800000, infinite = 0;
    for (size_t i = 0; i < count; i++) {
        uint32_t word;
        memcpy(&word, (const uint32_t *)values + (i + 1) * words - 1, sizeof word);
        infinite |= (word & exponent) == exponent;
    }
    return !infinite;
}

bool gw_pass_keep_rest_of_sums(const struct gw_pass *pass, const struct gw_workspace *space,
                               struct gw_range range, const void *decoded, double factor)
{
    if (!pass->feedback)
        return true;
    enum gw_type wide = gw_sum_type(pass->type);
    uint8_t *next = next_at(pass, range);
    add_elements(pass, pass->type, decoded, range.count, -1, space->sums);
    memset(next, 0, range.count * gw_type_size(wide));
    add_elements(pass, wide, space->sums, range.count, factor, next);
    return factor == 1 || all_finite(wide, next, range.count);
}

void gw_fill_with_nan(enum gw_type type, void *elements, size_t count)
{
    static const uint64_t nans[GW_TYPES] = {0x7fc00000, 0x7ff8000000000000, 0x7fc0, 0x7e00};
    size_t bytes = gw_type_size(type);
    for (size_t i = 0; i < count; i++)
        memcpy((uint8_t *)elements + i * bytes, &nans[type], bytes);
}

void gw_explain_poison(const struct gw_codec *codec, struct gw_range range, int culprit,
                       char why[GW_REASON_MAX])
{
    char who[64] = "the sum over the ranks has";
    if (culprit != GW_CULPRIT_SUM)
        snprintf(who, sizeof who, "rank %d has a NaN, an infinity or", culprit);
    snprintf(why, GW_REASON_MAX,
             "%s a value too large for %s or its type among elements %zu to %zu, which decode to "
             "NaN; skip this step, or scale the values down",
             who, codec->name, range.offset, range.offset + range.count - 1);
}
