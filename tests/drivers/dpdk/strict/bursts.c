/* The driver's half of the rings: what rte_eth_rx_burst and its like call. */
#include <rte_ip.h>
#include <rte_udp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>

#include "proto/datagram/crc32c.h"
#include "tests/drivers/dpdk/strict/strict.h"

enum {
    KEPT = 31,
    VECTOR = 8,
    SCATTERED_ABOVE = 8192,
    SHORTEST_FRAME = RTE_ETHER_MIN_LEN - RTE_ETHER_CRC_LEN,
};

#define PREPARED RTE_MBUF_F_FIRST_FREE
#define CHECKSUMS (RTE_MBUF_F_TX_IP_CKSUM | RTE_MBUF_F_TX_UDP_CKSUM)

static struct strict_queue *enter(void *data)
{
    struct strict_queue *queue = data;
    REQUIRE(queue, "a burst needs a queue of a started port");
    REQUIRE(!atomic_exchange(&queue->entered, true), "only one thread at a time may use a queue");
    pthread_mutex_lock(&queue->port->lock);
    return queue;
}

static void leave(struct strict_queue *queue)
{
    pthread_mutex_unlock(&queue->port->lock);
    atomic_store(&queue->entered, false);
}

/* ---- Receiving ---- */

static void post_buffer(struct strict_queue *queue)
{
    struct rte_mbuf *mbuf = rte_pktmbuf_alloc(queue->pool);
    REQUIRE(mbuf, "a pool must cover full rings and all that the program holds");
    queue->ring[queue->posted++ % queue->size] =
        (struct strict_descriptor){mbuf, rte_mbuf_data_iova_default(mbuf)};
}

static struct rte_mbuf *scatter(const struct strict_queue *queue, struct rte_mbuf *head)
{
    if (!queue->port->model->scatters || head->data_len <= SCATTERED_ABOVE)
        return head;
    struct rte_mbuf *tail = rte_pktmbuf_alloc(queue->pool);
    REQUIRE(tail, "a pool must cover full rings and all that the program holds");
    tail->data_len = head->data_len - SCATTERED_ABOVE;
    uint8_t *rest = rte_pktmbuf_mtod_offset(head, uint8_t *, SCATTERED_ABOVE);
    memcpy(rte_pktmbuf_mtod(tail, uint8_t *), rest, tail->data_len);
    memset(rest, 0xa5, tail->data_len);
    head->data_len = SCATTERED_ABOVE;
    head->next = tail;
    head->nb_segs = 2;
    return head;
}

static uint16_t receive(void *data, struct rte_mbuf **mbufs, uint16_t most)
{
    struct strict_queue *queue = enter(data);
    uint16_t count = 0;
    while (count < most / VECTOR * VECTOR && queue->released < queue->done) {
        mbufs[count++] = scatter(queue, queue->ring[queue->released++ % queue->size].mbuf);
        post_buffer(queue);
    }
    leave(queue);
    return count;
}

/* ---- Sending ---- */

static void check_offloads(const struct strict_port *port, const struct rte_mbuf *mbuf)
{
    uint64_t flags = mbuf->ol_flags;
    uint64_t enabled = port->conf.txmode.offloads;
    const uint8_t *frame = rte_pktmbuf_mtod(mbuf, const uint8_t *);
    REQUIRE(!(flags & RTE_MBUF_F_TX_OFFLOAD_MASK & ~(CHECKSUMS | RTE_MBUF_F_TX_IPV4)) &&
                (!(flags & RTE_MBUF_F_TX_IP_CKSUM) || (enabled & RTE_ETH_TX_OFFLOAD_IPV4_CKSUM)) &&
                (!(flags & RTE_MBUF_F_TX_L4_MASK) || (enabled & RTE_ETH_TX_OFFLOAD_UDP_CKSUM)),
            "a packet may ask only for offloads that were configured");
    if (!(flags & CHECKSUMS))
        return;
    REQUIRE(strict_is_udp(frame, mbuf->data_len) && (flags & RTE_MBUF_F_TX_IPV4) &&
                mbuf->l2_len == STRICT_IP_AT && mbuf->l3_len == STRICT_UDP_AT - STRICT_IP_AT,
            "an offload needs the packet's type and the lengths of its headers");
    struct rte_ipv4_hdr ip;
    struct rte_udp_hdr udp;
    memcpy(&ip, frame + STRICT_IP_AT, sizeof ip);
    memcpy(&udp, frame + STRICT_UDP_AT, sizeof udp);
    REQUIRE(ip.fragment_offset == RTE_BE16(RTE_IPV4_HDR_DF_FLAG), "an offload needs DF");
    REQUIRE(!(flags & RTE_MBUF_F_TX_IP_CKSUM) || ip.hdr_checksum == 0,
            "an offloaded IP checksum must start as 0");
    REQUIRE(!(flags & RTE_MBUF_F_TX_L4_MASK) || udp.dgram_cksum == rte_ipv4_phdr_cksum(&ip, 0),
            "an offloaded UDP checksum must start as the pseudo-header's sum");
}

static void check_packet(const struct strict_port *port, const struct rte_mbuf *mbuf)
{
    const struct rte_ether_hdr *ethernet = rte_pktmbuf_mtod(mbuf, const struct rte_ether_hdr *);
    REQUIRE(mbuf->nb_segs == 1 && !mbuf->next && mbuf->pkt_len == mbuf->data_len,
            "a chain needs the offload for multiple segments");
    REQUIRE(mbuf->data_len >= SHORTEST_FRAME && mbuf->data_len <= port->mtu + RTE_ETHER_HDR_LEN,
            "a frame must be padded, and fit the MTU");
    REQUIRE(strict_translate(port, rte_mbuf_data_iova(mbuf), mbuf->data_len) == (void *)ethernet,
            "an mbuf's IOVA must be that of its data");
    REQUIRE(rte_is_same_ether_addr(&ethernet->src_addr, &port->mac),
            "a frame must come from the port's own MAC");
    REQUIRE(!port->isolated || ethernet->ether_type != RTE_BE16(RTE_ETHER_TYPE_ARP),
            "on an isolated port, ARP must be left to the kernel");
    REQUIRE(!port->model->needs_prepare || !(mbuf->ol_flags & CHECKSUMS) ||
                (mbuf->ol_flags & PREPARED),
            "a packet with offloads must go through rte_eth_tx_prepare");
    check_offloads(port, mbuf);
}

static uint16_t prepare(void *data, struct rte_mbuf **mbufs, uint16_t count)
{
    struct strict_queue *queue = enter(data);
    for (uint16_t i = 0; i < count; i++)
        mbufs[i]->ol_flags |= PREPARED;
    leave(queue);
    return count;
}

const uint8_t *strict_unchanged(const struct strict_port *port,
                                const struct strict_descriptor *descriptor)
{
    const uint8_t *frame = strict_translate(port, descriptor->iova, descriptor->bytes);
    REQUIRE(gw_crc32c(frame, descriptor->bytes) == descriptor->crc,
            "a sent mbuf must be left alone until the device frees it");
    return frame;
}

static void free_sent(struct strict_queue *queue, unsigned kept)
{
    while (queue->released < queue->done && queue->posted - queue->released > kept) {
        const struct strict_descriptor *oldest = &queue->ring[queue->released++ % queue->size];
        strict_unchanged(queue->port, oldest);
        rte_pktmbuf_free(oldest->mbuf);
    }
}

static uint16_t transmit(void *data, struct rte_mbuf **mbufs, uint16_t count)
{
    struct strict_queue *queue = enter(data);
    struct strict_port *port = queue->port;
    if (count > 0)
        free_sent(queue, port->model->hoards ? queue->size - KEPT - 1U : KEPT);
    if (rand_r(&port->seed) % 4 == 0)
        count = (uint16_t)(rand_r(&port->seed) % (count + 1));

    uint16_t taken = 0;
    for (; taken < count && queue->posted - queue->released < queue->size; taken++) {
        struct rte_mbuf *mbuf = mbufs[taken];
        check_packet(port, mbuf);
        queue->ring[queue->posted++ % queue->size] = (struct strict_descriptor){
            mbuf, rte_mbuf_data_iova(mbuf), mbuf->data_len,
            gw_crc32c(rte_pktmbuf_mtod(mbuf, const uint8_t *), mbuf->data_len)};
    }
    leave(queue);
    if (taken > 0)
        eventfd_write(port->doorbell, 1);
    return taken;
}

/* ---- Starting and stopping ---- */

void strict_fill_rings(struct strict_port *port, struct rte_eth_fp_ops *ops)
{
    for (unsigned i = 0; i < port->rx_count; i++) {
        struct strict_queue *queue = port->rx_data[i] = &port->rx[i];
        REQUIRE(queue->size, "every queue must be set up before the port starts");
        while (queue->posted - queue->released < queue->size)
            post_buffer(queue);
    }
    for (unsigned i = 0; i < port->tx_count; i++) {
        port->tx_data[i] = &port->tx[i];
        REQUIRE(port->tx[i].size, "every queue must be set up before the port starts");
    }
    ops->rx_pkt_burst = receive;
    ops->tx_pkt_burst = transmit;
    ops->tx_pkt_prepare = port->model->needs_prepare ? prepare : NULL;
    ops->rxq = (struct rte_ethdev_qdata){port->rx_data, (void *)port->no_callbacks};
    ops->txq = (struct rte_ethdev_qdata){port->tx_data, (void *)port->no_callbacks};
}

void strict_empty_rings(struct strict_port *port, struct rte_eth_fp_ops *ops)
{
    static void *no_queues[STRICT_QUEUES];
    ops->rxq = ops->txq = (struct rte_ethdev_qdata){no_queues, (void *)no_queues};
    for (unsigned i = 0; i < port->tx_count; i++) {
        struct strict_queue *queue = enter(&port->tx[i]);
        queue->done = queue->posted;
        free_sent(queue, 0);
        leave(queue);
    }
    for (unsigned i = 0; i < port->rx_count; i++) {
        struct strict_queue *queue = enter(&port->rx[i]);
        for (queue->done = queue->posted; queue->released < queue->posted; queue->released++)
            rte_pktmbuf_free(queue->ring[queue->released % queue->size].mbuf);
        leave(queue);
    }
}
