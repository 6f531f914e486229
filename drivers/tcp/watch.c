/*
 * Finding links that do not get on. Time is counted in ticks, of which a pause of this process
 * makes only one. The kernel's TCP_USER_TIMEOUT would end the links of a job that is merely
 * suspended.
 */
#include <arpa/inet.h>
#include <errno.h>
#include <linux/sockios.h>
#include <string.h>
#include <sys/ioctl.h>

#include "drivers/tcp/link.h"

enum {
    TICKS_PER_TIMEOUT = 8,
    /* A stall is found up to four ticks late, which must stay within a second. */
    LONGEST_TICK = 200 * 1000 * 1000,
};

static uint64_t ticks_per_timeout(const struct gw_tcp_queue *queue)
{
    uint64_t ticks = (queue->config->peer_timeout + LONGEST_TICK - 1) / LONGEST_TICK;
    return ticks > TICKS_PER_TIMEOUT ? ticks : TICKS_PER_TIMEOUT;
}

void gw_tcp_watch(struct gw_tcp_link *link)
{
    struct gw_tcp_queue *queue = link->queue;
    link->is_watched = true;
    if (queue->next_tick == GW_NEVER)
        queue->next_tick = gw_now() + queue->config->peer_timeout / ticks_per_timeout(queue);
}

void gw_tcp_break(struct gw_tcp_link *link, const char *reason)
{
    link->state = GW_TCP_BROKEN;
    link->is_watched = false;
    gw_tcp_hang_up(link);
    link->queue->host->broken(link->config.peer, reason);
}

static void explain_no_connection(const struct gw_tcp_link *link, struct gw_reason *why)
{
    const struct gw_device_config *config = link->queue->config;
    const struct in6_addr *ip = &link->invitation.ip;
    bool mapped = IN6_IS_ADDR_V4MAPPED(ip);
    char host[INET6_ADDRSTRLEN] = "";
    inet_ntop(mapped ? AF_INET : AF_INET6, ip->s6_addr + (mapped ? 12 : 0), host, sizeof host);
    bool listens = link->state == GW_TCP_AWAITS_KNOCK;
    gw_explain(why, 0,
               "rank %d got no tcp connection to rank %d at %s port %u within %g s (%s); let that "
               "port through the firewall, or set GW_PORT_RANGE to ports that are open",
               listens ? link->config.peer_rank : config->rank,
               listens ? config->rank : link->config.peer_rank, host, link->invitation.port,
               (double)config->peer_timeout / 1e9,
               link->error ? strerror(link->error) : "no reply");
}

static void explain(const struct gw_tcp_link *link, struct gw_reason *why)
{
    int rank = link->queue->config->rank, peer = link->config.peer_rank;
    double seconds = (double)link->queue->config->peer_timeout / 1e9;
    if (link->error == EMFILE || link->error == ENFILE)
        gw_explain(why, 0, "rank %d has too many open files; raise the limit (ulimit -n)", rank);
    else if (link->state == GW_TCP_AWAITS_INVITATION)
        gw_explain(why, 0,
                   "rank %d did not open its end of a tcp link within %g s; check its host, or "
                   "raise GW_PEER_TIMEOUT",
                   peer, seconds);
    else if (link->state == GW_TCP_OPEN)
        gw_explain(why, 0,
                   "rank %d took none of the tcp data of rank %d for %g s; check that no firewall "
                   "drops it, and that packets of the full MTU get through (ping -M do -s BYTES)",
                   peer, rank, seconds);
    else if (link->state == GW_TCP_ENDED)
        gw_explain(why, 0,
                   "the tcp connection between ranks %d and %d was cut (%s); check for a firewall "
                   "or NAT between their hosts that ends connections",
                   rank, peer, link->error ? strerror(link->error) : "closed by the other end");
    else
        explain_no_connection(link, why);
}

/* Whether the peer's kernel has acknowledged more, or all that there is. */
static bool has_got_on(struct gw_tcp_link *link)
{
    struct gw_tcp_outbox *out = &link->out;
    int unconfirmed = 0;
    if (link->state != GW_TCP_OPEN)
        return false;
    ioctl(link->fd, SIOCOUTQ, &unconfirmed);
    uint64_t before = out->bytes_confirmed;
    out->bytes_confirmed = out->bytes_written - (uint64_t)unconfirmed;
    link->is_watched = unconfirmed > 0 || out->written < out->count;
    return !link->is_watched || out->bytes_confirmed != before;
}

bool gw_tcp_tick(struct gw_tcp_queue *queue)
{
    bool broke = false;
    queue->next_tick = GW_NEVER;
    for (struct gw_tcp_link *link = queue->links; link; link = link->next) {
        if (!link->is_watched)
            continue;
        link->stalled_ticks = has_got_on(link) ? 0 : link->stalled_ticks + 1;
        /* The dialer knows better why there is no connection, so it gets to speak first. */
        bool listens = link->state == GW_TCP_AWAITS_KNOCK;
        if (link->stalled_ticks > ticks_per_timeout(queue) + (listens && !link->error ? 2U : 0U)) {
            struct gw_reason why;
            explain(link, &why);
            gw_tcp_break(link, why.text);
            broke = true;
        } else if (link->state == GW_TCP_DIALING && link->fd < 0) {
            gw_tcp_dial(link);
        }
        queue->has_callers |= listens;
        if (link->is_watched)
            gw_tcp_watch(link);
    }
    return broke;
}
