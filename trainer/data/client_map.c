#include "trainer/data/client_map.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "trainer/data/csv/records.h"

#define SEPARATORS ",;\t"

struct reading {
    struct records records;
    size_t column;   /* of the clients */
    json_t *numbers; /* by a client's name */
    struct failure *failure;
};

static int take_row(struct reading *reading, struct client_map *map, size_t sample)
{
    const struct records *records = &reading->records;
    const char *name = records_field(records, reading->column);
    if (!*name)
        return FAIL_AT(reading->failure, -EINVAL, records,
                       "column %zu is empty; name a client there", reading->column + 1);
    json_t *number = json_object_get(reading->numbers, name);
    if (!number) {
        number = json_integer((json_int_t)map->clients++);
        if (json_object_set_new_nocheck(reading->numbers, name, number) < 0)
            return FAIL_NO_MEMORY(reading->failure, records->stream.path);
    }
    map->owners[sample] = (uint32_t)json_integer_value(number);
    return 0;
}

/* Returns whether the present row has FedScale's name for the column. */
static bool find_column(struct reading *reading)
{
    for (size_t column = 0; column < reading->records.count; column++) {
        if (strcasecmp(records_field(&reading->records, column), "client_id") == 0) {
            reading->column = column;
            return true;
        }
    }
    return false;
}

/* With the wrong separator every row would be a client of its own. */
static int open_at_header(struct reading *reading, const char *path)
{
    struct records *records = &reading->records;
    for (const char *separator = SEPARATORS;; separator++) {
        struct dialect dialect = {
            .separator = *separator, .uncommented_line = 1, .starts_with_name = true};
        int result = records_open(records, path, dialect, reading->failure);
        if (result == 0)
            result = records_next(records, reading->failure);
        bool fits = result == 1
                        ? records->count > 1 || !strpbrk(records_field(records, 0), separator + 1)
                        : result != -EBADMSG;
        if (fits || !separator[1])
            return result < 0 ? result : 0;
        records_close(records);
    }
}

static int read_rows(struct reading *reading, struct client_map *map, size_t samples)
{
    struct records *records = &reading->records;
    bool is_named = find_column(reading);
    if (!is_named && records->count > 0 && !*records_field(records, 0))
        return FAIL_AT(reading->failure, -EINVAL, records,
                       "the first column has no name, and may be row numbers; call the clients' "
                       "column client_id");
    int result = 0;
    for (size_t sample = 0; result == 0 && sample < samples; sample++) {
        result = records_next(records, reading->failure);
        /* What looked like the header was a title. */
        if (result > 0 && sample == 0 && !is_named && find_column(reading))
            result = records_next(records, reading->failure);
        if (result == 0)
            return FAIL(reading->failure, -EINVAL,
                        "%s has %zu rows after its header, but there are %zu training samples; "
                        "give each a row, or use only the first with --train-samples",
                        records->stream.path, sample, samples);
        if (result > 0 && records->count == 1 && strpbrk(records_field(records, 0), ";\t"))
            return FAIL_AT(reading->failure, -EINVAL, records,
                           "the header has another separator; make it the first line, and use one");
        if (result > 0)
            result = take_row(reading, map, sample);
    }
    return result;
}

int client_map_read(struct client_map *map, const char *path, size_t samples, bool may_go_on,
                    struct failure *failure)
{
    *map = (struct client_map){.owners = malloc(samples * sizeof *map->owners)};
    struct reading reading = {.numbers = json_object(), .failure = failure};
    int result = open_at_header(&reading, path);
    if (result == 0)
        result = map->owners && reading.numbers ? read_rows(&reading, map, samples)
                                                : FAIL_NO_MEMORY(failure, path);
    if (result == 0 && !may_go_on && (result = records_next(&reading.records, failure)) > 0)
        result =
            FAIL_AT(failure, -EINVAL, &reading.records,
                    "there are only %zu training samples; take the map of this data set", samples);
    records_close(&reading.records);
    json_decref(reading.numbers);
    return result;
}
