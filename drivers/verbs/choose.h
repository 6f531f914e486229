/* Which port, GID and partition to use. These functions touch no device. */
#ifndef GW_DRIVERS_VERBS_CHOOSE_H
#define GW_DRIVERS_VERBS_CHOOSE_H

#include <infiniband/verbs.h>

#include "drivers/verbs/options.h"

enum {
    GW_VERBS_PKEYS_MAX = 128
};

/* A port as its device describes it. */
struct gw_verbs_port {
    char device[IBV_SYSFS_NAME_MAX];
    uint8_t number;
    enum ibv_transport_type transport;
    bool software;
    uint8_t distance; /* from the rank's NUMA node */
    struct ibv_port_attr attr;
    struct ibv_gid_entry *gids; /* the entries in use, so the position is not the index */
    size_t gid_count;
    uint16_t pkeys[GW_VERBS_PKEYS_MAX];
    size_t pkey_count;
};

/* What the other end of a link needs to know of a port. */
struct gw_verbs_address {
    uint8_t gid[16];
    uint32_t message_max;
    uint16_t lid;
    uint16_t pkey;
    uint8_t link_layer;
    uint8_t gid_type;
    uint8_t mtu; /* an enum ibv_mtu */
    uint8_t needs_grh;
};

struct gw_verbs_endpoint {
    struct gw_verbs_address address;
    uint8_t port;
    uint8_t gid_index;
    uint16_t pkey_index;
};

/*
 * How to use one port, or why it cannot be used. Among equally good GIDs, that of the IP address
 * `hint` wins; it may be NULL.
 */
int gw_verbs_choose_endpoint(const struct gw_verbs_port *port,
                             const struct gw_verbs_options *options,
                             const struct sockaddr_storage *hint,
                             struct gw_verbs_endpoint *endpoint, struct gw_reason *why);

/* The position of the best usable port, or -errno. Hosts that are alike choose alike. */
int gw_verbs_choose_port(const struct gw_verbs_port *ports, size_t count,
                         const struct gw_verbs_options *options, struct gw_reason *why);

void gw_verbs_append(struct gw_reason *list, const char *separator, const char *item);
unsigned gw_verbs_port_mbps(const struct ibv_port_attr *attr);
bool gw_verbs_gid_is_ipv4(const uint8_t *gid);

struct gw_verbs_text {
    char text[80];
};

/* "InfiniBand LID 7" or "RoCE v2 192.0.2.1" */
struct gw_verbs_text gw_verbs_address_text(const struct gw_verbs_address *address);

static inline int gw_verbs_mtu_bytes(unsigned mtu)
{
    return 128 << mtu;
}

#endif
