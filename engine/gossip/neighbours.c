/* The neighbours of the next round, as the caller sees and gives them. */
#include "engine/gossip/gossip.h"

int gw_gossip_neighbours(const gw_gossip *gossip, int *ranks, double *weights, size_t capacity)
{
    int error = gw_gossip_check(gossip);
    if (error)
        return error;
    /* It changes only what is under the mender's lock. */
    const struct gw_plan *plan = gw_mend_preview((gw_gossip *)gossip);
    for (size_t i = 0; i < plan->source_count && i < capacity; i++) {
        if (ranks)
            ranks[i] = plan->sources[i].rank;
        if (weights)
            weights[i] = plan->sources[i].weight;
    }
    return (int)plan->source_count;
}

static int check_list(const gw_gossip *gossip, const char *role, const gw_neighbour *list,
                      size_t count, bool weighted)
{
    const gw_comm *comm = gossip->comm;
    if (count > 0 && !list)
        return gw_fail(-EINVAL, "the list of %zu %ss is NULL", count, role);
    double sum = 0;
    for (size_t i = 0; i < count; i++) {
        int rank = list[i].rank;
        if (rank < 0 || rank >= comm->size || rank == comm->rank)
            return gw_fail(-EINVAL, "%d cannot be a %s of rank %d; name others from 0 to %d", rank,
                           role, comm->rank, comm->size - 1);
        for (size_t earlier = 0; earlier < i; earlier++)
            if (list[earlier].rank == rank)
                return gw_fail(-EINVAL, "rank %d is a %s twice; name it once", rank, role);
        if (weighted && !(list[i].weight >= 0))
            return gw_fail(-EINVAL, "the %s %d has a weight of %g; give it 0 or more", role, rank,
                           list[i].weight);
        sum += weighted ? list[i].weight : 0;
    }
    /* Weights that were computed in f32 may pass 1 by its rounding. */
    if (sum > 1 + 1e-6)
        return gw_fail(-EINVAL, "the weights of the %ss add up to %g; keep their sum within 1",
                       role, sum);
    return 0;
}

/* Mixing goes in rank order. Unlike qsort, this never allocates. */
static size_t copy_sorted(gw_neighbour *out, const gw_neighbour *in, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        size_t place = i;
        for (; place > 0 && out[place - 1].rank > in[i].rank; place--)
            out[place] = out[place - 1];
        out[place] = in[i];
    }
    return count;
}

int gw_gossip_set_neighbours(gw_gossip *gossip, const gw_neighbour *sources, size_t source_count,
                             const gw_neighbour *targets, size_t target_count)
{
    int error = gw_gossip_check(gossip);
    if (!error && !gossip->graph.given)
        return gw_fail(-EINVAL, "this handle's graph chooses the neighbours; open it with the "
                                "graph \"given\" to choose them yourself");
    if (error || (error = check_list(gossip, "source", sources, source_count, !gossip->push_sum)) ||
        (error = check_list(gossip, "target", targets, target_count, gossip->push_sum)))
        return error;
    struct gw_plan *plan = &gossip->next_plan;
    plan->source_count = copy_sorted(plan->sources, sources, source_count);
    plan->target_count = copy_sorted(plan->targets, targets, target_count);
    return 0;
}
