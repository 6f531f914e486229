/* The dpdk driver's device, queues and links, and what its files do with them. */
#ifndef GW_DRIVERS_DPDK_MODULE_H
#define GW_DRIVERS_DPDK_MODULE_H

#include <pthread.h>
#include <rte_ring.h>

#include "drivers/datagram/datagram.h"
#include "drivers/dpdk/port.h"

struct gw_dpdk_neighbour {
    struct gw_station station;
    bool known;
};

struct gw_dpdk_device {
    const struct gw_device_config *config;
    struct gw_dpdk_options options;
    struct gw_dpdk_port *port;
    struct gw_station self;
    unsigned packet_bytes;

    /* The next hops of all lanes' links. Whichever lane sees ARP fills them in. */
    pthread_mutex_t neighbour_lock;
    struct gw_dpdk_neighbour *neighbours;
    size_t neighbour_count;
    atomic_uint neighbour_changes;

    /* With several lanes, one that reads another's packets hands them over through these. */
    struct rte_ring *inboxes[];
};

struct gw_dpdk_queue {
    struct gw_datagram_queue base;
    struct gw_dpdk_device *device;
    unsigned lane;
    uint16_t own_pair;
    uint16_t next_pair; /* to read, on a port that does not steer */

    unsigned spare_count, outgoing_count;
    struct rte_mbuf *spare[GW_DPDK_BURST];
    struct rte_mbuf *outgoing[GW_DPDK_BURST];
    size_t outgoing_bytes; /* since the port last took any */
    uint64_t stuck_since;  /* when the port began to refuse packets, or 0 */

    bool was_active; /* since the last arm */
    uint64_t last_activity;
    uint64_t arp_time; /* when a link next asks for its hop */
    unsigned neighbour_changes;
};

struct gw_dpdk_link {
    struct gw_datagram_link base;
    uint32_t hop; /* the peer or the gateway; 0 until the greeting names the peer */
    bool resolved;
    uint64_t arp_time, arp_waited;
    uint8_t headers[GW_UDP_PAYLOAD_AT];
    uint8_t *frame; /* between reserve and commit */
};

/* module.c */

/* What to check when the network is silent. */
const char *gw_dpdk_advice(const struct gw_dpdk_device *device);

/* packets.c */

/* Room for a frame, or NULL. It is sent once it is committed and transmitted. */
uint8_t *gw_dpdk_reserve(struct gw_dpdk_queue *queue);
void gw_dpdk_commit_arp(struct gw_dpdk_queue *queue);
void gw_dpdk_commit_udp(struct gw_dpdk_queue *queue, size_t bytes);
bool gw_dpdk_transmit(struct gw_datagram_queue *base);

/* Take in a burst of frames. Returns whether there were any. */
bool gw_dpdk_receive(struct gw_dpdk_queue *queue, uint64_t now);

/* Free the buffers that the queue holds. */
void gw_dpdk_drop_buffers(struct gw_dpdk_queue *queue);

/* neighbours.c */

/* Choose the link's next hop and start asking for it. The link becomes ready with the answer. */
int gw_dpdk_resolve(struct gw_datagram_link *base, struct gw_reason *why);

void gw_dpdk_hear_arp(struct gw_dpdk_queue *queue, const struct gw_arrival *arp);

/* Pass what was learned to the queue's links, and ask again where that is due. */
void gw_dpdk_tend_links(struct gw_dpdk_queue *queue, uint64_t now);

#endif
