/* The dpdk driver: the reliable datagram protocol in UDP and IPv4, on any ethdev port. */
#include "drivers/dpdk/module.h"

#include <arpa/inet.h>
#include <errno.h>
#include <inttypes.h>
#include <rte_version.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "drivers/dpdk/eal.h"
#include "drivers/dpdk/pci.h"

/* Without interrupts a sleeper looks again after a share of the time that it has been idle. */
enum {
    NAP_SHARE = 8,
    SHORTEST_NAP = 20 * 1000, /* nanoseconds */
    LONGEST_NAP = 10 * 1000 * 1000,
};

/* ---- The wire ---- */

static int route(struct gw_datagram_link *link, struct gw_reason *why)
{
    (void)why;
    const struct gw_dpdk_device *device = ((struct gw_dpdk_queue *)link->queue)->device;
    link->mine.packet_bytes = device->packet_bytes;
    if (device->port->traits.kind == GW_DPDK_MEMIF_SERVER)
        gw_dpdk_port_connect(device->port, device->config->peer_timeout);
    return 0;
}

static int connect_link(struct gw_datagram_link *link, struct gw_reason *why)
{
    const struct gw_dpdk_device *device = ((struct gw_dpdk_queue *)link->queue)->device;
    if (device->port->traits.kind == GW_DPDK_MEMIF_CLIENT)
        gw_dpdk_port_connect(device->port, device->config->peer_timeout);
    return gw_dpdk_resolve(link, why);
}

static uint8_t *reserve(struct gw_datagram_link *link)
{
    uint8_t *frame = gw_dpdk_reserve((struct gw_dpdk_queue *)link->queue);
    ((struct gw_dpdk_link *)link)->frame = frame;
    return frame ? frame + GW_UDP_PAYLOAD_AT : NULL;
}

static void commit(struct gw_datagram_link *base, size_t bytes)
{
    struct gw_dpdk_link *link = (struct gw_dpdk_link *)base;
    gw_dpdk_commit_udp((struct gw_dpdk_queue *)base->queue,
                       gw_write_udp(link->frame, link->headers, bytes));
}

const char *gw_dpdk_advice(const struct gw_dpdk_device *device)
{
    if (gw_dpdk_is_memif(&device->port->traits))
        return "check that it runs, and that GW_DPDK_PORT names one memif socket on both ranks, "
               "with one role=server and one role=client";
    if (!gw_dpdk_port_has_link(device->port))
        return "the DPDK port has lost its link; check its cable and the switch";
    return "check that it runs, that the port is cabled to its network, and GW_DPDK_ADDRESS and "
           "GW_DPDK_GATEWAY on both ranks";
}

static void advise(struct gw_datagram_link *link, struct gw_reason *advice)
{
    gw_explain(advice, 0, "%s", gw_dpdk_advice(((struct gw_dpdk_queue *)link->queue)->device));
}

static const struct gw_wire wire = {
    "dpdk", route, connect_link, reserve, commit, gw_dpdk_transmit, advise,
};

/* ---- Polling and sleeping ---- */

/* Without rules, the packets of all lanes may come through one queue. */
static size_t capacity(const struct gw_dpdk_device *device)
{
    size_t slots = device->port->slots / (device->port->steered ? 1 : device->options.lanes);
    /* The rest of the ring is for acknowledgements, and for senders that start. */
    return slots * 3 / 4 * (device->packet_bytes - GW_DG_HEADER_BYTES);
}

static bool poll_queue(struct gw_queue *opaque)
{
    struct gw_dpdk_queue *queue = (struct gw_dpdk_queue *)opaque;
    uint64_t now = gw_now();
    bool received = gw_dpdk_receive(queue, now);
    if (received)
        queue->base.capacity = capacity(queue->device);
    gw_dpdk_tend_links(queue, now);
    return gw_datagram_serve(&queue->base, now) || received;
}

static bool arm(struct gw_queue *opaque, struct gw_sleep *sleep)
{
    struct gw_dpdk_queue *queue = (struct gw_dpdk_queue *)opaque;
    const struct gw_dpdk_device *device = queue->device;
    bool may_sleep = gw_datagram_arm(&queue->base, &sleep->deadline);
    sleep->deadline = gw_dg_min(sleep->deadline, queue->arp_time);
    /* Another lane may take this one's packets off the port without waking it. */
    sleep->fd = device->options.lanes == 1 ? device->port->wake_fd : -1;
    if (sleep->fd >= 0)
        return may_sleep;

    uint64_t now = gw_now();
    if (queue->was_active)
        queue->last_activity = now;
    queue->was_active = false;
    uint64_t nap = gw_dg_min(SHORTEST_NAP + (now - queue->last_activity) / NAP_SHARE, LONGEST_NAP);
    sleep->deadline = gw_dg_min(sleep->deadline, now + nap);
    return may_sleep;
}

static void disarm(struct gw_queue *queue)
{
    (void)queue;
}

/* ---- Links and queues ---- */

static int link_open(struct gw_queue *opaque, const struct gw_link_config *config,
                     struct gw_link **link, struct gw_reason *why)
{
    struct gw_dpdk_queue *queue = (struct gw_dpdk_queue *)opaque;
    const struct gw_dpdk_device *device = queue->device;
    struct gw_dg_address address = {
        .port = (uint16_t)(device->options.udp_port + queue->lane),
        /* A virtual device may sit on a veth, which passes batches on as they are. */
        .flags = device->options.is_pci ? 0 : GW_DG_UNBATCHED,
    };
    memcpy(address.ip, &(uint32_t){htonl(device->self.ip)}, sizeof device->self.ip);
    queue->was_active = true;
    return gw_datagram_link_open(&queue->base, config, &address, sizeof(struct gw_dpdk_link), link,
                                 why);
}

static struct gw_device_name describe(const struct gw_link *link)
{
    const struct gw_datagram_queue *queue = ((const struct gw_datagram_link *)link)->queue;
    struct gw_device_name name;
    snprintf(name.text, sizeof name.text, "%s",
             ((const struct gw_dpdk_queue *)queue)->device->options.name);
    return name;
}

static int queue_open(struct gw_device *opaque, unsigned index, const struct gw_host *host,
                      void *lane, struct gw_queue **result, struct gw_reason *why)
{
    struct gw_dpdk_device *device = (struct gw_dpdk_device *)opaque;
    struct gw_dpdk_queue *queue = calloc(1, sizeof *queue);
    if (!queue)
        return gw_explain(why, -ENOMEM, "out of memory for the DPDK queue of lane %u", index);
    queue->base = (struct gw_datagram_queue){
        .wire = &wire,
        .config = device->config,
        .host = host,
        .lane = lane,
        .capacity = capacity(device),
    };
    queue->device = device;
    queue->lane = index;
    queue->own_pair = queue->next_pair = (uint16_t)(index % device->port->pair_count);
    *result = (struct gw_queue *)queue;
    return 0;
}

static void queue_close(struct gw_queue *opaque)
{
    struct gw_dpdk_queue *queue = (struct gw_dpdk_queue *)opaque;
    gw_dpdk_drop_buffers(queue);
    gw_datagram_queue_close(&queue->base);
    free(queue);
}

/* ---- Devices ---- */

static void log_setup(const struct gw_dpdk_device *device)
{
    const struct gw_dpdk_port *port = device->port;
    const struct gw_dpdk_options *options = &device->options;
    if (port->traits.kind == GW_DPDK_NIC && options->mtu > port->mtu)
        device->config->log(
            GW_LOG_WARN, "dpdk: %s carries an MTU of only %u, so GW_DATAGRAM_MTU=%u is cut to that",
            options->name, port->mtu, options->mtu);
    const char *lanes = port->kernel.interface ? "isolated by flow rules"
                        : port->steered        ? "steered by flow rules"
                        : options->lanes > 1   ? "sorted in software"
                                               : "one lane";
    device->config->log(GW_LOG_INFO,
                        "dpdk: %s has MTU %u, %u queue pairs of %u packets (%s), checksum offload "
                        "%s, %s pages and %s addresses",
                        options->device, device->packet_bytes + GW_IPV4_UDP_BYTES, port->pair_count,
                        port->slots, lanes, port->checksum_flags ? "on" : "off",
                        rte_eal_has_hugepages() ? "huge" : "small",
                        rte_eal_iova_mode() == RTE_IOVA_PA ? "physical" : "virtual");
}

static void log_drops(const struct gw_dpdk_device *device)
{
    struct rte_eth_stats stats;
    if (device->port->traits.kind == GW_DPDK_NIC &&
        rte_eth_stats_get(device->port->id, &stats) == 0)
        device->config->log(GW_LOG_INFO,
                            "dpdk: %s missed %" PRIu64 " packets, lacked %" PRIu64
                            " buffers, and had %" PRIu64 " errors in and %" PRIu64 " out",
                            device->options.name, stats.imissed, stats.rx_nombuf, stats.ierrors,
                            stats.oerrors);
}

static void device_close(struct gw_device *opaque)
{
    struct gw_dpdk_device *device = (struct gw_dpdk_device *)opaque;
    for (unsigned lane = 0; lane < device->options.lanes && device->inboxes[lane]; lane++) {
        for (void *buffer; rte_ring_sc_dequeue(device->inboxes[lane], &buffer) == 0;)
            rte_pktmbuf_free(buffer);
        free(device->inboxes[lane]);
    }
    log_drops(device);
    gw_dpdk_port_close(device->port);
    pthread_mutex_destroy(&device->neighbour_lock);
    free(device->neighbours);
    free(device);
}

static bool make_inboxes(struct gw_dpdk_device *device)
{
    unsigned lanes = device->options.lanes;
    unsigned slots = device->port->inbox_slots;
    /* Packets are handed over under the lock of the queue that they came from. */
    unsigned flags = RING_F_SC_DEQ | (device->port->pair_count == 1 ? RING_F_SP_ENQ : 0);
    for (unsigned lane = 0; lanes > 1 && lane < lanes; lane++) {
        struct rte_ring *ring =
            aligned_alloc(RTE_CACHE_LINE_SIZE, (size_t)rte_ring_get_memsize(slots));
        if (!ring || rte_ring_init(ring, "inbox", slots, flags) != 0) {
            free(ring);
            return false;
        }
        device->inboxes[lane] = ring;
    }
    return true;
}

static int device_open(const struct gw_device_config *config, struct gw_device **result,
                       struct gw_reason *why)
{
    struct gw_dpdk_options options;
    struct gw_dpdk_port *port = NULL;
    int error = gw_dpdk_read_options(config, &options, why);
    if (!error)
        error = gw_dpdk_port_open(config, &options, &port, why);
    if (error)
        return error;

    struct gw_dpdk_device *device =
        calloc(1, sizeof *device + options.lanes * sizeof device->inboxes[0]);
    if (!device) {
        gw_dpdk_port_close(port);
        return gw_explain(why, -ENOMEM, "out of memory for the dpdk driver");
    }
    device->config = config;
    device->options = options;
    device->port = port;
    device->self = (struct gw_station){port->mac, options.ip};
    unsigned mtu = gw_dg_min(port->mtu, options.mtu ? options.mtu : port->mtu);
    device->packet_bytes = mtu - GW_IPV4_UDP_BYTES;
    pthread_mutex_init(&device->neighbour_lock, NULL);
    if (!make_inboxes(device)) {
        device_close((struct gw_device *)device);
        return gw_explain(why, -ENOMEM, "out of memory for the dpdk driver's lanes");
    }
    log_setup(device);
    *result = (struct gw_device *)device;
    return 0;
}

static int check(const struct gw_device_config *config, struct gw_reason *detail)
{
    struct gw_dpdk_options options;
    struct gw_dpdk_traits traits;
    int error = gw_dpdk_check_process(detail);
    if (!error)
        error = gw_dpdk_read_options(config, &options, detail);
    if (!error)
        error = gw_dpdk_read_traits(&options, &traits, detail);
    if (error)
        return error;
    bool lacks_pages = options.is_pci && !gw_dpdk_has_huge_pages();
    return gw_explain(detail, 0, "%s on %.200s%s", rte_version(), options.device,
                      lacks_pages ? "; no huge pages are free, so it locks 512 MiB of small ones"
                                  : "");
}

static int node(const struct gw_queue *queue)
{
    return rte_eth_dev_socket_id(((const struct gw_dpdk_queue *)queue)->device->port->id);
}

const struct gw_driver *gw_module_driver(void)
{
    static const struct gw_driver driver = {
        .abi = GW_DRIVER_ABI,
        .name = "dpdk",
        .reads_any_memory = true,
        .send = gw_datagram_send,
        .flush = gw_datagram_flush,
        .poll = poll_queue,
        .release = gw_datagram_release,
        .arm = arm,
        .disarm = disarm,
        .check = check,
        .device_open = device_open,
        .queue_open = queue_open,
        .link_open = link_open,
        .describe = describe,
        .hear = gw_datagram_hear,
        .link_close = gw_datagram_link_close,
        .queue_close = queue_close,
        .device_close = device_close,
        .node = node,
        .measure = gw_datagram_measure,
    };
    return &driver;
}
