#include "trainer/algorithm.h"

static const struct algorithm *const algorithms[] = {
    &gossip_algorithm,  &allreduce_algorithm, &fedavg_algorithm,
    &fedprox_algorithm, &fedyogi_algorithm,   &adaptive_tau_algorithm,
};

const struct algorithm *algorithm_at(size_t index)
{
    return index < sizeof algorithms / sizeof algorithms[0] ? algorithms[index] : NULL;
}
