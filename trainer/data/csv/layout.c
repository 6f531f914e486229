#include "trainer/data/csv/layout.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "trainer/data/number.h"

enum {
    SURVEYED_ROWS = 100,
    SURE_SEQUENCE = 5, /* so many values that count up are no sample */
    JOINED_LEAST = 3,  /* as 0,1,0 is a usual sample */
};

/* What the first rows look like with one separator. */
struct trial {
    size_t numeric_rows; /* half of whose fields are numbers, or more */
    size_t split_rows;
    size_t widths[SURVEYED_ROWS];
};

static size_t count_numbers(const struct records *records)
{
    size_t count = 0;
    struct number number;
    for (size_t i = 0; i < records->count; i++)
        count += number_parse(records_field(records, i), &number);
    return count;
}

static int try_separator(struct trial *trial, const char *path, char separator,
                         struct failure *failure)
{
    struct records records;
    *trial = (struct trial){0};
    int result = records_open(&records, path, (struct dialect){.separator = separator}, failure);
    for (size_t row = 0; result >= 0 && row < SURVEYED_ROWS; row++) {
        result = records_next(&records, failure);
        if (result <= 0)
            break;
        if (records.count < 2)
            continue;
        trial->widths[trial->split_rows++] = records.count;
        trial->numeric_rows += 2 * count_numbers(&records) >= records.count;
    }
    records_close(&records);
    return result < 0 ? result : 0;
}

static size_t usual_width(const struct trial *trial)
{
    size_t width = 0, most = 0;
    for (size_t i = 0; i < trial->split_rows; i++) {
        size_t alike = 0;
        for (size_t j = 0; j < trial->split_rows; j++)
            alike += trial->widths[j] == trial->widths[i];
        if (alike > most || (alike == most && trial->widths[i] > width)) {
            most = alike;
            width = trial->widths[i];
        }
    }
    return width;
}

/* A tie goes to the earlier one: commas between tabs or semicolons are decimal marks. */
static int choose_separator(struct layout *layout, struct failure *failure)
{
    size_t best = 0;
    bool quotes_always_wrong = true;
    for (const char *separator = "\t;,| "; *separator; separator++) {
        struct trial trial;
        int result = try_separator(&trial, layout->path, *separator, failure);
        if (result < 0 && result != -EBADMSG)
            return result;
        quotes_always_wrong &= result < 0;
        size_t score = trial.numeric_rows * (SURVEYED_ROWS + 1) + trial.split_rows;
        if (score > best) {
            best = score;
            layout->dialect.separator = *separator;
            layout->width = usual_width(&trial);
        }
    }
    if (best > 0)
        return 0;
    if (quotes_always_wrong)
        return -EBADMSG;
    return FAIL(failure, -EINVAL,
                "%s holds no samples: no row from line 1 on has a label and features, with commas, "
                "semicolons or tabs between them",
                layout->path);
}

bool layout_is_label_name(const struct layout *layout, const char *name)
{
    static const char *const usual[] = {"label", "labels", "target", "class"};
    struct number number;
    if (layout->label_column && !number_parse(layout->label_column, &number))
        return strcasecmp(name, layout->label_column) == 0;
    for (size_t i = 0; i < sizeof usual / sizeof usual[0]; i++)
        if (strcasecmp(name, usual[i]) == 0)
            return true;
    return false;
}

static bool names_the_label(const struct layout *layout, const struct records *records)
{
    for (size_t i = 0; i < records->count; i++)
        if (layout_is_label_name(layout, records_field(records, i)))
            return true;
    return false;
}

/*
 * pandas calls unnamed columns 0, 1, 2 and so on. A named one may stand at either end. The column
 * `skipped` is not looked at.
 */
static size_t numbered_names(const struct records *records, size_t skipped)
{
    size_t count = 0;
    for (size_t i = 0; i < records->count; i++) {
        if (i == skipped)
            continue;
        char expected[24];
        struct number number;
        snprintf(expected, sizeof expected, "%zu", count);
        if (strcmp(records_field(records, i), expected) == 0)
            count++;
        else if (number_parse(records_field(records, i), &number))
            return 0;
    }
    return count;
}

/* Unnamed labels that were joined to either end of unnamed features are called 0 as well. */
static size_t joined_names(const struct records *records)
{
    size_t ends[] = {!*records_field(records, 0), records->count - 1};
    for (size_t i = 0; i < 2; i++)
        if (strcmp(records_field(records, ends[i]), "0") == 0 &&
            numbered_names(records, ends[i]) >= JOINED_LEAST)
            return numbered_names(records, ends[i]);
    return 0;
}

static bool counts_from_one(const struct records *records)
{
    struct number number;
    for (size_t i = 0; i < records->count; i++)
        if (!number_parse(records_field(records, i), &number) || number.value != (double)(i + 1))
            return false;
    return records->count >= SURE_SEQUENCE;
}

/* Returns whether the first row of the table is a header, or a failure. */
static int is_header(const struct layout *layout, const struct records *records,
                     struct failure *failure)
{
    if (count_numbers(records) == 0 || names_the_label(layout, records))
        return true;
    size_t joined = joined_names(records);
    size_t numbered = joined ? joined : numbered_names(records, SIZE_MAX);
    if (numbered >= SURE_SEQUENCE || (numbered > 0 && !*records_field(records, 0)))
        return true;
    bool from_one = counts_from_one(records);
    if (!from_one && numbered + (joined > 0) < records->count)
        return false;
    return FAIL_AT(failure, -EINVAL, records,
                   "the numbers from %d to %zu could be a sample or the names of the columns; give "
                   "the file a header that calls one column 'label'",
                   from_one, from_one ? records->count : numbered - 1);
}

/* Quotes keep the spaces round a name from libcsv. */
static char *copy_trimmed(const char *text)
{
    text += strspn(text, " ");
    size_t length = strlen(text);
    while (length > 0 && text[length - 1] == ' ')
        length--;
    return strndup(text, length);
}

static int take_header(struct layout *layout, const struct records *records,
                       struct failure *failure)
{
    layout->header_line = records->line;
    layout->names = calloc(layout->width, sizeof *layout->names);
    for (size_t i = 0; i < layout->width; i++)
        if (!layout->names || !(layout->names[i] = copy_trimmed(records_field(records, i))))
            return FAIL_NO_MEMORY(failure, layout->path);
    return 0;
}

/* A comment counts as the header only if it is plainly one. */
static int try_commented_header(struct layout *layout, size_t line, struct failure *failure)
{
    struct records records;
    struct dialect dialect = {.separator = layout->dialect.separator, .uncommented_line = line};
    int result = records_open(&records, layout->path, dialect, failure);
    while (result >= 0 && records.line < line)
        result = records_next(&records, failure);
    if (result > 0 && records.line == line && records.count == layout->width &&
        count_numbers(&records) == 0 &&
        (names_the_label(layout, &records) || !*records_field(&records, 0)))
        result = take_header(layout, &records, failure);
    records_close(&records);
    return result < 0 && result != -EBADMSG ? result : 0;
}

static int wrong_width(const struct layout *layout, size_t line, size_t count,
                       struct failure *failure)
{
    return FAIL(
        failure, -EINVAL,
        "%s, line %zu: the row has %zu field%s, but most have %zu; fill in what is missing, "
        "or put a # before a line that is no part of the table",
        layout->path, line, count, count == 1 ? "" : "s", layout->width);
}

/* One field of words is a title. More may be a damaged header or sample. */
static bool is_title(const struct records *records)
{
    const char *text = records_field(records, 0);
    if (records->dialect.separator == ' ')
        return count_numbers(records) == 0;
    return records->count == 1 &&
           (!strpbrk(text, "0123456789") || text[strspn(text, "0123456789+-.,;|eE \t")] != '\0');
}

/* Whatever stands above a header is passed over. Above a sample, only titles are. */
static int find_table(struct layout *layout, struct records *records, struct failure *failure)
{
    size_t odd_line = 0, odd_count = 0;
    int result;
    while ((result = records_next(records, failure)) > 0 && records->count != layout->width)
        if (!is_title(records)) {
            odd_line = records->line;
            odd_count = records->count;
        }
    if (result > 0)
        result = is_header(layout, records, failure);
    if (result < 0)
        return result;
    layout->first_line = records->line + (size_t)result;
    if (result)
        return take_header(layout, records, failure);
    if (odd_line)
        return wrong_width(layout, odd_line, odd_count, failure);
    return records->comment_line ? try_commented_header(layout, records->comment_line, failure) : 0;
}

int layout_survey(struct layout *layout, const char *path, const char *label_column,
                  struct failure *failure)
{
    *layout = (struct layout){.path = path, .label_column = label_column};
    int result = choose_separator(layout, failure);
    if (result < 0)
        return result;
    struct records records;
    result = records_open(&records, path, layout->dialect, failure);
    if (result == 0)
        result = find_table(layout, &records, failure);
    records_close(&records);
    layout->dialect.width = layout->width;
    return result;
}

void layout_free(struct layout *layout)
{
    for (size_t i = 0; layout->names && i < layout->width; i++)
        free(layout->names[i]);
    free(layout->names);
}

int layout_next_sample(const struct layout *layout, struct records *records,
                       struct failure *failure)
{
    int result;
    do
        result = records_next(records, failure);
    while (result > 0 && records->line < layout->first_line);
    if (result > 0 && records->count != layout->width)
        return wrong_width(layout, records->line, records->count, failure);
    return result;
}

struct column_name layout_column_name(const struct layout *layout, size_t column)
{
    struct column_name name;
    if (layout->names && *layout->names[column])
        snprintf(name.text, sizeof name.text, "column %zu ('%.40s')", column + 1,
                 layout->names[column]);
    else
        snprintf(name.text, sizeof name.text, "column %zu", column + 1);
    return name;
}
