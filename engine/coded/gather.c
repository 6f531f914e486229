/*
 * An allreduce with a sparse codec. The sum of all ranks' picks is no longer as sparse, so no owner
 * encodes it again: every rank sends its shards to all, and adds them up itself.
 */
#include "engine/coded/collective.h"

static bool send_shard(struct gw_channel *channel, size_t index)
{
    struct gw_turn turn = gw_turn_at(channel, gw_part_range(&channel->part, index));
    struct gw_draft draft = {.streams = channel->targets,
                             .stream_count = (size_t)channel->comm->size - 1,
                             .slot = index};
    if (!gw_part_can_send_to_all(channel, GW_FLOW_MAIN) || !gw_draft_begin(&turn, &draft))
        return false;
    turn.space->sent[index % GW_WINDOW] = gw_draft_contribute(&turn, &draft);
    return true;
}

static bool sum_shard(struct gw_channel *channel, size_t index)
{
    struct gw_turn turn = gw_turn_at(channel, gw_part_range(&channel->part, index));
    enum gw_type type = turn.coding.type, wide = gw_sum_type(type);
    uint8_t *sums = type == wide ? turn.out : turn.space->sums;
    struct gw_coded_shard poison;
    if (!gw_turn_has_all_inputs(&turn) ||
        !gw_turn_sum(&turn, &turn.space->sent[index % GW_WINDOW], sums, &poison))
        return false;
    if (poison.poison)
        gw_turn_decode(&turn, poison);
    else if (type != wide)
        gw_convert(type, turn.out, wide, sums, turn.range.count);
    gw_drop_slot(channel, index);
    return true;
}

bool gw_coded_gather_step(struct gw_channel *channel)
{
    struct gw_part *part = &channel->part;
    size_t shards = gw_part_shards(part);
    size_t *summed = &part->cursor, *sent = &part->second_cursor;
    bool greeted = gw_part_greet(channel);
    bool has_sent = *sent < gw_min(shards, *summed + GW_WINDOW / 2) && send_shard(channel, *sent);
    *sent += has_sent;
    bool has_summed = *summed < *sent && sum_shard(channel, *summed);
    *summed += has_summed;
    part->over = greeted && *summed == shards;
    return has_sent || has_summed;
}
