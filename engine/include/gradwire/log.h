/* The log of the whole process. gradwire.h includes this. See docs/observing.md. */
#ifndef GRADWIRE_LOG_H
#define GRADWIRE_LOG_H

#include <gradwire/gradwire.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum gw_level {
    GW_LEVEL_UNSET = -2, /**< Leave the choice to GW_LOG */
    GW_LEVEL_OFF = -1,
    GW_LEVEL_ERROR = 0,
    GW_LEVEL_WARN = 1,
    GW_LEVEL_INFO = 2,
    GW_LEVEL_DEBUG = 3
} gw_level;

/** Log up to @p level, whatever GW_LOG says. Any thread may call it, at any time. */
GW_API int gw_set_log_level(gw_level level);

/**
 * Takes one line, without control characters or a newline. @p text lasts until it returns.
 *
 * It runs on any of the program's or the library's threads, one call at a time, and that thread's
 * traffic or heartbeats wait for it. So it must return soon, and may call only gw_set_log_level().
 */
typedef void gw_log_fn(void *context, gw_level level, const char *text);

/**
 * Send the log to @p callback instead of standard error, or with NULL there again. Any thread may
 * call it, at any time. Once it has returned the earlier callback is not running, and its context
 * is no longer used.
 *
 * @retval -EDEADLK It was called from the callback.
 */
GW_API int gw_set_log_callback(gw_log_fn *callback, void *context);

#ifdef __cplusplus
}
#endif

#endif
