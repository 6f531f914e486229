/* A restarted rank tries the doors of door.c in turn, until a survivor briefs it. */
#include <stdio.h>
#include <stdlib.h>

#include "engine/control/key.h"
#include "engine/control/roster.h"
#include "engine/control/state.h"
#include "engine/core/config.h"
#include "engine/core/hostlist.h"

/* Short at first, so that a frozen rank or a dead host does not keep us from the next door. */
#define FIRST_PATIENCE (250 * GW_MILLISECOND)
#define ROUND_PAUSE (100 * GW_MILLISECOND)

enum {
    GO_ON = 1 /* besides 0 for a whole briefing, and errors that end the search */
};

struct search {
    struct gw_control *control;
    uint64_t patience;
    /* In this round of the doors. */
    bool silence, occupied;
    int trouble;
    char wrong_version[200]; /* empty unless a door had one */

    /* From the door that is being tried. */
    bool other_job;
    int survivor;
    uint32_t incarnation;
    size_t cards_known, notices;
};

static int malformed(void)
{
    return gw_fail(-EPROTO, "a survivor sent a malformed briefing; run the same version of "
                            "gradwire on all ranks");
}

static int take_briefing(struct search *search, const struct gw_record *record)
{
    struct gw_control *control = search->control;
    struct gw_briefing briefing;
    if (record->bytes != sizeof briefing || record->subject >= (uint32_t)control->comm->size ||
        record->value == 0)
        return malformed();
    if (record->value > GW_INCARNATION_MAX)
        return gw_fail(-EOVERFLOW, "rank %d has rejoined %d times already; restart the whole job",
                       control->comm->rank, GW_INCARNATION_MAX);
    memcpy(&briefing, record->payload, sizeof briefing);
    control->digest = briefing.digest;
    control->meeting.place.address = gw_card_address(&briefing.place);
    search->survivor = (int)record->subject;
    search->incarnation = record->value;
    return GO_ON;
}

static int take_record(struct search *search, const struct gw_record *record)
{
    struct gw_control *control = search->control;
    size_t ranks = (size_t)control->comm->size, count = record->bytes / sizeof(struct gw_card);
    if (record->kind == GW_RECORD_BRIEFING)
        return take_briefing(search, record);
    if (record->kind == GW_RECORD_TABLE && record->subject == search->cards_known &&
        count <= ranks - search->cards_known) {
        memcpy(control->meeting.cards + search->cards_known, record->payload,
               count * sizeof(struct gw_card));
        search->cards_known += count;
        return GO_ON;
    }
    if (search->incarnation == 0 || search->cards_known < ranks)
        return malformed();
    if (!gw_is_notice(record))
        return record->kind == GW_RECORD_WELCOME ? 0 : malformed();
    if (++search->notices > GW_NOTICES_PER_RANK * ranks + GW_ABORTS_KEPT)
        return malformed();
    struct gw_memo *notice = gw_memo_make(-1, *record);
    if (!notice)
        return gw_fail_system(ENOMEM, "rejoin the job");
    gw_list_append(&control->briefing, &notice->node);
    return GO_ON;
}

/* Another job may share a port, but not the name of a local door. */
static int judge_failure(struct search *search, const union gw_address *door, int error)
{
    if (error == -EACCES && door->any.sa_family == AF_UNIX)
        return gw_fail(error, "the job that rank %d would rejoin has another key; %s",
                       search->control->comm->rank, GW_KEY_REMEDY);
    if (error != -ECONNREFUSED)
        search->trouble = error;
    search->other_job = error == -EACCES || error == -EPROTONOSUPPORT;
    search->silence |= error == -ETIMEDOUT || error == -ECONNRESET || error == -EAGAIN;
    return GO_ON;
}

static const char *note_version(struct search *search, const struct gw_connection *connection)
{
    snprintf(search->wrong_version, sizeof search->wrong_version,
             "the job that rank %d would rejoin speaks version %u of the protocol, but this rank "
             "version %d; run the same version of gradwire on all ranks",
             search->control->comm->rank, connection->incoming.record.version, GW_PROTOCOL_VERSION);
    return search->wrong_version;
}

static int listen_at(struct search *search, const union gw_address *door,
                     struct gw_list *connections, struct gw_watch *watch)
{
    struct gw_connection *connection = gw_connection_at(connections->next);
    for (;;) {
        int result = gw_connection_receive(connection);
        uint64_t deadline =
            gw_min(connection->last_heard + search->patience, search->control->meeting.deadline);
        if (result == -EPROTONOSUPPORT && door->any.sa_family == AF_UNIX)
            return gw_fail(-EPROTO, "%s", note_version(search, connection));
        if (result == -EPROTONOSUPPORT)
            note_version(search, connection);
        if (result < 0 || (result == 0 && !gw_may_wait_until(deadline)))
            return judge_failure(search, door, result ? result : -ETIMEDOUT);
        if (result == 0) {
            gw_watch_wait(watch, connections, NULL, 0, deadline);
        } else if (connection->incoming.record.kind == GW_RECORD_REJECTED) {
            search->occupied = true;
            return GO_ON;
        } else if ((result = take_record(search, &connection->incoming.record)) != GO_ON) {
            return result;
        }
    }
}

static int knock(struct search *search, const union gw_address *door)
{
    struct gw_control *control = search->control;
    struct gw_meeting *meeting = &control->meeting;
    struct gw_list connections;
    struct gw_connection *connection;
    struct gw_watch watch = {0};
    gw_list_init(&connections);
    gw_memos_free(&control->briefing);
    search->other_job = false;
    search->incarnation = 0;
    search->cards_known = search->notices = 0;
    struct gw_record hello =
        gw_record_make(GW_RECORD_HELLO, (uint32_t)control->comm->rank, GW_ANYBODY, NULL, 0);
    int result =
        gw_connection_dial(&connections, door, NULL, &control->door_key, hello, &connection);
    result = result ? judge_failure(search, door, result)
                    : listen_at(search, door, &connections, &watch);
    gw_connections_free(&connections);
    free(watch.fds);
    /* To the survivor rank 0's first host is its own, which we know by this address. */
    if (result == 0 && door->any.sa_family != AF_UNIX &&
        gw_address_is_loopback(&meeting->place.address))
        meeting->place.address = *door;
    return result;
}

static bool goes_on(const struct search *search, int result)
{
    return result == GO_ON && !search->occupied &&
           gw_may_wait_until(search->control->meeting.deadline);
}

static int try_host(struct search *search, const char *host)
{
    union gw_address door;
    uint16_t port = gw_door_port(search->control->comm);
    if (!port || gw_address_look_up(host, &door) != 0 || gw_address_is_loopback(&door) ||
        gw_address_is_wildcard(&door))
        return GO_ON;
    gw_address_set_port(&door, port);
    int result = GO_ON;
    for (int i = 0; i < GW_KNOCKS_AT_PORT && goes_on(search, result); i++) {
        result = knock(search, &door);
        if (!search->other_job)
            break;
    }
    return result;
}

static int try_list(struct search *search, const char *list)
{
    char host[GW_HOST_MAX];
    int result = GO_ON;
    for (uint64_t nth = 0; list && nth < GW_RANKS_MAX && goes_on(search, result) &&
                           gw_hostlist_nth(list, nth, host) > 0;
         nth++)
        result = try_host(search, host);
    return result;
}

static int try_known_hosts(struct search *search)
{
    const gw_config *settings = search->control->comm->settings;
    char host[GW_HOST_MAX];
    int result = gw_meeting_host_name(settings, host) ? try_host(search, host) : GO_ON;
    if (goes_on(search, result))
        result = try_list(search, getenv("SLURM_JOB_NODELIST"));
    struct gw_roster roster = {0};
    const char *path = gw_config_text(settings, "GW_MEMBERS");
    bool listed = *path && gw_roster_read(path, &roster) == 0;
    for (uint32_t i = 0; listed && i < roster.count && goes_on(search, result); i++)
        result = try_host(search, roster.machines[i].host);
    free(roster.machines);
    return result;
}

/* `hosts` is NULL for auto. */
static int try_all_doors(struct search *search, const char *hosts)
{
    const gw_comm *comm = search->control->comm;
    int result = GO_ON;
    search->silence = search->occupied = false;
    for (int step = 1; step < comm->size && goes_on(search, result); step++) {
        union gw_address door = gw_door_local_address(comm, (comm->rank + step) % comm->size);
        result = knock(search, &door);
    }
    if (!goes_on(search, result))
        return result;
    return hosts ? try_list(search, hosts) : try_known_hosts(search);
}

static int explain_no_way_in(const struct search *search, bool was_occupied)
{
    const gw_comm *comm = search->control->comm;
    if (was_occupied)
        return gw_fail(-EEXIST,
                       "rank %d cannot rejoin: the job still had it as alive after "
                       "GW_CONNECT_TIMEOUT; end that process, or correct GW_RANK",
                       comm->rank);
    if (*search->wrong_version)
        return gw_fail(-EPROTO, "%s", search->wrong_version);
    if (gw_is_late(search->control))
        return gw_fail(-ETIMEDOUT,
                       "rank %d comes late, and found no job to join within GW_CONNECT_TIMEOUT; "
                       "check that it runs, with the same key, GW_JOB, GW_SIZE, GW_LATE_RANKS and "
                       "GW_RENDEZVOUS%s",
                       comm->rank, gw_door_port(comm) ? "" : ", and give all a GW_REJOIN_PORT");
    if (!gw_door_port(comm))
        return gw_fail(-ETIMEDOUT,
                       "rank %d found no survivor on this host within GW_CONNECT_TIMEOUT; to look "
                       "on others, give every rank a GW_REJOIN_PORT that the firewall lets through",
                       comm->rank);
    return gw_fail(-ETIMEDOUT,
                   "rank %d found no survivor on this host, or at port %u of those of GW_REJOIN, "
                   "within GW_CONNECT_TIMEOUT (%s); check that the job still runs there, with the "
                   "same key, GW_JOB, GW_SIZE and port in GW_RENDEZVOUS",
                   comm->rank, gw_door_port(comm),
                   strerror(search->trouble ? -search->trouble : ECONNREFUSED));
}

static int adopt_briefing(const struct search *search)
{
    struct gw_control *control = search->control;
    const gw_comm *comm = control->comm;
    unsigned lanes = control->meeting.cards[search->survivor].lanes;
    if (lanes != comm->lane_count)
        return gw_fail(-EINVAL, "rank %d has %u lanes and rank %d has %u; give all one GW_LANES",
                       comm->rank, comm->lane_count, search->survivor, lanes);
    gw_own_member(control)->incarnation = search->incarnation;
    control->meeting.cards[comm->rank] = (struct gw_card){0};
    gw_roll_note(comm, comm->rank, (struct gw_life){search->incarnation, GW_RANK_PRESENT},
                 "has rejoined");
    return gw_meeting_locate_by(&control->meeting, search->survivor, &control->address);
}

int gw_rejoin_seek(struct gw_control *control)
{
    const gw_comm *comm = control->comm;
    const char *hosts = gw_config_text(comm->settings, "GW_REJOIN");
    hosts = *hosts ? hosts : "auto";
    if (gw_hostlist_nth(hosts, UINT64_MAX, (char[GW_HOST_MAX]){0}) < 0)
        return gw_fail(-EINVAL,
                       "GW_REJOIN is \"%.100s\"; set it to auto, or to hosts such as a,node[1-4]",
                       hosts);
    bool is_auto = strcmp(hosts, "auto") == 0, was_occupied = false;
    uint64_t start = gw_now();
    struct search search = {.control = control, .patience = FIRST_PATIENCE};
    while (gw_may_wait_until(control->meeting.deadline)) {
        int result = try_all_doors(&search, is_auto ? NULL : hosts);
        if (result != GO_ON)
            return result ? result : adopt_briefing(&search);
        was_occupied |= search.occupied;
        bool no_job = !search.silence || gw_now() > start + comm->peer_timeout;
        if (is_auto && no_job && !was_occupied && !gw_is_late(control) && !gw_is_interrupted()) {
            /* A briefing may have broken off. */
            control->meeting.place.address = (union gw_address){0};
            memset(control->meeting.cards, 0, (size_t)comm->size * sizeof(struct gw_card));
            return 0;
        }
        if (search.silence)
            search.patience =
                gw_min(2 * search.patience, gw_max(comm->peer_timeout, FIRST_PATIENCE));
        gw_pause_until(gw_min(gw_now() + ROUND_PAUSE, control->meeting.deadline));
    }
    return explain_no_way_in(&search, was_occupied);
}

void gw_rejoin_catch_up(struct gw_control *control)
{
    int rank = control->comm->rank;
    GW_LIST_EACH (at, &control->briefing)
        gw_notice_take(control, &GW_CONTAINER(at, struct gw_memo, node)->record, false);
    gw_memos_free(&control->briefing);
    struct gw_record record = gw_notice_of_return(rank, gw_own_member(control)->incarnation,
                                                  &control->meeting.cards[rank]);
    gw_notice_spread(control, &record, false);

    struct gw_abort abort = {0};
    snprintf(abort.text, sizeof abort.text,
             "rank %d has rejoined, and has no part in the job's first communicator; call "
             "gw_shrink on all ranks for a new one",
             rank);
    record = gw_record_make(GW_RECORD_ABORT, 1, ECONNRESET, &abort, sizeof abort);
    gw_lanes_abort(control, &record);
}
