#include "drivers/verbs/options.h"

#include <stdlib.h>

static int number(const struct gw_device_config *config, const char *name)
{
    const char *text = config->setting(config->settings, name);
    char *end;
    long value = strtol(text, &end, 10);
    return end == text ? GW_VERBS_AUTO : (int)value;
}

/*
 * The NIC tries 7 times, which should take about as long as a peer may stay silent. No less than
 * 67 ms a try, or congestion passes for death, and no more than 1.07 s, which a lost packet costs.
 */
static uint8_t ack_timeout_for(uint64_t peer_timeout)
{
    uint8_t power = 14;
    while (power < 18 && 7 * (4096ULL << (power + 1)) <= peer_timeout)
        power++;
    return power;
}

struct gw_verbs_options gw_verbs_read_options(const struct gw_device_config *config)
{
    int ack_timeout = number(config, "GW_VERBS_ACK_TIMEOUT");
    return (struct gw_verbs_options){
        .device = config->setting(config->settings, "GW_VERBS_DEVICE"),
        .port = number(config, "GW_VERBS_PORT"),
        .gid_index = number(config, "GW_VERBS_GID_INDEX"),
        .pkey_index = number(config, "GW_VERBS_PKEY_INDEX"),
        .mtu = number(config, "GW_VERBS_MTU"),
        .node = GW_VERBS_AUTO,
        .service_level = number(config, "GW_VERBS_SERVICE_LEVEL"),
        .traffic_class = number(config, "GW_VERBS_TRAFFIC_CLASS"),
        .ack_timeout =
            ack_timeout == GW_VERBS_AUTO ? ack_timeout_for(config->peer_timeout) : ack_timeout,
        .depth = number(config, "GW_VERBS_DEPTH"),
        .inline_bytes = number(config, "GW_VERBS_INLINE"),
    };
}
