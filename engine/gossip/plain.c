/* The methods that send every value: as it is, packed without loss, or with error feedback. */
#include "engine/gossip/method.h"
#include "proto/frame.h"

static struct gw_needs plain_needs(const struct gw_codec *codec, size_t sources)
{
    (void)codec, (void)sources;
    return (struct gw_needs){0};
}

static ptrdiff_t encode_values(const struct gw_piece *piece, struct gw_desk *desk, void *out)
{
    struct gw_coding coding = gw_piece_coding(piece, desk);
    return gw_encode(&coding, gw_piece_elements(piece), out);
}

static void mix_arrivals(const struct gw_piece *piece, const struct gw_desk *desk)
{
    struct gw_mix mix = {.type = piece->layer->type,
                         .x = gw_piece_elements(piece),
                         .count = piece->count,
                         .own = desk->own,
                         .self_weight = 1,
                         .neighbours = desk->arrivals,
                         .shards = desk->shards,
                         .weights = desk->weights};
    if (desk->upcoming) {
        mix.upcoming = gw_piece_elements(desk->upcoming);
        mix.upcoming_bytes = gw_piece_bytes(desk->upcoming);
    }
    for (size_t i = 0; i < desk->arrivals; i++)
        mix.self_weight -= desk->weights[i];
    /* Weights that add up to 1 can pass it by rounding. */
    if (mix.self_weight < 0)
        mix.self_weight = 0;
    if (desk->arrivals > 0 && !desk->poisoned)
        gw_mix(&piece->layer->codec, &mix);
}

static bool mix_values(const struct gw_piece *piece, struct gw_desk *desk)
{
    const struct gw_layer *layer = piece->layer;
    size_t bytes = gw_codec_bound(&layer->codec, layer->coded_type, piece->count);
    for (desk->culprit = 0; desk->culprit < desk->arrivals; desk->culprit++)
        if (desk->bytes[desk->culprit] != bytes)
            return false;
    mix_arrivals(piece, desk);
    return true;
}

const struct gw_method gw_plain = {"plain", plain_needs, NULL, encode_values, mix_values};

/* ---- Lossless codecs ---- */

static struct gw_needs packed_needs(const struct gw_codec *codec, size_t sources)
{
    (void)codec;
    return (struct gw_needs){.scratch = sources};
}

static bool unpack_and_mix(const struct gw_piece *piece, struct gw_desk *desk)
{
    struct gw_coding coding = gw_piece_coding(piece, desk);
    for (size_t i = 0; i < desk->arrivals; i++) {
        uint8_t *elements = desk->scratch + i * GW_PAYLOAD_MAX;
        desk->culprit = i;
        if (!gw_decode(&coding, desk->shards[i], desk->bytes[i], elements))
            return false;
        desk->shards[i] = elements;
    }
    mix_arrivals(piece, desk);
    return true;
}

const struct gw_method gw_packed = {"plain", packed_needs, NULL, encode_values, unpack_and_mix};

/* ---- Error feedback: the one array is what has been sent in excess ---- */

static struct gw_needs feedback_needs(const struct gw_codec *codec, size_t sources)
{
    (void)codec, (void)sources;
    return (struct gw_needs){.arrays = 1, .scratch = 1};
}

static ptrdiff_t encode_with_feedback(const struct gw_piece *piece, struct gw_desk *desk, void *out)
{
    enum gw_type type = piece->layer->type;
    struct gw_coding coding = gw_piece_coding(piece, desk);
    void *excess = gw_piece_state(piece, 0);
    gw_state_difference(type, desk->scratch, gw_piece_elements(piece), excess, piece->count);
    ptrdiff_t bytes = gw_encode(&coding, desk->scratch, out);
    if (bytes >= 0) {
        gw_state_negate(type, excess, desk->scratch, piece->count);
        gw_decode_add(&coding, out, (size_t)bytes, 1, excess);
    }
    return bytes;
}

const struct gw_method gw_feedback = {"feedback", feedback_needs, NULL, encode_with_feedback,
                                      mix_values};
