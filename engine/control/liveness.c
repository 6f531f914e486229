/*
 * Most pairs of ranks never talk, so each rank also keeps connections to the next two that are
 * present, and passes every notice on to them. When one of those goes, the one after takes its
 * place and is told everything, so the notices go round however many die.
 */
#include <stdarg.h>
#include <stdio.h>

#include "engine/control/state.h"

/* A rank may exit right after its last collective, which the others can then still finish. */
#define MOURNING GW_SECOND

int gw_overlay_neighbour(const struct gw_control *control, int direction, int nth)
{
    int size = control->comm->size;
    for (int distance = 1; distance < size; distance++) {
        int rank = (control->comm->rank + direction * distance + size) % size;
        if (control->members[rank].standing == GW_MEMBER_PRESENT && nth-- == 0)
            return rank;
    }
    return -1;
}

void gw_member_lose(struct gw_control *control, int rank, enum gw_standing standing,
                    const char *reason)
{
    struct gw_member *member = &control->members[rank];
    member->standing = standing;
    if (member->connection)
        member->connection->ending = true;
    if (member->dial)
        member->dial->ending = true;
    member->connection = member->dial = NULL;
    gw_list_remove(&member->in_pending);
    control->overlay_changed = true;
    if (standing == GW_MEMBER_DEAD && !control->mourning_until)
        control->mourning_until = gw_now() + MOURNING;
    gw_log(standing == GW_MEMBER_DEAD ? GW_LOG_INFO : GW_LOG_DEBUG, "rank %d: rank %d %s",
           control->comm->rank, rank, reason);
    gw_lanes_lose(control, rank, standing == GW_MEMBER_DEAD ? GW_DEAD : GW_LEFT, reason);
}

void gw_notices_send(struct gw_control *control, int rank, struct gw_connection *connection)
{
    if (control->members[rank].has_notices)
        return;
    control->members[rank].has_notices = true;
    GW_LIST_EACH (at, &control->notices)
        gw_connection_send(connection, GW_CONTAINER(at, struct gw_parcel, node)->record);
}

static void spread(struct gw_control *control, const struct gw_record *record, bool to_all)
{
    control->has_bad_news |= record->kind == GW_RECORD_DEAD || record->value != ESHUTDOWN;
    struct gw_parcel *kept = gw_parcel_make(-1, *record);
    if (kept)
        gw_list_append(&control->notices, &kept->node);
    GW_LIST_EACH (at, &control->connections) {
        struct gw_connection *connection = gw_connection_at(at);
        if (connection->rank < 0 || control->members[connection->rank].connection != connection)
            continue;
        /* The accused is told too, in case it is only slow. */
        bool accused =
            record->kind == GW_RECORD_DEAD && record->subject == (uint32_t)connection->rank;
        if (to_all || accused || control->members[connection->rank].has_notices)
            gw_connection_send(connection, *record);
    }
}

static bool is_earliest_abort(const struct gw_control *control, const struct gw_record *record)
{
    GW_LIST_EACH (at, &control->notices) {
        const struct gw_record *known = &GW_CONTAINER(at, struct gw_parcel, node)->record;
        if (known->kind == GW_RECORD_ABORT &&
            gw_abort_in(known).context == gw_abort_in(record).context &&
            (int32_t)(record->subject - known->subject) >= 0)
            return false;
    }
    return true;
}

/* The others have gone on without us, so we must not accuse them of anything. */
static void accept_eviction(struct gw_control *control, const char *why)
{
    char reason[GW_REASON_MAX];
    snprintf(reason, sizeof reason, "is out of reach, because the job has found that rank %d %s",
             control->comm->rank, why);
    for (int rank = 0; rank < control->comm->size; rank++)
        if (rank != control->comm->rank && control->members[rank].standing == GW_MEMBER_PRESENT)
            gw_member_lose(control, rank, GW_MEMBER_DEAD, reason);
}

void gw_notice_take(struct gw_control *control, const struct gw_record *record, bool ours)
{
    if (record->kind == GW_RECORD_ABORT) {
        if (is_earliest_abort(control, record)) {
            spread(control, record, ours);
            gw_lanes_abort(control, record);
        }
        return;
    }
    if (record->subject >= (uint32_t)control->comm->size)
        return;
    int rank = (int)record->subject;
    char reason[GW_REASON_MAX];
    gw_record_text(record, reason, sizeof reason);
    if (rank == control->comm->rank) {
        accept_eviction(control, reason);
    } else if (control->members[rank].standing <= GW_MEMBER_MISSING) {
        spread(control, record, ours);
        gw_member_lose(control, rank, GW_MEMBER_DEAD, reason);
    }
}

void gw_member_accuse(struct gw_control *control, int rank, const char *format, ...)
{
    char reason[GW_REASON_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    struct gw_record record = gw_record_with_text(GW_RECORD_DEAD, (uint32_t)rank, 0, reason);
    gw_notice_take(control, &record, true);
}

static void mend_overlay(struct gw_control *control)
{
    control->overlay_changed = false;
    for (int nth = 0, rank; nth < GW_OVERLAY_DEGREE; nth++) {
        if ((rank = gw_overlay_neighbour(control, +1, nth)) < 0)
            return;
        gw_dial_want(control, rank);
        if (control->members[rank].connection)
            gw_notices_send(control, rank, control->members[rank].connection);
    }
}

static void judge_silence(struct gw_control *control, struct gw_connection *connection)
{
    const gw_comm *comm = control->comm;
    if (connection->rank < 0)
        connection->ending = true;
    else
        gw_member_accuse(control, connection->rank,
                         "is dead: rank %d heard nothing from it for %g s; check its host and "
                         "network, or raise GW_PEER_TIMEOUT",
                         comm->rank, gw_seconds(comm->peer_timeout));
}

uint64_t gw_liveness_tend(struct gw_control *control, uint64_t now)
{
    bool beat = now >= control->next_heartbeat;
    if (beat)
        control->next_heartbeat = now + control->heartbeat_interval;
    uint64_t next = control->next_heartbeat;
    GW_LIST_EACH (at, &control->connections) {
        struct gw_connection *connection = gw_connection_at(at);
        bool open =
            connection->rank >= 0 && control->members[connection->rank].connection == connection;
        if (connection->ending || (connection->rank >= 0 && !open))
            continue;
        uint64_t deadline = connection->last_heard + control->comm->peer_timeout;
        if (now >= deadline)
            judge_silence(control, connection);
        else if (beat && open && gw_list_empty(&connection->outgoing))
            gw_connection_send(connection, gw_record_make(GW_RECORD_HEARTBEAT, 0, 0, NULL, 0));
        next = gw_min(next, deadline);
    }
    if (control->overlay_changed)
        mend_overlay(control);
    if (control->mourning_until && now >= control->mourning_until) {
        control->mourning_until = 0;
        gw_lanes_after_death(control);
    }
    return control->mourning_until ? gw_min(next, control->mourning_until) : next;
}
