/* What the step of an operation works with. For the lane's owner only. */
#ifndef GW_ENGINE_COLLECTIVE_PART_H
#define GW_ENGINE_COLLECTIVE_PART_H

#include "engine/collective/channel.h"

/* As the `bytes` of gw_part_expect(), for shards whose length varies. */
#define GW_ANY_LENGTH SIZE_MAX

/* A run of elements. */
struct gw_range {
    size_t offset, count;
};

static inline size_t gw_part_shards(const struct gw_part *part)
{
    return (part->end - part->begin + part->job->shard_elements - 1) / part->job->shard_elements;
}

static inline struct gw_range gw_part_range(const struct gw_part *part, size_t shard)
{
    size_t offset = part->begin + shard * part->job->shard_elements;
    return (struct gw_range){offset, gw_min(part->job->shard_elements, part->end - offset)};
}

/* How many shards to have under way to each of so many peers: enough, and still in cache. */
static inline size_t gw_lookahead_for(size_t peers)
{
    return gw_max(2, gw_min(GW_WINDOW / 2, 32 / gw_max(peers, 1)));
}

void gw_part_start(struct gw_lane *lane, struct gw_task *task);
bool gw_part_advance(struct gw_channel *channel);
/* Fail the part if this shard shows that its sender is doing something else. */
void gw_part_notice(struct gw_channel *channel, int rank, const struct gw_header *header);
/* The first failure counts. It ends the channel, and for collectives tells all ranks. */
void gw_part_fail(struct gw_channel *channel, int error, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

void gw_part_fail_if_any_died(struct gw_channel *channel);

/*
 * These return NULL or false if the step must wait, and also if it has failed. They take a NULL
 * stream, so a step needs no other check.
 */
struct gw_stream *gw_part_stream(struct gw_channel *channel, int rank, enum gw_flow flow);
struct gw_slot *gw_part_slot(struct gw_channel *channel, size_t index);
bool gw_part_can_send(struct gw_stream *stream);
/* Lists the streams to all other ranks in channel->targets. */
bool gw_part_can_send_to_all(struct gw_channel *channel, enum gw_flow flow);
const struct gw_shard *gw_part_expect(struct gw_stream *stream, size_t offset, size_t bytes);

/* Fail the part with -EPROTO, because the expected shard does not decode. */
void gw_part_reject_shard(struct gw_stream *stream);
void gw_part_consume(struct gw_stream *stream);
/* Copy the expected shard to the caller's memory, and consume it. */
void gw_part_copy_out(struct gw_stream *stream, void *place);

/* Send a range of the caller's memory on streams that can send: lent, or staged once for all. */
void gw_part_send(struct gw_stream *const *streams, size_t count, size_t offset, const void *data,
                  size_t bytes);
/* The same, but never lent. */
void gw_part_send_copy(struct gw_stream *const *streams, size_t count, size_t offset,
                       const void *data, size_t bytes);

/*
 * Trade a shard of no elements with the ranks on either side. If any two ranks disagree then two
 * neighbours do, so they find out even when their operations would never send to each other.
 */
bool gw_part_greet(struct gw_channel *channel);

const char *gw_operation_name(unsigned operation);

/* ---- deeds.c ---- */

/* The rank of the world that a running part waits for, or GW_NOBODY if that is not known. */
int gw_part_awaited(const struct gw_channel *channel);
void gw_part_record(const struct gw_channel *channel);
void gw_channels_testify(struct gw_lane *lane, struct gw_witness *witness);

#endif
