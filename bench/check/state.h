/*
 * One rank's part in the check. A broken link fails every collective, so ranks only exchange
 * messages, and each leaves out the peers that it has lost.
 */
#ifndef GW_BENCH_CHECK_STATE_H
#define GW_BENCH_CHECK_STATE_H

#include <gradwire/gradwire.h>
#include <limits.h>

#include "bench/check/check.h"
#include "bench/host/facts.h"

enum check_tag {
    CHECK_HELLO,
    CHECK_PING,
    CHECK_ORDER,
    CHECK_DATA,
    CHECK_ELECTION,
    CHECK_REPORT,
    CHECK_VERDICT,
};

/* `repeats` messages of `bytes` each. An order for none ends a test. */
struct check_burst {
    uint64_t bytes, repeats;
};

struct check_peer {
    char host[HOST_NAME_MAX + 1]; /* empty until it has said hello */
    char *error;                  /* why it was lost, or NULL */
    double latency;               /* seconds, one way */
    double gbps;                  /* from it to this rank */
    uint64_t wrong;               /* bytes from it, in all tests */

    /* The test under way */
    gw_request *receiving, *sending;
    bool is_source, is_sink;
    double weight; /* of its share in what this rank receives, up to 1 */
    struct check_burst incoming, outgoing;
    char *inbox;
};

struct check {
    const struct check_options *options;
    gw_comm *comm;
    int rank, size;
    struct check_peer *peers; /* this rank's own entry has only its host */
    size_t capacity;          /* of the inbox, and of the longest message */
    char *inbox, *outbox;
};

/* ---- peers.c ---- */

bool check_reaches(const struct check *check, int peer);

/* Give the peer up if `error`, the result of a call to the library, is one. True if it is not. */
bool check_succeeded(struct check *check, int peer, int error);

/* These do nothing, or nothing more, for a lost peer. */
void check_start_send(struct check *check, int peer, enum check_tag tag, const void *data,
                      size_t bytes);
void check_start_receive(struct check *check, int peer, enum check_tag tag, void *data,
                         size_t bytes);
void check_finish_sends(struct check *check);
void check_finish_receives(struct check *check);

/* Send `mine` to every peer, and put each one's at `all` plus its rank times `stride`. */
void check_tell_all(struct check *check, enum check_tag tag, const void *mine, size_t bytes,
                    void *all, size_t stride);

/* ---- traffic.c ---- */

/* Take the buffers from the pool; false if it has no room. */
bool check_traffic_open(struct check *check);
void check_traffic_close(struct check *check);

/* Receive from the peers marked as sources while sending to the sinks. Gbit/s received. */
double check_traffic(struct check *check);

/* Seconds one way. The peer calls it too. */
double check_latency(struct check *check, int peer);

/* ---- gather.c ---- */

/* A tree of links that work. */
struct check_tree {
    int parent; /* -1 at the root */
    bool *is_child;
};

bool check_tree_grow(struct check *check, struct check_tree *tree);

/* Add the reports from below to the array `reports`, and pass them all up. */
void check_tree_gather(struct check *check, const struct check_tree *tree, json_t *reports);

/* Return the root's `passed` on every rank, or false where it cannot arrive. */
bool check_tree_spread(struct check *check, const struct check_tree *tree, bool passed);

#endif
