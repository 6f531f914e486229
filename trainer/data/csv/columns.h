/* Which column of a CSV file holds the labels, and which only number the rows. */
#ifndef GW_TRAINER_DATA_CSV_COLUMNS_H
#define GW_TRAINER_DATA_CSV_COLUMNS_H

#include "trainer/data/csv/layout.h"

#define NO_COLUMN SIZE_MAX

enum {
    CSV_PIXELS_LEAST = 64, /* fewer features are seldom a picture */
};

struct columns {
    size_t label;
    bool *is_feature; /* for each column; from malloc, even after a failure */
    size_t features;
};

/* For the training file. */
int columns_choose(struct columns *columns, const struct layout *layout, struct failure *failure);

/* For the test file. The label is NO_COLUMN if it has the features alone, as in a competition. */
int columns_follow(struct columns *columns, const struct layout *layout,
                   const struct columns *training, const struct layout *training_layout,
                   struct failure *failure);

#endif
