#include "drivers/dpdk/device.h"

#include <errno.h>
#include <rte_dev.h>
#include <rte_errno.h>
#include <string.h>

#include "drivers/dpdk/eal.h"

int gw_dpdk_fail(const struct gw_dpdk_port *port, const char *step, int error, const char *remedy,
                 struct gw_reason *why)
{
    return gw_explain(why, -ENODEV, "cannot %s the DPDK port %.100s: %s; %s", step, port->device,
                      gw_dpdk_take_error(error).text, remedy);
}

int gw_dpdk_refuse_running(const struct gw_dpdk_port *port, struct gw_reason *why)
{
    return gw_explain(why, -EBUSY,
                      "the program has started the DPDK port %s; stop it before gw_open, or name "
                      "another in GW_DPDK_PORT",
                      port->name);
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
            return gw_dpdk_fail(port, "open", error ? error : -ENODEV, probe_remedy(port), why);
    }
    return 0;
}

int gw_dpdk_attach(struct gw_dpdk_port *port, struct gw_reason *why)
{
    gw_dpdk_take_error(0);
    int error = probe(port, why);
    return error ? error : gw_dpdk_set_up(port, why);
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
    gw_dpdk_drop_rules(port);
    if (port->started)
        rte_eth_dev_stop(port->id);
    port->started = false;
}
