/*
 * Partial sharing. A rank sends some of its values, and stands in for its neighbours where they
 * sent none. With top-k the one array holds the reference from which changes are counted.
 */
#include <float.h>
#include <string.h>

#include "engine/core/system.h"
#include "engine/gossip/method.h"
#include "proto/frame.h"

static struct gw_needs needs(const struct gw_codec *codec, size_t sources)
{
    (void)sources;
    return (struct gw_needs){.arrays = codec->selector == GW_SELECT_TOPK, .scratch = 2};
}

/*
 * So that every value is sent in the end, a random stretch gets the places that no change claims.
 * Rounded values never stop changing, so with those it gets a quarter of the places outright.
 */
static void score(const struct gw_layer *layer, uint64_t seed)
{
    gw_state_difference(layer->type, layer->scores, layer->x, layer->state, layer->count);
    bool rounded = layer->codec.bits > 0;
    size_t picks = gw_codec_picks(&layer->codec, layer->count);
    size_t length = rounded ? (picks + 3) / 4 : picks;
    double least = rounded ? FLT_MAX : FLT_MIN;
    size_t start = seed % layer->count;
    size_t before_end = gw_min(length, layer->count - start);
    gw_state_favour(layer->type, layer->scores + start * gw_type_size(layer->coded_type), least,
                    before_end);
    gw_state_favour(layer->type, layer->scores, least, length - before_end);
}

static const void *widen(const struct gw_piece *piece, void *out)
{
    gw_state_difference(piece->layer->type, out, gw_piece_elements(piece), NULL, piece->count);
    return out;
}

static ptrdiff_t encode(const struct gw_piece *piece, struct gw_desk *desk, void *out)
{
    struct gw_coding coding = gw_piece_coding(piece, desk);
    coding.scores = gw_piece_scores(piece);
    return gw_encode(&coding, widen(piece, desk->scratch), out);
}

static bool unpack(const struct gw_coding *coding, const void *shard, size_t bytes,
                   struct gw_picks *picks)
{
    ptrdiff_t count = gw_decode_sparse(coding, shard, bytes, &picks->indices, &picks->values);
    picks->count = (size_t)count;
    return count >= 0;
}

/* Leaves the values from before the mix at the start of the scratch memory. */
static bool mix(const struct gw_piece *piece, struct gw_desk *desk)
{
    if (desk->poisoned)
        return true;
    const struct gw_layer *layer = piece->layer;
    struct gw_coding coding = gw_piece_coding(piece, desk);
    const void *before = widen(piece, desk->scratch);
    void *change =
        memset(desk->scratch + GW_PAYLOAD_MAX, 0, piece->count * gw_type_size(layer->coded_type));
    struct gw_picks picks;
    for (size_t i = 0; i < desk->arrivals; i++) {
        desk->culprit = i;
        if (!unpack(&coding, desk->shards[i], desk->bytes[i], &picks))
            return false;
        gw_state_pull_picks(layer->type, change, desk->weights[i], picks, before);
    }
    gw_state_move(layer->type, gw_piece_elements(piece), 1, change, NULL, piece->count);
    if (layer->scores && unpack(&coding, desk->own, desk->own_bytes, &picks))
        gw_state_copy_picks(layer->type, gw_piece_state(piece, 0), before, picks);
    return true;
}

/* The reference moves with the mix, so that the mix does not count as a change. */
static bool mix_and_follow(const struct gw_piece *piece, struct gw_desk *desk)
{
    const struct gw_layer *layer = piece->layer;
    if (!mix(piece, desk))
        return false;
    if (layer->scores && !desk->poisoned) {
        void *after = desk->scratch + GW_PAYLOAD_MAX;
        gw_convert(layer->coded_type, after, layer->type, gw_piece_elements(piece), piece->count);
        gw_state_rebase(layer->coded_type, gw_piece_state(piece, 0), desk->scratch, after,
                        piece->count);
    }
    return true;
}

const struct gw_method gw_partial = {"partial", needs, score, encode, mix};
const struct gw_method gw_partial_own = {"partial-own", needs, score, encode, mix_and_follow};
