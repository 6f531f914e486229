#include <stdlib.h>
#include <string.h>

#include "engine/collective/channel.h"

struct gw_stream *gw_stream_of(struct gw_channel *channel, int rank, enum gw_flow flow)
{
    struct gw_stream **place = &channel->by_rank[(size_t)rank * GW_FLOWS + flow];
    if (*place)
        return *place;
    struct gw_peer *peer =
        channel->outlived[rank] ? channel->outlived[rank] : gw_peer_of(channel->lane, rank);
    struct gw_stream *stream = peer ? calloc(1, sizeof *stream) : NULL;
    if (!stream)
        return NULL;
    gw_count_allocation(&channel->lane->comm->allocations);
    stream->channel = channel;
    stream->peer = peer;
    stream->flow = flow;
    stream->credits = GW_WINDOW;
    gw_list_init(&stream->in_filled);
    gw_list_init(&stream->in_unsent);
    gw_list_append(&channel->streams, &stream->in_channel);
    gw_peer_want(peer);
    return *place = stream;
}

static void *block_of(const struct gw_shard *shard)
{
    return (void *)(shard->data - GW_BLOCK_HEAD);
}

static const uint8_t *copy_of(struct gw_stream *stream, const void *payload, size_t bytes)
{
    void *block = gw_block_take(&stream->channel->lane->cache, bytes);
    if (block)
        return memcpy(gw_block_payload(block), payload, bytes);
    gw_peer_out_of_memory(stream->peer);
    return NULL;
}

static bool discard(struct gw_stream *stream, const struct gw_shard *shard)
{
    if (shard->hold)
        return gw_peer_release(stream->peer, shard->hold);
    if (shard->data)
        gw_block_give(&stream->channel->lane->cache, block_of(shard), shard->bytes);
    return true;
}

static void note_if_empty(struct gw_stream *stream)
{
    if (stream->consumed == stream->received)
        gw_list_remove(&stream->in_filled);
}

/* Keep the shards before position `end`. */
static void truncate_inbox(struct gw_stream *stream, unsigned end)
{
    while (stream->received != end)
        discard(stream, &stream->inbox[--stream->received % GW_WINDOW]);
    note_if_empty(stream);
}

static void send_with_credit(struct gw_stream *stream, struct gw_header *header,
                             const void *payload, size_t bytes, struct gw_loan *loan)
{
    header->channel = stream->channel->id;
    header->flow = stream->flow;
    header->credit = stream->owed;
    stream->owed = 0;
    gw_peer_send(stream->peer, header, payload, bytes, loan);
}

static void owe_credit(struct gw_stream *stream)
{
    /* Most credit rides on shards that go the other way. */
    if (++stream->owed >= GW_WINDOW / 2)
        send_with_credit(stream, &(struct gw_header){.kind = GW_FRAME_CREDIT}, NULL, 0, NULL);
}

static bool is_stale(const struct gw_stream *stream, uint32_t sequence)
{
    const struct gw_channel *channel = stream->channel;
    if (channel->forgives && gw_is_later(channel->floor, sequence))
        return true;
    return stream->has_passed && !gw_is_later(sequence, stream->passed) &&
           !(channel->part.job && channel->part.job->header.sequence == sequence);
}

static void hear_word(struct gw_stream *stream, const struct gw_header *header)
{
    _Atomic uint64_t *passed = stream->channel->passed;
    if (header->argument == GW_WORD_HELD_UP)
        stream->excused = header->sequence + 1;
    const struct gw_job *job = stream->channel->part.job;
    if (header->argument != GW_WORD_PASSED || !passed ||
        (job && gw_is_later(job->header.sequence, header->sequence)))
        return;
    stream->has_passed = true;
    stream->passed = header->sequence;
    uint64_t known = atomic_load(passed);
    while ((!known || gw_is_later(header->sequence, (uint32_t)known)) &&
           !atomic_compare_exchange_weak(passed, &known, (1ULL << 32) + header->sequence))
        continue;
}

bool gw_stream_deliver(struct gw_stream *stream, const struct gw_header *header,
                       const struct gw_rx *frame)
{
    if (header->credit > GW_WINDOW - stream->credits)
        return gw_peer_reject(stream->peer, "credit for shards that it was not sent");
    stream->credits += header->credit;
    if (header->kind == GW_FRAME_END)
        stream->ended = true;
    if (header->credit > 0 || stream->ended)
        gw_stall_set(stream->peer, &stream->stalled, false);
    if (header->kind == GW_FRAME_CREDIT && header->argument)
        hear_word(stream, header);
    if (header->kind == GW_FRAME_END || header->kind == GW_FRAME_CREDIT ||
        gw_channel_refuses(stream->channel, header->sequence))
        return false;
    if (stream->received - stream->consumed == GW_WINDOW)
        return gw_peer_reject(stream->peer, "a shard without credit");
    if (stream->channel->forgives && is_stale(stream, header->sequence)) {
        owe_credit(stream);
        return false;
    }

    struct gw_shard shard = {.header = *header, .bytes = frame->bytes};
    if (frame->bytes > 0) {
        shard.hold = frame->hold;
        shard.data = shard.hold ? frame->payload : copy_of(stream, frame->payload, frame->bytes);
        if (!shard.data)
            return false;
    }
    stream->inbox[stream->received++ % GW_WINDOW] = shard;
    if (gw_list_empty(&stream->in_filled))
        gw_list_append(&stream->channel->filled, &stream->in_filled);
    return shard.hold != 0;
}

static void count_raw(struct gw_stream *stream, enum gw_direction direction, uint64_t offset,
                      size_t bytes)
{
    const struct gw_job *job = stream->channel->part.job;
    bool coded = job && job->codec_name;
    if (coded && stream->flow == GW_FLOW_GREETING)
        return;
    if (coded)
        bytes = gw_min(job->shard_elements, job->header.total - offset) * job->element_bytes;
    stream->peer->meter.traffic[direction].raw_bytes += bytes;
}

void gw_stream_send(struct gw_stream *stream, struct gw_header header, const void *payload,
                    size_t bytes, struct gw_loan *loan)
{
    count_raw(stream, GW_SENT, header.offset, bytes);
    stream->credits--;
    stream->sent++;
    send_with_credit(stream, &header, payload, bytes, loan);
    stream->mark = stream->peer->sent;
    if (!gw_peer_has_accepted(stream->peer, stream->mark) && gw_list_empty(&stream->in_unsent))
        gw_list_append(&stream->channel->unsent, &stream->in_unsent);
}

void gw_stream_tell(struct gw_stream *stream, enum gw_word word, uint32_t sequence)
{
    struct gw_header header = {.kind = GW_FRAME_CREDIT, .argument = word, .sequence = sequence};
    send_with_credit(stream, &header, NULL, 0, NULL);
}

bool gw_stream_pop(struct gw_stream *stream)
{
    const struct gw_shard *shard = &stream->inbox[stream->consumed++ % GW_WINDOW];
    count_raw(stream, GW_RECEIVED, shard->header.offset, shard->bytes);
    bool intact = discard(stream, shard);
    stream->taken++;
    note_if_empty(stream);
    owe_credit(stream);
    return intact;
}

void gw_stream_purge(struct gw_stream *stream)
{
    while (gw_stream_peek(stream) && is_stale(stream, gw_stream_peek(stream)->header.sequence)) {
        discard(stream, &stream->inbox[stream->consumed++ % GW_WINDOW]);
        owe_credit(stream);
    }
    unsigned end = stream->consumed;
    while (end != stream->received &&
           !gw_channel_refuses(stream->channel, stream->inbox[end % GW_WINDOW].header.sequence))
        end++;
    truncate_inbox(stream, end);
    if (stream->ended)
        gw_stream_detach(stream);
}

void gw_stream_detach(struct gw_stream *stream)
{
    for (unsigned at = stream->consumed; at != stream->received; at++) {
        struct gw_shard *shard = &stream->inbox[at % GW_WINDOW];
        if (!shard->hold)
            continue;
        shard->data = copy_of(stream, shard->data, shard->bytes);
        bool intact = gw_peer_release(stream->peer, shard->hold);
        shard->hold = 0;
        if (!intact || !shard->data) {
            truncate_inbox(stream, at);
            return;
        }
    }
}

void gw_stream_free(struct gw_stream *stream)
{
    gw_stall_set(stream->peer, &stream->stalled, false);
    truncate_inbox(stream, stream->consumed);
    free(stream);
}
