/* Synchronous SGD: every rank steps with the mean gradient, so all keep the same parameters. */
#include "trainer/algorithm.h"
#include "trainer/clock.h"

static int step(struct learner *learner)
{
    const struct sgd *sgd = &learner->sgd;
    double start = clock_seconds();
    int result =
        gw_allreduce(learner->comm, sgd->gradient, sgd->gradient, sgd->count, GW_F32, GW_MEAN);
    learner->communicating += clock_seconds() - start;
    if (result == 0)
        sgd_update(sgd);
    return result;
}

const struct algorithm allreduce_algorithm = {
    .name = "allreduce",
    .step = step,
};
