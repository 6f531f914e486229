/*
 * Crowds without the key. Rank 1 plays them, at the sockets that rank 0 says it has. No timeout is
 * shorter than the case's time limit, so a job that waited for one to end a stranger would fail.
 */
#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "tests/conformance/cases.h"
#include "tests/support/reduction.h"

enum {
    FILES = 256,         /* that rank 0 may have open */
    CROWD = FILES + 100, /* at each socket */
    SOCKETS_MAX = 16,
    RECORD_BYTES = 512,
};

enum {
    LISTED,
    CROWDED,
    SURVIVED,
};

struct place {
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_un local;
    };
    socklen_t length;
    int type;
};

struct crowd {
    size_t place_count, count;
    struct place places[SOCKETS_MAX];
    int fds[SOCKETS_MAX * CROWD];
};

static void limit_files(rlim_t count)
{
    struct rlimit limit;
    EQUAL(getrlimit(RLIMIT_NOFILE, &limit), 0);
    limit.rlim_cur = count < limit.rlim_max ? count : limit.rlim_max;
    EQUAL(setrlimit(RLIMIT_NOFILE, &limit), 0);
}

/* In turn: nothing, the start of a token, the start of a record, and a whole one of junk. */
static int call(const struct place *place, size_t turn)
{
    static const size_t lengths[] = {0, 7, 0, 100, 0, 0, 0, RECORD_BYTES + 9};
    uint8_t junk[2 * RECORD_BYTES];
    size_t bytes = lengths[turn % COUNT_OF(lengths)];
    fill(junk, bytes, turn);
    int fd = socket(place->any.sa_family, place->type | SOCK_CLOEXEC, 0);
    CHECK_THAT(fd >= 0, "%s", strerror(errno));
    if (connect(fd, &place->any, place->length) != 0) {
        close(fd);
        return -1;
    }
    send(fd, junk, bytes, MSG_NOSIGNAL);
    return fd;
}

static void gather(struct crowd *crowd)
{
    limit_files(RLIM_INFINITY);
    for (size_t i = 0; i < crowd->place_count * CROWD; i++) {
        int fd = STEP(call(&crowd->places[i % crowd->place_count], i / crowd->place_count));
        CHECK(fd >= 0);
        crowd->fds[crowd->count++] = fd;
    }
}

/* None has got more than a challenge, and none a descriptor. */
static void disperse(struct crowd *crowd)
{
    for (size_t i = 0; i < crowd->count; i++) {
        uint8_t bytes[2 * RECORD_BYTES];
        struct iovec room = {bytes, sizeof bytes};
        struct msghdr message = {.msg_iov = &room, .msg_iovlen = 1};
        CHECK(recvmsg(crowd->fds[i], &message, MSG_DONTWAIT) <= RECORD_BYTES);
        CHECK(!(message.msg_flags & MSG_CTRUNC));
        close(crowd->fds[i]);
    }
}

static void strangers_at_the_rendezvous(struct rank *r)
{
    static struct crowd crowd;
    if (r->id == 0)
        limit_files(FILES);
    if (r->id == 1) {
        const char *rendezvous = getenv("GW_RENDEZVOUS");
        CHECK(rendezvous && strncmp(rendezvous, "127.0.0.1:", 10) == 0);
        uint16_t port = (uint16_t)strtol(rendezvous + 10, NULL, 10);
        crowd.places[crowd.place_count++] =
            (struct place){.v4 = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {0}},
                           .length = sizeof(struct sockaddr_in),
                           .type = SOCK_STREAM};
        int first;
        while ((first = STEP(call(crowd.places, 0))) < 0)
            sleep_seconds(0.005);
        close(first);
        gather(&crowd);
        post(r, CROWDED);
    }
    if (r->id > 1)
        AWAIT(r, CROWDED, 1);
    rank_open(r);
    sum_and_check(r, 1000, 1);
    disperse(&crowd);
}

static int option_of(int fd, int name)
{
    int value = 0;
    getsockopt(fd, SOL_SOCKET, name, &value, &(socklen_t){sizeof value});
    return value;
}

static bool takes_callers(int fd, struct place *place)
{
    *place = (struct place){.length = sizeof place->local, .type = option_of(fd, SO_TYPE)};
    if (getsockname(fd, &place->any, &place->length) != 0)
        return false;
    bool listens = place->type == SOCK_STREAM && option_of(fd, SO_ACCEPTCONN);
    if (place->any.sa_family != AF_INET)
        return place->any.sa_family == AF_UNIX && listens;
    return place->v4.sin_addr.s_addr == htonl(INADDR_LOOPBACK) &&
           (listens || place->type == SOCK_DGRAM);
}

static FILE *open_list(const struct rank *r, const char *mode)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/sockets", r->folder);
    FILE *file = fopen(path, mode);
    CHECK(file);
    return file;
}

static void list_sockets(struct rank *r, const bool inherited[FILES])
{
    FILE *file = open_list(r, "we");
    struct place place;
    for (int fd = 0; fd < FILES; fd++)
        if (!inherited[fd] && takes_callers(fd, &place))
            EQUAL(fwrite(&place, sizeof place, 1, file), 1);
    EQUAL(fclose(file), 0);
}

static void read_sockets(struct rank *r, struct crowd *crowd)
{
    FILE *file = open_list(r, "re");
    crowd->place_count = fread(crowd->places, sizeof crowd->places[0], SOCKETS_MAX, file);
    fclose(file);
    /* The control port and the local door, and one for any driver that the kernel serves. */
    CHECK(crowd->place_count >= 2U + (may_use(r, "shm") || may_use(r, "tcp") || may_use(r, "udp")));
}

/* As a port scan does, with and without a reset. */
static void come_and_go(struct worker *worker)
{
    const struct crowd *crowd = worker->shared;
    for (size_t turn = 0; turn < 3000 && !posted(worker->rank, SURVIVED); turn++) {
        int fd = call(&crowd->places[turn % crowd->place_count], turn / crowd->place_count);
        CHECK(fd >= 0);
        setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){turn % 7 != 0, 0},
                   sizeof(struct linger));
        close(fd);
    }
}

static void check_files_are_left(void)
{
    int fds[FILES / 4];
    for (size_t i = 0; i < COUNT_OF(fds); i++)
        CHECK((fds[i] = dup(STDERR_FILENO)) >= 0);
    for (size_t i = 0; i < COUNT_OF(fds); i++)
        close(fds[i]);
}

/* Rank 3 has had no connection to rank 0 when the crowd comes, and only rank 1 has had a link. */
static void strangers_at_a_running_job(struct rank *r)
{
    static struct crowd crowd;
    bool inherited[FILES];
    struct worker scanner;
    for (int fd = 0; fd < FILES; fd++)
        inherited[fd] = option_of(fd, SO_TYPE) != 0;
    if (r->id == 0)
        limit_files(FILES);
    rank_open(r);
    if (r->id == 0) {
        RECEIVE(r, 1, 1, 100, 1);
        list_sockets(r, inherited);
        post(r, LISTED);
    } else if (r->id == 1) {
        SEND(r, 0, 1, 100, 1);
        AWAIT(r, LISTED, 1);
        read_sockets(r, &crowd);
        gather(&crowd);
        worker_start(&scanner, r, come_and_go, 0, &crowd);
        post(r, CROWDED);
    }
    AWAIT(r, CROWDED, 1);
    if (r->id == 3)
        SEND(r, 0, 1, LARGE_BYTES, 3);
    if (r->id == 0)
        RECEIVE(r, 3, 1, LARGE_BYTES, 3);
    sum_and_check(r, 100000, 1);
    if (r->id == 0)
        check_files_are_left();
    EQUAL(gw_members_epoch(r->comm), 0);
    post(r, SURVIVED);
    if (r->id == 1) {
        worker_join(&scanner);
        disperse(&crowd);
    }
    MEET(r);
}

#define AMONG_STRANGERS                                                                            \
    .flags = OPENS_ITSELF | OWN_PROCESS | ONLY_BY_NAME, .peer_timeout = 600, .connect_timeout = 600

const struct test_case stranger_cases[] = {
    CASE(strangers_at_the_rendezvous, 3, AMONG_STRANGERS),
    CASE(strangers_at_a_running_job, 6, AMONG_STRANGERS),
    END_OF_CASES,
};
