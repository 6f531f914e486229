/*
 * Frames in and out of the port. Payloads are copied into buffers that the port frees whenever it
 * likes, so nothing ever waits for a transmit completion.
 */
#include <rte_ip.h>
#include <rte_pause.h>
#include <rte_prefetch.h>
#include <rte_udp.h>

#include "drivers/dpdk/module.h"

enum {
    BYTES_PER_TRANSMIT = 32 * 1024, /* the peer can start on these while more are written */
    LOCK_TRIES = 64,
    STUCK_LIMIT = 50 * 1000 * 1000, /* nanoseconds */
};

/* ---- Out ---- */

/* Returns how many packets are gone. */
static unsigned push_burst(struct gw_dpdk_queue *queue)
{
    struct gw_dpdk_port *port = queue->device->port;
    atomic_bool *lock = &port->pairs[queue->own_pair].sending;
    for (unsigned tries = 1; !gw_dpdk_port_enter(port, lock); tries++) {
        if (tries == LOCK_TRIES)
            return 0;
        rte_pause();
    }
    uint16_t count = (uint16_t)queue->outgoing_count;
    if (port->checksum_flags)
        count = rte_eth_tx_prepare(port->id, queue->own_pair, queue->outgoing, count);
    unsigned sent = count ? rte_eth_tx_burst(port->id, queue->own_pair, queue->outgoing, count) : 0;
    gw_dpdk_port_leave(lock);
    if (count > 0)
        return sent;
    /* The device will never take this one, which must not hold up the others. */
    rte_pktmbuf_free(queue->outgoing[0]);
    return 1;
}

/* A port without a link takes nothing. Its packets count as lost, so that the lane can sleep. */
static unsigned drop_if_stuck(struct gw_dpdk_queue *queue)
{
    uint64_t now = gw_now();
    if (!queue->stuck_since)
        queue->stuck_since = now;
    if (now - queue->stuck_since < STUCK_LIMIT)
        return 0;
    rte_pktmbuf_free_bulk(queue->outgoing, queue->outgoing_count);
    return queue->outgoing_count;
}

bool gw_dpdk_transmit(struct gw_datagram_queue *base)
{
    struct gw_dpdk_queue *queue = (struct gw_dpdk_queue *)base;
    if (queue->outgoing_count == 0)
        return false;
    queue->was_active = true;
    unsigned gone = push_burst(queue);
    if (gone == 0)
        gone = drop_if_stuck(queue);
    if (gone == 0)
        return true;
    queue->stuck_since = 0;
    queue->outgoing_count -= gone;
    queue->outgoing_bytes = 0;
    for (unsigned i = 0; i < queue->outgoing_count; i++)
        queue->outgoing[i] = queue->outgoing[gone + i];
    return queue->outgoing_count > 0;
}

uint8_t *gw_dpdk_reserve(struct gw_dpdk_queue *queue)
{
    bool due =
        queue->outgoing_count == GW_DPDK_BURST || queue->outgoing_bytes >= BYTES_PER_TRANSMIT;
    if (due && gw_dpdk_transmit(&queue->base))
        return NULL;
    if (queue->spare_count == 0) {
        struct rte_mempool *pool = queue->device->port->pairs[queue->own_pair].pool;
        unsigned count =
            gw_dg_min(BYTES_PER_TRANSMIT / queue->device->packet_bytes + 1, GW_DPDK_BURST);
        if (rte_pktmbuf_alloc_bulk(pool, queue->spare, count) != 0)
            return NULL;
        queue->spare_count = count;
    }
    if (queue->spare_count > 1)
        rte_prefetch0(queue->spare[queue->spare_count - 2]);
    return rte_pktmbuf_mtod(queue->spare[queue->spare_count - 1], uint8_t *);
}

static struct rte_mbuf *commit(struct gw_dpdk_queue *queue, size_t bytes)
{
    struct rte_mbuf *buffer = queue->spare[--queue->spare_count];
    buffer->data_len = (uint16_t)bytes;
    buffer->pkt_len = (uint32_t)bytes;
    queue->outgoing[queue->outgoing_count++] = buffer;
    queue->outgoing_bytes += bytes;
    return buffer;
}

void gw_dpdk_commit_arp(struct gw_dpdk_queue *queue)
{
    commit(queue, GW_ETHERNET_MIN_BYTES);
}

void gw_dpdk_commit_udp(struct gw_dpdk_queue *queue, size_t bytes)
{
    struct rte_mbuf *buffer = commit(queue, bytes);
    uint64_t flags = queue->device->port->checksum_flags;
    if (!flags)
        return;
    buffer->ol_flags |= flags;
    buffer->l2_len = GW_ETHERNET_HEADER_BYTES;
    buffer->l3_len = sizeof(struct rte_ipv4_hdr);
    buffer->l4_len = sizeof(struct rte_udp_hdr);
    if (flags & RTE_MBUF_F_TX_IP_CKSUM)
        gw_offload_ip_checksum(rte_pktmbuf_mtod(buffer, uint8_t *));
    if (flags & RTE_MBUF_F_TX_UDP_CKSUM)
        gw_offload_udp_checksum(rte_pktmbuf_mtod(buffer, uint8_t *));
}

void gw_dpdk_drop_buffers(struct gw_dpdk_queue *queue)
{
    rte_pktmbuf_free_bulk(queue->outgoing, queue->outgoing_count);
    rte_pktmbuf_free_bulk(queue->spare, queue->spare_count);
}

/* ---- In ---- */

/* A NIC may use less of a buffer than there is, and chain the rest of a long frame unasked. */
static struct gw_arrival inspect(const struct gw_dpdk_device *device, struct rte_mbuf *buffer)
{
    if (rte_pktmbuf_linearize(buffer) != 0 ||
        (buffer->ol_flags & RTE_MBUF_F_RX_L4_CKSUM_MASK) == RTE_MBUF_F_RX_L4_CKSUM_BAD ||
        (buffer->ol_flags & RTE_MBUF_F_RX_IP_CKSUM_MASK) == RTE_MBUF_F_RX_IP_CKSUM_BAD)
        return (struct gw_arrival){.kind = GW_ARRIVAL_OTHER};
    return gw_read_headers(rte_pktmbuf_mtod(buffer, const uint8_t *), buffer->data_len,
                           &device->self);
}

/* A lane listens on its own UDP port. What is not for any lane stays with the one that read it. */
static unsigned lane_of(const struct gw_dpdk_queue *queue, const struct gw_arrival *arrival)
{
    const struct gw_dpdk_options *options = &queue->device->options;
    unsigned lane = (uint16_t)(arrival->port - options->udp_port);
    return arrival->kind == GW_ARRIVAL_UDP && lane < options->lanes ? lane : queue->lane;
}

static void hand_over(const struct gw_dpdk_device *device, unsigned lane, struct rte_mbuf *buffer)
{
    if (rte_ring_enqueue(device->inboxes[lane], buffer) != 0)
        rte_pktmbuf_free(buffer);
}

/* A lane's own packets go through its inbox too, behind those that others have put there. */
static bool sort_burst(struct gw_dpdk_queue *queue, uint16_t pair)
{
    struct gw_dpdk_port *port = queue->device->port;
    if (!gw_dpdk_port_enter(port, &port->pairs[pair].receiving))
        return false;
    struct rte_mbuf *buffers[GW_DPDK_BURST];
    unsigned count = rte_eth_rx_burst(port->id, pair, buffers, GW_DPDK_BURST);
    for (unsigned i = 0; i < count; i++) {
        struct gw_arrival arrival = inspect(queue->device, buffers[i]);
        hand_over(queue->device, lane_of(queue, &arrival), buffers[i]);
    }
    gw_dpdk_port_leave(&port->pairs[pair].receiving);
    return count > 0;
}

/* Any queue may hold this lane's packets, and the other lanes may be asleep. */
static unsigned pull_sorted(struct gw_dpdk_queue *queue, struct rte_mbuf **buffers)
{
    const struct gw_dpdk_device *device = queue->device;
    bool found = false;
    for (unsigned i = 0; i < device->port->pair_count && !found; i++) {
        found = sort_burst(queue, queue->next_pair);
        queue->next_pair = (uint16_t)((queue->next_pair + 1U) % device->port->pair_count);
    }
    queue->was_active |= found;
    return rte_ring_sc_dequeue_burst(device->inboxes[queue->lane], (void **)buffers, GW_DPDK_BURST,
                                     NULL);
}

static unsigned pull_burst(struct gw_dpdk_queue *queue, struct rte_mbuf **buffers)
{
    struct gw_dpdk_port *port = queue->device->port;
    if (queue->device->options.lanes > 1 && !port->steered)
        return pull_sorted(queue, buffers);
    atomic_bool *lock = &port->pairs[queue->own_pair].receiving;
    if (!gw_dpdk_port_enter(port, lock))
        return 0;
    unsigned count = rte_eth_rx_burst(port->id, queue->own_pair, buffers, GW_DPDK_BURST);
    gw_dpdk_port_leave(lock);
    return count;
}

/* Another lane's packet came despite the rules. It is dropped, and will be sent again. */
static void stop_trusting_rules(struct gw_dpdk_queue *queue)
{
    const struct gw_dpdk_device *device = queue->device;
    if (atomic_exchange(&device->port->steered, false))
        device->config->log(GW_LOG_WARN,
                            "dpdk: %s does not follow its flow rules, so packets are sorted in "
                            "software; GW_DPDK_OFFLOAD=checksums makes no rules",
                            device->options.name);
}

static void take_frame(struct gw_dpdk_queue *queue, struct rte_mbuf *buffer, uint64_t now)
{
    struct gw_arrival arrival = inspect(queue->device, buffer);
    if (arrival.kind == GW_ARRIVAL_OTHER)
        return;
    if (arrival.kind != GW_ARRIVAL_UDP) {
        gw_dpdk_hear_arp(queue, &arrival);
    } else if (arrival.port == queue->device->options.udp_port + queue->lane) {
        gw_datagram_input(&queue->base, arrival.payload, arrival.payload_bytes, now);
        queue->was_active = true;
    } else if (lane_of(queue, &arrival) != queue->lane) {
        stop_trusting_rules(queue);
    }
}

static void prefetch_headers(const struct rte_mbuf *buffer)
{
    rte_prefetch0(rte_pktmbuf_mtod(buffer, const void *));
    rte_prefetch0(rte_pktmbuf_mtod_offset(buffer, const void *, RTE_CACHE_LINE_SIZE));
}

bool gw_dpdk_receive(struct gw_dpdk_queue *queue, uint64_t now)
{
    struct rte_mbuf *buffers[GW_DPDK_BURST];
    unsigned count = pull_burst(queue, buffers);
    for (unsigned i = 0; i < count; i++) {
        /* A burst does not fit the first cache, and a NIC has written it past all of them. */
        if (i + 2 < count)
            rte_prefetch0(buffers[i + 2]);
        if (i + 1 < count)
            prefetch_headers(buffers[i + 1]);
        take_frame(queue, buffers[i], now);
    }
    if (count > 0)
        rte_pktmbuf_free_bulk(buffers, count);
    return count > 0;
}
