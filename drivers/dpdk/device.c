#include "drivers/dpdk/device.h"

#include <errno.h>
#include <rte_dev.h>
#include <rte_errno.h>
#include <string.h>

#include "drivers/dpdk/eal.h"
#include "proto/datagram/packet.h"

enum {
    RX_DESCRIPTORS = 2048,
    TX_DESCRIPTORS = 1024,
    INBOX_SLOTS_MIN = 256,
    FRAME_OVERHEAD = RTE_ETHER_HDR_LEN + RTE_ETHER_CRC_LEN + 2 * RTE_VLAN_HLEN,
    BUFFER_STEP = 1024, /* some NICs round a buffer's size down to this */
};

static int fail(const struct gw_dpdk_port *port, const char *step, int error, const char *remedy,
                struct gw_reason *why)
{
    return gw_explain(why, -ENODEV, "cannot %s the DPDK port %.100s: %s; %s", step, port->device,
                      gw_dpdk_take_error(error).text, remedy);
}

static const char *probe_remedy(const struct gw_dpdk_port *port)
{
    switch (port->traits.kind) {
    case GW_DPDK_AF_PACKET:
        return "it needs CAP_NET_RAW, room in ulimit -l, and no other rank whose process id XOR "
               "interface index is the same";
    case GW_DPDK_NIC:
        return "check that no other process uses it, that its DPDK driver is installed, and for "
               "PCI the rights to /dev/vfio, ulimit -l and free huge pages";
    default:
        return "check its arguments, and that no other server has that socket";
    }
}

/* A PCI device can name its ports differently from itself. */
static bool find_port(const char *name, uint16_t *id)
{
    struct rte_eth_dev_info info;
    RTE_ETH_FOREACH_DEV(*id)
    {
        if (rte_eth_dev_info_get(*id, &info) == 0 && info.device &&
            strcmp(rte_dev_name(info.device), name) == 0)
            return true;
    }
    return false;
}

static int probe(struct gw_dpdk_port *port, struct gw_reason *why)
{
    if (!find_port(port->name, &port->id)) {
        char text[sizeof port->name + sizeof port->device];
        snprintf(text, sizeof text, "%s%s", port->name, port->device + strcspn(port->device, ","));
        int error = rte_dev_probe(text);
        if (error || !find_port(port->name, &port->id))
            return fail(port, "open", error ? error : -ENODEV, probe_remedy(port), why);
    }
    port->attached = true;
    return 0;
}

/* A NIC holds a full ring in each direction, and each lane its inbox and its bursts. */
static int make_pool(struct gw_dpdk_port *port, unsigned held_by_device, int node)
{
    static unsigned serial;
    char name[RTE_MEMPOOL_NAMESIZE];
    snprintf(name, sizeof name, "gradwire%u", serial++);
    unsigned count = held_by_device + port->lanes * (port->inbox_slots + 4 * GW_DPDK_BURST);
    unsigned frame_bytes = gw_dg_max(port->mtu + FRAME_OVERHEAD, port->traits.slot_bytes);
    unsigned room = RTE_PKTMBUF_HEADROOM + RTE_ALIGN_CEIL(frame_bytes, BUFFER_STEP);
    if (room > UINT16_MAX)
        return -EINVAL;

    /* Callers are not lcores and get no cache. A stack hands out the buffers that are still warm.
     */
    const char *const kinds[] = {"stack", NULL};
    const int nodes[] = {node, SOCKET_ID_ANY};
    for (size_t i = 0; i < 4 && !port->pool; i++)
        port->pool = rte_pktmbuf_pool_create_by_ops(name, count, 0, 0, (uint16_t)room, nodes[i / 2],
                                                    kinds[i % 2]);
    return port->pool ? 0 : -ENOMEM;
}

static int configure(struct gw_dpdk_port *port, struct gw_reason *why)
{
    bool is_nic = port->traits.kind == GW_DPDK_NIC;
    uint16_t rx = RX_DESCRIPTORS;
    uint16_t tx = TX_DESCRIPTORS;
    struct rte_eth_conf conf = {.rxmode.mtu = is_nic ? port->mtu : 0};
    int error = rte_eth_dev_configure(port->id, 1, 1, &conf);
    if (!error)
        error = rte_eth_dev_adjust_nb_rx_tx_desc(port->id, &rx, &tx);
    if (error)
        return fail(port, "configure", error,
                    "try a smaller GW_DATAGRAM_MTU, and stop the port if the program started it",
                    why);

    int node = rte_eth_dev_socket_id(port->id);
    port->slots = is_nic ? rx : port->traits.slots;
    if (port->lanes > 1)
        port->inbox_slots = rte_align32pow2(gw_dg_max(port->slots / port->lanes, INBOX_SLOTS_MIN));
    if (!port->pool)
        error = make_pool(port, is_nic ? rx + tx : 0, node);
    if (!error)
        error = rte_eth_rx_queue_setup(port->id, 0, rx, (unsigned)node, NULL, port->pool);
    if (!error)
        error = rte_eth_tx_queue_setup(port->id, 0, tx, (unsigned)node, NULL);
    if (error)
        return fail(port, "make buffers for", error,
                    "reserve more huge pages, pass a larger -m in GW_DPDK_EAL, or lower "
                    "GW_DATAGRAM_MTU",
                    why);
    return 0;
}

int gw_dpdk_attach(struct gw_dpdk_port *port, struct gw_reason *why)
{
    gw_dpdk_take_error(0);
    int error = probe(port, why);
    return error ? error : configure(port, why);
}

void gw_dpdk_detach(struct gw_dpdk_port *port)
{
    if (!port->attached)
        return;
    gw_dpdk_stop(port);
    port->attached = false;
    struct rte_eth_dev_info info;
    if (rte_eth_dev_info_get(port->id, &info) != 0)
        return;
    rte_eth_dev_close(port->id);
    rte_dev_remove(info.device);
}

int gw_dpdk_start(struct gw_dpdk_port *port)
{
    int error = port->attached ? rte_eth_dev_start(port->id) : -ENODEV;
    port->started = error == 0;
    return error;
}

void gw_dpdk_stop(struct gw_dpdk_port *port)
{
    if (port->started)
        rte_eth_dev_stop(port->id);
    port->started = false;
}
