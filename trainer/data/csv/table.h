/* The samples of CSV files, in memory: as bytes while every value is one, and else as floats. */
#ifndef GW_TRAINER_DATA_CSV_TABLE_H
#define GW_TRAINER_DATA_CSV_TABLE_H

#include "trainer/data/csv/classes.h"
#include "trainer/data/csv/columns.h"

enum {
    TABLE_GIB_MAX = 1,
};

/* Starts as zeros. */
struct table {
    size_t features, rows, room;
    bool real;
    float largest; /* of the values' magnitudes */
    void *values;
    uint8_t *labels; /* indices into classes.labels */
    struct classes classes;
};

/* Add the samples of a file, of which there must be one at least. */
int table_append(struct table *table, const struct layout *layout, const struct columns *columns,
                 struct failure *failure);

/* Write a row as floats if `real`, which it must be if the table is, and else as bytes. */
void table_row(const struct table *table, size_t row, bool real, void *out);

void table_free(struct table *table);

#endif
