#include "drivers/self/self.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum {
    DEPTH = 16
};

struct entry {
    uint8_t header[GW_HEADER_BYTES];
    struct gw_tx frame;
    uint8_t copy[GW_COPY_MAX];
};

/* There is one link at most, so this is both the queue and the link. */
struct loop {
    const struct gw_host *host;
    void *peer;
    unsigned sent, delivered;
    struct entry entries[DEPTH];
};

static int self_send(struct gw_link *link, const struct gw_tx *frame)
{
    struct loop *loop = (struct loop *)link;
    if (loop->sent - loop->delivered == DEPTH)
        return -EAGAIN;
    struct entry *entry = &loop->entries[loop->sent++ % DEPTH];
    memcpy(entry->header, frame->header, GW_HEADER_BYTES);
    entry->frame = *frame;
    if (!frame->loan && frame->bytes > 0)
        entry->frame.payload = memcpy(entry->copy, frame->payload, frame->bytes);
    return 0;
}

static bool drain(struct loop *loop, bool deliver)
{
    bool any = loop->delivered != loop->sent;
    for (; loop->delivered != loop->sent; loop->delivered++) {
        const struct entry *entry = &loop->entries[loop->delivered % DEPTH];
        struct gw_rx frame = {entry->header, entry->frame.payload, entry->frame.bytes, 0};
        if (deliver)
            loop->host->deliver(loop->peer, &frame);
        if (entry->frame.loan)
            loop->host->returned(loop->peer, entry->frame.loan);
    }
    return any;
}

static bool self_poll(struct gw_queue *queue)
{
    return drain((struct loop *)queue, true);
}

static bool self_flush(struct gw_queue *queue)
{
    (void)queue;
    return false;
}

static bool self_release(struct gw_link *link, uintptr_t hold)
{
    (void)link, (void)hold;
    return true;
}

static bool self_arm(struct gw_queue *queue, struct gw_sleep *sleep)
{
    const struct loop *loop = (struct loop *)queue;
    *sleep = (struct gw_sleep){.fd = -1, .deadline = GW_NEVER};
    return loop->sent == loop->delivered;
}

static void self_disarm(struct gw_queue *queue)
{
    (void)queue;
}

static int self_check(const struct gw_device_config *config, struct gw_reason *detail)
{
    (void)config;
    return gw_explain(detail, 0, "this rank's own memory");
}

static int self_device_open(const struct gw_device_config *config, struct gw_device **device,
                            struct gw_reason *why)
{
    (void)why;
    *device = (struct gw_device *)config;
    return 0;
}

static int self_queue_open(struct gw_device *device, unsigned index, const struct gw_host *host,
                           void *lane, struct gw_queue **queue, struct gw_reason *why)
{
    (void)device, (void)index, (void)lane;
    struct loop *loop = calloc(1, sizeof *loop);
    if (!loop)
        return gw_explain(why, -ENOMEM, "this rank ran out of memory; give it more");
    loop->host = host;
    *queue = (struct gw_queue *)loop;
    return 0;
}

static int self_link_open(struct gw_queue *queue, const struct gw_link_config *config,
                          struct gw_link **link, struct gw_reason *why)
{
    (void)why;
    ((struct loop *)queue)->peer = config->peer;
    *link = (struct gw_link *)queue;
    return 0;
}

static struct gw_device_name self_describe(const struct gw_link *link)
{
    (void)link;
    return (struct gw_device_name){"memory"};
}

static int self_hear(struct gw_link *link, const struct gw_note *note, struct gw_reason *why)
{
    (void)link, (void)note;
    return gw_explain(why, -EPROTO, "a rank's link to itself takes no notes");
}

static void self_link_close(struct gw_link *link)
{
    drain((struct loop *)link, false);
}

static void self_queue_close(struct gw_queue *queue)
{
    free(queue);
}

static void self_device_close(struct gw_device *device)
{
    (void)device;
}

const struct gw_driver gw_self_driver = {
    .abi = GW_DRIVER_ABI,
    .name = "self",
    .send = self_send,
    .flush = self_flush,
    .poll = self_poll,
    .release = self_release,
    .arm = self_arm,
    .disarm = self_disarm,
    .check = self_check,
    .device_open = self_device_open,
    .queue_open = self_queue_open,
    .link_open = self_link_open,
    .describe = self_describe,
    .hear = self_hear,
    .link_close = self_link_close,
    .queue_close = self_queue_close,
    .device_close = self_device_close,
};
