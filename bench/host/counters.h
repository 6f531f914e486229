/* The counters in which this host's NICs and network stack record errors, loss and congestion. */
#ifndef GW_BENCH_HOST_COUNTERS_H
#define GW_BENCH_HOST_COUNTERS_H

#include <jansson.h>

/* A new object: {"eth0": {"rx_dropped": 3}, "mlx5_0:1": {...}, "kernel Tcp": {...}}. */
json_t *counters_read(void);

/* A new array of {"device", "counter", "rise"}, for those that are higher in `after`. */
json_t *counters_risen(json_t *before, json_t *after);

#endif
