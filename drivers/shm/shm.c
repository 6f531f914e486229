/* Making and ending queues and links, and mapping what the peer shares. */
#include "drivers/shm/shm.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "drivers/shm/link.h"

#define LINK_BYTES (2 * sizeof(struct shm_end))

static int explain_errno(struct gw_reason *why, const char *what)
{
    int error = errno;
    return gw_explain(why, -error, "the shm driver cannot %s: %s; %s", what, strerror(error),
                      error == EMFILE   ? "raise the limit on open files (ulimit -n)"
                      : error == ENOMEM ? "free some memory, or raise its limit"
                                        : "allow memfd_create and eventfd, or set GW_DRIVER=tcp");
}

static int nonsense(struct gw_reason *why)
{
    return gw_explain(why, -EPROTO,
                      "the peer's shm driver sent a note that makes no sense; run the same "
                      "version of gradwire on all ranks");
}

static int make_link_memory(const struct gw_device_config *config, struct gw_reason *why)
{
    int fd = config->own_fd(memfd_create("gradwire-link", MFD_CLOEXEC | MFD_ALLOW_SEALING));
    if (fd >= 0 && ftruncate(fd, LINK_BYTES) == 0 &&
        fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0)
        return fd;
    int error = explain_errno(why, "make shared memory");
    if (fd >= 0)
        config->close_fd(fd);
    return error;
}

/* Reading past the end of a file raises SIGBUS, so the file must be long enough, for good. */
static int map_sealed(int fd, uint64_t bytes, int protection, void **base, struct gw_reason *why)
{
    struct stat status;
    int seals = fcntl(fd, F_GET_SEALS);
    if (seals < 0 || !(seals & F_SEAL_SHRINK) || fstat(fd, &status) || bytes == 0 ||
        (uint64_t)status.st_size < bytes)
        return nonsense(why);
    *base = mmap(NULL, bytes, protection, MAP_SHARED, fd, 0);
    return *base == MAP_FAILED ? explain_errno(why, "map the peer's memory") : 0;
}

static int attach(struct shm_link *link, int fd, bool lower, struct gw_reason *why)
{
    struct shm_queue *queue = link->queue;
    struct shm_link **links = realloc(queue->links, (queue->link_count + 1) * sizeof(void *));
    if (!links)
        return explain_errno(why, "add a link");
    queue->links = links;
    void *base = NULL;
    int error = map_sealed(fd, LINK_BYTES, PROT_READ | PROT_WRITE, &base, why);
    if (error)
        return error;
    link->ends = base;
    link->ours = &link->ends[lower ? 0 : 1];
    link->theirs = &link->ends[lower ? 1 : 0];
    links[queue->link_count++] = link;
    return 0;
}

static void tell(const struct shm_link *link, struct shm_note note, const int *fds, size_t fd_count)
{
    link->queue->host->tell(link->peer, &(struct gw_note){&note, sizeof note, fds, fd_count});
}

static int shm_check(const struct gw_device_config *config, struct gw_reason *detail)
{
    int fd = make_link_memory(config, detail);
    if (fd < 0)
        return fd;
    config->close_fd(fd);
    return gw_explain(detail, 0, "memfd, between ranks on one host");
}

static int shm_device_open(const struct gw_device_config *config, struct gw_device **device,
                           struct gw_reason *why)
{
    (void)why;
    *device = (struct gw_device *)config;
    return 0;
}

static int shm_queue_open(struct gw_device *device, unsigned index, const struct gw_host *host,
                          void *lane, struct gw_queue **handle, struct gw_reason *why)
{
    (void)index, (void)lane;
    struct shm_queue *queue = calloc(1, sizeof *queue);
    if (!queue)
        return explain_errno(why, "make a queue");
    queue->config = (const struct gw_device_config *)device;
    queue->host = host;
    queue->bell = queue->config->own_fd(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    if (queue->bell < 0) {
        int error = explain_errno(why, "make a doorbell");
        free(queue);
        return error;
    }
    *handle = (struct gw_queue *)queue;
    return 0;
}

static int offer(struct shm_link *link, struct gw_reason *why)
{
    int fd = make_link_memory(link->queue->config, why);
    if (fd < 0)
        return fd;
    int error = attach(link, fd, true, why);
    if (!error)
        tell(link, (struct shm_note){.kind = SHM_OFFER}, (int[]){link->queue->bell, fd}, 2);
    link->queue->config->close_fd(fd);
    return error;
}

static int shm_link_open(struct gw_queue *queue, const struct gw_link_config *config,
                         struct gw_link **handle, struct gw_reason *why)
{
    struct shm_link *link = calloc(1, sizeof *link);
    if (!link)
        return explain_errno(why, "make a link");
    link->queue = (struct shm_queue *)queue;
    link->peer = config->peer;
    link->their_bell = -1;
    int error = link->queue->config->rank < config->peer_rank ? offer(link, why) : 0;
    if (error)
        free(link);
    else
        *handle = (struct gw_link *)link;
    return error;
}

static struct gw_device_name shm_describe(const struct gw_link *link)
{
    (void)link;
    return (struct gw_device_name){"memory"};
}

static int keep_bell(struct shm_link *link, int fd, struct gw_reason *why)
{
    link->their_bell = link->queue->config->own_fd(fcntl(fd, F_DUPFD_CLOEXEC, 0));
    if (link->their_bell < 0)
        return explain_errno(why, "keep the peer's doorbell");
    /* The peer may have gone to sleep when we had no way to wake it. */
    link->wrote = true;
    gw_shm_touch(link);
    return 0;
}

static int accept_offer(struct shm_link *link, const int fds[2], struct gw_reason *why)
{
    int error = attach(link, fds[1], false, why);
    if (!error)
        error = keep_bell(link, fds[0], why);
    if (!error)
        tell(link, (struct shm_note){.kind = SHM_ACCEPT}, &link->queue->bell, 1);
    return error;
}

static int map_region(struct shm_link *link, const struct shm_note *note, int fd,
                      struct gw_reason *why)
{
    if (note->region >= link->mapping_count) {
        struct shm_mapping *grown = realloc(link->mappings, (note->region + 1) * sizeof *grown);
        if (!grown)
            return explain_errno(why, "map the peer's memory");
        link->mappings = grown;
        while (link->mapping_count <= note->region)
            grown[link->mapping_count++] = (struct shm_mapping){0};
    }
    if (link->mappings[note->region].base)
        return nonsense(why);
    void *base = NULL;
    int error = map_sealed(fd, note->bytes, PROT_READ, &base, why);
    if (error)
        return error;
    gw_count_allocation(link->queue->config->allocations);
    link->mappings[note->region] = (struct shm_mapping){base, note->bytes};
    tell(link, (struct shm_note){.kind = SHM_MAPPED, .region = note->region}, NULL, 0);
    return 0;
}

static int shm_hear(struct gw_link *handle, const struct gw_note *heard, struct gw_reason *why)
{
    struct shm_link *link = (struct shm_link *)handle;
    struct shm_note note;
    if (heard->bytes != sizeof note)
        return nonsense(why);
    memcpy(&note, heard->data, sizeof note);
    if (note.region >= GW_REGIONS_MAX)
        return nonsense(why);

    if (note.kind == SHM_OFFER && heard->fd_count == 2 && !link->ends)
        return accept_offer(link, heard->fds, why);
    if (note.kind == SHM_ACCEPT && heard->fd_count == 1 && link->ends && link->their_bell < 0)
        return keep_bell(link, heard->fds[0], why);
    if (note.kind == SHM_REGION && heard->fd_count == 1)
        return map_region(link, &note, heard->fds[0], why);
    if (note.kind == SHM_MAPPED && link->sharing[note.region] == SHM_OFFERED) {
        link->sharing[note.region] = SHM_SHARED;
        link->offers--;
        return 0;
    }
    return nonsense(why);
}

static void detach(struct shm_link *link)
{
    struct shm_queue *queue = link->queue;
    gw_shm_flush((struct gw_queue *)queue);
    /* Before any loan goes back, so that a reader knows to distrust what it is reading. */
    atomic_store(&link->ours->closed, 1);
    atomic_thread_fence(memory_order_seq_cst);
    for (size_t i = 0; i < queue->link_count; i++)
        if (queue->links[i] == link)
            queue->links[i] = queue->links[--queue->link_count];
    munmap(link->ends, LINK_BYTES);
}

static void shm_link_close(struct gw_link *handle)
{
    struct shm_link *link = (struct shm_link *)handle;
    if (link->ends)
        detach(link);
    for (uint32_t i = 0; i < link->loan_capacity; i++)
        if (link->loans[i])
            link->queue->host->returned(link->peer, link->loans[i]);
    for (size_t i = 0; i < link->mapping_count; i++)
        if (link->mappings[i].base)
            munmap((void *)link->mappings[i].base, link->mappings[i].bytes);
    if (link->their_bell >= 0)
        link->queue->config->close_fd(link->their_bell);
    free(link->mappings);
    free(link->releases);
    free(link->free_loans);
    free(link->loans);
    free(link);
}

static void shm_queue_close(struct gw_queue *handle)
{
    struct shm_queue *queue = (struct shm_queue *)handle;
    queue->config->close_fd(queue->bell);
    free(queue->links);
    free(queue);
}

static void shm_device_close(struct gw_device *device)
{
    (void)device;
}

const struct gw_driver gw_shm_driver = {
    .abi = GW_DRIVER_ABI,
    .name = "shm",
    .send = gw_shm_send,
    .flush = gw_shm_flush,
    .poll = gw_shm_poll,
    .release = gw_shm_release,
    .arm = gw_shm_arm,
    .disarm = gw_shm_disarm,
    .check = shm_check,
    .device_open = shm_device_open,
    .queue_open = shm_queue_open,
    .link_open = shm_link_open,
    .describe = shm_describe,
    .hear = shm_hear,
    .link_close = shm_link_close,
    .queue_close = shm_queue_close,
    .device_close = shm_device_close,
    .prepare = gw_shm_prepare,
};
