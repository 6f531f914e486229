/* What a rank says of itself when it is asked. It goes on the wire as it lies here. */
#ifndef GW_ENGINE_CORE_ACCOUNT_H
#define GW_ENGINE_CORE_ACCOUNT_H

#include "engine/core/journal.h"

enum {
    GW_LINES_PER_STATE = 8,
    GW_HOST_NAME_BYTES = 72,
};

struct gw_line {
    uint64_t since_start, since_end; /* nanoseconds; the second only if it is over */
    uint32_t channel;
    int32_t peer, error;
    uint32_t is_call; /* and not a mark or an event */
    char what[GW_DEED_TEXT_MAX];
};

struct gw_account {
    uint32_t rank, pid, incarnation;
    uint32_t claim_granted; /* see gw_onlooker_claim() */
    char host[GW_HOST_NAME_BYTES];
    /* By gw_deed_state. Of those that are over the latest come first, and else the oldest. */
    uint64_t totals[GW_DEED_STATES];
    uint32_t counts[GW_DEED_STATES];
    struct gw_line lines[GW_DEED_STATES][GW_LINES_PER_STATE];
};

static_assert(sizeof(struct gw_line) == 120 && sizeof(struct gw_account) == 3976, "no padding");

/* As the first lane's owner. Every operation has a part there. */
void gw_account_take(struct gw_lane *lane, struct gw_account *account);

/* Count one that is under way, and list it if it is among the oldest. */
void gw_account_add(struct gw_account *account, const struct gw_deed *deed,
                    enum gw_deed_state state, uint64_t now);

/* For one from a peer: whether its numbers are in range. Makes its texts safe to show. */
bool gw_account_vet(struct gw_account *account, int rank, int size);

#endif
