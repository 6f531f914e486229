/* Flow control: ranks that send at once, send more than is read, or all send to one. */
#include "tests/conformance/cases.h"
#include "tests/support/averaging.h"
#include "tests/support/reduction.h"

enum {
    SENT
};

#define PAST_THE_BUDGET (BUDGET_BYTES / EAGER_BYTES + 64)

/* Return once the senders have stopped making progress. */
static void await_standstill(struct rank *r)
{
    unsigned before;
    do {
        before = posted(r, SENT);
        sleep_seconds(patient(r, 0.1));
    } while (posted(r, SENT) != before);
}

static void pressure_both_send_first(struct rank *r)
{
    size_t count = scaled(r, 4000);
    for (size_t i = 0; i < count; i++)
        SEND(r, r->next, 1, NEVER_WAITS_BYTES - i % 3, 2 * i + r->id);
    MEET(r);
    for (size_t i = 0; i < count; i++)
        RECEIVE(r, r->previous, 1, NEVER_WAITS_BYTES - i % 3, 2 * i + r->previous);
}

static void pressure_both_send_large(struct rank *r)
{
    for (uint64_t turn = 0; turn < 2; turn++)
        pass_around(r, 1, scaled(r, 2 * BUDGET_BYTES) + 3, turn);
    for (uint64_t turn = 0; turn < 40; turn++)
        pass_around(r, 1, scramble(turn) % LARGE_BYTES, turn);
}

/* Every pair connects from both ends at the same moment. */
static void pressure_all_to_all(struct rank *r)
{
    struct buffer out = buffer_of(r, POOL, LARGE_BYTES, r->id);
    gw_request *requests[BOARD_RANKS];
    MEET(r);
    for (int peer = 0; peer < r->size; peer++)
        OK(gw_isend(r->comm, peer, 1, out.data, out.bytes, &requests[peer]));
    for (int peer = r->size; peer-- > 0;)
        RECEIVE(r, peer, 1, LARGE_BYTES, peer);
    for (int peer = 0; peer < r->size; peer++)
        OK(gw_wait(&requests[peer], GW_DEFAULT_TIMEOUT, NULL));
    buffer_free(&out);
}

static void pressure_sender_waits_at_the_budget(struct rank *r)
{
    size_t count = PAST_THE_BUDGET + scaled(r, PAST_THE_BUDGET);
    if (r->id == 0) {
        for (size_t i = 0; i < count; i++) {
            SEND(r, 1, 1, EAGER_BYTES, i);
            post(r, SENT);
        }
        return;
    }
    AWAIT(r, SENT, BUDGET_BYTES / EAGER_BYTES * 3 / 4);
    await_standstill(r);
    CHECK_THAT(posted(r, SENT) <= PAST_THE_BUDGET, "%u were sent", posted(r, SENT));
    for (size_t i = 0; i < count; i++)
        RECEIVE(r, 0, 1, EAGER_BYTES, i);
}

static void pressure_many_empty_messages(struct rank *r)
{
    uint32_t count = (uint32_t)scaled(r, 100000);
    if (r->id == 1) {
        AWAIT(r, SENT, 1);
        await_standstill(r);
    }
    for (uint32_t i = 0; i < count; i++) {
        gw_status status;
        if (r->id == 0) {
            OK(gw_send(r->comm, 1, i, NULL, 0));
            if (i % 256 == 0)
                post(r, SENT);
        } else {
            OK(gw_recv(r->comm, 0, GW_ANY_TAG, NULL, 0, &status));
            DESCRIBES(status, 0, i, 0);
        }
    }
}

static void pressure_unread_messages_block_nothing(struct rank *r)
{
    struct averaging ring = averaging_open(r, "ring", "none", GW_F32, 50000, HEAP);
    size_t count = r->id == 0 ? PAST_THE_BUDGET : 0;
    struct buffer out = buffer_of(r, HEAP, EAGER_BYTES, 1);
    gw_request *requests[PAST_THE_BUDGET];
    for (size_t i = 0; i < count; i++)
        OK(gw_isend(r->comm, 1, (uint32_t)i, out.data, out.bytes, &requests[i]));
    if (r->id == 1)
        OK(gw_probe(r->comm, 0, BUDGET_BYTES / EAGER_BYTES * 3 / 4, GW_DEFAULT_TIMEOUT,
                    &(gw_status){0}));

    for (uint64_t turn = 0; turn < 3; turn++) {
        OK(gw_barrier(r->comm));
        sum_and_check(r, 3, turn);
        sum_and_check(r, 50000, turn);
        averaging_round(&ring, turn);
    }

    for (size_t i = 0; r->id == 1 && i < PAST_THE_BUDGET; i++)
        RECEIVE(r, 0, (uint32_t)i, EAGER_BYTES, 1);
    for (size_t i = 0; i < count; i++)
        OK(gw_wait(&requests[i], GW_DEFAULT_TIMEOUT, NULL));
    buffer_free(&out);
    averaging_close(&ring);
}

/* At a larger scale fewer senders pass their budget, but one always does. */
static uint32_t burst_length(struct rank *r, int sender)
{
    return (size_t)sender <= scaled(r, (size_t)r->size - 1) ? PAST_THE_BUDGET : 24;
}

static size_t burst_bytes(struct rank *r, int sender, uint32_t index)
{
    if (index + 1 == burst_length(r, sender))
        return LARGE_BYTES;
    return index % 64 == 7 ? index % 100 : EAGER_BYTES;
}

static void drain_bursts(struct rank *r)
{
    uint32_t next[BOARD_RANKS] = {0};
    struct buffer in = buffer_new(r, HEAP, LARGE_BYTES, 0);
    for (int senders = r->size - 1; senders > 0;) {
        gw_status status;
        OK(gw_recv(r->comm, GW_ANY_PEER, GW_ANY_TAG, in.data, in.bytes, &status));
        int peer = status.peer;
        CHECK(peer > 0 && peer < r->size);
        DESCRIBES(status, peer, next[peer], burst_bytes(r, peer, next[peer]));
        HOLDS(in.data, status.bytes, (uint64_t)peer << 32 | next[peer]);
        if (++next[peer] == burst_length(r, peer))
            senders--;
    }
    buffer_free(&in);
}

static void pressure_sixteen_burst_at_one(struct rank *r)
{
    MEET(r);
    if (r->id == 0) {
        AWAIT(r, SENT, PAST_THE_BUDGET / 2);
        await_standstill(r);
        drain_bursts(r);
    }
    for (uint32_t i = 0; r->id != 0 && i < burst_length(r, r->id); i++) {
        SEND(r, 0, i, burst_bytes(r, r->id, i), (uint64_t)r->id << 32 | i);
        post(r, SENT);
    }
    OK(gw_barrier(r->comm));
}

const struct test_case pressure_cases[] = {
    CASE(pressure_both_send_first, 2),
    CASE(pressure_both_send_large, 2),
    CASE(pressure_all_to_all, 6),
    CASE(pressure_sender_waits_at_the_budget, 2),
    CASE(pressure_many_empty_messages, 2),
    CASE(pressure_unread_messages_block_nothing, 2),
    CASE(pressure_sixteen_burst_at_one, 17),
    END_OF_CASES,
};
