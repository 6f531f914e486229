#include "tests/drivers/tcp/ends.h"

#include <netdb.h>
#include <poll.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "drivers/tcp/tcp.h"
#include "engine/core/system.h"

#define PATIENCE (20 * GW_SECOND)

static const struct gw_driver *const tcp = &gw_tcp_driver;

static uint8_t *destination(void *peer, const void *header, uint32_t bytes)
{
    struct end *end = peer;
    assert_null(end->destination);
    assert_memory_equal(header, traffic_frame(&end->expects, end->received).header,
                        GW_HEADER_BYTES);
    return end->destination = end->received % 3 == 2 ? malloc(bytes) : NULL;
}

static bool deliver(void *peer, const struct gw_rx *frame)
{
    struct end *end = peer;
    uint32_t index = end->received++;
    assert_true(traffic_matches(&end->expects, index, frame->header, frame->payload, frame->bytes));
    if (end->destination) {
        assert_true(frame->payload == end->destination && !frame->hold);
        free(end->destination);
        end->destination = NULL;
        end->placed++;
        return false;
    }
    assert_true(frame->hold || frame->bytes < GW_TCP_INBOX_BYTES);
    if (!frame->hold || end->kept.frame.hold)
        return false;
    end->kept.frame = *frame;
    end->kept.index = index;
    end->held++;
    return true;
}

static void release_kept(struct end *end)
{
    const struct gw_rx *frame = &end->kept.frame;
    if (!frame->hold)
        return;
    assert_memory_equal(frame->payload, traffic_frame(&end->expects, end->kept.index).payload,
                        frame->bytes);
    assert_true(tcp->release(end->link, frame->hold));
    end->kept.frame.hold = 0;
}

static void returned(void *peer, void *loan)
{
    assert_ptr_equal(loan, peer);
    ((struct end *)peer)->loans--;
}

static void broken(void *peer, const char *reason)
{
    struct end *end = peer;
    assert_false(end->broken);
    end->broken = true;
    gw_explain(&end->reason, 0, "%s", reason);
}

static void tell(void *peer, const struct gw_note *note)
{
    struct end *end = peer;
    assert_int_equal(note->bytes, sizeof end->told);
    memcpy(&end->told, note->data, note->bytes);
}

static struct gw_buffer *take_buffer(void *lane)
{
    struct gw_buffer *buffer = calloc(1, sizeof *buffer);
    buffer->data = aligned_alloc(64, GW_PAYLOAD_MAX);
    ((struct end *)lane)->buffers++;
    return buffer;
}

static void give_buffer(void *lane, struct gw_buffer *buffer)
{
    ((struct end *)lane)->buffers--;
    free(buffer->data);
    free(buffer);
}

static const struct gw_host host = {.deliver = deliver,
                                    .returned = returned,
                                    .broken = broken,
                                    .tell = tell,
                                    .take_buffer = take_buffer,
                                    .give_buffer = give_buffer,
                                    .destination = destination};

static const char *setting(const void *settings, const char *name)
{
    const struct end *end = settings;
    return strcmp(name, "GW_PORT_RANGE") == 0 && end->port_range ? end->port_range : "";
}

static struct sockaddr_storage parse_address(const char *text)
{
    struct addrinfo *found = NULL;
    struct sockaddr_storage address = {0};
    assert_int_equal(
        getaddrinfo(text, NULL, &(struct addrinfo){.ai_flags = AI_NUMERICHOST}, &found), 0);
    memcpy(&address, found->ai_addr, found->ai_addrlen);
    freeaddrinfo(found);
    return address;
}

int end_open(struct end *end, int rank, double timeout)
{
    const char *address = end->address ? end->address : "127.0.0.1";
    end->config = (struct gw_device_config){
        .rank = rank,
        .lanes = 1,
        .peer_timeout = gw_nanoseconds(timeout),
        .bind_address = parse_address(address),
        .setting = setting,
        .settings = end,
        .own_fd = gw_own_fd,
        .close_fd = gw_close_fd,
    };
    end->sends.seed = (uint64_t)rank;
    struct gw_link_config link = {
        .peer = end, .peer_rank = 1 - rank, .local_address = parse_address(address)};
    struct gw_device *device;
    assert_int_equal(tcp->device_open(&end->config, &device, &end->reason), 0);
    int error = tcp->queue_open(device, 0, &host, end, &end->queue, &end->reason);
    return error ? error : tcp->link_open(end->queue, &link, &end->link, &end->reason);
}

void end_close(struct end *end)
{
    release_kept(end);
    if (end->link)
        tcp->link_close(end->link);
    if (end->queue)
        tcp->queue_close(end->queue);
    free(end->destination);
    assert_int_equal(end->buffers, 0);
    assert_int_equal(end->loans, 0);
}

int end_hear(struct end *end, const struct gw_tcp_invitation *invitation)
{
    return tcp->hear(end->link, &(struct gw_note){.data = invitation, .bytes = sizeof *invitation},
                     &end->reason);
}

/* In the engine's order. Returns whether anything happened. */
static bool turn(struct end *end)
{
    bool worked = tcp->poll(end->queue);
    if (end->received > end->kept.index + 8)
        release_kept(end);
    while (end->sent < end->sends.frames) {
        struct traffic_frame frame = traffic_frame(&end->sends, end->sent);
        struct gw_tx tx = {.header = frame.header,
                           .payload = frame.payload,
                           .bytes = frame.bytes,
                           .loan = frame.lent ? end : NULL};
        if (tcp->send(end->link, &tx) != 0)
            break;
        end->loans += frame.lent;
        end->sent++;
        worked = true;
    }
    if (worked)
        tcp->flush(end->queue);
    return worked;
}

void end_turn(struct end *end)
{
    turn(end);
}

/* A wake-up that the driver loses shows as a sleep until `limit`, or as a broken link. */
static void turn_or_sleep(struct end *ends, size_t count, uint64_t limit)
{
    struct pollfd fds[2];
    uint64_t deadline = limit;
    bool idle = true;
    for (size_t i = 0; i < count; i++) {
        struct gw_sleep sleep = {.fd = -1};
        idle &= !turn(&ends[i]) && tcp->arm(ends[i].queue, &sleep);
        fds[i] = (struct pollfd){.fd = sleep.fd, .events = POLLIN};
        deadline = gw_min(deadline, sleep.deadline);
    }
    if (idle)
        gw_poll_until(fds, count, deadline);
    for (size_t i = 0; i < count; i++)
        tcp->disarm(ends[i].queue);
    assert_true(gw_now() < limit);
}

void end_await_break(struct end *end)
{
    for (uint64_t limit = gw_now() + PATIENCE; !end->broken;)
        turn_or_sleep(end, 1, limit);
}

void ends_open(struct end ends[2], double timeout)
{
    for (int rank = 0; rank < 2; rank++)
        assert_int_equal(end_open(&ends[rank], rank, timeout), 0);
    assert_int_equal(end_hear(&ends[1], &ends[0].told), 0);
}

static bool is_done(const struct end *end)
{
    assert_string_equal(end->broken ? end->reason.text : "", "");
    return end->received == end->expects.frames && end->loans == 0;
}

void ends_exchange(struct end ends[2], uint32_t frames)
{
    for (size_t i = 0; i < 2; i++) {
        ends[i].sends.frames += frames;
        ends[1 - i].expects = ends[i].sends;
    }
    for (uint64_t limit = gw_now() + PATIENCE; !is_done(&ends[0]) || !is_done(&ends[1]);)
        turn_or_sleep(ends, 2, limit);
}

void ends_close(struct end ends[2])
{
    end_close(&ends[0]);
    end_close(&ends[1]);
}
