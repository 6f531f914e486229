/* Frames gather in a link's outbox, and a flush writes them with one system call. */
#include <errno.h>
#include <string.h>
#include <sys/epoll.h>

#include "drivers/tcp/link.h"

enum {
    GATHER_BYTES = 512 * 1024
};

static void add_piece(struct gw_tcp_outbox *out, const void *start, size_t bytes, void *loan)
{
    out->pieces[out->count] = (struct iovec){(void *)start, bytes};
    out->loans[out->count++] = loan;
    out->loan_count += loan != NULL;
}

static void add_copy(struct gw_tcp_outbox *out, const void *data, size_t bytes)
{
    uint8_t *place = memcpy(out->bytes + out->used, data, bytes);
    out->used += bytes;
    if (out->count > out->written && !out->loans[out->count - 1])
        out->pieces[out->count - 1].iov_len += bytes;
    else
        add_piece(out, place, bytes, NULL);
}

int gw_tcp_send(struct gw_link *handle, const struct gw_tx *frame)
{
    struct gw_tcp_link *link = (struct gw_tcp_link *)handle;
    struct gw_tcp_outbox *out = &link->out;
    if (link->state != GW_TCP_OPEN)
        return -EAGAIN;
    size_t copied = frame->loan ? 0 : frame->bytes;
    if (out->count + 2 > GW_TCP_PIECES_MAX ||
        out->used + sizeof(struct gw_tcp_head) + copied > sizeof out->bytes) {
        out->refused = true;
        return -EAGAIN;
    }
    struct gw_tcp_head head = {.bytes = frame->bytes, .number = out->frames++};
    memcpy(head.header, frame->header, sizeof head.header);
    add_copy(out, &head, sizeof head);
    if (frame->loan)
        add_piece(out, frame->payload, frame->bytes, frame->loan);
    else if (copied > 0)
        add_copy(out, frame->payload, copied);
    out->bytes_accepted += sizeof head + frame->bytes;
    out->growing = frame->bytes == GW_PAYLOAD_MAX;
    if (!link->is_busy) {
        link->is_busy = true;
        link->next_busy = link->queue->busy;
        link->queue->busy = link;
    }
    return 0;
}

void gw_tcp_set_blocked(struct gw_tcp_link *link, bool blocked)
{
    struct epoll_event event = {EPOLLIN | (blocked ? EPOLLOUT : 0), {.ptr = link}};
    link->out.blocked = blocked;
    epoll_ctl(link->queue->events, EPOLL_CTL_MOD, link->fd, &event);
}

static void advance(struct gw_tcp_outbox *out, size_t bytes)
{
    out->bytes_written += bytes;
    while (out->written < out->count && bytes >= out->pieces[out->written].iov_len)
        bytes -= out->pieces[out->written++].iov_len;
    if (bytes > 0) {
        struct iovec *rest = &out->pieces[out->written];
        *rest = (struct iovec){(uint8_t *)rest->iov_base + bytes, rest->iov_len - bytes};
    }
}

/* After an error the link reads on, so that what did arrive is delivered, and then ends. */
static void write_out(struct gw_tcp_link *link)
{
    struct gw_tcp_outbox *out = &link->out;
    struct iovec *first = &out->pieces[out->written];
    struct msghdr message = {.msg_iov = first, .msg_iovlen = out->count - out->written};
    ssize_t sent = message.msg_iovlen == 1
                       ? send(link->fd, first->iov_base, first->iov_len, MSG_NOSIGNAL)
                       : sendmsg(link->fd, &message, MSG_NOSIGNAL);
    if (sent > 0)
        advance(out, (size_t)sent);
    else if (errno != EAGAIN && !link->error)
        link->error = errno;
    if (out->written < out->count)
        gw_tcp_set_blocked(link, true);
    gw_tcp_watch(link);
}

/* Take the link at *place off the busy list, with an empty outbox. */
static void start_again(struct gw_tcp_link **place)
{
    struct gw_tcp_link *link = *place;
    link->out.returned = link->out.written = link->out.count = 0;
    link->out.used = 0;
    link->out.refused = link->is_busy = false;
    *place = link->next_busy;
}

/* Shards come one a turn, and the kernel takes several for little more than the cost of one. */
static bool expects_more(const struct gw_tcp_link *link)
{
    const struct gw_tcp_outbox *out = &link->out;
    return out->growing && link->queue->is_turning &&
           out->bytes_accepted - out->bytes_written < GATHER_BYTES;
}

bool gw_tcp_flush(struct gw_queue *handle)
{
    struct gw_tcp_queue *queue = (struct gw_tcp_queue *)handle;
    bool waiting = false;
    for (struct gw_tcp_link **place = &queue->busy, *link; (link = *place);) {
        struct gw_tcp_outbox *out = &link->out;
        if (link->state == GW_TCP_OPEN && out->written < out->count) {
            if (!out->blocked && !expects_more(link))
                write_out(link);
            out->growing = false;
            waiting |= out->written < out->count;
        }
        /* Of returned loans and new room, the engine must hear in a poll. */
        if (out->written == out->count && out->loan_count == 0 && !out->refused)
            start_again(place);
        else
            place = &link->next_busy;
    }
    queue->is_turning = false;
    return waiting;
}

static void return_loans(struct gw_tcp_link *link, unsigned end)
{
    struct gw_tcp_outbox *out = &link->out;
    for (; out->returned < end; out->returned++) {
        if (!out->loans[out->returned])
            continue;
        out->loan_count--;
        link->queue->host->returned(link->config.peer, out->loans[out->returned]);
    }
}

bool gw_tcp_retire(struct gw_tcp_queue *queue)
{
    bool gained = false;
    for (struct gw_tcp_link **place = &queue->busy, *link; (link = *place);) {
        gained |= link->out.returned < link->out.written;
        return_loans(link, link->out.written);
        if (link->out.written == link->out.count)
            start_again(place);
        else
            place = &link->next_busy;
    }
    return gained;
}

bool gw_tcp_can_retire(const struct gw_tcp_queue *queue)
{
    for (const struct gw_tcp_link *link = queue->busy; link; link = link->next_busy)
        if (link->out.returned < link->out.written)
            return true;
    return false;
}

void gw_tcp_drop_outbox(struct gw_tcp_link *link)
{
    return_loans(link, link->out.count);
    struct gw_tcp_link **place = &link->queue->busy;
    while (*place && *place != link)
        place = &(*place)->next_busy;
    if (*place)
        start_again(place);
}
