/* ARP: answering for the port's address, and finding the next hop of each link. */
#include <arpa/inet.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "drivers/dpdk/module.h"

enum {
    FIRST_WAIT = 10 * 1000 * 1000, /* nanoseconds */
    LONGEST_WAIT = 200 * 1000 * 1000,
};

static uint32_t peer_ip(const struct gw_datagram_link *link)
{
    uint32_t ip;
    memcpy(&ip, link->peer.address.ip, sizeof ip);
    return ntohl(ip);
}

/* The caller holds the neighbour lock. */
static struct gw_dpdk_neighbour *find(const struct gw_dpdk_device *device, uint32_t ip)
{
    for (size_t i = 0; i < device->neighbour_count; i++) {
        if (device->neighbours[i].station.ip == ip)
            return &device->neighbours[i];
    }
    return NULL;
}

/* Only wanted addresses are learned, so strangers cannot make the table grow. */
static bool want(struct gw_dpdk_device *device, uint32_t ip)
{
    pthread_mutex_lock(&device->neighbour_lock);
    struct gw_dpdk_neighbour *table = device->neighbours;
    if (!find(device, ip)) {
        table = reallocarray(table, device->neighbour_count + 1, sizeof *table);
        if (table) {
            table[device->neighbour_count++] = (struct gw_dpdk_neighbour){.station.ip = ip};
            device->neighbours = table;
        }
    }
    pthread_mutex_unlock(&device->neighbour_lock);
    return table != NULL;
}

static int choose_hop(const struct gw_datagram_link *link, const struct gw_dpdk_options *options,
                      uint32_t *hop, struct gw_reason *why)
{
    int rank = link->config.peer_rank;
    struct gw_address_text address = gw_datagram_address_text(&link->peer.address);
    uint32_t ip = peer_ip(link);
    if ((link->peer.address.flags & GW_DG_IPV6) || ip >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET)
        return gw_explain(
            why, -ENETUNREACH,
            "rank %d is at %s, which a DPDK port cannot reach; set its GW_UDP_ADDRESS "
            "to an IPv4 address on the port's network",
            rank, address.text);
    if (ip == options->ip)
        return gw_explain(why, -EADDRINUSE,
                          "rank %d has the address %s too; give each rank its own GW_DPDK_ADDRESS",
                          rank, address.text);
    *hop = (ip ^ options->ip) & options->netmask ? options->gateway : ip;
    if (!*hop)
        return gw_explain(why, -ENETUNREACH,
                          "rank %d at %s is outside the subnet of GW_DPDK_ADDRESS; set "
                          "GW_DPDK_GATEWAY",
                          rank, address.text);
    return 0;
}

int gw_dpdk_resolve(struct gw_datagram_link *base, struct gw_reason *why)
{
    struct gw_dpdk_queue *queue = (struct gw_dpdk_queue *)base->queue;
    uint32_t hop = 0;
    int error = choose_hop(base, &queue->device->options, &hop, why);
    if (error)
        return error;
    if (!want(queue->device, hop))
        return gw_explain(why, -ENOMEM, "out of memory for the route to rank %d",
                          base->config.peer_rank);
    ((struct gw_dpdk_link *)base)->hop = hop;
    queue->arp_time = 0;
    return -EINPROGRESS;
}

void gw_dpdk_hear_arp(struct gw_dpdk_queue *queue, const struct gw_arrival *arp)
{
    struct gw_dpdk_device *device = queue->device;
    pthread_mutex_lock(&device->neighbour_lock);
    struct gw_dpdk_neighbour *neighbour = find(device, arp->sender.ip);
    if (neighbour && (!neighbour->known || memcmp(&neighbour->station.mac, &arp->sender.mac,
                                                  sizeof arp->sender.mac) != 0)) {
        *neighbour = (struct gw_dpdk_neighbour){arp->sender, true};
        atomic_fetch_add(&device->neighbour_changes, 1);
    }
    pthread_mutex_unlock(&device->neighbour_lock);

    uint8_t *frame = arp->kind == GW_ARRIVAL_ARP_QUESTION ? gw_dpdk_reserve(queue) : NULL;
    if (frame) {
        gw_write_arp_answer(frame, &device->self, &arp->sender);
        gw_dpdk_commit_arp(queue);
    }
}

static void refresh(struct gw_dpdk_device *device, struct gw_dpdk_link *link)
{
    pthread_mutex_lock(&device->neighbour_lock);
    const struct gw_dpdk_neighbour *found = find(device, link->hop);
    struct gw_dpdk_neighbour hop = found ? *found : (struct gw_dpdk_neighbour){0};
    pthread_mutex_unlock(&device->neighbour_lock);
    if (!hop.known)
        return;
    struct gw_station to = {hop.station.mac, peer_ip(&link->base)};
    gw_prepare_udp(link->headers, &device->self, link->base.mine.address.port, &to,
                   link->base.peer.address.port);
    if (!link->resolved)
        gw_datagram_ready(&link->base);
    link->resolved = true;
}

static void give_up(const struct gw_dpdk_device *device, struct gw_dpdk_link *link)
{
    struct gw_dg_address hop = {0};
    memcpy(hop.ip, &(uint32_t){htonl(link->hop)}, sizeof link->hop);
    struct gw_reason reason;
    gw_explain(&reason, 0, "%s, %s rank %d, has not answered ARP for %.3g s; %s",
               gw_datagram_address_text(&hop).text,
               link->hop == peer_ip(&link->base) ? "the address of" : "the gateway to",
               link->base.config.peer_rank, (double)device->config->peer_timeout / 1e9,
               gw_dpdk_advice(device));
    gw_datagram_break(&link->base, reason.text);
}

static void ask_network(struct gw_dpdk_queue *queue, uint32_t ip)
{
    uint8_t *frame = gw_dpdk_reserve(queue);
    if (frame) {
        gw_write_arp_question(frame, &queue->device->self, ip);
        gw_dpdk_commit_arp(queue);
    }
}

static void ask_kernel(struct gw_dpdk_queue *queue, uint32_t ip)
{
    struct gw_arrival news = {.kind = GW_ARRIVAL_ARP_NEWS, .sender.ip = ip};
    if (gw_dpdk_kernel_resolve(&queue->device->port->kernel, ip, &news.sender.mac))
        gw_dpdk_hear_arp(queue, &news);
}

/* Waits are added up, so that time spent suspended does not count. */
static void ask(struct gw_dpdk_queue *queue, struct gw_dpdk_link *link, uint64_t now)
{
    const struct gw_dpdk_device *device = queue->device;
    if (link->arp_waited >= device->config->peer_timeout) {
        give_up(device, link);
        return;
    }
    if (device->port->kernel.interface)
        ask_kernel(queue, link->hop);
    else
        ask_network(queue, link->hop);
    uint64_t wait = gw_dg_min(FIRST_WAIT + link->arp_waited / 2, LONGEST_WAIT);
    link->arp_waited += wait;
    link->arp_time = now + wait;
}

void gw_dpdk_tend_links(struct gw_dpdk_queue *queue, uint64_t now)
{
    unsigned changes = atomic_load(&queue->device->neighbour_changes);
    if (changes == queue->neighbour_changes && now < queue->arp_time)
        return;
    queue->neighbour_changes = changes;
    queue->arp_time = GW_NEVER;
    for (size_t slot = 0; slot < queue->base.slots; slot++) {
        struct gw_dpdk_link *link = (struct gw_dpdk_link *)queue->base.links[slot];
        if (!link || !link->hop || link->base.broken)
            continue;
        refresh(queue->device, link);
        if (link->resolved)
            continue;
        if (now >= link->arp_time)
            ask(queue, link, now);
        queue->arp_time = gw_dg_min(queue->arp_time, link->arp_time);
    }
}
