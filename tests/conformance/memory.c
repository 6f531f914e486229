/* After warm-up nothing is allocated, by the library's own counter and by the real allocator. */
#include <string.h>

#include "tests/conformance/allocator.h"
#include "tests/conformance/cases.h"
#include "tests/support/buffer.h"
#include "tests/support/coding.h"
#include "tests/support/parcels.h"

enum {
    WARM_UP = 32,
};

struct tally {
    uint64_t counted, real;
};

static uint64_t counter(struct rank *r, const char *name)
{
    uint64_t value = 0;
    OK(gw_counter(r->comm, name, &value));
    return value;
}

/* Ranks that are threads share the real count, so none may run on while another reads it. */
static struct tally tally_since(struct rank *r, struct tally before)
{
    MEET(r);
    struct tally now = {counter(r, "allocations"), allocator_calls()};
    MEET(r);
    return (struct tally){now.counted - before.counted, now.real - before.real};
}

static struct tally tally_now(struct rank *r)
{
    return tally_since(r, (struct tally){0});
}

static const char *const coded_with[] = {"int8", "topk:0.1", "zstd"};

struct work {
    struct rank *rank;
    size_t count;
    struct buffer x, y;
    gw_gossip *exact, *lossy;
    gw_gossip *list;
    gw_coder *coders[COUNT_OF(coded_with)];
};

static void average(struct work *work)
{
    OK(gw_gossip_average(work->exact, work->x.data));
    OK(gw_gossip_average(work->lossy, work->x.data));
}

static size_t part_of(const struct work *work)
{
    return work->count / 4 < SLOT_BYTES / 2 ? work->count / 4 : SLOT_BYTES / 2;
}

/* Every kind of codec and state, with each tensor a part of x. */
static void open_list(struct work *work)
{
    size_t part = part_of(work);
    gw_tensor list[] = {{part, GW_F32, "topk:0.2+zstd"},
                        {part, GW_F32, "randk:0.5+qsgd"},
                        {part, GW_F32, "lz4"},
                        {part, GW_F32, "zstd"}};
    for (size_t i = 0; i < work->count; i++)
        ((float *)work->x.data)[i] = (float)(scramble(i + (size_t)work->rank->id) % 1000);
    OK(gw_gossip_open_list(work->rank->comm, NULL, list, COUNT_OF(list), &work->list));
}

static void overlap(struct work *work)
{
    size_t part = part_of(work) * sizeof(float);
    uint8_t *x = work->x.data;
    void *tensors[] = {x, x + part, x + 2 * part, x + 3 * part};
    OK(gw_gossip_start(work->list, tensors));
    OK(gw_gossip_finish(work->list, tensors));
}

static void exchange(struct work *work)
{
    struct rank *r = work->rank;
    gw_request *send;
    OK(gw_isend(r->comm, r->next, 1, work->x.data, work->x.bytes, &send));
    OK(gw_recv(r->comm, r->previous, 1, work->y.data, work->y.bytes, NULL));
    OK(gw_wait(&send, patient(r, 30), NULL));
}

static void reduce(struct work *work)
{
    OK(gw_allreduce(work->rank->comm, work->x.data, work->y.data, work->count, GW_F32, GW_SUM));
}

static void use_coders(struct work *work)
{
    int rank = work->rank->id;
    for (size_t i = 0; i < COUNT_OF(work->coders); i++) {
        gw_coder *coder = work->coders[i];
        OK(gw_coded_allreduce(coder, work->x.data, work->y.data, work->count, GW_F32, GW_SUM));
        OK(gw_coded_broadcast(coder, work->y.data, work->count, GW_F32, 0));
        if (rank == 0)
            OK(gw_coded_send(coder, 1, 1, work->x.data, work->count, GW_F32));
        if (rank == 1)
            OK(gw_coded_recv(coder, 0, 1, work->y.data, work->count, GW_F32, NULL));
    }
}

static void (*const operations[])(struct work *work) = {average, exchange, reduce, overlap,
                                                        use_coders};

static void check_warm(struct rank *r, size_t count, enum memory memory)
{
    void (*operation)(struct work * work) = operations[r->variant];
    struct work work = {.rank = r,
                        .count = count,
                        .x = buffer_new(r, memory, count * 4, 0),
                        .y = buffer_new(r, memory, count * 4, 0)};
    check_context("%zu elements in the %s", count, memory_name(memory));
    memset(work.x.data, 0, work.x.bytes);
    if (operation == average) {
        OK(gw_gossip_open(r->comm, "ring", "none", count, GW_F32, &work.exact));
        OK(gw_gossip_open(r->comm, "ring", "int8", count, GW_F32, &work.lossy));
    }
    if (operation == overlap)
        open_list(&work);
    for (size_t i = 0; operation == use_coders && i < COUNT_OF(work.coders); i++)
        work.coders[i] = coder_with_feedback(r, coded_with[i], count, GW_F32);
    bool small = count * 4 <= EAGER_BYTES;
    /* A stripe is four frames or more, and each lane's link must see 32 to count as busy. */
    for (size_t i = 0; i < (small ? WARM_UP : 8); i++)
        operation(&work);

    /* Ranks take turns at being late, which fills queues that the warm-up did not. */
    struct tally before = tally_now(r);
    for (size_t i = 0; i < 3 + scaled(r, small ? 200 : 20); i++) {
        if (i == (size_t)r->id)
            sleep_seconds(0.005);
        operation(&work);
    }
    struct tally warm = tally_since(r, before);
    EQUAL(warm.counted, 0);
    EQUAL(warm.real, 0);

    gw_gossip_close(work.exact);
    gw_gossip_close(work.lossy);
    gw_gossip_close(work.list);
    for (size_t i = 0; i < COUNT_OF(work.coders); i++)
        gw_coder_close(work.coders[i]);
    buffer_free(&work.x);
    buffer_free(&work.y);
}

/* The loader allocates DPDK's thread-local variables at each thread's first packet. */
static void have_each_helper_receive(struct rank *r)
{
    for (int away = 0; away < r->size; away++) {
        uint64_t frames = counter(r, "frames_received");
        MEET(r);
        if (r->next == away)
            SEND(r, away, 9, 1, 0);
        while (r->id == away && counter(r, "frames_received") == frames)
            sleep_seconds(0.001);
        if (r->id == away)
            RECEIVE(r, r->previous, 9, 1, 0);
        MEET(r);
    }
}

/* Small traffic would not wait for the other lanes' threads, links and mappings, which allocate. */
static void make_every_link_busy(struct rank *r)
{
    struct buffer data = buffer_of(r, HEAP, MIB, 1);
    for (int turn = 0; turn < 12; turn++) {
        for (int step = 1; step < r->size; step++) {
            gw_request *send;
            OK(gw_isend(r->comm, (r->id + step) % r->size, 8, data.data, data.bytes, &send));
            RECEIVE(r, (r->id + r->size - step) % r->size, 8, data.bytes, 1);
            OK(gw_wait(&send, patient(r, 30), NULL));
        }
    }
    buffer_free(&data);
}

static void memory_is_not_allocated_after_warm_up(struct rank *r)
{
    have_each_helper_receive(r);
    make_every_link_busy(r);
    size_t large = striped(LARGE_BYTES / 4 + scaled(r, MIB));
    /* That is nine operations at a time. */
    if (operations[r->variant] == use_coders)
        large = striped(SLOT_BYTES / 2);
    check_warm(r, 16, HEAP);
    check_warm(r, EAGER_BYTES / 4, HEAP);
    check_warm(r, large, HEAP);
    check_warm(r, large, POOL);
}

static void check_seen_by_both(struct rank *r, struct tally before, const char *what)
{
    struct tally grown = tally_since(r, before);
    CHECK_THAT(grown.counted > 0 && grown.real >= grown.counted,
               "for %s the counter grew by %llu, and the allocator was called %llu times", what,
               (unsigned long long)grown.counted, (unsigned long long)grown.real);
}

/* Neither count is 0 merely because it is blind. */
static void memory_that_is_allocated_is_counted(struct rank *r)
{
    enum {
        REQUESTS = 600
    };
    struct buffer data = buffer_of(r, HEAP, LARGE_BYTES, 1);
    struct work work = {.rank = r, .x = data, .y = buffer_new(r, HEAP, LARGE_BYTES, 0)};
    struct tally before = tally_now(r);
    exchange(&work);
    check_seen_by_both(r, before, "the first large message");

    gw_request *requests[REQUESTS];
    before = tally_now(r);
    for (size_t i = 0; i < REQUESTS; i++)
        OK(gw_irecv(r->comm, r->previous, 2, NULL, 0, &requests[i]));
    check_seen_by_both(r, before, "many requests");
    for (size_t i = 0; i < REQUESTS; i++)
        OK(gw_send(r->comm, r->next, 2, NULL, 0));
    for (size_t i = 0; i < REQUESTS; i++)
        OK(gw_wait(&requests[i], patient(r, 30), NULL));

    gw_request *send;
    const void *borrowed;
    before = tally_now(r);
    OK(gw_isend(r->comm, r->next, 3, data.data, data.bytes, &send));
    OK(gw_recv_borrow(r->comm, r->previous, 3, &borrowed, NULL));
    OK(gw_wait(&send, patient(r, 30), NULL));
    check_seen_by_both(r, before, "a borrowed message");
    OK(gw_release(r->comm, borrowed));
    buffer_free(&work.x);
    buffer_free(&work.y);
}

static void memory_is_not_allocated_for_parcels(struct rank *r)
{
    static const int32_t ids[200];
    have_each_helper_receive(r);
    make_every_link_busy(r);
    gw_outbox *outbox = outbox_of(r);
    gw_inbox *inbox = inbox_of(r);
    struct tally before = {0};
    for (uint64_t round = 0; round < 8 * WARM_UP; round++) {
        if (round == 2 * WARM_UP)
            before = tally_now(r);
        gw_array array = {"ids", GW_I32, 1, {round * 37 % COUNT_OF(ids)}, .data = ids};
        OK(gw_outbox_send(outbox, r->next, &(gw_parcel){"batch", round, &array, 1}, 0));
        OK(gw_outbox_flush(outbox, GW_DEFAULT_TIMEOUT));
        gw_delivery got = EXPECT(inbox, GW_ANY_PEER, GW_EVENT_PARCEL, r->previous, round);
        gw_delivery_release(&got);
    }
    struct tally warm = tally_since(r, before);
    EQUAL(warm.counted, 0);
    EQUAL(warm.real, 0);
    gw_inbox_close(inbox);
    OK(gw_outbox_close(outbox, GW_DEFAULT_TIMEOUT));
}

const struct test_case memory_cases[] = {
    CASE(memory_is_not_allocated_for_parcels, 2),
    VARIANT(memory_is_not_allocated_after_warm_up, "rounds", 0, 3),
    VARIANT(memory_is_not_allocated_after_warm_up, "pair_rounds", 0, 2),
    VARIANT(memory_is_not_allocated_after_warm_up, "messages", 1, 3),
    VARIANT(memory_is_not_allocated_after_warm_up, "allreduce", 2, 3),
    VARIANT(memory_is_not_allocated_after_warm_up, "compressed_rounds", 3, 3),
    VARIANT(memory_is_not_allocated_after_warm_up, "coded", 4, 3),
    CASE(memory_that_is_allocated_is_counted, 2),
    END_OF_CASES,
};
