#include "drivers/verbs/queue.h"

#include <endian.h>
#include <errno.h>
#include <stdlib.h>

#include "drivers/verbs/link.h"
#include "drivers/verbs/rails.h"

enum {
    BURST = 32,
    CQ_ENTRIES = 4096,
    IDLE_POLLS_PER_CLOCK = 256,
};

/* A failed queue pair shows in its completions at once. Events only matter for rarer faults. */
#define EVENT_INTERVAL_NS 1000000000U

int gw_verbs_queue_open(struct gw_device *handle, unsigned index, const struct gw_host *host,
                        void *lane, struct gw_queue **opened, struct gw_reason *why)
{
    struct gw_verbs_device *device = gw_verbs_device_of_lane(handle, index);
    struct gw_verbs_queue *queue = calloc(1, sizeof *queue);
    if (!queue)
        return gw_explain(why, -ENOMEM, "out of memory while opening a verbs queue");
    queue->channel = ibv_create_comp_channel(device->context);
    if (!queue->channel) {
        int error = gw_verbs_refused(device, "make a completion channel", errno, why);
        free(queue);
        return error;
    }
    gw_verbs_own_fd(device, queue->channel->fd);
    queue->device = device;
    queue->host = host;
    queue->lane = lane;
    queue->inline_bytes = device->options.inline_bytes;
    queue->vector = (device->config->rank * device->config->lanes + index) % device->vectors;
    *opened = (struct gw_queue *)queue;
    return 0;
}

void gw_verbs_queue_close(struct gw_queue *handle)
{
    struct gw_verbs_queue *queue = (struct gw_verbs_queue *)handle;
    if (queue->spare.buffer)
        queue->host->give_buffer(queue->lane, queue->spare.buffer);
    while (queue->cqs) {
        struct gw_verbs_cq *cq = queue->cqs;
        queue->cqs = cq->next;
        if (ibv_destroy_cq(cq->cq) == 0)
            free(cq);
    }
    gw_verbs_disown_fd(queue->device, &queue->channel->fd);
    ibv_destroy_comp_channel(queue->channel);
    free(queue);
}

/* Not every device can resize a completion queue, so a lane gets more of them as links open. */
int gw_verbs_claim_cq(struct gw_verbs_queue *queue, struct gw_verbs_cq **claimed,
                      struct gw_reason *why)
{
    struct gw_verbs_device *device = queue->device;
    struct gw_verbs_cq *cq = queue->cqs;
    while (cq && (cq->vacancies == 0 || cq->fault))
        cq = cq->next;
    if (!cq) {
        cq = calloc(1, sizeof *cq);
        if (!cq)
            return gw_explain(why, -ENOMEM, "out of memory while opening a verbs link");
        /* Devices round the size plus one up to a power of two. */
        uint32_t entries =
            device->cq_entries_max < CQ_ENTRIES ? device->cq_entries_max : CQ_ENTRIES - 1;
        cq->cq = ibv_create_cq(device->context, (int)entries, (void *)&cq->fault, queue->channel,
                               queue->vector);
        if (!cq->cq) {
            int error = gw_verbs_refused(device, "make a completion queue", errno, why);
            free(cq);
            return error;
        }
        /* After an error every request completes, signalled or not. */
        cq->vacancies = (uint32_t)cq->cq->cqe / (2 * device->options.depth);
        cq->next = queue->cqs;
        queue->cqs = cq;
    }
    cq->vacancies--;
    *claimed = cq;
    return 0;
}

int gw_verbs_take_buffer(struct gw_verbs_queue *queue, struct gw_verbs_buffer *taken,
                         struct gw_reason *why)
{
    struct gw_buffer *buffer = queue->host->take_buffer(queue->lane);
    if (!buffer) {
        if (why)
            gw_explain(why, 0, "out of memory for the buffers of a verbs link");
        return -ENOMEM;
    }
    struct ibv_mr *mr = gw_verbs_mr(queue->device, buffer->region, GW_VERBS_LOCAL, why);
    if (!mr) {
        queue->host->give_buffer(queue->lane, buffer);
        return -ENOMEM;
    }
    *taken = (struct gw_verbs_buffer){buffer, mr->lkey};
    return 0;
}

/* Of a failed completion only wr_id, status and vendor_err mean anything. */
static void note_completion(const struct ibv_wc *completion)
{
    bool success = completion->status == IBV_WC_SUCCESS;
    struct gw_verbs_link *link;
    if (completion->wr_id & GW_VERBS_SEND_BIT) {
        struct gw_verbs_send *send = (void *)(uintptr_t)(completion->wr_id - GW_VERBS_SEND_BIT);
        link = send->link;
        link->tx.reaped = send->number + 1;
        if (success)
            link->tx.acknowledged = link->tx.reaped;
    } else {
        struct gw_verbs_receive *receive = (void *)(uintptr_t)completion->wr_id;
        link = receive->link;
        link->rx.reaped++;
        if (success) {
            receive->bytes = completion->byte_len;
            receive->immediate =
                completion->wc_flags & IBV_WC_WITH_IMM ? be32toh(completion->imm_data) : UINT32_MAX;
            link->rx.arrived++;
        }
    }
    if (!success)
        gw_verbs_fail_completion(link, completion);
    gw_verbs_mark(link);
}

bool gw_verbs_reap(struct gw_verbs_cq *cq)
{
    struct ibv_wc completions[BURST];
    int count = ibv_poll_cq(cq->cq, BURST, completions);
    if (count < 0)
        cq->fault = "its completion queue cannot be read";
    for (int i = 0; i < count; i++)
        note_completion(&completions[i]);
    return count > 0;
}

static void look_for_faults(struct gw_verbs_queue *queue)
{
    uint64_t now = gw_now();
    if (now < queue->events_due)
        return;
    queue->events_due = now + EVENT_INTERVAL_NS;
    gw_verbs_take_events(queue->device);
    for (struct gw_verbs_link *link = queue->links; link; link = link->next)
        if (link->fault || link->cq->fault || queue->device->fault)
            gw_verbs_fail(link, NULL);
}

static void serve(struct gw_verbs_link *link)
{
    if (link->state == GW_VERBS_BROKEN)
        return;
    gw_verbs_retire(link, link->tx.acknowledged);
    gw_verbs_deliver(link);
    gw_verbs_go_on_placing(link);
    gw_verbs_send_credits_if_due(link);
    if (link->state == GW_VERBS_FAILED)
        gw_verbs_report_failure(link);
}

bool gw_verbs_poll(struct gw_queue *handle)
{
    struct gw_verbs_queue *queue = (struct gw_verbs_queue *)handle;
    for (struct gw_verbs_cq *cq = queue->cqs; cq; cq = cq->next)
        gw_verbs_reap(cq);
    if (!queue->marked) {
        if (++queue->idle_polls % IDLE_POLLS_PER_CLOCK == 0)
            look_for_faults(queue);
        return false;
    }
    while (queue->marked) {
        struct gw_verbs_link *link = queue->marked;
        queue->marked = link->next_marked;
        link->is_marked = false;
        serve(link);
    }
    return true;
}

bool gw_verbs_arm(struct gw_queue *handle, struct gw_sleep *sleep)
{
    struct gw_verbs_queue *queue = (struct gw_verbs_queue *)handle;
    gw_verbs_flush(handle);
    for (struct gw_verbs_cq *cq = queue->cqs; cq && !queue->marked; cq = cq->next) {
        if (ibv_req_notify_cq(cq->cq, 0) != 0)
            cq->fault = "its completion queue cannot be armed";
        /* What completed before the request raises no event. */
        gw_verbs_reap(cq);
    }
    look_for_faults(queue);
    sleep->fd = queue->channel->fd;
    sleep->deadline = queue->links ? queue->events_due : GW_NEVER;
    return !queue->marked;
}

void gw_verbs_disarm(struct gw_queue *handle)
{
    struct gw_verbs_queue *queue = (struct gw_verbs_queue *)handle;
    struct ibv_cq *cq;
    void *context;
    while (ibv_get_cq_event(queue->channel, &cq, &context) == 0)
        ibv_ack_cq_events(cq, 1);
}
