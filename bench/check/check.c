/* The tests in their order, and this rank's report of them. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "bench/check/state.h"
#include "bench/check/verdict.h"
#include "bench/host/counters.h"

/* All links come up at once, so all that are broken time out at once. */
static void greet(struct check *check)
{
    char *own = check->peers[check->rank].host;
    gethostname(own, HOST_NAME_MAX);
    check_tell_all(check, CHECK_HELLO, own, HOST_NAME_MAX, check->peers->host,
                   sizeof *check->peers);
}

static double test_direction(struct check *check, int peer, bool receives)
{
    check->peers[peer].is_source = receives;
    check->peers[peer].is_sink = !receives;
    check->peers[peer].weight = 1;
    return check_traffic(check);
}

static void test_pair(struct check *check, int peer)
{
    check->peers[peer].latency = check_latency(check, peer);
    bool receives_first = check->rank > peer;
    double first = test_direction(check, peer, receives_first);
    double second = test_direction(check, peer, !receives_first);
    check->peers[peer].gbps = receives_first ? first : second;
}

/*
 * A round-robin tournament on an odd number of seats: those that add up to the round meet, and the
 * one left over meets the last rank, if that has no seat.
 */
static void test_pairs(struct check *check)
{
    int seats = check->size - 1 + check->size % 2;
    for (int round = 0; round < seats; round++) {
        int left_over = (round % 2 ? round + seats : round) / 2;
        int peer = check->rank == seats       ? left_over
                   : check->rank == left_over ? seats
                                              : (round - check->rank + seats) % seats;
        if (peer < check->size && check_reaches(check, peer))
            test_pair(check, peer);
    }
}

static bool is_across_network(const struct check *check, int peer)
{
    const char *driver = gw_peer_driver(check->comm, peer);
    return check_reaches(check, peer) && driver && strcmp(driver, "shm") != 0;
}

/*
 * Under load each sender gets a share that suits its link, so that one slow link does not show as
 * a slow rank. Shared memory would flatter the NIC, and counts only where there is no network.
 */
static void weigh_senders(struct check *check)
{
    bool has_network = false;
    for (int i = 0; i < check->size; i++)
        has_network |= is_across_network(check, i);
    double best = 0;
    for (int i = 0; i < check->size; i++) {
        struct check_peer *peer = &check->peers[i];
        bool counts = has_network ? is_across_network(check, i) : check_reaches(check, i);
        peer->weight = counts ? peer->gbps : 0;
        best = peer->weight > best ? peer->weight : best;
    }
    for (int i = 0; best > 0 && i < check->size; i++)
        check->peers[i].weight /= best;
}

/* Receive from all, and also send to all if `sends`. */
static json_t *test_load(struct check *check, bool sends)
{
    int senders = 0;
    for (int i = 0; i < check->size; i++) {
        struct check_peer *peer = &check->peers[i];
        peer->is_source = check_reaches(check, i);
        peer->is_sink = peer->is_source && sends;
        senders += peer->is_source && peer->weight > 0;
    }
    double gbps = check_traffic(check);
    return json_pack("{si sf}", "senders", senders, "gbps", gbps);
}

static json_t *test_incast(struct check *check)
{
    json_t *result = NULL;
    for (int target = 0; target < check->size; target++) {
        if (target == check->rank) {
            result = test_load(check, false);
        } else {
            check->peers[target].is_sink = true;
            check_traffic(check);
        }
    }
    return result;
}

/* Such as "mlx5_0:1+mlx5_1:1", where the lanes use several. */
static json_t *devices_to(const struct check *check, int peer)
{
    char names[256] = "";
    const char *name;
    for (int lane = 0; (name = gw_peer_device(check->comm, peer, lane)); lane++) {
        bool is_new = true;
        for (int earlier = 0; earlier < lane; earlier++)
            is_new &= strcmp(name, gw_peer_device(check->comm, peer, earlier)) != 0;
        size_t used = strlen(names);
        if (is_new)
            snprintf(names + used, sizeof names - used, "%s%s", used ? "+" : "", name);
    }
    return fact_from_text(names[0] ? names : NULL);
}

static json_t *describe_links(const struct check *check)
{
    json_t *links = json_array();
    for (int i = 0; i < check->size; i++) {
        const struct check_peer *peer = &check->peers[i];
        json_t *link =
            json_pack("{so so sI}", "driver", fact_from_text(gw_peer_driver(check->comm, i)),
                      "device", devices_to(check, i), "wrong", (json_int_t)peer->wrong);
        if (peer->error) {
            json_object_set_new(link, "error", fact_from_text(peer->error));
            json_object_set_new(link, "host", fact_from_text(peer->host[0] ? peer->host : NULL));
        } else {
            json_object_set_new(link, "gbps", json_real(peer->gbps));
            json_object_set_new(link, "latency_us", json_real(peer->latency * 1e6));
        }
        json_array_append_new(links, link);
    }
    return links;
}

static json_t *run_tests(struct check *check)
{
    json_t *before = counters_read();
    greet(check);
    test_pairs(check);
    weigh_senders(check);
    json_t *incast = test_incast(check);
    json_t *all_to_all = test_load(check, true);
    json_t *after = counters_read();
    json_t *report = json_pack("{si so so so so so}", "rank", check->rank, "host",
                               fact_from_text(check->peers[check->rank].host), "links",
                               describe_links(check), "incast", incast, "all_to_all", all_to_all,
                               "counters", counters_risen(before, after));
    json_decref(before);
    json_decref(after);
    return report;
}

/* With the counters, which would otherwise be missing where they matter most. */
static void say_cut_off(const struct check *check, const json_t *reports)
{
    size_t reached = json_array_size(reports);
    const char *cause = "";
    for (int i = check->size - 1; i >= 0; i--)
        cause = check->peers[i].error ? check->peers[i].error : cause;
    fprintf(stderr, "gradwire bench: rank %d on %s is cut off from %zu of the %d ranks: %s\n",
            check->rank, check->peers[check->rank].host, (size_t)check->size - reached, check->size,
            cause);
    FACT_EACH (report, reports)
        FACT_EACH (counter, json_object_get(report, "counters"))
            fprintf(stderr, "gradwire bench: %s, %s: %s +%lld\n", fact_text(report, "host"),
                    fact_text(counter, "device"), fact_text(counter, "counter"),
                    fact_integer(counter, "rise"));
}

/* Launchers end a job when a rank fails, so a few that are cut off let the others finish first. */
static void outlast_the_others(const struct check *check)
{
    double timeout = strtod(gw_setting_value(NULL, "GW_PEER_TIMEOUT", NULL), NULL);
    double tests = 3.0 * check->size + 1;
    sleep((unsigned)(timeout + 2 * tests * check->options->seconds + 1));
}

/* On the root of a tree. Of a job that has fallen apart, rank 0 and a majority print. */
static bool conclude(const struct check *check, const json_t *reports)
{
    bool is_majority = 2 * json_array_size(reports) > (size_t)check->size;
    bool passed = false;
    if (is_majority || check->rank == 0) {
        json_t *records = check_judge(reports, check->size, check->options);
        check_print(records, check->options);
        passed = json_is_true(
            json_object_get(json_array_get(records, json_array_size(records) - 1), "passed"));
        json_decref(records);
        fflush(stdout);
    }
    if (!is_majority)
        say_cut_off(check, reports);
    if (!is_majority && check->size > 2)
        outlast_the_others(check);
    return passed;
}

static bool test_and_report(struct check *check)
{
    json_t *reports = json_pack("[o]", run_tests(check));
    struct check_tree tree;
    bool passed = false;
    if (check_tree_grow(check, &tree)) {
        check_tree_gather(check, &tree, reports);
        passed = check_tree_spread(check, &tree, tree.parent < 0 && conclude(check, reports));
        free(tree.is_child);
    } else {
        fprintf(stderr, "gradwire bench: rank %d ran out of memory\n", check->rank);
    }
    json_decref(reports);
    return passed;
}

static bool prepare(struct check *check)
{
    if (check->size < 2) {
        fputs("gradwire bench: check needs at least 2 ranks; add -n 2 or use a launcher\n", stderr);
        return false;
    }
    /* The kernel grants more than it has, and then kills whoever touches it. */
    size_t installed = (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE);
    check->peers = calloc((size_t)check->size, sizeof *check->peers);
    if (check->peers && check->options->bytes <= installed / 2 && check_traffic_open(check))
        return true;
    fprintf(stderr,
            "gradwire bench: rank %d has no room for two buffers of %zu bytes; lower --size\n",
            check->rank, check->options->bytes);
    return false;
}

bool check_run(const struct check_options *options)
{
    struct check check = {.options = options};
    if (gw_open(NULL, &check.comm) < 0) {
        fprintf(stderr, "gradwire bench: %s\n", gw_last_error());
        return false;
    }
    check.rank = gw_rank(check.comm);
    check.size = gw_size(check.comm);
    bool passed = prepare(&check) && test_and_report(&check);
    check_traffic_close(&check);
    for (int i = 0; check.peers && i < check.size; i++)
        free(check.peers[i].error);
    free(check.peers);
    if (gw_close(check.comm) < 0 && passed) {
        fprintf(stderr, "gradwire bench: rank %d: %s\n", check.rank, gw_last_error());
        return false;
    }
    return passed;
}
