/* The partner of a pair may take its tensor back after a shard of it has arrived. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <string.h>
#include <unistd.h>

#include "drivers/shm/link.h"
#include "engine/core/progress.h"
#include "engine/gossip/gossip.h"
#include "tests/engine/pair.h"

enum {
    SHARD = GW_PAYLOAD_MAX / sizeof(float),
    COUNT = 4 * SHARD,
};

struct lender {
    gw_comm *comm;
    gw_gossip *gossip;
    float *shard;
    struct gw_loan loan;
};

static void *open_gossip(void *argument)
{
    struct lender *lender = argument;
    gw_gossip_open(lender->comm, "ring", "none", COUNT, GW_F32, &lender->gossip);
    return NULL;
}

static void forget(struct gw_loan *loan, bool trusted)
{
    (void)loan, (void)trusted;
}

/* Rank 0 mixes the first shard. */
static void lend(struct gw_lane *lane, void *argument)
{
    struct lender *lender = argument;
    struct gw_peer *reader = gw_peer_of(lane, 0);
    struct gw_header header = {.kind = GW_FRAME_SHARD,
                               .operation = GW_OPERATION_AVERAGE,
                               .type = GW_TYPE_F32,
                               .channel = lender->gossip->channel_id,
                               .sequence = gw_sequence_of(lender->gossip, 0),
                               .flow = GW_FLOW_MAIN,
                               .total = COUNT};
    lender->loan = (struct gw_loan){
        .returned = forget, .region = gw_peer_region(reader, lender->shard, GW_PAYLOAD_MAX)};
    gw_peer_send(reader, &header, lender->shard, GW_PAYLOAD_MAX, &lender->loan);
}

/* What closing the link does first. The news of it comes later, if the reader was frozen. */
static void take_back(struct gw_lane *lane, void *argument)
{
    (void)argument;
    struct shm_link *link = (struct shm_link *)gw_peer_of(lane, 0)->link;
    atomic_store(&link->ours->closed, 1);
}

static void count_holds(struct gw_lane *lane, void *holds)
{
    *(size_t *)holds = ((struct shm_link *)gw_peer_of(lane, 1)->link)->holds;
}

static void open_both(struct lender *reader, struct lender *lender)
{
    struct pair pair;
    open_pair(&pair);
    *reader = (struct lender){.comm = pair.ends[0].comm};
    *lender = (struct lender){.comm = pair.ends[1].comm};
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, open_gossip, lender), 0);
    open_gossip(reader);
    pthread_join(thread, NULL);
    assert_true(reader->gossip && lender->gossip);
}

static void an_input_that_was_taken_back_is_not_mixed(void **state)
{
    (void)state;
    struct lender reader, lender;
    open_both(&reader, &lender);

    static float x[COUNT];
    lender.shard = gw_alloc(lender.comm, GW_PAYLOAD_MAX);
    for (size_t i = 0; i < COUNT; i++) {
        x[i] = (float)i;
        lender.shard[i % SHARD] = -1e9F;
    }
    gw_progress_call(lender.comm->lanes[0], lend, &lender);
    for (size_t holds = 0; holds == 0; usleep(1000))
        gw_progress_call(reader.comm->lanes[0], count_holds, &holds);
    gw_progress_call(lender.comm->lanes[0], take_back, NULL);

    assert_int_equal(gw_gossip_average(reader.gossip, x), 0);
    assert_int_equal(gw_gossip_lost(reader.gossip, NULL, 0), 1);
    for (size_t i = 0; i < COUNT; i++)
        assert_true(x[i] == (float)i);
    gw_close(reader.comm);
    gw_close(lender.comm);
    gw_free(NULL, lender.shard);
}

static void *average(void *argument)
{
    struct lender *lender = argument;
    return gw_gossip_average(lender->gossip, lender->shard) == 0 ? lender : NULL;
}

static uint64_t staged_by(gw_comm *comm)
{
    uint64_t bytes;
    assert_int_equal(gw_counter(comm, "staged_bytes", &bytes), 0);
    return bytes;
}

/* Its reader keeps no old values, so a result must come from a slot, which never changes. */
static void a_result_is_sent_as_a_copy(void **state)
{
    (void)state;
    struct lender reader, lender;
    open_both(&reader, &lender);
    static float x[COUNT];
    lender.shard = memset(gw_alloc(lender.comm, sizeof x), 0, sizeof x);
    uint64_t before = staged_by(lender.comm);
    pthread_t thread;
    void *succeeded;
    assert_int_equal(pthread_create(&thread, NULL, average, &lender), 0);
    assert_int_equal(gw_gossip_average(reader.gossip, x), 0);
    pthread_join(thread, &succeeded);
    assert_non_null(succeeded);
    assert_int_equal(staged_by(lender.comm) - before, sizeof x / 2);
    gw_close(reader.comm);
    gw_close(lender.comm);
    gw_free(NULL, lender.shard);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_input_that_was_taken_back_is_not_mixed),
        cmocka_unit_test(a_result_is_sent_as_a_copy),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
