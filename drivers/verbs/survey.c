#include "drivers/verbs/survey.h"

#include <endian.h>
#include <errno.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "drivers/verbs/numa.h"

struct survey {
    int node;
    struct gw_verbs_port *ports;
    size_t count;
};

bool gw_verbs_is_software(const struct ibv_device *device)
{
    /* rxe has a `parent` file whatever it was named. */
    char path[sizeof device->ibdev_path + 8];
    snprintf(path, sizeof path, "%s/parent", device->ibdev_path);
    return access(path, F_OK) == 0 || strncmp(device->name, "siw", 3) == 0;
}

/* The device returns the GIDs of all its ports at once, without the holes. */
static int query_gids(struct ibv_context *context, struct gw_verbs_port *port)
{
    struct ibv_device_attr device;
    int error = ibv_query_device(context, &device);
    if (error)
        return -error;
    size_t room = 1;
    for (unsigned number = 1; number <= device.phys_port_cnt; number++) {
        struct ibv_port_attr attr;
        if (ibv_query_port(context, number, &attr) == 0)
            room += attr.gid_tbl_len;
    }
    port->gids = calloc(room, sizeof *port->gids);
    if (!port->gids)
        return -ENOMEM;
    ssize_t count = ibv_query_gid_table(context, port->gids, room, 0);
    for (ssize_t i = 0; i < count; i++)
        if (port->gids[i].port_num == port->number)
            port->gids[port->gid_count++] = port->gids[i];
    return count < 0 ? (int)count : 0;
}

static void query_pkeys(struct ibv_context *context, struct gw_verbs_port *port)
{
    __be16 pkey;
    while (port->pkey_count < port->attr.pkey_tbl_len && port->pkey_count < GW_VERBS_PKEYS_MAX &&
           ibv_query_pkey(context, port->number, (int)port->pkey_count, &pkey) == 0)
        port->pkeys[port->pkey_count++] = be16toh(pkey);
}

/* Whatever the result, the caller frees port->gids. */
static int query_port(struct ibv_context *context, uint8_t number, struct gw_verbs_port *port,
                      struct gw_reason *why)
{
    *port = (struct gw_verbs_port){
        .number = number,
        .transport = context->device->transport_type,
        .software = gw_verbs_is_software(context->device),
    };
    snprintf(port->device, sizeof port->device, "%s", ibv_get_device_name(context->device));
    int error = -ibv_query_port(context, number, &port->attr);
    if (!error && port->transport == IBV_TRANSPORT_IB) {
        query_pkeys(context, port);
        error = query_gids(context, port);
    }
    if (error)
        return gw_explain(why, error, "%s port %u cannot be queried: %s; see `dmesg`", port->device,
                          number, strerror(-error));
    return 0;
}

int gw_verbs_find_endpoint(struct ibv_context *context, uint8_t number,
                           const struct gw_verbs_options *options,
                           const struct sockaddr_storage *hint, struct gw_verbs_endpoint *endpoint,
                           struct gw_reason *why)
{
    struct gw_verbs_port port;
    int error = query_port(context, number, &port, why);
    if (!error)
        error = gw_verbs_choose_endpoint(&port, options, hint, endpoint, why);
    free(port.gids);
    return error;
}

static int open_device(struct ibv_device *device, struct ibv_context **context,
                       struct gw_reason *why)
{
    *context = ibv_open_device(device);
    if (*context)
        return 0;
    int error = errno ? errno : ENODEV;
    return gw_explain(why, -error,
                      "%s cannot be opened: %s; this user needs to read and write "
                      "/dev/infiniband/%s, and a container needs that device passed in",
                      ibv_get_device_name(device), strerror(error), device->dev_name);
}

static int add_port(struct survey *survey, struct ibv_context *context, uint8_t number,
                    struct gw_reason *why)
{
    struct gw_verbs_port *ports = realloc(survey->ports, (survey->count + 1) * sizeof *ports);
    if (!ports)
        return gw_explain(why, -ENOMEM, "out of memory while listing RDMA ports");
    survey->ports = ports;
    int error = query_port(context, number, &ports[survey->count], why);
    if (error)
        free(ports[survey->count].gids);
    else
        ports[survey->count++].distance =
            gw_verbs_distance(survey->node, gw_verbs_node_of(context->device));
    return error;
}

static int add_device(struct survey *survey, struct ibv_device *device, struct gw_reason *why)
{
    struct ibv_context *context;
    int error = open_device(device, &context, why);
    if (error)
        return error;
    struct ibv_device_attr attr;
    error = -ibv_query_device(context, &attr);
    if (error)
        gw_explain(why, error, "%s cannot be queried: %s; see `dmesg`", ibv_get_device_name(device),
                   strerror(-error));
    for (unsigned number = 1; !error && number <= attr.phys_port_cnt; number++)
        error = add_port(survey, context, number, why);
    ibv_close_device(context);
    return error;
}

static int explain_no_device(struct gw_reason *why)
{
    glob_t found;
    if (glob("/sys/class/infiniband/*", 0, NULL, &found) != 0)
        return gw_explain(why, -ENODEV,
                          "this host has no RDMA device; load the NIC's RDMA module (such as "
                          "mlx5_ib), or add Soft-RoCE: rdma link add rxe0 type rxe netdev NAME");
    gw_explain(why, 0,
               "the kernel has the RDMA device %s but libibverbs does not see it; install "
               "ibverbs-providers, load ib_uverbs, and pass /dev/infiniband into a container",
               strrchr(found.gl_pathv[0], '/') + 1);
    globfree(&found);
    return -ENODEV;
}

static int open_best_of(struct ibv_device **devices, struct survey *survey,
                        const struct gw_verbs_options *options, struct ibv_context **context,
                        uint8_t *port, struct gw_reason *why)
{
    struct gw_reason trouble, ignored;
    int failure = 0;
    for (struct ibv_device **device = devices; *device; device++) {
        bool wanted = !options->device[0] || strcmp(options->device, (*device)->name) == 0;
        int error = add_device(survey, *device, wanted && !failure ? &trouble : &ignored);
        if (wanted && !failure)
            failure = error;
    }
    int best = gw_verbs_choose_port(survey->ports, survey->count, options, why);
    if (best < 0 || !survey->ports)
        return failure ? gw_explain(why, failure, "%s", trouble.text) : best;

    while (devices[1] && strcmp((*devices)->name, survey->ports[best].device) != 0)
        devices++;
    *port = survey->ports[best].number;
    return open_device(*devices, context, why);
}

int gw_verbs_open_best(const struct gw_verbs_options *options, struct ibv_context **context,
                       uint8_t *port, struct gw_reason *why)
{
    struct ibv_device **devices = ibv_get_device_list(NULL);
    if (!devices)
        return explain_no_device(why);
    struct survey survey = {.node = options->node};
    int error = devices[0] ? open_best_of(devices, &survey, options, context, port, why)
                           : explain_no_device(why);
    for (size_t i = 0; i < survey.count; i++)
        free(survey.ports[i].gids);
    free(survey.ports);
    ibv_free_device_list(devices);
    return error;
}
