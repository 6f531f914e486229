/* The dpdk driver in a program that runs DPDK itself, in the network of namespace.sh. */
#include <errno.h>
#include <rte_ethdev.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "drivers/udp/udp.h"
#include "tests/drivers/datagram/host.h"

#include <cmocka.h>

static const struct gw_driver *dpdk;
static uint16_t own_port;

static int start_own_port(void **state)
{
    (void)state;
    struct rte_mempool *pool = rte_pktmbuf_pool_create("own", 255, 0, 0, 2176, SOCKET_ID_ANY);
    return !pool || rte_eth_dev_get_port_by_name("net_null0", &own_port) ||
           rte_eth_dev_configure(own_port, 1, 1, &(struct rte_eth_conf){0}) ||
           rte_eth_rx_queue_setup(own_port, 0, 64, 0, NULL, pool) ||
           rte_eth_tx_queue_setup(own_port, 0, 64, 0, NULL) || rte_eth_dev_start(own_port);
}

/* A null device receives as many packets as are asked for. */
static void expect_own_port_to_work(void)
{
    struct rte_mbuf *mbufs[8];
    assert_true(rte_eth_dev_is_valid_port(own_port));
    assert_int_equal(rte_eth_rx_burst(own_port, 0, mbufs, 8), 8);
    rte_pktmbuf_free_bulk(mbufs, 8);
}

/* The first round finds the device that the program probed, and the second probes it again. */
static void the_driver_comes_and_goes_beside_the_program(void **state)
{
    (void)state;
    for (unsigned round = 0; round < 2; round++) {
        struct host port = {dpdk, .settings = SETTINGS("GW_DPDK_PORT=net_af_packet0,iface=left",
                                                       "GW_DPDK_ADDRESS=198.18.1.2/24",
                                                       "GW_DPDK_EAL=--not-even-read")};
        struct host peer = {&gw_udp_driver, .bind_to = "198.18.1.1"};
        assert_int_equal(rte_eth_dev_count_avail(), 2 - round);
        assert_int_equal(host_open(&port, 10), 0);
        assert_int_equal(host_open(&peer, 10), 0);
        assert_int_equal(host_connect(&peer, &port), 0);
        assert_true(host_exchange(&port, &peer, 100));
        expect_own_port_to_work();
        host_close(&port);
        host_close(&peer);
        expect_own_port_to_work();
        assert_int_equal(rte_lcore_id(), 0);
    }
}

static void a_started_port_is_refused_and_left_running(void **state)
{
    (void)state;
    struct host port = {
        dpdk, .settings = SETTINGS("GW_DPDK_PORT=net_null0", "GW_DPDK_ADDRESS=198.18.1.2/24")};
    assert_int_equal(host_open(&port, 10), -EBUSY);
    assert_non_null(strstr(port.reason.text, "stop it before gw_open"));
    expect_own_port_to_work();
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_driver_comes_and_goes_beside_the_program),
        cmocka_unit_test(a_started_port_is_refused_and_left_running),
    };
    static char line[] = "program --no-huge --no-shconf --no-pci --no-telemetry -m 128 --vdev "
                         "net_null0 --vdev net_af_packet0,iface=left";
    static char *words[16];
    int count = 0;
    for (char *rest = line; rest;)
        words[count++] = strsep(&rest, " ");
    setenv("RUNTIME_DIRECTORY", "/dev/null", 1);
    if (argc != 2 || rte_eal_init(count, words) < 0)
        return 2;
    dpdk = host_load(argv[1]);
    return cmocka_run_group_tests(tests, start_own_port, NULL);
}
