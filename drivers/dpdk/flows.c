/* Flow rules that send each lane's UDP port to its own receive queue. */
#include <errno.h>
#include <rte_flow.h>

#include "drivers/dpdk/device.h"
#include "drivers/dpdk/eal.h"

static int add_rule(const struct gw_dpdk_port *port, unsigned lane, struct rte_flow_error *error)
{
    const struct rte_flow_attr attributes = {.ingress = 1};
    const struct rte_flow_item_ipv4 ip = {.hdr.dst_addr = rte_cpu_to_be_32(port->options.ip)};
    const struct rte_flow_item_ipv4 ip_mask = {.hdr.dst_addr = UINT32_MAX};
    const struct rte_flow_item_udp udp = {
        .hdr.dst_port = rte_cpu_to_be_16((uint16_t)(port->options.udp_port + lane))};
    const struct rte_flow_item_udp udp_mask = {.hdr.dst_port = UINT16_MAX};
    const struct rte_flow_item pattern[] = {
        {.type = RTE_FLOW_ITEM_TYPE_ETH},
        {.type = RTE_FLOW_ITEM_TYPE_IPV4, .spec = &ip, .mask = &ip_mask},
        {.type = RTE_FLOW_ITEM_TYPE_UDP, .spec = &udp, .mask = &udp_mask},
        {.type = RTE_FLOW_ITEM_TYPE_END},
    };
    const struct rte_flow_action_queue queue = {.index = (uint16_t)(lane % port->pair_count)};
    const struct rte_flow_action actions[] = {
        {.type = RTE_FLOW_ACTION_TYPE_QUEUE, .conf = &queue},
        {.type = RTE_FLOW_ACTION_TYPE_END},
    };
    int result = rte_flow_validate(port->id, &attributes, pattern, actions, error);
    if (result)
        return result;
    return rte_flow_create(port->id, &attributes, pattern, actions, error) ? 0 : -ENOSPC;
}

static int refuse(const struct gw_dpdk_port *port, int result, const struct rte_flow_error *error,
                  struct gw_reason *why)
{
    return gw_explain(why, -ENODEV,
                      "cannot keep the DPDK port %s apart from the kernel's traffic on %s: %.150s; "
                      "it needs CAP_NET_RAW and flow steering, or use GW_DRIVER=verbs",
                      port->name, port->kernel.name,
                      error->message ? error->message : gw_dpdk_take_error(result).text);
}

int gw_dpdk_isolate(struct gw_dpdk_port *port, struct gw_reason *why)
{
    struct rte_flow_error error = {0};
    int result = rte_flow_isolate(port->id, 1, &error);
    if (result == -EBUSY)
        return gw_dpdk_refuse_running(port, why);
    return result ? refuse(port, result, &error, why) : 0;
}

/* What came before the rules is left from an earlier job, and would look misdirected. */
static void drain(const struct gw_dpdk_port *port, uint16_t pair)
{
    struct rte_mbuf *buffers[GW_DPDK_BURST];
    unsigned count = 1;
    for (unsigned total = 0; count > 0 && total < port->slots; total += count) {
        count = rte_eth_rx_burst(port->id, pair, buffers, GW_DPDK_BURST);
        rte_pktmbuf_free_bulk(buffers, count);
    }
}

int gw_dpdk_steer(struct gw_dpdk_port *port, struct gw_reason *why)
{
    unsigned lanes = port->options.lanes;
    bool can_steer = lanes > 1 && port->pair_count == lanes && port->options.may_steer;
    if (!can_steer && !port->kernel.interface)
        return 0;

    struct rte_flow_error error = {0};
    int result = 0;
    for (unsigned lane = 0; lane < lanes && !result; lane++) {
        result = add_rule(port, lane, &error);
        port->has_rules |= result == 0;
    }
    if (result && port->kernel.interface)
        return refuse(port, result, &error, why);
    if (result) {
        gw_dpdk_drop_rules(port);
        return 0;
    }
    for (unsigned pair = 0; pair < port->pair_count; pair++)
        drain(port, (uint16_t)pair);
    port->steered = can_steer;
    return 0;
}

void gw_dpdk_drop_rules(struct gw_dpdk_port *port)
{
    if (port->has_rules)
        rte_flow_flush(port->id, &(struct rte_flow_error){0});
    port->has_rules = false;
}
