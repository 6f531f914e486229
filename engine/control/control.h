/* The control thread, as the rest of the engine sees it. A job of one rank has none. */
#ifndef GW_ENGINE_CONTROL_CONTROL_H
#define GW_ENGINE_CONTROL_CONTROL_H

#include "engine/core/lane.h"

/* What the layers above want to hear of. Each runs as the owner of every lane in turn. */
struct gw_control_hooks {
    /* A communicator's collectives from `from` on have failed, on any rank. */
    void (*abort)(struct gw_lane *lane, uint32_t context, uint32_t from, int error,
                  const char *text);
    /* A rank has been dead for long enough that all it sent has been used. */
    void (*after_death)(struct gw_lane *lane);
};

/* Find this rank's address and listen there. Sets comm->control, even if it fails. */
int gw_control_open(gw_comm *comm, const struct gw_control_hooks *hooks);

/* Meet the other ranks, start the thread, and wait until this rank's death would be noticed. */
int gw_control_join(gw_comm *comm);

/*
 * Tell all ranks and lanes that comm's collectives fail from `from` on: with -ESHUTDOWN if that is
 * only because this rank closes. Any thread; never blocks.
 */
void gw_control_abort(const gw_comm *comm, uint32_t from, int error, const char *text);

/* Say goodbye and end the thread, while the lanes still run. */
void gw_control_leave(gw_comm *comm);

/* After the lanes are closed. */
void gw_control_close(gw_comm *comm);

#endif
