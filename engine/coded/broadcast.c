/* The root encodes each shard once, and it flows down the tree as it is. */
#include <string.h>

#include "engine/coded/collective.h"

static bool start_shard(const struct gw_turn *turn, struct gw_draft *draft)
{
    if (!gw_draft_begin(turn, draft))
        return false;
    struct gw_coded_shard shard = gw_draft_encode(turn, draft);
    gw_draft_send(turn, draft, shard);
    if (turn->coding.codec->lossy)
        gw_turn_decode(turn, shard);
    if (!shard.poison)
        gw_pass_keep_undelivered(turn->pass, turn->range, turn->out);
    gw_drop_slot(turn->channel, draft->slot);
    return true;
}

static bool relay_shard(const struct gw_turn *turn, struct gw_draft *draft)
{
    struct gw_channel *channel = turn->channel;
    struct gw_stream *parent = gw_broadcast_parent(channel);
    if (draft->stream_count == 0)
        return gw_turn_take(turn, parent);
    struct gw_coded_shard shard;
    if (!gw_turn_expect(turn, parent, &shard) || !gw_draft_begin(turn, draft))
        return false;
    /* It fits: our first shard has the codec's name before it, just as the parent's had. */
    if (shard.bytes > 0)
        shard.data = memcpy(draft->room, shard.data, shard.bytes);
    gw_part_consume(parent);
    /* A shard that was taken back must go no further. */
    if (gw_channel_refuses(channel, channel->part.job->header.sequence))
        return false;
    gw_draft_send(turn, draft, shard);
    if (!gw_turn_decode(turn, shard))
        gw_part_reject_shard(parent);
    gw_drop_slot(channel, draft->slot);
    return true;
}

static bool move_shard(struct gw_channel *channel, size_t index)
{
    struct gw_turn turn = gw_turn_at(channel, gw_part_range(&channel->part, index));
    struct gw_draft draft = {.streams = channel->targets};
    if (!gw_broadcast_children(channel, &draft.stream_count))
        return false;
    bool is_root = channel->comm->rank == (int)channel->part.job->header.argument;
    return is_root ? start_shard(&turn, &draft) : relay_shard(&turn, &draft);
}

bool gw_coded_broadcast_step(struct gw_channel *channel)
{
    struct gw_part *part = &channel->part;
    size_t shards = gw_part_shards(part), *moved = &part->cursor;
    bool greeted = gw_part_greet(channel);
    bool worked = *moved < shards && move_shard(channel, *moved);
    *moved += worked;
    part->over = greeted && *moved == shards;
    return worked;
}
