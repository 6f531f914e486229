/* Setting up a link's connection, and keeping strangers out of it. */
#include <errno.h>
#include <netinet/tcp.h>
#include <sodium.h>
#include <string.h>
#include <sys/epoll.h>

#include "drivers/ports.h"
#include "drivers/tcp/link.h"

enum {
    ACCEPTS_PER_POLL = 32,
    QUICK_DIALS = 4, /* later ones wait for a tick */
    DEFER_SECONDS = 30,
    MAPPED_IPV4_AT = 12,
};

/* ---- Addresses ---- */

static struct in6_addr ip_of(const union gw_tcp_address *address)
{
    if (address->any.sa_family == AF_INET6)
        return address->v6.sin6_addr;
    struct in6_addr ip = {.s6_addr = {[10] = 0xff, [11] = 0xff}};
    memcpy(ip.s6_addr + MAPPED_IPV4_AT, &address->v4.sin_addr, sizeof address->v4.sin_addr);
    return ip;
}

static union gw_tcp_address address_at(struct in6_addr ip, uint16_t port, uint32_t scope)
{
    union gw_tcp_address address = {.v6 = {.sin6_family = AF_INET6, .sin6_port = htons(port)}};
    if (IN6_IS_ADDR_V4MAPPED(&ip)) {
        address.v4 = (struct sockaddr_in){.sin_family = AF_INET, .sin_port = htons(port)};
        memcpy(&address.v4.sin_addr, ip.s6_addr + MAPPED_IPV4_AT, sizeof address.v4.sin_addr);
    } else {
        address.v6.sin6_addr = ip;
        address.v6.sin6_scope_id = IN6_IS_ADDR_LINKLOCAL(&ip) ? scope : 0;
    }
    return address;
}

static socklen_t length_of(const union gw_tcp_address *address)
{
    return address->any.sa_family == AF_INET6 ? sizeof address->v6 : sizeof address->v4;
}

static uint32_t scope_of(const union gw_tcp_address *address)
{
    return address->any.sa_family == AF_INET6 ? address->v6.sin6_scope_id : 0;
}

union gw_tcp_address gw_tcp_own_address(const struct gw_tcp_link *link)
{
    union gw_tcp_address own = link->queue->bound;
    bool wildcard = own.any.sa_family == AF_INET6 ? IN6_IS_ADDR_UNSPECIFIED(&own.v6.sin6_addr)
                                                  : own.v4.sin_addr.s_addr == INADDR_ANY;
    if (wildcard)
        memcpy(&own, &link->config.local_address, sizeof own);
    return address_at(ip_of(&own), 0, scope_of(&own));
}

/* ---- Both ends ---- */

static bool follow(const struct gw_tcp_queue *queue, int change, int fd, uint32_t events,
                   struct gw_tcp_link *link)
{
    return epoll_ctl(queue->events, change, fd, &(struct epoll_event){events, {.ptr = link}}) == 0;
}

/* Closing alone leaves it in the epoll set, while a child that is about to exec has a copy. */
static void drop_socket(const struct gw_tcp_queue *queue, int fd)
{
    follow(queue, EPOLL_CTL_DEL, fd, 0, NULL);
    queue->config->close_fd(fd);
}

void gw_tcp_hang_up(struct gw_tcp_link *link)
{
    gw_tcp_measure((struct gw_link *)link);
    if (link->fd >= 0)
        drop_socket(link->queue, link->fd);
    link->fd = -1;
}

/* 0 once it is whole, or an errno; EAGAIN if more may come. */
static int read_token(int fd, struct gw_tcp_token *token)
{
    ssize_t got = recv(fd, token->bytes + token->count, sizeof token->bytes - token->count, 0);
    if (got <= 0)
        return got == 0 ? ECONNRESET : errno;
    token->count += (size_t)got;
    return token->count == sizeof token->bytes ? 0 : EAGAIN;
}

/* A new connection always has room for it. */
static bool write_token(int fd, const uint8_t token[GW_TCP_TOKEN_BYTES])
{
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    return send(fd, token, GW_TCP_TOKEN_BYTES, MSG_NOSIGNAL) == GW_TCP_TOKEN_BYTES;
}

static void open_link(struct gw_tcp_link *link)
{
    link->state = GW_TCP_OPEN;
    link->error = 0;
    link->stalled_ticks = 0;
}

/* ---- The end that listens ---- */

int gw_tcp_listen(struct gw_tcp_queue *queue, struct gw_reason *why)
{
    memcpy(&queue->bound, &queue->config->bind_address, sizeof queue->bound);
    int fd = gw_socket_in_range(queue->config, SOCK_STREAM, &queue->bound.any, "GW_ADDRESS", why);
    if (fd < 0)
        return fd;
    /* A connection shows only with its first bytes, so silent ones take no place among visitors. */
    setsockopt(fd, IPPROTO_TCP, TCP_DEFER_ACCEPT, &(int){DEFER_SECONDS}, sizeof(int));
    /* By edge, so that a connection which cannot be accepted keeps nobody awake. */
    if (!follow(queue, EPOLL_CTL_ADD, fd, EPOLLIN | EPOLLET, NULL)) {
        int error = errno;
        queue->config->close_fd(fd);
        return gw_explain(why, -error, "cannot watch a socket: %s; raise fs.epoll.max_user_watches",
                          strerror(error));
    }
    queue->listener = fd;
    return 0;
}

static int take_visitor(struct gw_tcp_queue *queue, unsigned index)
{
    struct gw_tcp_visitor *visitor = &queue->visitors[index];
    int fd = visitor->fd;
    memmove(visitor, visitor + 1, (--queue->visitor_count - index) * sizeof *visitor);
    return fd;
}

static void drop_visitors(struct gw_tcp_queue *queue)
{
    while (queue->visitor_count > 0)
        drop_socket(queue, take_visitor(queue, 0));
}

void gw_tcp_stop_listening(struct gw_tcp_queue *queue)
{
    drop_visitors(queue);
    queue->config->close_fd(queue->listener);
}

void gw_tcp_invite(struct gw_tcp_link *link)
{
    const union gw_tcp_address *bound = &link->queue->bound;
    union gw_tcp_address own = gw_tcp_own_address(link);
    struct gw_tcp_invitation *invitation = &link->invitation;
    randombytes_buf(invitation->knock, sizeof invitation->knock);
    randombytes_buf(invitation->answer, sizeof invitation->answer);
    invitation->ip = ip_of(&own);
    invitation->port =
        ntohs(bound->any.sa_family == AF_INET6 ? bound->v6.sin6_port : bound->v4.sin_port);
    link->state = GW_TCP_AWAITS_KNOCK;
    link->queue->host->tell(link->config.peer,
                            &(struct gw_note){.data = invitation, .bytes = sizeof *invitation});
}

/* The link that awaits this knock; or with NULL, any knock. */
static struct gw_tcp_link *awaiting(const struct gw_tcp_queue *queue, const uint8_t *knock)
{
    for (struct gw_tcp_link *link = queue->links; link; link = link->next)
        if (link->state == GW_TCP_AWAITS_KNOCK &&
            (!knock || sodium_memcmp(knock, link->invitation.knock, GW_TCP_TOKEN_BYTES) == 0))
            return link;
    return NULL;
}

static bool hear_visitor(struct gw_tcp_queue *queue, unsigned index)
{
    struct gw_tcp_visitor *visitor = &queue->visitors[index];
    int error = read_token(visitor->fd, &visitor->knock);
    if (error == EAGAIN)
        return false;
    struct gw_tcp_link *link = error ? NULL : awaiting(queue, visitor->knock.bytes);
    int fd = take_visitor(queue, index);
    if (!link || !follow(queue, EPOLL_CTL_MOD, fd, EPOLLIN, link) ||
        !write_token(fd, link->invitation.answer)) {
        drop_socket(queue, fd);
        return false;
    }
    link->fd = fd;
    open_link(link);
    return true;
}

static bool add_visitor(struct gw_tcp_queue *queue, int fd)
{
    if (queue->visitor_count == GW_TCP_VISITORS_MAX)
        drop_socket(queue, take_visitor(queue, 0));
    if (!follow(queue, EPOLL_CTL_ADD, fd, EPOLLIN, NULL)) {
        queue->config->close_fd(fd);
        return false;
    }
    queue->visitors[queue->visitor_count++] = (struct gw_tcp_visitor){.fd = fd};
    return hear_visitor(queue, queue->visitor_count - 1);
}

/* Returns whether it is worth accepting again at once. */
static bool recover(struct gw_tcp_queue *queue, int error)
{
    if (error == EMFILE && queue->visitor_count > 0) {
        drop_visitors(queue);
        return true;
    }
    if (error == EMFILE || error == ENFILE)
        for (struct gw_tcp_link *link = queue->links; link; link = link->next)
            if (link->state == GW_TCP_AWAITS_KNOCK)
                link->error = error;
    return error == ECONNABORTED || error == EPROTO;
}

bool gw_tcp_admit(struct gw_tcp_queue *queue)
{
    bool opened = false;
    for (unsigned i = queue->visitor_count; i-- > 0;)
        opened |= hear_visitor(queue, i);
    for (unsigned i = 0; i < ACCEPTS_PER_POLL && queue->has_callers; i++) {
        int fd = queue->config->own_fd(
            accept4(queue->listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC));
        if (fd >= 0)
            opened |= add_visitor(queue, fd);
        else
            queue->has_callers = recover(queue, errno);
    }
    /* A knock is known only after its link has opened, so all of these are strangers. */
    if (!awaiting(queue, NULL))
        drop_visitors(queue);
    return opened;
}

/* ---- The end that dials ---- */

static int start_connecting(struct gw_tcp_link *link)
{
    union gw_tcp_address from = gw_tcp_own_address(link);
    union gw_tcp_address to =
        address_at(link->invitation.ip, link->invitation.port, scope_of(&from));
    link->fd = link->queue->config->own_fd(
        socket(to.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
    if (link->fd < 0)
        return errno;
    /* From the control connection's address, which is known to get through. */
    setsockopt(link->fd, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, &(int){1}, sizeof(int));
    if (from.any.sa_family == to.any.sa_family && bind(link->fd, &from.any, length_of(&from)) < 0)
        return errno;
    if (connect(link->fd, &to.any, length_of(&to)) < 0 && errno != EINPROGRESS)
        return errno;
    return follow(link->queue, EPOLL_CTL_ADD, link->fd, EPOLLOUT, link) ? 0 : errno;
}

void gw_tcp_dial(struct gw_tcp_link *link)
{
    link->state = GW_TCP_DIALING;
    link->answer.count = 0;
    link->dials++;
    int error = start_connecting(link);
    if (error) {
        link->error = error;
        gw_tcp_hang_up(link);
    }
}

int gw_tcp_hear(struct gw_link *handle, const struct gw_note *note, struct gw_reason *why)
{
    struct gw_tcp_link *link = (struct gw_tcp_link *)handle;
    if (link->state != GW_TCP_AWAITS_INVITATION || note->bytes != sizeof link->invitation)
        return gw_explain(why, -EPROTO,
                          "the tcp driver of rank %d sent a note that makes no sense; run the same "
                          "version of gradwire on all ranks",
                          link->config.peer_rank);
    memcpy(&link->invitation, note->data, note->bytes);
    link->stalled_ticks = 0;
    gw_tcp_dial(link);
    return 0;
}

static int knock(struct gw_tcp_link *link)
{
    if (!write_token(link->fd, link->invitation.knock) ||
        !follow(link->queue, EPOLL_CTL_MOD, link->fd, EPOLLIN, link))
        return errno;
    link->state = GW_TCP_AWAITS_ANSWER;
    return EAGAIN;
}

/* Nothing but the knock is sent to whoever has not proved to be the peer. */
static int take_answer(struct gw_tcp_link *link)
{
    int error = read_token(link->fd, &link->answer);
    if (!error && sodium_memcmp(link->answer.bytes, link->invitation.answer, GW_TCP_TOKEN_BYTES))
        return EPROTO;
    return error;
}

bool gw_tcp_go_on_dialing(struct gw_tcp_link *link)
{
    int error = link->state == GW_TCP_DIALING ? knock(link) : take_answer(link);
    if (!error) {
        open_link(link);
    } else if (error != EAGAIN) {
        link->error = error;
        link->state = GW_TCP_DIALING;
        gw_tcp_hang_up(link);
        if (link->dials < QUICK_DIALS)
            gw_tcp_dial(link);
    }
    return !error;
}
