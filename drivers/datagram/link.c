#include <arpa/inet.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

#include "drivers/datagram/internal.h"

/* ---- What the connection asks of the host ---- */

static uint8_t *take(void *context, void **handle)
{
    const struct gw_datagram_link *link = context;
    struct gw_buffer *buffer = link->queue->host->take_buffer(link->queue->lane);
    *handle = buffer;
    return buffer ? buffer->data : NULL;
}

static void give(void *context, void *handle)
{
    const struct gw_datagram_link *link = context;
    link->queue->host->give_buffer(link->queue->lane, handle);
}

static uint8_t *destination(void *context, const uint8_t *header, uint32_t bytes)
{
    const struct gw_datagram_link *link = context;
    return link->queue->host->destination(link->config.peer, header, bytes);
}

static bool deliver(void *context, const uint8_t *header, const uint8_t *payload, uint32_t bytes,
                    void *handle)
{
    const struct gw_datagram_link *link = context;
    struct gw_rx frame = {header, payload, bytes, (uintptr_t)handle};
    return link->queue->host->deliver(link->config.peer, &frame);
}

static void returned(void *context, void *loan)
{
    const struct gw_datagram_link *link = context;
    link->queue->host->returned(link->config.peer, loan);
}

static const struct gw_dg_calls calls = {take, give, destination, deliver, returned};

bool gw_datagram_release(struct gw_link *link, uintptr_t hold)
{
    give(link, (void *)hold);
    return true;
}

struct gw_link_figures gw_datagram_measure(struct gw_link *opaque)
{
    const struct gw_dg_sender *sender = &((struct gw_datagram_link *)opaque)->connection.sender;
    const struct gw_dg_congestion *path = &sender->congestion;
    struct gw_link_figures figures = {.retransmits = sender->segments_repeated};
    /* Until the first sample, the round trip is a guess. */
    if (path->least_rtt < GW_DG_NEVER / 2) {
        figures.rtt = gw_dg_max(path->rtt, path->least_rtt);
        figures.least_rtt = path->least_rtt;
    }
    return figures;
}

/* ---- Greeting ---- */

static void tell(struct gw_datagram_link *link, enum gw_dg_step step)
{
    link->mine.step = step;
    struct gw_note note = {.data = &link->mine, .bytes = sizeof link->mine};
    link->queue->host->tell(link->config.peer, &note);
}

static int find_slot(struct gw_datagram_queue *queue)
{
    for (size_t slot = 0; slot < queue->slots; slot++) {
        if (!queue->links[slot])
            return (int)slot;
    }
    size_t used = queue->slots;
    size_t slots = used ? 2 * used : 16;
    if (slots > GW_DATAGRAM_SLOTS_MAX)
        return -1;
    struct gw_datagram_link **links =
        reallocarray(queue->links, slots, sizeof(struct gw_datagram_link *));
    if (!links)
        return -1;
    for (size_t slot = used; slot < slots; slot++)
        links[slot] = NULL;
    queue->links = links;
    queue->slots = slots;
    return (int)used;
}

int gw_datagram_link_open(struct gw_datagram_queue *queue, const struct gw_link_config *config,
                          const struct gw_dg_address *address, size_t bytes, struct gw_link **link,
                          struct gw_reason *why)
{
    uint64_t random[2];
    if (getrandom(random, sizeof random, 0) != sizeof random)
        return gw_explain(why, -EIO, "no random connection id: %s; allow getrandom()",
                          strerror(errno));
    int slot = find_slot(queue);
    struct gw_datagram_link *fresh = slot < 0 ? NULL : calloc(1, bytes);
    if (!fresh)
        return gw_explain(why, -ENOMEM, "out of memory for a link to rank %d", config->peer_rank);

    fresh->queue = queue;
    fresh->config = *config;
    fresh->mine = (struct gw_dg_greeting){
        .magic = GW_DG_MAGIC,
        .connection = random[0] * GW_DATAGRAM_SLOTS_MAX + (unsigned)slot,
        .first = (uint32_t)random[1],
        .address = *address,
    };
    queue->links[slot] = fresh;
    *link = (struct gw_link *)fresh;
    tell(fresh, GW_DG_OFFER);
    return 0;
}

static int answer_offer(struct gw_datagram_link *link, struct gw_reason *why)
{
    int error = link->queue->wire->route(link, why);
    if (error)
        return error;
    if (link->mine.packet_bytes < GW_DG_PACKET_MIN)
        return gw_explain(why, -EMSGSIZE,
                          "the route to rank %d carries only %u bytes of UDP payload, and %d are "
                          "needed; raise its MTU",
                          link->config.peer_rank, link->mine.packet_bytes, GW_DG_PACKET_MIN);
    tell(link, GW_DG_PATH);
    return 0;
}

static int answer_path(struct gw_datagram_link *link, struct gw_reason *why)
{
    const struct gw_datagram_queue *queue = link->queue;
    struct gw_dg_config config = {
        .id = link->mine.connection,
        .peer_id = link->peer.connection,
        .first = link->mine.first,
        .peer_first = link->peer.first,
        .packet_bytes = gw_dg_min(link->mine.packet_bytes, link->peer.packet_bytes),
        .timeout = queue->config->peer_timeout,
        .owner = {&calls, link},
    };
    gw_dg_open(&link->connection, &config);
    queue->config->log(GW_LOG_DEBUG, "%s: rank %d is at %s port %u, with packets of %u bytes",
                       queue->wire->name, link->config.peer_rank,
                       gw_datagram_address_text(&link->peer.address).text, link->peer.address.port,
                       config.packet_bytes);
    int error = queue->wire->connect(link, why);
    if (!error)
        gw_datagram_ready(link);
    return error == -EINPROGRESS ? 0 : error;
}

void gw_datagram_ready(struct gw_datagram_link *link)
{
    link->queue->news = true;
    tell(link, GW_DG_READY);
}

int gw_datagram_hear(struct gw_link *opaque, const struct gw_note *note, struct gw_reason *why)
{
    struct gw_datagram_link *link = (struct gw_datagram_link *)opaque;
    struct gw_dg_greeting greeting;
    const char *fault = gw_dg_read_greeting(note->data, note->bytes, link->heard + 1, &greeting);
    if (fault)
        return gw_explain(why, -EPROTO,
                          "the greeting of rank %d %s; run one version of gradwire on all ranks, "
                          "with GW_DRIVER=udp or dpdk",
                          link->config.peer_rank, fault);
    if (greeting.step == GW_DG_READY) {
        link->queue->news = true;
    } else {
        link->peer = greeting;
        int error = greeting.step == GW_DG_OFFER ? answer_offer(link, why) : answer_path(link, why);
        if (error)
            return error;
    }
    link->heard = greeting.step;
    return 0;
}

/* ---- Ending ---- */

static void explain_silence(struct gw_datagram_link *link, struct gw_reason *reason)
{
    struct gw_reason advice;
    link->queue->wire->advise(link, &advice);
    gw_explain(reason, 0, "rank %d at %s UDP port %u has acknowledged nothing for %.3g s; %s",
               link->config.peer_rank, gw_datagram_address_text(&link->peer.address).text,
               link->peer.address.port, (double)link->connection.config.timeout / 1e9, advice.text);
}

void gw_datagram_report(struct gw_datagram_link *link)
{
    int rank = link->config.peer_rank;
    struct gw_reason reason;
    switch (link->connection.failure) {
    case GW_DG_BLACK_HOLE:
        gw_explain(&reason, 0,
                   "rank %d answers short packets, but those of up to %u bytes do not reach it; "
                   "set GW_DATAGRAM_MTU to the smallest MTU on the path",
                   rank, link->connection.config.packet_bytes);
        break;
    case GW_DG_BAD_FRAME:
        gw_explain(&reason, 0,
                   "rank %d sent a frame of impossible length; run one version of gradwire on all "
                   "ranks",
                   rank);
        break;
    case GW_DG_NO_MEMORY:
        gw_explain(&reason, 0, "out of memory for a frame from rank %d; raise the memory limit",
                   rank);
        break;
    default:
        explain_silence(link, &reason);
    }
    gw_datagram_break(link, reason.text);
}

void gw_datagram_break(struct gw_datagram_link *link, const char *reason)
{
    link->broken = true;
    link->queue->news = true;
    link->queue->host->broken(link->config.peer, reason);
}

void gw_datagram_link_close(struct gw_link *opaque)
{
    struct gw_datagram_link *link = (struct gw_datagram_link *)opaque;
    struct gw_datagram_queue *queue = link->queue;
    const struct gw_dg_sender *sender = &link->connection.sender;
    queue->config->log(GW_LOG_DEBUG,
                       "%s: sent rank %d %" PRIu64 " segments (%" PRIu64
                       " of them again) and %" PRIu64 " probes",
                       queue->wire->name, link->config.peer_rank, sender->segments_sent,
                       sender->segments_repeated, sender->probes_sent);
    gw_datagram_retire(link);
    gw_dg_close(&link->connection);
    queue->links[link->mine.connection % GW_DATAGRAM_SLOTS_MAX] = NULL;
    free(link);
}

void gw_datagram_queue_close(struct gw_datagram_queue *queue)
{
    free(queue->links);
}

unsigned gw_datagram_mtu_setting(const struct gw_device_config *config)
{
    return (unsigned)strtoul(config->setting(config->settings, "GW_DATAGRAM_MTU"), NULL, 10);
}

struct gw_address_text gw_datagram_address_text(const struct gw_dg_address *address)
{
    struct gw_address_text result;
    inet_ntop(address->flags & GW_DG_IPV6 ? AF_INET6 : AF_INET, address->ip, result.text,
              sizeof result.text);
    return result;
}
