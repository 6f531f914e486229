#include "proto/datagram/packet.h"

#include <string.h>

#include "proto/datagram/crc32c.h"

bool gw_dg_parse(const uint8_t *data, size_t bytes, struct gw_dg_packet *packet)
{
    if (bytes < GW_DG_HEADER_BYTES || bytes > GW_DG_PACKET_MAX)
        return false;
    memcpy(&packet->header, data, GW_DG_HEADER_BYTES);
    packet->body = data + GW_DG_HEADER_BYTES;
    packet->body_bytes = (uint32_t)bytes - GW_DG_HEADER_BYTES;

    unsigned flags = packet->header.flags;
    if (flags & ~(unsigned)GW_DG_ALL_FLAGS)
        return false;
    return flags & GW_DG_DATA ? packet->body_bytes > 0 : packet->body_bytes <= GW_DG_SPAN_MAX / 8;
}

/* The header comes last, so that the stores of its fields are done by the time it is read. */
static uint32_t add_header(uint32_t body_crc, const void *header)
{
    const size_t skipped = sizeof body_crc;
    return gw_crc32c_extend(body_crc, (const uint8_t *)header + skipped,
                            GW_DG_HEADER_BYTES - skipped, NULL);
}

bool gw_dg_verify(const struct gw_dg_packet *packet, uint8_t *copy, uint32_t copy_bytes)
{
    uint32_t crc = copy_bytes > 0 ? gw_crc32c_extend(0, packet->body, copy_bytes, copy) : 0;
    if (copy_bytes < packet->body_bytes)
        crc =
            gw_crc32c_extend(crc, packet->body + copy_bytes, packet->body_bytes - copy_bytes, NULL);
    return add_header(crc, packet->body - GW_DG_HEADER_BYTES) == packet->header.crc;
}

void gw_dg_put_header(uint8_t *data, const struct gw_dg_header *header, uint32_t body_crc)
{
    uint32_t crc = add_header(body_crc, header);
    memcpy(data, header, GW_DG_HEADER_BYTES);
    memcpy(data, &crc, sizeof crc);
}

size_t gw_dg_seal(uint8_t *data, const struct gw_dg_header *header, size_t body_bytes)
{
    gw_dg_put_header(data, header, gw_crc32c(data + GW_DG_HEADER_BYTES, body_bytes));
    return GW_DG_HEADER_BYTES + body_bytes;
}

uint32_t gw_dg_span(uint32_t segment_bytes)
{
    uint32_t span = GW_DG_SPAN_MAX;
    while (span > GW_DG_STASH_BUFFERS * (GW_PAYLOAD_MAX / segment_bytes))
        span /= 2;
    return span;
}
