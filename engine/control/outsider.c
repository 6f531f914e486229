/* A survey by a process that is no rank. It gets the cards at a door, as a restarted rank does. */
#include <sodium.h>
#include <stdlib.h>

#include "engine/control/key.h"
#include "engine/control/roster.h"
#include "engine/control/state.h"
#include "engine/control/survey.h"
#include "engine/core/config.h"

/* Until the next door is tried as well, since a stopped rank's door is open and never answers. */
#define HEAD_START (20 * GW_MILLISECOND)

enum {
    KNOCKS_MAX = 64
};

struct search {
    struct gw_survey *survey;
    gw_comm job; /* only its size and settings, from which the doors follow */
    union gw_address far_door;
    struct gw_list connections;
    int knocks;
    bool wrong_key, other_key_at_port, malformed;

    struct gw_connection *chosen; /* the first to answer */
    size_t cards_known;
    struct gw_key digest;
};

static int take_briefing(struct search *search, struct gw_connection *connection)
{
    const struct gw_record *record = &connection->incoming.record;
    union gw_address *place = &search->survey->meeting.place.address;
    struct gw_briefing briefing;
    if (record->kind != GW_RECORD_BRIEFING || record->bytes != sizeof briefing)
        return -EPROTO;
    memcpy(&briefing, record->payload, sizeof briefing);
    search->chosen = connection;
    search->cards_known = 0;
    search->digest = briefing.digest;
    *place = gw_card_address(&briefing.place);
    /* To that rank, rank 0's first host is its own. */
    if (!connection->local && gw_address_is_loopback(place))
        *place = search->far_door;
    return 0;
}

/* 1 once the table is whole, 0 while more is to come, or an error. */
static int take_record(struct search *search, const struct gw_record *record)
{
    struct gw_survey *survey = search->survey;
    size_t ranks = (size_t)survey->size, count = record->bytes / sizeof(struct gw_card);
    char reason[GW_REASON_MAX];
    if (record->kind == GW_RECORD_TABLE && record->subject == search->cards_known &&
        count <= ranks - search->cards_known) {
        memcpy(survey->meeting.cards + search->cards_known, record->payload,
               count * sizeof(struct gw_card));
        search->cards_known += count;
        return 0;
    }
    if (record->kind == GW_RECORD_DEAD && record->subject < ranks) {
        gw_survey_excuse(survey, (int)record->subject, true,
                         gw_record_text(record, reason, sizeof reason));
        return 0;
    }
    return record->kind == GW_RECORD_WELCOME && search->cards_known == ranks ? 1 : -EPROTO;
}

static bool hear(struct search *search, struct gw_connection *connection, uint64_t deadline)
{
    int result = 0;
    while (result == 0 && gw_now() < deadline && (result = gw_connection_receive(connection)) > 0)
        result = !search->chosen                ? take_briefing(search, connection)
                 : search->chosen == connection ? take_record(search, &connection->incoming.record)
                                                : -EALREADY;
    if (result >= 0)
        return result > 0;
    search->wrong_key |= result == -EACCES && connection->local;
    search->other_key_at_port |= result == -EACCES;
    search->malformed |= result == -EPROTO || result == -EPROTONOSUPPORT;
    if (search->chosen == connection)
        search->chosen = NULL;
    gw_connection_free(connection);
    return false;
}

/* Returns whether there are more doors. */
static bool knock_at_next(struct search *search, int *next)
{
    int size = search->job.size;
    int doors = size + (search->far_door.any.sa_family == AF_UNSPEC ? 0 : GW_KNOCKS_AT_PORT);
    struct gw_key key = gw_door_key(&search->job, &search->survey->meeting.key);
    struct gw_connection *connection;
    for (int error = 1; error && *next < doors; ++*next) {
        union gw_address door =
            *next < size ? gw_door_local_address(&search->job, *next) : search->far_door;
        error = gw_survey_dial(&search->connections, &door, NULL, &key, GW_WISH_TABLE, &connection);
        search->knocks += !error;
    }
    sodium_memzero(&key, sizeof key);
    return *next < doors && search->knocks < KNOCKS_MAX;
}

static int explain_no_table(const struct search *search)
{
    if (search->wrong_key)
        return gw_fail(-EACCES,
                       "the job has another key; give the GW_KEY or key file of its ranks");
    if (!gw_list_empty(&search->connections))
        return gw_fail(-ETIMEDOUT,
                       "no rank answered within %g s; the job is stopped, or out of reach",
                       gw_seconds(search->survey->patience));
    if (search->other_key_at_port)
        return gw_fail(-EACCES, "the job on that host has another key or job id; give the GW_KEY, "
                                "GW_JOB, GW_SIZE and GW_RENDEZVOUS of its ranks");
    if (search->malformed)
        return gw_fail(-EPROTO, "the job's answer was malformed; run its version of gradwire");
    return gw_fail(
        -ENOENT,
        "found no job of %d ranks with this GW_JOB and port in GW_RENDEZVOUS; give those "
        "of a job whose ranks have met, and run this as their user on one of their hosts",
        search->job.size);
}

static int fetch_table(struct search *search)
{
    uint64_t deadline = gw_now() + search->survey->patience, next_knock = 0;
    struct gw_watch watch = {0};
    bool whole = false, more = true;
    for (int next = 0; !whole && !search->wrong_key && gw_now() < deadline;) {
        if (more && (gw_now() >= next_knock || gw_list_empty(&search->connections))) {
            more = knock_at_next(search, &next);
            next_knock = gw_now() + HEAD_START;
        }
        if (gw_list_empty(&search->connections))
            break;
        gw_watch_wait(&watch, &search->connections, NULL, 0,
                      more ? gw_min(next_knock, deadline) : deadline);
        GW_LIST_EACH (at, &search->connections)
            whole = whole || hear(search, gw_connection_at(at), deadline);
    }
    free(watch.fds);
    int error = whole ? 0 : explain_no_table(search);
    gw_connections_free(&search->connections);
    return error;
}

static int locate_far_door(struct search *search, const char *host)
{
    char rendezvous[GW_HOST_MAX];
    union gw_address door = {0};
    uint16_t port = gw_door_port(&search->job);
    if (host && !port)
        return gw_fail(-EINVAL, "a job with GW_PORT_RANGE and no GW_REJOIN_PORT has no port for "
                                "other hosts; run this on one of its own");
    int error = host ? gw_address_resolve(host, 0, "the host to ask", &door) : 0;
    if (error || (!host && (!gw_meeting_host_name(search->job.settings, rendezvous) ||
                            gw_address_look_up(rendezvous, &door) != 0)))
        return error;
    gw_address_set_port(&door, port);
    if (port && !gw_address_is_loopback(&door) && !gw_address_is_wildcard(&door))
        search->far_door = door;
    return 0;
}

static int find_job(struct search *search, const char *host, double timeout)
{
    const gw_config *settings = search->job.settings;
    struct gw_key *key = &search->survey->meeting.key;
    search->job.size = (int)gw_config_number(settings, "GW_SIZE");
    if (!*gw_config_text(settings, "GW_SIZE") || search->job.size < 2)
        return gw_fail(-EINVAL, "GW_SIZE is not set, or is 1; give that of a job of several ranks");
    if (sodium_init() < 0)
        return gw_fail(-EIO, "libsodium did not start; check that getrandom() is allowed");
    uint64_t peer_timeout = gw_nanoseconds(gw_config_number(settings, "GW_PEER_TIMEOUT"));
    int error = gw_survey_prepare(search->survey, search->job.size, peer_timeout, timeout);
    if (error || (error = gw_key_load(settings, key)) || (error = locate_far_door(search, host)) ||
        (error = fetch_table(search)))
        return error;
    *key = gw_key_derive(key, &search->digest, sizeof search->digest);
    return 0;
}

int gw_survey_open_outside(struct gw_survey *survey, const gw_config *config, const char *host,
                           double timeout)
{
    *survey = (struct gw_survey){0};
    struct search search = {.survey = survey};
    gw_list_init(&search.connections);
    int error = gw_config_resolve(config, &search.job.settings);
    if (!error)
        error = gw_roster_apply_outside(search.job.settings);
    if (!error)
        error = find_job(&search, host, timeout);
    gw_config_free(search.job.settings);
    return error;
}
