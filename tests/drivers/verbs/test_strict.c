/* What Soft-RoCE cannot show, on the strict provider: InfiniBand, several NICs, an old kernel. */
#include <errno.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "drivers/verbs/link.h"
#include "tests/drivers/verbs/placement.h"
#include "tests/drivers/verbs/strict/strict.h"

enum {
    FROM = HOST_REGIONS,
    TO
};

static struct gw_reason why;

static int check(const char *devices)
{
    host_reset_settings();
    host_set("GW_VERBS_DEVICE", devices);
    struct gw_device_config config = host_config();
    return gw_module_driver()->check(&config, &why);
}

static void ports_are_chosen_and_described(void **state)
{
    (void)state;
    assert_int_equal(check(""), 0);
    assert_says(why.text, "strict_ib0 port 2, InfiniBand LID 7, GID index 0, MTU 2048, 100 Gbit/s");
    assert_int_equal(check("strict_roce0,strict_ib1:1"), 0);
    assert_says(why.text, "strict_roce0 port 1, RoCE v2 192.0.2.1, GID index 5, MTU 1024");
    assert_says(why.text, "; strict_ib1 port 1");
    assert_int_equal(check("strict_ib1,strict_ib0:1"), -ENETDOWN);
    assert_says(why.text, "strict_ib0 port 1 waits for a subnet manager");
    assert_int_equal(check("strict_ib1,mlx5_0"), -ENODEV);

    const char *malformed[] = {",",   "a,",    "a,,b", "a b", "a:",
                               "a:0", "a:256", "a:1x", ":1",  "a,a,a,a,a,a,a,a,a,a,a,a,a,a,a,a,a"};
    for (size_t i = 0; i < sizeof malformed / sizeof *malformed; i++) {
        assert_int_equal(check(malformed[i]), -EINVAL);
        assert_says(why.text, "as in mlx5_0,mlx5_1:2");
    }
}

static void the_port_on_the_ranks_node_is_chosen(void **state)
{
    (void)state;
    cpu_set_t before, one;
    unsigned cpu, node;
    assert_int_equal(sched_getaffinity(0, sizeof before, &before) | getcpu(&cpu, &node), 0);
    CPU_ZERO(&one);
    CPU_SET(cpu, &one);
    assert_int_equal(sched_setaffinity(0, sizeof one, &one), 0);
    if (access("/sys/devices/system/node", F_OK) != 0) {
        print_message("skipped: this kernel has no NUMA\n");
        skip();
    }
    char root[] = "/tmp/gradwire-sysfs-XXXXXX", paths[3][100];
    strict_host.sysfs = mkdtemp(root);
    snprintf(paths[0], sizeof *paths, "%s/strict_ib1", root);
    snprintf(paths[1], sizeof *paths, "%s/strict_ib1/device", root);
    snprintf(paths[2], sizeof *paths, "%s/strict_ib1/device/numa_node", root);
    assert_int_equal(mkdir(paths[0], 0700) || mkdir(paths[1], 0700), 0);

    char own[16];
    snprintf(own, sizeof own, "%u\n", node);
    const char *contents[] = {own, "-1\n", "", "node\n", "99999999999999999999\n", "30000\n"};
    for (size_t i = 0; i < sizeof contents / sizeof *contents; i++) {
        FILE *file = fopen(paths[2], "w");
        fputs(contents[i], file);
        fclose(file);
        assert_int_equal(check(""), 0);
        assert_says(why.text, i == 0 ? "strict_ib1" : "strict_ib0");
    }
    assert_int_equal(remove(paths[2]) || remove(paths[1]) || remove(paths[0]) || remove(root), 0);
    strict_host.sysfs = NULL;
    assert_int_equal(sched_setaffinity(0, sizeof before, &before), 0);
}

static void lanes_take_the_listed_ports_in_turn(void **state)
{
    (void)state;
    host_set("GW_VERBS_DEVICE", "strict_ib1,strict_roce0");
    host_open_sides();
    assert_says(host_warning.text, "only 1 of the 2 ports");

    struct gw_device_config config = host_config();
    struct gw_device *device;
    config.lanes = 4;
    assert_int_equal(driver->device_open(&config, &device, &why), 0);
    for (unsigned lane = 0; lane < config.lanes; lane++) {
        struct gw_queue *queue;
        assert_int_equal(driver->queue_open(device, lane, NULL, NULL, &queue, &why), 0);
        assert_string_equal(((struct gw_verbs_queue *)queue)->device->name,
                            lane % 2 ? "strict_roce0" : "strict_ib1");
        driver->queue_close(queue);
    }
    driver->device_close(device);

    host_reset_settings();
    host_set("GW_VERBS_DEVICE", "strict_ib1,strict_ib0:1");
    assert_int_equal(driver->device_open(&config, &device, &why), -ENETDOWN);
}

static void frames_cross_between_any_two_ports(void **state)
{
    const char *pairs[][2] = {{"strict_ib0", "strict_ib0"},
                              {"strict_ib1", "strict_ib0"},
                              {"strict_roce0", "strict_roce0"}};
    for (size_t i = 0; i < sizeof pairs / sizeof *pairs; i++) {
        sides[0].device_name = pairs[i][0];
        sides[1].device_name = pairs[i][1];
        host_exchange_at_random(host_connect(0), 1500);
        struct gw_region from = own_memory(FROM, GW_PLACED_MAX, 1),
                         to = own_memory(TO, GW_PLACED_MAX, 2);
        /* More links than one completion queue of the InfiniBand devices has room for. */
        for (unsigned link = 1; link < HOST_ENDS; link++)
            place_whole(host_connect(link), &from, &to);
        own_memory_free(&from);
        own_memory_free(&to);
        host_close_sides(state);
    }
}

static void a_dead_peer_is_reported_from_the_valid_fields(void **state)
{
    (void)state;
    struct end *end = host_connect(0);
    end_send(end, 10, true);
    end_settle(end);
    end_close(end->other);
    end_send(end, 10, false);
    end_send(end, 5000, true);
    UNTIL(end->broken.text[0]);
    assert_says(end->broken.text, "retry counter exceeded");
    assert_int_equal(end->returned, 1);
}

static void a_roce_path_is_sought_again_for_a_bounded_time(void **state)
{
    (void)state;
    sides[0].device_name = sides[1].device_name = "strict_roce0";
    strict_host.arp_losses = 2;
    struct end *end = host_connect(0);
    end_send(end, 10, true);
    end_settle(end);

    /* Once one search has failed, the lane does not wait as long for each further peer. */
    sides[0].config.peer_timeout = 400 * 1000 * 1000;
    for (unsigned i = 1; i <= 2; i++) {
        struct end *near = &sides[0].ends[i], *far = &sides[1].ends[i];
        assert_int_equal(end_open(near, &why) | end_open(far, &why), 0);
        struct gw_note hello = {.data = far->notes[0], .bytes = far->note_bytes[0]};
        strict_host.arp_losses = 1000;
        assert_int_equal(driver->hear(near->link, &hello, &why), -ETIMEDOUT);
        assert_says(why.text, "finds no path to RoCE v2 192.0.2.1");
        assert_in_range(1000 - strict_host.arp_losses, 1, i == 1 ? 41 : 1);
    }
}

static void short_of_locked_memory_a_write_is_copied(void **state)
{
    (void)state;
    struct end *end = host_connect(0);
    struct gw_region from = own_memory(FROM, GW_PLACED_MAX - 5, 1),
                     to = own_memory(TO, GW_PLACED_MAX, 2);
    struct gw_target target;
    strict_host.locked_max = strict_host.locked + to.bytes;
    strict_host.written = 0;
    for (int i = 0; i < 3; i++) {
        from.base[i]++;
        place_whole(end, &from, &to);
    }
    assert_int_equal(strict_host.written, 3 * from.bytes);
    assert_false(driver->expose(end->link, &from, from.base, from.bytes, &target));
    assert_int_equal(host_warnings, 1);
    assert_says(host_warning.text, "copying instead");

    /* A new region with that index gets a new try at once. */
    strict_host.locked_max = 0;
    driver->forget(sides[0].device, &from);
    assert_true(driver->expose(end->link, &from, from.base, from.bytes, &target));
    own_memory_free(&from);
    own_memory_free(&to);
}

static void an_exposed_region_is_not_pinned_again_for_sending(void **state)
{
    (void)state;
    struct end *end = host_connect(0);
    struct gw_region from = own_memory(FROM, 5000, 0), to = own_memory(TO, 5000, 0);
    size_t before = strict_host.locked;
    place_whole(end, &from, &to);
    place_whole(end->other, &to, &from);
    assert_int_equal(strict_host.locked - before, 3 * 5000);
    own_memory_free(&from);
    own_memory_free(&to);
    assert_int_equal(strict_host.locked, before);
}

static bool a_child_has(const void *address)
{
    pid_t child = fork();
    if (child == 0) {
        uintptr_t page = (uintptr_t)address - (uintptr_t)address % (size_t)getpagesize();
        _exit(msync((void *)page, 1, MS_ASYNC) != 0);
    }
    int status = -1;
    assert_int_equal(waitpid(child, &status, 0), child);
    return status == 0;
}

static void an_old_kernel_hides_only_whole_pages_of_the_program(void **state)
{
    (void)state;
    strict_host.old_kernel = true;
    struct end *end = host_connect(0);
    struct gw_region from = own_memory(FROM, 5000, 16), to = own_memory(TO, 1 << 16, 0);
    end_send(end, 5000, true);
    place_whole(end, &from, &to);
    assert_says(host_warning.text, "give gw_register whole pages");
    assert_true(a_child_has(from.base));
    assert_true(a_child_has(sides[0].source.base));
    assert_false(a_child_has(to.base));
    own_memory_free(&from);
    own_memory_free(&to);
}

static int restore_host(void **state)
{
    host_close_sides(state);
    strict_host.old_kernel = false;
    strict_host.locked_max = 0;
    strict_host.arp_losses = 0;
    return 0;
}

#define TEST(name) cmocka_unit_test_teardown(name, restore_host)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(ports_are_chosen_and_described),
        TEST(the_port_on_the_ranks_node_is_chosen),
        TEST(lanes_take_the_listed_ports_in_turn),
        TEST(frames_cross_between_any_two_ports),
        TEST(a_dead_peer_is_reported_from_the_valid_fields),
        TEST(a_roce_path_is_sought_again_for_a_bounded_time),
        TEST(short_of_locked_memory_a_write_is_copied),
        TEST(an_exposed_region_is_not_pinned_again_for_sending),
        TEST(an_old_kernel_hides_only_whole_pages_of_the_program),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    return failures + run_placement_tests();
}
