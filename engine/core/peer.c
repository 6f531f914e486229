#include "engine/core/peer.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "engine/core/farewell.h"
#include "engine/core/registry.h"
#include "engine/core/reserve.h"
#include "engine/core/roll.h"

enum {
    /* Polls that collect what a peer sent before it went; other traffic could go on for ever. */
    LAST_POLLS_MAX = 256,
    /* Flow control stays below this, even when a million announced messages are withdrawn. */
    POST_BYTES_MAX = 256 << 20,
};

/* A frame that waits for its link. A copied payload follows in the same block. */
struct post {
    struct gw_list node;
    struct gw_header header;
    struct gw_tx frame;
};

static_assert(sizeof(struct post) <= GW_BLOCK_HEAD, "a post fits before its payload");

struct gw_peer *gw_peer_make(struct gw_lane *lane, int rank)
{
    gw_count_allocation(&lane->comm->allocations);
    struct gw_peer *peer = calloc(1, sizeof *peer);
    if (!peer)
        return NULL;
    peer->lane = lane;
    peer->rank = rank;
    gw_list_init(&peer->posts);
    gw_list_init(&peer->in_backlogged);
    gw_list_init(&peer->in_troubled);
    gw_list_append(&lane->known, &peer->in_known);
    atomic_store_explicit(&lane->peers[rank], peer, memory_order_release);
    return peer;
}

static bool is_self(const struct gw_peer *peer)
{
    return peer->rank == peer->lane->comm->rank;
}

static void note_trouble(struct gw_peer *peer)
{
    if (gw_list_empty(&peer->in_troubled))
        gw_list_append(&peer->lane->troubled, &peer->in_troubled);
}

void gw_peer_break(struct gw_peer *peer, const char *format, ...)
{
    if (peer->broken)
        return;
    peer->broken = true;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(peer->breakage.text, sizeof peer->breakage.text, format, arguments);
    va_end(arguments);
    note_trouble(peer);
}

void gw_peer_out_of_memory(struct gw_peer *peer)
{
    gw_peer_break(peer, "rank %d ran out of memory; give it more", peer->lane->comm->rank);
}

bool gw_peer_reject(struct gw_peer *peer, const char *what)
{
    gw_peer_break(peer, "rank %d sent %s; run the same version of gradwire on all ranks",
                  peer->rank, what);
    return false;
}

void gw_peer_want(struct gw_peer *peer)
{
    if (peer->wanted || peer->presence != GW_PRESENT)
        return;
    peer->wanted = true;
    if (is_self(peer))
        gw_peer_connect(peer, GW_DRIVER_SELF, &(struct gw_link_config){0});
    else
        peer->lane->comm->uplink->want_link(peer);
}

/* ---- Sending ---- */

static void end_loan(struct gw_peer *peer, struct gw_loan *loan, bool trusted)
{
    peer->loans--;
    loan->count--;
    loan->returned(loan, trusted);
}

static bool offer(struct gw_peer *peer, const struct gw_tx *frame)
{
    struct gw_lane *lane = peer->lane;
    struct gw_traffic *sent = &peer->meter.traffic[GW_SENT];
    if (!peer->link || peer->broken)
        return false;
    if (sent->frames % GW_FRAMES_PER_CLOCK == 0 && !is_self(peer))
        gw_meter_ping(peer);
    bool refused = peer->port->driver->send(peer->link, frame) != 0;
    /* Until it has taken a frame, the link may only be connecting. */
    gw_stall_set(peer, &peer->meter.link_stalled, refused && peer->accepted > 0);
    if (refused)
        return false;
    peer->accepted++;
    lane->unflushed = true;
    if (!is_self(peer)) {
        gw_reserve_note(peer, frame->loan != NULL);
        gw_meter_frame(sent, frame->header, frame->bytes);
        gw_add(&lane->counters[GW_FRAMES_SENT], 1);
        gw_add(&lane->counters[GW_WIRE_BYTES_SENT], GW_HEADER_BYTES + frame->bytes);
    }
    return true;
}

static size_t copied_bytes(const struct gw_tx *frame)
{
    return frame->loan ? 0 : frame->bytes;
}

static void note_backlog(struct gw_peer *peer)
{
    if (gw_list_empty(&peer->in_backlogged))
        gw_list_append(&peer->lane->backlogged, &peer->in_backlogged);
}

static void enqueue(struct gw_peer *peer, const struct gw_tx *frame)
{
    struct post *post = gw_block_take(&peer->lane->cache, copied_bytes(frame));
    if (!post) {
        gw_peer_out_of_memory(peer);
        if (frame->loan)
            end_loan(peer, frame->loan, true);
        return;
    }
    memcpy(&post->header, frame->header, sizeof post->header);
    post->frame = *frame;
    post->frame.header = &post->header;
    if (copied_bytes(frame) > 0)
        post->frame.payload = memcpy(gw_block_payload(post), frame->payload, frame->bytes);
    gw_list_append(&peer->posts, &post->node);
    peer->post_bytes += GW_BLOCK_HEAD + copied_bytes(frame);
    if (peer->post_bytes > POST_BYTES_MAX)
        gw_peer_reject(peer, "requests without reading the answers");
    note_backlog(peer);
    gw_peer_want(peer);
}

static void free_post(struct gw_peer *peer, struct post *post)
{
    peer->post_bytes -= GW_BLOCK_HEAD + copied_bytes(&post->frame);
    gw_block_give(&peer->lane->cache, post, copied_bytes(&post->frame));
}

static struct gw_tx frame_of(const struct gw_header *header, const void *payload, size_t bytes,
                             struct gw_loan *loan)
{
    return (struct gw_tx){.header = header,
                          .payload = payload,
                          .bytes = (uint32_t)bytes,
                          .loan = loan,
                          .region = loan ? loan->region : NULL};
}

static void submit(struct gw_peer *peer, struct gw_tx frame)
{
    if (frame.loan) {
        ((struct gw_loan *)frame.loan)->count++;
        if (++peer->loans > GW_LOANS_MAX)
            gw_peer_break(peer,
                          "rank %d keeps over %d frames that it was lent; have fewer operations "
                          "under way at once",
                          peer->rank, GW_LOANS_MAX);
    }
    if (peer->lane->in_driver || !gw_list_empty(&peer->posts) || !offer(peer, &frame))
        enqueue(peer, &frame);
}

void gw_peer_place(struct gw_peer *peer, const struct gw_header *header, const void *payload,
                   size_t bytes, struct gw_loan *loan, const struct gw_target *target)
{
    struct gw_tx frame = frame_of(header, payload, bytes, loan);
    frame.target = target;
    frame.target_offset = header->offset;
    peer->sent++;
    if (peer->presence == GW_PRESENT)
        submit(peer, frame);
}

const struct gw_region *gw_peer_region(const struct gw_peer *peer, const void *start, size_t bytes)
{
    static const struct gw_region anywhere = {.fd = -1};
    const gw_comm *world = peer->lane->comm;
    const struct gw_region *region = gw_pool_region(world->pool, start, bytes);
    if (region || !peer->link)
        return region;
    const struct gw_driver *driver = peer->port->driver;
    /* A registered range keeps its region, since one loan may go to peers on several drivers. */
    if (driver->forget || driver->reads_any_memory)
        region = gw_registry_find(world->registry, start, bytes);
    return region || !driver->reads_any_memory ? region : &anywhere;
}

bool gw_peer_expose(struct gw_peer *peer, void *start, size_t bytes, struct gw_target *target)
{
    if (!peer->link || peer->broken || !peer->port->driver->expose)
        return false;
    const struct gw_region *region = gw_peer_region(peer, start, bytes);
    return region && peer->port->driver->expose(peer->link, region, start, bytes, target);
}

void gw_peer_send(struct gw_peer *peer, const struct gw_header *header, const void *payload,
                  size_t bytes, struct gw_loan *loan)
{
    peer->sent++;
    if (peer->presence != GW_PRESENT)
        return;
    if (loan || bytes <= GW_COPY_MAX) {
        submit(peer, frame_of(header, payload, bytes, loan));
        return;
    }
    struct gw_slot *slot = gw_lane_stage(peer->lane, payload, bytes);
    if (!slot) {
        gw_peer_out_of_memory(peer);
        return;
    }
    submit(peer, frame_of(header, slot->buffer.data, bytes, &slot->loan));
    gw_slot_give(slot);
}

static bool send_posts(struct gw_peer *peer)
{
    bool worked = false, answered = !peer->meter.echo_due || gw_meter_echo(peer);
    while (!gw_list_empty(&peer->posts)) {
        struct post *post = GW_CONTAINER(peer->posts.next, struct post, node);
        if (!offer(peer, &post->frame))
            return worked;
        gw_list_pop(&peer->posts);
        free_post(peer, post);
        worked = true;
    }
    if (answered)
        gw_list_remove(&peer->in_backlogged);
    return worked;
}

static void drop_posts(struct gw_peer *peer)
{
    for (struct gw_list *node; (node = gw_list_pop(&peer->posts));) {
        struct post *post = GW_CONTAINER(node, struct post, node);
        if (post->frame.loan)
            end_loan(peer, post->frame.loan, true);
        free_post(peer, post);
    }
    gw_list_remove(&peer->in_backlogged);
}

bool gw_peer_release(struct gw_peer *peer, uintptr_t hold)
{
    peer->lane->unflushed = true;
    return peer->port->driver->release(peer->link, hold);
}

/* ---- What drivers call ---- */

static const struct gw_service *service_for(const struct gw_lane *lane, unsigned kind)
{
    for (unsigned i = 0; i < GW_SERVICES; i++)
        if (kind >= lane->services[i]->first_kind && kind <= lane->services[i]->last_kind)
            return lane->services[i];
    return NULL;
}

static bool is_heard(const struct gw_peer *peer)
{
    return !peer->broken && !peer->finish_received && peer->presence == GW_PRESENT;
}

static bool deliver(void *context, const struct gw_rx *frame)
{
    struct gw_peer *peer = context;
    struct gw_lane *lane = peer->lane;
    struct gw_header header;
    memcpy(&header, frame->header, sizeof header);
    if (header.kind == GW_FRAME_PING || header.kind == GW_FRAME_ECHO) {
        gw_meter_hear(peer, &header, frame->bytes);
        note_backlog(peer);
        return false;
    }
    if (!is_self(peer)) {
        size_t bytes = (size_t)frame->bytes + (header.kind == GW_FRAME_DATA ? header.credit : 0);
        gw_reserve_note(peer, false);
        gw_meter_frame(&peer->meter.traffic[GW_RECEIVED], &header, bytes);
        gw_add(&lane->counters[GW_FRAMES_RECEIVED], 1);
        gw_add(&lane->counters[GW_WIRE_BYTES_RECEIVED], GW_HEADER_BYTES + bytes);
    }
    if (header.kind == GW_FRAME_FINISHED) {
        peer->finish_awaited = false;
        return false;
    }
    if (!is_heard(peer))
        return false;
    if (header.kind == GW_FRAME_FINISH) {
        peer->finish_received = true;
        note_trouble(peer);
        return false;
    }
    if (lane->closing)
        return false;
    if (header.kind == GW_FRAME_LEAVE) {
        for (unsigned i = 0; i < GW_SERVICES; i++)
            lane->services[i]->peer_left(peer, header.channel, header.sequence);
        return false;
    }
    const struct gw_service *service = service_for(lane, header.kind);
    return service ? service->deliver(peer, &header, frame)
                   : gw_peer_reject(peer, "a frame of an unknown kind");
}

static uint8_t *destination(void *context, const void *header_bytes, uint32_t bytes)
{
    struct gw_peer *peer = context;
    struct gw_header header;
    memcpy(&header, header_bytes, sizeof header);
    const struct gw_service *service = service_for(peer->lane, header.kind);
    if (!service || !service->destination || !is_heard(peer) || peer->lane->closing)
        return NULL;
    return service->destination(peer, &header, bytes);
}

static void returned(void *context, void *loan)
{
    struct gw_peer *peer = context;
    end_loan(peer, loan, peer->presence != GW_DEAD);
}

static void broken(void *peer, const char *reason)
{
    gw_peer_break(peer, "%s", reason);
}

static void tell(void *context, const struct gw_note *note)
{
    const struct gw_peer *peer = context;
    peer->lane->comm->uplink->tell(peer, note);
}

static struct gw_buffer *take_buffer(void *context)
{
    struct gw_lane *lane = context;
    struct gw_slot *slot = gw_slot_take(&lane->cache);
    return slot ? &slot->buffer : NULL;
}

static void give_buffer(void *lane, struct gw_buffer *buffer)
{
    (void)lane;
    gw_slot_give(GW_CONTAINER(buffer, struct gw_slot, buffer));
}

const struct gw_host gw_peer_host = {
    deliver, returned, broken, tell, take_buffer, give_buffer, destination,
};

/* ---- Coming and going ---- */

void gw_peer_connect(struct gw_peer *peer, enum gw_driver_id driver, struct gw_link_config *config)
{
    if (peer->link || peer->presence != GW_PRESENT)
        return;
    struct gw_reason why;
    struct gw_link *link = NULL;
    config->peer = peer;
    config->peer_rank = peer->rank;
    peer->wanted = true;
    peer->port = gw_lane_port(peer->lane, driver, &why);
    if (!peer->port || peer->port->driver->link_open(peer->port->queue, config, &link, &why)) {
        gw_peer_break(peer, "%s", why.text);
        return;
    }
    gw_count_allocation(&peer->lane->comm->allocations);
    peer->link = link;
    peer->lane->unflushed = true;
    peer->device = peer->port->driver->describe(link);
    atomic_store(&peer->driver_name, gw_driver_id_name(driver));
    gw_farewells_send(peer);
}

void gw_peer_hear(struct gw_peer *peer, const struct gw_note *note)
{
    struct gw_reason why;
    if (peer->link && !peer->broken && peer->port->driver->hear(peer->link, note, &why))
        gw_peer_break(peer, "%s", why.text);
    peer->lane->unflushed = true;
}

/* One death often makes others give up, and the user wants to hear of the first. */
static void record_fate(struct gw_peer *peer, const char *reason)
{
    const struct gw_peer *first = gw_first_dead(peer->lane, peer->lane->comm);
    char **fate = &peer->fates[peer->presence];
    if (asprintf(fate, "rank %d %s%s%s", peer->rank, reason, first ? "; before that, " : "",
                 first ? first->fate : "") < 0)
        *fate = NULL;
    peer->fate = *fate ? *fate : "a rank is gone";
}

static void tell_services(struct gw_peer *peer)
{
    for (unsigned i = 0; !peer->lane->closing && i < GW_SERVICES; i++)
        peer->lane->services[i]->peer_gone(peer);
}

static void mark_gone(struct gw_peer *peer, enum gw_presence presence, const char *reason)
{
    struct gw_lane *lane = peer->lane;
    if (presence <= peer->presence)
        return;
    /* Before any call fails for it. The control thread may know more, and have said so. */
    gw_rank_state state = presence == GW_LEFT ? GW_RANK_CLOSED : GW_RANK_UNREACHABLE;
    if (!is_self(peer))
        gw_roll_note(lane->comm, peer->rank, (struct gw_life){peer->incarnation, state}, reason);
    gw_meter_update(peer);
    lane->departures++;
    peer->presence = presence;
    record_fate(peer, reason);
    if (presence == GW_DEAD)
        gw_journal_note(&lane->journal, "lost contact", peer->rank);
    if (presence == GW_DEAD)
        gw_list_append(&lane->dead, &peer->in_dead);
    drop_posts(peer);
    tell_services(peer);
}

static void disconnect(struct gw_peer *peer)
{
    drop_posts(peer);
    peer->finish_awaited = false;
    if (!peer->link)
        return;
    peer->port->driver->link_close(peer->link);
    peer->link = NULL;
    tell_services(peer);
}

/* The link stays until the peer's goodbye, so that our answer can be sent again if it is lost. */
static void answer_finish(struct gw_peer *peer)
{
    if (peer->presence != GW_PRESENT)
        return;
    mark_gone(peer, GW_LEFT, "has closed its communicator");
    submit(peer, frame_of(&(struct gw_header){.kind = GW_FRAME_FINISHED}, NULL, 0, NULL));
    /* It reads no more, so it cannot miss anything of ours. */
    peer->finish_awaited = false;
}

void gw_peer_lose(struct gw_peer *peer, enum gw_presence presence, const char *reason)
{
    for (unsigned i = 0; peer->link && i < LAST_POLLS_MAX && gw_lane_poll(peer->lane); i++)
        continue;
    if (peer->finish_received)
        answer_finish(peer);
    else
        mark_gone(peer, presence, reason);
    disconnect(peer);
}

static void give_up(struct gw_peer *peer)
{
    gw_comm *comm = peer->lane->comm;
    if (peer->presence == GW_PRESENT) {
        char reason[GW_REASON_MAX + 32];
        snprintf(reason, sizeof reason, "cannot be reached: %s", peer->breakage.text);
        if (!is_self(peer))
            comm->uplink->sever(peer, peer->breakage.text);
        mark_gone(peer, GW_DEAD, reason);
    }
    disconnect(peer);
}

void gw_peers_finish(struct gw_lane *lane, atomic_bool *done)
{
    for (unsigned i = 0; i < GW_SERVICES; i++)
        lane->services[i]->finish(lane);
    lane->closing = true;
    lane->finished = done;
    GW_LIST_EACH (at, &lane->known) {
        struct gw_peer *peer = GW_CONTAINER(at, struct gw_peer, in_known);
        if (peer->presence != GW_PRESENT || is_self(peer) || (!peer->link && peer->sent == 0))
            continue;
        peer->finish_awaited = true;
        gw_peer_send(peer, &(struct gw_header){.kind = GW_FRAME_FINISH}, NULL, 0, NULL);
    }
}

int gw_peers_unfinished(const struct gw_lane *lane)
{
    GW_LIST_EACH (at, &lane->known) {
        const struct gw_peer *peer = GW_CONTAINER(at, struct gw_peer, in_known);
        if (peer->finish_awaited)
            return peer->rank;
    }
    return -1;
}

bool gw_peers_advance(struct gw_lane *lane)
{
    bool worked = false;
    for (struct gw_list *node; (node = gw_list_pop(&lane->troubled)); worked = true) {
        struct gw_peer *peer = GW_CONTAINER(node, struct gw_peer, in_troubled);
        if (peer->finish_received)
            answer_finish(peer);
        if (peer->broken)
            give_up(peer);
    }
    GW_LIST_EACH (at, &lane->backlogged)
        worked |= send_posts(GW_CONTAINER(at, struct gw_peer, in_backlogged));
    if (lane->finished && gw_peers_unfinished(lane) < 0) {
        gw_complete(lane, lane->finished);
        lane->finished = NULL;
    }
    return worked;
}

void gw_peers_disconnect(struct gw_lane *lane)
{
    GW_LIST_EACH (at, &lane->known)
        disconnect(GW_CONTAINER(at, struct gw_peer, in_known));
}

void gw_peers_free(struct gw_lane *lane)
{
    for (struct gw_list *node; (node = gw_list_pop(&lane->known));) {
        struct gw_peer *peer = GW_CONTAINER(node, struct gw_peer, in_known);
        free(peer->fates[GW_LEFT]);
        free(peer->fates[GW_DEAD]);
        free(peer);
    }
}
