/* Reads IDX files of unsigned bytes, the format of MNIST, gzipped or not. */
#ifndef GW_TRAINER_DATA_IDX_H
#define GW_TRAINER_DATA_IDX_H

#include <stddef.h>
#include <stdint.h>

#include "trainer/data/stream.h"

enum {
    IDX_ITEMS_MAX = 1 << 28,
    IDX_ITEM_BYTES_MAX = 1 << 20,
    IDX_DIMENSIONS_MAX = 4,
    IDX_GIB_MAX = 16,
};

/* The first dimension counts the items, and the others make up one item. */
struct idx_file {
    struct stream stream;
    size_t dimensions;
    size_t sizes[IDX_DIMENSIONS_MAX];
    size_t items;
    size_t item_bytes;
    size_t items_read;
};

/* Open the file and check its header. Call idx_close() whatever this returns. */
int idx_open(struct idx_file *file, const char *path, struct failure *failure);

/*
 * Read the next `items` items, which the header must have promised. Reading the last one also
 * checks that the file ends there, and gzip's checksum.
 */
int idx_read(struct idx_file *file, uint8_t *out, size_t items, struct failure *failure);

void idx_close(struct idx_file *file);

#endif
