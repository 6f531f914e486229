#include "bench/table.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

/* A graph's path could hold a newline or a terminal's escape. */
static void print_text(const char *text)
{
    for (; *text; text++)
        putchar(iscntrl((unsigned char)*text) ? '?' : *text);
}

static void print_setup(json_t *setup)
{
    const char *key;
    json_t *value;
    const char *separator = "# ";
    json_object_foreach (setup, key, value) {
        printf("%s%s ", separator, key);
        if (json_is_string(value))
            print_text(json_string_value(value));
        else if (json_is_integer(value))
            printf("%" JSON_INTEGER_FORMAT, json_integer_value(value));
        else
            printf("%g", json_number_value(value));
        separator = ", ";
    }
    putchar('\n');
}

static bool same_group(const struct bench_column *a, const struct bench_column *b)
{
    return a->group && b->group ? strcmp(a->group, b->group) == 0 : a->group == b->group;
}

/* Names each group above its first column. */
static void print_groups(const struct bench_column *columns)
{
    int position = 0;
    int printed = 0;
    for (const struct bench_column *column = columns; column->title; column++) {
        if (column->group && (column == columns || !same_group(column, column - 1))) {
            if (printed == 0)
                printed = printf("#");
            printed += printf("%*s| %s", position + 1 - printed, "", column->group);
        }
        position += 1 + column->width;
    }
    if (printed > 0)
        putchar('\n');
}

static void print_titles(const struct bench_column *columns, bool units)
{
    for (const struct bench_column *column = columns; column->title; column++) {
        const char *text = units ? column->unit : column->title;
        printf("%c%*s", column == columns ? '#' : ' ', column->width, text ? text : "");
    }
    putchar('\n');
}

void bench_print_header(const struct bench_operation *operation, json_t *setup)
{
    print_setup(setup);
    printf("# %s\n#\n", operation->legend);
    print_groups(operation->columns);
    print_titles(operation->columns, false);
    print_titles(operation->columns, true);
}

void bench_print_row(const struct bench_column *columns, const json_t *row)
{
    for (const struct bench_column *column = columns; column->title; column++) {
        const json_t *group = column->group ? json_object_get(row, column->group) : row;
        const json_t *value = json_object_get(group, column->key);
        if (json_is_number(value))
            printf(" %*.*f", column->width, column->decimals, json_number_value(value));
        else
            printf(" %*s", column->width, json_is_string(value) ? json_string_value(value) : "-");
    }
    putchar('\n');
}
