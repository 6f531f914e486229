#include "proto/manifest.h"

#include <string.h>

#include "proto/codec/codec.h"
#include "proto/frame.h"

#define MAGIC "GWPARCL"

enum {
    FORMAT_VERSION = 1
};

struct head {
    char magic[sizeof MAGIC];
    uint8_t version, kind, reserved[6];
    uint64_t round, item_count;
};

struct row {
    uint64_t name_at, data_at, bytes;
    uint8_t type, dimensions, coded, reserved[5];
    uint64_t shape[GW_MANIFEST_DIMENSIONS];
};

static_assert(sizeof(struct head) == 32 && sizeof(struct row) == 96, "they have no padding");

static size_t plus(size_t a, size_t b)
{
    return a > SIZE_MAX - b ? SIZE_MAX : a + b;
}

static size_t padding_after(size_t offset)
{
    return -offset % GW_MANIFEST_ALIGNMENT;
}

static size_t start_of_row(size_t index)
{
    return index > SIZE_MAX / sizeof(struct row)
               ? SIZE_MAX
               : plus(sizeof(struct head), index * sizeof(struct row));
}

size_t gw_manifest_element_bytes(unsigned type)
{
    return type < GW_TYPES ? gw_type_size(type) : type == GW_MANIFEST_BYTES;
}

bool gw_manifest_count(const struct gw_manifest_item *item, size_t *count)
{
    size_t element_bytes = gw_manifest_element_bytes(item->type);
    if (element_bytes == 0 || item->dimensions > GW_MANIFEST_DIMENSIONS)
        return false;
    /* The other extents of an empty array are bounded too, so that its strides cannot overflow. */
    size_t span = element_bytes;
    bool empty = false;
    for (unsigned i = 0; i < item->dimensions; i++) {
        if (item->shape[i] == 0)
            empty = true;
        else if (__builtin_mul_overflow(span, item->shape[i], &span) || span > PTRDIFF_MAX)
            return false;
    }
    *count = empty ? 0 : span / element_bytes;
    return true;
}

bool gw_manifest_item_fits(const struct gw_manifest_item *item)
{
    size_t count;
    if (!gw_manifest_count(item, &count))
        return false;
    size_t plain_bytes = count * gw_manifest_element_bytes(item->type);
    if (!item->coded)
        return item->bytes == plain_bytes;
    /* Each shard has a length, so nobody makes room for a count that the message cannot hold. */
    return item->type != GW_MANIFEST_BYTES &&
           plain_bytes / GW_PAYLOAD_MAX <= item->bytes / sizeof(uint32_t);
}

/* ---- Writing ---- */

static void put_text(struct gw_manifest_writer *writer, const char *text)
{
    size_t bytes = strlen(text) + 1;
    if (writer->message)
        memcpy(writer->message + writer->bytes, text, bytes);
    writer->bytes = plus(writer->bytes, bytes);
}

struct gw_manifest_writer gw_manifest_begin(void *message, const struct gw_manifest *manifest)
{
    struct head head = {.magic = MAGIC,
                        .version = FORMAT_VERSION,
                        .kind = (uint8_t)manifest->kind,
                        .round = manifest->round,
                        .item_count = manifest->item_count};
    if (message)
        memcpy(message, &head, sizeof head);
    struct gw_manifest_writer writer = {message, start_of_row(manifest->item_count), 0};
    put_text(&writer, manifest->type);
    return writer;
}

void *gw_manifest_open_item(struct gw_manifest_writer *writer, const char *name)
{
    uint64_t name_at = writer->bytes;
    put_text(writer, name);
    size_t padding = padding_after(writer->bytes);
    writer->bytes = plus(writer->bytes, padding);
    if (!writer->message)
        return NULL;
    memcpy(writer->message + start_of_row(writer->items), &name_at, sizeof name_at);
    memset(writer->message + writer->bytes - padding, 0, padding);
    return writer->message + writer->bytes;
}

void gw_manifest_close_item(struct gw_manifest_writer *writer, const struct gw_manifest_item *item)
{
    if (writer->message) {
        uint8_t *place = writer->message + start_of_row(writer->items);
        struct row row = {.data_at = writer->bytes,
                          .bytes = item->bytes,
                          .type = (uint8_t)item->type,
                          .dimensions = (uint8_t)item->dimensions,
                          .coded = item->coded};
        memcpy(&row.name_at, place, sizeof row.name_at);
        memcpy(row.shape, item->shape, item->dimensions * sizeof row.shape[0]);
        memcpy(place, &row, sizeof row);
    }
    writer->bytes = plus(writer->bytes, item->bytes);
    writer->items++;
}

/* ---- Reading ---- */

static bool is_zero(const void *bytes, size_t count)
{
    uint8_t bits = 0;
    for (size_t i = 0; i < count; i++)
        bits |= ((const uint8_t *)bytes)[i];
    return bits == 0;
}

static struct row row_at(const uint8_t *message, size_t index)
{
    struct row row;
    memcpy(&row, message + start_of_row(index), sizeof row);
    return row;
}

static struct gw_manifest_item item_of(const uint8_t *message, const struct row *row)
{
    struct gw_manifest_item item = {.name = (const char *)message + row->name_at,
                                    .type = row->type,
                                    .dimensions = row->dimensions,
                                    .coded = row->coded,
                                    .data = message + row->data_at,
                                    .bytes = row->bytes};
    memcpy(item.shape, row->shape, sizeof item.shape);
    return item;
}

struct gw_manifest_item gw_manifest_item_at(const void *message, size_t index)
{
    struct row row = row_at(message, index);
    return item_of(message, &row);
}

static bool skip_text(const uint8_t *message, size_t bytes, size_t *at)
{
    const uint8_t *end = memchr(message + *at, 0, bytes - *at);
    if (end)
        *at = (size_t)(end - message) + 1;
    return end != NULL;
}

/* Everything must lie where the writer puts it, so no two arrays can overlap. */
static const char *skip_item(const uint8_t *message, size_t bytes, size_t index, size_t *at)
{
    struct row row = row_at(message, index);
    if (row.name_at != *at || !skip_text(message, bytes, at) ||
        row.data_at != *at + padding_after(*at))
        return "has an array that is out of place";
    if (row.data_at > bytes || row.bytes > bytes - row.data_at)
        return "ends within an array";
    struct gw_manifest_item item = item_of(message, &row);
    if (!gw_manifest_item_fits(&item))
        return "has an array whose type, shape and length do not agree";
    size_t unused = GW_MANIFEST_DIMENSIONS - row.dimensions;
    if (row.coded > 1 || !is_zero(row.reserved, sizeof row.reserved) ||
        !is_zero(row.shape + row.dimensions, unused * sizeof row.shape[0]))
        return "has an array with unknown fields";
    *at = row.data_at + row.bytes;
    return NULL;
}

const char *gw_manifest_read(const void *message, size_t bytes, struct gw_manifest *manifest)
{
    struct head head;
    if (bytes < sizeof head || memcmp(message, MAGIC, sizeof MAGIC) != 0)
        return "is not a parcel";
    memcpy(&head, message, sizeof head);
    if (head.version != FORMAT_VERSION || head.kind > GW_MANIFEST_END_MARK ||
        !is_zero(head.reserved, sizeof head.reserved) ||
        (head.kind == GW_MANIFEST_END_MARK && head.item_count > 0))
        return "is a parcel of an unknown version";
    size_t type_at = start_of_row(head.item_count), at = type_at;
    if (at > bytes || !skip_text(message, bytes, &at))
        return "ends within its list of arrays";
    for (size_t i = 0; i < head.item_count; i++) {
        const char *flaw = skip_item(message, bytes, i, &at);
        if (flaw)
            return flaw;
    }
    if (at != bytes)
        return "goes on after its last array";
    *manifest = (struct gw_manifest){head.kind, (const char *)message + type_at, head.round,
                                     head.item_count};
    return NULL;
}
