#include "drivers/verbs/device.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "drivers/verbs/survey.h"

bool gw_verbs_memlock_is_limited(struct gw_reason *advice)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct rights[_LINUX_CAPABILITY_U32S_3] = {0};
    struct rlimit limit;
    if (getrlimit(RLIMIT_MEMLOCK, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY)
        return false;
    gw_explain(advice, 0,
               "locked memory is limited to %llu KiB; raise it with `ulimit -l unlimited` (memlock "
               "in limits.conf, LimitMEMLOCK for slurmd, --ulimit memlock=-1 for Docker)",
               (unsigned long long)limit.rlim_cur / 1024);
    return syscall(SYS_capget, &header, rights) != 0 ||
           !(rights[0].effective & (1U << CAP_IPC_LOCK));
}

int gw_verbs_refused(const struct gw_verbs_device *device, const char *what, int error,
                     struct gw_reason *why)
{
    struct gw_reason advice = {"the host or the NIC is out of memory"};
    error = error ? error : EIO;
    /* Inside a user namespace the capability does not count, so here any limit is named. */
    if (error == ENOMEM || error == EPERM)
        gw_verbs_memlock_is_limited(&advice);
    else
        gw_explain(&advice, 0, "%s", error == EMFILE ? "raise `ulimit -n`" : "see `dmesg`");
    return gw_explain(why, -error, "%s cannot %s (%s): %s", device->name, what, strerror(error),
                      advice.text);
}

static int describe(struct ibv_context *context, uint8_t port,
                    const struct gw_verbs_options *options, struct gw_reason *detail)
{
    struct gw_verbs_endpoint endpoint;
    int error = gw_verbs_find_endpoint(context, port, options, NULL, &endpoint, detail);
    if (error)
        return error;
    struct ibv_port_attr attr = {0};
    struct gw_reason speed = {"in software"};
    if (!gw_verbs_is_software(context->device) && ibv_query_port(context, port, &attr) == 0)
        gw_explain(&speed, 0, "%g Gbit/s", gw_verbs_port_mbps(&attr) / 1000.0);
    return gw_explain(detail, 0, "%s port %u, %s, GID index %u, MTU %d, %s",
                      ibv_get_device_name(context->device), port,
                      gw_verbs_address_text(&endpoint.address).text, endpoint.gid_index,
                      gw_verbs_mtu_bytes(endpoint.address.mtu), speed.text);
}

int gw_verbs_describe_best(const struct gw_verbs_options *options, struct gw_reason *detail)
{
    struct ibv_context *context;
    uint8_t port;
    int error = gw_verbs_open_best(options, &context, &port, detail);
    if (error)
        return error;
    error = describe(context, port, options, detail);
    ibv_close_device(context);
    return error;
}

void gw_verbs_own_fd(const struct gw_verbs_device *device, int fd)
{
    fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK);
    device->config->own_fd(fd);
}

/* The engine forgets a descriptor only by closing it, so libibverbs gets a copy to close. */
void gw_verbs_disown_fd(const struct gw_verbs_device *device, int *fd)
{
    int copy = fcntl(*fd, F_DUPFD_CLOEXEC, 0);
    device->config->close_fd(*fd);
    *fd = copy;
}

static int fit_to_limits(struct gw_verbs_device *device, struct gw_reason *why)
{
    struct ibv_device_attr limits;
    int error = ibv_query_device(device->context, &limits);
    if (error)
        return gw_verbs_refused(device, "tell its limits", error, why);
    uint32_t *depth = &device->options.depth;
    while (*depth > (uint32_t)limits.max_qp_wr || 2 * *depth > (uint32_t)limits.max_cqe)
        *depth /= 2;
    if (*depth < GW_VERBS_DEPTH_MIN || limits.max_sge < 2)
        return gw_explain(why, -EOPNOTSUPP,
                          "the queues of %s are too small; name another device in GW_VERBS_DEVICE",
                          device->name);
    device->cq_entries_max = limits.max_cqe;
    device->vectors = device->context->num_comp_vectors > 0 ? device->context->num_comp_vectors : 1;
    return 0;
}

int gw_verbs_device_open(const struct gw_device_config *config,
                         const struct gw_verbs_options *options, struct gw_verbs_device **opened,
                         struct gw_reason *why)
{
    struct gw_verbs_device *device = calloc(1, sizeof *device);
    if (!device)
        return gw_explain(why, -ENOMEM, "out of memory while opening the RDMA device");
    device->config = config;
    device->options = *options;
    gw_verbs_prepare_for_fork(config);
    int error = gw_verbs_open_best(&device->options, &device->context, &device->port, why);
    if (!device->context) {
        free(device);
        return error;
    }
    device->name = ibv_get_device_name(device->context->device);
    pthread_mutex_init(&device->memory.lock, NULL);
    config->own_fd(device->context->cmd_fd);
    gw_verbs_own_fd(device, device->context->async_fd);

    error = fit_to_limits(device, why);
    if (!error) {
        device->pd = ibv_alloc_pd(device->context);
        if (!device->pd)
            error = gw_verbs_refused(device, "make a protection domain", errno, why);
    }
    if (error) {
        gw_verbs_device_close(device);
        return error;
    }
    struct gw_reason detail;
    describe(device->context, device->port, &device->options, &detail);
    config->log(GW_LOG_INFO, "verbs: %s", detail.text);
    *opened = device;
    return 0;
}

void gw_verbs_device_close(struct gw_verbs_device *device)
{
    for (uint32_t i = 0; i < GW_REGIONS_MAX; i++)
        gw_verbs_deregister(device, i);
    if (device->pd)
        ibv_dealloc_pd(device->pd);
    gw_verbs_disown_fd(device, &device->context->async_fd);
    gw_verbs_disown_fd(device, &device->context->cmd_fd);
    ibv_close_device(device->context);
    pthread_mutex_destroy(&device->memory.lock);
    free(device);
}

static void take_event(struct gw_verbs_device *device, const struct ibv_async_event *event)
{
    const char *text = ibv_event_type_str(event->event_type);
    switch (event->event_type) {
    case IBV_EVENT_QP_FATAL:
    case IBV_EVENT_QP_REQ_ERR:
    case IBV_EVENT_QP_ACCESS_ERR:
        atomic_store((gw_verbs_fault *)event->element.qp->qp_context, text);
        break;
    case IBV_EVENT_CQ_ERR:
        atomic_store((gw_verbs_fault *)event->element.cq->cq_context, text);
        break;
    case IBV_EVENT_DEVICE_FATAL:
        atomic_store(&device->fault, text);
        break;
    case IBV_EVENT_PORT_ERR:
    case IBV_EVENT_PORT_ACTIVE:
    case IBV_EVENT_LID_CHANGE:
    case IBV_EVENT_PKEY_CHANGE:
    case IBV_EVENT_GID_CHANGE:
        /* Links outlive a short outage by retrying, and new links query the port afresh. */
        if (event->element.port_num == device->port)
            device->config->log(event->event_type == IBV_EVENT_PORT_ERR ? GW_LOG_WARN : GW_LOG_INFO,
                                "verbs: %s port %u: %s", device->name, device->port, text);
        break;
    default:
        device->config->log(GW_LOG_DEBUG, "verbs: %s: %s", device->name, text);
    }
}

void gw_verbs_take_events(struct gw_verbs_device *device)
{
    struct ibv_async_event event;
    while (ibv_get_async_event(device->context, &event) == 0) {
        /* Destroying an object waits for this acknowledgement, so its fault is still there. */
        take_event(device, &event);
        ibv_ack_async_event(&event);
    }
}
