/* The dpdk driver's Ethernet, ARP, IPv4 and UDP, against frames written out byte by byte. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "drivers/dpdk/headers.h"
#include "tests/proto/datagram/traffic.h"

#include <cmocka.h>

static const struct gw_station alice = {{{2, 0, 0, 0, 0, 0xa}}, 0xc0a80001};
static const struct gw_station bob = {{{2, 0, 0, 0, 0, 0xb}}, 0xc0a800c7};

/* clang-format off */
static const uint8_t udp_to_bob[GW_ETHERNET_MIN_BYTES] = {
    2, 0, 0, 0, 0, 0xb,  2, 0, 0, 0, 0, 0xa,  0x08, 0x00,
    0x45, 0, 0, 31,  0, 0, 0x40, 0,  64, 17, 0xb8, 0xb5,  192, 168, 0, 1,  192, 168, 0, 199,
    0x12, 0x34, 0x56, 0x78,  0, 11, 0, 0,
    'a', 'b', 'c',
};
static const uint8_t question_for_bob[GW_ETHERNET_MIN_BYTES] = {
    0xff, 0xff, 0xff, 0xff, 0xff, 0xff,  2, 0, 0, 0, 0, 0xa,  0x08, 0x06,
    0, 1, 0x08, 0x00, 6, 4, 0, 1,
    2, 0, 0, 0, 0, 0xa,  192, 168, 0, 1,  0, 0, 0, 0, 0, 0,  192, 168, 0, 199,
};
static const uint8_t answer_to_alice[GW_ETHERNET_MIN_BYTES] = {
    2, 0, 0, 0, 0, 0xa,  2, 0, 0, 0, 0, 0xb,  0x08, 0x06,
    0, 1, 0x08, 0x00, 6, 4, 0, 2,
    2, 0, 0, 0, 0, 0xb,  192, 168, 0, 199,  2, 0, 0, 0, 0, 0xa,  192, 168, 0, 1,
};
/* clang-format on */

enum {
    IP_AT = GW_ETHERNET_HEADER_BYTES,
    CHECKSUM_AT = IP_AT + 10,
};

static void repair_checksum(uint8_t *frame)
{
    uint32_t sum = 0;
    frame[CHECKSUM_AT] = frame[CHECKSUM_AT + 1] = 0;
    for (size_t i = 0; i < 4 * (size_t)(frame[IP_AT] & 0xf); i++)
        sum += i % 2 ? frame[IP_AT + i] : frame[IP_AT + i] << 8;
    sum = ~((sum - 1) % 0xffff + 1);
    frame[CHECKSUM_AT] = (uint8_t)(sum >> 8);
    frame[CHECKSUM_AT + 1] = (uint8_t)sum;
}

static void a_short_packet_is_padded_with_zeros(void **state)
{
    (void)state;
    uint8_t headers[GW_UDP_PAYLOAD_AT];
    uint8_t frame[GW_ETHERNET_MIN_BYTES];
    memset(frame, 0xee, sizeof frame);
    memcpy(frame + GW_UDP_PAYLOAD_AT, udp_to_bob + GW_UDP_PAYLOAD_AT, 3);
    gw_prepare_udp(headers, &alice, 0x1234, &bob, 0x5678);
    assert_int_equal(gw_write_udp(frame, headers, 3), sizeof frame);
    assert_memory_equal(frame, udp_to_bob, sizeof frame);
}

static void the_ip_checksum_holds_at_every_length(void **state)
{
    (void)state;
    uint8_t headers[GW_UDP_PAYLOAD_AT];
    gw_prepare_udp(headers, &alice, 1, &bob, 2);
    for (size_t bytes = 0; bytes <= 65507; bytes++) {
        uint8_t frame[GW_ETHERNET_MIN_BYTES];
        uint8_t expected[GW_UDP_PAYLOAD_AT];
        gw_write_udp(frame, headers, bytes);
        repair_checksum(memcpy(expected, frame, sizeof expected));
        assert_memory_equal(frame, expected, sizeof expected);
    }
}

static void padding_is_not_payload(void **state)
{
    (void)state;
    struct gw_arrival arrival = gw_read_headers(udp_to_bob, sizeof udp_to_bob, &bob);
    assert_int_equal(arrival.kind, GW_ARRIVAL_UDP);
    assert_int_equal(arrival.port, 0x5678);
    assert_int_equal(arrival.payload_bytes, 3);
    assert_memory_equal(arrival.payload, "abc", 3);
}

static void ip_options_are_skipped(void **state)
{
    (void)state;
    uint8_t frame[GW_ETHERNET_MIN_BYTES];
    memcpy(frame, udp_to_bob, IP_AT + 20);
    memset(frame + IP_AT + 20, 1, 4);
    memcpy(frame + IP_AT + 24, udp_to_bob + IP_AT + 20, 11);
    frame[IP_AT]++;
    frame[IP_AT + 3] += 4;
    repair_checksum(frame);
    struct gw_arrival arrival = gw_read_headers(frame, sizeof frame, &bob);
    assert_int_equal(arrival.payload_bytes, 3);
    assert_memory_equal(arrival.payload, "abc", 3);
}

static void what_is_damaged_or_not_ours_is_dropped(void **state)
{
    (void)state;
    static const struct {
        size_t at;
        uint8_t value;
    } changes[] = {
        {5, 0xc},          /* another MAC */
        {12, 0x81},        /* a VLAN */
        {IP_AT, 0x65},     /* another version */
        {IP_AT, 0x44},     /* too short a header */
        {IP_AT + 3, 47},   /* longer than the frame */
        {IP_AT + 3, 27},   /* no room for UDP */
        {IP_AT + 6, 0x20}, /* a first fragment */
        {IP_AT + 7, 1},    /* a later one */
        {IP_AT + 9, 6},    /* TCP */
        {IP_AT + 19, 200}, /* another address */
        {IP_AT + 25, 12},  /* UDP longer than IP */
        {IP_AT + 25, 7},   /* and shorter than its header */
    };
    uint8_t frame[GW_ETHERNET_MIN_BYTES];
    for (size_t i = 0; i < sizeof changes / sizeof changes[0]; i++) {
        memcpy(frame, udp_to_bob, sizeof frame);
        frame[changes[i].at] = changes[i].value;
        repair_checksum(frame);
        assert_int_equal(gw_read_headers(frame, sizeof frame, &bob).kind, GW_ARRIVAL_OTHER);
    }
    memcpy(frame, udp_to_bob, sizeof frame);
    frame[CHECKSUM_AT]++;
    assert_int_equal(gw_read_headers(frame, sizeof frame, &bob).kind, GW_ARRIVAL_OTHER);
}

static void arp_is_asked_and_answered(void **state)
{
    (void)state;
    uint8_t frame[GW_ETHERNET_MIN_BYTES];
    gw_write_arp_question(frame, &alice, bob.ip);
    assert_memory_equal(frame, question_for_bob, sizeof frame);
    assert_int_equal(gw_read_headers(frame, sizeof frame, &alice).kind, GW_ARRIVAL_ARP_NEWS);
    struct gw_arrival arrival = gw_read_headers(frame, sizeof frame, &bob);
    assert_int_equal(arrival.kind, GW_ARRIVAL_ARP_QUESTION);

    gw_write_arp_answer(frame, &bob, &arrival.sender);
    assert_memory_equal(frame, answer_to_alice, sizeof frame);
    arrival = gw_read_headers(frame, sizeof frame, &alice);
    assert_int_equal(arrival.kind, GW_ARRIVAL_ARP_NEWS);
    assert_int_equal(arrival.sender.ip, bob.ip);
    assert_memory_equal(&arrival.sender.mac, &bob.mac, sizeof bob.mac);
}

static void no_frame_is_read_past_its_end(void **state)
{
    (void)state;
    uint64_t random = 1;
    for (unsigned i = 0; i < 200000; i++) {
        uint8_t whole[2 * GW_ETHERNET_MIN_BYTES] = {0};
        memcpy(whole, i % 4 ? udp_to_bob : question_for_bob, GW_ETHERNET_MIN_BYTES);
        for (unsigned changes = i % 3; changes > 0; changes--)
            whole[IP_AT + next_random(&random) % 30] = next_random(&random) % 0x50;
        repair_checksum(whole);
        size_t bytes = 1 + next_random(&random) % sizeof whole;
        uint8_t *frame = memcpy(malloc(bytes), whole, bytes);
        struct gw_arrival arrival = gw_read_headers(frame, bytes, &bob);
        if (arrival.kind == GW_ARRIVAL_UDP)
            assert_in_range(arrival.payload + arrival.payload_bytes - frame, GW_UDP_PAYLOAD_AT,
                            bytes);
        free(frame);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_short_packet_is_padded_with_zeros),
        cmocka_unit_test(the_ip_checksum_holds_at_every_length),
        cmocka_unit_test(padding_is_not_payload),
        cmocka_unit_test(ip_options_are_skipped),
        cmocka_unit_test(what_is_damaged_or_not_ours_is_dropped),
        cmocka_unit_test(arp_is_asked_and_answered),
        cmocka_unit_test(no_frame_is_read_past_its_end),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
