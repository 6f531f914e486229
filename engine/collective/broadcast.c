/* Shards flow down a binary tree, in which a rank's place is its distance after the root. */
#include "engine/collective/steps.h"

static int rank_at(const struct gw_channel *channel, int place)
{
    return (place + (int)channel->part.job->header.argument) % channel->comm->size;
}

static int own_place(const struct gw_channel *channel)
{
    const gw_comm *comm = channel->comm;
    return (comm->rank + comm->size - (int)channel->part.job->header.argument) % comm->size;
}

struct gw_stream *gw_broadcast_parent(struct gw_channel *channel)
{
    return gw_part_stream(channel, rank_at(channel, (own_place(channel) - 1) / 2), GW_FLOW_MAIN);
}

bool gw_broadcast_children(struct gw_channel *channel, size_t *count)
{
    int first = 2 * own_place(channel) + 1;
    *count = 0;
    for (int child = first; child <= first + 1 && child < channel->comm->size; child++) {
        channel->targets[*count] = gw_part_stream(channel, rank_at(channel, child), GW_FLOW_MAIN);
        if (!gw_part_can_send(channel->targets[(*count)++]))
            return false;
    }
    return true;
}

static bool take_from_parent(struct gw_channel *channel, size_t shard_index)
{
    const struct gw_job *job = channel->part.job;
    struct gw_range range = gw_part_range(&channel->part, shard_index);
    struct gw_stream *parent = gw_broadcast_parent(channel);
    if (!gw_part_expect(parent, range.offset, range.count * job->element_bytes))
        return false;
    gw_part_copy_out(parent, job->out + range.offset * job->element_bytes);
    /* A shard that was taken back must go no further. */
    return !gw_channel_refuses(channel, job->header.sequence);
}

static bool send_to_children(struct gw_channel *channel, size_t shard_index)
{
    const struct gw_job *job = channel->part.job;
    size_t count;
    if (!gw_broadcast_children(channel, &count))
        return false;
    struct gw_range range = gw_part_range(&channel->part, shard_index);
    if (count > 0)
        gw_part_send(channel->targets, count, range.offset,
                     job->out + range.offset * job->element_bytes,
                     range.count * job->element_bytes);
    return true;
}

bool gw_broadcast_step(struct gw_channel *channel)
{
    struct gw_part *part = &channel->part;
    size_t shards = gw_part_shards(part);
    size_t *have = &part->cursor, *passed_on = &part->second_cursor;
    bool greeted = gw_part_greet(channel);
    if (own_place(channel) == 0)
        *have = shards;
    bool took = *have < shards && take_from_parent(channel, *have);
    *have += took;
    bool sent = *passed_on < *have && send_to_children(channel, *passed_on);
    *passed_on += sent;
    part->over = greeted && *passed_on == shards;
    return took || sent;
}
