/* The dpdk driver on two PCI ports that are cabled to each other, in the guest of vfio.sh. */
#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include "tests/drivers/datagram/host.h"

#include <cmocka.h>

/* As lspci spells them. EAL probes the first when it starts, and the second later. */
#define FIRST "GW_DPDK_PORT=00:10.0", "GW_DPDK_ADDRESS=198.18.0.1/24"
#define SECOND "GW_DPDK_PORT=00:11.0", "GW_DPDK_ADDRESS=198.18.0.2/24"

static const struct gw_driver *dpdk;

static void open_or_fail(struct host *host)
{
    if (host_open(host, 60) != 0)
        fail_msg("%s", host->reason.text);
}

static void ports_carry_frames_and_open_again(void **state)
{
    (void)state;
    for (unsigned round = 0; round < 2; round++) {
        struct host first = {dpdk, .settings = SETTINGS(FIRST)};
        struct host second = {dpdk, .settings = SETTINGS(SECOND)};
        open_or_fail(&first);
        open_or_fail(&second);
        assert_int_equal(host_connect(&first, &second), 0);
        assert_int_equal(host_packet_bytes(&first), 1500 - 28);
        assert_true(host_exchange(&first, &second, 100));
        host_close(&first);
        host_close(&second);
    }
}

static void a_port_that_the_kernel_holds_is_named(void **state)
{
    (void)state;
    struct host host = {
        dpdk, .settings = SETTINGS("GW_DPDK_PORT=0000:00:0f.0", "GW_DPDK_ADDRESS=198.18.0.3/24")};
    assert_int_equal(host_open(&host, 60), -ENODEV);
    assert_non_null(strstr(host.reason.text, "--bind=vfio-pci 0000:00:0f.0"));
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ports_carry_frames_and_open_again),
        cmocka_unit_test(a_port_that_the_kernel_holds_is_named),
    };
    if (argc != 2)
        return 2;
    dpdk = host_load(argv[1]);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
