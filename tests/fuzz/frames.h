/*
 * An input of the target `frames` is a byte each for the job's size and the rank, a piece with the
 * calls that the rank makes, and then the script of stage.h.
 */
#ifndef GW_TESTS_FUZZ_FRAMES_H
#define GW_TESTS_FUZZ_FRAMES_H

#include "tests/fuzz/stage.h"

enum {
    FRAMES_REJOINS = 0x80, /* with the rank */
    FRAMES_CODECS = 10,
    FRAMES_HANDLES = 13,
};

/* A call is one of these bytes, a frames_length, and a byte that chooses what is noted. */
enum frames_call {
    CALL_IDLE,    /* for how many turns */
    CALL_SEND,    /* peer in the low two bits, then tag, then pool memory */
    CALL_RECEIVE, /* the same; its own rank stands for any */
    CALL_BORROW,  /* the same */
    CALL_PROBE,   /* the same */
    CALL_WAIT,    /* the request, from the oldest */
    CALL_CANCEL,  /* the same */
    CALL_BARRIER,
    CALL_ALLREDUCE, /* type and reduction */
    CALL_BROADCAST, /* root */
    CALL_ALLGATHER,
    CALL_REDUCE_SCATTER,
    CALL_CODED_ALLREDUCE, /* codec, then peer or root */
    CALL_CODED_BROADCAST,
    CALL_CODED_MESSAGE,
    CALL_OPEN_HANDLE, /* its kind; the earlier one is closed */
    CALL_ROUND,
    CALL_FETCH,
    CALL_SPLIT,        /* later calls use the new communicator */
    CALL_CREATE_GROUP, /* of ranks 0 and 1; the same */
    CALL_SHRINK,
    CALL_PARCEL,     /* the peer that it goes to; one is then taken from any */
    CALL_OPEN_STORE, /* whether its rows are wide; only the first counts */
    CALL_PULL,
    CALL_PUSH, /* the update */
    CALL_KINDS,
};

/* In elements of four bytes. */
enum frames_length {
    EMPTY,
    TINY,
    COPIED,
    EAGER,
    ONE_SHARD,
    TWO_SHARDS,
    SHARED_BY_A_PAIR,
    LENGTHS,
};

#define FRAMES_LENGTHS 0, 5, 300, 1500, 9000, 20000, 66000

void frames_sow(void);

#endif
