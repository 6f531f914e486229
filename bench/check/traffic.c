/*
 * The receiver orders bursts and times them. They start small and grow until they take a while, so
 * a link of any speed is measured in about the same time.
 */
#include <string.h>

#include "bench/check/state.h"
#include "bench/method/measure.h"
#include "bench/method/pattern.h"

enum {
    FIRST_BYTES = 32 << 10, /* too long to travel before its receive, and so its clock, starts */
    LEAST_BYTES = 1 << 10,
    GROWTH = 4,
    SHORT_BURSTS_PER_TEST = 16, /* a burst grows if this many fit in the test's seconds */
    BURSTS_MIN = 3,
    REPEATS_MAX = 1 << 20,
    /* Checking is slower than a fast NIC, so only a burst's last message is checked. The others
     * start this far into the pattern, and cannot stand in for it. */
    FILLER_OFFSET = 4096,
    PINGS = 15,
};

bool check_traffic_open(struct check *check)
{
    size_t least = (size_t)check->size * LEAST_BYTES;
    check->capacity = check->options->bytes > least ? check->options->bytes : least;
    check->inbox = gw_alloc(check->comm, check->capacity);
    check->outbox = check->inbox ? gw_alloc(check->comm, check->capacity + FILLER_OFFSET) : NULL;
    if (!check->outbox)
        return false;
    memset(check->inbox, 0, check->capacity);
    pattern_fill_bytes(check->outbox, check->capacity + FILLER_OFFSET, check->rank, 0);
    return true;
}

void check_traffic_close(struct check *check)
{
    gw_free(check->comm, check->inbox);
    gw_free(check->comm, check->outbox);
}

/* Gives each source its part of the inbox, and returns the size of a part. */
static size_t share_inbox(struct check *check)
{
    size_t sources = 0;
    for (int i = 0; i < check->size; i++)
        sources += check->peers[i].is_source;
    size_t part = check->capacity / (sources ? sources : 1) / 64 * 64;
    char *next = check->inbox;
    for (int i = 0; i < check->size; i++) {
        check->peers[i].inbox = next;
        next += check->peers[i].is_source ? part : 0;
    }
    return part;
}

static struct check_burst weighed(struct check_burst burst, double weight)
{
    if (weight <= 0 || burst.repeats == 0)
        return (struct check_burst){0};
    uint64_t bytes = (uint64_t)((double)burst.bytes * weight);
    burst.bytes = bytes > LEAST_BYTES ? bytes : LEAST_BYTES;
    return burst;
}

/* Returns the most repeats that any peer is to send or get; 0 when the test is over. */
static uint64_t exchange_orders(struct check *check, struct check_burst burst)
{
    for (int i = 0; i < check->size; i++) {
        struct check_peer *peer = &check->peers[i];
        peer->incoming = weighed(burst, peer->is_source ? peer->weight : 0);
        peer->outgoing = (struct check_burst){0};
        if (peer->is_sink)
            check_start_receive(check, i, CHECK_ORDER, &peer->outgoing, sizeof peer->outgoing);
        if (peer->is_source)
            check_start_send(check, i, CHECK_ORDER, &peer->incoming, sizeof peer->incoming);
    }
    check_finish_receives(check);
    check_finish_sends(check);

    uint64_t most = 0;
    for (int i = 0; i < check->size; i++) {
        struct check_peer *peer = &check->peers[i];
        if (!check_reaches(check, i))
            peer->incoming = peer->outgoing = (struct check_burst){0};
        /* Ranks that differ in --size then find wrong bytes. */
        if (peer->outgoing.bytes > check->capacity)
            peer->outgoing.bytes = check->capacity;
        peer->is_source = peer->incoming.repeats > 0;
        peer->is_sink = peer->outgoing.repeats > 0;
        most = peer->incoming.repeats > most ? peer->incoming.repeats : most;
        most = peer->outgoing.repeats > most ? peer->outgoing.repeats : most;
    }
    return most;
}

/* Returns the seconds until the last byte had come. */
static double transfer(struct check *check, uint64_t repeats)
{
    double start = bench_now(), end = start;
    for (uint64_t repeat = 0; repeat < repeats; repeat++) {
        bool receives = false;
        for (int step = 1; step < check->size; step++) {
            int i = (check->rank + step) % check->size;
            struct check_peer *peer = &check->peers[i];
            bool is_last = repeat + 1 == peer->outgoing.repeats;
            receives |= repeat < peer->incoming.repeats;
            if (repeat < peer->incoming.repeats)
                check_start_receive(check, i, CHECK_DATA, peer->inbox, peer->incoming.bytes);
            if (repeat < peer->outgoing.repeats)
                check_start_send(check, i, CHECK_DATA,
                                 check->outbox + (is_last ? 0 : FILLER_OFFSET),
                                 peer->outgoing.bytes);
        }
        check_finish_receives(check);
        end = receives ? bench_now() : end;
        check_finish_sends(check);
    }
    return end - start;
}

/* Returns the bytes that came. */
static double inspect(struct check *check)
{
    double bytes = 0;
    for (int i = 0; i < check->size; i++) {
        struct check_peer *peer = &check->peers[i];
        if (!peer->is_source || !check_reaches(check, i))
            continue;
        peer->wrong += pattern_check_bytes(peer->inbox, peer->incoming.bytes, i, 0);
        memset(peer->inbox, 0, peer->incoming.bytes);
        bytes += (double)peer->incoming.bytes * (double)peer->incoming.repeats;
    }
    return bytes;
}

static bool grow(struct check_burst *burst, size_t part)
{
    if (burst->bytes < part)
        burst->bytes = burst->bytes * GROWTH < part ? burst->bytes * GROWTH : part;
    else if (burst->repeats < REPEATS_MAX)
        burst->repeats *= GROWTH;
    else
        return false;
    return true;
}

double check_traffic(struct check *check)
{
    size_t part = share_inbox(check);
    struct check_burst burst = {part < FIRST_BYTES ? part : FIRST_BYTES, 1};
    /* The first burst waits for peers that are still in an earlier test, and does not count. */
    transfer(check, exchange_orders(check, burst));
    inspect(check);

    double deadline = bench_now() + check->options->seconds;
    double bytes = 0, seconds = 0;
    unsigned bursts = 0;
    for (uint64_t repeats; (repeats = exchange_orders(check, burst));) {
        double took = transfer(check, repeats);
        double came = inspect(check);
        if (came == 0)
            continue;
        bytes += came;
        seconds += took;
        bursts++;
        if (took < check->options->seconds / SHORT_BURSTS_PER_TEST && grow(&burst, part)) {
            bytes = seconds = 0;
            bursts = 0;
        } else if (bursts >= BURSTS_MIN && bench_now() >= deadline) {
            burst = (struct check_burst){0};
        }
    }
    return seconds > 0 ? bytes * 8e-9 / seconds : 0;
}

/* The fastest of a few, since the first waits for the peer and any may meet a sleeping one. */
double check_latency(struct check *check, int peer)
{
    bool leads = check->rank < peer;
    double fastest = 0;
    for (int i = 0; i < PINGS && check_reaches(check, peer); i++) {
        double start = bench_now();
        int error = leads ? gw_send(check->comm, peer, CHECK_PING, NULL, 0) : 0;
        if (!error)
            error = gw_recv(check->comm, peer, CHECK_PING, NULL, 0, NULL);
        if (!error && !leads)
            error = gw_send(check->comm, peer, CHECK_PING, NULL, 0);
        double took = (bench_now() - start) / 2;
        if (check_succeeded(check, peer, error) && i > 0 && (i == 1 || took < fastest))
            fastest = took;
    }
    return fastest;
}
