#include "trainer/data/client_map.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "trainer/data/csv/records.h"

static int take_row(struct client_map *map, json_t *numbers, const struct records *records,
                    size_t sample, struct failure *failure)
{
    const char *name = records_field(records, 0);
    if (!*name)
        return FAIL_AT(failure, -EINVAL, records, "the first column is empty; name a client there");
    json_t *number = json_object_get(numbers, name);
    if (!number) {
        number = json_integer((json_int_t)map->clients++);
        if (json_object_set_new_nocheck(numbers, name, number) < 0)
            return FAIL_NO_MEMORY(failure, records->stream.path);
    }
    map->owners[sample] = (uint32_t)json_integer_value(number);
    return 0;
}

/* With another separator every row would be a client of its own. */
static int skip_header(struct records *records, struct failure *failure)
{
    int result = records_next(records, failure);
    if (result > 0 && records->count == 1 && strpbrk(records_field(records, 0), ";\t"))
        return FAIL_AT(failure, -EINVAL, records,
                       "there is no comma; separate columns with commas");
    if (result > 0 && !*records_field(records, 0))
        return FAIL_AT(failure, -EINVAL, records,
                       "the first column has no name, and may be row numbers; put the clients "
                       "first, or in pandas save with index=False");
    return result < 0 ? result : 0;
}

static int read_rows(struct client_map *map, json_t *numbers, struct records *records,
                     size_t samples, struct failure *failure)
{
    int result = skip_header(records, failure);
    for (size_t sample = 0; result == 0 && sample < samples; sample++) {
        result = records_next(records, failure);
        /* What looked like the header was a title. */
        if (result > 0 && sample == 0 && strcmp(records_field(records, 0), "client_id") == 0)
            result = records_next(records, failure);
        if (result == 0)
            return FAIL(failure, -EINVAL,
                        "%s has %zu rows after its header, but there are %zu training samples; "
                        "give each a row, or use only the first with --train-samples",
                        records->stream.path, sample, samples);
        if (result > 0)
            result = take_row(map, numbers, records, sample, failure);
    }
    return result;
}

int client_map_read(struct client_map *map, const char *path, size_t samples, bool may_go_on,
                    struct failure *failure)
{
    *map = (struct client_map){.owners = malloc(samples * sizeof *map->owners)};
    json_t *numbers = json_object();
    struct records records;
    struct dialect dialect = {.separator = ',', .uncommented_line = 1, .starts_with_name = true};
    int result = records_open(&records, path, dialect, failure);
    if (result == 0)
        result = map->owners && numbers ? read_rows(map, numbers, &records, samples, failure)
                                        : FAIL_NO_MEMORY(failure, path);
    if (result == 0 && !may_go_on && (result = records_next(&records, failure)) > 0)
        result =
            FAIL_AT(failure, -EINVAL, &records,
                    "there are only %zu training samples; take the map of this data set", samples);
    records_close(&records);
    json_decref(numbers);
    return result;
}
