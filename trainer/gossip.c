/* Decentralized SGD: each rank steps with its own momentum, then averages with its neighbours. */
#include "trainer/algorithm.h"
#include "trainer/clock.h"

static int open_graph(struct learner *learner)
{
    return gw_gossip_open(learner->comm, learner->graph, learner->codec, learner->sgd.count, GW_F32,
                          &learner->gossip);
}

static int step(struct learner *learner)
{
    sgd_update(&learner->sgd);
    double start = clock_seconds();
    int result = gw_gossip_average(learner->gossip, learner->sgd.parameters);
    learner->communicating += clock_seconds() - start;
    return result;
}

const struct algorithm gossip_algorithm = {
    .name = "gossip",
    .has_neighbours = true,
    .open = open_graph,
    .step = step,
};
