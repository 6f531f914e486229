/*
 * Shards between ranks. A channel carries one operation at a time on one lane: the communicator's
 * collectives, or the rounds of one gossip handle. Its streams are first in, first out, and each
 * has a window granted ahead, so whatever arrives has a place. For the lane's owner only.
 */
#ifndef GW_ENGINE_COLLECTIVE_CHANNEL_H
#define GW_ENGINE_COLLECTIVE_CHANNEL_H

#include "engine/control/control.h"
#include "engine/core/peer.h"

enum {
    GW_WINDOW = 16,
    GW_TICKS = 4, /* after which a job with a clock waits for nobody */
};

/* What a CREDIT frame may say, as its argument, about the round that it names. */
enum gw_word {
    GW_WORD_HELD_UP = 1, /* the sender has been waiting in it for a while */
    GW_WORD_PASSED,      /* the sender is done with the receiver, in it and in all before it */
};

enum gw_flow {
    GW_FLOW_MAIN,
    GW_FLOW_RESULTS,
    GW_FLOW_GREETING,
    GW_FLOWS,
};

struct gw_shard {
    struct gw_header header;
    const uint8_t *data;
    uint32_t bytes;
    uintptr_t hold; /* 0 for our own copy */
};

/* Both directions of one flow between this rank and a peer. */
struct gw_stream {
    struct gw_channel *channel;
    struct gw_peer *peer;
    enum gw_flow flow;
    struct gw_list in_channel, in_filled, in_unsent;
    bool ended;

    unsigned credits;
    uint64_t mark; /* of the last frame sent */
    bool has_lent;
    bool stalled; /* for want of credit */

    unsigned received, consumed, owed;
    struct gw_shard inbox[GW_WINDOW];

    uint32_t sequence; /* of the operation that these two count for */
    size_t sent, taken;

    /* For rounds with a deadline. */
    bool given_up;   /* in this operation */
    bool has_passed; /* the peer has given up on us, up to the operation `passed` */
    uint32_t passed;
    uint32_t excused; /* the operation after the last in which it was held up */
};

/* One operation, as the caller describes it. It lives until the call returns. */
struct gw_job {
    struct gw_header header; /* what every shard of it says */
    /* Do a bounded amount of work, and return whether there was any. */
    bool (*step)(struct gw_channel *channel);
    const uint8_t *in;
    uint8_t *out;
    size_t element_bytes, shard_elements;
    unsigned lanes;
    /* If not NULL, each stream's first shard starts with these GW_CODEC_NAME_MAX bytes. */
    const char *codec_name;
    void *context;
    uint64_t round;  /* of a gossip handle, for the journal */
    bool is_prelude; /* it shares its sequence with the next job, and ignores that one's shards */
    bool forgives;   /* shards of earlier jobs are dropped, and no error */
    uint64_t tick;   /* if not 0, part.ticks rises after each such span, up to GW_TICKS */
};

/* One lane's share of a job. */
struct gw_part {
    struct gw_task task;
    const struct gw_job *next_job; /* from the caller, for the task */
    const struct gw_job *job;      /* NULL between jobs */
    size_t begin, end;             /* elements */
    size_t cursor, second_cursor;
    bool greeted, greeting_heard;
    bool over; /* its steps are done */
    bool has_slots;
    struct gw_slot *slots[GW_WINDOW];
    struct gw_loan loan; /* of the caller's memory */
    int waiting_for;
    uint64_t began;
    unsigned ticks;

    int error;
    char text[GW_REASON_MAX];
    atomic_bool done;
};

struct gw_channel {
    struct gw_lane *lane;
    const gw_comm *comm;
    uint32_t id;
    struct gw_list in_lane, in_running;
    struct gw_stream **by_rank; /* GW_FLOWS for each rank of the world */
    struct gw_peer **outlived;  /* by rank: NULL, or the earlier life that it still deals with */
    struct gw_peer **resigned;  /* by rank: NULL, or a later life that sent END meanwhile */
    struct gw_list streams, filled, unsent;
    struct gw_part part;

    /* Room for a step to list something for every rank. */
    const void **inputs;
    struct gw_stream **targets;

    /* A gossip handle. Each channel that has `hear` gets a BOND frame, until one takes it. */
    void *owner;
    bool (*hear)(struct gw_channel *channel, struct gw_peer *peer, const struct gw_header *header,
                 const struct gw_rx *frame);

    /* Once a job has forgiven, shards from before this operation are dropped. */
    bool forgives;
    uint32_t floor;
    /* If not NULL: 2^32 plus the latest operation in which a peer gave up on us, for any thread. */
    _Atomic uint64_t *passed;

    /* Operations from this one on fail, and their shards are dropped. */
    bool failed;
    bool others_know;
    uint32_t failed_from;
    int failure;
    char failure_text[GW_REASON_MAX];
};

struct gw_channels {
    struct gw_list all, running;
    bool purge;
};

extern const struct gw_service gw_channel_service;

/* ---- channel.c ---- */

/* -EEXIST if the id is taken. Nothing but comm->context is read until a job starts. */
int gw_channel_open(struct gw_lane *lane, const gw_comm *comm, uint32_t id,
                    struct gw_channel **opened);
void gw_channel_close(struct gw_channel *channel);
/* Tell the peer that nothing more will come on this flow. */
void gw_channel_end(struct gw_channel *channel, int rank, enum gw_flow flow);
/*
 * To a gossip channel a rank that rejoins stays dead until this is called, between jobs. Its
 * streams then start afresh. By rank of the world.
 */
void gw_channel_admit(struct gw_channel *channel, int rank);
void gw_channel_fail(struct gw_channel *channel, uint32_t from, int error, const char *text);
extern const struct gw_control_hooks gw_channel_hooks;

static inline bool gw_channel_has_collectives(const struct gw_channel *channel)
{
    return channel->id == channel->comm->context;
}

static inline bool gw_is_later(uint32_t sequence, uint32_t than)
{
    return (int32_t)(sequence - than) > 0;
}

static inline bool gw_channel_refuses(const struct gw_channel *channel, uint32_t sequence)
{
    return channel->failed && (int32_t)(sequence - channel->failed_from) >= 0;
}

/* ---- stream.c ---- */

/* By rank of the world. Makes it, and connects, on first use. NULL when memory has run out. */
struct gw_stream *gw_stream_of(struct gw_channel *channel, int rank, enum gw_flow flow);
bool gw_stream_deliver(struct gw_stream *stream, const struct gw_header *header,
                       const struct gw_rx *frame);
/* Needs a credit. */
void gw_stream_send(struct gw_stream *stream, struct gw_header header, const void *payload,
                    size_t bytes, struct gw_loan *loan);
/* Needs none. */
void gw_stream_tell(struct gw_stream *stream, enum gw_word word, uint32_t sequence);
/* Give up the oldest shard. False if its sender took it back while it was being read. */
bool gw_stream_pop(struct gw_stream *stream);
/* Drop the shards that are stale or refused, and let go of an ended sender's memory. */
void gw_stream_purge(struct gw_stream *stream);
/* Copy the shards that are still in the driver's memory. */
void gw_stream_detach(struct gw_stream *stream);
void gw_stream_free(struct gw_stream *stream);

static inline const struct gw_shard *gw_stream_peek(const struct gw_stream *stream)
{
    return stream->consumed == stream->received ? NULL
                                                : &stream->inbox[stream->consumed % GW_WINDOW];
}

/* The shard of `bytes` that was just sent or popped stands for `raw_bytes`. */
static inline void gw_stream_recount(struct gw_stream *stream, enum gw_direction direction,
                                     size_t bytes, size_t raw_bytes)
{
    stream->peer->meter.traffic[direction].raw_bytes += raw_bytes - bytes;
}

/* Nothing more will arrive, and nothing sent will be read. */
static inline bool gw_stream_is_over(const struct gw_stream *stream)
{
    return stream->ended || stream->peer->presence != GW_PRESENT;
}

#endif
