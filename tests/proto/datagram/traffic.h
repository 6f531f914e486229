/* A stream of frames that both ends can compute from a seed, so that the receiver can check it. */
#ifndef GW_TESTS_PROTO_DATAGRAM_TRAFFIC_H
#define GW_TESTS_PROTO_DATAGRAM_TRAFFIC_H

#include <stdbool.h>
#include <stdint.h>

#include "proto/frame.h"

enum traffic_mix {
    TRAFFIC_MIXED, /* empty, tiny, copied, lent and full-sized frames */
    TRAFFIC_TINY,
    TRAFFIC_BULK,
};

struct traffic {
    uint64_t seed;
    enum traffic_mix mix;
    uint32_t frames;
};

struct traffic_frame {
    uint8_t header[GW_HEADER_BYTES];
    const uint8_t *payload; /* lives as long as the process */
    uint32_t bytes;
    bool lent;
};

uint64_t next_random(uint64_t *state);
struct traffic_frame traffic_frame(const struct traffic *traffic, uint32_t index);

/* Whether this is, byte for byte, the frame with that index. */
bool traffic_matches(const struct traffic *traffic, uint32_t index, const void *header,
                     const void *payload, uint32_t bytes);

#endif
