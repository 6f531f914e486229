/*
 * What all ranks must hear of. A notice is about one life of a rank, and says nothing of a later
 * one. Nothing is taken from a rank that is dead here, since its connection ends with the news.
 */
#include <stdarg.h>
#include <stdio.h>

#include "engine/control/state.h"

/* A rank may exit right after its last collective, which the others can then still finish. */
#define MOURNING (800 * GW_MILLISECOND)

struct gw_record gw_notice_of_death(int rank, uint32_t incarnation, enum gw_death death,
                                    const char *reason)
{
    return gw_record_with_text(GW_RECORD_DEAD, (uint32_t)rank,
                               2 * incarnation + (death == GW_EXITED), reason);
}

struct gw_record gw_notice_of_return(int rank, uint32_t incarnation, const struct gw_card *card)
{
    return gw_record_make(GW_RECORD_BACK, (uint32_t)rank, incarnation, card, sizeof *card);
}

static void note(const struct gw_control *control, int rank, gw_rank_state state,
                 const char *reason)
{
    gw_roll_note(control->comm, rank, (struct gw_life){control->members[rank].incarnation, state},
                 reason);
}

void gw_member_lose(struct gw_control *control, int rank, enum gw_standing standing,
                    const char *reason)
{
    struct gw_member *member = &control->members[rank];
    bool dead = standing == GW_MEMBER_DEAD;
    control->losses++;
    member->standing = standing;
    member->exited |= !dead;
    if (member->connection)
        member->connection->ending = true;
    if (member->dial)
        member->dial->ending = true;
    member->connection = member->dial = NULL;
    gw_list_remove(&member->in_pending);
    control->overlay_changed = true;
    if (dead && !control->mourning_until)
        control->mourning_until = gw_now() + MOURNING;
    gw_log(dead ? GW_LOG_INFO : GW_LOG_DEBUG, "rank %d: rank %d %s", control->comm->rank, rank,
           reason);
    note(control, rank,
         !dead              ? GW_RANK_CLOSED
         : control->evicted ? GW_RANK_UNREACHABLE
         : member->exited   ? GW_RANK_EXITED
                            : GW_RANK_SILENT,
         reason);
    gw_lanes_lose(control, rank, dead ? GW_DEAD : GW_LEFT, reason);
}

/* ---- Spreading ---- */

void gw_notices_send(struct gw_control *control, int rank, struct gw_connection *connection)
{
    if (control->members[rank].has_notices)
        return;
    control->members[rank].has_notices = true;
    GW_LIST_EACH (at, &control->notices)
        gw_connection_send(connection, GW_CONTAINER(at, struct gw_memo, node)->record);
}

static void pass_on(struct gw_control *control, const struct gw_record *record, bool to_all)
{
    GW_LIST_EACH (at, &control->connections) {
        struct gw_connection *connection = gw_connection_at(at);
        if (!gw_is_members(control, connection))
            continue;
        /* The accused is told too, in case it is only slow. */
        bool accused =
            record->kind == GW_RECORD_DEAD && record->subject == (uint32_t)connection->rank;
        if (to_all || accused || control->members[connection->rank].has_notices)
            gw_connection_send(connection, *record);
    }
}

void gw_notice_spread(struct gw_control *control, const struct gw_record *record, bool to_all)
{
    control->has_bad_news |= record->kind != GW_RECORD_ABORT || record->value != ESHUTDOWN;
    struct gw_memo *kept = gw_memo_make(-1, *record);
    if (kept) {
        kept->since = gw_now();
        gw_list_append(&control->notices, &kept->node);
    }
    pass_on(control, record, to_all);
}

/* One that may still be on its way round must stay, or it would come back as news for ever. */
static bool make_room_for_abort(struct gw_control *control)
{
    struct gw_memo *oldest = NULL;
    size_t count = 0;
    GW_LIST_EACH (at, &control->notices) {
        struct gw_memo *notice = GW_CONTAINER(at, struct gw_memo, node);
        if (notice->record.kind == GW_RECORD_ABORT && count++ == 0)
            oldest = notice;
    }
    if (count < GW_ABORTS_KEPT)
        return true;
    if (gw_now() < oldest->since + control->comm->peer_timeout)
        return false;
    gw_list_remove(&oldest->node);
    gw_memo_free(oldest);
    return true;
}

/* So that the notices do not grow with every restart. */
static void forget_earlier_lives(struct gw_control *control, uint32_t rank)
{
    GW_LIST_EACH (at, &control->notices) {
        struct gw_memo *notice = GW_CONTAINER(at, struct gw_memo, node);
        if (notice->record.kind != GW_RECORD_ABORT && notice->record.subject == rank) {
            gw_list_remove(at);
            gw_memo_free(notice);
        }
    }
}

/* ---- Taking ---- */

static bool is_earliest_abort(const struct gw_control *control, const struct gw_record *record)
{
    GW_LIST_EACH (at, &control->notices) {
        const struct gw_record *known = &GW_CONTAINER(at, struct gw_memo, node)->record;
        if (known->kind == GW_RECORD_ABORT &&
            gw_abort_in(known).context == gw_abort_in(record).context &&
            (int32_t)(record->subject - known->subject) >= 0)
            return false;
    }
    return true;
}

static void take_abort(struct gw_control *control, const struct gw_record *record, bool ours)
{
    if (!is_earliest_abort(control, record))
        return;
    if (make_room_for_abort(control))
        gw_notice_spread(control, record, ours);
    else if (ours)
        pass_on(control, record, true);
    gw_lanes_abort(control, record);
}

/* The others have gone on without us, so we must not accuse them of anything. */
static void accept_eviction(struct gw_control *control, const char *why)
{
    int own = control->comm->rank;
    /* Those who have not heard yet would take the end of our connections for an exit. */
    struct gw_record notice =
        gw_notice_of_death(own, gw_own_member(control)->incarnation, GW_FELL_SILENT, why);
    gw_notice_spread(control, &notice, true);
    control->evicted = true;
    note(control, own, GW_RANK_SILENT, why);
    char reason[GW_REASON_MAX];
    snprintf(reason, sizeof reason,
             "is out of reach, because the job has gone on without this rank, having found that "
             "rank %d %.280s",
             own, why);
    for (int rank = 0; rank < control->comm->size; rank++)
        if (rank != own && control->members[rank].standing == GW_MEMBER_PRESENT)
            gw_member_lose(control, rank, GW_MEMBER_DEAD, reason);
}

static void take_death(struct gw_control *control, const struct gw_record *record, bool ours)
{
    int rank = (int)record->subject;
    struct gw_member *member = &control->members[rank];
    bool exited = record->value & 1;
    char reason[GW_REASON_MAX];
    gw_record_text(record, reason, sizeof reason);
    /* The death of a life that is not known yet comes again, after the return. */
    if (record->value / 2 != member->incarnation)
        return;
    if (rank == control->comm->rank) {
        accept_eviction(control, reason);
    } else if (member->standing <= GW_MEMBER_MISSING) {
        member->exited |= exited;
        gw_notice_spread(control, record, ours);
        gw_member_lose(control, rank, GW_MEMBER_DEAD, reason);
    } else if (exited && !member->exited) {
        member->exited = true;
        gw_notice_spread(control, record, ours);
        note(control, rank, GW_RANK_EXITED, reason);
    }
}

static void take_return(struct gw_control *control, const struct gw_record *record)
{
    int rank = (int)record->subject;
    struct gw_member *member = &control->members[rank];
    struct gw_card card;
    if (record->bytes != sizeof card || record->value > GW_INCARNATION_MAX ||
        record->value < member->incarnation)
        return;
    memcpy(&card, record->payload, sizeof card);
    if (record->value == member->incarnation) {
        if (memcmp(card.id, control->meeting.cards[rank].id, sizeof card.id) != 0)
            gw_member_accuse(control, rank, GW_FELL_SILENT,
                             "was restarted twice at once; start it once more, alone");
        return;
    }
    if (rank == control->comm->rank) {
        accept_eviction(control, "was dead, and another process has taken its place");
        return;
    }
    if (member->standing <= GW_MEMBER_MISSING)
        gw_member_lose(control, rank, GW_MEMBER_DEAD, "has died and was restarted");
    *member = (struct gw_member){.incarnation = record->value, .draft = member->draft};
    gw_list_init(&member->in_pending);
    pthread_mutex_lock(&control->lock);
    control->meeting.cards[rank] = card;
    pthread_mutex_unlock(&control->lock);
    control->overlay_changed = true;
    gw_heartbeat_suit(control, &card);
    forget_earlier_lives(control, record->subject);
    gw_notice_spread(control, record, false);
    gw_log(GW_LOG_INFO, "rank %d: rank %d has rejoined", control->comm->rank, rank);
    /* In this order, so that a caller who sees the return finds the lanes ready for it. */
    gw_lanes_return(control, rank);
    note(control, rank, GW_RANK_PRESENT, "has rejoined");
}

void gw_notice_take(struct gw_control *control, const struct gw_record *record, bool ours)
{
    if (record->kind == GW_RECORD_ABORT) {
        take_abort(control, record, ours);
    } else if (record->subject < (uint32_t)control->comm->size && !control->evicted) {
        if (record->kind == GW_RECORD_DEAD)
            take_death(control, record, ours);
        else
            take_return(control, record);
    }
}

void gw_member_accuse(struct gw_control *control, int rank, enum gw_death death, const char *format,
                      ...)
{
    char reason[GW_REASON_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    struct gw_record record =
        gw_notice_of_death(rank, control->members[rank].incarnation, death, reason);
    if (!control->evicted)
        take_death(control, &record, true);
}
