/*
 * The notice of a failure travels on the control path, and can be slower than a rank's goodbye to
 * the channel that the collective was to open. So it is repeated on the links, ahead of the
 * goodbye.
 */
#include <stdio.h>
#include <string.h>

#include "engine/collective/collective.h"
#include "engine/core/farewell.h"
#include "engine/core/progress.h"

struct retraction {
    const struct gw_bundle *bundle;
    const int *ranks;
    size_t rank_count;
    int error;
    char text[GW_REASON_MAX];
};

static void read_failure(struct gw_lane *lane, void *argument)
{
    struct retraction *retraction = argument;
    const struct gw_channel *channel = retraction->bundle->channels[lane->index];
    if (retraction->error || !gw_channel_refuses(channel, retraction->bundle->sequence))
        return;
    retraction->error = channel->failure;
    memcpy(retraction->text, channel->failure_text, sizeof retraction->text);
}

static struct retraction find_failure(const gw_comm *comm)
{
    struct retraction retraction = {.bundle = &comm->collectives->bundle};
    for (unsigned i = 0; i < comm->lane_count; i++)
        gw_progress_call(comm->lanes[i], read_failure, &retraction);
    return retraction;
}

static void retract_on_lane(struct gw_lane *lane, void *argument)
{
    const struct retraction *retraction = argument;
    const gw_comm *comm = retraction->bundle->comm;
    struct gw_header header = {.kind = GW_FRAME_ABORT,
                               .channel = comm->context,
                               .sequence = retraction->bundle->sequence,
                               .argument = (uint32_t)-retraction->error};
    if (!retraction->ranks) {
        gw_farewell_tell(lane, comm, header, retraction->text);
        return;
    }
    for (size_t i = 0; i < retraction->rank_count; i++) {
        struct gw_peer *peer = gw_peer_of(lane, gw_world_rank(comm, retraction->ranks[i]));
        if (peer)
            gw_peer_send(peer, &header, retraction->text, strlen(retraction->text), NULL);
    }
}

void gw_collectives_retract(gw_comm *comm, const int *ranks, size_t rank_count)
{
    struct retraction retraction = find_failure(comm);
    retraction.ranks = ranks;
    retraction.rank_count = rank_count;
    for (unsigned i = 0; retraction.error && i < comm->lane_count; i++)
        gw_progress_call(comm->lanes[i], retract_on_lane, &retraction);
}

int gw_collectives_check_retracted(gw_comm *comm)
{
    if (comm->lane_count == 1)
        return 0;
    struct retraction retraction = find_failure(comm);
    return retraction.error ? gw_fail(retraction.error, "%s", retraction.text) : 0;
}
