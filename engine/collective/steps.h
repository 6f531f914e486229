/* The algorithms of the collectives, each a gw_job.step. docs/protocol.md describes them. */
#ifndef GW_ENGINE_COLLECTIVE_STEPS_H
#define GW_ENGINE_COLLECTIVE_STEPS_H

#include "engine/collective/part.h"

/* A barrier, or an allreduce or allgather whose inputs together fit in one frame. */
bool gw_disseminate_step(struct gw_channel *channel);

bool gw_allreduce_step(struct gw_channel *channel);
bool gw_allgather_step(struct gw_channel *channel);
bool gw_broadcast_step(struct gw_channel *channel);
bool gw_reduce_scatter_step(struct gw_channel *channel);

/* Once every other rank's shard of this range is in, reduce them with `own` into the output. */
bool gw_reduce_shard(struct gw_channel *channel, struct gw_range range, const void *own);

#endif
