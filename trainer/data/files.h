/* Finds the files of a data set in a folder, under the names that they usually have. */
#ifndef GW_TRAINER_DATA_FILES_H
#define GW_TRAINER_DATA_FILES_H

#include <limits.h>

#include "trainer/data/source.h"

enum data_format {
    DATA_IDX,
    DATA_CIFAR,
    DATA_CSV,
};

enum data_content {
    DATA_IMAGES,
    DATA_LABELS,
};

enum {
    CIFAR_BATCHES_MAX = 99,
};

/* Returns an enum data_format, or a failure. Whatever is not a folder is taken for CSV. */
int data_format_of(const char *path, struct failure *failure);

int data_find_idx(const char *folder, enum data_split split, enum data_content content,
                  char path[PATH_MAX], struct failure *failure);

/* Batch 0 holds the test samples. Returns 1, or 0 past the last training batch, or a failure. */
int data_find_cifar(const char *folder, int batch, char path[PATH_MAX], struct failure *failure);

/* `path` is a file or a folder. The test file's path is empty if there is none. */
int data_find_csv(const char *path, char paths[DATA_SPLITS][PATH_MAX], struct failure *failure);

#endif
