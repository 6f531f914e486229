/* What this process takes of the host. */
#ifndef GW_BENCH_HOST_FOOTPRINT_H
#define GW_BENCH_HOST_FOOTPRINT_H

#include <stddef.h>

/*
 * Resident bytes, without the code and other files. A page that several processes map is shared out
 * among them. 0 if the kernel does not say.
 */
size_t bench_resident_bytes(void);

/* 0 if the kernel does not say. */
size_t bench_open_descriptors(void);

#endif
