/* Jobs that run for long, stand still for long, or move very much. */
#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "tests/conformance/cases.h"
#include "tests/support/averaging.h"
#include "tests/support/footprint.h"
#include "tests/support/reduction.h"

#define GIB (1024 * MIB)

/* ---- Time ---- */

/* Under --scale, it sleeps for all but that share of the time. */
static void compute(struct rank *r, double seconds)
{
    double start = seconds_now();
    while (seconds_now() < start + seconds / r->board->scale)
        continue;
    sleep_seconds(seconds - seconds / r->board->scale);
}

/* The others wait for it in a send and a round, and hold frames that it has not taken. */
static void endures_ten_timeouts_of_computing(struct rank *r)
{
    struct averaging a = averaging_open(r, "ring", "none", GW_F32, striped(400000), POOL);
    averaging_fill(&a, 1);
    MEET(r);
    if (r->id == 0) {
        compute(r, patient(r, 10 * r->test->peer_timeout));
        RECEIVE(r, 1, 1, LARGE_BYTES, 1);
    } else if (r->id == 1) {
        SEND(r, 0, 1, LARGE_BYTES, 1);
    }
    OK(gw_gossip_average(a.gossip, a.x.data));
    averaging_check(&a, 1, NOBODY);
    sum_and_check(r, 30000, 1);
    EQUAL(gw_members_epoch(r->comm), 0);
    MEET(r);
    averaging_close(&a);
}

static double cpu_seconds(void)
{
    struct timespec used;
    EQUAL(clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used), 0);
    return (double)used.tv_sec + (double)used.tv_nsec / 1e9;
}

static void measure_idleness(struct worker *worker)
{
    struct rank *r = worker->rank;
    /* Spinning ends, and timers back off. */
    sleep_seconds(0.5);
    double start = seconds_now(), before = cpu_seconds();
    /* At least the time between two heartbeats. */
    sleep_seconds(r->board->scale > 1 ? 2.5 : 10);
    double share = (cpu_seconds() - before) / (seconds_now() - start);
    printf("rank %d used %.3f%% of a core\n", r->id, 100 * share);
    fflush(stdout);
    CHECK(share < 0.01);
    post(r, 0);
}

/* Rank 0 is away from the library, and the others wait in it. */
static void endures_idleness_on_a_hundredth_of_a_core(struct rank *r)
{
    struct averaging a = averaging_open(r, "ring", "int8", GW_F32, striped(30000), POOL);
    averaging_round(&a, 1);
    pass_around(r, 1, LARGE_BYTES, 1);
    MEET(r);
    struct worker meter;
    worker_start(&meter, r, measure_idleness, 0, NULL);
    if (r->id == 0)
        AWAIT(r, 0, (unsigned)r->size);
    OK(gw_barrier(r->comm));
    worker_join(&meter);
    averaging_close(&a);
}

/* ---- Leaks ---- */

/* A sanitizer has a heap of its own, and looks for leaks itself. */
static size_t heap_bytes(void)
{
    struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}

/* Apart from the heap, whose top comes and goes. */
static size_t mapped_bytes(void)
{
    return status_bytes("VmSize") - mallinfo2().arena;
}

static void open_and_close(struct rank *r, uint64_t turn)
{
    check_context("turn %d", (int)turn);
    rank_open(r);
    pass_around(r, 1, LARGE_BYTES, turn);
    SEND(r, r->next, 2, 100, turn); /* never read */
    sum_and_check(r, 100, turn);
    rank_close(r);
}

static void endures_200_opens_on_one_port(struct rank *r)
{
    /* libc keeps the arenas and stacks of ended threads for new ones. */
    mallopt(M_ARENA_MAX, 1);
    for (uint64_t turn = 0; turn < 3; turn++)
        open_and_close(r, turn);
    struct footprint before = footprint_now(r);
    size_t heap = heap_bytes(), mapped = mapped_bytes();
    int mappings = count_mappings("");
    size_t turns = scaled(r, 200);
    for (uint64_t turn = 0; turn < turns; turn++)
        open_and_close(r, turn);
    check_footprint(r, before);
    CHECK_THAT(count_mappings("") <= mappings, "%d, from %d", count_mappings(""), mappings);
    /* Mappings that touch are listed as one. */
    CHECK_THAT(mapped_bytes() < mapped + 512 * KIB, "%zu bytes, from %zu", mapped_bytes(), mapped);
    /* The allocator's caches count as used. */
    CHECK_THAT(heap_bytes() < heap + 64 * KIB, "%zu bytes, from %zu", heap_bytes(), heap);
}

enum {
    BURST = 250 /* messages each way, before the ranks wait for each other */
};

static size_t length_of(size_t index)
{
    return index % BURST == 0 ? LARGE_BYTES : index % 50 == 0 ? EAGER_BYTES : 8 + index % 200;
}

/* Every message has a tag of its own. They are received in each way that there is. */
static void exchange_burst(struct rank *r, size_t first, struct buffer *out, struct buffer *in)
{
    gw_request *sends[BURST];
    for (size_t i = first; i < first + BURST; i++)
        OK(gw_isend(r->comm, r->next, (uint32_t)i, out->data, length_of(i), &sends[i - first]));
    for (size_t i = first; i < first + BURST; i++) {
        const void *data = in->data;
        gw_status status;
        gw_request *request;
        if (i % 3 == 0) {
            OK(gw_recv(r->comm, GW_ANY_PEER, GW_ANY_TAG, in->data, in->bytes, &status));
        } else if (i % 3 == 1) {
            OK(gw_irecv(r->comm, r->next, (uint32_t)i, in->data, in->bytes, &request));
            OK(gw_wait(&request, GW_DEFAULT_TIMEOUT, &status));
        } else {
            OK(gw_recv_borrow(r->comm, r->next, (uint32_t)i, &data, &status));
        }
        DESCRIBES(status, r->next, (uint32_t)i, length_of(i));
        HOLDS(data, status.bytes, 1);
        if (data != in->data)
            OK(gw_release(r->comm, data));
    }
    for (size_t i = 0; i < BURST; i++)
        OK(gw_wait(&sends[i], GW_DEFAULT_TIMEOUT, NULL));
}

/* Half a million each way, after the warm-up. */
static void endures_a_million_messages(struct rank *r)
{
    struct buffer out = buffer_of(r, HEAP, LARGE_BYTES, 1),
                  in = buffer_new(r, HEAP, LARGE_BYTES, 0);
    /* A thread's first allocation would map an arena. */
    mallopt(M_ARENA_MAX, 1);
    size_t next = 0;
    for (; next < (size_t)40 * BURST; next += BURST)
        exchange_burst(r, next, &out, &in);
    struct footprint before = footprint_now(r);
    size_t heap = heap_bytes(), mapped = mapped_bytes(), own = status_bytes("RssAnon");
    for (size_t end = next + scaled(r, 500000); next < end; next += BURST)
        exchange_burst(r, next, &out, &in);
    printf("rank %d: the heap grew by %td bytes, resident memory by %td, and mappings by %td\n",
           r->id, (ptrdiff_t)(heap_bytes() - heap), (ptrdiff_t)(status_bytes("RssAnon") - own),
           (ptrdiff_t)(mapped_bytes() - mapped));
    fflush(stdout);
    /* A queue may yet get longer than it did in the warm-up, but by no more than a burst. */
    CHECK(heap_bytes() < heap + 512 * KIB);
    CHECK(status_bytes("RssAnon") < own + MIB);
    CHECK(mapped_bytes() < mapped + MIB);
    check_footprint(r, before);
    MEET(r);
    buffer_free(&out);
    buffer_free(&in);
}

/* ---- Size ---- */

/* Exact in an f32, also summed and halved. It differs between elements that are 4 GiB apart. */
static float element(size_t index)
{
    return (float)((index + (index >> 20)) & 0xfffff);
}

static void check_elements(const float *x, size_t count, float factor)
{
    for (size_t i = 0; i < count; i++)
        CHECK_THAT(x[i] == factor * element(i), "element %zu is %g", i, (double)x[i]);
}

static void fill_elements(float *x, size_t count, float factor)
{
    for (size_t i = 0; i < count; i++)
        x[i] = factor * element(i);
}

static bool has_memory(size_t bytes)
{
    FILE *file = fopen("/proc/meminfo", "r");
    CHECK(file);
    size_t available = 0;
    for (char line[200]; fgets(line, sizeof line, file);)
        if (strncmp(line, "MemAvailable:", 13) == 0)
            available = strtoull(line + 13, NULL, 10) * KIB;
    fclose(file);
    return available >= bytes;
}

/* Rank 0's is in the pool and rank 1's on the heap, so the two directions take different paths. */
static void huge_message_and_tensor_arrive_whole(struct rank *r)
{
    size_t bytes = 4 * GIB + 3 * MIB + 12, count = bytes / sizeof(float);
    if (!has_memory(2 * bytes + GIB))
        post(r, 0);
    MEET(r);
    if (posted(r, 0)) {
        rank_skip(r, "it needs 9 GiB of free memory");
        return;
    }
    struct buffer buffer = buffer_new(r, r->id == 0 ? POOL : HEAP, bytes, 0);
    for (int sender = 0; sender < 2; sender++) {
        gw_status status;
        if (r->id == sender) {
            fill(buffer.data, bytes - 1, (uint64_t)sender);
            OK(gw_send(r->comm, r->next, 1, buffer.data, bytes - 1));
            continue;
        }
        OK(gw_recv(r->comm, sender, 1, buffer.data, bytes, &status));
        DESCRIBES(status, sender, 1, bytes - 1);
        HOLDS(buffer.data, bytes - 1, (uint64_t)sender);
    }

    float *x = (float *)buffer.data;
    fill_elements(x, count, (float)(1 + r->id));
    OK(gw_allreduce(r->comm, x, x, count, GW_F32, GW_SUM));
    check_elements(x, count, 3);

    gw_gossip *gossip;
    OK(gw_gossip_open(r->comm, "ring", "none", count, GW_F32, &gossip));
    if (r->id == 1)
        fill_elements(x, count, 1);
    OK(gw_gossip_average(gossip, x));
    check_elements(x, count, 2);
    gw_gossip_close(gossip);

    uint64_t raw;
    OK(gw_counter(r->comm, "raw_bytes_received", &raw));
    CHECK(raw >= 3 * bytes - 1);
    buffer_free(&buffer);
}

#define BY_NAME (ONLY_BY_NAME | OWN_PROCESS)

/* With two ranks and with more, dpdk is on different kinds of port. */
const struct test_case endurance_cases[] = {
    CASE(endures_ten_timeouts_of_computing, 3, .flags = BY_NAME, .peer_timeout = 0.5),
    VARIANT(endures_idleness_on_a_hundredth_of_a_core, "2", 0, 2, .flags = BY_NAME),
    VARIANT(endures_idleness_on_a_hundredth_of_a_core, "4", 0, 4, .flags = BY_NAME),
    VARIANT(endures_200_opens_on_one_port, "2", 0, 2, .flags = BY_NAME | OPENS_ITSELF),
    VARIANT(endures_200_opens_on_one_port, "4", 0, 4, .flags = BY_NAME | OPENS_ITSELF),
    CASE(endures_a_million_messages, 2, .flags = BY_NAME),
    CASE(huge_message_and_tensor_arrive_whole, 2, .flags = BY_NAME),
    END_OF_CASES,
};
