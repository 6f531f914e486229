/* What the conformance suite cannot see of the tcp driver: addresses, strangers and stalls. */
#include <errno.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "drivers/tcp/tcp.h"
#include "tests/drivers/tcp/ends.h"

#include <cmocka.h>

/* So long that no tick comes to the rescue of a test. */
#define NO_TIMEOUT 1000.0
#define SHORT_TIMEOUT 0.2

static void assert_says(const struct end *end, const char *words)
{
    if (!strstr(end->reason.text, words))
        fail_msg("\"%s\" lacks \"%s\"", end->reason.text, words);
}

static struct sockaddr_in loopback_at(uint16_t port)
{
    return (struct sockaddr_in){
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

/* A socket of the test's own on a free port. */
static int bound_socket(uint16_t *port)
{
    struct sockaddr_in address = loopback_at(0);
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    assert_int_equal(bind(fd, (struct sockaddr *)&address, sizeof address), 0);
    assert_int_equal(getsockname(fd, (struct sockaddr *)&address, &(socklen_t){sizeof address}), 0);
    *port = ntohs(address.sin_port);
    return fd;
}

static int visit(const struct end *end, const void *words, size_t bytes)
{
    struct sockaddr_in address = loopback_at(end->told.port);
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    assert_int_equal(connect(fd, (struct sockaddr *)&address, sizeof address), 0);
    assert_int_equal(send(fd, words, bytes, MSG_NOSIGNAL), bytes);
    return fd;
}

static void turn_until_readable(struct end *end, int fd)
{
    for (unsigned turns = 0; poll(&(struct pollfd){fd, POLLIN, 0}, 1, 1) == 0; turns++) {
        assert_in_range(turns, 0, 10000);
        gw_tcp_driver.arm(end->queue, &(struct gw_sleep){0});
        gw_tcp_driver.disarm(end->queue);
        end_turn(end);
    }
}

/* ---- Traffic ---- */

static void frames_of_all_lengths_arrive(void **state)
{
    (void)state;
    struct end ends[2] = {0};
    ends_open(ends, NO_TIMEOUT);
    ends_exchange(ends, 3000);
    assert_true(ends[0].held > 0 && ends[1].held > 0);
    assert_true(ends[0].placed > 0 && ends[1].placed > 0);
    assert_string_equal(gw_tcp_driver.describe(ends[0].link).text, "lo");
    ends_close(ends);
}

static void short_writes_lose_nothing(void **state)
{
    (void)state;
    for (enum traffic_mix mix = TRAFFIC_MIXED; mix <= TRAFFIC_BULK; mix++) {
        struct end ends[2] = {{.sends.mix = mix}, {.sends.mix = mix}};
        ends_open(ends, NO_TIMEOUT);
        ends_exchange(ends, 1);
        for (size_t i = 0; i < 2; i++)
            setsockopt(link_of(&ends[i])->fd, SOL_SOCKET, SO_SNDBUF, &(int){50000}, sizeof(int));
        ends_exchange(ends, mix == TRAFFIC_TINY ? 20000 : 100);
        ends_close(ends);
    }
}

static void a_stream_may_be_cut_anywhere(void **state)
{
    (void)state;
    struct end end = {.expects = {.frames = 12}};
    assert_int_equal(end_open(&end, 0, NO_TIMEOUT), 0);
    int fd = visit(&end, end.told.knock, sizeof end.told.knock);
    turn_until_readable(&end, fd);
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    static uint8_t stream[sizeof(struct gw_tcp_head) + GW_PAYLOAD_MAX];
    for (uint32_t i = 0; i < end.expects.frames; i++) {
        struct traffic_frame frame = traffic_frame(&end.expects, i);
        struct gw_tcp_head head = {.bytes = frame.bytes, .number = i};
        memcpy(head.header, frame.header, sizeof head.header);
        memcpy(mempcpy(stream, &head, sizeof head), frame.payload, frame.bytes);
        for (size_t at = 0, step; at < sizeof head + frame.bytes; at += step) {
            step = at < 100 || sizeof head + frame.bytes - at < 1100 ? 1 : 1000;
            assert_int_equal(send(fd, stream + at, step, 0), step);
            end_turn(&end);
        }
    }
    for (unsigned turns = 0; end.received < end.expects.frames; turns++, usleep(100)) {
        assert_in_range(turns, 0, 100000);
        end_turn(&end);
    }
    close(fd);
    end_close(&end);
}

/* Returns how many bytes this turn gives the kernel. */
static uint64_t turn_with(struct end *end, uint32_t bytes, bool polls)
{
    static const uint8_t zeros[GW_PAYLOAD_MAX];
    const struct gw_tcp_outbox *out = &link_of(end)->out;
    uint64_t before = out->bytes_written;
    if (polls)
        gw_tcp_driver.poll(end->queue);
    if (bytes > 0) {
        struct gw_tx frame = {.header = zeros, .payload = zeros, .bytes = bytes, .loan = end};
        assert_int_equal(gw_tcp_driver.send(end->link, &frame), 0);
        end->loans++;
    }
    bool waiting = gw_tcp_driver.flush(end->queue);
    assert_int_equal(waiting, out->written < out->count);
    return out->bytes_written - before;
}

static void full_frames_gather_only_while_more_follow(void **state)
{
    (void)state;
    for (unsigned ending = 0; ending < 5; ending++) {
        struct end ends[2] = {0}, *end = &ends[0];
        ends_open(ends, NO_TIMEOUT);
        ends_exchange(ends, 1);
        uint64_t before = link_of(end)->out.bytes_written;
        for (unsigned i = 0; i < (ending == 0 ? 7 : 1); i++)
            assert_int_equal(turn_with(end, GW_PAYLOAD_MAX, true), 0);
        /* An eighth, none, a short one, a caller that may not come back, or sleep. */
        const uint32_t bytes[] = {GW_PAYLOAD_MAX, 0, 5000, GW_PAYLOAD_MAX};
        if (ending < 4)
            turn_with(end, bytes[ending], ending != 3);
        else
            gw_tcp_driver.arm(end->queue, &(struct gw_sleep){0});
        assert_true(link_of(end)->out.bytes_written > before);
        ends_close(ends);
    }
}

static void an_idle_link_sets_no_timer(void **state)
{
    (void)state;
    struct end ends[2] = {0};
    struct gw_sleep sleep = {0};
    ends_open(ends, 1);
    ends_exchange(ends, 50);
    for (unsigned turns = 0; sleep.deadline != GW_NEVER; turns++, usleep(1000)) {
        assert_in_range(turns, 0, 10000);
        end_turn(&ends[0]);
        assert_true(gw_tcp_driver.arm(ends[0].queue, &sleep));
        gw_tcp_driver.disarm(ends[0].queue);
    }
    assert_int_equal(poll(&(struct pollfd){sleep.fd, POLLIN, 0}, 1, 0), 0);
    ends_exchange(ends, 50);
    ends_close(ends);
}

/* ---- Addresses ---- */

static void both_families_work(void **state)
{
    (void)state;
    static const char *const pairs[][2] = {
        {"::1", "::1"}, {"::ffff:127.0.0.1", "127.0.0.1"}, {"127.0.0.1", "::ffff:127.0.0.1"}};
    struct end probe = {.address = "::1"};
    int error = end_open(&probe, 0, NO_TIMEOUT);
    end_close(&probe);
    if (error == -EADDRNOTAVAIL || error == -EAFNOSUPPORT) {
        print_message("this host has no IPv6 loopback address\n");
        skip();
    }
    for (size_t i = 0; i < sizeof pairs / sizeof pairs[0]; i++) {
        struct end ends[2] = {{.address = pairs[i][0]}, {.address = pairs[i][1]}};
        ends_open(ends, NO_TIMEOUT);
        ends_exchange(ends, 100);
        assert_int_equal(IN6_IS_ADDR_V4MAPPED(&ends[0].told.ip), i > 0);
        assert_string_equal(gw_tcp_driver.describe(ends[1].link).text, "lo");
        ends_close(ends);
    }
}

static void the_listener_keeps_to_the_port_range(void **state)
{
    (void)state;
    uint16_t port;
    char range[16];
    int holder = bound_socket(&port);
    setsockopt(holder, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    snprintf(range, sizeof range, "%u-%u", port, port);
    struct end first = {.port_range = range}, second = first;
    assert_int_equal(end_open(&first, 0, NO_TIMEOUT), 0);
    assert_int_equal(first.told.port, port);
    assert_int_equal(end_open(&second, 0, NO_TIMEOUT), -EADDRINUSE);
    assert_says(&second, "GW_PORT_RANGE");
    end_close(&first);
    close(holder);
}

/* ---- Strangers ---- */

static void strangers_get_nothing_and_delay_nobody(void **state)
{
    (void)state;
    enum {
        STRANGERS = 4 * GW_TCP_VISITORS_MAX
    };
    struct end ends[2] = {{.sends.frames = 10}};
    int strangers[STRANGERS];
    assert_int_equal(end_open(&ends[0], 0, NO_TIMEOUT), 0);
    assert_int_equal(end_open(&ends[1], 1, NO_TIMEOUT), 0);
    /* Silent ones, ones that stop halfway, and ones that are wrong in a single bit. */
    for (unsigned i = 0; i < STRANGERS; i++) {
        static const size_t lengths[] = {0, 1, GW_TCP_TOKEN_BYTES - 1, GW_TCP_TOKEN_BYTES};
        struct gw_tcp_invitation guess = ends[0].told;
        guess.knock[i / 4 % GW_TCP_TOKEN_BYTES] ^= 1;
        strangers[i] = visit(&ends[0], guess.knock, lengths[i % 4]);
        end_turn(&ends[0]);
    }
    assert_int_equal(end_hear(&ends[1], &ends[0].told), 0);
    ends_exchange(ends, 100);
    assert_int_equal(link_of(&ends[1])->dials, 1);
    assert_int_equal(link_of(&ends[0])->queue->visitor_count, 0);

    char byte;
    for (unsigned i = 0; i < STRANGERS; i++) {
        assert_true(recv(strangers[i], &byte, 1, MSG_DONTWAIT) <= 0);
        close(strangers[i]);
    }
    /* A knock works once. */
    int repeater = visit(&ends[0], ends[0].told.knock, GW_TCP_TOKEN_BYTES);
    turn_until_readable(&ends[0], repeater);
    assert_true(recv(repeater, &byte, 1, 0) <= 0);
    close(repeater);
    ends_exchange(ends, 100);
    ends_close(ends);
}

static void a_stranger_at_the_peers_port_gets_no_frame(void **state)
{
    (void)state;
    struct end ends[2] = {[1].sends.frames = 10};
    assert_int_equal(end_open(&ends[0], 0, NO_TIMEOUT), 0);
    assert_int_equal(end_open(&ends[1], 1, NO_TIMEOUT), 0);
    struct gw_tcp_invitation invitation = ends[0].told;
    int listener = bound_socket(&invitation.port);
    assert_int_equal(listen(listener, 16), 0);
    assert_int_equal(end_hear(&ends[1], &invitation), 0);
    turn_until_readable(&ends[1], listener);
    int fd = accept(listener, NULL, NULL);
    uint8_t heard[100];
    turn_until_readable(&ends[1], fd);
    assert_int_equal(recv(fd, heard, sizeof heard, 0), GW_TCP_TOKEN_BYTES);
    assert_int_equal(send(fd, heard, GW_TCP_TOKEN_BYTES, 0), GW_TCP_TOKEN_BYTES);
    turn_until_readable(&ends[1], fd);
    assert_int_equal(recv(fd, heard, sizeof heard, 0), 0);
    assert_int_equal(ends[1].sent, 0);
    close(fd);
    close(listener);
    ends_close(ends);
}

static void bad_notes_and_heads_end_the_link(void **state)
{
    (void)state;
    static const struct gw_tcp_head heads[] = {{.bytes = GW_PAYLOAD_MAX + 1}, {.number = 1}};
    for (size_t i = 0; i < sizeof heads / sizeof heads[0]; i++) {
        struct end end = {0};
        assert_int_equal(end_open(&end, 0, NO_TIMEOUT), 0);
        assert_int_equal(end_hear(&end, &end.told), -EPROTO);
        int fd = visit(&end, end.told.knock, sizeof end.told.knock);
        assert_int_equal(send(fd, &heads[i], sizeof heads[i], 0), sizeof heads[i]);
        end_await_break(&end);
        assert_says(&end, "corrupt");
        close(fd);
        end_close(&end);
    }
    struct end dialer = {0};
    assert_int_equal(end_open(&dialer, 1, NO_TIMEOUT), 0);
    assert_int_equal(
        gw_tcp_driver.hear(dialer.link, &(struct gw_note){.data = "?", .bytes = 1}, &dialer.reason),
        -EPROTO);
    end_close(&dialer);
}

/* ---- Failures ---- */

static void a_closed_port_is_named_at_both_ends(void **state)
{
    (void)state;
    struct end ends[2] = {0};
    assert_int_equal(end_open(&ends[0], 0, SHORT_TIMEOUT), 0);
    assert_int_equal(end_open(&ends[1], 1, SHORT_TIMEOUT), 0);
    struct gw_tcp_invitation invitation = ends[0].told;
    int holder = bound_socket(&invitation.port);
    assert_int_equal(end_hear(&ends[1], &invitation), 0);
    for (size_t i = 0; i < 2; i++) {
        end_await_break(&ends[i]);
        assert_says(&ends[i], "rank 1 got no tcp connection to rank 0 at 127.0.0.1 port");
        assert_says(&ends[i], "GW_PORT_RANGE");
    }
    assert_says(&ends[1], strerror(ECONNREFUSED));
    close(holder);
    ends_close(ends);
}

static void too_few_descriptors_are_named(void **state)
{
    (void)state;
    struct end end = {0};
    struct rlimit limit;
    assert_int_equal(end_open(&end, 0, SHORT_TIMEOUT), 0);
    int fd = visit(&end, end.told.knock, sizeof end.told.knock);
    assert_int_equal(getrlimit(RLIMIT_NOFILE, &limit), 0);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){3, limit.rlim_max}), 0);
    end_await_break(&end);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &limit), 0);
    assert_says(&end, "ulimit -n");
    close(fd);
    end_close(&end);
}

static void open_and_fill(struct end ends[2])
{
    ends[0].sends.mix = TRAFFIC_BULK;
    ends_open(ends, SHORT_TIMEOUT);
    ends_exchange(ends, 1);
    ends[0].sends.frames += 1000;
    for (unsigned turns = 0; !link_of(&ends[0])->out.blocked; turns++) {
        assert_in_range(turns, 0, 1000);
        end_turn(&ends[0]);
    }
}

static void a_peer_that_takes_nothing_breaks_the_link(void **state)
{
    (void)state;
    struct end ends[2] = {0};
    open_and_fill(ends);
    end_await_break(&ends[0]);
    assert_says(&ends[0], "rank 1 took none of the tcp data of rank 0");
    assert_says(&ends[0], "MTU");
    ends_close(ends);
}

static void a_pause_of_both_ends_breaks_nothing(void **state)
{
    (void)state;
    struct end ends[2] = {0};
    open_and_fill(ends);
    for (unsigned pauses = 0; pauses < 2; pauses++) {
        usleep((useconds_t)(1.5 * SHORT_TIMEOUT * 1e6));
        end_turn(&ends[0]);
    }
    ends_exchange(ends, 1);
    ends_close(ends);
}

/* SIGPIPE would end this process. */
static void a_cut_connection_still_delivers_what_came(void **state)
{
    (void)state;
    struct end ends[2] = {{.sends.mix = TRAFFIC_TINY}, {.sends.mix = TRAFFIC_TINY}};
    ends_open(ends, SHORT_TIMEOUT);
    ends_exchange(ends, 1);
    ends[0].expects.frames = ends[1].sends.frames += 5;
    end_turn(&ends[1]);
    end_close(&ends[1]);
    struct gw_tx frame = {.header = (uint8_t[GW_HEADER_BYTES]){0}};
    for (unsigned i = 0; i < 3; i++, usleep(1000)) {
        assert_int_equal(gw_tcp_driver.send(ends[0].link, &frame), 0);
        gw_tcp_driver.flush(ends[0].queue);
    }
    end_await_break(&ends[0]);
    assert_int_equal(ends[0].received, 6);
    assert_says(&ends[0], "was cut");
    end_close(&ends[0]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(frames_of_all_lengths_arrive),
        cmocka_unit_test(short_writes_lose_nothing),
        cmocka_unit_test(a_stream_may_be_cut_anywhere),
        cmocka_unit_test(full_frames_gather_only_while_more_follow),
        cmocka_unit_test(an_idle_link_sets_no_timer),
        cmocka_unit_test(both_families_work),
        cmocka_unit_test(the_listener_keeps_to_the_port_range),
        cmocka_unit_test(strangers_get_nothing_and_delay_nobody),
        cmocka_unit_test(a_stranger_at_the_peers_port_gets_no_frame),
        cmocka_unit_test(bad_notes_and_heads_end_the_link),
        cmocka_unit_test(a_closed_port_is_named_at_both_ends),
        cmocka_unit_test(too_few_descriptors_are_named),
        cmocka_unit_test(a_peer_that_takes_nothing_breaks_the_link),
        cmocka_unit_test(a_pause_of_both_ends_breaks_nothing),
        cmocka_unit_test(a_cut_connection_still_delivers_what_came),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
