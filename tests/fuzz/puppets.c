#include "tests/fuzz/puppets.h"

#include <semaphore.h>
#include <stdio.h>
#include <unistd.h>

#include "engine/control/state.h"
#include "tests/fuzz/library.h"

enum {
    FDS_MAX = 1024,
    MOVES_MAX = 200,
};

#define TICK GW_MICROSECOND

/* Only the thread that waits for connections uses it: the caller's, then the control thread. */
static struct play {
    struct fuzz_input *input;
    unsigned moves, genuine;
    int far_ends[FDS_MAX]; /* by the rank's descriptor; 0 for none */
    int knocked_at;
    bool knocked_from_afar, refuses_dial, is_over;
} play;

static pthread_t caller;
static sem_t over;
static _Atomic uint64_t now;

static void pass_time_until(uint64_t time)
{
    if (time != GW_NEVER && time > now)
        now = time;
}

static bool has_moves(void)
{
    return play.input->bytes > 0 && play.moves < MOVES_MAX;
}

static void hang_up(int fd)
{
    if (play.far_ends[fd])
        close(play.far_ends[fd]);
    play.far_ends[fd] = 0;
}

static void hang_up_all(struct gw_list *connections)
{
    GW_LIST_EACH (at, connections)
        hang_up(gw_connection_at(at)->fd);
}

/* Returns the rank's end, which takes the place of `fd` unless that is -1. */
static int make_pair(int fd)
{
    int ends[2];
    FUZZ_CHECK(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) == 0);
    if (fd >= 0)
        FUZZ_CHECK(dup2(ends[0], fd) == fd && close(ends[0]) == 0);
    else
        fd = ends[0];
    FUZZ_CHECK(fd < FDS_MAX);
    hang_up(fd);
    play.far_ends[fd] = ends[1];
    return fd;
}

/* ---- Moves ---- */

static struct gw_connection *connection_before(struct gw_list *connections, size_t nth)
{
    struct gw_list *at = connections->previous;
    for (; nth > 0 && at != connections; nth--)
        at = at->previous;
    return at == connections ? NULL : gw_connection_at(at);
}

static void write_to(const struct gw_connection *connection, const void *data, size_t bytes)
{
    if (connection && play.far_ends[connection->fd])
        send(play.far_ends[connection->fd], data, bytes, MSG_NOSIGNAL);
}

/* As the other end of that session would. */
static void sign_for(const struct gw_session *theirs, struct gw_record *record)
{
    struct gw_session ours = {.sending_key = theirs->receiving_key, .sent = theirs->received};
    if (theirs->stage == GW_AWAITING_HELLO) {
        struct gw_record challenge =
            gw_record_make(GW_RECORD_CHALLENGE, 0, 0, theirs->nonce, GW_NONCE_BYTES);
        gw_session_dial(&ours, &theirs->key, (uint8_t[GW_NONCE_BYTES]){0});
        FUZZ_CHECK(gw_session_check(&ours, &challenge) == GW_CHALLENGED);
    }
    gw_session_sign(&ours, record);
}

static void say(const struct gw_connection *connection)
{
    enum gw_record_kind kind = fuzz_number(play.input, 1);
    uint32_t subject = fuzz_number(play.input, 4), value = fuzz_number(play.input, 4);
    struct fuzz_input payload = fuzz_piece(play.input);
    struct gw_record record = gw_record_make(kind, subject, value, payload.data, payload.bytes);
    if (connection)
        sign_for(&connection->session, &record);
    write_to(connection, &record, sizeof record);
}

static void move(struct gw_list *connections, const int *listeners, size_t listener_count)
{
    enum move kind = fuzz_number(play.input, 1) % MOVE_KINDS;
    size_t number = fuzz_number(play.input, 1);
    struct gw_connection *connection = connection_before(connections, number % 4);
    play.moves++;
    if (kind == MOVE_SAY) {
        say(connection);
    } else if (kind == MOVE_MUMBLE) {
        struct fuzz_input piece = fuzz_piece(play.input);
        write_to(connection, piece.data, piece.bytes);
    } else if (kind == MOVE_KNOCK && listener_count > 0) {
        play.knocked_at = listeners[number % 128 % gw_min(listener_count, GW_LISTENERS)];
        play.knocked_from_afar = number >= 128;
    } else if (kind == MOVE_HANG_UP && connection) {
        hang_up(connection->fd);
        play.refuses_dial = number >= 128;
    } else if (kind == MOVE_WAIT) {
        now += number * 10 * GW_MILLISECOND;
    }
}

static void listen_to(struct gw_list *connections)
{
    static struct gw_record ignored[16];
    GW_LIST_EACH (at, connections) {
        int fd = play.far_ends[gw_connection_at(at)->fd];
        while (fd && recv(fd, ignored, sizeof ignored, 0) == sizeof ignored)
            continue;
    }
}

/* ---- What the linker puts in place of the engine's calls ---- */

#define WRAP(name) __typeof__(name) __wrap_##name, __real_##name

WRAP(gw_now);
WRAP(gw_poll_until);
WRAP(gw_watch_wait);
WRAP(gw_connections_drain);
WRAP(gw_session_check);
WRAP(bind);
WRAP(connect);
WRAP(accept4);
/* Not by WRAP: some releases of glibc declare that poll() only writes to `fds`. */
int __wrap_poll(struct pollfd *fds, nfds_t count, int timeout);
__typeof__(poll) __real_poll;

/* It stands nearly still, so that a busy host changes nothing. */
uint64_t __wrap_gw_now(void)
{
    return atomic_fetch_add(&now, TICK);
}

void __wrap_gw_poll_until(struct pollfd *fds, size_t count, uint64_t deadline)
{
    if (count == 0)
        pass_time_until(deadline);
    else
        __real_gw_poll_until(fds, count, deadline);
}

/* With no moves left the peers are gone, and time runs as fast as the rank can follow. */
void __wrap_gw_watch_wait(struct gw_watch *watch, struct gw_list *connections, const int *extras,
                          size_t extra_count, uint64_t deadline)
{
    listen_to(connections);
    play.knocked_at = -1;
    if (has_moves()) {
        move(connections, extras, extra_count);
    } else if (!gw_list_empty(connections)) {
        hang_up_all(connections);
    } else {
        if (!pthread_equal(pthread_self(), caller) && !play.is_over) {
            play.is_over = true;
            sem_post(&over);
        }
        pass_time_until(deadline);
    }
    __real_gw_watch_wait(watch, connections, extras, extra_count,
                         play.is_over ? now + 200 * GW_MICROSECOND : 0);
    for (size_t i = 0; i < extra_count; i++)
        if (extras[i] >= 0 && extras[i] == play.knocked_at)
            watch->fds[i].revents = POLLIN;
}

void __wrap_gw_connections_drain(struct gw_list *list, uint64_t deadline)
{
    hang_up_all(list);
    __real_gw_connections_drain(list, deadline);
}

enum gw_verdict __wrap_gw_session_check(struct gw_session *session, const struct gw_record *record)
{
    enum gw_verdict verdict = __real_gw_session_check(session, record);
    if (verdict == GW_GENUINE && !pthread_equal(pthread_self(), caller))
        play.genuine++;
    return verdict;
}

/* Any free port will do, since nobody comes to it. */
int __wrap_bind(int fd, __CONST_SOCKADDR_ARG address, socklen_t length)
{
    union gw_address copy = {0};
    memcpy(&copy, address.__sockaddr__, length);
    if (copy.any.sa_family != AF_UNIX)
        gw_address_set_port(&copy, 0);
    return __real_bind(fd, &copy.any, length);
}

int __wrap_connect(int fd, __CONST_SOCKADDR_ARG address, socklen_t length)
{
    (void)address, (void)length;
    bool refused = play.refuses_dial || !has_moves();
    play.refuses_dial = false;
    if (!refused)
        make_pair(fd);
    errno = ECONNREFUSED;
    return refused ? -1 : 0;
}

int __wrap_poll(struct pollfd *fds, nfds_t count, int timeout)
{
    bool knocked = count == 1 && fds->fd >= 0 && fds->fd == play.knocked_at;
    return knocked ? 1 : __real_poll(fds, count, timeout);
}

int __wrap_accept4(int listener, __SOCKADDR_ARG address, socklen_t *length, int flags)
{
    (void)length, (void)flags;
    errno = EAGAIN;
    if (listener < 0 || listener != play.knocked_at)
        return -1;
    play.knocked_at = -1;
    address.__sockaddr__->sa_family = play.knocked_from_afar ? AF_INET : AF_UNIX;
    return make_pair(-1);
}

/* ---- A rank's life ---- */

static gw_config *configure(enum role role)
{
    char job[32];
    snprintf(job, sizeof job, "fuzz-%d", getpid());
    const char *const settings[][2] = {
        {"GW_LAUNCHER", "none"},
        {"GW_RANK", role == ROLE_HOST ? "0" : "1"},
        {"GW_SIZE", "3"},
        {"GW_JOB", job},
        {"GW_KEY", "fuzz"},
        {"GW_RENDEZVOUS", "127.0.0.1:1"},
        {"GW_ADDRESS", "127.0.0.1"},
        {"GW_DRIVER", "shm"}, /* the others would send to the addresses in their notes */
        {"GW_PEER_TIMEOUT", "1"},
        {"GW_CONNECT_TIMEOUT", "2"},
        {"GW_SPIN", "0"},
        {"GW_PIN", "off"},
        {"GW_HUGE_PAGES", "off"},
        {"GW_LOG", "off"},
        {"GW_REJOIN", "127.0.0.1"},
    };
    gw_config *config;
    FUZZ_CHECK(gw_config_new(&config) == 0);
    for (size_t i = 0; i < FUZZ_COUNT(settings) - (role != ROLE_RETURNER); i++)
        FUZZ_CHECK(gw_config_set(config, settings[i][0], settings[i][1]) == 0);
    return config;
}

static void begin(struct fuzz_input *input)
{
    play = (struct play){.input = input, .knocked_at = -1};
    caller = pthread_self();
    now = 1000 * GW_SECOND;
}

static void end(void)
{
    for (int fd = 0; fd < FDS_MAX; fd++)
        hang_up(fd);
}

unsigned puppets_play(enum role role, struct fuzz_input *input)
{
    begin(input);
    sem_init(&over, 0, 0);
    gw_config *config = configure(role);
    gw_comm *comm;
    bool opened = succeeded(gw_open(config, &comm));
    gw_config_free(config);
    while (opened && sem_wait(&over) != 0)
        continue;
    if (opened)
        succeeded(gw_close(comm));
    end();
    sem_destroy(&over);
    return opened ? play.genuine : 0;
}

char *puppets_report(gw_report_format format, struct fuzz_input *input)
{
    begin(input);
    gw_config *config = configure(ROLE_GUEST);
    char *report;
    bool made = succeeded(gw_report_from_outside(config, NULL, format, 1, &report));
    FUZZ_CHECK(made == (report != NULL));
    gw_config_free(config);
    end();
    return report;
}
