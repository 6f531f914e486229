/* CIFAR-10's binary batches. A record is a label, then the red, green and blue planes. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "trainer/data/files.h"
#include "trainer/data/stream.h"

enum {
    SIDE = 32,
    CHANNELS = 3,
    CLASSES = 10,
    IMAGE_BYTES = CHANNELS * SIDE * SIDE,
    RECORD_BYTES = 1 + IMAGE_BYTES,
    BATCH_GIB_MAX = 1,
};

/* Goes through the records of one split, from file to file. */
struct cursor {
    const char *folder;
    int batch; /* the next to open */
    int last_batch;
    struct stream stream;
    uint8_t record[RECORD_BYTES];
};

static void start(struct cursor *cursor, enum data_split split)
{
    stream_close(&cursor->stream);
    cursor->batch = split == DATA_TRAINING ? 1 : 0;
    cursor->last_batch = split == DATA_TRAINING ? CIFAR_BATCHES_MAX : 0;
}

/* Returns 1, or 0 after the last batch, or a failure. */
static int open_next_batch(struct cursor *cursor, struct failure *failure)
{
    char path[PATH_MAX];
    stream_close(&cursor->stream);
    if (cursor->batch > cursor->last_batch)
        return 0;
    int result = data_find_cifar(cursor->folder, cursor->batch++, path, failure);
    if (result <= 0)
        return result;
    result = stream_open(&cursor->stream, path, BATCH_GIB_MAX, failure);
    return result < 0 ? result : 1;
}

/* Returns 1, or 0 at the end of the open batch, or a failure. */
static int read_record(struct cursor *cursor, struct failure *failure)
{
    struct stream *stream = &cursor->stream;
    size_t number = stream->position / RECORD_BYTES + 1;
    ssize_t got = stream_read(stream, cursor->record, RECORD_BYTES, failure);
    if (got < 0 || (got == 0 && number > 1))
        return (int)got;
    if (got == 0)
        return FAIL(failure, -EINVAL, "%s is empty; " FETCH_AGAIN, stream->path);
    if (cursor->record[0] >= CLASSES)
        return FAIL(
            failure, -EINVAL,
            "%s: record %zu has the label %d, but CIFAR-10's end at 9; check that it is the "
            "binary version of CIFAR-10, or " FETCH_AGAIN,
            stream->path, number, cursor->record[0]);
    if (got < RECORD_BYTES)
        return FAIL(failure, -EINVAL,
                    "%s is cut short: record %zu has %zd of its %d bytes; " FETCH_AGAIN,
                    stream->path, number, got, RECORD_BYTES);
    return 1;
}

/* Returns 1, or 0 at the end of the split, or a failure. */
static int advance(struct cursor *cursor, struct failure *failure)
{
    int result = cursor->stream.file ? read_record(cursor, failure) : 0;
    if (result != 0)
        return result;
    result = open_next_batch(cursor, failure);
    return result <= 0 ? result : read_record(cursor, failure);
}

static int read_labels(struct source *source, enum data_split split, struct failure *failure)
{
    struct cursor *cursor = source->reader;
    size_t room = 0;
    int result;
    start(cursor, split);
    while ((result = advance(cursor, failure)) > 0) {
        if (source->counts[split] == room) {
            room = 2 * room + 1024;
            uint8_t *labels = realloc(source->labels[split], room);
            if (!labels)
                return FAIL_NO_MEMORY(failure, cursor->stream.path);
            source->labels[split] = labels;
        }
        source->labels[split][source->counts[split]++] = cursor->record[0];
    }
    return result;
}

static int read_image(void *reader, enum data_split split, size_t index, void *sample,
                      struct failure *failure)
{
    struct cursor *cursor = reader;
    if (index == 0)
        start(cursor, split);
    int result = advance(cursor, failure);
    if (result == 0)
        return FAIL(failure, -EIO, "the batches in %s changed while they were read; start again",
                    cursor->folder);
    memcpy(sample, cursor->record + 1, IMAGE_BYTES);
    return result < 0 ? result : 0;
}

static void close_cursor(void *reader)
{
    struct cursor *cursor = reader;
    stream_close(&cursor->stream);
    free(cursor);
}

int cifar_source_open(struct source *source, struct dataset *data,
                      const struct dataset_request *request, struct failure *failure)
{
    struct cursor *cursor = calloc(1, sizeof *cursor);
    if (!cursor)
        return FAIL_NO_MEMORY(failure, request->path);
    cursor->folder = request->path;
    *source = (struct source){.reader = cursor, .read = read_image, .close = close_cursor};
    snprintf(data->origin, sizeof data->origin, "CIFAR-10");
    data->features = IMAGE_BYTES;
    data->image = (struct image_shape){CHANNELS, SIDE, SIDE, false};
    data->classes = CLASSES;
    int result = read_labels(source, DATA_TRAINING, failure);
    return result < 0 ? result : read_labels(source, DATA_TEST, failure);
}
