/* The control thread's life, and the mail that lanes send it. */
#include <fcntl.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "drivers/ports.h"
#include "engine/control/key.h"
#include "engine/control/state.h"
#include "engine/core/config.h"

enum {
    RECORDS_PER_TURN = 256
};

#define ACCEPT_PAUSE (100 * GW_MILLISECOND)
#define FAREWELL_PATIENCE GW_SECOND

/* ---- Mail ---- */

static void mail(gw_comm *comm, struct gw_memo *memo)
{
    struct gw_control *control = comm->control;
    if (!memo) {
        gw_log(GW_LOG_ERROR, "rank %d ran out of memory, so its calls may time out", comm->rank);
        return;
    }
    pthread_mutex_lock(&control->lock);
    gw_list_append(&control->mail, &memo->node);
    pthread_mutex_unlock(&control->lock);
    gw_bell_ring(control->bell);
}

/* A memo about a peer has the incarnation that the lane meant as its value. */
static void want_link(const struct gw_peer *peer)
{
    struct gw_record record = gw_record_make(GW_RECORD_LINK, 0, peer->incarnation, NULL, 0);
    mail(peer->lane->comm, gw_memo_make(peer->rank, record));
}

static void sever(const struct gw_peer *peer, const char *reason)
{
    struct gw_record record = gw_record_with_text(GW_RECORD_SEVER, 0, peer->incarnation, reason);
    mail(peer->lane->comm, gw_memo_make(peer->rank, record));
}

static void tell(const struct gw_peer *peer, const struct gw_note *note)
{
    struct gw_memo *memo =
        gw_memo_make(peer->rank, gw_record_make(GW_RECORD_NOTE, peer->lane->index,
                                                peer->incarnation, note->data, note->bytes));
    for (size_t i = 0; memo && i < note->fd_count && i < GW_NOTE_FDS_MAX; i++) {
        memo->fds[i] = gw_own_fd(fcntl(note->fds[i], F_DUPFD_CLOEXEC, 0));
        if (memo->fds[memo->fd_count++] < 0) {
            gw_memo_free(memo);
            sever(peer, "a rank has too many open files; raise the limit (ulimit -n)");
            return;
        }
    }
    mail(peer->lane->comm, memo);
}

static const struct gw_uplink uplink = {want_link, tell, sever};

void gw_control_abort(const gw_comm *comm, uint32_t from, int error, const char *text)
{
    struct gw_abort abort = {.context = comm->context};
    snprintf(abort.text, sizeof abort.text, "%s", text);
    if (comm->world->control)
        mail(comm->world, gw_memo_make(-1, gw_record_make(GW_RECORD_ABORT, from, (uint32_t)-error,
                                                          &abort, sizeof abort)));
}

static void open_memo(struct gw_control *control, struct gw_memo *memo)
{
    char text[GW_REASON_MAX];
    if (memo->record.kind == GW_RECORD_ABORT) {
        gw_notice_take(control, &memo->record, true);
    } else if (memo->record.value != control->members[memo->rank].incarnation) {
        gw_log(GW_LOG_DEBUG, "rank %d: a request about an earlier life of rank %d is dropped",
               control->comm->rank, memo->rank);
    } else if (memo->record.kind == GW_RECORD_LINK) {
        gw_link_want(control, memo->rank);
    } else if (memo->record.kind == GW_RECORD_SEVER) {
        gw_link_sever(control, memo->rank, gw_record_text(&memo->record, text, sizeof text));
    } else if (control->members[memo->rank].connection) {
        gw_connection_forward(control->members[memo->rank].connection, memo);
        return;
    }
    gw_memo_free(memo);
}

void gw_control_read_mail(struct gw_control *control)
{
    for (;;) {
        pthread_mutex_lock(&control->lock);
        struct gw_list *node = gw_list_pop(&control->mail);
        pthread_mutex_unlock(&control->lock);
        if (!node)
            return;
        open_memo(control, GW_CONTAINER(node, struct gw_memo, node));
    }
}

/* ---- The thread ---- */

/* A rank that had given us up during a long silence would have closed its end too. */
static enum gw_death death_behind(const struct gw_control *control,
                                  const struct gw_connection *connection, int error)
{
    bool sudden = gw_now() < connection->last_heard + control->comm->peer_timeout / 2;
    return error == -ECONNRESET && (sudden || connection->local) ? GW_EXITED : GW_FELL_SILENT;
}

static void take_from_member(struct gw_control *control, struct gw_connection *connection,
                             int result)
{
    const struct gw_record *record = &connection->incoming.record;
    if (result < 0)
        gw_member_accuse(control, connection->rank, death_behind(control, connection, result),
                         "died: %s; see that rank's own output",
                         result == -ECONNRESET ? "it was killed, or exited without gw_close"
                         : result == -EPROTO   ? "its control connection carried garbage"
                         : result == -ENOBUFS  ? "it did not read its control connection"
                                               : strerror(-result));
    else if (record->kind == GW_RECORD_BYE)
        gw_member_lose(control, connection->rank, GW_MEMBER_LEFT, "has closed its communicator");
    else if (gw_is_notice(record))
        gw_notice_take(control, record, false);
    else if (record->kind >= GW_RECORD_LINK && record->kind <= GW_RECORD_SEVER)
        gw_link_receive(control, connection);
    else if (record->kind >= GW_RECORD_POLL && record->kind <= GW_RECORD_DECISION)
        gw_agreement_receive(control, connection->rank, record);
}

void gw_control_serve(struct gw_control *control, struct gw_connection *connection)
{
    for (unsigned i = 0; i < RECORDS_PER_TURN && !connection->ending; i++) {
        int result = gw_connection_receive(connection);
        if (result == 0)
            return;
        if (gw_is_members(control, connection))
            take_from_member(control, connection, result);
        else
            gw_dial_receive(control, connection, result);
    }
}

static void accept_from(struct gw_control *control, enum gw_listener listener)
{
    const struct gw_key *key = listener >= GW_DOOR_TCP ? &control->door_key : &control->meeting.key;
    int error = gw_lobby_admit(&control->lobby, control->listeners[listener], key, 0);
    if (!error)
        return;
    gw_fail_system(-error, "accept a connection");
    if (!control->warned_of_files)
        gw_log(GW_LOG_WARN, "rank %d %s", control->comm->rank, gw_last_error());
    control->warned_of_files = true;
    control->lobby.full_until = gw_now() + ACCEPT_PAUSE;
}

/* They take turns, so that a crowd at one does not keep the lobby from the others. */
static void serve_listeners(struct gw_control *control, const struct gw_watch *watch)
{
    for (unsigned i = 0, first = control->first_listener; i < GW_LISTENERS; i++) {
        unsigned listener = (first + i) % GW_LISTENERS;
        if (!gw_watch_extra_is_ready(watch, listener) || gw_now() < control->lobby.full_until)
            continue;
        accept_from(control, listener);
        control->first_listener = listener + 1;
    }
}

/* This process was stopped or starved, so the silence was its own. */
static void forgive_silence(struct gw_control *control, uint64_t now)
{
    GW_LIST_EACH (at, &control->connections)
        gw_connection_at(at)->last_heard = now;
    GW_LIST_EACH (at, &control->pending) {
        struct gw_member *member = GW_CONTAINER(at, struct gw_member, in_pending);
        member->dialed_since = now;
        member->deadline = now + control->comm->peer_timeout;
    }
}

static void turn(struct gw_control *control, struct gw_watch *watch, uint64_t latest)
{
    uint64_t now = gw_now();
    if (control->due && now > control->due + control->comm->peer_timeout / 4)
        forgive_silence(control, now);
    control->due = gw_min(latest, gw_liveness_tend(control, now));
    gw_agreement_tend(control);
    gw_onlookers_tend(control);
    control->due = gw_min(control->due, gw_dial_tend(control, now));
    if (control->overlay_changed)
        control->due = now;
    GW_LIST_EACH (at, &control->connections)
        if (gw_connection_at(at)->ending)
            gw_connection_free(gw_connection_at(at));

    int extras[GW_LISTENERS + 1] = {[GW_LISTENERS] = control->bell};
    for (size_t i = 0; i < GW_LISTENERS; i++)
        extras[i] = now < control->lobby.full_until ? -1 : control->listeners[i];
    if (now < control->lobby.full_until)
        control->due = gw_min(control->due, control->lobby.full_until);
    control->due = gw_max(control->due, now);
    gw_awake_promise(&control->comm->awake, control->due + control->comm->peer_timeout / 4);
    gw_watch_wait(watch, &control->connections, extras, GW_LISTENERS + 1, control->due);

    size_t nth = 0;
    GW_LIST_EACH (at, &control->connections)
        if (gw_watch_is_ready(watch, nth++))
            gw_control_serve(control, gw_connection_at(at));
    serve_listeners(control, watch);
    if (gw_watch_extra_is_ready(watch, GW_LISTENERS))
        gw_bell_silence(control->bell);
    gw_control_read_mail(control);
}

static bool has_neighbours(const struct gw_control *control, int direction)
{
    for (int nth = 0; nth < GW_OVERLAY_DEGREE; nth++) {
        int rank = gw_overlay_neighbour(control, direction, nth);
        if (rank >= 0 && !control->members[rank].connection && !control->members[rank].link_settled)
            return false;
    }
    return true;
}

static void join_overlay(struct gw_control *control, struct gw_watch *watch)
{
    for (;;) {
        for (int nth = 0, rank; nth < GW_OVERLAY_DEGREE; nth++)
            if ((rank = gw_overlay_neighbour(control, -1, nth)) >= 0)
                gw_dial_want(control, rank);
        if (has_neighbours(control, -1) && has_neighbours(control, +1))
            break;
        if (atomic_load(&control->leaving))
            return;
        turn(control, watch, gw_now() + ACCEPT_PAUSE);
    }
    atomic_store(&control->joined, 1);
    gw_futex_wake_all(&control->joined);
}

static void close_listeners(struct gw_control *control)
{
    for (size_t i = 0; i < GW_LISTENERS; i++) {
        gw_close_fd(control->listeners[i]);
        control->listeners[i] = -1;
    }
}

static void say_goodbye(struct gw_control *control, struct gw_watch *watch)
{
    uint64_t deadline = gw_now() + gw_min(FAREWELL_PATIENCE, control->comm->peer_timeout);
    gw_control_read_mail(control);
    /* What only we know must not leave with us. */
    while (control->has_bad_news && !has_neighbours(control, +1) && gw_now() < deadline)
        turn(control, watch, gw_min(deadline, gw_now() + 10 * GW_MILLISECOND));
    close_listeners(control);
    GW_LIST_EACH (at, &control->connections) {
        struct gw_connection *connection = gw_connection_at(at);
        /* A rank that has our HELLO counts us as connected, even if we have not heard so yet. */
        if (connection->ending || connection->rank < 0 ||
            connection->session.stage == GW_AWAITING_CHALLENGE) {
            gw_connection_free(connection);
            continue;
        }
        gw_notices_send(control, connection->rank, connection);
        gw_connection_send(connection, gw_record_make(GW_RECORD_BYE, 0, 0, NULL, 0));
    }
    gw_connections_drain(&control->connections, gw_now() + FAREWELL_PATIENCE);
}

/* A late rank's first life is one that has exited, so it comes in as a restarted one does. */
static void go_without_the_late(struct gw_control *control)
{
    for (int rank = control->meeting.first_late; rank < control->comm->size; rank++)
        gw_member_accuse(control, rank, GW_EXITED,
                         "was absent at the start, as GW_LATE_RANKS allows; gw_shrink gives a "
                         "communicator of the ranks that are there");
}

static void *run(void *argument)
{
    struct gw_control *control = argument;
    struct gw_watch watch = {0};
    if (gw_own_member(control)->incarnation > 0)
        gw_rejoin_catch_up(control);
    else
        go_without_the_late(control);
    join_overlay(control, &watch);
    while (!atomic_load(&control->leaving))
        turn(control, &watch, GW_NEVER);
    say_goodbye(control, &watch);
    gw_awake_promise(&control->comm->awake, GW_NEVER);
    free(watch.fds);
    return NULL;
}

/* ---- Opening and closing ---- */

static int listen_for_peers(struct gw_control *control)
{
    gw_comm *comm = control->comm;
    struct gw_card *card = &control->meeting.cards[comm->rank];
    randombytes_buf(card->id, sizeof card->id);
    card->drivers = (uint8_t)comm->drivers;
    card->lanes = (uint8_t)comm->lane_count;
    card->peer_timeout_ms = (uint32_t)gw_min(comm->peer_timeout / GW_MILLISECOND, UINT32_MAX);

    comm->devices.config.meeting_port = gw_address_port(&control->meeting.place.address);
    comm->devices.config.store_port = gw_store_port();
    union gw_address address = control->address;
    struct gw_reason why;
    control->listeners[GW_LISTENER_TCP] =
        gw_socket_in_range(&comm->devices.config, SOCK_STREAM, &address.any, "GW_ADDRESS", &why);
    if (control->listeners[GW_LISTENER_TCP] < 0)
        return gw_fail(control->listeners[GW_LISTENER_TCP], "%s", why.text);
    gw_card_set_address(card, &address);

    union gw_address wildcard = {.storage = {.ss_family = address.any.sa_family}};
    comm->devices.config.bind_address =
        gw_address_is_loopback(&address) ? control->address.storage : wildcard.storage;

    if (!gw_drivers_have(comm->drivers, GW_DRIVER_SHM))
        return 0;
    address = gw_card_local_address(card);
    control->listeners[GW_LISTENER_LOCAL] = gw_address_listen_locally(&address);
    return control->listeners[GW_LISTENER_LOCAL] < 0 ? control->listeners[GW_LISTENER_LOCAL] : 0;
}

int gw_control_open(gw_comm *comm, const struct gw_control_hooks *hooks)
{
    struct gw_control *control = calloc(1, sizeof *control);
    if (!control)
        return gw_fail_system(ENOMEM, "open a communicator");
    comm->control = control;
    comm->uplink = &uplink;
    control->comm = comm;
    control->meeting.comm = comm;
    control->hooks = hooks;
    for (size_t i = 0; i < GW_LISTENERS; i++)
        control->listeners[i] = -1;
    pthread_mutex_init(&control->lock, NULL);
    gw_list_init(&control->connections);
    control->lobby = (struct gw_lobby){.connections = &control->connections, .ranks = comm->size};
    gw_list_init(&control->pending);
    gw_list_init(&control->notices);
    gw_list_init(&control->briefing);
    gw_list_init(&control->lineages);
    pthread_mutex_init(&control->shrinking_lock, NULL);
    gw_list_init(&control->mail);
    control->bell = gw_bell_open();
    if (control->bell < 0)
        return gw_fail_system(errno, "open a communicator");
    control->members = calloc((size_t)comm->size, sizeof *control->members);
    control->meeting.cards = calloc((size_t)comm->size, sizeof *control->meeting.cards);
    if (!control->members || !control->meeting.cards)
        return gw_fail_system(ENOMEM, "open a communicator");
    for (int rank = 0; rank < comm->size; rank++)
        gw_list_init(&control->members[rank].in_pending);

    control->meeting.deadline =
        gw_now() + gw_nanoseconds(gw_config_number(comm->settings, "GW_CONNECT_TIMEOUT"));
    int error = gw_key_load(comm->settings, &control->meeting.key);
    control->door_key = gw_door_key(comm, &control->meeting.key);
    if (!error)
        error = gw_meeting_count(&control->meeting);
    if (!error && (*gw_config_text(comm->settings, "GW_REJOIN") || gw_is_late(control)))
        error = gw_rejoin_seek(control);
    if (!error && gw_own_member(control)->incarnation == 0)
        error = gw_meeting_locate(&control->meeting, &control->address);
    return error ? error : listen_for_peers(control);
}

static int meet(struct gw_control *control)
{
    const gw_comm *comm = control->comm;
    struct gw_meeting *meeting = &control->meeting;
    int error = gw_meeting_hold(meeting);
    if (error && *gw_config_text(comm->settings, "GW_REJOIN")) {
        char cause[GW_ERROR_TEXT_MAX];
        snprintf(cause, sizeof cause, "%s", gw_last_error());
        return gw_fail(error, "there is no running job to rejoin, and no new one: %s", cause);
    }
    control->digest =
        gw_key_derive(NULL, meeting->cards, (size_t)comm->size * sizeof *meeting->cards);
    return error;
}

int gw_control_join(gw_comm *comm)
{
    struct gw_control *control = comm->control;
    struct gw_meeting *meeting = &control->meeting;
    bool rejoins = gw_own_member(control)->incarnation > 0;
    int error = rejoins ? 0 : meet(control);
    if (error)
        return error;
    /* The cards have random ids, so from here on no other job has this key. */
    meeting->key = gw_key_derive(&meeting->key, &control->digest, sizeof control->digest);
    for (int rank = 0; rank < comm->size; rank++)
        gw_heartbeat_suit(control, &meeting->cards[rank]);
    gw_doors_open(control);

    error = gw_thread_start(&control->thread, "gw-control", run, control);
    control->thread_started = !error;
    /* Each neighbour answers or is given up within GW_PEER_TIMEOUT. */
    while (!error && !atomic_load(&control->joined)) {
        if (gw_consult_interrupt())
            return -EINTR;
        gw_futex_wait(&control->joined, 0, GW_NEVER);
    }
    return error || !rejoins ? error : gw_check_not_evicted(comm);
}

void gw_control_leave(gw_comm *comm)
{
    struct gw_control *control = comm->control;
    if (!control || !control->thread_started)
        return;
    atomic_store(&control->leaving, true);
    gw_bell_ring(control->bell);
    pthread_join(control->thread, NULL);
}

void gw_control_close(gw_comm *comm)
{
    struct gw_control *control = comm->control;
    if (!control)
        return;
    close_listeners(control);
    gw_close_fd(control->bell);
    gw_memos_free(&control->mail);
    gw_memos_free(&control->notices);
    gw_memos_free(&control->briefing);
    sodium_memzero(&control->door_key, sizeof control->door_key);
    gw_lineages_free(control);
    pthread_mutex_destroy(&control->shrinking_lock);
    pthread_mutex_destroy(&control->lock);
    sodium_memzero(&control->meeting.key, sizeof control->meeting.key);
    free(control->meeting.cards);
    free(control->members);
    free(control);
}
