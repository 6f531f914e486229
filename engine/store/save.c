/* Saving and loading. A client pulls or pushes the rows by id, so the sharding leaves no trace. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "engine/store/file.h"
#include "engine/store/store.h"

enum {
    CHUNK_BYTES = 1 << 20,
    CHUNK_ROWS_MAX = 1 << 15,
};

struct transfer {
    struct gw_table_file file;
    const char *call;
    gw_store *store;
    const struct gw_table *table;
    size_t chunk_rows, buffer_bytes;
    int64_t *ids;
    uint8_t *buffer;
};

static int begin(struct transfer *transfer, gw_store *store, const char *name)
{
    transfer->store = store;
    int error = gw_store_check_client(store);
    if (error || (error = gw_store_find(store, name, &transfer->table)))
        return error;
    const struct gw_table *table = transfer->table;
    size_t row_bytes = table->width * gw_max(gw_element_bytes(table, GW_PLANE_VALUES),
                                             gw_element_bytes(table, GW_PLANE_SUMS));
    transfer->chunk_rows = gw_max(1, gw_min(CHUNK_BYTES / row_bytes, CHUNK_ROWS_MAX));
    transfer->buffer_bytes = transfer->chunk_rows * row_bytes;
    transfer->ids = calloc(transfer->chunk_rows, sizeof *transfer->ids);
    transfer->buffer = malloc(transfer->buffer_bytes);
    if (!transfer->ids || !transfer->buffer) {
        gw_fail_system(ENOMEM, "save or load a table");
        return -ENOMEM;
    }
    return 0;
}

static int end(struct transfer *transfer, int error)
{
    free(transfer->ids);
    free(transfer->buffer);
    return error;
}

enum direction {
    TO_FILE,
    FROM_FILE,
    FROM_BUFFER, /* the same rows over and over */
};

static int move_plane(struct transfer *transfer, enum gw_plane plane, enum direction direction)
{
    const struct gw_table *table = transfer->table;
    struct gw_store_order order = {.call = transfer->call,
                                   .table = table,
                                   .plane = plane,
                                   .pushes = direction != TO_FILE,
                                   .update = GW_UPDATE_OVERWRITE,
                                   .buffer = transfer->buffer};
    int error = 0;
    for (uint64_t first = 0; first < table->map.rows && !error; first += transfer->chunk_rows) {
        size_t count = gw_min(transfer->chunk_rows, table->map.rows - first);
        size_t bytes = count * table->width * gw_element_bytes(table, plane);
        for (size_t i = 0; i < count; i++)
            transfer->ids[i] = (int64_t)(first + i);
        if (direction == FROM_FILE)
            error = gw_table_file_read(&transfer->file, transfer->buffer, bytes);
        if (!error)
            error = gw_store_perform(transfer->store, &order, transfer->ids, count);
        if (!error && direction == TO_FILE)
            error = gw_table_file_write(&transfer->file, transfer->buffer, bytes);
    }
    return error;
}

int gw_store_save(gw_store *store, const char *name, const char *path)
{
    struct transfer transfer = {.call = __func__};
    gw_table_info info;
    int error = begin(&transfer, store, name);
    if (error || (error = gw_store_describe(store, name, &info)) ||
        (error = gw_table_file_create(&transfer.file, path, &info)))
        return end(&transfer, error);
    error = move_plane(&transfer, GW_PLANE_VALUES, TO_FILE);
    if (!error && info.adagrad)
        error = move_plane(&transfer, GW_PLANE_SUMS, TO_FILE);
    if (!error)
        error = gw_table_file_commit(&transfer.file);
    gw_table_file_close(&transfer.file);
    return end(&transfer, error);
}

static int verify_the_rest(struct transfer *transfer)
{
    struct gw_table_file *file = &transfer->file;
    int error = 0;
    while (!error && file->body_read < file->body_bytes) {
        if (gw_consult_interrupt())
            return gw_fail(-EINTR, "%s was interrupted", transfer->call);
        error =
            gw_table_file_read(file, transfer->buffer,
                               gw_min(file->body_bytes - file->body_read, transfer->buffer_bytes));
    }
    return error ? error : gw_table_file_verify(file);
}

/* Damage comes first, since it can also make the shape look wrong. */
static int check_file(struct transfer *transfer)
{
    const struct gw_table_file *file = &transfer->file;
    int error = verify_the_rest(transfer);
    if (error)
        return error;
    const struct gw_table *table = transfer->table;
    const gw_table_info *saved = &file->info;
    if (saved->rows != table->map.rows || saved->width != table->width ||
        saved->type != table->type)
        return gw_fail(-EINVAL,
                       "the saved table %.300s has %" PRIu64 " rows of %zu x %s, but table \"%s\" "
                       "has %" PRIu64 " of %zu x %s; create it as gw_store_describe_file says",
                       file->path, saved->rows, saved->width, gw_table_type_name(saved->type),
                       table->name, table->map.rows, table->width, gw_table_type_name(table->type));
    return 0;
}

static int load_sums(struct transfer *transfer)
{
    if (transfer->file.info.adagrad)
        return move_plane(transfer, GW_PLANE_SUMS, FROM_FILE);
    memset(transfer->buffer, 0, transfer->buffer_bytes);
    return move_plane(transfer, GW_PLANE_SUMS, FROM_BUFFER);
}

/* For a file that was checked. */
static int load_rows(struct transfer *transfer)
{
    int error = move_plane(transfer, GW_PLANE_VALUES, FROM_FILE);
    if (!error && transfer->table->adagrad)
        error = load_sums(transfer);
    if (!error)
        error = verify_the_rest(transfer);
    if (error != -EBADMSG)
        return error;
    return gw_fail(-ESTALE, "the saved table %.400s changed while it was loaded; load it again",
                   transfer->file.path);
}

int gw_store_load(gw_store *store, const char *name, const char *path)
{
    struct transfer transfer = {.call = __func__};
    int error = begin(&transfer, store, name);
    if (error || (error = gw_table_file_open(&transfer.file, path)))
        return end(&transfer, error);
    error = check_file(&transfer);
    if (!error)
        error = load_rows(&transfer);
    gw_table_file_close(&transfer.file);
    return end(&transfer, error);
}

int gw_store_describe_file(const char *path, gw_table_info *info)
{
    if (!info)
        return gw_fail(-EINVAL, "gw_store_describe_file needs a place for its answer, not NULL");
    struct gw_table_file file;
    int error = gw_table_file_open(&file, path);
    if (error)
        return error;
    *info = file.info;
    gw_table_file_close(&file);
    return 0;
}
