/* Stands in for the engine: two sides in one thread, with a pool that counts what is out. */
#ifndef GW_TESTS_DRIVERS_VERBS_HOST_H
#define GW_TESTS_DRIVERS_VERBS_HOST_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

#include "drivers/driver.h"

enum {
    HOST_REGIONS = 16,
    HOST_REGION_BUFFERS = 16,
    HOST_BUFFERS = HOST_REGIONS * HOST_REGION_BUFFERS,
    HOST_ENDS = 4,
    HOST_KEPT_MAX = 128,
};

struct side;

/* One end of a link. Frames are numbered, and each is checked as it is delivered. */
struct end {
    struct side *side;
    struct end *other;
    struct gw_link *link;
    uint32_t sent, received, lent, returned, without_hold;
    bool keeps;
    struct gw_rx kept[HOST_KEPT_MAX];
    uint32_t kept_count;
    uint8_t notes[2][GW_NOTE_MAX];
    size_t note_bytes[2], told, heard;
    struct gw_reason broken;
};

struct side {
    const char *device_name; /* overrides GW_VERBS_DEVICE for this side */
    struct gw_device_config config;
    struct gw_device *device;
    struct gw_queue *queue;
    struct gw_region regions[HOST_REGIONS], source; /* payloads are windows of `source` */
    struct gw_buffer buffers[HOST_BUFFERS], *free[HOST_BUFFERS];
    size_t free_count;
    bool exhausted;
    struct end ends[HOST_ENDS];
};

extern const struct gw_driver *driver;
extern struct side sides[2];
extern struct gw_reason host_warning; /* the latest */
extern unsigned host_warnings;

void host_reset_settings(void);
void host_set(const char *name, const char *value);
struct gw_device_config host_config(void);
/* As the engine does in a forked child. */
void host_close_owned_fds(void);

void host_open_sides(void);
/* A cmocka teardown: closes all, and fails if a loan, buffer or descriptor is still out. */
int host_close_sides(void **state);

int end_open(struct end *end, struct gw_reason *why);
void end_hear(struct end *end); /* the other end's next note */
void end_close(struct end *end);
/* Connects end `index` of both sides, and returns that of the first. */
struct end *host_connect(unsigned index);

const uint8_t *end_payload(const struct end *end, uint32_t number);
int end_try_send(struct end *end, uint32_t bytes, bool lend);
void end_send(struct end *end, uint32_t bytes, bool lend);
/* Write a range of `from` at the same offset into a target, which starts at `start`. */
int end_try_place(struct end *end, const struct gw_region *from, size_t offset, uint32_t bytes,
                  const struct gw_target *target, const uint8_t *start);
/* Until all that both ends sent has arrived and all loans are back. */
void end_settle(struct end *end);

/* Either end sends or polls at random, so that credits run out on one side, or on both at once. */
void host_exchange_at_random(struct end *first, unsigned steps);

/* Flush and poll both sides once; fails the test after `deadline`. */
void host_step(uint64_t deadline);
uint64_t host_deadline(void);

#define UNTIL(condition)                                                                           \
    for (uint64_t deadline_ = host_deadline(); !(condition);)                                      \
    host_step(deadline_)

#define assert_says(text, part)                                                                    \
    do {                                                                                           \
        if (!strstr(text, part))                                                                   \
            fail_msg("\"%s\" does not say \"%s\"", text, part);                                    \
    } while (0)

#endif
