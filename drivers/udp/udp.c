#include "drivers/udp/udp.h"

#include <errno.h>
#include <netinet/udp.h>
#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

#include "drivers/interface.h"
#include "drivers/ports.h"
#include "drivers/udp/address.h"

enum {
    SOCKET_BUFFER_BYTES = 4 << 20,
    RX_MESSAGES = 8,
    RX_MESSAGE_BYTES = 64 * 1024,
    TX_MESSAGES = 64,
    TX_BYTES = 192 * 1024,
    BATCH_PACKETS_MAX = 64, /* the limit of segmentation offload in older kernels */
    BATCH_BYTES_MAX = 65000,
};

struct device {
    const struct gw_device_config *config;
    union gw_udp_address bound;
};

struct control {
    alignas(struct cmsghdr) uint8_t bytes[CMSG_SPACE(sizeof(int))];
};

/* One packet, or several for one peer that the kernel or the NIC cuts apart. */
struct batch {
    union gw_udp_address to;
    struct iovec data;
    struct control control;
    size_t packet_bytes;
    unsigned packets;
    uint64_t connection;
};

struct queue {
    struct gw_datagram_queue base;
    const struct device *device;
    int fd;
    uint16_t port;
    bool batching;
    int send_error; /* the latest, to explain a silence */

    unsigned tx_sent, tx_count;
    size_t tx_used;
    struct batch batches[TX_MESSAGES];
    struct mmsghdr tx[TX_MESSAGES];

    struct iovec rx_data[RX_MESSAGES];
    struct control rx_control[RX_MESSAGES];
    struct mmsghdr rx[RX_MESSAGES];

    uint8_t tx_bytes[TX_BYTES];
    uint8_t rx_bytes[RX_MESSAGES][RX_MESSAGE_BYTES];
};

struct link {
    struct gw_datagram_link base;
    union gw_udp_address to;
};

/* ---- Sending ---- */

static void describe_batch(struct batch *batch, struct msghdr *message)
{
    *message = (struct msghdr){
        .msg_name = &batch->to,
        .msg_namelen = gw_udp_address_bytes(&batch->to),
        .msg_iov = &batch->data,
        .msg_iovlen = 1,
    };
    if (batch->packets == 1)
        return;
    uint16_t packet_bytes = (uint16_t)batch->packet_bytes;
    message->msg_control = batch->control.bytes;
    message->msg_controllen = CMSG_SPACE(sizeof packet_bytes);
    struct cmsghdr *option = CMSG_FIRSTHDR(message);
    option->cmsg_level = SOL_UDP;
    option->cmsg_type = UDP_SEGMENT;
    option->cmsg_len = CMSG_LEN(sizeof packet_bytes);
    memcpy(CMSG_DATA(option), &packet_bytes, sizeof packet_bytes);
}

/* What the kernel refuses is lost like any other packet, and the protocol sends it again. */
static void drop_refused(struct queue *queue, int error)
{
    bool offload_failed = error == EIO || error == EINVAL || error == EMSGSIZE;
    if (queue->batches[queue->tx_sent++].packets > 1 && offload_failed)
        queue->batching = false;
    else
        queue->send_error = error;
}

static bool transmit(struct gw_datagram_queue *base)
{
    struct queue *queue = (struct queue *)base;
    for (unsigned i = queue->tx_sent; i < queue->tx_count; i++)
        describe_batch(&queue->batches[i], &queue->tx[i].msg_hdr);
    while (queue->tx_sent < queue->tx_count) {
        int sent = sendmmsg(queue->fd, queue->tx + queue->tx_sent, queue->tx_count - queue->tx_sent,
                            MSG_NOSIGNAL);
        if (sent > 0)
            queue->tx_sent += (unsigned)sent;
        else if (errno == EAGAIN || errno == EINTR)
            return true;
        else
            drop_refused(queue, errno);
    }
    queue->tx_sent = queue->tx_count = 0;
    queue->tx_used = 0;
    return false;
}

static uint8_t *reserve(struct gw_datagram_link *link)
{
    struct queue *queue = (struct queue *)link->queue;
    bool full = queue->tx_count == TX_MESSAGES ||
                queue->tx_used + link->connection.config.packet_bytes > TX_BYTES;
    if (full && transmit(&queue->base))
        return NULL;
    return queue->tx_bytes + queue->tx_used;
}

/* All packets of a batch are of one length, except that the last may be shorter. */
static bool can_join(const struct batch *batch, const struct gw_datagram_link *link, size_t bytes)
{
    return batch->connection == link->mine.connection &&
           !(link->peer.address.flags & GW_DG_UNBATCHED) && bytes <= batch->packet_bytes &&
           batch->data.iov_len == batch->packets * batch->packet_bytes &&
           batch->packets < BATCH_PACKETS_MAX && batch->data.iov_len + bytes <= BATCH_BYTES_MAX;
}

static void commit(struct gw_datagram_link *link, size_t bytes)
{
    struct queue *queue = (struct queue *)link->queue;
    if (!queue->batching || queue->tx_count == queue->tx_sent ||
        !can_join(&queue->batches[queue->tx_count - 1], link, bytes)) {
        queue->batches[queue->tx_count++] = (struct batch){
            .to = ((struct link *)link)->to,
            .data.iov_base = queue->tx_bytes + queue->tx_used,
            .packet_bytes = bytes,
            .connection = link->mine.connection,
        };
    }
    struct batch *batch = &queue->batches[queue->tx_count - 1];
    batch->packets++;
    batch->data.iov_len += bytes;
    queue->tx_used += bytes;
}

/* ---- Receiving ---- */

static void take_message(struct queue *queue, struct mmsghdr *message, uint64_t now)
{
    const uint8_t *data = message->msg_hdr.msg_iov->iov_base;
    size_t bytes = message->msg_len;
    int coalesced = 0;
    const struct cmsghdr *option = CMSG_FIRSTHDR(&message->msg_hdr);
    if (option && option->cmsg_level == SOL_UDP && option->cmsg_type == UDP_GRO)
        memcpy(&coalesced, CMSG_DATA(option), sizeof coalesced);
    message->msg_hdr.msg_controllen = sizeof(struct control);

    size_t step = coalesced > 0 ? (size_t)coalesced : bytes;
    for (size_t at = 0; at < bytes; at += step)
        gw_datagram_input(&queue->base, data + at, gw_dg_min(step, bytes - at), now);
}

static bool poll_queue(struct gw_queue *opaque)
{
    struct queue *queue = (struct queue *)opaque;
    int count = recvmmsg(queue->fd, queue->rx, RX_MESSAGES, 0, NULL);
    uint64_t now = gw_now();
    for (int i = 0; i < count; i++)
        take_message(queue, &queue->rx[i], now);
    return gw_datagram_serve(&queue->base, now) || count > 0;
}

static bool arm(struct gw_queue *opaque, struct gw_sleep *sleep)
{
    struct queue *queue = (struct queue *)opaque;
    sleep->fd = queue->fd;
    return gw_datagram_arm(&queue->base, &sleep->deadline);
}

static void disarm(struct gw_queue *queue)
{
    (void)queue;
}

/* ---- Links ---- */

static int aim(struct gw_datagram_link *link, struct gw_reason *why)
{
    const union gw_udp_address *bound = &((struct queue *)link->queue)->device->bound;
    union gw_udp_address local = *bound;
    if (gw_udp_is_wildcard(bound))
        memcpy(&local, &link->config.local_address, sizeof local);
    uint32_t scope = local.any.sa_family == AF_INET6 ? local.v6.sin6_scope_id : 0;
    if (gw_udp_import(&link->peer.address, bound->any.sa_family, scope, &((struct link *)link)->to))
        return 0;
    return gw_explain(why, -EAFNOSUPPORT,
                      "rank %d is at the IPv6 address %s, and this rank uses IPv4; set "
                      "GW_UDP_ADDRESS to one family on both",
                      link->config.peer_rank, gw_datagram_address_text(&link->peer.address).text);
}

static int route(struct gw_datagram_link *link, struct gw_reason *why)
{
    const struct queue *queue = (struct queue *)link->queue;
    const struct gw_device_config *config = queue->base.config;
    int error = aim(link, why);
    if (error)
        return error;
    union gw_udp_address source = {0};
    unsigned mtu = 0;
    error =
        gw_udp_find_route(config, &queue->device->bound, &((struct link *)link)->to, &source, &mtu);
    if (error)
        return gw_explain(why, error,
                          "no route from %s to rank %d at %s: %s; set GW_UDP_ADDRESS to an address "
                          "of this host that reaches it",
                          gw_datagram_address_text(&link->mine.address).text,
                          link->config.peer_rank,
                          gw_datagram_address_text(&link->peer.address).text, strerror(-error));
    link->mine.address = gw_udp_export(&source);
    link->mine.address.port = queue->port;

    unsigned limit = gw_datagram_mtu_setting(config);
    mtu = gw_dg_min(mtu, limit ? limit : UINT16_MAX);
    mtu -= link->mine.address.flags & GW_DG_IPV6 ? GW_IPV6_UDP_BYTES : GW_IPV4_UDP_BYTES;
    /* Loopback allows packets so long that a small socket buffer would hold only a few. */
    link->mine.packet_bytes = gw_dg_min(mtu, gw_dg_max(queue->base.capacity / 16, 9000));
    return 0;
}

static void advise(struct gw_datagram_link *link, struct gw_reason *advice)
{
    int error = ((struct queue *)link->queue)->send_error;
    if (error)
        gw_explain(advice, 0, "sending failed with \"%s\": check the route and the firewall",
                   strerror(error));
    else
        gw_explain(advice, 0, "check that it runs, and that no firewall drops UDP between ranks");
}

static const struct gw_wire wire = {"udp", route, aim, reserve, commit, transmit, advise};

static int link_open(struct gw_queue *opaque, const struct gw_link_config *config,
                     struct gw_link **link, struct gw_reason *why)
{
    struct queue *queue = (struct queue *)opaque;
    union gw_udp_address local = queue->device->bound;
    if (gw_udp_is_wildcard(&local) && config->local_address.ss_family != AF_UNIX)
        memcpy(&local, &config->local_address, sizeof local);
    struct gw_dg_address address = gw_udp_export(&local);
    address.port = queue->port;
    return gw_datagram_link_open(&queue->base, config, &address, sizeof(struct link), link, why);
}

/*
 * The peer's own address is not known yet. With one of its own the driver may be on another network
 * than the control connection, unless that address is on the loopback, as on a routed host.
 */
static struct gw_device_name describe(const struct gw_link *opaque)
{
    const struct gw_datagram_link *link = (const struct gw_datagram_link *)opaque;
    const struct sockaddr *peer = (const struct sockaddr *)&link->config.peer_address;
    bool follows_control = gw_udp_is_wildcard(&((const struct queue *)link->queue)->device->bound);
    union gw_udp_address local;
    gw_udp_import(&link->mine.address, AF_INET6, 0, &local);
    struct gw_device_name name = gw_interface_between(&local.any, follows_control ? peer : NULL);
    return strcmp(name.text, "lo") == 0 ? gw_interface_between(&local.any, peer) : name;
}

/* ---- Queues and devices ---- */

static int open_socket(const struct device *device, struct gw_reason *why)
{
    union gw_udp_address address = device->bound;
    int fd = gw_socket_in_range(device->config, SOCK_DGRAM, &address.any, "GW_UDP_ADDRESS", why);
    if (fd < 0)
        return fd;
    setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &(int){SOCKET_BUFFER_BYTES}, sizeof(int));
    setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &(int){SOCKET_BUFFER_BYTES}, sizeof(int));
    return fd;
}

/* The kernel doubles what it grants, to cover its own overhead. */
static size_t receive_buffer_bytes(int fd)
{
    int bytes = 0;
    getsockopt(fd, SOL_SOCKET, SO_RCVBUF, &bytes, &(socklen_t){sizeof bytes});
    return (size_t)bytes / 2;
}

static int queue_open(struct gw_device *opaque, unsigned index, const struct gw_host *host,
                      void *lane, struct gw_queue **result, struct gw_reason *why)
{
    const struct device *device = (struct device *)opaque;
    int fd = open_socket(device, why);
    if (fd < 0)
        return fd;
    struct queue *queue = calloc(1, sizeof *queue);
    if (!queue) {
        device->config->close_fd(fd);
        return gw_explain(why, -ENOMEM, "out of memory for the UDP queue of lane %u", index);
    }
    queue->base = (struct gw_datagram_queue){
        .wire = &wire,
        .config = device->config,
        .host = host,
        .lane = lane,
        /* Read packets stay charged to the socket until they make up a quarter of it. */
        .capacity = receive_buffer_bytes(fd) / 4 * 3,
    };
    queue->device = device;
    queue->fd = fd;
    union gw_udp_address local = {0};
    getsockname(fd, &local.any, &(socklen_t){sizeof local});
    queue->port = gw_udp_export(&local).port;
    queue->batching = setsockopt(fd, SOL_UDP, UDP_SEGMENT, &(int){0}, sizeof(int)) == 0;
    setsockopt(fd, SOL_UDP, UDP_GRO, &(int){1}, sizeof(int));

    for (size_t i = 0; i < RX_MESSAGES; i++) {
        queue->rx_data[i] = (struct iovec){queue->rx_bytes[i], RX_MESSAGE_BYTES};
        queue->rx[i].msg_hdr = (struct msghdr){
            .msg_iov = &queue->rx_data[i],
            .msg_iovlen = 1,
            .msg_control = queue->rx_control[i].bytes,
            .msg_controllen = sizeof(struct control),
        };
    }
    *result = (struct gw_queue *)queue;
    return 0;
}

static void queue_close(struct gw_queue *opaque)
{
    struct queue *queue = (struct queue *)opaque;
    queue->base.config->close_fd(queue->fd);
    gw_datagram_queue_close(&queue->base);
    free(queue);
}

static int check(const struct gw_device_config *config, struct gw_reason *detail)
{
    struct device device = {.config = config};
    int error = gw_udp_bind_address(config, &device.bound, detail);
    int fd = error ? error : open_socket(&device, detail);
    if (fd < 0)
        return fd;
    size_t bytes = receive_buffer_bytes(fd);
    config->close_fd(fd);
    return gw_explain(
        detail, 0, "kernel sockets with %zu KiB to receive into%s", bytes / 1024,
        bytes < SOCKET_BUFFER_BYTES ? "; for more speed: sysctl net.core.rmem_max=4194304" : "");
}

static int device_open(const struct gw_device_config *config, struct gw_device **result,
                       struct gw_reason *why)
{
    union gw_udp_address bound;
    int error = gw_udp_bind_address(config, &bound, why);
    if (error)
        return error;
    struct device *device = malloc(sizeof *device);
    if (!device)
        return gw_explain(why, -ENOMEM, "out of memory for the udp driver");
    *device = (struct device){config, bound};
    *result = (struct gw_device *)device;
    return 0;
}

static void device_close(struct gw_device *device)
{
    free(device);
}

const struct gw_driver gw_udp_driver = {
    .abi = GW_DRIVER_ABI,
    .name = "udp",
    .reads_any_memory = true,
    .send = gw_datagram_send,
    .flush = gw_datagram_flush,
    .poll = poll_queue,
    .release = gw_datagram_release,
    .arm = arm,
    .disarm = disarm,
    .check = check,
    .device_open = device_open,
    .queue_open = queue_open,
    .link_open = link_open,
    .describe = describe,
    .hear = gw_datagram_hear,
    .link_close = gw_datagram_link_close,
    .queue_close = queue_close,
    .device_close = device_close,
    .measure = gw_datagram_measure,
};
