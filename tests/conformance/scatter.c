/* gw_reduce_scatter, against gw_allreduce, whose results other cases check. */
#include <string.h>

#include "tests/conformance/cases.h"
#include "tests/support/buffer.h"

static void check_scatter(struct rank *r, size_t count, gw_dtype type, gw_op op, uint64_t seed)
{
    check_context("%zu elements of type %d, op %d, seed %d", count, type, op, (int)seed);
    size_t bytes = count * gw_dtype_size(type), own = (size_t)r->id * bytes;
    uint64_t content = seed + 100 * (uint64_t)r->id;
    enum memory memory = scramble(content) % 2 ? POOL : HEAP;
    struct buffer in = buffer_of(r, memory, bytes * (size_t)r->size, content);
    struct buffer whole = buffer_new(r, POOL, in.bytes, 0);
    struct buffer out = buffer_new(r, memory, bytes, 0);
    OK(gw_allreduce(r->comm, in.data, whole.data, count * (size_t)r->size, type, op));
    OK(gw_reduce_scatter(r->comm, in.data, out.data, count, type, op));
    HOLDS(in.data, in.bytes, content);
    CHECK(memcmp(out.data, whole.data + own, bytes) == 0);
    OK(gw_reduce_scatter(r->comm, in.data, in.data + own, count, type, op));
    CHECK(memcmp(in.data + own, whole.data + own, bytes) == 0);
    buffer_free(&out);
    buffer_free(&whole);
    buffer_free(&in);
}

static void reduce_scatter(struct rank *r)
{
    uint64_t seed = 0;
    for (gw_dtype type = GW_F32; type <= GW_I64; type++)
        for (gw_op op = GW_SUM; op <= GW_MAX; op++, seed++)
            check_scatter(r, seed % 3 ? 1 + seed * 50 : 0, type, op, seed);
    check_scatter(r, SLOT_BYTES / 4 + 1, GW_F32, GW_SUM, 1);
    check_scatter(r, striped(scaled(r, 20 * SLOT_BYTES / 4)) + 3, GW_F32, GW_MEAN, 2);
}

static void reduce_scatter_mismatch(struct rank *r)
{
    float in[24] = {0}, out[8];
    RETURNS(gw_reduce_scatter(r->comm, in, in + 1, 8, GW_F32, GW_SUM), -EINVAL);
    RETURNS(gw_reduce_scatter(r->comm, in, out, r->id == 1 ? 0 : 8, GW_F32, GW_SUM), -EPROTO);
    ERROR_MENTIONS("gw_reduce_scatter");
}

const struct test_case scatter_cases[] = {
    VARIANT(reduce_scatter, "alone", 0, 1),
    VARIANT(reduce_scatter, "2", 0, 2),
    VARIANT(reduce_scatter, "5", 0, 5),
    CASE(reduce_scatter_mismatch, 3),
    END_OF_CASES,
};
