/* Checking a table's options, and making a server's shard. */
#include "engine/store/table.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>

#include "engine/core/comm.h"
#include "engine/graph/dice.h"
#include "proto/codec/codec.h"
#include "proto/codec/float_mode.h"

#define DEFAULT_EPSILON 1e-10
/* Of a whole table, so that no size in bytes overflows. */
#define ELEMENTS_MAX (UINT64_C(1) << 56)

enum {
    HUGE_PAGE = 2 << 20,
    CACHE_LINE = 64,
    DRAWS_AT_ONCE = 256,
};

const char *gw_table_type_name(gw_dtype type)
{
    static const char *const names[] = {
        [GW_F32] = "f32", [GW_F64] = "f64", [GW_BF16] = "bf16",
        [GW_F16] = "f16", [GW_I32] = "i32", [GW_I64] = "i64",
    };
    return names[type];
}

bool gw_table_shape_is_possible(uint64_t rows, uint64_t width, uint32_t type)
{
    return type <= GW_I64 && rows > 0 && rows <= GW_TABLE_ROWS_MAX && width > 0 &&
           width <= ELEMENTS_MAX / rows;
}

static bool has_whole_rows(const struct gw_table *table)
{
    return table->width * gw_dtype_size(table->type) <= GW_STORE_WHOLE_ROW_BYTES;
}

const char *gw_table_refuses(const struct gw_table *table, unsigned update)
{
    if (update > GW_UPDATE_CALLBACK)
        return "there is no such update; pass one of gw_update";
    if ((update == GW_UPDATE_SGD || update == GW_UPDATE_ADAGRAD) && !gw_is_float_type(table->type))
        return "SGD and Adagrad need a floating-point table";
    if (update == GW_UPDATE_ADAGRAD && !table->adagrad)
        return "it keeps no sums for Adagrad; create it with the option `adagrad`";
    if (update == GW_UPDATE_CALLBACK && !has_whole_rows(table))
        return "a callback needs rows of at most GW_STORE_WHOLE_ROW_BYTES";
    return NULL;
}

/* ---- Options ---- */

static int check_shape(const gw_table_options *options)
{
    const char *name = options->name;
    if (!name || !name[0] || strlen(name) > GW_TABLE_NAME_MAX)
        return gw_fail(-EINVAL, "a table needs a name of 1 to %d bytes", GW_TABLE_NAME_MAX);
    if (gw_dtype_size(options->type) == 0)
        return gw_fail(-EINVAL, "table \"%s\" has the unknown type %d; pass one of gw_dtype", name,
                       options->type);
    if (!gw_table_shape_is_possible(options->rows, options->width, options->type))
        return gw_fail(-EINVAL,
                       "table \"%s\" cannot have %" PRIu64 " rows of %zu elements; it needs at "
                       "least one of each, and at most 2^40 rows and 2^56 elements",
                       name, options->rows, options->width);
    if ((unsigned)options->sharding > GW_SHARD_BOOK)
        return gw_fail(-EINVAL, "table \"%s\" has the unknown sharding %d; pass one of gw_sharding",
                       name, options->sharding);
    if (options->adagrad && !gw_is_float_type(options->type))
        return gw_fail(-EINVAL, "table \"%s\" has integers; Adagrad needs a floating-point type",
                       name);
    return 0;
}

static const char *flaw_in_contents(const struct gw_table *table, const gw_table_options *options)
{
    bool given = options->init == GW_INIT_VALUES || options->init == GW_INIT_SHARD;
    if ((unsigned)options->init > GW_INIT_SHARD)
        return "its init is unknown; pass one of gw_table_init";
    if (given && !options->values && table->map.own_rows > 0)
        return "it starts from given values, but those are NULL";
    if (!given && options->values)
        return "it has values; set its init to GW_INIT_VALUES or GW_INIT_SHARD";
    if (options->init == GW_INIT_UNIFORM && !gw_is_float_type(table->type))
        return "uniform values need a floating-point type";
    if (options->init == GW_INIT_UNIFORM &&
        !(options->low <= options->high && isfinite(options->high - options->low)))
        return "uniform values need finite bounds, with `low` not above `high`";
    if (options->epsilon != 0 && !(isnormal((float)options->epsilon) && options->epsilon > 0))
        return "its epsilon must be a positive number that f32 can hold, or 0 for the default";
    return options->callback ? gw_table_refuses(table, GW_UPDATE_CALLBACK) : NULL;
}

/* ---- Contents ---- */

/* Cleared here, so that no request waits for a page. Random rows would each miss the TLB. */
static uint8_t *allocate_plane(size_t bytes)
{
    void *plane = NULL;
    if (posix_memalign(&plane, bytes >= HUGE_PAGE ? HUGE_PAGE : CACHE_LINE, gw_max(bytes, 1)) != 0)
        return NULL;
    if (bytes >= HUGE_PAGE)
        madvise(plane, bytes / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
    return memset(plane, 0, bytes);
}

static int allocate_planes(struct gw_table *table)
{
    size_t elements = table->map.own_rows * table->width;
    size_t values = elements * gw_element_bytes(table, GW_PLANE_VALUES);
    size_t sums = table->adagrad ? elements * gw_element_bytes(table, GW_PLANE_SUMS) : 0;
    /* The kernel may grant more than it has, and then kill whoever touches it. */
    struct sysinfo host;
    if (sysinfo(&host) < 0 || (values + sums) / host.mem_unit <= host.totalram + host.totalswap) {
        table->planes[GW_PLANE_VALUES] = allocate_plane(values);
        table->planes[GW_PLANE_SUMS] = allocate_plane(sums);
    }
    if (!table->planes[GW_PLANE_VALUES] || !table->planes[GW_PLANE_SUMS])
        return gw_fail(-ENOMEM,
                       "this server has no memory for its %zu bytes of table \"%s\"; use more "
                       "servers, or a smaller table",
                       values + sums, table->name);
    return 0;
}

static void draw_row(const gw_table_options *options, int64_t id, uint8_t *row)
{
    struct gw_dice dice = gw_dice_for(options->seed, (uint64_t)id);
    double draws[DRAWS_AT_ONCE], span = options->high - options->low;
    for (size_t done = 0; done < options->width; done += DRAWS_AT_ONCE) {
        size_t count = gw_min(options->width - done, DRAWS_AT_ONCE);
        for (size_t i = 0; i < count; i++)
            draws[i] = options->low + span * ((double)(gw_dice_next(&dice) >> 11) * 0x1p-53);
        gw_convert((enum gw_type)options->type, row + done * gw_dtype_size(options->type),
                   GW_TYPE_F64, draws, count);
    }
}

static void fill(struct gw_table *table, const gw_table_options *options)
{
    size_t bytes = table->width * gw_dtype_size(table->type);
    const uint8_t *given = options->values;
    uint64_t mode = gw_float_mode_enter();
    for (uint64_t place = 0; place < table->map.own_rows; place++) {
        uint8_t *row = table->planes[GW_PLANE_VALUES] + place * bytes;
        int64_t id = gw_map_id_at(&table->map, place);
        if (given)
            memcpy(row, given + (options->init == GW_INIT_SHARD ? place : (uint64_t)id) * bytes,
                   bytes);
        else
            draw_row(options, id, row);
    }
    gw_float_mode_leave(mode);
}

static int make_shard(struct gw_table *table, const gw_table_options *options)
{
    const char *flaw = flaw_in_contents(table, options);
    if (flaw)
        return gw_fail(-EINVAL, "cannot create table \"%s\": %s", table->name, flaw);
    uint64_t rows = options->init == GW_INIT_SHARD ? table->map.own_rows : options->rows;
    if (options->values && options->value_count && options->value_count != rows * table->width)
        return gw_fail(-EINVAL, "table \"%s\" was given %zu values; pass %llu rows of %zu here",
                       table->name, options->value_count, (unsigned long long)rows, table->width);
    table->epsilon = options->epsilon == 0 ? DEFAULT_EPSILON : options->epsilon;
    table->callback = options->callback;
    table->context = options->context;
    int error = allocate_planes(table);
    if (!error && options->init != GW_INIT_ZEROS)
        fill(table, options);
    return error;
}

int gw_table_make(const gw_table_options *options, int servers, int own, struct gw_table **made)
{
    *made = NULL;
    int error = check_shape(options);
    if (error)
        return error;
    struct gw_table *table = calloc(1, sizeof *table);
    if (!table)
        return gw_fail_system(ENOMEM, "create a table");
    memcpy(table->name, options->name, strlen(options->name) + 1);
    table->width = options->width;
    table->type = options->type;
    table->adagrad = options->adagrad != 0;
    error = gw_map_open(&table->map, options, servers, own);
    if (!error && own >= 0)
        error = make_shard(table, options);
    if (error)
        gw_table_free(table);
    else
        *made = table;
    return error;
}

void gw_table_free(struct gw_table *table)
{
    if (!table)
        return;
    gw_map_close(&table->map);
    for (unsigned plane = 0; plane < GW_PLANES; plane++)
        free(table->planes[plane]);
    free(table);
}
