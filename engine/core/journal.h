/*
 * A lane's finished operations, in a ring that only its owner touches. Those under way are not
 * copied anywhere: the services list them when somebody asks.
 */
#ifndef GW_ENGINE_CORE_JOURNAL_H
#define GW_ENGINE_CORE_JOURNAL_H

#include <assert.h>
#include <stdalign.h>
#include <time.h>

#include "engine/core/comm.h"

enum {
    GW_JOURNAL_SHORT = 32,
    GW_MARK_MAX = 40,
    GW_DEED_TEXT_MAX = 88,
    GW_NOBODY = -2, /* as a peer, beside GW_ANY_PEER */
};

enum gw_deed_kind {
    GW_DEED_MESSAGE,    /* number: the tag; amount: bytes */
    GW_DEED_COLLECTIVE, /* number: the call; amount: elements */
    GW_DEED_ROUND,      /* number: the round; amount: elements */
    GW_DEED_ROWS,       /* number: the table; amount: rows, or 0 if only its name counts */
    GW_DEED_EVENT,      /* only its name and peer count */
};

struct gw_deed {
    const char *name; /* static; NULL for a mark */
    uint64_t began, ended;
    union {
        struct {
            uint64_t number, amount;
            uint32_t context, channel;
            int32_t peer; /* in the world: the other end, or whom it waits or waited in vain for */
            int16_t error;
            uint8_t kind, type;
        };
        char mark[GW_MARK_MAX];
    };
};

static_assert(sizeof(struct gw_deed) == 64, "a deed fills one cache line");

enum gw_deed_state {
    GW_DEED_BLOCKS, /* a thread waits for it */
    GW_DEED_OPEN,
    GW_DEED_UNREAD, /* a message that no receive has matched */
    GW_DEED_OVER,
    GW_DEED_STATES,
};

/* Takes what is under way on a lane. */
struct gw_witness {
    void (*see)(struct gw_witness *witness, const struct gw_deed *deed, enum gw_deed_state state);
};

struct gw_journal {
    struct gw_deed *ring;
    size_t length, next;
    uint64_t written;
    clockid_t clock; /* coarse, which is one load, unless a timeline is kept */
    alignas(64) struct gw_deed short_ring[GW_JOURNAL_SHORT];
};

/* Takes over `ring`, and frees the one before. NULL is the short one. */
void gw_journal_reset(struct gw_journal *journal, struct gw_deed *ring, size_t length);

static inline uint64_t gw_journal_now(const struct gw_journal *journal)
{
    struct timespec now;
    clock_gettime(journal->clock, &now);
    return (uint64_t)now.tv_sec * GW_SECOND + (uint64_t)now.tv_nsec;
}

/* The place for an operation that ends now. The caller fills in all but `ended`. */
static inline struct gw_deed *gw_journal_add(struct gw_journal *journal)
{
    struct gw_deed *deed = &journal->ring[journal->next];
    journal->next = journal->next + 1 == journal->length ? 0 : journal->next + 1;
    journal->written++;
    deed->ended = gw_journal_now(journal);
    return deed;
}

void gw_journal_note(struct gw_journal *journal, const char *event, int peer);

static inline size_t gw_journal_kept(const struct gw_journal *journal)
{
    return gw_min(journal->written, journal->length);
}

/* 0 is the latest. */
static inline const struct gw_deed *gw_journal_at(const struct gw_journal *journal, size_t age)
{
    return &journal->ring[(journal->next + journal->length - 1 - age) % journal->length];
}

/* For an operation that no lane had a part in. Any thread but a lane's owner. */
void gw_journal_post(gw_comm *comm, struct gw_deed deed);

/* As the lane's owner. */
void gw_lane_testify(struct gw_lane *lane, struct gw_witness *witness);

/* Such as "gw_send (tag 7, 100 bytes)". */
void gw_deed_describe(const struct gw_deed *deed, char text[GW_DEED_TEXT_MAX]);

#endif
