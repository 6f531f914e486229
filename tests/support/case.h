/* A test case is one function that every rank of a job runs. */
#ifndef GW_TESTS_SUPPORT_CASE_H
#define GW_TESTS_SUPPORT_CASE_H

#include <stdbool.h>
#include <stdio.h>

struct rank;

enum case_flag {
    OWN_PROCESS = 1,  /* it looks at or changes the whole process, so ranks cannot be threads */
    SIGNALLED = 2,    /* a rank is killed or stopped; implies OWN_PROCESS */
    OPENS_ITSELF = 4, /* it calls gw_open(), and the ranks meet at a rendezvous address */
    ONLY_BY_NAME = 8, /* no driver bears on it, so it runs only when a pattern asks for it */
};

struct test_case {
    const char *name; /* NULL ends a table */
    void (*run)(struct rank *r);
    int ranks;
    unsigned flags;
    int variant; /* for a function that serves several cases */
    /* Writes rank.edges. The node count in that file replaces `ranks`. */
    void (*write_graph)(FILE *file);
    /* Seconds, stretched by the patience; 0 keeps the library's default. */
    double peer_timeout;
    double connect_timeout;
    double op_timeout;
};

/* Rows of a table. After the number of ranks, further fields may follow by name. */
// clang-format off
#define CASE(function, ...) {.name = #function, .run = (function), .ranks = __VA_ARGS__}
#define VARIANT(function, suffix, value, ...) \
    {.name = #function "_" suffix, .run = (function), .variant = (value), .ranks = __VA_ARGS__}
#define END_OF_CASES {.name = NULL}
// clang-format on

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

#endif
