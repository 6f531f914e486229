#include "proto/state/state.h"

#include <float.h>
#include <tgmath.h>

#include "proto/codec/float_mode.h"

/* Elements that are converted at a time, and stay in the first cache meanwhile. */
enum {
    CHUNK = 512
};

static const struct {
    double largest, epsilon, smallest;
} formats[] = {
    [GW_TYPE_F32] = {FLT_MAX, FLT_EPSILON, FLT_MIN},
    [GW_TYPE_F64] = {DBL_MAX, DBL_EPSILON, DBL_MIN},
    [GW_TYPE_BF16] = {0x1.fep127, 0x1p-7, FLT_MIN},
    [GW_TYPE_F16] = {65504, 0x1p-10, 0x1p-24},
};

static size_t chunk_at(size_t at, size_t count)
{
    return count - at < CHUNK ? count - at : CHUNK;
}

#define real float
#define SUMS GW_TYPE_F32
#define LIMIT 0x1p116F
#define NAME(name) name##_32
#include "proto/state/loops.h"

#define real double
#define SUMS GW_TYPE_F64
#define LIMIT 0x1p1012
#define NAME(name) name##_64
#include "proto/state/loops.h"

#define RUN(type, name, ...)                                                                       \
    do {                                                                                           \
        uint64_t mode = gw_float_mode_enter();                                                     \
        (type) == GW_TYPE_F64 ? name##_64(__VA_ARGS__) : name##_32(__VA_ARGS__);                   \
        gw_float_mode_leave(mode);                                                                 \
    } while (0)

void gw_state_difference(enum gw_type type, void *out, const void *x, const void *base,
                         size_t count)
{
    RUN(type, difference, type, out, x, base, count);
}

void gw_state_limit(enum gw_type type, void *values, double most, size_t count)
{
    RUN(type, limit, values, most, count);
}

void gw_state_negate(enum gw_type type, void *out, const void *in, size_t count)
{
    RUN(type, negate, out, in, count);
}

void gw_state_pull(enum gw_type type, void *change, double weight, const void *theirs,
                   const void *ours, size_t count)
{
    RUN(type, pull, change, weight, theirs, ours, count);
}

void gw_state_pull_picks(enum gw_type type, void *change, double weight, struct gw_picks theirs,
                         const void *ours)
{
    RUN(type, pull_picks, change, weight, theirs, ours);
}

void gw_state_move(enum gw_type type, void *x, double step, const void *change, void *carry,
                   size_t count)
{
    RUN(type, move, type, x, step, change, carry, count);
}

void gw_state_copy_picks(enum gw_type type, void *out, const void *in, struct gw_picks picks)
{
    RUN(type, copy_picks, out, in, picks);
}

void gw_state_favour(enum gw_type type, void *scores, double least, size_t count)
{
    RUN(type, favour, scores, least, count);
}

void gw_state_rebase(enum gw_type type, void *x, const void *before, const void *after,
                     size_t count)
{
    RUN(type, rebase, type, x, before, after, count);
}
