/* Just enough of an engine to drive both ends of a tcp link from a test's only thread. */
#ifndef GW_TESTS_DRIVERS_TCP_ENDS_H
#define GW_TESTS_DRIVERS_TCP_ENDS_H

#include "drivers/tcp/link.h"
#include "tests/proto/datagram/traffic.h"

struct end {
    const char *address;    /* of its control connection; NULL for 127.0.0.1 */
    const char *port_range; /* may be NULL */
    struct traffic sends, expects;

    struct gw_device_config config;
    struct gw_queue *queue;
    struct gw_link *link;
    struct gw_tcp_invitation told;
    struct gw_reason reason; /* of the last failure, or of the link's breaking */
    bool broken;
    uint32_t sent, received, loans, held, placed;
    uint8_t *destination; /* of the frame that is arriving, if it has one */
    int buffers;
    struct {
        struct gw_rx frame;
        uint32_t index;
    } kept; /* until the next one with a hold, or the end */
};

/* Rank 0 listens and rank 1 dials. `timeout` is the peer timeout in seconds. 0 or -errno. */
int end_open(struct end *end, int rank, double timeout);
/* Checks that every buffer and loan has come back. */
void end_close(struct end *end);
int end_hear(struct end *end, const struct gw_tcp_invitation *invitation);
/* Send what fits, flush and poll once. */
void end_turn(struct end *end);
/* Turn, and sleep as the driver says, until the link breaks. */
void end_await_break(struct end *end);

void ends_open(struct end ends[2], double timeout);
/* Send that many more frames each way, sleeping whenever the driver allows it. */
void ends_exchange(struct end ends[2], uint32_t frames);
void ends_close(struct end ends[2]);

static inline struct gw_tcp_link *link_of(const struct end *end)
{
    return (struct gw_tcp_link *)end->link;
}

#endif
