#include "engine/control/rendezvous.h"

#include <string.h>

#include "engine/control/key.h"
#include "engine/core/config.h"

#define GRACE (700 * GW_MILLISECOND)

int gw_meeting_allgather(const struct gw_meeting *meeting, const void *mine, void *all,
                         size_t bytes)
{
    const gw_config *settings = meeting->comm->settings;
    int error = settings->allgather(settings->allgather_context, mine, all, bytes);
    if (error == 0)
        return 0;
    error = error < 0 && error > -4096 ? error : -EIO;
    return gw_fail(error, "the program's all-gather callback failed: %s", strerror(-error));
}

uint64_t gw_meeting_grace(const struct gw_meeting *meeting)
{
    const char *launcher = meeting->comm->settings->launcher;
    return launcher && strcmp(launcher, "torchrun") == 0 ? GW_NEVER : gw_now() + GRACE;
}

static int gather_cards(struct gw_meeting *meeting)
{
    const gw_comm *comm = meeting->comm;
    struct gw_card ours = meeting->cards[comm->rank];
    int error = gw_meeting_allgather(meeting, &ours, meeting->cards, sizeof ours);
    if (!error && memcmp(&ours, &meeting->cards[comm->rank], sizeof ours) != 0)
        return gw_fail(-EINVAL,
                       "the all-gather callback did not put this rank's bytes at place %d; check "
                       "that GW_RANK and GW_SIZE are those of the callback",
                       comm->rank);
    for (int rank = 0; !error && rank < comm->size; rank++)
        if (!gw_card_is_signed(&meeting->cards[rank], &meeting->key, rank))
            error = gw_fail(-EACCES, "rank %d and rank %d have different keys or job ids; %s",
                            comm->rank, rank, GW_KEY_REMEDY);
    return error;
}

int gw_meeting_count(struct gw_meeting *meeting)
{
    const gw_comm *comm = meeting->comm;
    int late = (int)gw_config_number(comm->settings, "GW_LATE_RANKS");
    meeting->first_late = comm->size - late;
    if (late >= comm->size)
        return gw_fail(-EINVAL, "GW_LATE_RANKS is %d, but rank 0 cannot be late; give at most %d",
                       late, comm->size - 1);
    if (late > 0 && comm->settings->allgather)
        return gw_fail(-EINVAL, "an all-gather needs every rank; unset GW_LATE_RANKS, or meet at a "
                                "GW_RENDEZVOUS");
    return 0;
}

int gw_meeting_hold(struct gw_meeting *meeting)
{
    const gw_comm *comm = meeting->comm;
    gw_card_sign(&meeting->cards[comm->rank], &meeting->key, comm->rank);
    int error = comm->settings->allgather ? gather_cards(meeting)
                : comm->rank == 0         ? gw_meeting_host(meeting)
                                          : gw_meeting_visit(meeting);
    for (int rank = 0; !error && rank < comm->size; rank++)
        if ((meeting->cards[rank].lanes == 0) != (rank >= meeting->first_late))
            error = gw_fail(-EINVAL,
                            "rank %d and rank 0 differ on whether rank %d comes late; give all one "
                            "GW_LATE_RANKS",
                            comm->rank, rank);
        else if (rank < meeting->first_late && meeting->cards[rank].lanes != comm->lane_count)
            error =
                gw_fail(-EINVAL, "rank %d has %u lanes and rank %d has %u; give all one GW_LANES",
                        comm->rank, comm->lane_count, rank, meeting->cards[rank].lanes);
    return error;
}
