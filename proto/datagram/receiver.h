/* The receiving half of a connection: puts segments in order and cuts the stream into frames. */
#ifndef GW_PROTO_DATAGRAM_RECEIVER_H
#define GW_PROTO_DATAGRAM_RECEIVER_H

#include "proto/datagram/packet.h"

enum gw_dg_failure {
    GW_DG_HEALTHY,
    GW_DG_SILENT,     /* nothing came back */
    GW_DG_BLACK_HOLE, /* probes came back, but no segment got through */
    GW_DG_BAD_FRAME,  /* the stream holds a length that no frame can have */
    GW_DG_NO_MEMORY,
};

struct gw_dg_buffer {
    uint8_t *data;
    void *handle;
    uint32_t segments; /* in the stash: how many it holds */
};

struct gw_dg_receiver {
    uint32_t segment_bytes, span;
    uint32_t expected; /* the next sequence number of the stream */
    uint32_t stashed;  /* segments that came early */

    uint32_t echo;
    uint64_t echo_time;
    uint64_t ack_time;
    uint32_t unacked_segments, unacked_bytes;

    /* The frame that is arriving. */
    uint32_t filled; /* bytes of prefix and payload */
    uint32_t payload_bytes;
    uint8_t prefix[GW_DG_PREFIX_BYTES];
    uint8_t *payload;           /* in `buffer`, or where the owner wants it */
    struct gw_dg_buffer buffer; /* stays for the next frame unless the owner keeps it */

    uint16_t stashed_bytes[GW_DG_SPAN_MAX]; /* by sequence number modulo span; 0 for none */
    struct gw_dg_buffer stash[GW_DG_STASH_BUFFERS];
};

/* `receiver` starts as all zeros. */
void gw_dg_receiver_init(struct gw_dg_receiver *receiver, uint32_t segment_bytes, uint32_t first);

/*
 * Whether the packet is undamaged, and its segment fits the size and the span agreed. In the same
 * pass, what would continue the payload is copied into place; it counts once the packet is heard.
 */
bool gw_dg_receiver_admits(const struct gw_dg_receiver *receiver,
                           const struct gw_dg_packet *packet);

/* Take in the packet that it has just admitted, and deliver the frames that this completes. */
enum gw_dg_failure gw_dg_receiver_hear(struct gw_dg_receiver *receiver,
                                       const struct gw_dg_packet *packet,
                                       const struct gw_dg_owner *owner, uint64_t now);

/* Fill in a header's acknowledgement, and the map unless that is NULL. Returns the map's length. */
uint32_t gw_dg_receiver_report(struct gw_dg_receiver *receiver, struct gw_dg_header *header,
                               uint8_t *map, uint64_t now);

/* Give back every buffer. */
void gw_dg_receiver_close(struct gw_dg_receiver *receiver, const struct gw_dg_owner *owner);

#endif
