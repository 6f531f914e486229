/* Saving and restoring what a handle remembers. */
#include <stdlib.h>
#include <string.h>

#include "engine/collective/collective.h"
#include "engine/core/saved.h"
#include "engine/gossip/gossip.h"

/* In a saved round: the graph was repaired, so the neighbours' estimates must be fetched anew. */
#define REPAIRED (UINT64_C(1) << 63)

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

static const struct gw_saved *pack(const gw_gossip *gossip, struct parcel *parcel, uint64_t marks)
{
    *parcel = (struct parcel){
        .progress = {gossip->next_round | marks, gossip->last.mass},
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
    return gossip ? gw_saved_bytes(pack(gossip, &parcel, 0)) : 0;
}

int gw_gossip_save(const gw_gossip *gossip, void *state, size_t capacity)
{
    struct parcel parcel;
    int error = gw_gossip_check_idle(gossip, "gw_gossip_save");
    if (error)
        return error;
    uint64_t marks = gw_mend_has_changed_estimates(gossip) ? REPAIRED : 0;
    return gw_saved_write(pack(gossip, &parcel, marks), state, capacity);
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
    gw_collectives_lock(comm);
    int error =
        gw_collectives_agree(comm, GW_OPERATION_RESTORE, &ours, all, sizeof ours, ours.error);
    pthread_mutex_unlock(&comm->collectives->lock);
    for (int rank = 0; !error && rank < comm->size; rank++) {
        latest->round = gw_max(latest->round, all[rank].round);
        if (gw_is_later(all[rank].sequence, latest->sequence))
            latest->sequence = all[rank].sequence;
        if ((all[rank].round ^ ours.round) & ~REPAIRED && !gossip->deadline)
            error = gw_fail(-EPROTO,
                            "rank %d has a state from after %llu rounds, but rank %d from after "
                            "%llu; restore what all ranks saved at the same point",
                            comm->world->rank, (unsigned long long)(ours.round & ~REPAIRED),
                            gw_world_rank(comm, rank),
                            (unsigned long long)(all[rank].round & ~REPAIRED));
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
    const struct gw_saved *saved = pack(gossip, &parcel, 0);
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
    gw_gossip_go_to_round(gossip, latest.round & ~REPAIRED);
    return gw_mend_after_restore(gossip, latest.round & REPAIRED);
}
