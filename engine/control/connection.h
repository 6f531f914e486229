/* A stream socket that carries signed records, and never blocks. */
#ifndef GW_ENGINE_CONTROL_CONNECTION_H
#define GW_ENGINE_CONTROL_CONNECTION_H

#include <poll.h>

#include "drivers/driver.h"
#include "engine/control/address.h"
#include "engine/core/list.h"

/* A record, and the descriptors that go with it. It owns them. */
struct gw_memo {
    struct gw_list node;
    int rank;
    struct gw_record record;
    int fds[GW_NOTE_FDS_MAX];
    size_t fd_count;
    bool fds_lost;  /* this process could not take them all */
    uint64_t since; /* of a notice that is kept */
};

/* NULL when memory has run out. */
struct gw_memo *gw_memo_make(int rank, struct gw_record record);
void gw_memo_close_fds(struct gw_memo *memo);
void gw_memo_free(struct gw_memo *memo);
void gw_memos_free(struct gw_list *memos);

struct gw_connection {
    struct gw_list node;
    int fd;
    int rank;     /* -1 until its owner knows */
    bool local;   /* on this host, so it can pass descriptors */
    bool ending;  /* to be freed by its owner */
    uint8_t wish; /* an onlooker's, until it is met */
    uint64_t last_heard;
    struct gw_session session;
    struct gw_record hello;
    uint32_t wanted_sign; /* if not 0, a challenge with another is garbage, and gets no HELLO */

    struct gw_memo incoming;
    size_t incoming_bytes;
    struct gw_list outgoing;
    size_t outgoing_count;
    size_t outgoing_bytes; /* of the first */
    int send_error;
};

/*
 * These return 0 or -errno, and append the connection to `list`. `source` may be NULL. A local
 * socket of another user counts as refusing.
 */
int gw_connection_dial(struct gw_list *list, const union gw_address *address,
                       const union gw_address *source, const struct gw_key *key,
                       struct gw_record hello, struct gw_connection **connection);
int gw_connection_accept(struct gw_list *list, int listener, const struct gw_key *key,
                         uint32_t sign);
void gw_connection_free(struct gw_connection *connection);
void gw_connections_free(struct gw_list *list);

static inline struct gw_connection *gw_connection_at(struct gw_list *node)
{
    return GW_CONTAINER(node, struct gw_connection, node);
}

/*
 * 1 with a genuine record in connection->incoming until the next call, or 0 if none is complete.
 * Otherwise the connection is finished: -ECONNRESET if it was closed, -EACCES for the wrong key,
 * -EPROTONOSUPPORT for another version, -EPROTO for garbage, -ENOBUFS if the other end leaves too
 * much unread, or the socket's own error.
 */
int gw_connection_receive(struct gw_connection *connection);

/* These need a HELLO to have passed. Failures show when receiving. */
void gw_connection_send(struct gw_connection *connection, struct gw_record record);
void gw_connection_forward(struct gw_connection *connection, struct gw_memo *memo);

/* Waits on a list of connections and a few other descriptors. Zero it first. */
struct gw_watch {
    struct pollfd *fds;
    size_t capacity, extras, count;
};

/* Afterwards fds[i] is about extras[i], and what can be sent has been. */
void gw_watch_wait(struct gw_watch *watch, struct gw_list *connections, const int *extras,
                   size_t extra_count, uint64_t deadline);
/* Whether the nth connection of the list may have something to receive. */
bool gw_watch_is_ready(const struct gw_watch *watch, size_t nth);
bool gw_watch_extra_is_ready(const struct gw_watch *watch, size_t nth);

/* Send what is queued, and close once the other ends have read it or the deadline has come. */
void gw_connections_drain(struct gw_list *list, uint64_t deadline);

#endif
