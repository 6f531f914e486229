#include "drivers/dpdk/port.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "drivers/dpdk/device.h"
#include "drivers/dpdk/eal.h"
#include "drivers/dpdk/pci.h"
#include "drivers/dpdk/warden.h"

enum {
    LINK_WAIT_SECONDS = 20,
    ACCEPT_WAIT_MILLISECONDS = 300,
    IDLE_SERVERS_MAX = 4,
    SOCKET_NAME_MAX = 108,
};

struct gw_dpdk_port *gw_dpdk_ports;

bool gw_dpdk_port_has_link(const struct gw_dpdk_port *port)
{
    struct rte_eth_link link;
    if (!port->started)
        return false;
    int error = rte_eth_link_get_nowait(port->id, &link);
    return error == -ENOTSUP || (error == 0 && link.link_status == RTE_ETH_LINK_UP);
}

static void destroy(struct gw_dpdk_port *port)
{
    struct gw_dpdk_port **at = &gw_dpdk_ports;
    while (*at != port)
        at = &(*at)->next;
    *at = port->next;
    gw_dpdk_detach(port);
    for (unsigned i = 0; i < port->pair_count; i++)
        rte_mempool_free(port->pairs[i].pool);
    gw_dpdk_kernel_close(&port->kernel);
    if (port->lock_fd >= 0)
        port->kernel.close_fd(port->lock_fd);
    free(port);
}

/* ---- memif's sockets ---- */

/*
 * DPDK never closes a server's listening socket, so an abstract name can be bound only once in a
 * process. Such a port is kept when it is closed, for the next communicator that asks for it.
 */
static bool is_kept(const struct gw_dpdk_port *port)
{
    char abstract[8];
    gw_dpdk_argument(port->device, "socket-abstract", abstract, sizeof abstract);
    return port->traits.kind == GW_DPDK_MEMIF_SERVER && strcmp(abstract, "no") != 0;
}

static void evict_idle_servers(void)
{
    unsigned idle = 0;
    for (struct gw_dpdk_port *port = gw_dpdk_ports, *next; port; port = next) {
        next = port->next;
        if (!port->in_use && ++idle > IDLE_SERVERS_MAX) {
            gw_dpdk_start(port); /* so that stopping it drops a client that came meanwhile */
            destroy(port);
        }
    }
}

static bool is_client_of(const struct gw_dpdk_port *port, const struct gw_dpdk_port *server)
{
    char own[SOCKET_NAME_MAX];
    char served[SOCKET_NAME_MAX];
    gw_dpdk_argument(port->device, "socket", own, sizeof own);
    gw_dpdk_argument(server->device, "socket", served, sizeof served);
    return port->traits.kind == GW_DPDK_MEMIF_CLIENT && strcmp(own, served) == 0 &&
           !port->dialled && !gw_dpdk_port_has_link(port);
}

/* Within a process, a socket listens only if a server is the first to name it. */
static int attach_before_clients(struct gw_dpdk_port *server, struct gw_reason *why)
{
    for (struct gw_dpdk_port *port = gw_dpdk_ports; port; port = port->next) {
        if (is_client_of(port, server)) {
            gw_dpdk_pause(port);
            gw_dpdk_detach(port);
            gw_dpdk_resume(port);
        }
    }
    int error = gw_dpdk_attach(server, why);
    for (struct gw_dpdk_port *port = gw_dpdk_ports; port; port = port->next) {
        if (is_client_of(port, server) && gw_dpdk_attach(port, &(struct gw_reason){0}) != 0)
            gw_dpdk_detach(port);
    }
    return error;
}

/* ---- Opening ---- */

static struct gw_dpdk_port *find(const struct gw_dpdk_options *options, bool by_name)
{
    for (struct gw_dpdk_port *port = gw_dpdk_ports; port; port = port->next) {
        if (strcmp(by_name ? port->name : port->device,
                   by_name ? options->name : options->device) == 0)
            return port;
    }
    return NULL;
}

static int create(const struct gw_device_config *config, const struct gw_dpdk_options *options,
                  const struct gw_dpdk_traits *traits, struct gw_dpdk_port **result,
                  struct gw_reason *why)
{
    static unsigned renamed;
    struct gw_dpdk_port *port = aligned_alloc(alignof(struct gw_dpdk_port), sizeof *port);
    if (!port) {
        gw_explain(why, 0, "out of memory for the DPDK port");
        return -ENOMEM;
    }
    memset(port, 0, sizeof *port);
    port->traits = *traits;
    port->lock_fd = -1;
    port->options = *options;
    port->options.device = port->options.eal = NULL;
    port->kernel.own_fd = config->own_fd;
    port->kernel.close_fd = config->close_fd;
    snprintf(port->device, sizeof port->device, "%s", options->device);
    snprintf(port->name, sizeof port->name, "%s", options->name);
    /* Ranks that share a process need not agree on numbers for their virtual devices. */
    if (find(options, true))
        snprintf(port->name, sizeof port->name, "%s_%u", options->name, ++renamed);
    port->next = gw_dpdk_ports;
    gw_dpdk_ports = port;

    struct rte_ether_addr mac;
    int error = traits->kind == GW_DPDK_MEMIF_SERVER ? attach_before_clients(port, why)
                                                     : gw_dpdk_attach(port, why);
    if (!error && rte_eth_macaddr_get(port->id, &mac) != 0)
        error = gw_explain(why, -ENODEV, "the DPDK port %s has gone; try again", options->name);
    if (error) {
        destroy(port);
        return error;
    }
    memcpy(&port->mac, &mac, sizeof port->mac);
    port->wake_fd = traits->interface ? gw_dpdk_find_packet_socket(traits->interface) : -1;
    *result = port;
    return 0;
}

static int claim(const struct gw_device_config *config, const struct gw_dpdk_options *options,
                 const struct gw_dpdk_traits *traits, struct gw_dpdk_port **result,
                 struct gw_reason *why)
{
    struct gw_dpdk_port *port = find(options, options->is_pci);
    if (port && port->in_use)
        return gw_explain(why, -EBUSY,
                          "the DPDK port %.100s is in use in this process; give each rank its own "
                          "GW_DPDK_PORT",
                          options->device);
    if (port && port->options.lanes < options->lanes)
        return gw_explain(why, -EBUSY,
                          "this process has served %.100s with fewer lanes; name another socket in "
                          "GW_DPDK_PORT",
                          options->device);
    int error = port ? 0 : create(config, options, traits, &port, why);
    if (error)
        return error;

    /* Starting a client makes it dial, which the warden does later. */
    error = traits->kind == GW_DPDK_MEMIF_CLIENT ? 0 : gw_dpdk_start(port);
    if (error) {
        gw_explain(why, 0, "cannot start the DPDK port %s: %s; see its log with GW_LOG=debug",
                   options->name, gw_dpdk_take_error(error).text);
        destroy(port);
        return -ENODEV;
    }
    error = gw_dpdk_steer(port, why);
    if (error) {
        destroy(port);
        return error;
    }
    port->in_use = true;
    *result = port;
    return 0;
}

static int await_link(const struct gw_device_config *config, const struct gw_dpdk_port *port,
                      struct gw_reason *why)
{
    double seconds = strtod(config->setting(config->settings, "GW_CONNECT_TIMEOUT"), NULL);
    if (seconds <= 0 || seconds > LINK_WAIT_SECONDS)
        seconds = LINK_WAIT_SECONDS;
    uint64_t deadline = gw_now() + (uint64_t)(seconds * 1e9);
    while (!gw_dpdk_port_has_link(port)) {
        if (gw_now() >= deadline)
            return gw_explain(why, -ENETDOWN,
                              "the DPDK port %s has no link after %.3g s; check its cable and the "
                              "switch",
                              port->name, seconds);
        usleep(10 * 1000);
    }
    return 0;
}

int gw_dpdk_port_open(const struct gw_device_config *config, const struct gw_dpdk_options *options,
                      struct gw_dpdk_port **port, struct gw_reason *why)
{
    struct gw_dpdk_traits traits;
    int lock_fd = -1;
    int error = gw_dpdk_check_process(why);
    if (!error)
        error = gw_dpdk_read_traits(options, &traits, why);
    if (!error && options->is_pci)
        error = gw_dpdk_lock_pci(config, options->name, &lock_fd, why);
    if (error)
        return error;

    pthread_mutex_lock(&gw_dpdk_control);
    error = gw_dpdk_start_eal(config, options, why);
    if (!error && gw_dpdk_is_memif(&traits))
        error = gw_dpdk_summon_warden(why);
    if (!error)
        error = claim(config, options, &traits, port, why);
    if (!error)
        (*port)->lock_fd = lock_fd;
    else if (lock_fd >= 0)
        config->close_fd(lock_fd);
    pthread_mutex_unlock(&gw_dpdk_control);

    /* A memif link needs the other rank, which may start much later. */
    if (error || gw_dpdk_is_memif(&traits))
        return error;
    error = await_link(config, *port, why);
    if (error)
        gw_dpdk_port_close(*port);
    return error;
}

void gw_dpdk_port_connect(struct gw_dpdk_port *port, uint64_t timeout)
{
    pthread_mutex_lock(&gw_dpdk_control);
    /* It may be the link to a peer's earlier life, whose end the warden still holds back. */
    if (gw_dpdk_port_has_link(port)) {
        gw_dpdk_flush_events();
        gw_dpdk_summon_warden(&(struct gw_reason){0});
    }
    if (!gw_dpdk_port_has_link(port)) {
        port->connect_until = gw_now() + timeout;
        gw_dpdk_wake_warden();
    }
    pthread_mutex_unlock(&gw_dpdk_control);
}

static void await_acceptance(const struct gw_dpdk_port *port)
{
    for (unsigned i = 0; port->dialled && i < ACCEPT_WAIT_MILLISECONDS; i++) {
        pthread_mutex_unlock(&gw_dpdk_control);
        usleep(1000);
        pthread_mutex_lock(&gw_dpdk_control);
    }
}

void gw_dpdk_port_close(struct gw_dpdk_port *port)
{
    pthread_mutex_lock(&gw_dpdk_control);
    await_acceptance(port);
    if (gw_dpdk_is_memif(&port->traits) && gw_dpdk_summon_warden(&(struct gw_reason){0}) == 0)
        gw_dpdk_flush_events();
    gw_dpdk_stop(port);
    port->in_use = false;
    port->connect_until = 0;
    if (is_kept(port))
        evict_idle_servers();
    else
        destroy(port);
    pthread_mutex_unlock(&gw_dpdk_control);
}
