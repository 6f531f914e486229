/* How a CSV file is written: its separator, its header, and where its samples start. */
#ifndef GW_TRAINER_DATA_CSV_LAYOUT_H
#define GW_TRAINER_DATA_CSV_LAYOUT_H

#include "trainer/data/csv/records.h"

struct layout {
    const char *path;
    const char *label_column; /* as the user gave it, or NULL */
    struct dialect dialect;
    size_t width;
    size_t header_line; /* 0 if there is no header */
    char **names;       /* NULL likewise */
    size_t first_line;  /* of the samples */
};

/* The two strings must outlast the layout. Call layout_free() whatever this returns. */
int layout_survey(struct layout *layout, const char *path, const char *label_column,
                  struct failure *failure);
void layout_free(struct layout *layout);

/* Like records_next(), but passes over what precedes the samples, and checks the row's width. */
int layout_next_sample(const struct layout *layout, struct records *records,
                       struct failure *failure);

/* Whether a column of this name holds the labels. */
bool layout_is_label_name(const struct layout *layout, const char *name);

struct column_name {
    char text[72];
};

/* Such as "column 3 ('age')". */
struct column_name layout_column_name(const struct layout *layout, size_t column);

#endif
