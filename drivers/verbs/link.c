#include "drivers/verbs/link.h"

#include <errno.h>
#include <inttypes.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

#include "drivers/verbs/survey.h"

enum {
    INLINE_STEP = 32,
    /* 7 means for ever: for RNR on every device, and for lost packets on Soft-RoCE. */
    RETRIES = 6,
};

#define FLUSH_LIMIT_NS 1000000000U

/* Devices do not tell their inline limit. They refuse a queue pair above it. */
static int create_qp(struct gw_verbs_link *link, struct gw_reason *why)
{
    struct gw_verbs_queue *queue = link->queue;
    for (uint32_t wish = queue->inline_bytes;; wish = (wish - 1) / INLINE_STEP * INLINE_STEP) {
        struct ibv_qp_init_attr attr = {
            .qp_context = (void *)&link->fault,
            .send_cq = link->cq->cq,
            .recv_cq = link->cq->cq,
            .cap = {.max_send_wr = link->depth,
                    .max_recv_wr = link->depth,
                    .max_send_sge = 2,
                    .max_recv_sge = 1,
                    .max_inline_data = wish},
            .qp_type = IBV_QPT_RC,
        };
        link->qp = ibv_create_qp(queue->device->pd, &attr);
        if (link->qp) {
            queue->inline_bytes = wish;
            link->tx.inline_bytes =
                attr.cap.max_inline_data < wish ? attr.cap.max_inline_data : wish;
            return 0;
        }
        if (wish == 0)
            return gw_verbs_refused(queue->device, "make a queue pair", errno, why);
    }
}

static int initialise_qp(struct gw_verbs_link *link, struct gw_reason *why)
{
    struct ibv_qp_attr attr = {
        .qp_state = IBV_QPS_INIT,
        .pkey_index = link->local.pkey_index,
        .port_num = link->local.port,
        .qp_access_flags = IBV_ACCESS_REMOTE_WRITE, /* of exposed regions; it may read nothing */
    };
    int error = ibv_modify_qp(link->qp, &attr,
                              IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
    return error ? gw_verbs_refused(link->queue->device, "initialise a queue pair", error, why) : 0;
}

static int build(struct gw_verbs_link *link, const struct gw_link_config *config,
                 struct gw_reason *why)
{
    struct gw_verbs_device *device = link->queue->device;
    link->tx.slots = calloc(link->depth, sizeof *link->tx.slots);
    link->rx.slots = calloc(link->depth, sizeof *link->rx.slots);
    if (!link->tx.slots || !link->rx.slots) {
        gw_explain(why, 0, "out of memory while opening a verbs link");
        return -ENOMEM;
    }

    int error = gw_verbs_find_endpoint(device->context, device->port, &device->options,
                                       &config->local_address, &link->local, why);
    if (!error)
        error = gw_verbs_claim_cq(link->queue, &link->cq, why);
    if (!error)
        error = create_qp(link, why);
    if (!error)
        error = initialise_qp(link, why);
    if (!error)
        error = gw_verbs_take_buffer(link->queue, &link->tx.staging, why);
    if (!error)
        error = gw_verbs_widen(link, GW_VERBS_DEPTH_MIN, why);
    return error;
}

static void tell(const struct gw_verbs_link *link, struct gw_verbs_note note)
{
    note.version = GW_VERBS_VERSION;
    link->queue->host->tell(link->peer, &(struct gw_note){.data = &note, .bytes = sizeof note});
}

/* Queue pair numbers are reused, and a late packet of an earlier link must not fit this one. */
static uint32_t random_psn(void)
{
    uint32_t psn;
    if (getrandom(&psn, sizeof psn, GRND_NONBLOCK) != sizeof psn)
        psn = (uint32_t)gw_now();
    return psn & GW_VERBS_24_BITS;
}

int gw_verbs_link_open(struct gw_queue *handle, const struct gw_link_config *config,
                       struct gw_link **opened, struct gw_reason *why)
{
    struct gw_verbs_queue *queue = (struct gw_verbs_queue *)handle;
    struct gw_verbs_link *link = calloc(1, sizeof *link);
    if (!link)
        return gw_explain(why, -ENOMEM, "out of memory while opening a verbs link");
    link->queue = queue;
    link->peer = config->peer;
    link->depth = queue->device->options.depth;
    link->first_psn = random_psn();
    link->next = queue->links;
    queue->links = link;
    int error = build(link, config, why);
    if (error) {
        gw_verbs_link_close((struct gw_link *)link);
        return error;
    }
    *opened = (struct gw_link *)link;
    tell(link, (struct gw_verbs_note){.kind = GW_VERBS_HELLO,
                                      .qp_number = link->qp->qp_num,
                                      .first_psn = link->first_psn,
                                      .address = link->local.address});
    return 0;
}

/*
 * On RoCE the kernel looks for a route and for the peer's MAC address here, and gives up after a
 * second. ARP is often slower than that while a large job starts. The lane stands still meanwhile,
 * so it waits that long for only one of several peers that it cannot reach.
 */
static int find_path(struct gw_verbs_link *link, struct ibv_qp_attr *attr)
{
    struct gw_verbs_queue *queue = link->queue;
    uint64_t deadline = gw_now() + queue->device->config->peer_timeout / 2;
    int error;
    do
        error = ibv_modify_qp(link->qp, attr,
                              IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
                                  IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
    while (error == ETIMEDOUT && !queue->lacks_path && gw_now() < deadline);
    queue->lacks_path = error == ETIMEDOUT;
    return error;
}

static int connect_qp(struct gw_verbs_link *link, struct ibv_qp_attr *attr, struct gw_reason *why)
{
    const struct gw_verbs_device *device = link->queue->device;
    int error = find_path(link, attr);
    if (error)
        return gw_explain(why, -error,
                          "%s port %u (%s) finds no path to %s (%s); check that the two can ping "
                          "each other, or set GW_VERBS_DEVICE and GW_VERBS_GID_INDEX",
                          device->name, device->port,
                          gw_verbs_address_text(&link->local.address).text,
                          gw_verbs_address_text(&link->remote).text, strerror(error));

    struct ibv_qp_attr sending = {
        .qp_state = IBV_QPS_RTS,
        .sq_psn = link->first_psn,
        .timeout = device->options.ack_timeout,
        .retry_cnt = RETRIES,
        .rnr_retry = RETRIES,
        .max_rd_atomic = 1,
    };
    error = ibv_modify_qp(link->qp, &sending,
                          IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
                              IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC);
    return error ? gw_verbs_refused(device, "start a queue pair", error, why) : 0;
}

static int hear_hello(struct gw_verbs_link *link, const struct gw_note *note, struct gw_reason *why)
{
    struct gw_verbs_note hello;
    struct ibv_qp_attr attr;
    int error = gw_verbs_parse_note(note, GW_VERBS_HELLO, &hello, why);
    if (error)
        return error;
    link->remote = hello.address;
    error = gw_verbs_plan_path(&link->local, &hello, &link->queue->device->options, &attr, why);
    if (!error)
        error = connect_qp(link, &attr, why);
    if (!error)
        error = gw_verbs_post_receives(link, why);
    if (error)
        return error;
    link->state = GW_VERBS_AWAITS_READY;
    tell(link, (struct gw_verbs_note){.kind = GW_VERBS_READY, .credits = link->rx.owed});
    link->rx.owed = 0;
    return 0;
}

static int hear_ready(struct gw_verbs_link *link, const struct gw_note *note, struct gw_reason *why)
{
    struct gw_verbs_note ready;
    int error = gw_verbs_parse_note(note, GW_VERBS_READY, &ready, why);
    if (error)
        return error;
    link->tx.credits += ready.credits;
    link->state = GW_VERBS_CONNECTED;
    /* Frames may have overtaken the note, and their credits are due. */
    gw_verbs_mark(link);
    return 0;
}

int gw_verbs_hear(struct gw_link *handle, const struct gw_note *note, struct gw_reason *why)
{
    struct gw_verbs_link *link = (struct gw_verbs_link *)handle;
    switch (link->state) {
    case GW_VERBS_AWAITS_HELLO:
        return hear_hello(link, note, why);
    case GW_VERBS_AWAITS_READY:
        return hear_ready(link, note, why);
    case GW_VERBS_CONNECTED:
        return gw_explain(why, -EPROTO,
                          "the peer repeats the verbs handshake; run one version of gradwire on "
                          "all ranks");
    default:
        return 0;
    }
}

/* Stop all DMA, and leave no completion behind that points to the link. */
static bool destroy_qp(struct gw_verbs_link *link)
{
    struct ibv_qp_attr attr = {.qp_state = IBV_QPS_ERR};
    if (ibv_modify_qp(link->qp, &attr, IBV_QP_STATE) == 0) {
        uint64_t deadline = gw_now() + FLUSH_LIMIT_NS;
        while ((link->rx.reaped < link->rx.posted || link->tx.reaped < link->tx.signalled) &&
               !link->cq->fault && !link->queue->device->fault && gw_now() < deadline)
            if (!gw_verbs_reap(link->cq))
                sched_yield();
    }
    int error = ibv_destroy_qp(link->qp);
    if (error) {
        link->queue->device->config->log(GW_LOG_WARN, "verbs: %s cannot destroy a queue pair: %s",
                                         link->queue->device->name, strerror(error));
        return false;
    }
    /* This ends: nothing is posted meanwhile. */
    while (gw_verbs_reap(link->cq))
        continue;
    return true;
}

static void unlist(struct gw_verbs_link *link)
{
    struct gw_verbs_queue *queue = link->queue;
    struct gw_verbs_link **at = &queue->links;
    while (*at != link)
        at = &(*at)->next;
    *at = link->next;
    if (link->is_marked) {
        for (at = &queue->marked; *at != link;)
            at = &(*at)->next_marked;
        *at = link->next_marked;
    }
    if (link->is_unposted) {
        for (at = &queue->unposted; *at != link;)
            at = &(*at)->next_unposted;
        *at = link->next_unposted;
    }
}

void gw_verbs_link_close(struct gw_link *handle)
{
    struct gw_verbs_link *link = (struct gw_verbs_link *)handle;
    struct gw_verbs_queue *queue = link->queue;
    queue->device->config->log(GW_LOG_DEBUG,
                               "verbs: rank %d closes a link after %" PRIu64
                               " work requests, %" PRIu64 " doorbells and %" PRIu64 " staged bytes",
                               queue->device->config->rank, link->tx.posted, link->tx.doorbells,
                               link->tx.staged);
    link->state = GW_VERBS_BROKEN;
    bool destroyed = !link->qp || destroy_qp(link);
    unlist(link);
    gw_verbs_retire_all(link);
    if (!destroyed) {
        /* A failed device may still name the link and write its buffers, so both must stay. */
        link->is_marked = true;
        return;
    }

    for (uint64_t i = link->rx.delivered; i < link->rx.filled; i++)
        queue->host->give_buffer(queue->lane, link->rx.slots[i & (link->depth - 1)].memory.buffer);
    if (link->tx.staging.buffer)
        queue->host->give_buffer(queue->lane, link->tx.staging.buffer);
    if (link->cq)
        link->cq->vacancies++;
    free(link->tx.slots);
    free(link->rx.slots);
    free(link);
}
