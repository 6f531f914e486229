/* ethdev's control calls. */
#include <errno.h>

#include "drivers/driver.h"
#include "tests/drivers/dpdk/strict/strict.h"

enum {
    LINK_DELAY = 15 * 1000 * 1000, /* nanoseconds */
    FRAME_OVERHEAD = RTE_ETHER_HDR_LEN + RTE_ETHER_CRC_LEN + 2 * RTE_VLAN_HLEN,
    BUFFER_STEP = 1024,
};

static struct strict_port *stopped_port(uint16_t id)
{
    struct strict_port *port = strict_port(id);
    REQUIRE(!port->started && !port->runs_for_program, "the port must be stopped for this call");
    return port;
}

int rte_eth_dev_info_get(uint16_t port_id, struct rte_eth_dev_info *dev_info)
{
    struct strict_port *port = strict_port(port_id);
    const struct strict_model *model = port->model;
    *dev_info = (struct rte_eth_dev_info){
        .device = (struct rte_device *)port,
        .driver_name = model->driver,
        .if_index = model->bifurcated ? port->interface : 0,
        .min_mtu = RTE_ETHER_MIN_MTU,
        .max_mtu = model->max_mtu,
        .max_rx_pktlen = model->max_mtu + FRAME_OVERHEAD,
        .max_rx_queues = model->queues,
        .max_tx_queues = model->queues,
        .rx_offload_capa = model->rx_offloads,
        .tx_offload_capa = model->tx_offloads,
        .flow_type_rss_offloads = model->hashes,
        .rx_desc_lim = model->descriptors,
        .tx_desc_lim = model->descriptors,
    };
    return 0;
}

int rte_eth_macaddr_get(uint16_t port_id, struct rte_ether_addr *mac_addr)
{
    *mac_addr = strict_port(port_id)->mac;
    return 0;
}

int rte_eth_dev_socket_id(uint16_t port_id)
{
    strict_port(port_id);
    return SOCKET_ID_ANY;
}

int rte_eth_dev_configure(uint16_t port_id, uint16_t nb_rx_queue, uint16_t nb_tx_queue,
                          const struct rte_eth_conf *eth_conf)
{
    if (strict_port(port_id)->runs_for_program)
        return -EBUSY;
    struct strict_port *port = stopped_port(port_id);
    const struct strict_model *model = port->model;
    REQUIRE(nb_rx_queue <= model->queues && nb_tx_queue <= model->queues,
            "the device must have that many queues");
    REQUIRE(!(eth_conf->rxmode.offloads & ~model->rx_offloads) &&
                !(eth_conf->txmode.offloads & ~model->tx_offloads),
            "an offload must be on offer");
    REQUIRE(!(eth_conf->rx_adv_conf.rss_conf.rss_hf & ~model->hashes) &&
                (eth_conf->rxmode.mq_mode == RTE_ETH_MQ_RX_NONE || model->hashes),
            "a hash must be on offer");
    REQUIRE(eth_conf->rxmode.mtu <= model->max_mtu, "the MTU must be within the device's");
    port->conf = *eth_conf;
    port->rx_count = nb_rx_queue;
    port->tx_count = nb_tx_queue;
    /* As with ena, only rte_eth_dev_set_mtu reaches the hardware. A kernel has done that itself. */
    port->mtu = model->bifurcated ? model->max_mtu : RTE_ETHER_MTU;
    return 0;
}

int rte_eth_dev_set_mtu(uint16_t port_id, uint16_t mtu)
{
    struct strict_port *port = stopped_port(port_id);
    REQUIRE(!port->model->bifurcated, "the MTU of the kernel's interface must be left alone");
    REQUIRE(mtu == port->conf.rxmode.mtu, "the MTU must be the one that buffers were made for");
    port->mtu = mtu;
    return 0;
}

static uint16_t adjusted(const struct strict_port *port, uint16_t count)
{
    const struct rte_eth_desc_lim *limits = &port->model->descriptors;
    count = RTE_ALIGN_CEIL(count, limits->nb_align);
    return count > limits->nb_max   ? limits->nb_max
           : count < limits->nb_min ? limits->nb_min
                                    : count;
}

int rte_eth_dev_adjust_nb_rx_tx_desc(uint16_t port_id, uint16_t *nb_rx_desc, uint16_t *nb_tx_desc)
{
    *nb_rx_desc = adjusted(strict_port(port_id), *nb_rx_desc);
    *nb_tx_desc = adjusted(strict_port(port_id), *nb_tx_desc);
    return 0;
}

static void set_up(struct strict_port *port, struct strict_queue *queue, uint16_t size)
{
    REQUIRE(size == adjusted(port, size) && rte_is_power_of_2(size),
            "a ring's size must be a power of two within the device's limits");
    queue->port = port;
    queue->size = size;
}

static void shift_iova(struct rte_mempool *pool, void *unused, void *object, unsigned index)
{
    (void)pool;
    (void)unused;
    (void)index;
    struct rte_mbuf *mbuf = object;
    rte_mbuf_iova_set(mbuf, (uintptr_t)mbuf->buf_addr + STRICT_IOVA_SHIFT);
}

int rte_eth_rx_queue_setup(uint16_t port_id, uint16_t rx_queue_id, uint16_t nb_rx_desc,
                           unsigned socket_id, const struct rte_eth_rxconf *rx_conf,
                           struct rte_mempool *mb_pool)
{
    (void)socket_id;
    (void)rx_conf;
    struct strict_port *port = stopped_port(port_id);
    REQUIRE(rx_queue_id < port->rx_count, "a queue must have been configured");
    unsigned room = rte_pktmbuf_data_room_size(mb_pool) - RTE_PKTMBUF_HEADROOM;
    unsigned mtu = port->conf.rxmode.mtu ? port->conf.rxmode.mtu : RTE_ETHER_MTU;
    REQUIRE(room / BUFFER_STEP * BUFFER_STEP >= mtu + FRAME_OVERHEAD,
            "a frame must fit one buffer");
    set_up(port, &port->rx[rx_queue_id], nb_rx_desc);
    port->rx[rx_queue_id].pool = mb_pool;
    rte_mempool_obj_iter(mb_pool, shift_iova, NULL);
    return 0;
}

int rte_eth_tx_queue_setup(uint16_t port_id, uint16_t tx_queue_id, uint16_t nb_tx_desc,
                           unsigned socket_id, const struct rte_eth_txconf *tx_conf)
{
    (void)socket_id;
    (void)tx_conf;
    struct strict_port *port = stopped_port(port_id);
    REQUIRE(tx_queue_id < port->tx_count, "a queue must have been configured");
    set_up(port, &port->tx[tx_queue_id], nb_tx_desc);
    return 0;
}

int rte_eth_dev_start(uint16_t port_id)
{
    struct strict_port *port = stopped_port(port_id);
    REQUIRE(port->isolated || !port->model->bifurcated,
            "a bifurcated port must be isolated, or it takes the kernel's traffic");
    strict_fill_rings(port, &rte_eth_fp_ops[port_id]);
    int error = strict_power_on(port);
    if (error)
        strict_empty_rings(port, &rte_eth_fp_ops[port_id]);
    port->started = error == 0;
    port->link_time = port->unplugged ? GW_NEVER : gw_now() + LINK_DELAY;
    return error;
}

int rte_eth_dev_stop(uint16_t port_id)
{
    struct strict_port *port = strict_port(port_id);
    REQUIRE(port->rule_count == 0, "rules must be destroyed, since some devices keep them");
    if (port->started) {
        strict_power_off(port);
        strict_empty_rings(port, &rte_eth_fp_ops[port_id]);
    }
    port->started = false;
    return 0;
}

int rte_eth_dev_close(uint16_t port_id)
{
    stopped_port(port_id)->closed = true;
    return 0;
}

int rte_eth_link_get_nowait(uint16_t port_id, struct rte_eth_link *link)
{
    struct strict_port *port = strict_port(port_id);
    *link = (struct rte_eth_link){.link_status = port->started && gw_now() >= port->link_time};
    if (link->link_status && port->link_is_brief)
        port->link_time = GW_NEVER;
    return 0;
}

int rte_eth_stats_get(uint16_t port_id, struct rte_eth_stats *stats)
{
    struct strict_port *port = strict_port(port_id);
    pthread_mutex_lock(&port->lock);
    *stats = port->stats;
    pthread_mutex_unlock(&port->lock);
    return 0;
}
