/* Barrier, allreduce, broadcast and allgather, and ranks that disagree about them. */
#include <math.h>

#include "tests/conformance/cases.h"
#include "tests/support/numbers.h"
#include "tests/support/reduction.h"

enum {
    ENTERED
};

static void barrier_holds(struct rank *r)
{
    unsigned size = (unsigned)r->size;
    for (unsigned turn = 0; turn < 2 * size + scaled(r, 100); turn++) {
        if (turn < 2 * size && turn % size == (unsigned)r->id)
            sleep_seconds(0.01);
        post(r, ENTERED);
        OK(gw_barrier(r->comm));
        CHECK_THAT(posted(r, ENTERED) >= (turn + 1) * size, "left barrier %u early", turn);
    }
}

static void allreduce_types_and_ops(struct rank *r)
{
    const size_t counts[] = {0, 1, (size_t)r->size - 1, 257, 301 + scaled(r, 20000)};
    uint64_t seed = 0;
    uint64_t results = 0;
    for (gw_dtype type = GW_F32; type <= GW_I64; type++) {
        for (gw_op op = GW_SUM; op <= GW_MAX; op++) {
            for (size_t i = 0; i < 2 * COUNT_OF(counts); i++, seed++) {
                enum memory memory = scramble(seed + 1000 * (uint64_t)r->id) % 2 ? POOL : HEAP;
                results += reduce_and_check(
                    r, (struct reduction){type, op, counts[i / 2], i % 2, memory, seed});
            }
        }
    }
    AGREE(r, results);
}

/* Each length at which an algorithm could hand over to the next. */
static void allreduce_lengths(struct rank *r)
{
    uint64_t results = 0;
    OK(gw_allreduce(r->comm, NULL, NULL, 0, GW_F32, GW_SUM));
    for (size_t count = 1; count <= (size_t)r->size + 1; count++)
        results += sum_and_check(r, count, count);
    for (size_t edge = 16; edge <= SLOT_BYTES / 4 + scaled(r, 2 * SLOT_BYTES); edge *= 2)
        for (size_t count = edge - 1; count <= edge + 1; count++)
            results += sum_and_check(r, count, scramble(count) % 1000);
    AGREE(r, results);
}

static void allreduce_beyond_the_pool(struct rank *r)
{
    uint64_t results = 0;
    for (uint64_t seed = 0; seed < 4; seed++)
        results += sum_and_check(r, scaled(r, 3 * FIRST_POOL_BYTES / sizeof(float)) + 1, seed);
    AGREE(r, results);
}

static void check_special_values(struct rank *r, gw_dtype type, gw_op op, size_t count)
{
    check_context("%zu x %s, op %d", count, type_name(type), op);
    struct buffer x = buffer_new(r, HEAP, count * gw_dtype_size(type), 0);
    /* Each rank in turn holds a NaN; then comes an infinity, then zeros of both signs. */
    size_t period = (size_t)r->size + 2;
    for (size_t i = 0; i < count; i++) {
        double value = i % period == (size_t)r->id ? NAN : 1.0;
        if (i % period == period - 2 && r->id == 1)
            value = op == GW_MIN ? -INFINITY : INFINITY;
        if (i % period == period - 1)
            value = r->id % 2 ? -0.0 : 0.0;
        store_float(type, x.data, i, value);
    }
    OK(gw_allreduce(r->comm, x.data, x.data, count, type, op));
    for (size_t i = 0; i < count; i++) {
        double value = load_float(type, x.data, i);
        if (i % period == period - 1)
            CHECK(value == 0);
        else
            CHECK(i % period == period - 2 ? isinf(value) : isnan(value));
    }
    AGREE(r, digest(0, x.data, x.bytes));
    buffer_free(&x);
}

static void allreduce_nan_wins(struct rank *r)
{
    for (gw_dtype type = GW_F32; type <= GW_F16; type++) {
        for (gw_op op = GW_SUM; op <= GW_MAX; op++) {
            check_special_values(r, type, op, 37);
            check_special_values(r, type, op, scaled(r, 40000));
        }
    }
}

static void broadcast_from_each_root(struct rank *r)
{
    const size_t counts[] = {0, 1, 2, 1000, 4097, SLOT_BYTES / 2 + scaled(r, 300000)};
    uint64_t seed = 0;
    for (int root = 0; root < r->size; root++) {
        for (size_t i = 0; i < COUNT_OF(counts); i++, seed++) {
            gw_dtype type = (gw_dtype)((i + (size_t)root) % (GW_I64 + 1));
            size_t element = gw_dtype_size(type);
            check_context("%zu x %s from rank %d", counts[i], type_name(type), root);
            struct buffer data = buffer_new(r, scramble(seed + r->id) % 2 ? POOL : HEAP,
                                            counts[i] * element, seed % 3 * element);
            if (r->id == root)
                fill(data.data, data.bytes, seed);
            OK(gw_broadcast(r->comm, data.data, counts[i], type, root));
            HOLDS(data.data, data.bytes, seed);
            buffer_free(&data);
        }
    }
}

static void bytes_of_any_length_travel(struct rank *r)
{
    const size_t lengths[] = {0, 1, 4097, SLOT_BYTES + scaled(r, 300000) / 2 * 2 + 1};
    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        size_t bytes = lengths[i];
        int root = (int)i % r->size;
        check_context("%zu bytes", bytes);
        struct buffer all = buffer_new(r, i % 2 ? POOL : HEAP, bytes * (size_t)r->size, 1);
        uint8_t *own = all.data + bytes * (size_t)r->id;
        fill(own, bytes, i + r->id);
        OK(gw_allgather_bytes(r->comm, own, all.data, bytes));
        for (int peer = 0; peer < r->size; peer++)
            HOLDS(all.data + bytes * (size_t)peer, bytes, i + peer);
        OK(gw_broadcast_bytes(r->comm, own, bytes, root));
        HOLDS(own, bytes, i + root);
        buffer_free(&all);
    }
    RETURNS(gw_broadcast_bytes(r->comm, NULL, 1, 0), -EINVAL);
    RETURNS(gw_allgather_bytes(r->comm, r, r, SIZE_MAX), -EINVAL);
}

static void gather_and_check(struct rank *r, gw_dtype type, size_t count, bool in_place)
{
    check_context("%zu x %s, %s", count, type_name(type), in_place ? "in place" : "out of place");
    size_t part = count * gw_dtype_size(type);
    uint64_t seed = scramble(2 * part + in_place);
    enum memory memory = scramble(seed + r->id) % 2 ? POOL : HEAP;
    struct buffer out = buffer_new(r, memory, part * (size_t)r->size, gw_dtype_size(type));
    struct buffer own = buffer_new(r, memory, part, 0);
    uint8_t *in = in_place ? out.data + part * (size_t)r->id : own.data;
    fill(in, part, seed + r->id);
    OK(gw_allgather(r->comm, in, out.data, count, type));
    for (int peer = 0; peer < r->size; peer++)
        HOLDS(out.data + part * (size_t)peer, part, seed + peer);
    HOLDS(in, part, seed + r->id);
    buffer_free(&own);
    buffer_free(&out);
}

static void allgather_in_rank_order(struct rank *r)
{
    const size_t counts[] = {0, 1, 3, 1025, striped(SLOT_BYTES / 4 + scaled(r, 50001))};
    for (gw_dtype type = GW_F32; type <= GW_I64; type++)
        for (size_t i = 0; i < 2 * COUNT_OF(counts); i++)
            gather_and_check(r, type, counts[i / 2], i % 2);
}

/* Up to the longest whose inputs together fit in a frame, and more of them than a window. */
static void short_collectives(struct rank *r)
{
    const size_t counts[] = {0, 1, 3, 300, SLOT_BYTES / 4 / (size_t)r->size};
    for (size_t i = 0; i < 2 * COUNT_OF(counts); i++) {
        enum memory memory = (i + (size_t)r->id) % 3 ? HEAP : POOL;
        AGREE(r, reduce_and_check(
                     r, (struct reduction){GW_F32, GW_SUM, counts[i / 2], i % 2, memory, i}));
        gather_and_check(r, GW_I32, counts[i / 2], i % 2);
    }
}

/* A root may run ahead, and no operation may take another's frames. */
static void collectives_back_to_back(struct rank *r)
{
    for (uint64_t turn = 0; turn < 20 + scaled(r, 200); turn++) {
        uint64_t dice = scramble(turn);
        uint64_t word = (uint64_t)r->id == dice / 8 % (uint64_t)r->size ? dice : 0;
        if (scramble(dice + r->id) % 16 == 0)
            sleep_seconds(0.001);
        if (dice % 8 == 0) {
            OK(gw_barrier(r->comm));
        } else if (dice % 8 <= 2) {
            sum_and_check(r, dice / 8 % 9000, turn);
        } else if (dice % 8 == 3) {
            gather_and_check(r, GW_I32, dice / 8 % 9000, turn % 2);
        } else {
            OK(gw_broadcast(r->comm, &word, 1, GW_I64, (int)(dice / 8 % (uint64_t)r->size)));
            CHECK(word == dice);
        }
    }
    /* None of it is visible as a message. */
    RETURNS(gw_probe(r->comm, GW_ANY_PEER, GW_ANY_TAG, 0, &(gw_status){0}), -ETIMEDOUT);
    MEET(r);
}

/* ---- Disagreement ---- */

enum mismatch {
    COUNT,
    COUNT_FAR_APART,
    COUNT_OF_ZERO,
    TYPE,
    OP,
    OPERATION,
    GATHERED_COUNT,
    ROOT,
    BROADCAST_COUNT,
};

enum {
    MANY = 200000 /* enough to be spread over lanes */
};

static int call_with_mismatch(struct rank *r, bool odd, const void *in, void *out)
{
    switch ((enum mismatch)r->variant) {
    case COUNT:
        return gw_allreduce(r->comm, in, out, odd ? MANY - 1 : MANY, GW_F32, GW_SUM);
    case COUNT_FAR_APART:
        return gw_allreduce(r->comm, in, out, odd ? MANY : 2, GW_F32, GW_SUM);
    case COUNT_OF_ZERO:
        return gw_allreduce(r->comm, in, out, odd ? 0 : 8, GW_F32, GW_SUM);
    case TYPE:
        return gw_allreduce(r->comm, in, out, 8, odd ? GW_I32 : GW_F32, GW_SUM);
    case OP:
        return gw_allreduce(r->comm, in, out, 8, GW_F32, odd ? GW_MAX : GW_SUM);
    case OPERATION:
        return odd ? gw_barrier(r->comm) : gw_allreduce(r->comm, in, out, MANY, GW_F32, GW_SUM);
    case GATHERED_COUNT:
        return gw_allgather(r->comm, in, out, odd ? 9 : 8, GW_F32);
    case ROOT: /* all wait, and nobody sends */
        return gw_broadcast(r->comm, out, 8, GW_F32, r->next);
    case BROADCAST_COUNT:
        return gw_broadcast(r->comm, out, odd ? MANY - 1 : MANY, GW_F32, 0);
    }
    return 0;
}

static void mismatch(struct rank *r)
{
    bool odd = r->id == r->size - 1;
    struct buffer in = buffer_of(r, HEAP, MANY * sizeof(float), 1);
    struct buffer out = buffer_new(r, HEAP, MANY * sizeof(float), 0);
    int result = STEP(call_with_mismatch(r, odd, in.data, out.data));
    /* A broadcast may be complete on the ranks that agree with its root. */
    if (!(r->variant == BROADCAST_COUNT && !odd && result == 0)) {
        RETURNS(result, -EPROTO);
        ERROR_MENTIONS("rank");
    }
    HOLDS(in.data, in.bytes, 1);
    blank(out.data, out.bytes);
    CHECK(STEP(gw_barrier(r->comm)) < 0);
    pass_around(r, 1, LARGE_BYTES, 1);
    MEET(r);
    CHECK(is_blank(out.data, out.bytes));
    buffer_free(&in);
    buffer_free(&out);
}

static void collective_times_out(struct rank *r)
{
    struct buffer in = buffer_of(r, POOL, MANY * sizeof(float), 1);
    struct buffer out = buffer_new(r, POOL, MANY * sizeof(float), 0);
    if (r->id == 0) {
        RETURNS(gw_allreduce(r->comm, in.data, out.data, MANY, GW_F32, GW_SUM), -ETIMEDOUT);
        ERROR_NAMES_RANK(1);
        blank(out.data, out.bytes);
    }
    MEET(r);
    /* The latecomer finds its partner gone, and writes nothing into that rank's buffers. */
    if (r->id == 1)
        CHECK(STEP(gw_allreduce(r->comm, in.data, out.data, MANY, GW_F32, GW_SUM)) < 0);
    CHECK(STEP(gw_barrier(r->comm)) < 0);
    MEET(r);
    CHECK(r->id == 1 || is_blank(out.data, out.bytes));
    HOLDS(in.data, in.bytes, 1);
    buffer_free(&in);
    buffer_free(&out);
}

const struct test_case collective_cases[] = {
    VARIANT(barrier_holds, "2", 0, 2),
    VARIANT(barrier_holds, "7", 0, 7),
    VARIANT(allreduce_types_and_ops, "2", 0, 2),
    VARIANT(allreduce_types_and_ops, "3", 0, 3),
    VARIANT(allreduce_lengths, "2", 0, 2),
    VARIANT(allreduce_lengths, "4", 0, 4),
    VARIANT(allreduce_lengths, "7", 0, 7),
    CASE(allreduce_beyond_the_pool, 3),
    CASE(allreduce_nan_wins, 3),
    CASE(broadcast_from_each_root, 5),
    CASE(allgather_in_rank_order, 3),
    CASE(bytes_of_any_length_travel, 3),
    CASE(collectives_back_to_back, 4),
    VARIANT(mismatch, "of_count", COUNT, 4),
    VARIANT(mismatch, "of_count_far_apart", COUNT_FAR_APART, 3),
    VARIANT(mismatch, "of_count_with_zero", COUNT_OF_ZERO, 2),
    VARIANT(mismatch, "of_type", TYPE, 2),
    VARIANT(mismatch, "of_op", OP, 2),
    VARIANT(mismatch, "of_operation", OPERATION, 3),
    VARIANT(mismatch, "of_gathered_count", GATHERED_COUNT, 2),
    VARIANT(mismatch, "of_root", ROOT, 2),
    VARIANT(mismatch, "of_broadcast_count", BROADCAST_COUNT, 3),
    CASE(collective_times_out, 2, .op_timeout = 0.2),
    VARIANT(barrier_holds, "on_a_tree", 0, 17, .flags = ONLY_BY_NAME),
    VARIANT(short_collectives, "on_a_tree", 0, 17, .flags = ONLY_BY_NAME),
    VARIANT(short_collectives, "deep_on_a_tree", 0, 23, .flags = ONLY_BY_NAME),
    VARIANT(mismatch, "of_count_on_a_tree", COUNT_FAR_APART, 17, .flags = ONLY_BY_NAME),
    VARIANT(mismatch, "of_operation_on_a_tree", OPERATION, 17, .flags = ONLY_BY_NAME),
    END_OF_CASES,
};
