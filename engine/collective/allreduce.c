/*
 * Shard s belongs to rank s mod n. Every rank sends its input to the owner, which reduces in rank
 * order and sends the result to all. The two phases overlap, so a shard is still in cache when its
 * result comes.
 */
#include "engine/collective/steps.h"
#include "proto/codec/codec.h"

static size_t shards_owned_by(const struct gw_channel *channel, int rank)
{
    size_t ranks = (size_t)channel->comm->size;
    return (gw_part_shards(&channel->part) + ranks - 1 - (size_t)rank) / ranks;
}

static struct gw_range range_of(const struct gw_channel *channel, int owner, size_t nth)
{
    return gw_part_range(&channel->part, nth * (size_t)channel->comm->size + (size_t)owner);
}

static bool contribute(struct gw_channel *channel, int owner, size_t results_taken)
{
    const struct gw_job *job = channel->part.job;
    size_t lookahead = gw_lookahead_for((size_t)channel->comm->size - 1);
    struct gw_stream *stream = gw_part_stream(channel, owner, GW_FLOW_MAIN);
    if (!stream || stream->sent == shards_owned_by(channel, owner) ||
        stream->sent >= results_taken + lookahead || !gw_part_can_send(stream))
        return false;
    struct gw_range range = range_of(channel, owner, stream->sent);
    gw_part_send(&stream, 1, range.offset, job->in + range.offset * job->element_bytes,
                 range.count * job->element_bytes);
    return true;
}

/* In place this overwrites what we lent, but the owner has read that in order to answer. */
static bool take_result(struct gw_stream *results, int owner)
{
    const struct gw_job *job = results->channel->part.job;
    struct gw_range range = range_of(results->channel, owner, results->taken);
    if (!gw_part_expect(results, range.offset, range.count * job->element_bytes))
        return false;
    gw_part_copy_out(results, job->out + range.offset * job->element_bytes);
    return true;
}

bool gw_reduce_shard(struct gw_channel *channel, struct gw_range range, const void *own)
{
    const struct gw_job *job = channel->part.job;
    const gw_comm *comm = channel->comm;
    channel->inputs[comm->rank] = own;
    for (int rank = 0; rank < comm->size; rank++) {
        if (rank == comm->rank)
            continue;
        const struct gw_shard *shard =
            gw_part_expect(gw_part_stream(channel, rank, GW_FLOW_MAIN), range.offset,
                           range.count * job->element_bytes);
        if (!shard)
            return false;
        channel->inputs[rank] = shard->data;
    }
    gw_reduce(job->header.type, job->header.argument, job->out + range.offset * job->element_bytes,
              channel->inputs, (size_t)comm->size, range.count);
    for (int rank = 0; rank < comm->size; rank++)
        if (rank != comm->rank)
            gw_part_consume(gw_part_stream(channel, rank, GW_FLOW_MAIN));
    /* A contribution that was taken back may have spoilt the result. */
    return !gw_channel_refuses(channel, job->header.sequence);
}

static bool reduce_own(struct gw_channel *channel, size_t nth)
{
    const struct gw_job *job = channel->part.job;
    const gw_comm *comm = channel->comm;
    for (int step = 1; step < comm->size; step++) {
        channel->targets[step - 1] =
            gw_part_stream(channel, (comm->rank + step) % comm->size, GW_FLOW_RESULTS);
        if (!gw_part_can_send(channel->targets[step - 1]))
            return false;
    }
    struct gw_range range = range_of(channel, comm->rank, nth);
    size_t start = range.offset * job->element_bytes;
    if (!gw_reduce_shard(channel, range, job->in + start))
        return false;
    gw_part_send(channel->targets, (size_t)comm->size - 1, range.offset, job->out + start,
                 range.count * job->element_bytes);
    return true;
}

bool gw_allreduce_step(struct gw_channel *channel)
{
    struct gw_part *part = &channel->part;
    const gw_comm *comm = channel->comm;
    bool over = gw_part_greet(channel);
    bool worked = false;
    for (int step = 1; step < comm->size; step++) {
        int owner = (comm->rank + step) % comm->size;
        size_t owned = shards_owned_by(channel, owner);
        struct gw_stream *results = owned ? gw_part_stream(channel, owner, GW_FLOW_RESULTS) : NULL;
        if (!results)
            continue;
        worked |= contribute(channel, owner, results->taken);
        if (results->taken < owned)
            worked |= take_result(results, owner);
        over &= results->taken == owned;
    }
    size_t *reduced = &part->cursor;
    if (*reduced < shards_owned_by(channel, comm->rank) && reduce_own(channel, *reduced)) {
        ++*reduced;
        worked = true;
    }
    part->over = over && *reduced == shards_owned_by(channel, comm->rank);
    return worked;
}
