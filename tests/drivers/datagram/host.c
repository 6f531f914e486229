#include "tests/drivers/datagram/host.h"

#include <dlfcn.h>
#include <errno.h>
#include <netdb.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

static bool deliver(void *peer, const struct gw_rx *frame)
{
    struct host *host = peer;
    assert_true(traffic_matches(&host->expects, host->received++, frame->header, frame->payload,
                                frame->bytes));
    assert_int_equal((uintptr_t)frame->payload % 64, 0);
    assert_true(frame->hold || frame->bytes == 0);
    return false;
}

static void returned(void *peer, void *loan)
{
    struct host *host = peer;
    assert_ptr_equal(loan, host);
    host->loans--;
}

static void broken(void *peer, const char *reason)
{
    struct host *host = peer;
    assert_false(host->broken);
    host->broken = true;
    gw_explain(&host->reason, 0, "%s", reason);
}

static void tell(void *peer, const struct gw_note *note)
{
    struct host *host = peer;
    assert_in_range(host->told_count, 0, GW_DG_READY - 1);
    assert_int_equal(note->bytes, sizeof host->told[0]);
    memcpy(&host->told[host->told_count++], note->data, note->bytes);
}

static struct gw_buffer *take_buffer(void *lane)
{
    struct gw_buffer *buffer = calloc(1, sizeof *buffer);
    buffer->data = aligned_alloc(64, GW_PAYLOAD_MAX);
    ((struct host *)lane)->buffers++;
    return buffer;
}

static void give_buffer(void *lane, struct gw_buffer *buffer)
{
    ((struct host *)lane)->buffers--;
    free(buffer->data);
    free(buffer);
}

static uint8_t *no_destination(void *peer, const void *header, uint32_t bytes)
{
    (void)peer, (void)header, (void)bytes;
    return NULL;
}

static const struct gw_host calls = {
    deliver, returned, broken, tell, take_buffer, give_buffer, no_destination,
};

static const char *setting(const void *settings, const char *name)
{
    size_t length = strlen(name);
    for (const char *const *row = settings; row && *row; row++) {
        if (strncmp(*row, name, length) == 0 && (*row)[length] == '=')
            return *row + length + 1;
    }
    return strcmp(name, "GW_DPDK_UDP_PORT") == 0 ? "47800" : "";
}

static void ignore_log(enum gw_log_level level, const char *format, ...)
{
    (void)level;
    (void)format;
}

static int own_fd(int fd)
{
    return fd;
}

static void close_fd(int fd)
{
    close(fd);
}

static struct sockaddr_storage parse_address(const char *text)
{
    struct addrinfo hints = {.ai_flags = AI_NUMERICHOST};
    struct addrinfo *found = NULL;
    struct sockaddr_storage address = {0};
    assert_int_equal(getaddrinfo(text, NULL, &hints, &found), 0);
    memcpy(&address, found->ai_addr, found->ai_addrlen);
    freeaddrinfo(found);
    return address;
}

const struct gw_driver *host_load(const char *path)
{
    const struct gw_driver *(*entry)(void) = NULL;
    void *module = dlopen(path, RTLD_NOW | RTLD_GLOBAL);
    if (module)
        *(void **)&entry = dlsym(module, GW_MODULE_ENTRY);
    if (!entry) {
        fprintf(stderr, "%s\n", dlerror());
        exit(1);
    }
    return entry();
}

int host_open(struct host *host, double timeout)
{
    const char *bind_to = host->bind_to ? host->bind_to : "127.0.0.1";
    host->config = (struct gw_device_config){
        .lanes = 1,
        .peer_timeout = (uint64_t)(timeout * 1e9),
        .bind_address = parse_address(bind_to),
        .setting = setting,
        .settings = host->settings,
        .log = ignore_log,
        .own_fd = own_fd,
        .close_fd = close_fd,
    };
    struct gw_link_config link = {
        .peer = host,
        .peer_rank = 7,
        .local_address = parse_address(host->control_address ? host->control_address : bind_to),
    };
    const struct gw_driver *driver = host->driver;
    int error = driver->device_open(&host->config, &host->device, &host->reason);
    if (!error)
        error = driver->queue_open(host->device, 0, &calls, host, &host->queue, &host->reason);
    if (!error)
        error = driver->link_open(host->queue, &link, &host->link, &host->reason);
    return error;
}

void host_close(struct host *host)
{
    if (host->link)
        host->driver->link_close(host->link);
    if (host->queue)
        host->driver->queue_close(host->queue);
    if (host->device)
        host->driver->device_close(host->device);
    assert_int_equal(host->buffers, 0);
    assert_int_equal(host->loans, 0);
}

static int pass_note(const struct host *from, struct host *to, size_t index)
{
    struct gw_note note = {.data = &from->told[index], .bytes = sizeof from->told[index]};
    return to->driver->hear(to->link, &note, &to->reason);
}

int host_connect(struct host *first, struct host *second)
{
    int error = 0;
    for (size_t i = 0; !error && i < GW_DG_READY; i++) {
        while (first->told_count <= i || second->told_count <= i) {
            host_turn(first);
            host_turn(second);
            if (first->broken || second->broken)
                return -ETIMEDOUT;
        }
        error = pass_note(first, second, i);
        if (!error)
            error = pass_note(second, first, i);
    }
    return error;
}

void host_turn(struct host *host)
{
    while (host->sent < host->sends.frames) {
        struct traffic_frame frame = traffic_frame(&host->sends, host->sent);
        struct gw_tx tx = {frame.header, frame.payload, frame.bytes,
                           .loan = frame.lent ? host : NULL};
        if (host->driver->send(host->link, &tx) != 0)
            break;
        host->loans += frame.lent;
        host->sent++;
    }
    host->driver->flush(host->queue);
    host->driver->poll(host->queue);
}

static bool is_done(const struct host *host)
{
    return host->received == host->expects.frames && host->loans == 0;
}

bool host_exchange(struct host *first, struct host *second, uint32_t frames)
{
    first->sends.seed = 1;
    first->sends.frames += frames;
    second->sends.frames += frames;
    first->expects = second->sends;
    second->expects = first->sends;
    while (!is_done(first) || !is_done(second)) {
        host_turn(first);
        host_turn(second);
        if (first->broken || second->broken)
            return false;
    }
    return true;
}

uint32_t host_packet_bytes(const struct host *host)
{
    return ((const struct gw_datagram_link *)host->link)->connection.config.packet_bytes;
}
