/* What a rank knows of the others, what it wishes for, and the rounds that follow from its terms.
 */
#include <math.h>
#include <stdlib.h>

#include "engine/core/roll.h"
#include "engine/gossip/gossip.h"

void gw_bonds_free(struct gw_mender *mender)
{
    free(mender->bonds);
    free(mender->wishes);
    free(mender->out);
    free(mender->plan.sources);
    free(mender->plan.targets);
    free(mender->preview.sources);
    free(mender->preview.targets);
    mender->bonds = NULL;
    mender->wishes = NULL;
    mender->out = NULL;
    mender->plan = mender->preview = (struct gw_plan){0};
}

static bool make_plan(struct gw_plan *plan, size_t size)
{
    plan->sources = calloc(size, sizeof *plan->sources);
    plan->targets = calloc(size, sizeof *plan->targets);
    return plan->sources && plan->targets;
}

static bool make_bonds(gw_gossip *gossip)
{
    struct gw_mender *mender = &gossip->mender;
    const gw_comm *comm = gossip->comm;
    size_t size = (size_t)comm->size;
    mender->bonds = calloc(size, sizeof *mender->bonds);
    mender->wishes = calloc(size, sizeof *mender->wishes);
    mender->out = calloc(size, sizeof *mender->out);
    if (!mender->bonds || !mender->wishes || !mender->out || !make_plan(&mender->plan, size) ||
        !make_plan(&mender->preview, size) ||
        !gw_graph_repair(&gossip->graph, mender->out, mender->wishes)) {
        gw_bonds_free(mender);
        return false;
    }
    for (int rank = 0, place = 0; rank < comm->size; rank++) {
        struct gw_bond *bond = &mender->bonds[rank];
        bond->life = comm->incarnations ? comm->incarnations[gw_world_rank(comm, rank)] : 0;
        bond->standing = 2 * bond->life;
        bond->home = mender->wishes[rank].hears ? place++ : -1;
        bond->original = !mender->newcomer;
        if (bond->original)
            bond->now = bond->told = mender->wishes[rank];
    }
    mender->wishes_are_stale = true;
    return true;
}

bool gw_bonds_read_roll(const gw_comm *comm, int rank, uint32_t *life)
{
    int job_rank = gw_world_rank(comm, rank);
    struct gw_life latest = gw_roll_life(comm, job_rank);
    *life = comm->incarnations ? comm->incarnations[job_rank] : latest.incarnation;
    return latest.state >= GW_RANK_SILENT || latest.incarnation != *life;
}

void gw_bond_note_standing(gw_gossip *gossip, int rank, uint32_t standing)
{
    struct gw_bond *bond = &gossip->mender.bonds[rank];
    if (standing <= bond->standing)
        return;
    bond->standing = standing;
    gossip->mender.wishes_are_stale = true;
}

static bool is_unreachable(const gw_gossip *gossip, int rank)
{
    struct gw_life latest = gw_roll_life(gossip->comm, gw_world_rank(gossip->comm, rank));
    return latest.state == GW_RANK_UNREACHABLE &&
           latest.incarnation == gossip->mender.bonds[rank].life;
}

void gw_bond_lose(gw_gossip *gossip, int rank)
{
    struct gw_bond *bond = &gossip->mender.bonds[rank];
    bool unreachable = is_unreachable(gossip, rank);
    gossip->mender.wishes_are_stale |= unreachable != bond->unreachable;
    *bond = (struct gw_bond){.life = bond->life,
                             .standing = bond->standing,
                             .unreachable = unreachable,
                             .missed = bond->missed || bond->now.hears,
                             .wants_model = bond->wants_model,
                             .is_known = bond->is_known,
                             .home = bond->home,
                             .estimates = bond->estimates};
    if (!unreachable)
        gw_bond_note_standing(gossip, rank, 2 * bond->life + 1);
}

bool gw_bonds_update(gw_gossip *gossip)
{
    struct gw_mender *mender = &gossip->mender;
    const gw_comm *comm = gossip->comm;
    if (!mender->bonds && !make_bonds(gossip))
        return false;
    uint64_t epoch = gw_roll_epoch(comm);
    if (epoch == mender->epoch && !mender->wishes_are_stale)
        return true;
    mender->epoch = epoch;
    for (int rank = 0; rank < comm->size; rank++) {
        const struct gw_bond *bond = &mender->bonds[rank];
        uint32_t life;
        if (rank == comm->rank)
            continue;
        if (gw_bonds_read_roll(comm, rank, &life) || life != bond->life || bond->unreachable ||
            is_unreachable(gossip, rank))
            gw_bond_lose(gossip, rank);
        mender->out[rank] = bond->unreachable || bond->standing != 2 * bond->life;
    }
    mender->wishes_are_stale = !gw_graph_repair(&gossip->graph, mender->out, mender->wishes);
    return !mender->wishes_are_stale;
}

double gw_bond_room(const gw_gossip *gossip, int rank)
{
    /* A rank keeps something, or two could swap their values for ever. */
    double room = 1 - 0.5 / gossip->comm->size;
    for (int other = 0; other < gossip->comm->size; other++) {
        const struct gw_bond *bond = &gossip->mender.bonds[other];
        double promised = bond->pending ? bond->next.weight : bond->asking ? bond->offer.room : 0;
        room -= other == rank ? 0 : fmax(bond->now.weight, promised);
    }
    return fmax(room, 0);
}

static struct gw_terms terms_in(const struct gw_bond *bond, uint64_t round)
{
    return bond->pending && round >= bond->first ? bond->next : bond->now;
}

static size_t keep_partners(const gw_gossip *gossip, uint64_t round, const gw_neighbour *all,
                            size_t count, gw_neighbour *kept)
{
    size_t kept_count = 0;
    for (size_t i = 0; i < count; i++)
        if (gw_terms_exist(terms_in(&gossip->mender.bonds[all[i].rank], round)))
            kept[kept_count++] = all[i];
    return kept_count;
}

static void weigh_equally(gw_neighbour *neighbours, size_t count)
{
    for (size_t i = 0; i < count; i++)
        neighbours[i].weight = 1.0 / (double)(1 + count);
}

void gw_bonds_plan(const gw_gossip *gossip, uint64_t round, const struct gw_plan *own,
                   struct gw_plan *plan)
{
    if (gossip->graph.period == 0) {
        plan->source_count =
            keep_partners(gossip, round, own->sources, own->source_count, plan->sources);
        plan->target_count =
            keep_partners(gossip, round, own->targets, own->target_count, plan->targets);
        return;
    }
    uint32_t phase = 1U << round % gossip->graph.period;
    plan->source_count = plan->target_count = 0;
    for (int rank = 0; rank < gossip->comm->size; rank++) {
        struct gw_terms terms = terms_in(&gossip->mender.bonds[rank], round);
        if (terms.hears & phase)
            plan->sources[plan->source_count++] = (gw_neighbour){rank, terms.weight};
        if (terms.tells & phase)
            plan->targets[plan->target_count++].rank = rank;
    }
    weigh_equally(plan->targets, plan->target_count);
    if (!gw_graph_is_weighted(&gossip->graph))
        weigh_equally(plan->sources, plan->source_count);
}
