/* What the files of the control thread share. Only that thread uses it, unless a field says so. */
#ifndef GW_ENGINE_CONTROL_STATE_H
#define GW_ENGINE_CONTROL_STATE_H

#include <string.h>

#include "engine/control/connection.h"
#include "engine/control/control.h"
#include "engine/control/rendezvous.h"
#include "engine/core/peer.h"

enum gw_standing {
    GW_MEMBER_PRESENT,
    GW_MEMBER_MISSING, /* nobody listens at its address: it has closed or died */
    GW_MEMBER_LEFT,
    GW_MEMBER_DEAD,
};

/* The payload of an ABORT record. */
struct gw_abort {
    uint32_t context;
    char text[GW_REASON_MAX];
};

static inline struct gw_abort gw_abort_in(const struct gw_record *record)
{
    struct gw_abort abort = {0};
    memcpy(&abort, record->payload, gw_min(record->bytes, sizeof abort - 1));
    return abort;
}

struct gw_member {
    enum gw_standing standing;
    struct gw_connection *connection; /* once both ends have agreed on it */

    struct gw_list in_pending; /* while it is being dialed, or the lanes are yet to be told */
    struct gw_connection *dial;
    uint64_t next_try, deadline;
    int trouble; /* why the last dial failed */
    bool far;    /* its local socket is not on this host */

    bool link_wanted, link_offered, link_settled;
    unsigned drivers; /* that we offered, as bits */
    bool has_notices; /* it was sent all of them, and gets each new one */
};

struct gw_control {
    gw_comm *comm;
    const struct gw_control_hooks *hooks;
    struct gw_meeting meeting;
    union gw_address address;
    int listeners[2];
    uint64_t listen_again;

    struct gw_member *members; /* by rank */
    struct gw_list connections, pending;
    struct gw_list notices; /* parcels: every death, and each earliest failed collective */
    bool has_bad_news;      /* among the notices */
    bool overlay_changed;
    uint64_t mourning_until; /* 0, or when the lanes are due their after_death */
    uint64_t heartbeat_interval, next_heartbeat;
    uint64_t due; /* when the thread meant to wake */

    struct gw_reason no_verbs; /* why auto found that this rank cannot use verbs, or "" */
    bool warned_of_tcp;

    /* Any thread. */
    pthread_mutex_t lock;
    struct gw_list mail; /* parcels from the lanes */
    int bell;
    atomic_uint joined;
    atomic_bool leaving;
    bool thread_started;
    pthread_t thread;
};

/* ---- dial.c: one connection for each pair of ranks that needs one ---- */

void gw_dial_want(struct gw_control *control, int rank);
/* Dial and give up as is due. Returns when to call again. */
uint64_t gw_dial_tend(struct gw_control *control, uint64_t now);
/* For a record, or an error, on a connection that is no member's yet. */
void gw_dial_receive(struct gw_control *control, struct gw_connection *connection, int result);

/* ---- liveness.c: who is still there, and spreading the news ---- */

/* `reason` completes "rank N ...". */
void gw_member_lose(struct gw_control *control, int rank, enum gw_standing standing,
                    const char *reason);
void gw_member_accuse(struct gw_control *control, int rank, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
/* A DEAD or ABORT record. `ours` if it starts here. */
void gw_notice_take(struct gw_control *control, const struct gw_record *record, bool ours);
void gw_notices_send(struct gw_control *control, int rank, struct gw_connection *connection);
/* The nth rank that is present before (-1) or after (+1) this one, or -1. */
int gw_overlay_neighbour(const struct gw_control *control, int direction, int nth);
/* Send heartbeats and judge silence. Returns when to call again. */
uint64_t gw_liveness_tend(struct gw_control *control, uint64_t now);

enum {
    GW_OVERLAY_DEGREE = 2
};

/* ---- links.c: choosing a driver, and passing news to the lanes ---- */

void gw_link_want(struct gw_control *control, int rank);
/* A LINK, NOTE or SEVER record from the peer. */
void gw_link_receive(struct gw_control *control, struct gw_connection *connection);
void gw_link_sever(struct gw_control *control, int rank, const char *reason);
void gw_lanes_lose(struct gw_control *control, int rank, enum gw_presence presence,
                   const char *reason);
void gw_lanes_after_death(struct gw_control *control);
void gw_lanes_abort(struct gw_control *control, const struct gw_record *record);

#endif
