/* The same channel on several lanes, as a calling thread sees it. One thread at a time. */
#ifndef GW_ENGINE_COLLECTIVE_BUNDLE_H
#define GW_ENGINE_COLLECTIVE_BUNDLE_H

#include "engine/collective/channel.h"

enum {
    GW_LANES_MAX = 64
};

struct gw_bundle {
    gw_comm *comm;
    uint32_t sequence;                   /* of the last job */
    _Atomic uint64_t started, completed; /* the same in full, and of the last that succeeded */
    unsigned lanes;
    struct gw_channel *channels[GW_LANES_MAX];
};

/* -EEXIST if the id is taken. */
int gw_bundle_open(struct gw_bundle *bundle, gw_comm *comm, uint32_t id, unsigned lanes);

/* Tells the listed ranks first. gw_close() frees the channels of bundles that are still open. */
void gw_bundle_close(struct gw_bundle *bundle, const int *ranks, size_t rank_count);

/* Number the job and run it. On return no lane and no peer uses its buffers. */
int gw_bundle_run(struct gw_bundle *bundle, struct gw_job *job);

/* -EINTR, with gw_last_error(). */
int gw_interrupted_in(unsigned operation);

static inline void gw_bundle_count_success(struct gw_bundle *bundle)
{
    uint64_t number = atomic_load_explicit(&bundle->started, memory_order_relaxed);
    atomic_store_explicit(&bundle->completed, number, memory_order_relaxed);
}

#endif
