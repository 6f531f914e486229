/* The CPU time that this process's cgroups allow, under v1 or v2. The command links a copy. */
#ifndef GW_ENGINE_CORE_QUOTA_H
#define GW_ENGINE_CORE_QUOTA_H

#include <stdint.h>

struct gw_quota {
    double cpus;    /* the tightest limit of the cgroup and those above it; infinite without one */
    uint64_t group; /* the same for all processes under that limit */
};

/* `root` stands before "/proc" and the mount points. What cannot be read is no limit. */
struct gw_quota gw_quota_read(const char *root);

#endif
