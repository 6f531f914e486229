/*
 * Who drives a lane. A thread that waits takes the token and polls; other waiting threads follow;
 * and while nobody waits, the lane's own thread takes over. Any thread but the owner may call
 * these.
 */
#ifndef GW_ENGINE_CORE_PROGRESS_H
#define GW_ENGINE_CORE_PROGRESS_H

#include "engine/core/lane.h"

/* Starts when it is first asked about, so that a call that need not wait never reads the clock. */
struct gw_timeout {
    uint64_t span;
    uint64_t deadline;
    uint64_t began;     /* on the clock of awake.h, which a span goes by */
    bool interruptible; /* the thread's interrupt ends it too */
    bool interrupted;   /* and has done so */
};

/* Hand over the token that gw_lane_open gave. A dedicated thread keeps it for good. */
int gw_progress_start(struct gw_lane *lane, bool dedicated);
/* Take it back. Nobody else may be using the lane. */
void gw_progress_stop(struct gw_lane *lane);

/* Have the task run soon, never by this thread. Tasks of one thread run in order. */
void gw_progress_post(struct gw_lane *lane, struct gw_task *task);

/* The same, but here and now if the token is free. */
void gw_progress_submit(struct gw_lane *lane, struct gw_task *task);

/* Submit `task`, unless it is NULL, and wait for `done`. False if the timeout came first. */
bool gw_progress_wait(struct gw_lane *lane, struct gw_task *task, atomic_bool *done,
                      struct gw_timeout *timeout);

/* gw_complete, by the owner of another lane. */
void gw_progress_complete(struct gw_lane *lane, atomic_bool *done);

/* Run a function as the lane's owner, and return when it has run. */
void gw_progress_call(struct gw_lane *lane, void (*function)(struct gw_lane *lane, void *argument),
                      void *argument);

/* Do what can be done without waiting, unless another thread is at it. */
void gw_progress_nudge(struct gw_lane *lane);

#endif
