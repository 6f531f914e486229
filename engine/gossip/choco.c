/*
 * CHOCO. A rank and its neighbours keep the same estimate of its tensor, and it sends what that
 * lacks. Estimates are kept apart and not as one sum, so that an edge can be left out of any shard.
 */
#include <math.h>
#include <string.h>

#include "engine/gossip/method.h"
#include "proto/state/fused.h"

enum {
    FP16_MAX = 65504
};

static struct gw_needs needs(const struct gw_codec *codec, size_t sources)
{
    (void)codec;
    return (struct gw_needs){.arrays = GW_FIRST_ESTIMATE + sources, .scratch = 1};
}

/* A difference beyond the range of fp16 goes in several steps, or the estimate would be stuck. */
static void find_lack(const struct gw_piece *piece, void *lack)
{
    const struct gw_layer *layer = piece->layer;
    const void *x = gw_piece_elements(piece), *own = gw_piece_state(piece, GW_OWN_ESTIMATE);
    if (layer->type == GW_TYPE_F32)
        gw_difference(lack, x, own, piece->count);
    else
        gw_state_difference(layer->type, lack, x, own, piece->count);
    if (layer->codec.id == GW_CODEC_FP16)
        gw_state_limit(layer->type, lack, FP16_MAX, piece->count);
}

const float *gw_choco_base(const struct gw_layer *layer)
{
    bool is_plain_difference = layer->method == &gw_choco && layer->type == GW_TYPE_F32 &&
                               layer->codec.id != GW_CODEC_FP16;
    return is_plain_difference ? gw_piece_state(&(struct gw_piece){layer, 0, 0}, GW_OWN_ESTIMATE)
                               : NULL;
}

static void score(const struct gw_layer *layer, uint64_t seed)
{
    (void)seed;
    find_lack(&(struct gw_piece){layer, 0, layer->count}, layer->scores);
}

static ptrdiff_t encode(const struct gw_piece *piece, struct gw_desk *desk, void *out)
{
    struct gw_coding coding = gw_piece_coding(piece, desk);
    if (piece->layer->scores)
        return gw_encode(&coding, gw_piece_scores(piece), out);
    find_lack(piece, desk->scratch);
    return gw_encode(&coding, desk->scratch, out);
}

/* The pull is towards the last neighbour. */
static void pull_and_move_f32(const struct gw_piece *piece, const struct gw_desk *desk)
{
    size_t last = desk->arrivals - 1;
    gw_state_pull_and_move(&(struct gw_pull_and_move){
        .x = gw_piece_elements(piece),
        .carry = gw_piece_state(piece, GW_CARRY),
        .change = (const float *)desk->scratch,
        .theirs = gw_piece_estimate(piece, desk->places[last]),
        .ours = gw_piece_state(piece, GW_OWN_ESTIMATE),
        .weight = desk->weights[last],
        .step = piece->layer->step,
        .count = piece->count,
    });
}

static bool mix(const struct gw_piece *piece, struct gw_desk *desk)
{
    const struct gw_layer *layer = piece->layer;
    struct gw_coding coding = gw_piece_coding(piece, desk);
    /* Even if this rank's shard is poisoned: the senders have advanced their own copies. */
    for (size_t i = 0; i < desk->arrivals; i++) {
        desk->culprit = i;
        if (!gw_decode_add(&coding, desk->shards[i], desk->bytes[i], layer->gain,
                           gw_piece_estimate(piece, desk->places[i])))
            return false;
    }
    if (desk->poisoned)
        return true;
    void *own = gw_piece_state(piece, GW_OWN_ESTIMATE);
    gw_decode_add(&coding, desk->own, desk->own_bytes, layer->gain, own);

    void *change = memset(desk->scratch, 0, piece->count * gw_type_size(layer->coded_type));
    bool is_fused = layer->type == GW_TYPE_F32 && desk->arrivals > 0;
    for (size_t i = 0; i < desk->arrivals - is_fused; i++)
        gw_state_pull(layer->type, change, desk->weights[i],
                      gw_piece_estimate(piece, desk->places[i]), own, piece->count);
    if (is_fused)
        pull_and_move_f32(piece, desk);
    else
        gw_state_move(layer->type, gw_piece_elements(piece), layer->step, change,
                      gw_piece_state(piece, GW_CARRY), piece->count);
    return true;
}

const struct gw_method gw_choco = {"choco", needs, score, encode, mix};

/*
 * Random rounding to few levels can add more noise than there was signal. With a variance of at
 * most v times the signal's square, any gain below 2 / (1 + v) still brings the estimate closer.
 */
double gw_choco_gain(const struct gw_codec *codec)
{
    if (!codec->stochastic)
        return 1;
    double levels = (1 << (codec->bits - 1)) - 1;
    double variance = sqrt(GW_CODEC_BLOCK) / (2 * levels);
    return fmin(1, 1.5 / (1 + fmin(variance, variance * variance)));
}

/*
 * An estimate is about 1 / (fraction * gain) rounds old, and so many steps must not overshoot. The
 * factors are about half of those at which dense graphs, the worst case, stop converging.
 */
double gw_choco_step(const struct gw_codec *codec, size_t count)
{
    static const double factors[] = {
        [GW_SELECT_ALL] = 1, [GW_SELECT_TOPK] = 1.25, [GW_SELECT_RANDK] = 0.5};
    double fraction = count ? (double)gw_codec_picks(codec, count) / (double)count : 1;
    double gain = codec->bits == 1 ? 0.4 : gw_choco_gain(codec);
    return fmin(1, factors[codec->selector] * fraction * gain);
}
