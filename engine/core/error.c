#include "engine/core/error.h"

#include <gradwire/gradwire.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static _Thread_local char last_error[GW_ERROR_TEXT_MAX];
static atomic_int log_level = GW_LOG_WARN;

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

void gw_log_set_level(int level)
{
    atomic_store_explicit(&log_level, level, memory_order_relaxed);
}

/* Standard error may be a pipe that nobody reads any more, and that must not end the process. */
static void write_without_sigpipe(const char *line, size_t bytes)
{
    sigset_t pipe_only, previous, pending;
    sigemptyset(&pipe_only);
    sigaddset(&pipe_only, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &pipe_only, &previous);
    sigpending(&pending);
    if (write(STDERR_FILENO, line, bytes) < 0 && !sigismember(&pending, SIGPIPE))
        sigtimedwait(&pipe_only, NULL, &(struct timespec){0});
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
}

void gw_log(enum gw_log_level level, const char *format, ...)
{
    static const char *const names[] = {"error", "warning", "info", "debug"};
    if ((int)level > atomic_load_explicit(&log_level, memory_order_relaxed))
        return;

    char line[GW_ERROR_TEXT_MAX + 64];
    int prefix = snprintf(line, sizeof line, "gradwire %s: ", names[level]);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line + prefix, sizeof line - (size_t)prefix - 1, format, arguments);
    va_end(arguments);
    gw_make_printable(line);
    size_t bytes = strlen(line);
    line[bytes++] = '\n';
    write_without_sigpipe(line, bytes);
}
