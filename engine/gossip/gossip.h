/* A gossip handle. */
#ifndef GW_ENGINE_GOSSIP_GOSSIP_H
#define GW_ENGINE_GOSSIP_GOSSIP_H

#include "engine/collective/bundle.h"
#include "engine/graph/graph.h"
#include "proto/codec/codec.h"

/* What one lane keeps of a round. The arrays have an entry for each neighbour. */
struct gw_stripe {
    alignas(GW_APART) bool *lost;
    double *weights;
    bool poisoned[GW_WINDOW]; /* this rank's own shards that are under way */
};

struct gw_gossip {
    gw_comm *comm;
    struct gw_list in_comm;
    struct gw_graph graph;
    size_t degree;
    int *neighbours; /* ascending */
    double *weights;
    struct gw_codec codec;
    gw_dtype type;
    size_t count;
    size_t lookahead; /* shards sent but not yet mixed */

    struct gw_bundle bundle;
    unsigned stripe_count;
    struct gw_stripe *stripes;

    int failure; /* once a round has stopped half way, no other can follow */
    char failure_text[GW_ERROR_TEXT_MAX];
};

/* Each is a gw_job.step, with the handle as the job's context. */
bool gw_round_step(struct gw_channel *channel);
bool gw_pair_step(struct gw_channel *channel);

/* Free the handles that are still open, after the lanes are closed. */
void gw_gossips_close(gw_comm *comm);

#endif
