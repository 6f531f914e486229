/* What inboxes and outboxes have in common. */
#ifndef GW_ENGINE_PARCEL_BOX_H
#define GW_ENGINE_PARCEL_BOX_H

#include "engine/graph/table.h"
#include "engine/message/mailbox.h"
#include "engine/message/vigil.h"

struct gw_box {
    struct gw_subscriber subscriber; /* it has the communicator */
    uint32_t tag;
    gw_box_options options; /* without the pointers */
    int *neighbours;
    size_t neighbour_count;
    bool *listed; /* by rank; all false between calls */
};

/* For a zeroed box. Close it whether or not this fails. */
int gw_box_open(struct gw_box *box, gw_comm *comm, uint32_t tag, const gw_box_options *options,
                enum gw_side side);
/* It must have no unfinished requests. */
void gw_box_close(struct gw_box *box);

/* False after gw_close(), and in a forked child. */
bool gw_box_is_attached(const struct gw_box *box);
/* The first thing that every public call does. It turns the timeout into `limit`. */
int gw_box_check(const struct gw_box *box, double timeout, struct gw_timeout *limit);
/* Fails for a rank that does not exist, or is repeated. */
int gw_box_check_ranks(struct gw_box *box, const int *ranks, size_t count);
/* For a call that may wait for `peer`, a rank of the box's communicator or GW_ANY_PEER. */
struct gw_vigil gw_box_vigil(const struct gw_box *box, const char *call, int peer);
int gw_box_interrupted(const struct gw_box *box, const char *call);
/* Ends a remedy for a wait that has run out. */
const char *gw_box_timeout_hint(const struct gw_box *box, const struct gw_timeout *limit);

static inline bool gw_request_is_done(const struct gw_request *request)
{
    return atomic_load_explicit(&request->done, memory_order_acquire);
}

/* As gw_cancel(), but it leaves gw_last_error() alone. */
int gw_box_cancel(gw_request **request);

#endif
