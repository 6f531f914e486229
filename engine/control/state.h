/* What the files of the control thread share. Only that thread uses it, unless a field says so. */
#ifndef GW_ENGINE_CONTROL_STATE_H
#define GW_ENGINE_CONTROL_STATE_H

#include <string.h>

#include "engine/control/connection.h"
#include "engine/control/control.h"
#include "engine/control/lobby.h"
#include "engine/control/onlooker.h"
#include "engine/control/rendezvous.h"
#include "engine/core/peer.h"
#include "engine/core/roll.h"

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
    uint32_t incarnation;
    enum gw_standing standing;
    bool exited;                      /* gone, and not merely silent */
    struct gw_connection *connection; /* once both ends have agreed on it */

    struct gw_list in_pending; /* while it is being dialed, or the lanes are yet to be told */
    struct gw_connection *dial;
    uint64_t dialed_since, next_try, deadline;
    int trouble;  /* why the last dial failed */
    bool scouted; /* dialed because the ranks before it have gone quiet */
    bool far;     /* its local socket is not on this host */

    struct gw_decision *draft; /* as far as it has come from this rank */

    bool link_wanted, link_offered, link_settled;
    unsigned drivers; /* that we offered, as bits */
    bool has_notices; /* it was sent all of them, and gets each new one */
};

enum gw_listener {
    GW_LISTENER_TCP,
    GW_LISTENER_LOCAL,
    GW_DOOR_TCP,
    GW_DOOR_LOCAL,
    GW_LISTENERS,
};

struct gw_control {
    gw_comm *comm;
    const struct gw_control_hooks *hooks;
    struct gw_meeting meeting;
    union gw_address address;
    struct gw_key door_key;  /* which a restarted rank can work out */
    struct gw_key digest;    /* of the cards with which they did */
    struct gw_list briefing; /* memos: the notices from before this rank rejoined */
    int listeners[GW_LISTENERS];
    unsigned first_listener; /* to be served */
    struct gw_lobby lobby;
    bool warned_of_files;

    struct gw_member *members; /* by rank */
    struct gw_list connections, pending;
    struct gw_list notices; /* memos: deaths, returns, and each earliest failed collective */
    bool has_bad_news;      /* among the notices */
    bool overlay_changed, evicted;
    unsigned losses;
    struct gw_list lineages;
    struct gw_onlookers onlookers;
    uint64_t mourning_until; /* 0, or when the lanes are due their after_death */
    uint64_t heartbeat_interval, next_heartbeat;
    uint64_t due; /* when the thread meant to wake */

    struct gw_reason no_verbs; /* why auto found that this rank cannot use verbs, or "" */
    bool warned_of_tcp;

    /* Any thread. */
    pthread_mutex_t lock;           /* also for changing a card, which surveys copy */
    struct gw_list mail;            /* memos from the lanes */
    pthread_mutex_t shrinking_lock; /* which no lane takes */
    struct gw_shrinking *shrinking;
    int bell;
    atomic_uint joined;
    atomic_bool leaving;
    bool thread_started;
    pthread_t thread;
};

static inline struct gw_member *gw_own_member(const struct gw_control *control)
{
    return &control->members[control->comm->rank];
}

static inline bool gw_is_late(const struct gw_control *control)
{
    return control->comm->rank >= control->meeting.first_late;
}

static inline bool gw_is_members(const struct gw_control *control,
                                 const struct gw_connection *connection)
{
    return connection->rank >= 0 && control->members[connection->rank].connection == connection;
}

/* ---- control.c ---- */

/* Take a burst of records from a connection. */
void gw_control_serve(struct gw_control *control, struct gw_connection *connection);
/* Do what the lanes have asked for. */
void gw_control_read_mail(struct gw_control *control);

/* ---- dial.c: one connection for each pair of ranks that needs one ---- */

void gw_dial_want(struct gw_control *control, int rank);
/* Dial and give up as is due. Returns when to call again. */
uint64_t gw_dial_tend(struct gw_control *control, uint64_t now);
/* For a record, or an error, on a connection that is no member's yet. */
void gw_dial_receive(struct gw_control *control, struct gw_connection *connection, int result);

/* ---- notices.c: deaths, returns and failed collectives, and spreading the news ---- */

/* What bounds the notices, and the lanes' records of earlier lives, whatever a peer sends. */
enum {
    GW_ABORTS_KEPT = 1024,
    GW_INCARNATION_MAX = 9999,
    GW_NOTICES_PER_RANK = 3, /* its return, its death, and that it has exited */
};

/* `reason` completes "rank N ...". */
void gw_member_lose(struct gw_control *control, int rank, enum gw_standing standing,
                    const char *reason);
enum gw_death {
    GW_FELL_SILENT,
    GW_EXITED
};
void gw_member_accuse(struct gw_control *control, int rank, enum gw_death death, const char *format,
                      ...) __attribute__((format(printf, 4, 5)));
struct gw_record gw_notice_of_death(int rank, uint32_t incarnation, enum gw_death death,
                                    const char *reason);
struct gw_record gw_notice_of_return(int rank, uint32_t incarnation, const struct gw_card *card);

static inline bool gw_is_notice(const struct gw_record *record)
{
    return record->kind == GW_RECORD_DEAD || record->kind == GW_RECORD_BACK ||
           record->kind == GW_RECORD_ABORT;
}

/* `ours` if it starts here. */
void gw_notice_take(struct gw_control *control, const struct gw_record *record, bool ours);
/* Keep it, and pass it on: to the overlay, or to every rank that is connected. */
void gw_notice_spread(struct gw_control *control, const struct gw_record *record, bool to_all);
void gw_notices_send(struct gw_control *control, int rank, struct gw_connection *connection);

/* ---- liveness.c: who is still there ---- */

/* Beat often enough for this rank's GW_PEER_TIMEOUT. */
void gw_heartbeat_suit(struct gw_control *control, const struct gw_card *card);
/* The nth rank that is present before (-1) or after (+1) this one, or -1. */
int gw_overlay_neighbour(const struct gw_control *control, int direction, int nth);
/* A rank was given up for its silence, so those beyond it that are silent too soon will be. */
void gw_scouting_conclude(struct gw_control *control);
/* Send heartbeats and judge silence. Returns when to call again. */
uint64_t gw_liveness_tend(struct gw_control *control, uint64_t now);

enum {
    GW_OVERLAY_DEGREE = 2
};

/* ---- door.c: where a restarted rank finds a survivor ---- */

/* The value of a HELLO from a rank that does not know whom it has dialed. */
#define GW_ANYBODY UINT32_MAX

/* The payload of a BRIEFING record. The table and the notices follow, and then WELCOME. */
struct gw_briefing {
    struct gw_key digest;
    struct gw_card place; /* only its address counts: rank 0's first host, as the sender knows it */
};

enum {
    /* The kernel hands each caller at a host's port to any rank there, also of another job. */
    GW_KNOCKS_AT_PORT = 32
};

struct gw_key gw_door_key(const gw_comm *comm, const struct gw_key *job_key);
union gw_address gw_door_local_address(const gw_comm *comm, int rank);
/* 0 if the job has no doors for other hosts. */
uint16_t gw_door_port(const gw_comm *comm);
/* A door that cannot be opened is only logged: the job runs without it. */
void gw_doors_open(struct gw_control *control);
void gw_door_answer(struct gw_control *control, struct gw_connection *connection);

/* ---- rejoin.c: the restarted rank's side, before its thread starts ---- */

/*
 * Fill in this rank's incarnation and address, the other cards, the digest and the briefing. With
 * GW_REJOIN=auto and no job to be found, it returns 0 and leaves the incarnation 0. A late rank
 * keeps looking.
 */
int gw_rejoin_seek(struct gw_control *control);
/* Once the lanes run: take in the briefing, and the news of this rank's own return. */
void gw_rejoin_catch_up(struct gw_control *control);

/* ---- agreement.c and decision.c: gw_shrink ---- */

void gw_agreement_tend(struct gw_control *control);
/* A POLL, VOTE or DECISION record. */
void gw_agreement_receive(struct gw_control *control, int rank, const struct gw_record *record);
void gw_lineages_free(struct gw_control *control);

/* ---- links.c: choosing a driver ---- */

void gw_link_want(struct gw_control *control, int rank);
/* A LINK, NOTE or SEVER record from the peer. */
void gw_link_receive(struct gw_control *control, struct gw_connection *connection);
void gw_link_sever(struct gw_control *control, int rank, const char *reason);

/* ---- news.c: what the lanes are told ---- */

void gw_lanes_connect(struct gw_control *control, const struct gw_connection *connection,
                      enum gw_driver_id driver);
/* A driver's note. The lane takes over its descriptors, unless there is no memory. */
void gw_lane_pass_note(struct gw_control *control, unsigned lane, struct gw_memo *memo);
void gw_lanes_lose(struct gw_control *control, int rank, enum gw_presence presence,
                   const char *reason);
void gw_lanes_return(struct gw_control *control, int rank);
void gw_lanes_after_death(struct gw_control *control);
void gw_lanes_abort(struct gw_control *control, const struct gw_record *record);

#endif
