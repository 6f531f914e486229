/* Turns the labels of CSV files, numbers or text, into the numbers of classes. */
#ifndef GW_TRAINER_DATA_CSV_CLASSES_H
#define GW_TRAINER_DATA_CSV_CLASSES_H

#include "trainer/data/csv/layout.h"
#include "trainer/data/dataset.h"

enum {
    CLASSES_MAX = 256,
    LABEL_BYTES_MAX = 200,
};

struct label {
    char text[LABEL_BYTES_MAX + 1];
    bool is_number;
    double value;
    size_t first_line, rows;
    uint8_t class; /* after classes_finish() */
};

struct classes {
    size_t count;
    struct label labels[CLASSES_MAX]; /* in the order of their first rows */
    bool finished;
};

/* Returns the index of the row's label, which is added unless the classes are finished. */
int classes_index(struct classes *classes, const struct layout *layout,
                  const struct records *records, size_t column, struct failure *failure);

/* After the training file: check the labels, number them, and describe them in `data`. */
int classes_finish(struct classes *classes, const struct layout *layout, size_t column,
                   struct dataset *data, struct failure *failure);

/* A label that only one row has, and so may be a slip of the pen; or NULL. */
const struct label *classes_lone_label(const struct classes *classes);

/* Whether the text is one of the ways in which programs write that a value is absent. */
bool classes_is_missing(const char *text);

/* A column in which few values repeat holds measurements or names, and no classes. */
static inline bool classes_are_few(size_t distinct, size_t rows)
{
    return distinct <= 10 || distinct <= rows / 2;
}

#endif
