/*
 * The format of a parcel, as docs/protocol.md lays it out: a head, a table of arrays, and then the
 * texts and the data. Messages may have any alignment.
 */
#ifndef GW_PROTO_MANIFEST_H
#define GW_PROTO_MANIFEST_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    GW_MANIFEST_DIMENSIONS = 8,
    GW_MANIFEST_ALIGNMENT = 64,
    GW_MANIFEST_BYTES = 64, /* the one type that is no gw_type */
};

/* On the wire: never renumber. */
enum gw_manifest_kind {
    GW_MANIFEST_PARCEL,
    GW_MANIFEST_END_MARK, /* it has no arrays, and its round is the epoch */
};

struct gw_manifest {
    enum gw_manifest_kind kind;
    const char *type;
    uint64_t round;
    size_t item_count;
};

/* One array. */
struct gw_manifest_item {
    const char *name;
    unsigned type, dimensions;
    uint64_t shape[GW_MANIFEST_DIMENSIONS];
    bool coded;
    const void *data; /* its elements, or a coded message */
    size_t bytes;
};

/* 0 for an unknown type. */
size_t gw_manifest_element_bytes(unsigned type);
/* False if the type or the dimensions are unknown, or no memory could hold the elements. */
bool gw_manifest_count(const struct gw_manifest_item *item, size_t *count);
/* Whether, besides, the item's length suits its shape. */
bool gw_manifest_item_fits(const struct gw_manifest_item *item);

/* ---- Writing ---- */

/* Without a message it only measures. `bytes` stays at SIZE_MAX once it has overflowed. */
struct gw_manifest_writer {
    uint8_t *message;
    size_t bytes, items;
};

struct gw_manifest_writer gw_manifest_begin(void *message, const struct gw_manifest *manifest);
/* For each item in turn: this returns where its data belongs, and the next call records it. */
void *gw_manifest_open_item(struct gw_manifest_writer *writer, const char *name);
void gw_manifest_close_item(struct gw_manifest_writer *writer, const struct gw_manifest_item *item);

/* ---- Reading ---- */

/* Checks every length. Returns NULL, or what is wrong, to complete "the message ...". */
const char *gw_manifest_read(const void *message, size_t bytes, struct gw_manifest *manifest);
/* For a message that gw_manifest_read has passed, and an index that it has. */
struct gw_manifest_item gw_manifest_item_at(const void *message, size_t index);

#endif
