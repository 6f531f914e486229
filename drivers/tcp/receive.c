/*
 * Short frames are read into a link's inbox, many at a time, and delivered from there. The payload
 * of a long one is read to where the engine wants it, or into a buffer that the engine may keep,
 * along with the head of the next.
 */
#include <errno.h>
#include <string.h>

#include "drivers/tcp/link.h"

enum {
    READS_PER_POLL = 4,
    /* What follows a long payload is probably another, whose start would have to be copied. */
    LOOKAHEAD_BYTES = 4 * sizeof(struct gw_tcp_head),
};

static void deliver_long(struct gw_tcp_link *link)
{
    const struct gw_tcp_queue *queue = link->queue;
    struct gw_tcp_inbox *in = &link->in;
    struct gw_rx frame = {in->head.header, in->payload, in->head.bytes, (uintptr_t)in->buffer};
    if (!queue->host->deliver(link->config.peer, &frame) && in->buffer)
        queue->host->give_buffer(queue->lane, in->buffer);
    in->buffer = NULL;
    in->payload = NULL;
}

bool gw_tcp_release(struct gw_link *handle, uintptr_t hold)
{
    const struct gw_tcp_queue *queue = ((struct gw_tcp_link *)handle)->queue;
    queue->host->give_buffer(queue->lane, (struct gw_buffer *)hold);
    return true;
}

static void start_long(struct gw_tcp_link *link, const uint8_t *payload, size_t arrived)
{
    struct gw_tcp_inbox *in = &link->in;
    const struct gw_host *host = link->queue->host;
    in->payload = host->destination(link->config.peer, in->head.header, in->head.bytes);
    if (!in->payload && (in->buffer = host->take_buffer(link->queue->lane)))
        in->payload = in->buffer->data;
    in->filled = arrived;
    if (in->payload) {
        memcpy(in->payload, payload, arrived);
        return;
    }
    struct gw_reason why;
    gw_explain(&why, 0, "rank %d ran out of memory; give it more", link->queue->config->rank);
    gw_tcp_break(link, why.text);
}

static void refuse_stream(struct gw_tcp_link *link)
{
    struct gw_reason why;
    gw_explain(&why, 0,
               "the tcp stream from rank %d to rank %d is corrupt; check the network's error "
               "counters, and run the same version of gradwire on all ranks",
               link->config.peer_rank, link->queue->config->rank);
    gw_tcp_break(link, why.text);
}

/* Returns how many of the bytes it has dealt with, which is 0 if they are too few. */
static size_t take_frame(struct gw_tcp_link *link, const uint8_t *start, size_t bytes)
{
    struct gw_tcp_inbox *in = &link->in;
    if (bytes < sizeof in->head)
        return 0;
    memcpy(&in->head, start, sizeof in->head);
    if (in->head.bytes > GW_PAYLOAD_MAX || in->head.number != in->frames) {
        refuse_stream(link);
        return 0;
    }
    const uint8_t *payload = start + sizeof in->head;
    size_t arrived = bytes - sizeof in->head;
    if (arrived < in->head.bytes && in->head.bytes <= GW_COPY_MAX)
        return 0;
    in->frames++;
    if (arrived < in->head.bytes) {
        start_long(link, payload, arrived);
        return bytes;
    }
    link->queue->host->deliver(link->config.peer,
                               &(struct gw_rx){in->head.header, payload, in->head.bytes, 0});
    return sizeof in->head + in->head.bytes;
}

static void take_bytes(struct gw_tcp_link *link, size_t bytes)
{
    struct gw_tcp_inbox *in = &link->in;
    if (in->payload) {
        size_t missing = in->head.bytes - in->filled;
        if (bytes < missing) {
            in->filled += bytes;
            return;
        }
        bytes -= missing;
        deliver_long(link);
    }
    in->used += bytes;
    size_t at = 0;
    for (size_t step; (step = take_frame(link, in->bytes + at, in->used - at)) > 0;)
        at += step;
    in->used -= at;
    memmove(in->bytes, in->bytes + at, in->used);
}

/* `room` is how much the read could have taken. */
static ssize_t read_some(struct gw_tcp_link *link, size_t *room)
{
    struct gw_tcp_inbox *in = &link->in;
    if (!in->payload) {
        bool after_full_frame = in->head.bytes == GW_PAYLOAD_MAX && in->used < sizeof in->head;
        *room = after_full_frame ? LOOKAHEAD_BYTES : sizeof in->bytes - in->used;
        return recv(link->fd, in->bytes + in->used, *room, 0);
    }
    struct iovec parts[2] = {{in->payload + in->filled, in->head.bytes - in->filled},
                             {in->bytes, LOOKAHEAD_BYTES}};
    *room = parts[0].iov_len + parts[1].iov_len;
    return recvmsg(link->fd, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2}, 0);
}

/* The peer has most likely closed or died, which the control path reports in better words. */
static void end(struct gw_tcp_link *link, int error)
{
    if (!link->error)
        link->error = error;
    link->state = GW_TCP_ENDED;
    gw_tcp_hang_up(link);
    gw_tcp_watch(link);
}

bool gw_tcp_receive(struct gw_tcp_link *link)
{
    for (unsigned reads = 0; reads < READS_PER_POLL; reads++) {
        size_t room;
        ssize_t got = read_some(link, &room);
        if (got <= 0) {
            if (got == 0 || errno != EAGAIN)
                end(link, got == 0 ? 0 : errno);
            return reads > 0;
        }
        take_bytes(link, (size_t)got);
        if ((size_t)got < room || link->state != GW_TCP_OPEN)
            break;
    }
    return true;
}
