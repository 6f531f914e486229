/*
 * The control thread's record of a communicator and those that gw_shrink has made of it, which are
 * its generations. The members of the latest are the veterans. docs/protocol.md has the protocol.
 */
#ifndef GW_ENGINE_CONTROL_LINEAGE_H
#define GW_ENGINE_CONTROL_LINEAGE_H

#include "engine/control/agreement.h"
#include "engine/control/state.h"

enum {
    GW_BALLOT_LINKS_MAX = 8
};

/* One life of a rank, as in gw_shrinking.lives. A life of 0 is nobody. */
struct gw_name {
    uint32_t rank, life;
};

struct gw_ballot {
    uint64_t completed;
    uint64_t generation; /* of the communicator that it counts for */
    struct gw_name unreachable[GW_BALLOT_LINKS_MAX];
};

struct gw_decision {
    uint32_t generation;
    uint32_t known; /* how many of `lives` have arrived */
    struct gw_name author;
    uint64_t completed;
    uint32_t lives[]; /* by rank of the world */
};

/* What has passed between this rank and another about the next generation. */
struct gw_exchange {
    uint32_t polled, voted; /* the life that we polled, and the one whose ballot this is */
    struct gw_ballot ballot;
    bool has_called;                  /* even if it has taken its vote back */
    uint32_t polls_for, polling_life; /* the generation for which it has polled us */
    unsigned told;                    /* control->losses + 1, when it was sent the decision */
};

struct gw_lineage {
    struct gw_list node;
    uint32_t id;
    struct gw_decision *latest; /* generation 0 is filled in by the first call here */
    struct gw_name promised;    /* the coordinator that had our vote for the next generation */
    bool vote_stands;
    struct gw_exchange with[]; /* by rank of the world */
};

static inline uint32_t gw_life_of(const struct gw_control *control, int rank)
{
    return control->members[rank].incarnation + 1;
}

static inline bool gw_is_alive(const struct gw_control *control, struct gw_name name)
{
    return name.rank < (uint32_t)control->comm->size &&
           name.life == gw_life_of(control, (int)name.rank) &&
           control->members[name.rank].standing == GW_MEMBER_PRESENT;
}

static inline struct gw_name gw_name_of(const struct gw_control *control, int rank)
{
    return (struct gw_name){(uint32_t)rank, gw_life_of(control, rank)};
}

/* ---- decision.c. The caller holds control->shrinking_lock. ---- */

/* These two return NULL when memory has run out. */
struct gw_lineage *gw_lineage_of(struct gw_control *control, uint32_t id);
struct gw_decision *gw_decision_make(const struct gw_control *control, uint32_t generation);

/* The call under way, if it is about this lineage. */
struct gw_shrinking *gw_shrinking_of(const struct gw_control *control,
                                     const struct gw_lineage *lineage);
/* With an error, shrinking->why has been filled in. */
void gw_shrinking_conclude(struct gw_shrinking *shrinking, int error);

/* Takes the decision over. */
void gw_decision_adopt(struct gw_control *control, struct gw_lineage *lineage,
                       struct gw_decision *decision);
void gw_decision_send(struct gw_control *control, struct gw_lineage *lineage, int rank);
void gw_decision_receive(struct gw_control *control, struct gw_lineage *lineage, int rank,
                         const struct gw_record *record);
/* If its author may have died before it told everybody, pass it on. */
void gw_decision_tend(struct gw_control *control, struct gw_lineage *lineage);

#endif
