/* Settings for single clients, from a file such as {"17": {"learning_rate": 0.01, "batch": 8}}. */
#ifndef GW_TRAINER_FEDERATED_OVERRIDES_H
#define GW_TRAINER_FEDERATED_OVERRIDES_H

#include <jansson.h>

#include "trainer/failure.h"

/* How a client trains. The last two are whole numbers. */
struct local_settings {
    double learning_rate, momentum, weight_decay, mu;
    double local_steps, batch;
};

/* Read and check the file. Whatever it returns, the caller gives `*overrides` to json_decref(). */
int overrides_read(json_t **overrides, const char *path, size_t clients, struct failure *failure);

/* `overrides` may be NULL. `client` counts from 0, and those in the file from 1. */
void overrides_apply(const json_t *overrides, size_t client, struct local_settings *settings);

#endif
