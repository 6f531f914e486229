/* The dpdk driver against the kernel's ARP, IP and UDP, in the network of namespace.sh. */
#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include "drivers/udp/udp.h"
#include "tests/drivers/datagram/host.h"

#include <cmocka.h>

#define LEFT "GW_DPDK_PORT=net_af_packet0,iface=left", "GW_DPDK_ADDRESS=198.18.1.2/24"
#define RIGHT "GW_DPDK_PORT=net_af_packet0,iface=right", "GW_DPDK_ADDRESS=198.18.2.2/24"
#define LEFT_GATEWAY "GW_DPDK_GATEWAY=198.18.1.1"
#define RIGHT_GATEWAY "GW_DPDK_GATEWAY=198.18.2.1"

static const struct gw_driver *dpdk;

static int connect_pair(struct host pair[2], double timeout)
{
    assert_int_equal(host_open(&pair[0], timeout), 0);
    assert_int_equal(host_open(&pair[1], 10), 0);
    return host_connect(&pair[1], &pair[0]);
}

static void expect_traffic(struct host pair[2], unsigned mtu)
{
    assert_int_equal(connect_pair(pair, 10), 0);
    assert_int_equal(host_packet_bytes(&pair[0]), mtu - 28);
    assert_true(host_exchange(&pair[0], &pair[1], 200));
    for (size_t i = 0; i < 2; i++) {
        const struct gw_datagram_link *link = (struct gw_datagram_link *)pair[i].link;
        const struct gw_dg_sender *sender = &link->connection.sender;
        assert_in_range(sender->segments_repeated, 0, sender->segments_sent / 20);
        host_close(&pair[i]);
    }
}

static void expect_complaint(struct host pair[2], const char *words)
{
    assert_true(connect_pair(pair, 0.2) != 0 || !host_exchange(&pair[0], &pair[1], 200));
    if (!strstr(pair[0].reason.text, words))
        fail_msg("\"%s\" lacks \"%s\"", pair[0].reason.text, words);
    host_close(&pair[0]);
    host_close(&pair[1]);
}

static void dpdk_talks_to_udp(void **state)
{
    (void)state;
    expect_traffic((struct host[]){{dpdk, .settings = SETTINGS(LEFT)},
                                   {&gw_udp_driver, .bind_to = "198.18.1.1"}},
                   1500);
}

static void udp_finds_its_address_and_mtu_on_the_port_s_network(void **state)
{
    (void)state;
    expect_traffic(
        (struct host[]){{dpdk, .settings = SETTINGS(RIGHT)},
                        {&gw_udp_driver, .bind_to = "0.0.0.0", .control_address = "127.0.0.1"}},
        1400);
}

static void udp_is_reached_through_a_gateway(void **state)
{
    (void)state;
    expect_traffic((struct host[]){{dpdk, .settings = SETTINGS(LEFT, LEFT_GATEWAY)},
                                   {&gw_udp_driver, .bind_to = "198.18.3.1"}},
                   1500);
}

static void two_ports_with_unequal_mtus_talk_through_a_router(void **state)
{
    (void)state;
    expect_traffic((struct host[]){{dpdk, .settings = SETTINGS(LEFT, LEFT_GATEWAY)},
                                   {dpdk, .settings = SETTINGS(RIGHT, RIGHT_GATEWAY)}},
                   1400);
}

static void a_missing_gateway_is_named(void **state)
{
    (void)state;
    expect_complaint((struct host[]){{dpdk, .settings = SETTINGS(LEFT)},
                                     {&gw_udp_driver, .bind_to = "198.18.3.1"}},
                     "set GW_DPDK_GATEWAY");
}

static void a_silent_gateway_is_named(void **state)
{
    (void)state;
    expect_complaint(
        (struct host[]){{dpdk, .settings = SETTINGS(LEFT, "GW_DPDK_GATEWAY=198.18.1.9")},
                        {&gw_udp_driver, .bind_to = "198.18.3.1"}},
        "198.18.1.9, the gateway to rank 7, has not answered ARP");
}

static void udp_on_loopback_is_told_to_move(void **state)
{
    (void)state;
    expect_complaint(
        (struct host[]){{.driver = &gw_udp_driver}, {dpdk, .settings = SETTINGS(LEFT)}},
        "set GW_UDP_ADDRESS");
}

static void an_interface_that_is_down_is_named(void **state)
{
    (void)state;
    struct host host = {dpdk, .settings = SETTINGS("GW_DPDK_PORT=net_af_packet0,iface=unplugged",
                                                   "GW_DPDK_ADDRESS=198.18.4.2/24")};
    assert_int_equal(host_open(&host, 10), -ENETDOWN);
    assert_non_null(strstr(host.reason.text, "ip link set unplugged up"));
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(dpdk_talks_to_udp),
        cmocka_unit_test(udp_finds_its_address_and_mtu_on_the_port_s_network),
        cmocka_unit_test(udp_is_reached_through_a_gateway),
        cmocka_unit_test(two_ports_with_unequal_mtus_talk_through_a_router),
        cmocka_unit_test(a_missing_gateway_is_named),
        cmocka_unit_test(a_silent_gateway_is_named),
        cmocka_unit_test(udp_on_loopback_is_told_to_move),
        cmocka_unit_test(an_interface_that_is_down_is_named),
    };
    if (argc != 2)
        return 2;
    dpdk = host_load(argv[1]);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
