/* What the conformance suite cannot see of the udp driver: addresses, sizes and strangers. */
#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>
#include <unistd.h>

#include "drivers/udp/address.h"
#include "drivers/udp/udp.h"
#include "tests/drivers/datagram/host.h"

#include <cmocka.h>

static void connect_pair(struct host pair[2], double timeout)
{
    for (size_t i = 0; i < 2; i++) {
        pair[i].driver = &gw_udp_driver;
        assert_int_equal(host_open(&pair[i], timeout), 0);
    }
    assert_int_equal(host_connect(&pair[0], &pair[1]), 0);
}

static void exchange_and_close(struct host pair[2])
{
    assert_true(host_exchange(&pair[0], &pair[1], 500));
    host_close(&pair[0]);
    host_close(&pair[1]);
}

static void require_ipv6(void)
{
    struct sockaddr_in6 loopback = {.sin6_family = AF_INET6, .sin6_addr = in6addr_loopback};
    int fd = socket(AF_INET6, SOCK_DGRAM, 0);
    bool usable = fd >= 0 && bind(fd, (struct sockaddr *)&loopback, sizeof loopback) == 0;
    if (fd >= 0)
        close(fd);
    if (!usable) {
        print_message("this host has no IPv6 loopback address\n");
        skip();
    }
}

static void the_smaller_mtu_wins(void **state)
{
    (void)state;
    struct host pair[2] = {{.settings = SETTINGS("GW_DATAGRAM_MTU=9000")},
                           {.settings = SETTINGS("GW_DATAGRAM_MTU=1280")}};
    connect_pair(pair, 10);
    assert_int_equal(host_packet_bytes(&pair[0]), 1280 - 28);
    assert_int_equal(host_packet_bytes(&pair[1]), 1280 - 28);
    exchange_and_close(pair);
}

static void ipv6_works(void **state)
{
    (void)state;
    require_ipv6();
    struct host pair[2] = {{.bind_to = "::1", .settings = SETTINGS("GW_DATAGRAM_MTU=1500")},
                           {.bind_to = "::1"}};
    connect_pair(pair, 10);
    assert_int_equal(host_packet_bytes(&pair[1]), 1500 - 48);
    exchange_and_close(pair);
}

static void an_ipv6_socket_serves_an_ipv4_peer(void **state)
{
    (void)state;
    require_ipv6();
    struct host pair[2] = {{.bind_to = "::ffff:127.0.0.1"}, {.bind_to = "127.0.0.1"}};
    connect_pair(pair, 10);
    exchange_and_close(pair);
}

static void an_ipv4_socket_explains_an_ipv6_peer(void **state)
{
    (void)state;
    require_ipv6();
    struct host six = {.driver = &gw_udp_driver, .bind_to = "::1"};
    struct host four = {.driver = &gw_udp_driver};
    assert_int_equal(host_open(&six, 10), 0);
    assert_int_equal(host_open(&four, 10), 0);
    assert_int_equal(host_connect(&six, &four), -EAFNOSUPPORT);
    assert_non_null(strstr(four.reason.text, "GW_UDP_ADDRESS"));
    host_close(&six);
    host_close(&four);
}

static void a_bad_address_names_its_setting(void **state)
{
    (void)state;
    struct host host = {.driver = &gw_udp_driver, .settings = SETTINGS("GW_UDP_ADDRESS=eth0")};
    assert_int_equal(host_open(&host, 10), -EINVAL);
    assert_non_null(strstr(host.reason.text, "GW_UDP_ADDRESS=eth0"));
    host_close(&host);
}

/* Each would put a frame of zeros first in the stream, if it were let in. */
static void send_strangers(const struct host *to, const struct host *impersonated)
{
    struct gw_dg_header header = {
        .flags = GW_DG_DATA,
        .sequence = impersonated->told[0].first,
        .serial = impersonated->told[0].first,
        .ack = to->told[0].first,
        .echo = to->told[0].first - 1,
    };
    union gw_udp_address address;
    gw_udp_import(&to->told[0].address, AF_INET, 0, &address);
    int fd = socket(AF_INET, SOCK_DGRAM, 0);
    assert_int_equal(connect(fd, &address.any, sizeof address.v4), 0);

    uint8_t packet[GW_DG_HEADER_BYTES + GW_DG_PREFIX_BYTES] = {0};
    for (unsigned bit = 0; bit < 64; bit++) {
        header.connection = to->told[0].connection ^ (uint64_t)1 << bit;
        gw_dg_seal(packet, &header, GW_DG_PREFIX_BYTES);
        assert_int_equal(send(fd, packet, sizeof packet, 0), sizeof packet);
    }
    header.connection = to->told[0].connection;
    gw_dg_seal(packet, &header, GW_DG_PREFIX_BYTES);
    packet[sizeof packet - 1] ^= 1;
    for (size_t bytes = 0; bytes <= sizeof packet; bytes += 4)
        assert_int_equal(send(fd, packet, bytes, 0), bytes);
    close(fd);
}

static void packets_of_strangers_are_ignored(void **state)
{
    (void)state;
    struct host pair[2] = {0};
    connect_pair(pair, 10);
    send_strangers(&pair[0], &pair[1]);
    exchange_and_close(pair);
}

static void a_silent_peer_breaks_the_link(void **state)
{
    (void)state;
    struct host pair[2] = {{.sends.frames = 100}};
    connect_pair(pair, 0.1);
    while (!pair[0].broken) {
        host_turn(&pair[0]);
        usleep(1000);
    }
    assert_non_null(strstr(pair[0].reason.text, "rank 7 at 127.0.0.1"));
    assert_non_null(strstr(pair[0].reason.text, "firewall"));
    host_close(&pair[0]);
    host_close(&pair[1]);
}

static void an_idle_link_sets_no_timer(void **state)
{
    (void)state;
    struct host pair[2] = {0};
    struct gw_sleep sleeps[2] = {0};
    connect_pair(pair, 10);
    assert_true(host_exchange(&pair[0], &pair[1], 50));
    for (unsigned turn = 0; sleeps[0].deadline != GW_NEVER || sleeps[1].deadline != GW_NEVER;
         turn++) {
        assert_in_range(turn, 0, 1000);
        host_turn(&pair[turn % 2]);
        assert_true(gw_udp_driver.arm(pair[turn % 2].queue, &sleeps[turn % 2]));
        gw_udp_driver.disarm(pair[turn % 2].queue);
        usleep(100);
    }
    exchange_and_close(pair);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_smaller_mtu_wins),
        cmocka_unit_test(ipv6_works),
        cmocka_unit_test(an_ipv6_socket_serves_an_ipv4_peer),
        cmocka_unit_test(an_ipv4_socket_explains_an_ipv6_peer),
        cmocka_unit_test(a_bad_address_names_its_setting),
        cmocka_unit_test(packets_of_strangers_are_ignored),
        cmocka_unit_test(a_silent_peer_breaks_the_link),
        cmocka_unit_test(an_idle_link_sets_no_timer),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
