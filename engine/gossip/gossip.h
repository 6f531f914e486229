/* A gossip handle. */
#ifndef GW_ENGINE_GOSSIP_GOSSIP_H
#define GW_ENGINE_GOSSIP_GOSSIP_H

#include "engine/collective/bundle.h"
#include "engine/gossip/bonds.h"
#include "engine/gossip/method.h"

/* One of this rank's own shards, between sending and mixing. */
struct gw_sent {
    ptrdiff_t bytes; /* -1 if it is poisoned */
    double mass;     /* what push-sum kept */
};

/* Why a source's shard was left out. Over several shards and lanes, the greatest counts. */
enum gw_absence {
    GW_ARRIVED,
    GW_WAS_LATE,
    GW_WAS_LOST,
};

/* One lane's share of the handle. */
struct gw_stripe {
    alignas(GW_APART) const struct gw_piece *pieces;
    size_t piece_count;
    struct gw_desk desk;
    struct gw_sent sent[GW_WINDOW];
    enum gw_absence *absences; /* by place among the round's sources */
    double mass;
};

/* What a round leaves for the caller to ask about. */
struct gw_outcome {
    double mass;
    size_t lost_count, late_count;
    int *lost, *late;
};

struct gw_gossip {
    gw_comm *comm;
    struct gw_list in_comm;
    struct gw_graph graph;
    uint64_t seed;
    bool push_sum;
    uint64_t deadline; /* of a round, or 0 */
    uint64_t identity; /* a hash of all that the ranks must agree on */
    uint64_t vote;     /* the same, with what may change before a state is restored */
    uint64_t label;    /* a hash of its name, or else its number among the communicator's */
    uint32_t channel_id;
    char description[GW_DESCRIPTION_MAX]; /* of what was voted on */
    struct gw_mender mender;

    struct gw_layer *layers;
    size_t layer_count;
    size_t count, bytes; /* of all layers */
    bool is_raw;         /* every layer's codec is none */
    struct gw_piece *pieces;
    uint8_t *state;
    size_t state_bytes;
    struct gw_stripe *stripes;
    unsigned stripe_count;

    _Atomic uint64_t passed; /* see gw_channel.passed */
    uint32_t first_sequence; /* what round 0 has or would have had in its shards */

    /* The caller's. */
    uint64_t next_round;
    bool lacks_model; /* it has rejoined, and not fetched one */
    struct gw_plan next_plan;
    struct gw_outcome last;
    unsigned flight_limit, in_flight;
    struct gw_flights *flights; /* NULL until the first gw_gossip_start */

    /* These belong to whoever runs rounds: the flights' thread while there are any. */
    const struct gw_plan *plan;
    double mass;
    bool is_mended;          /* this round follows the bonds, and not the graph */
    size_t source_room;      /* of the stripes */
    bool *is_fresh;          /* by place among the sources: it needs a copy of the estimates */
    struct gw_bundle bundle; /* closed under bundle_lock */
    pthread_mutex_t bundle_lock;
    int *partners;
    int failure; /* once a round has stopped half way, no other can follow */
    char failure_text[GW_ERROR_TEXT_MAX];
};

static inline uint32_t gw_sequence_of(const gw_gossip *gossip, uint64_t round)
{
    return gossip->first_sequence + (uint32_t)round;
}

/* Two ticks make the deadline. */
static inline uint64_t gw_tick_of(const gw_gossip *gossip)
{
    return (gossip->deadline + 1) / (GW_TICKS / 2);
}

/* ---- layout.c ---- */

/* For a handle that has its graph. Free the layout whether or not this fails. */
int gw_layout_make(gw_gossip *gossip, const gw_gossip_options *options, const gw_tensor *tensors,
                   size_t count);
void gw_layout_free(gw_gossip *gossip);
/* Make room for rounds with so many sources. False when memory has run out. */
bool gw_layout_widen(gw_gossip *gossip, size_t sources);
/* Room for any round of this graph. False when memory has run out; free it in any case. */
bool gw_round_reserve(const struct gw_graph *graph, struct gw_plan *plan,
                      struct gw_outcome *outcome);
void gw_round_free(struct gw_plan *plan, struct gw_outcome *outcome);

/* ---- choose.c ---- */

/* Give each layer its codec and method, or refuse what could not converge. */
int gw_methods_choose(gw_gossip *gossip, const gw_gossip_options *options,
                      const gw_tensor *tensors);

/* ---- describe.c ---- */

uint64_t gw_gossip_hash(uint64_t earlier, const void *data, size_t bytes);
/* Of the first `count`, or of all if there are fewer. */
uint64_t gw_gossip_hash_layers(const gw_gossip *gossip, size_t count);
void gw_gossip_describe(gw_gossip *gossip, const gw_gossip_options *options);
/* Collective, after votes that differ, as `other`'s does from ours. Fails, showing both sides. */
int gw_gossip_explain(const gw_gossip *gossip, const gw_gossip_options *options, int other);

/* ---- gossip.c ---- */

int gw_gossip_check(const gw_gossip *gossip);
/* Also fails if rounds are in flight, or one has ended the handle. */
int gw_gossip_check_idle(const gw_gossip *gossip, const char *call);
int gw_gossip_check_tensors(const gw_gossip *gossip, void *const *tensors);
void gw_gossip_go_to_round(gw_gossip *gossip, uint64_t round);
/* For the caller, before and after it starts a round. Either may change the next round. */
int gw_gossip_approach_round(gw_gossip *gossip, void *const *tensors);
void gw_gossip_leave_round(gw_gossip *gossip);
int gw_gossip_run(gw_gossip *gossip, uint64_t round, const struct gw_plan *plan,
                  void *const *tensors, struct gw_outcome *outcome);
/* Fills in what all of the round's jobs share. */
/* Errors call it gw_gossip_average, unless the job's header has another operation. */
int gw_gossip_run_job(gw_gossip *gossip, uint64_t round, struct gw_job *job);
/* End the handle with this thread's last error, and return that. */
int gw_gossip_end(gw_gossip *gossip, int error);
/* Tell the partners that no more rounds will come. */
void gw_gossip_leave(gw_gossip *gossip);

/* ---- late.c: for the lane's owner, in a round with a deadline ---- */

/* The round would have to wait for this stream's peer. Returns whether it does without. */
bool gw_late_give_up(struct gw_stream *stream);
/* Whether the round does without this source's next shard. */
bool gw_late_source(struct gw_stream *stream);
/* Tell the targets that this rank is held up. */
void gw_late_excuse(struct gw_channel *channel, const struct gw_plan *plan);
/* For the caller: skip the rounds that a neighbour has finished without this rank. */
void gw_late_catch_up(gw_gossip *gossip);

/* ---- flight.c ---- */

/* Give up the rounds in flight, and free their thread and memory. */
void gw_flights_close(gw_gossip *gossip);

/* ---- round.c, pair.c: each is a gw_job.step, with the handle as the job's context ---- */

bool gw_round_step(struct gw_channel *channel);
bool gw_pair_step(struct gw_channel *channel);
/* For the headers of a pair's round, once the layers have their tensors. */
uint32_t gw_pair_argument(const gw_gossip *gossip);

/* ---- open.c ---- */

int gw_gossip_open_channels(gw_gossip *gossip, uint32_t id);
/* Before the communicator closes: no round may be running then. */
void gw_gossips_stop(gw_comm *comm);
/* Free the handles that are still open, after the lanes are closed. */
void gw_gossips_close(gw_comm *comm);

#endif
