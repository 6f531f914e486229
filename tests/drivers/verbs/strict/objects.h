/* Each object embeds that of libibverbs. Its context's lock guards all of it. */
#ifndef GW_TESTS_DRIVERS_VERBS_STRICT_OBJECTS_H
#define GW_TESTS_DRIVERS_VERBS_STRICT_OBJECTS_H

#include <infiniband/verbs.h>

#include "tests/drivers/verbs/strict/strict.h"

enum {
    STRICT_QPS_MAX = 512,
    STRICT_MRS_MAX = 4096,
    STRICT_PARTS_MAX = 2,
    STRICT_INLINE_MAX = 101,
    STRICT_RANGES_MAX = 4,
};

struct strict_model {
    const char *name;
    uint8_t ports; /* only the last is active */
    uint16_t lid;  /* 0 for RoCE */
    enum ibv_mtu mtu;
    uint32_t message_max, inline_max, requests_max, completions_max;
};

struct strict_mr {
    struct ibv_mr mr;
    unsigned access;
};

/* Memory that holds the complement of its data, until a completion says that it may be read. */
struct strict_hidden {
    unsigned count;
    struct ibv_sge ranges[STRICT_RANGES_MAX];
};

struct strict_send {
    struct ibv_send_wr request;
    struct ibv_sge parts[STRICT_PARTS_MAX];
    uint8_t inlined[STRICT_INLINE_MAX];
    uint64_t bytes, checksum;
    uint64_t seen; /* as it was at the posting */
};

struct strict_receive {
    uint64_t id;
    struct ibv_sge part;
    struct strict_hidden message, writes;
    uint64_t ordinal, seen_by_peer;
};

/* Counts since creation, each at most the one before. A count modulo `size` is a slot. */
struct strict_counts {
    uint64_t posted, completed, polled;
    uint32_t size;
};

struct strict_qp {
    struct ibv_qp qp;
    struct ibv_qp_attr attr; /* all that was set so far */
    struct ibv_qp_cap cap;
    enum ibv_qp_state state;
    bool signals_all;
    struct strict_counts sq, rq;
    struct strict_send *sends;
    struct strict_receive *receives;

    int socket;
    uint16_t destination;           /* the lid of the model that the path leads to */
    bool has_path, blocked;         /* blocked: the socket is full */
    uint64_t transmitted, accepted; /* whole messages, out and in */
    uint64_t bytes_transmitted;     /* of the next one */
    uint64_t seen;                  /* accepted messages that a polled completion vouches for */
    uint64_t returned;              /* sends whose payload may change again */
    bool owes_answer;
    enum ibv_wc_status answer;
    struct strict_hidden writes; /* since the last message */
    uint64_t lost_since;         /* ns, when it first lost a packet to an unplugged cable */
    bool has_event, event_unacknowledged;
};

struct strict_completion {
    struct ibv_wc wc;
    struct strict_qp *qp;
    bool is_send;
    uint64_t number;
};

struct strict_cq {
    struct ibv_cq cq;
    struct strict_completion *ring;
    unsigned first;
    atomic_uint count;
    unsigned users; /* slots of the queue pairs that complete here */
    unsigned events, unacknowledged;
    bool armed;
    struct strict_cq *next;
};

struct strict_context {
    struct ibv_context context;
    struct ibv_device device;
    const struct strict_model *model;
    pthread_mutex_t lock;
    unsigned objects;
    uint32_t registrations;
    struct strict_mr *mrs[STRICT_MRS_MAX];
    struct strict_qp *qps[STRICT_QPS_MAX];
    unsigned qps_end;
    struct strict_cq *cqs;

    pthread_t nic;
    int doorbell;
    bool has_nic, closing, unplugged;
};

#define STRICT_EACH_QP(qp, context)                                                                \
    for (struct strict_qp **at_ = (context)->qps, *(qp);                                           \
         at_ < (context)->qps + (context)->qps_end; at_++)                                         \
        if (((qp) = *at_))

static inline struct strict_context *strict_of(struct ibv_context *context)
{
    return (struct strict_context *)context;
}

static inline struct strict_context *strict_lock(struct ibv_context *context)
{
    pthread_mutex_lock(&strict_of(context)->lock);
    return strict_of(context);
}

static inline void strict_unlock(struct strict_context *context)
{
    pthread_mutex_unlock(&context->lock);
}

/* devices.c */
/* Ends the process unless the rule was kept. */
void strict_demand(bool kept, const char *rule);
void *strict_allocate(size_t count, size_t size);
/* Sets errno, for a call that returns an object. */
void *strict_refuse(int error);
bool strict_has_gid(const struct strict_model *model, unsigned index);
bool strict_find_path(const struct strict_model *from, const struct ibv_qp_attr *attr,
                      uint16_t *destination);

/* memory.c */
/* The range, if its key is valid for it and has these rights; else NULL. */
uint8_t *strict_reach(const struct strict_qp *qp, struct ibv_sge range, unsigned access);
uint64_t strict_checksum(const struct strict_qp *qp, const struct strict_send *send);
void strict_complement(uint8_t *to, const uint8_t *from, size_t bytes);
void strict_hide(struct strict_hidden *hidden, struct ibv_sge range);
void strict_reveal(const struct strict_qp *qp, struct strict_hidden *hidden, unsigned access);

/* completions.c */
void strict_complete_send(struct strict_qp *qp, enum ibv_wc_status status);
void strict_complete_receive(struct strict_qp *qp, struct ibv_wc wc);
void strict_discard_completions(struct ibv_cq *handle, const struct strict_qp *qp);
int strict_poll_cq(struct ibv_cq *handle, int most, struct ibv_wc *out);
int strict_req_notify_cq(struct ibv_cq *handle, int solicited_only);

/* pairs.c */
int strict_post_send(struct ibv_qp *handle, struct ibv_send_wr *request, struct ibv_send_wr **bad);
int strict_post_recv(struct ibv_qp *handle, struct ibv_recv_wr *request, struct ibv_recv_wr **bad);

/* nic.c */
void strict_plug_in(struct strict_qp *qp);
bool strict_connect(struct strict_qp *qp);
void strict_ring(struct strict_context *context);
void strict_stop_nic(struct strict_context *context);

#endif
