/* What the two ends of a link share, and what each keeps to itself. See docs/protocol.md. */
#ifndef GW_DRIVERS_SHM_LINK_H
#define GW_DRIVERS_SHM_LINK_H

#include <stdalign.h>
#include <stdatomic.h>

#include "drivers/driver.h"

enum {
    SHM_CELLS = 256,
    SHM_CELL_BYTES = 128,
    SHM_INLINE_MAX = 80,
    SHM_COPY_BYTES = 128 * 1024,
    SHM_RELEASES_MAX = 30,
};

enum shm_cell_kind {
    SHM_INLINE = 1, /* the payload is in the cell */
    SHM_COPIED,     /* it is in `copies` */
    SHM_LENT,       /* it is in the sender's pool */
    SHM_RELEASES,   /* no frame: the numbers of loans that were read */
};

struct shm_cell {
    /* Written last: the cell's position plus one. The reader needs no other cache line. */
    alignas(SHM_CELL_BYTES) _Atomic uint32_t stamp;
    _Atomic uint32_t kind_and_size; /* kind << 24 | bytes or releases */
    union {
        uint32_t releases[SHM_RELEASES_MAX];
        struct {
            uint8_t header[GW_HEADER_BYTES];
            union {
                uint8_t payload[SHM_INLINE_MAX];
                struct shm_place {
                    uint64_t offset; /* in the region, or the position in `copies` */
                    uint32_t region, loan;
                } place;
            };
        };
    };
};

static_assert(sizeof(struct shm_cell) == SHM_CELL_BYTES, "a cell is two cache lines");

enum shm_sleep {
    SHM_AWAKE,
    SHM_WAKE_FOR_FRAMES,
    SHM_WAKE_FOR_ROOM_TOO,
};

/* What one end writes. Positions run freely and wrap. */
struct shm_end {
    alignas(SHM_CELL_BYTES) _Atomic uint32_t cells_read, copies_read; /* of the other end's */
    alignas(SHM_CELL_BYTES) _Atomic uint32_t sleep; /* whoever wakes this end clears it */
    _Atomic uint32_t closed;                        /* it has taken back all its loans */
    struct shm_cell cells[SHM_CELLS];
    uint8_t copies[SHM_COPY_BYTES];
};

enum shm_note_kind {
    SHM_OFFER = 1, /* from the lower rank, with its bell and the link's memory */
    SHM_ACCEPT,    /* with the other's bell */
    SHM_REGION,    /* with its memfd */
    SHM_MAPPED,
};

struct shm_note {
    uint32_t kind, region;
    uint64_t bytes;
};

enum shm_sharing {
    SHM_PRIVATE,
    SHM_OFFERED,
    SHM_SHARED,
};

struct shm_mapping {
    const uint8_t *base;
    size_t bytes;
};

struct shm_queue {
    const struct gw_device_config *config;
    const struct gw_host *host;
    int bell;
    struct shm_link **links; /* those that have their memory */
    size_t link_count;
    struct shm_link *touched; /* those that the next flush must look at */
};

struct shm_link {
    struct shm_queue *queue;
    void *peer;
    struct shm_end *ends, *ours, *theirs;
    int their_bell;
    bool broken, wants_room;

    uint32_t cells_written, copies_written;
    uint32_t cells_freed, copies_freed; /* the peer's positions when we last looked */
    uint32_t cells_read, copies_read;
    uint32_t awaited_copy_bytes; /* a guess at the next payload in `copies` */

    bool touched, wrote, read;
    struct shm_link *next_touched;

    void **loans; /* by number; NULL when free */
    uint32_t *free_loans;
    uint32_t loan_capacity, free_loan_count;

    uint32_t *releases; /* not yet told */
    size_t release_count, release_capacity, holds;

    uint8_t sharing[GW_REGIONS_MAX];
    unsigned offers;              /* regions that the peer has yet to map */
    struct shm_mapping *mappings; /* the peer's regions, by index */
    size_t mapping_count;
};

/* traffic.c */
int gw_shm_send(struct gw_link *handle, const struct gw_tx *frame);
bool gw_shm_flush(struct gw_queue *handle);
bool gw_shm_poll(struct gw_queue *handle);
bool gw_shm_release(struct gw_link *handle, uintptr_t hold);
bool gw_shm_arm(struct gw_queue *handle, struct gw_sleep *sleep);
void gw_shm_disarm(struct gw_queue *handle);
void gw_shm_prepare(struct gw_link *handle, const struct gw_region *region);
void gw_shm_touch(struct shm_link *link);

#endif
