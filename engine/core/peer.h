/* One lane's view of another rank, and its link. For the lane's owner only. */
#ifndef GW_ENGINE_CORE_PEER_H
#define GW_ENGINE_CORE_PEER_H

#include "engine/core/lane.h"
#include "engine/core/meter.h"

enum gw_presence {
    GW_PRESENT,
    GW_LEFT, /* it closed, and all that it sent has arrived */
    GW_DEAD,
};

struct gw_peer {
    struct gw_lane *lane;
    int rank;
    uint32_t incarnation;
    struct gw_peer *earlier; /* the record of its last life, or NULL */
    enum gw_presence presence;
    /* Once gone: a sentence for the user that lasts as long as the lane, for any thread to read. */
    const char *fate;
    void *service_state[GW_SERVICES];

    struct gw_port *port;
    struct gw_link *link;
    struct gw_device_name device; /* any thread may read it once driver_name is set */
    _Atomic(const char *) driver_name;
    bool wanted; /* the control thread has been asked for a link */

    struct gw_list posts; /* frames that the link has not taken yet */
    size_t post_bytes;    /* what they take, without lent payloads */
    unsigned loans;       /* frames with one, here or in the driver */
    uint64_t sent, accepted;
    bool busy;       /* see reserve.h */
    unsigned frames; /* until then */
    struct gw_meter meter;

    bool finish_received, finish_awaited, broken;
    struct gw_reason breakage;
    char *fates[GW_DEAD + 1];
    struct gw_list in_known, in_backlogged, in_troubled, in_dead;
};

extern const struct gw_host gw_peer_host;

/* Makes the record on first use, but does not connect. NULL when memory has run out. */
struct gw_peer *gw_peer_make(struct gw_lane *lane, int rank);

static inline struct gw_peer *gw_peer_of(struct gw_lane *lane, int rank)
{
    struct gw_peer *peer = atomic_load_explicit(&lane->peers[rank], memory_order_relaxed);
    return peer ? peer : gw_peer_make(lane, rank);
}

/* The record of that life, or of the last before it. */
struct gw_peer *gw_peer_as_of(struct gw_peer *peer, uint32_t incarnation);

/* As gw_peer_of, but the life that `comm` has. The world has the latest. */
static inline struct gw_peer *gw_peer_in(struct gw_lane *lane, const gw_comm *comm, int rank)
{
    struct gw_peer *peer = gw_peer_of(lane, rank);
    return peer && peer->earlier && comm->incarnations
               ? gw_peer_as_of(peer, comm->incarnations[rank])
               : peer;
}

/* Start connecting, if that has not happened. From then on we hear if the peer goes. */
void gw_peer_want(struct gw_peer *peer);

/*
 * Send a frame after all earlier ones. It cannot fail: what the link does not take waits, and is
 * dropped if the peer goes. Without a loan the payload is copied, into a slot if it is long.
 */
void gw_peer_send(struct gw_peer *peer, const struct gw_header *header, const void *payload,
                  size_t bytes, struct gw_loan *loan);

/* The same for a lent payload that goes straight to a target, which must last until it is taken. */
void gw_peer_place(struct gw_peer *peer, const struct gw_header *header, const void *payload,
                   size_t bytes, struct gw_loan *loan, const struct gw_target *target);

/* The region from which this peer's driver can be lent the whole range, or NULL. */
const struct gw_region *gw_peer_region(const struct gw_peer *peer, const void *start, size_t bytes);

/* As gw_driver.expose, for any memory and driver. */
bool gw_peer_expose(struct gw_peer *peer, void *start, size_t bytes, struct gw_target *target);

/* The member of `comm` that died first, or NULL. */
const struct gw_peer *gw_first_dead(const struct gw_lane *lane, const gw_comm *comm);

/* Whether the link has taken the frame after whose sending peer->sent was `mark`. */
static inline bool gw_peer_has_accepted(const struct gw_peer *peer, uint64_t mark)
{
    return peer->accepted >= mark;
}

/* As gw_driver.release. */
bool gw_peer_release(struct gw_peer *peer, uintptr_t hold);

/* Give up the link at the end of this turn. To this rank the peer is then dead. */
void gw_peer_break(struct gw_peer *peer, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
void gw_peer_out_of_memory(struct gw_peer *peer);
/* For a frame that no correct peer sends. Returns false, for use in gw_service.deliver. */
bool gw_peer_reject(struct gw_peer *peer, const char *what);

/* What the control thread has learnt. */
void gw_peer_connect(struct gw_peer *peer, enum gw_driver_id driver, struct gw_link_config *config);
void gw_peer_hear(struct gw_peer *peer, const struct gw_note *note);
void gw_peer_lose(struct gw_peer *peer, enum gw_presence presence, const char *reason);
void gw_peer_return(struct gw_peer *earlier, uint32_t incarnation);

/* Tell every linked peer that this rank closes. Completes `done` when they have all it sent. */
void gw_peers_finish(struct gw_lane *lane, atomic_bool *done);
/* A rank that has not confirmed yet, or -1. */
int gw_peers_unfinished(const struct gw_lane *lane);

/* For lane.c. */
bool gw_peers_advance(struct gw_lane *lane);
void gw_peers_disconnect(struct gw_lane *lane);
void gw_peers_free(struct gw_lane *lane);

#endif
