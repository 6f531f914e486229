/*
 * Healing. From what it knows of who is out, each rank works out the graph that it wishes for. An
 * edge changes only when its two ends have traded offers, from a round that neither has started.
 * The first lane answers offers, so a rank need not be in a round for that, or ever run another.
 */
#ifndef GW_ENGINE_GOSSIP_BONDS_H
#define GW_ENGINE_GOSSIP_BONDS_H

#include "engine/collective/channel.h"
#include "engine/graph/repair.h"

enum {
    GW_DESCRIPTION_MAX = 236
};

struct gw_outcome;

struct gw_offer {
    struct gw_terms wish;
    double room;    /* the most that the weight may be */
    uint64_t first; /* the earliest round that the sender has not started */
};

/* This rank's dealings with one other. */
struct gw_bond {
    uint32_t life; /* the incarnation that the channels deal with */
    /* Twice the latest life that is known to have taken part, plus 1 if that is out. It only rises.
     */
    uint32_t standing;
    /* Its link has failed. That is not passed on, or all who had lost a link would be shunned. */
    bool unreachable;

    struct gw_terms now, next;
    uint64_t first; /* the round from which `next` holds */
    bool pending;
    bool original; /* `now` is as the graph has it, and was never agreed */
    bool fresh;    /* the ends have not traded estimates yet */
    bool missed;   /* the caller has yet to hear that it was lost */

    struct gw_terms told; /* the wish that went into the last agreement */
    struct gw_offer offer;
    bool asking;
    bool short_of_room;
    unsigned tries;
    uint64_t retry_at;

    uint32_t wants_model; /* the life of it that has asked, or 0 */
    bool is_known;        /* a model was asked for, one way or the other */
    int home;             /* its place among the graph's own sources, or -1 */
    double *estimates;    /* room, if it has no home; for whoever runs rounds only */
};

/* What a rank that has rejoined asks, and the reply. */
struct gw_errand {
    int rank; /* who was asked, or -1 */
    enum gw_bond_word word;
    bool sent, answered, granted;
    uint64_t values[2];
    char description[GW_DESCRIPTION_MAX]; /* of its handle */
};

/* All under the lock, which is never held while waiting for a lane. */
struct gw_mender {
    pthread_mutex_t lock;
    uint64_t unstarted; /* the earliest round whose neighbours are still open */
    uint64_t epoch;     /* of the roll, when it was last read */
    uint64_t wake_at;   /* the round in which to act on a death that was only heard of, or 0 */
    bool closed;
    bool newcomer; /* it has rejoined, and not started a round yet */
    struct gw_errand errand;

    /* NULL until something has happened. By rank. */
    struct gw_bond *bonds;
    struct gw_terms *wishes;
    bool *out;
    bool wishes_are_stale;
    struct gw_plan plan, preview; /* for whoever runs rounds, and for the caller */
};

/* ---- bonds.c: under the lock ---- */

/* Make the bonds if need be, and bring them and the wishes up to date. False without memory. */
bool gw_bonds_update(gw_gossip *gossip);
void gw_bonds_free(struct gw_mender *mender);
/* Whether the roll has that rank dead, and which life of it is the latest in this communicator. */
bool gw_bonds_read_roll(const gw_comm *comm, int rank, uint32_t *life);
void gw_bond_note_standing(gw_gossip *gossip, int rank, uint32_t standing);
/* That life of the rank will run no more rounds with us. */
void gw_bond_lose(gw_gossip *gossip, int rank);
/* The weight that an edge to this rank may have, beside all else that was promised. */
double gw_bond_room(const gw_gossip *gossip, int rank);
/* `own` is the graph's own plan for the round. */
void gw_bonds_plan(const gw_gossip *gossip, uint64_t round, const struct gw_plan *own,
                   struct gw_plan *plan);

/* ---- talk.c ---- */

/* The first lane's gw_channel.hear. */
bool gw_talk_hear(struct gw_channel *channel, struct gw_peer *peer, const struct gw_header *header,
                  const struct gw_rx *frame);
/* Under the lock. */
bool gw_talk_is_due(const gw_gossip *gossip, int rank);
/* Steps: make the offers that are due and wait for the answers; do the same for the errand. */
bool gw_talk_offer_step(struct gw_channel *channel);
bool gw_talk_errand_step(struct gw_channel *channel);
/* On the first lane: tell a rank that the model follows, as it is before this round. */
void gw_talk_announce_model(gw_gossip *gossip, int rank, uint32_t life, uint64_t round);

/* ---- copy.c: dense copies ahead of a round ---- */

int gw_copy_estimates(gw_gossip *gossip, uint64_t round);
int gw_copy_model_to(gw_gossip *gossip, uint64_t round, int rank, uint32_t life);
/* `*whole` is false if the rank went before it had sent all. */
int gw_copy_model_from(gw_gossip *gossip, uint64_t round, int rank, bool *whole);

/* ---- mend.c ---- */

/* Under the lock, which it may let go: update the bonds, and let new lives into the channels. */
int gw_mend_admit(gw_gossip *gossip);
/* For whoever runs rounds. Sets is_mended, and if so the mender's plan. */
int gw_mend_before_round(gw_gossip *gossip, uint64_t round, const struct gw_plan *own);
/* After a mended round, or one that lost a source: complete the outcome's list of those. */
void gw_mend_after_round(gw_gossip *gossip, const struct gw_plan *own, struct gw_outcome *outcome);
/* Whether the edge to this rank is still as the graph has it. */
bool gw_mend_is_original(gw_gossip *gossip, int rank);
/* Make no more edges, and list the ranks that must hear of that. Returns their number. */
size_t gw_mend_close(gw_gossip *gossip, int *ranks);

/* For the caller. */
const struct gw_plan *gw_mend_preview(gw_gossip *gossip);
/* Whether a saved state would have estimates that the graph's own neighbours do not share. */
bool gw_mend_has_changed_estimates(const gw_gossip *gossip);
/* With `renew`, all edges trade their estimates before the next round. */
int gw_mend_after_restore(gw_gossip *gossip, bool renew);
void gw_mend_free(gw_gossip *gossip);

/* ---- rejoin.c ---- */

/* In place of the collective that opens a handle. The caller holds the collectives' lock. */
int gw_rejoin_open(gw_gossip *gossip, const char *name);

#endif
