/* The communicator's one sequence of collectives. */
#ifndef GW_ENGINE_COLLECTIVE_COLLECTIVE_H
#define GW_ENGINE_COLLECTIVE_COLLECTIVE_H

#include "engine/collective/bundle.h"

struct gw_collectives {
    pthread_mutex_t lock;
    struct gw_bundle bundle;
    uint32_t last_channel; /* the id that the latest gw_gossip_open took */
};

int gw_collectives_open(gw_comm *comm);
/* Tell all ranks that no further collective can succeed, since this rank is closing. */
void gw_collectives_leave(gw_comm *comm);
/* After the lanes are closed. */
void gw_collectives_close(gw_comm *comm);

/* An allgather of `bytes`, a multiple of 8, for gw_gossip_open. The caller holds the lock. */
int gw_collectives_agree(gw_comm *comm, const void *mine, void *all, size_t bytes);

/* Fails unless the type is known and `copies` tensors of this count could lie in memory. */
int gw_check_tensor(gw_dtype type, size_t count, size_t copies);

#endif
