/*
 * The seam between the engine and its drivers. A driver moves frames to a peer, reliably and in
 * order, and knows nothing of what they mean.
 *
 *   device  one per rank and driver
 *   queue   one per lane on that device; lane i talks to the peer's lane i
 *   link    one per peer on that queue
 *
 * Every call on a queue or its links comes from the lane's current owner, so drivers lock only
 * what the queues of one device share. The owner changes from thread to thread.
 *
 * The engine takes each frame the moment it is delivered, and what it keeps must cost the link
 * nothing: a driver replaces a kept buffer with a new one. So a link always drains, and the
 * engine's own credits bound what is kept.
 */
#ifndef GW_DRIVERS_DRIVER_H
#define GW_DRIVERS_DRIVER_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/socket.h>

#include "proto/frame.h"

enum {
    GW_DRIVER_ABI = 5,       /* a module built for another value is refused */
    GW_COPY_MAX = 4096,      /* the longest payload that a driver copies */
    GW_BUFFER_HEADROOM = 64, /* bytes before gw_buffer.data that a driver may use */
    GW_PLACED_MAX = 1 << 20, /* the longest payload that goes to a target */
    GW_REGIONS_MAX = 2048,
    GW_LOANS_MAX = 1 << 15, /* on one link: the windows of 2,048 operations at once */
    GW_NOTE_MAX = 256,
    GW_NOTE_FDS_MAX = 2,
    GW_REASON_MAX = 400,
};

#define GW_NEVER UINT64_MAX /* times are CLOCK_MONOTONIC nanoseconds */

/* Each driver casts these to types of its own. */
struct gw_device;
struct gw_queue;
struct gw_link;

/*
 * Memory to register once, on first sight. A part of the pool is page-aligned and outlives the
 * device. The program's own memory has no descriptor, reaches only drivers that have `forget`, and
 * lasts until that is called; its index may then be used again.
 */
struct gw_region {
    uint8_t *base;
    size_t bytes;
    int fd;         /* a sealed memfd, which stays the pool's; or -1 */
    uint32_t index; /* below GW_REGIONS_MAX */
};

/* GW_PAYLOAD_MAX bytes of the pool, aligned to 64. */
struct gw_buffer {
    uint8_t *data;
    const struct gw_region *region;
};

/* A range of the receiver's memory, in words that only its driver understands. */
struct gw_target {
    uint8_t bytes[24];
};

struct gw_tx {
    const void *header; /* GW_HEADER_BYTES, copied */
    const void *payload;
    uint32_t bytes;
    /*
     * With a NULL loan the payload is at most GW_COPY_MAX bytes of any memory, and is copied.
     * Otherwise it lies in `region`, is not empty, and is lent until host->returned(loan).
     */
    void *loan;
    const struct gw_region *region;
    /*
     * If not NULL, a lent payload of up to GW_PLACED_MAX bytes is written at this offset into what
     * the peer exposed. The frame is delivered without it, once it is in place.
     */
    const struct gw_target *target;
    uint64_t target_offset;
};

struct gw_rx {
    const void *header; /* valid during the callback only; any alignment */
    const void *payload;
    uint32_t bytes;
    uintptr_t hold; /* 0: the payload too is valid during the callback only */
};

/* A short message between the two ends of a link, over the authenticated control connection. */
struct gw_note {
    const void *data;
    size_t bytes; /* at most GW_NOTE_MAX */
    const int *fds;
    size_t fd_count; /* same host only; whoever is handed one must dup() it to keep it */
};

/*
 * What the engine does for a queue. `lane` and `peer` are the pointers given to queue_open and
 * link_open. No callback calls back into the driver.
 */
struct gw_host {
    /* From poll only. Returning true keeps a payload that has a hold, until ops->release. */
    bool (*deliver)(void *peer, const struct gw_rx *frame);
    /* From poll or link_close: nothing will read that payload again. Once per accepted frame. */
    void (*returned)(void *peer, void *loan);
    /* The link cannot go on. The engine closes it soon. `reason` gives cause and remedy. */
    void (*broken)(void *peer, const char *reason);
    /* Notes arrive reliably and in order, but not in order with frames. */
    void (*tell)(void *peer, const struct gw_note *note);
    /* NULL when memory has run out. */
    struct gw_buffer *(*take_buffer)(void *lane);
    void (*give_buffer)(void *lane, struct gw_buffer *buffer);
    /*
     * From poll, for a driver that assembles payloads: where that of the next frame belongs, or
     * NULL. It may be written until the frame is delivered, without a hold, or the link is closed.
     */
    uint8_t *(*destination)(void *peer, const void *header, uint32_t bytes);
};

enum gw_log_level {
    GW_LOG_ERROR,
    GW_LOG_WARN,
    GW_LOG_INFO,
    GW_LOG_DEBUG,
};

/* Lives as long as the device. Modules do not link the engine: all they need of it is here. */
struct gw_device_config {
    int rank;
    unsigned lanes;
    uint64_t peer_timeout; /* a link that makes no progress for this long is broken */
    /* Where kernel sockets bind: a loopback address in a job of one host, else a wildcard. */
    struct sockaddr_storage bind_address;
    /* TCP ports that are kept free for the rendezvous and for PyTorch's store, or 0. */
    uint16_t meeting_port, store_port;

    /* A row of engine/core/settings.c by its name; "" when it has no value. */
    const char *(*setting)(const void *settings, const char *name);
    const void *settings;
    void (*log)(enum gw_log_level level, const char *format, ...)
        __attribute__((format(printf, 2, 3)));
    /* Have a descriptor closed in forked children; passes -1 through. Undo with close_fd. */
    int (*own_fd)(int fd);
    void (*close_fd)(int fd);
    _Atomic uint64_t *allocations; /* for gw_count_allocation */
};

struct gw_link_config {
    void *peer;
    int peer_rank;
    /* The two ends of the control connection; AF_UNIX when the link is for shared memory. */
    struct sockaddr_storage local_address;
    struct sockaddr_storage peer_address;
};

struct gw_sleep {
    int fd;            /* readable when there is work, or -1; stays open as long as the queue */
    uint64_t deadline; /* poll again by then, or GW_NEVER */
};

/* Text for the user: the cause of a failure and its remedy. */
struct gw_reason {
    char text[GW_REASON_MAX];
};

/* What the operator calls a device: "mlx5_0:1", "0000:3b:00.0", "eth0". */
struct gw_device_name {
    char text[64];
};

/* What a driver has measured of a link since it opened. */
struct gw_link_figures {
    uint64_t retransmits;
    uint64_t rtt, least_rtt; /* both 0 before the first round trip */
};

/* One const instance per driver. Slots from `expose` on may be NULL; it goes with `forget`. */
struct gw_driver {
    unsigned abi;
    const char *name;
    bool reads_any_memory; /* it may be lent the program's memory, and ignores gw_tx.region */

    /* Data path: never blocks, and allocates nothing after warm-up. */

    /* 0, or -EAGAIN while the link is full, not yet connected or broken. */
    int (*send)(struct gw_link *link, const struct gw_tx *frame);
    /*
     * Ends a burst of sends and releases: ring doorbells, transmit. The engine may stay away for
     * milliseconds afterwards. Returns true while accepted frames still wait for the wire.
     */
    bool (*flush)(struct gw_queue *queue);
    /* Deliver a bounded burst, return loans and run timers. Returns whether anything happened. */
    bool (*poll)(struct gw_queue *queue);
    /*
     * Give back a kept payload, in any order, before the link is closed. Returns false if the
     * sender took it back meanwhile, so that what was read from it cannot be trusted.
     */
    bool (*release)(struct gw_link *link, uintptr_t hold);
    /* Prepare to sleep; false if there is work already. Either way disarm follows before poll. */
    bool (*arm)(struct gw_queue *queue, struct gw_sleep *sleep);
    void (*disarm)(struct gw_queue *queue);

    /* Control path: may block briefly. 0 or -errno; a failure leaves nothing to undo. */

    /* Could device_open work? Sends nothing and claims nothing. Describes the device on success. */
    int (*check)(const struct gw_device_config *config, struct gw_reason *detail);
    int (*device_open)(const struct gw_device_config *config, struct gw_device **device,
                       struct gw_reason *why);
    int (*queue_open)(struct gw_device *device, unsigned index, const struct gw_host *host,
                      void *lane, struct gw_queue **queue, struct gw_reason *why);
    /* Both ends open, each before it hears the other, and then connect by telling notes. */
    int (*link_open)(struct gw_queue *queue, const struct gw_link_config *config,
                     struct gw_link **link, struct gw_reason *why);
    /* The device of the link's queue; for kernel sockets, the interface towards this peer. */
    struct gw_device_name (*describe)(const struct gw_link *link);
    /* A note from the other end. Check it like any input from a peer; a failure ends the link. */
    int (*hear)(struct gw_link *link, const struct gw_note *note, struct gw_reason *why);
    /* At once, dropping what is unsent. Returns every loan and buffer, after DMA has stopped. */
    void (*link_close)(struct gw_link *link);
    void (*queue_close)(struct gw_queue *queue);    /* after its links */
    void (*device_close)(struct gw_device *device); /* after its queues */

    /*
     * Let the peer write a range of a region, at most until link_close. False if that cannot be
     * arranged, and the payload then comes in frames. On the data path.
     */
    bool (*expose)(struct gw_link *link, const struct gw_region *region, void *start, size_t bytes,
                   struct gw_target *target);
    /* The program takes back a region that no transfer uses. From any thread, at any time. */
    void (*forget)(struct gw_device *device, const struct gw_region *region);

    /* The NUMA node of the queue's NIC, or -1. */
    int (*node)(const struct gw_queue *queue);
    /* The link may need this region later. Register or share it now, if that can be afforded. */
    void (*prepare)(struct gw_link *link, const struct gw_region *region);

    /* Without it the engine times round trips itself, and takes it that nothing is sent again. */
    struct gw_link_figures (*measure)(struct gw_link *link);
    /* For a NIC that counts only by port. From any thread; false if this one does not say. */
    bool (*port_retransmits)(const struct gw_device_name *port, uint64_t *count);
};

/* The one symbol that a loadable module exports. */
#define GW_MODULE_ENTRY "gw_module_driver"
__attribute__((visibility("default"))) const struct gw_driver *gw_module_driver(void);

/* Fill in a reason and return `error`, for `return gw_explain(why, -ENODEV, "...")`. */
int gw_explain(struct gw_reason *why, int error, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

uint64_t gw_now(void);

/* For wherever the data path allocates, maps or registers memory. The counter may be NULL. */
static inline void gw_count_allocation(_Atomic uint64_t *allocations)
{
    if (allocations)
        atomic_fetch_add_explicit(allocations, 1, memory_order_relaxed);
}

#endif
