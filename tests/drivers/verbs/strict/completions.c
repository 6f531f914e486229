/* Completion queues. Only polling frees a slot, ends a loan or lets data be seen. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "tests/drivers/verbs/strict/objects.h"

struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *context)
{
    int fd = eventfd(0, EFD_CLOEXEC | EFD_SEMAPHORE);
    if (fd < 0)
        return NULL;
    struct ibv_comp_channel *channel = strict_allocate(1, sizeof *channel);
    *channel = (struct ibv_comp_channel){context, fd, 0};
    strict_lock(context)->objects++;
    strict_unlock(strict_of(context));
    return channel;
}

int ibv_destroy_comp_channel(struct ibv_comp_channel *channel)
{
    struct strict_context *context = strict_lock(channel->context);
    strict_demand(channel->refcnt == 0, "a channel was destroyed before its completion queues");
    context->objects--;
    strict_unlock(context);
    strict_demand(close(channel->fd) == 0, "a channel's descriptor was closed twice");
    free(channel);
    return 0;
}

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int cqe, void *cq_context,
                             struct ibv_comp_channel *channel, int comp_vector)
{
    if (cqe < 1 || (uint32_t)cqe > strict_of(context)->model->completions_max || !channel ||
        channel->context != context || comp_vector < 0 || comp_vector >= context->num_comp_vectors)
        return strict_refuse(EINVAL);
    struct strict_cq *cq = strict_allocate(1, sizeof *cq);
    cq->cq = (struct ibv_cq){
        .context = context, .channel = channel, .cq_context = cq_context, .cqe = cqe};
    cq->ring = strict_allocate(cqe, sizeof *cq->ring);
    struct strict_context *locked = strict_lock(context);
    channel->refcnt++;
    cq->next = locked->cqs;
    locked->cqs = cq;
    strict_unlock(locked);
    return &cq->cq;
}

int ibv_destroy_cq(struct ibv_cq *cq)
{
    struct strict_cq *own = (struct strict_cq *)cq;
    struct strict_context *context = strict_lock(cq->context);
    strict_demand(own->users == 0, "a completion queue was destroyed before its queue pairs");
    strict_demand(own->unacknowledged == 0, "ibv_destroy_cq would hang on an unacknowledged event");
    for (eventfd_t one; own->events; own->events--)
        eventfd_read(cq->channel->fd, &one);
    struct strict_cq **at = &context->cqs;
    while (*at != own)
        at = &(*at)->next;
    *at = own->next;
    cq->channel->refcnt--;
    strict_unlock(context);
    free(own->ring);
    free(own);
    return 0;
}

/* ---- Events ---- */

/* What is in the queue already raises no event. */
int strict_req_notify_cq(struct ibv_cq *handle, int solicited_only)
{
    struct strict_context *context = strict_lock(handle->context);
    ((struct strict_cq *)handle)->armed = !solicited_only;
    strict_unlock(context);
    return 0;
}

int ibv_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **cq, void **cq_context)
{
    eventfd_t one;
    if (eventfd_read(channel->fd, &one) != 0)
        return -1;
    struct strict_context *context = strict_lock(channel->context);
    struct strict_cq *found = context->cqs;
    while (found->cq.channel != channel || found->events == 0)
        found = found->next;
    found->events--;
    found->unacknowledged++;
    strict_unlock(context);
    *cq = &found->cq;
    *cq_context = found->cq.cq_context;
    return 0;
}

void ibv_ack_cq_events(struct ibv_cq *cq, unsigned int nevents)
{
    struct strict_context *context = strict_lock(cq->context);
    ((struct strict_cq *)cq)->unacknowledged -= nevents;
    strict_unlock(context);
}

/* ---- Completing ---- */

static struct strict_completion *entry_at(const struct strict_cq *cq, unsigned position)
{
    return &cq->ring[(cq->first + position) % (unsigned)cq->cq.cqe];
}

/* Fields that mean nothing are garbage, and the opcode of a failure says the opposite. */
static struct ibv_wc with_garbage(struct ibv_wc valid, bool is_send)
{
    struct ibv_wc wc;
    memset(&wc, 0xa7, sizeof wc);
    wc.wr_id = valid.wr_id;
    wc.status = valid.status;
    wc.opcode = is_send ? IBV_WC_RECV : IBV_WC_SEND;
    if (valid.status != IBV_WC_SUCCESS)
        return wc;
    wc.opcode = valid.opcode;
    wc.wc_flags = valid.wc_flags;
    if (!is_send)
        wc.byte_len = valid.byte_len;
    if (valid.wc_flags & IBV_WC_WITH_IMM)
        wc.imm_data = valid.imm_data;
    return wc;
}

static void push(struct ibv_cq *handle, struct strict_completion completion)
{
    struct strict_cq *cq = (struct strict_cq *)handle;
    strict_demand(cq->count < (unsigned)handle->cqe, "a completion queue overran");
    completion.wc = with_garbage(completion.wc, completion.is_send);
    completion.wc.qp_num = completion.qp->qp.qp_num;
    *entry_at(cq, cq->count) = completion;
    cq->count++;
    if (cq->armed) {
        cq->armed = false;
        cq->events++;
        eventfd_write(handle->channel->fd, 1);
    }
}

/* A request that fails completes, signalled or not. */
void strict_complete_send(struct strict_qp *qp, enum ibv_wc_status status)
{
    uint64_t number = qp->sq.completed++;
    const struct ibv_send_wr *request = &qp->sends[number % qp->sq.size].request;
    struct ibv_wc wc = {
        .wr_id = request->wr_id,
        .status = status,
        .opcode = request->opcode == IBV_WR_RDMA_WRITE ? IBV_WC_RDMA_WRITE : IBV_WC_SEND,
    };
    if (status != IBV_WC_SUCCESS || qp->signals_all || (request->send_flags & IBV_SEND_SIGNALED))
        push(qp->qp.send_cq, (struct strict_completion){wc, qp, true, number});
}

void strict_complete_receive(struct strict_qp *qp, struct ibv_wc wc)
{
    uint64_t number = qp->rq.completed++;
    wc.wr_id = qp->receives[number % qp->rq.size].id;
    wc.opcode = IBV_WC_RECV;
    push(qp->qp.recv_cq, (struct strict_completion){wc, qp, false, number});
}

void strict_discard_completions(struct ibv_cq *handle, const struct strict_qp *qp)
{
    struct strict_cq *cq = (struct strict_cq *)handle;
    unsigned kept = 0;
    for (unsigned i = 0; i < cq->count; i++)
        if (entry_at(cq, i)->qp != qp)
            *entry_at(cq, kept++) = *entry_at(cq, i);
    cq->count = kept;
}

/* ---- Polling ---- */

static void return_payloads(struct strict_qp *qp, uint64_t end)
{
    while (qp->returned < end) {
        const struct strict_send *send = &qp->sends[qp->returned++ % qp->sq.size];
        strict_demand(qp->state == IBV_QPS_ERR || send->checksum == strict_checksum(qp, send),
                      "the payload of a request changed before it was known to have arrived");
    }
}

/* A reply proves arrival as a completion does: what a NIC sends again after that is discarded. */
static void take_effect(const struct strict_completion *completion)
{
    struct strict_qp *qp = completion->qp;
    if (completion->is_send) {
        qp->sq.polled = completion->number + 1;
        return_payloads(qp, qp->sq.polled);
        return;
    }
    struct strict_receive *receive = &qp->receives[qp->rq.polled++ % qp->rq.size];
    return_payloads(qp, receive->seen_by_peer);
    qp->seen = receive->ordinal;
    strict_reveal(qp, &receive->message, IBV_ACCESS_LOCAL_WRITE);
    strict_reveal(qp, &receive->writes, IBV_ACCESS_REMOTE_WRITE);
}

int strict_poll_cq(struct ibv_cq *handle, int most, struct ibv_wc *out)
{
    struct strict_cq *cq = (struct strict_cq *)handle;
    if (cq->count == 0)
        return 0;
    struct strict_context *context = strict_lock(handle->context);
    int count = 0;
    for (; count < most && cq->count > 0; cq->count--) {
        take_effect(entry_at(cq, 0));
        out[count++] = entry_at(cq, 0)->wc;
        cq->first = (cq->first + 1) % (unsigned)handle->cqe;
    }
    strict_unlock(context);
    return count;
}
