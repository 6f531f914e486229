/* How the ranks first meet, and learn each other's cards. All of it runs inside gw_open(). */
#ifndef GW_ENGINE_CONTROL_RENDEZVOUS_H
#define GW_ENGINE_CONTROL_RENDEZVOUS_H

#include "engine/control/address.h"
#include "engine/core/comm.h"

struct gw_meeting {
    const gw_comm *comm;
    uint64_t deadline;
    struct gw_key key;
    union gw_address place; /* unless the host program's all-gather is used */
    struct gw_card *cards;  /* by rank; this rank's own is filled in first */
};

/* Find this rank's own address, without a port. */
int gw_meeting_locate(struct gw_meeting *meeting, union gw_address *own);
/* Fill in the other cards. */
int gw_meeting_hold(struct gw_meeting *meeting);

/* Rank 0's side of a meeting at GW_RENDEZVOUS. */
int gw_meeting_host(struct gw_meeting *meeting);

#endif
