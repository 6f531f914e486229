#include "trainer/data/csv/table.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "trainer/data/number.h"

#define VALUE_MAX 1e30

/* The use of one decimal mark in a file. */
struct mark_use {
    size_t line; /* the first, or 0 */
    char example[48];
    bool surely_decimal;
};

struct reading {
    struct table *table;
    const struct layout *layout;
    const struct columns *columns;
    struct failure *failure;
    struct records records;
    struct mark_use point, comma;
    float *row;
};

static int bad_value(struct reading *reading, size_t column)
{
    const struct records *records = &reading->records;
    const char *text = records_field(records, column);
    const char *remedy = "write it in plain digits, or remove the row or the column";
    if (classes_is_missing(text))
        remedy = "fill in missing values, or remove their rows";
    else if (reading->table->rows == 0)
        remedy = "features must be numbers, below one header at most; remove a column of text, or "
                 "name it with --label-column";
    return FAIL_AT(reading->failure, -EINVAL, records, "'%.40s' in %s is not a number; %s", text,
                   layout_column_name(reading->layout, column).text, remedy);
}

static int note_mark(struct reading *reading, const struct number *number, const char *text)
{
    struct mark_use *use = number->mark == '.' ? &reading->point : &reading->comma;
    const struct mark_use *other = number->mark == '.' ? &reading->comma : &reading->point;
    if (other->line)
        return FAIL_AT(reading->failure, -EINVAL, &reading->records,
                       "'%.40s' has another decimal mark than '%s' in line %zu; use one mark, and "
                       "none between thousands",
                       text, other->example, other->line);
    if (!use->line) {
        use->line = reading->records.line;
        snprintf(use->example, sizeof use->example, "%s", text);
    }
    use->surely_decimal |= !number->may_be_thousands;
    return 0;
}

/* Points part thousands only where commas are decimal marks, and so semicolons part fields. */
static int check_marks(const struct reading *reading)
{
    const struct mark_use *use = reading->comma.line ? &reading->comma : &reading->point;
    if (!use->line || use->surely_decimal ||
        (use == &reading->point && reading->layout->dialect.separator != ';'))
        return 0;
    return FAIL(reading->failure, -EINVAL,
                "%s, line %zu: '%s' could have a decimal mark or a mark between thousands, and no "
                "other value tells; save it with commas between fields and only decimal points",
                reading->layout->path, use->line, use->example);
}

static int parse_features(struct reading *reading)
{
    float *out = reading->row;
    for (size_t column = 0; column < reading->layout->width; column++) {
        if (!reading->columns->is_feature[column])
            continue;
        struct number number;
        const char *text = records_field(&reading->records, column);
        if (!number_parse(text, &number))
            return bad_value(reading, column);
        if (fabs(number.value) > VALUE_MAX)
            return FAIL_AT(reading->failure, -EINVAL, &reading->records,
                           "'%.40s' in %s is beyond the limit of %g; scale the column down", text,
                           layout_column_name(reading->layout, column).text, VALUE_MAX);
        int result = number.mark ? note_mark(reading, &number, text) : 0;
        if (result < 0)
            return result;
        *out++ = (float)number.value;
    }
    return 0;
}

static int make_room(struct reading *reading, bool real)
{
    struct table *table = reading->table;
    size_t row_bytes = table->features * (real ? sizeof(float) : 1);
    if ((table->rows + 1) * row_bytes > (size_t)TABLE_GIB_MAX << 30)
        return FAIL_AT(reading->failure, -EFBIG, &reading->records,
                       "the samples go beyond the limit of %d GiB in memory; use a part of them",
                       TABLE_GIB_MAX);
    if (table->rows < table->room && real == table->real)
        return 0;
    table->room = table->rows + table->rows / 2 + 1;
    uint8_t *bytes = realloc(table->values, table->room * row_bytes);
    table->values = bytes ? bytes : table->values;
    uint8_t *labels = realloc(table->labels, table->room);
    table->labels = labels ? labels : table->labels;
    if (!bytes || !labels)
        return FAIL_NO_MEMORY(reading->failure, reading->layout->path);
    /* Backwards, so that no float lands on a byte that is still to be read. */
    for (size_t i = table->rows * table->features; real != table->real && i-- > 0;)
        ((float *)table->values)[i] = bytes[i];
    table->real = real;
    return 0;
}

static int store_row(struct reading *reading, uint8_t label)
{
    struct table *table = reading->table;
    const float *row = reading->row;
    size_t features = table->features;
    bool real = table->real;
    for (size_t i = 0; i < features; i++) {
        real = real || row[i] < 0 || row[i] > UINT8_MAX || row[i] != (float)(int)row[i];
        table->largest = fabsf(row[i]) > table->largest ? fabsf(row[i]) : table->largest;
    }
    int result = make_room(reading, real);
    if (result < 0)
        return result;
    if (real) {
        memcpy((float *)table->values + table->rows * features, row, features * sizeof *row);
    } else {
        uint8_t *bytes = (uint8_t *)table->values + table->rows * features;
        for (size_t i = 0; i < features; i++)
            bytes[i] = (uint8_t)row[i];
    }
    table->labels[table->rows++] = label;
    return 0;
}

static int read_rows(struct reading *reading)
{
    const struct layout *layout = reading->layout;
    size_t rows_before = reading->table->rows;
    int result;
    while ((result = layout_next_sample(layout, &reading->records, reading->failure)) > 0) {
        result = parse_features(reading);
        if (result == 0)
            result = classes_index(&reading->table->classes, layout, &reading->records,
                                   reading->columns->label, reading->failure);
        if (result >= 0)
            result = store_row(reading, (uint8_t)result);
        if (result < 0)
            return result;
    }
    if (result == 0 && reading->table->rows == rows_before)
        return FAIL(reading->failure, -EINVAL,
                    "%s holds no samples after its header in line %zu; save it again", layout->path,
                    layout->header_line);
    return result < 0 ? result : check_marks(reading);
}

int table_append(struct table *table, const struct layout *layout, const struct columns *columns,
                 struct failure *failure)
{
    table->features = columns->features;
    struct reading reading = {
        .table = table, .layout = layout, .columns = columns, .failure = failure};
    reading.row = calloc(table->features, sizeof *reading.row);
    if (!reading.row)
        return FAIL_NO_MEMORY(failure, layout->path);
    int result = records_open(&reading.records, layout->path, layout->dialect, failure);
    if (result == 0)
        result = read_rows(&reading);
    records_close(&reading.records);
    free(reading.row);
    return result;
}

void table_row(const struct table *table, size_t row, bool real, void *out)
{
    size_t row_bytes = table->features * (table->real ? sizeof(float) : 1);
    const uint8_t *bytes = (const uint8_t *)table->values + row * row_bytes;
    if (real == table->real)
        memcpy(out, bytes, row_bytes);
    else
        for (size_t i = 0; i < table->features; i++)
            ((float *)out)[i] = bytes[i];
}

void table_free(struct table *table)
{
    free(table->values);
    free(table->labels);
}
