/* A driver that keeps what is sent, and checks that the engine gives back what it holds. */
#include <stdlib.h>

#include "tests/fuzz/stage.h"

enum {
    SENT_MAX = 256
};

struct link {
    void *peer; /* NULL while it is closed */
    unsigned holds;
};

struct sent {
    struct stage_frame frame;
    void *loan;
};

unsigned stage_habits;

static const struct gw_host *host;
static struct link links[STAGE_RANKS_MAX];
static struct sent sent[SENT_MAX];
static size_t sent_count;
static uint32_t latest_channel;

static uint8_t *copy_of(const void *data, size_t bytes)
{
    uint8_t *copy = bytes ? malloc(bytes) : NULL;
    FUZZ_CHECK(copy || bytes == 0);
    return copy ? memcpy(copy, data, bytes) : NULL;
}

bool stage_is_linked(int rank)
{
    return links[rank].peer != NULL;
}

const struct stage_frame *stage_oldest(void)
{
    return sent_count ? &sent[0].frame : NULL;
}

static void drop(size_t index)
{
    struct sent gone = sent[index];
    memmove(sent + index, sent + index + 1, (--sent_count - index) * sizeof *sent);
    if (gone.loan)
        host->returned(links[gone.frame.rank].peer, gone.loan);
    else
        free((void *)gone.frame.payload);
}

void stage_drop_oldest(void)
{
    drop(0);
}

uint32_t stage_latest_channel(void)
{
    return latest_channel;
}

void stage_deliver(const struct stage_frame *frame)
{
    struct link *link = &links[frame->rank];
    if (!link->peer)
        return;
    uint8_t *payload = copy_of(frame->payload, frame->bytes);
    uintptr_t hold = stage_habits & HABIT_COPIES ? 0 : (uintptr_t)payload;
    const void *place = payload ? (const void *)payload : &frame->header + 1;
    uint8_t *destination =
        payload && !hold ? host->destination(link->peer, &frame->header, frame->bytes) : NULL;
    if (destination)
        place = memcpy(destination, payload, frame->bytes);
    bool kept =
        host->deliver(link->peer, &(struct gw_rx){&frame->header, place, frame->bytes, hold});
    FUZZ_CHECK(hold || !kept);
    link->holds += kept;
    if (!kept)
        free(payload);
}

static int send_frame(struct gw_link *handle, const struct gw_tx *tx)
{
    FUZZ_CHECK(tx->bytes <= (tx->target ? GW_PLACED_MAX : tx->loan ? GW_PAYLOAD_MAX : GW_COPY_MAX));
    if (sent_count == SENT_MAX || stage_habits & HABIT_IS_FULL)
        return -EAGAIN;
    struct stage_frame frame = {.rank = (int)((struct link *)handle - links),
                                .payload = tx->loan ? tx->payload : copy_of(tx->payload, tx->bytes),
                                .bytes = tx->target ? 0 : tx->bytes};
    memcpy(&frame.header, tx->header, sizeof frame.header);
    latest_channel = frame.header.channel;
    sent[sent_count++] = (struct sent){frame, tx->loan};
    return 0;
}

static bool release(struct gw_link *handle, uintptr_t hold)
{
    FUZZ_CHECK(((struct link *)handle)->holds-- > 0);
    void *payload;
    memcpy((void *)&payload, &hold, sizeof hold);
    free(payload);
    return !(stage_habits & HABIT_TAKES_BACK);
}

static bool flush(struct gw_queue *queue)
{
    (void)queue;
    return false;
}

static bool poll_queue(struct gw_queue *queue)
{
    (void)queue;
    return stage_act();
}

static bool arm(struct gw_queue *queue, struct gw_sleep *sleep)
{
    (void)queue, (void)sleep;
    stage_note_waiting();
    return false;
}

static void leave_queue(struct gw_queue *queue)
{
    (void)queue;
}

static int device_open(const struct gw_device_config *config, struct gw_device **device,
                       struct gw_reason *why)
{
    (void)why;
    *device = (struct gw_device *)config;
    return 0;
}

static void device_close(struct gw_device *device)
{
    (void)device;
    FUZZ_CHECK(sent_count == 0);
}

static int queue_open(struct gw_device *device, unsigned index, const struct gw_host *engine,
                      void *lane, struct gw_queue **queue, struct gw_reason *why)
{
    (void)index, (void)lane, (void)why;
    host = engine;
    stage_habits = latest_channel = 0;
    *queue = (struct gw_queue *)device;
    return 0;
}

static int link_open(struct gw_queue *queue, const struct gw_link_config *config,
                     struct gw_link **link, struct gw_reason *why)
{
    (void)queue, (void)why;
    FUZZ_CHECK(!stage_is_linked(config->peer_rank));
    links[config->peer_rank].peer = config->peer;
    *link = (struct gw_link *)&links[config->peer_rank];
    return 0;
}

static struct gw_device_name describe(const struct gw_link *link)
{
    (void)link;
    return (struct gw_device_name){"stage"};
}

static int hear(struct gw_link *link, const struct gw_note *note, struct gw_reason *why)
{
    (void)link;
    FUZZ_CHECK(note->bytes <= GW_NOTE_MAX);
    return note->bytes % 2 ? gw_explain(why, -EPROTO, "an odd note") : 0;
}

static void link_close(struct gw_link *handle)
{
    struct link *link = (struct link *)handle;
    FUZZ_CHECK(link->holds == 0);
    for (size_t i = sent_count; i-- > 0;)
        if (sent[i].frame.rank == link - links)
            drop(i);
    link->peer = NULL;
}

static bool expose(struct gw_link *link, const struct gw_region *region, void *start, size_t bytes,
                   struct gw_target *target)
{
    (void)link;
    size_t offset = (size_t)((uint8_t *)start - region->base);
    FUZZ_CHECK(offset <= region->bytes && bytes <= region->bytes - offset);
    *target = (struct gw_target){{0}};
    return true;
}

static void forget(struct gw_device *device, const struct gw_region *region)
{
    (void)device, (void)region;
}

/* Or the engine would send pings by the clock, and no input would run the same way twice. */
static struct gw_link_figures measure(struct gw_link *link)
{
    (void)link;
    return (struct gw_link_figures){0};
}

const struct gw_driver stage_driver = {
    .abi = GW_DRIVER_ABI,
    .name = "stage",
    .send = send_frame,
    .flush = flush,
    .poll = poll_queue,
    .release = release,
    .arm = arm,
    .disarm = leave_queue,
    .device_open = device_open,
    .queue_open = queue_open,
    .link_open = link_open,
    .describe = describe,
    .hear = hear,
    .link_close = link_close,
    .queue_close = leave_queue,
    .device_close = device_close,
    .expose = expose,
    .forget = forget,
    .measure = measure,
};
