/* The dpdk driver on memif: its settings, and DPDK as a guest in the process. Needs no privileges.
 */
#include <dlfcn.h>
#include <errno.h>
#include <glob.h>
#include <sched.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/drivers/datagram/host.h"

#include <cmocka.h>

static const struct gw_driver *dpdk;
static char runtime_folder[] = "/tmp/gradwire-memif-XXXXXX";

struct end {
    struct host host;
    char port[160];
    const char *settings[3];
};

/* A socket's name is that of the case and of the process that runs the cases. */
static int open_end(struct end *end, const char *socket, pid_t owner, const char *arguments,
                    double timeout)
{
    *end = (struct end){.host = {.driver = dpdk, .settings = end->settings}};
    snprintf(end->port, sizeof end->port, "GW_DPDK_PORT=net_memif0,socket=gradwire-test-%d-%s,%s",
             owner, socket, arguments);
    end->settings[0] = end->port;
    end->settings[1] = strstr(arguments, "server") ? "GW_DPDK_ADDRESS=198.18.0.1/24"
                                                   : "GW_DPDK_ADDRESS=198.18.0.2/24";
    return host_open(&end->host, timeout);
}

static void talk_and_close(struct end *first, struct end *second, uint32_t frames)
{
    assert_int_equal(host_connect(&first->host, &second->host), 0);
    assert_true(host_exchange(&first->host, &second->host, frames));
    host_close(&first->host);
    host_close(&second->host);
}

static int wait_for(pid_t child)
{
    int status = 0;
    assert_int_equal(waitpid(child, &status, 0), child);
    return status;
}

static void expect_refusal(const char *const *settings, int error, const char *words)
{
    struct host host = {.driver = dpdk, .settings = settings};
    assert_int_equal(host_open(&host, 10), error);
    if (!strstr(host.reason.text, words))
        fail_msg("\"%s\" lacks \"%s\"", host.reason.text, words);
}

#define PORT "GW_DPDK_PORT=net_memif0"
#define ADDRESS "GW_DPDK_ADDRESS=198.18.0.1/24"

static void bad_settings_are_named(void **state)
{
    (void)state;
    expect_refusal(SETTINGS(ADDRESS), -ENODEV, "set GW_DPDK_PORT");
    expect_refusal(SETTINGS("GW_DPDK_PORT=,role=server", ADDRESS), -EINVAL, "GW_DPDK_PORT");
    expect_refusal(SETTINGS("GW_DPDK_PORT=ffff:ff:1f.7", ADDRESS), -ENODEV, "no PCI device");
    expect_refusal(SETTINGS("GW_DPDK_PORT=net_af_packet0,iface=absent0", ADDRESS), -ENODEV,
                   "no interface \"absent0\"");
    expect_refusal(SETTINGS("GW_DPDK_PORT=net_memif0,bsize=64", ADDRESS), -EINVAL, "bsize=64");
    expect_refusal(SETTINGS(PORT), -EINVAL, "GW_DPDK_ADDRESS");
    expect_refusal(SETTINGS(PORT, "GW_DPDK_ADDRESS=198.18.0.1"), -EINVAL, "prefix");
    expect_refusal(SETTINGS(PORT, "GW_DPDK_ADDRESS=198.18.0.1/33"), -EINVAL, "prefix");
    expect_refusal(SETTINGS(PORT, "GW_DPDK_ADDRESS=198.18.0.256/24"), -EINVAL, "prefix");
    expect_refusal(SETTINGS(PORT, ADDRESS, "GW_DPDK_GATEWAY=198.18.1.1"), -EINVAL, "subnet");
    expect_refusal(SETTINGS(PORT, ADDRESS, "GW_DPDK_EAL=--help"), -EINVAL, "GW_DPDK_EAL");
}

/* Plays the control connection, and polls until the other end has answered ARP. */
static void link_up(struct end *end, pid_t owner, const char *socket, bool serves)
{
    if (open_end(end, socket, owner, serves ? "role=server" : "role=client", 60) != 0)
        _exit(1);
    struct gw_dg_greeting greeting = end->host.told[0];
    greeting.address.ip[3] = serves ? 2 : 1;
    greeting.packet_bytes = GW_DG_PACKET_MIN;
    for (greeting.step = GW_DG_OFFER; greeting.step <= GW_DG_PATH; greeting.step++) {
        struct gw_note note = {.data = &greeting, .bytes = sizeof greeting};
        if (dpdk->hear(end->host.link, &note, &end->host.reason) != 0)
            _exit(1);
    }
    while (end->host.told_count < GW_DG_READY) {
        dpdk->poll(end->host.queue);
        if (end->host.broken)
            _exit(1);
        usleep(100);
    }
}

/* On one CPU, DPDK's interrupt thread is likely to break into a burst. */
static void kill_and_poll_on(pid_t owner, const char *socket, bool serves, pid_t victim)
{
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one);
    signal(SIGSEGV, SIG_DFL);

    struct end end;
    link_up(&end, owner, socket, serves);
    kill(victim, SIGKILL);
    for (uint64_t stop = gw_now() + 300 * 1000 * 1000; gw_now() < stop;)
        dpdk->poll(end.host.queue);
    host_close(&end.host);
    _exit(0);
}

/* This and the next run before this process starts DPDK, which would not survive the forks. */
static void a_poller_outlives_its_peer(void **state)
{
    (void)state;
    pid_t owner = getpid();
    for (unsigned round = 0; round < 8; round++) {
        pid_t victim = fork();
        if (victim == 0) {
            struct end end;
            link_up(&end, owner, "dying", round % 2);
            for (; getppid() == owner; usleep(1000))
                dpdk->poll(end.host.queue);
            _exit(1);
        }
        pid_t poller = fork();
        if (poller == 0)
            kill_and_poll_on(owner, "dying", !(round % 2), victim);
        int status = wait_for(poller);
        kill(victim, SIGKILL);
        wait_for(victim);
        assert_int_equal(status, 0);
    }
}

static void the_program_may_start_dpdk_itself(void **state)
{
    (void)state;
    pid_t child = fork();
    if (child == 0) {
        int (*start)(int, char **);
        *(void **)&start = dlsym(RTLD_DEFAULT, "rte_eal_init");
        char line[] = "program --no-huge --no-shconf --no-pci --no-telemetry --log-level=1";
        char *words[8];
        int count = 0;
        for (char *rest = line; rest;)
            words[count++] = strsep(&rest, " ");
        words[count] = NULL;
        setenv("RUNTIME_DIRECTORY", "/dev/null", 1);
        struct end server;
        struct end client;
        _exit(start(count, words) < 0 || open_end(&server, "own", getpid(), "role=server", 10) ||
              open_end(&client, "own", getpid(), "role=client", 10) ||
              host_connect(&server.host, &client.host) ||
              !host_exchange(&server.host, &client.host, 100));
    }
    assert_int_equal(wait_for(child), 0);
}

static void starting_dpdk_leaves_no_trace(void **state)
{
    (void)state;
    cpu_set_t before;
    cpu_set_t after;
    struct end server;
    struct end client;
    sched_getaffinity(0, sizeof before, &before);
    assert_int_equal(open_end(&server, "first", getpid(), "role=server", 10), 0);
    assert_int_equal(open_end(&client, "first", getpid(), "role=client", 10), 0);
    sched_getaffinity(0, sizeof after, &after);
    assert_true(CPU_EQUAL(&before, &after));

    char pattern[64];
    glob_t files;
    snprintf(pattern, sizeof pattern, "%s/*", runtime_folder);
    assert_int_equal(glob(pattern, 0, NULL, &files), GLOB_NOMATCH);
    talk_and_close(&server, &client, 300);
}

static void ends_open_in_any_order_again_and_again(void **state)
{
    (void)state;
    for (unsigned i = 0; i < 150; i++) {
        struct end ends[2];
        char socket[16];
        snprintf(socket, sizeof socket, "again%u", i / 3);
        for (unsigned k = 0; k < 2; k++) {
            const char *role = (i + k) % 2 ? "role=server,rsize=4" : "role=client,rsize=4";
            assert_int_equal(open_end(&ends[k], socket, getpid(), role, 10), 0);
            usleep(i % 4 ? 0 : 300);
        }
        talk_and_close(&ends[i % 5 % 2], &ends[1 - i % 5 % 2], 3);
    }
}

static void packets_fit_the_smaller_buffer(void **state)
{
    (void)state;
    struct end server;
    struct end client;
    assert_int_equal(open_end(&server, "sizes", getpid(), "role=server,bsize=16384", 10), 0);
    assert_int_equal(open_end(&client, "sizes", getpid(), "role=client,bsize=8192,rsize=4", 10), 0);
    assert_int_equal(host_connect(&server.host, &client.host), 0);
    assert_int_equal(host_packet_bytes(&server.host), 8192 - 14 - 28);
    assert_true(host_exchange(&server.host, &client.host, 300));
    host_close(&server.host);
    host_close(&client.host);
}

static void a_port_serves_one_rank(void **state)
{
    (void)state;
    struct end first;
    struct end second;
    assert_int_equal(open_end(&first, "busy", getpid(), "role=server", 10), 0);
    assert_int_equal(open_end(&second, "busy", getpid(), "role=server", 10), -EBUSY);
    host_close(&first.host);
}

static void ends_that_do_not_meet_say_so(void **state)
{
    (void)state;
    struct end server;
    struct end client;
    assert_int_equal(open_end(&server, "here", getpid(), "role=server", 0.1), 0);
    assert_int_equal(open_end(&client, "there", getpid(), "role=client", 10), 0);
    assert_int_equal(host_connect(&server.host, &client.host), -ETIMEDOUT);
    assert_non_null(strstr(server.host.reason.text, "198.18.0.2, the address of rank 7"));
    assert_non_null(strstr(server.host.reason.text, "memif socket"));
    host_close(&server.host);
    host_close(&client.host);
}

static void an_unknown_device_is_refused(void **state)
{
    (void)state;
    expect_refusal(SETTINGS("GW_DPDK_PORT=net_absent0", ADDRESS), -ENODEV, "net_absent0");
}

static void a_forked_child_is_refused(void **state)
{
    (void)state;
    pid_t child = fork();
    if (child == 0) {
        struct end end;
        open_end(&end, "child", getpid(), "role=server", 10);
        _exit(strstr(end.host.reason.text, "forked") ? 0 : 1);
    }
    assert_int_equal(wait_for(child), 0);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bad_settings_are_named),
        cmocka_unit_test(a_poller_outlives_its_peer),
        cmocka_unit_test(the_program_may_start_dpdk_itself),
        cmocka_unit_test(starting_dpdk_leaves_no_trace),
        cmocka_unit_test(ends_open_in_any_order_again_and_again),
        cmocka_unit_test(packets_fit_the_smaller_buffer),
        cmocka_unit_test(a_port_serves_one_rank),
        cmocka_unit_test(ends_that_do_not_meet_say_so),
        cmocka_unit_test(an_unknown_device_is_refused),
        cmocka_unit_test(a_forked_child_is_refused),
    };
    if (argc != 2 || !mkdtemp(runtime_folder))
        return 2;
    setenv("RUNTIME_DIRECTORY", runtime_folder, 1);
    dpdk = host_load(argv[1]);
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    return rmdir(runtime_folder) == 0 ? failures : 1;
}
