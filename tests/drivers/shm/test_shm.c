/* Both ends of a shm link in one thread: loans, sleep, and a ring that is written over. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "drivers/shm/link.h"
#include "drivers/shm/shm.h"
#include "engine/core/pool.h"
#include "engine/core/system.h"

static const struct gw_driver *const shm = &gw_shm_driver;
static const uint8_t header[GW_HEADER_BYTES];

static struct end {
    struct gw_device_config config;
    struct gw_queue *queue;
    struct gw_link *link;
    struct shm_note note; /* told and not yet heard */
    int fds[GW_NOTE_FDS_MAX];
    size_t fd_count;
    struct gw_rx last;
    unsigned delivered, returned;
    bool broken;
} ends[2];

static struct end *const sender = &ends[0], *const reader = &ends[1];
static struct gw_pool *pool;
static uint8_t *memory;
static bool take_back_while_reading;

static bool deliver(void *peer, const struct gw_rx *frame)
{
    ((struct end *)peer)->last = *frame;
    ((struct end *)peer)->delivered++;
    if (!take_back_while_reading)
        return frame->hold != 0;
    shm->link_close(sender->link);
    sender->link = NULL;
    return take_back_while_reading = false;
}

static void returned(void *peer, void *loan)
{
    assert_ptr_equal(loan, memory);
    ((struct end *)peer)->returned++;
}

static void broken(void *peer, const char *reason)
{
    assert_non_null(strstr(reason, "damaged"));
    ((struct end *)peer)->broken = true;
}

static void tell(void *peer, const struct gw_note *note)
{
    struct end *end = peer;
    memcpy(&end->note, note->data, sizeof end->note);
    for (end->fd_count = 0; end->fd_count < note->fd_count; end->fd_count++)
        end->fds[end->fd_count] = dup(note->fds[end->fd_count]);
}

static const struct gw_host host = {
    .deliver = deliver, .returned = returned, .broken = broken, .tell = tell};

static int relay(struct end *from, struct end *to)
{
    struct gw_reason why;
    struct gw_note note = {&from->note, sizeof from->note, from->fds, from->fd_count};
    int error = shm->hear(to->link, &note, &why);
    while (from->fd_count > 0)
        close(from->fds[--from->fd_count]);
    return error;
}

static int lend(void)
{
    struct gw_tx frame = {.header = header,
                          .payload = memory,
                          .bytes = 8192,
                          .loan = memory,
                          .region = gw_pool_region(pool, memory, 8192)};
    return shm->send(sender->link, &frame);
}

static int connect_ends(void **state)
{
    (void)state;
    pool = gw_pool_open(false);
    memory = gw_pool_alloc(pool, 8192);
    for (int rank = 0; rank < 2; rank++) {
        struct end *end = &ends[rank];
        *end = (struct end){.config = {.rank = rank, .own_fd = gw_own_fd, .close_fd = gw_close_fd}};
        struct gw_device *device;
        struct gw_reason why;
        struct gw_link_config config = {.peer = end, .peer_rank = 1 - rank};
        if (shm->device_open(&end->config, &device, &why) ||
            shm->queue_open(device, 0, &host, NULL, &end->queue, &why) ||
            shm->link_open(end->queue, &config, &end->link, &why))
            return -1;
    }
    return relay(sender, reader) || relay(reader, sender) || lend() != -EAGAIN ||
           relay(sender, reader) || relay(reader, sender);
}

static int close_ends(void **state)
{
    (void)state;
    for (int rank = 0; rank < 2; rank++) {
        if (ends[rank].link)
            shm->link_close(ends[rank].link);
        shm->queue_close(ends[rank].queue);
    }
    gw_pool_free(memory);
    gw_pool_close(pool);
    return 0;
}

static void a_loan_is_read_in_place_until_it_is_taken_back(void **state)
{
    (void)state;
    assert_int_equal(lend(), 0);
    assert_true(shm->poll(reader->queue));
    memory[100] = 42;
    assert_int_equal(((const uint8_t *)reader->last.payload)[100], 42);
    assert_true(shm->release(reader->link, reader->last.hold));
    shm->flush(reader->queue);
    shm->poll(sender->queue);
    assert_int_equal(sender->returned, 1);

    assert_int_equal(lend(), 0);
    shm->poll(reader->queue);
    shm->link_close(sender->link);
    sender->link = NULL;
    assert_int_equal(sender->returned, 2);
    assert_false(shm->release(reader->link, reader->last.hold));
}

static void nothing_follows_a_loan_that_was_taken_back_while_read(void **state)
{
    (void)state;
    assert_int_equal(lend(), 0);
    assert_int_equal(shm->send(sender->link, &(struct gw_tx){.header = header}), 0);
    take_back_while_reading = true;
    shm->poll(reader->queue);
    assert_int_equal(reader->delivered, 1);
}

static bool is_rung(const struct gw_sleep *sleep)
{
    return poll(&(struct pollfd){.fd = sleep->fd, .events = POLLIN}, 1, 0) == 1;
}

static void sleepers_are_woken_for_frames_and_for_room(void **state)
{
    (void)state;
    struct gw_sleep sleep;
    struct gw_tx frame = {.header = header};
    shm->flush(sender->queue);
    assert_true(shm->arm(reader->queue, &sleep));
    assert_false(is_rung(&sleep));
    unsigned sent = 0;
    while (shm->send(sender->link, &frame) == 0)
        sent++;
    assert_int_equal(sent, SHM_CELLS);
    shm->flush(sender->queue);
    assert_true(is_rung(&sleep));
    shm->disarm(reader->queue);
    assert_false(shm->arm(reader->queue, &sleep));
    shm->disarm(reader->queue);

    assert_true(shm->arm(sender->queue, &sleep));
    assert_false(is_rung(&sleep));
    shm->poll(reader->queue);
    shm->flush(reader->queue);
    assert_true(is_rung(&sleep));
}

static void damaged_cells_break_the_link_unread(void **state)
{
    static const struct {
        uint32_t kind, size;
        struct shm_place place;
    } cells[] = {
        {9, 0, {0, 0, 0}},
        {SHM_INLINE, SHM_INLINE_MAX + 1, {0, 0, 0}},
        {SHM_COPIED, GW_COPY_MAX + 1, {0, 0, 0}},
        {SHM_COPIED, 128, {SHM_COPY_BYTES - 64, 0, 0}},
        {SHM_LENT, 64, {0, 1, 0}},
        {SHM_LENT, 64, {UINT64_MAX - 8, 0, 0}},
        {SHM_LENT, GW_PAYLOAD_MAX + 1, {0, 0, 0}},
        {SHM_RELEASES, 1, {0, 0, 0}},
        {SHM_RELEASES, SHM_RELEASES_MAX + 1, {0, 0, 0}},
    };
    for (size_t i = 0; i < sizeof cells / sizeof cells[0]; i++) {
        assert_int_equal(connect_ends(state), 0);
        struct shm_cell *cell = &((struct shm_link *)sender->link)->ours->cells[0];
        cell->kind_and_size = cells[i].kind << 24 | cells[i].size;
        cell->place = cells[i].place;
        cell->stamp = 1;
        shm->poll(reader->queue);
        assert_true(reader->broken);
        assert_int_equal(reader->delivered + reader->returned, 0);
        close_ends(state);
    }
}

static void loans_without_end_break_the_link(void **state)
{
    (void)state;
    struct shm_link *forger = (struct shm_link *)sender->link;
    for (uint32_t at = 0; !reader->broken; at++) {
        assert_in_range(at, 0, GW_LOANS_MAX);
        struct shm_cell *cell = &forger->ours->cells[at % SHM_CELLS];
        cell->kind_and_size = SHM_LENT << 24 | 64;
        cell->stamp = at + 1;
        shm->poll(reader->queue);
    }
    assert_int_equal(reader->delivered, GW_LOANS_MAX);
}

static void memory_that_could_shrink_or_is_short_is_not_mapped(void **state)
{
    (void)state;
    sender->note = (struct shm_note){SHM_REGION, 1, 4096};
    sender->fds[sender->fd_count++] = memfd_create("unsealed", MFD_ALLOW_SEALING);
    assert_int_equal(ftruncate(sender->fds[0], 4096), 0);
    assert_int_equal(relay(sender, reader), -EPROTO);

    const struct gw_region *region = gw_pool_region(pool, memory, 1);
    sender->note.bytes = region->bytes + 1;
    sender->fds[sender->fd_count++] = dup(region->fd);
    assert_int_equal(relay(sender, reader), -EPROTO);
}

#define LINKED(test) cmocka_unit_test_setup_teardown(test, connect_ends, close_ends)

int main(void)
{
    const struct CMUnitTest tests[] = {
        LINKED(a_loan_is_read_in_place_until_it_is_taken_back),
        LINKED(nothing_follows_a_loan_that_was_taken_back_while_read),
        LINKED(sleepers_are_woken_for_frames_and_for_room),
        cmocka_unit_test(damaged_cells_break_the_link_unread),
        LINKED(loans_without_end_break_the_link),
        LINKED(memory_that_could_shrink_or_is_short_is_not_mapped),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
