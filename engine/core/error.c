#include "engine/core/error.h"

#include <gradwire/gradwire.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local char last_error[GW_ERROR_TEXT_MAX];

/* The bytes of the character at `at`, or 0 if it is malformed, overlong or a surrogate. */
static size_t character_bytes(const unsigned char *at)
{
    static const uint32_t least[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    if (*at < 0xc0 || *at > 0xf7)
        return *at < 0x80;
    size_t bytes = *at < 0xe0 ? 2 : *at < 0xf0 ? 3 : 4;
    uint32_t code = *at & (0x7fU >> bytes);
    for (size_t i = 1; i < bytes; i++) {
        if ((at[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (at[i] & 0x3f);
    }
    return code < least[bytes] || code > 0x10ffff || (code >= 0xd800 && code < 0xe000) ? 0 : bytes;
}

void gw_make_printable(char *text)
{
    for (unsigned char *at = (unsigned char *)text; *at; at += character_bytes(at)) {
        /* U+0080 to U+009F are control characters too. */
        if (at[0] == 0xc2 && at[1] >= 0x80 && at[1] <= 0x9f)
            at[0] = at[1] = '?';
        else if (*at < 0x20 || *at == 0x7f || character_bytes(at) == 0)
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
