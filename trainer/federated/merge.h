/* Folds the clients' changes into one sum as they arrive, and moves the server's model by it. */
#ifndef GW_TRAINER_FEDERATED_MERGE_H
#define GW_TRAINER_FEDERATED_MERGE_H

#include "trainer/federated/settings.h"

struct merge {
    const struct federated_settings *settings;
    size_t count;
    double *sum;
    double weight, most_weight;
    double *first_moment, *second_moment; /* FedYogi's, or NULL */
};

/* False if memory ran out. Call merge_close() either way. */
bool merge_open(struct merge *merge, const struct federated_settings *settings, size_t count,
                bool yogi);
void merge_close(struct merge *merge);

/* Begin a round whose weights, which are whole numbers, add up to `most_weight` at most. */
void merge_begin(struct merge *merge, double most_weight);

/* The order of the calls does not change the sum's bits. False, and no change, unless finite. */
bool merge_add(struct merge *merge, const float *change, double weight);

/* After at least one change. False if the parameters have overflowed. */
bool merge_apply(struct merge *merge, float *parameters);

#endif
