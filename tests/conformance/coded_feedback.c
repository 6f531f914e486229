/* What a coder remembers: error feedback, and its place in the random stream. */
#include <math.h>
#include <string.h>

#include "tests/conformance/cases.h"
#include "tests/support/coding.h"
#include "tests/support/numbers.h"

/*
 * Rank r minimises (a.x)^2 + |x|^2 / 4, where a is the r-th rotation of (-3, 2, 2). The sum has its
 * minimum at 0, but from (1, 1, 1) each rank's largest derivative points away from it.
 */
static double descend(struct rank *r, gw_coder *coder, int steps, double rate)
{
    double x[3] = {1, 1, 1};
    for (int step = 0; step < steps; step++) {
        double product = 2 * (x[0] + x[1] + x[2]) - 5 * x[r->id], gradient[3];
        for (int i = 0; i < 3; i++)
            gradient[i] = 2 * product * (i == r->id ? -3 : 2) + x[i] / 2;
        OK(gw_coded_allreduce(coder, gradient, gradient, 3, GW_F64, GW_MEAN));
        for (int i = 0; i < 3; i++)
            x[i] -= rate * gradient[i];
    }
    gw_coder_close(coder);
    return sqrt((x[0] * x[0] + x[1] * x[1] + x[2] * x[2]) / 3);
}

static void coded_feedback_rescues_top_1(struct rank *r)
{
    double rate = 0.01;
    double plain = descend(r, coder_of(r, "topk:0.3"), 50, rate);
    CHECK_THAT(fabs(plain / pow(1 + 11 * rate / 6, 50) - 1) < 1e-9, "it grew to %g", plain);
    double fed = descend(r, coder_with_feedback(r, "topk:0.3", 3, GW_F64), 400, rate);
    CHECK_THAT(fed < 0.02, "it ended %g from the minimum", fed);
}

/* ---- Nothing is lost, and what is kept stays small ---- */

enum {
    COUNT = 300,
    KEPT_AT = 32 + 8, /* in a saved state: after the head, and the number of calls */
};

enum call {
    SUM,
    MEAN,
    BROADCAST,
    SEND_TO_SELF,
};

/* Returns what this rank's input counts for in the output. */
static double make_call(struct rank *r, gw_coder *coder, enum call call, void *x, gw_dtype type)
{
    if (call == BROADCAST) {
        OK(gw_coded_broadcast(coder, x, COUNT, type, 1));
        return r->id == 1;
    }
    if (call == SEND_TO_SELF) {
        OK(gw_coded_send(coder, r->id, 1, x, COUNT, type));
        OK(gw_coded_recv(coder, r->id, 1, x, COUNT, type, NULL));
        return 1;
    }
    OK(gw_coded_allreduce(coder, x, x, COUNT, type, call == SUM ? GW_SUM : GW_MEAN));
    return call == SUM ? 1 : 1.0 / r->size;
}

/* As the root mean square, however many steps there are. An element waits 1 / F for its turn. */
static double most_kept(const char *codec)
{
    if (is_sparse(codec))
        return strstr(codec, "k:0.01") ? 100 : 6;
    if (strcmp(codec, "sign") == 0)
        return 60;
    return strcmp(codec, "qsgd:2") == 0 ? 3 : 0.7;
}

/* Inputs of about 1 have a steady part, so that what a codec leaves out would add up. */
static void check_tracking(struct rank *r, const char *codec, gw_dtype type, enum call call)
{
    check_context("%s with %s, call %d", type_name(type), codec, call);
    size_t steps = 20 + scaled(r, 120);
    gw_coder *coder = coder_with_feedback(r, codec, COUNT, type);
    double x[COUNT], given[COUNT] = {0}, got[COUNT] = {0}, weight = 0, rounding = 0;
    for (size_t step = 0; step < steps; step++) {
        for (size_t i = 0; i < COUNT; i++) {
            store_float(type, x, i, noise(0, r->id, i) + noise(1 + step, r->id, i) / 4);
            given[i] += load_float(type, x, i);
        }
        weight = make_call(r, coder, call, x, type);
        for (size_t i = 0; i < COUNT; i++)
            got[i] += load_float(type, x, i);
    }
    /* As in gw_allreduce, nobody keeps what rounding a sum of sparse shards into the type drops. */
    if (is_sparse(codec) && call <= MEAN)
        rounding = epsilon_of(type) * (double)steps * r->size;

    struct buffer state = saved_state(r, coder);
    double kept_squares = 0;
    for (size_t i = 0; i < COUNT; i++) {
        double kept = load_float(type == GW_F64 ? GW_F64 : GW_F32, state.data + KEPT_AT, i);
        kept_squares += kept * kept;
        given[i] = weight * (given[i] - kept);
    }
    if (call != SEND_TO_SELF)
        OK(gw_allreduce(r->comm, given, given, COUNT, GW_F64, GW_SUM));
    for (size_t i = 0; i < COUNT; i++)
        CHECK_THAT(fabs(got[i] - given[i]) < 1e-3 + rounding, "element %zu: %g came of %g", i,
                   got[i], given[i]);
    CHECK_THAT(sqrt(kept_squares / COUNT) < most_kept(codec), "it keeps %g of each element",
               sqrt(kept_squares / COUNT));
    buffer_free(&state);
    gw_coder_close(coder);
}

static void coded_feedback_loses_nothing(struct rank *r)
{
    size_t turn = 0;
    for (size_t c = 0; codec_to_try(c); c++) {
        if (is_lossless(codec_to_try(c)))
            continue;
        check_tracking(r, codec_to_try(c), (gw_dtype)(turn % 4), (enum call)(turn / 4 % 2));
        if (turn % 3 == 0)
            check_tracking(r, codec_to_try(c), (gw_dtype)(turn % 4), BROADCAST + turn / 6 % 2);
        turn++;
    }
}

/* ---- Random streams, and saved state ---- */

static uint64_t digest_of_step(struct rank *r, gw_coder *coder, size_t count)
{
    struct buffer x = tensor_of(r, r->id, count, GW_F32, 1);
    OK(gw_coded_allreduce(coder, x.data, x.data, count, GW_F32, GW_MEAN));
    uint64_t result = digest(0, x.data, x.bytes);
    buffer_free(&x);
    return result;
}

static void coded_streams_differ_by_rank_call_and_seed(struct rank *r)
{
    gw_coder *coder = coder_of(r, "randk:0.1"), *twin = coder_of(r, "randk:0.1"), *seeded;
    OK(gw_coder_open(r->comm, "randk:0.1", &(gw_coder_options){sizeof(gw_coder_options), 1, 0, 0},
                     &seeded));
    uint64_t first = digest_of_step(r, coder, 1000);
    CHECK(digest_of_step(r, twin, 1000) == first);
    CHECK(digest_of_step(r, seeded, 1000) != first);
    CHECK(digest_of_step(r, coder, 1000) != first);

    struct buffer x = tensor_of(r, r->id, 1000, GW_F32, 1);
    OK(gw_coded_allreduce(coder, x.data, x.data, 1000, GW_F32, GW_SUM));
    int picked = 0;
    for (size_t i = 0; i < 1000; i++)
        picked += load_float(GW_F32, x.data, i) != 0;
    CHECK_THAT(picked > 170 && picked <= 200, "two ranks picked %d elements", picked);
    buffer_free(&x);
    gw_coder_close(seeded);
    gw_coder_close(twin);
    gw_coder_close(coder);
}

static void check_refusals(struct rank *r, gw_coder *coder, struct buffer *state, size_t count)
{
    RETURNS(gw_coder_save(coder, state->data, state->bytes - 1), -EMSGSIZE);
    RETURNS(gw_coder_restore(coder, state->data, state->bytes - 1), -EBADMSG);
    state->data[state->bytes / 2] ^= 1;
    RETURNS(gw_coder_restore(coder, state->data, state->bytes), -EBADMSG);
    state->data[state->bytes / 2] ^= 1;

    gw_coder *other = coder_with_feedback(r, "int4", count, GW_F32);
    RETURNS(gw_coder_restore(other, state->data, state->bytes), -EINVAL);
    gw_coder_close(other);

    struct buffer all = buffer_new(r, HEAP, state->bytes * (size_t)r->size, 0);
    OK(gw_allgather(r->comm, state->data, all.data, state->bytes / 4, GW_I32));
    RETURNS(gw_coder_restore(coder, all.data + (size_t)r->next * state->bytes, state->bytes),
            -EINVAL);
    ERROR_MENTIONS("another rank");
    buffer_free(&all);
}

static void check_resuming(struct rank *r, const char *codec, size_t count, size_t feedback_count)
{
    check_context("%s, with feedback for %zu", codec, feedback_count);
    gw_coder *coder = coder_with_feedback(r, codec, feedback_count, GW_F32);
    gw_coder *resumed = coder_with_feedback(r, codec, feedback_count, GW_F32);
    uint64_t first = digest_of_step(r, coder, count);
    struct buffer state = saved_state(r, coder);
    uint64_t second = digest_of_step(r, coder, count);
    CHECK(second != first);

    check_refusals(r, resumed, &state, count);
    CHECK(digest_of_step(r, resumed, count) == first);
    digest_of_step(r, resumed, count);
    OK(gw_coder_restore(resumed, state.data, state.bytes));
    CHECK(digest_of_step(r, resumed, count) == second);
    if (strcmp(codec, "sign") == 0) {
        OK(gw_coder_reset(coder));
        CHECK(digest_of_step(r, coder, count) == first);
    }
    buffer_free(&state);
    gw_coder_close(resumed);
    gw_coder_close(coder);
}

static void coded_state_resumes_with_the_same_bits(struct rank *r)
{
    check_resuming(r, "sign", striped(9000), striped(9000));
    check_resuming(r, "randk:0.1", 1000, 1000);
    check_resuming(r, "qsgd:4", 1000, 0);
}

const struct test_case coded_feedback_cases[] = {
    CASE(coded_feedback_rescues_top_1, 3),
    CASE(coded_feedback_loses_nothing, 3),
    CASE(coded_streams_differ_by_rank_call_and_seed, 2),
    CASE(coded_state_resumes_with_the_same_bits, 2),
    END_OF_CASES,
};
