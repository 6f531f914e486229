/* A rank finds rank 0 at one of the rendezvous' ports, hands in its card, and gets the table. */
#include <stdlib.h>
#include <string.h>

#include "engine/control/connection.h"
#include "engine/control/key.h"
#include "engine/control/rendezvous.h"

#define FIRST_RETRY (5 * GW_MILLISECOND)
#define SLOWEST_RETRY (250 * GW_MILLISECOND)
/* Rank 0 is nearly always at the first port, and what listens at the others is not ours. */
#define LATER_PORT_DELAY (100 * GW_MILLISECOND)
#define STRANGER_RETRY (2 * GW_SECOND)
#define LOOK_UP_INTERVAL GW_SECOND
#define ENQUIRY_PATIENCE GW_SECOND

struct door {
    uint16_t port;
    struct gw_connection *connection;
    uint64_t next_try, pause;
};

struct visit {
    struct gw_meeting *meeting;
    struct gw_record hello;
    struct gw_list connections;
    struct door doors[GW_MEETING_PORTS_MAX];
    size_t door_count;
    struct door *entered; /* where our HELLO went */
    size_t cards_known;
    uint64_t next_look_up;
    uint64_t grace;    /* GW_NEVER, unless rank 0 has hung up on us */
    struct door *left; /* where it did */
    int trouble;       /* why the last attempt at the first door failed */
    bool met_stranger;
};

enum {
    GO_ON = 1,
    TRY_AGAIN
};

static bool has_choice(const struct visit *visit)
{
    return visit->meeting->place.ports.high > visit->meeting->place.ports.low;
}

static void hang_up(struct visit *visit, struct door *door, int trouble)
{
    if (door->connection)
        gw_connection_free(door->connection);
    door->connection = NULL;
    bool stranger = trouble == -EPROTO || trouble == -EPROTONOSUPPORT;
    door->next_try = gw_now() + (stranger ? STRANGER_RETRY : door->pause);
    door->pause = gw_min(2 * door->pause, SLOWEST_RETRY);
    visit->met_stranger |= stranger;
    if (trouble && !stranger && (door == visit->doors || door == visit->entered))
        visit->trouble = trouble;
    if (door == visit->entered) {
        visit->entered = NULL;
        visit->cards_known = 0;
    }
}

static void hang_up_all_but(struct visit *visit, const struct door *kept)
{
    for (struct door *door = visit->doors; door < visit->doors + visit->door_count; door++)
        if (door != kept && door->connection)
            hang_up(visit, door, 0);
}

static void knock(struct visit *visit, struct door *door)
{
    struct gw_meeting *meeting = visit->meeting;
    union gw_address address = meeting->place.address;
    gw_address_set_port(&address, door->port);
    int error = gw_connection_dial(&visit->connections, &address, NULL, &meeting->key, visit->hello,
                                   &door->connection);
    if (error)
        hang_up(visit, door, error);
    else if (has_choice(visit))
        door->connection->wanted_sign = meeting->place.sign;
}

static int take_record(struct visit *visit, const struct gw_record *record)
{
    size_t ranks = (size_t)visit->meeting->comm->size;
    if (record->kind == GW_RECORD_REJECTED) {
        char text[GW_RECORD_PAYLOAD_MAX + 1];
        return gw_fail(record->value > 0 && record->value < 4096 ? -(int)record->value : -EPROTO,
                       "%s", gw_record_text(record, text, sizeof text));
    }
    size_t count = record->bytes / sizeof(struct gw_card);
    if (record->kind != GW_RECORD_TABLE || record->subject != visit->cards_known ||
        count > ranks - visit->cards_known)
        return gw_fail(-EPROTO, "rank 0 sent a malformed table; run the same version of gradwire "
                                "on all ranks");
    memcpy(visit->meeting->cards + visit->cards_known, record->payload,
           count * sizeof(struct gw_card));
    visit->cards_known += count;
    return visit->cards_known == ranks ? 0 : GO_ON;
}

static int judge_failure(const struct visit *visit, struct gw_connection *connection, int error)
{
    const struct gw_record *theirs = &connection->incoming.record;
    char place[GW_PLACE_TEXT_MAX];
    gw_place_text(&visit->meeting->place, place);
    if (error == -EACCES)
        return gw_fail(error, "rank 0 at %s has another key or job id than rank %d; %s", place,
                       visit->meeting->comm->rank, GW_KEY_REMEDY);
    if (error == -EPROTONOSUPPORT &&
        (!has_choice(visit) || theirs->value == visit->meeting->place.sign)) {
        /* It cannot read more than the version of this, but then it knows too. */
        gw_connection_send(connection, gw_record_make(GW_RECORD_REFUSED, 0, 0, NULL, 0));
        return gw_fail(-EPROTO,
                       "rank 0 at %s speaks version %u of the protocol, but rank %d version %d; "
                       "run the same version of gradwire on all ranks",
                       place, theirs->version, visit->meeting->comm->rank, GW_PROTOCOL_VERSION);
    }
    if (error == -EPROTO && !has_choice(visit))
        return gw_fail(error, "another program listens at %s; choose another GW_RENDEZVOUS", place);
    return TRY_AGAIN;
}

static int listen_at(struct visit *visit, struct door *door)
{
    struct gw_connection *connection = door->connection;
    int result;
    do {
        result = gw_connection_receive(connection);
        if (result >= 0 && !visit->entered && connection->session.stage != GW_AWAITING_CHALLENGE) {
            visit->entered = door;
            visit->grace = GW_NEVER;
            hang_up_all_but(visit, door);
        }
        if (result == 0)
            return GO_ON;
        if (result < 0) {
            int verdict = judge_failure(visit, connection, result);
            if (result == -ECONNRESET && door == visit->entered) {
                visit->grace = gw_meeting_grace(visit->meeting);
                visit->left = door;
            }
            hang_up(visit, door, result);
            return verdict == TRY_AGAIN ? GO_ON : verdict;
        }
    } while ((result = take_record(visit, &connection->incoming.record)) == GO_ON);
    return result;
}

/* A name can still point to where rank 0 was before a restart. Our card must stay right. */
static void look_up_again(struct visit *visit)
{
    struct gw_place *place = &visit->meeting->place;
    union gw_address found;
    if (gw_address_look_up(place->host, &found) == 0 &&
        found.any.sa_family == place->address.any.sa_family && !gw_address_is_loopback(&found) &&
        !gw_address_is_wildcard(&found) && !gw_address_same_host(&found, &place->address)) {
        place->address = found;
        hang_up_all_but(visit, NULL);
    }
    visit->next_look_up = gw_now() + LOOK_UP_INTERVAL;
}

/* Returns when to call again. */
static uint64_t knock_where_due(struct visit *visit)
{
    const struct gw_place *place = &visit->meeting->place;
    uint64_t next = GW_NEVER;
    if (place->named && !gw_address_is_loopback(&place->address)) {
        if (gw_now() >= visit->next_look_up)
            look_up_again(visit);
        next = visit->next_look_up;
    }
    for (struct door *door = visit->doors; door < visit->doors + visit->door_count; door++) {
        if (!door->connection && gw_now() >= door->next_try)
            knock(visit, door);
        if (!door->connection)
            next = gw_min(next, door->next_try);
    }
    return next;
}

/* A crowded rank 0 hangs up too, but it still listens, and we may have to queue there again. */
static uint64_t dead_from(const struct visit *visit)
{
    return visit->left && visit->left->connection ? GW_NEVER : visit->grace;
}

static int await_table(struct visit *visit, uint64_t deadline, bool may_knock)
{
    struct gw_watch watch = {0};
    int result = GO_ON;
    do {
        uint64_t next = may_knock && !visit->entered ? knock_where_due(visit) : GW_NEVER;
        gw_watch_wait(&watch, &visit->connections, NULL, 0,
                      gw_min(gw_min(next, dead_from(visit)), deadline));
        for (size_t i = 0; result == GO_ON && i < visit->door_count; i++)
            if (visit->doors[i].connection)
                result = listen_at(visit, &visit->doors[i]);
        if (result == GO_ON && gw_now() >= dead_from(visit))
            result = gw_fail(-ECONNRESET,
                             "rank 0 died while the ranks were meeting; see its own output");
    } while (result == GO_ON && gw_may_wait_until(deadline) && (may_knock || visit->entered));
    free(watch.fds);
    return result;
}

static void prepare(struct visit *visit)
{
    const gw_comm *comm = visit->meeting->comm;
    const struct gw_place *place = &visit->meeting->place;
    uint8_t payload[GW_NONCE_BYTES + sizeof(struct gw_card)] = {0};
    memcpy(payload + GW_NONCE_BYTES, &visit->meeting->cards[comm->rank], sizeof(struct gw_card));
    visit->hello = gw_record_make(GW_RECORD_HELLO, (uint32_t)comm->rank, (uint32_t)comm->size,
                                  payload, sizeof payload);
    gw_list_init(&visit->connections);
    uint64_t now = gw_now();
    visit->next_look_up = now + LOOK_UP_INTERVAL;
    for (unsigned port = place->ports.low; port <= place->ports.high; port++) {
        if (port == place->store_port)
            continue;
        size_t nth = visit->door_count++;
        visit->doors[nth] = (struct door){.port = (uint16_t)port,
                                          .next_try = now + nth * LATER_PORT_DELAY,
                                          .pause = nth ? SLOWEST_RETRY : FIRST_RETRY};
    }
}

int gw_meeting_visit(struct gw_meeting *meeting)
{
    struct visit visit = {.meeting = meeting, .grace = GW_NEVER};
    prepare(&visit);
    int result = await_table(&visit, meeting->deadline, true);
    if (result == GO_ON && visit.entered && !gw_is_interrupted()) {
        gw_connection_send(visit.entered->connection,
                           gw_record_make(GW_RECORD_ENQUIRY, 0, 0, NULL, 0));
        result = await_table(&visit, gw_now() + ENQUIRY_PATIENCE, false);
    }
    gw_connections_free(&visit.connections);
    if (result != GO_ON)
        return result;
    char place[GW_PLACE_TEXT_MAX];
    return gw_fail(-ETIMEDOUT,
                   "rank 0 did not answer at %s within GW_CONNECT_TIMEOUT (%s); check that it was "
                   "started, and that GW_RENDEZVOUS can be reached from here%s",
                   gw_place_text(&meeting->place, place),
                   visit.trouble ? strerror(-visit.trouble) : "no reply",
                   visit.met_stranger ? ". Something else answered there: check too that all ranks "
                                        "have the same GW_JOB and version of gradwire"
                                      : "");
}
