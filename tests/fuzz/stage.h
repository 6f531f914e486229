/*
 * One real rank without threads, and stand-ins for all the others. Whenever the rank polls its
 * driver, they take the next step of a script. Unless that says otherwise they mirror the rank:
 * what it sends to the rank k after it comes back from the rank k before it. When the script is
 * over and the rank still waits, they die, so every call must return.
 */
#ifndef GW_TESTS_FUZZ_STAGE_H
#define GW_TESTS_FUZZ_STAGE_H

#include "engine/control/state.h"
#include "tests/fuzz/fuzz.h"

enum {
    STAGE_RANKS_MAX = 4
};

/* A step is one of these bytes, and then what it names. Numbers are of one byte unless noted. */
enum stage_step {
    STEP_MIRROR,  /* how many frames; fewer if the rank has to wait first */
    STEP_DROP,    /* the next frame */
    STEP_ALTER,   /* the next frame: place (2), bits to flip there, bytes to cut off (2) */
    STEP_FRAME,   /* sender, whether it is on the latest channel, header, payload */
    STEP_SHARD,   /* of the running operation: sender, kind, flow, offset (4), payload */
    STEP_RECORD,  /* sender, kind, subject (4), value (4), piece */
    STEP_HELLO,   /* on a new connection: subject, value (4), piece */
    STEP_HANG_UP, /* sender */
    STEP_HABITS,  /* bits of stage_habit */
    STEP_KINDS,
    /* A payload is its length (3), and a piece that is repeated to fill it. */
};

enum stage_habit {
    HABIT_COPIES = 1,     /* no payload can be held */
    HABIT_TAKES_BACK = 2, /* what is held is not to be trusted */
    HABIT_IS_FULL = 4,    /* links take no frames */
};

/* ---- stage.c ---- */

gw_comm *stage_open(int rank, int size, bool rejoins, struct fuzz_input script);
/* Let the stand-ins act, while the rank is in no call. */
void stage_idle(unsigned turns);

/* ---- stage_links.c: the driver ---- */

struct stage_frame {
    int rank; /* of the stand-in */
    struct gw_header header;
    const uint8_t *payload;
    uint32_t bytes;
};

extern const struct gw_driver stage_driver;
extern unsigned stage_habits;

/* For the driver: take a step, and note that the rank has nothing to do. */
bool stage_act(void);
void stage_note_waiting(void);

bool stage_is_linked(int rank);
/* The oldest frame that the rank has sent, valid until it is dropped; or NULL. */
const struct stage_frame *stage_oldest(void);
void stage_drop_oldest(void);
uint32_t stage_latest_channel(void);
/* Without a link to its sender, nothing happens. */
void stage_deliver(const struct stage_frame *frame);

/* ---- stage_control.c: the control connections ---- */

/* Do the control thread's work, except that nobody is dialed. Returns whether there was any. */
bool stage_control_turn(struct gw_control *control);
void stage_say(struct gw_control *control, int rank, struct gw_record record);
void stage_say_hello(struct gw_control *control, struct gw_record hello);
void stage_hang_up(struct gw_control *control, int rank);
void stage_hang_up_all(struct gw_control *control);

#endif
