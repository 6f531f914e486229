/*
 * Assertions for ranks, which run outside cmocka's process. A failed one prints the rank, the line
 * and gw_last_error(), and ends the process.
 */
#ifndef GW_TESTS_SUPPORT_CHECK_H
#define GW_TESTS_SUPPORT_CHECK_H

#include <errno.h>
#include <stdbool.h>

#include "tests/support/board.h"

#define CHECK_QUOTE(text) #text
#define CHECK_PLACE(line, what) __FILE__ ":" CHECK_QUOTE(line) ": " what
#define HERE(what) CHECK_PLACE(__LINE__, what)

#define CHECK(condition) ((condition) ? (void)0 : check_failed(HERE(#condition), "is false"))
#define CHECK_THAT(condition, ...)                                                                 \
    ((condition) ? (void)0 : check_failed(HERE(#condition), __VA_ARGS__))
#define EQUAL(actual, expected)                                                                    \
    check_equal(HERE(#actual), (long long)(actual), (long long)(expected))

/* For calls that may wait: if the job hangs, the report shows the last of these on each rank. */
#define STEP(call) (check_step(HERE(#call)), (call))
#define RETURNS(call, expected)                                                                    \
    (check_step(HERE(#call)), check_result(HERE(#call), (call), (expected)))
#define OK(call) (check_step(HERE(#call)), check_result(HERE(#call), (call), 0))

#define ERROR_MENTIONS(text) check_error_mentions(HERE("the error's text"), (text))
#define ERROR_NAMES_RANK(rank) check_error_names_rank(HERE("the error's text"), (rank))

/* Say which rank the calling thread works for. */
void check_adopt(int rank, struct board_seat *seat);

/* Describe the current turn of a loop. It is printed if a check fails on this thread. */
void check_context(const char *format, ...) __attribute__((format(printf, 1, 2)));

_Noreturn void check_failed(const char *place, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
void check_step(const char *place);
void check_equal(const char *place, long long actual, long long expected);
void check_result(const char *place, int actual, int expected);
void check_error_mentions(const char *place, const char *text);
void check_error_names_rank(const char *place, int rank);

#endif
