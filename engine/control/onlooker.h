/*
 * Answering those who ask what this rank is doing. An onlooker proves the key on a connection of
 * its own, which has no bearing on who is alive, so asking never harms a job.
 */
#ifndef GW_ENGINE_CONTROL_ONLOOKER_H
#define GW_ENGINE_CONTROL_ONLOOKER_H

#include "engine/control/connection.h"
#include "engine/core/account.h"
#include "engine/core/lane.h"

/* The value of an onlooker's HELLO. */
#define GW_ONLOOKER (UINT32_MAX - 1)

enum gw_wish {
    GW_WISH_ACCOUNT = 1,
    GW_WISH_CLAIM, /* the account, with claim_granted */
    GW_WISH_TABLE, /* BRIEFING, TABLE, a DEAD for each rank that is gone, and WELCOME */
};

/* The payload of that HELLO. */
struct gw_question {
    uint8_t nonce[GW_NONCE_BYTES];
    uint32_t wish;
};

/* The control thread does not wait for the first lane, which takes the account as a task. */
struct gw_onlookers {
    struct gw_task task;
    bool asked;
    struct gw_deed shrinking;
    atomic_bool taken;
    struct gw_account account;
};

/* For the control thread. */
void gw_onlooker_greet(struct gw_control *control, struct gw_connection *connection);
void gw_onlookers_tend(struct gw_control *control);

/* This rank's own account. Any thread but a lane's owner. */
void gw_onlooker_look_within(gw_comm *world, struct gw_account *account);

/*
 * The gw_shrink under way, of which no lane knows; without a name if there is none. It is looked up
 * before the journal, and is in that before it ends, so no account misses it. Any thread.
 */
struct gw_deed gw_onlooker_shrinking(struct gw_control *control);

/* Many ranks time out at once. One is told here that it is to log the report. Any thread. */
bool gw_onlooker_claim(gw_comm *world);

#endif
