/*
 * A real rank of a job of three, whose peers are played by the input. The linker puts puppets.c
 * between the engine and its sockets and clock. Whenever the rank would wait, the input's next move
 * is made instead. Every connection is a socket pair, so no address in an input is ever dialed.
 */
#ifndef GW_TESTS_FUZZ_PUPPETS_H
#define GW_TESTS_FUZZ_PUPPETS_H

#include <gradwire/gradwire.h>

#include "tests/fuzz/fuzz.h"

enum {
    PUPPETS_RANKS = 3
};

enum role {
    ROLE_HOST,     /* rank 0 at the rendezvous */
    ROLE_GUEST,    /* rank 1 there */
    ROLE_RETURNER, /* rank 1, at a survivor's door */
    ROLES,
};

/* A byte for the move, and one that counts connections from the newest, or listeners. */
enum move {
    MOVE_SAY,     /* a record, rightly signed: kind, subject, value, and the payload as a piece */
    MOVE_MUMBLE,  /* a piece, as it is */
    MOVE_KNOCK,   /* at a listener; from another host if the byte is 128 or more */
    MOVE_HANG_UP, /* and refuse the next dial, if the byte is 128 or more */
    MOVE_WAIT,    /* ten milliseconds for each unit of the byte */
    MOVE_KINDS,
};

/* Returns how many records the rank took as genuine after gw_open() had met the others, or 0. */
unsigned puppets_play(enum role role, struct fuzz_input *input);

/* Asks the job from outside. Returns the report, which the caller frees, or NULL. */
char *puppets_report(gw_report_format format, struct fuzz_input *input);

#endif
