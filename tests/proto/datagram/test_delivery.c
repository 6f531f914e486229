/* Frames arrive whole, once and in order whatever the network does, or the connection says why not.
 */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "tests/proto/datagram/simulation.h"

static const struct network ethernet = {.packet_bytes = 1472, .delay = MICROSECONDS(20)};

static struct simulation *start(const struct network *network, enum traffic_mix mix, uint32_t forth,
                                uint32_t back)
{
    struct simulation *simulation = simulation_new(network);
    simulation->ends[0]->traffic.mix = simulation->ends[1]->traffic.mix = mix;
    simulation->ends[0]->traffic.frames = forth;
    simulation->ends[1]->traffic.frames = back;
    return simulation;
}

/* Both directions at once, over every packet size, with sequence numbers that wrap on the way. */
static void survive(struct network network, unsigned seeds)
{
    static const uint32_t sizes[] = {GW_DG_PACKET_MIN, 1472, 8972, 40000, GW_DG_PACKET_MAX};
    for (unsigned seed = 1; seed <= seeds; seed++) {
        network.seed = seed;
        network.packet_bytes = sizes[seed % 5];
        network.delay = MICROSECONDS(seed % 3 ? 20 : 1000);
        network.first = (seed % 2 ? 0 : 1U << 31) - seed;
        bool tiny = seed % 7 == 0;
        struct simulation *simulation = start(&network, tiny ? TRAFFIC_TINY : TRAFFIC_MIXED,
                                              tiny ? 5000 : 300, seed % 4 ? 300 : 0);
        if (!simulation_run(simulation, SECONDS(600)))
            fail_msg("seed %u did not finish", seed);
        simulation_free(simulation);
    }
}

static void survives_loss(void **state)
{
    (void)state;
    survive((struct network){.loss = 10}, 20);
    survive((struct network){.loss = 200}, 20);
}

static void survives_duplication(void **state)
{
    (void)state;
    survive((struct network){.duplication = 200}, 20);
}

static void survives_reordering(void **state)
{
    (void)state;
    survive((struct network){.reordering = 200}, 20);
}

static void survives_corruption(void **state)
{
    (void)state;
    survive((struct network){.damage = 200}, 20);
}

static void survives_all_at_once(void **state)
{
    (void)state;
    survive((struct network){.loss = 5, .duplication = 5, .reordering = 5, .damage = 5}, 30);
    survive((struct network){.loss = 200, .duplication = 200, .reordering = 200, .damage = 200},
            70);
}

static void a_clean_path_carries_nothing_twice(void **state)
{
    (void)state;
    struct simulation *simulation = start(&ethernet, TRAFFIC_MIXED, 2000, 2000);
    assert_true(simulation_run(simulation, SECONDS(1)));
    for (size_t i = 0; i < 2; i++) {
        assert_int_equal(simulation->ends[i]->connection.sender.segments_repeated, 0);
        assert_int_equal(simulation->ends[i]->connection.sender.probes_sent, 0);
    }
    simulation_free(simulation);
}

static void small_frames_share_packets(void **state)
{
    (void)state;
    struct simulation *simulation = start(&ethernet, TRAFFIC_TINY, 10000, 0);
    assert_true(simulation_run(simulation, SECONDS(1)));
    assert_in_range(simulation->ends[0]->packets_written, 1, 1000);
    simulation_free(simulation);
}

static void a_lost_tail_is_found_by_a_probe(void **state)
{
    (void)state;
    struct simulation *simulation = start(&ethernet, TRAFFIC_TINY, 1, 0);
    simulation->network.loss = 1000;
    assert_false(simulation_run(simulation, MICROSECONDS(100)));
    simulation->network.loss = 0;
    assert_true(simulation_run(simulation, MILLISECONDS(5)));
    assert_int_equal(simulation->ends[0]->connection.sender.segments_repeated, 1);
    simulation_free(simulation);
}

static void a_descheduled_receiver_gets_only_probes(void **state)
{
    (void)state;
    struct simulation *simulation = start(&ethernet, TRAFFIC_BULK, 500, 0);
    const struct gw_dg_sender *sender = &simulation->ends[0]->connection.sender;
    assert_false(simulation_run(simulation, MICROSECONDS(400)));
    simulation->ends[1]->asleep_until = simulation->now + MILLISECONDS(900);
    assert_true(simulation_run(simulation, MILLISECONDS(910)));
    assert_int_equal(sender->segments_repeated, 0);
    assert_in_range(sender->probes_sent, 1, 40);
    assert_in_range(sender->congestion.rtt, 1, MILLISECONDS(1));
    simulation_free(simulation);
}

static void a_suspended_job_accuses_nobody(void **state)
{
    (void)state;
    struct simulation *simulation = start(&ethernet, TRAFFIC_BULK, 500, 500);
    assert_false(simulation_run(simulation, MICROSECONDS(400)));
    simulation->ends[0]->asleep_until = simulation->now + SECONDS(3600);
    simulation->ends[1]->asleep_until = simulation->now + SECONDS(3601);
    assert_true(simulation_run(simulation, SECONDS(3602)));
    simulation_free(simulation);
}

static void a_silence_longer_than_the_history_is_survived(void **state)
{
    (void)state;
    struct simulation *simulation = start(&ethernet, TRAFFIC_BULK, 500, 0);
    simulation->ends[0]->connection.config.timeout = SECONDS(1000);
    assert_false(simulation_run(simulation, MICROSECONDS(400)));
    simulation->ends[1]->asleep_until = simulation->now + SECONDS(500);
    assert_true(simulation_run(simulation, SECONDS(501)));
    simulation_free(simulation);
}

static void fails_at_the_timeout(struct simulation *simulation, enum gw_dg_failure failure)
{
    assert_false(simulation_run(simulation, MILLISECONDS(9900)));
    assert_int_equal(simulation->ends[0]->connection.failure, GW_DG_HEALTHY);
    assert_false(simulation_run(simulation, MILLISECONDS(200)));
    assert_int_equal(simulation->ends[0]->connection.failure, failure);
    simulation_free(simulation);
}

static void a_dead_peer_fails_the_connection(void **state)
{
    (void)state;
    struct simulation *simulation = start(&ethernet, TRAFFIC_BULK, 500, 500);
    assert_false(simulation_run(simulation, MICROSECONDS(200)));
    simulation->ends[1]->dead = true;
    fails_at_the_timeout(simulation, GW_DG_SILENT);
}

static void a_path_that_drops_long_packets_is_named(void **state)
{
    (void)state;
    struct simulation *simulation = start(&ethernet, TRAFFIC_BULK, 5, 0);
    simulation->network.longest_carried = 1400;
    fails_at_the_timeout(simulation, GW_DG_BLACK_HOLE);
}

static void the_sender_keeps_within_its_credit(void **state)
{
    (void)state;
    enum {
        CREDIT = 64 * 1024
    };
    struct simulation *simulation = start(&ethernet, TRAFFIC_BULK, 200, 0);
    gw_dg_grant(&simulation->ends[1]->connection, CREDIT);
    assert_true(simulation_run(simulation, SECONDS(1)));
    assert_in_range(simulation->ends[0]->most_flight, CREDIT - 1472, CREDIT);
    simulation_free(simulation);
}

static void an_old_grant_lapses(void **state)
{
    (void)state;
    struct simulation *simulation = start(&ethernet, TRAFFIC_BULK, 200, 0);
    struct endpoint *sender = simulation->ends[0];
    assert_true(simulation_run(simulation, SECONDS(1)));
    simulation->now += SECONDS(1);
    sender->traffic.frames += 200;
    sender->most_flight = 0;
    assert_false(simulation_run(simulation, ethernet.delay));
    assert_in_range(sender->most_flight, 1, GW_DG_STANDING_CREDIT);
    simulation_free(simulation);
}

static void early_segments_need_no_memory(void **state)
{
    (void)state;
    struct simulation *simulation = start(&ethernet, TRAFFIC_BULK, 2, 0);
    simulation->ends[1]->buffers_left = 1;
    assert_false(simulation_run(simulation, ethernet.delay));
    simulation->network.loss = 100;
    assert_true(simulation_run(simulation, SECONDS(10)));
    simulation_free(simulation);
}

static void a_frame_without_memory_fails_the_connection(void **state)
{
    (void)state;
    struct simulation *simulation = start(&ethernet, TRAFFIC_BULK, 2, 0);
    simulation->ends[1]->buffers_left = 0;
    assert_false(simulation_run(simulation, MILLISECONDS(1)));
    assert_int_equal(simulation->ends[1]->connection.failure, GW_DG_NO_MEMORY);
    simulation_free(simulation);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(survives_loss),
        cmocka_unit_test(survives_duplication),
        cmocka_unit_test(survives_reordering),
        cmocka_unit_test(survives_corruption),
        cmocka_unit_test(survives_all_at_once),
        cmocka_unit_test(a_clean_path_carries_nothing_twice),
        cmocka_unit_test(small_frames_share_packets),
        cmocka_unit_test(a_lost_tail_is_found_by_a_probe),
        cmocka_unit_test(a_descheduled_receiver_gets_only_probes),
        cmocka_unit_test(a_suspended_job_accuses_nobody),
        cmocka_unit_test(a_silence_longer_than_the_history_is_survived),
        cmocka_unit_test(a_dead_peer_fails_the_connection),
        cmocka_unit_test(a_path_that_drops_long_packets_is_named),
        cmocka_unit_test(the_sender_keeps_within_its_credit),
        cmocka_unit_test(an_old_grant_lapses),
        cmocka_unit_test(early_segments_need_no_memory),
        cmocka_unit_test(a_frame_without_memory_fails_the_connection),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
