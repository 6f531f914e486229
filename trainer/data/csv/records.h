/* The rows of a CSV file as text, without blank rows and comments. libcsv splits the fields. */
#ifndef GW_TRAINER_DATA_CSV_RECORDS_H
#define GW_TRAINER_DATA_CSV_RECORDS_H

#include <csv.h>

#include "trainer/data/stream.h"

enum {
    CSV_GIB_MAX = 2,
    CSV_ROW_BYTES_MAX = 8 << 20,
    CSV_COLUMNS_MAX = 1 << 20,
    CSV_GAP_LINES_MAX = 100000,
};

struct dialect {
    char separator;
    size_t uncommented_line; /* a row in spite of its #, as NumPy writes a header; or 0 */
    bool starts_with_name;   /* any text may be in the first column */
    size_t width;            /* of a sample, once that is known */
};

struct records {
    /* The present row: */
    size_t line;
    size_t count;        /* of its fields, without empty ones at the end */
    size_t comment_line; /* of the last comment before it, or 0 */

    struct stream stream;
    struct dialect dialect;
    struct csv_parser parser;
    char *input; /* from `start` to `end` it is read, and not yet parsed */
    size_t input_room, start, end, lines_read;
    bool at_end, after_return;
    char *text; /* the fields, each ended by a NUL */
    uint32_t *offsets;
    size_t room, text_used, fields_seen;
    bool row_ended;
};

/* Call records_close() whatever this returns. */
int records_open(struct records *records, const char *path, struct dialect dialect,
                 struct failure *failure);

/* Returns 1, or 0 at the end of the file, or a failure: -EBADMSG if the quotes are wrong. */
int records_next(struct records *records, struct failure *failure);

static inline const char *records_field(const struct records *records, size_t index)
{
    return index < records->count ? records->text + records->offsets[index] : "";
}

void records_close(struct records *records);

/* Describe a failure in the present row. */
#define FAIL_AT(failure, code, records, format, ...)                                               \
    FAIL(failure, code, "%s, line %zu: " format, (records)->stream.path, (records)->line,          \
         ##__VA_ARGS__)

#endif
