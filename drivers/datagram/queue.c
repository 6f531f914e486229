#include <errno.h>

#include "drivers/datagram/internal.h"

enum {
    TURN_BYTES = 128 * 1024, /* that one link may send before the next has its turn */
    PERIOD_SHIFT = 24,       /* periods of 17 ms, which is longer than a grant lasts */
    JAM_RETRY = 50 * 1000,   /* nanoseconds */
};

static void mark_busy(struct gw_datagram_link *link)
{
    if (link->is_busy)
        return;
    link->is_busy = true;
    link->next_busy = link->queue->busy;
    link->queue->busy = link;
}

int gw_datagram_send(struct gw_link *opaque, const struct gw_tx *frame)
{
    struct gw_datagram_link *link = (struct gw_datagram_link *)opaque;
    if (link->heard != GW_DG_READY || !gw_datagram_is_ready(link) ||
        !gw_dg_send(&link->connection, frame->header, frame->payload, frame->bytes, frame->loan))
        return -EAGAIN;
    mark_busy(link);
    return 0;
}

/* ---- Input ---- */

static void start_period(struct gw_datagram_queue *queue, uint64_t now)
{
    uint64_t period = now >> PERIOD_SHIFT;
    if (period == queue->period)
        return;
    queue->earlier_senders = period == queue->period + 1 ? queue->senders : 0;
    queue->senders = 0;
    queue->period = period;
}

void gw_datagram_input(struct gw_datagram_queue *queue, const uint8_t *data, size_t bytes,
                       uint64_t now)
{
    struct gw_dg_packet packet;
    if (!gw_dg_parse(data, bytes, &packet))
        return;
    size_t slot = packet.header.connection % GW_DATAGRAM_SLOTS_MAX;
    struct gw_datagram_link *link = slot < queue->slots ? queue->links[slot] : NULL;
    if (!link || !gw_datagram_is_ready(link) || !gw_dg_read(&link->connection, &packet, now))
        return;
    mark_busy(link);
    start_period(queue, now);
    if ((packet.header.flags & GW_DG_DATA) && link->period != queue->period) {
        link->period = queue->period;
        queue->senders++;
    }
}

/* ---- Output ---- */

static size_t fair_share(const struct gw_datagram_link *link)
{
    const struct gw_datagram_queue *queue = link->queue;
    bool counted = link->period + 1 >= queue->period;
    size_t senders = gw_dg_max(queue->senders, queue->earlier_senders) + !counted;
    return queue->capacity / gw_dg_max(senders, 1);
}

/* Returns whether the link sent anything. */
static bool take_turn(struct gw_datagram_link *link, uint64_t now)
{
    const struct gw_wire *wire = link->queue->wire;
    size_t sent = 0;
    while (sent < TURN_BYTES && gw_dg_advance(&link->connection, now)) {
        uint8_t *packet = wire->reserve(link);
        if (!packet) {
            link->queue->jammed = true;
            break;
        }
        if (sent == 0)
            gw_dg_grant(&link->connection, fair_share(link));
        size_t bytes = gw_dg_write(&link->connection, packet, now);
        wire->commit(link, bytes);
        sent += bytes;
    }
    return sent > 0;
}

/* On a full wire the first link would always win, so the order turns. */
static void rotate(struct gw_datagram_queue *queue, struct gw_datagram_link **end)
{
    struct gw_datagram_link *first = queue->busy;
    if (!first || !first->next_busy)
        return;
    queue->busy = first->next_busy;
    first->next_busy = NULL;
    *end = first;
}

static bool serve_links(struct gw_datagram_queue *queue, uint64_t now)
{
    bool happened = false;
    struct gw_datagram_link **at = &queue->busy;
    queue->jammed = false;
    while (*at) {
        struct gw_datagram_link *link = *at;
        happened |= take_turn(link, now);
        if (link->connection.failure && !link->broken)
            gw_datagram_report(link);
        link->is_busy = gw_dg_deadline(&link->connection) != GW_DG_NEVER;
        if (link->is_busy)
            at = &link->next_busy;
        else
            *at = link->next_busy;
    }
    if (happened)
        rotate(queue, at);
    queue->jammed |= queue->wire->transmit(queue);
    return happened;
}

bool gw_datagram_serve(struct gw_datagram_queue *queue, uint64_t now)
{
    bool happened = serve_links(queue, now) || queue->news;
    queue->news = false;
    return happened;
}

static uint64_t earliest_deadline(const struct gw_datagram_queue *queue)
{
    uint64_t deadline = GW_NEVER;
    for (const struct gw_datagram_link *link = queue->busy; link; link = link->next_busy)
        deadline = gw_dg_min(deadline, gw_dg_deadline(&link->connection));
    return deadline;
}

/* Ends because no window opens without input. */
static void send_all(struct gw_datagram_queue *queue, uint64_t now)
{
    while (serve_links(queue, now) && earliest_deadline(queue) <= now)
        continue;
}

bool gw_datagram_flush(struct gw_queue *opaque)
{
    struct gw_datagram_queue *queue = (struct gw_datagram_queue *)opaque;
    if (!queue->busy && !queue->jammed)
        return false;
    send_all(queue, gw_now());
    for (const struct gw_datagram_link *link = queue->busy; link; link = link->next_busy) {
        if (gw_dg_sender_backlog(&link->connection.sender))
            return true;
    }
    return queue->jammed;
}

bool gw_datagram_arm(struct gw_datagram_queue *queue, uint64_t *deadline)
{
    /* No reply is coming soon, and an acknowledgement is not worth waking up for. */
    for (struct gw_datagram_link *link = queue->busy; link; link = link->next_busy)
        gw_dg_hurry(&link->connection);
    uint64_t now = gw_now();
    send_all(queue, now);
    *deadline = queue->jammed ? now + JAM_RETRY : earliest_deadline(queue);
    return !queue->news;
}

void gw_datagram_retire(struct gw_datagram_link *link)
{
    struct gw_datagram_queue *queue = link->queue;
    if (!link->is_busy)
        return;
    gw_dg_hurry(&link->connection);
    take_turn(link, gw_now());
    queue->jammed |= queue->wire->transmit(queue);

    struct gw_datagram_link **at = &queue->busy;
    while (*at != link)
        at = &(*at)->next_busy;
    *at = link->next_busy;
}
