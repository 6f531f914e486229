/* What healing does before and after each round. See bonds.h. */
#include <stdlib.h>

#include "engine/core/progress.h"
#include "engine/core/roll.h"
#include "engine/gossip/gossip.h"

enum {
    /*
     * A rank may exit after its last round, while others still have some to run, whose bits must
     * not change. No rank whose edges a death would change is further behind than this.
     */
    HEARSAY_ROUNDS = 17
};

static int out_of_memory(void)
{
    return gw_fail_system(ENOMEM, "repair the graph");
}

/* Under the lock, for a handle that has no bonds yet. */
static bool must_wake(gw_gossip *gossip, uint64_t round)
{
    struct gw_mender *mender = &gossip->mender;
    const gw_comm *comm = gossip->comm;
    uint64_t epoch = gw_roll_epoch(comm);
    for (int rank = 0; epoch != mender->epoch && rank < comm->size; rank++) {
        uint32_t life;
        if (gw_bonds_read_roll(comm, rank, &life) && !mender->wake_at)
            mender->wake_at = round + gw_min((uint64_t)comm->size, HEARSAY_ROUNDS);
        if (life > 0 && !comm->incarnations)
            return true;
    }
    mender->epoch = epoch;
    return mender->wake_at && round >= mender->wake_at;
}

struct admission {
    const gw_gossip *gossip;
    int rank;
};

static void admit_on_lane(struct gw_lane *lane, void *argument)
{
    const struct admission *admission = argument;
    gw_channel_admit(admission->gossip->bundle.channels[lane->index], admission->rank);
}

/* The functions from here to gw_mend_before_round() hold the lock, but for while they wait. */
static void admit_new_lives(gw_gossip *gossip)
{
    struct gw_mender *mender = &gossip->mender;
    for (int rank = 0; rank < gossip->comm->size; rank++) {
        uint32_t life;
        gw_bonds_read_roll(gossip->comm, rank, &life);
        if (life == mender->bonds[rank].life || rank == gossip->comm->rank)
            continue;
        gw_bond_lose(gossip, rank);
        pthread_mutex_unlock(&mender->lock);
        for (unsigned i = 0; i < gossip->stripe_count; i++)
            gw_progress_call(gossip->comm->lanes[i], admit_on_lane,
                             &(struct admission){gossip, rank});
        pthread_mutex_lock(&mender->lock);
        mender->bonds[rank].life = life;
        mender->wishes_are_stale = true;
    }
}

int gw_mend_admit(gw_gossip *gossip)
{
    if (!gw_bonds_update(gossip))
        return out_of_memory();
    admit_new_lives(gossip);
    return gw_bonds_update(gossip) ? 0 : out_of_memory();
}

static void adopt_terms(gw_gossip *gossip, uint64_t round)
{
    for (int rank = 0; rank < gossip->comm->size; rank++) {
        struct gw_bond *bond = &gossip->mender.bonds[rank];
        if (!bond->pending || round < bond->first)
            continue;
        bond->fresh |= !gw_terms_exist(bond->now);
        bond->now = bond->next;
        bond->pending = bond->original = false;
    }
}

static int make_offers(gw_gossip *gossip, uint64_t round)
{
    bool due = false;
    for (int rank = 0; !due && rank < gossip->comm->size; rank++)
        due = gw_talk_is_due(gossip, rank);
    if (!due)
        return 0;
    struct gw_job job = {
        .step = gw_talk_offer_step, .lanes = 1, .is_prelude = true, .tick = gw_tick_of(gossip)};
    pthread_mutex_unlock(&gossip->mender.lock);
    int error = gw_gossip_run_job(gossip, round, &job);
    pthread_mutex_lock(&gossip->mender.lock);
    return error;
}

/* The graph's own neighbours keep their place in the handle's state. */
static bool house_estimates(gw_gossip *gossip, struct gw_layer *layer)
{
    const struct gw_plan *plan = &gossip->mender.plan;
    if (!layer->estimates)
        layer->estimates = (uint8_t **)calloc((size_t)gossip->comm->size, sizeof(uint8_t *));
    for (size_t i = 0; layer->estimates && i < plan->source_count; i++) {
        struct gw_bond *bond = &gossip->mender.bonds[plan->sources[i].rank];
        if (bond->home < 0 && !bond->estimates &&
            !(bond->estimates = calloc(gossip->count + 1, sizeof *bond->estimates)))
            return false;
        layer->estimates[i] = bond->home < 0
                                  ? (void *)&bond->estimates[layer->start]
                                  : gw_piece_state(&(struct gw_piece){.layer = layer},
                                                   GW_FIRST_ESTIMATE + (size_t)bond->home);
    }
    return layer->estimates != NULL;
}

/* Sets `*trades` if estimates must be traded before the round. */
static int prepare_state(gw_gossip *gossip, bool *trades)
{
    const struct gw_plan *plan = &gossip->mender.plan;
    bool has_room = gw_layout_widen(gossip, plan->source_count), has_estimates = false;
    for (size_t i = 0; has_room && i < gossip->layer_count; i++) {
        if (gossip->layers[i].method != &gw_choco)
            continue;
        has_estimates = true;
        has_room = house_estimates(gossip, &gossip->layers[i]);
    }
    if (!has_room)
        return out_of_memory();
    for (size_t i = 0; i < plan->source_count; i++) {
        gossip->is_fresh[i] = gossip->mender.bonds[plan->sources[i].rank].fresh;
        *trades |= has_estimates && gossip->is_fresh[i];
    }
    for (int rank = 0; rank < gossip->comm->size; rank++) {
        struct gw_bond *bond = &gossip->mender.bonds[rank];
        bond->fresh = false;
        if (!gw_terms_exist(bond->now)) {
            free(bond->estimates);
            bond->estimates = NULL;
        }
    }
    return 0;
}

static int give_models(gw_gossip *gossip, uint64_t round)
{
    int error = 0;
    for (int rank = 0; !error && rank < gossip->comm->size; rank++) {
        struct gw_bond *bond = &gossip->mender.bonds[rank];
        if (!bond->wants_model || bond->wants_model != bond->life)
            continue;
        uint32_t life = bond->wants_model;
        bond->wants_model = 0;
        pthread_mutex_unlock(&gossip->mender.lock);
        error = gw_copy_model_to(gossip, round, rank, life);
        pthread_mutex_lock(&gossip->mender.lock);
    }
    return error;
}

/* The offers that follow spread the news. */
static void take_part(gw_gossip *gossip)
{
    uint32_t life;
    gw_bonds_read_roll(gossip->comm, gossip->comm->rank, &life);
    gw_bond_note_standing(gossip, gossip->comm->rank, 2 * life);
    gossip->mender.newcomer = false;
    /* An empty estimate would pull the neighbours towards zero. */
    for (size_t i = 0; i < gossip->layer_count; i++) {
        const struct gw_layer *layer = &gossip->layers[i];
        if (layer->method == &gw_choco && layer->count > 0)
            gw_state_difference(layer->type, layer->state, layer->x, NULL, layer->count);
    }
}

static int mend(gw_gossip *gossip, uint64_t round, const struct gw_plan *own, bool *trades)
{
    struct gw_mender *mender = &gossip->mender;
    mender->unstarted = round;
    int error = gw_mend_admit(gossip);
    if (error)
        return error;
    if (mender->newcomer)
        take_part(gossip);
    if ((error = make_offers(gossip, round)))
        return error;
    mender->unstarted = round + 1;
    adopt_terms(gossip, round);
    gw_bonds_plan(gossip, round, own, &mender->plan);
    error = prepare_state(gossip, trades);
    return error ? error : give_models(gossip, round);
}

int gw_mend_before_round(gw_gossip *gossip, uint64_t round, const struct gw_plan *own)
{
    struct gw_mender *mender = &gossip->mender;
    bool trades = false;
    int error = 0;
    pthread_mutex_lock(&mender->lock);
    gossip->is_mended = mender->bonds || must_wake(gossip, round);
    if (gossip->is_mended)
        error = mend(gossip, round, own, &trades);
    mender->unstarted = round + 1;
    pthread_mutex_unlock(&mender->lock);
    return error || !trades ? error : gw_copy_estimates(gossip, round);
}

/* Where rounds are drawn or given, a source that is out counts as lost whenever it is named. */
static void miss_named_sources(gw_gossip *gossip, const struct gw_plan *own)
{
    struct gw_bond *bonds = gossip->mender.bonds;
    for (size_t i = 0; i < own->source_count; i++)
        bonds[own->sources[i].rank].missed |= !gw_terms_exist(bonds[own->sources[i].rank].now);
}

void gw_mend_after_round(gw_gossip *gossip, const struct gw_plan *own, struct gw_outcome *outcome)
{
    struct gw_mender *mender = &gossip->mender;
    pthread_mutex_lock(&mender->lock);
    if (gw_bonds_update(gossip)) {
        for (int rank = 0; gossip->graph.period == 0 && rank < gossip->comm->size; rank++)
            mender->bonds[rank].missed = false;
        for (size_t i = 0; i < outcome->lost_count; i++)
            gw_bond_lose(gossip, outcome->lost[i]);
        if (gossip->graph.period == 0)
            miss_named_sources(gossip, own);
        outcome->lost_count = 0;
        for (int rank = 0; rank < gossip->comm->size; rank++) {
            if (mender->bonds[rank].missed)
                outcome->lost[outcome->lost_count++] = rank;
            mender->bonds[rank].missed = false;
        }
    }
    pthread_mutex_unlock(&mender->lock);
}

bool gw_mend_is_original(gw_gossip *gossip, int rank)
{
    pthread_mutex_lock(&gossip->mender.lock);
    bool original = gossip->mender.bonds[rank].original;
    pthread_mutex_unlock(&gossip->mender.lock);
    return original;
}

size_t gw_mend_close(gw_gossip *gossip, int *ranks)
{
    struct gw_mender *mender = &gossip->mender;
    pthread_mutex_lock(&mender->lock);
    mender->closed = true;
    size_t count = mender->bonds ? 0 : gw_graph_partners(&gossip->graph, ranks);
    for (int rank = 0; mender->bonds && rank < gossip->comm->size; rank++) {
        const struct gw_bond *bond = &mender->bonds[rank];
        if (gw_terms_exist(bond->now) || bond->pending || bond->asking || bond->is_known)
            ranks[count++] = rank;
    }
    pthread_mutex_unlock(&mender->lock);
    return count;
}

const struct gw_plan *gw_mend_preview(gw_gossip *gossip)
{
    struct gw_mender *mender = &gossip->mender;
    pthread_mutex_lock(&mender->lock);
    const struct gw_plan *plan = mender->bonds ? &mender->preview : &gossip->next_plan;
    if (mender->bonds)
        gw_bonds_plan(gossip, gossip->next_round, &gossip->next_plan, &mender->preview);
    pthread_mutex_unlock(&mender->lock);
    return plan;
}

bool gw_mend_has_changed_estimates(const gw_gossip *gossip)
{
    for (size_t i = 0; i < gossip->layer_count; i++)
        if (gossip->layers[i].estimates)
            return true;
    return false;
}

int gw_mend_after_restore(gw_gossip *gossip, bool renew)
{
    pthread_mutex_lock(&gossip->mender.lock);
    gossip->mender.unstarted = gossip->next_round;
    bool has_memory = !renew || gw_bonds_update(gossip);
    for (int rank = 0; renew && has_memory && rank < gossip->comm->size; rank++)
        gossip->mender.bonds[rank].fresh = true;
    pthread_mutex_unlock(&gossip->mender.lock);
    return has_memory ? 0 : out_of_memory();
}

void gw_mend_free(gw_gossip *gossip)
{
    for (int rank = 0; gossip->mender.bonds && rank < gossip->comm->size; rank++)
        free(gossip->mender.bonds[rank].estimates);
    gw_bonds_free(&gossip->mender);
    pthread_mutex_destroy(&gossip->mender.lock);
}
