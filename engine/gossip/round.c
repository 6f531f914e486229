/*
 * One round on one lane. A shard is encoded once into a slot, which all targets read; so the
 * caller's tensor is never lent, and can be mixed in place while it is still in cache.
 */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "engine/collective/part.h"
#include "engine/gossip/gossip.h"

struct round {
    struct gw_channel *channel;
    struct gw_part *part;
    const gw_gossip *gossip;
    const struct gw_plan *plan;
    struct gw_stripe *stripe;
};

static struct gw_stream *stream_of(const struct round *round, const gw_neighbour *neighbour)
{
    return gw_part_stream(round->channel, neighbour->rank, GW_FLOW_MAIN);
}

static void report_poison(const struct round *round, int rank, const struct gw_piece *piece)
{
    if (round->part->error)
        return;
    char tensor[40] = "";
    if (round->gossip->layer_count > 1)
        snprintf(tensor, sizeof tensor, " of tensor %td", piece->layer - round->gossip->layers);
    round->part->error = -EDOM;
    snprintf(round->part->text, sizeof round->part->text,
             "rank %d has a NaN, an infinity or a value beyond the range of %s among elements %zu "
             "to %zu%s, which were left out; look for divergence there, or use the codec none",
             rank, piece->layer->codec.name, piece->offset, piece->offset + piece->count - 1,
             tensor);
}

/* Lists each target's stream, or NULL if it no longer listens. False while one has no room. */
static bool list_targets(const struct round *round)
{
    for (size_t i = 0; i < round->plan->target_count; i++) {
        struct gw_stream *stream = stream_of(round, &round->plan->targets[i]);
        bool over = stream && gw_stream_is_over(stream);
        if (round->gossip->deadline && stream && !over)
            over = stream->given_up || stream->has_passed ||
                   (stream->credits == 0 && gw_late_give_up(stream));
        if (!over && !gw_part_can_send(stream))
            return false;
        round->channel->targets[i] = over ? NULL : stream;
    }
    return true;
}

/* The share travels as an f32, and the sender keeps exactly the rest. */
static uint32_t give_mass(const struct round *round, size_t target, struct gw_sent *sent)
{
    float share = (float)(round->gossip->mass * round->plan->targets[target].weight);
    sent->mass = fmax(0, sent->mass - share);
    uint32_t bits;
    memcpy(&bits, &share, sizeof bits);
    return bits;
}

static bool send_shard(const struct round *round, size_t index)
{
    if (!list_targets(round))
        return false;
    const struct gw_piece *piece = &round->stripe->pieces[index];
    struct gw_sent *sent = &round->stripe->sent[index % GW_WINDOW];
    *sent = (struct gw_sent){(ptrdiff_t)gw_piece_bytes(piece), round->gossip->mass};
    const uint8_t *payload = gw_piece_elements(piece);
    struct gw_loan *loan = NULL;

    /* A driver copies a short payload anyway, and `none` changes nothing. */
    if (!round->gossip->is_raw || sent->bytes > GW_COPY_MAX) {
        struct gw_slot *slot = gw_part_slot(round->channel, index);
        if (!slot)
            return false;
        sent->bytes = piece->layer->method->encode(piece, &round->stripe->desk, slot->buffer.data);
        payload = slot->buffer.data;
        loan = sent->bytes > GW_COPY_MAX ? &slot->loan : NULL;
        gw_add(&round->channel->lane->counters[GW_STAGED_BYTES],
               sent->bytes < 0 ? 0 : (size_t)sent->bytes);
    }
    struct gw_header header = round->part->job->header;
    header.offset = gw_piece_start(piece);
    if (sent->bytes < 0) {
        report_poison(round, round->gossip->comm->world->rank, piece);
        header.kind = GW_FRAME_POISON;
    }
    for (size_t i = 0; i < round->plan->target_count; i++) {
        if (!round->channel->targets[i])
            continue;
        if (round->gossip->push_sum)
            header.argument = give_mass(round, i, sent);
        size_t bytes = sent->bytes < 0 ? 0 : (size_t)sent->bytes;
        gw_stream_send(round->channel->targets[i], header, payload, bytes, loan);
        gw_stream_recount(round->channel->targets[i], GW_SENT, bytes, gw_piece_bytes(piece));
    }
    return true;
}

static enum gw_absence absence_of(const struct round *round, struct gw_stream *stream)
{
    if (stream && !gw_stream_peek(stream) && gw_stream_is_over(stream))
        return GW_WAS_LOST;
    return round->gossip->deadline && stream && gw_late_source(stream) ? GW_WAS_LATE : GW_ARRIVED;
}

/* Lists each source's stream, or NULL if it will not deliver this shard. False while one may. */
static bool list_sources(const struct round *round, const struct gw_piece *piece)
{
    for (size_t i = 0; i < round->plan->source_count; i++) {
        struct gw_stream *stream = stream_of(round, &round->plan->sources[i]);
        enum gw_absence absence = absence_of(round, stream);
        if (!absence && !gw_part_expect(stream, gw_piece_start(piece), GW_ANY_LENGTH))
            return false;
        if (absence > round->stripe->absences[i])
            round->stripe->absences[i] = absence;
        round->channel->targets[i] = absence ? NULL : stream;
    }
    return true;
}

static double mass_in(struct gw_stream *stream)
{
    float share;
    memcpy(&share, &gw_stream_peek(stream)->header.argument, sizeof share);
    if (share >= 0 && isfinite(share))
        return share;
    gw_part_reject_shard(stream);
    return 0;
}

/*
 * Both ends leave out an edge with a poisoned shard, which keeps the mean. Under push-sum the
 * tensor is the ratio of value and mass, so each source counts by its part of the mass that is here
 * now.
 */
static void lay_out(const struct round *round, const struct gw_piece *piece, double mass)
{
    struct gw_desk *desk = &round->stripe->desk;
    desk->arrivals = 0;
    for (size_t i = 0; i < round->plan->source_count; i++) {
        struct gw_stream *stream = round->channel->targets[i];
        if (!stream)
            continue;
        const struct gw_shard *shard = gw_stream_peek(stream);
        double weight = round->gossip->push_sum ? mass_in(stream) : round->plan->sources[i].weight;
        mass += weight;
        if (shard->header.kind == GW_FRAME_POISON) {
            report_poison(round, stream->peer->rank, piece);
        } else if (weight > 0) {
            desk->shards[desk->arrivals] = shard->data;
            desk->bytes[desk->arrivals] = shard->bytes;
            desk->weights[desk->arrivals] = weight;
            desk->places[desk->arrivals++] = i;
        }
    }
    if (!round->gossip->push_sum)
        return;
    for (size_t i = 0; i < desk->arrivals; i++)
        desk->weights[i] /= mass;
    round->stripe->mass = mass;
}

static bool mix_shard(const struct round *round, size_t index)
{
    const struct gw_piece *piece = &round->stripe->pieces[index];
    if (!list_sources(round, piece))
        return false;
    struct gw_stream **sources = round->channel->targets;
    const struct gw_sent *sent = &round->stripe->sent[index % GW_WINDOW];
    struct gw_slot **own = &round->part->slots[index % GW_WINDOW];
    struct gw_desk *desk = &round->stripe->desk;
    desk->own = *own ? (*own)->buffer.data : NULL;
    desk->own_bytes = (size_t)sent->bytes;
    desk->poisoned = sent->bytes < 0;
    size_t unsent = round->part->second_cursor;
    desk->upcoming = unsent < round->stripe->piece_count ? &round->stripe->pieces[unsent] : NULL;
    lay_out(round, piece, sent->mass);
    if (!piece->layer->method->mix(piece, desk)) {
        gw_part_reject_shard(sources[desk->places[desk->culprit]]);
        return false;
    }

    /* A sender never reuses a slot that it took back, so these shards were whole in any case. */
    for (size_t i = 0; i < round->plan->source_count; i++) {
        if (!sources[i])
            continue;
        size_t bytes = gw_stream_peek(sources[i])->bytes;
        gw_stream_pop(sources[i]);
        gw_stream_recount(sources[i], GW_RECEIVED, bytes, gw_piece_bytes(piece));
    }
    if (*own)
        gw_slot_give(*own);
    *own = NULL;
    return true;
}

bool gw_round_step(struct gw_channel *channel)
{
    struct gw_part *part = &channel->part;
    const gw_gossip *gossip = part->job->context;
    struct round round = {channel, part, gossip, gossip->plan,
                          &gossip->stripes[channel->lane->index]};
    size_t shards = round.stripe->piece_count;
    size_t *mixed = &part->cursor, *sent = &part->second_cursor;

    if (part->ticks > 0 && !part->greeted)
        gw_late_excuse(channel, round.plan);

    /* Mixing comes first, so that the sender runs no further ahead than the link needs. */
    bool ahead = *sent - *mixed >= 2 || *sent == shards;
    bool worked = ahead && *mixed < shards && mix_shard(&round, *mixed);
    *mixed += worked;
    if (*sent < shards &&
        *sent - *mixed < (worked ? 2 : gw_lookahead_for(round.plan->target_count)) &&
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
