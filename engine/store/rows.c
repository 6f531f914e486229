/* Copying and updating rows that lie anywhere. docs/protocol.md fixes the arithmetic. */
#include <errno.h>
#include <math.h>
#include <string.h>
#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "engine/core/system.h"
#include "engine/store/table.h"
#include "proto/codec/codec.h"
#include "proto/codec/float_mode.h"

enum {
    CACHE_LINE = 64,
    /* The CPU follows a long row by itself, but cannot guess where the next one starts. */
    ROWS_AHEAD = 12,
    BYTES_AHEAD = 512,
    WIDENED_AT_ONCE = 256,
};

static _Thread_local bool in_callback;

bool gw_in_update_callback(void)
{
    return in_callback;
}

static uint8_t *row_at(const struct gw_grid *grid, size_t i)
{
    return grid->base + grid->stride * (grid->index ? grid->index[i] : i);
}

static inline __attribute__((always_inline)) void fetch_row(const struct gw_grid *grid, size_t i,
                                                            size_t bytes)
{
    const uint8_t *row = row_at(grid, i);
    for (size_t at = 0; at < gw_min(bytes, BYTES_AHEAD); at += CACHE_LINE)
        __builtin_prefetch(row + at);
}

/* Before row `i` is used. Inlined, or the compiler drops a call that has no visible effect. */
static inline __attribute__((always_inline)) void look_ahead(const struct gw_grid *grid, size_t i,
                                                             size_t count, size_t bytes)
{
    for (size_t next = i ? i + ROWS_AHEAD : 0; next <= i + ROWS_AHEAD && next < count; next++)
        fetch_row(grid, next, bytes);
}

struct gw_grid gw_piece_grid(const struct gw_piece *piece, enum gw_plane plane)
{
    size_t element = gw_element_bytes(piece->table, plane);
    return (struct gw_grid){piece->table->planes[plane] + piece->column * element,
                            piece->table->width * element, piece->places};
}

static void copy_rows(const struct gw_grid *to, const struct gw_grid *from, size_t count,
                      size_t bytes)
{
    for (size_t i = 0; i < count; i++) {
        look_ahead(from, i, count, bytes);
        if (to->index)
            look_ahead(to, i, count, bytes);
        memcpy(row_at(to, i), row_at(from, i), bytes);
    }
}

/* Rows that a peer has streamed are in no cache, and one long memcpy would wait at every page. */
void gw_grid_copy(const struct gw_grid *to, const struct gw_grid *from, size_t count, size_t bytes)
{
    if (to->index || from->index || to->stride != bytes || from->stride != bytes) {
        copy_rows(to, from, count, bytes);
        return;
    }
    /* Of no fixed length, or the compiler would put a slower loop of its own for memcpy. */
    size_t run = bytes * gw_max(BYTES_AHEAD / bytes, 1), runs = count * bytes / run;
    copy_rows(&(struct gw_grid){to->base, run, NULL}, &(struct gw_grid){from->base, run, NULL},
              runs, run);
    size_t done = runs * run;
    memcpy(to->base + done, from->base + done, count * bytes - done);
}

void gw_grid_stream(uint8_t *to, const struct gw_grid *from, size_t count, size_t bytes)
{
#ifdef __SSE2__
    if (bytes % CACHE_LINE == 0) {
        for (size_t i = 0; i < count; i++) {
            look_ahead(from, i, count, bytes);
            const uint8_t *row = row_at(from, i);
            for (size_t at = 0; at < bytes; at += CACHE_LINE, to += CACHE_LINE) {
                /* A whole line's stores in a row, so that they leave the core as one. */
                __m128i line[CACHE_LINE / sizeof(__m128i)];
                for (size_t part = 0; part < CACHE_LINE / sizeof(__m128i); part++)
                    line[part] = _mm_loadu_si128((const void *)(row + at + part * sizeof *line));
                for (size_t part = 0; part < CACHE_LINE / sizeof(__m128i); part++)
                    _mm_stream_si128((__m128i *)(void *)to + part, line[part]);
            }
        }
        /* The driver's release store does not order these. */
        _mm_sfence();
        return;
    }
#endif
    gw_grid_copy(&(struct gw_grid){to, bytes, NULL}, from, count, bytes);
}

/* ---- Arithmetic ---- */

struct step {
    gw_update update;
    double rate, epsilon;
};

// NOLINTBEGIN(bugprone-macro-parentheses): `real` is a type
#define DEFINE_STEP(name, real, root)                                                              \
    static void name(const struct step *step, real *restrict x, real *restrict sums,               \
                     const real *restrict v, size_t count)                                         \
    {                                                                                              \
        real rate = (real)step->rate, epsilon = (real)step->epsilon;                               \
        if (step->update == GW_UPDATE_ADD) {                                                       \
            for (size_t i = 0; i < count; i++)                                                     \
                x[i] += v[i];                                                                      \
        } else if (!sums) {                                                                        \
            for (size_t i = 0; i < count; i++)                                                     \
                x[i] -= rate * v[i];                                                               \
        } else {                                                                                   \
            for (size_t i = 0; i < count; i++) {                                                   \
                sums[i] += v[i] * v[i];                                                            \
                x[i] -= rate * v[i] / (root(sums[i]) + epsilon);                                   \
            }                                                                                      \
        }                                                                                          \
    }
// NOLINTEND(bugprone-macro-parentheses)

DEFINE_STEP(step_f32, float, sqrtf)
DEFINE_STEP(step_f64, double, sqrt)

static void step_halves(const struct step *step, enum gw_type type, uint16_t *x, float *sums,
                        const uint16_t *v, size_t count)
{
    float wide_x[WIDENED_AT_ONCE], wide_v[WIDENED_AT_ONCE];
    for (size_t done = 0; done < count; done += WIDENED_AT_ONCE) {
        size_t part = gw_min(count - done, WIDENED_AT_ONCE);
        gw_convert(GW_TYPE_F32, wide_x, type, x + done, part);
        gw_convert(GW_TYPE_F32, wide_v, type, v + done, part);
        step_f32(step, wide_x, sums ? sums + done : NULL, wide_v, part);
        gw_convert(type, x + done, GW_TYPE_F32, wide_x, part);
    }
}

/* `sums` is NULL but for Adagrad. */
static void step_row(const struct step *step, gw_dtype type, void *x, void *sums, const void *v,
                     size_t count)
{
    switch (type) {
    case GW_F32:
        step_f32(step, x, sums, v, count);
        break;
    case GW_F64:
        step_f64(step, x, sums, v, count);
        break;
    case GW_BF16:
    case GW_F16:
        step_halves(step, (enum gw_type)type, x, sums, v, count);
        break;
    case GW_I32:
        for (size_t i = 0; i < count; i++)
            ((uint32_t *)x)[i] += ((const uint32_t *)v)[i];
        break;
    case GW_I64:
        for (size_t i = 0; i < count; i++)
            ((uint64_t *)x)[i] += ((const uint64_t *)v)[i];
        break;
    }
}

static void step_rows(const struct gw_piece *piece, const struct gw_grid *from,
                      const struct step *step)
{
    bool adagrad = step->update == GW_UPDATE_ADAGRAD;
    struct gw_grid rows = gw_piece_grid(piece, GW_PLANE_VALUES);
    struct gw_grid sums = adagrad ? gw_piece_grid(piece, GW_PLANE_SUMS) : rows;
    size_t bytes = gw_piece_row_bytes(piece);
    for (size_t i = 0; i < piece->count; i++) {
        look_ahead(&rows, i, piece->count, bytes);
        if (adagrad)
            look_ahead(&sums, i, piece->count, bytes);
        step_row(step, piece->table->type, row_at(&rows, i), adagrad ? row_at(&sums, i) : NULL,
                 row_at(from, i), piece->columns);
    }
}

static int call_back(const struct gw_piece *piece, const struct gw_grid *from, double rate)
{
    const struct gw_table *table = piece->table;
    struct gw_grid rows = gw_piece_grid(piece, GW_PLANE_VALUES);
    int result = 0;
    in_callback = true;
    for (size_t i = 0; i < piece->count && result >= 0; i++) {
        look_ahead(&rows, i, piece->count, rows.stride);
        result = table->callback(table->context, gw_map_id_at(&table->map, piece->places[i]),
                                 row_at(&rows, i), row_at(from, i), table->width, rate);
    }
    in_callback = false;
    /* With these three, a wait says that its request goes on. */
    bool misleads = result == -ETIMEDOUT || result == -EINTR || result == -EINPROGRESS;
    return misleads || result < -GW_ERRNO_MAX ? -EIO : result < 0 ? result : 0;
}

int gw_piece_update(const struct gw_piece *piece, const struct gw_grid *from, gw_update update,
                    double rate)
{
    if (update == GW_UPDATE_OVERWRITE) {
        struct gw_grid rows = gw_piece_grid(piece, piece->plane);
        gw_grid_copy(&rows, from, piece->count, gw_piece_row_bytes(piece));
        return 0;
    }
    int error = 0;
    uint64_t mode = gw_float_mode_enter();
    if (update == GW_UPDATE_CALLBACK)
        error = call_back(piece, from, rate);
    else
        step_rows(piece, from, &(struct step){update, rate, piece->table->epsilon});
    gw_float_mode_leave(mode);
    return error;
}
