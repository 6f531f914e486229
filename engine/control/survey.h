/* Asking ranks what they are doing, as their onlooker. It all runs on the thread that asks. */
#ifndef GW_ENGINE_CONTROL_SURVEY_H
#define GW_ENGINE_CONTROL_SURVEY_H

#include "engine/control/onlooker.h"
#include "engine/control/rendezvous.h"

/* A rank has been asked if it has one of these two. */
struct gw_answer {
    struct gw_account *account;
    char *excuse; /* completes "rank N ..." */
    bool is_gone;
};

struct gw_survey {
    gw_comm *world; /* NULL from outside */
    int size;
    uint64_t patience;
    bool interruptible; /* gw_report is not, so that a program can ask why it was stopped */
    struct gw_meeting meeting;
    union gw_address own;
    struct gw_answer *answers; /* by rank */
};

/* These set gw_last_error(). Close the survey whether or not they fail. */
int gw_survey_open(struct gw_survey *survey, gw_comm *world, double timeout);
int gw_survey_open_outside(struct gw_survey *survey, const gw_config *config, const char *host,
                           double timeout);
void gw_survey_close(struct gw_survey *survey);

/* Those of these ranks that have not been asked yet. A claim asks again. */
void gw_survey_ask(struct gw_survey *survey, int first, int count, enum gw_wish wish,
                   uint64_t deadline);

/* For a rank without an account. */
static inline const char *gw_excuse_of(const struct gw_answer *answer)
{
    return answer->excuse ? answer->excuse : "could not be asked";
}

/* ---- For the two files of a survey ---- */

int gw_survey_prepare(struct gw_survey *survey, int size, uint64_t peer_timeout, double timeout);
void gw_survey_excuse(struct gw_survey *survey, int rank, bool is_gone, const char *excuse);
int gw_survey_dial(struct gw_list *connections, const union gw_address *address,
                   const union gw_address *source, const struct gw_key *key, enum gw_wish wish,
                   struct gw_connection **connection);

#endif
