/*
 * What the udp and dpdk drivers share: links that greet each other and run the reliable datagram
 * protocol. Such a driver only moves packets. Its queue starts with a gw_datagram_queue and its
 * link with a gw_datagram_link, and the thread rules are those of drivers/driver.h.
 */
#ifndef GW_DRIVERS_DATAGRAM_DATAGRAM_H
#define GW_DRIVERS_DATAGRAM_DATAGRAM_H

#include <netinet/in.h>

#include "drivers/driver.h"
#include "proto/datagram/connection.h"
#include "proto/datagram/greeting.h"

enum {
    GW_IPV4_UDP_BYTES = 20 + 8,
    GW_IPV6_UDP_BYTES = 40 + 8,
};

struct gw_datagram_queue;
struct gw_datagram_link;

/* What a driver does for the shared code. */
struct gw_wire {
    const char *name;
    /* The peer has made its offer: set link->mine.packet_bytes, and the address if it is better. */
    int (*route)(struct gw_datagram_link *link, struct gw_reason *why);
    /* link->peer is final. On -EINPROGRESS, gw_datagram_ready or _break follows from a poll. */
    int (*connect)(struct gw_datagram_link *link, struct gw_reason *why);
    /* Room for the link's longest packet, or NULL while the wire can take none. */
    uint8_t *(*reserve)(struct gw_datagram_link *link);
    void (*commit)(struct gw_datagram_link *link, size_t bytes);
    /* Hand committed packets to the device. Returns true if some have to wait. */
    bool (*transmit)(struct gw_datagram_queue *queue);
    /* The link's packets get no answer: say what to check. */
    void (*advise)(struct gw_datagram_link *link, struct gw_reason *advice);
};

struct gw_datagram_queue {
    const struct gw_wire *wire;
    const struct gw_device_config *config;
    const struct gw_host *host;
    void *lane;
    size_t capacity; /* bytes of packets that can wait for the next poll */

    struct gw_datagram_link **links; /* by the low bits of the connection id */
    size_t slots;
    struct gw_datagram_link *busy; /* those with a deadline */
    bool jammed;                   /* packets wait for the device */
    bool news;                     /* a link has become ready or broken since the last poll */

    /* The capacity is shared among the links that brought data in this period or the last. */
    uint64_t period;
    unsigned senders, earlier_senders;
};

struct gw_datagram_link {
    struct gw_datagram_queue *queue;
    struct gw_link_config config;
    struct gw_dg_greeting mine, peer;
    unsigned heard; /* the last step of the peer's greeting */
    bool broken, is_busy;
    struct gw_datagram_link *next_busy;
    uint64_t period; /* when it last brought data */
    struct gw_dg_connection connection;
};

/* These go into the driver's table as they are. */
int gw_datagram_send(struct gw_link *opaque, const struct gw_tx *frame);
bool gw_datagram_flush(struct gw_queue *opaque);
bool gw_datagram_release(struct gw_link *link, uintptr_t hold);
int gw_datagram_hear(struct gw_link *opaque, const struct gw_note *note, struct gw_reason *why);
void gw_datagram_link_close(struct gw_link *opaque);
struct gw_link_figures gw_datagram_measure(struct gw_link *opaque);

/* Allocate a link of `bytes` bytes, cleared, and offer `address` to the peer. */
int gw_datagram_link_open(struct gw_datagram_queue *queue, const struct gw_link_config *config,
                          const struct gw_dg_address *address, size_t bytes, struct gw_link **link,
                          struct gw_reason *why);

void gw_datagram_ready(struct gw_datagram_link *link);
void gw_datagram_break(struct gw_datagram_link *link, const char *reason);

/* A poll is this for each UDP payload that has arrived, and then gw_datagram_serve. */
void gw_datagram_input(struct gw_datagram_queue *queue, const uint8_t *data, size_t bytes,
                       uint64_t now);

/* Run timers and send a burst on each link. Returns whether anything happened. */
bool gw_datagram_serve(struct gw_datagram_queue *queue, uint64_t now);

/* The shared part of arm. */
bool gw_datagram_arm(struct gw_datagram_queue *queue, uint64_t *deadline);

static inline bool gw_datagram_is_ready(const struct gw_datagram_link *link)
{
    return link->mine.step == GW_DG_READY;
}

/* Free what the shared code allocated for a queue that has no links left. */
void gw_datagram_queue_close(struct gw_datagram_queue *queue);

/* GW_DATAGRAM_MTU, or 0 if it is not set. */
unsigned gw_datagram_mtu_setting(const struct gw_device_config *config);

struct gw_address_text {
    char text[INET6_ADDRSTRLEN];
};

struct gw_address_text gw_datagram_address_text(const struct gw_dg_address *address);

#endif
