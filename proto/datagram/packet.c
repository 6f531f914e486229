#include "proto/datagram/packet.h"

#include <string.h>

#include "proto/datagram/crc32c.h"

static uint32_t checksum(const uint8_t *data, size_t bytes)
{
    return gw_crc32c(data + sizeof(uint32_t), bytes - sizeof(uint32_t));
}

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
    if (flags & GW_DG_DATA ? packet->body_bytes == 0 : packet->body_bytes > GW_DG_SPAN_MAX / 8)
        return false;
    return packet->header.crc == checksum(data, bytes);
}

size_t gw_dg_seal(uint8_t *data, const struct gw_dg_header *header, size_t body_bytes)
{
    size_t bytes = GW_DG_HEADER_BYTES + body_bytes;
    memcpy(data, header, GW_DG_HEADER_BYTES);
    uint32_t crc = checksum(data, bytes);
    memcpy(data, &crc, sizeof crc);
    return bytes;
}

uint32_t gw_dg_span(uint32_t segment_bytes)
{
    uint32_t span = GW_DG_SPAN_MAX;
    while (span > GW_DG_STASH_BUFFERS * (GW_PAYLOAD_MAX / segment_bytes))
        span /= 2;
    return span;
}
