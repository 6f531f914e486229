/*
 * A stand-in for libibverbs that takes every liberty that a NIC may take and grants none of its
 * own. It needs no RDMA support in the kernel. docs/verbs.md lists its devices and its rules.
 *
 * What hardware reports, it reports in the same way. What hardware would answer with a hang or
 * with silent damage ends the process, with a message.
 */
#ifndef GW_TESTS_DRIVERS_VERBS_STRICT_STRICT_H
#define GW_TESTS_DRIVERS_VERBS_STRICT_STRICT_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

/* The host, for tests that link the provider. Change it while no call is under way. */
struct strict_host {
    const char *sysfs;     /* a folder with NAME/device/numa_node for any of the devices */
    bool old_kernel;       /* it does not copy pinned pages at a fork */
    unsigned arp_losses;   /* so many of the next searches for a RoCE path time out */
    size_t locked_max;     /* 0 for no limit */
    atomic_size_t locked;  /* bytes, counted once for each registration */
    atomic_size_t written; /* bytes that RDMA writes have brought to this process */
};

extern struct strict_host strict_host;

#endif
