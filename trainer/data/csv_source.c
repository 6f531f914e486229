/* A data set in two CSV files, or in one of which a part is held out for the test. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "trainer/data/csv/table.h"
#include "trainer/data/files.h"
#include "trainer/random.h"

enum {
    ROWS_PER_HELD_OUT_ROW = 5,
};

struct csv_set {
    char paths[DATA_SPLITS][PATH_MAX];
    struct layout layouts[DATA_SPLITS];
    struct columns columns[DATA_SPLITS];
    struct table table;
    bool real;
    uint32_t *order; /* of the table's rows: those for training, then those for the test */
    size_t first[DATA_SPLITS];
};

static int read_training(struct csv_set *set, struct dataset *data, const char *label_column,
                         struct failure *failure)
{
    struct layout *layout = &set->layouts[DATA_TRAINING];
    struct columns *columns = &set->columns[DATA_TRAINING];
    int result = layout_survey(layout, set->paths[DATA_TRAINING], label_column, failure);
    if (result == 0)
        result = columns_choose(columns, layout, failure);
    if (result == 0)
        result = table_append(&set->table, layout, columns, failure);
    if (result == 0)
        result = classes_finish(&set->table.classes, layout, columns->label, data, failure);
    set->first[DATA_TEST] = set->table.rows;
    return result;
}

static int read_test(struct csv_set *set, const char *label_column, struct failure *failure)
{
    struct layout *layout = &set->layouts[DATA_TEST];
    struct columns *columns = &set->columns[DATA_TEST];
    int result = layout_survey(layout, set->paths[DATA_TEST], label_column, failure);
    if (result == 0)
        result = columns_follow(columns, layout, &set->columns[DATA_TRAINING],
                                &set->layouts[DATA_TRAINING], failure);
    if (result < 0 || columns->label == NO_COLUMN)
        return result;
    return table_append(&set->table, layout, columns, failure);
}

static bool holds_out(const struct csv_set *set)
{
    return !set->paths[DATA_TEST][0] || set->columns[DATA_TEST].label == NO_COLUMN;
}

static int split_rows(struct source *source, uint64_t seed, struct failure *failure)
{
    struct csv_set *set = source->reader;
    size_t rows = set->table.rows;
    set->order = calloc(rows, sizeof *set->order);
    if (!set->order)
        return FAIL_NO_MEMORY(failure, set->paths[DATA_TRAINING]);
    for (size_t i = 0; i < rows; i++)
        set->order[i] = (uint32_t)i;
    if (holds_out(set)) {
        struct random random = random_stream(seed, RANDOM_SPLIT, 0);
        random_shuffle(&random, set->order, rows);
        set->first[DATA_TEST] = rows - (rows + ROWS_PER_HELD_OUT_ROW - 1) / ROWS_PER_HELD_OUT_ROW;
    }
    source->counts[DATA_TRAINING] = set->first[DATA_TEST];
    source->counts[DATA_TEST] = rows - set->first[DATA_TEST];

    for (enum data_split split = 0; split < DATA_SPLITS; split++) {
        source->labels[split] = malloc(source->counts[split]);
        if (!source->labels[split])
            return FAIL_NO_MEMORY(failure, set->paths[DATA_TRAINING]);
        for (size_t i = 0; i < source->counts[split]; i++) {
            uint8_t index = set->table.labels[set->order[set->first[split] + i]];
            source->labels[split][i] = set->table.classes.labels[index].class;
        }
    }
    return 0;
}

/* Whatever was decided without being told is said here. */
static void describe_origin(const struct csv_set *set, struct dataset *data)
{
    const struct layout *layout = &set->layouts[DATA_TRAINING];
    const struct columns *columns = &set->columns[DATA_TRAINING];
    char index[96] = "";
    for (size_t i = layout->width; i-- > 0;)
        if (!columns->is_feature[i] && i != columns->label)
            snprintf(index, sizeof index, ", index in %s", layout_column_name(layout, i).text);
    const char *test = "";
    if (holds_out(set))
        test = set->paths[DATA_TEST][0] ? ", a fifth held out as the test file has no labels"
                                        : ", a fifth held out";
    char lone[96] = "";
    const struct label *label = classes_lone_label(&set->table.classes);
    if (label)
        snprintf(lone, sizeof lone, "; only line %zu has the label '%.40s'", label->first_line,
                 label->text);
    snprintf(data->origin, sizeof data->origin, "CSV %s a header, labels in %s%s%s%s",
             layout->names ? "with" : "without", layout_column_name(layout, columns->label).text,
             index, test, lone);
    for (char *c = data->origin; *c; c++)
        if ((unsigned char)*c < ' ' || *c == 0x7f)
            *c = '?';
}

static void describe(struct source *source, struct dataset *data)
{
    struct csv_set *set = source->reader;
    const struct table *table = &set->table;
    /* On a scale of its own, a pixel that is nearly always dark would now and then be huge. */
    bool pixels = table->features >= CSV_PIXELS_LEAST && (!table->real || table->largest <= 1);
    source->separate_scales = !pixels;
    data->real = set->real = table->real || !pixels;
    data->features = table->features;
    data->image = image_square(table->features);
    describe_origin(set, data);
}

static int read_row(void *reader, enum data_split split, size_t index, void *sample,
                    struct failure *failure)
{
    (void)failure;
    const struct csv_set *set = reader;
    table_row(&set->table, set->order[set->first[split] + index], set->real, sample);
    return 0;
}

static void close_set(void *reader)
{
    struct csv_set *set = reader;
    for (enum data_split split = 0; split < DATA_SPLITS; split++) {
        layout_free(&set->layouts[split]);
        free(set->columns[split].is_feature);
    }
    table_free(&set->table);
    free(set->order);
    free(set);
}

int csv_source_open(struct source *source, struct dataset *data,
                    const struct dataset_request *request, struct failure *failure)
{
    struct csv_set *set = calloc(1, sizeof *set);
    if (!set)
        return FAIL_NO_MEMORY(failure, request->path);
    *source = (struct source){.reader = set, .read = read_row, .close = close_set};
    int result = data_find_csv(request->path, set->paths, failure);
    if (result == 0)
        result = read_training(set, data, request->label_column, failure);
    if (result == 0 && set->paths[DATA_TEST][0])
        result = read_test(set, request->label_column, failure);
    if (result == 0)
        result = split_rows(source, request->seed, failure);
    if (result == 0)
        describe(source, data);
    return result;
}
