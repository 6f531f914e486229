/* Running a round, and asking about it. */
#include "engine/gossip/gossip.h"

#include <stdio.h>

#include "engine/core/roll.h"

enum {
    /* Below this, the second hop of a pair's round costs more than it saves. */
    PAIR_BYTES_MIN = 4 * GW_PAYLOAD_MAX
};

int gw_gossip_check(const gw_gossip *gossip)
{
    if (!gossip)
        return gw_fail(-EINVAL, "the gossip handle is NULL; open one with gw_gossip_open");
    return gw_comm_check(gossip->comm);
}

static int check_not_ended(const gw_gossip *gossip)
{
    if (gossip->failure)
        return gw_fail(gossip->failure, "an earlier round has ended this handle: %s",
                       gossip->failure_text);
    return 0;
}

int gw_gossip_check_idle(const gw_gossip *gossip, const char *call)
{
    int error = gw_gossip_check(gossip);
    if (!error && gossip->in_flight > 0)
        return gw_fail(-EBUSY, "%s cannot run with %u in flight; call gw_gossip_finish first", call,
                       gossip->in_flight);
    return error ? error : check_not_ended(gossip);
}

int gw_gossip_check_tensors(const gw_gossip *gossip, void *const *tensors)
{
    if (!tensors)
        return gw_fail(-EINVAL, "the list of tensors is NULL; pass a pointer for each");
    for (size_t i = 0; i < gossip->layer_count; i++)
        if (!tensors[i] && gossip->layers[i].count > 0)
            return gw_fail(-EINVAL, "tensor %zu, of %zu elements, is NULL", i,
                           gossip->layers[i].count);
    return 0;
}

void gw_gossip_go_to_round(gw_gossip *gossip, uint64_t round)
{
    gossip->next_round = round;
    if (gossip->graph.changes && !gossip->graph.given)
        gw_graph_plan(&gossip->graph, round, &gossip->next_plan);
}

int gw_gossip_approach_round(gw_gossip *gossip, void *const *tensors)
{
    if (gossip->lacks_model)
        return gw_gossip_fetch(gossip, tensors);
    /* There the caller has chosen the neighbours for the round that it knows to be next. */
    if (!gossip->graph.given)
        gw_late_catch_up(gossip);
    return 0;
}

void gw_gossip_leave_round(gw_gossip *gossip)
{
    gw_gossip_go_to_round(gossip, gossip->next_round + 1);
    gw_late_catch_up(gossip);
}

void gw_gossip_leave(gw_gossip *gossip)
{
    pthread_mutex_lock(&gossip->bundle_lock);
    gw_bundle_close(&gossip->bundle, gossip->partners, gw_mend_close(gossip, gossip->partners));
    pthread_mutex_unlock(&gossip->bundle_lock);
}

/* On an undirected graph, a weight of one half means that the neighbour has no other either. */
static bool is_large_pair(const gw_gossip *gossip, const struct gw_plan *plan)
{
    return gossip->bytes >= PAIR_BYTES_MIN && gossip->is_raw && !gossip->graph.directed &&
           !gossip->push_sum && !gossip->deadline && plan->source_count == 1 &&
           plan->sources[0].weight == 0.5;
}

/* Top-k selects over a whole tensor, so this comes before the first shard. */
static void choose_what_to_send(gw_gossip *gossip, size_t index, uint64_t round)
{
    struct gw_layer *layer = &gossip->layers[index];
    uint64_t shared = gw_codec_seed(gossip->seed, UINT64_MAX, round, index);
    uint64_t own = gw_codec_seed(gossip->seed, (uint64_t)gossip->comm->rank, round, index);
    if (layer->scores)
        layer->method->score(layer, shared);
    /* Estimates that filled in different places would push even equal tensors apart. */
    uint64_t seed = layer->method == &gw_choco ? shared : own;
    struct gw_codec_work *work = gossip->stripes[0].desk.work;
    const float *base = gw_choco_base(layer);
    if (base)
        layer->choice =
            gw_codec_choose_difference(&layer->codec, layer->x, base, layer->count, seed, work);
    else
        layer->choice = gw_codec_choose(&layer->codec, layer->coded_type, layer->scores,
                                        layer->count, seed, work);
    layer->choice.salt = own - seed;
}

int gw_gossip_run_job(gw_gossip *gossip, uint64_t round, struct gw_job *job)
{
    uint8_t operation = job->header.operation ? job->header.operation : GW_OPERATION_AVERAGE;
    job->header = (struct gw_header){.operation = operation,
                                     .type = (uint8_t)gossip->layers[0].type,
                                     .codec = gossip->layers[0].codec.id,
                                     .total = gossip->count};
    if (job->step == gw_pair_step)
        job->header.argument = gw_pair_argument(gossip);
    job->round = round;
    job->shard_elements = 1; /* the stripes know their shards */
    gossip->bundle.sequence = gw_sequence_of(gossip, round) - 1;
    return gw_bundle_run(&gossip->bundle, job);
}

static void note_absences(gw_gossip *gossip, struct gw_outcome *outcome)
{
    for (size_t i = 0; i < gossip->plan->source_count; i++) {
        enum gw_absence absence = GW_ARRIVED;
        for (unsigned stripe = 0; stripe < gossip->stripe_count; stripe++) {
            absence = (enum gw_absence)gw_max(absence, gossip->stripes[stripe].absences[i]);
            gossip->stripes[stripe].absences[i] = GW_ARRIVED;
        }
        if (absence == GW_WAS_LOST)
            outcome->lost[outcome->lost_count++] = gossip->plan->sources[i].rank;
        if (absence == GW_WAS_LATE)
            outcome->late[outcome->late_count++] = gossip->plan->sources[i].rank;
    }
}

static int exchange(gw_gossip *gossip, uint64_t round, const struct gw_plan *plan, bool as_pair,
                    struct gw_outcome *outcome)
{
    if (gossip->count == 0 || plan->source_count + plan->target_count == 0)
        return gw_is_interrupted() ? gw_interrupted_in(GW_OPERATION_AVERAGE) : 0;
    for (size_t i = 0; i < gossip->layer_count; i++)
        if (gossip->layers[i].codec.lossy && gossip->layers[i].count > 0)
            choose_what_to_send(gossip, i, round);
    struct gw_job job = {.step = as_pair ? gw_pair_step : gw_round_step,
                         .lanes = gossip->stripe_count,
                         .context = gossip,
                         .forgives = gossip->deadline > 0 || gossip->is_mended,
                         .tick = gw_tick_of(gossip)};
    gossip->plan = plan;
    int error = gw_gossip_run_job(gossip, round, &job);
    if (gossip->push_sum)
        gossip->mass = gossip->stripes[0].mass;
    note_absences(gossip, outcome);
    return error;
}

static size_t leave_out(gw_neighbour *neighbours, size_t count, int rank)
{
    size_t kept = 0;
    for (size_t i = 0; i < count; i++)
        if (neighbours[i].rank != rank)
            neighbours[kept++] = neighbours[i];
    return kept;
}

/* The partner of a pair may know of no repair, so the pair goes first and any new edges follow. */
static int follow_bonds(gw_gossip *gossip, uint64_t round, const struct gw_plan *own,
                        struct gw_outcome *outcome)
{
    struct gw_plan *plan = &gossip->mender.plan;
    int error = 0;
    if (is_large_pair(gossip, own) && gw_mend_is_original(gossip, own->sources[0].rank)) {
        error = exchange(gossip, round, own, true, outcome);
        plan->source_count = leave_out(plan->sources, plan->source_count, own->sources[0].rank);
        plan->target_count = leave_out(plan->targets, plan->target_count, own->sources[0].rank);
    }
    return error ? error : exchange(gossip, round, plan, false, outcome);
}

int gw_gossip_end(gw_gossip *gossip, int error)
{
    gossip->failure = error == -EINTR ? -ECANCELED : error;
    snprintf(gossip->failure_text, sizeof gossip->failure_text, "%s", gw_last_error());
    gw_gossip_leave(gossip);
    return error;
}

int gw_gossip_run(gw_gossip *gossip, uint64_t round, const struct gw_plan *plan,
                  void *const *tensors, struct gw_outcome *outcome)
{
    int error = check_not_ended(gossip);
    if (error)
        return error;
    for (size_t i = 0; i < gossip->layer_count; i++)
        gossip->layers[i].x = tensors[i];
    outcome->lost_count = outcome->late_count = 0;
    error = gw_mend_before_round(gossip, round, plan);
    if (!error)
        error = gossip->is_mended
                    ? follow_bonds(gossip, round, plan, outcome)
                    : exchange(gossip, round, plan, is_large_pair(gossip, plan), outcome);
    outcome->mass = gossip->mass;
    if (gossip->is_mended || outcome->lost_count > 0)
        gw_mend_after_round(gossip, plan, outcome);
    /* To a rank that was declared dead all others seem so. It must not go on alone. */
    if (!error)
        error = gw_check_not_evicted(gossip->comm);
    return error && error != -EDOM ? gw_gossip_end(gossip, error) : error;
}

int gw_gossip_average_list(gw_gossip *gossip, void *const *tensors)
{
    int error = gw_gossip_check_idle(gossip, "a round");
    if (error || (error = gw_gossip_check_tensors(gossip, tensors)))
        return error;
    if ((error = gw_gossip_approach_round(gossip, tensors)))
        return error;
    error = gw_gossip_run(gossip, gossip->next_round, &gossip->next_plan, tensors, &gossip->last);
    gw_gossip_leave_round(gossip);
    return error;
}

int gw_gossip_average(gw_gossip *gossip, void *x)
{
    if (gossip && gossip->layer_count > 1)
        return gw_fail(-EINVAL, "this handle has %zu tensors; call gw_gossip_average_list",
                       gossip->layer_count);
    return gw_gossip_average_list(gossip, &x);
}

static int list_ranks(const int *list, size_t count, int *ranks, size_t capacity)
{
    for (size_t i = 0; ranks && i < count && i < capacity; i++)
        ranks[i] = list[i];
    return (int)count;
}

int gw_gossip_lost(const gw_gossip *gossip, int *ranks, size_t capacity)
{
    int error = gw_gossip_check(gossip);
    return error ? error : list_ranks(gossip->last.lost, gossip->last.lost_count, ranks, capacity);
}

int gw_gossip_late(const gw_gossip *gossip, int *ranks, size_t capacity)
{
    int error = gw_gossip_check(gossip);
    return error ? error : list_ranks(gossip->last.late, gossip->last.late_count, ranks, capacity);
}

uint64_t gw_gossip_round(const gw_gossip *gossip)
{
    return gossip ? gossip->next_round : 0;
}

double gw_gossip_mass(const gw_gossip *gossip)
{
    return gossip ? gossip->last.mass : 1;
}

double gw_gossip_step(const gw_gossip *gossip, size_t index)
{
    return gossip && index < gossip->layer_count ? gossip->layers[index].step : 0;
}
