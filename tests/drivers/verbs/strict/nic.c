/*
 * The NIC is a thread for each open device, and the wire is a Unix datagram socket for each queue
 * pair. So ranks may be threads or processes, and the sanitizers see every DMA.
 */
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

#include "tests/drivers/verbs/strict/objects.h"

enum {
    PIECE_BYTES = 32 << 10,
    PIECES_PER_TURN = 16,
    BITS_24 = 0xffffff,
    TURNS_PER_STALL = 16,
    STALL_MAX_US = 200,
    PROBE_MS = 50,
};

struct packet {
    /* An answer: how many messages were accepted, and what became of the next. */
    bool is_answer;
    uint64_t accepted;
    enum ibv_wc_status status;

    /* A piece of a message. The last piece goes first. */
    uint16_t destination;
    enum ibv_mtu mtu;
    uint32_t psn;
    uint64_t seen;
    struct ibv_send_wr request;
    uint32_t total, offset, bytes;
    uint8_t data[PIECE_BYTES];
};

/* Abstract names end at a network namespace. $STRICT_FABRIC is a folder for names that do not. */
static socklen_t name_of(uint32_t qp_number, struct sockaddr_un *name)
{
    const char *folder = getenv("STRICT_FABRIC");
    *name = (struct sockaddr_un){.sun_family = AF_UNIX};
    int length = snprintf(name->sun_path + !folder, sizeof name->sun_path - 1,
                          "%.80s/gradwire-strict-%x", folder ? folder : "", qp_number);
    return offsetof(struct sockaddr_un, sun_path) + 1 + length;
}

bool strict_connect(struct strict_qp *qp)
{
    struct sockaddr_un name;
    socklen_t length = name_of(qp->attr.dest_qp_num, &name);
    return connect(qp->socket, (struct sockaddr *)&name, length) == 0;
}

static void fail_send(struct strict_qp *qp, enum ibv_wc_status status)
{
    if (qp->state != IBV_QPS_ERR && qp->sq.completed < qp->sq.posted) {
        strict_complete_send(qp, status);
        qp->state = IBV_QPS_ERR;
    }
}

/* A peer that is gone takes the answers that it still owes with it. */
static bool emit(struct strict_qp *qp, const struct packet *packet)
{
    size_t bytes = offsetof(struct packet, data) + packet->bytes;
    if (qp->has_path && send(qp->socket, packet, bytes, MSG_NOSIGNAL) >= 0)
        return true;
    qp->blocked = qp->has_path && errno == EAGAIN;
    qp->has_path = qp->blocked;
    if (!qp->has_path)
        fail_send(qp, IBV_WC_RETRY_EXC_ERR);
    return false;
}

/* ---- Requests ---- */

static enum ibv_wc_status gather(const struct strict_qp *qp, const struct strict_send *send,
                                 struct packet *packet)
{
    if (send->bytes > strict_of(qp->qp.context)->model->message_max)
        return IBV_WC_LOC_LEN_ERR;
    if (send->request.send_flags & IBV_SEND_INLINE)
        memcpy(packet->data, send->inlined, send->bytes);
    uint32_t start = 0, piece_end = packet->offset + packet->bytes;
    for (int i = 0; i < send->request.num_sge; start += send->parts[i++].length) {
        const uint8_t *data = strict_reach(qp, send->parts[i], 0);
        if (!data)
            return IBV_WC_LOC_PROT_ERR;
        uint32_t end = start + send->parts[i].length;
        uint32_t from = start > packet->offset ? start : packet->offset;
        uint32_t to = end < piece_end ? end : piece_end;
        if (from < to)
            memcpy(packet->data + (from - packet->offset), data + (from - start), to - from);
    }
    return IBV_WC_SUCCESS;
}

static bool transmit_piece(struct strict_qp *qp, struct packet *packet)
{
    if (qp->state != IBV_QPS_RTS || qp->transmitted == qp->sq.posted)
        return false;
    const struct strict_send *send = &qp->sends[qp->transmitted % qp->sq.size];
    uint64_t left = send->bytes - qp->bytes_transmitted;
    memset(packet, 0, offsetof(struct packet, data));
    packet->destination = qp->destination;
    packet->mtu = qp->attr.path_mtu;
    packet->psn = (qp->attr.sq_psn + qp->transmitted) & BITS_24;
    packet->request = send->request;
    packet->seen = send->seen;
    packet->total = send->bytes;
    packet->bytes = left < PIECE_BYTES ? left : PIECE_BYTES;
    packet->offset = left - packet->bytes;
    enum ibv_wc_status status = gather(qp, send, packet);
    if (status != IBV_WC_SUCCESS) {
        if (qp->sq.completed == qp->transmitted)
            fail_send(qp, status);
        return false;
    }
    if (!emit(qp, packet))
        return false;
    qp->transmitted += packet->offset == 0;
    qp->bytes_transmitted = packet->offset ? qp->bytes_transmitted + packet->bytes : 0;
    return true;
}

static void take_answer(struct strict_qp *qp, const struct packet *answer)
{
    while (qp->state != IBV_QPS_ERR && qp->sq.completed < answer->accepted)
        strict_complete_send(qp, IBV_WC_SUCCESS);
    if (answer->status != IBV_WC_SUCCESS)
        fail_send(qp, answer->status);
}

/* ---- Responses. Each returns the status that the sender gets. ---- */

static enum ibv_wc_status take_write(struct strict_qp *qp, const struct packet *packet)
{
    struct ibv_sge range = {packet->request.wr.rdma.remote_addr, packet->total,
                            packet->request.wr.rdma.rkey};
    uint8_t *to = strict_reach(qp, range, IBV_ACCESS_REMOTE_WRITE);
    if (!to || !(qp->attr.qp_access_flags & IBV_ACCESS_REMOTE_WRITE)) {
        qp->has_event = true;
        qp->state = IBV_QPS_ERR;
        return IBV_WC_REM_ACCESS_ERR;
    }
    strict_complement(to + packet->offset, packet->data, packet->bytes);
    strict_host.written += packet->bytes;
    if (packet->offset == 0)
        strict_hide(&qp->writes, range);
    return IBV_WC_SUCCESS;
}

static enum ibv_wc_status take_send(struct strict_qp *qp, const struct packet *packet)
{
    if (qp->rq.completed == qp->rq.posted)
        return IBV_WC_RNR_RETRY_EXC_ERR;
    struct strict_receive *receive = &qp->receives[qp->rq.completed % qp->rq.size];
    uint8_t *to = strict_reach(qp, receive->part, IBV_ACCESS_LOCAL_WRITE);
    if (!to || packet->total > receive->part.length) {
        strict_complete_receive(
            qp, (struct ibv_wc){.status = to ? IBV_WC_LOC_LEN_ERR : IBV_WC_LOC_PROT_ERR});
        qp->state = IBV_QPS_ERR;
        return to ? IBV_WC_REM_INV_REQ_ERR : IBV_WC_REM_OP_ERR;
    }
    strict_complement(to + packet->offset, packet->data, packet->bytes);
    if (packet->offset > 0)
        return IBV_WC_SUCCESS;
    strict_hide(&receive->message,
                (struct ibv_sge){receive->part.addr, packet->total, receive->part.lkey});
    receive->ordinal = qp->accepted + 1;
    receive->seen_by_peer = packet->seen;
    receive->writes = qp->writes;
    qp->writes.count = 0;
    bool has_immediate = packet->request.opcode == IBV_WR_SEND_WITH_IMM;
    strict_complete_receive(qp, (struct ibv_wc){.byte_len = packet->total,
                                                .imm_data = packet->request.imm_data,
                                                .wc_flags = has_immediate ? IBV_WC_WITH_IMM : 0});
    return IBV_WC_SUCCESS;
}

static enum ibv_wc_status take_piece(struct strict_qp *qp, const struct packet *packet)
{
    const struct strict_model *model = strict_of(qp->qp.context)->model;
    strict_demand(qp->state >= IBV_QPS_RTR, "a message was sent before the peer was ready");
    if (qp->state == IBV_QPS_ERR || packet->destination != model->lid ||
        packet->psn != ((qp->attr.rq_psn + qp->accepted) & BITS_24))
        return IBV_WC_RETRY_EXC_ERR;
    if (packet->mtu != qp->attr.path_mtu || packet->total > model->message_max)
        return IBV_WC_REM_INV_REQ_ERR;
    return packet->request.opcode == IBV_WR_RDMA_WRITE ? take_write(qp, packet)
                                                       : take_send(qp, packet);
}

static void receive_packets(struct strict_qp *qp, struct packet *packet)
{
    while (recv(qp->socket, packet, sizeof *packet, 0) > 0) {
        if (packet->is_answer) {
            take_answer(qp, packet);
        } else if (qp->answer == IBV_WC_SUCCESS) {
            qp->answer = take_piece(qp, packet);
            qp->accepted += qp->answer == IBV_WC_SUCCESS && packet->offset == 0;
            qp->owes_answer |= qp->answer != IBV_WC_SUCCESS || packet->offset == 0;
        }
    }
}

/* ---- An unplugged cable ---- */

static bool is_unplugged(void)
{
    const char *folder = getenv("STRICT_FABRIC"), *rank = getenv("GW_RANK");
    char path[128];
    if (!folder || !rank)
        return false;
    snprintf(path, sizeof path, "%.80s/unplugged-%.10s", folder, rank);
    return access(path, F_OK) == 0;
}

/* This end plays both, so the peer's requests too fail when its retries would have run out. */
static void lose_packets(struct strict_qp *qp, struct packet *packet)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    uint64_t now = (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
    bool lost = qp->sq.completed < qp->sq.posted || qp->owes_answer;
    while (recv(qp->socket, packet, sizeof *packet, 0) > 0)
        lost = true;
    if (lost && !qp->lost_since)
        qp->lost_since = now;
    qp->blocked = qp->owes_answer = false;
    if (!qp->lost_since || qp->answer != IBV_WC_SUCCESS ||
        now < qp->lost_since + (qp->attr.retry_cnt + 1U) * (4096ULL << qp->attr.timeout))
        return;
    qp->answer = IBV_WC_RETRY_EXC_ERR;
    memset(packet, 0, offsetof(struct packet, data));
    packet->is_answer = true;
    packet->status = qp->answer;
    emit(qp, packet);
    fail_send(qp, qp->answer);
}

/* ---- The thread ---- */

static void flush(struct strict_qp *qp)
{
    while (qp->state == IBV_QPS_ERR && qp->sq.completed < qp->sq.posted)
        strict_complete_send(qp, IBV_WC_WR_FLUSH_ERR);
    while (qp->state == IBV_QPS_ERR && qp->rq.completed < qp->rq.posted)
        strict_complete_receive(qp, (struct ibv_wc){.status = IBV_WC_WR_FLUSH_ERR});
}

/* With `probing`, an answer is repeated to learn whether the peer is still there. */
static bool serve(struct strict_qp *qp, struct packet *packet, bool probing)
{
    qp->blocked = false;
    if (qp->owes_answer || (probing && qp->sq.completed < qp->transmitted)) {
        memset(packet, 0, offsetof(struct packet, data));
        packet->is_answer = true;
        packet->accepted = qp->accepted;
        packet->status = qp->answer;
        qp->owes_answer = !emit(qp, packet) && qp->blocked;
    }
    int pieces = 0;
    while (pieces < PIECES_PER_TURN && transmit_piece(qp, packet))
        pieces++;
    flush(qp);
    return pieces == PIECES_PER_TURN;
}

/* Serves the queue pairs from a random one on. Returns how long to wait for `fds`, in ms. */
static int turn(struct strict_context *context, struct pollfd *fds, unsigned first, bool probing)
{
    struct packet packet;
    int wait = -1;
    for (unsigned i = 0; i < context->qps_end; i++) {
        unsigned place = (first + i) % context->qps_end;
        struct strict_qp *qp = context->qps[place];
        if (!qp) {
            fds[place] = (struct pollfd){.fd = -1};
            continue;
        }
        if (context->unplugged) {
            lose_packets(qp, &packet);
            flush(qp);
            wait = PROBE_MS;
            fds[place] = (struct pollfd){qp->socket, POLLIN, 0};
            continue;
        }
        if (fds[place].revents & ~POLLOUT)
            receive_packets(qp, &packet);
        if (serve(qp, &packet, probing))
            wait = 0;
        else if (wait < 0 && qp->sq.completed < qp->sq.posted)
            wait = PROBE_MS;
        fds[place] = (struct pollfd){qp->socket, POLLIN | (qp->blocked ? POLLOUT : 0), 0};
    }
    return wait;
}

static void *run_nic(void *argument)
{
    struct strict_context *context = argument;
    struct pollfd fds[1 + STRICT_QPS_MAX] = {{context->doorbell, POLLIN, 0}};
    unsigned seed = (unsigned)gettid();
    for (bool silent = false;;) {
        strict_lock(&context->context);
        context->unplugged = context->unplugged || is_unplugged();
        int wait = turn(context, fds + 1, rand_r(&seed), silent);
        unsigned count = 1 + context->qps_end;
        bool closing = context->closing;
        strict_unlock(context);
        if (closing)
            return NULL;
        silent = poll(fds, count, wait) == 0 && wait > 0;
        if (rand_r(&seed) % TURNS_PER_STALL == 0)
            usleep(rand_r(&seed) % STALL_MAX_US);
        eventfd_t rings;
        if (fds[0].revents)
            eventfd_read(context->doorbell, &rings);
    }
}

static void start_nic(struct strict_context *context)
{
    sigset_t all, before;
    sigfillset(&all);
    context->doorbell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    context->has_nic = pthread_create(&context->nic, NULL, run_nic, context) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    strict_demand(context->has_nic && context->doorbell >= 0, "the NIC cannot start");
}

/* Binding the socket makes the number unique on this host. */
void strict_plug_in(struct strict_qp *qp)
{
    struct strict_context *context = strict_of(qp->qp.context);
    if (!context->has_nic)
        start_nic(context);
    qp->socket = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    for (;;) {
        struct sockaddr_un name;
        strict_demand(getrandom(&qp->qp.qp_num, 3, 0) == 3, "the provider gets no random bytes");
        socklen_t length = name_of(qp->qp.qp_num, &name);
        if (bind(qp->socket, (struct sockaddr *)&name, length) == 0)
            return;
        strict_demand(errno == EADDRINUSE, "the provider gets no socket; raise `ulimit -n`");
    }
}

void strict_ring(struct strict_context *context)
{
    eventfd_write(context->doorbell, 1);
}

void strict_stop_nic(struct strict_context *context)
{
    if (!context->has_nic)
        return;
    strict_lock(&context->context)->closing = true;
    strict_unlock(context);
    strict_ring(context);
    pthread_join(context->nic, NULL);
    close(context->doorbell);
}
