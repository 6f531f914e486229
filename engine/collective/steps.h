/* The algorithms of the collectives, each a gw_job.step. docs/protocol.md describes them. */
#ifndef GW_ENGINE_COLLECTIVE_STEPS_H
#define GW_ENGINE_COLLECTIVE_STEPS_H

#include "engine/collective/part.h"

/* A barrier, or an allreduce or allgather whose inputs together fit in one frame. */
bool gw_disseminate_step(struct gw_channel *channel);
bool gw_tree_step(struct gw_channel *channel);

bool gw_allreduce_step(struct gw_channel *channel);
bool gw_allgather_step(struct gw_channel *channel);
bool gw_broadcast_step(struct gw_channel *channel);
bool gw_reduce_scatter_step(struct gw_channel *channel);

/* Once every other rank's shard of this range is in, reduce them with `own` into the output. */
bool gw_reduce_shard(struct gw_channel *channel, struct gw_range range, const void *own);

/* What an allreduce does with one shard. Each returns false if it must wait, or has failed. */
struct gw_allreduce_moves {
    /* Send this rank's input on a stream that can send. */
    bool (*contribute)(struct gw_stream *owner, struct gw_range range);
    /* Reduce, and send the result on channel->targets, which can all send. */
    bool (*reduce)(struct gw_channel *channel, struct gw_range range);
    bool (*take_result)(struct gw_stream *owner, struct gw_range range);
};

bool gw_allreduce_by_owners(struct gw_channel *channel, const struct gw_allreduce_moves *moves);

/* In the tree of a broadcast, for any rank but the root. */
struct gw_stream *gw_broadcast_parent(struct gw_channel *channel);
/* Lists the children in channel->targets. False while one of them has no room. */
bool gw_broadcast_children(struct gw_channel *channel, size_t *count);

#endif
