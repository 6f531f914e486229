#include "tests/support/reduction.h"

#include <math.h>

#include "tests/support/numbers.h"

/* ---- Floating point ---- */

static double float_input(const struct reduction *what, int rank, size_t index)
{
    /* With mixed magnitudes, another order of additions gives other bits. */
    double magnitude = (double)(1 << (index + 3 * (size_t)rank) % 7);
    return round_to(what->type, noise(what->seed, rank, index) * magnitude);
}

static void check_float(const struct reduction *what, int ranks, const void *out, size_t index)
{
    double result = float_input(what, 0, index);
    for (int rank = 1; rank < ranks; rank++) {
        double value = float_input(what, rank, index);
        if (what->op == GW_MIN)
            result = fmin(result, value);
        else if (what->op == GW_MAX)
            result = fmax(result, value);
        else
            result = what->type == GW_F64 ? result + value : (float)result + (float)value;
    }
    result = round_to(what->type, what->op == GW_MEAN ? result / ranks : result);
    /* A mean may divide, or multiply by the reciprocal. 2^-14 is the least normal f16. */
    double slack = what->op == GW_MEAN ? epsilon_of(what->type) * fmax(fabs(result), 0x1p-14) : 0;
    double found = load_float(what->type, out, index);
    CHECK_THAT(fabs(found - result) <= slack, "element %zu is %.17g, not %.17g", index, found,
               result);
}

/* ---- Integers ---- */

static int64_t wrap(gw_dtype type, uint64_t value)
{
    return type == GW_I32 ? (int32_t)value : (int64_t)value;
}

static int64_t integer_input(const struct reduction *what, int rank, size_t index)
{
    /* Sums use the whole range and wrap; those behind a mean stay within it. */
    int64_t value = wrap(what->type, noise_bits(what->seed, rank, index));
    return what->op == GW_MEAN ? value / BOARD_RANKS : value;
}

static void check_integer(const struct reduction *what, int ranks, const void *out, size_t index)
{
    int64_t result = integer_input(what, 0, index);
    for (int rank = 1; rank < ranks; rank++) {
        int64_t value = integer_input(what, rank, index);
        if (what->op == GW_MIN)
            result = value < result ? value : result;
        else if (what->op == GW_MAX)
            result = value > result ? value : result;
        else
            result = wrap(what->type, (uint64_t)result + (uint64_t)value);
    }
    if (what->op == GW_MEAN)
        result /= ranks;
    int64_t found =
        what->type == GW_I32 ? ((const int32_t *)out)[index] : ((const int64_t *)out)[index];
    CHECK_THAT(found == result, "element %zu is %lld, not %lld", index, (long long)found,
               (long long)result);
}

/* ---- The call ---- */

static void fill_input(const struct reduction *what, int rank, void *in)
{
    for (size_t i = 0; i < what->count; i++) {
        if (what->type == GW_I32)
            ((int32_t *)in)[i] = (int32_t)integer_input(what, rank, i);
        else if (what->type == GW_I64)
            ((int64_t *)in)[i] = integer_input(what, rank, i);
        else
            store_float(what->type, in, i, float_input(what, rank, i));
    }
}

uint64_t reduce_and_check(struct rank *r, struct reduction what)
{
    static const char *const op_names[] = {"sum", "mean", "min", "max"};
    check_context("the %s of %zu x %s in the %s, %s", op_names[what.op], what.count,
                  type_name(what.type), memory_name(what.memory),
                  what.in_place ? "in place" : "out of place");
    size_t element = gw_dtype_size(what.type);
    size_t bytes = what.count * element;
    struct buffer in = buffer_new(r, what.memory, bytes, (what.seed + r->id) % 4 * element);
    struct buffer out = what.in_place ? in : buffer_new(r, what.memory, bytes, element);
    fill_input(&what, r->id, in.data);
    uint64_t input_digest = what.in_place ? 0 : digest(0, in.data, bytes);

    OK(gw_allreduce(r->comm, in.data, out.data, what.count, what.type, what.op));

    for (size_t i = 0; i < what.count; i++)
        (is_float(what.type) ? check_float : check_integer)(&what, r->size, out.data, i);
    uint64_t result_digest = digest(0, out.data, bytes);
    if (!what.in_place) {
        CHECK(digest(0, in.data, bytes) == input_digest);
        buffer_free(&out);
    }
    buffer_free(&in);
    return result_digest;
}

uint64_t sum_and_check(struct rank *r, size_t count, uint64_t seed)
{
    return reduce_and_check(r, (struct reduction){.type = GW_F32,
                                                  .op = GW_SUM,
                                                  .count = count,
                                                  .in_place = seed % 2,
                                                  .memory = seed / 2 % 2 ? POOL : HEAP,
                                                  .seed = seed});
}
