/* A reliable-connected queue pair to one peer. docs/verbs.md describes the credits. */
#ifndef GW_DRIVERS_VERBS_LINK_H
#define GW_DRIVERS_VERBS_LINK_H

#include "drivers/verbs/path.h"
#include "drivers/verbs/queue.h"

/* The immediate data of every send. */
enum {
    GW_VERBS_CREDIT_MASK = 0xffff, /* receives posted since the last send */
    GW_VERBS_HUNGRY = 1 << 16,     /* this frame took the sender's last credit */
};

/* A wr_id points to one of the next two types, with this bit set for a send. */
enum {
    GW_VERBS_SEND_BIT = 1
};

struct gw_verbs_send {
    struct gw_verbs_link *link;
    uint64_t number;
    uint64_t staging_end;
    void *loan;
    struct ibv_sge parts[2];
    struct ibv_send_wr request;
};

struct gw_verbs_receive {
    struct gw_verbs_link *link;
    struct gw_verbs_buffer memory;
    uint32_t bytes, immediate;
};

/* What a gw_target holds. */
struct gw_verbs_target {
    uint64_t address, bytes;
    uint32_t rkey, unused;
};

/* What is left of a frame with a target: RDMA writes for its payload, then a send of its header. */
struct gw_verbs_placement {
    void *loan;              /* NULL when there is no such frame */
    const struct ibv_mr *mr; /* NULL if the payload must be copied */
    const uint8_t *payload;
    uint64_t address;
    uint32_t bytes, rkey;
    uint8_t header[GW_HEADER_BYTES];
};

/* Counts since the link opened, each at most the one before. A count modulo depth is a slot. */
struct gw_verbs_sender {
    uint64_t accepted, posted, signalled, reaped, acknowledged, retired;
    uint64_t doorbells;
    uint32_t credits;
    uint32_t unposted_bytes;
    uint32_t inline_bytes;
    bool wants_completion; /* a send after the last signalled one has a loan, or is in the way */

    /* A ring of bytes for headers and copied payloads. These too count from the start. */
    struct gw_verbs_buffer staging;
    uint64_t staged, staged_when_signalled, unstaged;

    struct gw_verbs_placement placement; /* later frames wait for it */
    struct gw_verbs_send *slots;
};

struct gw_verbs_receiver {
    uint64_t filled, posted, reaped, arrived, delivered; /* as above */
    uint32_t owed;                                       /* credits not yet told to the peer */
    struct gw_verbs_receive *slots;
};

enum gw_verbs_link_state {
    GW_VERBS_AWAITS_HELLO,
    GW_VERBS_AWAITS_READY,
    GW_VERBS_CONNECTED,
    GW_VERBS_FAILED, /* poll will tell the engine */
    GW_VERBS_BROKEN,
};

struct gw_verbs_link {
    struct gw_verbs_queue *queue;
    struct ibv_qp *qp;
    void *peer;
    uint32_t depth;
    enum gw_verbs_link_state state;
    struct gw_verbs_sender tx;
    struct gw_verbs_receiver rx;
    bool is_marked, is_unposted;
    struct gw_verbs_link *next_marked, *next_unposted, *next;

    struct gw_verbs_cq *cq;
    struct gw_verbs_endpoint local;
    struct gw_verbs_address remote;
    uint32_t first_psn;

    /* Why it failed: the text if there is one, else the faults, else the status. */
    struct gw_reason reason;
    gw_verbs_fault fault;
    enum ibv_wc_status status;
    uint32_t vendor_error;
};

static inline void gw_verbs_mark(struct gw_verbs_link *link)
{
    if (link->is_marked)
        return;
    link->is_marked = true;
    link->next_marked = link->queue->marked;
    link->queue->marked = link;
}

/* link.c */
int gw_verbs_link_open(struct gw_queue *handle, const struct gw_link_config *config,
                       struct gw_link **opened, struct gw_reason *why);
int gw_verbs_hear(struct gw_link *handle, const struct gw_note *note, struct gw_reason *why);
void gw_verbs_link_close(struct gw_link *handle);

/* send.c */
int gw_verbs_send(struct gw_link *handle, const struct gw_tx *frame);
bool gw_verbs_flush(struct gw_queue *handle);
void gw_verbs_go_on_placing(struct gw_verbs_link *link);
void gw_verbs_send_credits_if_due(struct gw_verbs_link *link);
/* Free the slots of the sends before number `end`, and return their loans. */
void gw_verbs_retire(struct gw_verbs_link *link, uint64_t end);
/* Once DMA has stopped. */
void gw_verbs_retire_all(struct gw_verbs_link *link);

/* receive.c */
bool gw_verbs_release(struct gw_link *handle, uintptr_t hold);
bool gw_verbs_expose(struct gw_link *handle, const struct gw_region *region, void *start,
                     size_t bytes, struct gw_target *target);
/* Fill up to `count` receives; on failure the ones that were filled stay. */
int gw_verbs_widen(struct gw_verbs_link *link, uint32_t count, struct gw_reason *why);
int gw_verbs_post_receives(struct gw_verbs_link *link, struct gw_reason *why);
void gw_verbs_deliver(struct gw_verbs_link *link);

/* failure.c */
/* Stop the link and have poll report it. `reason` may be NULL, for a fault or a status. */
void gw_verbs_fail(struct gw_verbs_link *link, const char *reason);
void gw_verbs_fail_completion(struct gw_verbs_link *link, const struct ibv_wc *completion);
void gw_verbs_report_failure(struct gw_verbs_link *link);

#endif
