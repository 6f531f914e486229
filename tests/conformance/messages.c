/* Blocking sends and receives: lengths, order, matching, probes and borrowed messages. */
#include "tests/conformance/cases.h"
#include "tests/support/buffer.h"

/* Short and long in turn, so that a short message could overtake. */
static size_t mixed_length(size_t index)
{
    static const size_t lengths[] = {
        8, 0,          LARGE_BYTES,       1,   EAGER_BYTES, 100, EAGER_BYTES + 1,
        3, SLOT_BYTES, NEVER_WAITS_BYTES, 5000};
    return lengths[index % COUNT_OF(lengths)];
}

static void transfer(struct rank *r, int sender, size_t bytes, enum memory from, enum memory to)
{
    check_context("%zu bytes from the %s of rank %d to the %s", bytes, memory_name(from), sender,
                  memory_name(to));
    uint64_t seed = 4 * bytes + 2 * (uint64_t)from + to;
    size_t skew = scramble(seed + r->id) % 64;
    size_t spare = r->id == sender ? 0 : seed % 3 * 50;
    struct buffer buffer = buffer_new(r, r->id == sender ? from : to, bytes + spare, skew);
    if (r->id == sender) {
        fill(buffer.data, bytes, seed);
        OK(gw_send(r->comm, r->next, 7, buffer.data, bytes));
    } else {
        gw_status status;
        OK(gw_recv(r->comm, sender, 7, buffer.data, buffer.bytes, &status));
        DESCRIBES(status, sender, 7, bytes);
        CHECK(is_blank(buffer.data + bytes, spare));
    }
    HOLDS(buffer.data, bytes, seed);
    buffer_free(&buffer);
}

static void transfer_every_way(struct rank *r, size_t bytes)
{
    for (int way = 0; way < 4; way++)
        transfer(r, (int)((bytes + way) % 2), bytes, way / 2 ? POOL : HEAP, way % 2 ? POOL : HEAP);
}

static void message_lengths(struct rank *r)
{
    for (size_t bytes = 0; bytes <= 130; bytes++)
        transfer(r, 0, bytes, bytes % 2 ? POOL : HEAP, HEAP);
    /* Around the payload of an Ethernet frame. */
    for (size_t bytes = 1340; bytes <= 1480; bytes++)
        transfer(r, 1, bytes, HEAP, bytes % 2 ? POOL : HEAP);
    for (size_t edge = 256; edge <= scaled(r, FIRST_POOL_BYTES) || edge <= 2 * SLOT_BYTES;
         edge *= 2)
        for (size_t bytes = edge - 1; bytes <= edge + 1; bytes++)
            transfer_every_way(r, bytes);
    if (r->id == 0)
        OK(gw_send(r->comm, 1, 8, NULL, 0));
    else
        OK(gw_recv(r->comm, 0, 8, NULL, 0, NULL));
}

static void message_beyond_the_pool(struct rank *r)
{
    transfer_every_way(r, FIRST_POOL_BYTES + scaled(r, 11 * FIRST_POOL_BYTES) + 13);
}

static void message_order(struct rank *r)
{
    size_t count = scaled(r, 1100);
    for (size_t i = 0; i < count; i++) {
        check_context("message %zu", i);
        if (r->id == 0)
            SEND(r, 1, 5, mixed_length(i), i);
        else
            RECEIVE(r, 0, 5, mixed_length(i), i);
    }
}

static void message_order_across_tags(struct rank *r)
{
    enum {
        COUNT = 44
    };
    struct buffer buffers[COUNT];
    gw_request *requests[COUNT];
    for (uint32_t i = 0; i < COUNT; i++) {
        buffers[i] = buffer_of(r, i % 2 ? POOL : HEAP, mixed_length(i), r->id ? 999 : i);
        if (r->id == 0)
            OK(gw_isend(r->comm, 1, COUNT - i, buffers[i].data, buffers[i].bytes, &requests[i]));
    }
    MEET(r);
    for (uint32_t i = 0; i < COUNT; i++) {
        gw_status status;
        if (r->id == 0) {
            OK(gw_wait(&requests[i], GW_DEFAULT_TIMEOUT, NULL));
        } else {
            OK(gw_recv(r->comm, 0, GW_ANY_TAG, buffers[i].data, buffers[i].bytes, &status));
            DESCRIBES(status, 0, COUNT - i, buffers[i].bytes);
        }
        HOLDS(buffers[i].data, buffers[i].bytes, i);
        buffer_free(&buffers[i]);
    }
}

static void message_tags_select(struct rank *r)
{
    static const uint32_t tags[] = {0, 1, 0xffff, 0x10000, 0x7fffffff, 0x80000000, 0xfffffffe};
    if (r->id == 0) {
        struct buffer large = buffer_of(r, POOL, LARGE_BYTES, 77);
        gw_request *request;
        OK(gw_isend(r->comm, 1, 2, large.data, large.bytes, &request));
        for (size_t i = 0; i < COUNT_OF(tags); i++)
            SEND(r, 1, tags[i], 10 + i, i);
        OK(gw_wait(&request, GW_DEFAULT_TIMEOUT, NULL));
        buffer_free(&large);
        return;
    }
    for (size_t i = COUNT_OF(tags); i-- > 0;)
        RECEIVE(r, 0, tags[i], 10 + i, i);
    RECEIVE(r, 0, 2, LARGE_BYTES, 77);
}

static void message_any_peer(struct rank *r)
{
    enum {
        EACH = 22
    };
    if (r->id != 0) {
        for (uint32_t i = 0; i < EACH; i++)
            SEND(r, 0, i, mixed_length(i + r->id), 100 * r->id + i);
        SEND(r, 0, 1000, 4, r->id);
        MEET(r);
        return;
    }
    uint32_t next[BOARD_RANKS] = {0};
    struct buffer in = buffer_new(r, HEAP, LARGE_BYTES, 1);
    gw_status status;
    for (int received = 0; received < (EACH + 1) * (r->size - 1); received++) {
        OK(gw_recv(r->comm, GW_ANY_PEER, GW_ANY_TAG, in.data, in.bytes, &status));
        int peer = status.peer;
        CHECK(peer > 0 && peer < r->size);
        uint32_t i = next[peer]++;
        DESCRIBES(status, peer, i < EACH ? i : 1000, i < EACH ? mixed_length(i + peer) : 4);
        HOLDS(in.data, status.bytes, i < EACH ? 100 * peer + i : (uint32_t)peer);
    }
    RETURNS(gw_probe(r->comm, GW_ANY_PEER, GW_ANY_TAG, 0, &status), -ETIMEDOUT);
    buffer_free(&in);
    MEET(r);
}

static void message_peers_select(struct rank *r)
{
    if (r->id != 0) {
        SEND(r, 0, 1, 16, r->id);
        SEND(r, 0, 10 + r->id, 0, 0);
    }
    MEET(r);
    for (int peer = r->size - 1; r->id == 0 && peer > 0; peer--) {
        gw_status status;
        OK(gw_recv(r->comm, GW_ANY_PEER, 10 + peer, NULL, 0, &status));
        DESCRIBES(status, peer, 10 + peer, 0);
        RECEIVE(r, peer, 1, 16, peer);
    }
    MEET(r);
}

static void message_probe(struct rank *r)
{
    gw_status status;
    RETURNS(gw_probe(r->comm, GW_ANY_PEER, GW_ANY_TAG, 0, &status), -ETIMEDOUT);
    double start = seconds_now();
    RETURNS(gw_probe(r->comm, r->next, 1, 0.05, &status), -ETIMEDOUT);
    CHECK(seconds_now() - start >= 0.05);
    MEET(r);
    for (uint32_t i = 0; i < 11; i++) {
        size_t bytes = mixed_length(i);
        if (r->id == 0) {
            SEND(r, 1, i, bytes, i);
            continue;
        }
        OK(gw_probe(r->comm, GW_ANY_PEER, GW_ANY_TAG, GW_DEFAULT_TIMEOUT, &status));
        DESCRIBES(status, 0, i, bytes);
        OK(gw_probe(r->comm, 0, i, 0, &status));
        DESCRIBES(status, 0, i, bytes);
        RETURNS(gw_probe(r->comm, 0, 99, 0, &status), -ETIMEDOUT);
        RECEIVE(r, 0, i, bytes, i);
        RETURNS(gw_probe(r->comm, 0, i, 0, &status), -ETIMEDOUT);
    }
    MEET(r);
}

static void refuse_then_receive(struct rank *r, size_t bytes, bool receive_first)
{
    check_context("%zu bytes, the %s first", bytes, receive_first ? "receive" : "message");
    struct buffer cramped = buffer_new(r, HEAP, bytes - 1, 3);
    gw_status status;
    if (receive_first) {
        gw_request *request;
        OK(gw_irecv(r->comm, 0, 4, cramped.data, cramped.bytes, &request));
        MEET(r);
        RETURNS(gw_wait(&request, GW_DEFAULT_TIMEOUT, &status), -EMSGSIZE);
        CHECK(!request);
    } else {
        MEET(r);
        OK(gw_probe(r->comm, 0, 4, GW_DEFAULT_TIMEOUT, &status));
        RETURNS(gw_recv(r->comm, 0, GW_ANY_TAG, cramped.data, cramped.bytes, &status), -EMSGSIZE);
    }
    DESCRIBES(status, 0, 4, bytes);
    RETURNS(gw_recv(r->comm, 0, 4, NULL, 0, NULL), -EMSGSIZE);
    RECEIVE(r, 0, 4, bytes, bytes);
    RECEIVE(r, 0, 4, 0, 0);
    buffer_free(&cramped);
}

static void message_too_long_stays_queued(struct rank *r)
{
    static const size_t lengths[] = {1, 900, EAGER_BYTES, EAGER_BYTES + 1, LARGE_BYTES};
    for (size_t i = 0; i < 2 * COUNT_OF(lengths); i++) {
        size_t bytes = lengths[i / 2];
        if (r->id == 1) {
            refuse_then_receive(r, bytes, i % 2);
            continue;
        }
        MEET(r);
        SEND(r, 1, 4, bytes, bytes);
        /* This one would fit, and must not jump the queue. */
        SEND(r, 1, 4, 0, 0);
    }
}

struct loans {
    size_t count;
    const void *data[600];
};

static void release_every_other(struct worker *worker)
{
    struct loans *loans = worker->shared;
    for (size_t i = loans->count; i-- > 0;) {
        if (i % 2 != (size_t)worker->index)
            continue;
        HOLDS(loans->data[i], mixed_length(i), i);
        OK(gw_release(worker->rank->comm, loans->data[i]));
    }
}

/* Held messages outnumber any driver's ring, yet traffic goes on and leaves them intact. */
static void message_borrow(struct rank *r)
{
    struct loans loans = {.count = 100 + scaled(r, 500)};
    size_t huge = scaled(r, 2 * BUDGET_BYTES) + 5;
    if (r->id == 0) {
        for (size_t i = 0; i < loans.count; i++)
            SEND(r, 1, (uint32_t)i, mixed_length(i), i);
        SEND(r, 1, 0, huge, 1);
        return;
    }
    gw_status status;
    for (size_t i = 0; i < loans.count; i++) {
        OK(gw_recv_borrow(r->comm, 0, GW_ANY_TAG, &loans.data[i], &status));
        DESCRIBES(status, 0, (uint32_t)i, mixed_length(i));
        EQUAL((uintptr_t)loans.data[i] % 64, 0);
    }
    const void *left_to_close;
    OK(gw_recv_borrow(r->comm, 0, 0, &left_to_close, NULL));
    workers_run(r, release_every_other, 2, &loans);
    HOLDS(left_to_close, huge, 1);
}

static void message_to_self(struct rank *r)
{
    SEND(r, r->id, 1, NEVER_WAITS_BYTES, 1);
    RECEIVE(r, r->id, 1, NEVER_WAITS_BYTES, 1);
    for (size_t i = 0; i < 12; i++) {
        size_t bytes = i < 11 ? mixed_length(i) : FIRST_POOL_BYTES + 1;
        struct buffer buffer = buffer_of(r, i % 2 ? POOL : HEAP, bytes, i);
        gw_request *request;
        gw_status status;
        OK(gw_isend(r->comm, r->id, 2, buffer.data, bytes, &request));
        RECEIVE(r, r->id, 2, bytes, i);
        OK(gw_wait(&request, GW_DEFAULT_TIMEOUT, NULL));

        OK(gw_irecv(r->comm, GW_ANY_PEER, GW_ANY_TAG, buffer.data, bytes, &request));
        SEND(r, r->id, 3, bytes, i + 100);
        OK(gw_wait(&request, GW_DEFAULT_TIMEOUT, &status));
        DESCRIBES(status, r->id, 3, bytes);
        HOLDS(buffer.data, bytes, i + 100);
        buffer_free(&buffer);
    }
    MEET(r);
}

/* The sender overwrites its one buffer the moment each send returns. */
static void message_buffer_is_free_on_return(struct rank *r)
{
    struct buffer out = buffer_new(r, POOL, LARGE_BYTES, 0);
    for (size_t i = 0; i < 66; i++) {
        if (r->id == 0) {
            fill(out.data, mixed_length(i), i);
            OK(gw_send(r->comm, 1, 0, out.data, mixed_length(i)));
            blank(out.data, mixed_length(i));
        } else {
            sleep_seconds(i % 4 ? 0 : 0.002);
            RECEIVE(r, 0, 0, mixed_length(i), i);
        }
    }
    buffer_free(&out);
}

const struct test_case message_cases[] = {
    CASE(message_lengths, 2),
    CASE(message_beyond_the_pool, 2),
    CASE(message_order, 2),
    CASE(message_order_across_tags, 2),
    CASE(message_tags_select, 2),
    CASE(message_any_peer, 4),
    CASE(message_peers_select, 3),
    CASE(message_probe, 2),
    CASE(message_too_long_stays_queued, 2),
    CASE(message_borrow, 2),
    CASE(message_to_self, 2),
    CASE(message_buffer_is_free_on_return, 2),
    END_OF_CASES,
};
