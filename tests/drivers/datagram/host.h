/* Just enough of an engine to drive one datagram link from a test's only thread. */
#ifndef GW_TESTS_DRIVERS_DATAGRAM_HOST_H
#define GW_TESTS_DRIVERS_DATAGRAM_HOST_H

#include "drivers/datagram/datagram.h"
#include "tests/proto/datagram/traffic.h"

#define SETTINGS(...) ((const char *const[]){__VA_ARGS__, NULL})

struct host {
    const struct gw_driver *driver;
    const char *const *settings; /* NAME=VALUE, up to a NULL */
    const char *bind_to;         /* NULL for the IPv4 loopback address */
    const char *control_address; /* NULL for the same */
    struct traffic sends, expects;

    struct gw_device_config config;
    struct gw_device *device;
    struct gw_queue *queue;
    struct gw_link *link;
    struct gw_dg_greeting told[GW_DG_READY];
    size_t told_count;
    struct gw_reason reason; /* of the last failure, or of the link's breaking */
    bool broken;
    uint32_t sent, received, loans;
    int buffers;
};

/* Load a driver module. Ends the program if that fails. */
const struct gw_driver *host_load(const char *path);

/* Open the device, a queue and a link, with a peer timeout of `timeout` seconds. 0 or -errno. */
int host_open(struct host *host, double timeout);

/* Checks that every buffer and loan has come back. */
void host_close(struct host *host);

/* Pass on each other's notes. Returns the first failure. */
int host_connect(struct host *first, struct host *second);

/* Send what fits, flush and poll once. */
void host_turn(struct host *host);

/* Send that many frames each way. True once all are acknowledged, false if a link breaks. */
bool host_exchange(struct host *first, struct host *second, uint32_t frames);

/* The packet size that the two ends agreed on. */
uint32_t host_packet_bytes(const struct host *host);

#endif
