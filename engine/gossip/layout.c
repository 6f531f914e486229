/* A handle's tensors, their shards and each lane's share, and all the memory that rounds need. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "engine/collective/collective.h"
#include "engine/gossip/gossip.h"

bool gw_round_reserve(const struct gw_graph *graph, struct gw_plan *plan,
                      struct gw_outcome *outcome)
{
    plan->sources = calloc(graph->most_sources + 1, sizeof *plan->sources);
    plan->targets = calloc(graph->most_targets + 1, sizeof *plan->targets);
    outcome->lost = calloc((size_t)graph->size, sizeof *outcome->lost);
    outcome->late = calloc((size_t)graph->size, sizeof *outcome->late);
    return plan->sources && plan->targets && outcome->lost && outcome->late;
}

void gw_round_free(struct gw_plan *plan, struct gw_outcome *outcome)
{
    free(plan->sources);
    free(plan->targets);
    free(outcome->lost);
    free(outcome->late);
}

static int add_layer(gw_gossip *gossip, const gw_tensor *tensor)
{
    int error = gw_check_tensor(tensor->type, tensor->count, 1);
    if (error)
        return error;
    enum gw_type type = (enum gw_type)tensor->type;
    if (!gw_type_is_float(type))
        return gw_fail(-EINVAL, "%s cannot be averaged; use f32, f64, bf16 or f16",
                       gw_type_name(type));
    gossip->layers[gossip->layer_count++] =
        (struct gw_layer){.type = type, .count = tensor->count, .start = gossip->count};
    gossip->count += tensor->count;
    gossip->bytes += tensor->count * gw_type_size(type);
    return gw_check_tensor(GW_F64, gossip->count, 1);
}

static struct gw_needs needs_of(const gw_gossip *gossip, const struct gw_layer *layer)
{
    return layer->method->needs(&layer->codec, gossip->graph.most_sources);
}

/* Each layer's arrays start at a multiple of 8. SIZE_MAX if they could not lie in memory. */
static size_t state_bytes_of(const gw_gossip *gossip, const struct gw_layer *layer)
{
    size_t bytes, element = needs_of(gossip, layer).arrays * gw_type_size(layer->coded_type);
    return __builtin_mul_overflow(layer->count + layer->count % 2, element, &bytes) ? SIZE_MAX
                                                                                    : bytes;
}

static bool make_state(gw_gossip *gossip)
{
    for (size_t i = 0; i < gossip->layer_count; i++)
        if (__builtin_add_overflow(gossip->state_bytes, state_bytes_of(gossip, &gossip->layers[i]),
                                   &gossip->state_bytes))
            return false;
    uint8_t *next = gossip->state = calloc(gw_max(gossip->state_bytes, 1), 1);
    size_t to_huge_page = -(uintptr_t)next % (2 << 20);
    if (next && gossip->state_bytes > to_huge_page + (2 << 20))
        madvise(next + to_huge_page, gossip->state_bytes - to_huge_page, MADV_HUGEPAGE);
    for (size_t i = 0; next && i < gossip->layer_count; i++) {
        struct gw_layer *layer = &gossip->layers[i];
        layer->state = next;
        next += state_bytes_of(gossip, layer);
        if (layer->codec.selector == GW_SELECT_TOPK && layer->count > 0 && !gw_choco_base(layer) &&
            !(layer->scores = malloc(layer->count * gw_type_size(layer->coded_type))))
            return false;
    }
    return next != NULL;
}

/* Returns how many there are. `pieces` may be NULL. */
static size_t cut(const gw_gossip *gossip, struct gw_piece *pieces)
{
    size_t count = 0;
    for (size_t i = 0; i < gossip->layer_count; i++) {
        const struct gw_layer *layer = &gossip->layers[i];
        size_t full = gw_codec_shard_elements(&layer->codec, layer->coded_type);
        size_t shards = (layer->count + full - 1) / full;
        for (size_t n = 0; pieces && n < shards; n++)
            pieces[count + n] =
                (struct gw_piece){layer, n * full, gw_min(full, layer->count - n * full)};
        count += shards;
    }
    return count;
}

static bool equip(const gw_gossip *gossip, struct gw_stripe *stripe)
{
    struct gw_desk *desk = &stripe->desk;
    size_t room = gossip->source_room + 1, scratch = 0;
    for (const struct gw_layer *at = gossip->layers; at < gossip->layers + gossip->layer_count;
         at++)
        scratch = gw_max(scratch, at->method->needs(&at->codec, gossip->source_room).scratch);
    if (scratch > 0) {
        desk->scratch = aligned_alloc(GW_APART, scratch * GW_PAYLOAD_MAX);
        desk->work = gw_codec_work_new();
    }
    stripe->absences = calloc(room, sizeof *stripe->absences);
    desk->shards = calloc(room, sizeof *desk->shards);
    desk->bytes = calloc(room, sizeof *desk->bytes);
    desk->weights = calloc(room, sizeof *desk->weights);
    desk->places = calloc(room, sizeof *desk->places);
    return (scratch == 0 || (desk->scratch && desk->work)) && stripe->absences && desk->shards &&
           desk->bytes && desk->weights && desk->places;
}

static void unequip(struct gw_stripe *stripe)
{
    struct gw_desk *desk = &stripe->desk;
    if (desk->work)
        gw_codec_work_free(desk->work);
    free(desk->scratch);
    free((void *)desk->shards);
    free(desk->bytes);
    free(desk->weights);
    free(desk->places);
    free(stripe->absences);
    *stripe = (struct gw_stripe){.pieces = stripe->pieces, .piece_count = stripe->piece_count};
}

bool gw_layout_widen(gw_gossip *gossip, size_t sources)
{
    if (sources <= gossip->source_room)
        return true;
    gossip->source_room = sources;
    for (unsigned i = 0; i < gossip->stripe_count; i++) {
        unequip(&gossip->stripes[i]);
        if (!equip(gossip, &gossip->stripes[i]))
            return false;
    }
    return true;
}

/* Lanes get whole shards, so that where those start does not depend on the number of lanes. */
static bool make_stripes(gw_gossip *gossip)
{
    unsigned lanes = gw_lanes_for(gossip->comm, gossip->bytes);
    size_t pieces = cut(gossip, NULL), next = 0, bytes = 0;
    gossip->pieces = calloc(pieces + 1, sizeof *gossip->pieces);
    gossip->stripes = aligned_alloc(GW_APART, lanes * sizeof *gossip->stripes);
    if (!gossip->pieces || !gossip->stripes)
        return false;
    pieces = cut(gossip, gossip->pieces);
    while (gossip->stripe_count < lanes) {
        struct gw_stripe *stripe = &gossip->stripes[gossip->stripe_count++];
        *stripe = (struct gw_stripe){.pieces = gossip->pieces + next};
        size_t end = gossip->stripe_count == lanes ? gossip->bytes
                                                   : gossip->bytes / lanes * gossip->stripe_count;
        for (; next < pieces && bytes < end; stripe->piece_count++)
            bytes += gw_piece_bytes(&gossip->pieces[next++]);
        if (!equip(gossip, stripe))
            return false;
    }
    return true;
}

int gw_layout_make(gw_gossip *gossip, const gw_gossip_options *options, const gw_tensor *tensors,
                   size_t count)
{
    if (!tensors || count == 0)
        return gw_fail(-EINVAL, "the list of tensors is empty; pass at least one");
    gossip->layers = calloc(count, sizeof *gossip->layers);
    if (!gossip->layers)
        return gw_fail_system(ENOMEM, "open a gossip handle");
    int error = 0;
    for (size_t i = 0; !error && i < count; i++)
        error = add_layer(gossip, &tensors[i]);
    if (error || (error = gw_methods_choose(gossip, options, tensors)))
        return error;

    gossip->is_raw = true;
    for (size_t i = 0; i < count; i++)
        gossip->is_raw &= gossip->layers[i].method == &gw_plain && !gossip->layers[i].codec.lossy;
    gossip->partners = calloc((size_t)gossip->comm->size, sizeof *gossip->partners);
    gossip->is_fresh = calloc((size_t)gossip->comm->size, sizeof *gossip->is_fresh);
    gossip->source_room = gossip->graph.most_sources;
    if (!gossip->partners || !gossip->is_fresh ||
        !gw_round_reserve(&gossip->graph, &gossip->next_plan, &gossip->last) ||
        !make_state(gossip) || !make_stripes(gossip))
        return gw_fail_system(ENOMEM, "open a gossip handle");
    return 0;
}

void gw_layout_free(gw_gossip *gossip)
{
    for (unsigned i = 0; i < gossip->stripe_count; i++)
        unequip(&gossip->stripes[i]);
    for (size_t i = 0; i < gossip->layer_count; i++) {
        free(gossip->layers[i].scores);
        free((void *)gossip->layers[i].estimates);
    }
    free(gossip->is_fresh);
    gw_round_free(&gossip->next_plan, &gossip->last);
    free(gossip->partners);
    free(gossip->stripes);
    free(gossip->pieces);
    free(gossip->state);
    free(gossip->layers);
}
