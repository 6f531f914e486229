/* Dense copies ahead of a round, on a flow of their own: CHOCO's estimates, and the model. */
#include <string.h>

#include "engine/collective/part.h"
#include "engine/gossip/gossip.h"

struct span {
    void *data;
    size_t bytes;
};

/* Where a piece comes from or goes to. `place` is the other rank's among the sources. */
typedef struct span locate(const struct gw_piece *piece, size_t place);

struct copy {
    locate *from, *to; /* either may be NULL */
    int rank;          /* the other end, or -1 for all fresh sources */
    uint32_t life;     /* if not 0, the only life of that rank that wants it */
    uint64_t round;
    atomic_bool broken;
};

static struct span tensor(const struct gw_piece *piece, size_t place)
{
    (void)place;
    return (struct span){gw_piece_elements(piece), gw_piece_bytes(piece)};
}

static size_t estimate_bytes(const struct gw_piece *piece)
{
    const struct gw_layer *layer = piece->layer;
    return layer->method == &gw_choco ? piece->count * gw_type_size(layer->coded_type) : 0;
}

static struct span own_estimate(const struct gw_piece *piece, size_t place)
{
    (void)place;
    size_t bytes = estimate_bytes(piece);
    return (struct span){bytes ? gw_piece_state(piece, GW_OWN_ESTIMATE) : NULL, bytes};
}

static struct span their_estimate(const struct gw_piece *piece, size_t place)
{
    size_t bytes = estimate_bytes(piece);
    return (struct span){bytes ? gw_piece_estimate(piece, place) : NULL, bytes};
}

static void send_piece(struct gw_stream *stream, const struct gw_piece *piece, struct span span)
{
    struct gw_header header = stream->channel->part.job->header;
    header.offset = gw_piece_start(piece);
    gw_stream_send(stream, header, span.data, span.bytes, NULL);
}

static bool take_piece(struct gw_stream *stream, const struct gw_piece *piece, struct span span)
{
    const struct gw_shard *shard = gw_part_expect(stream, gw_piece_start(piece), GW_ANY_LENGTH);
    if (shard && shard->bytes != span.bytes)
        gw_part_reject_shard(stream);
    if (!shard || shard->bytes != span.bytes)
        return false;
    if (span.bytes > 0)
        memcpy(span.data, shard->data, span.bytes);
    gw_stream_pop(stream);
    return true;
}

static bool trade_with(struct gw_channel *channel, int rank, size_t place)
{
    const gw_gossip *gossip = channel->owner;
    struct copy *copy = channel->part.job->context;
    const struct gw_stripe *stripe = &gossip->stripes[channel->lane->index];
    const struct gw_stream *rounds = gw_part_stream(channel, rank, GW_FLOW_MAIN);
    struct gw_stream *stream = gw_part_stream(channel, rank, GW_FLOW_GREETING);
    if (!rounds || !stream)
        return false;
    bool over =
        gw_stream_is_over(rounds) || (copy->life && copy->life != rounds->peer->incarnation);
    bool worked = false;
    bool sending = copy->from && stream->sent < stripe->piece_count && !over;
    bool taking = copy->to && stream->taken < stripe->piece_count;
    if (taking && over && !gw_stream_peek(stream)) {
        atomic_store(&copy->broken, true);
        taking = false;
    }
    if (sending && gw_part_can_send(stream)) {
        const struct gw_piece *piece = &stripe->pieces[stream->sent];
        send_piece(stream, piece, copy->from(piece, place));
        worked = true;
    }
    if (taking) {
        const struct gw_piece *piece = &stripe->pieces[stream->taken];
        worked |= take_piece(stream, piece, copy->to(piece, place));
    }
    channel->part.over &= !sending && !taking;
    return worked;
}

static bool step(struct gw_channel *channel)
{
    gw_gossip *gossip = channel->owner;
    const struct copy *copy = channel->part.job->context;
    bool worked = false;
    if (copy->rank >= 0 && !copy->to && channel->lane->index == 0 && !channel->part.greeted) {
        channel->part.greeted = true;
        gw_talk_announce_model(gossip, copy->rank, copy->life, copy->round);
    }
    channel->part.over = true;
    if (copy->rank >= 0)
        return trade_with(channel, copy->rank, 0);
    for (size_t i = 0; i < gossip->mender.plan.source_count; i++)
        if (gossip->is_fresh[i])
            worked |= trade_with(channel, gossip->mender.plan.sources[i].rank, i);
    return worked;
}

static int run(gw_gossip *gossip, struct copy *copy)
{
    struct gw_job job = {
        .step = step, .lanes = gossip->stripe_count, .context = copy, .is_prelude = true};
    return gw_gossip_run_job(gossip, copy->round, &job);
}

int gw_copy_estimates(gw_gossip *gossip, uint64_t round)
{
    return run(gossip, &(struct copy){own_estimate, their_estimate, -1, 0, round, false});
}

int gw_copy_model_to(gw_gossip *gossip, uint64_t round, int rank, uint32_t life)
{
    return run(gossip, &(struct copy){tensor, NULL, rank, life, round, false});
}

int gw_copy_model_from(gw_gossip *gossip, uint64_t round, int rank, bool *whole)
{
    struct copy copy = {NULL, tensor, rank, 0, round, false};
    int error = run(gossip, &copy);
    *whole = !error && !atomic_load(&copy.broken);
    return error;
}
