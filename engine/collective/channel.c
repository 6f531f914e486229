/* Channels as a service of the lane. */
#include "engine/collective/channel.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "engine/collective/part.h"

static struct gw_channels *channels_of(const struct gw_lane *lane)
{
    return lane->service_state[GW_SERVICE_CHANNELS];
}

static struct gw_channel *channel_at(struct gw_list *node)
{
    return GW_CONTAINER(node, struct gw_channel, in_lane);
}

static struct gw_channel *find(struct gw_lane *lane, uint32_t id)
{
    struct gw_list *all = &channels_of(lane)->all;
    GW_LIST_EACH (at, all) {
        if (channel_at(at)->id != id)
            continue;
        /* Shards come in runs, so the latest channel goes first. */
        if (at != all->next) {
            gw_list_remove(at);
            gw_list_append(all->next, at);
        }
        return channel_at(at);
    }
    return NULL;
}

int gw_channel_open(struct gw_lane *lane, const gw_comm *comm, uint32_t id,
                    struct gw_channel **opened)
{
    if (find(lane, id))
        return -EEXIST;
    struct gw_channel *channel = *opened = calloc(1, sizeof *channel);
    if (!channel)
        return -ENOMEM;
    channel->comm = comm;
    channel->lane = lane;
    channel->id = id;
    gw_list_init(&channel->in_running);
    gw_list_init(&channel->streams);
    gw_list_init(&channel->filled);
    gw_list_init(&channel->unsent);
    gw_list_append(&channels_of(lane)->all, &channel->in_lane);
    size_t ranks = (size_t)lane->comm->size;
    channel->by_rank = calloc(ranks * GW_FLOWS, sizeof(void *));
    channel->inputs = calloc(ranks, sizeof(void *));
    channel->targets = calloc(ranks, sizeof(void *));
    channel->outlived = calloc(ranks, sizeof(void *));
    channel->resigned = calloc(ranks, sizeof(void *));
    if (channel->by_rank && channel->outlived && channel->resigned && channel->inputs &&
        channel->targets)
        return 0;
    gw_channel_close(channel);
    return -ENOMEM;
}

/* So that peers report the cause, and not just that we have closed. */
static void pass_on_failure(const struct gw_channel *channel)
{
    struct gw_header header = {.kind = GW_FRAME_ABORT,
                               .channel = channel->id,
                               .sequence = channel->failed_from,
                               .argument = (uint32_t)-channel->failure};
    GW_LIST_EACH (at, &channel->lane->known) {
        struct gw_peer *peer = GW_CONTAINER(at, struct gw_peer, in_known);
        if (peer->link)
            gw_peer_send(peer, &header, channel->failure_text, strlen(channel->failure_text), NULL);
    }
}

void gw_channel_close(struct gw_channel *channel)
{
    if (channel->failed && gw_channel_has_collectives(channel))
        pass_on_failure(channel);
    for (struct gw_list *node; (node = gw_list_pop(&channel->streams));)
        gw_stream_free(GW_CONTAINER(node, struct gw_stream, in_channel));
    gw_list_remove(&channel->in_lane);
    free(channel->targets);
    free(channel->inputs);
    free(channel->resigned);
    free(channel->outlived);
    free(channel->by_rank);
    free(channel);
}

void gw_channel_end(struct gw_channel *channel, int rank, enum gw_flow flow)
{
    struct gw_peer *peer = gw_peer_of(channel->lane, gw_world_rank(channel->comm, rank));
    struct gw_header header = {.kind = GW_FRAME_END, .channel = channel->id, .flow = flow};
    if (peer)
        gw_peer_send(peer, &header, NULL, 0, NULL);
}

static void forget_streams(struct gw_channel *channel, int rank)
{
    for (size_t flow = 0; flow < GW_FLOWS; flow++) {
        struct gw_stream **place = &channel->by_rank[(size_t)rank * GW_FLOWS + flow];
        if (!*place)
            continue;
        gw_list_remove(&(*place)->in_channel);
        gw_list_remove(&(*place)->in_unsent);
        gw_stream_free(*place);
        *place = NULL;
    }
}

void gw_channel_admit(struct gw_channel *channel, int rank)
{
    if (channel->outlived[rank])
        forget_streams(channel, rank);
    channel->outlived[rank] = NULL;
    struct gw_peer *resigned = channel->resigned[rank];
    struct gw_stream *stream = resigned ? gw_stream_of(channel, rank, GW_FLOW_MAIN) : NULL;
    if (stream && stream->peer == resigned)
        stream->ended = true;
    channel->resigned[rank] = NULL;
}

void gw_channel_fail(struct gw_channel *channel, uint32_t from, int error, const char *text)
{
    if (gw_channel_refuses(channel, from))
        return;
    channel->failed = true;
    channel->others_know = false;
    channel->failed_from = from;
    channel->failure = error;
    snprintf(channel->failure_text, sizeof channel->failure_text, "%s", text);
    /* This may be inside a delivery, where nothing can be released: advance() drops the shards. */
    channels_of(channel->lane)->purge = true;
}

static struct gw_channel *collectives_of(struct gw_lane *lane, uint32_t context)
{
    struct gw_channel *channel = find(lane, context);
    return channel && gw_channel_has_collectives(channel) ? channel : NULL;
}

static void abort_collectives(struct gw_lane *lane, uint32_t context, uint32_t from, int error,
                              const char *text)
{
    struct gw_channel *channel = collectives_of(lane, context);
    if (!channel || gw_channel_refuses(channel, from))
        return;
    gw_channel_fail(channel, from, error == -EPROTO || error == -ETIMEDOUT ? error : -ECONNRESET,
                    text);
    channel->others_know = true;
}

static void peer_left(struct gw_peer *peer, uint32_t context, uint32_t collectives)
{
    struct gw_channel *channel = collectives_of(peer->lane, context);
    char text[64];
    snprintf(text, sizeof text, "rank %d has closed its communicator", peer->rank);
    if (channel)
        gw_channel_fail(channel, collectives + 1, -ECONNRESET, text);
}

/* A running collective may be waiting for a live rank that is busy, and cannot succeed anyway. */
static void stop_running_collectives(struct gw_lane *lane)
{
    GW_LIST_EACH (at, &channels_of(lane)->running)
        gw_part_fail_if_any_died(GW_CONTAINER(at, struct gw_channel, in_running));
}

const struct gw_control_hooks gw_channel_hooks = {abort_collectives, stop_running_collectives};

static int open_channels(struct gw_lane *lane)
{
    struct gw_channels *channels = calloc(1, sizeof *channels);
    if (!channels)
        return -ENOMEM;
    gw_list_init(&channels->all);
    gw_list_init(&channels->running);
    lane->service_state[GW_SERVICE_CHANNELS] = channels;
    return 0;
}

static bool deliver_abort(struct gw_peer *peer, const struct gw_header *header,
                          const struct gw_rx *frame)
{
    char text[GW_REASON_MAX] = "";
    if (frame->bytes == 0 || frame->bytes >= sizeof text || header->argument > 4095)
        return gw_peer_reject(peer, "a malformed notice of failure");
    memcpy(text, frame->payload, frame->bytes);
    abort_collectives(peer->lane, header->channel, header->sequence, -(int)header->argument, text);
    return false;
}

static bool deliver_bond(struct gw_peer *peer, const struct gw_header *header,
                         const struct gw_rx *frame)
{
    GW_LIST_EACH (at, &channels_of(peer->lane)->all)
        if (channel_at(at)->hear && channel_at(at)->hear(channel_at(at), peer, header, frame))
            return false;
    struct gw_header closed = {
        .kind = GW_FRAME_BOND, .channel = header->channel, .argument = GW_BOND_CLOSED};
    if (header->argument < GW_BOND_ANSWER)
        gw_peer_send(peer, &closed, NULL, 0, NULL);
    return false;
}

static bool deliver(struct gw_peer *peer, const struct gw_header *header, const struct gw_rx *frame)
{
    if (header->kind == GW_FRAME_ABORT)
        return deliver_abort(peer, header, frame);
    if (header->kind == GW_FRAME_BOND)
        return deliver_bond(peer, header, frame);
    if (header->flow >= GW_FLOWS)
        return gw_peer_reject(peer, "a shard of an unknown flow");
    /* A channel is opened on all ranks before any uses it, so an unknown one has been closed. */
    struct gw_channel *channel = find(peer->lane, header->channel);
    if (channel && channel->outlived[peer->rank] && header->kind == GW_FRAME_END)
        channel->resigned[peer->rank] = peer;
    if (!channel || channel->outlived[peer->rank])
        return false;
    struct gw_stream *stream = gw_stream_of(channel, peer->rank, header->flow);
    if (!stream) {
        gw_peer_out_of_memory(peer);
        return false;
    }
    if (header->kind == GW_FRAME_SHARD && channel->part.job && !channel->forgives)
        gw_part_notice(channel, peer->rank, header);
    channels_of(peer->lane)->purge |=
        header->kind == GW_FRAME_END || (header->kind == GW_FRAME_CREDIT && header->argument);
    return gw_stream_deliver(stream, header, frame);
}

static void for_each_filled_stream(struct gw_lane *lane, const struct gw_peer *only,
                                   void (*visit)(struct gw_stream *stream))
{
    GW_LIST_EACH (at, &channels_of(lane)->all) {
        GW_LIST_EACH (filled, &channel_at(at)->filled) {
            struct gw_stream *stream = GW_CONTAINER(filled, struct gw_stream, in_filled);
            if (!only || stream->peer == only)
                visit(stream);
        }
    }
}

static bool advance(struct gw_lane *lane)
{
    struct gw_channels *channels = channels_of(lane);
    bool worked = false;
    GW_LIST_EACH (at, &channels->running)
        worked |= gw_part_advance(GW_CONTAINER(at, struct gw_channel, in_running));
    if (!channels->purge)
        return worked;
    channels->purge = false;
    for_each_filled_stream(lane, NULL, gw_stream_purge);
    return true;
}

static void peer_gone(struct gw_peer *peer)
{
    for_each_filled_stream(peer->lane, peer, gw_stream_detach);
}

static void peer_back(struct gw_peer *peer)
{
    stop_running_collectives(peer->lane);
    GW_LIST_EACH (at, &channels_of(peer->lane)->all) {
        struct gw_channel *channel = channel_at(at);
        /* Collectives that had the earlier life have failed; those of gw_shrink may get this one.
         */
        if (!gw_channel_has_collectives(channel) && !channel->outlived[peer->rank])
            channel->outlived[peer->rank] = peer->earlier;
    }
}

static void close_all(struct gw_lane *lane)
{
    GW_LIST_EACH (at, &channels_of(lane)->all)
        gw_channel_close(channel_at(at));
}

static void close_channels(struct gw_lane *lane)
{
    close_all(lane);
    free(channels_of(lane));
}

const struct gw_service gw_channel_service = {
    .first_kind = GW_FRAME_SHARD,
    .last_kind = GW_FRAME_BOND,
    .open = open_channels,
    .deliver = deliver,
    .advance = advance,
    .testify = gw_channels_testify,
    .peer_gone = peer_gone,
    .peer_back = peer_back,
    .peer_left = peer_left,
    .finish = close_all,
    .close = close_channels,
};
