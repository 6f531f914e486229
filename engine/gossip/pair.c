/*
 * A lossless round between two ranks that have no other neighbour. Both would compute the same
 * values, so each mixes every other shard and copies the rest from its partner. The same bytes
 * travel as in any round, but pool memory needs no snapshot and half the mixing is saved.
 */
#include <string.h>

#include "engine/collective/part.h"
#include "engine/gossip/gossip.h"

enum {
    LOOKAHEAD = GW_WINDOW / 2
};

/* The shards of this lane that one of the two ranks mixes. */
struct share {
    size_t first, count;
};

static struct share share_of(const struct gw_part *part, bool lower_rank)
{
    size_t first = (part->begin / part->job->shard_elements + !lower_rank) % 2;
    return (struct share){first, (gw_part_shards(part) + 1 - first) / 2};
}

static struct gw_range range_in(const struct gw_part *part, struct share share, size_t nth)
{
    return gw_part_range(part, share.first + 2 * nth);
}

static uint8_t *elements_at(const struct gw_part *part, struct gw_range range)
{
    return part->job->out + range.offset * part->job->element_bytes;
}

static size_t bytes_in(const struct gw_part *part, struct gw_range range)
{
    return range.count * part->job->element_bytes;
}

static void send_range(struct gw_stream *stream, struct gw_range range)
{
    const struct gw_part *part = &stream->channel->part;
    gw_part_send(&stream, 1, range.offset, elements_at(part, range), bytes_in(part, range));
}

/* The shard may be the partner's own tensor, so only its release shows that it was whole. */
static bool commit(struct gw_stream *stream, struct gw_range range, const void *scratch)
{
    const struct gw_part *part = &stream->channel->part;
    if (!gw_stream_pop(stream)) {
        stream->ended = true;
        return false;
    }
    memcpy(elements_at(part, range), scratch, bytes_in(part, range));
    return true;
}

static bool mix_next(struct gw_stream *inputs, struct gw_stream *results, struct gw_range range,
                     void *scratch, bool *lost)
{
    const struct gw_part *part = &inputs->channel->part;
    const gw_gossip *gossip = part->job->context;
    const struct gw_shard *shard = gw_part_expect(inputs, range.offset, bytes_in(part, range));
    if (!shard || (!gw_stream_is_over(inputs) && !gw_part_can_send(results)))
        return false;
    gw_mix(&gossip->codec, &(struct gw_mix){.type = (enum gw_type)gossip->type,
                                            .x = elements_at(part, range),
                                            .count = range.count,
                                            .self_weight = 0.5,
                                            .neighbours = 1,
                                            .shards = (const void *[]){shard->data},
                                            .weights = (double[]){0.5},
                                            .into = scratch});
    *lost |= !commit(inputs, range, scratch);
    if (!gw_stream_is_over(inputs))
        send_range(results, range);
    return true;
}

/* This overwrites what we lent, but the partner has read that in order to answer. */
static bool take_result(struct gw_stream *results, struct gw_range range, void *scratch, bool *lost)
{
    size_t bytes = bytes_in(&results->channel->part, range);
    const struct gw_shard *shard = gw_part_expect(results, range.offset, bytes);
    if (!shard)
        return false;
    *lost |= !commit(results, range, memcpy(scratch, shard->data, bytes));
    return true;
}

bool gw_pair_step(struct gw_channel *channel)
{
    struct gw_part *part = &channel->part;
    const gw_gossip *gossip = part->job->context;
    int partner = gossip->neighbours[0];
    bool *lost = gossip->stripes[channel->lane->index].lost;
    struct gw_stream *inputs = gw_part_stream(channel, partner, GW_FLOW_MAIN);
    struct gw_stream *results = gw_part_stream(channel, partner, GW_FLOW_RESULTS);
    struct gw_slot *scratch = gw_part_slot(channel, 0);
    if (!inputs || !results || !scratch)
        return false;
    struct share ours = share_of(part, gossip->comm->rank < partner);
    struct share theirs = share_of(part, gossip->comm->rank > partner);
    inputs->ended |= results->ended;
    bool over = gw_stream_is_over(inputs);

    bool worked = false;
    while (!over && inputs->sent < gw_min(theirs.count, results->taken + LOOKAHEAD) &&
           gw_part_can_send(inputs) && !gw_channel_refuses(channel, part->job->header.sequence)) {
        send_range(inputs, range_in(part, theirs, inputs->sent));
        worked = true;
    }
    if (inputs->taken < ours.count && (!over || gw_stream_peek(inputs)))
        worked |= mix_next(inputs, results, range_in(part, ours, inputs->taken),
                           scratch->buffer.data, lost);
    if (results->taken < theirs.count && (!over || gw_stream_peek(results)))
        worked |= take_result(results, range_in(part, theirs, results->taken), scratch->buffer.data,
                              lost);

    bool whole = inputs->taken == ours.count && results->taken == theirs.count;
    part->over = whole || (over && !worked);
    *lost |= part->over && !whole;
    return worked;
}
