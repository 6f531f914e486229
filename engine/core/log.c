/* The log of the whole process: its level, and where its lines go. */
#include <errno.h>
#include <gradwire/gradwire.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "engine/core/error.h"
#include "engine/core/system.h"

/* For room in standard error. Heartbeats and timeouts wait as long. */
#define PATIENCE (200 * GW_MILLISECOND)

enum {
    LINE_BYTES = GW_ERROR_TEXT_MAX + 64
};

static_assert((int)GW_LEVEL_ERROR == GW_LOG_ERROR && (int)GW_LEVEL_DEBUG == GW_LOG_DEBUG,
              "drivers, which do not see the public header, have the same levels");

static atomic_int level_of_setting = GW_LEVEL_WARN, level_of_program = GW_LEVEL_UNSET;

static pthread_mutex_t callback_lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic(gw_log_fn *) program_callback;
static void *program_context;
static _Thread_local bool in_callback;

void gw_log_set_level(int level)
{
    atomic_store_explicit(&level_of_setting, level, memory_order_relaxed);
}

int gw_set_log_level(gw_level level)
{
    if (level < GW_LEVEL_UNSET || level > GW_LEVEL_DEBUG)
        return gw_fail(-EINVAL, "there is no log level %d; pass one of GW_LEVEL_*", (int)level);
    atomic_store_explicit(&level_of_program, level, memory_order_relaxed);
    return 0;
}

static int level_in_force(void)
{
    int level = atomic_load_explicit(&level_of_program, memory_order_relaxed);
    return level != GW_LEVEL_UNSET ? level
                                   : atomic_load_explicit(&level_of_setting, memory_order_relaxed);
}

bool gw_in_log_callback(void)
{
    return in_callback;
}

/* The thread that held it does not exist in the child. */
static void free_lock_in_child(void)
{
    if (!in_callback)
        pthread_mutex_init(&callback_lock, NULL);
}

static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, free_lock_in_child);
}

int gw_set_log_callback(gw_log_fn *callback, void *context)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (in_callback)
        return gw_fail(-EDEADLK, "the log callback cannot replace itself; do that outside it");
    pthread_once(&once, watch_forks);
    pthread_mutex_lock(&callback_lock);
    program_context = context;
    atomic_store(&program_callback, callback);
    pthread_mutex_unlock(&callback_lock);
    return 0;
}

static bool call_back(enum gw_log_level level, const char *text)
{
    if (in_callback || !atomic_load(&program_callback))
        return false;
    pthread_mutex_lock(&callback_lock);
    gw_log_fn *callback = atomic_load(&program_callback);
    in_callback = true;
    if (callback)
        callback(program_context, (gw_level)level, text);
    in_callback = false;
    pthread_mutex_unlock(&callback_lock);
    return callback != NULL;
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

/* Once a line has waited in vain, later ones do not wait until there has been room again. */
static void write_or_drop(const char *line, size_t bytes)
{
    static atomic_uint dropped;
    struct pollfd room = {.fd = STDERR_FILENO, .events = POLLOUT};
    uint64_t deadline = gw_now() + (atomic_load(&dropped) ? 0 : PATIENCE);
    do
        gw_poll_until(&room, 1, deadline);
    while (!room.revents && gw_now() < deadline);
    if (!room.revents) {
        atomic_fetch_add(&dropped, 1);
        return;
    }
    char text[LINE_BYTES + 100];
    unsigned missed = atomic_exchange(&dropped, 0);
    int start = missed ? snprintf(text, sizeof text,
                                  "gradwire warning: standard error was not being read; lines "
                                  "dropped: %u\n",
                                  missed)
                       : 0;
    memcpy(text + start, line, bytes);
    write_without_sigpipe(text, (size_t)start + bytes);
}

void gw_log(enum gw_log_level level, const char *format, ...)
{
    static const char *const names[] = {"error", "warning", "info", "debug"};
    if ((int)level > level_in_force())
        return;

    int saved_errno = errno;
    char line[LINE_BYTES];
    int prefix = snprintf(line, sizeof line, "gradwire %s: ", names[level]);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line + prefix, sizeof line - (size_t)prefix - 1, format, arguments);
    va_end(arguments);
    gw_make_printable(line);
    if (!call_back(level, line + prefix)) {
        size_t bytes = strlen(line);
        line[bytes++] = '\n';
        write_or_drop(line, bytes);
    }
    errno = saved_errno;
}
