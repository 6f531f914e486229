/* Pairs of connections on a simulated network, with simulated time. Any run replays from its seed.
 */
#ifndef GW_TESTS_PROTO_DATAGRAM_SIMULATION_H
#define GW_TESTS_PROTO_DATAGRAM_SIMULATION_H

#include "proto/datagram/connection.h"
#include "tests/proto/datagram/traffic.h"

#define MICROSECONDS(count) ((uint64_t)(count)*1000)
#define MILLISECONDS(count) (MICROSECONDS(count) * 1000)
#define SECONDS(count) (MILLISECONDS(count) * 1000)

enum {
    PAIRS_MAX = 32,
    WIRE_OVERHEAD = 14 + 20 + 8,
};

struct network {
    uint64_t seed;
    unsigned pairs; /* 0 means 1 */
    uint32_t packet_bytes;
    uint32_t first;
    uint64_t delay;                                 /* one way */
    unsigned loss, duplication, reordering, damage; /* in packets per thousand */
    uint32_t longest_carried;                       /* 0 for no limit */
    /* All packets in one direction share a link of that rate with a queue of that size. */
    double gigabits;
    uint32_t queue_bytes;
    uint64_t longest_absence; /* as on a crowded CPU, an end is away for up to this after a turn */
};

struct endpoint {
    struct gw_dg_connection connection;
    struct endpoint *peer;
    struct traffic traffic; /* what this end sends */
    uint64_t asleep_until;  /* meanwhile packets wait for it */
    bool dead;
    bool trusts_peer; /* whether a wrong frame fails the test */
    int buffers_left;

    uint32_t sent, received;
    uint64_t received_bytes, packets_written;
    uint32_t most_flight;
    int buffers;
    uint32_t loans;
    uint8_t *destination; /* of the frame that is arriving, if it has one */
};

struct flying_packet {
    uint64_t arrival, order;
    struct endpoint *to;
    uint8_t *data;
    size_t bytes;
};

struct simulation {
    struct network network;
    uint64_t now, random, order;
    uint64_t link_free[2];
    size_t end_count;
    struct endpoint *ends[2 * PAIRS_MAX]; /* 2i and 2i + 1 are a pair */
    struct flying_packet *heap;
    size_t heap_count, heap_room;
};

struct simulation *simulation_new(const struct network *network);

/* Checks that closing gives back every buffer and loan. */
void simulation_free(struct simulation *simulation);

/* Run for up to that long. True if all traffic has arrived and every end has fallen quiet. */
bool simulation_run(struct simulation *simulation, uint64_t duration);

#endif
