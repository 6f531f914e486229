/* Every rank sends its input straight to all the others. */
#include <string.h>

#include "engine/collective/steps.h"

static uint8_t *place_of(const struct gw_job *job, int rank, struct gw_range range)
{
    return job->out + ((size_t)rank * job->header.total + range.offset) * job->element_bytes;
}

static bool send_next(struct gw_channel *channel, size_t shard)
{
    const struct gw_job *job = channel->part.job;
    const gw_comm *comm = channel->comm;
    if (!gw_part_can_send_to_all(channel, GW_FLOW_MAIN))
        return false;
    struct gw_range range = gw_part_range(&channel->part, shard);
    size_t bytes = range.count * job->element_bytes;
    const uint8_t *mine = job->in + range.offset * job->element_bytes;
    gw_part_send(channel->targets, (size_t)comm->size - 1, range.offset, mine, bytes);
    if (mine != place_of(job, comm->rank, range))
        memcpy(place_of(job, comm->rank, range), mine, bytes);
    return true;
}

static bool take_next(struct gw_stream *stream)
{
    const struct gw_part *part = &stream->channel->part;
    struct gw_range range = gw_part_range(part, stream->taken);
    if (!gw_part_expect(stream, range.offset, range.count * part->job->element_bytes))
        return false;
    int rank = gw_place_of(stream->channel->comm, stream->peer->rank);
    gw_part_copy_out(stream, place_of(part->job, rank, range));
    return true;
}

bool gw_allgather_step(struct gw_channel *channel)
{
    struct gw_part *part = &channel->part;
    const gw_comm *comm = channel->comm;
    size_t shards = gw_part_shards(part);
    size_t *sent = &part->cursor;
    bool worked = *sent < shards && send_next(channel, *sent);
    *sent += worked;
    bool over = *sent == shards;
    for (int step = 1; step < comm->size; step++) {
        struct gw_stream *stream =
            gw_part_stream(channel, (comm->rank + step) % comm->size, GW_FLOW_MAIN);
        if (stream && stream->taken < shards)
            worked |= take_next(stream);
        over &= stream && stream->taken == shards;
    }
    part->over = over;
    return worked;
}
