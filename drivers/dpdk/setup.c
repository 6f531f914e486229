/* Fits a port's queues, offloads, MTU and buffers to what its device offers. */
#include <errno.h>
#include <rte_memory.h>
#include <string.h>

#include "drivers/dpdk/device.h"
#include "drivers/dpdk/pci.h"
#include "proto/datagram/packet.h"

enum {
    RX_DESCRIPTORS = 2048,
    TX_DESCRIPTORS = 1024,
    JUMBO_FROM = 4000,   /* half as many descriptors are enough above this MTU */
    MTU_MAX = 60 * 1024, /* an mbuf's size has 16 bits */
    INBOX_SLOTS_MIN = 256,
    FRAME_OVERHEAD = RTE_ETHER_HDR_LEN + RTE_ETHER_CRC_LEN + 2 * RTE_VLAN_HLEN,
    BUFFER_STEP = 1024, /* some NICs round a buffer's size down to this */
};

/* Such a port stays on the kernel's driver, and by default takes the kernel's traffic. */
static bool is_bifurcated(const struct rte_eth_dev_info *info)
{
    return info->if_index != 0 && info->driver_name && strstr(info->driver_name, "mlx");
}

/* The kernel's interface sets the MTU of a port that they share. */
static unsigned choose_mtu(const struct gw_dpdk_port *port, const struct rte_eth_dev_info *info)
{
    unsigned usual = port->kernel.interface ? port->kernel.mtu : RTE_ETHER_MTU;
    unsigned most = gw_dg_min(info->max_mtu, port->kernel.interface ? usual : MTU_MAX);
    /* A device that names no MTU has it counted as ethdev does, without VLAN tags. */
    most = gw_dg_min(most, info->max_rx_pktlen - RTE_ETHER_HDR_LEN - RTE_ETHER_CRC_LEN);
    return gw_dg_min(port->options.mtu ? port->options.mtu : usual, most);
}

static void offload_checksums(struct gw_dpdk_port *port, const struct rte_eth_dev_info *info,
                              struct rte_eth_conf *conf)
{
    conf->rxmode.offloads =
        info->rx_offload_capa & (RTE_ETH_RX_OFFLOAD_IPV4_CKSUM | RTE_ETH_RX_OFFLOAD_UDP_CKSUM);
    conf->txmode.offloads =
        info->tx_offload_capa & (RTE_ETH_TX_OFFLOAD_IPV4_CKSUM | RTE_ETH_TX_OFFLOAD_UDP_CKSUM);
    if (conf->txmode.offloads & RTE_ETH_TX_OFFLOAD_IPV4_CKSUM)
        port->checksum_flags |= RTE_MBUF_F_TX_IPV4 | RTE_MBUF_F_TX_IP_CKSUM;
    if (conf->txmode.offloads & RTE_ETH_TX_OFFLOAD_UDP_CKSUM)
        port->checksum_flags |= RTE_MBUF_F_TX_IPV4 | RTE_MBUF_F_TX_UDP_CKSUM;
}

static struct rte_eth_conf plan_nic(struct gw_dpdk_port *port, const struct rte_eth_dev_info *info)
{
    unsigned offered = gw_dg_max(gw_dg_min(info->max_rx_queues, info->max_tx_queues), 1);
    port->pair_count = gw_dg_min(port->options.lanes, offered);
    port->mtu = choose_mtu(port, info);
    struct rte_eth_conf conf = {.rxmode.mtu = port->mtu};
    if (port->options.may_checksum)
        offload_checksums(port, info, &conf);

    /* In case the device refuses the rules, its hash spreads the work. Rules take precedence. */
    uint64_t hash = info->flow_type_rss_offloads & RTE_ETH_RSS_NONFRAG_IPV4_UDP;
    if (port->pair_count > 1 && hash && !port->kernel.interface) {
        conf.rxmode.mq_mode = RTE_ETH_MQ_RX_RSS;
        conf.rx_adv_conf.rss_conf.rss_hf = hash;
    }
    return conf;
}

static unsigned buffer_bytes(const struct gw_dpdk_port *port)
{
    /* memif takes its fast path both ways only with buffers that are just as large as its own. */
    if (gw_dpdk_is_memif(&port->traits))
        return port->traits.slot_bytes;
    unsigned frame_bytes = gw_dg_max(port->mtu + FRAME_OVERHEAD, port->traits.slot_bytes);
    return RTE_ALIGN_CEIL(frame_bytes, BUFFER_STEP);
}

static struct rte_mempool *make_pool(const struct gw_dpdk_port *port, unsigned count, int node)
{
    static unsigned serial;
    char name[RTE_MEMPOOL_NAMESIZE];
    snprintf(name, sizeof name, "gradwire%u", serial++);
    unsigned room = RTE_PKTMBUF_HEADROOM + buffer_bytes(port);

    /* Callers are not lcores and get no cache. A stack hands out buffers that are still warm. */
    const char *const kinds[] = {"stack", NULL};
    const int nodes[] = {node, SOCKET_ID_ANY};
    struct rte_mempool *pool = NULL;
    for (size_t i = 0; i < 4 && !pool; i++)
        pool = rte_pktmbuf_pool_create_by_ops(name, count, 0, 0, (uint16_t)room, nodes[i / 2],
                                              kinds[i % 2]);
    return pool;
}

/* A NIC holds a full ring in each direction, and the lanes their inboxes and their bursts. */
static unsigned buffers_per_pair(const struct gw_dpdk_port *port, unsigned descriptors)
{
    unsigned lanes = port->options.lanes;
    unsigned in_inboxes = lanes * port->inbox_slots;
    /* Credit lets no more than one ring's worth wait, give or take acknowledgements. */
    if (port->pair_count > 1)
        in_inboxes = gw_dg_min(in_inboxes, port->slots);
    unsigned sharers = (lanes + port->pair_count - 1) / port->pair_count;
    return (port->traits.kind == GW_DPDK_NIC ? descriptors : 0) + in_inboxes +
           sharers * 4 * GW_DPDK_BURST;
}

static int make_queues(struct gw_dpdk_port *port)
{
    unsigned share = port->mtu > JUMBO_FROM ? 2 : 1;
    uint16_t rx = (uint16_t)(RX_DESCRIPTORS / share);
    uint16_t tx = (uint16_t)(TX_DESCRIPTORS / share);
    int error = rte_eth_dev_adjust_nb_rx_tx_desc(port->id, &rx, &tx);
    unsigned lanes = port->options.lanes;
    port->slots = port->traits.kind == GW_DPDK_NIC ? rx : port->traits.slots;
    if (lanes > 1)
        port->inbox_slots = rte_align32pow2(gw_dg_max(port->slots / lanes, INBOX_SLOTS_MIN));

    int node = rte_eth_dev_socket_id(port->id);
    for (uint16_t i = 0; i < port->pair_count && !error; i++) {
        struct gw_dpdk_pair *pair = &port->pairs[i];
        if (!pair->pool)
            pair->pool = make_pool(port, buffers_per_pair(port, rx + tx), node);
        error = pair->pool
                    ? rte_eth_rx_queue_setup(port->id, i, rx, (unsigned)node, NULL, pair->pool)
                    : -ENOMEM;
        if (!error)
            error = rte_eth_tx_queue_setup(port->id, i, tx, (unsigned)node, NULL);
    }
    return error;
}

static int configure(struct gw_dpdk_port *port, const struct rte_eth_dev_info *info,
                     struct gw_reason *why)
{
    struct rte_eth_conf conf = {0};
    port->pair_count = 1;
    port->mtu = port->traits.mtu;
    if (port->traits.kind == GW_DPDK_NIC)
        conf = plan_nic(port, info);
    uint16_t pairs = (uint16_t)port->pair_count;
    int error = rte_eth_dev_configure(port->id, pairs, pairs, &conf);
    if (error == -EBUSY)
        return gw_dpdk_refuse_running(port, why);
    /* Only now is it known to be stopped, and so ours to close. */
    port->attached = true;
    if (error)
        return gw_dpdk_fail(port, "configure", error,
                            "try a smaller GW_DATAGRAM_MTU or GW_LANES, or GW_DPDK_OFFLOAD=none",
                            why);
    return 0;
}

/* Some devices hear of the MTU only this way. */
static int raise_mtu(const struct gw_dpdk_port *port, struct gw_reason *why)
{
    if (port->traits.kind != GW_DPDK_NIC || port->kernel.interface || port->mtu <= RTE_ETHER_MTU)
        return 0;
    int error = rte_eth_dev_set_mtu(port->id, (uint16_t)port->mtu);
    if (error && error != -ENOTSUP)
        return gw_dpdk_fail(port, "raise the MTU of", error, "lower GW_DATAGRAM_MTU", why);
    return 0;
}

int gw_dpdk_set_up(struct gw_dpdk_port *port, struct gw_reason *why)
{
    struct rte_eth_dev_info info;
    int error = rte_eth_dev_info_get(port->id, &info);
    if (error)
        return gw_dpdk_fail(port, "query", error, "see its log with GW_LOG=debug", why);
    if (is_bifurcated(&info)) {
        error = gw_dpdk_kernel_open(&port->kernel, info.if_index, &port->options, why);
        if (!error)
            error = gw_dpdk_isolate(port, why);
    }
    if (!error)
        error = configure(port, &info, why);
    if (error)
        return error;

    error = make_queues(port);
    if (error)
        return gw_dpdk_fail(
            port, "make buffers for", error,
            rte_eal_has_hugepages()
                ? "raise sysctl vm.nr_hugepages, or lower GW_LANES or GW_DATAGRAM_MTU"
                : "pass a larger -m in GW_DPDK_EAL, or lower GW_LANES or GW_DATAGRAM_MTU",
            why);
    /* DPDK hands out pages that the kernel refused to map for DMA, and packets then vanish. */
    if (port->options.is_pci)
        error = gw_dpdk_check_lock_limit(port->name, rte_eal_get_physmem_size(), why);
    return error ? error : raise_mtu(port, why);
}
