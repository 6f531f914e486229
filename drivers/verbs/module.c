/* The RDMA verbs driver. See docs/verbs.md. */
#include <stdio.h>

#include "drivers/verbs/link.h"
#include "drivers/verbs/numa.h"
#include "drivers/verbs/rails.h"
#include "drivers/verbs/resends.h"

static struct gw_device_name describe(const struct gw_link *link)
{
    const struct gw_verbs_device *device = ((const struct gw_verbs_link *)link)->queue->device;
    struct gw_device_name name;
    snprintf(name.text, sizeof name.text, "%s:%u", device->name, device->port);
    return name;
}

static int node(const struct gw_queue *queue)
{
    return gw_verbs_node_of(((const struct gw_verbs_queue *)queue)->device->context->device);
}

/* Locked memory that has a limit is better spent on what is really used. */
static void prepare(struct gw_link *link, const struct gw_region *region)
{
    struct gw_reason ignored;
    if (!gw_verbs_memlock_is_limited(&ignored))
        gw_verbs_mr(((struct gw_verbs_link *)link)->queue->device, region, GW_VERBS_LOCAL,
                    &ignored);
}

const struct gw_driver *gw_module_driver(void)
{
    static const struct gw_driver driver = {
        .abi = GW_DRIVER_ABI,
        .name = "verbs",
        .send = gw_verbs_send,
        .flush = gw_verbs_flush,
        .poll = gw_verbs_poll,
        .release = gw_verbs_release,
        .arm = gw_verbs_arm,
        .disarm = gw_verbs_disarm,
        .check = gw_verbs_check,
        .device_open = gw_verbs_rails_open,
        .queue_open = gw_verbs_queue_open,
        .link_open = gw_verbs_link_open,
        .describe = describe,
        .hear = gw_verbs_hear,
        .link_close = gw_verbs_link_close,
        .queue_close = gw_verbs_queue_close,
        .device_close = gw_verbs_rails_close,
        .expose = gw_verbs_expose,
        .forget = gw_verbs_forget,
        .node = node,
        .prepare = prepare,
        .port_retransmits = gw_verbs_port_retransmits,
    };
    return &driver;
}
