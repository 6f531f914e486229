#include "proto/datagram/outbox.h"

#include <string.h>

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

uint32_t gw_dg_outbox_read(const struct gw_dg_outbox *outbox, struct gw_dg_cursor *cursor,
                           uint8_t *out, uint32_t limit)
{
    uint32_t done = 0;
    while (done < limit && cursor->frame != outbox->tail) {
        const struct gw_dg_frame *frame = &outbox->frames[cursor->frame % GW_DG_OUTBOX_FRAMES];
        uint32_t frame_end = GW_DG_PREFIX_BYTES + frame->bytes;
        bool in_prefix = cursor->offset < GW_DG_PREFIX_BYTES;
        const uint8_t *from = in_prefix ? frame->prefix + cursor->offset
                                        : frame->payload + (cursor->offset - GW_DG_PREFIX_BYTES);
        uint32_t part_end = in_prefix ? GW_DG_PREFIX_BYTES : frame_end;
        uint32_t bytes = gw_dg_min(part_end - cursor->offset, limit - done);

        memcpy(out + done, from, bytes);
        done += bytes;
        cursor->offset += bytes;
        if (cursor->offset == frame_end)
            *cursor = (struct gw_dg_cursor){.frame = cursor->frame + 1};
    }
    return done;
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
