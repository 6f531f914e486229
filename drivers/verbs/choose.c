#include "drivers/verbs/choose.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>

enum {
    PKEY_FULL_MEMBER = 0x8000
};

/* From worst to best. */
enum reach {
    REACH_NO_INTERFACE,
    REACH_ROCE_V1,
    REACH_LINK_LOCAL,
    REACH_IPV6,
    REACH_IPV4,
    REACH_INFINIBAND,
};

bool gw_verbs_gid_is_ipv4(const uint8_t *gid)
{
    static const uint8_t mapped[12] = {[10] = 0xff, [11] = 0xff};
    return memcmp(gid, mapped, sizeof mapped) == 0;
}

static enum reach reach_of(const struct ibv_gid_entry *entry)
{
    const uint8_t *gid = entry->gid.raw;
    if (entry->gid_type == IBV_GID_TYPE_IB)
        return REACH_INFINIBAND;
    if (entry->ndev_ifindex == 0)
        return REACH_NO_INTERFACE;
    if (entry->gid_type != IBV_GID_TYPE_ROCE_V2)
        return REACH_ROCE_V1;
    if (gw_verbs_gid_is_ipv4(gid))
        return gid[12] == 169 && gid[13] == 254 ? REACH_LINK_LOCAL : REACH_IPV4;
    return gid[0] == 0xfe && (gid[1] & 0xc0) == 0x80 ? REACH_LINK_LOCAL : REACH_IPV6;
}

static bool gid_has_address(const uint8_t *gid, const struct sockaddr_storage *address)
{
    if (address && address->ss_family == AF_INET6)
        return memcmp(gid, &((const struct sockaddr_in6 *)address)->sin6_addr, 16) == 0;
    return address && address->ss_family == AF_INET && gw_verbs_gid_is_ipv4(gid) &&
           memcmp(gid + 12, &((const struct sockaddr_in *)address)->sin_addr, 4) == 0;
}

static const struct ibv_gid_entry *choose_gid(const struct gw_verbs_port *port, int index,
                                              const struct sockaddr_storage *hint)
{
    const struct ibv_gid_entry *best = NULL;
    int best_score = -1;
    for (size_t i = 0; i < port->gid_count; i++) {
        const struct ibv_gid_entry *entry = &port->gids[i];
        /* A path names its GID in 8 bits. */
        if (entry->gid_index > UINT8_MAX ||
            (index != GW_VERBS_AUTO && entry->gid_index != (uint32_t)index))
            continue;
        int score = 2 * (int)reach_of(entry) + gid_has_address(entry->gid.raw, hint);
        if (score > best_score) {
            best = entry;
            best_score = score;
        }
    }
    return best;
}

/* Two limited members cannot talk, so the first full membership comes before any other. */
static int choose_pkey(const struct gw_verbs_port *port, int index)
{
    int limited = -1;
    for (int i = 0; i < (int)port->pkey_count; i++) {
        if ((port->pkeys[i] & ~PKEY_FULL_MEMBER) == 0 || (index != GW_VERBS_AUTO && i != index))
            continue;
        if (port->pkeys[i] & PKEY_FULL_MEMBER)
            return i;
        if (limited < 0)
            limited = i;
    }
    return limited;
}

static bool is_infiniband(const struct gw_verbs_port *port)
{
    /* Old drivers leave the link layer unspecified, and mean InfiniBand. */
    return port->attr.link_layer != IBV_LINK_LAYER_ETHERNET;
}

static const char *obstacle(const struct gw_verbs_port *port)
{
    if (port->transport == IBV_TRANSPORT_IWARP)
        return "is iWARP; switch the NIC to RoCE, or set GW_DRIVER=tcp";
    if (port->transport != IBV_TRANSPORT_IB)
        return "has no reliable connections (as on EFA); set GW_DRIVER=dpdk or tcp";
    if (is_infiniband(port) &&
        (port->attr.state == IBV_PORT_INIT || port->attr.state == IBV_PORT_ARMED))
        return "waits for a subnet manager; start opensm on one host of the fabric";
    if (port->attr.state != IBV_PORT_ACTIVE)
        return is_infiniband(port) ? "is down; check its cable and the switch"
                                   : "is down; check its cable and bring its interface up";
    if (port->attr.max_msg_sz < GW_HEADER_BYTES + GW_PAYLOAD_MAX)
        return "cannot carry messages of 64 KiB; name another in GW_VERBS_DEVICE";
    return NULL;
}

static uint8_t choose_mtu(const struct gw_verbs_port *port, int limit)
{
    uint8_t mtu = port->attr.active_mtu;
    while (limit != GW_VERBS_AUTO && mtu > IBV_MTU_256 && gw_verbs_mtu_bytes(mtu) > limit)
        mtu--;
    return mtu;
}

int gw_verbs_choose_endpoint(const struct gw_verbs_port *port,
                             const struct gw_verbs_options *options,
                             const struct sockaddr_storage *hint,
                             struct gw_verbs_endpoint *endpoint, struct gw_reason *why)
{
    const char *problem = obstacle(port);
    if (problem)
        return gw_explain(why, port->transport == IBV_TRANSPORT_IB ? -ENETDOWN : -EOPNOTSUPP,
                          "%s port %u %s", port->device, port->number, problem);

    const struct ibv_gid_entry *gid = choose_gid(port, options->gid_index, hint);
    if (!gid)
        return gw_explain(why, -EADDRNOTAVAIL, "%s port %u has no %s", port->device, port->number,
                          options->gid_index == GW_VERBS_AUTO
                              ? "GID; give its interface an IP address"
                              : "GID at GW_VERBS_GID_INDEX; unset it, or see `ibv_devinfo -v`");
    int pkey = choose_pkey(port, options->pkey_index);
    if (pkey < 0)
        return gw_explain(
            why, -EADDRNOTAVAIL, "%s port %u has no partition key%s", port->device, port->number,
            options->pkey_index == GW_VERBS_AUTO ? "; have the subnet manager add it to a partition"
                                                 : " at GW_VERBS_PKEY_INDEX; unset it");

    *endpoint = (struct gw_verbs_endpoint){
        .address.message_max = port->attr.max_msg_sz,
        .address.lid = port->attr.lid,
        .address.pkey = port->pkeys[pkey],
        .address.link_layer =
            is_infiniband(port) ? IBV_LINK_LAYER_INFINIBAND : IBV_LINK_LAYER_ETHERNET,
        .address.gid_type = gid->gid_type,
        .address.mtu = choose_mtu(port, options->mtu),
        .address.needs_grh = !is_infiniband(port) || (port->attr.flags & IBV_QPF_GRH_REQUIRED),
        .port = port->number,
        .gid_index = gid->gid_index,
        .pkey_index = pkey,
    };
    memcpy(endpoint->address.gid, gid->gid.raw, sizeof gid->gid.raw);
    return 0;
}

unsigned gw_verbs_port_mbps(const struct ibv_port_attr *attr)
{
    /* Both fields have one bit set. */
    static const unsigned lanes[8] = {1, 4, 8, 12, 2};
    static const unsigned lane_mbps[8] = {2500, 5000, 10000, 10000, 14000, 25000, 50000, 100000};
    if (!attr->active_width || !attr->active_speed)
        return 0;
    return lanes[__builtin_ctz(attr->active_width)] * lane_mbps[__builtin_ctz(attr->active_speed)];
}

/* Hardware first, then InfiniBand before RoCE with an IP address before the rest, then speed. */
static uint64_t merit(const struct gw_verbs_port *port, const struct gw_verbs_options *options)
{
    enum reach reach = reach_of(choose_gid(port, options->gid_index, NULL));
    uint64_t fabric = is_infiniband(port) ? 2 : reach >= REACH_IPV6;
    return (uint64_t)!port->software << 40 | fabric << 32 | gw_verbs_port_mbps(&port->attr);
}

static bool is_better(const struct gw_verbs_port *port, const struct gw_verbs_port *than,
                      const struct gw_verbs_options *options)
{
    uint64_t own = merit(port, options), other = merit(than, options);
    if (own != other)
        return own > other;
    if (port->distance != than->distance)
        return port->distance < than->distance;
    int order = strverscmp(port->device, than->device);
    return order ? order < 0 : port->number < than->number;
}

void gw_verbs_append(struct gw_reason *list, const char *separator, const char *item)
{
    size_t used = strlen(list->text);
    snprintf(list->text + used, sizeof list->text - used, "%s%s", used ? separator : "", item);
}

static int explain_no_match(const struct gw_verbs_port *ports, size_t count, struct gw_reason *why)
{
    struct gw_reason present = {""}, one;
    for (size_t i = 0; i < count; i++) {
        gw_explain(&one, 0, "%s port %u", ports[i].device, ports[i].number);
        gw_verbs_append(&present, ", ", one.text);
    }
    return gw_explain(why, -ENODEV,
                      "no RDMA port matches GW_VERBS_DEVICE and GW_VERBS_PORT; this host has %s",
                      count ? present.text : "none");
}

int gw_verbs_choose_port(const struct gw_verbs_port *ports, size_t count,
                         const struct gw_verbs_options *options, struct gw_reason *why)
{
    struct gw_reason problems = {""}, problem;
    int best = -1, first_error = 0;
    for (int i = 0; i < (int)count; i++) {
        if ((options->device[0] && strcmp(options->device, ports[i].device) != 0) ||
            (options->port != GW_VERBS_AUTO && options->port != ports[i].number))
            continue;
        struct gw_verbs_endpoint endpoint;
        int error = gw_verbs_choose_endpoint(&ports[i], options, NULL, &endpoint, &problem);
        if (error) {
            gw_verbs_append(&problems, ". ", problem.text);
            first_error = first_error ? first_error : error;
        } else if (best < 0 || is_better(&ports[i], &ports[best], options)) {
            best = i;
        }
    }
    if (best >= 0)
        return best;
    if (first_error)
        return gw_explain(why, first_error, "%s", problems.text);
    return explain_no_match(ports, count, why);
}

struct gw_verbs_text gw_verbs_address_text(const struct gw_verbs_address *address)
{
    struct gw_verbs_text out;
    if (address->link_layer == IBV_LINK_LAYER_INFINIBAND) {
        snprintf(out.text, sizeof out.text, "InfiniBand LID %u", address->lid);
        return out;
    }
    char ip[INET6_ADDRSTRLEN];
    bool ipv4 = gw_verbs_gid_is_ipv4(address->gid);
    inet_ntop(ipv4 ? AF_INET : AF_INET6, address->gid + (ipv4 ? 12 : 0), ip, sizeof ip);
    snprintf(out.text, sizeof out.text, "RoCE v%d %s",
             address->gid_type == IBV_GID_TYPE_ROCE_V2 ? 2 : 1, ip);
    return out;
}
