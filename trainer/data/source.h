/* What the reader of a format gives: all labels at once, and then the samples one by one. */
#ifndef GW_TRAINER_DATA_SOURCE_H
#define GW_TRAINER_DATA_SOURCE_H

#include "trainer/data/dataset.h"

enum data_split {
    DATA_TRAINING,
    DATA_TEST,
    DATA_SPLITS,
};

struct source {
    size_t counts[DATA_SPLITS];
    uint8_t *labels[DATA_SPLITS]; /* from malloc */
    bool separate_scales;         /* the features are not pixels, and may have different units */
    void *reader;
    /* Each split's samples are asked for in order, and perhaps not to the end. */
    int (*read)(void *reader, enum data_split split, size_t index, void *sample,
                struct failure *failure);
    void (*close)(void *reader);
};

/*
 * These also fill in the description of `data`, from `origin` to `class_names`. Whatever they
 * return, the caller frees the labels, and closes the reader if there is one.
 */
int idx_source_open(struct source *source, struct dataset *data,
                    const struct dataset_request *request, struct failure *failure);
int cifar_source_open(struct source *source, struct dataset *data,
                      const struct dataset_request *request, struct failure *failure);
int csv_source_open(struct source *source, struct dataset *data,
                    const struct dataset_request *request, struct failure *failure);

#endif
