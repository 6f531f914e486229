/* What the real kernel makes of a communicator's threads and memory. */
#include "tests/engine/fake_host.h"

#include <limits.h>
#include <linux/mempolicy.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "engine/core/cpus.h"
#include "engine/core/lane.h"
#include "engine/core/quota.h"

static bool alone; /* in a network namespace, where no other process claims CPUs */

static gw_comm *open_with(const char *lanes, const char *progress, const char *pin)
{
    gw_comm *comm = NULL;
    setenv("GW_LANES", lanes, 1);
    setenv("GW_PROGRESS", progress, 1);
    setenv("GW_PIN", pin, 1);
    return gw_open(NULL, &comm) == 0 ? comm : NULL;
}

static struct gw_cpu_mask mask_of(const gw_comm *comm, unsigned lane)
{
    struct gw_cpu_mask mask = {0};
    assert_int_equal(
        pthread_getaffinity_np(comm->lanes[lane]->token.thread, sizeof mask, mask.sets), 0);
    return mask;
}

static void skip_because(const char *why)
{
    print_message("skipped: %s\n", why);
    skip();
}

static void threads_are_pinned_within_the_mask_and_the_caller_is_not(void **state)
{
    (void)state;
    struct gw_cpu_mask before, mask;
    assert_true(gw_mask_get(&before));
    if (!alone || gw_mask_count(&before) < 2 || gw_quota_read("").cpus < gw_mask_count(&before))
        skip_because("it needs a network namespace, and two CPUs without a quota");
    for (unsigned lane = 0; lane < 2; lane++) {
        gw_comm *comm = lane ? open_with("2", "caller", "auto") : open_with("1", "threads", "auto");
        assert_non_null(comm);
        mask = mask_of(comm, lane);
        CPU_AND_S(sizeof mask, mask.sets, mask.sets, before.sets);
        assert_int_equal(gw_mask_count(&mask), 1);
        assert_true(gw_mask_get(&mask));
        assert_memory_equal(&mask, &before, sizeof mask);
        assert_int_equal(gw_close(comm), 0);
    }
    gw_comm *comm = open_with("2", "caller", "off");
    mask = mask_of(comm, 1);
    assert_memory_equal(&mask, &before, sizeof mask);
    assert_int_equal(gw_close(comm), 0);

    char name[16];
    int cpu = sched_getcpu();
    snprintf(name, sizeof name, "%d", cpu);
    comm = open_with("1", "threads", name);
    mask = mask_of(comm, 0);
    assert_true(gw_mask_count(&mask) == 1 && gw_mask_has(&mask, cpu));
    assert_int_equal(gw_close(comm), 0);
}

static int policy_at(const void *address)
{
    int policy = -1;
    syscall(SYS_get_mempolicy, &policy, NULL, 0UL, address, address ? MPOL_F_ADDR : 0UL);
    return policy;
}

static void memory_prefers_a_node_unless_the_user_has_a_policy(void **state)
{
    (void)state;
    if (policy_at(NULL) != MPOL_DEFAULT)
        skip_because("memory policies cannot be set here");
    for (int chosen = 0; chosen < 2; chosen++) {
        assert_int_equal(syscall(SYS_set_mempolicy, chosen ? MPOL_LOCAL : MPOL_DEFAULT, NULL, 0UL),
                         0);
        gw_comm *comm = open_with("1", "caller", "auto");
        void *tensor = gw_alloc(comm, 100);
        const void *places[] = {tensor, comm->lanes[0], comm->lanes[0]->cache.arena};
        for (size_t i = 0; i < 3; i++)
            assert_int_equal(policy_at(places[i]), chosen ? MPOL_DEFAULT : MPOL_PREFERRED);
        gw_free(comm, tensor);
        assert_int_equal(gw_close(comm), 0);
    }
    assert_int_equal(syscall(SYS_set_mempolicy, MPOL_DEFAULT, NULL, 0UL), 0);
}

static bool write_to(const char *folder, const char *name, const char *text)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "r+");
    bool written = file && fputs(text, file) >= 0;
    return file && fclose(file) == 0 && written;
}

/* With a quota of one CPU. Not if this process has a quota, which the child would escape. */
static bool make_cgroup(char folder[PATH_MAX])
{
    static const char *const kinds[][3] = {{"/sys/fs/cgroup/cpu", "cpu.cfs_quota_us", "100000"},
                                           {"/sys/fs/cgroup", "cpu.max", "100000 100000"}};
    for (size_t i = 0; i < 2 && isinf(gw_quota_read("").cpus); i++) {
        snprintf(folder, PATH_MAX, "%s/gradwire-test-%d", kinds[i][0], getpid());
        if (mkdir(folder, 0755) != 0)
            continue;
        if (write_to(folder, kinds[i][1], kinds[i][2]))
            return true;
        rmdir(folder);
    }
    return false;
}

/* Three lanes are told never to sleep. Returns the CPU time of an idle 0.3 s, in milliseconds. */
static int idle_in_cgroup(const char *folder)
{
    setenv("GW_SPIN", "1e9", 1);
    gw_comm *comm = write_to(folder, "cgroup.procs", "0") ? open_with("3", "threads", "off") : NULL;
    if (!comm)
        return UINT8_MAX;
    clock_t before = clock();
    usleep(300000);
    uint64_t used = (uint64_t)(clock() - before) * 1000 / CLOCKS_PER_SEC;
    gw_close(comm);
    return (int)gw_min(used, UINT8_MAX);
}

static void pollers_do_not_burn_a_small_quota(void **state)
{
    (void)state;
    char folder[PATH_MAX];
    if (!make_cgroup(folder))
        skip_because("it needs the right to make a cgroup");
    pid_t child = fork();
    if (child == 0)
        _exit(idle_in_cgroup(folder));
    int status = -1;
    waitpid(child, &status, 0);
    assert_int_equal(rmdir(folder), 0);
    assert_true(WIFEXITED(status));
    assert_in_range(WEXITSTATUS(status), 0, 30);
}

int main(void)
{
    alone = unshare(CLONE_NEWNET) == 0 || unshare(CLONE_NEWUSER | CLONE_NEWNET) == 0;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pollers_do_not_burn_a_small_quota),
        cmocka_unit_test(threads_are_pinned_within_the_mask_and_the_caller_is_not),
        cmocka_unit_test(memory_prefers_a_node_unless_the_user_has_a_policy),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
