/* The frames that a sender has accepted, read as one stream of bytes until they are acknowledged.
 */
#ifndef GW_PROTO_DATAGRAM_OUTBOX_H
#define GW_PROTO_DATAGRAM_OUTBOX_H

#include "proto/datagram/packet.h"

enum {
    GW_DG_OUTBOX_FRAMES = 256,
    GW_DG_OUTBOX_COPY_BYTES = 128 * 1024,
};

struct gw_dg_cursor {
    uint32_t frame;
    uint32_t offset; /* from the start of the frame's prefix */
};

struct gw_dg_frame {
    uint8_t prefix[GW_DG_PREFIX_BYTES];
    uint32_t bytes;
    const uint8_t *payload;
    void *loan;
    uint32_t copy_end; /* copy_tail just after this frame was accepted */
};

/* All zeros is an empty outbox. Heads and tails run freely. */
struct gw_dg_outbox {
    uint32_t head, tail;
    uint32_t copy_head, copy_tail;
    uint32_t loans;
    struct gw_dg_frame frames[GW_DG_OUTBOX_FRAMES];
    uint8_t copies[GW_DG_OUTBOX_COPY_BYTES];
};

/* Without a loan the payload is copied. False if there is no room. */
bool gw_dg_outbox_add(struct gw_dg_outbox *outbox, const void *header, const void *payload,
                      uint32_t bytes, void *loan);

/* Move the cursor past up to `limit` bytes of the stream. Returns how many. */
uint32_t gw_dg_outbox_skip(const struct gw_dg_outbox *outbox, struct gw_dg_cursor *cursor,
                           uint32_t limit);

/* Copy bytes that the stream has, and return their CRC. */
uint32_t gw_dg_outbox_read(const struct gw_dg_outbox *outbox, struct gw_dg_cursor cursor,
                           uint8_t *out, uint32_t bytes);

/* Forget the frames before `frame` and return their loans. */
void gw_dg_outbox_retire(struct gw_dg_outbox *outbox, uint32_t frame,
                         const struct gw_dg_owner *owner);

/* Whether somebody is likely to be waiting for frames to retire. */
bool gw_dg_outbox_pressed(const struct gw_dg_outbox *outbox);

#endif
