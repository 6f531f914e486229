/* How a tensor's codec is put to use in a round: what is sent, what is remembered, how it is mixed.
 */
#ifndef GW_ENGINE_GOSSIP_METHOD_H
#define GW_ENGINE_GOSSIP_METHOD_H

#include "proto/state/state.h"

/* One tensor of a handle. */
struct gw_layer {
    struct gw_codec codec;
    const struct gw_method *method;
    enum gw_type type;
    enum gw_type coded_type; /* of what the codec is given */
    size_t count;
    size_t start; /* elements in the tensors before it */
    double step;
    double gain;         /* the part of a decoded difference that an estimate takes on */
    uint8_t *state;      /* the method's arrays, each of `count` sums */
    uint8_t *scores;     /* what top-k goes by in this round; but see gw_choco_base() */
    uint8_t **estimates; /* of choco's sources by place; NULL while those are the graph's own */

    uint8_t *x;
    struct gw_choice choice;
};

/* One shard of it. */
struct gw_piece {
    const struct gw_layer *layer;
    size_t offset, count;
};

/* What one lane has at hand for a shard. */
struct gw_desk {
    struct gw_codec_work *work;
    uint8_t *scratch; /* so many times GW_PAYLOAD_MAX as the methods ask for */

    const void *own; /* as it was sent */
    size_t own_bytes;
    bool poisoned; /* so only what the neighbours' state needs may be done */

    /* The neighbours' shards that are to be mixed, in rank order. */
    size_t arrivals;
    const void **shards;
    size_t *bytes;
    double *weights;
    size_t *places; /* among the round's sources */
    size_t culprit; /* the one that did not decode */

    const struct gw_piece *upcoming; /* the next to be encoded, or NULL */
};

/* What a method needs of memory. */
struct gw_needs {
    size_t arrays, scratch;
};

struct gw_method {
    const char *name;
    struct gw_needs (*needs)(const struct gw_codec *codec, size_t sources);
    /* Fill the layer's scores, if it has any, before a round. `seed` is the same on all ranks. */
    void (*score)(const struct gw_layer *layer, uint64_t seed);
    /* As gw_encode(). */
    ptrdiff_t (*encode)(const struct gw_piece *piece, struct gw_desk *desk, void *out);
    /* False, with desk->culprit set, if a shard is malformed. */
    bool (*mix)(const struct gw_piece *piece, struct gw_desk *desk);
};

extern const struct gw_method gw_plain, gw_packed, gw_feedback, gw_choco, gw_partial,
    gw_partial_own;

/* The values of gw_layer.step and .gain with which choco converges on every graph. */
double gw_choco_step(const struct gw_codec *codec, size_t count);
double gw_choco_gain(const struct gw_codec *codec);

static inline uint8_t *gw_piece_elements(const struct gw_piece *piece)
{
    return piece->layer->x + piece->offset * gw_type_size(piece->layer->type);
}

static inline size_t gw_piece_bytes(const struct gw_piece *piece)
{
    return piece->count * gw_type_size(piece->layer->type);
}

/* Where it starts among all of the handle's elements. */
static inline size_t gw_piece_start(const struct gw_piece *piece)
{
    return piece->layer->start + piece->offset;
}

static inline void *gw_piece_state(const struct gw_piece *piece, size_t array)
{
    const struct gw_layer *layer = piece->layer;
    return layer->state + (array * layer->count + piece->offset) * gw_type_size(layer->coded_type);
}

/* Not NULL if top-k would need no array of scores, because they are just the tensor less this. */
const float *gw_choco_base(const struct gw_layer *layer);

/* The arrays of choco. */
enum {
    GW_OWN_ESTIMATE,
    GW_CARRY,
    GW_FIRST_ESTIMATE,
};

static inline void *gw_piece_estimate(const struct gw_piece *piece, size_t place)
{
    const struct gw_layer *layer = piece->layer;
    if (layer->estimates)
        return layer->estimates[place] + piece->offset * gw_type_size(layer->coded_type);
    return gw_piece_state(piece, GW_FIRST_ESTIMATE + place);
}

static inline const void *gw_piece_scores(const struct gw_piece *piece)
{
    const struct gw_layer *layer = piece->layer;
    return layer->scores ? layer->scores + piece->offset * gw_type_size(layer->coded_type) : NULL;
}

static inline struct gw_coding gw_piece_coding(const struct gw_piece *piece,
                                               const struct gw_desk *desk)
{
    return (struct gw_coding){.codec = &piece->layer->codec,
                              .type = piece->layer->coded_type,
                              .count = piece->count,
                              .work = desk->work,
                              .choice = &piece->layer->choice,
                              .offset = piece->offset};
}

#endif
