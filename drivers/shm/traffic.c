/* The data path. The peer can write the shared memory at any time, so each field is read once. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>

#include "drivers/shm/link.h"

enum {
    BURST = 32,
    AWAITED_BYTES_MAX = 512,
    /* Enough for full rings in both directions, so that the tables seldom grow later. */
    FIRST_LOANS = 4 * SHM_CELLS,
};

static bool fail(struct shm_link *link, const char *reason)
{
    link->broken = true;
    link->queue->host->broken(link->peer, reason);
    return false;
}

static bool out_of_memory(struct shm_link *link)
{
    return fail(link, "the shm driver ran out of memory; give the rank more");
}

static bool damaged(struct shm_link *link)
{
    return fail(link, "the shared ring is damaged; look for a stray write in either process");
}

void gw_shm_touch(struct shm_link *link)
{
    if (link->touched)
        return;
    link->touched = true;
    link->next_touched = link->queue->touched;
    link->queue->touched = link;
}

/* ---- Sending ---- */

static bool fits(const struct shm_link *link, uint32_t copies_end)
{
    return link->cells_written - link->cells_freed < SHM_CELLS &&
           copies_end - link->copies_freed <= SHM_COPY_BYTES;
}

/* The peer's positions are read only when needed: each read moves a cache line. */
static bool look_for_room(struct shm_link *link)
{
    uint32_t before = link->cells_freed;
    /* Pairs with the stores in read_cells: the peer has finished with what lies before them. */
    link->cells_freed = atomic_load_explicit(&link->theirs->cells_read, memory_order_acquire);
    link->copies_freed = atomic_load_explicit(&link->theirs->copies_read, memory_order_acquire);
    return link->cells_freed != before;
}

static struct shm_cell *next_cell(struct shm_link *link, uint32_t copies_end)
{
    if (!fits(link, copies_end))
        look_for_room(link);
    if (fits(link, copies_end))
        return &link->ours->cells[link->cells_written % SHM_CELLS];
    link->wants_room = true;
    return NULL;
}

static void publish(struct shm_link *link, struct shm_cell *cell, enum shm_cell_kind kind,
                    uint32_t size)
{
    atomic_store_explicit(&cell->kind_and_size, (uint32_t)kind << 24 | size, memory_order_relaxed);
    /* Pairs with the load in unread_cell. */
    atomic_store_explicit(&cell->stamp, ++link->cells_written, memory_order_release);
    link->wrote = true;
    gw_shm_touch(link);
}

void gw_shm_prepare(struct gw_link *handle, const struct gw_region *region)
{
    struct shm_link *link = (struct shm_link *)handle;
    if (link->sharing[region->index] != SHM_PRIVATE)
        return;
    struct shm_note note = {SHM_REGION, region->index, region->bytes};
    link->sharing[region->index] = SHM_OFFERED;
    link->offers++;
    gw_count_allocation(link->queue->config->allocations);
    link->queue->host->tell(link->peer, &(struct gw_note){&note, sizeof note, &region->fd, 1});
}

/* It waits for the prepared regions too, so that no mapping outlasts the warm-up. */
static bool peer_has_mapped(struct shm_link *link, const struct gw_region *region)
{
    gw_shm_prepare((struct gw_link *)link, region);
    return link->offers == 0;
}

static bool have_free_loan(struct shm_link *link)
{
    if (link->free_loan_count > 0)
        return true;
    uint32_t capacity = link->loan_capacity ? 2 * link->loan_capacity : FIRST_LOANS;
    gw_count_allocation(link->queue->config->allocations);
    void **loans = realloc(link->loans, capacity * sizeof *loans);
    if (!loans)
        return out_of_memory(link);
    link->loans = loans;
    uint32_t *free_loans = realloc(link->free_loans, capacity * sizeof *free_loans);
    if (!free_loans)
        return out_of_memory(link);
    link->free_loans = free_loans;
    for (; link->loan_capacity < capacity; link->loan_capacity++) {
        loans[link->loan_capacity] = NULL;
        free_loans[link->free_loan_count++] = link->loan_capacity;
    }
    return true;
}

static int send_lent(struct shm_link *link, const struct gw_tx *frame)
{
    if (!peer_has_mapped(link, frame->region) || !have_free_loan(link))
        return -EAGAIN;
    struct shm_cell *cell = next_cell(link, link->copies_written);
    if (!cell)
        return -EAGAIN;
    uint32_t number = link->free_loans[--link->free_loan_count];
    link->loans[number] = frame->loan;
    memcpy(cell->header, frame->header, GW_HEADER_BYTES);
    cell->place =
        (struct shm_place){(uint64_t)((const uint8_t *)frame->payload - frame->region->base),
                           frame->region->index, number};
    publish(link, cell, SHM_LENT, frame->bytes);
    return 0;
}

static uint32_t whole_lines(uint32_t bytes)
{
    return (bytes + 63) & ~63U;
}

static int send_copied(struct shm_link *link, const struct gw_tx *frame)
{
    uint32_t start = link->copies_written;
    uint32_t until_wrap = SHM_COPY_BYTES - start % SHM_COPY_BYTES;
    if (frame->bytes > until_wrap)
        start += until_wrap;
    struct shm_cell *cell = next_cell(link, start + whole_lines(frame->bytes));
    if (!cell)
        return -EAGAIN;
    link->copies_written = start + whole_lines(frame->bytes);
    memcpy(link->ours->copies + start % SHM_COPY_BYTES, frame->payload, frame->bytes);
    memcpy(cell->header, frame->header, GW_HEADER_BYTES);
    cell->place = (struct shm_place){.offset = start};
    publish(link, cell, SHM_COPIED, frame->bytes);
    return 0;
}

int gw_shm_send(struct gw_link *handle, const struct gw_tx *frame)
{
    struct shm_link *link = (struct shm_link *)handle;
    if (link->their_bell < 0 || link->broken)
        return -EAGAIN;
    if (frame->loan)
        return send_lent(link, frame);
    if (frame->bytes > SHM_INLINE_MAX)
        return send_copied(link, frame);
    struct shm_cell *cell = next_cell(link, link->copies_written);
    if (!cell)
        return -EAGAIN;
    if (frame->bytes > 0)
        memcpy(cell->payload, frame->payload, frame->bytes);
    memcpy(cell->header, frame->header, GW_HEADER_BYTES);
    publish(link, cell, SHM_INLINE, frame->bytes);
    return 0;
}

static void send_releases(struct shm_link *link)
{
    struct shm_cell *cell;
    while (link->release_count > 0 && (cell = next_cell(link, link->copies_written))) {
        size_t count =
            link->release_count < SHM_RELEASES_MAX ? link->release_count : SHM_RELEASES_MAX;
        link->release_count -= count;
        memcpy(cell->releases, link->releases + link->release_count, count * sizeof(uint32_t));
        publish(link, cell, SHM_RELEASES, (uint32_t)count);
    }
}

static void wake_if_needed(struct shm_link *link)
{
    uint32_t sleep = atomic_load_explicit(&link->theirs->sleep, memory_order_relaxed);
    bool needed = link->wrote ? sleep != SHM_AWAKE : link->read && sleep == SHM_WAKE_FOR_ROOM_TOO;
    if (needed && link->their_bell >= 0 && atomic_exchange(&link->theirs->sleep, SHM_AWAKE))
        eventfd_write(link->their_bell, 1);
}

bool gw_shm_flush(struct gw_queue *handle)
{
    struct shm_queue *queue = (struct shm_queue *)handle;
    if (!queue->touched)
        return false;
    for (struct shm_link *link = queue->touched; link; link = link->next_touched)
        send_releases(link);
    /* Pairs with the fence in gw_shm_arm: either the peer sees our cells, or we see it asleep. */
    atomic_thread_fence(memory_order_seq_cst);
    for (struct shm_link *link = queue->touched; link; link = link->next_touched) {
        wake_if_needed(link);
        link->touched = link->wrote = link->read = false;
    }
    queue->touched = NULL;
    return false;
}

/* ---- Receiving ---- */

static bool peer_has_closed(const struct shm_link *link)
{
    /* What we read of a loan was read before this. */
    atomic_thread_fence(memory_order_acquire);
    return atomic_load_explicit(&link->theirs->closed, memory_order_relaxed);
}

bool gw_shm_release(struct gw_link *handle, uintptr_t hold)
{
    struct shm_link *link = (struct shm_link *)handle;
    link->holds--;
    link->releases[link->release_count++] = (uint32_t)(hold - 1);
    gw_shm_touch(link);
    return !peer_has_closed(link);
}

/* Done ahead, because a release cannot fail. */
static bool have_room_to_release(struct shm_link *link)
{
    if (link->release_count + link->holds < link->release_capacity)
        return true;
    if (link->release_capacity >= GW_LOANS_MAX)
        return damaged(link);
    size_t capacity = link->release_capacity ? 2 * link->release_capacity : FIRST_LOANS;
    gw_count_allocation(link->queue->config->allocations);
    uint32_t *releases = realloc(link->releases, capacity * sizeof *releases);
    if (!releases)
        return out_of_memory(link);
    link->releases = releases;
    link->release_capacity = capacity;
    return true;
}

static bool read_lent(struct shm_link *link, const struct shm_cell *cell, uint32_t bytes)
{
    struct shm_place place = *(const volatile struct shm_place *)&cell->place;
    if (peer_has_closed(link)) {
        /* The control connection will say why. Nothing after the gap may be delivered. */
        link->broken = true;
        return false;
    }
    if (place.region >= link->mapping_count || bytes == 0 || bytes > GW_PAYLOAD_MAX)
        return damaged(link);
    const struct shm_mapping *mapping = &link->mappings[place.region];
    if (place.offset > mapping->bytes || bytes > mapping->bytes - place.offset)
        return damaged(link);
    if (!have_room_to_release(link))
        return false;
    struct gw_rx frame = {cell->header, mapping->base + place.offset, bytes,
                          (uintptr_t)place.loan + 1};
    link->holds++;
    /* A frame that follows could complete a message that this one has spoilt. */
    if (!link->queue->host->deliver(link->peer, &frame) &&
        !gw_shm_release((struct gw_link *)link, frame.hold))
        link->broken = true;
    return true;
}

static bool read_copied(struct shm_link *link, const struct shm_cell *cell, uint32_t bytes)
{
    uint32_t start = (uint32_t) * (const volatile uint64_t *)&cell->place.offset;
    if (bytes > GW_COPY_MAX || start % SHM_COPY_BYTES + bytes > SHM_COPY_BYTES)
        return damaged(link);
    struct gw_rx frame = {cell->header, link->theirs->copies + start % SHM_COPY_BYTES, bytes, 0};
    link->queue->host->deliver(link->peer, &frame);
    link->copies_read = start + whole_lines(bytes);
    link->awaited_copy_bytes = bytes <= AWAITED_BYTES_MAX ? bytes : 0;
    atomic_store_explicit(&link->ours->copies_read, link->copies_read, memory_order_release);
    return true;
}

static bool read_releases(struct shm_link *link, const struct shm_cell *cell, uint32_t count)
{
    if (count > SHM_RELEASES_MAX)
        return damaged(link);
    for (uint32_t i = 0; i < count; i++) {
        uint32_t number = *(const volatile uint32_t *)&cell->releases[i];
        if (number >= link->loan_capacity || !link->loans[number])
            return damaged(link);
        void *loan = link->loans[number];
        link->loans[number] = NULL;
        link->free_loans[link->free_loan_count++] = number;
        link->queue->host->returned(link->peer, loan);
    }
    return true;
}

static bool read_cell(struct shm_link *link, const struct shm_cell *cell)
{
    uint32_t kind_and_size = atomic_load_explicit(&cell->kind_and_size, memory_order_relaxed);
    uint32_t size = kind_and_size & 0xffffff;
    switch (kind_and_size >> 24) {
    case SHM_INLINE:
        if (size > SHM_INLINE_MAX)
            return damaged(link);
        link->queue->host->deliver(link->peer,
                                   &(struct gw_rx){cell->header, cell->payload, size, 0});
        return true;
    case SHM_COPIED:
        return read_copied(link, cell, size);
    case SHM_LENT:
        return read_lent(link, cell, size);
    case SHM_RELEASES:
        return read_releases(link, cell, size);
    default:
        return damaged(link);
    }
}

static const struct shm_cell *unread_cell(const struct shm_link *link)
{
    const struct shm_cell *cell = &link->theirs->cells[link->cells_read % SHM_CELLS];
    /* Pairs with the store in publish. */
    uint32_t stamp = atomic_load_explicit(&cell->stamp, memory_order_acquire);
    return stamp == link->cells_read + 1 && !link->broken ? cell : NULL;
}

/*
 * A payload is written just before its stamp. Asking for its lines while waiting lets them cross
 * between the cores together with the stamp's, and not after it.
 */
static void await_payload(const struct shm_link *link)
{
    const struct shm_cell *cell = &link->theirs->cells[link->cells_read % SHM_CELLS];
    __builtin_prefetch((const char *)cell + SHM_CELL_BYTES / 2);
    for (uint32_t at = 0; at < link->awaited_copy_bytes; at += 64)
        __builtin_prefetch(link->theirs->copies + (link->copies_read + at) % SHM_COPY_BYTES);
}

static bool read_cells(struct shm_link *link)
{
    unsigned count = 0;
    await_payload(link);
    for (const struct shm_cell *cell; count < BURST && (cell = unread_cell(link)); count++)
        link->cells_read += read_cell(link, cell);
    if (count == 0)
        return false;
    atomic_store_explicit(&link->ours->cells_read, link->cells_read, memory_order_release);
    link->read = true;
    gw_shm_touch(link);
    return true;
}

bool gw_shm_poll(struct gw_queue *handle)
{
    const struct shm_queue *queue = (struct shm_queue *)handle;
    bool worked = false;
    for (size_t i = 0; i < queue->link_count; i++) {
        struct shm_link *link = queue->links[i];
        worked |= read_cells(link);
        if (link->wants_room && look_for_room(link)) {
            link->wants_room = false;
            gw_shm_touch(link);
            worked = true;
        }
    }
    return worked;
}

/* ---- Sleeping ---- */

bool gw_shm_arm(struct gw_queue *handle, struct gw_sleep *sleep)
{
    const struct shm_queue *queue = (struct shm_queue *)handle;
    *sleep = (struct gw_sleep){.fd = queue->bell, .deadline = GW_NEVER};
    for (size_t i = 0; i < queue->link_count; i++) {
        const struct shm_link *link = queue->links[i];
        atomic_store_explicit(&link->ours->sleep,
                              link->wants_room ? SHM_WAKE_FOR_ROOM_TOO : SHM_WAKE_FOR_FRAMES,
                              memory_order_relaxed);
    }
    /* Pairs with the fence in gw_shm_flush. */
    atomic_thread_fence(memory_order_seq_cst);
    for (size_t i = 0; i < queue->link_count; i++) {
        const struct shm_link *link = queue->links[i];
        if (unread_cell(link) ||
            (link->wants_room && atomic_load(&link->theirs->cells_read) != link->cells_freed))
            return false;
    }
    return true;
}

void gw_shm_disarm(struct gw_queue *handle)
{
    const struct shm_queue *queue = (struct shm_queue *)handle;
    for (size_t i = 0; i < queue->link_count; i++)
        atomic_store_explicit(&queue->links[i]->ours->sleep, SHM_AWAKE, memory_order_relaxed);
    eventfd_t rings;
    eventfd_read(queue->bell, &rings);
}
