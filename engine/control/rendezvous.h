/* How the ranks first meet, and learn each other's cards. All of it runs inside gw_open(). */
#ifndef GW_ENGINE_CONTROL_RENDEZVOUS_H
#define GW_ENGINE_CONTROL_RENDEZVOUS_H

#include "engine/control/address.h"
#include "engine/core/comm.h"
#include "engine/core/launcher.h"

enum {
    GW_MEETING_PORTS_MAX = 16,
    GW_PLACE_TEXT_MAX = GW_PLACE_MAX + GW_ADDRESS_TEXT_MAX,
};

/* GW_RENDEZVOUS. Rank 0 takes the first of the ports that is free, and the others try them all. */
struct gw_place {
    char host[GW_HOST_MAX];
    struct gw_port_range ports;
    uint16_t store_port;      /* to be passed over, or 0 */
    uint32_t sign;            /* by which guests know their own rank 0 from another job's */
    union gw_address address; /* with the first port */
    bool named;               /* so other hosts may find another address for it, or we may later */
    bool everywhere;          /* rank 0 listens on all of its addresses */
};

struct gw_meeting {
    const gw_comm *comm;
    uint64_t deadline;
    int first_late; /* the ranks from this one on do not come, and their cards stay zero */
    struct gw_key key;
    struct gw_place place; /* unless the host program's all-gather is used */
    struct gw_card *cards; /* by rank; this rank's own is filled in first */
};

/*
 * Find this rank's own address, without a port. A wildcard stands for rank 0's host, by whichever
 * address a peer reached that.
 */
int gw_meeting_locate(struct gw_meeting *meeting, union gw_address *own);
/* The same for a rank that rejoins, from the card of the survivor that briefed it. */
int gw_meeting_locate_by(struct gw_meeting *meeting, int survivor, union gw_address *own);
/* The host of GW_RENDEZVOUS. False if it has none. */
bool gw_meeting_host_name(const gw_config *settings, char host[GW_HOST_MAX]);
/* Fill in `first_late`. */
int gw_meeting_count(struct gw_meeting *meeting);
/* Fill in the other cards. */
int gw_meeting_hold(struct gw_meeting *meeting);
/* Where this rank dials another afterwards. */
union gw_address gw_meeting_address_of(const struct gw_meeting *meeting, int rank,
                                       const union gw_address *own);

const char *gw_place_text(const struct gw_place *place, char text[GW_PLACE_TEXT_MAX]);
int gw_meeting_allgather(const struct gw_meeting *meeting, const void *mine, void *all,
                         size_t bytes);

struct gw_connection;
void gw_meeting_send_table(const struct gw_meeting *meeting, struct gw_connection *connection);

/*
 * When the meeting fails for a rank that came and went just now. It gets a moment to come back, and
 * under torchrun, which replaces every rank after a failure, all the time that there is.
 */
uint64_t gw_meeting_grace(const struct gw_meeting *meeting);

/* The two sides of a meeting at GW_RENDEZVOUS: rank 0's, and that of every other. */
int gw_meeting_host(struct gw_meeting *meeting);
int gw_meeting_visit(struct gw_meeting *meeting);

#endif
