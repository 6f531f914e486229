/* One rank's share of a labelled data set. It is kept as bytes, and converted batch by batch. */
#ifndef GW_TRAINER_DATA_DATASET_H
#define GW_TRAINER_DATA_DATASET_H

#include <stddef.h>
#include <stdint.h>

#include "trainer/failure.h"

struct dataset_request {
    const char *folder;
    size_t training_limit, test_limit; /* use the first so many samples; 0 for all */
    uint64_t seed;
    int rank, ranks;
};

struct samples {
    size_t total; /* over all ranks */
    size_t count; /* on this rank */
    uint8_t *images;
    uint8_t *labels;
    uint32_t checksum; /* of all ranks' samples, to tell whether they read the same files */
};

struct dataset {
    size_t features; /* bytes in an image */
    size_t classes;
    struct samples training, test;
    float *mean; /* of each feature, over all ranks' training images */
    float scale; /* gives those images a variance of 1 */
};

/*
 * Deal the samples out at random, in shares that differ by one at most, and keep this rank's. Every
 * rank gets a training sample, or this fails. Call dataset_free() whatever it returns.
 */
int dataset_load(struct dataset *data, const struct dataset_request *request,
                 struct failure *failure);

/* Write one sample's `features` inputs, centred and scaled. */
void dataset_inputs(const struct dataset *data, const struct samples *samples, size_t index,
                    float *inputs);

void dataset_free(struct dataset *data);

#endif
