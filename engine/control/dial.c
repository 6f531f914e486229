#include <stdio.h>
#include <string.h>

#include "engine/control/state.h"

#define RETRY_INTERVAL (20 * GW_MILLISECOND)
/* For the news of a death to arrive, if that is why a rank is missing. */
#define NEWS_PATIENCE (100 * GW_MILLISECOND)
#define GIVEN_UP "was given up as dead"
#define MISSING "has closed its communicator or died: nobody listens at its address"

/* What a HELLO between two ranks has after its nonce. It may be quicker than a return's notice. */
struct greeting {
    uint8_t nonce[GW_NONCE_BYTES];
    uint32_t incarnation, expected; /* the dialer's, and the one that it means to reach */
    struct gw_card card;
};

void gw_dial_want(struct gw_control *control, int rank)
{
    struct gw_member *member = &control->members[rank];
    if (member->standing != GW_MEMBER_PRESENT || member->connection ||
        !gw_list_empty(&member->in_pending))
        return;
    member->next_try = 0;
    member->dialed_since = gw_now();
    member->deadline = member->dialed_since + control->comm->peer_timeout;
    gw_list_append(&control->pending, &member->in_pending);
}

static bool may_share_memory(const struct gw_card *card)
{
    return gw_drivers_have(card->drivers, GW_DRIVER_SHM);
}

static bool dials_locally(const struct gw_control *control, int rank)
{
    const struct gw_card *cards = control->meeting.cards;
    return !control->members[rank].far && may_share_memory(&cards[rank]) &&
           may_share_memory(&cards[control->comm->rank]);
}

/* A rank's first neighbours cannot have closed: its gw_open waits for their connections. */
static bool is_first_neighbour(const struct gw_control *control, int rank)
{
    int size = control->comm->size;
    int distance = (rank - control->comm->rank + size) % size;
    if (control->members[rank].incarnation > 0 || gw_own_member(control)->incarnation > 0)
        return false;
    return distance <= GW_OVERLAY_DEGREE || size - distance <= GW_OVERLAY_DEGREE;
}

static const char *address_text(const struct gw_control *control, int rank,
                                char text[GW_ADDRESS_TEXT_MAX])
{
    union gw_address address = gw_meeting_address_of(&control->meeting, rank, &control->address);
    return gw_address_text(&address, text);
}

static void find_missing(struct gw_control *control, int rank)
{
    struct gw_member *member = &control->members[rank];
    if (is_first_neighbour(control, rank)) {
        char text[GW_ADDRESS_TEXT_MAX];
        gw_member_accuse(control, rank, GW_EXITED,
                         "died while the job was starting, or something refuses rank %d at %s; see "
                         "its output, check its GW_ADDRESS or GW_INTERFACE, or open a "
                         "GW_PORT_RANGE in the firewall",
                         control->comm->rank, address_text(control, rank, text));
        return;
    }
    member->standing = GW_MEMBER_MISSING;
    member->next_try = gw_now() + NEWS_PATIENCE;
    control->overlay_changed = true;
}

static void dial_failed(struct gw_control *control, int rank, int error)
{
    struct gw_member *member = &control->members[rank];
    member->dial = NULL;
    member->trouble = error;
    member->next_try = gw_now() + RETRY_INTERVAL;
    /* The key is bound to this job, so a stranger at the address means the rank is gone too. */
    if (error != -ECONNREFUSED && error != -EACCES && error != -EPROTO)
        return;
    if (dials_locally(control, rank)) {
        member->far = true;
        member->next_try = 0;
    } else {
        find_missing(control, rank);
    }
}

static void dial(struct gw_control *control, int rank)
{
    struct gw_member *member = &control->members[rank];
    const struct gw_card *card = &control->meeting.cards[rank];
    union gw_address address =
        dials_locally(control, rank)
            ? gw_card_local_address(card)
            : gw_meeting_address_of(&control->meeting, rank, &control->address);
    struct greeting greeting = {.incarnation = gw_own_member(control)->incarnation,
                                .expected = member->incarnation,
                                .card = control->meeting.cards[control->comm->rank]};
    struct gw_record hello = gw_record_make(GW_RECORD_HELLO, (uint32_t)control->comm->rank,
                                            (uint32_t)rank, &greeting, sizeof greeting);
    int error = gw_connection_dial(&control->connections, &address, &control->address,
                                   &control->meeting.key, hello, &member->dial);
    if (error)
        dial_failed(control, rank, error);
    else
        member->dial->rank = rank;
}

/* The fault is ours, so neither the rank nor the others must be told that it is dead. */
static void do_without(struct gw_control *control, int rank)
{
    struct gw_member *member = &control->members[rank];
    if (member->dial)
        member->dial->ending = true;
    member->dial = NULL;
    gw_list_remove(&member->in_pending);
    char reason[GW_REASON_MAX];
    gw_fail_system(-member->trouble, "dial");
    snprintf(reason, sizeof reason, "rank %d %.300s", control->comm->rank, gw_last_error());
    gw_link_sever(control, rank, reason);
}

static void give_up(struct gw_control *control, int rank)
{
    const gw_comm *comm = control->comm;
    int trouble = control->members[rank].trouble;
    char text[GW_ADDRESS_TEXT_MAX];
    if (trouble == -EMFILE || trouble == -ENFILE || trouble == -ENOMEM) {
        do_without(control, rank);
        return;
    }
    uint64_t waited = control->members[rank].deadline - control->members[rank].dialed_since;
    gw_member_accuse(control, rank, GW_FELL_SILENT,
                     "is dead: it did not answer rank %d at %s within %.3g s (%s); check its host "
                     "and firewall, or raise GW_PEER_TIMEOUT",
                     comm->rank, address_text(control, rank, text), gw_seconds(waited),
                     trouble ? strerror(-trouble) : "no reply");
    gw_scouting_conclude(control);
}

uint64_t gw_dial_tend(struct gw_control *control, uint64_t now)
{
    uint64_t next = GW_NEVER;
    GW_LIST_EACH (at, &control->pending) {
        struct gw_member *member = GW_CONTAINER(at, struct gw_member, in_pending);
        int rank = (int)(member - control->members);
        if (member->standing == GW_MEMBER_MISSING) {
            if (now >= member->next_try)
                gw_member_lose(control, rank, GW_MEMBER_MISSING, MISSING);
        } else if (now >= member->deadline) {
            give_up(control, rank);
        } else if (!member->dial && now >= member->next_try) {
            dial(control, rank);
        }
    }
    GW_LIST_EACH (at, &control->pending) {
        const struct gw_member *member = GW_CONTAINER(at, struct gw_member, in_pending);
        next = gw_min(next, member->dial ? member->deadline : member->next_try);
    }
    return next;
}

static void establish(struct gw_control *control, struct gw_connection *connection)
{
    struct gw_member *member = &control->members[connection->rank];
    if (member->dial && member->dial != connection)
        member->dial->ending = true;
    member->dial = NULL;
    member->connection = connection;
    gw_list_remove(&member->in_pending);
    control->overlay_changed = true;
    if (member->link_settled)
        gw_link_sever(control, connection->rank,
                      "it ran out of descriptors or memory earlier; see its own output");
    else if (member->link_wanted)
        gw_link_want(control, connection->rank);
}

/* If the two do not mean each other's present lives, the dialer is told what it has missed. */
static bool lives_agree(struct gw_control *control, struct gw_connection *connection, int rank)
{
    const struct gw_record *hello = &connection->incoming.record;
    const struct gw_member *member = &control->members[rank], *own = gw_own_member(control);
    int own_rank = control->comm->rank;
    struct greeting greeting = {0};
    memcpy(&greeting, hello->payload, gw_min(hello->bytes, sizeof greeting));
    struct gw_record notice = gw_notice_of_return(rank, greeting.incarnation, &greeting.card);
    if (greeting.incarnation > 0)
        gw_notice_take(control, &notice, false);

    if (greeting.expected != own->incarnation)
        notice = gw_notice_of_return(own_rank, own->incarnation, &control->meeting.cards[own_rank]);
    else if (control->evicted)
        notice = gw_notice_of_death(own_rank, own->incarnation, GW_FELL_SILENT, GIVEN_UP);
    else if (greeting.incarnation != member->incarnation || member->standing != GW_MEMBER_PRESENT)
        notice = gw_notice_of_death(rank, greeting.incarnation, GW_FELL_SILENT, GIVEN_UP);
    else
        return true;
    gw_connection_send(connection, notice);
    return false;
}

static void answer_hello(struct gw_control *control, struct gw_connection *connection)
{
    const struct gw_record *hello = &connection->incoming.record;
    const gw_comm *comm = control->comm;
    connection->ending = true;
    if (hello->kind != GW_RECORD_HELLO || hello->subject >= (uint32_t)comm->size)
        return;
    if (hello->value == GW_ANYBODY)
        gw_door_answer(control, connection);
    if (hello->value == GW_ONLOOKER)
        gw_onlooker_greet(control, connection);
    if (hello->value != (uint32_t)comm->rank || hello->subject == (uint32_t)comm->rank)
        return;
    int rank = (int)hello->subject;
    const struct gw_member *member = &control->members[rank];
    if (!lives_agree(control, connection, rank))
        return;
    if (member->connection || (member->dial && comm->rank < rank)) {
        gw_connection_send(connection, gw_record_make(GW_RECORD_DUPLICATE, 0, 0, NULL, 0));
    } else {
        connection->ending = false;
        connection->rank = rank;
        gw_connection_send(connection, gw_record_make(GW_RECORD_WELCOME, 0, 0, NULL, 0));
        establish(control, connection);
    }
}

void gw_dial_receive(struct gw_control *control, struct gw_connection *connection, int result)
{
    const struct gw_record *record = &connection->incoming.record;
    if (connection->rank < 0) {
        if (result > 0)
            answer_hello(control, connection);
        else
            connection->ending = true;
        return;
    }
    if (result > 0 && record->kind == GW_RECORD_WELCOME) {
        establish(control, connection);
        return;
    }
    /* After DUPLICATE the other's dial arrives before our next try. */
    connection->ending = true;
    dial_failed(control, connection->rank, result > 0 ? 0 : result);
    if (result > 0 && gw_is_notice(record))
        gw_notice_take(control, record, false);
}
