/* The public coded collectives, and their shards on the wire. */
#include "engine/coded/collective.h"

#include <string.h>

#include "engine/collective/collective.h"

struct gw_turn gw_turn_at(struct gw_channel *channel, struct gw_range range)
{
    const struct gw_job *job = channel->part.job;
    const struct gw_pass *pass = job->context;
    struct gw_workspace *space = &pass->coder->lanes[channel->lane->index];
    return (struct gw_turn){.channel = channel,
                            .pass = pass,
                            .space = space,
                            .range = range,
                            .coding = gw_pass_coding(pass, space, range),
                            .out = job->out + range.offset * job->element_bytes};
}

double gw_turn_weight(const struct gw_turn *turn)
{
    const struct gw_channel *channel = turn->channel;
    return channel->part.job->header.argument == GW_REDUCE_MEAN ? 1.0 / channel->comm->size : 1;
}

/* ---- Sending ---- */

bool gw_draft_begin(const struct gw_turn *turn, struct gw_draft *draft)
{
    struct gw_slot *slot = gw_part_slot(turn->channel, draft->slot);
    if (!slot)
        return false;
    draft->room = slot->buffer.data;
    if (draft->stream_count > 0 && draft->streams[0]->sent == 0)
        draft->room = mempcpy(draft->room, turn->channel->part.job->codec_name, GW_CODEC_NAME_MAX);
    return true;
}

struct gw_coded_shard gw_draft_encode(const struct gw_turn *turn, const struct gw_draft *draft)
{
    ptrdiff_t bytes = gw_pass_encode(turn->pass, turn->space, turn->range, draft->room);
    if (bytes < 0)
        return (struct gw_coded_shard){.poison = true, .culprit = turn->channel->lane->comm->rank};
    return (struct gw_coded_shard){.data = draft->room, .bytes = (size_t)bytes};
}

void gw_draft_send(const struct gw_turn *turn, const struct gw_draft *draft,
                   struct gw_coded_shard shard)
{
    struct gw_channel *channel = turn->channel;
    struct gw_slot *slot = gw_part_slot(channel, draft->slot);
    struct gw_header header = channel->part.job->header;
    header.offset = turn->range.offset;
    if (shard.poison) {
        header.kind = GW_FRAME_POISON;
        shard.bytes = sizeof shard.culprit;
        memcpy(draft->room, &shard.culprit, shard.bytes);
    }
    size_t bytes = (size_t)(draft->room - slot->buffer.data) + shard.bytes;
    if (draft->stream_count > 0)
        gw_add(&channel->lane->counters[GW_STAGED_BYTES], bytes);
    for (size_t i = 0; i < draft->stream_count; i++)
        gw_stream_send(draft->streams[i], header, slot->buffer.data, bytes,
                       bytes > GW_COPY_MAX ? &slot->loan : NULL);
}

struct gw_coded_shard gw_draft_contribute(const struct gw_turn *turn, const struct gw_draft *draft)
{
    struct gw_coded_shard shard = gw_draft_encode(turn, draft);
    gw_draft_send(turn, draft, shard);
    if (!shard.poison)
        gw_pass_keep_unsummed(turn->pass, turn->space, turn->range, shard.data, shard.bytes);
    return shard;
}

void gw_drop_slot(struct gw_channel *channel, size_t slot)
{
    struct gw_slot **place = &channel->part.slots[slot % GW_WINDOW];
    gw_slot_give(*place);
    *place = NULL;
}

/* ---- Receiving ---- */

static bool read_culprit(const struct gw_turn *turn, struct gw_coded_shard *shard)
{
    if (!turn->coding.codec->lossy || shard->bytes != sizeof shard->culprit)
        return false;
    memcpy(&shard->culprit, shard->data, shard->bytes);
    return shard->culprit >= GW_CULPRIT_SUM && shard->culprit < turn->channel->lane->comm->size;
}

bool gw_turn_expect(const struct gw_turn *turn, struct gw_stream *stream,
                    struct gw_coded_shard *shard)
{
    const struct gw_shard *frame = gw_part_expect(stream, turn->range.offset, GW_ANY_LENGTH);
    if (!frame)
        return false;
    *shard = (struct gw_coded_shard){.data = frame->data,
                                     .bytes = frame->bytes,
                                     .poison = frame->header.kind == GW_FRAME_POISON};
    if (stream->taken == 0) {
        shard->data += GW_CODEC_NAME_MAX;
        shard->bytes -= GW_CODEC_NAME_MAX;
    }
    if (!shard->poison || read_culprit(turn, shard))
        return true;
    gw_part_reject_shard(stream);
    return false;
}

bool gw_turn_decode(const struct gw_turn *turn, struct gw_coded_shard shard)
{
    if (!shard.poison)
        return gw_decode(&turn->coding, shard.data, shard.bytes, turn->out);
    struct gw_part *part = &turn->channel->part;
    gw_fill_with_nan(turn->coding.type, turn->out, turn->range.count);
    if (!part->error)
        gw_explain_poison(turn->coding.codec, turn->range, shard.culprit, part->text);
    part->error = -EDOM;
    return true;
}

bool gw_turn_take(const struct gw_turn *turn, struct gw_stream *stream)
{
    struct gw_coded_shard shard;
    if (!gw_turn_expect(turn, stream, &shard))
        return false;
    if (!gw_turn_decode(turn, shard)) {
        gw_part_reject_shard(stream);
        return false;
    }
    gw_part_consume(stream);
    return true;
}

bool gw_turn_has_all_inputs(const struct gw_turn *turn)
{
    struct gw_channel *channel = turn->channel;
    for (int rank = 0; rank < channel->comm->size; rank++)
        if (rank != channel->comm->rank &&
            !gw_part_expect(gw_part_stream(channel, rank, GW_FLOW_MAIN), turn->range.offset,
                            GW_ANY_LENGTH))
            return false;
    return true;
}

static bool add_shard(const struct gw_turn *turn, const struct gw_coded_shard *shard, void *sums,
                      struct gw_coded_shard *poison)
{
    if (shard->poison && !poison->poison)
        *poison = *shard;
    return poison->poison ||
           gw_decode_add(&turn->coding, shard->data, shard->bytes, gw_turn_weight(turn), sums);
}

bool gw_turn_sum(const struct gw_turn *turn, const struct gw_coded_shard *own, void *sums,
                 struct gw_coded_shard *poison)
{
    struct gw_channel *channel = turn->channel;
    *poison = (struct gw_coded_shard){0};
    memset(sums, 0, turn->range.count * gw_type_size(gw_sum_type(turn->coding.type)));
    for (int rank = 0; rank < channel->comm->size; rank++) {
        if (rank == channel->comm->rank) {
            if (own)
                add_shard(turn, own, sums, poison);
            else
                gw_pass_add_own(turn->pass, turn->range, gw_turn_weight(turn), sums);
            continue;
        }
        struct gw_stream *stream = gw_part_stream(channel, rank, GW_FLOW_MAIN);
        struct gw_coded_shard shard;
        if (!gw_turn_expect(turn, stream, &shard))
            return false;
        if (!add_shard(turn, &shard, sums, poison)) {
            gw_part_reject_shard(stream);
            return false;
        }
        gw_part_consume(stream);
    }
    return true;
}

/* ---- The public calls ---- */

static void use_codec(struct gw_job *job, const gw_coder *coder, enum gw_operation operation)
{
    job->header.operation = operation;
    job->codec_name = coder->codec.name;
    job->shard_elements = gw_coded_shard_elements(&coder->codec, job->header.type);
}

static int run(gw_coder *coder, struct gw_job job, const void *in)
{
    struct gw_collectives *collectives = coder->comm->collectives;
    struct gw_pass pass = gw_pass_begin(coder, in, job.header.total, job.header.type);
    job.context = &pass;
    gw_collectives_lock(coder->comm);
    int error = gw_bundle_run(&collectives->bundle, &job);
    pthread_mutex_unlock(&collectives->lock);
    return gw_pass_end(&pass, error);
}

static bool has_nothing_to_do(const gw_coder *coder)
{
    return !coder->codec.lossy && (coder->codec.id == GW_CODEC_NONE || coder->comm->size == 1);
}

int gw_coded_allreduce(gw_coder *coder, const void *in, void *out, size_t count, gw_dtype type,
                       gw_op op)
{
    int error = gw_coder_check(coder);
    if (error || (error = gw_coder_check_tensor(coder, count, type)))
        return error;
    if (has_nothing_to_do(coder))
        return gw_allreduce(coder->comm, in, out, count, type, op);
    struct gw_job job;
    error = gw_allreduce_job(coder->comm, in, out, count, type, op, &job);
    if (error)
        return error;
    if (coder->codec.lossy && op != GW_SUM && op != GW_MEAN)
        return gw_fail(-EINVAL,
                       "the codec %s is lossy and takes only GW_SUM and GW_MEAN; use a lossless "
                       "one for a minimum or maximum",
                       coder->codec.name);
    use_codec(&job, coder, GW_OPERATION_CODED_ALLREDUCE);
    job.step = gw_coded_gather_step;
    if (coder->codec.selector == GW_SELECT_ALL) {
        gw_share_out_shards(coder->comm, &job);
        job.step = gw_coded_allreduce_step;
    }
    return run(coder, job, in);
}

int gw_coded_broadcast(gw_coder *coder, void *data, size_t count, gw_dtype type, int root)
{
    int error = gw_coder_check(coder);
    if (error || (error = gw_coder_check_tensor(coder, count, type)))
        return error;
    if (has_nothing_to_do(coder))
        return gw_broadcast(coder->comm, data, count, type, root);
    struct gw_job job;
    error = gw_broadcast_job(coder->comm, data, count, type, root, &job);
    if (error)
        return error;
    use_codec(&job, coder, GW_OPERATION_CODED_BROADCAST);
    job.step = gw_coded_broadcast_step;
    return run(coder, job, root == coder->comm->rank ? data : NULL);
}
