/* rte_flow, and which queue a frame goes to. */
#include <errno.h>
#include <rte_errno.h>
#include <rte_flow.h>
#include <string.h>

#include "proto/datagram/crc32c.h"
#include "tests/drivers/dpdk/strict/strict.h"

static int refuse(struct rte_flow_error *error, int code, const char *message)
{
    *error = (struct rte_flow_error){RTE_FLOW_ERROR_TYPE_UNSPECIFIED, .message = message};
    rte_errno = code;
    return -code;
}

int rte_flow_isolate(uint16_t port_id, int set, struct rte_flow_error *error)
{
    struct strict_port *port = strict_port(port_id);
    if (!port->model->bifurcated)
        return refuse(error, ENOTSUP, "no isolated mode");
    if (port->runs_for_program)
        return refuse(error, EBUSY, "the port is running");
    REQUIRE(port->rx_count == 0, "a port must be isolated before it is configured");
    port->isolated = set;
    return 0;
}

static struct strict_rule read_rule(const struct strict_port *port,
                                    const struct rte_flow_attr *attr,
                                    const struct rte_flow_item pattern[],
                                    const struct rte_flow_action actions[])
{
    REQUIRE(attr->ingress && !attr->egress && !attr->transfer && attr->group == 0 &&
                pattern[0].type == RTE_FLOW_ITEM_TYPE_ETH &&
                pattern[1].type == RTE_FLOW_ITEM_TYPE_IPV4 &&
                pattern[2].type == RTE_FLOW_ITEM_TYPE_UDP &&
                pattern[3].type == RTE_FLOW_ITEM_TYPE_END &&
                actions[0].type == RTE_FLOW_ACTION_TYPE_QUEUE &&
                actions[1].type == RTE_FLOW_ACTION_TYPE_END,
            "a rule must send arriving UDP to a queue");
    const struct rte_flow_item_ipv4 ip_mask = {.hdr.dst_addr = UINT32_MAX};
    const struct rte_flow_item_udp udp_mask = {.hdr.dst_port = UINT16_MAX};
    REQUIRE(pattern[1].spec && pattern[1].mask && pattern[2].spec && pattern[2].mask &&
                memcmp(pattern[1].mask, &ip_mask, sizeof ip_mask) == 0 &&
                memcmp(pattern[2].mask, &udp_mask, sizeof udp_mask) == 0,
            "a rule must match exactly one address and port");
    struct strict_rule rule = {
        ((const struct rte_flow_item_ipv4 *)pattern[1].spec)->hdr.dst_addr,
        ((const struct rte_flow_item_udp *)pattern[2].spec)->hdr.dst_port,
        ((const struct rte_flow_action_queue *)actions[0].conf)->index,
    };
    REQUIRE(rule.queue < port->rx_count, "a rule's queue must exist");
    return rule;
}

int rte_flow_validate(uint16_t port_id, const struct rte_flow_attr *attr,
                      const struct rte_flow_item pattern[], const struct rte_flow_action actions[],
                      struct rte_flow_error *error)
{
    const struct strict_port *port = strict_port(port_id);
    if (port->model->rules == 0)
        return refuse(error, ENOSYS, "no rte_flow");
    read_rule(port, attr, pattern, actions);
    return 0;
}

struct rte_flow *rte_flow_create(uint16_t port_id, const struct rte_flow_attr *attr,
                                 const struct rte_flow_item pattern[],
                                 const struct rte_flow_action actions[],
                                 struct rte_flow_error *error)
{
    struct strict_port *port = strict_port(port_id);
    REQUIRE(port->model->rules > 0, "a rule must have been validated");
    REQUIRE(port->started, "a port must have started before it takes rules");
    if (port->rule_count == port->model->rules) {
        refuse(error, ENOSPC, "the table is full");
        return NULL;
    }
    pthread_mutex_lock(&port->lock);
    struct strict_rule *rule = &port->rules[port->rule_count++];
    *rule = read_rule(port, attr, pattern, actions);
    pthread_mutex_unlock(&port->lock);
    return (struct rte_flow *)rule;
}

int rte_flow_flush(uint16_t port_id, struct rte_flow_error *error)
{
    (void)error;
    struct strict_port *port = strict_port(port_id);
    pthread_mutex_lock(&port->lock);
    port->rule_count = 0;
    pthread_mutex_unlock(&port->lock);
    return 0;
}

/* Without a rule no queue is promised, so frames are hashed whether or not that was asked for. */
int strict_classify(struct strict_port *port, const uint8_t *frame, size_t bytes)
{
    if (!strict_is_udp(frame, bytes))
        return port->isolated ? -1 : port->rx_count - 1;
    const uint8_t *addresses_and_ports = frame + STRICT_IP_AT + 12;
    for (unsigned i = 0; i < port->rule_count; i++) {
        const struct strict_rule *rule = &port->rules[i];
        if (memcmp(addresses_and_ports + 4, &rule->ip, sizeof rule->ip) == 0 &&
            memcmp(addresses_and_ports + 10, &rule->port, sizeof rule->port) == 0)
            return (rule->queue + port->model->misdirects) % port->rx_count;
    }
    return port->isolated ? -1 : (int)(gw_crc32c(addresses_and_ports, 12) / 7 % port->rx_count);
}
