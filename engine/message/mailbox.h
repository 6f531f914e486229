/* The state of messages, which travel on the first lane. For its owner only. */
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
    GW_WITHDRAWING, /* a cancelled send, until the peer has forgotten it */
    GW_MOVING,      /* the payload is under way, and the request can no longer be cancelled */
    GW_SETTLING,    /* it waits only for the link to take its frames or give back its loans */
};

struct gw_request {
    struct gw_task task;
    struct gw_list node;
    gw_comm *comm;

    enum gw_request_kind kind;
    int rank;
    uint32_t tag;
    uint8_t *data;
    size_t bytes;
    bool look_only;
    atomic_bool awaited; /* a thread is blocked on it, and so will not send to itself */

    /* The lane's, until done. */
    enum gw_request_stage stage;
    struct gw_correspondent *with;
    bool cancelled;
    uint32_t id;    /* of the announcement */
    uint64_t order; /* among receives; for a send, the mark of its last frame */
    struct gw_loan loan;
    uintptr_t hold;
    struct gw_letter *letter; /* of a borrowed receive */
    _Atomic uint64_t moved;

    int error;
    const char *fate; /* with -ECONNRESET */
    gw_status status;
    atomic_bool done;

    struct gw_request *next_spare, *next_made;
};

/* A message that no receive has taken yet, or that was borrowed. It heads a block. */
struct gw_letter {
    struct gw_list in_mailbox, in_sender, in_announced;
    struct gw_correspondent *from;
    uint64_t bytes;
    uint32_t tag, id;
    bool announced; /* only the head is here */
};

static_assert(sizeof(struct gw_letter) <= GW_BLOCK_HEAD, "a letter fits before its payload");

struct gw_correspondent {
    struct gw_peer *peer;
    struct gw_list in_busy, in_deaths;

    struct gw_list queued, announced, withdrawing, moving, settling; /* sends, by stage */
    size_t budget, announced_count;
    uint32_t last_id;
    unsigned staged; /* slots that large sends have out */
    bool refunded;

    struct gw_list letters, announced_letters;
    struct gw_list granted; /* receives */
    size_t spent, owed, announced_letter_count;
};

struct gw_mailbox {
    struct gw_lane *lane;
    struct gw_list receives, letters, borrowed;
    struct gw_list verifying; /* receives whose last frame is still held */
    struct gw_list busy;      /* correspondents with sends to advance */
    struct gw_list deaths;    /* that no receive from any peer has reported yet */
    uint64_t receives_started;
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

/* mailbox.c. NULL when memory has run out. */
struct gw_correspondent *gw_correspondent_of(struct gw_lane *lane, int rank);
struct gw_request *gw_request_with_id(struct gw_list *list, uint32_t id);
void gw_request_finish(struct gw_request *request, int error);
void gw_request_lose(struct gw_request *request, const struct gw_peer *peer);

/* send.c */
void gw_send_start(struct gw_lane *lane, struct gw_task *task);
/* A second call does not wait for the peer to confirm a withdrawal. */
void gw_send_cancel(struct gw_request *request);
bool gw_send_deliver(struct gw_correspondent *to, const struct gw_header *header);
bool gw_send_advance(struct gw_correspondent *to);
void gw_send_finish(struct gw_correspondent *to);
void gw_send_peer_gone(struct gw_correspondent *to);

/* receive.c */
void gw_receive_start(struct gw_lane *lane, struct gw_task *task);
void gw_receive_cancel(struct gw_request *request);
bool gw_receive_deliver(struct gw_correspondent *from, const struct gw_header *header,
                        const struct gw_rx *frame);
bool gw_receive_advance(struct gw_mailbox *mailbox);
void gw_receive_finish(struct gw_mailbox *mailbox);
void gw_receive_peer_gone(struct gw_correspondent *from);
/* False if `data` is not a borrowed message. */
bool gw_receive_give_back(struct gw_mailbox *mailbox, const void *data);
void gw_letter_free(struct gw_lane *lane, struct gw_letter *letter);

#endif
