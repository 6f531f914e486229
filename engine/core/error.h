/* The calling thread's last failure, and the log. */
#ifndef GW_ENGINE_CORE_ERROR_H
#define GW_ENGINE_CORE_ERROR_H

#include "drivers/driver.h"

enum {
    GW_ERROR_TEXT_MAX = 640
};

void gw_set_last_error(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* For `return gw_fail(-EINVAL, "...")`. A macro, so that the compiler knows what is returned. */
#define gw_fail(error, ...)                                                                        \
    __extension__({                                                                                \
        int gw_failure = (error);                                                                  \
        gw_set_last_error(__VA_ARGS__);                                                            \
        gw_failure;                                                                                \
    })

/* One line for the log callback, or else on standard error. */
void gw_log(enum gw_log_level level, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* What GW_LOG says, for the whole process. -1 silences the log. */
void gw_log_set_level(int level);

/* Then this thread may own a lane, and must not wait for one. */
bool gw_in_log_callback(void);

/*
 * Replace control characters, so that text from a peer or a file cannot steer a terminal, and
 * whatever is not UTF-8, which JSON must be.
 */
void gw_make_printable(char *text);

#endif
