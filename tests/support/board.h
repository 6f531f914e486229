/*
 * Memory that the harness and all ranks of a job share, so that a case can order its steps and
 * compare results without the library under test.
 */
#ifndef GW_TESTS_SUPPORT_BOARD_H
#define GW_TESTS_SUPPORT_BOARD_H

#include <limits.h>
#include <stdatomic.h>
#include <stdint.h>

enum {
    BOARD_RANKS = 512,
    BOARD_COUNTERS = 16
};

enum verdict {
    VERDICT_NONE,
    VERDICT_PASSED,
    VERDICT_SKIPPED,
    VERDICT_DOOMED,  /* it is about to be killed, as the case intends */
    VERDICT_RESTART, /* the same, and then it runs the case again */
};

struct board_seat {
    atomic_int pid;
    atomic_int verdict;
    atomic_intptr_t step; /* see board_set_step() */
    _Atomic uint64_t value;
    _Atomic uint64_t struck_at; /* see fault_note() */
};

struct board {
    /* Written before the job starts. */
    int ranks;
    unsigned scale;
    double patience;
    unsigned time_limit;
    char driver[16];
    char rendezvous[32];
    char edges[PATH_MAX];

    atomic_uint arrivals;
    atomic_uint counters[BOARD_COUNTERS];
    struct board_seat seats[BOARD_RANKS];
};

/* Map the board in a job's folder, creating it if need be. NULL, with errno, on failure. */
struct board *board_map(const char *folder);
void board_unmap(struct board *board);

/* Add one and return the earlier value; sleep until a counter has reached a value. */
unsigned counter_raise(atomic_uint *counter);
void counter_await(atomic_uint *counter, unsigned value);

/* Record what a rank is doing, for the report of a hang. `step` must be a string literal. */
void board_set_step(struct board_seat *seat, const char *step);
const char *board_step(struct board_seat *seat);

double seconds_now(void);
void sleep_seconds(double seconds);

#endif
