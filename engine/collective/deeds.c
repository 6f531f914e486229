/* Collectives and rounds in the lane's journal. */
#include "engine/collective/part.h"

int gw_part_awaited(const struct gw_channel *channel)
{
    const struct gw_part *part = &channel->part;
    if (!part->over || part->loan.count == 0)
        return part->waiting_for < 0 ? GW_NOBODY : part->waiting_for;
    /* Loans are not counted by reader, so this is known only if there is one. */
    int reader = GW_NOBODY;
    GW_LIST_EACH (at, &channel->streams) {
        const struct gw_stream *stream = GW_CONTAINER(at, struct gw_stream, in_channel);
        if (!stream->has_lent || stream->sequence != part->job->header.sequence)
            continue;
        if (reader != GW_NOBODY && reader != stream->peer->rank)
            return GW_NOBODY;
        reader = stream->peer->rank;
    }
    return reader;
}

static void describe(const struct gw_channel *channel, struct gw_deed *deed)
{
    const struct gw_job *job = channel->part.job;
    bool is_round = !gw_channel_has_collectives(channel);
    deed->name = gw_operation_name(job->header.operation);
    deed->began = channel->part.began;
    deed->number = is_round ? job->round : job->header.sequence;
    deed->amount = job->header.operation > GW_OPERATION_SPLIT ? job->header.total : 0;
    deed->context = channel->comm->context;
    deed->channel = channel->id;
    deed->kind = is_round ? GW_DEED_ROUND : GW_DEED_COLLECTIVE;
    deed->type = job->header.type;
}

void gw_part_record(const struct gw_channel *channel)
{
    struct gw_deed *deed = gw_journal_add(&channel->lane->journal);
    describe(channel, deed);
    deed->error = (int16_t)channel->part.error;
    deed->peer = deed->error == -ETIMEDOUT ? gw_part_awaited(channel) : GW_NOBODY;
}

void gw_channels_testify(struct gw_lane *lane, struct gw_witness *witness)
{
    struct gw_channels *channels = lane->service_state[GW_SERVICE_CHANNELS];
    GW_LIST_EACH (at, &channels->running) {
        const struct gw_channel *channel = GW_CONTAINER(at, struct gw_channel, in_running);
        struct gw_deed deed = {.peer = gw_part_awaited(channel)};
        describe(channel, &deed);
        witness->see(witness, &deed, GW_DEED_BLOCKS);
    }
}
