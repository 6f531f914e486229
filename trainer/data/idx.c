#include "trainer/data/idx.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#define FETCH_AGAIN "download or copy it again, in binary mode"

enum {
    TYPE_UNSIGNED_BYTE = 0x08,
    DIMENSIONS_MAX = 4,
    DEFLATE_RATIO_MAX = 1032,
};

static int check_stream(struct idx_file *file, struct failure *failure)
{
    int cause = errno, code;
    gzerror(file->stream, &code);
    switch (code) {
    case Z_OK:
        return 0;
    case Z_ERRNO:
        return FAIL(failure, -EIO, "cannot read %s: %s", file->path, strerror(cause));
    case Z_MEM_ERROR:
        return FAIL_NO_MEMORY(failure, file->path);
    case Z_BUF_ERROR:
        return FAIL(failure, -EINVAL, "%s is cut short inside its gzip data; " FETCH_AGAIN,
                    file->path);
    default:
        return FAIL(failure, -EINVAL, "%s has damaged gzip data; " FETCH_AGAIN, file->path);
    }
}

static int read_header_word(struct idx_file *file, uint8_t word[4], struct failure *failure)
{
    if (gzfread(word, 1, 4, file->stream) == 4)
        return 0;
    int result = check_stream(file, failure);
    if (result < 0)
        return result;
    return FAIL(failure, -EINVAL, "%s is %s; " FETCH_AGAIN, file->path,
                gztell(file->stream) == 0 ? "empty" : "cut short inside its header");
}

static int read_magic(struct idx_file *file, struct failure *failure)
{
    uint8_t magic[4];
    int result = read_header_word(file, magic, failure);
    if (result < 0)
        return result;
    if (magic[0] == 0x1f && magic[1] == 0x8b)
        return FAIL(failure, -EINVAL, "%s was gzipped twice; run gunzip on it once", file->path);
    if (magic[0] != 0 || magic[1] != 0)
        return FAIL(failure, -EINVAL,
                    "%s is not an IDX file: it starts with the bytes %02x %02x, not 00 00; if it "
                    "is an archive, unpack it, and otherwise " FETCH_AGAIN,
                    file->path, magic[0], magic[1]);
    if (magic[2] != TYPE_UNSIGNED_BYTE)
        return FAIL(failure, -EINVAL,
                    "%s has the element type 0x%02x; convert it to unsigned bytes (0x08)",
                    file->path, magic[2]);
    if (magic[3] < 1 || magic[3] > DIMENSIONS_MAX)
        return FAIL(failure, -EINVAL, "%s has %d dimensions; save it with 1 to %d", file->path,
                    magic[3], DIMENSIONS_MAX);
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
                        file->path, i + 1);
        if (size > most)
            return FAIL(failure, -EFBIG,
                        "%s: dimension %zu has size %zu, beyond the limit of %d items of %d bytes; "
                        "check that its sizes are big-endian",
                        file->path, i + 1, size, IDX_ITEMS_MAX, IDX_ITEM_BYTES_MAX);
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
    struct stat status;
    if (stat(file->path, &status) != 0 || !S_ISREG(status.st_mode))
        return 0;
    uint64_t promised = 4 + 4 * file->dimensions + (uint64_t)file->items * file->item_bytes;
    uint64_t ratio = gzdirect(file->stream) ? 1 : DEFLATE_RATIO_MAX;
    if (promised / ratio <= (uint64_t)status.st_size)
        return 0;
    return FAIL(failure, -EINVAL,
                "%s is cut short: its %lld bytes cannot hold the %zu items of %zu bytes that its "
                "header promises; " FETCH_AGAIN,
                file->path, (long long)status.st_size, file->items, file->item_bytes);
}

int idx_open(struct idx_file *file, const char *path, struct failure *failure)
{
    *file = (struct idx_file){0};
    snprintf(file->path, sizeof file->path, "%s", path);
    file->stream = gzopen(path, "rbe");
    if (!file->stream)
        return FAIL(failure, -EIO, "cannot open %s: %s", path, strerror(errno));
    gzbuffer(file->stream, 1 << 17);

    int result = read_magic(file, failure);
    if (result == 0)
        result = read_sizes(file, failure);
    if (result == 0)
        result = check_length(file, failure);
    return result;
}

static int check_end(struct idx_file *file, struct failure *failure)
{
    uint8_t extra;
    if (gzread(file->stream, &extra, 1) != 1)
        return check_stream(file, failure);
    return FAIL(failure, -EINVAL,
                "%s goes on after the %zu items that its header promises; " FETCH_AGAIN, file->path,
                file->items);
}

int idx_read(struct idx_file *file, uint8_t *out, size_t items, struct failure *failure)
{
    size_t bytes = gzfread(out, 1, items * file->item_bytes, file->stream);
    file->items_read += bytes / file->item_bytes;
    if (bytes == items * file->item_bytes)
        return file->items_read == file->items ? check_end(file, failure) : 0;

    int result = check_stream(file, failure);
    if (result < 0)
        return result;
    return FAIL(failure, -EINVAL, "%s is cut short after %zu of its %zu items; " FETCH_AGAIN,
                file->path, file->items_read, file->items);
}

void idx_close(struct idx_file *file)
{
    if (file->stream)
        gzclose(file->stream);
    file->stream = NULL;
}
