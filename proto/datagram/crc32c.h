/* CRC32C (Castagnoli), as iSCSI and SCTP define it. Any thread may call these. */
#ifndef GW_PROTO_DATAGRAM_CRC32C_H
#define GW_PROTO_DATAGRAM_CRC32C_H

#include <stddef.h>
#include <stdint.h>

/*
 * Given the CRC of what came before, 0 at first, return the one that includes `data`. Unless `copy`
 * is NULL the data is also copied there, which costs little more.
 */
typedef uint32_t gw_crc32c_fn(uint32_t crc, const uint8_t *data, size_t bytes, uint8_t *copy);

/* Uses the best variant that this CPU has. */
gw_crc32c_fn gw_crc32c_extend;

static inline uint32_t gw_crc32c(const uint8_t *data, size_t bytes)
{
    return gw_crc32c_extend(0, data, bytes, NULL);
}

/* The variants that this CPU can run, from the portable one to the best; NULL past the last. */
gw_crc32c_fn *gw_crc32c_variant(size_t index);

#endif
