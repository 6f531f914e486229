#include "trainer/data/stream.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Data sets shrink by a factor of 2 to 50, and a file of one repeated line by up to 1032. */
enum {
    RATIO_MAX = 200,
    ANY_RATIO_BYTES = 32 << 20,
};

static int check_size(const struct stream *stream, uint64_t bytes, struct failure *failure)
{
    if (bytes <= (uint64_t)stream->limit_gib << 30)
        return 0;
    return FAIL(failure, -EFBIG, "%s is beyond the limit of %u GiB; use a part of it", stream->path,
                stream->limit_gib);
}

static int adopt(struct stream *stream, int descriptor, struct failure *failure)
{
    struct stat status;
    if (fstat(descriptor, &status) != 0 || !S_ISREG(status.st_mode))
        return FAIL(failure, -EINVAL,
                    "%s is not a regular file; every rank reads the data for itself, so save them "
                    "to one",
                    stream->path);
    stream->size = (uint64_t)status.st_size;
    int result = check_size(stream, stream->size, failure);
    if (result < 0)
        return result;
    stream->file = gzdopen(descriptor, "rb");
    if (!stream->file)
        return FAIL_NO_MEMORY(failure, stream->path);
    gzbuffer(stream->file, 1 << 17);
    stream->gzipped = !gzdirect(stream->file);
    return 0;
}

int stream_open(struct stream *stream, const char *path, unsigned limit_gib,
                struct failure *failure)
{
    *stream = (struct stream){.limit_gib = limit_gib};
    snprintf(stream->path, sizeof stream->path, "%s", path);
    /* Opening a FIFO would otherwise wait for a writer. */
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (descriptor < 0)
        return FAIL(failure, -EIO, "cannot open %s: %s", path, strerror(errno));
    int result = adopt(stream, descriptor, failure);
    if (result < 0)
        close(descriptor);
    return result;
}

static int check_end(const struct stream *stream, struct failure *failure)
{
    int cause = errno, code;
    gzerror(stream->file, &code);
    switch (code) {
    case Z_OK:
        return 0;
    case Z_ERRNO:
        return FAIL(failure, -EIO, "cannot read %s: %s", stream->path, strerror(cause));
    case Z_MEM_ERROR:
        return FAIL_NO_MEMORY(failure, stream->path);
    case Z_BUF_ERROR:
        return FAIL(failure, -EINVAL, "%s is cut short inside its gzip data; " FETCH_AGAIN,
                    stream->path);
    default:
        return FAIL(failure, -EINVAL, "%s has damaged gzip data; " FETCH_AGAIN, stream->path);
    }
}

static int check_growth(const struct stream *stream, struct failure *failure)
{
    if (stream->gzipped && stream->position > ANY_RATIO_BYTES &&
        stream->position / RATIO_MAX > stream->size)
        return FAIL(failure, -EFBIG,
                    "%s unpacks to more than %d times its size, which is beyond the limit; if it "
                    "really holds samples, run gunzip on it",
                    stream->path, RATIO_MAX);
    return check_size(stream, stream->position, failure);
}

ssize_t stream_read(struct stream *stream, void *out, size_t bytes, struct failure *failure)
{
    size_t got = gzfread(out, 1, bytes, stream->file);
    stream->position += got;
    int result = got < bytes ? check_end(stream, failure) : 0;
    if (result == 0)
        result = check_growth(stream, failure);
    return result < 0 ? result : (ssize_t)got;
}

void stream_close(struct stream *stream)
{
    if (stream->file)
        gzclose(stream->file);
    stream->file = NULL;
}
