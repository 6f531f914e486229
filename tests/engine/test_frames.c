/* A rank of our own sends frames that no correct one would. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <string.h>

#include "engine/collective/channel.h"
#include "engine/core/progress.h"
#include "engine/message/mailbox.h"
#include "tests/engine/pair.h"

struct forgery {
    const char *complaint;
    struct gw_header header;
    size_t bytes;
    unsigned repeats;
    bool announced; /* after announcing 100 bytes with id 1 and tag 5 */
};

static void forge(struct gw_lane *lane, void *argument)
{
    static const uint8_t payload[GW_PAYLOAD_MAX];
    const struct forgery *forgery = argument;
    struct gw_peer *victim = gw_peer_of(lane, 0);
    struct gw_header announcement = {
        .kind = GW_FRAME_ANNOUNCE, .sequence = 1, .argument = 5, .total = 100};
    if (forgery->announced)
        gw_peer_send(victim, &announcement, NULL, 0, NULL);
    for (unsigned i = 0; i <= forgery->repeats; i++)
        gw_peer_send(victim, &forgery->header, payload, forgery->bytes, NULL);
}

static const struct forgery forgeries[] = {
    {"unknown kind", {.kind = 200}, 0, 0, false},
    {"unknown kind", {.kind = 0}, 0, 0, false},
    {"beyond its length", {.kind = GW_FRAME_MESSAGE, .argument = 5, .total = 8}, 200, 0, false},
    {"beyond its length", {.kind = GW_FRAME_MESSAGE, .total = 20000}, 20000, 0, false},
    {"budget", {.kind = GW_FRAME_MESSAGE, .total = 4096}, 4096, GW_BUDGET_BYTES / 4096, false},
    {"not granted", {.kind = GW_FRAME_DATA, .sequence = 9}, 8, 0, false},
    {"not granted", {.kind = GW_FRAME_DATA, .sequence = 1}, 101, 0, true},
    {"not granted", {.kind = GW_FRAME_DATA, .sequence = 1, .offset = UINT64_MAX}, 8, 0, true},
    {"not announced", {.kind = GW_FRAME_FILL, .sequence = 1, .total = 200}, 200, 0, true},
    {"unknown message", {.kind = GW_FRAME_WITHDRAW, .sequence = 9}, 0, 0, false},
    {"refund", {.kind = GW_FRAME_REFUND, .credit = 1}, 0, 0, false},
    {"new group", {.kind = GW_FRAME_MUSTER}, 7, 0, false},
    {"new group", {.kind = GW_FRAME_MUSTER, .flow = GW_MUSTER_FROM_LEADER}, 4000, 0, false},
    {"unknown flow", {.kind = GW_FRAME_SHARD, .flow = GW_FLOWS}, 0, 0, false},
    {"without credit", {.kind = GW_FRAME_SHARD, .sequence = 1}, 8000, GW_WINDOW, false},
    {"was not sent", {.kind = GW_FRAME_CREDIT, .credit = 1}, 0, 0, false},
    {"malformed notice", {.kind = GW_FRAME_ABORT}, 4000, 0, false},
};

static void each_cuts_the_link_and_writes_nothing_out_of_bounds(void **state)
{
    (void)state;
    for (size_t i = 0; i < sizeof forgeries / sizeof forgeries[0]; i++) {
        struct pair pair;
        open_pair(&pair);
        uint8_t buffer[512], untouched[sizeof buffer];
        memset(buffer, 0xee, sizeof buffer);
        memset(untouched, 0xee, sizeof untouched);
        gw_request *request;
        assert_int_equal(gw_irecv(pair.ends[0].comm, 1, 5, buffer, 100, &request), 0);
        gw_progress_call(pair.ends[1].comm->lanes[0], forge, (void *)&forgeries[i]);
        assert_int_equal(gw_wait(&request, GW_DEFAULT_TIMEOUT, NULL), -ECONNRESET);
        if (!strstr(gw_last_error(), forgeries[i].complaint) || !strstr(gw_last_error(), "rank 1"))
            fail_msg("forgery %zu: %s", i, gw_last_error());
        assert_memory_equal(buffer, untouched, sizeof buffer);
        /* The sender learns of it too. */
        assert_int_equal(gw_recv(pair.ends[1].comm, 0, 5, buffer, 100, NULL), -ECONNRESET);
        assert_int_equal(gw_close(pair.ends[0].comm), 0);
        assert_int_equal(gw_close(pair.ends[1].comm), 0);
    }
}

static void a_shard_of_the_wrong_length_fails_the_collective(void **state)
{
    (void)state;
    struct pair pair;
    open_pair(&pair);
    struct forgery shard = {.header = {.kind = GW_FRAME_SHARD,
                                       .operation = GW_OPERATION_ALLREDUCE,
                                       .sequence = 1,
                                       .total = 100,
                                       .offset = 1},
                            .bytes = 4};
    gw_progress_call(pair.ends[1].comm->lanes[0], forge, &shard);
    float x[100] = {0};
    assert_int_equal(gw_allreduce(pair.ends[0].comm, x, x, 100, GW_F32, GW_SUM), -EPROTO);
    assert_non_null(strstr(gw_last_error(), "rank 1 sent a shard of the wrong place"));
    gw_close(pair.ends[0].comm);
    gw_close(pair.ends[1].comm);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_cuts_the_link_and_writes_nothing_out_of_bounds),
        cmocka_unit_test(a_shard_of_the_wrong_length_fails_the_collective),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
