/*
 * One round on one lane. A shard is encoded once into a slot, which all neighbours read; so the
 * caller's tensor is never lent, and can be mixed in place while it is still in cache.
 */
#include <stdio.h>

#include "engine/collective/part.h"
#include "engine/gossip/gossip.h"

struct round {
    struct gw_channel *channel;
    struct gw_part *part;
    const gw_gossip *gossip;
    struct gw_stripe *stripe;
};

static uint8_t *elements_at(const struct round *round, struct gw_range range)
{
    return round->part->job->out + range.offset * round->part->job->element_bytes;
}

static size_t encoded_bytes(const struct round *round, struct gw_range range)
{
    return gw_codec_bound(&round->gossip->codec, (enum gw_type)round->gossip->type, range.count);
}

static struct gw_stream *stream_to(const struct round *round, size_t neighbour)
{
    return gw_part_stream(round->channel, round->gossip->neighbours[neighbour], GW_FLOW_MAIN);
}

static void report_poison(const struct round *round, int rank, struct gw_range range)
{
    if (round->part->error)
        return;
    round->part->error = -EDOM;
    snprintf(round->part->text, sizeof round->part->text,
             "rank %d has a NaN, an infinity or a value beyond the range of %s among elements %zu "
             "to %zu, which were left out; look for divergence there, or use the codec none",
             rank, round->gossip->codec.name, range.offset, range.offset + range.count - 1);
}

/* Lists the neighbours that still listen. False while one of them has no room. */
static bool list_targets(const struct round *round, size_t *count)
{
    *count = 0;
    for (size_t i = 0; i < round->gossip->degree; i++) {
        struct gw_stream *stream = stream_to(round, i);
        if (stream && gw_stream_is_over(stream))
            continue;
        if (!gw_part_can_send(stream))
            return false;
        round->channel->targets[(*count)++] = stream;
    }
    return true;
}

static bool send_shard(const struct round *round, size_t index)
{
    size_t targets;
    if (!list_targets(round, &targets))
        return false;
    const struct gw_codec *codec = &round->gossip->codec;
    struct gw_range range = gw_part_range(round->part, index);
    struct gw_header header = round->part->job->header;
    header.offset = range.offset;
    const uint8_t *payload = elements_at(round, range);
    size_t bytes = encoded_bytes(round, range);
    struct gw_loan *loan = NULL;
    bool poisoned = false;

    /* A driver copies a short payload anyway, and `none` changes nothing. */
    if (codec->lossy || bytes > GW_COPY_MAX) {
        struct gw_slot *slot = gw_part_slot(round->channel, index);
        if (!slot)
            return false;
        const struct gw_coding coding = {
            .codec = codec, .type = (enum gw_type)round->gossip->type, .count = range.count};
        poisoned = gw_encode(&coding, payload, slot->buffer.data) < 0;
        gw_add(&round->channel->lane->counters[GW_STAGED_BYTES], bytes);
        payload = slot->buffer.data;
        loan = bytes > GW_COPY_MAX && !poisoned ? &slot->loan : NULL;
    }
    round->stripe->poisoned[index % GW_WINDOW] = poisoned;
    if (poisoned) {
        report_poison(round, round->gossip->comm->world->rank, range);
        header.kind = GW_FRAME_POISON;
        bytes = 0;
    }
    for (size_t i = 0; i < targets; i++)
        gw_stream_send(round->channel->targets[i], header, payload, bytes, loan);
    return true;
}

/* Lists the neighbours that delivered this shard. False while one of them still may. */
static bool list_arrivals(const struct round *round, struct gw_range range, size_t *count)
{
    *count = 0;
    for (size_t i = 0; i < round->gossip->degree; i++) {
        struct gw_stream *stream = stream_to(round, i);
        if (stream && !gw_stream_peek(stream) && gw_stream_is_over(stream)) {
            round->stripe->lost[i] = true;
            continue;
        }
        if (!gw_part_expect(stream, range.offset, encoded_bytes(round, range)))
            return false;
        round->stripe->weights[*count] = round->gossip->weights[i];
        round->channel->targets[(*count)++] = stream;
    }
    return true;
}

static bool mix_shard(const struct round *round, size_t index)
{
    struct gw_channel *channel = round->channel;
    struct gw_range range = gw_part_range(round->part, index);
    size_t arrivals;
    if (!list_arrivals(round, range, &arrivals))
        return false;

    struct gw_slot **own = &round->part->slots[index % GW_WINDOW];
    double *weights = round->stripe->weights;
    struct gw_mix mix = {.type = (enum gw_type)round->gossip->type,
                         .x = elements_at(round, range),
                         .count = range.count,
                         .own = *own ? (*own)->buffer.data : NULL,
                         .self_weight = 1,
                         .shards = channel->inputs,
                         .weights = weights};
    for (size_t i = 0; i < arrivals; i++) {
        const struct gw_shard *shard = gw_stream_peek(channel->targets[i]);
        if (shard->header.kind == GW_FRAME_POISON) {
            report_poison(round, channel->targets[i]->peer->rank, range);
            continue;
        }
        mix.self_weight -= weights[i];
        weights[mix.neighbours] = weights[i];
        channel->inputs[mix.neighbours++] = shard->data;
    }
    /* Both ends leave out an edge with a poisoned shard, which keeps the mean. */
    if (mix.neighbours > 0 && !round->stripe->poisoned[index % GW_WINDOW])
        gw_mix(&round->gossip->codec, &mix);

    /* A sender never reuses a slot that it took back, so these shards were whole in any case. */
    for (size_t i = 0; i < arrivals; i++)
        gw_stream_pop(channel->targets[i]);
    if (*own)
        gw_slot_give(*own);
    *own = NULL;
    return true;
}

bool gw_round_step(struct gw_channel *channel)
{
    struct gw_part *part = &channel->part;
    const gw_gossip *gossip = part->job->context;
    struct round round = {channel, part, gossip, &gossip->stripes[channel->lane->index]};
    size_t shards = gw_part_shards(part);
    size_t *mixed = &part->cursor, *sent = &part->second_cursor;

    /* Mixing comes first, so that the sender runs no further ahead than the link needs. */
    bool ahead = *sent - *mixed >= 2 || *sent == shards;
    bool worked = ahead && mix_shard(&round, *mixed);
    *mixed += worked;
    if (*sent < shards && *sent - *mixed < (worked ? 2 : gossip->lookahead) &&
        send_shard(&round, *sent)) {
        ++*sent;
        worked = true;
    } else if (!ahead && *mixed < *sent && mix_shard(&round, *mixed)) {
        ++*mixed;
        worked = true;
    }
    part->over = *mixed == shards;
    return worked;
}
