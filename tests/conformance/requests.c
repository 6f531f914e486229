/* Non-blocking calls, timeouts, cancelling, and progress while the caller is away. */
#include "tests/conformance/cases.h"
#include "tests/support/buffer.h"

enum {
    READY,
    DONE
};

static void request_test_and_wait(struct rank *r)
{
    struct buffer buffer = buffer_of(r, POOL, LARGE_BYTES, r->id);
    gw_request *request;
    gw_status status;
    if (r->id == 0) {
        AWAIT(r, READY, 1);
        OK(gw_isend(r->comm, 1, 9, buffer.data, buffer.bytes, &request));
    } else {
        OK(gw_irecv(r->comm, 0, GW_ANY_TAG, buffer.data, buffer.bytes, &request));
        RETURNS(gw_test(&request, &status), -EINPROGRESS);
        RETURNS(gw_wait(&request, 0, NULL), -ETIMEDOUT);
        double start = seconds_now();
        RETURNS(gw_wait(&request, 0.05, &status), -ETIMEDOUT);
        CHECK(seconds_now() - start >= 0.05);
        CHECK(request);
        post(r, READY);
    }
    int result;
    while ((result = STEP(gw_test(&request, &status))) == -EINPROGRESS)
        CHECK(request);
    RETURNS(result, 0);
    CHECK(!request);
    if (r->id == 1)
        DESCRIBES(status, 0, 9, LARGE_BYTES);
    HOLDS(buffer.data, buffer.bytes, 0);
    buffer_free(&buffer);
}

/* Receives are served in the order they were started, however loosely each one matches. */
static void request_receives_match_in_order(struct rank *r)
{
    enum {
        COUNT = 200
    };
    struct buffer buffers[COUNT];
    gw_request *requests[COUNT];
    for (size_t i = 0; i < COUNT; i++) {
        buffers[i] = buffer_of(r, HEAP, i % 25 == 3 ? LARGE_BYTES : i, r->id ? 999 : i);
        if (r->id == 1)
            OK(gw_irecv(r->comm, i % 2 ? GW_ANY_PEER : 0, i % 3 ? 6 : GW_ANY_TAG, buffers[i].data,
                        buffers[i].bytes, &requests[i]));
    }
    MEET(r);
    for (size_t i = 0; i < COUNT && r->id == 0; i++)
        OK(gw_isend(r->comm, 1, 6, buffers[i].data, buffers[i].bytes, &requests[i]));
    for (size_t i = COUNT; i-- > 0;) {
        OK(gw_wait(&requests[i], GW_DEFAULT_TIMEOUT, NULL));
        HOLDS(buffers[i].data, buffers[i].bytes, i);
        buffer_free(&buffers[i]);
    }
    MEET(r);
}

/* Rank 1 starts a transfer, even the link's first, and makes no call until rank 0 has finished. */
static void request_advances_unattended(struct rank *r)
{
    bool absentee_sends = r->variant;
    size_t bytes = LARGE_BYTES + scaled(r, 2 * FIRST_POOL_BYTES);
    for (unsigned turn = 0; turn < 2; turn++) {
        if (r->id == 0) {
            if (absentee_sends)
                RECEIVE(r, 1, 0, bytes, turn);
            else
                SEND(r, 1, 0, bytes, turn);
            post(r, DONE);
            continue;
        }
        struct buffer buffer = buffer_of(r, turn ? POOL : HEAP, bytes, absentee_sends ? turn : 9);
        gw_request *request;
        if (absentee_sends)
            OK(gw_isend(r->comm, 0, 0, buffer.data, bytes, &request));
        else
            OK(gw_irecv(r->comm, 0, 0, buffer.data, bytes, &request));
        AWAIT(r, DONE, turn + 1);
        OK(gw_wait(&request, GW_DEFAULT_TIMEOUT, NULL));
        HOLDS(buffer.data, bytes, turn);
        buffer_free(&buffer);
    }
}

static void request_cancel_receive(struct rank *r)
{
    if (r->id == 0) {
        AWAIT(r, READY, 1);
        SEND(r, 1, 1, 100, 1);
        SEND(r, 1, 2, 100, 2);
        SEND(r, 1, 3, 0, 0);
        return;
    }
    struct buffer unused = buffer_new(r, HEAP, 100, 0);
    struct buffer used = buffer_new(r, HEAP, 100, 0);
    gw_request *early;
    gw_request *late;
    gw_status status;
    OK(gw_irecv(r->comm, 0, 1, unused.data, 100, &early));
    OK(gw_irecv(r->comm, 0, 2, used.data, 100, &late));
    RETURNS(gw_cancel(&early, NULL), -ECANCELED);
    CHECK(!early);
    post(r, READY);

    RECEIVE(r, 0, 3, 0, 0);
    OK(gw_cancel(&late, &status));
    CHECK(!late);
    DESCRIBES(status, 0, 2, 100);
    HOLDS(used.data, 100, 2);
    RECEIVE(r, 0, 1, 100, 1);
    CHECK(is_blank(unused.data, 100));
    buffer_free(&unused);
    buffer_free(&used);
}

/* Returns whether the message was sent after all. */
static bool cancel_a_send(struct rank *r, size_t bytes, uint64_t seed, double delay)
{
    struct buffer out = buffer_of(r, seed % 2 ? POOL : HEAP, bytes, seed);
    gw_request *request;
    OK(gw_isend(r->comm, 1, 1, out.data, bytes, &request));
    sleep_seconds(delay);
    int result = STEP(gw_cancel(&request, NULL));
    CHECK_THAT(result == 0 || result == -ECANCELED, "it is %d", result);
    CHECK(!request);
    buffer_free(&out);
    return result == 0;
}

/* Nobody receives, and cancelling still returns. What it reports is what then happens. */
static void request_cancel_send(struct rank *r)
{
    static const size_t lengths[] = {LARGE_BYTES, 10, EAGER_BYTES, EAGER_BYTES + 1, LARGE_BYTES};
    unsigned sent = 0;
    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        if (r->id == 0 && cancel_a_send(r, lengths[i], i, 0.005 * (double)i))
            post(r, DONE);
        MEET(r);
        if (r->id == 0) {
            SEND(r, 1, 1, 3, 99);
        } else {
            if (posted(r, DONE) > sent)
                RECEIVE(r, 0, 1, lengths[i], i);
            sent = posted(r, DONE);
            RECEIVE(r, 0, 1, 3, 99);
        }
        MEET(r);
    }
}

static void request_cancel_send_races_receive(struct rank *r)
{
    uint64_t turns = 20 + scaled(r, 200);
    struct buffer in = buffer_new(r, HEAP, LARGE_BYTES, 0);
    unsigned received = 0;
    for (uint64_t turn = 0; turn < turns; turn++) {
        check_context("turn %u", (unsigned)turn);
        if (r->id == 0) {
            if (cancel_a_send(r, LARGE_BYTES, turn, 2e-5 * (double)(turn % 8)))
                post(r, DONE);
            SEND(r, 1, 2, 0, 0);
            continue;
        }
        gw_status status;
        OK(gw_recv(r->comm, 0, GW_ANY_TAG, in.data, in.bytes, &status));
        if (status.tag == 1) {
            HOLDS(in.data, LARGE_BYTES, turn);
            received++;
            RECEIVE(r, 0, 2, 0, 0);
        }
    }
    if (r->id == 1)
        EQUAL(received, posted(r, DONE));
    buffer_free(&in);
}

/* The first receive matches the large message at about the time that it is cancelled. */
static void request_cancel_send_keeps_the_order(struct rank *r)
{
    struct buffer large = buffer_of(r, POOL, LARGE_BYTES, 1);
    pass_around(r, 9, 0, 0);
    for (int turn = 0; turn < 20; turn++) {
        gw_request *first, *second;
        if (r->id == 0) {
            MEET(r);
            OK(gw_isend(r->comm, 1, 1, large.data, large.bytes, &first));
            OK(gw_send(r->comm, 1, 2, NULL, 0));
            if (STEP(gw_cancel(&first, NULL)) == -ECANCELED)
                OK(gw_send(r->comm, 1, 3, NULL, 0));
            continue;
        }
        gw_status earlier, later;
        OK(gw_irecv(r->comm, 0, GW_ANY_TAG, large.data, large.bytes, &first));
        OK(gw_irecv(r->comm, 0, GW_ANY_TAG, NULL, 0, &second));
        MEET(r);
        OK(gw_wait(&first, GW_DEFAULT_TIMEOUT, &earlier));
        OK(gw_wait(&second, GW_DEFAULT_TIMEOUT, &later));
        EQUAL(later.tag, earlier.tag + 1);
    }
    buffer_free(&large);
}

static void request_cancel_receive_loses_nothing(struct rank *r)
{
    uint64_t count = 20 + scaled(r, 200);
    for (uint64_t i = 0; i < count; i++) {
        size_t bytes = i % 2 ? LARGE_BYTES : 40;
        if (r->id == 0) {
            SEND(r, 1, 1, bytes, i);
            continue;
        }
        struct buffer in = buffer_new(r, i % 3 ? POOL : HEAP, bytes, 0);
        int result;
        do {
            CHECK(is_blank(in.data, bytes));
            gw_request *request;
            OK(gw_irecv(r->comm, 0, 1, in.data, bytes, &request));
            sleep_seconds(1e-5);
            result = STEP(gw_cancel(&request, NULL));
        } while (result == -ECANCELED);
        RETURNS(result, 0);
        HOLDS(in.data, bytes, i);
        buffer_free(&in);
    }
}

/* These wait longer than the short GW_OP_TIMEOUT of the cases below. */
static void send_patiently(struct rank *r, uint32_t tag, size_t bytes, uint64_t seed)
{
    struct buffer out = buffer_of(r, HEAP, bytes, seed);
    gw_request *request;
    OK(gw_isend(r->comm, r->next, tag, out.data, bytes, &request));
    OK(gw_wait(&request, 1e6, NULL));
    buffer_free(&out);
}

static gw_status receive_patiently(struct rank *r, struct buffer *in)
{
    gw_request *request;
    gw_status status;
    OK(gw_irecv(r->comm, r->previous, GW_ANY_TAG, in->data, in->bytes, &request));
    OK(gw_wait(&request, 1e6, &status));
    return status;
}

static void request_receive_times_out(struct rank *r)
{
    if (r->id == 0) {
        AWAIT(r, READY, 1);
        send_patiently(r, 1, 64, 1);
        return;
    }
    struct buffer abandoned = buffer_new(r, HEAP, 64, 0);
    struct buffer in = buffer_new(r, HEAP, 64, 0);
    double start = seconds_now();
    RETURNS(gw_recv(r->comm, 0, 1, abandoned.data, 64, NULL), -ETIMEDOUT);
    CHECK(seconds_now() - start >= patient(r, r->test->op_timeout));
    ERROR_NAMES_RANK(0);
    ERROR_MENTIONS("GW_OP_TIMEOUT");
    gw_request *request;
    OK(gw_irecv(r->comm, 0, 1, in.data, 64, &request));
    RETURNS(gw_wait(&request, -5, NULL), -ETIMEDOUT);
    post(r, READY);
    OK(gw_wait(&request, 1e6, NULL));
    HOLDS(in.data, 64, 1);
    CHECK(is_blank(abandoned.data, 64));
    buffer_free(&abandoned);
    buffer_free(&in);
}

/* Whatever becomes of a send that timed out, the buffer's later contents do not travel. */
static void request_send_times_out(struct rank *r)
{
    struct buffer buffer = buffer_of(r, POOL, BUDGET_BYTES + 1, r->id);
    if (r->id == 0) {
        RETURNS(gw_send(r->comm, 1, 1, buffer.data, buffer.bytes), -ETIMEDOUT);
        ERROR_NAMES_RANK(1);
        blank(buffer.data, buffer.bytes);
        post(r, READY);
        send_patiently(r, 2, 8, 2);
    } else {
        AWAIT(r, READY, 1);
        gw_status status = receive_patiently(r, &buffer);
        if (status.tag == 1) {
            HOLDS(buffer.data, buffer.bytes, 0);
            status = receive_patiently(r, &buffer);
        }
        DESCRIBES(status, 0, 2, 8);
    }
    MEET(r);
    buffer_free(&buffer);
}

const struct test_case request_cases[] = {
    CASE(request_test_and_wait, 2),
    CASE(request_receives_match_in_order, 2),
    VARIANT(request_advances_unattended, "receive", false, 2),
    VARIANT(request_advances_unattended, "send", true, 2),
    CASE(request_cancel_receive, 2),
    CASE(request_cancel_send, 2),
    CASE(request_cancel_send_races_receive, 2),
    CASE(request_cancel_send_keeps_the_order, 2),
    CASE(request_cancel_receive_loses_nothing, 2),
    CASE(request_receive_times_out, 2, .op_timeout = 0.1),
    CASE(request_send_times_out, 2, .op_timeout = 0.2),
    END_OF_CASES,
};
