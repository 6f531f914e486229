/*
 * The members of a new group agree on its context, and learn that all have opened it, without the
 * other ranks. The member with the lowest rank in the world leads. The others apply to it, and its
 * lane keeps the applications until it makes the call. docs/protocol.md has the frames.
 */
#ifndef GW_ENGINE_MESSAGE_MUSTER_H
#define GW_ENGINE_MESSAGE_MUSTER_H

#include "engine/message/mailbox.h"
#include "engine/message/vigil.h"

enum {
    GW_APPLICATIONS_MAX = 1024, /* from one peer */
};

struct gw_recruit {
    int rank; /* in the world */
    uint32_t incarnation;
    bool has_come; /* at any time during the leader's call */
};

/* One member's call. Only the functions below change what its thread reads. */
struct gw_muster {
    /* From the caller. The vigil's communicator is the parent. */
    struct gw_vigil vigil;
    struct gw_recruit *members;
    int count;
    uint64_t name, terms; /* hashes of what tells groups apart, and of what all must agree on */
    uint32_t opened;      /* the context that it has last tried to open, or 0 */
    int open_error;

    /* For the caller. */
    uint32_t context; /* to be opened, or 0 */
    bool is_over;
    int error;
    char text[GW_ERROR_TEXT_MAX];
    atomic_bool news;

    struct gw_list in_mailbox;
    const struct gw_recruit *leader;
    enum gw_muster_word stage; /* the last that it has asked or answered */
    uint64_t ticket;           /* tells this call from the rank's earlier ones */
    struct gw_header heard;    /* the leader's last word */
    char heard_text[GW_ERROR_TEXT_MAX];
};

/* ---- muster.c, for the calling thread ---- */

/* False, and nothing has begun, if another thread is making a group of this name. */
bool gw_muster_begin(struct gw_muster *muster);
/* Call it until the muster is over: at once after opening a new context, or else after news. */
void gw_muster_step(struct gw_muster *muster);
/* Ends it with -ETIMEDOUT, after the vigil has found whom it waited for. */
void gw_muster_time_out(struct gw_muster *muster, uint64_t span);
void gw_muster_end(struct gw_muster *muster);

/* Whether others may have the group, even if this member's call has failed. */
static inline bool gw_muster_has_promised(const struct gw_muster *muster)
{
    return muster->stage == GW_MUSTER_CONFIRM;
}

/* ---- muster.c, for the lane's owner ---- */

bool gw_muster_deliver(struct gw_correspondent *from, const struct gw_header *header,
                       const struct gw_rx *frame);
void gw_musters_wake(struct gw_lane *lane);
void gw_muster_fail(struct gw_muster *muster, int error, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
/* Fails it, and returns true, if the member has died or closed the parent. */
bool gw_muster_loses(struct gw_lane *lane, struct gw_muster *muster,
                     const struct gw_recruit *member);

/* ---- leader.c, for the lane's owner ---- */

void gw_leader_step(struct gw_lane *lane, struct gw_muster *muster);
/* Tell those who have applied how it has ended. */
void gw_leader_announce(struct gw_lane *lane, const struct gw_muster *muster);
/* Such as ", and for rank 4, rank 7": those who have not come, but for the vigil's peer. */
void gw_leader_list_absent(const struct gw_muster *muster, char *text, size_t capacity);
void gw_application_deliver(struct gw_correspondent *from, const struct gw_header *header,
                            uint64_t terms);
void gw_applications_free(struct gw_correspondent *from);

#endif
