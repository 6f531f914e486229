/* Coded allreduce and broadcast, bit for bit against docs/protocol.md and coded messages. */
#include <math.h>
#include <string.h>

#include "tests/conformance/cases.h"
#include "tests/support/coding.h"
#include "tests/support/numbers.h"

struct trial {
    const char *codec;
    gw_dtype type;
    gw_op op;
    size_t count;
    uint64_t seed; /* also chooses the memory, and whether the call is in place */
};

static gw_dtype type_of_sums(gw_dtype type)
{
    return type == GW_F64 ? GW_F64 : GW_F32;
}

static int owner_of(const struct rank *r, struct trial trial, size_t index)
{
    size_t full = SLOT_BYTES / gw_dtype_size(type_of_sums(trial.type));
    size_t least = 16 * KIB / gw_dtype_size(trial.type);
    size_t share = (trial.count / (size_t)r->size / 256 + 1) * 256;
    size_t shard = share < least ? least : share > full ? full : share;
    return (int)(index / shard % (size_t)r->size);
}

/* With a dense codec, the result is right in the shards that this rank owns. */
static struct buffer model_lossy(struct rank *r, struct trial trial, const struct buffer *in)
{
    gw_dtype wide = type_of_sums(trial.type);
    struct buffer sent = tensor_as(r, wide, in, trial.type);
    struct buffer all = buffer_new(r, HEAP, sent.bytes * (size_t)r->size, 0);
    pass_through(r, trial.codec, &sent, wide);
    OK(gw_allgather(r->comm, sent.data, all.data, trial.count, wide));

    bool sparse = is_sparse(trial.codec);
    double weight = trial.op == GW_MEAN ? round_to(wide, 1.0 / r->size) : 1;
    struct buffer result = buffer_new(r, HEAP, in->bytes, 0);
    for (size_t i = 0; i < trial.count; i++) {
        double sum = 0;
        for (int rank = 0; rank < r->size; rank++) {
            double value = rank == r->id && !sparse
                               ? load_float(trial.type, in->data, i)
                               : load_float(wide, all.data, (size_t)rank * trial.count + i);
            sum = wide == GW_F64 ? sum + weight * value : (float)sum + (float)(weight * value);
        }
        store_float(trial.type, result.data, i, sum);
    }
    if (!sparse)
        pass_through(r, trial.codec, &result, trial.type);
    buffer_free(&all);
    buffer_free(&sent);
    return result;
}

static void try_allreduce(struct rank *r, struct trial trial)
{
    check_context("%zu x %s with %s, op %d", trial.count, type_name(trial.type), trial.codec,
                  trial.op);
    struct buffer in = tensor_of(r, r->id, trial.count, trial.type, trial.seed);
    struct buffer out = buffer_new(r, HEAP, in.bytes, 0);
    bool lossless = is_lossless(trial.codec), knows_all = lossless || is_sparse(trial.codec);
    struct buffer expected =
        lossless ? buffer_new(r, HEAP, in.bytes, 0) : model_lossy(r, trial, &in);
    if (lossless)
        OK(gw_allreduce(r->comm, in.data, expected.data, trial.count, trial.type, trial.op));

    uint64_t before = digest(0, in.data, in.bytes);
    const void *source = trial.seed / 2 % 2 ? memcpy(out.data, in.data, in.bytes) : in.data;
    gw_coder *coder = coder_of(r, trial.codec);
    OK(gw_coded_allreduce(coder, source, out.data, trial.count, trial.type, trial.op));
    gw_coder_close(coder);

    size_t element = gw_dtype_size(trial.type);
    for (size_t i = 0; i < trial.count; i++)
        if (knows_all || owner_of(r, trial, i) == r->id)
            CHECK_THAT(memcmp(out.data + i * element, expected.data + i * element, element) == 0,
                       "element %zu is wrong", i);
    CHECK(digest(0, in.data, in.bytes) == before);
    AGREE(r, digest(0, out.data, out.bytes));
    buffer_free(&expected);
    buffer_free(&out);
    buffer_free(&in);
}

static void try_broadcast(struct rank *r, struct trial trial)
{
    int root = (int)(trial.seed % (uint64_t)r->size);
    check_context("%zu x %s with %s from rank %d", trial.count, type_name(trial.type), trial.codec,
                  root);
    struct buffer data = tensor_of(r, r->id, trial.count, trial.type, trial.seed);
    gw_coder *coder = coder_of(r, trial.codec);
    OK(gw_coded_broadcast(coder, data.data, trial.count, trial.type, root));
    gw_coder_close(coder);
    if (r->id == root) {
        struct buffer expected = tensor_of(r, root, trial.count, trial.type, trial.seed);
        if (!is_lossless(trial.codec))
            pass_through(r, trial.codec, &expected, trial.type);
        CHECK(same_bytes(&data, &expected));
        buffer_free(&expected);
    }
    AGREE(r, digest(0, data.data, data.bytes));
    buffer_free(&data);
}

static void (*const tries[])(struct rank *r, struct trial trial) = {try_allreduce, try_broadcast};

static void coded_codecs_and_types(struct rank *r)
{
    uint64_t seed = 0;
    for (size_t c = 0; codec_to_try(c); c++) {
        const char *codec = codec_to_try(c);
        bool lossless = is_lossless(codec);
        for (gw_dtype type = GW_F32; type <= (lossless ? GW_I64 : GW_F16); type++, seed++) {
            gw_op op = (gw_op)((seed + c) % (lossless ? 4 : 2));
            tries[r->variant](r, (struct trial){codec, type, op, 301 + scaled(r, 9000), seed + c});
        }
    }
}

/* The longest fills the windows of a pair, and is spread over lanes where there are any. */
static void coded_lengths(struct rank *r)
{
    static const char *const codecs[] = {"qsgd:4", "topk:0.3", "lz4"};
    const size_t counts[] = {
        0, 1, 4097, striped(SLOT_BYTES / 4 + scaled(r, r->size == 2 ? 550000 : 80000)) + 1};
    for (size_t i = 0; i < COUNT_OF(codecs) * COUNT_OF(counts); i++)
        for (size_t j = 0; j < COUNT_OF(tries); j++)
            tries[j](r, (struct trial){codecs[i % 3], GW_F32, (gw_op)(i % 2), counts[i / 3], i});
}

static uint64_t bytes_sent_by(struct rank *r, const char *codec, size_t count)
{
    struct buffer x = tensor_of(r, r->id, count, GW_F32, 1);
    gw_coder *coder = coder_of(r, codec);
    uint64_t before, after;
    OK(gw_counter(r->comm, "wire_bytes_sent", &before));
    OK(gw_coded_allreduce(coder, x.data, x.data, count, GW_F32, GW_SUM));
    OK(gw_barrier(r->comm));
    OK(gw_counter(r->comm, "wire_bytes_sent", &after));
    gw_coder_close(coder);
    buffer_free(&x);
    return after - before;
}

static void coded_allreduce_sends_less(struct rank *r)
{
    size_t count = SLOT_BYTES / 2;
    uint64_t plain = bytes_sent_by(r, "none", count);
    CHECK(bytes_sent_by(r, "int8", count) < plain * 27 / 100);
    CHECK(bytes_sent_by(r, "sign", count) < plain / 20);
    CHECK(bytes_sent_by(r, "topk:0.01", count) < plain / 40);
}

/* ---- Values that cannot be encoded ---- */

enum {
    POISONED_COUNT = 20000,
    BAD_INDEX = 100,
};

static void check_poisoned(struct rank *r, const struct buffer *x, gw_dtype type)
{
    CHECK(isnan(load_float(type, x->data, 0)) && isnan(load_float(type, x->data, 2047)));
    CHECK(isfinite(load_float(type, x->data, POISONED_COUNT - 1)));
    AGREE(r, digest(0, x->data, x->bytes));
}

static void try_poison(struct rank *r, struct trial trial, int culprit, bool broadcast)
{
    check_context("%s with %s, bad on rank %d", type_name(trial.type), trial.codec, culprit);
    gw_coder *coder = coder_with_feedback(r, trial.codec, trial.count, trial.type);
    for (int call = 0; call < 3; call++) {
        struct buffer x = tensor_of(r, r->id, trial.count, trial.type, 1);
        struct buffer before = saved_state(r, coder);
        if (call == 1 && r->id == culprit)
            store_float(trial.type, x.data, BAD_INDEX, culprit % 2 ? NAN : -INFINITY);
        RETURNS(broadcast
                    ? gw_coded_broadcast(coder, x.data, trial.count, trial.type, culprit)
                    : gw_coded_allreduce(coder, x.data, x.data, trial.count, trial.type, trial.op),
                call == 1 ? -EDOM : 0);
        struct buffer after = saved_state(r, coder);
        CHECK(same_bytes(&before, &after) == (call == 1));
        if (call == 1) {
            ERROR_NAMES_RANK(culprit);
            check_poisoned(r, &x, trial.type);
        } else {
            CHECK(isfinite(load_float(trial.type, x.data, BAD_INDEX)));
        }
        buffer_free(&after);
        buffer_free(&before);
        buffer_free(&x);
    }
    gw_coder_close(coder);
}

static void try_sum_beyond_range(struct rank *r, const char *codec, gw_dtype type)
{
    struct buffer x = tensor_of(r, r->id, POISONED_COUNT, type, 1);
    store_float(type, x.data, BAD_INDEX, 60000);
    gw_coder *coder = coder_of(r, codec);
    RETURNS(gw_coded_allreduce(coder, x.data, x.data, POISONED_COUNT, type, GW_SUM), -EDOM);
    ERROR_MENTIONS("the sum");
    check_poisoned(r, &x, type);
    gw_coder_close(coder);
    buffer_free(&x);
}

/* Rank 0 owns the bad shard. */
static void coded_poison_names_the_rank(struct rank *r)
{
    struct trial dense = {"int8", GW_F32, GW_MEAN, POISONED_COUNT, 0};
    struct trial sparse = {"topk:0.1", GW_BF16, GW_SUM, POISONED_COUNT, 0};
    try_poison(r, dense, 0, false);
    try_poison(r, dense, 3, false);
    try_poison(r, sparse, 2, false);
    try_poison(r, dense, 1, true);
    try_sum_beyond_range(r, "fp16", GW_F32);
    try_sum_beyond_range(r, "int8", GW_F16);

    gw_coder *coder = coder_of(r, "zstd");
    float x[] = {r->id == 1 ? NAN : 1, r->id == 2 ? INFINITY : 1};
    OK(gw_coded_allreduce(coder, x, x, 2, GW_F32, GW_SUM));
    CHECK(isnan(x[0]) && isinf(x[1]));
    gw_coder_close(coder);
}

/* ---- Mistakes and failures ---- */

static const struct {
    const char *usual, *odd;
    bool broadcast;
} mismatches[] = {
    {"topk:0.01", "topk:0.010001", false},
    {"int8", "randk:0.5", false},
    {"qsgd:4", "qsgd:5", true},
};

/* Each on a communicator of its own, which the mismatch ends. */
static void coded_mismatch_shows_both_codecs(struct rank *r)
{
    size_t count = striped(50000);
    bool odd = r->id == r->size - 1;
    for (size_t i = 0; i < COUNT_OF(mismatches); i++) {
        struct rank in_group = *r;
        OK(gw_split(r->comm, 0, 0, &in_group.comm));
        gw_coder *coder = coder_of(&in_group, odd ? mismatches[i].odd : mismatches[i].usual);
        struct buffer x = tensor_of(r, r->id, count, GW_F32, 1);
        int result = STEP(mismatches[i].broadcast
                              ? gw_coded_broadcast(coder, x.data, count, GW_F32, 0)
                              : gw_coded_allreduce(coder, x.data, x.data, count, GW_F32, GW_SUM));
        if (mismatches[i].broadcast && !odd && result == 0)
            result = STEP(gw_barrier(in_group.comm));
        RETURNS(result, -EPROTO);
        ERROR_MENTIONS(mismatches[i].usual);
        ERROR_MENTIONS(mismatches[i].odd);
        MEET(r);
        OK(gw_close(in_group.comm));
        gw_coder_close(coder);
        buffer_free(&x);
    }
}

static void coded_bad_arguments(struct rank *r)
{
    gw_coder *coder;
    gw_coder_options options = {0};
    RETURNS(gw_coder_open(r->comm, "int7", NULL, &coder), -EINVAL);
    ERROR_MENTIONS("int7");
    CHECK(!coder);
    RETURNS(gw_coder_open(r->comm, "int8", &options, &coder), -EINVAL);
    RETURNS(gw_coder_open(NULL, "int8", NULL, &coder), -EINVAL);
    RETURNS(gw_coder_open(r->comm, "int8", NULL, NULL), -EINVAL);
    options = (gw_coder_options){sizeof options, 0, 4, GW_I32};
    RETURNS(gw_coder_open(r->comm, "int8", &options, &coder), -EINVAL);
    options = (gw_coder_options){sizeof options, 0, SIZE_MAX, GW_F32};
    RETURNS(gw_coder_open(r->comm, "int8", &options, &coder), -EINVAL);

    float x[8] = {0};
    coder = coder_with_feedback(r, "int8", 4, GW_F32);
    RETURNS(gw_coded_allreduce(NULL, x, x, 4, GW_F32, GW_SUM), -EINVAL);
    RETURNS(gw_coded_allreduce(coder, x, x, 4, GW_F32, GW_MAX), -EINVAL);
    RETURNS(gw_coded_allreduce(coder, x, x, 4, GW_I32, GW_SUM), -EINVAL);
    RETURNS(gw_coded_allreduce(coder, x, x + 1, 4, GW_F32, GW_SUM), -EINVAL);
    RETURNS(gw_coded_allreduce(coder, NULL, x, 4, GW_F32, GW_SUM), -EINVAL);
    RETURNS(gw_coded_allreduce(coder, x, x, 5, GW_F32, GW_SUM), -EINVAL);
    ERROR_MENTIONS("4 x f32");
    RETURNS(gw_coded_broadcast(coder, x, 4, GW_F16, 0), -EINVAL);
    RETURNS(gw_coded_broadcast(coder, x, 4, GW_F32, r->size), -EINVAL);
    RETURNS(gw_coded_send(coder, r->size, 1, x, 4, GW_F32), -EINVAL);
    RETURNS(gw_coded_send(coder, r->next, 1, NULL, 4, GW_F32), -EINVAL);
    RETURNS(gw_coded_recv(coder, r->next, 1, NULL, 4, GW_F32, NULL), -EINVAL);
    RETURNS(gw_coded_recv(coder, r->next, 1, x, 4, (gw_dtype)9, NULL), -EINVAL);
    EQUAL(gw_coded_bound(coder, 4, (gw_dtype)9), 0);
    OK(gw_coded_allreduce(coder, x, x, 4, GW_F32, GW_SUM));
    gw_coder_close(coder);
    gw_coder_close(NULL);
}

static void coded_allreduce_names_the_dead(struct rank *r)
{
    size_t count = striped(50000);
    struct buffer x = tensor_of(r, r->id, count, GW_F32, 1);
    gw_coder *coder = coder_with_feedback(r, "int4", count, GW_F32);
    OK(gw_coded_allreduce(coder, x.data, x.data, count, GW_F32, GW_SUM));
    struct buffer before = saved_state(r, coder);
    MEET(r);
    if (r->id == 1) {
        sleep_seconds(0.05);
        rank_die(r);
    }
    RETURNS(gw_coded_allreduce(coder, x.data, x.data, count, GW_F32, GW_SUM), -ECONNRESET);
    ERROR_NAMES_RANK(1);
    struct buffer after = saved_state(r, coder);
    CHECK(same_bytes(&before, &after));
    gw_coder_close(coder);
    buffer_free(&after);
    buffer_free(&before);
    buffer_free(&x);
}

const struct test_case coded_cases[] = {
    VARIANT(coded_codecs_and_types, "allreduce", 0, 3),
    VARIANT(coded_codecs_and_types, "broadcast", 1, 4),
    VARIANT(coded_lengths, "1", 0, 1),
    VARIANT(coded_lengths, "2", 0, 2),
    VARIANT(coded_lengths, "5", 0, 5),
    CASE(coded_allreduce_sends_less, 2),
    CASE(coded_poison_names_the_rank, 4),
    CASE(coded_mismatch_shows_both_codecs, 4),
    CASE(coded_bad_arguments, 2),
    CASE(coded_allreduce_names_the_dead, 3, .flags = SIGNALLED),
    END_OF_CASES,
};
