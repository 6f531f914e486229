/* Checksums, packets and greetings as bytes, and what a connection makes of forged ones. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "proto/datagram/crc32c.h"
#include "proto/datagram/greeting.h"
#include "tests/proto/datagram/simulation.h"

static const struct network ethernet = {
    .packet_bytes = 1472,
    .delay = MICROSECONDS(20),
    .first = 100,
};

static uint32_t crc_bit_by_bit(const uint8_t *data, size_t bytes)
{
    uint32_t crc = ~0U;
    for (size_t i = 0; i < 8 * bytes; i++)
        crc = (crc >> 1) ^ ((crc ^ (data[i / 8] >> i % 8)) & 1 ? 0x82f63b78U : 0);
    return ~crc;
}

static void every_crc_variant_follows_the_definition(void **state)
{
    (void)state;
    assert_int_equal(gw_crc32c((const uint8_t *)"123456789", 9), 0xe3069283);
    const uint8_t *noise = traffic_frame(&(struct traffic){.mix = TRAFFIC_BULK}, 0).payload;
    for (size_t bytes = 0; bytes < GW_PAYLOAD_MAX; bytes += bytes < 1600 ? 1 : 4099) {
        uint8_t *exact = memcpy(malloc(bytes + 1), noise, bytes + 1);
        uint32_t expected = crc_bit_by_bit(exact + 1, bytes);
        size_t cut = bytes / 7;
        for (size_t i = 0; gw_crc32c_variant(i); i++) {
            gw_crc32c_fn *extend = gw_crc32c_variant(i);
            assert_int_equal(extend(0, exact + 1, bytes, NULL), expected);

            uint8_t *copy = calloc(1, bytes + 1);
            uint32_t crc = extend(0, exact + 1, cut, copy);
            assert_int_equal(extend(crc, exact + 1 + cut, bytes - cut, copy + cut), expected);
            assert_memory_equal(copy, exact + 1, bytes);
            assert_int_equal(copy[bytes], 0);
            free(copy);
        }
        free(exact);
    }
}

static void the_header_is_as_documented(void **state)
{
    (void)state;
    const struct gw_dg_header header = {
        .flags = GW_DG_DATA | GW_DG_URGENT,
        .credit = 2,
        .delay = 0x0304,
        .connection = 0x1112131415161718,
        .sequence = 0x21,
        .serial = 0x31,
        .ack = 0x41,
        .echo = 0x51,
    };
    uint8_t packet[GW_DG_HEADER_BYTES + 1] = {[GW_DG_HEADER_BYTES] = 'x'};
    assert_int_equal(gw_dg_seal(packet, &header, 1), sizeof packet);
    assert_memory_equal(packet + 4,
                        "\x05\x02\x04\x03\x18\x17\x16\x15\x14\x13\x12\x11"
                        "\x21\0\0\0\x31\0\0\0\x41\0\0\0\x51\0\0\0x",
                        sizeof packet - 4);
    uint8_t covered[sizeof packet - 4] = {'x'};
    memcpy(covered + 1, packet + 4, sizeof covered - 1);
    uint32_t crc = crc_bit_by_bit(covered, sizeof covered);
    assert_memory_equal(packet, &crc, sizeof crc);
}

static bool is_intact(const uint8_t *data, size_t bytes, uint32_t copy_bytes)
{
    uint8_t copy[300];
    struct gw_dg_packet packet;
    return gw_dg_parse(data, bytes, &packet) &&
           gw_dg_verify(&packet, copy, gw_dg_min(copy_bytes, packet.body_bytes));
}

static void any_flipped_bit_or_cut_is_noticed(void **state)
{
    (void)state;
    uint8_t data[300] = {0};
    gw_dg_seal(data, &(struct gw_dg_header){.flags = GW_DG_DATA}, sizeof data - GW_DG_HEADER_BYTES);
    for (uint32_t copied = 0; copied <= sizeof data; copied += sizeof data / 2) {
        assert_true(is_intact(data, sizeof data, copied));
        for (size_t bit = 0; bit < 8 * sizeof data; bit++) {
            data[bit / 8] ^= 1U << bit % 8;
            assert_false(is_intact(data, sizeof data, copied));
            data[bit / 8] ^= 1U << bit % 8;
            assert_false(is_intact(data, bit / 8, copied));
        }
    }
}

/* The header of the next packet that `end` would accept. */
static struct gw_dg_header plausible(const struct endpoint *end)
{
    const struct gw_dg_connection *connection = &end->connection;
    return (struct gw_dg_header){
        .flags = GW_DG_DATA,
        .connection = connection->config.id,
        .sequence = connection->receiver.expected,
        .serial = connection->receiver.echo + 1,
        .ack = connection->sender.base,
        .echo = connection->sender.echo,
    };
}

/* The packet has a good CRC, and lies in memory of exactly its length. */
static bool inject(struct simulation *simulation, const struct gw_dg_header *header,
                   const void *body, size_t body_bytes)
{
    uint8_t *data = malloc(GW_DG_HEADER_BYTES + body_bytes);
    memcpy(data + GW_DG_HEADER_BYTES, body, body_bytes);
    struct gw_dg_packet packet;
    bool taken = gw_dg_parse(data, gw_dg_seal(data, header, body_bytes), &packet) &&
                 gw_dg_read(&simulation->ends[0]->connection, &packet, simulation->now);
    free(data);
    return taken;
}

static void impossible_packets_are_refused_and_harm_nothing(void **state)
{
    (void)state;
    static const uint8_t zeros[2000];
    struct simulation *simulation = simulation_new(&ethernet);
    const struct gw_dg_header good = plausible(simulation->ends[0]);
    struct gw_dg_header bad[] = {good, good, good, good, good, good};
    bad[0].connection++;
    bad[1].sequence += GW_DG_SPAN_MAX;
    bad[2].ack++;
    bad[3].echo++;
    bad[4].flags |= 0x80;
    bad[5].flags = 0; /* too long for a map */
    for (size_t i = 0; i < sizeof bad / sizeof bad[0]; i++)
        assert_false(inject(simulation, &bad[i], zeros, 200));
    assert_false(inject(simulation, &good, zeros, 0));
    assert_false(inject(simulation, &good, zeros, ethernet.packet_bytes - GW_DG_HEADER_BYTES + 1));

    simulation->ends[0]->traffic.frames = simulation->ends[1]->traffic.frames = 50;
    assert_true(simulation_run(simulation, SECONDS(1)));
    simulation_free(simulation);
}

static void an_overlong_frame_fails_the_connection(void **state)
{
    (void)state;
    struct simulation *simulation = simulation_new(&ethernet);
    struct gw_dg_header header = plausible(simulation->ends[0]);
    uint32_t prefix[GW_DG_PREFIX_BYTES / 4] = {GW_PAYLOAD_MAX + 1};
    assert_true(inject(simulation, &header, prefix, sizeof prefix));
    assert_int_equal(simulation->ends[0]->connection.failure, GW_DG_BAD_FRAME);
    simulation_free(simulation);
}

static uint32_t disturb(uint32_t value, uint64_t *random)
{
    static const uint32_t steps[] = {0, 0, 0, 1, 3, 20, 1024, 2048, 1U << 31, UINT32_MAX};
    uint32_t step = steps[next_random(random) % (sizeof steps / sizeof steps[0])];
    if (step && next_random(random) % 2)
        step = (uint32_t)(next_random(random) % step);
    return next_random(random) % 3 ? value + step : value - step;
}

static void inject_forgery(struct simulation *simulation, uint64_t *random)
{
    static uint8_t body[GW_DG_PACKET_MAX];
    struct gw_dg_header header = plausible(simulation->ends[0]);
    header.flags = next_random(random) % (GW_DG_ALL_FLAGS + 1);
    header.credit = (uint8_t)next_random(random);
    header.delay = (uint16_t)disturb(0, random);
    header.sequence = disturb(header.sequence, random);
    header.serial = disturb(header.serial, random);
    header.ack = disturb(header.ack, random);
    header.echo = disturb(header.echo, random);
    size_t limit = header.flags & GW_DG_DATA ? simulation->network.packet_bytes : 140;
    size_t bytes = next_random(random) % (limit - GW_DG_HEADER_BYTES + 8);

    /* Mostly zeros, so that lengths in the stream are possible and the connection lives on. */
    memset(body, header.flags & GW_DG_DATA ? 0 : (int)next_random(random) & 0xff, bytes);
    body[next_random(random) % (bytes + 1)] = (uint8_t)next_random(random);
    inject(simulation, &header, body, bytes);
}

static void check_accounts(const struct gw_dg_connection *connection)
{
    const struct gw_dg_sender *sender = &connection->sender;
    uint32_t outstanding = sender->next - sender->base;
    assert_in_range(outstanding, 0, sender->span);
    assert_in_range(sender->lost, 0, outstanding);
    assert_in_range(sender->flight, 0, (uint64_t)outstanding * sender->congestion.step);
    assert_in_range(sender->congestion.window, sender->congestion.step, 2 * GW_DG_CREDIT_MAX);
    assert_in_range(connection->receiver.stashed, 0, connection->receiver.span - 1);
}

static void forged_packets_break_no_invariant(void **state)
{
    (void)state;
    static const uint32_t sizes[] = {GW_DG_PACKET_MIN, 1472, GW_DG_PACKET_MAX};
    for (uint64_t seed = 1; seed <= 600; seed++) {
        struct network network = ethernet;
        network.seed = seed;
        network.packet_bytes = sizes[seed % 3];
        network.first = (uint32_t)-seed;
        network.loss = 50;
        struct simulation *simulation = simulation_new(&network);
        simulation->ends[0]->traffic.frames = 100;
        simulation->ends[1]->traffic.frames = seed % 2 ? 0 : 20;
        simulation->ends[0]->trusts_peer = simulation->ends[1]->trusts_peer = false;
        uint64_t random = seed;
        for (unsigned i = 0; i < 200 && !simulation->ends[0]->connection.failure; i++) {
            simulation_run(simulation, next_random(&random) % MICROSECONDS(50));
            inject_forgery(simulation, &random);
            check_accounts(&simulation->ends[0]->connection);
            check_accounts(&simulation->ends[1]->connection);
        }
        simulation_free(simulation);
    }
}

static void greetings_are_checked(void **state)
{
    (void)state;
    const struct gw_dg_greeting good = {
        .magic = GW_DG_MAGIC,
        .step = GW_DG_PATH,
        .packet_bytes = 1472,
        .address.port = 1,
    };
    struct gw_dg_greeting read;
    assert_null(gw_dg_read_greeting(&good, sizeof good, GW_DG_PATH, &read));
    assert_memory_equal(&read, &good, sizeof good);
    assert_non_null(gw_dg_read_greeting(&good, sizeof good - 1, GW_DG_PATH, &read));

    struct gw_dg_greeting bad[] = {good, good, good, good, good};
    bad[0].magic++;
    bad[1].step = GW_DG_OFFER;
    bad[2].packet_bytes = GW_DG_PACKET_MIN - 1;
    bad[3].packet_bytes = GW_DG_PACKET_MAX + 1;
    bad[4].address.port = 0;
    for (size_t i = 0; i < sizeof bad / sizeof bad[0]; i++)
        assert_non_null(gw_dg_read_greeting(&bad[i], sizeof good, GW_DG_PATH, &read));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_crc_variant_follows_the_definition),
        cmocka_unit_test(the_header_is_as_documented),
        cmocka_unit_test(any_flipped_bit_or_cut_is_noticed),
        cmocka_unit_test(impossible_packets_are_refused_and_harm_nothing),
        cmocka_unit_test(an_overlong_frame_fails_the_connection),
        cmocka_unit_test(forged_packets_break_no_invariant),
        cmocka_unit_test(greetings_are_checked),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
