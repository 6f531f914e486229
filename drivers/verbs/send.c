#include <endian.h>
#include <errno.h>
#include <string.h>

#include "drivers/verbs/link.h"

enum {
    /* The last credit is never spent on a frame, so that credits can always travel back. */
    RESERVED_CREDITS = 1,
    CACHE_LINE = 64,
    STAGING_BYTES = GW_BUFFER_HEADROOM + GW_PAYLOAD_MAX,
    COPIED_WRITE_BYTES = GW_PAYLOAD_MAX / 4, /* so that copying overlaps with the wire */
};

static struct gw_verbs_send *slot_of(const struct gw_verbs_link *link, uint64_t number)
{
    return &link->tx.slots[number & (link->depth - 1)];
}

static bool has_free_slot(const struct gw_verbs_link *link)
{
    return link->tx.accepted - link->tx.retired < link->depth;
}

static bool has_room_for_frame(const struct gw_verbs_link *link)
{
    return link->state == GW_VERBS_CONNECTED && link->tx.credits > RESERVED_CREDITS &&
           has_free_slot(link);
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
    tx->doorbells++;
    tx->unposted_bytes = 0;
    if (signal) {
        tx->signalled = tx->posted;
        tx->staged_when_signalled = tx->staged;
        tx->wants_completion = false;
    }
}

static struct gw_verbs_send *take_slot(struct gw_verbs_link *link, enum ibv_wr_opcode opcode)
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
    send->request.opcode = opcode;
    send->request.send_flags = 0;
    return send;
}

/* Spend a slot and a credit on a send that so far carries only the credits owed. */
static struct gw_verbs_send *accept_send(struct gw_verbs_link *link, uint32_t flags)
{
    struct gw_verbs_send *send = take_slot(link, IBV_WR_SEND_WITH_IMM);
    send->request.imm_data = htobe32(link->rx.owed | flags);
    link->rx.owed = 0;
    link->tx.credits--;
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

/* The payload is read in place through `mr`, or copied if that is NULL. */
static int send_frame(struct gw_verbs_link *link, const struct gw_tx *frame,
                      const struct ibv_mr *mr)
{
    struct gw_verbs_sender *tx = &link->tx;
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

static uint32_t smaller(uint32_t a, uint32_t b)
{
    return a < b ? a : b;
}

/* A write takes a slot, but no receive of the peer and so no credit. */
static int write_next_piece(struct gw_verbs_link *link)
{
    struct gw_verbs_sender *tx = &link->tx;
    struct gw_verbs_placement *rest = &tx->placement;
    struct ibv_sge part;
    if (rest->mr) {
        uint32_t most = smaller(link->local.address.message_max, link->remote.message_max);
        part =
            (struct ibv_sge){(uintptr_t)rest->payload, smaller(rest->bytes, most), rest->mr->lkey};
    } else {
        uint32_t bytes = smaller(rest->bytes, COPIED_WRITE_BYTES);
        uint8_t *staged = stage(tx, bytes);
        if (!staged)
            return wait_for_staging(link);
        memcpy(staged, rest->payload, bytes);
        part = (struct ibv_sge){(uintptr_t)staged, bytes, tx->staging.lkey};
    }
    struct gw_verbs_send *write = take_slot(link, IBV_WR_RDMA_WRITE);
    write->parts[write->request.num_sge++] = part;
    write->request.wr.rdma.remote_addr = rest->address;
    write->request.wr.rdma.rkey = rest->rkey;
    rest->payload += part.length;
    rest->address += part.length;
    rest->bytes -= part.length;
    tx->unposted_bytes += part.length;
    return 0;
}

/* The header's completion, at either end, vouches for the writes before it on the queue pair. */
void gw_verbs_go_on_placing(struct gw_verbs_link *link)
{
    struct gw_verbs_placement *rest = &link->tx.placement;
    if (!rest->loan)
        return;
    while (rest->bytes > 0 && has_room_for_frame(link))
        if (write_next_piece(link) != 0)
            return;
    if (!has_room_for_frame(link)) {
        post(link);
    } else if (!send_frame(link, &(struct gw_tx){.header = rest->header, .loan = rest->loan},
                           NULL)) {
        rest->loan = NULL;
        link->queue->placing--;
    }
}

static int place(struct gw_verbs_link *link, const struct gw_tx *frame, const struct ibv_mr *mr)
{
    struct gw_verbs_target target;
    memcpy(&target, frame->target, sizeof target);
    if (frame->target_offset > target.bytes || frame->bytes > target.bytes - frame->target_offset) {
        gw_verbs_fail(link, "the peer exposed less memory than it asked to have written; run one "
                            "version of gradwire on all ranks");
        return -EAGAIN;
    }
    link->tx.placement =
        (struct gw_verbs_placement){.loan = frame->loan,
                                    .mr = mr,
                                    .payload = frame->payload,
                                    .address = target.address + frame->target_offset,
                                    .bytes = frame->bytes,
                                    .rkey = target.rkey};
    memcpy(link->tx.placement.header, frame->header, GW_HEADER_BYTES);
    link->queue->placing++;
    gw_verbs_go_on_placing(link);
    return 0;
}

int gw_verbs_send(struct gw_link *handle, const struct gw_tx *frame)
{
    struct gw_verbs_link *link = (struct gw_verbs_link *)handle;
    if (link->tx.placement.loan || !has_room_for_frame(link))
        return -EAGAIN;
    /* A lent payload is copied only if its region cannot be registered. */
    const struct ibv_mr *mr =
        frame->loan ? gw_verbs_mr(link->queue->device, frame->region, GW_VERBS_LOCAL, NULL) : NULL;
    return frame->target ? place(link, frame, mr) : send_frame(link, frame, mr);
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
    /* Any other frame is accepted only with a credit, so the NIC needs no more help to send it. */
    return queue->placing > 0;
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

void gw_verbs_retire_all(struct gw_verbs_link *link)
{
    gw_verbs_retire(link, link->tx.accepted);
    if (link->tx.placement.loan) {
        link->queue->placing--;
        link->queue->host->returned(link->peer, link->tx.placement.loan);
    }
}
