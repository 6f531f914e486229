/* A data set in four IDX files: images and labels, for training and for the test. */
#include <stdio.h>
#include <stdlib.h>

#include "trainer/data/files.h"
#include "trainer/data/idx.h"

struct idx_set {
    struct idx_file images[DATA_SPLITS], labels[DATA_SPLITS];
};

static int open_file(struct idx_file *file, const char *folder, enum data_split split,
                     enum data_content content, struct failure *failure)
{
    char path[PATH_MAX];
    int result = data_find_idx(folder, split, content, path, failure);
    return result < 0 ? result : idx_open(file, path, failure);
}

static int check_pair(const struct idx_file *images, const struct idx_file *labels,
                      struct failure *failure)
{
    if (images->dimensions < 2)
        return FAIL(failure, -EINVAL,
                    "%s has one dimension, so it holds no images; check that it is not a labels "
                    "file under the wrong name",
                    images->stream.path);
    if (labels->item_bytes != 1)
        return FAIL(failure, -EINVAL,
                    "%s has %zu bytes per label; save one class number per sample, and check that "
                    "it is not an images file under the wrong name",
                    labels->stream.path, labels->item_bytes);
    if (images->items != labels->items)
        return FAIL(failure, -EINVAL,
                    "%s has %zu images but %s has %zu labels; take both from the same data set",
                    images->stream.path, images->items, labels->stream.path, labels->items);
    return 0;
}

static int open_split(struct source *source, const char *folder, enum data_split split,
                      struct failure *failure)
{
    struct idx_set *set = source->reader;
    struct idx_file *images = &set->images[split], *labels = &set->labels[split];
    int result = open_file(images, folder, split, DATA_IMAGES, failure);
    if (result == 0)
        result = open_file(labels, folder, split, DATA_LABELS, failure);
    if (result == 0)
        result = check_pair(images, labels, failure);
    if (result < 0)
        return result;
    source->counts[split] = labels->items;
    source->labels[split] = malloc(labels->items);
    if (!source->labels[split])
        return FAIL_NO_MEMORY(failure, labels->stream.path);
    return idx_read(labels, source->labels[split], labels->items, failure);
}

/* Of three sizes, the channels are the smaller of the first and the last. */
static struct image_shape image_of(const struct idx_file *file)
{
    const size_t *size = file->sizes + 1;
    if (file->dimensions == 2)
        return image_square(size[0]);
    if (file->dimensions == 3)
        return (struct image_shape){1, size[0], size[1], false};
    if (size[2] < size[0])
        return (struct image_shape){size[2], size[0], size[1], true};
    return (struct image_shape){size[0], size[1], size[2], false};
}

static int describe(struct dataset *data, const struct source *source, struct failure *failure)
{
    const struct idx_set *set = source->reader;
    uint8_t least = UINT8_MAX, most = 0;
    for (size_t i = 0; i < source->counts[DATA_TRAINING]; i++) {
        uint8_t label = source->labels[DATA_TRAINING][i];
        least = label < least ? label : least;
        most = label > most ? label : most;
    }
    if (least == most)
        return FAIL(failure, -EINVAL, "every label in %s is %d; training needs two classes or more",
                    set->labels[DATA_TRAINING].stream.path, most);
    snprintf(data->origin, sizeof data->origin, "IDX");
    data->classes = (size_t)most + 1;
    data->features = set->images[DATA_TRAINING].item_bytes;
    data->image = image_of(&set->images[DATA_TRAINING]);
    return 0;
}

static int check_test(const struct dataset *data, const struct source *source,
                      struct failure *failure)
{
    const struct idx_set *set = source->reader;
    const struct idx_file *images = &set->images[DATA_TEST];
    if (images->item_bytes != data->features)
        return FAIL(failure, -EINVAL,
                    "%s has images of %zu bytes, but the training images have %zu; take all four "
                    "files from the same data set",
                    images->stream.path, images->item_bytes, data->features);
    const uint8_t *labels = source->labels[DATA_TEST];
    for (size_t i = 0; i < source->counts[DATA_TEST]; i++)
        if (labels[i] >= data->classes)
            return FAIL(failure, -EINVAL,
                        "%s: sample %zu has the label %d, but the training labels end at %zu; take "
                        "all four files from the same data set",
                        set->labels[DATA_TEST].stream.path, i + 1, labels[i], data->classes - 1);
    return 0;
}

static int read_image(void *reader, enum data_split split, size_t index, void *sample,
                      struct failure *failure)
{
    (void)index;
    struct idx_set *set = reader;
    return idx_read(&set->images[split], sample, 1, failure);
}

static void close_set(void *reader)
{
    struct idx_set *set = reader;
    for (enum data_split split = 0; split < DATA_SPLITS; split++) {
        idx_close(&set->images[split]);
        idx_close(&set->labels[split]);
    }
    free(set);
}

int idx_source_open(struct source *source, struct dataset *data,
                    const struct dataset_request *request, struct failure *failure)
{
    *source = (struct source){
        .reader = calloc(1, sizeof(struct idx_set)), .read = read_image, .close = close_set};
    if (!source->reader)
        return FAIL_NO_MEMORY(failure, request->path);
    int result = open_split(source, request->path, DATA_TRAINING, failure);
    if (result == 0)
        result = describe(data, source, failure);
    if (result == 0)
        result = open_split(source, request->path, DATA_TEST, failure);
    return result < 0 ? result : check_test(data, source, failure);
}
