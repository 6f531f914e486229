#include "trainer/data/csv/classes.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "trainer/data/number.h"

#define CHOOSE "if the labels are in another column, name it with --label-column"

bool classes_is_missing(const char *text)
{
    static const char *const words[] = {"",    "?",    "NA",       "N/A",       "<NA>", "NaN",
                                        "inf", "-inf", "Infinity", "-Infinity", "null"};
    for (size_t i = 0; i < sizeof words / sizeof words[0]; i++)
        if (strcasecmp(text, words[i]) == 0)
            return true;
    return *text == '#' && (strcmp(text, "#N/A") == 0 || strchr("!?", text[strlen(text) - 1]));
}

static bool has_control_characters(const char *text)
{
    for (; *text; text++)
        if ((unsigned char)*text < ' ' || *text == 0x7f)
            return true;
    return false;
}

static int parse_label(struct label *label, const struct layout *layout,
                       const struct records *records, size_t column, struct failure *failure)
{
    const char *text = records_field(records, column);
    text += strspn(text, " ");
    size_t length = strlen(text);
    while (length > 0 && text[length - 1] == ' ')
        length--;
    if (length > LABEL_BYTES_MAX || has_control_characters(text))
        return FAIL_AT(
            failure, -EINVAL, records,
            "the label '%.40s' in %s has control characters or is beyond the limit of %d "
            "bytes; correct it",
            text, layout_column_name(layout, column).text, LABEL_BYTES_MAX);
    *label = (struct label){.first_line = records->line};
    memcpy(label->text, text, length);
    if (classes_is_missing(label->text))
        return FAIL_AT(failure, -EINVAL, records,
                       "the label in %s is missing ('%s'); fill it in, or remove the row",
                       layout_column_name(layout, column).text, label->text);
    struct number number;
    label->is_number = number_parse(label->text, &number);
    label->value = label->is_number ? number.value : 0;
    return 0;
}

/* Numbers by value, and then text by its bytes. */
static int compare(const struct label *a, const struct label *b)
{
    if (a->is_number != b->is_number)
        return a->is_number ? -1 : 1;
    return a->is_number ? (a->value > b->value) - (a->value < b->value) : strcmp(a->text, b->text);
}

static size_t length_without_stop(const char *text)
{
    size_t length = strlen(text);
    return length - (text[length - 1] == '.');
}

/* Single letters are exempt: in handwriting, a and A are two classes. */
static bool is_respelling(const struct label *a, const struct label *b)
{
    size_t length = length_without_stop(a->text);
    return length > 1 && length == length_without_stop(b->text) &&
           strncasecmp(a->text, b->text, length) == 0;
}

static int add(struct classes *classes, const struct label *label, const struct layout *layout,
               const struct records *records, size_t column, struct failure *failure)
{
    for (size_t i = 0; i < classes->count; i++)
        if (is_respelling(label, &classes->labels[i]))
            return FAIL_AT(
                failure, -EINVAL, records,
                "the label '%s' is nearly the same as '%s'; spell them alike, or plainly "
                "apart",
                label->text, classes->labels[i].text);
    if (classes->finished)
        return FAIL_AT(failure, -EINVAL, records,
                       "no training sample has the label '%s'; take both files from the same data "
                       "set",
                       label->text);
    if (classes->count == CLASSES_MAX)
        return FAIL_AT(failure, -EINVAL, records, "%s goes beyond the limit of %d classes; " CHOOSE,
                       layout_column_name(layout, column).text, CLASSES_MAX);
    classes->labels[classes->count++] = *label;
    return 0;
}

int classes_index(struct classes *classes, const struct layout *layout,
                  const struct records *records, size_t column, struct failure *failure)
{
    struct label label;
    int result = parse_label(&label, layout, records, column, failure);
    if (result < 0)
        return result;
    size_t index = 0;
    while (index < classes->count && compare(&label, &classes->labels[index]) != 0)
        index++;
    if (index == classes->count)
        result = add(classes, &label, layout, records, column, failure);
    if (result < 0)
        return result;
    classes->labels[index].rows++;
    return (int)index;
}

/* A header that was taken for a sample, the reverse, or a word among numbers. */
static int check_strays(const struct classes *classes, const struct layout *layout, size_t column,
                        struct failure *failure)
{
    size_t numbers = 0;
    for (size_t i = 0; i < classes->count; i++)
        numbers += classes->labels[i].is_number;
    for (size_t i = 0; i < classes->count; i++) {
        const struct label *label = &classes->labels[i];
        if (label->is_number)
            continue;
        if (!layout->names && i == 0 && label->rows == 1)
            return FAIL(failure, -EINVAL,
                        "%s, line %zu: '%s' is the label of this row alone, so the row could be a "
                        "header; if it is, give that name to --label-column, and if not, add one",
                        layout->path, label->first_line, label->text);
        if (layout->names && strcmp(label->text, layout->names[column]) == 0)
            return FAIL(
                failure, -EINVAL,
                "%s, line %zu: '%s' was read as a column's name, but is a label in line %zu; "
                "give the file a header with other names",
                layout->path, layout->header_line, label->text, label->first_line);
        if (numbers > 1 && numbers + 1 == classes->count)
            return FAIL(failure, -EINVAL,
                        "%s, line %zu: '%s' is the only text among the numbers of %s; correct it",
                        layout->path, label->first_line, label->text,
                        layout_column_name(layout, column).text);
    }
    return 0;
}

static int check_variety(const struct classes *classes, const struct layout *layout, size_t column,
                         struct failure *failure)
{
    size_t rows = 0;
    for (size_t i = 0; i < classes->count; i++)
        rows += classes->labels[i].rows;
    if (classes->count < 2)
        return FAIL(
            failure, -EINVAL,
            "%s: from line %zu on, every label in %s is '%s', and training needs two classes "
            "or more; " CHOOSE,
            layout->path, layout->first_line, layout_column_name(layout, column).text,
            classes->labels[0].text);
    if (!classes_are_few(classes->count, rows))
        return FAIL(failure, -EINVAL,
                    "%s: from line %zu on, %s has %zu different values in %zu rows, which are too "
                    "many for classes; " CHOOSE,
                    layout->path, layout->first_line, layout_column_name(layout, column).text,
                    classes->count, rows);
    return 0;
}

static bool is_class_number(const struct label *label)
{
    return label->is_number && label->value >= 0 && label->value < CLASSES_MAX &&
           label->value == floor(label->value);
}

static int number_in_order(struct classes *classes, struct dataset *data, struct failure *failure)
{
    data->classes = classes->count;
    data->class_names = calloc(classes->count, sizeof *data->class_names);
    for (size_t i = 0; i < classes->count; i++) {
        struct label *label = &classes->labels[i];
        for (size_t j = 0; j < classes->count; j++)
            label->class += compare(&classes->labels[j], label) < 0;
        if (!data->class_names || !(data->class_names[label->class] = strdup(label->text)))
            return FAIL_NO_MEMORY(failure, "the names of the classes");
    }
    return 0;
}

int classes_finish(struct classes *classes, const struct layout *layout, size_t column,
                   struct dataset *data, struct failure *failure)
{
    int result = check_strays(classes, layout, column, failure);
    if (result == 0)
        result = check_variety(classes, layout, column, failure);
    if (result < 0)
        return result;
    classes->finished = true;
    for (size_t i = 0; i < classes->count; i++)
        if (!is_class_number(&classes->labels[i]))
            return number_in_order(classes, data, failure);
    for (size_t i = 0; i < classes->count; i++) {
        struct label *label = &classes->labels[i];
        label->class = (uint8_t)label->value;
        data->classes = label->class < data->classes ? data->classes : (size_t)label->class + 1;
    }
    return 0;
}

const struct label *classes_lone_label(const struct classes *classes)
{
    for (size_t i = 0; i < classes->count; i++)
        if (classes->labels[i].rows == 1)
            return &classes->labels[i];
    return NULL;
}
