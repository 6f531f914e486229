#include "proto/datagram/outbox.h"

#include <string.h>

#include "proto/datagram/crc32c.h"

/* A copy never wraps: what is left before the end of the ring is skipped. */
static uint8_t *reserve_copy(struct gw_dg_outbox *outbox, uint32_t bytes)
{
    uint32_t start = outbox->copy_tail;
    uint32_t before_end = GW_DG_OUTBOX_COPY_BYTES - start % GW_DG_OUTBOX_COPY_BYTES;
    if (bytes > before_end)
        start += before_end;
    if (start + bytes - outbox->copy_head > GW_DG_OUTBOX_COPY_BYTES)
        return NULL;
    outbox->copy_tail = start + bytes;
    return outbox->copies + start % GW_DG_OUTBOX_COPY_BYTES;
}

bool gw_dg_outbox_add(struct gw_dg_outbox *outbox, const void *header, const void *payload,
                      uint32_t bytes, void *loan)
{
    if (outbox->tail - outbox->head == GW_DG_OUTBOX_FRAMES)
        return false;
    if (loan) {
        outbox->loans++;
    } else if (bytes > 0) {
        uint8_t *copy = reserve_copy(outbox, bytes);
        if (!copy)
            return false;
        payload = memcpy(copy, payload, bytes);
    }
    struct gw_dg_frame *frame = &outbox->frames[outbox->tail++ % GW_DG_OUTBOX_FRAMES];
    memcpy(frame->prefix, &bytes, sizeof bytes);
    memcpy(frame->prefix + sizeof bytes, header, GW_HEADER_BYTES);
    frame->bytes = bytes;
    frame->payload = payload;
    frame->loan = loan;
    frame->copy_end = outbox->copy_tail;
    return true;
}

static void advance(struct gw_dg_cursor *cursor, const struct gw_dg_frame *frame, uint32_t bytes)
{
    cursor->offset += bytes;
    if (cursor->offset == GW_DG_PREFIX_BYTES + frame->bytes)
        *cursor = (struct gw_dg_cursor){.frame = cursor->frame + 1};
}

uint32_t gw_dg_outbox_skip(const struct gw_dg_outbox *outbox, struct gw_dg_cursor *cursor,
                           uint32_t limit)
{
    struct gw_dg_cursor at = *cursor;
    uint32_t done = 0;
    while (done < limit && at.frame != outbox->tail) {
        const struct gw_dg_frame *frame = &outbox->frames[at.frame % GW_DG_OUTBOX_FRAMES];
        uint32_t part = gw_dg_min(GW_DG_PREFIX_BYTES + frame->bytes - at.offset, limit - done);
        done += part;
        advance(&at, frame, part);
    }
    *cursor = at;
    return done;
}

uint32_t gw_dg_outbox_read(const struct gw_dg_outbox *outbox, struct gw_dg_cursor cursor,
                           uint8_t *out, uint32_t bytes)
{
    uint32_t crc = 0;
    while (bytes > 0) {
        const struct gw_dg_frame *frame = &outbox->frames[cursor.frame % GW_DG_OUTBOX_FRAMES];
        bool in_prefix = cursor.offset < GW_DG_PREFIX_BYTES;
        const uint8_t *from = in_prefix ? frame->prefix + cursor.offset
                                        : frame->payload + (cursor.offset - GW_DG_PREFIX_BYTES);
        uint32_t part_end = GW_DG_PREFIX_BYTES + (in_prefix ? 0 : frame->bytes);
        uint32_t part = gw_dg_min(part_end - cursor.offset, bytes);

        crc = gw_crc32c_extend(crc, from, part, out);
        out += part;
        bytes -= part;
        advance(&cursor, frame, part);
    }
    return crc;
}

void gw_dg_outbox_retire(struct gw_dg_outbox *outbox, uint32_t frame,
                         const struct gw_dg_owner *owner)
{
    while (outbox->head != frame) {
        const struct gw_dg_frame *oldest = &outbox->frames[outbox->head++ % GW_DG_OUTBOX_FRAMES];
        outbox->copy_head = oldest->copy_end;
        if (oldest->loan) {
            outbox->loans--;
            owner->calls->returned(owner->context, oldest->loan);
        }
    }
    /* A quiet link keeps to the same few cache lines and pages. */
    if (outbox->head == outbox->tail)
        outbox->copy_head = outbox->copy_tail = 0;
}

bool gw_dg_outbox_pressed(const struct gw_dg_outbox *outbox)
{
    return outbox->loans > 0 || outbox->tail - outbox->head >= GW_DG_OUTBOX_FRAMES / 2 ||
           outbox->copy_tail - outbox->copy_head >= GW_DG_OUTBOX_COPY_BYTES / 2;
}
