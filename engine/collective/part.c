#include "engine/collective/part.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "engine/control/control.h"
#include "proto/codec/codec.h"

enum {
    DESCRIPTION_MAX = 128
};

const char *gw_operation_name(unsigned operation)
{
    static const char *const names[] = {
        [0] = "an unknown operation",
        [GW_OPERATION_BARRIER] = "gw_barrier",
        [GW_OPERATION_AGREE] = "gw_gossip_open",
        [GW_OPERATION_RESTORE] = "gw_gossip_restore",
        [GW_OPERATION_SPLIT] = "gw_split",
        [GW_OPERATION_REDUCE_SCATTER] = "gw_reduce_scatter",
        [GW_OPERATION_ALLREDUCE] = "gw_allreduce",
        [GW_OPERATION_BROADCAST] = "gw_broadcast",
        [GW_OPERATION_ALLGATHER] = "gw_allgather",
        [GW_OPERATION_AVERAGE] = "gw_gossip_average",
        [GW_OPERATION_CODED_ALLREDUCE] = "gw_coded_allreduce",
        [GW_OPERATION_CODED_BROADCAST] = "gw_coded_broadcast",
    };
    return names[operation < sizeof names / sizeof names[0] ? operation : 0];
}

static const char *describe(const struct gw_header *header, char text[DESCRIPTION_MAX])
{
    static const char *const reductions[GW_REDUCTIONS] = {"sum", "mean", "min", "max"};
    char argument[24] = "";
    if ((header->operation == GW_OPERATION_ALLREDUCE ||
         header->operation == GW_OPERATION_CODED_ALLREDUCE ||
         header->operation == GW_OPERATION_REDUCE_SCATTER) &&
        header->argument < GW_REDUCTIONS)
        snprintf(argument, sizeof argument, ", %s", reductions[header->argument]);
    if (header->operation == GW_OPERATION_BROADCAST ||
        header->operation == GW_OPERATION_CODED_BROADCAST)
        snprintf(argument, sizeof argument, ", root %u", header->argument);
    char shape[64] = "";
    if (header->operation > GW_OPERATION_SPLIT)
        snprintf(shape, sizeof shape, "(%llu x %s%s)", (unsigned long long)header->total,
                 gw_type_name(header->type), argument);
    snprintf(text, DESCRIPTION_MAX, "%s%s as call %u", gw_operation_name(header->operation), shape,
             header->sequence);
    return text;
}

void gw_part_fail(struct gw_channel *channel, int error, const char *format, ...)
{
    uint32_t sequence = channel->part.job->header.sequence;
    if (gw_channel_refuses(channel, sequence))
        return;
    char text[GW_REASON_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    gw_channel_fail(channel, sequence, error, text);
}

void gw_part_fail_if_any_died(struct gw_channel *channel)
{
    const struct gw_peer *dead = gw_first_dead(channel->lane, channel->comm);
    if (dead && gw_channel_has_collectives(channel))
        gw_part_fail(channel, -ECONNRESET, "%s", dead->fate);
}

static bool has_failed(const struct gw_channel *channel)
{
    return gw_channel_refuses(channel, channel->part.job->header.sequence);
}

static bool agrees(const struct gw_header *a, const struct gw_header *b)
{
    /* In a round the argument is the sender's own: its push-sum mass. */
    return a->sequence == b->sequence && a->operation == b->operation && a->type == b->type &&
           a->codec == b->codec && a->total == b->total &&
           (a->argument == b->argument || a->operation == GW_OPERATION_AVERAGE);
}

static void disagree(struct gw_channel *channel, int rank, const struct gw_header *theirs)
{
    /* All else about rounds was agreed when the handle was opened. */
    if (!gw_channel_has_collectives(channel))
        gw_part_fail(channel, -EPROTO,
                     "in call %u rank %d has a shard from call %u of rank %d; in every round, make "
                     "a rank one of the targets of each of its sources, and of no other rank",
                     channel->part.job->header.sequence, channel->lane->comm->rank,
                     theirs->sequence, rank);
    char one[DESCRIPTION_MAX], other[DESCRIPTION_MAX];
    gw_part_fail(channel, -EPROTO,
                 "rank %d made %s, but rank %d made %s; make the same calls in the same order on "
                 "every rank",
                 channel->lane->comm->rank, describe(&channel->part.job->header, one), rank,
                 describe(theirs, other));
}

void gw_part_notice(struct gw_channel *channel, int rank, const struct gw_header *header)
{
    const struct gw_header *ours = &channel->part.job->header;
    if ((int32_t)(header->sequence - ours->sequence) <= 0 && !agrees(header, ours) &&
        !channel->part.job->is_prelude)
        disagree(channel, rank, header);
}

/* ---- A part's life ---- */

static void loan_returned(struct gw_loan *loan, bool trusted)
{
    (void)loan, (void)trusted;
}

static void drop_shards_before(struct gw_channel *channel, uint32_t sequence)
{
    channel->forgives = true;
    channel->floor = sequence;
    GW_LIST_EACH (at, &channel->filled)
        gw_stream_purge(GW_CONTAINER(at, struct gw_stream, in_filled));
}

void gw_part_start(struct gw_lane *lane, struct gw_task *task)
{
    struct gw_channel *channel = GW_CONTAINER(task, struct gw_channel, part.task);
    struct gw_part *part = &channel->part;
    struct gw_channels *channels = lane->service_state[GW_SERVICE_CHANNELS];
    const struct gw_job *job = part->job = part->next_job;

    /* Whole shards, so that where they start does not depend on the number of lanes. */
    part->begin = 0;
    part->end = job->header.total;
    if (job->lanes > 1) {
        size_t shards = gw_part_shards(part);
        part->begin = shards * lane->index / job->lanes * job->shard_elements;
        part->end =
            gw_min(shards * (lane->index + 1) / job->lanes * job->shard_elements, part->end);
    }
    part->cursor = part->second_cursor = 0;
    part->over = part->greeted = part->greeting_heard = false;
    part->loan.returned = loan_returned;
    part->waiting_for = -1;
    part->began = gw_journal_now(&lane->journal);
    part->ticks = 0;
    part->error = 0;
    gw_list_append(&channels->running, &channel->in_running);
    if (job->forgives)
        drop_shards_before(channel, job->header.sequence);

    gw_part_fail_if_any_died(channel);
    GW_LIST_EACH (at, &channel->filled) {
        const struct gw_stream *stream = GW_CONTAINER(at, struct gw_stream, in_filled);
        gw_part_notice(channel, stream->peer->rank, &gw_stream_peek(stream)->header);
    }
}

/* So that a program may exit right after the call. */
static bool links_have_taken_all(struct gw_channel *channel)
{
    GW_LIST_EACH (at, &channel->unsent) {
        const struct gw_stream *stream = GW_CONTAINER(at, struct gw_stream, in_unsent);
        if (!gw_peer_has_accepted(stream->peer, stream->mark) && !gw_stream_is_over(stream) &&
            channel->part.ticks < GW_TICKS / 2) {
            channel->part.waiting_for = stream->peer->rank;
            return false;
        }
        gw_list_remove(at);
    }
    return true;
}

/* Of a collective, the notice of its failure does this. A neighbour copies what it holds on END. */
static void ask_for_loans(struct gw_channel *channel)
{
    GW_LIST_EACH (at, &channel->streams) {
        struct gw_stream *stream = GW_CONTAINER(at, struct gw_stream, in_channel);
        if (gw_channel_has_collectives(channel) || !stream->has_lent || stream->ended)
            continue;
        stream->ended = true;
        gw_channel_end(channel, gw_place_of(channel->comm, stream->peer->rank), stream->flow);
    }
}

static void end_stalls(struct gw_channel *channel)
{
    GW_LIST_EACH (at, &channel->streams) {
        struct gw_stream *stream = GW_CONTAINER(at, struct gw_stream, in_channel);
        gw_stall_set(stream->peer, &stream->stalled, false);
    }
}

static void conclude(struct gw_channel *channel)
{
    struct gw_part *part = &channel->part;
    for (size_t i = 0; part->has_slots && i < GW_WINDOW; i++) {
        if (part->slots[i])
            gw_slot_give(part->slots[i]);
        part->slots[i] = NULL;
    }
    part->has_slots = false;
    if (has_failed(channel) || part->job->tick)
        end_stalls(channel);
    if (has_failed(channel) && !part->over) {
        part->error = channel->failure;
        /* Ranks close and give up because of a death, which is then what the user must hear of. */
        const struct gw_peer *dead =
            part->error == -ECONNRESET ? gw_first_dead(channel->lane, channel->comm) : NULL;
        snprintf(part->text, sizeof part->text, "%s", dead ? dead->fate : channel->failure_text);
    }
    if (part->job->tick && !part->job->is_prelude)
        drop_shards_before(channel, part->job->header.sequence + 1);
    gw_part_record(channel);
    part->job = NULL;
    gw_list_remove(&channel->in_running);
    gw_complete(channel->lane, &part->done);
}

bool gw_part_advance(struct gw_channel *channel)
{
    struct gw_part *part = &channel->part;
    bool worked = false;
    if (!part->over && !has_failed(channel)) {
        worked = part->job->step(channel);
        part->over &= !has_failed(channel);
    }
    if (has_failed(channel) && !channel->others_know && gw_channel_has_collectives(channel)) {
        channel->others_know = true;
        gw_control_abort(channel->comm, channel->failed_from, channel->failure,
                         channel->failure_text);
    }
    if (has_failed(channel) && part->loan.count > 0)
        ask_for_loans(channel);
    bool ended = has_failed(channel) || (part->over && links_have_taken_all(channel));
    if (!ended || part->loan.count > 0)
        return worked;
    conclude(channel);
    return true;
}

/* ---- For steps ---- */

static void *out_of_memory(struct gw_channel *channel)
{
    gw_part_fail(channel, -ENOMEM, "rank %d ran out of memory; give it more",
                 channel->lane->comm->rank);
    return NULL;
}

struct gw_stream *gw_part_stream(struct gw_channel *channel, int rank, enum gw_flow flow)
{
    struct gw_stream *stream = gw_stream_of(channel, gw_world_rank(channel->comm, rank), flow);
    if (!stream)
        return out_of_memory(channel);
    if (stream->sequence != channel->part.job->header.sequence) {
        stream->sequence = channel->part.job->header.sequence;
        stream->sent = stream->taken = 0;
        stream->has_lent = stream->given_up = false;
        stream->has_passed &= !gw_is_later(stream->sequence, stream->passed);
    }
    return stream;
}

struct gw_slot *gw_part_slot(struct gw_channel *channel, size_t index)
{
    struct gw_slot **slot = &channel->part.slots[index % GW_WINDOW];
    if (!*slot)
        *slot = gw_slot_take(&channel->lane->cache);
    channel->part.has_slots = true;
    return *slot ? *slot : out_of_memory(channel);
}

static void wait_for(struct gw_stream *stream)
{
    struct gw_channel *channel = stream->channel;
    const struct gw_peer *peer = stream->peer;
    channel->part.waiting_for = peer->rank;
    if (peer->presence == GW_PRESENT)
        return;
    gw_part_fail_if_any_died(channel);
    gw_part_fail(channel, -ECONNRESET, "%s", peer->fate);
}

bool gw_part_can_send(struct gw_stream *stream)
{
    if (stream && stream->credits == 0) {
        gw_stall_set(stream->peer, &stream->stalled, true);
        wait_for(stream);
    }
    return stream && stream->credits > 0;
}

bool gw_part_can_send_to_all(struct gw_channel *channel, enum gw_flow flow)
{
    const gw_comm *comm = channel->comm;
    for (int step = 1; step < comm->size; step++) {
        channel->targets[step - 1] =
            gw_part_stream(channel, (comm->rank + step) % comm->size, flow);
        if (!gw_part_can_send(channel->targets[step - 1]))
            return false;
    }
    return true;
}

/* A header has no room for a codec's parameters. */
static bool names_our_codec(struct gw_stream *stream, const struct gw_shard *first)
{
    struct gw_channel *channel = stream->channel;
    const struct gw_job *job = channel->part.job;
    if (first->bytes < GW_CODEC_NAME_MAX) {
        gw_part_reject_shard(stream);
        return false;
    }
    if (memcmp(first->data, job->codec_name, GW_CODEC_NAME_MAX) == 0)
        return true;
    char theirs[GW_CODEC_NAME_MAX] = "";
    memcpy(theirs, first->data, sizeof theirs - 1);
    gw_make_printable(theirs);
    gw_part_fail(channel, -EPROTO,
                 "rank %d made call %u with the codec %s, but rank %d with %s; use the same codec "
                 "on every rank",
                 channel->lane->comm->rank, job->header.sequence, job->codec_name,
                 stream->peer->rank, theirs);
    return false;
}

const struct gw_shard *gw_part_expect(struct gw_stream *stream, size_t offset, size_t bytes)
{
    if (!stream)
        return NULL;
    const struct gw_shard *shard = gw_stream_peek(stream);
    struct gw_channel *channel = stream->channel;
    if (!shard) {
        wait_for(stream);
        return NULL;
    }
    if (!agrees(&shard->header, &channel->part.job->header)) {
        disagree(channel, stream->peer->rank, &shard->header);
        return NULL;
    }
    if (channel->part.job->codec_name && stream->taken == 0 && !names_our_codec(stream, shard))
        return NULL;
    bool poison =
        shard->header.kind == GW_FRAME_POISON && shard->header.operation == GW_OPERATION_AVERAGE;
    bool fits = bytes == GW_ANY_LENGTH || shard->bytes == bytes;
    if (shard->header.offset == offset && (poison || fits))
        return shard;
    gw_part_reject_shard(stream);
    return NULL;
}

void gw_part_reject_shard(struct gw_stream *stream)
{
    gw_part_fail(stream->channel, -EPROTO,
                 "rank %d sent a shard of the wrong place, length or contents; run the same "
                 "version of gradwire on all ranks",
                 stream->peer->rank);
}

void gw_part_consume(struct gw_stream *stream)
{
    if (!gw_stream_pop(stream))
        gw_part_fail(stream->channel, -ECONNRESET,
                     "rank %d gave up its link to rank %d while a shard was under way",
                     stream->peer->rank, stream->channel->lane->comm->rank);
}

void gw_part_copy_out(struct gw_stream *stream, void *place)
{
    const struct gw_shard *shard = gw_stream_peek(stream);
    memcpy(place, shard->data, shard->bytes);
    gw_add(&stream->channel->lane->counters[GW_COPIED_BYTES], shard->bytes);
    gw_part_consume(stream);
}

/* Not every driver can be lent the program's own memory. */
static const struct gw_region *region_for_all(struct gw_stream *const *streams, size_t count,
                                              const void *data, size_t bytes)
{
    const struct gw_region *region = gw_peer_region(streams[0]->peer, data, bytes);
    for (size_t i = 1; region && region->fd < 0 && i < count; i++)
        region = gw_peer_region(streams[i]->peer, data, bytes);
    return region;
}

static void send_shard(struct gw_stream *const *streams, size_t count, size_t offset,
                       const void *data, size_t bytes, bool may_lend)
{
    struct gw_channel *channel = streams[0]->channel;
    struct gw_part *part = &channel->part;
    struct gw_header header = part->job->header;
    header.offset = offset;
    struct gw_loan *loan = NULL;
    struct gw_slot *slot = NULL;
    if (bytes > GW_COPY_MAX) {
        loan = &part->loan;
        loan->region = may_lend ? region_for_all(streams, count, data, bytes) : NULL;
    }
    if (loan && !loan->region) {
        slot = gw_lane_stage(channel->lane, data, bytes);
        if (!slot) {
            out_of_memory(channel);
            return;
        }
        data = slot->buffer.data;
        loan = &slot->loan;
    }
    for (size_t i = 0; i < count; i++) {
        streams[i]->has_lent |= loan == &part->loan;
        gw_stream_send(streams[i], header, data, bytes, loan);
    }
    if (slot)
        gw_slot_give(slot);
}

void gw_part_send(struct gw_stream *const *streams, size_t count, size_t offset, const void *data,
                  size_t bytes)
{
    send_shard(streams, count, offset, data, bytes, true);
}

void gw_part_send_copy(struct gw_stream *const *streams, size_t count, size_t offset,
                       const void *data, size_t bytes)
{
    send_shard(streams, count, offset, data, bytes, false);
}

bool gw_part_greet(struct gw_channel *channel)
{
    struct gw_part *part = &channel->part;
    const gw_comm *comm = channel->comm;
    if (channel->lane->index > 0 || comm->size == 1)
        return true;
    size_t bytes = part->job->codec_name ? GW_CODEC_NAME_MAX : 0;
    if (!part->greeted) {
        struct gw_stream *next =
            gw_part_stream(channel, (comm->rank + 1) % comm->size, GW_FLOW_GREETING);
        part->greeted = gw_part_can_send(next);
        if (part->greeted)
            gw_part_send(&next, 1, 0, part->job->codec_name, bytes);
    }
    if (!part->greeting_heard) {
        struct gw_stream *previous =
            gw_part_stream(channel, (comm->rank + comm->size - 1) % comm->size, GW_FLOW_GREETING);
        part->greeting_heard = gw_part_expect(previous, 0, bytes) != NULL;
        if (part->greeting_heard)
            gw_part_consume(previous);
    }
    return part->greeted && part->greeting_heard;
}
