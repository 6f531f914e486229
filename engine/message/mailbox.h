/* A lane's messages, for its owner only. Matching happens on the first; stripe.c uses the others.
 */
#ifndef GW_ENGINE_MESSAGE_MAILBOX_H
#define GW_ENGINE_MESSAGE_MAILBOX_H

#include "engine/core/peer.h"

enum {
    GW_EAGER_MAX = 16 * 1024,
    GW_REFUND_BYTES = 256 * 1024,
    /* The receiver may owe just under one refund, and the promised 16 MiB must remain. */
    GW_BUDGET_BYTES = 16 * 1024 * 1024 + GW_REFUND_BYTES,
    GW_ANNOUNCED_MAX = 1 << 20,
};

enum gw_request_kind {
    GW_SEND,
    GW_RECEIVE,
    GW_BORROW,
    GW_PROBE,
};

enum gw_request_stage {
    GW_QUEUED,      /* a send behind others, or a receive without a match */
    GW_ANNOUNCED,   /* a send that waits for its receive */
    GW_WITHDRAWING, /* a cancelled send, until the peer has forgotten or granted it */
    GW_MOVING,      /* the payload is under way, and the request can no longer be cancelled */
    GW_SETTLING,    /* it waits only for the link to take its frames or give back its loans */
};

/* What the caller asked for. */
struct gw_order {
    enum gw_request_kind kind;
    int peer;
    uint32_t tag;
    const void *data;
    size_t bytes;
};

/* A handle that waits for several requests at once, or may outlive its communicator. */
struct gw_subscriber {
    struct gw_list in_circle;
    gw_comm *comm;    /* NULL once that has closed */
    atomic_bool news; /* set after one of its requests has finished, or a rank has rejoined */
};

struct gw_request {
    struct gw_task task;
    struct gw_list node, in_granting;
    gw_comm *comm;
    struct gw_lane *lane;

    enum gw_request_kind kind;
    int rank, world_rank;
    uint32_t tag;
    uint8_t *data;
    size_t bytes;
    bool look_only;
    bool leaves_no_gap; /* its payload waits for earlier ones with its tag, which could be lost */
    struct gw_subscriber *subscriber;
    /* For the journal. */
    bool boxed;                   /* an inbox or an outbox started it */
    bool detached;                /* from gw_isend or gw_irecv */
    atomic_bool watched, overdue; /* a thread is in gw_wait; a wait for it has timed out */
    uint64_t began;
    atomic_bool awaited; /* a thread is blocked on it, and so will not send to itself */

    /* The lane's, until done. */
    enum gw_request_stage stage;
    struct gw_circle *circle;
    struct gw_correspondent *with;
    bool cancelled;
    uint32_t id;          /* of the announcement */
    uint64_t order;       /* among receives; for a send, the mark of its last frame */
    size_t moved, extent; /* on this lane */
    int failure;          /* of a send that must still wait for its loans */
    struct gw_loan loan;
    uintptr_t hold;
    struct gw_letter *letter; /* of a borrowed receive */
    bool direct;              /* the payload goes straight to `target` */
    bool filling;             /* the driver is assembling a frame in `data` */
    struct gw_target target;

    /* Shared by the lanes of a striped message. */
    struct gw_request *whole; /* of a piece */
    bool striped;
    atomic_bool part_failed;
    atomic_uint parts_left;
    const char *part_fate;
    atomic_uint steps; /* changes as long as the payload moves */

    int error;
    const char *fate; /* with -ECONNRESET; NULL if the peer has just closed this communicator */
    gw_status status;
    atomic_bool done;

    /* Under the lock of the store. */
    const gw_comm *owner;
    struct gw_request *next_spare, *next_made;
};

/* One communicator's receives and unexpected messages. */
struct gw_circle {
    struct gw_list in_mailbox;
    const gw_comm *comm;
    uint32_t context;
    struct gw_list receives, letters, subscribers;

    /* What gw_circle_survey found. */
    unsigned departures_seen;
    bool stale;
    int gone_count;
    int unreported;    /* a dead rank that no receive from any peer has reported, or -1 */
    bool takes_any;    /* it has had a receive from any peer */
    int watched_after; /* gone_count + 1, when a member was last linked to for that */

    struct {
        bool left, reported;
    } ranks[]; /* of the world */
};

/* A message that no receive has taken yet, or that was borrowed. It heads a block. */
struct gw_letter {
    struct gw_list in_circle, in_sender, in_announced;
    struct gw_correspondent *from;
    struct gw_circle *circle; /* NULL once that has closed */
    uint64_t bytes, arrival;
    uint32_t tag, id;
    bool announced; /* only the head is here */
    bool put_back;  /* it was borrowed, and so takes no budget any more */
};

static_assert(sizeof(struct gw_letter) <= GW_BLOCK_HEAD, "a letter fits before its payload");

struct gw_correspondent {
    struct gw_peer *peer;
    struct gw_list in_busy;

    struct gw_list queued, announced, withdrawing, moving, settling; /* sends, by stage */
    size_t budget, announced_count;
    uint32_t last_id;
    unsigned staged; /* slots that large sends have out */
    bool refunded;
    bool stalled; /* a small message has found the budget spent */

    struct gw_list letters, announced_letters;
    struct gw_list granted; /* receives */
    size_t spent, owed, announced_letter_count;

    struct gw_list applications; /* see muster.h */
    size_t application_count;
};

struct gw_mailbox {
    struct gw_lane *lane;
    struct gw_list circles, borrowed;
    struct gw_list granting;  /* receives whose grant is yet to be sent */
    struct gw_list verifying; /* receives whose last frame is still held */
    struct gw_list busy;      /* correspondents with sends to advance */
    struct gw_list vigils, musters;
    uint64_t receives_started, arrivals, musters_begun;
};

static inline struct gw_mailbox *gw_mailbox_of(const struct gw_lane *lane)
{
    return lane->service_state[GW_SERVICE_MESSAGES];
}

static inline struct gw_request *gw_request_at(struct gw_list *node)
{
    return GW_CONTAINER(node, struct gw_request, node);
}

/* What an unexpected message takes from the budget. Empty ones take memory too. */
static inline size_t gw_charge_for(size_t bytes)
{
    return gw_max(bytes, 128);
}

static inline struct gw_circle *gw_circle_at(struct gw_list *node)
{
    return GW_CONTAINER(node, struct gw_circle, in_mailbox);
}

static inline bool gw_circle_has_lost(const struct gw_circle *circle, const struct gw_peer *peer)
{
    return peer->presence != GW_PRESENT || circle->ranks[peer->rank].left;
}

/* Whatever returns a pointer that it must make returns NULL when memory has run out. */

/* store.c, from any thread */
struct gw_request *gw_request_take(struct gw_requests *requests, const gw_comm *owner);
void gw_request_give(struct gw_request *request);
void gw_request_prepare(struct gw_request *request, gw_comm *comm, const struct gw_order *order);
/* The next request after `previous`, or the first, that the program started on `owner`. */
struct gw_request *gw_request_next_of(const gw_comm *owner, struct gw_request *previous);

/* mailbox.c */
struct gw_correspondent *gw_correspondent_of(struct gw_lane *lane, int world_rank);
/* The life of the request's peer that its communicator has. */
struct gw_correspondent *gw_correspondent_for(const struct gw_request *request);
struct gw_request *gw_request_with_id(struct gw_list *list, uint32_t id);
void gw_request_moved(struct gw_request *request, size_t bytes);
void gw_request_finish(struct gw_request *request, int error);
void gw_request_lose(struct gw_request *request, const struct gw_peer *peer);
/* Send, ahead of a close, the small messages that wait only for their link. NULL is all. */
void gw_mailbox_push_out(struct gw_lane *lane, const gw_comm *only);

/* deeds.c */
void gw_request_record(const struct gw_request *request, int error);
void gw_mailbox_testify(struct gw_lane *lane, struct gw_witness *witness);

/* circle.c */
struct gw_circle *gw_circle_open(struct gw_mailbox *mailbox, const gw_comm *comm);
struct gw_circle *gw_circle_find(struct gw_mailbox *mailbox, uint32_t context);
void gw_circle_survey(struct gw_circle *circle, const struct gw_lane *lane);
void gw_circle_dismiss_subscribers(struct gw_circle *circle);
/* It must have no requests left. */
void gw_circle_close(struct gw_mailbox *mailbox, struct gw_circle *circle);

/* letter.c. A NULL payload is written later. */
struct gw_letter *gw_letter_copy(const struct gw_letter *head, const void *payload);
/* At the end, or in the place of `replaced`. */
void gw_letter_file(const struct gw_letter *head, const void *payload, struct gw_letter *replaced);
struct gw_letter *gw_letter_announced(struct gw_correspondent *from, uint32_t id);
/* For a letter that nobody will receive. */
void gw_letter_abandon(struct gw_letter *letter);
void gw_letter_free(struct gw_letter *letter);
/* False if `data` is not a borrowed message. */
bool gw_letter_give_back(struct gw_mailbox *mailbox, const void *data);
/* File a letter that is in no list where it stood when it arrived. */
void gw_letter_file_again(struct gw_letter *letter);
void gw_refund(const struct gw_letter *letter);

/* send.c */
void gw_send_start(struct gw_lane *lane, struct gw_task *task);
/* A second call does not wait for the peer to confirm a withdrawal. */
void gw_send_cancel(struct gw_request *request);
bool gw_send_deliver(struct gw_correspondent *to, const struct gw_header *header,
                     const struct gw_rx *frame);
bool gw_send_advance(struct gw_correspondent *to);
void gw_send_push_out(struct gw_correspondent *to, const gw_comm *only);
void gw_send_peer_left(struct gw_correspondent *to, const struct gw_circle *circle);
void gw_send_peer_gone(struct gw_correspondent *to);

/* receive.c */
void gw_receive_start(struct gw_lane *lane, struct gw_task *task);
void gw_receive_cancel(struct gw_request *request);
bool gw_receive_deliver(struct gw_correspondent *from, const struct gw_header *header,
                        const struct gw_rx *frame);
uint8_t *gw_receive_destination(struct gw_peer *peer, const struct gw_header *header,
                                uint32_t bytes);
bool gw_receive_advance(struct gw_mailbox *mailbox);
/* Offer a borrowed message to receives again. */
void gw_receive_put_back(struct gw_letter *letter);
void gw_receive_verify(struct gw_mailbox *mailbox);
void gw_receive_peer_left(struct gw_circle *circle, const struct gw_peer *peer);
void gw_receive_peer_gone(struct gw_correspondent *from);

/* stripe.c, for a request that is matched */
size_t gw_stripe_extent(const struct gw_request *request);
void gw_stripe_start(struct gw_request *whole);
/* For a piece, and for a whole that has started its stripes. */
void gw_stripe_finish(struct gw_request *request, int error);

#endif
