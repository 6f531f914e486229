/* Why something in the trainer failed, in words for the user. */
#ifndef GW_TRAINER_FAILURE_H
#define GW_TRAINER_FAILURE_H

#include <errno.h>
#include <stdarg.h>

struct failure {
    char text[1024];
};

__attribute__((format(printf, 2, 3))) void failure_describe(struct failure *failure,
                                                            const char *format, ...);

__attribute__((format(printf, 2, 0))) void
failure_describe_list(struct failure *failure, const char *format, va_list arguments);

/* Describe the failure and yield `code`, a negative errno. */
#define FAIL(failure, code, ...) (failure_describe(failure, __VA_ARGS__), (code))

#define FAIL_NO_MEMORY(failure, what) FAIL(failure, -ENOMEM, "not enough memory for %s", what)

/* Pass on the result of a gradwire call, with the library's own words if it failed. */
int failure_from_library(struct failure *failure, int result);

#endif
