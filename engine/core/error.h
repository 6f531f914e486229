/* The calling thread's last failure, and the log. */
#ifndef GW_ENGINE_CORE_ERROR_H
#define GW_ENGINE_CORE_ERROR_H

#include "drivers/driver.h"

enum {
    GW_ERROR_TEXT_MAX = 640
};

/* Set the text of gw_last_error() and return `error`, for `return gw_fail(-EINVAL, "...")`. */
int gw_fail(int error, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* One line on standard error. */
void gw_log(enum gw_log_level level, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* For the whole process. -1 silences the log. */
void gw_log_set_level(int level);

/* Replace control characters, so that text from a peer or a file cannot steer a terminal. */
void gw_make_printable(char *text);

#endif
