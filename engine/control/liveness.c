/*
 * Most pairs of ranks never talk, so each rank also keeps connections to the next two that are
 * present, and passes every notice on to them. When one of those goes, the one after takes its
 * place and is told everything, so the notices go round however many die.
 */
#include "engine/control/state.h"

/* What a scouted rank still gets, once the one before it has been given up. */
#define LAST_CHANCE (500 * GW_MILLISECOND)

enum {
    SCOUTING_STEPS = 32 /* in GW_PEER_TIMEOUT */
};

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

void gw_heartbeat_suit(struct gw_control *control, const struct gw_card *card)
{
    uint64_t interval = gw_max(card->peer_timeout_ms / 4, 10) * GW_MILLISECOND;
    bool is_absent = card->lanes == 0 && card->peer_timeout_ms == 0;
    if (is_absent || (control->heartbeat_interval && interval >= control->heartbeat_interval))
        return;
    control->heartbeat_interval = interval;
    control->next_heartbeat = 0;
}

/* When its silence will have been long enough to look past it. */
static uint64_t doubtful_from(const struct gw_control *control, const struct gw_member *member)
{
    uint64_t timeout = control->comm->peer_timeout;
    if (member->connection)
        return member->connection->last_heard + timeout / 2;
    return member->dialed_since + (member->scouted ? timeout / SCOUTING_STEPS : timeout / 2);
}

/*
 * A partition or a dead switch takes many ranks at once, and finding them one after another would
 * cost a timeout each. So for each that has gone quiet, two more are dialed. Returns when to call
 * again.
 */
static uint64_t mend_overlay(struct gw_control *control, uint64_t now)
{
    int size = control->comm->size, wanted = GW_OVERLAY_DEGREE;
    uint64_t next = GW_NEVER;
    control->overlay_changed = false;
    for (int distance = 1, nth = 0; distance < size && nth < wanted; distance++) {
        int rank = (control->comm->rank + distance) % size;
        struct gw_member *member = &control->members[rank];
        if (member->standing != GW_MEMBER_PRESENT)
            continue;
        member->scouted |= nth++ >= GW_OVERLAY_DEGREE;
        gw_dial_want(control, rank);
        if (member->connection)
            gw_notices_send(control, rank, member->connection);
        if (now >= doubtful_from(control, member))
            wanted += 2;
        else
            next = gw_min(next, doubtful_from(control, member));
    }
    return next;
}

void gw_scouting_conclude(struct gw_control *control)
{
    uint64_t last_chance = gw_now() + LAST_CHANCE;
    GW_LIST_EACH (at, &control->pending) {
        struct gw_member *member = GW_CONTAINER(at, struct gw_member, in_pending);
        uint64_t fair = member->dialed_since + control->comm->peer_timeout / 4;
        if (member->scouted)
            member->deadline = gw_min(member->deadline, gw_max(fair, last_chance));
    }
}

static void judge_silence(struct gw_control *control, struct gw_connection *connection)
{
    const gw_comm *comm = control->comm;
    if (connection->rank < 0) {
        connection->ending = true;
        return;
    }
    gw_member_accuse(control, connection->rank, GW_FELL_SILENT,
                     "is dead: rank %d heard nothing from it for %g s; check its host and "
                     "network, or raise GW_PEER_TIMEOUT",
                     comm->rank, gw_seconds(comm->peer_timeout));
    gw_scouting_conclude(control);
}

uint64_t gw_liveness_tend(struct gw_control *control, uint64_t now)
{
    bool beat = now >= control->next_heartbeat;
    if (beat)
        control->next_heartbeat = now + control->heartbeat_interval;
    uint64_t next = control->next_heartbeat;
    GW_LIST_EACH (at, &control->connections) {
        struct gw_connection *connection = gw_connection_at(at);
        bool open = gw_is_members(control, connection);
        if (connection->ending || (connection->rank >= 0 && !open))
            continue;
        uint64_t deadline = connection->last_heard + control->comm->peer_timeout;
        if (now >= deadline)
            judge_silence(control, connection);
        else if (beat && open && gw_list_empty(&connection->outgoing))
            gw_connection_send(connection, gw_record_make(GW_RECORD_HEARTBEAT, 0, 0, NULL, 0));
        next = gw_min(next, deadline);
    }
    next = gw_min(next, mend_overlay(control, now));
    if (control->mourning_until && now >= control->mourning_until) {
        control->mourning_until = 0;
        gw_lanes_after_death(control);
    }
    return control->mourning_until ? gw_min(next, control->mourning_until) : next;
}
