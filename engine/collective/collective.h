/* The communicator's one sequence of collectives. */
#ifndef GW_ENGINE_COLLECTIVE_COLLECTIVE_H
#define GW_ENGINE_COLLECTIVE_COLLECTIVE_H

#include "engine/collective/bundle.h"

struct gw_collectives {
    pthread_mutex_t lock;
    struct gw_bundle bundle;
    uint32_t channels_made;
    uint32_t gossips_opened; /* or tried, which a rank that rejoins repeats */
};

int gw_collectives_open(gw_comm *comm);
/* Tell all ranks that no further collective can succeed, since this rank is closing. */
void gw_collectives_leave(gw_comm *comm);
/* After the lanes are closed. */
void gw_collectives_close(gw_comm *comm);

/* If the thread is interrupted meanwhile, the collective that holds the lock is made to fail. */
void gw_collectives_lock(gw_comm *comm);

/* For these two the caller holds the lock. */

/*
 * An id that is the same on all ranks with this colour. It is a hash, so that communicators need
 * not consult each other; in the rare case that a rank has it in use, all try again.
 */
uint32_t gw_collectives_new_channel(gw_comm *comm, int colour);

enum {
    GW_CHANNEL_TRIES = 4
};

/*
 * An allgather of records whose size is a multiple of 8, and which end with `own_error` as an
 * int32_t: a rank that has failed takes part too, or the others would wait for it. Returns -EEXIST
 * if any rank had that, else this rank's own error with its text, or -EPROTO for another's.
 */
int gw_collectives_agree(gw_comm *comm, enum gw_operation operation, const void *mine, void *all,
                         size_t bytes, int own_error);

/* Whether other ranks may have succeeded in a collective that failed here in this way. */
static inline bool gw_may_have_failed_alone(int error)
{
    return error == -ECONNRESET || error == -ETIMEDOUT || error == -EINTR;
}

/*
 * After such a failure of gw_collectives_agree, and before closing the channel that it was to open.
 * A rank that has yet to open that would miss the close, so this makes its own call fail. It tells
 * the listed ranks, or with NULL all.
 */
void gw_collectives_retract(gw_comm *comm, const int *ranks, size_t rank_count);
/* 0, unless a rank has retracted from the latest collective on a lane that it did not run on. */
int gw_collectives_check_retracted(gw_comm *comm);

/* Check the arguments of the public call, and describe its job. An allreduce lacks its step. */
int gw_allreduce_job(const gw_comm *comm, const void *in, void *out, size_t count, gw_dtype type,
                     gw_op op, struct gw_job *job);
int gw_broadcast_job(const gw_comm *comm, void *data, size_t count, gw_dtype type, int root,
                     struct gw_job *job);
/* Make the shards of a tensor of middling size smaller, so that more ranks own one. */
void gw_share_out_shards(const gw_comm *comm, struct gw_job *job);

/* Fails unless the type is known and `copies` tensors of this count could lie in memory. */
int gw_check_tensor(gw_dtype type, size_t count, size_t copies);

#endif
