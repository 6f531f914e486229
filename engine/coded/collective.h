/* What the steps of coded collectives share. A job's context is its pass. For the lane's owner. */
#ifndef GW_ENGINE_CODED_COLLECTIVE_H
#define GW_ENGINE_CODED_COLLECTIVE_H

#include "engine/coded/pass.h"
#include "engine/collective/steps.h"

/* One shard's turn on one lane. */
struct gw_turn {
    struct gw_channel *channel;
    const struct gw_pass *pass;
    struct gw_workspace *space;
    struct gw_range range;
    struct gw_coding coding;
    uint8_t *out; /* this range of the output */
};

/* A shard that is written into one of the part's slots, and then sent on streams that can send. */
struct gw_draft {
    struct gw_stream *const *streams;
    size_t stream_count;
    size_t slot;
    uint8_t *room; /* for the encoding */
};

struct gw_turn gw_turn_at(struct gw_channel *channel, struct gw_range range);

/* What each rank's input counts for in an allreduce with a lossy codec. */
double gw_turn_weight(const struct gw_turn *turn);

/* These return false if the step must wait, and also if it has failed. */

/* Find the room. */
bool gw_draft_begin(const struct gw_turn *turn, struct gw_draft *draft);
bool gw_turn_expect(const struct gw_turn *turn, struct gw_stream *stream,
                    struct gw_coded_shard *shard);
/* Decode the expected shard into the output, and consume it. */
bool gw_turn_take(const struct gw_turn *turn, struct gw_stream *stream);
bool gw_turn_has_all_inputs(const struct gw_turn *turn);
/*
 * Once it has, consume them and write their weighted sum, unless `poison` gets the first of them
 * that is. With `own` NULL, this rank's input is taken as it is.
 */
bool gw_turn_sum(const struct gw_turn *turn, const struct gw_coded_shard *own, void *sums,
                 struct gw_coded_shard *poison);

/* Encode this rank's input into the room. */
struct gw_coded_shard gw_draft_encode(const struct gw_turn *turn, const struct gw_draft *draft);
/* Send a shard that lies in the room, or poison. The slot stays until it is dropped. */
void gw_draft_send(const struct gw_turn *turn, const struct gw_draft *draft,
                   struct gw_coded_shard shard);
/* Both, for a shard that goes into sums. Feedback keeps the rest. */
struct gw_coded_shard gw_draft_contribute(const struct gw_turn *turn, const struct gw_draft *draft);
void gw_drop_slot(struct gw_channel *channel, size_t slot);

/* Write the shard's values to the output; for poison, NaN and -EDOM. False if it is damaged. */
bool gw_turn_decode(const struct gw_turn *turn, struct gw_coded_shard shard);

/* The steps: an allreduce with a dense codec, one with a sparse codec, and a broadcast. */
bool gw_coded_allreduce_step(struct gw_channel *channel);
bool gw_coded_gather_step(struct gw_channel *channel);
bool gw_coded_broadcast_step(struct gw_channel *channel);

#endif
