/* Callers that speak the handshake, at the sockets of a job in this process. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <stdio.h>
#include <unistd.h>

#include "tests/engine/caller.h"
#include "tests/engine/pair.h"

static struct gw_key key_of(const char *secret, const char *job)
{
    struct gw_key key = gw_key_derive(NULL, secret, strlen(secret));
    return gw_key_derive(&key, job, strlen(job));
}

static void expect_refusal(struct caller *caller)
{
    assert_true(caller_hear(caller));
    assert_int_equal(caller->heard.kind, GW_RECORD_REFUSED);
    assert_int_equal(caller->heard.bytes, 0);
    assert_false(caller_hear(caller));
    close(caller->fd);
}

static void try_key(const union gw_address *address, struct gw_key key, struct gw_record hello)
{
    struct caller caller = caller_dial(address, &key);
    assert_true(caller_say(&caller, hello));
    expect_refusal(&caller);
}

/* The hello must be one that is answered, and changes nothing. */
static void try_all_ways(const union gw_address *address, const struct gw_key *key,
                         struct gw_record hello)
{
    try_key(address, key_of("another secret", ""), hello);

    struct caller genuine = caller_dial(address, key);
    struct gw_record recorded = hello;
    gw_session_sign(&genuine.session, &recorded);
    assert_true(caller_write(&genuine, &recorded) && caller_hear(&genuine));
    assert_int_equal(gw_session_check(&genuine.session, &genuine.heard), GW_GENUINE);
    close(genuine.fd);

    struct caller replayer = caller_dial(address, key);
    assert_true(caller_write(&replayer, &recorded));
    expect_refusal(&replayer);

    /* Neither its own challenge, nor a record that skips the hello, gets a word. */
    for (int reflects = 0; reflects < 2; reflects++) {
        struct caller caller = caller_dial(address, key);
        struct gw_record death = gw_notice_of_death(1, 0, GW_EXITED, "is said to be dead");
        assert_true(reflects ? caller_write(&caller, &caller.heard) : caller_say(&caller, death));
        assert_false(caller_hear(&caller));
        close(caller.fd);
    }
}

static void expect_unharmed(gw_comm *zero, gw_comm *one)
{
    int value = 0;
    assert_int_equal(gw_send(one, 0, 1, &(int){42}, sizeof value), 0);
    assert_int_equal(gw_recv(zero, 1, 1, &value, sizeof value, NULL), 0);
    assert_int_equal(value, 42);
    assert_int_equal(gw_members_epoch(zero) + gw_members_epoch(one), 0);
    assert_int_equal(gw_close(zero), 0);
    assert_int_equal(gw_close(one), 0);
}

static void a_running_job_refuses_other_keys_jobs_and_replays(void **state)
{
    (void)state;
    struct pair pair, twin;
    open_pair(&pair);
    open_pair(&twin);
    const struct gw_control *control = pair.ends[0].comm->control;
    struct gw_record hello = gw_record_make(GW_RECORD_HELLO, 1, 0, NULL, 0);
    for (enum gw_listener i = GW_LISTENER_TCP; i <= GW_LISTENER_LOCAL; i++) {
        union gw_address address = listener_of(pair.ends[0].comm, i);
        try_all_ways(&address, &control->meeting.key, hello);
        /* A job with all the same settings, and one that has not met yet. */
        try_key(&address, twin.ends[0].comm->control->meeting.key, hello);
        try_key(&address, control->door_key, hello);
    }
    union gw_address door = listener_of(pair.ends[0].comm, GW_DOOR_LOCAL);
    hello.value = GW_ANYBODY;
    try_all_ways(&door, &control->door_key, hello);
    try_key(&door, key_of("frames", "another job"), hello);
    expect_unharmed(twin.ends[0].comm, twin.ends[1].comm);
    expect_unharmed(pair.ends[0].comm, pair.ends[1].comm);
}

struct opening {
    const char *rank, *rendezvous;
    gw_comm *comm;
};

static void *open_rank(void *argument)
{
    struct opening *opening = argument;
    gw_config *config;
    gw_config_new(&config);
    gw_config_set(config, "GW_RANK", opening->rank);
    gw_config_set(config, "GW_SIZE", "2");
    gw_config_set(config, "GW_KEY", "secret");
    gw_config_set(config, "GW_JOB", "job");
    gw_config_set(config, "GW_RENDEZVOUS", opening->rendezvous);
    gw_open(config, &opening->comm);
    gw_config_free(config);
    return NULL;
}

/* A socket that never listens keeps the port from all but rank 0. */
static int reserve_port(union gw_address *address)
{
    *address = gw_address_loopback(AF_INET);
    socklen_t length = gw_address_length(address);
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    assert_int_equal(bind(fd, &address->any, length), 0);
    assert_int_equal(setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)), 0);
    assert_int_equal(getsockname(fd, &address->any, &length), 0);
    return fd;
}

static int count_lines(FILE *file)
{
    int lines = 0;
    assert_int_equal(fseek(file, 0, SEEK_SET), 0);
    for (int c; (c = fgetc(file)) != EOF;)
        lines += c == '\n';
    return lines;
}

static void the_rendezvous_refuses_them_too_and_logs_a_few(void **state)
{
    (void)state;
    union gw_address address;
    char text[GW_ADDRESS_TEXT_MAX];
    int holder = reserve_port(&address), own_log = dup(STDERR_FILENO);
    FILE *log = tmpfile();
    assert_non_null(log);
    dup2(fileno(log), STDERR_FILENO);
    struct opening zero = {"0", gw_address_text(&address, text), NULL}, one = {"1", text, NULL};
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, open_rank, &zero), 0);

    struct gw_key key = key_of("secret", "job");
    struct gw_record of_a_larger_job = gw_record_make(GW_RECORD_HELLO, 1, 3, NULL, 0);
    for (int i = 0; i < 30; i++) {
        try_all_ways(&address, &key, of_a_larger_job);
        try_key(&address, key_of("secret", "another job"), of_a_larger_job);
    }
    open_rank(&one);
    pthread_join(thread, NULL);
    dup2(own_log, STDERR_FILENO);
    assert_in_range(count_lines(log), 2, 12);
    assert_true(zero.comm && one.comm);
    expect_unharmed(zero.comm, one.comm);
    fclose(log);
    close(own_log);
    close(holder);
}

static int dial_a_socket_of(uid_t user)
{
    struct gw_card card = {0};
    snprintf((char *)card.id, sizeof card.id, "%d", getpid());
    union gw_address address = gw_card_local_address(&card);
    uid_t own = geteuid();
    if (seteuid(user) != 0) {
        print_message("skipped: only root can make a socket of another user\n");
        skip();
    }
    int listener = gw_address_listen_locally(&address);
    assert_int_equal(seteuid(own), 0);
    assert_true(listener >= 0);
    struct gw_list connections;
    struct gw_connection *connection;
    gw_list_init(&connections);
    int error = gw_connection_dial(&connections, &address, NULL, &(struct gw_key){{0}},
                                   (struct gw_record){0}, &connection);
    gw_connections_free(&connections);
    gw_close_fd(listener);
    return error;
}

static void memory_is_not_offered_at_a_socket_of_another_user(void **state)
{
    (void)state;
    assert_int_equal(dial_a_socket_of(geteuid()), 0);
    assert_int_equal(dial_a_socket_of(geteuid() + 1), -ECONNREFUSED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_running_job_refuses_other_keys_jobs_and_replays),
        cmocka_unit_test(the_rendezvous_refuses_them_too_and_logs_a_few),
        cmocka_unit_test(memory_is_not_offered_at_a_socket_of_another_user),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
