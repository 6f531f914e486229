/* What has carried a rank's traffic, for results to name. */
#ifndef GW_BENCH_ROUTES_H
#define GW_BENCH_ROUTES_H

#include <gradwire/gradwire.h>

/* Each is "none", or distinct names in printable ASCII, joined by "+". */
struct bench_routes {
    char drivers[64];  /* "shm+verbs" */
    char devices[512]; /* "memory+mlx5_0:1" */
};

struct bench_routes bench_routes_of(const gw_comm *comm);

#endif
