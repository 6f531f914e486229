#include "trainer/data/idx.h"

enum {
    TYPE_UNSIGNED_BYTE = 0x08,
    DEFLATE_RATIO_MAX = 1032,
};

static int read_header_word(struct idx_file *file, uint8_t word[4], struct failure *failure)
{
    ssize_t got = stream_read(&file->stream, word, 4, failure);
    if (got < 0 || got == 4)
        return got < 0 ? (int)got : 0;
    return FAIL(failure, -EINVAL, "%s is %s; " FETCH_AGAIN, file->stream.path,
                file->stream.position == 0 ? "empty" : "cut short inside its header");
}

static int read_magic(struct idx_file *file, struct failure *failure)
{
    uint8_t magic[4];
    int result = read_header_word(file, magic, failure);
    if (result < 0)
        return result;
    if (magic[0] == 0x1f && magic[1] == 0x8b)
        return FAIL(failure, -EINVAL, "%s was gzipped twice; run gunzip on it once",
                    file->stream.path);
    if (magic[0] != 0 || magic[1] != 0)
        return FAIL(failure, -EINVAL,
                    "%s is not an IDX file: it starts with the bytes %02x %02x, not 00 00; if it "
                    "is an archive, unpack it, and otherwise " FETCH_AGAIN,
                    file->stream.path, magic[0], magic[1]);
    if (magic[2] != TYPE_UNSIGNED_BYTE)
        return FAIL(failure, -EINVAL,
                    "%s has the element type 0x%02x; convert it to unsigned bytes (0x08)",
                    file->stream.path, magic[2]);
    if (magic[3] < 1 || magic[3] > IDX_DIMENSIONS_MAX)
        return FAIL(failure, -EINVAL, "%s has %d dimensions; save it with 1 to %d",
                    file->stream.path, magic[3], IDX_DIMENSIONS_MAX);
    file->dimensions = magic[3];
    return 0;
}

static int read_sizes(struct idx_file *file, struct failure *failure)
{
    file->item_bytes = 1;
    for (size_t i = 0; i < file->dimensions; i++) {
        uint8_t word[4];
        int result = read_header_word(file, word, failure);
        if (result < 0)
            return result;
        size_t size = (size_t)word[0] << 24 | (size_t)word[1] << 16 | word[2] << 8 | word[3];
        size_t most = i == 0 ? IDX_ITEMS_MAX : IDX_ITEM_BYTES_MAX / file->item_bytes;
        if (size == 0)
            return FAIL(failure, -EINVAL,
                        "%s holds no data, as its dimension %zu has size 0; save it again",
                        file->stream.path, i + 1);
        if (size > most)
            return FAIL(failure, -EFBIG,
                        "%s: dimension %zu has size %zu, beyond the limit of %d items of %d bytes; "
                        "check that its sizes are big-endian",
                        file->stream.path, i + 1, size, IDX_ITEMS_MAX, IDX_ITEM_BYTES_MAX);
        file->sizes[i] = size;
        if (i == 0)
            file->items = size;
        else
            file->item_bytes *= size;
    }
    return 0;
}

/* Refuses a header that the file is too small for, before anything is allocated on its word. */
static int check_length(struct idx_file *file, struct failure *failure)
{
    uint64_t promised = 4 + 4 * file->dimensions + (uint64_t)file->items * file->item_bytes;
    if (promised > (uint64_t)IDX_GIB_MAX << 30)
        return FAIL(
            failure, -EFBIG,
            "%s promises %zu items of %zu bytes, beyond the limit of %d GiB; use a part of it",
            file->stream.path, file->items, file->item_bytes, IDX_GIB_MAX);
    if (promised / (file->stream.gzipped ? DEFLATE_RATIO_MAX : 1) <= file->stream.size)
        return 0;
    return FAIL(failure, -EINVAL,
                "%s is cut short: its %lld bytes cannot hold the %zu items of %zu bytes that its "
                "header promises; " FETCH_AGAIN,
                file->stream.path, (long long)file->stream.size, file->items, file->item_bytes);
}

int idx_open(struct idx_file *file, const char *path, struct failure *failure)
{
    *file = (struct idx_file){0};
    int result = stream_open(&file->stream, path, IDX_GIB_MAX, failure);
    if (result == 0)
        result = read_magic(file, failure);
    if (result == 0)
        result = read_sizes(file, failure);
    if (result == 0)
        result = check_length(file, failure);
    return result;
}

static int check_end(struct idx_file *file, struct failure *failure)
{
    uint8_t extra;
    ssize_t got = stream_read(&file->stream, &extra, 1, failure);
    if (got <= 0)
        return (int)got;
    return FAIL(failure, -EINVAL,
                "%s goes on after the %zu items that its header promises; " FETCH_AGAIN,
                file->stream.path, file->items);
}

int idx_read(struct idx_file *file, uint8_t *out, size_t items, struct failure *failure)
{
    ssize_t got = stream_read(&file->stream, out, items * file->item_bytes, failure);
    if (got < 0)
        return (int)got;
    file->items_read += (size_t)got / file->item_bytes;
    if ((size_t)got == items * file->item_bytes)
        return file->items_read == file->items ? check_end(file, failure) : 0;
    return FAIL(failure, -EINVAL, "%s is cut short after %zu of its %zu items; " FETCH_AGAIN,
                file->stream.path, file->items_read, file->items);
}

void idx_close(struct idx_file *file)
{
    stream_close(&file->stream);
}
