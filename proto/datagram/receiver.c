#include "proto/datagram/receiver.h"

#include <string.h>

enum {
    ACK_EVERY_SEGMENTS = 16,
    ACK_EVERY_BYTES = 64 * 1024,
};

void gw_dg_receiver_init(struct gw_dg_receiver *receiver, uint32_t segment_bytes, uint32_t first)
{
    receiver->segment_bytes = segment_bytes;
    receiver->span = gw_dg_span(segment_bytes);
    receiver->expected = first;
    receiver->echo = first - 1;
    receiver->ack_time = GW_DG_NEVER;
}

static bool fill_buffer(struct gw_dg_buffer *buffer, const struct gw_dg_owner *owner)
{
    if (!buffer->data)
        buffer->data = owner->calls->take(owner->context, &buffer->handle);
    return buffer->data != NULL;
}

static void drop_buffer(struct gw_dg_buffer *buffer, const struct gw_dg_owner *owner)
{
    if (buffer->data)
        owner->calls->give(owner->context, buffer->handle);
    *buffer = (struct gw_dg_buffer){0};
}

/* ---- Frames ---- */

static const uint8_t *frame_header(const struct gw_dg_receiver *receiver)
{
    return receiver->prefix + sizeof receiver->payload_bytes;
}

static enum gw_dg_failure begin_payload(struct gw_dg_receiver *receiver,
                                        const struct gw_dg_owner *owner)
{
    memcpy(&receiver->payload_bytes, receiver->prefix, sizeof receiver->payload_bytes);
    if (receiver->payload_bytes > GW_PAYLOAD_MAX)
        return GW_DG_BAD_FRAME;
    if (receiver->payload_bytes == 0)
        return GW_DG_HEALTHY;
    receiver->payload =
        owner->calls->destination(owner->context, frame_header(receiver), receiver->payload_bytes);
    if (!receiver->payload && fill_buffer(&receiver->buffer, owner))
        receiver->payload = receiver->buffer.data;
    return receiver->payload ? GW_DG_HEALTHY : GW_DG_NO_MEMORY;
}

static void deliver(struct gw_dg_receiver *receiver, const struct gw_dg_owner *owner)
{
    static _Alignas(64) const uint8_t nothing[1];
    const uint8_t *payload = receiver->payload_bytes > 0 ? receiver->payload : nothing;
    void *handle = payload == receiver->buffer.data ? receiver->buffer.handle : NULL;
    if (owner->calls->deliver(owner->context, frame_header(receiver), payload,
                              receiver->payload_bytes, handle) &&
        handle)
        receiver->buffer.data = NULL;
    receiver->filled = 0;
    receiver->payload_bytes = 0;
}

static uint32_t missing_bytes(const struct gw_dg_receiver *receiver)
{
    return GW_DG_PREFIX_BYTES + receiver->payload_bytes - receiver->filled;
}

static uint8_t *payload_end(const struct gw_dg_receiver *receiver)
{
    return receiver->payload + (receiver->filled - GW_DG_PREFIX_BYTES);
}

/* The first `placed` bytes of the segment are at the end of the payload already. */
static enum gw_dg_failure consume(struct gw_dg_receiver *receiver, const uint8_t *data,
                                  uint32_t bytes, uint32_t placed, const struct gw_dg_owner *owner)
{
    receiver->expected++;
    for (; bytes > 0; placed = 0) {
        bool in_prefix = receiver->filled < GW_DG_PREFIX_BYTES;
        uint32_t part = gw_dg_min(bytes, missing_bytes(receiver));
        if (!placed)
            memcpy(in_prefix ? receiver->prefix + receiver->filled : payload_end(receiver), data,
                   part);
        data += part;
        bytes -= part;
        receiver->filled += part;

        if (receiver->filled == GW_DG_PREFIX_BYTES) {
            enum gw_dg_failure failure = begin_payload(receiver, owner);
            if (failure)
                return failure;
        }
        if (missing_bytes(receiver) == 0)
            deliver(receiver, owner);
    }
    return GW_DG_HEALTHY;
}

/* ---- Segments that come early ---- */

struct place {
    uint16_t *bytes;
    struct gw_dg_buffer *buffer;
    size_t offset;
};

static struct place place_of(struct gw_dg_receiver *receiver, uint32_t sequence)
{
    uint32_t slot = sequence & (receiver->span - 1);
    uint32_t per_buffer = GW_PAYLOAD_MAX / receiver->segment_bytes;
    return (struct place){
        .bytes = &receiver->stashed_bytes[slot],
        .buffer = &receiver->stash[slot / per_buffer],
        .offset = (size_t)(slot % per_buffer) * receiver->segment_bytes,
    };
}

/* Without memory the segment counts as lost, and comes again. */
static void stash(struct gw_dg_receiver *receiver, const struct gw_dg_packet *packet,
                  const struct gw_dg_owner *owner)
{
    struct place place = place_of(receiver, packet->header.sequence);
    if (*place.bytes > 0 || !fill_buffer(place.buffer, owner))
        return;
    memcpy(place.buffer->data + place.offset, packet->body, packet->body_bytes);
    *place.bytes = (uint16_t)packet->body_bytes;
    place.buffer->segments++;
    receiver->stashed++;
}

static enum gw_dg_failure drain_stash(struct gw_dg_receiver *receiver,
                                      const struct gw_dg_owner *owner)
{
    enum gw_dg_failure failure = GW_DG_HEALTHY;
    while (!failure && receiver->stashed > 0) {
        struct place place = place_of(receiver, receiver->expected);
        if (*place.bytes == 0)
            break;
        failure = consume(receiver, place.buffer->data + place.offset, *place.bytes, 0, owner);
        *place.bytes = 0;
        receiver->stashed--;
        if (--place.buffer->segments == 0)
            drop_buffer(place.buffer, owner);
    }
    return failure;
}

/* ---- Packets ---- */

/* How much of a segment belongs to the payload that is arriving. */
static uint32_t continuing_bytes(const struct gw_dg_receiver *receiver,
                                 const struct gw_dg_packet *packet)
{
    if (packet->header.sequence != receiver->expected || receiver->filled < GW_DG_PREFIX_BYTES)
        return 0;
    return gw_dg_min(packet->body_bytes, missing_bytes(receiver));
}

bool gw_dg_receiver_admits(const struct gw_dg_receiver *receiver, const struct gw_dg_packet *packet)
{
    if (!(packet->header.flags & GW_DG_DATA))
        return gw_dg_verify(packet, NULL, 0);
    uint32_t continuing = continuing_bytes(receiver, packet);
    return packet->body_bytes <= receiver->segment_bytes &&
           (gw_dg_before(packet->header.sequence, receiver->expected) ||
            packet->header.sequence - receiver->expected < receiver->span) &&
           gw_dg_verify(packet, continuing ? payload_end(receiver) : NULL, continuing);
}

/* An acknowledgement waits a little for a packet to ride on, unless the sender needs it. */
static void schedule_ack(struct gw_dg_receiver *receiver, const struct gw_dg_packet *packet,
                         uint64_t now)
{
    receiver->unacked_segments++;
    receiver->unacked_bytes += packet->body_bytes;
    bool urgent = (packet->header.flags & GW_DG_URGENT) || receiver->stashed > 0 ||
                  packet->header.sequence != receiver->expected ||
                  receiver->unacked_segments >= ACK_EVERY_SEGMENTS ||
                  receiver->unacked_bytes >= ACK_EVERY_BYTES;
    receiver->ack_time = gw_dg_min(receiver->ack_time, urgent ? now : now + GW_DG_ACK_DELAY);
}

enum gw_dg_failure gw_dg_receiver_hear(struct gw_dg_receiver *receiver,
                                       const struct gw_dg_packet *packet,
                                       const struct gw_dg_owner *owner, uint64_t now)
{
    const struct gw_dg_header *header = &packet->header;
    if (!(header->flags & (GW_DG_DATA | GW_DG_PROBE)))
        return GW_DG_HEALTHY;
    if (gw_dg_before(receiver->echo, header->serial)) {
        receiver->echo = header->serial;
        receiver->echo_time = now;
    }
    schedule_ack(receiver, packet, now);

    if (!(header->flags & GW_DG_DATA) || gw_dg_before(header->sequence, receiver->expected))
        return GW_DG_HEALTHY;
    if (header->sequence != receiver->expected) {
        stash(receiver, packet, owner);
        return GW_DG_HEALTHY;
    }
    enum gw_dg_failure failure = consume(receiver, packet->body, packet->body_bytes,
                                         continuing_bytes(receiver, packet), owner);
    return failure ? failure : drain_stash(receiver, owner);
}

static uint32_t write_map(const struct gw_dg_receiver *receiver, uint8_t *map)
{
    uint32_t bit = 0;
    for (uint32_t left = receiver->stashed; left > 0; bit++) {
        if (bit % 8 == 0)
            map[bit / 8] = 0;
        if (receiver->stashed_bytes[(receiver->expected + 1 + bit) & (receiver->span - 1)] > 0) {
            map[bit / 8] |= (uint8_t)(1U << bit % 8);
            left--;
        }
    }
    return (bit + 7) / 8;
}

uint32_t gw_dg_receiver_report(struct gw_dg_receiver *receiver, struct gw_dg_header *header,
                               uint8_t *map, uint64_t now)
{
    header->ack = receiver->expected;
    header->echo = receiver->echo;
    header->delay = (uint16_t)gw_dg_min((now - receiver->echo_time) / 1000, UINT16_MAX);
    if (!map && receiver->stashed > 0) {
        header->flags |= GW_DG_PARTIAL;
        return 0;
    }
    receiver->ack_time = GW_DG_NEVER;
    receiver->unacked_segments = 0;
    receiver->unacked_bytes = 0;
    return map ? write_map(receiver, map) : 0;
}

void gw_dg_receiver_close(struct gw_dg_receiver *receiver, const struct gw_dg_owner *owner)
{
    drop_buffer(&receiver->buffer, owner);
    for (size_t i = 0; i < GW_DG_STASH_BUFFERS; i++)
        drop_buffer(&receiver->stash[i], owner);
}
