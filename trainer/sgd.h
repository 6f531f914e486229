/* Stochastic gradient descent with momentum and weight decay. */
#ifndef GW_TRAINER_SGD_H
#define GW_TRAINER_SGD_H

#include <stddef.h>
#include <stdint.h>

struct sgd {
    size_t count;
    float *parameters, *gradient, *velocity;
    float learning_rate, momentum, weight_decay;
};

/* velocity = momentum velocity + gradient + weight_decay parameters; then one step against it. */
void sgd_update(const struct sgd *sgd);

/* The share of the peak learning rate at `step`, from 0: a short rise, then a straight fall. */
double sgd_schedule(uint64_t step, uint64_t steps);

#endif
