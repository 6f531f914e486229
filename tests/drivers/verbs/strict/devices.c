/* The devices, their ports and the fabrics between them. */
#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "tests/drivers/verbs/strict/objects.h"

enum {
    MODELS = 3,
    GID_TABLE = 8,
    ROUTABLE_GID = 5,
    FULL_MEMBER = 0x8000,
};

struct strict_host strict_host;

static const struct strict_model models[MODELS] = {
    {"strict_roce0", 1, 0, IBV_MTU_1024, 1 << 30, STRICT_INLINE_MAX, 1024, 4096},
    {"strict_ib0", 2, 7, IBV_MTU_2048, 96 << 10, 0, 48, 255},
    {"strict_ib1", 1, 9, IBV_MTU_4096, 256 << 10, 0, 8, 255},
};

/* Two limited members cannot talk. */
static const uint16_t infiniband_pkeys[] = {0x7fff, 0, FULL_MEMBER | 1};

void strict_demand(bool kept, const char *rule)
{
    if (kept)
        return;
    fprintf(stderr, "strict verbs: %s\n", rule);
    abort();
}

void *strict_allocate(size_t count, size_t size)
{
    void *memory = calloc(count, size);
    strict_demand(memory, "the provider is out of memory");
    return memory;
}

void *strict_refuse(int error)
{
    errno = error;
    return NULL;
}

/* ---- Addresses ---- */

bool strict_has_gid(const struct strict_model *model, unsigned index)
{
    return index == 0 || (!model->lid && (index == 1 || index == 4 || index == ROUTABLE_GID));
}

/* As on mlx5, each RoCE address has an entry for v1 and then one for v2. */
static struct ibv_gid_entry gid_of(const struct strict_model *model, unsigned index)
{
    static const union ibv_gid ipv4 = {.raw = {[10] = 0xff, 0xff, 192, 0, 2, 1}};
    struct ibv_gid_entry entry = {.gid.raw = {0xfe, 0x80, [14] = 1, model->lid},
                                  .gid_index = index,
                                  .port_num = model->ports};
    if (!model->lid) {
        entry.gid = index > 1 ? ipv4 : entry.gid;
        entry.gid_type = index % 2 ? IBV_GID_TYPE_ROCE_V2 : IBV_GID_TYPE_ROCE_V1;
        entry.ndev_ifindex = 2;
    }
    return entry;
}

/* The InfiniBand ports share a subnet. RoCE packets pass through a router. */
bool strict_find_path(const struct strict_model *from, const struct ibv_qp_attr *attr,
                      uint16_t *destination)
{
    const struct ibv_ah_attr *path = &attr->ah_attr;
    if (!path->is_global || attr->port_num != from->ports || path->port_num != from->ports ||
        (from->lid ? !(infiniband_pkeys[attr->pkey_index] & FULL_MEMBER)
                   : path->grh.sgid_index != ROUTABLE_GID || path->grh.hop_limit < 2))
        return false;
    for (const struct strict_model *to = models; to < models + MODELS; to++) {
        union ibv_gid gid = gid_of(to, to->lid ? 0 : ROUTABLE_GID).gid;
        if (!to->lid == !from->lid && (!to->lid || to->lid == path->dlid) &&
            memcmp(gid.raw, path->grh.dgid.raw, sizeof gid.raw) == 0) {
            *destination = to->lid;
            return attr->path_mtu <= from->mtu && attr->path_mtu <= to->mtu;
        }
    }
    return false;
}

/* ---- Opening ---- */

struct device_list {
    struct ibv_device *pointers[MODELS + 1];
    struct ibv_device devices[MODELS];
};

struct ibv_device **ibv_get_device_list(int *num_devices)
{
    struct device_list *list = strict_allocate(1, sizeof *list);
    for (int i = 0; i < MODELS; i++) {
        struct ibv_device *device = list->pointers[i] = &list->devices[i];
        device->node_type = IBV_NODE_CA;
        device->transport_type = IBV_TRANSPORT_IB;
        snprintf(device->name, sizeof device->name, "%s", models[i].name);
        snprintf(device->ibdev_path, sizeof device->ibdev_path, "%s/%s",
                 strict_host.sysfs ? strict_host.sysfs : "/sys/class/infiniband", models[i].name);
    }
    if (num_devices)
        *num_devices = MODELS;
    return list->pointers;
}

void ibv_free_device_list(struct ibv_device **list)
{
    free(list);
}

const char *ibv_get_device_name(struct ibv_device *device)
{
    return device->name;
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
    struct strict_context *context = strict_allocate(1, sizeof *context);
    context->device = *device;
    for (context->model = models; strcmp(context->model->name, device->name) != 0;)
        context->model++;
    context->context = (struct ibv_context){
        .device = &context->device,
        .ops = {.poll_cq = strict_poll_cq,
                .req_notify_cq = strict_req_notify_cq,
                .post_send = strict_post_send,
                .post_recv = strict_post_recv},
        .cmd_fd = eventfd(0, EFD_CLOEXEC),
        .async_fd = eventfd(0, EFD_CLOEXEC),
        .num_comp_vectors = 3,
    };
    pthread_mutex_init(&context->lock, NULL);
    return &context->context;
}

int ibv_close_device(struct ibv_context *context)
{
    strict_stop_nic(strict_of(context));
    strict_demand(strict_of(context)->objects == 0, "a device was closed before its objects");
    strict_demand(close(context->cmd_fd) == 0 && close(context->async_fd) == 0,
                  "a descriptor of the device was closed twice");
    pthread_mutex_destroy(&strict_of(context)->lock);
    free(context);
    return 0;
}

/* ---- Queries ---- */

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *device_attr)
{
    const struct strict_model *model = strict_of(context)->model;
    *device_attr = (struct ibv_device_attr){.max_qp = STRICT_QPS_MAX,
                                            .max_qp_wr = model->requests_max,
                                            .max_sge = STRICT_PARTS_MAX,
                                            .max_cqe = model->completions_max,
                                            .max_mr = STRICT_MRS_MAX,
                                            .max_qp_rd_atom = 1,
                                            .max_qp_init_rd_atom = 1,
                                            .phys_port_cnt = model->ports};
    return 0;
}

/* The macro of this name passes a whole ibv_port_attr. */
#undef ibv_query_port
int ibv_query_port(struct ibv_context *context, uint8_t port_num,
                   struct _compat_ibv_port_attr *port_attr)
{
    const struct strict_model *model = strict_of(context)->model;
    if (port_num < 1 || port_num > model->ports)
        return EINVAL;
    bool active = port_num == model->ports;
    *(struct ibv_port_attr *)port_attr = (struct ibv_port_attr){
        .state = active ? IBV_PORT_ACTIVE : IBV_PORT_INIT,
        .max_mtu = IBV_MTU_4096,
        .active_mtu = model->mtu,
        .gid_tbl_len = GID_TABLE,
        .max_msg_sz = model->message_max,
        .pkey_tbl_len = model->lid ? sizeof infiniband_pkeys / sizeof *infiniband_pkeys : 1,
        .lid = active ? model->lid : 0,
        .active_width = 2,
        .active_speed = 32,
        .link_layer = model->lid ? IBV_LINK_LAYER_INFINIBAND : IBV_LINK_LAYER_ETHERNET,
        .flags = IBV_QPF_GRH_REQUIRED,
    };
    return 0;
}

int ibv_query_pkey(struct ibv_context *context, uint8_t port_num, int index, __be16 *pkey)
{
    struct ibv_port_attr port;
    if (___ibv_query_port(context, port_num, &port) || index < 0 || index >= port.pkey_tbl_len)
        return -1;
    *pkey = htobe16(strict_of(context)->model->lid ? infiniband_pkeys[index] : 0xffff);
    return 0;
}

ssize_t _ibv_query_gid_table(struct ibv_context *context, struct ibv_gid_entry *entries,
                             size_t max_entries, uint32_t flags, size_t entry_size)
{
    const struct strict_model *model = strict_of(context)->model;
    size_t count = 0;
    for (unsigned index = 0; index < GID_TABLE; index++) {
        if (!strict_has_gid(model, index))
            continue;
        if (count == max_entries || flags || entry_size != sizeof *entries)
            return -EINVAL;
        entries[count++] = gid_of(model, index);
    }
    return (ssize_t)count;
}

/* ---- Asynchronous events ---- */

int ibv_get_async_event(struct ibv_context *context, struct ibv_async_event *event)
{
    strict_demand(fcntl(context->async_fd, F_GETFL) & O_NONBLOCK,
                  "ibv_get_async_event would block");
    struct strict_context *locked = strict_lock(context);
    int result = -1;
    STRICT_EACH_QP (qp, locked) {
        if (result == 0 || !qp->has_event)
            continue;
        *event = (struct ibv_async_event){.element.qp = &qp->qp, IBV_EVENT_QP_ACCESS_ERR};
        qp->has_event = false;
        qp->event_unacknowledged = true;
        result = 0;
    }
    strict_unlock(locked);
    errno = EAGAIN;
    return result;
}

void ibv_ack_async_event(struct ibv_async_event *event)
{
    struct strict_context *context = strict_lock(event->element.qp->context);
    ((struct strict_qp *)event->element.qp)->event_unacknowledged = false;
    strict_unlock(context);
}
