#include "trainer/sgd.h"

#include <math.h>

enum {
    STEPS_PER_WARM_UP_STEP = 10,
};

void sgd_update(const struct sgd *sgd)
{
    float *restrict parameters = sgd->parameters, *restrict velocity = sgd->velocity;
    const float *restrict gradient = sgd->gradient;
    float rate = sgd->learning_rate, momentum = sgd->momentum, decay = sgd->weight_decay;
    for (size_t i = 0; i < sgd->count; i++) {
        float speed = momentum * velocity[i] + (gradient[i] + decay * parameters[i]);
        /* An inactive unit's velocity would fade into denormals, which many CPUs are slow at. */
        speed = fabsf(speed) < 1e-25f ? 0 : speed;
        velocity[i] = speed;
        parameters[i] -= rate * speed;
    }
}

double sgd_schedule(uint64_t step, uint64_t steps)
{
    uint64_t warm_up = steps / STEPS_PER_WARM_UP_STEP;
    if (step < warm_up)
        return (double)(step + 1) / (double)warm_up;
    return (double)(steps - step) / (double)(steps - warm_up);
}
