/* The bytes of a data file, gzipped or not. It guards every reader against input without end. */
#ifndef GW_TRAINER_DATA_STREAM_H
#define GW_TRAINER_DATA_STREAM_H

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>
#include <zlib.h>

#include "trainer/failure.h"

#define FETCH_AGAIN "download or copy it again, in binary mode"

struct stream {
    char path[PATH_MAX];
    gzFile file;
    bool gzipped;
    uint64_t size; /* on disk */
    uint64_t position;
    unsigned limit_gib;
};

/* The limit is on the unpacked bytes. Call stream_close() whatever this returns. */
int stream_open(struct stream *stream, const char *path, unsigned limit_gib,
                struct failure *failure);

/* Returns how many bytes it read, which is fewer than asked only at the end, or a failure. */
ssize_t stream_read(struct stream *stream, void *out, size_t bytes, struct failure *failure);

void stream_close(struct stream *stream);

#endif
