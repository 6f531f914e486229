/*
 * Whom a round with a deadline stops waiting for. A neighbour that is itself waiting for a
 * straggler says so and gets twice the time, or else one straggler would make all ranks late for
 * each other.
 */
#include "engine/collective/part.h"
#include "engine/gossip/gossip.h"

static uint32_t sequence_of(const struct gw_stream *stream)
{
    return stream->channel->part.job->header.sequence;
}

static bool is_under_way(const struct gw_stream *stream)
{
    uint32_t sequence = sequence_of(stream);
    return stream->taken > 0 || stream->excused == sequence || stream->excused == sequence + 1;
}

bool gw_late_give_up(struct gw_stream *stream)
{
    unsigned ticks = stream->channel->part.ticks;
    if (!stream->given_up && !stream->has_passed &&
        ticks >= (is_under_way(stream) || gw_stream_peek(stream) ? GW_TICKS : GW_TICKS / 2)) {
        stream->given_up = true;
        gw_stream_tell(stream, GW_WORD_PASSED, sequence_of(stream));
    }
    return stream->given_up || stream->has_passed;
}

bool gw_late_source(struct gw_stream *stream)
{
    if (stream->given_up)
        return true;
    const struct gw_shard *shard = gw_stream_peek(stream);
    if (shard)
        return gw_is_later(shard->header.sequence, sequence_of(stream));
    return !gw_stream_is_over(stream) && gw_late_give_up(stream);
}

void gw_late_excuse(struct gw_channel *channel, const struct gw_plan *plan)
{
    channel->part.greeted = true;
    for (size_t i = 0; i < plan->target_count; i++) {
        struct gw_stream *stream = gw_part_stream(channel, plan->targets[i].rank, GW_FLOW_MAIN);
        if (stream && !gw_stream_is_over(stream))
            gw_stream_tell(stream, GW_WORD_HELD_UP, sequence_of(stream));
    }
}

void gw_late_catch_up(gw_gossip *gossip)
{
    if (!gossip->deadline || !atomic_load_explicit(&gossip->passed, memory_order_relaxed))
        return;
    uint32_t resume = (uint32_t)atomic_exchange(&gossip->passed, 0) + 1;
    uint32_t next = gw_sequence_of(gossip, gossip->next_round);
    if (gw_is_later(resume, next))
        gw_gossip_go_to_round(gossip, gossip->next_round + (resume - next));
}
