#include "engine/control/survey.h"

#include <math.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>

#include "engine/control/state.h"

enum {
    CALLS_MAX = 64 /* at once, to spare descriptors */
};

#define LEAST_PATIENCE (500 * GW_MILLISECOND)

int gw_survey_prepare(struct gw_survey *survey, int size, uint64_t peer_timeout, double timeout)
{
    if (isnan(timeout))
        return gw_fail(-EINVAL, "the timeout is not a number; pass seconds, or GW_DEFAULT_TIMEOUT");
    survey->patience =
        timeout < 0 ? gw_max(peer_timeout / 4, LEAST_PATIENCE) : gw_nanoseconds(timeout);
    survey->size = size;
    survey->answers = calloc((size_t)size, sizeof *survey->answers);
    survey->meeting.cards = calloc((size_t)size, sizeof *survey->meeting.cards);
    return survey->answers && survey->meeting.cards ? 0 : gw_fail_system(ENOMEM, "ask the ranks");
}

int gw_survey_open(struct gw_survey *survey, gw_comm *world, double timeout)
{
    *survey = (struct gw_survey){.world = world};
    struct gw_control *control = world->control;
    int error = gw_survey_prepare(survey, world->size, world->peer_timeout, timeout);
    if (error || !control)
        return error;
    survey->own = control->address;
    survey->meeting.key = control->meeting.key;
    survey->meeting.place.address = control->meeting.place.address;
    pthread_mutex_lock(&control->lock);
    memcpy(survey->meeting.cards, control->meeting.cards,
           (size_t)world->size * sizeof(struct gw_card));
    pthread_mutex_unlock(&control->lock);
    return 0;
}

static void forget(struct gw_answer *answer)
{
    free(answer->account);
    free(answer->excuse);
    *answer = (struct gw_answer){0};
}

void gw_survey_close(struct gw_survey *survey)
{
    for (int rank = 0; survey->answers && rank < survey->size; rank++)
        forget(&survey->answers[rank]);
    free(survey->answers);
    free(survey->meeting.cards);
    sodium_memzero(&survey->meeting.key, sizeof survey->meeting.key);
}

void gw_survey_excuse(struct gw_survey *survey, int rank, bool is_gone, const char *excuse)
{
    struct gw_answer *answer = &survey->answers[rank];
    forget(answer);
    answer->is_gone = is_gone;
    answer->excuse = strdup(excuse);
    if (answer->excuse)
        gw_make_printable(answer->excuse);
}

int gw_survey_dial(struct gw_list *connections, const union gw_address *address,
                   const union gw_address *source, const struct gw_key *key, enum gw_wish wish,
                   struct gw_connection **connection)
{
    struct gw_question question = {.wish = wish};
    struct gw_record hello =
        gw_record_make(GW_RECORD_HELLO, 0, GW_ONLOOKER, &question, sizeof question);
    return gw_connection_dial(connections, address, source, key, hello, connection);
}

/* ---- Calls ---- */

struct call {
    struct gw_connection *connection; /* NULL if this place is free */
    uint64_t deadline;
    size_t received;
};

struct asking {
    struct gw_survey *survey;
    enum gw_wish wish;
    struct gw_list connections;
    struct call calls[CALLS_MAX];
};

static void explain_failure(struct gw_survey *survey, int rank, int error)
{
    char excuse[160], text[GW_ADDRESS_TEXT_MAX];
    union gw_address address = gw_meeting_address_of(&survey->meeting, rank, &survey->own);
    bool is_gone = error == -ECONNREFUSED || error == -EACCES;
    if (error == -ETIMEDOUT)
        snprintf(excuse, sizeof excuse, "does not answer, so it is stopped or cut off");
    else if (error == -EINTR)
        snprintf(excuse, sizeof excuse, "had not answered when this call was interrupted");
    else if (is_gone)
        snprintf(excuse, sizeof excuse, "has closed or died: it no longer listens");
    else
        snprintf(excuse, sizeof excuse, "could not be asked at %s (%s)",
                 gw_address_text(&address, text), strerror(-error));
    gw_survey_excuse(survey, rank, is_gone, excuse);
}

static int dial(struct asking *asking, int rank, struct call *call)
{
    const struct gw_survey *survey = asking->survey;
    const struct gw_meeting *meeting = &survey->meeting;
    union gw_address address = gw_card_local_address(&meeting->cards[rank]);
    int error = -ECONNREFUSED;
    if (gw_drivers_have(meeting->cards[rank].drivers, GW_DRIVER_SHM))
        error = gw_survey_dial(&asking->connections, &address, NULL, &meeting->key, asking->wish,
                               &call->connection);
    address = gw_meeting_address_of(meeting, rank, &survey->own);
    if (error)
        error = gw_survey_dial(&asking->connections, &address, survey->world ? &survey->own : NULL,
                               &meeting->key, asking->wish, &call->connection);
    return error;
}

/* Returns whether it takes a call. */
static bool needs_call(struct gw_survey *survey, int rank, enum gw_wish wish)
{
    struct gw_answer *answer = &survey->answers[rank];
    gw_member_status member;
    if (answer->excuse || (answer->account && wish != GW_WISH_CLAIM))
        return false;
    bool is_own = survey->world && rank == survey->world->rank;
    if (survey->world && !is_own && gw_member(survey->world, rank, &member) == 0 &&
        member.state >= GW_RANK_CLOSED) {
        gw_survey_excuse(survey, rank, true, member.reason);
        return false;
    }
    forget(answer);
    answer->account = calloc(1, sizeof *answer->account);
    if (answer->account && is_own) {
        gw_onlooker_look_within(survey->world, answer->account);
        answer->account->claim_granted = wish == GW_WISH_CLAIM && gw_onlooker_claim(survey->world);
    }
    return answer->account && !is_own;
}

/* 1 once the account is whole, 0 while more is to come, or an error. */
static int hear(const struct gw_survey *survey, struct call *call)
{
    int rank = call->connection->rank, result;
    struct gw_account *account = survey->answers[rank].account;
    const struct gw_record *record = &call->connection->incoming.record;
    while ((result = gw_connection_receive(call->connection)) > 0) {
        if (record->kind != GW_RECORD_ACCOUNT || record->value != sizeof *account ||
            record->subject != call->received ||
            record->bytes != gw_min(sizeof *account - call->received, GW_RECORD_PAYLOAD_MAX))
            return -EPROTO;
        memcpy((uint8_t *)account + call->received, record->payload, record->bytes);
        call->received += record->bytes;
        if (call->received == sizeof *account)
            return gw_account_vet(account, rank, survey->size) ? 1 : -EPROTO;
    }
    if (result == 0 && survey->interruptible && gw_is_interrupted())
        return -EINTR;
    return result == 0 && gw_now() >= call->deadline ? -ETIMEDOUT : result;
}

static void tend(struct gw_survey *survey, struct call *call)
{
    int result = call->connection ? hear(survey, call) : 0;
    if (result < 0)
        explain_failure(survey, call->connection->rank, result);
    if (result != 0) {
        gw_connection_free(call->connection);
        call->connection = NULL;
    }
}

/* The time is shared out, so that silent ranks do not keep those after them from being asked. */
static void begin(struct asking *asking, struct call *call, int rank, int left, uint64_t deadline)
{
    if (!needs_call(asking->survey, rank, asking->wish))
        return;
    uint64_t now = gw_min(gw_now(), deadline), waves = ((uint64_t)left + CALLS_MAX - 1) / CALLS_MAX;
    *call = (struct call){.deadline = now + (deadline - now) / waves};
    int error = dial(asking, rank, call);
    if (error)
        explain_failure(asking->survey, rank, error);
    else
        call->connection->rank = rank;
}

void gw_survey_ask(struct gw_survey *survey, int first, int count, enum gw_wish wish,
                   uint64_t deadline)
{
    struct asking asking = {.survey = survey, .wish = wish};
    struct gw_watch watch = {0};
    gw_list_init(&asking.connections);
    for (int rank = first, end = first + count;;) {
        uint64_t due = GW_NEVER;
        for (struct call *call = asking.calls; call < asking.calls + CALLS_MAX; call++) {
            tend(survey, call);
            for (; !call->connection && rank < end; rank++)
                begin(&asking, call, rank, end - rank, deadline);
            if (call->connection)
                due = gw_min(due, call->deadline);
        }
        if (due == GW_NEVER)
            break;
        gw_watch_wait(&watch, &asking.connections, NULL, 0, due);
    }
    free(watch.fds);
}
