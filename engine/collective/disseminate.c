/*
 * Every rank learns every input in log2(n) exchanges, with as many peers. Block j of a rank's
 * collection is the input of the rank j places before it. At distance d a rank sends what it has to
 * the rank d places after it, and appends what comes from the one d places before.
 */
#include <string.h>

#include "engine/collective/steps.h"
#include "proto/codec/codec.h"

static size_t block_bytes(const struct gw_job *job)
{
    return job->header.total * job->element_bytes;
}

/* The last exchange's blocks, from `distance` on, are read where they arrived. */
static void produce(struct gw_channel *channel, const uint8_t *collection, size_t distance,
                    const uint8_t *last)
{
    const struct gw_job *job = channel->part.job;
    size_t ranks = (size_t)channel->comm->size;
    size_t bytes = block_bytes(job);
    for (size_t j = 0, rank = (size_t)channel->comm->rank; j < ranks; j++) {
        channel->inputs[rank] =
            j < distance ? collection + j * bytes : last + (j - distance) * bytes;
        rank = (rank ? rank : ranks) - 1;
    }
    if (job->header.operation == GW_OPERATION_ALLREDUCE) {
        gw_reduce(job->header.type, job->header.argument, job->out, channel->inputs, ranks,
                  job->header.total);
        return;
    }
    for (size_t rank = 0; rank < ranks; rank++)
        memcpy(job->out + rank * bytes, channel->inputs[rank], bytes);
}

static bool send_blocks(struct gw_channel *channel, struct gw_slot *slot, size_t distance,
                        size_t bytes)
{
    const gw_comm *comm = channel->comm;
    int to = (comm->rank + (int)distance) % comm->size;
    struct gw_stream *stream = gw_part_stream(channel, to, GW_FLOW_MAIN);
    if (!gw_part_can_send(stream))
        return false;
    struct gw_header header = channel->part.job->header;
    header.offset = distance;
    /* The collection only grows, so what is lent of it never changes. */
    gw_stream_send(stream, header, slot ? slot->buffer.data : NULL, bytes,
                   slot && bytes > GW_COPY_MAX ? &slot->loan : NULL);
    return true;
}

bool gw_disseminate_step(struct gw_channel *channel)
{
    struct gw_part *part = &channel->part;
    const gw_comm *comm = channel->comm;
    size_t *received = &part->cursor, *sent = &part->second_cursor;
    size_t block = block_bytes(part->job);
    struct gw_slot *slot = block > 0 ? gw_part_slot(channel, 0) : NULL;
    if (block > 0 && !slot)
        return false;
    if (slot && *sent == 0)
        memcpy(slot->buffer.data, part->job->in, block);

    for (bool worked = false;; worked = true) {
        size_t distance = (size_t)1 << *received;
        size_t bytes = gw_min(distance, (size_t)comm->size - distance) * block;
        if (*sent == *received) {
            if (!send_blocks(channel, slot, distance, bytes))
                return worked;
            ++*sent;
            worked = true;
        }
        int from = (comm->rank + comm->size - (int)distance) % comm->size;
        struct gw_stream *stream = gw_part_stream(channel, from, GW_FLOW_MAIN);
        const struct gw_shard *shard = gw_part_expect(stream, distance, bytes);
        if (!shard)
            return worked;
        part->over = 2 * distance >= (size_t)comm->size;
        if (slot && part->over)
            produce(channel, slot->buffer.data, distance, shard->data);
        else if (slot)
            memcpy(slot->buffer.data + distance * block, shard->data, bytes);
        gw_part_consume(stream);
        ++*received;
        if (part->over || gw_channel_refuses(channel, part->job->header.sequence))
            return true;
    }
}
