/*
 * Shard s belongs to rank s mod n. Every rank sends its input to the owner, which reduces in rank
 * order and sends the result to all. The two phases overlap, so a shard is still in cache when its
 * result comes.
 */
#include "engine/collective/steps.h"
#include "proto/codec/codec.h"

/* Owners go by a shard's place in the tensor, so that they do not depend on the lanes. */
static size_t first_shard_of(const struct gw_channel *channel, int owner)
{
    size_t ranks = (size_t)channel->comm->size;
    size_t before = channel->part.begin / channel->part.job->shard_elements;
    return ((size_t)owner + ranks - before % ranks) % ranks;
}

static size_t shards_owned_by(const struct gw_channel *channel, int owner)
{
    size_t ranks = (size_t)channel->comm->size;
    return (gw_part_shards(&channel->part) + ranks - 1 - first_shard_of(channel, owner)) / ranks;
}

static struct gw_range range_of(const struct gw_channel *channel, int owner, size_t nth)
{
    return gw_part_range(&channel->part,
                         first_shard_of(channel, owner) + nth * (size_t)channel->comm->size);
}

/* Returns whether there was work, and clears `over` while results are to come. */
static bool trade_with(struct gw_channel *channel, const struct gw_allreduce_moves *moves,
                       int owner, bool *over)
{
    size_t owned = shards_owned_by(channel, owner);
    if (owned == 0)
        return false;
    struct gw_stream *inputs = gw_part_stream(channel, owner, GW_FLOW_MAIN);
    struct gw_stream *results = gw_part_stream(channel, owner, GW_FLOW_RESULTS);
    if (!inputs || !results)
        return false;
    size_t lookahead = gw_lookahead_for((size_t)channel->comm->size - 1);
    bool worked = inputs->sent < gw_min(owned, results->taken + lookahead) &&
                  gw_part_can_send(inputs) &&
                  moves->contribute(inputs, range_of(channel, owner, inputs->sent));
    if (results->taken < owned)
        worked |= moves->take_result(results, range_of(channel, owner, results->taken));
    *over &= results->taken == owned;
    return worked;
}

bool gw_allreduce_by_owners(struct gw_channel *channel, const struct gw_allreduce_moves *moves)
{
    struct gw_part *part = &channel->part;
    const gw_comm *comm = channel->comm;
    bool over = gw_part_greet(channel);
    bool worked = false;
    for (int step = 1; step < comm->size; step++)
        worked |= trade_with(channel, moves, (comm->rank + step) % comm->size, &over);
    size_t *reduced = &part->cursor, owned = shards_owned_by(channel, comm->rank);
    if (*reduced < owned && gw_part_can_send_to_all(channel, GW_FLOW_RESULTS) &&
        moves->reduce(channel, range_of(channel, comm->rank, *reduced))) {
        ++*reduced;
        worked = true;
    }
    part->over = over && *reduced == owned;
    return worked;
}

/* ---- Without a codec ---- */

static bool contribute(struct gw_stream *owner, struct gw_range range)
{
    const struct gw_job *job = owner->channel->part.job;
    gw_part_send(&owner, 1, range.offset, job->in + range.offset * job->element_bytes,
                 range.count * job->element_bytes);
    return true;
}

/* In place this overwrites what we lent, but the owner has read that in order to answer. */
static bool take_result(struct gw_stream *owner, struct gw_range range)
{
    const struct gw_job *job = owner->channel->part.job;
    if (!gw_part_expect(owner, range.offset, range.count * job->element_bytes))
        return false;
    gw_part_copy_out(owner, job->out + range.offset * job->element_bytes);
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

static bool reduce(struct gw_channel *channel, struct gw_range range)
{
    const struct gw_job *job = channel->part.job;
    size_t start = range.offset * job->element_bytes;
    if (!gw_reduce_shard(channel, range, job->in + start))
        return false;
    gw_part_send(channel->targets, (size_t)channel->comm->size - 1, range.offset, job->out + start,
                 range.count * job->element_bytes);
    return true;
}

bool gw_allreduce_step(struct gw_channel *channel)
{
    static const struct gw_allreduce_moves moves = {contribute, reduce, take_result};
    return gw_allreduce_by_owners(channel, &moves);
}
