/* Queue pairs: their states, and what may be posted. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/drivers/verbs/strict/objects.h"

enum {
    TO_INIT = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
    TO_RTR = IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
             IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
    TO_RTS = IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
             IBV_QP_MAX_QP_RD_ATOMIC,
    FOR_EVER = 7,
    ARP_WAIT_US = 5000,
};

static bool fits(const struct ibv_qp_cap *cap, const struct strict_model *model)
{
    return cap->max_send_wr - 1 < model->requests_max &&
           cap->max_recv_wr - 1 < model->requests_max && cap->max_send_sge <= STRICT_PARTS_MAX &&
           cap->max_recv_sge == 1 && cap->max_inline_data <= model->inline_max;
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *qp_init_attr)
{
    const struct ibv_qp_init_attr *attr = qp_init_attr;
    if (attr->qp_type != IBV_QPT_RC || !fits(&attr->cap, strict_of(pd->context)->model) ||
        attr->send_cq->context != pd->context || attr->recv_cq->context != pd->context)
        return strict_refuse(EINVAL);
    struct strict_qp *qp = strict_allocate(1, sizeof *qp);
    *qp = (struct strict_qp){
        .qp = {.context = pd->context,
               .qp_context = attr->qp_context,
               .pd = pd,
               .send_cq = attr->send_cq,
               .recv_cq = attr->recv_cq},
        .cap = attr->cap,
        .signals_all = attr->sq_sig_all,
        .sq.size = attr->cap.max_send_wr,
        .rq.size = attr->cap.max_recv_wr,
        .sends = strict_allocate(attr->cap.max_send_wr, sizeof *qp->sends),
        .receives = strict_allocate(attr->cap.max_recv_wr, sizeof *qp->receives),
    };
    struct strict_context *context = strict_lock(pd->context);
    while (context->qps[qp->qp.handle])
        strict_demand(++qp->qp.handle < STRICT_QPS_MAX, "the device has no more queue pairs");
    context->qps[qp->qp.handle] = qp;
    context->qps_end += qp->qp.handle == context->qps_end;
    struct strict_cq *send_cq = (struct strict_cq *)attr->send_cq,
                     *recv_cq = (struct strict_cq *)attr->recv_cq;
    send_cq->users += qp->sq.size;
    recv_cq->users += qp->rq.size;
    strict_demand(send_cq->users <= (unsigned)send_cq->cq.cqe &&
                      recv_cq->users <= (unsigned)recv_cq->cq.cqe,
                  "a completion queue would overrun if its queue pairs failed together");
    strict_plug_in(qp);
    strict_unlock(context);
    return &qp->qp;
}

int ibv_destroy_qp(struct ibv_qp *qp)
{
    struct strict_qp *own = (struct strict_qp *)qp;
    struct strict_context *context = strict_lock(qp->context);
    strict_demand(!own->event_unacknowledged,
                  "ibv_destroy_qp would hang on an unacknowledged event");
    strict_discard_completions(qp->send_cq, own);
    strict_discard_completions(qp->recv_cq, own);
    ((struct strict_cq *)qp->send_cq)->users -= own->sq.size;
    ((struct strict_cq *)qp->recv_cq)->users -= own->rq.size;
    context->qps[qp->handle] = NULL;
    close(own->socket);
    strict_ring(context);
    strict_unlock(context);
    free(own->sends);
    free(own->receives);
    free(own);
    return 0;
}

/* ---- States ---- */

static bool initialise(struct strict_qp *qp, const struct ibv_qp_attr *attr)
{
    __be16 pkey;
    qp->attr = *attr;
    return ibv_query_pkey(qp->qp.context, attr->port_num, attr->pkey_index, &pkey) == 0;
}

/* A path that leads nowhere is accepted. Its packets are lost. */
static bool make_ready_to_receive(struct strict_qp *qp, const struct ibv_qp_attr *attr)
{
    const struct strict_model *model = strict_of(qp->qp.context)->model;
    if (!attr->ah_attr.is_global || !strict_has_gid(model, attr->ah_attr.grh.sgid_index) ||
        attr->path_mtu < IBV_MTU_256 || attr->max_dest_rd_atomic > 1)
        return false;
    qp->attr.ah_attr = attr->ah_attr;
    qp->attr.path_mtu = attr->path_mtu;
    qp->attr.dest_qp_num = attr->dest_qp_num;
    qp->attr.rq_psn = attr->rq_psn;
    qp->has_path = strict_find_path(model, &qp->attr, &qp->destination) && strict_connect(qp);
    return true;
}

static bool make_ready_to_send(struct strict_qp *qp, const struct ibv_qp_attr *attr)
{
    strict_demand(attr->timeout != 0 && attr->rnr_retry < FOR_EVER,
                  "a queue pair would wait for ever for its peer");
    qp->attr.sq_psn = attr->sq_psn;
    qp->attr.timeout = attr->timeout;
    qp->attr.retry_cnt = attr->retry_cnt;
    return attr->retry_cnt <= FOR_EVER && attr->max_rd_atomic <= 1;
}

static bool change_state(struct strict_qp *qp, const struct ibv_qp_attr *attr, int mask)
{
    switch (attr->qp_state) {
    case IBV_QPS_INIT:
        return qp->state == IBV_QPS_RESET && mask == TO_INIT && initialise(qp, attr);
    case IBV_QPS_RTR:
        return qp->state == IBV_QPS_INIT && mask == TO_RTR && make_ready_to_receive(qp, attr);
    case IBV_QPS_RTS:
        return qp->state == IBV_QPS_RTR && mask == TO_RTS && make_ready_to_send(qp, attr);
    case IBV_QPS_ERR:
        return qp->state != IBV_QPS_RESET && mask == IBV_QP_STATE;
    default:
        return false;
    }
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask)
{
    if (attr->qp_state == IBV_QPS_RTR && !strict_of(qp->context)->model->lid &&
        strict_host.arp_losses > 0) {
        strict_host.arp_losses--;
        usleep(ARP_WAIT_US);
        return ETIMEDOUT;
    }
    struct strict_qp *own = (struct strict_qp *)qp;
    struct strict_context *context = strict_lock(qp->context);
    bool changed = change_state(own, attr, attr_mask);
    if (changed)
        own->state = attr->qp_state;
    strict_ring(context);
    strict_unlock(context);
    return changed ? 0 : EINVAL;
}

/* ---- Posting ---- */

/* Inline data needs no key, and is the caller's again at once. */
static void copy_inline(struct strict_send *send)
{
    uint8_t *to = send->inlined;
    for (int i = 0; i < send->request.num_sge; to += send->parts[i++].length)
        memcpy(to, (void *)(uintptr_t)send->parts[i].addr, send->parts[i].length);
    send->request.num_sge = 0;
}

static int add_send(struct strict_qp *qp, const struct ibv_send_wr *request)
{
    if (qp->sq.posted - qp->sq.polled == qp->sq.size)
        return ENOMEM;
    if ((qp->state != IBV_QPS_RTS && qp->state != IBV_QPS_ERR) ||
        (uint32_t)request->num_sge > qp->cap.max_send_sge ||
        (request->opcode != IBV_WR_SEND && request->opcode != IBV_WR_SEND_WITH_IMM &&
         request->opcode != IBV_WR_RDMA_WRITE))
        return EINVAL;
    struct strict_send *send = &qp->sends[qp->sq.posted % qp->sq.size];
    send->request = *request;
    send->bytes = 0;
    send->seen = qp->seen;
    for (int i = 0; i < request->num_sge; i++) {
        send->parts[i] = request->sg_list[i];
        send->bytes += send->parts[i].length;
        strict_demand(send->parts[i].length > 0, "some devices read a length of 0 as 2 GiB");
    }
    if (request->send_flags & IBV_SEND_INLINE) {
        if (send->bytes > qp->cap.max_inline_data)
            return EINVAL;
        copy_inline(send);
    }
    send->checksum = strict_checksum(qp, send);
    qp->sq.posted++;
    return 0;
}

int strict_post_send(struct ibv_qp *handle, struct ibv_send_wr *request, struct ibv_send_wr **bad)
{
    struct strict_context *context = strict_lock(handle->context);
    int error = 0;
    while (request && !(error = add_send((struct strict_qp *)handle, request)))
        request = request->next;
    if (error)
        *bad = request;
    strict_unlock(context);
    strict_ring(context);
    return error;
}

static int add_receive(struct strict_qp *qp, const struct ibv_recv_wr *request)
{
    if (qp->rq.posted - qp->rq.polled == qp->rq.size)
        return ENOMEM;
    if (qp->state == IBV_QPS_RESET || request->num_sge != 1)
        return EINVAL;
    qp->receives[qp->rq.posted++ % qp->rq.size] =
        (struct strict_receive){.id = request->wr_id, .part = request->sg_list[0]};
    return 0;
}

int strict_post_recv(struct ibv_qp *handle, struct ibv_recv_wr *request, struct ibv_recv_wr **bad)
{
    struct strict_qp *qp = (struct strict_qp *)handle;
    struct strict_context *context = strict_lock(handle->context);
    int error = 0;
    while (request && !(error = add_receive(qp, request)))
        request = request->next;
    if (error)
        *bad = request;
    if (qp->state == IBV_QPS_ERR)
        strict_ring(context);
    strict_unlock(context);
    return error;
}
