/* An ethdev port and its pairs of queues: one for each lane, or fewer that the lanes share. */
#ifndef GW_DRIVERS_DPDK_PORT_H
#define GW_DRIVERS_DPDK_PORT_H

#include <rte_ethdev.h>
#include <stdalign.h>
#include <stdatomic.h>

#include "drivers/dpdk/headers.h"
#include "drivers/dpdk/kernel.h"
#include "drivers/dpdk/traits.h"

enum {
    GW_DPDK_BURST = 32, /* vector drivers round smaller requests down, to nothing */
};

struct gw_dpdk_pair {
    alignas(RTE_CACHE_LINE_SIZE) atomic_bool receiving; /* a lock for each queue */
    alignas(RTE_CACHE_LINE_SIZE) atomic_bool sending;
    struct rte_mempool *pool;
};

struct gw_dpdk_port {
    struct gw_dpdk_pair pairs[GW_DPDK_LANES_MAX];
    unsigned pair_count;
    atomic_bool paused;  /* the warden wants the locks */
    atomic_bool steered; /* each lane's packets arrive on its own queue */
    bool started;
    uint16_t id;
    uint64_t checksum_flags; /* of an mbuf, for the checksums that the NIC fills in */

    struct gw_mac mac;
    unsigned mtu;
    unsigned slots;       /* packets that can wait in one receive queue */
    unsigned inbox_slots; /* those that can wait for one of several lanes: a power of two */
    int wake_fd;          /* readable when some do, or -1 */
    struct gw_dpdk_traits traits;
    struct gw_dpdk_kernel kernel;

    /* The rest is under gw_dpdk_control. */
    struct gw_dpdk_port *next;
    char device[GW_DPDK_DEVICE_MAX];
    char name[GW_DPDK_NAME_MAX + 16];
    struct gw_dpdk_options options; /* of whoever made it, without the strings */
    bool attached, in_use, has_rules;
    int lock_fd;            /* of gw_dpdk_lock_pci */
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

/* A burst runs under its queue's lock. Nobody waits for it, since its holder may be descheduled. */
static inline bool gw_dpdk_port_enter(struct gw_dpdk_port *port, atomic_bool *lock)
{
    if (atomic_load_explicit(&port->paused, memory_order_relaxed) ||
        atomic_load_explicit(lock, memory_order_relaxed) ||
        atomic_exchange_explicit(lock, true, memory_order_acquire))
        return false;
    if (port->started)
        return true;
    atomic_store_explicit(lock, false, memory_order_release);
    return false;
}

static inline void gw_dpdk_port_leave(atomic_bool *lock)
{
    atomic_store_explicit(lock, false, memory_order_release);
}

#endif
