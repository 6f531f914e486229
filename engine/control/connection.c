#include "engine/control/connection.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <sodium.h>
#include <stdalign.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "engine/core/system.h"

/* How soon to try again when waiting cannot be arranged properly. */
#define RETRY_INTERVAL (10 * GW_MILLISECOND)

enum {
    /* Records that wait for the socket: far more than a briefing has. */
    OUTGOING_MAX = 1 << 16
};

struct fd_space {
    alignas(struct cmsghdr) uint8_t bytes[CMSG_SPACE(GW_NOTE_FDS_MAX * sizeof(int))];
};

struct gw_memo *gw_memo_make(int rank, struct gw_record record)
{
    struct gw_memo *memo = malloc(sizeof *memo);
    if (memo) {
        *memo = (struct gw_memo){.rank = rank, .record = record};
        gw_list_init(&memo->node);
    }
    return memo;
}

void gw_memo_close_fds(struct gw_memo *memo)
{
    while (memo->fd_count > 0)
        gw_close_fd(memo->fds[--memo->fd_count]);
}

void gw_memo_free(struct gw_memo *memo)
{
    gw_memo_close_fds(memo);
    free(memo);
}

void gw_memos_free(struct gw_list *memos)
{
    for (struct gw_list *node; (node = gw_list_pop(memos));)
        gw_memo_free(GW_CONTAINER(node, struct gw_memo, node));
}

/* ---- Sending ---- */

static ssize_t send_rest(const struct gw_connection *connection, struct gw_memo *memo)
{
    struct iovec rest = {(uint8_t *)&memo->record + connection->outgoing_bytes,
                         sizeof memo->record - connection->outgoing_bytes};
    struct msghdr message = {.msg_iov = &rest, .msg_iovlen = 1};
    struct fd_space space = {0};
    if (memo->fd_count > 0 && connection->local) {
        size_t bytes = memo->fd_count * sizeof(int);
        message.msg_control = &space;
        message.msg_controllen = CMSG_SPACE(bytes);
        struct cmsghdr *rights = CMSG_FIRSTHDR(&message);
        rights->cmsg_len = CMSG_LEN(bytes);
        rights->cmsg_level = SOL_SOCKET;
        rights->cmsg_type = SCM_RIGHTS;
        memcpy(CMSG_DATA(rights), memo->fds, bytes);
    }
    return sendmsg(connection->fd, &message, MSG_NOSIGNAL);
}

static void stop_sending(struct gw_connection *connection, int error)
{
    connection->send_error = error;
    connection->outgoing_count = 0;
    gw_memos_free(&connection->outgoing);
}

static void flush(struct gw_connection *connection)
{
    GW_LIST_EACH (at, &connection->outgoing) {
        struct gw_memo *memo = GW_CONTAINER(at, struct gw_memo, node);
        ssize_t sent = send_rest(connection, memo);
        /* Too many descriptors in flight is a passing state, like a full socket. */
        if (sent < 0 && (errno == EAGAIN || errno == EINTR || errno == ETOOMANYREFS))
            return;
        if (sent < 0) {
            /* What the other end sent before it closed can still be read, and says why. */
            stop_sending(connection, -errno);
            return;
        }
        gw_memo_close_fds(memo);
        connection->outgoing_bytes += (size_t)sent;
        if (connection->outgoing_bytes < sizeof memo->record)
            return;
        connection->outgoing_bytes = 0;
        connection->outgoing_count--;
        gw_list_remove(at);
        gw_memo_free(memo);
    }
}

static void queue(struct gw_connection *connection, struct gw_memo *memo)
{
    if (!memo) {
        connection->send_error = -ENOMEM;
        shutdown(connection->fd, SHUT_RDWR);
    } else if (connection->send_error) {
        gw_memo_free(memo);
    } else if (connection->outgoing_count == OUTGOING_MAX) {
        gw_memo_free(memo);
        stop_sending(connection, -ENOBUFS);
        shutdown(connection->fd, SHUT_RD); /* so that its owner wakes */
    } else {
        connection->outgoing_count++;
        gw_list_append(&connection->outgoing, &memo->node);
        flush(connection);
    }
}

void gw_connection_forward(struct gw_connection *connection, struct gw_memo *memo)
{
    if (memo)
        gw_session_sign(&connection->session, &memo->record);
    queue(connection, memo);
}

void gw_connection_send(struct gw_connection *connection, struct gw_record record)
{
    gw_connection_forward(connection, gw_memo_make(connection->rank, record));
}

/* ---- Opening and closing ---- */

static struct gw_connection *adopt(struct gw_list *list, int fd, int family)
{
    struct gw_connection *connection = calloc(1, sizeof *connection);
    if (!connection) {
        gw_close_fd(fd);
        return NULL;
    }
    connection->fd = fd;
    connection->rank = -1;
    connection->local = family == AF_UNIX;
    connection->last_heard = gw_now();
    gw_list_init(&connection->outgoing);
    gw_list_append(list, &connection->node);
    if (!connection->local)
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    return connection;
}

/* Dialing a free port of the ephemeral range can meet itself, and then blocks that port. */
static bool has_met_itself(int fd, const union gw_address *address)
{
    union gw_address own = {0};
    socklen_t length = sizeof own;
    return getsockname(fd, &own.any, &length) == 0 &&
           memcmp(&own, address, gw_address_length(address)) == 0;
}

/*
 * Any user can take an abstract name, and pass the signed records on to the rank that it stands for
 * on another host. The descriptors of our memory would stay with that user.
 */
static bool is_own_users(int fd)
{
    struct ucred listener;
    socklen_t length = sizeof listener;
    return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &listener, &length) == 0 &&
           listener.uid == geteuid();
}

static int start_connecting(int fd, const union gw_address *address, const union gw_address *source)
{
    if (source && source->any.sa_family == address->any.sa_family) {
        setsockopt(fd, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, &(int){1}, sizeof(int));
        if (bind(fd, &source->any, gw_address_length(source)))
            return -errno;
    }
    if (connect(fd, &address->any, gw_address_length(address)) && errno != EINPROGRESS)
        return -errno;
    if (address->any.sa_family == AF_UNIX)
        return is_own_users(fd) ? 0 : -ECONNREFUSED;
    if (!has_met_itself(fd, address))
        return 0;
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
    return -ECONNREFUSED;
}

int gw_connection_dial(struct gw_list *list, const union gw_address *address,
                       const union gw_address *source, const struct gw_key *key,
                       struct gw_record hello, struct gw_connection **connection)
{
    int fd =
        gw_own_fd(socket(address->any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    int error = fd < 0 ? -errno : start_connecting(fd, address, source);
    if (error) {
        gw_close_fd(fd);
        return error;
    }
    *connection = adopt(list, fd, address->any.sa_family);
    if (!*connection)
        return -ENOMEM;
    uint8_t nonce[GW_NONCE_BYTES];
    randombytes_buf(nonce, sizeof nonce);
    gw_session_dial(&(*connection)->session, key, nonce);
    (*connection)->hello = hello;
    return 0;
}

int gw_connection_accept(struct gw_list *list, int listener, const struct gw_key *key,
                         uint32_t sign)
{
    union gw_address from = {0};
    socklen_t length = sizeof from;
    int fd = gw_own_fd(accept4(listener, &from.any, &length, SOCK_CLOEXEC | SOCK_NONBLOCK));
    if (fd < 0)
        return -errno;
    struct gw_connection *connection = adopt(list, fd, from.any.sa_family);
    if (!connection)
        return -ENOMEM;
    uint8_t nonce[GW_NONCE_BYTES];
    randombytes_buf(nonce, sizeof nonce);
    struct gw_record challenge = gw_session_accept(&connection->session, key, nonce);
    challenge.value = sign;
    queue(connection, gw_memo_make(-1, challenge));
    return 0;
}

static void destroy(struct gw_connection *connection)
{
    gw_memos_free(&connection->outgoing);
    gw_memo_close_fds(&connection->incoming);
    gw_close_fd(connection->fd);
    sodium_memzero(&connection->session, sizeof connection->session);
    free(connection);
}

void gw_connection_free(struct gw_connection *connection)
{
    gw_list_remove(&connection->node);
    destroy(connection);
}

void gw_connections_free(struct gw_list *list)
{
    for (struct gw_list *node; (node = gw_list_pop(list));)
        destroy(gw_connection_at(node));
}

/* ---- Receiving ---- */

static void keep_fds(struct gw_memo *memo, struct msghdr *message)
{
    for (struct cmsghdr *at = CMSG_FIRSTHDR(message); at; at = CMSG_NXTHDR(message, at)) {
        if (at->cmsg_level != SOL_SOCKET || at->cmsg_type != SCM_RIGHTS)
            continue;
        for (size_t i = 0; i < (at->cmsg_len - CMSG_LEN(0)) / sizeof(int); i++) {
            int fd;
            memcpy(&fd, CMSG_DATA(at) + i * sizeof fd, sizeof fd);
            if (memo->fd_count < GW_NOTE_FDS_MAX)
                memo->fds[memo->fd_count++] = gw_own_fd(fd);
            else
                close(fd);
        }
    }
}

/* Never past the end of the record, so that descriptors stay with theirs. */
static int read_record(struct gw_connection *connection)
{
    struct gw_memo *memo = &connection->incoming;
    if (connection->incoming_bytes == 0) {
        gw_memo_close_fds(memo);
        memo->fds_lost = false;
    }
    while (connection->incoming_bytes < sizeof memo->record) {
        struct iovec rest = {(uint8_t *)&memo->record + connection->incoming_bytes,
                             sizeof memo->record - connection->incoming_bytes};
        struct fd_space space;
        /* Without room for them, a stranger's descriptors never enter this process. */
        bool proven = connection->session.stage == GW_PROVEN;
        struct msghdr message = {.msg_iov = &rest,
                                 .msg_iovlen = 1,
                                 .msg_control = &space,
                                 .msg_controllen = proven ? sizeof space : 0};
        ssize_t bytes = recvmsg(connection->fd, &message, MSG_CMSG_CLOEXEC);
        if (bytes < 0)
            return errno == EAGAIN || errno == EINTR ? 0 : -errno;
        if (bytes == 0)
            return -ECONNRESET;
        keep_fds(memo, &message);
        memo->fds_lost |= (message.msg_flags & MSG_CTRUNC) != 0;
        connection->incoming_bytes += (size_t)bytes;
    }
    connection->incoming_bytes = 0;
    return 1;
}

int gw_connection_receive(struct gw_connection *connection)
{
    if (connection->send_error == -ENOBUFS)
        return -ENOBUFS;
    int result;
    while ((result = read_record(connection)) > 0) {
        switch (gw_session_check(&connection->session, &connection->incoming.record)) {
        case GW_GENUINE:
            connection->last_heard = gw_now();
            return 1;
        case GW_CHALLENGED:
            if (connection->wanted_sign &&
                connection->wanted_sign != connection->incoming.record.value)
                return -EPROTO;
            gw_connection_send(connection, connection->hello);
            break;
        case GW_WRONG_KEY:
            if (connection->session.stage == GW_AWAITING_HELLO)
                queue(connection,
                      gw_memo_make(-1, gw_record_make(GW_RECORD_REFUSED, 0, 0, NULL, 0)));
            return -EACCES;
        case GW_WRONG_VERSION:
            return -EPROTONOSUPPORT;
        case GW_GARBAGE:
            return -EPROTO;
        }
    }
    return result;
}

/* ---- Waiting ---- */

static size_t length_of(const struct gw_list *list)
{
    size_t length = 0;
    for (const struct gw_list *at = list->next; at != list; at = at->next)
        length++;
    return length;
}

static bool make_room(struct gw_watch *watch, size_t count)
{
    if (count <= watch->capacity && watch->fds)
        return true;
    struct pollfd *grown = realloc(watch->fds, (2 * count + 1) * sizeof *grown);
    if (grown) {
        watch->fds = grown;
        watch->capacity = 2 * count + 1;
    }
    return grown != NULL;
}

void gw_watch_wait(struct gw_watch *watch, struct gw_list *connections, const int *extras,
                   size_t extra_count, uint64_t deadline)
{
    watch->extras = extra_count;
    watch->count = 0;
    if (make_room(watch, extra_count + length_of(connections))) {
        for (size_t i = 0; i < extra_count; i++)
            watch->fds[watch->count++] = (struct pollfd){.fd = extras[i], .events = POLLIN};
        GW_LIST_EACH (at, connections) {
            const struct gw_connection *connection = gw_connection_at(at);
            short events = gw_list_empty(&connection->outgoing) ? POLLIN : POLLIN | POLLOUT;
            watch->fds[watch->count++] = (struct pollfd){.fd = connection->fd, .events = events};
        }
    } else {
        deadline = gw_min(deadline, gw_now() + RETRY_INTERVAL);
    }
    gw_poll_until(watch->fds, watch->count, deadline);
    GW_LIST_EACH (at, connections)
        flush(gw_connection_at(at));
}

bool gw_watch_extra_is_ready(const struct gw_watch *watch, size_t nth)
{
    return nth >= watch->count || (watch->fds[nth].revents & ~POLLOUT);
}

bool gw_watch_is_ready(const struct gw_watch *watch, size_t nth)
{
    return gw_watch_extra_is_ready(watch, watch->extras + nth);
}

/* Closing a TCP socket with unread data resets it, which can destroy what we sent last. */
static bool is_drained(struct gw_connection *connection)
{
    int result;
    for (unsigned i = 0; (result = read_record(connection)) > 0 && i < 1024; i++)
        continue;
    if (result < 0)
        return true;
    if (!gw_list_empty(&connection->outgoing))
        return false;
    shutdown(connection->fd, SHUT_WR);
    return connection->local;
}

void gw_connections_drain(struct gw_list *list, uint64_t deadline)
{
    struct gw_watch watch = {0};
    for (;;) {
        for (size_t left = length_of(list); left > 0; left--) {
            struct gw_list *first = gw_list_pop(list);
            if (is_drained(gw_connection_at(first)))
                destroy(gw_connection_at(first));
            else
                gw_list_append(list, first);
        }
        if (gw_list_empty(list) || gw_now() >= deadline)
            break;
        gw_watch_wait(&watch, list, NULL, 0, deadline);
    }
    gw_connections_free(list);
    free(watch.fds);
}
