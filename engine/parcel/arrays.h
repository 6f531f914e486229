/* Between the caller's arrays and a parcel on the wire. */
#ifndef GW_ENGINE_PARCEL_ARRAYS_H
#define GW_ENGINE_PARCEL_ARRAYS_H

#include <gradwire/gradwire.h>

#include "proto/manifest.h"

/* Check all of a parcel, and find the most bytes that it can take. */
int gw_arrays_measure(const gw_parcel *parcel, size_t *bound);

/* For a parcel that was measured. The only failure is -EDOM, and then too the message is whole. */
int gw_arrays_pack(const gw_parcel *parcel, enum gw_manifest_kind kind, void *message,
                   size_t *bytes);

/* What a whole message would take if none of its arrays were coded. */
size_t gw_arrays_raw_bytes(const void *message, size_t bytes, size_t array_count);

#endif
