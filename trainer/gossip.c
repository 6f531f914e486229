/* Decentralized SGD: each rank steps with its own momentum, then averages with its neighbours. */
#include "trainer/algorithm.h"
#include "trainer/clock.h"

enum {
    /*
     * With an overlap of n, all rounds are finished after every n times this many, so that a
     * checkpoint can be taken. That happens with or without checkpoints, or they would change bits.
     */
    ROUNDS_PER_PAUSE = 16,
};

static int open_graph(struct learner *learner, struct failure *failure)
{
    const struct exchange *exchange = learner->exchange;
    gw_gossip_options options = GW_GOSSIP_OPTIONS;
    options.graph = exchange->graph;
    options.codec = exchange->codec;
    options.method = exchange->method;
    options.step = exchange->consensus_step;
    options.seed = learner->seed;
    options.push_sum = exchange->push_sum;
    options.rounds = exchange->overlap;

    struct layers *layers = &learner->layers;
    gw_tensor tensors[MODEL_TENSORS_MAX];
    for (size_t i = 0; i < layers->count; i++)
        tensors[i] = (gw_tensor){layers->items[i].count, GW_F32, layers->items[i].codec};
    int result =
        gw_gossip_open_list(learner->comm, &options, tensors, layers->count, &learner->gossip);
    for (size_t i = 0; i < layers->count && result == 0; i++)
        layers->items[i].consensus_step = gw_gossip_step(learner->gossip, i);
    return failure_from_library(failure, result);
}

static int call(struct learner *learner, int (*function)(gw_gossip *, void *const *))
{
    void *tensors[MODEL_TENSORS_MAX];
    for (size_t i = 0; i < learner->layers.count; i++)
        tensors[i] = learner->sgd.parameters + learner->layers.items[i].offset;
    double start = clock_seconds();
    int result = function(learner->gossip, tensors);
    learner->communicating += clock_seconds() - start;
    return result;
}

/* An overlapped round starts here and not at the end of its step, so a checkpoint fits between. */
static int begin_step(struct learner *learner, struct step step)
{
    struct step before = {.number = step.number - 1};
    if (!learner->exchange->overlap || before.number == 0 || !step_has_round(learner, before))
        return 0;
    int result = call(learner, gw_gossip_start);
    learner->in_flight += result == 0;
    return result;
}

static int rounds_to_leave_in_flight(const struct learner *learner, struct step step)
{
    const struct exchange *exchange = learner->exchange;
    if (!exchange->overlap || step.ends_epoch)
        return 0;
    if (!step_has_round(learner, step))
        return exchange->overlap;
    uint64_t round = step.number / exchange->local_steps;
    return round % (ROUNDS_PER_PAUSE * (uint64_t)exchange->overlap) ? exchange->overlap - 1 : 0;
}

static int end_step(struct learner *learner, struct step step)
{
    struct sgd own = learner->sgd;
    own.learning_rate = (float)(own.learning_rate / gw_gossip_mass(learner->gossip));
    sgd_update(&own);

    /* After -EDOM the round has finished, and the neighbours still need the next. */
    int result = 0, left = rounds_to_leave_in_flight(learner, step);
    for (; learner->in_flight > left; learner->in_flight--) {
        int finished = call(learner, gw_gossip_finish);
        if (finished < 0 && finished != -EDOM)
            return finished;
        result = finished < 0 ? finished : result;
    }
    bool waits = learner->exchange->overlap ? step.ends_run : step_has_round(learner, step);
    int averaged = waits ? call(learner, gw_gossip_average_list) : 0;
    return averaged < 0 ? averaged : result;
}

static size_t state_bytes(const struct learner *learner)
{
    return gw_gossip_state_bytes(learner->gossip);
}

static int save(const struct learner *learner, void *state)
{
    return gw_gossip_save(learner->gossip, state, state_bytes(learner));
}

static int restore(struct learner *learner, const void *state, size_t bytes,
                   struct failure *failure)
{
    return failure_from_library(failure, gw_gossip_restore(learner->gossip, state, bytes));
}

static void close_graph(struct learner *learner)
{
    gw_gossip_close(learner->gossip);
}

const struct algorithm gossip_algorithm = {
    .name = "gossip",
    .has_neighbours = true,
    .open = open_graph,
    .begin_step = begin_step,
    .end_step = end_step,
    .restore = restore,
    .state_bytes = state_bytes,
    .save = save,
    .close = close_graph,
};
