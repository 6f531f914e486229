#include "trainer/data/dataset.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "trainer/data/files.h"
#include "trainer/data/idx.h"
#include "trainer/random.h"

/* What is needed only while one split is read. */
struct reading {
    struct idx_file images, labels;
    uint8_t *all_labels;
    uint32_t *owners; /* the rank of each sample */
    uint8_t *image;
    /* Integers, so that the scaling is the same however many ranks there are. */
    uint64_t *sums;
    uint64_t sum_of_squares;
};

static int open_file(struct idx_file *file, const char *folder, enum data_split split,
                     enum data_content content, struct failure *failure)
{
    char path[PATH_MAX];
    int result = data_file_find(folder, split, content, path, failure);
    return result < 0 ? result : idx_open(file, path, failure);
}

static int check_pair(const struct idx_file *images, const struct idx_file *labels,
                      struct failure *failure)
{
    if (images->dimensions < 2)
        return FAIL(failure, -EINVAL,
                    "%s has one dimension, so it holds no images; check that it is not a labels "
                    "file under the wrong name",
                    images->path);
    if (labels->item_bytes != 1)
        return FAIL(failure, -EINVAL,
                    "%s has %zu bytes per label; save one class number per sample, and check that "
                    "it is not an images file under the wrong name",
                    labels->path, labels->item_bytes);
    if (images->items != labels->items)
        return FAIL(failure, -EINVAL,
                    "%s has %zu images but %s has %zu labels; take both from the same data set",
                    images->path, images->items, labels->path, labels->items);
    return 0;
}

static int begin_reading(struct reading *reading, const char *folder, enum data_split split,
                         struct failure *failure)
{
    int result = open_file(&reading->images, folder, split, DATA_IMAGES, failure);
    if (result == 0)
        result = open_file(&reading->labels, folder, split, DATA_LABELS, failure);
    if (result == 0)
        result = check_pair(&reading->images, &reading->labels, failure);
    if (result < 0)
        return result;
    reading->all_labels = malloc(reading->labels.items);
    if (!reading->all_labels)
        return FAIL_NO_MEMORY(failure, reading->labels.path);
    return idx_read(&reading->labels, reading->all_labels, reading->labels.items, failure);
}

static int take_shape(struct dataset *data, const struct reading *reading, struct failure *failure)
{
    uint8_t least = UINT8_MAX, most = 0;
    for (size_t i = 0; i < reading->labels.items; i++) {
        uint8_t label = reading->all_labels[i];
        least = label < least ? label : least;
        most = label > most ? label : most;
    }
    if (least == most)
        return FAIL(failure, -EINVAL, "every label in %s is %d; training needs two classes or more",
                    reading->labels.path, most);
    data->classes = (size_t)most + 1;
    data->features = reading->images.item_bytes;
    return 0;
}

static int check_shape(const struct dataset *data, const struct reading *reading,
                       struct failure *failure)
{
    if (reading->images.item_bytes != data->features)
        return FAIL(failure, -EINVAL,
                    "%s has images of %zu bytes, but the training images have %zu; take all four "
                    "files from the same data set",
                    reading->images.path, reading->images.item_bytes, data->features);
    for (size_t i = 0; i < reading->labels.items; i++)
        if (reading->all_labels[i] >= data->classes)
            return FAIL(failure, -EINVAL,
                        "%s: sample %zu has the label %d, but the training labels end at %zu; take "
                        "all four files from the same data set",
                        reading->labels.path, i + 1, reading->all_labels[i], data->classes - 1);
    return 0;
}

static void deal(uint32_t *owners, size_t total, const struct dataset_request *request)
{
    for (size_t i = 0; i < total; i++)
        owners[i] = (uint32_t)(i % (size_t)request->ranks);
    struct random random = random_stream(request->seed, RANDOM_PARTITION, 0);
    random_shuffle(&random, owners, total);
}

static void add_to_moments(struct reading *reading, size_t features)
{
    const uint8_t *restrict image = reading->image;
    uint64_t *restrict sums = reading->sums;
    uint64_t squares = 0;
    for (size_t i = 0; i < features; i++) {
        sums[i] += image[i];
        squares += (uint32_t)(image[i] * image[i]);
    }
    reading->sum_of_squares += squares;
}

static int read_share(struct samples *samples, struct reading *reading, size_t limit,
                      const struct dataset_request *request, struct failure *failure)
{
    size_t features = reading->images.item_bytes;
    samples->total = limit && limit < reading->images.items ? limit : reading->images.items;
    size_t room = samples->total / (size_t)request->ranks + 1;
    samples->images = malloc(room * features);
    samples->labels = malloc(room);
    reading->owners = malloc(samples->total * sizeof *reading->owners);
    reading->image = malloc(features);
    reading->sums = calloc(features, sizeof *reading->sums);
    if (!samples->images || !samples->labels || !reading->owners || !reading->image ||
        !reading->sums)
        return FAIL_NO_MEMORY(failure, reading->images.path);

    deal(reading->owners, samples->total, request);
    samples->checksum = (uint32_t)crc32_z(0, reading->all_labels, samples->total);
    for (size_t i = 0; i < samples->total; i++) {
        int result = idx_read(&reading->images, reading->image, 1, failure);
        if (result < 0)
            return result;
        samples->checksum = (uint32_t)crc32_z(samples->checksum, reading->image, features);
        add_to_moments(reading, features);
        if (reading->owners[i] != (uint32_t)request->rank)
            continue;
        memcpy(samples->images + samples->count * features, reading->image, features);
        samples->labels[samples->count++] = reading->all_labels[i];
    }
    return 0;
}

static int take_scaling(struct dataset *data, const struct reading *reading,
                        struct failure *failure)
{
    data->mean = malloc(data->features * sizeof *data->mean);
    if (!data->mean)
        return FAIL_NO_MEMORY(failure, reading->images.path);
    double total = (double)data->training.total;
    double variance = (double)reading->sum_of_squares / total;
    for (size_t i = 0; i < data->features; i++) {
        double mean = (double)reading->sums[i] / total;
        data->mean[i] = (float)mean;
        variance -= mean * mean;
    }
    variance /= (double)data->features;
    data->scale = variance > 1e-6 ? (float)(1 / sqrt(variance)) : 1;
    return 0;
}

static void end_reading(struct reading *reading)
{
    idx_close(&reading->images);
    idx_close(&reading->labels);
    free(reading->all_labels);
    free(reading->owners);
    free(reading->image);
    free(reading->sums);
}

static int load_training(struct dataset *data, const struct dataset_request *request,
                         struct failure *failure)
{
    struct reading reading = {0};
    int result = begin_reading(&reading, request->folder, DATA_TRAINING, failure);
    if (result == 0)
        result = take_shape(data, &reading, failure);
    if (result == 0)
        result = read_share(&data->training, &reading, request->training_limit, request, failure);
    if (result == 0)
        result = take_scaling(data, &reading, failure);
    end_reading(&reading);
    if (result == 0 && data->training.total < (size_t)request->ranks)
        return FAIL(failure, -EINVAL,
                    "%d ranks cannot share %zu training samples; use fewer ranks or more samples",
                    request->ranks, data->training.total);
    return result;
}

static int load_test(struct dataset *data, const struct dataset_request *request,
                     struct failure *failure)
{
    struct reading reading = {0};
    int result = begin_reading(&reading, request->folder, DATA_TEST, failure);
    if (result == 0)
        result = check_shape(data, &reading, failure);
    if (result == 0)
        result = read_share(&data->test, &reading, request->test_limit, request, failure);
    end_reading(&reading);
    return result;
}

int dataset_load(struct dataset *data, const struct dataset_request *request,
                 struct failure *failure)
{
    *data = (struct dataset){0};
    int result = load_training(data, request, failure);
    return result < 0 ? result : load_test(data, request, failure);
}

void dataset_inputs(const struct dataset *data, const struct samples *samples, size_t index,
                    float *restrict inputs)
{
    const uint8_t *image = samples->images + index * data->features;
    for (size_t i = 0; i < data->features; i++)
        inputs[i] = ((float)image[i] - data->mean[i]) * data->scale;
}

void dataset_free(struct dataset *data)
{
    free(data->training.images);
    free(data->training.labels);
    free(data->test.images);
    free(data->test.labels);
    free(data->mean);
    *data = (struct dataset){0};
}
