/* Saving and restoring what a handle remembers. */
#include <stdlib.h>
#include <string.h>

#include "engine/collective/collective.h"
#include "engine/core/saved.h"
#include "engine/gossip/gossip.h"

/* The first section. The second is the methods' arrays. */
struct progress {
    uint64_t round;
    double mass;
};

struct parcel {
    struct progress progress;
    struct gw_section sections[2];
    struct gw_saved saved;
};

struct vote {
    uint64_t round;
    uint32_t sequence; /* of the round that would have come next */
    int32_t error;
};

static const struct gw_saved *pack(const gw_gossip *gossip, struct parcel *parcel)
{
    *parcel = (struct parcel){
        .progress = {gossip->next_round, gossip->last.mass},
        .sections = {{&parcel->progress, sizeof parcel->progress},
                     {gossip->state, gossip->state_bytes}},
        .saved = {"gossip handle", GW_SAVED_GOSSIP, gossip->identity + (uint64_t)gossip->comm->rank,
                  parcel->sections, 2},
    };
    return &parcel->saved;
}

size_t gw_gossip_state_bytes(const gw_gossip *gossip)
{
    struct parcel parcel;
    return gossip ? gw_saved_bytes(pack(gossip, &parcel)) : 0;
}

int gw_gossip_save(const gw_gossip *gossip, void *state, size_t capacity)
{
    struct parcel parcel;
    int error = gw_gossip_check_idle(gossip, "gw_gossip_save");
    return error ? error : gw_saved_write(pack(gossip, &parcel), state, capacity);
}

/*
 * Estimates from different rounds would differ at the two ends of an edge for ever. With a deadline
 * there are none, and ranks skip rounds, so all go on from the latest.
 */
static int agree_on_round(const gw_gossip *gossip, struct vote ours, struct vote *latest)
{
    gw_comm *comm = gossip->comm;
    *latest = ours;
    struct vote *all = calloc((size_t)comm->size, sizeof *all);
    if (!all)
        return gw_fail_system(ENOMEM, "restore a gossip handle");
    pthread_mutex_lock(&comm->collectives->lock);
    int error =
        gw_collectives_agree(comm, GW_OPERATION_RESTORE, &ours, all, sizeof ours, ours.error);
    pthread_mutex_unlock(&comm->collectives->lock);
    for (int rank = 0; !error && rank < comm->size; rank++) {
        latest->round = gw_max(latest->round, all[rank].round);
        if (gw_is_later(all[rank].sequence, latest->sequence))
            latest->sequence = all[rank].sequence;
        if (all[rank].round != ours.round && !gossip->deadline)
            error = gw_fail(-EPROTO,
                            "rank %d has a state from after %llu rounds, but rank %d from after "
                            "%llu; restore what all ranks saved at the same point",
                            comm->world->rank, (unsigned long long)ours.round,
                            gw_world_rank(comm, rank), (unsigned long long)all[rank].round);
    }
    free(all);
    return error;
}

int gw_gossip_restore(gw_gossip *gossip, const void *state, size_t bytes)
{
    int error = gw_gossip_check(gossip);
    if (error)
        return error;
    struct parcel parcel;
    const struct gw_saved *saved = pack(gossip, &parcel);
    const void *payload = NULL;
    struct vote latest, ours = {.sequence = gw_sequence_of(gossip, gossip->next_round),
                                .error = gw_gossip_check_idle(gossip, "gw_gossip_restore")};
    if (!ours.error)
        ours.error = gw_saved_check(saved, state, bytes, &payload);
    if (!ours.error)
        memcpy(&ours.round, payload, sizeof ours.round);
    error = agree_on_round(gossip, ours, &latest);
    if (error)
        return error;
    gw_saved_apply(saved, payload);
    gossip->mass = gossip->last.mass = parcel.progress.mass;
    gossip->first_sequence = latest.sequence - (uint32_t)latest.round;
    gw_gossip_go_to_round(gossip, latest.round);
    return 0;
}
