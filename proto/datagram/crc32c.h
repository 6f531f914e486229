/* CRC32C (Castagnoli), as iSCSI and SCTP define it. Any thread may call these. */
#ifndef GW_PROTO_DATAGRAM_CRC32C_H
#define GW_PROTO_DATAGRAM_CRC32C_H

#include <stddef.h>
#include <stdint.h>

typedef uint32_t gw_crc32c_fn(const uint8_t *data, size_t bytes);

/* Uses the best variant that this CPU has. */
uint32_t gw_crc32c(const uint8_t *data, size_t bytes);

/* The variants that this CPU can run, from the portable one to the best; NULL past the last. */
gw_crc32c_fn *gw_crc32c_variant(size_t index);

#endif
