#include <string.h>

#include "drivers/verbs/link.h"

enum {
    POST_BATCH = 32
};

static_assert((int)GW_HEADER_BYTES <= (int)GW_BUFFER_HEADROOM, "the header precedes the payload");

static struct gw_verbs_receive *slot_of(const struct gw_verbs_link *link, uint64_t number)
{
    return &link->rx.slots[number & (link->depth - 1)];
}

static void fill(struct gw_verbs_link *link, struct gw_verbs_buffer memory)
{
    *slot_of(link, link->rx.filled++) = (struct gw_verbs_receive){.link = link, .memory = memory};
}

int gw_verbs_widen(struct gw_verbs_link *link, uint32_t count, struct gw_reason *why)
{
    while (link->rx.filled - link->rx.delivered < count) {
        struct gw_verbs_buffer memory;
        int error = gw_verbs_take_buffer(link->queue, &memory, why);
        if (error)
            return error;
        fill(link, memory);
    }
    return 0;
}

int gw_verbs_post_receives(struct gw_verbs_link *link, struct gw_reason *why)
{
    struct gw_verbs_receiver *rx = &link->rx;
    while (rx->posted < rx->filled) {
        struct ibv_recv_wr requests[POST_BATCH], *refused = requests;
        struct ibv_sge parts[POST_BATCH];
        uint32_t count = 0;
        for (; count < POST_BATCH && rx->posted + count < rx->filled; count++) {
            struct gw_verbs_receive *receive = slot_of(link, rx->posted + count);
            parts[count] = (struct ibv_sge){
                .addr = (uintptr_t)(receive->memory.buffer->data - GW_HEADER_BYTES),
                .length = GW_HEADER_BYTES + GW_PAYLOAD_MAX,
                .lkey = receive->memory.lkey,
            };
            requests[count] =
                (struct ibv_recv_wr){(uintptr_t)receive, &requests[count + 1], &parts[count], 1};
        }
        requests[count - 1].next = NULL;
        int error = ibv_post_recv(link->qp, requests, &refused);
        if (error) {
            rx->posted += refused - requests;
            return gw_verbs_refused(link->queue->device, "post a receive", error, why);
        }
        rx->posted += count;
        rx->owed += count;
    }
    return 0;
}

/* Returns the buffer to post in its place. With no spare, the engine may not keep the payload. */
static struct gw_verbs_buffer hand_over(struct gw_verbs_link *link,
                                        const struct gw_verbs_receive *receive)
{
    struct gw_verbs_queue *queue = link->queue;
    struct gw_buffer *buffer = receive->memory.buffer;
    struct gw_rx frame = {
        .header = buffer->data - GW_HEADER_BYTES,
        .payload = buffer->data,
        .bytes = receive->bytes - GW_HEADER_BYTES,
    };
    if (frame.bytes && (queue->spare.buffer || !gw_verbs_take_buffer(queue, &queue->spare, NULL)))
        frame.hold = (uintptr_t)buffer;
    if (!queue->host->deliver(link->peer, &frame) || !frame.hold)
        return receive->memory;
    struct gw_verbs_buffer replacement = queue->spare;
    queue->spare.buffer = NULL;
    return replacement;
}

static bool is_sound(const struct gw_verbs_link *link, const struct gw_verbs_receive *receive)
{
    return (receive->bytes == 0 || receive->bytes >= GW_HEADER_BYTES) &&
           (receive->immediate & ~(uint32_t)(GW_VERBS_CREDIT_MASK | GW_VERBS_HUNGRY)) == 0 &&
           link->tx.credits + (receive->immediate & GW_VERBS_CREDIT_MASK) <= GW_VERBS_DEPTH_MAX;
}

void gw_verbs_deliver(struct gw_verbs_link *link)
{
    struct gw_verbs_receiver *rx = &link->rx;
    bool hungry = false;
    while (rx->delivered < rx->arrived) {
        const struct gw_verbs_receive *receive = slot_of(link, rx->delivered);
        if (!is_sound(link, receive)) {
            gw_verbs_fail(link, "the peer sent a malformed verbs message; run one version of "
                                "gradwire on all ranks");
            return;
        }
        link->tx.credits += receive->immediate & GW_VERBS_CREDIT_MASK;
        hungry |= (receive->immediate & GW_VERBS_HUNGRY) != 0;
        struct gw_verbs_buffer memory = receive->bytes ? hand_over(link, receive) : receive->memory;
        rx->delivered++;
        fill(link, memory);
    }
    if (link->state >= GW_VERBS_FAILED)
        return;

    /* Only a busy link gets a wide window. If memory is short it stays as it is. */
    uint32_t window = rx->filled - rx->delivered;
    if (hungry)
        gw_verbs_widen(link, 2 * window < link->depth ? 2 * window : link->depth, NULL);
    struct gw_reason why;
    if (gw_verbs_post_receives(link, &why) != 0)
        gw_verbs_fail(link, why.text);
}

bool gw_verbs_release(struct gw_link *handle, uintptr_t hold)
{
    const struct gw_verbs_queue *queue = ((struct gw_verbs_link *)handle)->queue;
    queue->host->give_buffer(queue->lane, (struct gw_buffer *)hold);
    return true;
}

bool gw_verbs_expose(struct gw_link *handle, const struct gw_region *region, void *start,
                     size_t bytes, struct gw_target *target)
{
    struct gw_verbs_device *device = ((struct gw_verbs_link *)handle)->queue->device;
    const struct ibv_mr *mr = gw_verbs_mr(device, region, GW_VERBS_EXPOSED, NULL);
    if (!mr)
        return false;
    struct gw_verbs_target words = {.address = (uintptr_t)start, .bytes = bytes, .rkey = mr->rkey};
    static_assert(sizeof words == sizeof *target, "a target has room for these words");
    memcpy(target, &words, sizeof words);
    return true;
}
