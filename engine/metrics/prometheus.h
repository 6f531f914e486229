/* A rank's counters in Prometheus's text format, version 0.0.4. */
#ifndef GW_ENGINE_METRICS_PROMETHEUS_H
#define GW_ENGINE_METRICS_PROMETHEUS_H

#include "engine/core/comm.h"

/* From any thread that owns no lane. The caller frees `*text`, which ends in a zero. */
int gw_prometheus_text(const gw_comm *world, bool is_open, char **text, size_t *bytes);

#endif
