#include "drivers/verbs/link.h"

void gw_verbs_fail(struct gw_verbs_link *link, const char *reason)
{
    if (link->state >= GW_VERBS_FAILED)
        return;
    link->state = GW_VERBS_FAILED;
    if (reason)
        gw_explain(&link->reason, 0, "%s", reason);
    gw_verbs_mark(link);
}

/* Flushed requests are only the effect, and may be reaped before the cause. */
void gw_verbs_fail_completion(struct gw_verbs_link *link, const struct ibv_wc *completion)
{
    if (link->status == IBV_WC_SUCCESS || link->status == IBV_WC_WR_FLUSH_ERR) {
        link->status = completion->status;
        link->vendor_error = completion->vendor_err;
    }
    gw_verbs_fail(link, NULL);
}

static const char *remedy(const struct gw_verbs_link *link)
{
    const struct gw_verbs_device *device = link->queue->device;
    struct ibv_port_attr port;
    if (ibv_query_port(device->context, device->port, &port) != 0)
        return "the device is gone; see `dmesg`";
    if (port.state != IBV_PORT_ACTIVE)
        return "this port is down; check its cable, its interface and the switch";
    if (link->status == IBV_WC_REM_ACCESS_ERR)
        return "the peer took back the memory of a receive; call gw_deregister only after it ends";
    if (link->status != IBV_WC_RETRY_EXC_ERR)
        return "see `dmesg` on both hosts";
    if (link->tx.acknowledged == 0 && link->rx.arrived == 0)
        return "nothing ever came back, so unless the peer has died there is no route between the "
               "ports: try ibv_rc_pingpong, and check GW_VERBS_DEVICE and GW_VERBS_GID_INDEX";
    return "the peer has died, or the fabric loses packets: check the MTU and flow control of the "
           "switches, or raise GW_VERBS_ACK_TIMEOUT";
}

static void explain(struct gw_verbs_link *link)
{
    struct gw_verbs_device *device = link->queue->device;
    while (gw_verbs_reap(link->cq))
        continue;
    gw_verbs_take_events(device);

    const char *fault = device->fault ? device->fault : link->cq->fault;
    if (!fault && (link->status == IBV_WC_SUCCESS || link->status == IBV_WC_WR_FLUSH_ERR))
        fault = link->fault;
    gw_explain(&link->reason, 0, "RDMA from %s port %u (%s) to %s failed: %s (vendor code %#x); %s",
               device->name, device->port, gw_verbs_address_text(&link->local.address).text,
               link->remote.link_layer ? gw_verbs_address_text(&link->remote).text : "the peer",
               fault ? fault : ibv_wc_status_str(link->status), link->vendor_error, remedy(link));
}

void gw_verbs_report_failure(struct gw_verbs_link *link)
{
    if (!link->reason.text[0])
        explain(link);
    link->state = GW_VERBS_BROKEN;
    link->queue->host->broken(link->peer, link->reason.text);
}
