#include "engine/control/stuck.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "engine/control/survey.h"
#include "engine/core/timeline.h"

enum {
    LINK_TEXT_MAX = GW_DEED_TEXT_MAX + 72,
    ELLIPSIS_MAX = 56,
};

const char *gw_peer_text(int peer, char text[24])
{
    if (peer < 0)
        return peer == GW_ANY_PEER ? "any rank" : "the others";
    snprintf(text, 24, "rank %d", peer);
    return text;
}

/* A thread that listens to any rank is seldom what holds up the job. */
static int weight_of(const struct gw_line *line, const uint32_t *channel)
{
    return line->peer < 0 ? 0 : channel && line->channel == *channel ? 2 : 1;
}

const struct gw_line *gw_wait_of(const struct gw_account *account, const uint32_t *channel,
                                 uint64_t within)
{
    const struct gw_line *best = NULL, *lines = account->lines[GW_DEED_BLOCKS];
    for (size_t i = 0; i < account->counts[GW_DEED_BLOCKS]; i++)
        if (!best || weight_of(&lines[i], channel) > weight_of(best, channel))
            best = &lines[i];
    lines = account->lines[GW_DEED_OVER];
    for (size_t i = 0; !best && i < account->counts[GW_DEED_OVER]; i++)
        if (lines[i].is_call)
            return lines[i].error == -ETIMEDOUT && lines[i].since_end < within ? &lines[i] : NULL;
    return best;
}

/* ---- Following the waits ---- */

struct walk {
    struct gw_survey survey;
    int *ranks;                   /* from the one that this rank waits for */
    const struct gw_line **waits; /* by rank */
    uint64_t op_timeout;
    int length;
    bool is_cycle;
};

static void follow(struct walk *walk, int rank, uint32_t channel)
{
    struct gw_survey *survey = &walk->survey;
    uint64_t deadline = gw_now() + survey->patience;
    while (rank >= 0) {
        walk->is_cycle = rank == survey->world->rank || walk->waits[rank];
        if (walk->is_cycle || gw_now() >= deadline)
            return;
        gw_survey_ask(survey, rank, 1, GW_WISH_ACCOUNT, deadline);
        const struct gw_account *account = survey->answers[rank].account;
        const struct gw_line *wait = walk->waits[rank] =
            account ? gw_wait_of(account, &channel, walk->op_timeout + survey->patience) : NULL;
        walk->ranks[walk->length++] = rank;
        if (!wait)
            return;
        rank = wait->peer;
        channel = wait->channel;
    }
}

static void describe_link(const struct walk *walk, int place, char text[LINK_TEXT_MAX])
{
    const struct gw_answer *answer = &walk->survey.answers[walk->ranks[place]];
    const struct gw_account *account = answer->account;
    const struct gw_line *wait = walk->waits[walk->ranks[place]];
    char peer[24];
    if (wait)
        snprintf(text, LINK_TEXT_MAX, ", which %s in %s for %s",
                 wait->error ? "timed out" : "waits", wait->what, gw_peer_text(wait->peer, peer));
    else if (!account)
        snprintf(text, LINK_TEXT_MAX, ", which %.100s", gw_excuse_of(answer));
    else if (account->counts[GW_DEED_OVER] == 0)
        snprintf(text, LINK_TEXT_MAX, ", which is in no blocking call, and has finished none");
    else
        snprintf(text, LINK_TEXT_MAX, ", which is in no blocking call, %.1f s after %s",
                 gw_seconds(account->lines[GW_DEED_OVER][0].since_end),
                 account->lines[GW_DEED_OVER][0].what);
}

static void append(struct gw_chain *chain, const char *text)
{
    size_t used = strlen(chain->text);
    snprintf(chain->text + used, sizeof chain->text - used, "%s", text);
}

/* The end of a chain says most, so a long one loses its start. */
static void describe_chain(const struct walk *walk, struct gw_chain *chain)
{
    const char *ending = walk->is_cycle ? ": a cycle" : "";
    char link[LINK_TEXT_MAX];
    size_t room = sizeof chain->text - 1 - strlen(chain->text) - strlen(ending), needed = 0;
    int first = walk->length;
    for (int place = walk->length - 1; place >= 0 && needed <= room; place--) {
        describe_link(walk, place, link);
        needed += strlen(link);
        if (needed + (place > 0 ? ELLIPSIS_MAX : 0) <= room)
            first = place;
    }
    if (first > 0 && first < walk->length) {
        if (first == 1)
            snprintf(link, sizeof link, ", which waits for rank %d", walk->ranks[first]);
        else
            snprintf(link, sizeof link, ", which through %d more waits for rank %d", first - 1,
                     walk->ranks[first]);
        append(chain, link);
    }
    for (int place = first; place < walk->length; place++) {
        describe_link(walk, place, link);
        append(chain, link);
    }
    append(chain, ending);
    chain->is_cycle = walk->is_cycle;
}

/* The lowest rank that answers says who logs. One that does not costs half of the time left. */
static void log_unless_another_does(struct gw_survey *survey)
{
    uint64_t deadline = gw_now() + survey->patience;
    for (int rank = 0; rank < survey->size; rank++) {
        if (gw_is_interrupted())
            return;
        uint64_t now = gw_min(gw_now(), deadline);
        gw_survey_ask(survey, rank, 1, GW_WISH_CLAIM, now + (deadline - now) / 2);
        const struct gw_account *account = survey->answers[rank].account;
        if (account && !account->claim_granted)
            return;
        if (account)
            break;
    }
    gw_survey_ask(survey, 0, survey->size, GW_WISH_ACCOUNT, deadline);
    gw_report_log(survey);
}

void gw_stuck_trace(const gw_comm *comm, int peer, uint32_t channel, struct gw_chain *chain)
{
    gw_comm *world = comm->world;
    char text[24];
    *chain = (struct gw_chain){0};
    append(chain, gw_peer_text(peer, text));
    struct walk walk = {.ranks = calloc((size_t)world->size, sizeof(int)),
                        .waits = calloc((size_t)world->size, sizeof(void *)),
                        .op_timeout = comm->op_timeout};
    if (gw_survey_open(&walk.survey, world, GW_DEFAULT_TIMEOUT) == 0 && walk.ranks && walk.waits) {
        walk.survey.interruptible = true;
        follow(&walk, peer, channel);
        describe_chain(&walk, chain);
        log_unless_another_does(&walk.survey);
    }
    gw_survey_close(&walk.survey);
    free((void *)walk.waits);
    free(walk.ranks);
    gw_timeline_save(world);
}

bool gw_stuck_trace_after(gw_comm *comm, int peer, uint64_t span, struct gw_chain *chain)
{
    if (span == comm->op_timeout) {
        gw_stuck_trace(comm, peer, comm->context, chain);
        return true;
    }
    char text[24];
    *chain = (struct gw_chain){0};
    append(chain, gw_peer_text(peer, text));
    return false;
}
