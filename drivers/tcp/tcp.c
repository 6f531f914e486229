/* Making and ending queues and links, polling and sleeping. */
#include "drivers/tcp/tcp.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>

#include "drivers/interface.h"
#include "drivers/tcp/link.h"

enum {
    EVENTS_PER_POLL = 64,
    BLIND_POLLS_MAX = 1024,
};

/* ---- Polling and sleeping ---- */

static bool serve(struct gw_tcp_link *link, uint32_t events)
{
    if (link->state != GW_TCP_OPEN)
        return gw_tcp_go_on_dialing(link);
    bool has_room = events & EPOLLOUT;
    if (has_room)
        gw_tcp_set_blocked(link, false);
    return (events != EPOLLOUT && gw_tcp_receive(link)) || has_room;
}

static bool serve_events(struct gw_tcp_queue *queue)
{
    struct epoll_event events[EVENTS_PER_POLL];
    int count = epoll_wait(queue->events, events, EVENTS_PER_POLL, 0);
    bool worked = false;
    for (int i = 0; i < count; i++) {
        if (events[i].data.ptr)
            worked |= serve(events[i].data.ptr, events[i].events);
        else
            queue->has_callers = true;
    }
    return worked;
}

/* With one link, reading it unasked saves a system call for each frame; with none, all of them. */
static bool serve_sockets(struct gw_tcp_queue *queue)
{
    struct gw_tcp_link *only = queue->links;
    if (only && (only->next || only->state != GW_TCP_OPEN || only->out.blocked))
        return serve_events(queue);
    if (only && gw_tcp_receive(only))
        return true;
    if (queue->blind_polls-- > 0)
        return false;
    queue->blind_polls = BLIND_POLLS_MAX;
    return serve_events(queue);
}

static bool tcp_poll(struct gw_queue *handle)
{
    struct gw_tcp_queue *queue = (struct gw_tcp_queue *)handle;
    queue->is_turning = true;
    bool worked = gw_tcp_retire(queue);
    worked |= serve_sockets(queue);
    if (queue->has_callers)
        worked |= gw_tcp_admit(queue);
    if (queue->next_tick != GW_NEVER && gw_now() >= queue->next_tick)
        worked |= gw_tcp_tick(queue);
    return worked;
}

static bool tcp_arm(struct gw_queue *handle, struct gw_sleep *sleep)
{
    struct gw_tcp_queue *queue = (struct gw_tcp_queue *)handle;
    queue->is_turning = false;
    gw_tcp_flush(handle);
    *sleep = (struct gw_sleep){.fd = queue->events, .deadline = queue->next_tick};
    queue->blind_polls = 0;
    return !queue->has_callers && !gw_tcp_can_retire(queue);
}

static void tcp_disarm(struct gw_queue *queue)
{
    (void)queue;
}

/* ---- Links ---- */

static int tcp_link_open(struct gw_queue *handle, const struct gw_link_config *config,
                         struct gw_link **opened, struct gw_reason *why)
{
    struct gw_tcp_queue *queue = (struct gw_tcp_queue *)handle;
    struct gw_tcp_link *link = calloc(1, sizeof *link);
    if (!link)
        return gw_explain(why, -ENOMEM, "out of memory for a link to rank %d", config->peer_rank);
    link->queue = queue;
    link->config = *config;
    link->state = GW_TCP_AWAITS_INVITATION;
    link->fd = -1;
    link->next = queue->links;
    queue->links = link;
    if (queue->config->rank < config->peer_rank)
        gw_tcp_invite(link);
    gw_tcp_watch(link);
    *opened = (struct gw_link *)link;
    return 0;
}

static struct gw_device_name tcp_describe(const struct gw_link *handle)
{
    const struct gw_tcp_link *link = (const struct gw_tcp_link *)handle;
    union gw_tcp_address own = gw_tcp_own_address(link);
    return gw_interface_between(&own.any, (const struct sockaddr *)&link->config.peer_address);
}

static void tcp_link_close(struct gw_link *handle)
{
    struct gw_tcp_link *link = (struct gw_tcp_link *)handle;
    struct gw_tcp_queue *queue = link->queue;
    gw_tcp_hang_up(link);
    gw_tcp_drop_outbox(link);
    if (link->in.buffer)
        queue->host->give_buffer(queue->lane, link->in.buffer);
    struct gw_tcp_link **place = &queue->links;
    while (*place != link)
        place = &(*place)->next;
    *place = link->next;
    free(link);
}

/* ---- Queues and devices ---- */

static int start_queue(struct gw_tcp_queue *queue, struct gw_reason *why)
{
    queue->next_tick = GW_NEVER;
    queue->events = queue->config->own_fd(epoll_create1(EPOLL_CLOEXEC));
    if (queue->events < 0) {
        int error = errno;
        return gw_explain(why, -error, "cannot make an epoll set: %s; check ulimit -n",
                          strerror(error));
    }
    int error = gw_tcp_listen(queue, why);
    if (error)
        queue->config->close_fd(queue->events);
    return error;
}

static void stop_queue(struct gw_tcp_queue *queue)
{
    gw_tcp_stop_listening(queue);
    queue->config->close_fd(queue->events);
}

static int tcp_queue_open(struct gw_device *device, unsigned index, const struct gw_host *host,
                          void *lane, struct gw_queue **opened, struct gw_reason *why)
{
    struct gw_tcp_queue *queue = malloc(sizeof *queue);
    if (!queue)
        return gw_explain(why, -ENOMEM, "out of memory for the tcp queue of lane %u", index);
    *queue = (struct gw_tcp_queue){
        .config = (const struct gw_device_config *)device, .host = host, .lane = lane};
    int error = start_queue(queue, why);
    if (error)
        free(queue);
    else
        *opened = (struct gw_queue *)queue;
    return error;
}

static void tcp_queue_close(struct gw_queue *queue)
{
    stop_queue((struct gw_tcp_queue *)queue);
    free(queue);
}

static int tcp_check(const struct gw_device_config *config, struct gw_reason *detail)
{
    struct gw_tcp_queue queue = {.config = config};
    int error = start_queue(&queue, detail);
    if (error)
        return error;
    stop_queue(&queue);
    return gw_explain(detail, 0, "kernel sockets, on any network");
}

static int tcp_device_open(const struct gw_device_config *config, struct gw_device **device,
                           struct gw_reason *why)
{
    (void)why;
    *device = (struct gw_device *)config;
    return 0;
}

static void tcp_device_close(struct gw_device *device)
{
    (void)device;
}

const struct gw_driver gw_tcp_driver = {
    .abi = GW_DRIVER_ABI,
    .name = "tcp",
    .reads_any_memory = true,
    .send = gw_tcp_send,
    .flush = gw_tcp_flush,
    .poll = tcp_poll,
    .release = gw_tcp_release,
    .arm = tcp_arm,
    .disarm = tcp_disarm,
    .check = tcp_check,
    .device_open = tcp_device_open,
    .queue_open = tcp_queue_open,
    .link_open = tcp_link_open,
    .describe = tcp_describe,
    .hear = gw_tcp_hear,
    .link_close = tcp_link_close,
    .queue_close = tcp_queue_close,
    .device_close = tcp_device_close,
    .measure = gw_tcp_measure,
};
