/* Sharing out CPUs, on machines of many shapes. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "cli/cores.h"

enum {
    CPUS_MAX = 64
};

/* Each digit is one physical core's number of hardware threads. A slash starts a new node. */
static const char *const shapes[] = {"1",      "11",   "2",    "2222", "1111111",
                                     "222211", "1212", "4444", "813"};

static struct cores make_machine(const char *shape, struct gw_cpu *cpus)
{
    struct cores cores = {cpus, 0};
    for (int core = 0, node = 0; shape[core]; core++) {
        node += shape[core] == '/';
        for (int thread = 0; thread < shape[core] - '0'; thread++)
            cpus[cores.count++] =
                (struct gw_cpu){.id = core + 16 * thread, .node = node, .core = core};
    }
    return cores;
}

static void check_shares(const struct cores *cores, int ranks)
{
    int physical = cores_physical(cores);
    int next = 0;
    for (int rank = 0; rank < ranks; rank++) {
        struct core_share share = cores_share(cores, rank, ranks, 1);
        assert_int_equal(share.first, next);
        assert_true(share.count > 0);
        next += share.count;
        int spanned = cores->cpus[next - 1].core - cores->cpus[share.first].core + 1;
        if (ranks > physical) {
            assert_int_equal(spanned, 1);
            continue;
        }
        assert_in_range(spanned, physical / ranks, (physical + ranks - 1) / ranks);
        assert_true(next == cores->count || cores->cpus[next].core != cores->cpus[next - 1].core);
    }
    assert_int_equal(next, cores->count);
}

static void shares_cover_every_cpu_once_and_keep_cores_whole(void **state)
{
    (void)state;
    for (size_t i = 0; i < sizeof shapes / sizeof shapes[0]; i++) {
        struct gw_cpu cpus[CPUS_MAX];
        struct cores cores = make_machine(shapes[i], cpus);
        for (int ranks = 1; ranks <= cores.count; ranks++)
            check_shares(&cores, ranks);
    }
}

static void no_core_is_crowded_while_another_has_room(void **state)
{
    (void)state;
    struct gw_cpu cpus[CPUS_MAX];
    struct cores cores = make_machine("4144", cpus);
    int tenants[4] = {0};
    for (int rank = 0; rank < 8; rank++)
        tenants[cpus[cores_share(&cores, rank, 8, 1).first].core]++;
    assert_memory_equal(tenants, ((int[]){3, 1, 2, 2}), sizeof tenants);
}

static void too_many_ranks_all_get_everything(void **state)
{
    (void)state;
    struct gw_cpu cpus[CPUS_MAX];
    struct cores cores = make_machine("22", cpus);
    assert_int_equal(cores_physical(&cores), 2);
    assert_int_equal(cores_share(&cores, 4, 5, 1).first, 0);
    assert_int_equal(cores_share(&cores, 4, 5, 1).count, 4);
    assert_true(cores_pin(&(struct cores){0}, 0, 1, 1));
}

static void check_wide_shares(const struct cores *cores, int ranks, int width)
{
    int on_node[4] = {0}, room = 0, next = 0;
    for (int i = 0; i < cores->count; i++)
        room += ++on_node[cores->cpus[i].node] % width == 0;
    for (int rank = 0; rank < ranks; rank++) {
        struct core_share share = cores_share(cores, rank, ranks, width);
        assert_true(share.first >= next && share.count >= width);
        next = share.first + share.count;
        assert_true(next <= cores->count);
        if (ranks <= room)
            assert_int_equal(cores->cpus[share.first].node, cores->cpus[next - 1].node);
    }
}

static void each_rank_has_cpus_for_its_lanes_on_one_node(void **state)
{
    (void)state;
    static const char *const hosts[] = {"2222/2222", "111/111", "222/11/4444", "2/2/2/2", "813"};
    for (size_t i = 0; i < sizeof hosts / sizeof hosts[0]; i++) {
        struct gw_cpu cpus[CPUS_MAX];
        struct cores cores = make_machine(hosts[i], cpus);
        for (int width = 1; width <= 5; width++) {
            for (int ranks = 1; ranks <= cores.count / width; ranks++)
                check_wide_shares(&cores, ranks, width);
            assert_int_equal(cores_share(&cores, 0, cores.count / width + 1, width).count,
                             cores.count);
        }
    }
}

static void ranks_are_spread_over_the_nodes(void **state)
{
    (void)state;
    struct gw_cpu cpus[CPUS_MAX];
    struct cores cores = make_machine("2222/2222", cpus);
    for (int ranks = 2; ranks <= 8; ranks += 2)
        for (int rank = 0; rank < ranks; rank++)
            assert_int_equal(cpus[cores_share(&cores, rank, ranks, 2).first].node,
                             rank >= ranks / 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(shares_cover_every_cpu_once_and_keep_cores_whole),
        cmocka_unit_test(no_core_is_crowded_while_another_has_room),
        cmocka_unit_test(each_rank_has_cpus_for_its_lanes_on_one_node),
        cmocka_unit_test(ranks_are_spread_over_the_nodes),
        cmocka_unit_test(too_many_ranks_all_get_everything),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
