/*
 * Who is in the job, and going on without those who are not. gradwire.h includes this, and its
 * rules hold here too. See docs/faults.md.
 */
#ifndef GRADWIRE_MEMBERS_H
#define GRADWIRE_MEMBERS_H

#include <gradwire/gradwire.h>

#ifdef __cplusplus
extern "C" {
#endif

/** What this rank knows of another. Within one incarnation the state only rises. */
typedef enum gw_rank_state {
    GW_RANK_PRESENT = 0,
    GW_RANK_UNREACHABLE = 1, /**< This rank has lost its link to it. Others may still have theirs */
    GW_RANK_CLOSED = 2,      /**< It has left the job. Only ranks that talk to it find that out */
    GW_RANK_SILENT = 3,      /**< Declared dead by the job. It may be frozen, or cut off */
    GW_RANK_EXITED = 4       /**< Dead, and its process is known to have ended */
} gw_rank_state;

typedef struct gw_member_status {
    int rank; /**< in the communicator that was asked */
    gw_rank_state state;
    uint32_t incarnation; /**< 0 in its first life, and higher each time that it rejoins */
    uint64_t epoch;       /**< gw_members_epoch() just after its last change, or 0 */
    char reason[400];     /**< completes "rank N ...", or is empty if nothing has happened to it */
    uint64_t reserved[4];
} gw_member_status;

/**
 * Describe a rank, without waiting. For the caller's own rank, an incarnation above 0 means that it
 * has rejoined, and any state but GW_RANK_PRESENT that the job has declared it dead. To a
 * communicator that was not made by gw_open(), a member that has died stays dead.
 */
GW_API int gw_member(const gw_comm *comm, int rank, gw_member_status *status);

/**
 * A number that starts at 0 and grows whenever this rank learns of a change in the job. It costs
 * one load. Ranks learn at different times, so their numbers cannot be compared.
 */
GW_API uint64_t gw_members_epoch(const gw_comm *comm);

/**
 * Describe the next member that has changed after @p *epoch, and advance that. Start with 0. Of
 * several changes to one member only the latest is seen. A @p timeout of 0 only looks.
 *
 * @retval -ETIMEDOUT Nothing has changed within @p timeout seconds.
 */
GW_API int gw_members_next(const gw_comm *comm, uint64_t *epoch, double timeout,
                           gw_member_status *status);

/**
 * Agree with the other survivors on a communicator of them all, numbered in their old order. Every
 * live rank calls it. The first call makes further collectives on @p comm fail on all ranks, which
 * tells the others to. It goes on if more ranks die meanwhile; one that dies at the very end may
 * still be a member, so that the first collective fails and all shrink again.
 *
 * @p *completed, unless it is NULL, receives the number of the last collective on @p comm that
 * succeeded on every survivor: compare it with gw_collectives_completed().
 *
 * To shrink again, pass the result. If the first communicator was from gw_open(), ranks that have
 * rejoined are taken in. They pass theirs from gw_open(), and get the others' @p *completed.
 *
 * The caller owns @p *survivors as one from gw_split(). @p comm stays open for messages and rounds.
 *
 * @retval -ENETUNREACH The survivors are no majority of the members not known to have exited.
 * @retval -ECONNRESET  The job has declared this rank dead.
 * @retval -ETIMEDOUT   A live rank did not call it within GW_OP_TIMEOUT. It can be called again.
 * @retval -EINTR       It can be called again.
 * @retval -EBUSY       Another thread is in gw_shrink().
 */
GW_API int gw_shrink(gw_comm *comm, gw_comm **survivors, uint64_t *completed);

/**
 * The number, from 1, of the last collective on @p comm that succeeded on this rank, or 0.
 * gw_split() and opening or restoring a gossip handle have numbers too.
 */
GW_API uint64_t gw_collectives_completed(const gw_comm *comm);

#ifdef __cplusplus
}
#endif

#endif
