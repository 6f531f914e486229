/* The tcp driver's queues and links, and what its files do with them. */
#ifndef GW_DRIVERS_TCP_LINK_H
#define GW_DRIVERS_TCP_LINK_H

#include <netinet/in.h>
#include <sys/uio.h>

#include "drivers/driver.h"

enum {
    GW_TCP_TOKEN_BYTES = 16,
    GW_TCP_VISITORS_MAX = 32,
    GW_TCP_PIECES_MAX = 128,
    GW_TCP_OUTBOX_BYTES = 32 * 1024,
    GW_TCP_INBOX_BYTES = 20 * 1024, /* so that an eager message takes one read */
};

/* The only note: from the lower rank, which listens. The dialer knocks, and gets the answer. */
struct gw_tcp_invitation {
    uint8_t knock[GW_TCP_TOKEN_BYTES];
    uint8_t answer[GW_TCP_TOKEN_BYTES];
    struct in6_addr ip; /* IPv4 is mapped into it */
    uint16_t port, reserved;
};

/* What comes before each payload in the stream. */
struct gw_tcp_head {
    uint32_t bytes;
    uint32_t number; /* from 0: a stream that has lost its place is noticed at once */
    uint8_t header[GW_HEADER_BYTES];
};

union gw_tcp_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

/* The start of a connection, on which a token is awaited. */
struct gw_tcp_token {
    uint8_t bytes[GW_TCP_TOKEN_BYTES];
    size_t count;
};

/* An accepted connection that has not yet said for which link it comes. */
struct gw_tcp_visitor {
    int fd;
    struct gw_tcp_token knock;
};

/* Pieces of the stream, in order: returned <= written <= count. All start again once all are out.
 */
struct gw_tcp_outbox {
    unsigned returned, written, count;
    unsigned loan_count;
    uint32_t frames;
    size_t used;
    bool blocked; /* until epoll says that the socket has room */
    bool refused; /* the engine has a frame that did not fit */
    bool growing; /* the latest frame is a full one, and no flush has seen it */
    uint64_t bytes_accepted, bytes_written, bytes_confirmed;
    struct iovec pieces[GW_TCP_PIECES_MAX];
    void *loans[GW_TCP_PIECES_MAX];
    uint8_t bytes[GW_TCP_OUTBOX_BYTES]; /* heads and copied payloads */
};

struct gw_tcp_inbox {
    uint32_t frames;
    size_t used;
    /* A long frame whose payload is being read into its destination, or else into a buffer. */
    uint8_t *payload;
    struct gw_buffer *buffer;
    struct gw_tcp_head head;
    size_t filled;
    uint8_t bytes[GW_TCP_INBOX_BYTES];
};

enum gw_tcp_state {
    GW_TCP_AWAITS_KNOCK,
    GW_TCP_AWAITS_INVITATION,
    GW_TCP_DIALING, /* without a socket, it waits to try again */
    GW_TCP_AWAITS_ANSWER,
    GW_TCP_OPEN,
    GW_TCP_ENDED, /* the connection is gone, and the control path may yet say why */
    GW_TCP_BROKEN,
};

struct gw_tcp_link {
    struct gw_tcp_queue *queue;
    struct gw_link_config config;
    enum gw_tcp_state state;
    int fd;
    int error; /* the errno that best explains a failure, or 0 */
    bool is_busy, is_watched;
    unsigned stalled_ticks, dials;
    struct gw_tcp_link *next, *next_busy;
    struct gw_tcp_invitation invitation;
    struct gw_tcp_token answer;
    struct gw_link_figures figures; /* they outlast the socket */
    struct gw_tcp_outbox out;
    struct gw_tcp_inbox in;
};

struct gw_tcp_queue {
    const struct gw_device_config *config;
    const struct gw_host *host;
    void *lane;
    int events; /* an epoll set, whose entries point to links, or to nothing for the listener's */
    struct gw_tcp_link *links;
    struct gw_tcp_link *busy; /* those whose outbox is not empty */
    uint64_t next_tick;       /* GW_NEVER while no link is watched */
    bool is_turning;          /* it was polled since the last flush, so more turns will follow */
    unsigned blind_polls;     /* how many more may leave the epoll set alone */

    int listener;
    union gw_tcp_address bound;
    bool has_callers; /* the listener or a visitor may have something */
    unsigned visitor_count;
    struct gw_tcp_visitor visitors[GW_TCP_VISITORS_MAX]; /* the oldest first */
};

/* connect.c */

int gw_tcp_listen(struct gw_tcp_queue *queue, struct gw_reason *why);
void gw_tcp_stop_listening(struct gw_tcp_queue *queue);
void gw_tcp_invite(struct gw_tcp_link *link);
int gw_tcp_hear(struct gw_link *handle, const struct gw_note *note, struct gw_reason *why);
void gw_tcp_dial(struct gw_tcp_link *link);
/* These two return whether a link has opened. */
bool gw_tcp_admit(struct gw_tcp_queue *queue);
bool gw_tcp_go_on_dialing(struct gw_tcp_link *link);
/* Close the link's socket, if it has one. */
void gw_tcp_hang_up(struct gw_tcp_link *link);
/* The address from which this end talks to the peer. */
union gw_tcp_address gw_tcp_own_address(const struct gw_tcp_link *link);

/* send.c */

int gw_tcp_send(struct gw_link *handle, const struct gw_tx *frame);
bool gw_tcp_flush(struct gw_queue *handle);
void gw_tcp_set_blocked(struct gw_tcp_link *link, bool blocked);
/* Return the loans that are written, and make room. Returns whether the engine has gained any. */
bool gw_tcp_retire(struct gw_tcp_queue *queue);
bool gw_tcp_can_retire(const struct gw_tcp_queue *queue);
void gw_tcp_drop_outbox(struct gw_tcp_link *link);

/* receive.c */

/* Read and deliver a burst. Returns whether anything came. */
bool gw_tcp_receive(struct gw_tcp_link *link);
bool gw_tcp_release(struct gw_link *handle, uintptr_t hold);

/* measure.c */

struct gw_link_figures gw_tcp_measure(struct gw_link *handle);

/* watch.c */

/* Break the link unless it gets on within the peer timeout. */
void gw_tcp_watch(struct gw_tcp_link *link);
/* Call at queue->next_tick. Returns whether a link has broken. */
bool gw_tcp_tick(struct gw_tcp_queue *queue);
void gw_tcp_break(struct gw_tcp_link *link, const char *reason);

#endif
