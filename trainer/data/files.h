/* Finds the four files of a data set in a folder, under the names that they usually have. */
#ifndef GW_TRAINER_DATA_FILES_H
#define GW_TRAINER_DATA_FILES_H

#include <limits.h>

#include "trainer/failure.h"

#define DATA_DEFAULT_FOLDER "/usr/share/datasets/fashion-mnist"

enum data_split {
    DATA_TRAINING,
    DATA_TEST,
};

enum data_content {
    DATA_IMAGES,
    DATA_LABELS,
};

int data_file_find(const char *folder, enum data_split split, enum data_content content,
                   char path[PATH_MAX], struct failure *failure);

#endif
