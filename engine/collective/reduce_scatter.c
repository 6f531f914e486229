/* Every rank sends each block of its input straight to the rank that reduces it. */
#include "engine/collective/steps.h"
#include "proto/codec/codec.h"

static const uint8_t *input_for(const struct gw_job *job, int rank, struct gw_range range)
{
    return job->in + ((size_t)rank * job->header.total + range.offset) * job->element_bytes;
}

static bool reduce_next(struct gw_channel *channel, size_t shard)
{
    const struct gw_job *job = channel->part.job;
    struct gw_range range = gw_part_range(&channel->part, shard);
    return gw_reduce_shard(channel, range, input_for(job, channel->comm->rank, range));
}

bool gw_reduce_scatter_step(struct gw_channel *channel)
{
    struct gw_part *part = &channel->part;
    const gw_comm *comm = channel->comm;
    size_t shards = gw_part_shards(part);
    size_t *reduced = &part->cursor;
    size_t allowed = gw_min(shards, *reduced + gw_lookahead_for((size_t)comm->size - 1));
    bool over = gw_part_greet(channel);
    bool worked = false;
    for (int step = 1; shards > 0 && step < comm->size; step++) {
        int owner = (comm->rank + step) % comm->size;
        struct gw_stream *stream = gw_part_stream(channel, owner, GW_FLOW_MAIN);
        if (stream && stream->sent < allowed && gw_part_can_send(stream)) {
            struct gw_range range = gw_part_range(part, stream->sent);
            gw_part_send(&stream, 1, range.offset, input_for(part->job, owner, range),
                         range.count * part->job->element_bytes);
            worked = true;
        }
        over &= stream && stream->sent == shards;
    }
    if (*reduced < shards && reduce_next(channel, *reduced)) {
        ++*reduced;
        worked = true;
    }
    part->over = over && *reduced == shards;
    return worked;
}
