/* Parcels and saved tables. The target puts a table's checksum right. */
#include <sodium.h>
#include <string.h>

#include "engine/parcel/arrays.h"
#include "tests/fuzz/library.h"

enum {
    ELEMENTS_MAX = 1 << 16,
    CHECKSUM_BYTES = 16,
    ROWS = 5,
    WIDTH = 3,
};

/* ---- Parcels ---- */

static bool read_arrays(const gw_delivery *delivery)
{
    gw_coder *coder;
    FUZZ_CHECK(gw_coder_open(job_of_one(), "none", NULL, &coder) == 0);
    void *room = fuzz_alloc(ELEMENTS_MAX * sizeof(double));
    bool all_read = true;
    for (size_t i = 0; i < delivery->array_count; i++) {
        gw_array array;
        FUZZ_CHECK(gw_delivery_array(delivery, i, &array) == 0);
        all_read &= succeeded(gw_array_read(coder, &array, room, ELEMENTS_MAX));
        succeeded(gw_delivery_find(delivery, array.name, GW_F32, &array));
    }
    gw_coder_close(coder);
    return all_read;
}

static bool run_parcel(struct fuzz_input *input)
{
    struct gw_manifest manifest;
    const void *message = fuzz_copy(*input);
    if (gw_manifest_read(message, input->bytes, &manifest))
        return false;
    FUZZ_CHECK(strlen(manifest.type) < input->bytes);
    gw_arrays_raw_bytes(message, input->bytes, manifest.item_count);
    return read_arrays(&(gw_delivery){.type = manifest.type,
                                      .array_count = manifest.item_count,
                                      .message = message,
                                      .bytes = input->bytes});
}

static void sow_parcels(void)
{
    static const char *const codecs[] = {"none", "int8", "topk:0.5+int4", "zstd"};
    static const float values[] = {1, -2, 3, 0.5F, 0, 6};
    for (size_t i = 0; i < FUZZ_COUNT(codecs); i++) {
        gw_array arrays[] = {{"weights", GW_F32, 2, {2, 3}, .data = values},
                             {"text", GW_BYTES, 1, {2}, .data = "hi"},
                             {"empty", GW_I64, 2, {0, 7}, .data = NULL}};
        gw_parcel parcel = {"model", i, arrays, FUZZ_COUNT(arrays)};
        size_t bytes = 0;
        FUZZ_CHECK(gw_coder_open(job_of_one(), codecs[i], NULL, &arrays[0].coder) == 0);
        FUZZ_CHECK(gw_arrays_measure(&parcel, &bytes) == 0);
        void *message = fuzz_alloc(bytes);
        FUZZ_CHECK(gw_arrays_pack(&parcel, GW_MANIFEST_PARCEL, message, &bytes) == 0);
        gw_coder_close(arrays[0].coder);
        fuzz_put(message, bytes);
        fuzz_end_seed();
    }
}

/* ---- Saved tables ---- */

static const char *const tables[] = {"plain", "with sums"};
static gw_store *store;

static void start_tables(void)
{
    FUZZ_CHECK(gw_store_open(job_of_one(), GW_STORE_SERVER | GW_STORE_CLIENT, &store) == 0);
    for (int sums = 0; sums < 2; sums++) {
        gw_table_options table = {sizeof table, tables[sums], ROWS, WIDTH, .adagrad = sums};
        FUZZ_CHECK(gw_store_create(store, &table) == 0);
    }
}

static bool run_table(struct fuzz_input *input)
{
    unsigned options = (unsigned)fuzz_number(input, 1);
    uint8_t *file = fuzz_copy(*input);
    if (options < 128 && input->bytes >= CHECKSUM_BYTES) {
        size_t sealed = input->bytes - CHECKSUM_BYTES;
        crypto_generichash(file + sealed, CHECKSUM_BYTES, file, sealed, NULL, 0);
    }
    fuzz_write_file("table", file, input->bytes);

    float before[ROWS * WIDTH], after[ROWS * WIDTH];
    gw_rows all = {tables[options % 2], (int64_t[ROWS]){0, 1, 2, 3, 4}, ROWS, WIDTH, GW_F32};
    FUZZ_CHECK(gw_store_pull(store, &all, before) == 0);
    bool described = succeeded(gw_store_describe_file("table", &(gw_table_info){0}));
    bool loaded = succeeded(gw_store_load(store, all.table, "table"));
    FUZZ_CHECK(gw_store_pull(store, &all, after) == 0);
    FUZZ_CHECK(loaded ? described : memcmp((void *)before, (void *)after, sizeof after) == 0);
    return loaded;
}

static void sow_tables(void)
{
    for (unsigned i = 0; i < 4; i++) {
        FUZZ_CHECK(gw_store_save(store, tables[i / 2], "seed") == 0);
        struct fuzz_input file = fuzz_read_file("seed");
        fuzz_put_number(i, 1);
        fuzz_put(file.data, file.bytes);
        fuzz_end_seed();
    }
}

const struct fuzz_part fuzz_parts[] = {
    {"parcel", NULL, sow_parcels, run_parcel},
    {"table", start_tables, sow_tables, run_table},
    {0},
};
