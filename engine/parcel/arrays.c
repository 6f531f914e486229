#include "engine/parcel/arrays.h"

#include <string.h>

#include "engine/coded/coder.h"

static_assert(GW_BYTES == GW_MANIFEST_BYTES && GW_DIMENSIONS_MAX == GW_MANIFEST_DIMENSIONS,
              "the header and the wire agree");

static const char *text_or_empty(const char *text)
{
    return text ? text : "";
}

/* Put the array's name before the calling thread's last failure. */
static int blame(const gw_array *array, int error)
{
    return gw_fail(error, "the array \"%.80s\": %s", text_or_empty(array->name), gw_last_error());
}

/* The array as it lies in the caller's memory, plain or coded. */
static int describe(const gw_array *array, struct gw_manifest_item *item, size_t *count)
{
    *item = (struct gw_manifest_item){.name = text_or_empty(array->name),
                                      .type = (unsigned)array->type,
                                      .dimensions = array->dimensions,
                                      .coded = array->coded != NULL,
                                      .data = array->coded ? array->coded : array->data};
    size_t element_bytes = gw_manifest_element_bytes(item->type);
    if (element_bytes == 0)
        return gw_fail(-EINVAL, "there is no type %d; use a gw_dtype or GW_BYTES", array->type);
    if (array->dimensions > GW_DIMENSIONS_MAX)
        return gw_fail(-EINVAL, "it has %u dimensions; reshape it to at most %d", array->dimensions,
                       GW_DIMENSIONS_MAX);
    for (unsigned i = 0; i < array->dimensions; i++)
        item->shape[i] = array->shape[i];
    if (!gw_manifest_count(item, count))
        return gw_fail(-EINVAL, "no memory holds its shape; is an extent negative?");
    item->bytes = item->coded ? array->coded_bytes : *count * element_bytes;
    if (array->coded && (array->data || array->coder))
        return gw_fail(-EINVAL, "it is coded already; set its data and its coder to NULL");
    if (!gw_manifest_item_fits(item))
        return gw_fail(-EINVAL, "%zu coded bytes cannot be %zu x %s; use gw_coded_encode",
                       item->bytes, *count, gw_type_name(array->type));
    if (!item->data && item->bytes > 0)
        return gw_fail(-EINVAL, "its data of %zu elements is NULL", *count);
    return 0;
}

/* ---- Packing ---- */

static bool needs_encoding(const gw_array *array)
{
    const gw_coder *coder = array->coder;
    return coder && (coder->codec.lossy || coder->codec.id != GW_CODEC_NONE);
}

static int measure(const gw_array *array, struct gw_manifest_writer *writer)
{
    struct gw_manifest_item item;
    size_t count;
    int error = describe(array, &item, &count);
    if (error)
        return error;
    if (needs_encoding(array)) {
        if (array->type == GW_BYTES)
            return gw_fail(-EINVAL, "GW_BYTES takes no codec; set its coder to NULL");
        if ((error = gw_coder_check(array->coder)) ||
            (error = gw_coder_check_tensor(array->coder, count, (gw_dtype)array->type)))
            return error;
        item.bytes = gw_coded_bound(array->coder, count, (gw_dtype)array->type);
    }
    gw_manifest_open_item(writer, item.name);
    gw_manifest_close_item(writer, &item);
    return 0;
}

static struct gw_manifest_writer begin(const gw_parcel *parcel, enum gw_manifest_kind kind,
                                       void *message)
{
    return gw_manifest_begin(message, &(struct gw_manifest){kind, text_or_empty(parcel->type),
                                                            parcel->round, parcel->array_count});
}

int gw_arrays_measure(const gw_parcel *parcel, size_t *bound)
{
    if (!parcel)
        return gw_fail(-EINVAL, "the parcel is NULL");
    if (!parcel->arrays && parcel->array_count > 0)
        return gw_fail(-EINVAL, "the list of %zu arrays is NULL", parcel->array_count);
    struct gw_manifest_writer writer = begin(parcel, GW_MANIFEST_PARCEL, NULL);
    for (size_t i = 0; i < parcel->array_count && writer.bytes <= PTRDIFF_MAX; i++) {
        int error = measure(&parcel->arrays[i], &writer);
        if (error)
            return blame(&parcel->arrays[i], error);
    }
    if (writer.bytes > PTRDIFF_MAX)
        return gw_fail(-EINVAL, "no memory holds this parcel; check its count and its shapes");
    *bound = writer.bytes;
    return 0;
}

static int pack(const gw_array *array, struct gw_manifest_writer *writer)
{
    struct gw_manifest_item item;
    size_t count;
    int error = describe(array, &item, &count);
    if (error)
        return error;
    void *place = gw_manifest_open_item(writer, item.name);
    if (needs_encoding(array)) {
        gw_dtype type = (gw_dtype)array->type;
        item.coded = true;
        error = gw_coded_encode(array->coder, array->data, count, type, place,
                                gw_coded_bound(array->coder, count, type), &item.bytes);
    } else if (item.bytes > 0) {
        memcpy(place, item.data, item.bytes);
    }
    gw_manifest_close_item(writer, &item);
    return error;
}

int gw_arrays_pack(const gw_parcel *parcel, enum gw_manifest_kind kind, void *message,
                   size_t *bytes)
{
    struct gw_manifest_writer writer = begin(parcel, kind, message);
    int result = 0;
    for (size_t i = 0; i < parcel->array_count; i++) {
        int error = pack(&parcel->arrays[i], &writer);
        if (error)
            result = blame(&parcel->arrays[i], error);
    }
    *bytes = writer.bytes;
    return result;
}

size_t gw_arrays_raw_bytes(const void *message, size_t bytes, size_t array_count)
{
    for (size_t i = 0, count; i < array_count; i++) {
        struct gw_manifest_item item = gw_manifest_item_at(message, i);
        if (item.coded && gw_manifest_count(&item, &count))
            bytes = bytes - item.bytes + count * gw_manifest_element_bytes(item.type);
    }
    return bytes;
}

/* ---- Reading ---- */

static int check_delivery(const gw_delivery *delivery, const gw_array *array)
{
    if (!delivery || !array)
        return gw_fail(-EINVAL, "reading needs a delivery and a place for the array, not NULL");
    return 0;
}

static gw_array array_of(const struct gw_manifest_item *item)
{
    gw_array array = {.name = item->name,
                      .type = (int)item->type,
                      .dimensions = item->dimensions,
                      .data = item->coded ? NULL : item->data,
                      .coded = item->coded ? item->data : NULL,
                      .coded_bytes = item->coded ? item->bytes : 0};
    for (unsigned i = 0; i < item->dimensions; i++)
        array.shape[i] = item->shape[i];
    gw_manifest_count(item, &array.count);
    return array;
}

int gw_delivery_array(const gw_delivery *delivery, size_t index, gw_array *array)
{
    int error = check_delivery(delivery, array);
    if (error)
        return error;
    if (index >= delivery->array_count)
        return gw_fail(-ENOENT, "there is no array %zu; this delivery has %zu", index,
                       delivery->array_count);
    struct gw_manifest_item item = gw_manifest_item_at(delivery->message, index);
    *array = array_of(&item);
    return 0;
}

int gw_delivery_find(const gw_delivery *delivery, const char *name, int type, gw_array *array)
{
    int error = check_delivery(delivery, array);
    if (error)
        return error;
    name = text_or_empty(name);
    int sender = delivery->comm ? gw_world_rank(delivery->comm, delivery->sender) : -1;
    for (size_t i = 0; i < delivery->array_count; i++) {
        struct gw_manifest_item item = gw_manifest_item_at(delivery->message, i);
        if (strcmp(item.name, name) != 0)
            continue;
        *array = array_of(&item);
        if (array->type == type)
            return 0;
        return gw_fail(
            -EPROTO,
            "the array \"%.80s\" from rank %d has elements of %s, not of %s; use one type "
            "at both ends",
            name, sender, gw_type_name(array->type), gw_type_name(type));
    }
    if (!delivery->comm)
        return gw_fail(-ENOENT, "this delivery holds no parcel; check its event, and read it "
                                "before it is released");
    return gw_fail(-ENOENT, "the parcel \"%.80s\" from rank %d has no array \"%.80s\"",
                   delivery->type, sender, name);
}

static int read_array(gw_coder *coder, const gw_array *array, void *data, size_t capacity)
{
    struct gw_manifest_item item;
    size_t count;
    int error = describe(array, &item, &count);
    if (error)
        return error;
    if (count > capacity)
        return gw_fail(-EMSGSIZE, "it has %zu elements, and the buffer only %zu; give a larger one",
                       count, capacity);
    if (!data && count > 0)
        return gw_fail(-EINVAL, "the buffer for its %zu elements is NULL", count);
    if (!item.coded) {
        if (count > 0)
            memcpy(data, item.data, item.bytes);
        return 0;
    }
    gw_coded_status status;
    error =
        gw_coded_decode(coder, item.data, item.bytes, data, count, (gw_dtype)array->type, &status);
    if (error == -EPROTO || error == -EMSGSIZE ||
        ((!error || error == -EDOM) && status.count != count))
        return gw_fail(-EBADMSG,
                       "it is %zu x %s, but its encoding is of %zu x %s; send it with the type and "
                       "shape that were encoded",
                       count, gw_type_name(array->type), status.count, gw_type_name(status.type));
    return error;
}

int gw_array_read(gw_coder *coder, const gw_array *array, void *data, size_t capacity)
{
    if (!array)
        return gw_fail(-EINVAL, "the array is NULL");
    int error = read_array(coder, array, data, capacity);
    return error ? blame(array, error) : 0;
}
