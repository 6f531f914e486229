/* One rank's share of a labelled data set. It is kept as read, and scaled batch by batch. */
#ifndef GW_TRAINER_DATA_DATASET_H
#define GW_TRAINER_DATA_DATASET_H

#include <stddef.h>
#include <stdint.h>

#include "trainer/data/partition.h"
#include "trainer/failure.h"
#include "trainer/image.h"

#define DATA_DEFAULT_FOLDER "/usr/share/datasets/fashion-mnist"

struct dataset_request {
    const char *path;                  /* a folder, or one CSV file */
    size_t training_limit, test_limit; /* use the first so many samples; 0 for all */
    uint64_t seed;
    int rank, ranks;
    struct partition partition; /* of the training samples */
    const char *label_column;   /* for CSV: a name, a number from 1, or NULL */
    bool uncentred;             /* scale pixels to at most 1, and no more */
    bool labels_only;           /* read all, but keep no sample's values */
};

struct samples {
    size_t total; /* over all ranks */
    size_t count; /* on this rank */
    struct share_range shares;
    void *values; /* `features` bytes or floats per sample */
    uint8_t *labels;
    uint32_t checksum; /* of all ranks' samples, to tell whether they read the same files */
};

struct dataset {
    char origin[384]; /* the format, and what the reader decided, in words for the user */
    size_t features;
    bool real; /* they are floats, and not bytes */
    struct image_shape image;
    size_t classes;
    char **class_names; /* NULL if the files' labels are the classes' numbers */

    struct samples training, test;

    /* Over all ranks' training samples, (value - mean) * scale has mean 0 and variance 1. */
    float *mean;
    float scale;
    float *scales; /* one per feature, in place of `scale`, which is then 1; NULL for pixels */
};

/*
 * Read the files and keep this rank's share. Every rank gets a training sample, or this fails. Call
 * dataset_free() whatever it returns.
 */
int dataset_load(struct dataset *data, const struct dataset_request *request,
                 struct failure *failure);

/* Write one sample's `features` inputs, centred and scaled. */
void dataset_inputs(const struct dataset *data, const struct samples *samples, size_t index,
                    float *inputs);

void dataset_free(struct dataset *data);

#endif
