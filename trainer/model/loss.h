/* Softmax and cross-entropy. */
#ifndef GW_TRAINER_MODEL_LOSS_H
#define GW_TRAINER_MODEL_LOSS_H

#include <stddef.h>
#include <stdint.h>

/* Sums over samples. */
struct score {
    double loss;
    double correct;
};

/*
 * Score `count` rows of logits, and replace them with the gradient of the mean loss. The loss is
 * not finite if a logit is not.
 */
struct score loss_cross_entropy(float *logits, const uint8_t *labels, size_t count, size_t classes);

#endif
