/*
 * Frames in and out of the port. Payloads are copied into buffers that the port frees whenever it
 * likes, so nothing ever waits for a transmit completion.
 */
#include <rte_pause.h>

#include "drivers/dpdk/module.h"

enum {
    BYTES_PER_TRANSMIT = 32 * 1024, /* the peer can start on these while more are written */
    LOCK_TRIES = 64,
    STUCK_LIMIT = 50 * 1000 * 1000, /* nanoseconds */
};

/* ---- Out ---- */

static unsigned push_burst(struct gw_dpdk_queue *queue)
{
    struct gw_dpdk_port *port = queue->device->port;
    for (unsigned tries = 1; !gw_dpdk_port_enter(port); tries++) {
        if (tries == LOCK_TRIES)
            return 0;
        rte_pause();
    }
    unsigned sent = rte_eth_tx_burst(port->id, 0, queue->outgoing, (uint16_t)queue->outgoing_count);
    gw_dpdk_port_leave(port);
    return sent;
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
        unsigned count =
            gw_dg_min(BYTES_PER_TRANSMIT / queue->device->packet_bytes + 1, GW_DPDK_BURST);
        if (rte_pktmbuf_alloc_bulk(queue->device->port->pool, queue->spare, count) != 0)
            return NULL;
        queue->spare_count = count;
    }
    return rte_pktmbuf_mtod(queue->spare[queue->spare_count - 1], uint8_t *);
}

void gw_dpdk_commit(struct gw_dpdk_queue *queue, size_t bytes)
{
    struct rte_mbuf *buffer = queue->spare[--queue->spare_count];
    buffer->data_len = (uint16_t)bytes;
    buffer->pkt_len = (uint32_t)bytes;
    queue->outgoing[queue->outgoing_count++] = buffer;
    queue->outgoing_bytes += bytes;
}

void gw_dpdk_drop_buffers(struct gw_dpdk_queue *queue)
{
    rte_pktmbuf_free_bulk(queue->outgoing, queue->outgoing_count);
    rte_pktmbuf_free_bulk(queue->spare, queue->spare_count);
}

/* ---- In ---- */

static struct gw_arrival inspect(const struct gw_dpdk_device *device, const struct rte_mbuf *buffer)
{
    if ((buffer->ol_flags & RTE_MBUF_F_RX_L4_CKSUM_MASK) == RTE_MBUF_F_RX_L4_CKSUM_BAD)
        return (struct gw_arrival){.kind = GW_ARRIVAL_OTHER};
    return gw_read_headers(rte_pktmbuf_mtod(buffer, const uint8_t *), buffer->data_len,
                           &device->self);
}

/* A lane listens on its own UDP port. What is not for any lane stays with the one that read it. */
static void sort(struct gw_dpdk_queue *queue, struct rte_mbuf **buffers, unsigned count)
{
    const struct gw_dpdk_device *device = queue->device;
    for (unsigned i = 0; i < count; i++) {
        struct gw_arrival arrival = inspect(device, buffers[i]);
        unsigned lane = (uint16_t)(arrival.port - device->options.udp_port);
        if (arrival.kind != GW_ARRIVAL_UDP || lane >= device->options.lanes)
            lane = queue->lane;
        if (rte_ring_sp_enqueue(device->inboxes[lane], buffers[i]) != 0)
            rte_pktmbuf_free(buffers[i]);
    }
}

static unsigned pull_burst(struct gw_dpdk_queue *queue, struct rte_mbuf **buffers)
{
    const struct gw_dpdk_device *device = queue->device;
    bool shared = device->options.lanes > 1;
    unsigned count = 0;
    if (gw_dpdk_port_enter(device->port)) {
        count = rte_eth_rx_burst(device->port->id, 0, buffers, GW_DPDK_BURST);
        if (shared)
            sort(queue, buffers, count);
        gw_dpdk_port_leave(device->port);
    }
    if (!shared)
        return count;
    queue->was_active |= count > 0;
    return rte_ring_sc_dequeue_burst(device->inboxes[queue->lane], (void **)buffers, GW_DPDK_BURST,
                                     NULL);
}

static void take_frame(struct gw_dpdk_queue *queue, const struct rte_mbuf *buffer, uint64_t now)
{
    struct gw_arrival arrival = inspect(queue->device, buffer);
    if (arrival.kind == GW_ARRIVAL_OTHER)
        return;
    if (arrival.kind != GW_ARRIVAL_UDP) {
        gw_dpdk_hear_arp(queue, &arrival);
    } else if (arrival.port == queue->device->options.udp_port + queue->lane) {
        gw_datagram_input(&queue->base, arrival.payload, arrival.payload_bytes, now);
        queue->was_active = true;
    }
}

bool gw_dpdk_receive(struct gw_dpdk_queue *queue, uint64_t now)
{
    struct rte_mbuf *buffers[GW_DPDK_BURST];
    unsigned count = pull_burst(queue, buffers);
    for (unsigned i = 0; i < count; i++)
        take_frame(queue, buffers[i], now);
    if (count > 0)
        rte_pktmbuf_free_bulk(buffers, count);
    return count > 0;
}
