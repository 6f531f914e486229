/* What a coder holds. */
#ifndef GW_ENGINE_CODED_CODER_H
#define GW_ENGINE_CODED_CODER_H

#include "engine/collective/channel.h"
#include "proto/codec/codec.h"

/* An encoded shard, or the marker for one that could not be encoded. */
struct gw_coded_shard {
    const uint8_t *data;
    size_t bytes;
    bool poison;
    int culprit; /* of poison: a rank of the job, or GW_CULPRIT_SUM */
};

/* One lane's working memory. Messages use the first. */
struct gw_workspace {
    struct gw_codec_work *work;
    uint8_t *sums, *spare; /* GW_PAYLOAD_MAX each, in one allocation with `decoded` */
    uint8_t *decoded;      /* with a lossless codec, GW_PAYLOAD_MAX for each rank */
    struct gw_coded_shard sent[GW_WINDOW]; /* our own sparse shards, until they are summed */
};

struct gw_coder {
    gw_comm *comm;
    struct gw_codec codec;
    struct gw_codec raw; /* "none", which adds plain elements to sums */
    uint64_t seed;
    uint64_t calls; /* that succeeded */

    /*
     * Error feedback, in the type of sums; NULL without it. A call builds `next` from `kept`, and
     * they change places if it succeeds.
     */
    size_t feedback_count;
    enum gw_type feedback_type;
    uint8_t *kept, *next;
    uint8_t *rounded; /* for a type of 16 bits: `next` in that type, as it is encoded */

    uint8_t *outbox; /* in the pool */
    size_t outbox_bytes;

    unsigned lane_count;
    struct gw_workspace lanes[];
};

/* The first thing that every public call does. */
int gw_coder_check(const gw_coder *coder);
/* Fails unless the coder can encode such a tensor. */
int gw_coder_check_tensor(const gw_coder *coder, size_t count, gw_dtype type);

#endif
