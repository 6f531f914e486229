/* The packets of the reliable datagram protocol, and what both ends agree on: docs/datagrams.md. */
#ifndef GW_PROTO_DATAGRAM_PACKET_H
#define GW_PROTO_DATAGRAM_PACKET_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "proto/frame.h"

enum {
    GW_DG_HEADER_BYTES = 32,
    GW_DG_PACKET_MIN = 512,                   /* the least that a path must carry */
    GW_DG_PACKET_MAX = 65507,                 /* what UDP over IPv4 can */
    GW_DG_PREFIX_BYTES = 4 + GW_HEADER_BYTES, /* a frame's length and header, in the stream */
    GW_DG_SPAN_MAX = 1024,                    /* segments from the first unacknowledged one */
    GW_DG_STASH_BUFFERS = 128,                /* buffers that hold one span */
    GW_DG_CREDIT_UNIT = 8 * 1024,
    GW_DG_CREDIT_MAX = UINT8_MAX * GW_DG_CREDIT_UNIT,
    GW_DG_STANDING_CREDIT = 32 * 1024, /* what a sender has without a recent grant */
    GW_DG_ACK_DELAY = 100 * 1000,      /* nanoseconds */
};

#define GW_DG_NEVER UINT64_MAX /* times are nanoseconds on any steady clock */

enum gw_dg_flag {
    GW_DG_DATA = 1,    /* the body is a segment of the stream; otherwise it is a map */
    GW_DG_PROBE = 2,   /* no segment, but a serial to echo */
    GW_DG_URGENT = 4,  /* acknowledge without delay */
    GW_DG_PARTIAL = 8, /* segments after `ack` have arrived, and there is no map of them */
    GW_DG_ALL_FLAGS = 15,
};

struct gw_dg_header {
    uint32_t crc; /* of the body, followed by the rest of the header */
    uint8_t flags;
    uint8_t credit; /* in GW_DG_CREDIT_UNIT */
    uint16_t delay; /* microseconds since `echo` arrived; UINT16_MAX if more */
    uint64_t connection;
    uint32_t sequence; /* of the segment; the same when it is sent again */
    uint32_t serial;   /* of this transmission; never the same */
    uint32_t ack;      /* the first segment that has not arrived */
    uint32_t echo;     /* the latest serial that has */
};

static_assert(sizeof(struct gw_dg_header) == GW_DG_HEADER_BYTES, "the header has no padding");

/* A well-formed packet. `body` points into the bytes that were parsed. */
struct gw_dg_packet {
    struct gw_dg_header header;
    const uint8_t *body;
    uint32_t body_bytes;
};

/* How a connection gets memory and reports. No call may call back into the connection. */
struct gw_dg_calls {
    /* GW_PAYLOAD_MAX bytes, known by `*handle` from then on; NULL when memory has run out. */
    uint8_t *(*take)(void *context, void **handle);
    void (*give)(void *context, void *handle);
    /* Where to assemble the next frame's payload, which is not empty; NULL for in a buffer. */
    uint8_t *(*destination)(void *context, const uint8_t *header, uint32_t bytes);
    /* Returning true keeps the buffer that the payload starts, if it is in one and so has a handle.
     */
    bool (*deliver)(void *context, const uint8_t *header, const uint8_t *payload, uint32_t bytes,
                    void *handle);
    void (*returned)(void *context, void *loan);
};

struct gw_dg_owner {
    const struct gw_dg_calls *calls;
    void *context;
};

/* False if the bytes do not have the form of a packet. Nothing is to be believed until verified. */
bool gw_dg_parse(const uint8_t *data, size_t bytes, struct gw_dg_packet *packet);

/* Whether the CRC is right. Either way, so many bytes of the body are copied in the same pass. */
bool gw_dg_verify(const struct gw_dg_packet *packet, uint8_t *copy, uint32_t copy_bytes);

/* Put the header and the packet's CRC before a body that is in place. */
void gw_dg_put_header(uint8_t *data, const struct gw_dg_header *header, uint32_t body_crc);

/* The same for a body whose CRC is not known. Returns the packet's length. */
size_t gw_dg_seal(uint8_t *data, const struct gw_dg_header *header, size_t body_bytes);

/* How many segments of that size may be outstanding: a power of two. */
uint32_t gw_dg_span(uint32_t segment_bytes);

/* Sequence numbers and serials wrap. */
static inline bool gw_dg_before(uint32_t a, uint32_t b)
{
    return (int32_t)(a - b) < 0;
}

static inline uint64_t gw_dg_min(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline uint64_t gw_dg_max(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

#endif
