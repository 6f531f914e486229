/* How well senders fill and share a link. Time is simulated, so every figure is exact. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "tests/proto/datagram/simulation.h"

struct outcome {
    double goodput;     /* of all senders, as a share of the link's rate */
    double least_share; /* of the slowest sender, where 1 is fair */
    double repeats;     /* as a share of all segments */
};

static struct outcome saturate(struct network network)
{
    const uint64_t duration = network.gigabits > 1   ? MILLISECONDS(40)
                              : network.gigabits < 1 ? SECONDS(4)
                                                     : MILLISECONDS(400);
    network.packet_bytes = 1472;
    struct simulation *simulation = simulation_new(&network);
    for (size_t i = 0; i < simulation->end_count; i += 2) {
        simulation->ends[i]->traffic.mix = TRAFFIC_BULK;
        simulation->ends[i]->traffic.frames = UINT32_MAX;
    }
    simulation_run(simulation, duration);

    uint64_t total = 0;
    uint64_t least = UINT64_MAX;
    uint64_t segments = 0;
    uint64_t repeated = 0;
    for (size_t i = 0; i < simulation->end_count; i += 2) {
        const struct endpoint *end = simulation->ends[i];
        total += end->peer->received_bytes;
        least = gw_dg_min(least, end->peer->received_bytes);
        segments += end->connection.sender.segments_sent;
        repeated += end->connection.sender.segments_repeated;
    }
    struct outcome outcome = {
        .goodput = 8 * (double)total / (double)duration / network.gigabits,
        .least_share = (double)(least * simulation->end_count) / 2 / (double)total,
        .repeats = (double)repeated / (double)segments,
    };
    print_message("%2zu senders, %3g Gbit/s, %4u us, %4u KiB queue, %.1f%% loss: goodput %.3f, "
                  "least share %.2f, repeats %.3f\n",
                  simulation->end_count / 2, network.gigabits, (unsigned)(2 * network.delay / 1000),
                  network.queue_bytes / 1024, network.loss / 10.0, outcome.goodput,
                  outcome.least_share, outcome.repeats);
    simulation_free(simulation);
    return outcome;
}

static struct network link_of(unsigned senders, double gigabits, unsigned round_trip_us,
                              uint32_t queue_kib)
{
    return (struct network){
        .pairs = senders,
        .gigabits = gigabits,
        .delay = MICROSECONDS(round_trip_us) / 2,
        .queue_bytes = queue_kib * 1024,
    };
}

static void one_sender_fills_the_link(void **state)
{
    (void)state;
    assert_true(saturate(link_of(1, 1, 100, 64)).goodput > 0.9);
    assert_true(saturate(link_of(1, 50, 20, 512)).goodput > 0.9);
    assert_true(saturate(link_of(1, 1, 2000, 32)).goodput > 0.7);
}

static void incast_keeps_the_link_full_and_starves_nobody(void **state)
{
    (void)state;
    const struct network networks[] = {
        link_of(8, 1, 100, 32),  link_of(8, 1, 100, 128),  link_of(8, 1, 100, 1024),
        link_of(8, 25, 20, 256), link_of(32, 25, 20, 256),
    };
    for (size_t i = 0; i < sizeof networks / sizeof networks[0]; i++) {
        struct outcome outcome = saturate(networks[i]);
        assert_true(outcome.goodput > 0.88);
        assert_true(outcome.least_share > 0.4);
        assert_true(outcome.repeats < 0.15);
    }
}

static void senders_that_wake_late_keep_the_link_full(void **state)
{
    (void)state;
    for (unsigned milliseconds = 4; milliseconds <= 16; milliseconds *= 2) {
        struct network network = link_of(8, 0.1, 100, 256);
        network.longest_absence = MILLISECONDS(milliseconds);
        struct outcome outcome = saturate(network);
        assert_true(outcome.goodput > 0.88);
        assert_true(outcome.least_share > 0.4);
    }
}

static void random_loss_is_not_taken_for_congestion(void **state)
{
    (void)state;
    for (unsigned round_trip = 50; round_trip <= 800; round_trip *= 4) {
        struct network network = link_of(1, 1, round_trip, 128);
        double clean = saturate(network).goodput;
        network.loss = 10;
        assert_true(saturate(network).goodput > 0.8 * clean);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_sender_fills_the_link),
        cmocka_unit_test(incast_keeps_the_link_full_and_starves_nobody),
        cmocka_unit_test(senders_that_wake_late_keep_the_link_full),
        cmocka_unit_test(random_loss_is_not_taken_for_congestion),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
