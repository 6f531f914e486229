#include "trainer/failure.h"

#include <ctype.h>
#include <gradwire/gradwire.h>
#include <stdarg.h>
#include <stdio.h>

void failure_describe(struct failure *failure, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    failure_describe_list(failure, format, arguments);
    va_end(arguments);
}

void failure_describe_list(struct failure *failure, const char *format, va_list arguments)
{
    vsnprintf(failure->text, sizeof failure->text, format, arguments);
    /* A file's name must not steer the terminal, or split the message. */
    for (char *c = failure->text; *c; c++)
        if (iscntrl((unsigned char)*c))
            *c = '?';
}

int failure_from_library(struct failure *failure, int result)
{
    if (result < 0)
        failure_describe(failure, "%s", gw_last_error());
    return result;
}
