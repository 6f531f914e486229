/* Coded messages, and receives that do not suit them. */
#include <math.h>
#include <string.h>

#include "tests/conformance/cases.h"
#include "tests/support/coding.h"
#include "tests/support/numbers.h"

/* How far a value from -1 to 1 may be off, unless a sparse codec leaves it out. */
static double error_of(const char *codec)
{
    if (strstr(codec, "sign") || strstr(codec, "qsgd:2"))
        return 1;
    if (strstr(codec, "qsgd") || strstr(codec, "int4"))
        return strstr(codec, "qsgd:3") ? 0.34 : 0.15;
    return strstr(codec, "int8") || strstr(codec, "16") ? 0.008 : 0;
}

static void check_close(const char *codec, gw_dtype type, const struct buffer *sent,
                        const void *got)
{
    if (is_lossless(codec)) {
        CHECK(memcmp(got, sent->data, sent->bytes) == 0);
        return;
    }
    size_t count = sent->bytes / gw_dtype_size(type), arrived = 0;
    for (size_t i = 0; i < count; i++) {
        double value = load_float(type, got, i);
        arrived += value != 0;
        if (value != 0 || !is_sparse(codec))
            CHECK(fabs(value - load_float(type, sent->data, i)) <= error_of(codec));
    }
    CHECK(arrived >= count / 101);
}

static void send_to_rank_1(struct rank *r, const char *codec, gw_dtype type, size_t count)
{
    check_context("%zu x %s with %s", count, type_name(type), codec);
    struct buffer x = tensor_of(r, 0, count, type, count + type);
    gw_coder *coder = coder_of(r, r->id == 0 ? codec : NULL);
    if (r->id == 0) {
        OK(gw_coded_send(coder, 1, 7, x.data, count, type));
    } else {
        struct buffer got = buffer_new(r, HEAP, x.bytes + 8, gw_dtype_size(type));
        gw_coded_status status;
        OK(gw_coded_recv(coder, GW_ANY_PEER, GW_ANY_TAG, got.data, count + 1, type, &status));
        CHECK(status.message.peer == 0 && status.message.tag == 7);
        CHECK(status.count == count && status.type == type && strcmp(status.codec, codec) == 0);
        check_close(codec, type, &x, got.data);
        CHECK(is_blank(got.data + x.bytes, 8));
        buffer_free(&got);
    }
    gw_coder_close(coder);
    buffer_free(&x);
}

static void coded_message_describes_itself(struct rank *r)
{
    for (size_t c = 0; codec_to_try(c); c++) {
        const char *codec = codec_to_try(c);
        for (gw_dtype type = GW_F32; type <= (is_lossless(codec) ? GW_I64 : GW_F16); type++)
            send_to_rank_1(r, codec, type, type == c % 4 ? 17001 + scaled(r, 30000) : 257);
        send_to_rank_1(r, codec, GW_F32, 0);
    }
}

static void refuse_and_then_take(struct rank *r, gw_coder *coder, size_t count)
{
    struct buffer x = tensor_of(r, 0, count, GW_F32, 1), got = buffer_new(r, HEAP, x.bytes, 0);
    gw_coded_status status;
    RETURNS(gw_coded_recv(coder, 0, 2, got.data, count - 1, GW_F32, &status), -EMSGSIZE);
    EQUAL(status.count, count);
    ERROR_NAMES_RANK(0);
    RETURNS(gw_coded_recv(coder, 0, 2, got.data, count, GW_F16, &status), -EPROTO);
    EQUAL(status.type, GW_F32);
    ERROR_MENTIONS("f32");
    CHECK(is_blank(got.data, got.bytes));

    /* It is back between its neighbours, for receives from this peer and from any. */
    OK(gw_probe(r->comm, 0, 3, GW_DEFAULT_TIMEOUT, NULL));
    RETURNS(gw_coded_recv(coder, 0, 2, NULL, 0, GW_F32, NULL), -EMSGSIZE);
    for (uint32_t tag = 1; tag <= 3; tag++) {
        for (int peer = GW_ANY_PEER; peer <= 0; peer++) {
            OK(gw_probe(r->comm, peer, GW_ANY_TAG, 0, &status.message));
            EQUAL(status.message.tag, tag);
        }
        if (tag == 2) {
            OK(gw_coded_recv(coder, 0, 2, got.data, count, GW_F32, NULL));
            continue;
        }
        RETURNS(gw_coded_recv(coder, 0, GW_ANY_TAG, got.data, count, GW_F32, &status), -EBADMSG);
        ERROR_MENTIONS("not coded");
        DESCRIBES(status.message, 0, tag, 100);
        RECEIVE(r, 0, tag, 100, tag);
    }
    check_close("int8", GW_F32, &x, got.data);
    buffer_free(&got);
    buffer_free(&x);
}

static void coded_message_that_is_refused_stays_queued(struct rank *r)
{
    gw_coder *coder = coder_of(r, "int8");
    for (size_t count = 10; count <= 100000; count *= 10000) {
        struct buffer x = tensor_of(r, 0, count, GW_F32, 1);
        if (r->id == 0) {
            SEND(r, 1, 1, 100, 1);
            OK(gw_coded_send(coder, 1, 2, x.data, count, GW_F32));
            SEND(r, 1, 3, 100, 3);
        } else {
            refuse_and_then_take(r, coder, count);
        }
        MEET(r);
        buffer_free(&x);
    }
    /* A sender that got more budget back than it had spent would have cut the link. */
    if (r->id == 0)
        SEND(r, 1, 4, EAGER_BYTES, 4);
    for (int i = 0; r->id == 1 && i < 40; i++)
        RETURNS(gw_coded_recv(coder, 0, 4, NULL, 0, GW_F32, NULL), -EBADMSG);
    if (r->id == 1)
        RECEIVE(r, 0, 4, EAGER_BYTES, 4);
    pass_around(r, 5, 100, 5);
    OK(gw_barrier(r->comm));
    gw_coder_close(coder);
}

static void coded_message_with_poison_arrives(struct rank *r)
{
    size_t count = 20000;
    struct buffer x = tensor_of(r, 1, count, GW_F32, 0);
    float *values = (float *)x.data;
    gw_coder *coder = coder_of(r, "int8");
    if (r->id == 1) {
        values[count - 1] = INFINITY;
        RETURNS(gw_coded_send(coder, 0, 1, values, count, GW_F32), -EDOM);
    } else {
        RETURNS(gw_coded_recv(coder, 1, 1, values, count, GW_F32, NULL), -EDOM);
        CHECK(isfinite(values[0]) && isnan(values[count - 2]) && isnan(values[count - 1]));
    }
    ERROR_NAMES_RANK(1);
    RETURNS(gw_probe(r->comm, r->next, 1, 0, NULL), -ETIMEDOUT);
    OK(gw_barrier(r->comm));
    /* It may outlive the communicator, and so may its pool memory. */
    buffer_free(&x);
    rank_close(r);
    gw_coder_close(coder);
}

static void coded_message_travels_without_blocking(struct rank *r)
{
    size_t count = 20000, needed, bytes;
    struct buffer x = tensor_of(r, r->id, count, GW_F32, 1);
    gw_coder *coder = coder_with_feedback(r, "topk:0.5+int8", count, GW_F32);
    RETURNS(gw_coded_encode(coder, x.data, count, GW_F32, NULL, 0, &needed), -EMSGSIZE);
    CHECK(needed <= gw_coded_bound(coder, count, GW_F32));
    struct buffer message = buffer_new(r, POOL, needed, 0);
    RETURNS(gw_coded_encode(coder, x.data, count, GW_F32, message.data, needed - 1, &bytes),
            -EMSGSIZE);
    OK(gw_coded_encode(coder, x.data, count, GW_F32, message.data, needed, &bytes));
    EQUAL(bytes, needed);

    gw_request *send;
    gw_status status;
    const void *borrowed;
    OK(gw_isend(r->comm, r->next, 1, message.data, bytes, &send));
    OK(gw_recv_borrow(r->comm, r->previous, 1, &borrowed, &status));
    OK(gw_coded_decode(coder, borrowed, status.bytes, x.data, count, GW_F32, NULL));
    OK(gw_release(r->comm, borrowed));
    OK(gw_wait(&send, patient(r, 30), NULL));

    struct buffer expected = tensor_of(r, r->previous, count, GW_F32, 1);
    pass_through(r, "topk:0.5+int8", &expected, GW_F32);
    CHECK(same_bytes(&x, &expected));
    buffer_free(&expected);
    buffer_free(&message);
    buffer_free(&x);
    gw_coder_close(coder);
}

static void damage(struct rank *r, gw_coder *coder, const struct buffer *x)
{
    size_t count = x->bytes / sizeof(float), bytes;
    struct buffer whole = buffer_new(r, HEAP, gw_coded_bound(coder, count, GW_F32) + 1, 0);
    struct buffer got = buffer_new(r, HEAP, x->bytes, 0);
    OK(gw_coded_encode(coder, x->data, count, GW_F32, whole.data, whole.bytes, &bytes));
    for (size_t length = 0; length <= bytes + 1; length++)
        RETURNS(gw_coded_decode(coder, whole.data, length, got.data, count, GW_F32, NULL),
                length == bytes ? 0 : -EBADMSG);
    for (size_t bit = 0; bit < 8 * bytes; bit++) {
        whole.data[bit / 8] ^= 1 << bit % 8;
        int result = gw_coded_decode(coder, whole.data, bytes, got.data, count, GW_F32, NULL);
        CHECK(result == 0 || result == -EBADMSG || result == -EMSGSIZE || result == -EPROTO);
        whole.data[bit / 8] ^= 1 << bit % 8;
    }
    buffer_free(&got);
    buffer_free(&whole);
}

static void coded_message_that_is_damaged_stays_in_bounds(struct rank *r)
{
    struct buffer x = tensor_of(r, 0, 20, GW_F32, 1);
    for (size_t c = 0; codec_to_try(c); c++) {
        check_context("%s", codec_to_try(c));
        gw_coder *coder = coder_of(r, codec_to_try(c));
        damage(r, coder, &x);
        gw_coder_close(coder);
    }
    buffer_free(&x);
}

const struct test_case coded_message_cases[] = {
    CASE(coded_message_describes_itself, 2),
    CASE(coded_message_that_is_refused_stays_queued, 2),
    CASE(coded_message_with_poison_arrives, 2),
    CASE(coded_message_travels_without_blocking, 2),
    CASE(coded_message_that_is_damaged_stays_in_bounds, 1),
    END_OF_CASES,
};
