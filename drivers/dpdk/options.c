#include "drivers/dpdk/options.h"

#include <arpa/inet.h>
#include <errno.h>
#include <rte_pci.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "drivers/datagram/datagram.h"

static bool parse_ip(const char *text, size_t length, uint32_t *ip)
{
    char copy[INET_ADDRSTRLEN];
    struct in_addr address;
    if (length >= sizeof copy)
        return false;
    memcpy(copy, text, length);
    copy[length] = '\0';
    if (inet_pton(AF_INET, copy, &address) != 1)
        return false;
    *ip = ntohl(address.s_addr);
    return *ip != 0 && *ip < INADDR_UNSPEC_GROUP;
}

static int read_address(const char *text, struct gw_dpdk_options *options, struct gw_reason *why)
{
    const char *slash = strchr(text, '/');
    char *end = NULL;
    long prefix = slash ? strtol(slash + 1, &end, 10) : 0;
    if (prefix < 1 || prefix > 32 || *end || !parse_ip(text, (size_t)(slash - text), &options->ip))
        return gw_explain(why, -EINVAL,
                          "GW_DPDK_ADDRESS is \"%.60s\"; set it to the port's own IPv4 address and "
                          "prefix, such as 10.0.0.1/24",
                          text);
    options->netmask = UINT32_MAX << (32 - prefix);
    return 0;
}

static int read_gateway(const char *text, struct gw_dpdk_options *options, struct gw_reason *why)
{
    if (!*text)
        return 0;
    if (!parse_ip(text, strlen(text), &options->gateway) || options->gateway == options->ip ||
        (options->netmask != UINT32_MAX && ((options->gateway ^ options->ip) & options->netmask)))
        return gw_explain(why, -EINVAL,
                          "GW_DPDK_GATEWAY is \"%.60s\"; set it to the IPv4 address of a router in "
                          "the subnet of GW_DPDK_ADDRESS",
                          text);
    return 0;
}

static int read_device(const char *text, struct gw_dpdk_options *options, struct gw_reason *why)
{
    if (!*text)
        return gw_explain(why, -ENODEV,
                          "no port is chosen; set GW_DPDK_PORT and GW_DPDK_ADDRESS, or let "
                          "`gradwire run --driver dpdk` lay out a virtual network");
    size_t name_length = strcspn(text, ",");
    if (name_length == 0 || name_length >= sizeof options->name ||
        strlen(text) >= GW_DPDK_DEVICE_MAX)
        return gw_explain(
            why, -EINVAL,
            "GW_DPDK_PORT is \"%.60s\"; set it to a PCI address such as 0000:3b:00.0, "
            "or a virtual device such as net_af_packet0,iface=veth0",
            text);
    options->device = text;
    memcpy(options->name, text, name_length);
    struct rte_pci_addr address;
    options->is_pci = rte_pci_addr_parse(options->name, &address) == 0;
    if (options->is_pci)
        rte_pci_device_name(&address, options->name, sizeof options->name);
    return 0;
}

int gw_dpdk_read_options(const struct gw_device_config *config, struct gw_dpdk_options *options,
                         struct gw_reason *why)
{
    const void *settings = config->settings;
    const char *offload = config->setting(settings, "GW_DPDK_OFFLOAD");
    bool all = !*offload || strcmp(offload, "all") == 0;
    *options = (struct gw_dpdk_options){
        .eal = config->setting(settings, "GW_DPDK_EAL"),
        .udp_port = (uint16_t)strtoul(config->setting(settings, "GW_DPDK_UDP_PORT"), NULL, 10),
        .mtu = gw_datagram_mtu_setting(config),
        .lanes = config->lanes,
        .may_checksum = all || strcmp(offload, "checksums") == 0,
        .may_steer = all || strcmp(offload, "steering") == 0,
    };
    if (options->lanes > GW_DPDK_LANES_MAX)
        return gw_explain(why, -EINVAL, "dpdk has at most %d lanes; lower GW_LANES",
                          GW_DPDK_LANES_MAX);
    int error = read_device(config->setting(settings, "GW_DPDK_PORT"), options, why);
    if (!error)
        error = read_address(config->setting(settings, "GW_DPDK_ADDRESS"), options, why);
    if (!error)
        error = read_gateway(config->setting(settings, "GW_DPDK_GATEWAY"), options, why);
    return error;
}

void gw_dpdk_argument(const char *device, const char *key, char *value, size_t capacity)
{
    size_t key_length = strlen(key);
    value[0] = '\0';
    for (const char *comma = strchr(device, ','); comma; comma = strchr(comma + 1, ',')) {
        if (strncmp(comma + 1, key, key_length) == 0 && comma[1 + key_length] == '=') {
            const char *start = comma + key_length + 2;
            snprintf(value, capacity, "%.*s", (int)strcspn(start, ","), start);
        }
    }
}
