/* An ethdev port with one pair of queues, which the lanes of a rank share. */
#ifndef GW_DRIVERS_DPDK_PORT_H
#define GW_DRIVERS_DPDK_PORT_H

#include <rte_ethdev.h>
#include <stdatomic.h>

#include "drivers/dpdk/headers.h"
#include "drivers/dpdk/traits.h"

enum {
    GW_DPDK_BURST = 32, /* vector drivers round smaller requests down, to nothing */
};

struct gw_dpdk_port {
    atomic_bool locked;
    atomic_bool paused; /* the warden wants the lock */
    bool started;
    uint16_t id;
    struct rte_mempool *pool;

    struct gw_mac mac;
    unsigned mtu;
    unsigned slots;       /* packets that can wait to be received */
    unsigned inbox_slots; /* those that can wait for one of several lanes: a power of two */
    int wake_fd;          /* readable when some do, or -1 */
    struct gw_dpdk_traits traits;

    /* The rest is under gw_dpdk_control. */
    struct gw_dpdk_port *next;
    char device[GW_DPDK_DEVICE_MAX];
    char name[GW_DPDK_NAME_MAX + 16];
    unsigned lanes;
    bool attached, in_use;
    uint64_t connect_until; /* while memif's link is wanted and not yet up */
    bool dialled;           /* a client has reached its server's socket, and awaits the link */
};

/* Every port of the process, under gw_dpdk_control. */
extern struct gw_dpdk_port *gw_dpdk_ports;

/* Start EAL if need be, set the port up and wait for its link. Any thread may call these three. */
int gw_dpdk_port_open(const struct gw_device_config *config, const struct gw_dpdk_options *options,
                      struct gw_dpdk_port **port, struct gw_reason *why);
void gw_dpdk_port_close(struct gw_dpdk_port *port);

/*
 * Have memif's link brought up, for up to `timeout`: first at the server, then at the client. DPDK
 * aborts a server whose client leaves before it is accepted, so a client dials only when it is due.
 */
void gw_dpdk_port_connect(struct gw_dpdk_port *port, uint64_t timeout);

bool gw_dpdk_port_has_link(const struct gw_dpdk_port *port);

/* Bursts run under this lock. Nobody waits for it, since its holder may be descheduled. */
static inline bool gw_dpdk_port_enter(struct gw_dpdk_port *port)
{
    if (atomic_load_explicit(&port->paused, memory_order_relaxed) ||
        atomic_exchange_explicit(&port->locked, true, memory_order_acquire))
        return false;
    if (port->started)
        return true;
    atomic_store_explicit(&port->locked, false, memory_order_release);
    return false;
}

static inline void gw_dpdk_port_leave(struct gw_dpdk_port *port)
{
    atomic_store_explicit(&port->locked, false, memory_order_release);
}

#endif
