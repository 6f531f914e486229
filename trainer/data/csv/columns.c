#include "trainer/data/csv/columns.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "trainer/data/csv/classes.h"
#include "trainer/data/number.h"
#include "trainer/image.h"

enum {
    /* A first column that counts through so many rows, or through a shorter file, is an index. */
    INDEX_ROWS = CLASSES_MAX + 1,
    INDEX_ROWS_LEAST = 20,
};

/* What the values of a column say about its being the labels. */
struct candidate {
    size_t column;
    bool possible;
    size_t rows, zeros, distinct;
    double values[CLASSES_MAX];
};

static bool is_index_name(const char *name, size_t column)
{
    return (column == 0 && !*name) || strcasecmp(name, "id") == 0 ||
           strcasecmp(name, "index") == 0 || strncasecmp(name, "Unnamed: 0", 10) == 0;
}

/* Returns whether the first column goes 0, 1, 2 or 1, 2, 3 and so on, or a failure. */
static int first_column_counts(const struct layout *layout, struct failure *failure)
{
    struct records records;
    struct number number;
    size_t rows = 0;
    double first = 0;
    int result = records_open(&records, layout->path, layout->dialect, failure);
    while (result >= 0 && (result = layout_next_sample(layout, &records, failure)) > 0) {
        if (!number_parse(records_field(&records, 0), &number))
            break;
        first = rows == 0 ? number.value == 1 : first;
        if (number.value != first + (double)rows || ++rows == INDEX_ROWS)
            break;
    }
    records_close(&records);
    return result < 0 ? result : rows == INDEX_ROWS || (result == 0 && rows >= INDEX_ROWS_LEAST);
}

static int leave_out_indices(struct columns *columns, const struct layout *layout,
                             struct failure *failure)
{
    int counts = first_column_counts(layout, failure);
    for (size_t i = 0; i < layout->width; i++)
        columns->is_feature[i] =
            !(i == 0 && counts) && !(layout->names && is_index_name(layout->names[i], i));
    return counts < 0 ? counts : 0;
}

static int label_by_name(struct columns *columns, const struct layout *layout,
                         struct failure *failure)
{
    for (size_t i = 0; layout->names && i < layout->width; i++) {
        if (!layout_is_label_name(layout, layout->names[i]))
            continue;
        if (columns->label != NO_COLUMN)
            return FAIL(failure, -EINVAL,
                        "%s, line %zu: both %s and %s are named like labels; remove one, or "
                        "choose with --label-column",
                        layout->path, layout->header_line,
                        layout_column_name(layout, columns->label).text,
                        layout_column_name(layout, i).text);
        columns->label = i;
    }
    return 0;
}

static int label_by_flag(struct columns *columns, const struct layout *layout,
                         struct failure *failure)
{
    struct number number;
    int result = 0;
    if (!number_parse(layout->label_column, &number))
        result = label_by_name(columns, layout, failure);
    else if (number.value >= 1 && number.value <= (double)layout->width && !number.mark)
        columns->label = (size_t)number.value - 1;
    if (result < 0 || columns->label != NO_COLUMN)
        return result;
    return FAIL(
        failure, -EINVAL,
        "%s, line %zu: there is no column '%s'; give --label-column %sa number from 1 to %zu",
        layout->path, layout->names ? layout->header_line : layout->first_line,
        layout->label_column, layout->names ? "a name from this line, or " : "", layout->width);
}

static int label_by_text(struct columns *columns, const struct layout *layout,
                         const struct records *records, struct failure *failure)
{
    for (size_t i = 0; i < records->count; i++) {
        struct number number;
        const char *text = records_field(records, i);
        if (!columns->is_feature[i] || number_parse(text, &number) || classes_is_missing(text))
            continue;
        if (columns->label != NO_COLUMN)
            return FAIL_AT(failure, -EINVAL, records,
                           "both '%.40s' in %s and '%.40s' in %s are text, which only a label may "
                           "be; write features as numbers, or remove their columns",
                           records_field(records, columns->label),
                           layout_column_name(layout, columns->label).text, text,
                           layout_column_name(layout, i).text);
        columns->label = i;
    }
    return 1;
}

/* Text is passed over here: reading the table names it, whichever column is chosen. */
static void observe(struct candidate *candidate, const struct records *records)
{
    struct number number;
    if (!candidate->possible || !number_parse(records_field(records, candidate->column), &number))
        return;
    candidate->rows++;
    candidate->zeros += number.value == 0;
    for (size_t i = 0; i < candidate->distinct; i++)
        if (candidate->values[i] == number.value)
            return;
    candidate->possible = candidate->distinct < CLASSES_MAX && number.value == floor(number.value);
    if (candidate->possible)
        candidate->values[candidate->distinct++] = number.value;
}

static bool could_be_labels(const struct candidate *end)
{
    return end->possible && end->distinct > 1 && classes_are_few(end->distinct, end->rows);
}

/* Text in the midst of the features may be a feature too, such as True and False. */
static int check_ends_hold_no_labels(const struct columns *columns, const struct layout *layout,
                                     const struct candidate ends[2], struct failure *failure)
{
    for (size_t i = 0; i < 2; i++)
        if (could_be_labels(&ends[i]))
            return FAIL(failure, -EINVAL,
                        "%s, line %zu: both the text in %s and the numbers in %s could be the "
                        "labels; choose with --label-column, and write features as numbers",
                        layout->path, layout->names ? layout->header_line : layout->first_line,
                        layout_column_name(layout, columns->label).text,
                        layout_column_name(layout, ends[i].column).text);
    return 0;
}

static int choose_an_end(struct columns *columns, const struct layout *layout,
                         struct candidate ends[2], struct failure *failure)
{
    size_t pixels = ends[1].column - ends[0].column;
    bool is_picture = pixels >= CSV_PIXELS_LEAST && image_square(pixels).channels;
    for (size_t i = 0; i < 2; i++)
        ends[i].possible = could_be_labels(&ends[i]);
    /* The corner of a picture is nearly always background. */
    for (size_t i = 0; is_picture && ends[0].possible && ends[1].possible && i < 2; i++)
        if (ends[i].zeros > ends[i].rows / 10 * 9 && ends[1 - i].zeros <= ends[i].rows / 10 * 9)
            ends[i].possible = false;
    if (ends[0].possible == ends[1].possible)
        return FAIL(
            failure, -EINVAL,
            "%s, line %zu: no column is named label, target or class, and %s %s %s %s "
            "could hold the labels; choose one with --label-column",
            layout->path, layout->names ? layout->header_line : layout->first_line,
            ends[0].possible ? "both" : "neither", layout_column_name(layout, ends[0].column).text,
            ends[0].possible ? "and" : "nor", layout_column_name(layout, ends[1].column).text);
    columns->label = ends[ends[1].possible].column;
    return 0;
}

static int label_by_values(struct columns *columns, const struct layout *layout,
                           struct failure *failure)
{
    struct candidate ends[2] = {{.column = !columns->is_feature[0], .possible = true},
                                {.column = layout->width - 1, .possible = true}};
    ends[1].column -= !columns->is_feature[ends[1].column] && ends[1].column > ends[0].column;
    struct records records;
    int result = records_open(&records, layout->path, layout->dialect, failure);
    if (result == 0)
        result = layout_next_sample(layout, &records, failure);
    if (result == 0) /* without a sample any column will do, as reading the table refuses it */
        columns->label = 0;
    if (result > 0)
        result = label_by_text(columns, layout, &records, failure);
    bool in_doubt = columns->label == NO_COLUMN ||
                    (columns->label > ends[0].column && columns->label < ends[1].column);
    for (; result > 0 && in_doubt; result = layout_next_sample(layout, &records, failure)) {
        observe(&ends[0], &records);
        observe(&ends[1], &records);
    }
    records_close(&records);
    if (result < 0)
        return result;
    if (columns->label != NO_COLUMN)
        return check_ends_hold_no_labels(columns, layout, ends, failure);
    return choose_an_end(columns, layout, ends, failure);
}

static int begin(struct columns *columns, const struct layout *layout, struct failure *failure)
{
    *columns = (struct columns){NO_COLUMN, calloc(layout->width, sizeof(bool)), 0};
    return columns->is_feature ? 0 : FAIL_NO_MEMORY(failure, layout->path);
}

int columns_choose(struct columns *columns, const struct layout *layout, struct failure *failure)
{
    int result = begin(columns, layout, failure);
    if (result == 0)
        result = leave_out_indices(columns, layout, failure);
    if (result == 0)
        result = (layout->label_column ? label_by_flag : label_by_name)(columns, layout, failure);
    if (result == 0 && columns->label == NO_COLUMN)
        result = label_by_values(columns, layout, failure);
    if (result < 0)
        return result;
    columns->is_feature[columns->label] = false;
    for (size_t i = 0; i < layout->width; i++)
        columns->features += columns->is_feature[i];
    if (columns->features == 0)
        return FAIL(failure, -EINVAL,
                    "%s, line %zu: there is only a label and an index; add columns of features",
                    layout->path, layout->first_line);
    return 0;
}

static size_t next_feature(const struct columns *columns, size_t width, size_t column)
{
    while (column < width && !columns->is_feature[column])
        column++;
    return column;
}

static int follow_names(struct columns *columns, const struct layout *layout,
                        const struct columns *training, const struct layout *model,
                        struct failure *failure)
{
    size_t expected = next_feature(training, model->width, 0);
    for (size_t i = 0; i < layout->width; i++) {
        const char *name = layout->names[i];
        /* A feature may have the label's name. */
        bool in_labels_place = layout->width == model->width && i == training->label &&
                               strcasecmp(name, model->names[i]) == 0;
        if (!in_labels_place && expected < model->width &&
            strcasecmp(name, model->names[expected]) == 0) {
            columns->is_feature[i] = true;
            expected = next_feature(training, model->width, expected + 1);
        } else if (in_labels_place || (columns->label == NO_COLUMN &&
                                       strcasecmp(name, model->names[training->label]) == 0)) {
            columns->label = i;
        } else if (!is_index_name(name, i) &&
                   (training->is_feature[0] || strcasecmp(name, model->names[0]) != 0)) {
            return FAIL(failure, -EINVAL,
                        "%s, line %zu: %s is not the next feature of %s; give both files the same "
                        "columns in the same order",
                        layout->path, layout->header_line, layout_column_name(layout, i).text,
                        model->path);
        }
    }
    if (expected < model->width)
        return FAIL(failure, -EINVAL, "%s, line %zu: %s of %s is missing; add it", layout->path,
                    layout->header_line, layout_column_name(model, expected).text, model->path);
    return 0;
}

int columns_follow(struct columns *columns, const struct layout *layout,
                   const struct columns *training, const struct layout *training_layout,
                   struct failure *failure)
{
    int result = begin(columns, layout, failure);
    if (result < 0)
        return result;
    columns->features = training->features;
    if (layout->names && training_layout->names)
        return follow_names(columns, layout, training, training_layout, failure);
    if (layout->width != training_layout->width)
        return FAIL(failure, -EINVAL,
                    "%s, line %zu: there are %zu columns, but %s has %zu; if this file has no "
                    "labels, give --data the other one alone",
                    layout->path, layout->first_line, layout->width, training_layout->path,
                    training_layout->width);
    columns->label = training->label;
    memcpy(columns->is_feature, training->is_feature, layout->width * sizeof(bool));
    return 0;
}
