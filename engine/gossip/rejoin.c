/* A rank that has rejoined finds the survivors' handle, and fetches the model from one of them. */
#include "engine/collective/collective.h"
#include "engine/core/roll.h"
#include "engine/gossip/gossip.h"

/* `*reply` has what was granted, if it was. */
static int run_errand(gw_gossip *gossip, int rank, enum gw_bond_word word, struct gw_errand *reply)
{
    struct gw_mender *mender = &gossip->mender;
    pthread_mutex_lock(&mender->lock);
    mender->errand = (struct gw_errand){.rank = rank, .word = word, .values = {gossip->label}};
    mender->bonds[rank].is_known |= word == GW_BOND_FETCH;
    pthread_mutex_unlock(&mender->lock);
    struct gw_job job = {.step = gw_talk_errand_step, .lanes = 1, .is_prelude = true};
    if (word == GW_BOND_ENQUIRY)
        job.header.operation = GW_OPERATION_AGREE;
    int error = gw_gossip_run_job(gossip, 0, &job);
    pthread_mutex_lock(&mender->lock);
    *reply = mender->errand;
    mender->errand.sent = false;
    pthread_mutex_unlock(&mender->lock);
    return error;
}

static int enquire(gw_gossip *gossip, struct gw_errand *reply)
{
    const gw_comm *comm = gossip->comm;
    pthread_mutex_lock(&gossip->mender.lock);
    int error = gw_mend_admit(gossip);
    pthread_mutex_unlock(&gossip->mender.lock);
    for (int step = 1; !error && !reply->granted && step < comm->size; step++)
        error = run_errand(gossip, (comm->rank + step) % comm->size, GW_BOND_ENQUIRY, reply);
    return error;
}

int gw_rejoin_open(gw_gossip *gossip, const char *name)
{
    gossip->mender.newcomer = gossip->lacks_model = true;
    /* Any channel will do for asking which is the handle's. */
    int error = -EEXIST;
    for (int tries = 0; error == -EEXIST && tries < GW_CHANNEL_TRIES; tries++)
        error = gw_gossip_open_channels(gossip, gw_collectives_new_channel(gossip->comm, -1));
    struct gw_errand reply = {0};
    if (!error)
        error = enquire(gossip, &reply);
    gw_bundle_close(&gossip->bundle, NULL, 0);
    if (error)
        return error;
    if (!reply.granted && *name)
        return gw_fail(-ENOENT,
                       "rank %d has rejoined, but no other rank has a gossip handle named "
                       "\"%.80s\" open; they may have finished with it",
                       gossip->comm->rank, name);
    if (!reply.granted)
        return gw_fail(-ENOENT,
                       "rank %d has rejoined, but no other rank has the handle of its call %u of "
                       "gw_gossip_open open; make the calls in the same order, or name the handles",
                       gossip->comm->rank, gossip->comm->collectives->gossips_opened);
    if (reply.values[1] != gossip->vote)
        return gw_fail(-EPROTO,
                       "rank %d has rejoined and gave gw_gossip_open %s, but rank %d gave %s; "
                       "restart it with the same arguments and graph",
                       gossip->comm->rank, gossip->description, reply.rank, reply.description);
    gossip->first_sequence = (uint32_t)(reply.values[0] >> 32);
    return gw_gossip_open_channels(gossip, (uint32_t)reply.values[0]);
}

/* A neighbour to be, since giving the model makes it ready for an edge at once. -1 if none is. */
static int choose_donor(gw_gossip *gossip, int *donor)
{
    const gw_comm *comm = gossip->comm;
    pthread_mutex_lock(&gossip->mender.lock);
    if (*donor >= 0)
        gw_bond_lose(gossip, *donor);
    int error = gw_mend_admit(gossip);
    *donor = -1;
    for (int step = 1; !error && *donor < 0 && step < comm->size; step++)
        if (gw_terms_exist(gossip->mender.wishes[(comm->rank + step) % comm->size]))
            *donor = (comm->rank + step) % comm->size;
    pthread_mutex_unlock(&gossip->mender.lock);
    if (!error && *donor < 0)
        return gw_fail(-ECONNRESET,
                       "rank %d has rejoined, but all ranks that had the model have died or closed "
                       "the handle; start from a checkpoint",
                       comm->rank);
    return error;
}

static int fetch(gw_gossip *gossip)
{
    struct gw_errand reply;
    int error = 0;
    bool whole = false;
    for (int donor = -1; !error && !whole;) {
        if ((error = choose_donor(gossip, &donor)) ||
            (error = run_errand(gossip, donor, GW_BOND_FETCH, &reply)) || !reply.granted)
            continue;
        error = gw_copy_model_from(gossip, reply.values[0], donor, &whole);
    }
    if (!error)
        gw_gossip_go_to_round(gossip, reply.values[0] + 1);
    return error;
}

int gw_gossip_fetch(gw_gossip *gossip, void *const *tensors)
{
    int error = gw_gossip_check_idle(gossip, "gw_gossip_fetch");
    if (error || (error = gw_gossip_check_tensors(gossip, tensors)) || !gossip->lacks_model)
        return error;
    for (size_t i = 0; i < gossip->layer_count; i++)
        gossip->layers[i].x = tensors[i];
    if ((error = fetch(gossip)))
        return gw_gossip_end(gossip, error);
    gossip->lacks_model = false;
    return 0;
}

int gw_gossip_skip_to(gw_gossip *gossip, uint64_t round)
{
    int error = gw_gossip_check_idle(gossip, "gw_gossip_skip_to");
    if (error)
        return error;
    if (!gossip->mender.newcomer)
        return gw_fail(-EINVAL, "only a rank that has rejoined can skip rounds, and only before "
                                "its first");
    if (round < gossip->next_round)
        return gw_fail(-EINVAL, "round %llu is over; pass gw_gossip_round or more, which is %llu",
                       (unsigned long long)round, (unsigned long long)gossip->next_round);
    gossip->lacks_model = false;
    gw_gossip_go_to_round(gossip, round);
    return 0;
}
