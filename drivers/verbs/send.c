#include <endian.h>
#include <errno.h>
#include <string.h>

#include "drivers/verbs/link.h"

enum {
    /* The last credit is never spent on a frame, so that credits can always travel back. */
    RESERVED_CREDITS = 1,
    CACHE_LINE = 64,
    STAGING_BYTES = GW_BUFFER_HEADROOM + GW_PAYLOAD_MAX,
};

static struct gw_verbs_send *slot_of(const struct gw_verbs_link *link, uint64_t number)
{
    return &link->tx.slots[number & (link->depth - 1)];
}

static bool has_free_slot(const struct gw_verbs_link *link)
{
    return link->tx.accepted - link->tx.retired < link->depth;
}

/* A completion frees all slots before it too. Ask for one when it matters, and not otherwise. */
static bool needs_completion(const struct gw_verbs_link *link)
{
    const struct gw_verbs_sender *tx = &link->tx;
    return tx->wants_completion || tx->accepted - tx->signalled >= link->depth / 4 ||
           tx->staged - tx->staged_when_signalled >= STAGING_BYTES / 4;
}

/* Hand the accepted sends to the NIC, with one doorbell. */
static void post(struct gw_verbs_link *link)
{
    struct gw_verbs_sender *tx = &link->tx;
    if (tx->posted == tx->accepted || link->state != GW_VERBS_CONNECTED)
        return;
    struct ibv_send_wr *last = &slot_of(link, tx->accepted - 1)->request, *refused;
    bool signal = needs_completion(link);
    last->next = NULL;
    if (signal)
        last->send_flags |= IBV_SEND_SIGNALED;

    int error = ibv_post_send(link->qp, &slot_of(link, tx->posted)->request, &refused);
    if (error) {
        /* Some of them may be live. All keep their slots and loans until the link closes. */
        struct gw_reason why;
        gw_verbs_refused(link->queue->device, "post a send", error, &why);
        gw_verbs_fail(link, why.text);
        return;
    }
    tx->posted = tx->accepted;
    tx->unposted_bytes = 0;
    if (signal) {
        tx->signalled = tx->posted;
        tx->staged_when_signalled = tx->staged;
        tx->wants_completion = false;
    }
}

/* Spend a slot and a credit on a send that so far carries only the credits owed. */
static struct gw_verbs_send *accept_send(struct gw_verbs_link *link, uint32_t flags)
{
    struct gw_verbs_sender *tx = &link->tx;
    struct gw_verbs_send *send = slot_of(link, tx->accepted);
    send->link = link;
    send->number = tx->accepted++;
    send->staging_end = tx->staged;
    send->loan = NULL;
    send->request.wr_id = (uintptr_t)send | GW_VERBS_SEND_BIT;
    send->request.next = &slot_of(link, tx->accepted)->request;
    send->request.sg_list = send->parts;
    send->request.num_sge = 0;
    send->request.opcode = IBV_WR_SEND_WITH_IMM;
    send->request.send_flags = 0;
    send->request.imm_data = htobe32(link->rx.owed | flags);
    link->rx.owed = 0;
    tx->credits--;
    return send;
}

/* Due once the peer has used half of its credits. Until then they wait for a frame to ride on. */
void gw_verbs_send_credits_if_due(struct gw_verbs_link *link)
{
    const struct gw_verbs_receiver *rx = &link->rx;
    if (link->state != GW_VERBS_CONNECTED || 2 * (uint64_t)rx->owed < rx->posted - rx->delivered)
        return;
    if (link->tx.credits > 0 && has_free_slot(link))
        accept_send(link, 0);
    post(link);
}

/* Contiguous room in the staging ring, or NULL. */
static uint8_t *stage(struct gw_verbs_sender *tx, uint32_t bytes)
{
    uint32_t room = (bytes + CACHE_LINE - 1) / CACHE_LINE * CACHE_LINE;
    uint32_t offset = tx->staged % STAGING_BYTES;
    uint32_t skipped = offset + room > STAGING_BYTES ? STAGING_BYTES - offset : 0;
    if (tx->retired == tx->accepted)
        tx->unstaged = tx->staged + skipped;
    if (tx->staged + skipped + room - tx->unstaged > STAGING_BYTES)
        return NULL;
    tx->staged += skipped + room;
    return tx->staging.buffer->data - GW_BUFFER_HEADROOM + (skipped ? 0 : offset);
}

/* Only a completion frees staging room. If none is on its way, an empty send fetches one. */
static int wait_for_staging(struct gw_verbs_link *link)
{
    struct gw_verbs_sender *tx = &link->tx;
    if (tx->signalled <= tx->retired) {
        if (tx->posted == tx->accepted)
            accept_send(link, 0);
        tx->wants_completion = true;
    }
    post(link);
    return -EAGAIN;
}

/* A full shard or a quarter of the queue is worth a doorbell. Less waits for flush. */
static void post_soon(struct gw_verbs_link *link)
{
    const struct gw_verbs_sender *tx = &link->tx;
    if (tx->unposted_bytes >= GW_PAYLOAD_MAX || tx->accepted - tx->posted >= link->depth / 4) {
        post(link);
    } else if (!link->is_unposted) {
        link->is_unposted = true;
        link->next_unposted = link->queue->unposted;
        link->queue->unposted = link;
    }
}

int gw_verbs_send(struct gw_link *handle, const struct gw_tx *frame)
{
    struct gw_verbs_link *link = (struct gw_verbs_link *)handle;
    struct gw_verbs_sender *tx = &link->tx;
    if (link->state != GW_VERBS_CONNECTED || tx->credits <= RESERVED_CREDITS ||
        !has_free_slot(link))
        return -EAGAIN;

    /* A lent payload is copied only if its region cannot be registered. */
    struct ibv_mr *mr = frame->loan ? gw_verbs_mr(link->queue->device, frame->region, NULL) : NULL;
    uint32_t copied = mr ? 0 : frame->bytes;
    uint8_t *staged = stage(tx, GW_HEADER_BYTES + copied);
    if (!staged)
        return wait_for_staging(link);
    memcpy(staged, frame->header, GW_HEADER_BYTES);
    if (copied)
        memcpy(staged + GW_HEADER_BYTES, frame->payload, copied);

    bool hungry = tx->credits == RESERVED_CREDITS + 1;
    struct gw_verbs_send *send = accept_send(link, hungry ? GW_VERBS_HUNGRY : 0);
    send->parts[send->request.num_sge++] =
        (struct ibv_sge){(uintptr_t)staged, GW_HEADER_BYTES + copied, tx->staging.lkey};
    if (mr)
        send->parts[send->request.num_sge++] =
            (struct ibv_sge){(uintptr_t)frame->payload, frame->bytes, mr->lkey};
    if (GW_HEADER_BYTES + frame->bytes <= tx->inline_bytes)
        send->request.send_flags = IBV_SEND_INLINE;
    send->loan = frame->loan;
    tx->wants_completion |= frame->loan != NULL;
    tx->unposted_bytes += frame->bytes;
    post_soon(link);
    return 0;
}

bool gw_verbs_flush(struct gw_queue *handle)
{
    struct gw_verbs_queue *queue = (struct gw_verbs_queue *)handle;
    while (queue->unposted) {
        struct gw_verbs_link *link = queue->unposted;
        queue->unposted = link->next_unposted;
        link->is_unposted = false;
        post(link);
    }
    /* A frame is accepted only with a credit, so the NIC needs no more help to send it. */
    return false;
}

void gw_verbs_retire(struct gw_verbs_link *link, uint64_t end)
{
    struct gw_verbs_sender *tx = &link->tx;
    while (tx->retired < end) {
        const struct gw_verbs_send *send = slot_of(link, tx->retired++);
        tx->unstaged = send->staging_end;
        if (send->loan)
            link->queue->host->returned(link->peer, send->loan);
    }
}
