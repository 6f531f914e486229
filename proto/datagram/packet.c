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

uint32_t gw_dg_header_crc(const void *header)
{
    return gw_crc32c((const uint8_t *)header + sizeof(uint32_t), GW_DG_HEADER_BYTES - sizeof(uint32_t));
}

bool gw_dg_verify(const struct gw_dg_packet *packet, uint8_t *copy, uint32_t copy_bytes)
{
    uint32_t crc = gw_dg_header_crc(packet->body - GW_DG_HEADER_BYTES);
    if (copy_bytes > 0)
        crc = gw_crc32c_extend(crc, packet->body, copy_bytes, copy);
    if (copy_bytes < packet->body_bytes)
        crc = gw_crc32c_extend(crc, packet->body + copy_bytes, packet->body_bytes - copy_bytes, NULL);
    return crc == packet->header.crc;
}

size_t gw_dg_seal(uint8_t *data, const struct gw_dg_header *header, size_t body_bytes)
{
    uint32_t crc = gw_crc32c_extend(gw_dg_header_crc(header), data + GW_DG_HEADER_BYTES, body_bytes, NULL);
    memcpy(data, header, GW_DG_HEADER_BYTES);
    memcpy(data, &crc, sizeof crc);
    return GW_DG_HEADER_BYTES + body_bytes;
}

uint32_t gw_dg_span(uint32_t segment_bytes)
{
    uint32_t span = GW_DG_SPAN_MAX;
    while (span > GW_DG_STASH_BUFFERS * (GW_PAYLOAD_MAX / segment_bytes))
        span /= 2;
    return span;
}
