#include "tests/support/check.h"

#include <ctype.h>
#include <gradwire/gradwire.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static _Thread_local int own_rank = -1;
static _Thread_local struct board_seat *own_seat;
static _Thread_local char context[200];

void check_adopt(int rank, struct board_seat *seat)
{
    own_rank = rank;
    own_seat = seat;
}

void check_context(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(context, sizeof context, format, arguments);
    va_end(arguments);
}

void check_failed(const char *place, const char *format, ...)
{
    char message[500];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    dprintf(STDERR_FILENO, "rank %d: %s: %s\n%s%s%s    gw_last_error(): %s\n", own_rank, place,
            message, context[0] ? "    with " : "", context, context[0] ? "\n" : "",
            gw_last_error());
    _exit(1);
}

void check_step(const char *place)
{
    if (own_seat)
        board_set_step(own_seat, place);
}

void check_equal(const char *place, long long actual, long long expected)
{
    if (actual != expected)
        check_failed(place, "is %lld, not %lld", actual, expected);
}

static const char *result_name(int result)
{
    const char *name = result < 0 ? strerrorname_np(-result) : "success";
    return name ? name : "no errno";
}

void check_result(const char *place, int actual, int expected)
{
    if (actual != expected)
        check_failed(place, "returned %d (%s), not %d (%s)", actual, result_name(actual), expected,
                     result_name(expected));
}

void check_error_mentions(const char *place, const char *text)
{
    if (!strstr(gw_last_error(), text))
        check_failed(place, "lacks \"%s\"", text);
}

void check_error_names_rank(const char *place, int rank)
{
    char name[32];
    int length = snprintf(name, sizeof name, "rank %d", rank);
    for (const char *at = strstr(gw_last_error(), name); at; at = strstr(at + length, name))
        if (!isdigit((unsigned char)at[length]))
            return;
    check_failed(place, "lacks \"%s\"", name);
}
