/* A wait that is for no one request, as an inbox's is. While it lasts, reports show it. */
#ifndef GW_ENGINE_MESSAGE_VIGIL_H
#define GW_ENGINE_MESSAGE_VIGIL_H

#include "engine/control/stuck.h"
#include "engine/core/progress.h"

struct gw_vigil {
    gw_comm *comm;
    struct gw_deed deed; /* the caller fills in its name, kind, numbers and peer */
    bool never_polls;    /* so any timeout counts as GW_OP_TIMEOUT does */
    struct gw_list in_mailbox;
    struct gw_chain chain; /* after a failure: whom it waited for */
};

/* Any thread but the first lane's owner may call these. */

void gw_vigil_begin(struct gw_vigil *vigil);
/*
 * Returns 0 if the wait has `succeeded`, and else -EINTR or -ETIMEDOUT without a text. After
 * GW_OP_TIMEOUT it first asks who waits for whom.
 */
int gw_vigil_end(struct gw_vigil *vigil, const struct gw_timeout *limit, bool succeeded);

/* Both, around one wait on the first lane. */
int gw_vigil_keep(struct gw_vigil *vigil, atomic_bool *done, struct gw_timeout *limit);

#endif
