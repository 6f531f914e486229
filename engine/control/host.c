/* Rank 0 collects every rank's card, and sends the table of them back. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "engine/control/connection.h"
#include "engine/control/interface.h"
#include "engine/control/key.h"
#include "engine/control/lobby.h"
#include "engine/control/rendezvous.h"

enum {
    CARDS_PER_RECORD = GW_RECORD_PAYLOAD_MAX / sizeof(struct gw_card),
    MISSING_NAMED_MAX = 8,
    MISFITS_LOGGED_MAX = 8,
};

#define FAREWELL_PATIENCE GW_SECOND

struct host {
    struct gw_meeting *meeting;
    int listener;
    struct gw_list connections;
    bool *present;
    bool *gave_up; /* it came, and left at its own timeout */
    int missing;
    uint64_t wrong_keys, misfits;
    char wrong_version[160]; /* empty, or what was wrong with the first to have one */
    int vanished;            /* a guest whose connection has ended, or 0 */
    uint64_t grace;
};

static int count_never_seen(const struct host *host)
{
    int count = 0;
    for (int rank = 1; rank < host->meeting->first_late; rank++)
        count += !host->present[rank] && !host->gave_up[rank];
    return count;
}

/* Ranks that gave up waiting are not to blame, and are named only if all others are here. */
static void name_missing(const struct host *host, char text[GW_RECORD_PAYLOAD_MAX])
{
    char names[160] = "";
    size_t used = 0;
    int named = 0, never_seen = count_never_seen(host);
    int blamed = never_seen ? never_seen : host->missing;
    for (int rank = 1; rank < host->meeting->first_late && named < MISSING_NAMED_MAX; rank++)
        if (!host->present[rank] && (!never_seen || !host->gave_up[rank]))
            used += (size_t)snprintf(names + used, sizeof names - used, "%srank %d",
                                     named++ ? ", " : "", rank);
    if (blamed > named)
        snprintf(names + used, sizeof names - used, " and %d more", blamed - named);
    char place[GW_PLACE_TEXT_MAX];
    if (!never_seen) {
        snprintf(text, GW_RECORD_PAYLOAD_MAX,
                 "%s gave up waiting at %s before the last rank came; start the ranks closer "
                 "together, or raise GW_CONNECT_TIMEOUT",
                 names, gw_place_text(&host->meeting->place, place));
        return;
    }
    snprintf(text, GW_RECORD_PAYLOAD_MAX, "%s did not come to %s within GW_CONNECT_TIMEOUT; %s",
             names, gw_place_text(&host->meeting->place, place),
             *host->wrong_version ? host->wrong_version
             : host->wrong_keys   ? "somebody came with another key: " GW_KEY_REMEDY
                                  : "check that every rank was started and can reach that address");
}

static void reject(struct gw_connection *connection, int error, const char *text)
{
    gw_connection_send(connection,
                       gw_record_with_text(GW_RECORD_REJECTED, 0, (uint32_t)-error, text));
}

static bool admit(struct host *host, struct gw_connection *connection,
                  const struct gw_record *hello)
{
    uint32_t size = (uint32_t)host->meeting->comm->size;
    char text[GW_RECORD_PAYLOAD_MAX];
    if (hello->value != size || hello->subject >= size) {
        snprintf(text, sizeof text, "rank %u has GW_SIZE=%u, but rank 0 has %u; give all the same",
                 hello->subject, hello->value, size);
    } else if (hello->subject >= (uint32_t)host->meeting->first_late) {
        snprintf(text, sizeof text,
                 "rank 0 expects rank %u to come late; give all one GW_LATE_RANKS", hello->subject);
    } else if (host->present[hello->subject]) {
        snprintf(text, sizeof text,
                 "two processes claim to be rank %u; give each its own GW_RANK, and each job its "
                 "own GW_RENDEZVOUS",
                 hello->subject);
    } else if (hello->bytes == GW_NONCE_BYTES + sizeof(struct gw_card)) {
        connection->rank = (int)hello->subject;
        memcpy(&host->meeting->cards[connection->rank], hello->payload + GW_NONCE_BYTES,
               sizeof(struct gw_card));
        host->present[connection->rank] = true;
        host->gave_up[connection->rank] = false;
        host->missing--;
        if (host->vanished == connection->rank)
            host->vanished = 0;
        return true;
    } else {
        return false;
    }
    if (host->misfits++ < MISFITS_LOGGED_MAX)
        gw_log(GW_LOG_WARN, "%s", text);
    reject(connection, -EINVAL, text);
    return false;
}

static void note_version(struct host *host, unsigned version)
{
    snprintf(host->wrong_version, sizeof host->wrong_version,
             "somebody came with version %u of the protocol, but rank 0 speaks version %d; run the "
             "same version of gradwire on all ranks",
             version, GW_PROTOCOL_VERSION);
    gw_log(GW_LOG_WARN, "%s", host->wrong_version);
}

/* Returns whether the connection stays. One that was never admitted cannot end the meeting. */
static bool serve(struct host *host, struct gw_connection *connection)
{
    int result;
    while ((result = gw_connection_receive(connection)) > 0) {
        const struct gw_record *record = &connection->incoming.record;
        if (record->kind == GW_RECORD_HELLO && admit(host, connection, record))
            continue;
        if (record->kind != GW_RECORD_ENQUIRY)
            return false;
        if (host->missing > 0) {
            char text[GW_RECORD_PAYLOAD_MAX];
            name_missing(host, text);
            reject(connection, -ETIMEDOUT, text);
            if (connection->rank > 0)
                host->gave_up[connection->rank] = true;
            return false;
        }
    }
    if (result == -EACCES && host->wrong_keys++ == 0)
        gw_log(GW_LOG_WARN, "a process came to the rendezvous with another key or job id; %s",
               GW_KEY_REMEDY);
    if (result == -EPROTONOSUPPORT && !*host->wrong_version)
        note_version(host, connection->incoming.record.version);
    if (result == -ECONNRESET && connection->rank > 0 && !host->vanished) {
        host->vanished = connection->rank;
        host->grace = gw_meeting_grace(host->meeting);
    }
    return result == 0;
}

static void serve_all(struct host *host, const struct gw_watch *watch)
{
    size_t nth = 0;
    uint64_t now = gw_now();
    GW_LIST_EACH (at, &host->connections) {
        struct gw_connection *connection = gw_connection_at(at);
        bool stays = !gw_watch_is_ready(watch, nth++) || serve(host, connection);
        bool mute = connection->rank < 0 &&
                    connection->last_heard + host->meeting->comm->peer_timeout < now;
        if (stays && !mute)
            continue;
        if (connection->rank >= 0) {
            host->present[connection->rank] = false;
            host->missing++;
        }
        gw_connection_free(connection);
    }
}

static int collect(struct host *host)
{
    struct gw_meeting *meeting = host->meeting;
    struct gw_watch watch = {0};
    struct gw_lobby lobby = {.connections = &host->connections, .ranks = meeting->comm->size};
    int error = 0;
    while (!error && host->missing > 0 && gw_may_wait_until(meeting->deadline)) {
        bool full = gw_now() < lobby.full_until;
        uint64_t due = gw_min(meeting->deadline, host->vanished ? host->grace : GW_NEVER);
        gw_watch_wait(&watch, &host->connections, &(int){full ? -1 : host->listener}, 1,
                      full ? gw_min(due, lobby.full_until) : due);
        serve_all(host, &watch);
        if (host->vanished && gw_now() >= host->grace)
            error = gw_fail(-ECONNRESET,
                            "rank %d died while the ranks were meeting; see its own output",
                            host->vanished);
        if (error || host->missing == 0)
            break;
        int lack = gw_lobby_admit(&lobby, host->listener, &meeting->key, meeting->place.sign);
        if (lack)
            error = gw_fail_system(-lack, "hold a connection to every rank at rank 0");
    }
    free(watch.fds);
    if (error || host->missing == 0)
        return error;
    if (gw_is_interrupted())
        return gw_fail(-ECONNRESET, "rank 0 was interrupted while the ranks were meeting");
    char text[GW_RECORD_PAYLOAD_MAX];
    name_missing(host, text);
    return gw_fail(-ETIMEDOUT, "%s", text);
}

void gw_meeting_send_table(const struct gw_meeting *meeting, struct gw_connection *connection)
{
    size_t ranks = (size_t)meeting->comm->size;
    for (size_t first = 0; first < ranks; first += CARDS_PER_RECORD) {
        size_t bytes = gw_min(CARDS_PER_RECORD, ranks - first) * sizeof(struct gw_card);
        gw_connection_send(connection, gw_record_make(GW_RECORD_TABLE, (uint32_t)first, 0,
                                                      meeting->cards + first, bytes));
    }
}

static int explain_closed_door(const struct gw_place *place, int error)
{
    char text[GW_PLACE_TEXT_MAX];
    gw_place_text(place, text);
    if (error != -EADDRINUSE)
        return gw_fail(error, "cannot listen at the rendezvous %s: %s; %s", text, strerror(-error),
                       error == -EMFILE   ? "raise ulimit -n"
                       : error == -EACCES ? "set GW_RENDEZVOUS to a port from 1024 up"
                                          : "check GW_RENDEZVOUS");
    bool several = place->ports.high > place->ports.low;
    return gw_fail(error,
                   "%s of the rendezvous %s is already in use%s; set GW_RENDEZVOUS to a free port, "
                   "or end the program that `ss -ltnp` shows there",
                   several ? "every port" : "the port", text,
                   !several && place->ports.low == gw_store_port()
                       ? ": it is MASTER_PORT, where PyTorch's store listens"
                       : "");
}

static int open_door(const struct gw_meeting *meeting)
{
    const struct gw_place *place = &meeting->place;
    union gw_address address =
        place->everywhere ? gw_interface_wildcard(place->address.any.sa_family) : place->address;
    int result = -EADDRINUSE;
    for (unsigned port = place->ports.low; port <= place->ports.high && result == -EADDRINUSE;
         port++) {
        gw_address_set_port(&address, (uint16_t)port);
        if (port != place->store_port)
            result = gw_socket_at(&meeting->comm->devices.config, SOCK_STREAM, &address.any);
    }
    return result < 0 ? explain_closed_door(place, result) : result;
}

int gw_meeting_host(struct gw_meeting *meeting)
{
    struct host host = {.meeting = meeting, .missing = meeting->first_late - 1};
    gw_list_init(&host.connections);
    host.listener = open_door(meeting);
    if (host.listener < 0)
        return host.listener;
    host.present = calloc((size_t)meeting->comm->size, sizeof *host.present);
    host.gave_up = calloc((size_t)meeting->comm->size, sizeof *host.gave_up);
    if (host.present)
        host.present[0] = true;
    int error = host.present && host.gave_up ? collect(&host)
                                             : gw_fail_system(ENOMEM, "meet the other ranks");

    /* First, so that a quick rank's next gw_open does not find this meeting. */
    gw_close_fd(host.listener);
    GW_LIST_EACH (at, &host.connections) {
        struct gw_connection *connection = gw_connection_at(at);
        if (connection->rank < 0)
            gw_connection_free(connection);
        else if (error)
            reject(connection, error, gw_last_error());
        else
            gw_meeting_send_table(meeting, connection);
    }
    /* The guests dial us next, and would take a long silence for death. */
    gw_connections_drain(&host.connections,
                         gw_now() + gw_min(FAREWELL_PATIENCE, meeting->comm->peer_timeout / 2));
    free(host.gave_up);
    free(host.present);
    return error;
}
