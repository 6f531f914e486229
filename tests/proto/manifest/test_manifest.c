/* The format of parcels. Messages are read where the next byte would fault. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "proto/codec/codec.h"
#include "proto/manifest.h"

enum {
    ROOM = 1024,
    HEAD = 32,
    ROW = 96,
};

static const struct gw_manifest_item items[] = {
    {"w", GW_TYPE_F16, 2, {2, 3}, false, "twelve bytes", 12},
    {"", GW_TYPE_I64, 2, {0, 9}, false, "", 0},
    {"packed", GW_TYPE_F32, 1, {1000}, true, "whatever", 8},
    {"flag", GW_MANIFEST_BYTES, 0, {0}, false, "y", 1},
};
#define ITEMS (sizeof items / sizeof items[0])

static size_t write_sample(uint8_t *message, size_t count)
{
    struct gw_manifest_writer writer =
        gw_manifest_begin(message, &(struct gw_manifest){GW_MANIFEST_PARCEL, "hi", 0x102, count});
    for (size_t i = 0; i < count; i++) {
        void *place = gw_manifest_open_item(&writer, items[i].name);
        if (place)
            memcpy(place, items[i].data, items[i].bytes);
        gw_manifest_close_item(&writer, &items[i]);
    }
    return writer.bytes;
}

static uint8_t *edge;

static int map_edge(void **state)
{
    (void)state;
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    uint8_t *pages =
        mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED)
        return -1;
    edge = pages + page;
    return mprotect(edge, page, PROT_NONE);
}

/* What passes must have its arrays in order, within the message, and as long as their shapes. */
static bool passes(const uint8_t *original, size_t bytes)
{
    const uint8_t *message = memcpy(edge - bytes, original, bytes);
    struct gw_manifest manifest;
    if (gw_manifest_read(message, bytes, &manifest))
        return false;
    const char *end = strchr(manifest.type, 0) + 1;
    for (size_t i = 0; i < manifest.item_count; i++) {
        struct gw_manifest_item item = gw_manifest_item_at(message, i);
        assert_true(item.name >= end && strchr(item.name, 0) < (const char *)item.data);
        assert_in_range(item.bytes, 0, edge - (const uint8_t *)item.data);
        assert_in_range(item.dimensions, 0, GW_MANIFEST_DIMENSIONS);
        double plain = (double)gw_manifest_element_bytes(item.type);
        assert_true(plain > 0);
        for (unsigned d = 0; d < item.dimensions; d++)
            plain *= (double)item.shape[d];
        assert_true(item.coded ? plain < 16384.0 * (double)(item.bytes + 4)
                               : plain == (double)item.bytes);
        end = (const char *)item.data + item.bytes;
    }
    assert_ptr_equal(end, edge);
    return true;
}

static void is_laid_out_as_documented(void **state)
{
    (void)state;
    uint8_t expected[204] = {'G', 'W', 'P', 'A', 'R', 'C', 'L', 0, 1}, message[ROOM];
    expected[16] = 2, expected[17] = 1, expected[24] = 1;
    expected[HEAD] = 131, expected[HEAD + 8] = 192, expected[HEAD + 16] = 12;
    expected[HEAD + 24] = 3, expected[HEAD + 25] = 2;
    expected[HEAD + 32] = 2, expected[HEAD + 40] = 3;
    memcpy(expected + HEAD + ROW, "hi\0w", 5);
    memcpy(expected + 192, items[0].data, 12);
    memset(message, 0xee, sizeof message);
    assert_int_equal(write_sample(message, 1), sizeof expected);
    assert_memory_equal(message, expected, sizeof expected);
}

static void reads_what_was_written(void **state)
{
    (void)state;
    uint8_t message[ROOM];
    for (size_t count = 0; count <= ITEMS; count++) {
        size_t bytes = write_sample(message + 1, count);
        assert_int_equal(bytes, write_sample(NULL, count));
        struct gw_manifest manifest;
        assert_null(gw_manifest_read(message + 1, bytes, &manifest));
        assert_string_equal(manifest.type, "hi");
        assert_true(manifest.round == 0x102 && manifest.item_count == count);
        for (size_t i = 0; i < count; i++) {
            struct gw_manifest_item item = gw_manifest_item_at(message + 1, i);
            assert_string_equal(item.name, items[i].name);
            assert_true(item.type == items[i].type && item.coded == items[i].coded);
            assert_memory_equal(item.shape, items[i].shape, sizeof item.shape);
            assert_int_equal(item.bytes, items[i].bytes);
            assert_memory_equal(item.data, items[i].data, item.bytes);
        }
    }
}

static void refuses_every_other_length(void **state)
{
    (void)state;
    for (size_t count = 0; count <= ITEMS; count++) {
        uint8_t message[ROOM] = {0};
        size_t whole = write_sample(message, count);
        for (size_t bytes = 0; bytes < ROOM; bytes++)
            assert_int_equal(passes(message, bytes), bytes == whole);
    }
}

static void survives_any_changed_byte(void **state)
{
    (void)state;
    uint8_t message[ROOM];
    size_t bytes = write_sample(message, ITEMS);
    for (size_t at = 0; at < bytes; at++) {
        /* The magic, the version, the count, and the first array's row leave no freedom. */
        bool fixed = at < 16 || (at >= 24 && at < HEAD + 24) || (at > HEAD + 26 && at < HEAD + ROW);
        for (unsigned change = 1; change < 256; change++) {
            message[at] ^= change;
            bool passed = passes(message, bytes);
            assert_false(fixed && passed);
            message[at] ^= change;
        }
    }
}

static void refuses_numbers_that_wrap(void **state)
{
    (void)state;
    const struct {
        size_t at;
        uint64_t value;
    } changes[] = {
        {24, ITEMS + (UINT64_C(1) << 59)},           /* times 96, the same table */
        {HEAD + 32, 2 + (UINT64_C(1) << 63)},        /* times 2, the same length */
        {HEAD + 16, UINT64_MAX},                     /* the length */
        {HEAD + ROW + 40, UINT64_C(1) << 60},        /* beside an extent of 0 */
        {HEAD + 2 * ROW + 32, UINT64_C(1000000000)}, /* from 8 coded bytes */
    };
    for (size_t i = 0; i < sizeof changes / sizeof changes[0]; i++) {
        uint8_t message[ROOM];
        size_t bytes = write_sample(message, ITEMS);
        memcpy(message + changes[i].at, &changes[i].value, sizeof changes[i].value);
        assert_false(passes(message, bytes));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(is_laid_out_as_documented),  cmocka_unit_test(reads_what_was_written),
        cmocka_unit_test(refuses_every_other_length), cmocka_unit_test(survives_any_changed_byte),
        cmocka_unit_test(refuses_numbers_that_wrap),
    };
    return cmocka_run_group_tests(tests, map_edge, NULL);
}
