/* Openings that fail for reasons which a job of one release and of even pace cannot produce. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "engine/control/state.h"

#define NEXT_VERSION (GW_PROTOCOL_VERSION + 1)

struct end {
    int rank;
    const char *settings[3][2];
    struct exchange *exchange; /* or NULL, for a rendezvous */
    pthread_t thread;
    gw_comm *comm;
    int result;
    char error[GW_ERROR_TEXT_MAX];
};

struct exchange {
    pthread_barrier_t barrier;
    const void *offered[2];
    bool other_is_newer;
};

static int trade(void *context, const void *mine, void *all, size_t bytes)
{
    const struct end *end = context;
    struct exchange *exchange = end->exchange;
    exchange->offered[end->rank] = mine;
    pthread_barrier_wait(&exchange->barrier);
    for (size_t rank = 0; rank < 2; rank++)
        memcpy((char *)all + rank * bytes, exchange->offered[rank], bytes);
    if (exchange->other_is_newer)
        ((uint8_t *)all)[(size_t)!end->rank * bytes] = NEXT_VERSION;
    pthread_barrier_wait(&exchange->barrier);
    return 0;
}

static void *open_end(void *argument)
{
    struct end *end = argument;
    gw_config *config;
    gw_config_new(&config);
    gw_config_set(config, "GW_RANK", end->rank ? "1" : "0");
    gw_config_set(config, "GW_SIZE", "2");
    gw_config_set(config, "GW_KEY", "openings");
    gw_config_set(config, "GW_DRIVER", "shm");
    gw_config_set(config, "GW_LOG", "off");
    gw_config_set(config, "GW_CONNECT_TIMEOUT", "30");
    for (size_t i = 0; i < 3 && end->settings[i][0]; i++)
        gw_config_set(config, end->settings[i][0], end->settings[i][1]);
    if (end->exchange)
        gw_config_set_allgather(config, trade, end);
    end->result = gw_open(config, &end->comm);
    snprintf(end->error, sizeof end->error, "%s", gw_last_error());
    gw_config_free(config);
    return NULL;
}

static void start(struct end *end, void *(*run)(void *))
{
    assert_int_equal(pthread_create(&end->thread, NULL, run, end), 0);
}

static void open_both(struct end ends[2], struct exchange *exchange)
{
    pthread_barrier_init(&exchange->barrier, NULL, 2);
    for (int rank = 0; rank < 2; rank++) {
        ends[rank].rank = rank;
        ends[rank].exchange = exchange;
        start(&ends[rank], open_end);
    }
    for (int rank = 0; rank < 2; rank++)
        pthread_join(ends[rank].thread, NULL);
    pthread_barrier_destroy(&exchange->barrier);
}

/* ---- Another version ---- */

static void expect_both_versions(const struct end *end, int result)
{
    for (int version = GW_PROTOCOL_VERSION; version <= NEXT_VERSION; version++) {
        char text[16];
        snprintf(text, sizeof text, "version %d", version);
        if (!strstr(end->error, text))
            fail_msg("%s is not in: %s", text, end->error);
    }
    assert_int_equal(end->result, result);
}

static int listen_on_loopback(struct sockaddr_in *address)
{
    *address = (struct sockaddr_in){.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    assert_int_equal(bind(fd, (struct sockaddr *)address, sizeof *address), 0);
    assert_int_equal(listen(fd, 4), 0);
    assert_int_equal(getsockname(fd, (struct sockaddr *)address, &(socklen_t){sizeof *address}), 0);
    return fd;
}

static void send_newer(int fd, enum gw_record_kind kind)
{
    struct gw_record record = gw_record_make(kind, 0, 0, NULL, 0);
    record.version = NEXT_VERSION;
    assert_int_equal(send(fd, &record, sizeof record, MSG_NOSIGNAL), sizeof record);
}

static struct gw_record read_record(int fd)
{
    struct gw_record record;
    assert_int_equal(recv(fd, &record, sizeof record, MSG_WAITALL), sizeof record);
    return record;
}

static void a_guest_shows_both_versions_and_tells_its_own(void **state)
{
    (void)state;
    struct sockaddr_in address;
    int listener = listen_on_loopback(&address);
    char place[32];
    snprintf(place, sizeof place, "127.0.0.1:%u", ntohs(address.sin_port));
    struct end guest = {.rank = 1, .settings = {{"GW_RENDEZVOUS", place}}};
    start(&guest, open_end);
    int fd = accept(listener, NULL, NULL);
    send_newer(fd, GW_RECORD_CHALLENGE);
    pthread_join(guest.thread, NULL);
    expect_both_versions(&guest, -EPROTO);
    assert_int_equal(read_record(fd).version, GW_PROTOCOL_VERSION);
    close(fd);
    close(listener);
}

/* The guest has proved nothing, so it must not end the meeting. */
static void rank_0_shows_both_versions_when_its_time_is_up(void **state)
{
    (void)state;
    struct sockaddr_in address;
    close(listen_on_loopback(&address));
    char place[32];
    snprintf(place, sizeof place, "127.0.0.1:%u", ntohs(address.sin_port));
    struct end host = {.settings = {{"GW_RENDEZVOUS", place}, {"GW_CONNECT_TIMEOUT", "2"}}};
    start(&host, open_end);
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    for (int tries = 0; connect(fd, (struct sockaddr *)&address, sizeof address) != 0; tries++) {
        assert_true(tries < 10000);
        usleep(1000);
    }
    assert_int_equal(read_record(fd).kind, GW_RECORD_CHALLENGE);
    send_newer(fd, GW_RECORD_REFUSED);
    pthread_join(host.thread, NULL);
    expect_both_versions(&host, -ETIMEDOUT);
    close(fd);
}

static void an_allgather_shows_both_versions(void **state)
{
    (void)state;
    struct end ends[2] = {0};
    open_both(ends, &(struct exchange){.other_is_newer = true});
    expect_both_versions(&ends[0], -EPROTO);
    expect_both_versions(&ends[1], -EPROTO);
}

/* ---- A rank that gives up before the other has begun ---- */

static void *meet(void *argument)
{
    struct end *end = argument;
    end->result = gw_barrier(end->comm);
    return NULL;
}

static int split(gw_comm *comm)
{
    gw_comm *group;
    return gw_split(comm, 0, 0, &group);
}

static int open_handle(gw_comm *comm)
{
    gw_gossip *gossip;
    return gw_gossip_open(comm, "ring", "none", 8, GW_F32, &gossip);
}

static void *raise_soon(void *interrupt)
{
    usleep(100000);
    gw_interrupt_raise(interrupt);
    return NULL;
}

static int open_until_interrupted(int (*open)(gw_comm *comm), gw_comm *comm)
{
    gw_interrupt *interrupt;
    pthread_t thread;
    assert_int_equal(gw_interrupt_new(&interrupt), 0);
    gw_interrupt_watch(interrupt);
    assert_int_equal(pthread_create(&thread, NULL, raise_soon, interrupt), 0);
    int result = open(comm);
    pthread_join(thread, NULL);
    gw_interrupt_free(interrupt);
    return result;
}

/* Rank 0's vote and its goodbye have both arrived, and its control thread is held up. */
static void give_up_first(int (*open)(gw_comm *comm))
{
    struct end ends[2] = {0};
    open_both(ends, &(struct exchange){0});
    assert_true(ends[0].comm && ends[1].comm);
    start(&ends[1], meet);
    meet(&ends[0]);
    pthread_join(ends[1].thread, NULL);

    struct gw_control *control = ends[0].comm->control;
    pthread_mutex_lock(&control->shrinking_lock);
    gw_bell_ring(control->bell);
    usleep(100000);
    int first = open_until_interrupted(open, ends[0].comm);
    assert_int_equal(gw_send(ends[0].comm, 1, 1, NULL, 0), 0);
    assert_int_equal(gw_recv(ends[1].comm, 0, 1, NULL, 0, NULL), 0);
    int second = open(ends[1].comm);
    pthread_mutex_unlock(&control->shrinking_lock);
    assert_int_equal(first, -EINTR);
    assert_int_equal(second, -ECONNRESET);
    assert_non_null(strstr(gw_last_error(), "rank 0"));
    gw_close(ends[0].comm);
    gw_close(ends[1].comm);
}

static void no_group_is_made_with_a_rank_that_has_given_up(void **state)
{
    (void)state;
    give_up_first(split);
}

static void no_handle_is_made_with_a_rank_that_has_given_up(void **state)
{
    (void)state;
    give_up_first(open_handle);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_guest_shows_both_versions_and_tells_its_own),
        cmocka_unit_test(rank_0_shows_both_versions_when_its_time_is_up),
        cmocka_unit_test(an_allgather_shows_both_versions),
        cmocka_unit_test(no_group_is_made_with_a_rank_that_has_given_up),
        cmocka_unit_test(no_handle_is_made_with_a_rank_that_has_given_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
