#include "drivers/verbs/path.h"

#include <errno.h>
#include <string.h>

enum {
    RNR_TIMER_640_US = 12,
    SUBNET_PREFIX_BYTES = 8,
};

static bool is_sound(const struct gw_verbs_note *note)
{
    const struct gw_verbs_address *address = &note->address;
    if (note->kind == GW_VERBS_READY)
        return note->credits >= GW_VERBS_DEPTH_MIN && note->credits <= GW_VERBS_DEPTH_MAX;
    return note->qp_number <= GW_VERBS_24_BITS && note->first_psn <= GW_VERBS_24_BITS &&
           address->mtu >= IBV_MTU_256 && address->mtu <= IBV_MTU_4096 &&
           address->message_max >= GW_HEADER_BYTES + GW_PAYLOAD_MAX &&
           address->gid_type <= IBV_GID_TYPE_ROCE_V2 &&
           (address->link_layer == IBV_LINK_LAYER_INFINIBAND ||
            address->link_layer == IBV_LINK_LAYER_ETHERNET);
}

int gw_verbs_parse_note(const struct gw_note *note, enum gw_verbs_note_kind expected,
                        struct gw_verbs_note *parsed, struct gw_reason *why)
{
    if (note->bytes == sizeof *parsed) {
        memcpy(parsed, note->data, sizeof *parsed);
        if (parsed->version == GW_VERBS_VERSION && parsed->kind == expected && is_sound(parsed))
            return 0;
    }
    return gw_explain(why, -EPROTO,
                      "the peer's verbs handshake is malformed; run one version of gradwire on "
                      "all ranks");
}

static const char *mismatch(const struct gw_verbs_address *a, const struct gw_verbs_address *b)
{
    if (a->link_layer != b->link_layer)
        return "name ports of one fabric in GW_VERBS_DEVICE";
    if (a->link_layer == IBV_LINK_LAYER_ETHERNET) {
        if (a->gid_type != b->gid_type ||
            gw_verbs_gid_is_ipv4(a->gid) != gw_verbs_gid_is_ipv4(b->gid))
            return "give both interfaces an IP address of one family, or set GW_VERBS_GID_INDEX";
        return NULL;
    }
    if ((a->pkey ^ b->pkey) & 0x7fff)
        return "they are in different partitions; name a common one in GW_VERBS_PKEY_INDEX";
    if (!((a->pkey | b->pkey) & 0x8000))
        return "both are limited members of their partition; set GW_VERBS_PKEY_INDEX";
    if (memcmp(a->gid, b->gid, SUBNET_PREFIX_BYTES) != 0)
        return "they are in different InfiniBand subnets; name ports of one in GW_VERBS_DEVICE";
    return NULL;
}

int gw_verbs_plan_path(const struct gw_verbs_endpoint *local, const struct gw_verbs_note *hello,
                       const struct gw_verbs_options *options, struct ibv_qp_attr *attr,
                       struct gw_reason *why)
{
    const struct gw_verbs_address *near = &local->address, *far = &hello->address;
    const char *remedy = mismatch(near, far);
    if (remedy)
        return gw_explain(why, -ENETUNREACH, "%s cannot reach the peer's %s: %s",
                          gw_verbs_address_text(near).text, gw_verbs_address_text(far).text,
                          remedy);

    *attr = (struct ibv_qp_attr){
        .qp_state = IBV_QPS_RTR,
        .path_mtu = near->mtu < far->mtu ? near->mtu : far->mtu,
        .dest_qp_num = hello->qp_number,
        .rq_psn = hello->first_psn,
        .max_dest_rd_atomic = 1,
        .min_rnr_timer = RNR_TIMER_640_US,
        .ah_attr.dlid = far->link_layer == IBV_LINK_LAYER_INFINIBAND ? far->lid : 0,
        .ah_attr.sl = options->service_level,
        .ah_attr.port_num = local->port,
        .ah_attr.is_global = near->needs_grh || far->needs_grh,
    };
    if (attr->ah_attr.is_global) {
        struct ibv_global_route *route = &attr->ah_attr.grh;
        memcpy(route->dgid.raw, far->gid, sizeof far->gid);
        route->sgid_index = local->gid_index;
        route->hop_limit = UINT8_MAX;
        route->traffic_class = options->traffic_class;
    }
    return 0;
}
