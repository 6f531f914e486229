/*
 * A lane's completion queues. Reaping a completion only marks its link, and poll then serves the
 * marked links. So arming and closing can reap too, where the engine must not be called.
 */
#ifndef GW_DRIVERS_VERBS_QUEUE_H
#define GW_DRIVERS_VERBS_QUEUE_H

#include "drivers/verbs/device.h"

/* A completion queue with room for every request of `vacancies` more links. */
struct gw_verbs_cq {
    struct ibv_cq *cq;
    uint32_t vacancies;
    gw_verbs_fault fault;
    struct gw_verbs_cq *next;
};

/* A buffer of the pool that the NIC can use. */
struct gw_verbs_buffer {
    struct gw_buffer *buffer;
    uint32_t lkey;
};

struct gw_verbs_link;

struct gw_verbs_queue {
    struct gw_verbs_device *device;
    const struct gw_host *host;
    void *lane;
    struct gw_verbs_cq *cqs;
    struct gw_verbs_link *marked;   /* links that poll must serve */
    struct gw_verbs_link *unposted; /* links that flush must serve */
    struct gw_verbs_link *links;
    struct gw_verbs_buffer spare; /* stands in for the next buffer that the engine keeps */
    uint32_t placing;             /* links with a placement under way */
    uint32_t idle_polls;
    uint64_t events_due;
    uint32_t inline_bytes; /* what to ask for; shrinks until the device agrees */
    bool lacks_path;       /* the latest search for one failed */
    int vector;
    struct ibv_comp_channel *channel;
};

int gw_verbs_queue_open(struct gw_device *handle, unsigned index, const struct gw_host *host,
                        void *lane, struct gw_queue **opened, struct gw_reason *why);
void gw_verbs_queue_close(struct gw_queue *handle);
bool gw_verbs_poll(struct gw_queue *handle);
bool gw_verbs_arm(struct gw_queue *handle, struct gw_sleep *sleep);
void gw_verbs_disarm(struct gw_queue *handle);

/* Take a vacancy, in a new completion queue if there is none. */
int gw_verbs_claim_cq(struct gw_verbs_queue *queue, struct gw_verbs_cq **claimed,
                      struct gw_reason *why);
/* Reap one burst. Returns whether there was any completion. */
bool gw_verbs_reap(struct gw_verbs_cq *cq);
/* `why` may be NULL where the caller can do without the buffer. */
int gw_verbs_take_buffer(struct gw_verbs_queue *queue, struct gw_verbs_buffer *taken,
                         struct gw_reason *why);

#endif
