/* The counters of each peer and lane. */
#include <stdlib.h>
#include <string.h>

#include "tests/conformance/cases.h"
#include "tests/support/averaging.h"
#include "tests/support/coding.h"

enum {
    HEADER_BYTES = 40
};

static uint64_t on_lane(struct rank *r, int peer, int lane, const char *name)
{
    uint64_t value;
    check_context("%s of peer %d on lane %d", name, peer, lane);
    OK(gw_peer_counter(r->comm, peer, lane, name, &value));
    return value;
}

static uint64_t of_peer(struct rank *r, int peer, const char *name)
{
    return on_lane(r, peer, GW_ANY_LANE, name);
}

/* The case's time limit ends the wait. */
static void await_at_least(struct rank *r, int peer, const char *name, uint64_t least)
{
    uint64_t value = 0;
    check_step(name);
    while (gw_peer_counter(r->comm, peer, GW_ANY_LANE, name, &value) != 0 || value < least)
        sleep_seconds(0.001);
}

static int lane_count(void)
{
    return (int)strtol(gw_setting_value(NULL, "GW_LANES", NULL), NULL, 10);
}

static void check_sums(struct rank *r, const char *name)
{
    uint64_t sum = 0, whole;
    for (int peer = 0; peer < r->size; peer++)
        for (int lane = 0; lane < lane_count(); lane++)
            sum += on_lane(r, peer, lane, name);
    OK(gw_counter(r->comm, name, &whole));
    EQUAL(sum, whole);
    EQUAL(of_peer(r, GW_ANY_PEER, name), whole);
}

static void counters_tell_peers_and_lanes_apart(struct rank *r)
{
    size_t large = striped(LARGE_BYTES / 4) * 4;
    SEND(r, r->id, 1, 100, 0);
    RECEIVE(r, r->id, 1, 100, 0);
    if (r->id == 0) {
        SEND(r, 1, 1, 100, 1);
        SEND(r, 1, 1, 7, 2);
        SEND(r, 2, 1, large, 3);
    } else if (r->id == 1) {
        RECEIVE(r, 0, 1, 100, 1);
        RECEIVE(r, 0, 1, 7, 2);
    } else {
        RECEIVE(r, 0, 1, large, 3);
    }
    MEET(r);
    EQUAL(of_peer(r, r->id, "frames_sent"), 0);
    if (r->id == 0) {
        EQUAL(of_peer(r, 1, "frames_sent"), 2);
        EQUAL(of_peer(r, 1, "raw_bytes_sent"), 107);
        EQUAL(of_peer(r, 1, "wire_bytes_sent"), 107 + 2 * HEADER_BYTES);
        EQUAL(of_peer(r, 1, "frames_received"), 0);
        EQUAL(of_peer(r, 2, "raw_bytes_sent"), large);
        EQUAL(on_lane(r, 2, 0, "raw_bytes_sent") < large, lane_count() > 1);
        EQUAL(of_peer(r, GW_ANY_PEER, "raw_bytes_received"), 0);
    } else {
        EQUAL(of_peer(r, 0, "raw_bytes_received"), r->id == 1 ? 107 : large);
        EQUAL(of_peer(r, 3 - r->id, "frames_received"), 0);
    }
    uint64_t wire = r->id == 0 ? of_peer(r, 2, "wire_bytes_sent") : 0;
    if (r->id == 2)
        wire = of_peer(r, 0, "wire_bytes_received");
    if (r->id == 0)
        atomic_store(&r->board->seats[0].value, wire);
    MEET(r);
    CHECK(r->id != 2 || (wire > large && wire == atomic_load(&r->board->seats[0].value)));
    for (size_t i = 0; strcmp(gw_peer_counter_name(i), "retransmits") != 0; i++)
        check_sums(r, gw_peer_counter_name(i));
    MEET(r);
}

static void counters_number_peers_as_their_group_does(struct rank *r)
{
    gw_comm *group;
    uint64_t before, after, all;
    OK(gw_split(r->comm, r->id == 0 ? GW_NO_GROUP : 0, -r->id, &group));
    if (group) {
        int other = 1 - gw_rank(group);
        OK(gw_peer_counter(group, other, GW_ANY_LANE, "raw_bytes_sent", &before));
        OK(gw_send(group, other, 1, "abc", 3));
        OK(gw_peer_counter(group, other, GW_ANY_LANE, "raw_bytes_sent", &after));
        OK(gw_peer_counter(group, GW_ANY_PEER, GW_ANY_LANE, "raw_bytes_sent", &all));
        EQUAL(after, before + 3);
        EQUAL(all, after);
        EQUAL(of_peer(r, 3 - r->id, "raw_bytes_sent"), after);
    }
    MEET(r);
    OK(gw_close(group));
}

static void counters_refuse_bad_arguments(struct rank *r)
{
    uint64_t value = 7;
    RETURNS(gw_peer_counter(NULL, 0, 0, "stalls", &value), -EINVAL);
    RETURNS(gw_peer_counter(r->comm, r->size, 0, "stalls", &value), -EINVAL);
    RETURNS(gw_peer_counter(r->comm, -2, 0, "stalls", &value), -EINVAL);
    RETURNS(gw_peer_counter(r->comm, 0, lane_count(), "stalls", &value), -EINVAL);
    RETURNS(gw_peer_counter(r->comm, 0, -2, "stalls", &value), -EINVAL);
    RETURNS(gw_peer_counter(r->comm, 0, 0, NULL, &value), -EINVAL);
    RETURNS(gw_peer_counter(r->comm, 0, 0, "stalls", NULL), -EINVAL);
    RETURNS(gw_peer_counter(r->comm, 0, 0, "stall", &value), -ENOENT);
    RETURNS(gw_peer_counter(r->comm, r->next, 0, "rtt_ns", &value), -ENODATA);
    EQUAL(value, 7);
    CHECK(!gw_peer_driver(r->comm, r->next));
    MEET(r);
}

/* ---- Compression ---- */

struct bytes {
    uint64_t raw_sent, raw_received, wire_sent, wire_received;
};

static struct bytes bytes_now(struct rank *r)
{
    MEET(r);
    struct bytes now = {
        of_peer(r, r->next, "raw_bytes_sent"), of_peer(r, r->next, "raw_bytes_received"),
        of_peer(r, r->next, "wire_bytes_sent"), of_peer(r, r->next, "wire_bytes_received")};
    MEET(r);
    return now;
}

/* Each way, `raw` bytes went as this share of them. */
static void check_since(struct rank *r, struct bytes before, size_t raw, double share)
{
    struct bytes now = bytes_now(r);
    EQUAL(now.raw_sent - before.raw_sent, raw);
    EQUAL(now.raw_received - before.raw_received, raw);
    uint64_t wire[] = {now.wire_sent - before.wire_sent, now.wire_received - before.wire_received};
    for (size_t i = 0; i < COUNT_OF(wire); i++) {
        double seen = (double)wire[i] / (double)raw;
        CHECK_THAT(seen > share && seen < share + 0.02, "the share is %.3f", seen);
    }
}

static void counters_show_compression(struct rank *r)
{
    static const struct {
        const char *name;
        double share;
    } codecs[] = {{"none", 1}, {"bf16", 0.5}, {"int8", 0.25}};
    size_t count = striped(70001), raw = count * sizeof(float);
    struct buffer x = tensor_of(r, r->id, count, GW_F32, 1);
    for (size_t i = 0; i < COUNT_OF(codecs); i++) {
        gw_gossip *gossip;
        gw_coder *coder = coder_of(r, codecs[i].name);
        OK(gw_gossip_open(r->comm, "ring", codecs[i].name, count, GW_F32, &gossip));
        struct bytes before = bytes_now(r);
        OK(gw_gossip_average(gossip, x.data));
        check_since(r, before, raw, codecs[i].share);

        before = bytes_now(r);
        OK(gw_coded_allreduce(coder, x.data, x.data, count, GW_F32, GW_MEAN));
        check_since(r, before, raw, codecs[i].share);

        before = bytes_now(r);
        for (int root = 0; root < 2; root++)
            OK(gw_coded_broadcast(coder, x.data, count, GW_F32, root));
        check_since(r, before, raw, codecs[i].share);

        before = bytes_now(r);
        for (int sender = 0; i > 0 && sender < 2; sender++)
            OK(r->id == sender ? gw_coded_send(coder, r->next, 1, x.data, count, GW_F32)
                               : gw_coded_recv(coder, r->next, 1, x.data, count, GW_F32, NULL));
        if (i > 0)
            check_since(r, before, raw, codecs[i].share);
        gw_gossip_close(gossip);
        gw_coder_close(coder);
    }
    buffer_free(&x);
}

/* ---- Stalls ---- */

enum stall {
    NO_CREDIT,
    NO_BUDGET
};

static void flood(struct rank *r, struct buffer *data)
{
    if (r->variant == NO_CREDIT) {
        OK(gw_broadcast(r->comm, data->data, data->bytes / 4, GW_F32, 0));
        return;
    }
    for (size_t sent = 0; sent < BUDGET_BYTES + MIB; sent += EAGER_BYTES)
        OK(r->id == 0 ? gw_send(r->comm, 1, 1, data->data, EAGER_BYTES)
                      : gw_recv(r->comm, 0, 1, data->data, EAGER_BYTES, NULL));
}

/* Rank 1 stays away until rank 0 has seen itself stalled for a while, with no frame leaving. */
static void watch_the_stall(struct worker *worker)
{
    struct rank *r = worker->rank;
    uint64_t enough = r->variant == NO_BUDGET ? BUDGET_BYTES : 16 * SLOT_BYTES;
    await_at_least(r, 1, "raw_bytes_sent", enough * (r->variant == NO_BUDGET ? 1 : lane_count()));
    for (uint64_t frames = 0; frames != of_peer(r, 1, "frames_sent");) {
        frames = of_peer(r, 1, "frames_sent");
        await_at_least(r, 1, "stall_ns", of_peer(r, 1, "stall_ns") + 100 * 1000 * 1000);
    }
    post(r, 0);
}

static void counters_show_stalls(struct rank *r)
{
    struct buffer data = buffer_of(r, POOL, 20 * SLOT_BYTES * (size_t)lane_count(), 1);
    double start = seconds_now();
    pass_around(r, 2, 8, 1);
    EQUAL(of_peer(r, r->next, "stalls"), 0);
    EQUAL(of_peer(r, r->next, "stall_ns"), 0);
    struct worker watcher;
    if (r->id == 0)
        worker_start(&watcher, r, watch_the_stall, 0, NULL);
    else
        AWAIT(r, 0, 1);
    flood(r, &data);
    MEET(r);
    if (r->id == 0) {
        worker_join(&watcher);
        CHECK(of_peer(r, 1, "stalls") > 0);
        CHECK((double)on_lane(r, 1, 0, "stall_ns") < (seconds_now() - start) * 1e9);
        uint64_t stalled = of_peer(r, 1, "stall_ns");
        sleep_seconds(0.01);
        EQUAL(of_peer(r, 1, "stall_ns"), stalled);
    }
    MEET(r);
    buffer_free(&data);
}

/* ---- The network ---- */

static void counters_show_round_trips(struct rank *r)
{
    double start = seconds_now();
    pass_around(r, 1, striped(LARGE_BYTES / 4) * 4, 1);
    await_at_least(r, r->next, "rtt_ns", 1);
    uint64_t least = of_peer(r, r->next, "min_rtt_ns");
    CHECK(least > 0 && (double)least < (seconds_now() - start) * 1e9);
    CHECK(of_peer(r, r->next, "rtt_ns") >= of_peer(r, r->next, "min_rtt_ns"));

    /* It is measured again as traffic goes on. */
    uint64_t first = on_lane(r, r->next, 0, "rtt_ns");
    for (bool told = false; r->id == 0 && !told;) {
        told = on_lane(r, 1, 0, "rtt_ns") != first;
        OK(gw_send(r->comm, 1, 2, &told, sizeof told));
        OK(gw_recv(r->comm, 1, 2, NULL, 0, NULL));
        sleep_seconds(0.001);
    }
    for (bool told = false; r->id == 1 && !told;) {
        OK(gw_recv(r->comm, 0, 2, &told, sizeof told, NULL));
        OK(gw_send(r->comm, 0, 2, NULL, 0));
    }

    uint64_t value;
    const char *driver = gw_peer_driver(r->comm, r->next);
    bool verbs = strcmp(driver, "verbs") == 0;
    bool soft_roce = strncmp(gw_peer_device(r->comm, r->next, 0), "rxe", 3) == 0;
    RETURNS(gw_peer_counter(r->comm, r->next, 0, "retransmits", &value), verbs ? -ENODATA : 0);
    CHECK(strcmp(driver, "shm") != 0 || value == 0);
    if (soft_roce || !verbs)
        RETURNS(gw_peer_counter(r->comm, r->next, 0, "port_retransmits", &value),
                soft_roce ? 0 : -ENODATA);
    MEET(r);
}

/* For a network that drops packets. It ends once both ranks have counted some more. */
static void lossy_links_count_retransmits(struct rank *r)
{
    OK(gw_barrier(r->comm));
    bool verbs = strcmp(gw_peer_driver(r->comm, r->next), "verbs") == 0;
    const char *name = verbs ? "port_retransmits" : "retransmits";
    uint64_t before = of_peer(r, r->next, name);
    for (int32_t counted = 0, turn = 0; !counted; turn++) {
        pass_around(r, 1, LARGE_BYTES, (uint64_t)turn);
        counted = of_peer(r, r->next, name) > before;
        OK(gw_allreduce(r->comm, &counted, &counted, 1, GW_I32, GW_MIN));
    }
}

/* ---- Deaths ---- */

static void rejoined_ranks_keep_their_counters(struct rank *r)
{
    if (r->id == 2) {
        AWAIT(r, 0, 2);
        return;
    }
    if (r->id == 1 && r->life > 0)
        rank_open(r);
    if (r->id == 1) {
        SEND(r, 0, 1, 100, r->life);
        AWAIT(r, 0, (unsigned)r->life + 1);
        if (r->life == 0)
            rank_restart(r);
        return;
    }
    RECEIVE(r, 1, 1, 100, 0);
    post(r, 0);
    gw_member_status member = {0};
    for (uint64_t epoch = 0; member.incarnation == 0;) {
        OK(gw_members_next(r->comm, &epoch, GW_DEFAULT_TIMEOUT, &member));
        CHECK(of_peer(r, 1, "raw_bytes_received") >= 100);
    }
    RECEIVE(r, 1, 1, 100, 1);
    EQUAL(of_peer(r, 1, "raw_bytes_received"), 200);
    post(r, 0);
}

const struct test_case counter_cases[] = {
    CASE(counters_tell_peers_and_lanes_apart, 3),
    CASE(counters_number_peers_as_their_group_does, 3),
    CASE(counters_refuse_bad_arguments, 2),
    CASE(counters_show_compression, 2),
    VARIANT(counters_show_stalls, "without_credit", NO_CREDIT, 2),
    VARIANT(counters_show_stalls, "without_budget", NO_BUDGET, 2),
    CASE(counters_show_round_trips, 2),
    CASE(lossy_links_count_retransmits, 2, .flags = ONLY_BY_NAME),
    CASE(rejoined_ranks_keep_their_counters, 3, .flags = SIGNALLED | ONLY_BY_NAME),
    END_OF_CASES,
};
