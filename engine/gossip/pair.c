/*
 * A lossless round between two ranks that have no other neighbour. Both would compute the same
 * values, so each mixes every other shard and copies the rest from its partner. The same bytes
 * travel as in any round, but inputs in the pool need no snapshot, and half the mixing is saved.
 */
#include <string.h>

#include "engine/collective/part.h"
#include "engine/core/pool.h"
#include "engine/gossip/gossip.h"

/* The shards of this lane that one of the two ranks mixes: every other from the first. */
struct share {
    const struct gw_piece *first;
    size_t count;
};

static struct share share_of(const gw_gossip *gossip, const struct gw_stripe *stripe,
                             bool lower_rank)
{
    size_t first = ((size_t)(stripe->pieces - gossip->pieces) + !lower_rank) % 2;
    return (struct share){stripe->pieces + first, (stripe->piece_count + 1 - first) / 2};
}

static void send_piece(struct gw_stream *stream, const struct gw_piece *piece)
{
    gw_part_send(&stream, 1, gw_piece_start(piece), gw_piece_elements(piece),
                 gw_piece_bytes(piece));
}

/* On shm a copy is lent, which never changes. That costs less than its reader's undo would. */
static void send_result(struct gw_stream *stream, const struct gw_piece *piece)
{
    if (stream->peer->port->id == GW_DRIVER_SHM)
        gw_part_send_copy(&stream, 1, gw_piece_start(piece), gw_piece_elements(piece),
                          gw_piece_bytes(piece));
    else
        send_piece(stream, piece);
}

static const struct gw_shard *expect(struct gw_stream *stream, const struct gw_piece *piece)
{
    const struct gw_shard *shard =
        gw_part_expect(stream, gw_piece_start(piece), gw_piece_bytes(piece));
    if (!shard || shard->header.kind == GW_FRAME_SHARD)
        return shard;
    gw_part_reject_shard(stream);
    return NULL;
}

/*
 * Only on shm is an input read from the partner's own tensor, which it can take back and change.
 * Then the piece is saved first, since only the shard's release shows that it was whole.
 */
static void *undo_for(const struct gw_stream *stream, const struct gw_shard *shard, void *scratch)
{
    bool may_change = shard->hold && stream->peer->port->id == GW_DRIVER_SHM &&
                      shard->header.argument != GW_PAIR_SENDS_COPIES;
    return may_change ? scratch : NULL;
}

static bool commit(struct gw_stream *stream, const struct gw_piece *piece, const void *undo)
{
    if (gw_stream_pop(stream))
        return true;
    stream->ended = true;
    if (undo)
        memcpy(gw_piece_elements(piece), undo, gw_piece_bytes(piece));
    return false;
}

static bool mix_next(struct gw_stream *inputs, struct gw_stream *results,
                     const struct gw_piece *piece, void *scratch, bool *lost)
{
    const struct gw_shard *shard = expect(inputs, piece);
    if (!shard || (!gw_stream_is_over(inputs) && !gw_part_can_send(results)))
        return false;
    void *undo = undo_for(inputs, shard, scratch);
    gw_mix(&piece->layer->codec, &(struct gw_mix){.type = piece->layer->type,
                                                  .x = gw_piece_elements(piece),
                                                  .count = piece->count,
                                                  .self_weight = 0.5,
                                                  .neighbours = 1,
                                                  .shards = (const void *[]){shard->data},
                                                  .weights = (double[]){0.5},
                                                  .before = undo});
    *lost |= !commit(inputs, piece, undo);
    if (!gw_stream_is_over(inputs))
        send_result(results, piece);
    return true;
}

/* This overwrites what we lent, but the partner has read that in order to answer. */
static bool take_result(struct gw_stream *results, const struct gw_piece *piece, bool *lost)
{
    const struct gw_shard *shard = expect(results, piece);
    if (!shard)
        return false;
    memcpy(gw_piece_elements(piece), shard->data, shard->bytes);
    *lost |= !commit(results, piece, NULL);
    return true;
}

uint32_t gw_pair_argument(const gw_gossip *gossip)
{
    for (size_t i = 0; i < gossip->layer_count; i++)
        if (gw_pool_region(gossip->comm->world->pool, gossip->layers[i].x, 1))
            return 0;
    return GW_PAIR_SENDS_COPIES;
}

bool gw_pair_step(struct gw_channel *channel)
{
    struct gw_part *part = &channel->part;
    const gw_gossip *gossip = part->job->context;
    const struct gw_stripe *stripe = &gossip->stripes[channel->lane->index];
    int partner = gossip->plan->sources[0].rank;
    struct gw_stream *inputs = gw_part_stream(channel, partner, GW_FLOW_MAIN);
    struct gw_stream *results = gw_part_stream(channel, partner, GW_FLOW_RESULTS);
    struct gw_slot *scratch = gw_part_slot(channel, 0);
    if (!inputs || !results || !scratch)
        return false;
    struct share ours = share_of(gossip, stripe, gossip->comm->rank < partner);
    struct share theirs = share_of(gossip, stripe, gossip->comm->rank > partner);
    inputs->ended |= results->ended;
    bool over = gw_stream_is_over(inputs);

    bool worked = false, lost = false;
    while (!over && inputs->sent < gw_min(theirs.count, results->taken + gw_lookahead_for(1)) &&
           gw_part_can_send(inputs) && !gw_channel_refuses(channel, part->job->header.sequence)) {
        send_piece(inputs, theirs.first + 2 * inputs->sent);
        worked = true;
    }
    if (inputs->taken < ours.count && (!over || gw_stream_peek(inputs)))
        worked |=
            mix_next(inputs, results, ours.first + 2 * inputs->taken, scratch->buffer.data, &lost);
    if (results->taken < theirs.count && (!over || gw_stream_peek(results)))
        worked |= take_result(results, theirs.first + 2 * results->taken, &lost);

    bool whole = inputs->taken == ours.count && results->taken == theirs.count;
    part->over = whole || (over && !worked);
    if (lost || (part->over && !whole))
        *stripe->absences = GW_WAS_LOST;
    return worked;
}
