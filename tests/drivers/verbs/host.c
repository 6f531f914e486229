#include "tests/drivers/verbs/host.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "engine/core/settings.h"

enum {
    BUFFER_STRIDE = GW_BUFFER_HEADROOM + GW_PAYLOAD_MAX,
    REGION_BYTES = (HOST_REGION_BUFFERS + 1) * GW_PAYLOAD_MAX,
    WINDOWS = 4093,
    FDS_MAX = 256,
    OVERRIDES_MAX = 4,
};

const struct gw_driver *driver;
struct side sides[2];
struct gw_reason host_warning;
unsigned host_warnings;

static const char *overrides[OVERRIDES_MAX][2];
static size_t override_count;
static bool owned[FDS_MAX];

void host_reset_settings(void)
{
    override_count = 0;
}

void host_set(const char *name, const char *value)
{
    assert_true(override_count < OVERRIDES_MAX);
    overrides[override_count][0] = name;
    overrides[override_count++][1] = value;
}

static const char *setting(const void *settings, const char *name)
{
    const struct side *side = settings;
    if (side && side->device_name && strcmp(name, "GW_VERBS_DEVICE") == 0)
        return side->device_name;
    for (size_t i = 0; i < override_count; i++)
        if (strcmp(overrides[i][0], name) == 0)
            return overrides[i][1];
    for (size_t i = 0; i < gw_setting_count; i++)
        if (strcmp(gw_settings[i].name, name) == 0)
            return gw_settings[i].fallback;
    fail_msg("%s is no setting", name);
    return "";
}

__attribute__((format(printf, 2, 3))) static void log_line(enum gw_log_level level,
                                                           const char *format, ...)
{
    if (level > GW_LOG_WARN)
        return;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(host_warning.text, sizeof host_warning.text, format, arguments);
    va_end(arguments);
    host_warnings++;
}

static int own_fd(int fd)
{
    assert_in_range(fd, 0, FDS_MAX - 1);
    owned[fd] = true;
    return fd;
}

static void close_fd(int fd)
{
    assert_true(owned[fd]);
    owned[fd] = false;
    assert_int_equal(close(fd), 0);
}

void host_close_owned_fds(void)
{
    for (int fd = 0; fd < FDS_MAX; fd++)
        if (owned[fd])
            close_fd(fd);
}

struct gw_device_config host_config(void)
{
    return (struct gw_device_config){.lanes = 1,
                                     .peer_timeout = 10000000000U,
                                     .setting = setting,
                                     .log = log_line,
                                     .own_fd = own_fd,
                                     .close_fd = close_fd};
}

const uint8_t *end_payload(const struct end *end, uint32_t number)
{
    return end->side->source.base + number % WINDOWS;
}

static bool deliver(void *peer, const struct gw_rx *frame)
{
    struct end *end = peer;
    struct gw_header header;
    memcpy(&header, frame->header, sizeof header);
    assert_int_equal(header.sequence, end->received++);
    if (header.credit) {
        assert_int_equal(frame->bytes, 0);
        assert_true(memcmp((void *)(uintptr_t)header.offset, (void *)(uintptr_t)header.total,
                           header.credit) == 0);
        return false;
    }
    assert_int_equal(header.offset, frame->bytes);
    assert_int_equal((uintptr_t)frame->payload % 64, 0);
    assert_true(memcmp(frame->payload, end_payload(end->other, header.sequence), frame->bytes) ==
                0);
    end->without_hold += frame->bytes && !frame->hold;
    if (!end->keeps || !frame->hold)
        return false;
    assert_true(end->kept_count < HOST_KEPT_MAX);
    end->kept[end->kept_count++] = *frame;
    return true;
}

static void returned(void *peer, void *loan)
{
    struct end *end = peer;
    assert_int_equal((uintptr_t)loan, ++end->returned);
}

static void broken(void *peer, const char *reason)
{
    struct end *end = peer;
    assert_string_equal(end->broken.text, "");
    gw_explain(&end->broken, 0, "%s", reason);
}

static void tell(void *peer, const struct gw_note *note)
{
    struct end *end = peer;
    assert_true(end->told < 2 && note->bytes <= GW_NOTE_MAX);
    memcpy(end->notes[end->told], note->data, note->bytes);
    end->note_bytes[end->told++] = note->bytes;
}

static struct gw_buffer *take_buffer(void *lane)
{
    struct side *side = lane;
    return side->exhausted || !side->free_count ? NULL : side->free[--side->free_count];
}

static void give_buffer(void *lane, struct gw_buffer *buffer)
{
    struct side *side = lane;
    assert_true(buffer >= side->buffers && buffer < side->buffers + HOST_BUFFERS);
    for (size_t i = 0; i < side->free_count; i++)
        assert_ptr_not_equal(side->free[i], buffer);
    side->free[side->free_count++] = buffer;
}

static struct gw_region map_region(uint32_t index)
{
    int fd = memfd_create("pool", MFD_CLOEXEC);
    assert_int_equal(ftruncate(fd, REGION_BYTES), 0);
    void *base = mmap(NULL, REGION_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    assert_ptr_not_equal(base, MAP_FAILED);
    return (struct gw_region){base, REGION_BYTES, fd, index};
}

static void unmap_region(const struct gw_region *region)
{
    munmap(region->base, REGION_BYTES);
    close(region->fd);
}

static void make_pool(struct side *side, uint32_t seed)
{
    for (uint32_t i = 0; i < HOST_REGIONS; i++)
        side->regions[i] = map_region(i);
    for (size_t i = HOST_BUFFERS; i-- > 0;) {
        struct gw_region *region = &side->regions[i / HOST_REGION_BUFFERS];
        size_t offset = i % HOST_REGION_BUFFERS * BUFFER_STRIDE + GW_BUFFER_HEADROOM;
        side->buffers[i] = (struct gw_buffer){region->base + offset, region};
        side->free[side->free_count++] = &side->buffers[i];
    }
    side->source = map_region(GW_REGIONS_MAX - 1);
    for (size_t i = 0; i < GW_PAYLOAD_MAX + WINDOWS; i++)
        side->source.base[i] = (seed = seed * 1664525 + 1013904223) >> 24;
}

void host_open_sides(void)
{
    static const struct gw_host host = {deliver,     returned,    broken, tell,
                                        take_buffer, give_buffer, NULL};
    driver = gw_module_driver();
    host_warnings = 0;
    for (int rank = 0; rank < 2; rank++) {
        struct side *side = &sides[rank];
        side->config = host_config();
        side->config.rank = rank;
        side->config.settings = side;
        make_pool(side, rank + 1);
        for (int i = 0; i < HOST_ENDS; i++)
            side->ends[i] = (struct end){.side = side, .other = &sides[1 - rank].ends[i]};
        struct gw_reason why;
        if (driver->device_open(&side->config, &side->device, &why) ||
            driver->queue_open(side->device, 0, &host, side, &side->queue, &why))
            fail_msg("%s", why.text);
    }
}

int host_close_sides(void **state)
{
    (void)state;
    bool balanced = true;
    for (struct side *side = sides; side < sides + 2 && side->queue; side++) {
        for (int i = 0; i < HOST_ENDS; i++)
            end_close(&side->ends[i]);
        driver->queue_close(side->queue);
        driver->device_close(side->device);
        balanced &= side->free_count == HOST_BUFFERS;
        for (int i = 0; i < HOST_REGIONS; i++)
            unmap_region(&side->regions[i]);
        unmap_region(&side->source);
    }
    memset(sides, 0, sizeof sides);
    host_reset_settings();
    assert_true(balanced);
    assert_null(memchr(owned, true, sizeof owned));
    return 0;
}

int end_open(struct end *end, struct gw_reason *why)
{
    *end = (struct end){.side = end->side, .other = end->other};
    return driver->link_open(end->side->queue, &(struct gw_link_config){.peer = end}, &end->link,
                             why);
}

void end_hear(struct end *end)
{
    size_t next = end->heard++;
    assert_true(next < end->other->told);
    struct gw_note note = {.data = end->other->notes[next], .bytes = end->other->note_bytes[next]};
    struct gw_reason why;
    if (driver->hear(end->link, &note, &why))
        fail_msg("%s", why.text);
}

void end_close(struct end *end)
{
    if (!end->link)
        return;
    while (end->kept_count)
        assert_true(driver->release(end->link, end->kept[--end->kept_count].hold));
    driver->link_close(end->link);
    end->link = NULL;
    assert_int_equal(end->returned, end->lent);
}

struct end *host_connect(unsigned index)
{
    if (!sides[0].queue)
        host_open_sides();
    struct end *end = &sides[0].ends[index];
    struct gw_reason why;
    if (end_open(end, &why) || end_open(end->other, &why))
        fail_msg("%s", why.text);
    for (int note = 0; note < 2; note++) {
        end_hear(end);
        end_hear(end->other);
    }
    return end;
}

int end_try_send(struct end *end, uint32_t bytes, bool lend)
{
    struct gw_header header = {.sequence = end->sent, .offset = bytes};
    struct gw_tx frame = {
        .header = &header, .payload = end_payload(end, end->sent), .bytes = bytes};
    uint8_t copy[GW_COPY_MAX];
    if (lend) {
        frame.loan = (void *)(uintptr_t)(end->lent + 1);
        frame.region = &end->side->source;
    } else {
        frame.payload = memcpy(copy, frame.payload, bytes);
    }
    int error = driver->send(end->link, &frame);
    explicit_bzero(&header, sizeof header);
    explicit_bzero(copy, lend ? 0 : bytes);
    assert_true(error == 0 || error == -EAGAIN);
    end->sent += !error;
    end->lent += !error && lend;
    return error;
}

void end_send(struct end *end, uint32_t bytes, bool lend)
{
    UNTIL(end_try_send(end, bytes, lend) == 0 || end->broken.text[0]);
    assert_string_equal(end->broken.text, "");
}

int end_try_place(struct end *end, const struct gw_region *from, size_t offset, uint32_t bytes,
                  const struct gw_target *target, const uint8_t *start)
{
    struct gw_header header = {.sequence = end->sent,
                               .credit = bytes,
                               .total = (uintptr_t)(from->base + offset),
                               .offset = (uintptr_t)(start + offset)};
    struct gw_target copy = *target;
    void *loan = (void *)(uintptr_t)(end->lent + 1);
    int error = driver->send(
        end->link, &(struct gw_tx){&header, from->base + offset, bytes, loan, from, &copy, offset});
    explicit_bzero(&header, sizeof header);
    explicit_bzero(&copy, sizeof copy);
    assert_true(error == 0 || error == -EAGAIN);
    end->sent += !error;
    end->lent += !error;
    return error;
}

static bool is_settled(const struct end *end)
{
    assert_string_equal(end->broken.text, "");
    return end->other->received == end->sent && end->returned == end->lent;
}

void end_settle(struct end *end)
{
    UNTIL(is_settled(end) && is_settled(end->other));
}

void host_exchange_at_random(struct end *first, unsigned steps)
{
    static const uint32_t sizes[] = {0, 1, 24, 180, 181, 1000, GW_COPY_MAX, 4097, GW_PAYLOAD_MAX};
    unsigned seed = 1;
    /* A NIC that is busy elsewhere makes this take more steps. */
    uint64_t deadline = host_deadline();
    for (unsigned step = 0;
         step < steps || first->sent <= steps / 2 || first->received <= steps / 2; step++) {
        assert_true(gw_now() < deadline);
        assert_string_equal(first->broken.text, "");
        assert_string_equal(first->other->broken.text, "");
        struct end *end = rand_r(&seed) % 2 ? first : first->other;
        for (int burst = rand_r(&seed) % 24; burst > 0; burst--) {
            uint32_t bytes = sizes[rand_r(&seed) % (step % 8 ? 8 : 9)];
            end_try_send(end, bytes, bytes > GW_COPY_MAX || (bytes && rand_r(&seed) % 8 == 0));
        }
        if (rand_r(&seed) % 4)
            driver->flush(end->side->queue);
        if (rand_r(&seed) % 2)
            driver->poll(end->side->queue);
    }
    end_settle(first);
    /* No credit got lost on the way. */
    end_send(first, 0, false);
    end_send(first->other, 0, false);
    end_settle(first);
}

uint64_t host_deadline(void)
{
    return gw_now() + 60 * (uint64_t)1000000000;
}

void host_step(uint64_t deadline)
{
    assert_true(gw_now() < deadline);
    for (int i = 0; i < 2; i++) {
        driver->flush(sides[i].queue);
        driver->poll(sides[i].queue);
    }
}
