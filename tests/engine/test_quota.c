/* Finding the CPU quota, as hosts and containers lay out their cgroups. */
#include "tests/engine/fake_host.h"

#include <math.h>

#include "engine/core/quota.h"

static void the_tightest_of_nested_limits_counts(void **state)
{
    host_limit(*state, "250000 100000\n");
    struct gw_quota job = gw_quota_read(*state);
    assert_true(job.cpus == 2.5);
    host_write(*state, "125000 50000\n", "/sys/fs/cgroup/job/step/cpu.max");
    assert_int_equal(gw_quota_read(*state).group, job.group);
    host_write(*state, "25000 50000\n", "/sys/fs/cgroup/job/step/cpu.max");
    assert_true(gw_quota_read(*state).cpus == 0.5);
    assert_int_not_equal(gw_quota_read(*state).group, job.group);
}

static void a_cgroup_namespace_has_its_limit_at_the_top(void **state)
{
    host_limit(*state, "100000 100000\n");
    host_write(*state, "0::/\n", "/proc/self/cgroup");
    host_write(*state, "300000 100000\n", "/sys/fs/cgroup/cpu.max");
    assert_true(gw_quota_read(*state).cpus == 3);
    host_write(*state, "0::/../other\n", "/proc/self/cgroup");
    assert_true(isinf(gw_quota_read(*state).cpus));
}

static void limit_v1(const char *root, const char *folder, const char *quota)
{
    host_write(root, quota, "%s/cpu.cfs_quota_us", folder);
    host_write(root, "100000\n", "%s/cpu.cfs_period_us", folder);
}

static void version_1_is_found_beside_version_2_and_in_a_branch(void **state)
{
    host_write(*state, "5:cpuset:/x\n4:cpu,cpuacct:/pods/a:b/inner\n0::/y\n", "/proc/self/cgroup");
    host_write(*state,
               "30 22 0:26 / /unified rw - cgroup2 cgroup2 rw\n"
               "31 22 0:27 / /cpuset rw - cgroup cgroup rw,cpuset\n"
               "32 22 0:28 /pods/a /other rw - cgroup cgroup rw,cpu,cpuacct\n"
               "33 22 0:28 /pods/a:b /my\\040cpu rw master:3 - cgroup cgroup rw,cpu,cpuacct\n",
               "/proc/self/mountinfo");
    limit_v1(*state, "/cpuset", "1000\n");
    limit_v1(*state, "/other", "1000\n");
    limit_v1(*state, "/my cpu/inner", "-1\n");
    assert_true(isinf(gw_quota_read(*state).cpus));
    limit_v1(*state, "/my cpu", "150000\n");
    assert_true(gw_quota_read(*state).cpus == 1.5);
}

static void what_cannot_be_read_is_no_limit(void **state)
{
    assert_true(isinf(gw_quota_read(*state).cpus));
    static const char *const limits[] = {"max 100000\n", "", "5", "5 0", "-5 10", "x y"};
    for (size_t i = 0; i < sizeof limits / sizeof limits[0]; i++) {
        host_limit(*state, limits[i]);
        assert_true(isinf(gw_quota_read(*state).cpus));
    }
    host_limit(*state, "100000 100000\n");
    host_write(*state, "\n - \n1 - cgroup2\n1 2 3 / - cgroup2 x\n", "/proc/self/mountinfo");
    assert_true(isinf(gw_quota_read(*state).cpus));
    host_write(*state, "\n0\n0:\n1:cpu:/a", "/proc/self/cgroup");
    host_write(*state, "1 2 3 / /x - cgroup\n", "/proc/self/mountinfo");
    assert_true(isinf(gw_quota_read(*state).cpus));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        HOST_TEST(the_tightest_of_nested_limits_counts),
        HOST_TEST(a_cgroup_namespace_has_its_limit_at_the_top),
        HOST_TEST(version_1_is_found_beside_version_2_and_in_a_branch),
        HOST_TEST(what_cannot_be_read_is_no_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
