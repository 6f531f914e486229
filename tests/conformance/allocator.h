/* Counts the calls that this process really makes to malloc, its relatives and mmap. */
#ifndef GW_TESTS_CONFORMANCE_ALLOCATOR_H
#define GW_TESTS_CONFORMANCE_ALLOCATOR_H

#include <stdint.h>

/* Since this was first called, on all threads but the control thread and DPDK's own. */
uint64_t allocator_calls(void);

#endif
