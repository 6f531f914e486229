#include "engine/core/error.h"

#include <gradwire/gradwire.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local char last_error[GW_ERROR_TEXT_MAX];

void gw_make_printable(char *text)
{
    for (unsigned char *at = (unsigned char *)text; *at; at++) {
        /* U+0080 to U+009F are control characters too. */
        if (at[0] == 0xc2 && at[1] >= 0x80 && at[1] <= 0x9f)
            at[0] = at[1] = '?';
        else if (*at < 0x20 || *at == 0x7f)
            *at = '?';
    }
}

void gw_set_last_error(const char *format, ...)
{
    /* An argument may be the previous text. */
    char text[sizeof last_error];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    gw_make_printable(text);
    memcpy(last_error, text, strlen(text) + 1);
}

const char *gw_last_error(void)
{
    return last_error;
}
