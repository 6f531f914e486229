/* Placing lanes on a host with two nodes of four cores. CPUs n and n + 8 share core n. */
#include "tests/engine/fake_host.h"

#include <errno.h>
#include <gradwire/gradwire.h>
#include <stdio.h>
#include <string.h>

#include "engine/core/placement.h"

enum {
    CORES = 8,
    UNPINNED = -1,
};

static struct gw_placement_request request_for(const char *root, const char *mask, unsigned lanes)
{
    host_write(root, "0-2\n", "/sys/devices/system/node/online");
    host_write(root, "0-3,8-11\n", "/sys/devices/system/node/node0/cpulist");
    host_write(root, "4-7,12-15\n", "/sys/devices/system/node/node1/cpulist");
    host_write(root, "\n", "/sys/devices/system/node/node2/cpulist");
    for (int cpu = 0; cpu < 2 * CORES; cpu++) {
        char siblings[32];
        snprintf(siblings, sizeof siblings, "%d,%d\n", cpu % CORES, cpu % CORES + CORES);
        host_write(root, siblings, "/sys/devices/system/cpu/cpu%d/topology/thread_siblings_list",
                   cpu);
    }
    struct gw_placement_request request = {
        .root = root, .pin = "auto", .lanes = lanes, .first_is_dedicated = true};
    assert_true(gw_mask_parse(mask, &request.mask));
    return request;
}

static struct gw_placement *place(const struct gw_placement_request *request)
{
    struct gw_placement *placement = NULL;
    assert_int_equal(gw_placement_open(request, &placement), 0);
    return placement;
}

static int cpu_of(const struct gw_placement *placement, unsigned lane)
{
    struct gw_cpu_mask mask;
    if (!gw_placement_mask(placement, lane, &mask))
        return UNPINNED;
    assert_int_equal(gw_mask_count(&mask), 1);
    int cpu = 0;
    while (!gw_mask_has(&mask, cpu))
        cpu++;
    return cpu;
}

static void lanes_take_whole_cores_first_and_near_ones_before_far(void **state)
{
    struct gw_placement_request request = request_for(*state, "0-15", 10);
    request.node = 1;
    struct gw_placement *placement = place(&request);
    static const int expected[] = {4, 5, 6, 7, 0, 1, 2, 3, 12, 13};
    for (unsigned lane = 0; lane < 10; lane++) {
        assert_int_equal(cpu_of(placement, lane), expected[lane]);
        assert_int_equal(gw_placement_node(placement, lane), expected[lane] % CORES / 4);
    }
    gw_placement_close(placement);
}

static void the_helper_keeps_off_the_other_lanes_cores(void **state)
{
    struct gw_placement_request request = request_for(*state, "1-15", 3);
    request.first_is_dedicated = false;
    struct gw_placement *placement = place(&request);
    assert_int_equal(cpu_of(placement, 1), 1);
    assert_int_equal(cpu_of(placement, 2), 2);
    struct gw_cpu_mask mask, expected;
    assert_true(gw_placement_mask(placement, 0, &mask) && gw_mask_parse("3,8,11", &expected));
    assert_memory_equal(&mask, &expected, sizeof mask);
    assert_false(gw_placement_approach(placement, 0, 1));
    gw_placement_close(placement);
}

static void a_lane_moves_to_its_nic_while_whole_cores_are_free_there(void **state)
{
    struct gw_placement_request request = request_for(*state, "0-4,12", 3);
    struct gw_placement *placement = place(&request);
    assert_false(gw_placement_approach(placement, 0, -1));
    assert_true(gw_placement_approach(placement, 0, 1));
    assert_int_equal(cpu_of(placement, 0), 4);
    assert_int_equal(gw_placement_node(placement, 0), 1);
    assert_false(gw_placement_approach(placement, 0, 0));
    assert_false(gw_placement_approach(placement, 1, 1));
    assert_false(gw_placement_approach(placement, 2, 0));
    gw_placement_close(placement);
}

static void ranks_that_share_a_mask_never_share_a_cpu(void **state)
{
    struct gw_placement_request request = request_for(*state, "0-6", 2);
    struct gw_placement *first = place(&request), *second = place(&request);
    struct gw_placement *third = place(&request);
    assert_int_equal(cpu_of(first, 0), 0);
    assert_int_equal(cpu_of(first, 1), 1);
    assert_int_equal(cpu_of(second, 0), 3);
    assert_int_equal(cpu_of(second, 1), 4);
    assert_int_equal(cpu_of(third, 0), UNPINNED);
    assert_int_equal(gw_placement_node(third, 0), GW_NO_NODE);
    gw_placement_close(third);
    gw_placement_close(first);
    third = place(&request);
    assert_int_equal(cpu_of(third, 0), 0);
    gw_placement_close(third);
    gw_placement_close(second);
}

static void ranks_that_cannot_see_each_other_start_apart(void **state)
{
    struct gw_placement_request request = request_for(*state, "0-3,8-11", 1);
    for (; request.rank < 2; request.rank++) {
        struct gw_placement *placement = place(&request);
        assert_int_equal(cpu_of(placement, 0), 2 * request.rank);
        gw_placement_close(placement);
    }
}

static int first_cpu_with(struct gw_placement_request request, const char *pin)
{
    request.pin = pin;
    struct gw_placement *placement = place(&request);
    int cpu = cpu_of(placement, 0);
    gw_placement_close(placement);
    return cpu;
}

static void nothing_is_pinned_without_cpus_of_its_own(void **state)
{
    assert_int_equal(first_cpu_with(request_for(*state, "0-1", 2), "auto"), UNPINNED);
    struct gw_placement_request request = request_for(*state, "0-3", 2);
    assert_int_equal(first_cpu_with(request, "off"), UNPINNED);
    host_limit(*state, "400000 100000\n");
    assert_int_equal(first_cpu_with(request, "auto"), 0);
    host_limit(*state, "350000 100000\n");
    assert_int_equal(first_cpu_with(request, "auto"), UNPINNED);
    assert_int_equal(first_cpu_with(request, " 2 - 3, 9"), 2);
}

static void a_bad_list_is_refused_with_its_remedy(void **state)
{
    struct gw_placement_request request = request_for(*state, "0-3", 2);
    static const char *const lists[] = {"on", "1,", "3-1", "-1", "1;2", "1 2", "0-8192", "3-5"};
    for (size_t i = 0; i < sizeof lists / sizeof lists[0]; i++) {
        struct gw_placement *placement;
        request.pin = lists[i];
        assert_int_equal(gw_placement_open(&request, &placement), -EINVAL);
        assert_non_null(strstr(gw_last_error(), i < 7 ? "such as 2,4-7" : "widen the mask"));
    }
}

static void all_pollers_under_a_quota_count_against_it(void **state)
{
    struct gw_placement_request request = request_for(*state, "0-15", 1);
    host_limit(*state, "450000 100000\n");
    struct gw_placement *first = place(&request), *second = place(&request);
    assert_false(gw_placement_lacks_time(first) || gw_placement_lacks_time(second));
    struct gw_placement *third = place(&request);
    assert_true(gw_placement_lacks_time(first) && gw_placement_lacks_time(third));
    gw_placement_close(third);
    assert_false(gw_placement_lacks_time(first));
    gw_placement_close(second);
    gw_placement_close(first);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        HOST_TEST(lanes_take_whole_cores_first_and_near_ones_before_far),
        HOST_TEST(the_helper_keeps_off_the_other_lanes_cores),
        HOST_TEST(a_lane_moves_to_its_nic_while_whole_cores_are_free_there),
        HOST_TEST(ranks_that_share_a_mask_never_share_a_cpu),
        HOST_TEST(ranks_that_cannot_see_each_other_start_apart),
        HOST_TEST(nothing_is_pinned_without_cpus_of_its_own),
        HOST_TEST(a_bad_list_is_refused_with_its_remedy),
        HOST_TEST(all_pollers_under_a_quota_count_against_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
