/* The device's half of the rings: a thread that moves frames by their IOVAs, some time later. */
#include <arpa/inet.h>
#include <errno.h>
#include <net/ethernet.h>
#include <netpacket/packet.h>
#include <poll.h>
#include <rte_ip.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "tests/drivers/dpdk/strict/strict.h"

enum {
    TURN = 32, /* frames */
    WIRE_BYTES = 8 << 20,
    PADDED_BELOW = 128,
    PADDING = 6,
    IP_CHECKSUM_AT = STRICT_IP_AT + 10,
    UDP_CHECKSUM_AT = STRICT_UDP_AT + 6,
};

/* ---- Out ---- */

/* As hardware does it: a sum over the bytes as they are, whatever the field started as. */
static void fill_checksum(uint8_t *frame, size_t from, size_t to, size_t at)
{
    uint16_t sum = (uint16_t)~rte_raw_cksum(frame + from, to - from);
    sum = sum == 0 && at == UDP_CHECKSUM_AT ? UINT16_MAX : sum;
    memcpy(frame + at, &sum, sizeof sum);
}

static size_t fetch_frame(struct strict_queue *queue, uint8_t *frame)
{
    if (queue->done == queue->posted)
        return 0;
    const struct strict_descriptor *descriptor = &queue->ring[queue->done++ % queue->size];
    memcpy(frame, strict_unchanged(queue->port, descriptor), descriptor->bytes);
    if (descriptor->mbuf->ol_flags & RTE_MBUF_F_TX_IP_CKSUM)
        fill_checksum(frame, STRICT_IP_AT, STRICT_UDP_AT, IP_CHECKSUM_AT);
    if (descriptor->mbuf->ol_flags & RTE_MBUF_F_TX_L4_MASK)
        fill_checksum(frame, STRICT_UDP_AT, descriptor->bytes, UDP_CHECKSUM_AT);
    queue->port->stats.opackets++;
    return descriptor->bytes;
}

static bool send_frames(struct strict_port *port, uint8_t *frame)
{
    bool moved = false;
    for (unsigned i = 0; i < port->tx_count; i++) {
        for (unsigned turn = 0; turn < TURN; turn++) {
            pthread_mutex_lock(&port->lock);
            size_t bytes = fetch_frame(&port->tx[i], frame);
            pthread_mutex_unlock(&port->lock);
            if (bytes == 0)
                break;
            if (!port->link_is_brief)
                send(port->wire, frame, bytes, MSG_DONTWAIT);
            moved = true;
        }
    }
    return moved;
}

/* ---- In ---- */

/* NONE has the bits of both GOOD and BAD, and does not mean bad. A queue keeps to one verdict. */
static uint64_t checksum_verdict(const struct strict_port *port, int queue)
{
    static const uint64_t verdicts[] = {
        RTE_MBUF_F_RX_IP_CKSUM_NONE | RTE_MBUF_F_RX_L4_CKSUM_NONE,
        RTE_MBUF_F_RX_IP_CKSUM_GOOD | RTE_MBUF_F_RX_L4_CKSUM_GOOD,
        RTE_MBUF_F_RX_IP_CKSUM_UNKNOWN | RTE_MBUF_F_RX_L4_CKSUM_UNKNOWN,
    };
    return port->conf.rxmode.offloads ? verdicts[(size_t)queue % RTE_DIM(verdicts)] : 0;
}

static void store_frame(struct strict_port *port, uint8_t *frame, size_t bytes)
{
    bool for_us = (frame[0] & 1) || memcmp(frame, &port->mac, sizeof port->mac) == 0;
    int index = for_us ? strict_classify(port, frame, bytes) : -1;
    if (index < 0)
        return;
    struct strict_queue *queue = &port->rx[index];
    size_t mtu = port->conf.rxmode.mtu ? port->conf.rxmode.mtu : RTE_ETHER_MTU;
    if (bytes > RTE_ETHER_HDR_LEN + (mtu < port->mtu ? mtu : port->mtu)) {
        port->stats.ierrors++;
        return;
    }
    if (queue->done == queue->posted) {
        port->stats.imissed++;
        return;
    }
    if (bytes < PADDED_BELOW) {
        size_t padded = (bytes < ETH_ZLEN ? ETH_ZLEN : bytes) + PADDING;
        memset(frame + bytes, 0xa5, padded - bytes);
        bytes = padded;
    }
    const struct strict_descriptor *descriptor = &queue->ring[queue->done++ % queue->size];
    memcpy(strict_translate(port, descriptor->iova, bytes), frame, bytes);
    descriptor->mbuf->pkt_len = descriptor->mbuf->data_len = (uint16_t)bytes;
    descriptor->mbuf->ol_flags = checksum_verdict(port, index);
    port->stats.ipackets++;
}

static bool take_frames(struct strict_port *port, uint8_t *frame)
{
    unsigned turn = 0;
    for (; turn < TURN; turn++) {
        ssize_t bytes = recv(port->wire, frame, STRICT_FRAME_MAX, MSG_DONTWAIT | MSG_TRUNC);
        if (bytes < RTE_ETHER_HDR_LEN)
            break;
        pthread_mutex_lock(&port->lock);
        store_frame(port, frame, (size_t)bytes);
        pthread_mutex_unlock(&port->lock);
    }
    return turn > 0;
}

/* ---- The thread ---- */

static void *run_hardware(void *argument)
{
    struct strict_port *port = argument;
    uint8_t frame[STRICT_FRAME_MAX];
    for (;;) {
        eventfd_read(port->doorbell, &(eventfd_t){0});
        pthread_mutex_lock(&port->lock);
        bool stopping = port->stopping;
        pthread_mutex_unlock(&port->lock);
        bool sent = send_frames(port, frame);
        if (stopping && !sent)
            return NULL;
        struct pollfd events[] = {{port->wire, POLLIN, 0}, {port->doorbell, POLLIN, 0}};
        if (!take_frames(port, frame) && !sent)
            poll(events, RTE_DIM(events), -1);
    }
}

int strict_power_on(struct strict_port *port)
{
    struct sockaddr_ll address = {.sll_family = AF_PACKET,
                                  .sll_protocol = htons(ETH_P_ALL),
                                  .sll_ifindex = (int)port->interface};
    port->wire = socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0);
    if (port->wire < 0)
        return -errno;
    if (setsockopt(port->wire, SOL_SOCKET, SO_RCVBUFFORCE, &(int){WIRE_BYTES}, sizeof(int)) != 0)
        setsockopt(port->wire, SOL_SOCKET, SO_RCVBUF, &(int){WIRE_BYTES}, sizeof(int));
    setsockopt(port->wire, SOL_PACKET, PACKET_IGNORE_OUTGOING, &(int){1}, sizeof(int));
    port->doorbell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    port->stopping = false;

    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    REQUIRE(port->doorbell >= 0 &&
                bind(port->wire, (struct sockaddr *)&address, sizeof address) == 0 &&
                pthread_create(&port->hardware, NULL, run_hardware, port) == 0,
            "the fake needs its interface, a descriptor and a thread");
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return 0;
}

void strict_power_off(struct strict_port *port)
{
    pthread_mutex_lock(&port->lock);
    port->stopping = true;
    pthread_mutex_unlock(&port->lock);
    eventfd_write(port->doorbell, 1);
    pthread_join(port->hardware, NULL);
    close(port->wire);
    close(port->doorbell);
}
