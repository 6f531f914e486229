/* An allreduce with a dense codec: inputs travel encoded to a shard's owner, and its result back.
 */
#include "engine/coded/collective.h"

static bool contribute(struct gw_stream *owner, struct gw_range range)
{
    struct gw_turn turn = gw_turn_at(owner->channel, range);
    struct gw_draft draft = {.streams = &owner, .stream_count = 1};
    if (!gw_draft_begin(&turn, &draft))
        return false;
    gw_draft_contribute(&turn, &draft);
    gw_drop_slot(turn.channel, draft.slot);
    return true;
}

static bool take_result(struct gw_stream *owner, struct gw_range range)
{
    struct gw_turn turn = gw_turn_at(owner->channel, range);
    return gw_turn_take(&turn, owner);
}

/* All inputs are decoded first, so that the reduction is that of gw_allreduce(). */
static bool reduce_lossless(const struct gw_turn *turn, const struct gw_draft *draft,
                            struct gw_coded_shard *result)
{
    struct gw_channel *channel = turn->channel;
    const struct gw_job *job = channel->part.job;
    const gw_comm *comm = channel->comm;
    for (int rank = 0; rank < comm->size; rank++) {
        struct gw_turn aside = *turn;
        aside.out = turn->space->decoded + (size_t)rank * GW_PAYLOAD_MAX;
        channel->inputs[rank] = aside.out;
        if (rank != comm->rank &&
            !gw_turn_take(&aside, gw_part_stream(channel, rank, GW_FLOW_MAIN)))
            return false;
    }
    channel->inputs[comm->rank] = job->in + turn->range.offset * job->element_bytes;
    gw_reduce(job->header.type, job->header.argument, turn->out, channel->inputs,
              (size_t)comm->size, turn->range.count);
    *result = (struct gw_coded_shard){
        .data = draft->room, .bytes = (size_t)gw_encode(&turn->coding, turn->out, draft->room)};
    return true;
}

/* Encode the sums, and take the decoded values as the others will. */
static struct gw_coded_shard round_sums(const struct gw_turn *turn, const struct gw_draft *draft)
{
    const struct gw_workspace *space = turn->space;
    enum gw_type type = turn->coding.type, wide = gw_sum_type(type);
    if (type != wide)
        gw_convert(type, space->spare, wide, space->sums, turn->range.count);
    ptrdiff_t bytes =
        gw_encode(&turn->coding, type == wide ? space->sums : space->spare, draft->room);
    struct gw_coded_shard sum_poison = {.poison = true, .culprit = GW_CULPRIT_SUM};
    if (bytes < 0) {
        /* Our own input has not met the codec yet, and may be the cause. */
        struct gw_coded_shard own = gw_draft_encode(turn, draft);
        return own.poison ? own : sum_poison;
    }
    struct gw_coded_shard result = {.data = draft->room, .bytes = (size_t)bytes};
    bool kept = gw_turn_decode(turn, result) &&
                gw_pass_keep_rest_of_sums(turn->pass, space, turn->range, turn->out,
                                          1 / gw_turn_weight(turn));
    return kept ? result : sum_poison;
}

static bool reduce_lossy(const struct gw_turn *turn, const struct gw_draft *draft,
                         struct gw_coded_shard *result)
{
    if (!gw_turn_sum(turn, NULL, turn->space->sums, result))
        return false;
    if (!result->poison)
        *result = round_sums(turn, draft);
    if (result->poison)
        gw_turn_decode(turn, *result);
    return true;
}

static bool reduce(struct gw_channel *channel, struct gw_range range)
{
    struct gw_turn turn = gw_turn_at(channel, range);
    struct gw_draft draft = {.streams = channel->targets,
                             .stream_count = (size_t)channel->comm->size - 1};
    struct gw_coded_shard result;
    if (!gw_turn_has_all_inputs(&turn) || !gw_draft_begin(&turn, &draft) ||
        !(turn.coding.codec->lossy ? reduce_lossy : reduce_lossless)(&turn, &draft, &result))
        return false;
    /* A contribution that was taken back may have spoilt the result. */
    if (gw_channel_refuses(channel, channel->part.job->header.sequence))
        return false;
    gw_draft_send(&turn, &draft, result);
    gw_drop_slot(channel, draft.slot);
    return true;
}

bool gw_coded_allreduce_step(struct gw_channel *channel)
{
    static const struct gw_allreduce_moves moves = {contribute, reduce, take_result};
    return gw_allreduce_by_owners(channel, &moves);
}
