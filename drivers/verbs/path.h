/* The notes that connect two queue pairs, and the path that follows from them. No I/O. */
#ifndef GW_DRIVERS_VERBS_PATH_H
#define GW_DRIVERS_VERBS_PATH_H

#include "drivers/verbs/choose.h"

enum gw_verbs_note_kind {
    GW_VERBS_HELLO = 1, /* where the sender's queue pair is */
    GW_VERBS_READY,     /* it can receive, and grants the first credits */
};

enum {
    GW_VERBS_VERSION = 2,
    GW_VERBS_24_BITS = 0xffffff,
};

struct gw_verbs_note {
    uint8_t version;
    uint8_t kind;
    uint16_t credits;
    uint32_t qp_number;
    uint32_t first_psn;
    struct gw_verbs_address address;
};

static_assert(sizeof(struct gw_verbs_note) == 40, "the note has no padding");

int gw_verbs_parse_note(const struct gw_note *note, enum gw_verbs_note_kind expected,
                        struct gw_verbs_note *parsed, struct gw_reason *why);

/* The attributes that make a queue pair ready to receive from `hello`'s sender. */
int gw_verbs_plan_path(const struct gw_verbs_endpoint *local, const struct gw_verbs_note *hello,
                       const struct gw_verbs_options *options, struct ibv_qp_attr *attr,
                       struct gw_reason *why);

#endif
